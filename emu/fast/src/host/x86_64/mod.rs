//! Emits x86-64 code.
//!
//! `rbp` points into the context and `r15` holds the budget. Ten guest registers live in host registers, and the
//! others in the context. `rax` and `rcx` are scratch, and `rdx` holds the host address of the latest access.

mod allocation;
mod asm;
mod control;
mod crypto;
mod flags;
mod float;
mod integer;
mod memory;
mod opcodes;
mod recipe;
mod routines;
mod sse;
mod thunks;
mod vector;

use std::mem::offset_of;

use allocation::Allocation;
use asm::{Assembler, Forward, Gpr, Mem, RAX, RBP, RBX, RDI, RSI, Rm};
pub use control::patch_link;
use flags::FlagState;
use float::FloatStatus;
use recipe::FlagTables;
use thunks::Thunks;
use vector::RecentVectors;

use super::{BlockSetting, Parts, Site, SiteKind, Tables};
use crate::{
    FrontEnd, Position, State,
    context::Context,
    decode::Variant,
    ir::{Op, Reg, Size, Test, Width},
};

const BUDGET: Gpr = Gpr(15);
/// For the guest's busiest registers, in the order of [`FrontEnd::busiest`].
const PINNED: [Gpr; 10] = [RBX, RSI, RDI, Gpr(8), Gpr(9), Gpr(10), Gpr(11), Gpr(12), Gpr(13), Gpr(14)];

/// What the host has beyond x86-64-v2. Each has a slower substitute.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    bmi2: bool,
    /// `lzcnt` and `tzcnt`.
    zero_counts: bool,
    avx2: bool,
    fma: bool,
    /// AES and carry-less multiplication.
    crypto: bool,
    sha: bool,
}

impl Features {
    /// `None` where the host can't run the code.
    #[cfg(all(target_arch = "x86_64", target_pointer_width = "64"))]
    pub fn detect() -> Option<Self> {
        use std::is_x86_feature_detected as has;
        (has!("ssse3") && has!("sse4.2") && has!("popcnt")).then(|| Self {
            bmi2: has!("bmi2"),
            zero_counts: has!("lzcnt") && has!("bmi1"),
            avx2: has!("avx2"),
            fma: has!("fma"),
            crypto: has!("aes") && has!("pclmulqdq"),
            sha: has!("sha"),
        })
    }

    #[cfg(not(all(target_arch = "x86_64", target_pointer_width = "64")))]
    pub fn detect() -> Option<Self> {
        None
    }
}

/// The host's own part of the context.
#[repr(C)]
pub struct HostData {
    float: FloatStatus,
    flags: FlagTables,
    parked_vectors: [u128; vector::RECENT as usize],
}

impl HostData {
    pub fn new(guest: &FrontEnd) -> Self {
        Self { float: FloatStatus::new(&guest.float), flags: FlagTables::new(), parked_vectors: [0; _] }
    }

    /// Gives a state that the interpreter or a front end has written the form that translated code keeps it in.
    pub fn import(&mut self, state: &mut State) {
        recipe::import_flags(state, &self.flags);
    }

    /// The reverse.
    pub fn export(&mut self, state: &mut State) {
        recipe::export_flags(state, &self.flags);
        state[Reg::FLOAT_STATUS] |= self.float.take();
    }
}

pub struct Emitter {
    pub tables: Tables,
    guest: &'static FrontEnd,
    features: Features,
    /// Where each register lives now, and between blocks.
    places: [Rm; Reg::COUNT],
    usual_places: [Rm; Reg::COUNT],
    /// How far into the context `rbp` points: so far that one byte reaches the registers that live there.
    bias: i32,
    thunks: Thunks,
    /// The part being written, and the other one.
    asm: Assembler,
    other: Assembler,
    in_cold: bool,
    block: Block,
}

/// What is known at the current place in the block.
#[derive(Default)]
struct Block {
    start: Position,
    any_float_controls: bool,
    observed: bool,
    /// Of the current instruction.
    at: Position,
    length: u8,
    /// How many bytes its latest `Locate` covers.
    located: u8,
    /// Instructions that have been taken from the budget and haven't retired, the current one among them.
    charged: u8,
    allocation: Option<Allocation>,
    flags: FlagState,
    vectors: RecentVectors,
    /// The group whose host address is in `rdx`, and how far from there the current access starts.
    group: Option<u8>,
    position: i32,
    /// One bit for each group whose host address is in the context.
    parked_groups: u64,
    skips: Vec<(Forward, FlagState)>,
}

