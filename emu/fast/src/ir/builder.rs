//! Collects a block's operations, and simplifies those that the guest's idioms leave clumsy.

use trapbox_machine::BranchKind;

use super::{
    BinaryOp, Condition, Custom, Float, LaneOp, Location, Op, Operand, Reg, Selection, Sharing, Shift, Size, Source,
    Target, Test, UnaryOp, Usage, Variant, Vector, Vreg, Width, ZERO_BYTE,
};
use crate::context::State;

pub struct Builder {
    pub ops: Vec<Op>,
    pub variant: Variant,
    /// The bits of [`Reg::FLOAT_CONTROL`] that the host's floating point doesn't imitate.
    unusual_controls: u64,
    controls_checked: bool,
    /// Where the operations of the current instruction start.
    first_op: usize,
    pub pc: u64,
    pub next_pc: u64,
}

impl Builder {
    pub fn new(unusual_controls: u64) -> Self {
        let (ops, variant) = (Vec::new(), Variant::Normal);
        Self { ops, variant, unusual_controls, controls_checked: false, first_op: 0, pc: 0, next_pc: 0 }
    }

    pub fn start_block(&mut self, variant: Variant) {
        self.ops.clear();
        (self.variant, self.controls_checked) = (variant, false);
    }

    pub fn start_instruction(&mut self, pc: u64, length: u8) {
        self.ops.push(Op::Instruction { pc, length });
        (self.first_op, self.pc, self.next_pc) = (self.ops.len(), pc, pc.wrapping_add(length.into()));
    }

    /// Replaces the current instruction's operations.
    pub fn defer_instruction(&mut self) {
        self.ops.truncate(self.first_op);
        self.push(Op::Defer(None));
    }

    pub fn push(&mut self, op: Op) {
        self.ops.push(op);
    }

    /// The operation before this instruction's, or its own latest. Nothing can leave the block after it.
    fn latest(&mut self) -> Option<&mut Op> {
        self.ops.iter_mut().rev().find(|op| !matches!(op, Op::Instruction { .. }))
    }

    /// The register's value, if the latest operation has set it to a constant.
    pub fn constant(&mut self, reg: Reg) -> Option<i64> {
        match self.latest() {
            _ if reg == Reg::ZERO => Some(0),
            Some(&mut Op::Move { dst, src: Operand::Imm(value), .. }) if dst == reg => Some(value),
            _ => None,
        }
    }

    pub fn set(&mut self, dst: Reg, src: impl Into<Operand>) {
        self.set_at(Width::Full, dst, src);
    }

