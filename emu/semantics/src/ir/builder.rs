//! Collects a block's operations, and simplifies those that the guest's idioms leave clumsy.

use trapbox_isa::Trap;
use trapbox_machine::BranchKind;

use super::{
    BinaryOp, Call, Condition, FlagOp, Flagged, Flags, Float, Helper, LaneOp, Location, Op, Operand, Order, Procedure,
    Reg, Selection, Sharing, Shift, Size, Source, Target, Test, UnaryOp, Usage, Vector, Vreg, Width, ZERO_BYTE,
};
use crate::Position;

pub struct Builder {
    pub ops: Vec<Op>,
    address_width: Width,
    /// The bits of [`Reg::FLOAT_CONTROL`] that are clear in nearly all programs.
    unusual_controls: u64,
    /// Whether the block may rely on that, behind an [`Op::Guard`].
    pub assumes_usual_controls: bool,
    controls_guarded: bool,
    /// Where the operations of the current instruction start, after its [`Op::Instruction`].
    first_op: usize,
    temporaries_used: usize,
    /// Of the current instruction.
    pub pc: u64,
    pub length: u8,
    /// What follows it. A front end changes the state where the instruction does.
    pub next: Position,
}

impl Builder {
    pub fn new(address_width: Width, unusual_controls: u64) -> Self {
        Self {
            ops: Vec::new(),
            address_width,
            unusual_controls,
            assumes_usual_controls: false,
            controls_guarded: false,
            first_op: 0,
            temporaries_used: 0,
            pc: 0,
            length: 0,
            next: Position::default(),
        }
    }

    pub fn start_block(&mut self, assumes_usual_controls: bool) {
        self.ops.clear();
        self.assumes_usual_controls = assumes_usual_controls;
        self.controls_guarded = false;
    }

    pub fn start_instruction(&mut self, at: Position, length: u8) {
        self.ops.push(Op::Instruction { at, length });
        self.first_op = self.ops.len();
        self.temporaries_used = 0;
        self.pc = at.pc;
        self.length = length;
        self.next = Position { pc: self.address_width.fit(at.pc.wrapping_add(length.into()) as i64) as u64, ..at };
    }

    /// The operations of the current instruction so far.
    pub fn instruction_ops(&self) -> &[Op] {
        &self.ops[self.first_op..]
    }

    /// The next of [`Reg::TEMPORARIES`] that this hasn't given to the current instruction.
    pub fn temporary(&mut self) -> Reg {
        self.temporaries_used += 1;
        Reg::TEMPORARIES[self.temporaries_used - 1]
    }

    pub fn trap(&mut self, trap: Trap) {
        self.push(Op::Trap(None, trap));
    }

    pub fn trap_if(&mut self, test: Test, trap: Trap) {
        self.push(Op::Trap(Some(test), trap));
    }