impl Emitter {
    pub fn new(guest: &'static FrontEnd, features: Features) -> Self {
        // Register zero is either pinned or no register at all.
        let first_in_memory = (1..).find(|&reg| !guest.busiest.contains(&Reg(reg))).unwrap_or(0);
        let bias = i32::from(first_in_memory) * 8 + 128;
        let places =
            std::array::from_fn(|reg| match guest.busiest.iter().position(|&busy| usize::from(busy.0) == reg) {
                Some(rank) => PINNED[rank].into(),
                None => Mem::at(RBP, (offset_of!(Context, state.words) + reg * 8) as i32 - bias).into(),
            });
        let (tables, thunks, asm, other, block) = Default::default();
        Self { tables, guest, features, places, usual_places: places, bias, thunks, asm, other, in_cold: false, block }
    }

    /// The block is entered at the start of its hot part.
    pub fn emit(&mut self, ops: &[Op], setting: BlockSetting, origins: Parts<u32>) -> Parts<&[u8]> {
        self.asm.restart(origins.hot);
        self.other.restart(origins.cold);
        self.block = Block {
            start: setting.at,
            at: setting.at,
            any_float_controls: setting.variant == Variant::AnyFloatControls,
            observed: setting.observed,
            ..Block::default()
        };
        self.enter_block(ops, setting.second_page);
        for (index, op) in ops.iter().enumerate() {
            if index == 0 || ops[index - 1].is_branch() {
                self.consider_lending(&ops[index..]);
            }
            self.allocate();
            self.operation(op, index == 0, &ops[index + 1..]);
        }
        Parts { hot: &self.asm.code, cold: &self.other.code }
    }

    fn operation(&mut self, op: &Op, is_first: bool, rest: &[Op]) {
        if let Some((offset, length, _)) = op.transfer() {
            // Nothing else keeps translated code inside the guest's memory.
            assert!(offset.saturating_add(length) <= self.block.located, "an access lies inside its Locate");
        }
        self.look_for_replacement(op, rest);
        match *op {
            Op::Instruction { at, length } => self.start_instruction(at, length, is_first, rest),
            Op::Move { width, dst, src } => self.assign(width, dst, src),
            Op::Binary { op, width, dst, left, right } => self.binary(op, width, dst, left, right),
            Op::Unary { op, width, dst, src } => self.unary(op, width, dst, src),
            Op::MulAdd { width, dst, addend, left, right, subtract } => {
                self.multiply_add(width, dst, addend, [left, right], subtract);
            }
            Op::Field { width, dst, src, from, length, to, signed } => {
                self.field(width, dst, src, [from, length, to], signed);
            }
            Op::Merge { width, dst, src, mask } => self.merge(width, dst, src, mask),
            Op::SetIf { dst, test } => self.set_if(dst, test),
            Op::Select { width, dst, test, then, otherwise, invert, increment } => {
                self.select(width, dst, test, [then, otherwise], invert, increment);
            }
            Op::Flagged(flagged) => self.flagged(flagged, rest),
            Op::FlaggedIf { condition, op, width, left, right, otherwise } => {
                self.flagged_if(condition, op, width.size(), left, right, otherwise);
            }
            Op::FlaggedShift { kind, size, dst, src, amount } => self.flagged_shift(kind, size, dst, src, amount),
            Op::FlaggedMul { width, dst, left, right } => self.flagged_mul(width.size(), dst, left, right),
            Op::SetFlag { flag, src, bit } => self.set_flag(flag, src, bit),
            Op::SetFlags(flags) => self.set_flags(flags),
            Op::GetFlags { dst } => self.get_flags(dst),
            Op::CompareFloats { format, left, right, signaling } => self.compare_floats(format, left, right, signaling),
            Op::Locate(location) => self.locate(location),
            Op::Load { dst, size, signed, width, offset } => self.load(dst, size, signed, width, offset),
            Op::Store { src, size, offset } => self.store(src, size, offset),
            Op::LoadVector { dst, bytes, offset } => self.load_vector(dst, bytes, offset),
            Op::StoreVector { src, bytes, offset } => self.store_vector(src, bytes, offset),
            Op::ToVector { dst, src, size } => self.move_to_vector(dst, src, size),
            Op::FromVector { dst, src, size, lane, signed, width } => {
                self.move_from_vector(width, dst, src, size, lane, signed);
            }
            Op::SignBits { dst, src, size } => self.sign_bits(dst, src, size),
            Op::Vector(vector) => self.vector(vector),
            Op::Float(float) => self.float(float),
            Op::CollectFloatFlags => self.collect_float_flags(),
            Op::ForgetFloatFlags => self.forget_float_flags(),
            Op::Call(call) => self.call_helper(call),
            Op::Fence { .. } => {}
            Op::SynchronizeContext => self.synchronize_context(),
            Op::SkipIf(test) => self.skip_if(test),
            Op::Join => self.join(),
            Op::Execute(_) | Op::Ask { .. } | Op::Maintain { .. } => self.interpret_if(None),
            Op::Trap(test, _) => self.interpret_if(test),
            Op::RequireAlignment { address, multiple_of, .. } => {
                self.interpret_if(Some(Test::any_bit(address, u64::from(multiple_of) - 1)));
            }
            // The interpreter tells the upper half of the address space from what lies between the halves.
            Op::RequireCanonical(address) => self.interpret_if(Some(Test::any_bit(address, u64::MAX << 47))),
            Op::MayTrapFloats(test) => self.interpret_if(Some(test)),
            Op::Guard(test) => self.guard(test),
            Op::JumpIf(test, target) => self.jump_if(test, target),
            Op::Jump(target, kind) => self.jump(target, kind),
            Op::Syscall(next) => self.syscall(next),
        }
    }

