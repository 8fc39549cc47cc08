//! Data-processing instructions (A4.4.1), and the shifter that gives their second operand (A8.4).
//!
//! Fields: `d` and `n` are the destination and the first operand, and `s` asks for flags. The second operand is the
//! constant `i`, or else register `m` with the shift `y`, by the amount `i` or by register `r`.

use super::{
    PC, SP, Translator, WORD,
    translator::{PcWrite, constant},
};
use crate::{
    guest::{Bits, require},
    ir::{BinaryOp, Condition, FlagOp, Flagged, Flags, Op, Operand, Reg, Shift, Size, Test, Width},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DataOp {
    And,
    Eor,
    Orr,
    Orn,
    Bic,
    Mov,
    Mvn,
    Add,
    Adc,
    Sub,
    Sbc,
    Rsb,
    Rsc,
}

impl DataOp {
    /// These take their carry from the shifter, and leave V alone.
    fn is_logical(self) -> bool {
        use DataOp::*;
        matches!(self, And | Eor | Orr | Orn | Bic | Mov | Mvn)
    }
}

/// What the shifter gives as its carry.
#[derive(Clone, Copy)]
enum Carry {
    Unchanged,
    Constant(bool),
    Bit(Reg, u8),
    /// A shift by a register leaves it unchanged if the amount is zero. Both registers are temporaries.
    BitUnlessZero {
        src: Reg,
        bit: u8,
        amount: Reg,
    },
}

/// In the order of the field `type`.
const SHIFTS: [Shift; 4] = [Shift::Left, Shift::Right, Shift::Arithmetic, Shift::RotateRight];

/// `ARMExpandImm` (A5.2.4).
pub fn a32_expand_imm(imm12: u32) -> u32 {
    imm12.bits(7, 0).rotate_right(2 * imm12.bits(11, 8))
}

/// `ThumbExpandImm` (A6.3.2).
fn thumb_expand_imm(imm12: u32) -> u32 {
    match imm12.bits(11, 8) {
        repetition @ 0..4 => imm12.bits(7, 0) * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][repetition as usize],
        _ => (0x80 | imm12.bits(6, 0)).rotate_right(imm12.bits(11, 7)),
    }
}