    /// What `write` adds is skipped if the test holds.
    pub fn unless(&mut self, test: Test, write: impl FnOnce(&mut Self)) {
        self.push(Op::SkipIf(test));
        write(self);
        self.push(Op::Join);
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
            (Operand::Imm(value), Some(Op::Move { dst: last, src: Operand::Imm(old), .. }))
                if *last == dst && dst.is_guest_register() =>
            {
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

    pub fn flagged(&mut self, op: FlagOp, size: Size, dst: Reg, left: Reg, right: impl Into<Operand>) {
        self.push(Op::Flagged(Flagged::new(op, size, dst, left, right)));
    }

    /// Sets N, Z and P from the low bits of a register.
    pub fn flags_of_result(&mut self, size: Size, result: Reg) {
        let test = Flagged::new(FlagOp::And, size, Reg::DISCARD, result, result);
        self.push(Op::Flagged(Flagged { writes: Flags::OF_RESULT, ..test }));
    }

    /// A plain access, to be changed where it isn't one and then pushed.
    pub fn location(&mut self, usage: Usage, base: Reg, offset: impl Into<Operand>, size: u8) -> Location {
        let width = self.address_width;
        let (base, offset) = match (self.constant(base), offset.into()) {
            (Some(known), Operand::Imm(offset)) => (Reg::ZERO, width.fit(known.wrapping_add(offset)).into()),
            (_, offset) => (base, offset),
        };
        Location { base, offset, displacement: 0, width, size, usage, order: Order::Plain, sharing: Sharing::Alone }
    }

    pub fn locate(&mut self, usage: Usage, base: Reg, offset: impl Into<Operand>, size: u8) {
        self.locate_ordered(Order::Plain, usage, base, offset, size);
    }

    pub fn locate_ordered(&mut self, order: Order, usage: Usage, base: Reg, offset: impl Into<Operand>, size: u8) {
        let location = self.location(usage, base, offset, size);
        self.push(Op::Locate(Location { order, ..location }));
    }

    pub fn require_alignment(&mut self, address: Reg, multiple_of: u8) {
        self.require_alignment_at(address, 0, multiple_of);
    }

    /// For an access at an `offset` that keeps the register's alignment.
    pub fn require_alignment_at(&mut self, address: Reg, offset: i16, multiple_of: u8) {
        if multiple_of > 1 && address != Reg::ZERO && !self.is_known_clear(address, u64::from(multiple_of) - 1) {
            self.push(Op::RequireAlignment { address, multiple_of, offset });
        }
    }

    /// Whether the block has tested these low bits of a guest register, and has not changed them since. That leaves
    /// one test of sp to a block, where there would be one for each access.
    fn is_known_clear(&self, reg: Reg, low_bits: u64) -> bool {
        let verdict = |op: &Op| match *op {
            Op::RequireAlignment { address, multiple_of, .. } if address == reg => {
                (u64::from(multiple_of) > low_bits).then_some(true)
            }
            Op::Binary { op: BinaryOp::Add, dst, left, right: Operand::Imm(step), .. } if dst == reg && left == reg => {
                (step as u64 & low_bits != 0).then_some(false)
            }
            // What comes before may have been skipped.
            Op::Join => Some(false),
            _ => (op.destination() == Some(reg)).then_some(false),
        };
        reg.is_guest_register() && self.ops.iter().rev().find_map(verdict) == Some(true)
    }

    pub fn load(&mut self, dst: Reg, size: Size, signed: bool, offset: u8) {
        self.push(Op::Load { dst, size, signed, width: Width::Full, offset });
    }

    pub fn store(&mut self, src: Reg, size: Size, offset: u8) {
        self.push(Op::Store { src, size, offset });
    }

    pub fn jump(&mut self, target: impl Into<Position>, kind: BranchKind) {
        self.push(Op::Jump(Target::Fixed(target.into()), Some(kind)));
    }

    /// Inputs that aren't given are zero.
    pub fn call(&mut self, function: Helper, dst: Reg, inputs: &[Reg], argument: u32) {
        self.push(Op::Call(Call { function, dst, inputs: padded(inputs), argument }));
    }

    pub fn execute(&mut self, function: Procedure, dst: Reg, inputs: &[Reg], argument: u32) {
        self.push(Op::Execute(Call { function, dst, inputs: padded(inputs), argument }));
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

    /// For an instruction that depends on the floating-point controls. The guard goes before all its operations.
    pub fn guard_float_controls(&mut self) {
        if self.assumes_usual_controls && !self.controls_guarded {
            self.ops.insert(self.first_op, Op::Guard(Test::any_bit(Reg::FLOAT_CONTROL, self.unusual_controls)));
            self.controls_guarded = true;
        }
    }

    pub fn float_controls_changed(&mut self) {
        self.controls_guarded = false;
    }

    pub fn float(&mut self, float: Float) {
        self.guard_float_controls();
        self.push(Op::Float(float));
    }
}

fn padded(inputs: &[Reg]) -> [Reg; 3] {
    std::array::from_fn(|index| inputs.get(index).copied().unwrap_or(Reg::ZERO))
}