    /// Where the next cold code will be. Only for the hot part.
    fn next_cold(&self) -> u32 {
        self.other.here()
    }

    fn cold(&mut self, emit: impl FnOnce(&mut Self)) {
        let was_cold = std::mem::replace(&mut self.in_cold, true);
        let switch = |this: &mut Self| {
            if !was_cold {
                std::mem::swap(&mut this.asm, &mut this.other);
            }
        };
        switch(self);
        emit(self);
        switch(self);
        self.in_cold = was_cold;
    }

    fn site(&mut self, at: Position, refund: u8, kind: SiteKind) -> i64 {
        self.tables.sites.push(Site { at, refund, kind });
        self.tables.sites.len() as i64 - 1
    }

    fn in_context(&self, offset: usize) -> Mem {
        Mem::at(RBP, offset as i32 - self.bias)
    }

    /// The register's word in the context, which is out of date while it is pinned.
    fn home(&self, reg: Reg) -> Mem {
        self.in_context(offset_of!(Context, state.words) + usize::from(reg.0) * 8)
    }

    fn place(&self, reg: Reg) -> Rm {
        self.places[usize::from(reg.0)]
    }

    fn pinned(&self, reg: Reg) -> Option<Gpr> {
        if let Rm::Reg(host) = self.place(reg) { Some(Gpr(host)) } else { None }
    }

    /// Where to compute a value for `dst`.
    fn target(&self, dst: Reg) -> Gpr {
        self.pinned(dst).unwrap_or(RAX)
    }

    /// The bits of `into` beyond `size` are unspecified.
    fn fetch(&mut self, size: Size, into: Gpr, reg: Reg) {
        if reg == Reg::ZERO {
            self.asm.mov_immediate(into, 0);
        } else if self.pinned(reg) != Some(into) {
            self.asm.mov(size, into, self.place(reg));
        }
    }

    fn in_register(&mut self, size: Size, reg: Reg, scratch: Gpr) -> Gpr {
        let host = self.pinned(reg).unwrap_or(scratch);
        self.fetch(size, host, reg);
        host
    }

    /// `value` comes from an instruction of this width. Leaves the flags alone.
    fn finish(&mut self, width: Width, dst: Reg, mut value: Gpr) {
        if width == Width::Signed32 {
            let target = self.target(dst);
            self.asm.extend(Size::B64, target, Size::B32, true, value);
            value = target;
        }
        if dst != Reg::DISCARD && self.pinned(dst) != Some(value) {
            self.asm.store(Size::B64, self.place(dst), value);
        }
    }
}
