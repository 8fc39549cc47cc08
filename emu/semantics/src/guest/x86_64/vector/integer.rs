//! Arithmetic and logic on integer lanes, and the steps of ciphers.

use super::{Instruction, SCRATCH, rare};
use crate::ir::{Condition, LaneOp, Op, Reg, Shift, Size, Source, Test};

pub fn binary(x: &mut Instruction<'_>, op: LaneOp, size: Size) {
    let [left, right] = x.vectors();
    x.lanes(op, size, x.result(), left, right);
}

/// Of the second operand.
pub fn unary(x: &mut Instruction<'_>, op: LaneOp, size: Size) {
    let src = x.vector(1);
    x.lanes(op, size, x.result(), src, Source::ZERO);
}

pub fn xor(x: &mut Instruction<'_>) {
    if x.decoded.op0_register() == x.decoded.op1_register() {
        return x.b.copy_vector(16, x.result(), Source::ZERO);
    }
    binary(x, LaneOp::Xor, Size::B64);
}

/// It is the first operand that is inverted.
pub fn and_not(x: &mut Instruction<'_>) {
    let [inverted, other] = x.vectors();
    x.bitwise(LaneOp::AndNot, x.result(), other, inverted);
}

/// `phaddw` and its kin.
pub fn horizontal(x: &mut Instruction<'_>, op: LaneOp, size: Size) {
    let [even, odd] = x.pairs(size);
    x.lanes(op, size, x.result(), even, odd);
}

/// `psignb` and its kin.
pub fn apply_sign(x: &mut Instruction<'_>, size: Size) {
    let [value, sign] = x.vectors();
    let [mask, signed] = SCRATCH;
    x.lanes(LaneOp::Greater { signed: true }, size, mask, Source::ZERO, sign);
    x.bitwise(LaneOp::Xor, signed, value, mask);
    x.lanes(LaneOp::Sub, size, signed, signed, mask);
    x.lanes(LaneOp::Equal, size, mask, sign, Source::ZERO);
    x.bitwise(LaneOp::AndNot, x.result(), signed, mask);
}

/// `psllw`, `psrlw`, `psraw` and their kin. A count beyond the lane shifts all bits out.
pub fn shift(x: &mut Instruction<'_>, kind: Shift, size: Size) {
    let Some(count) = x.immediate(1) else {
        let inputs = [kind as i64, size as i64].map(|value| x.copy(value));
        return x.call_on_vectors(rare::SHIFT_BY_VECTOR, Reg::DISCARD, &inputs);
    };
    let count = size.bits().min(count as u8);
    let op = match kind {
        Shift::Left => LaneOp::ShiftLeft(count),
        Shift::Right => LaneOp::ShiftRight(count),
        _ => LaneOp::ShiftArithmetic(count),
    };
    let src = x.vector(0);
    x.lanes(op, size, x.result(), src, Source::ZERO);
}

pub fn ptest(x: &mut Instruction<'_>) {
    let [left, right] = x.vectors();
    let outcomes = [(LaneOp::And, Condition::Equal), (LaneOp::AndNot, Condition::NotEqual)];
    let [is_zero, has_no_carry] = outcomes.map(|(op, condition)| {
        let (src, dst) = (SCRATCH[0], x.b.temporary());
        x.bitwise(op, src, right, left);
        x.lanes(LaneOp::Equal, Size::B64, src, src, Source::ZERO);
        x.b.push(Op::SignBits { dst, src, size: Size::B64 });
        x.b.push(Op::SetIf { dst, test: Test::compare(dst, condition, 0b11) });
        dst
    });
    x.set_only_zero_and_carry(is_zero, has_no_carry);
}

pub fn pclmulqdq(x: &mut Instruction<'_>) {
    let mut factors = x.vectors();
    for ((factor, upper_bit), scratch) in factors.iter_mut().zip([1, 0x10]).zip(SCRATCH) {
        if x.imm8() & upper_bit != 0 {
            x.b.shuffle(Size::B64, scratch, [*factor; 2], |_| Some(1));
            *factor = scratch.into();
        }
    }
    x.lanes(LaneOp::PolynomialWide, Size::B64, x.result(), factors[0], factors[1]);
}

pub fn aeskeygenassist(x: &mut Instruction<'_>) {
    let (src, substituted) = (x.vector(1), SCRATCH[0]);
    x.lanes(LaneOp::AesSubstitute { inverse: false }, Size::B8, substituted, src, Source::ZERO);
    // Words 1 and 3, each once as it is and once rotated. ShiftRows has moved byte `n` to `13 * n`.
    let original = |byte: u8| byte / 8 * 8 + 4 + (byte + byte / 4 % 2) % 4;
    x.b.shuffle(Size::B8, substituted, [substituted.into(); 2], |byte| Some(13 * original(byte) % 16));
    x.bitwise(LaneOp::Xor, x.result(), substituted, Source::splat(Size::B64, u64::from(x.imm8()) << 32));
}