    pub fn set_at(&mut self, width: Width, dst: Reg, src: impl Into<Operand>) {
        match (src.into(), self.latest()) {
            _ if dst == Reg::DISCARD => {}
            (Operand::Imm(value), Some(Op::Move { dst: last, src: Operand::Imm(old), .. })) if *last == dst => {
                *old = width.fit(value);
            }
            (Operand::Imm(value), _) => self.push(Op::Move { width: Width::Full, dst, src: width.fit(value).into() }),
            (src, _) => self.push(Op::Move { width, dst, src }),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, width: Width, dst: Reg, left: Reg, right: impl Into<Operand>) {
        use BinaryOp::{Add, And, AndNot, Or, OrNot, Sub, Xor, XorNot};
        let right = right.into();
        match (op, self.constant(left), right) {
            _ if dst == Reg::DISCARD => {}
            (Sub, _, Operand::Imm(value)) => self.binary(Add, width, dst, left, value.wrapping_neg()),
            (AndNot, _, Operand::Imm(value)) => self.binary(And, width, dst, left, !value),
            (OrNot, _, Operand::Imm(value)) => self.binary(Or, width, dst, left, !value),
            (XorNot, _, Operand::Imm(value)) => self.binary(Xor, width, dst, left, !value),
            (Add, Some(known), Operand::Imm(value)) => self.set_at(width, dst, known.wrapping_add(value)),
            (Add | Or | Xor, Some(0), _) => self.set_at(width, dst, right),
            (Add | Or | Xor, _, Operand::Imm(0)) => self.set_at(width, dst, left),
            (And, _, Operand::Imm(0xff)) => self.set(dst, Operand::extended(left, Size::B8, false)),
            (And, _, Operand::Imm(0xffff)) => self.set(dst, Operand::extended(left, Size::B16, false)),
            (BinaryOp::Shift(shift), _, Operand::Imm(amount)) => {
                self.shift(shift, width, dst, left, amount as u8 & (width.bits() - 1));
            }
            _ => self.push(Op::Binary { op, width, dst, left, right }),
        }
    }

    pub fn add(&mut self, dst: Reg, left: Reg, right: impl Into<Operand>) {
        self.binary(BinaryOp::Add, Width::Full, dst, left, right);
    }

    pub fn and(&mut self, dst: Reg, left: Reg, right: impl Into<Operand>) {
        self.binary(BinaryOp::And, Width::Full, dst, left, right);
    }

    pub fn or(&mut self, dst: Reg, left: Reg, right: impl Into<Operand>) {
        self.binary(BinaryOp::Or, Width::Full, dst, left, right);
    }

    fn shift(&mut self, shift: Shift, width: Width, dst: Reg, src: Reg, amount: u8) {
        // A shift to the left and back is how a guest without bit-field instructions extends a number.
        if let Some(op) = self.latest()
            && let Op::Move { width: Width::Full, dst: last, src: Operand::Shifted(origin, Shift::Left, up) } = *op
            && (last, src, width) == (dst, dst, Width::Full)
            && matches!(shift, Shift::Right | Shift::Arithmetic)
        {
            let (from, to) = (amount.saturating_sub(up), up.saturating_sub(amount));
            let (length, signed) = (64 - up.max(amount), shift == Shift::Arithmetic);
            *op = Op::Field { width, dst, src: origin, from, length, to, signed };
        } else {
            self.set_at(width, dst, if amount == 0 { src.into() } else { Operand::Shifted(src, shift, amount) });
        }
    }

    pub fn unary(&mut self, op: UnaryOp, width: Width, dst: Reg, src: Reg) {
        self.push(Op::Unary { op, width, dst, src });
    }

    /// Takes `length` bits from bit `from`.
    pub fn extract(&mut self, dst: Reg, src: Reg, from: u8, length: u8) {
        self.push(Op::Field { width: Width::Full, dst, src, from, length, to: 0, signed: false });
    }

    pub fn merge(&mut self, width: Width, dst: Reg, src: Operand, mask: u64) {
        match (self.constant(dst), src) {
            (Some(known), Operand::Imm(bits)) => self.set_at(width, dst, known & !mask as i64 | bits & mask as i64),
            _ => self.push(Op::Merge { width, dst, src, mask }),
        }
    }

    pub fn select(&mut self, dst: Reg, test: Test, then: Reg, otherwise: Reg) {
        self.push(Op::Select { width: Width::Full, dst, test, then, otherwise, invert: false, increment: false });
    }

    /// `dst = if left <condition> right { left } else { right }`
    pub fn choose(&mut self, condition: Condition, width: Width, dst: Reg, left: Reg, right: Reg) {
        let test = Test::Compare { condition, width, left, right: right.into() };
        self.push(Op::Select { width, dst, test, then: left, otherwise: right, invert: false, increment: false });
    }

    pub fn locate(&mut self, usage: Usage, base: Reg, offset: impl Into<Operand>, size: u8) {
        let (base, offset) = match (self.constant(base), offset.into()) {
            (Some(known), Operand::Imm(offset)) => (Reg::ZERO, known.wrapping_add(offset).into()),
            (_, offset) => (base, offset),
        };
        self.push(Op::Locate(Location { base, offset, size, usage, sharing: Sharing::Alone }));
    }

    /// Leaves an address that isn't a multiple of `size` to the fallback engine, which knows what that does.
    pub fn require_alignment(&mut self, address: Reg, size: u8) {
        let low_bits = u64::from(size) - 1;
        if size > 1 && !self.is_known_clear(address, low_bits) {
            self.push(Op::Defer(Some(Test::any_bit(address, low_bits))));
        }
    }

    /// Whether the block has tested these low bits of a guest register, and has not changed them since. That leaves
    /// one test of sp to a block, where there would be one for each access.
    fn is_known_clear(&self, reg: Reg, low_bits: u64) -> bool {
        let verdict = |op: &Op| match *op {
            Op::Defer(Some(Test::Bits { reg: tested, mask, any: true })) if tested == reg => {
                (mask & low_bits == low_bits).then_some(true)
            }
            Op::Binary { op: BinaryOp::Add, dst, left, right: Operand::Imm(step), .. } if dst == reg && left == reg => {
                (step as u64 & low_bits != 0).then_some(false)
            }
            // What comes before may have been skipped.
            Op::Join => Some(false),
            _ => (op.destination() == Some(reg)).then_some(false),
        };
        reg.guest_bit() != 0 && self.ops.iter().rev().find_map(verdict) == Some(true)
    }

    pub fn load(&mut self, dst: Reg, size: Size, signed: bool, offset: u8) {
        self.push(Op::Load { dst, size, signed, width: Width::Full, offset });
    }

    pub fn store(&mut self, src: Reg, size: Size, offset: u8) {
        self.push(Op::Store { src, size, offset });
    }

    pub fn jump(&mut self, target: u64, kind: BranchKind) {
        self.push(Op::Jump(Target::Fixed(target), Some(kind)));
    }

    pub fn custom(&mut self, function: fn(&mut State, u32), argument: u32) {
        self.push(Op::Custom(Custom(function, argument)));
    }

    pub fn vector(&mut self, op: LaneOp, size: Size, bytes: u8, dst: Vreg, left: Source, right: Source) {
        self.push(Op::Vector(Vector { op, size, bytes, dst, left, right }));
    }

    pub fn copy_vector(&mut self, bytes: u8, dst: Vreg, src: impl Into<Source>) {
        self.vector(LaneOp::Copy, Size::B8, bytes, dst, src.into(), Source::ZERO);
    }

    /// Lane `n` of the result is lane `pick(n)` of the two operands in a row, or zero for `None`.
    pub fn shuffle(&mut self, size: Size, dst: Vreg, [left, right]: [Source; 2], pick: impl Fn(u8) -> Option<u8>) {
        let bytes = size.bytes();
        let last = if left == right { 15 } else { 31 };
        let source = |byte: u8| pick(byte / bytes).map_or(ZERO_BYTE, |lane| (lane * bytes + byte % bytes) & last);
        let selection: Selection = std::array::from_fn(|byte| source(byte as u8));
        self.vector(LaneOp::Shuffle(selection), size, 16, dst, left, right);
    }

    pub fn insert_lane(&mut self, size: Size, dst: Vreg, lane: u8, src: Source, from: u8) {
        self.shuffle(size, dst, [dst.into(), src], |at| Some(if at == lane { 16 / size.bytes() + from } else { at }));
    }

    /// The lowest lane of a vector, in an integer register.
    pub fn first_lane(&mut self, dst: Reg, src: Vreg, size: Size, signed: bool) {
        self.push(Op::FromVector { dst, src, size, lane: 0, signed, width: Width::Full });
    }

    /// Call it before an instruction that depends on the floating-point controls changes anything.
    pub fn check_float_controls(&mut self) {
        if !self.controls_checked && !self.variant.takes_any_float_controls() {
            self.push(Op::Divert(Test::any_bit(Reg::FLOAT_CONTROL, self.unusual_controls), Variant::AnyFloatControls));
            self.controls_checked = true;
        }
    }

    pub fn float_controls_changed(&mut self) {
        self.controls_checked = false;
    }

    pub fn float(&mut self, float: Float) {
        self.check_float_controls();
        self.push(Op::Float(float));
    }
}
