//! The bits that the calling convention leaves unspecified, and the values that a second run puts there.

use trapbox_machine::{Arch, Memory, Register, Registers, Slot, SpaceId};

use crate::{ground::symbols::Target, investigation::checks::abi::saved_bits};

/// How much of the stack below its caller's a stub is taken to use. x86's red zone has 128 bytes.
const STACK_OF_A_STUB: u64 = 512;

/// Some bits of a register, or of a word on the stack.
#[derive(Clone, Copy)]
pub(in crate::tools::call) struct Spot {
    pub place: Place,
    pub mask: u128,
}

#[derive(Clone, Copy)]
pub(in crate::tools::call) enum Place {
    Register(&'static Register),
    /// The condition flags in this register.
    Flags(&'static Register),
    Stack(u64),
}

/// No one value upsets all code: a test for zero takes any garbage for what was there. Between them these two do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pattern {
    Garbage,
    /// Zero for a whole register, and the complement of the garbage for a part.
    Opposite,
}

impl Spot {
    /// The bits of `slot` from `width` up. `None` where there are none.
    pub fn above(arch: Arch, slot: Slot, width: u32) -> Option<Self> {
        let whole = || if let Slot::Half(half) = slot { arch.register_in(Slot::Vector(half / 2)) } else { None };
        let register = arch.register_in(slot).or_else(whole)?;
        let mask = all_bits(register) & u128::MAX << width;
        (mask != 0).then_some(Self { place: Place::Register(register), mask })
    }

    /// `serial` makes neighbours differ.
    pub(super) fn scramble(
        self,
        pattern: Pattern,
        serial: u64,
        arch: Arch,
        thread: (&mut Registers, &mut Memory, SpaceId),
    ) {
        let (registers, memory, space) = thread;
        let word = 0xbad0_0bad_bad0_0badu64 | (serial % 256 * 0x0000_1000_0000_1000);
        let garbage = u128::from(word) << 64 | u128::from(word);
        let value = match pattern {
            Pattern::Garbage => garbage,
            Pattern::Opposite if self.mask & 1 == 1 => 0,
            Pattern::Opposite => !garbage,
        };
        let merge = |old: u128| old & !self.mask | value & self.mask;
        match self.place {
            Place::Register(register) => registers.set(register.slot, merge(registers.get(register.slot))),
            Place::Flags(register) => {
                registers.set(register.slot, other_flags(arch, pattern, registers.get(register.slot)));
            }
            Place::Stack(address) => {
                if let Some(old) = memory.peek_number(space, address, arch.word_size()) {
                    // Only the memory limit can stop this, and then the word stays as it is.
                    let _ = memory.poke(space, address, &merge(old.into()).to_le_bytes()[..arch.word_size()]);
                }
            }
        }
    }
}

fn all_bits(register: &Register) -> u128 {
    u128::MAX >> (128 - register.bits)
}

/// Flags under which each condition holds in one pattern and fails in the other, or else is the opposite of what it was.
fn other_flags(arch: Arch, pattern: Pattern, flags: u128) -> u128 {
    let is_x86 = arch == Arch::X86_64;
    let [negative, zero, carry, overflow] = if is_x86 { [7, 6, 0, 11] } else { [31, 30, 29, 28] };
    let is_set = |bit: u32| flags >> bit & 1 == 1;
    let with = |flags: u128, (bit, value): (u32, bool)| flags & !(1 << bit) | u128::from(value) << bit;
    // The first pattern says "less or equal", and the second "greater", signed and unsigned.
    let is_less = pattern == Pattern::Garbage;
    let (is_negative, has_overflowed) =
        if is_less { (is_set(overflow), !is_set(overflow)) } else { (!is_set(negative), !is_set(negative)) };
    // x86 sets the carry on a borrow, and Arm clears it.
    let changes = [(negative, is_negative), (zero, is_less), (carry, is_less == is_x86), (overflow, has_overflowed)];
    let parity = is_x86.then_some((2, is_less));
    changes.into_iter().chain(parity).fold(flags, with)
}

/// What any function may leave changed for the caller at `caller`. The link register is left out: the return needs it.
pub(super) fn scratch_registers(target: &Target<'_>, caller: u64) -> Vec<Spot> {
    let (arch, convention) = (target.arch, target.arch.convention());
    let saved: Vec<_> = arch.callee_saved().collect();
    let kept = |register: &Register| {
        let low_half = if let Slot::Vector(number) = register.slot { Slot::Half(2 * number) } else { register.slot };
        let found = saved.iter().find(|saved| saved.slot == low_half);
        found.is_some_and(|saved| saved_bits(target, caller, saved) != 0)
    };
    let spot = |register: &'static Register| {
        let place = match register.slot {
            Slot::Gpr(number) if number == convention.sp || Some(number) == convention.link => return None,
            Slot::Gpr(0) if arch == Arch::Riscv64 => return None,
            Slot::Gpr(_) | Slot::Half(_) | Slot::Vector(_) | Slot::X87(_) => Place::Register(register),
            Slot::Flags => Place::Flags(register),
            // fpscr has the flags of the last floating-point comparison.
            Slot::FpControl if arch == Arch::Arm => Place::Flags(register),
            _ => return None,
        };
        let mask = all_bits(register) & if kept(register) { u128::MAX << 64 } else { u128::MAX };
        (mask != 0).then_some(Spot { place, mask })
    };
    arch.registers().iter().filter_map(spot).collect()
}

/// The words that a function with this stack pointer may overwrite, as far as the stack's mapping goes.
pub(super) fn words_below(target: &Target<'_>, sp: u64) -> Vec<Spot> {
    let bottom = target.memory.mapping(target.space, sp.wrapping_sub(1)).map_or(sp, |stack| stack.start);
    let size = target.arch.word_size();
    let depths = (0..=STACK_OF_A_STUB.min(sp.saturating_sub(bottom))).step_by(size).skip(1);
    depths.map(|depth| Spot { place: Place::Stack(sp - depth), mask: u128::MAX }).collect()
}
