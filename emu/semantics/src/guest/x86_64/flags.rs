//! RFLAGS, and the instructions that only read or write it. The IR's C is the inverse of CF throughout.

use iced_x86::ConditionCode;

use super::{Instruction, RAX, operands::Gpr};
use crate::ir::{BinaryOp, Condition, FlagOp, Flagged, Flags, Helper, Op, Operand, Reg, Shift, Size, Test, Width};

const CF: u64 = 1;
pub const TF: u64 = 1 << 8;
pub const DF: u64 = 1 << 10;
const OF: u64 = 1 << 11;
pub const STATUS_FLAGS: u64 = 0x8d5;
/// The others that a program may change: TF, DF, NT, AC and ID.
pub const USER_CONTROLS: u64 = 0x24_4500;
/// Bit 1, which is always set.
const FIXED: u64 = 2;

const POSITIONS: [(Flags, u32); 6] =
    [(Flags::C, 0), (Flags::P, 2), (Flags::A, 4), (Flags::Z, 6), (Flags::N, 7), (Flags::V, 11)];

/// The bits of [`Flags`].
pub fn from_rflags(rflags: u64) -> u64 {
    POSITIONS.iter().map(|(flag, position)| ((rflags ^ CF) >> position & 1) * u64::from(flag.bits())).sum()
}

pub fn to_rflags(flags: u64) -> u64 {
    POSITIONS.iter().map(|(flag, position)| u64::from(flags & u64::from(flag.bits()) != 0) << position).sum::<u64>()
        ^ CF
}

const TO_RFLAGS: Helper = Helper { name: "to_rflags", run: |_, [flags, others, _], _| to_rflags(flags) | others };
pub const FROM_RFLAGS: Helper = Helper { name: "from_rflags", run: |_, [rflags, ..], _| from_rflags(rflags) };

impl Instruction<'_> {
    /// Of a `jcc`, `setcc` or `cmovcc`.
    pub fn condition(&self) -> Condition {
        match self.decoded.condition_code() {
            ConditionCode::o => Condition::Overflow,
            ConditionCode::no => Condition::NoOverflow,
            ConditionCode::b => Condition::Below,
            ConditionCode::ae => Condition::AboveOrEqual,
            ConditionCode::e => Condition::Equal,
            ConditionCode::ne => Condition::NotEqual,
            ConditionCode::be => Condition::BelowOrEqual,
            ConditionCode::a => Condition::Above,
            ConditionCode::s => Condition::Negative,
            ConditionCode::ns => Condition::NotNegative,
            ConditionCode::p => Condition::ParityEven,
            ConditionCode::np => Condition::ParityOdd,
            ConditionCode::l => Condition::Less,
            ConditionCode::ge => Condition::GreaterOrEqual,
            ConditionCode::le => Condition::LessOrEqual,
            ConditionCode::g => Condition::Greater,
            ConditionCode::None => unreachable!("{:?} has no condition", self.decoded.code()),
        }
    }

    pub fn flagged(&mut self, op: FlagOp, size: Size, dst: Reg, left: Reg, right: impl Into<Operand>) {
        self.b.push(Op::Flagged(Flagged { inverted_carry: true, ..Flagged::new(op, size, dst, left, right) }));
    }

    /// SF, ZF and PF from the result, and the others clear.
    pub fn logical_flags(&mut self, size: Size, result: Reg) {
        self.flagged(FlagOp::And, size, Reg::DISCARD, result, result);
    }

    /// One or zero, in a new temporary.
    pub fn truth(&mut self, test: Test) -> Reg {
        let dst = self.b.temporary();
        self.b.push(Op::SetIf { dst, test });
        dst
    }

    /// From the low bit of a register that has its inverse.
    pub fn set_carry_unless(&mut self, src: Reg) {
        self.b.push(Op::SetFlag { flag: Flags::C, src, bit: 0 });
    }

    /// From a bit of a register.
    pub fn set_carry(&mut self, src: Reg, bit: u8) {
        let inverse = self.b.temporary();
        self.b.binary(BinaryOp::Xor, Width::Full, inverse, src, -1);
        self.b.push(Op::SetFlag { flag: Flags::C, src: inverse, bit });
    }

    /// ZF and the inverse of CF from registers that hold one or zero, and the other flags clear. Changes `is_zero`.
    pub fn set_only_zero_and_carry(&mut self, is_zero: Reg, has_no_carry: Reg) {
        let shifted = |reg, flag: Flags| Operand::Shifted(reg, Shift::Left, flag.bits().ilog2() as u8);
        self.b.set(is_zero, shifted(is_zero, Flags::Z));
        self.b.or(is_zero, is_zero, shifted(has_no_carry, Flags::C));
        self.b.push(Op::SetFlags(is_zero.into()));
    }

    /// All of RFLAGS.
    pub fn read_rflags(&mut self, dst: Reg) {
        let flags = self.b.temporary();
        self.b.push(Op::GetFlags { dst: flags });
        self.b.call(TO_RFLAGS, dst, &[flags, Reg::OTHER_FLAGS], 0);
    }
}

pub fn lahf(x: &mut Instruction<'_>) {
    let rflags = x.b.temporary();
    x.read_rflags(rflags);
    x.b.or(rflags, rflags, FIXED as i64);
    x.write_gpr(Gpr::high_byte(RAX), rflags);
}

pub fn sahf(x: &mut Instruction<'_>) {
    let flags = x.read_gpr(Gpr::high_byte(RAX));
    let overflow = x.truth(Test::Flags(Condition::Overflow));
    x.b.or(flags, flags, Operand::Shifted(overflow, Shift::Left, OF.ilog2() as u8));
    x.b.call(FROM_RFLAGS, flags, &[flags], 0);
    x.b.push(Op::SetFlags(flags.into()));
}

pub fn set_carry_to(x: &mut Instruction<'_>, carry: bool) {
    let inverse = x.copy(i64::from(!carry));
    x.set_carry_unless(inverse);
}

pub fn cmc(x: &mut Instruction<'_>) {
    let carry = x.truth(Test::Flags(Condition::Below));
    x.set_carry_unless(carry);
}

pub fn set_direction(x: &mut Instruction<'_>, is_down: bool) {
    x.b.merge(Width::Full, Reg::OTHER_FLAGS, (-i64::from(is_down)).into(), DF);
}
