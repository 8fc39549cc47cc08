//! The form in which the flags are stored, and how they are computed from it. `flags` has the idea.

use super::{
    Emitter,
    asm::{Alu, Cc, RAX, RCX, Rotate},
};
use crate::{
    State,
    ir::{FlagOp, Flags, Reg, Size, Size::*},
};

pub const LEFT: Reg = Reg::ENGINE[0];
pub const RIGHT: Reg = Reg::ENGINE[1];
pub const RECIPE: Reg = Reg::ENGINE[2];
/// The overrides: a result that is extended with its sign, and two words whose lowest bit is a flag.
pub const RESULT: Reg = Reg::ENGINE[3];
pub const CARRY: Reg = Reg::ENGINE[4];
pub const OVERFLOW: Reg = Reg::ENGINE[5];

/// The bits of a recipe. With none set, it is a 64-bit subtraction.
pub const ADDITION: i32 = 1;
/// The addition's carry is the inverse of C.
pub const INVERTED: i32 = 2;
/// These two divide the size by two and by four.
const HALVED: i32 = 4;
const QUARTERED: i32 = 8;
/// The left operand is an [`image`].
pub const IMAGE: i32 = 0x10;
/// The right operand is the rest of the recipe.
pub const IMMEDIATE: i32 = 0x20;
pub const HAS_RESULT: i32 = 0x40;
pub const HAS_CARRY: i32 = 0x80;
pub const HAS_OVERFLOW: i32 = 0x100;
pub const OVERRIDES: i32 = HAS_RESULT | HAS_CARRY | HAS_OVERFLOW;
/// A is clear, whatever the operation gives. The host's flags don't show this.
pub const CLEARS_ADJUST: i32 = 0x200;
pub const IMMEDIATE_SHIFT: u8 = 10;

/// Where `seto al` and `lahf` put each flag.
const IMAGE_BITS: [(Flags, u16); 6] =
    [(Flags::V, 1), (Flags::C, 0x100), (Flags::P, 0x400), (Flags::A, 0x1000), (Flags::Z, 0x4000), (Flags::N, 0x8000)];

pub fn of_size(size: Size) -> i32 {
    (B64 as i32 - size as i32) * HALVED
}

pub fn size(recipe: i32) -> Size {
    Size::from_log2(B64 as u32 - (recipe & (HALVED | QUARTERED)) as u32 / HALVED as u32)
}

/// The flags that a recipe takes from its overrides.
pub fn overridden(recipe: i32) -> Flags {
    let marks = [(HAS_RESULT, Flags::OF_RESULT), (HAS_CARRY, Flags::C), (HAS_OVERFLOW, Flags::V)];
    marks.into_iter().filter(|(mark, _)| recipe & mark != 0).map(|(_, flags)| flags).collect()
}

/// The flags as the host leaves them in `ax` after a subtraction, where its carry is the inverse of the guest's.
pub fn image(flags: Flags) -> u16 {
    IMAGE_BITS.iter().filter(|(flag, _)| (flags ^ Flags::C).contains(*flag)).map(|(_, bit)| bit).sum()
}

fn from_image(image: u16) -> Flags {
    IMAGE_BITS.iter().filter(|(_, bit)| image & bit != 0).map(|(flag, _)| *flag).collect::<Flags>() ^ Flags::C
}

/// What translated code converts the flags with.
#[repr(C)]
pub struct FlagTables {
    pub images: [u16; 64],
    /// All but V, by what `lahf` gives.
    pub of_lahf: [u8; 256],
}

impl FlagTables {
    pub fn new() -> Self {
        Self {
            images: std::array::from_fn(|bits| image(Flags::from_bits_truncate(bits as u8))),
            of_lahf: std::array::from_fn(|ah| from_image((ah as u16) << 8).bits()),
        }
    }

    /// As [`from_image`], but fast enough for each return from translated code.
    fn flags_of(&self, image: u16) -> Flags {
        let [al, ah] = image.to_le_bytes();
        Flags::from_bits_retain(self.of_lahf[usize::from(ah)] | al & Flags::V.bits())
    }
}

/// From [`Reg::FLAGS`] to a recipe.
pub fn import_flags(state: &mut State, tables: &FlagTables) {
    state[LEFT] = tables.images[usize::from(state.flags().bits())].into();
    state[RECIPE] = IMAGE as u64;
}

/// From the recipe to [`Reg::FLAGS`].
pub fn export_flags(state: &mut State, tables: &FlagTables) {
    let recipe = state[RECIPE] as i32;
    let right = if recipe & IMMEDIATE != 0 { (recipe >> IMMEDIATE_SHIFT) as u64 } else { state[RIGHT] };
    let op = if recipe & ADDITION != 0 { FlagOp::Add } else { FlagOp::Sub };
    let mut flags = match recipe & IMAGE {
        0 => op.compute(size(recipe), state[LEFT], right, false).1,
        _ => tables.flags_of(state[LEFT] as u16),
    };
    if recipe & INVERTED != 0 {
        flags.toggle(Flags::C);
    }
    if recipe & CLEARS_ADJUST != 0 {
        flags.remove(Flags::A);
    }
    state.set_flags(Flags::ALL, flags);
    if recipe & OVERRIDES != 0 {
        let mut overrides = FlagOp::And.compute(B64, state[RESULT], u64::MAX, false).1;
        overrides.set(Flags::C, state[CARRY] & 1 != 0);
        overrides.set(Flags::V, state[OVERFLOW] & 1 != 0);
        state.set_flags(overridden(recipe), overrides);
    }
}

