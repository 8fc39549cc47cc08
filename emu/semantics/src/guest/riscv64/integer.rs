//! Integer arithmetic: I, M, Zba and Zicond.

use super::Operands;
use crate::ir::{BinaryOp, Builder, Condition, Op, Operand, Reg, Shift, Size, Test, Width};

/// "Division Operations": a division by zero gives all ones.
pub const DIV: BinaryOp = BinaryOp::Div { signed: true, by_zero: -1 };
pub const DIVU: BinaryOp = BinaryOp::Div { signed: false, by_zero: -1 };

/// The operand of the instructions that end in `.uw`.
pub fn unsigned_word(reg: Reg, shift: u8) -> Operand {
    Operand::Extended { reg, size: Size::B32, signed: false, shift }
}

pub fn set_if(b: &mut Builder, x: Operands, condition: Condition, right: impl Into<Operand>) {
    b.push(Op::SetIf { dst: x.rd, test: Test::compare(x.rs1, condition, right) });
}

/// `rs1` if `rs2` compares so with zero, and else zero.
pub fn keep_if(b: &mut Builder, x: Operands, condition: Condition) {
    b.select(x.rd, Test::compare(x.rs2, condition, 0), x.rs1, Reg::ZERO);
}

/// The unsigned product is too large by the right operand where the left one is negative.
pub fn mulhsu(b: &mut Builder, x: Operands) {
    b.and(Reg::T0, x.rs2, Operand::Shifted(x.rs1, Shift::Arithmetic, 63));
    b.binary(BinaryOp::MulHigh { signed: false }, Width::Full, Reg::T1, x.rs1, x.rs2);
    b.binary(BinaryOp::Sub, Width::Full, x.rd, Reg::T1, Reg::T0);
}