impl Translator<'_> {
    /// A 16-bit instruction sets the flags outside IT blocks.
    pub fn sets_flags(&self) -> bool {
        if self.is_narrow() { !self.in_it_block } else { self.flag('s') }
    }

    /// Where there is no field `n`, the destination is the first operand too.
    pub fn data(&mut self, op: DataOp) -> Option<()> {
        let (d, sets_flags) = (self.field('d'), self.sets_flags());
        // That would return from an exception.
        require(!(op == DataOp::Mov && sets_flags && d == PC))?;
        let right = self.shifter_operand(sets_flags && op.is_logical());
        let left =
            if matches!(op, DataOp::Mov | DataOp::Mvn) { Reg::ZERO } else { self.register(self.field_or('n', d)) };
        let dst = self.result_register(d);
        self.compute(op, sets_flags, dst, left, right)
    }

    /// `tst`, `teq`, `cmp` and `cmn`.
    pub fn compare(&mut self, op: DataOp) -> Option<()> {
        let right = self.shifter_operand(op.is_logical());
        let left = self.source('n');
        let dst = if op == DataOp::Eor { self.b.temporary() } else { Reg::DISCARD };
        self.compute(op, true, dst, left, right)
    }

    /// The 16-bit shifts of register `d` by register `r`.
    pub fn shift_in_place(&mut self, shift: Shift) -> Option<()> {
        let (dst, sets_flags) = (self.destination('d'), self.sets_flags());
        let shifted = self.shift_by_register(dst, shift, sets_flags);
        self.compute(DataOp::Mov, sets_flags, dst, Reg::ZERO, shifted)
    }

    /// The 16-bit `add` that reaches all registers, and never sets the flags.
    pub fn add_any_registers(&mut self) -> Option<()> {
        let (left, dst) = (self.source('d'), self.destination('d'));
        self.binary(BinaryOp::Add, dst, left, self.operand(self.field('m')));
        Some(())
    }

    /// Likewise `mov`.
    pub fn move_any_register(&mut self) -> Option<()> {
        let dst = self.destination('d');
        self.b.set_at(WORD, dst, self.operand(self.field('m')));
        Some(())
    }

    /// `d = n + offset`, with no flags. From pc it is `adr`.
    pub fn add_constant(&mut self, n: u32, offset: u32) -> Option<()> {
        let d = self.field_or('d', SP);
        if n == PC {
            let dst = self.written(d, PcWrite::Exchange);
            self.b.set_at(WORD, dst, constant(self.aligned_pc().wrapping_add(offset)));
        } else {
            let dst = self.result_register(d);
            self.binary(BinaryOp::Add, dst, Reg(n as u8), constant(offset));
        }
        Some(())
    }

    /// The constant is `j:i`.
    pub fn movw(&mut self) -> Option<()> {
        let dst = self.destination('d');
        self.b.set_at(WORD, dst, constant(self.field('j') << 12 | self.field('i')));
        Some(())
    }

    pub fn movt(&mut self) -> Option<()> {
        let dst = self.modified('d');
        self.b.merge(WORD, dst, constant(self.field('j') << 28 | self.field('i') << 16), 0xffff_0000);
        Some(())
    }

    /// A destination that keeps some of its bits.
    pub fn modified(&mut self, letter: char) -> Reg {
        let dst = self.destination(letter);
        if self.field(letter) == PC {
            self.b.set_at(WORD, dst, constant(self.pc()));
        }
        dst
    }

    /// `ALUWritePC` (A2.3.2).
    fn result_register(&mut self, number: u32) -> Reg {
        self.written(number, if self.is_thumb() { PcWrite::Branch } else { PcWrite::Exchange })
    }

    fn compute(&mut self, op: DataOp, sets_flags: bool, dst: Reg, left: Reg, right: (Operand, Carry)) -> Option<()> {
        let (right, carry) = right;
        match op {
            _ if op.is_logical() && sets_flags => self.logical_with_flags(op, dst, left, right, carry),
            _ if op.is_logical() => self.logical(op, dst, left, right),
            DataOp::Rsb | DataOp::Rsc => {
                let minuend = self.in_register(right);
                self.arithmetic(op, sets_flags, dst, minuend, left.into());
            }
            _ => self.arithmetic(op, sets_flags, dst, left, right),
        }
        Some(())
    }

    fn arithmetic(&mut self, op: DataOp, sets_flags: bool, dst: Reg, left: Reg, mut right: Operand) {
        let (flagged, plain, one_more_if) = match op {
            DataOp::Add => (FlagOp::Add, BinaryOp::Add, None),
            DataOp::Adc => (FlagOp::AddWithCarry, BinaryOp::Add, Some(Condition::AboveOrEqual)),
            DataOp::Sbc | DataOp::Rsc => (FlagOp::SubWithCarry, BinaryOp::Sub, Some(Condition::Below)),
            _ => (FlagOp::Sub, BinaryOp::Sub, None),
        };
        if sets_flags {
            return self.b.flagged(flagged, Size::B32, dst, left, right);
        }
        if let Some(condition) = one_more_if {
            let sum = self.b.temporary();
            self.b.push(Op::SetIf { dst: sum, test: Test::Flags(condition) });
            self.binary(BinaryOp::Add, sum, sum, right);
            right = sum.into();
        }
        self.binary(plain, dst, left, right);
    }

    fn logical(&mut self, op: DataOp, dst: Reg, left: Reg, right: Operand) {
        match (op, right) {
            (DataOp::And, _) => self.binary(BinaryOp::And, dst, left, right),
            (DataOp::Eor, _) => self.binary(BinaryOp::Xor, dst, left, right),
            (DataOp::Orr, _) => self.binary(BinaryOp::Or, dst, left, right),
            (DataOp::Bic, _) => self.binary(BinaryOp::AndNot, dst, left, right),
            (DataOp::Mvn, Operand::Reg(src)) => self.binary(BinaryOp::Xor, dst, src, -1),
            (DataOp::Orn | DataOp::Mvn, _) => self.binary(BinaryOp::OrNot, dst, left, right),
            _ => self.b.set_at(WORD, dst, right),
        }
    }

    /// N and Z come last where they can, since a branch mostly tests those.
    fn logical_with_flags(&mut self, op: DataOp, dst: Reg, left: Reg, right: Operand, carry: Carry) {
        match carry {
            Carry::Constant(is_set) => {
                let src = self.in_register(i64::from(is_set).into());
                self.b.push(Op::SetFlag { flag: Flags::C, src, bit: 0 });
            }
            Carry::Bit(src, bit) => self.b.push(Op::SetFlag { flag: Flags::C, src, bit }),
            Carry::Unchanged | Carry::BitUnlessZero { .. } => {}
        }
        if matches!(op, DataOp::And | DataOp::Bic) {
            let op = if op == DataOp::And { FlagOp::And } else { FlagOp::AndNot };
            let flagged = Flagged::new(op, Size::B32, dst, left, right);
            self.b.push(Op::Flagged(Flagged { writes: Flags::OF_RESULT, ..flagged }));
        } else {
            self.logical(op, dst, left, right);
            self.b.flags_of_result(Size::B32, dst);
        }
        if let Carry::BitUnlessZero { src, bit, amount } = carry {
            // This join is the instruction's end, so it can serve its condition too.
            let is_zero = Test::Bits { reg: amount, mask: 0xff, any: false };
            self.b.unless(is_zero, |b| b.push(Op::SetFlag { flag: Flags::C, src, bit }));
        }
    }

    fn shifter_operand(&mut self, needs_carry: bool) -> (Operand, Carry) {
        if self.has('r') {
            let value = self.source('m');
            self.shift_by_register(value, SHIFTS[self.field('y') as usize], needs_carry)
        } else if self.has('m') {
            self.shift_by_immediate()
        } else {
            self.immediate()
        }
    }

    fn immediate(&self) -> (Operand, Carry) {
        let field = self.field('i');
        let (value, is_rotated) = match self.is_thumb() {
            _ if self.is_narrow() => (field, false),
            true => (thumb_expand_imm(field), field.bits(11, 10) != 0),
            false => (a32_expand_imm(field), field.bits(11, 8) != 0),
        };
        (constant(value), if is_rotated { Carry::Constant(value.bit(31)) } else { Carry::Unchanged })
    }

    /// Register `m`, shifted by a constant.
    pub fn shifted_register(&mut self) -> Operand {
        self.shift_by_immediate().0
    }

    /// `DecodeImmShift` (A8.4.3): an amount of zero stands for 32, or for `rrx`.
    fn shift_by_immediate(&mut self) -> (Operand, Carry) {
        let (shift, amount) = (SHIFTS[self.field('y') as usize], self.field('i') as u8);
        if (shift, amount) == (Shift::Left, 0) {
            return (self.operand(self.field('m')), Carry::Unchanged);
        }
        let value = self.source('m');
        match (shift, amount) {
            (Shift::Left, _) => (Operand::Shifted(value, shift, amount), Carry::Bit(value, 32 - amount)),
            (_, 1..) => (Operand::Shifted(value, shift, amount), Carry::Bit(value, amount - 1)),
            (Shift::Right, 0) => (Operand::Imm(0), Carry::Bit(value, 31)),
            (Shift::Arithmetic, 0) => (Operand::Shifted(value, shift, 31), Carry::Bit(value, 31)),
            _ => {
                let rotated = self.b.temporary();
                self.b.push(Op::SetIf { dst: rotated, test: Test::Flags(Condition::AboveOrEqual) });
                self.b.set_at(WORD, rotated, Operand::Shifted(rotated, Shift::Left, 31));
                self.binary(BinaryOp::Or, rotated, rotated, Operand::Shifted(value, Shift::Right, 1));
                (rotated.into(), Carry::Bit(value, 0))
            }
        }
    }

    /// The amount is the low byte of register `r`. The carry takes a shift of 64 bits, which keeps the last bit out.
    fn shift_by_register(&mut self, mut value: Reg, shift: Shift, needs_carry: bool) -> (Operand, Carry) {
        let (result, amount) = (self.b.temporary(), self.source('r'));
        let width = if needs_carry && shift != Shift::RotateRight { Width::Full } else { WORD };
        let is_raised = width == Width::Full && shift != Shift::Left;
        if is_raised {
            self.b.set(result, Operand::Shifted(value, Shift::Left, 32));
            value = result;
        }
        let is_too_far = Test::any_bit(amount, 0x100 - u64::from(width.bits()));
        let when_too_far = match shift {
            Shift::Arithmetic => {
                let sign = self.b.temporary();
                self.b.set_at(width, sign, Operand::Shifted(value, shift, width.bits() - 1));
                Some(sign)
            }
            Shift::RotateRight => None,
            _ => Some(Reg::ZERO),
        };
        self.b.binary(BinaryOp::Shift(shift), width, result, value, amount);
        if let Some(filled) = when_too_far {
            self.b.select(result, is_too_far, filled, result);
        }
        if !needs_carry {
            return (result.into(), Carry::Unchanged);
        }
        // The instruction may overwrite the register.
        let kept_amount = self.b.temporary();
        self.b.set(kept_amount, amount);
        let bit = if shift == Shift::Left { 32 } else { 31 };
        let carry = Carry::BitUnlessZero { src: result, bit, amount: kept_amount };
        if !is_raised {
            return (result.into(), carry);
        }
        let lowered = self.b.temporary();
        self.b.extract(lowered, result, 32, 32);
        (lowered.into(), carry)
    }
}