impl Emitter {
    /// Sets the host's flags, with a borrow, by whatever recipe the state holds. Uses `rax` and `rcx`.
    pub(super) fn restore_flags_thunk(&mut self) -> u32 {
        let start = self.asm.here();
        self.asm.test_immediate(B32, self.place(RECIPE), OVERRIDES);
        let has_overrides = self.asm.skip_far(Some(Cc::NE));
        let plain = self.asm.here();
        self.fetch(B64, RAX, LEFT);
        self.return_by(IMAGE, Self::repeat_operation, |this| {
            this.load_image();
            this.asm.ret();
        });
        self.asm.land(has_overrides);
        self.asm.call(plain);
        self.take_image(true);
        self.apply_overrides();
        self.load_image();
        self.asm.ret();
        start
    }

    /// Runs one of two pieces of code that return, as the recipe lacks or has a bit.
    fn return_by(&mut self, bit: i32, without: impl FnOnce(&mut Self), with: impl FnOnce(&mut Self)) {
        self.asm.test_immediate(B8, self.place(RECIPE), bit);
        let is_set = self.asm.skip_far(Some(Cc::NE));
        without(self);
        self.asm.land(is_set);
        with(self);
    }

    /// The left operand is in `rax`.
    fn repeat_operation(&mut self) {
        self.asm.extend(B64, RCX, B32, true, self.place(RECIPE));
        self.asm.shift(Rotate::Sar, B64, RCX, IMMEDIATE_SHIFT);
        self.asm.test_immediate(B8, self.place(RECIPE), IMMEDIATE);
        self.asm.cmov(Cc::E, B64, RCX, self.place(RIGHT));
        let finish = |op, size, complements: bool| {
            move |this: &mut Self| {
                this.asm.alu(op, size, RAX, RCX);
                if complements {
                    this.asm.complement_carry();
                }
                this.asm.ret();
            }
        };
        let at = |size| {
            move |this: &mut Self| {
                let add = |this: &mut Self| {
                    this.return_by(INVERTED, finish(Alu::Add, size, true), finish(Alu::Add, size, false))
                };
                this.return_by(ADDITION, finish(Alu::Cmp, size, false), add);
            }
        };
        self.return_by(
            QUARTERED,
            |this| this.return_by(HALVED, at(B64), at(B32)),
            |this| {
                this.return_by(HALVED, at(B16), at(B8));
            },
        );
    }

    /// To the image in `rax`.
    fn apply_overrides(&mut self) {
        let bits = |flags: Flags| i32::from(image(flags ^ Flags::C));
        self.if_marked(HAS_RESULT, |this| {
            this.asm.mov(B32, RCX, RAX);
            this.asm.alu_immediate(Alu::Cmp, B64, this.place(RESULT), 0);
            this.asm.lahf();
            this.asm.alu(Alu::Xor, B32, RAX, RCX);
            this.asm.alu_immediate(Alu::And, B32, RAX, bits(Flags::OF_RESULT));
            this.asm.alu(Alu::Xor, B32, RAX, RCX);
        });
        self.if_marked(HAS_CARRY, |this| {
            this.asm.extend(B32, RCX, B8, false, this.place(CARRY));
            this.asm.alu_immediate(Alu::And, B32, RCX, 1);
            this.asm.shift(Rotate::Shl, B32, RCX, bits(Flags::C).ilog2() as u8);
            this.asm.alu_immediate(Alu::Or, B32, RAX, bits(Flags::C));
            this.asm.alu(Alu::Xor, B32, RAX, RCX);
        });
        self.if_marked(HAS_OVERFLOW, |this| {
            this.asm.mov(B8, RAX, this.place(OVERFLOW));
            this.asm.alu_immediate(Alu::And, B8, RAX, 1);
        });
    }

    pub(super) fn if_marked(&mut self, mark: i32, emit: impl FnOnce(&mut Self)) {
        self.asm.test_immediate(B32, self.place(RECIPE), mark);
        let is_clear = self.asm.skip(Some(Cc::E));
        emit(self);
        self.asm.land(is_clear);
    }

    /// From `rax`. Adding 0x7f to one overflows, and to zero doesn't.
    pub(super) fn load_image(&mut self) {
        self.asm.alu_immediate(Alu::Add, B8, RAX, 0x7f);
        self.asm.sahf();
    }

    /// Into `rax`.
    pub(super) fn take_image(&mut self, borrow: bool) {
        if !borrow {
            self.asm.complement_carry();
        }
        self.asm.lahf();
        self.asm.set(Cc::O, RAX);
    }
}
