//! Instructions that rearrange lanes.

use super::{Instruction, SCRATCH, XMM0};
use crate::ir::{LaneOp, Size, Source, Vreg};

/// `punpcklbw`, `unpckhps` and their kin, from the lower `half`, which is 0, or the upper one.
pub fn unpack(x: &mut Instruction<'_>, size: Size, half: u8) {
    let (operands, count) = (x.vectors(), x.lane_count(size));
    x.b.shuffle(size, x.result(), operands, |lane| Some(half * count / 2 + lane / 2 + lane % 2 * (16 / size.bytes())));
}

/// Lane `n` of the result is lane `pick(n)` of the second operand.
pub fn permute(x: &mut Instruction<'_>, size: Size, pick: impl Fn(u8) -> u8) {
    let src = x.vector(1).into();
    x.b.shuffle(size, x.result(), [src; 2], |lane| Some(pick(lane)));
}

/// `pshufd`, `pshufw`, `pshuflw` and `pshufhw` choose among the four lanes from `first`.
pub fn permute_four(x: &mut Instruction<'_>, size: Size, first: u8) {
    let control = x.imm8();
    permute(x, size, |lane| if lane & !3 == first { first + (control >> (lane % 4 * 2) & 3) } else { lane });
}

/// `shufps` and `shufpd`.
pub fn from_both(x: &mut Instruction<'_>, size: Size) {
    let (operands, count, control) = (x.vectors(), x.lane_count(size), x.imm8());
    let chosen = |lane: u8| (control >> (lane * count.ilog2() as u8)) % count;
    x.b.shuffle(size, x.result(), operands, |lane| Some(2 * lane / count * count + chosen(lane)));
}

pub fn pshufb(x: &mut Instruction<'_>) {
    let [table, indices] = x.vectors();
    let meaningful = Source::splat(Size::B8, (0x80 | (x.vector_bytes() - 1)).into());
    x.bitwise(LaneOp::And, SCRATCH[0], indices, meaningful);
    x.lanes(LaneOp::Lookup, Size::B8, x.result(), table, SCRATCH[0]);
}

pub fn palignr(x: &mut Instruction<'_>) {
    let ([high, low], bytes, shift) = (x.vectors(), x.vector_bytes(), x.imm8());
    x.b.shuffle(Size::B8, x.result(), [low, high], |byte| {
        let from = byte.checked_add(shift).filter(|&from| from < 2 * bytes)?;
        Some(from / bytes * 16 + from % bytes)
    });
}

/// `pslldq` and `psrldq`: a byte of the result comes from where `source` says, given its place and the count.
pub fn shift_bytes(x: &mut Instruction<'_>, source: fn(u8, u8) -> Option<u8>) {
    let (src, count) = (x.vector(0).into(), x.imm8());
    x.b.shuffle(Size::B8, x.result(), [src; 2], |byte| source(byte, count).filter(|&from| from < 16));
}

/// `pblendw`, `blendps` and `blendpd`.
pub fn blend(x: &mut Instruction<'_>, size: Size) {
    let (operands, count, control) = (x.vectors(), x.lane_count(size), x.imm8());
    x.b.shuffle(size, x.result(), operands, |lane| Some(lane + (control >> lane & 1) * count));
}

/// Replaces the lanes of `dst` whose lanes in `signs` are negative.
pub fn blend_by_signs(x: &mut Instruction<'_>, size: Size, dst: Vreg, src: Source, signs: Source) {
    let [mask, change] = SCRATCH;
    x.lanes(LaneOp::Greater { signed: true }, size, mask, Source::ZERO, signs);
    x.bitwise(LaneOp::Xor, change, dst, src);
    x.bitwise(LaneOp::And, change, change, mask);
    x.bitwise(LaneOp::Xor, dst, dst, change);
}

/// `pblendvb`, `blendvps` and `blendvpd`.
pub fn blend_variable(x: &mut Instruction<'_>, size: Size) {
    let src = x.vector(1);
    blend_by_signs(x, size, x.result(), src.into(), XMM0.into());
}

/// `packsswb`, `packuswb` and their kin, from lanes of this size.
pub fn pack(x: &mut Instruction<'_>, size: Size, signed: bool) {
    let [mut left, right] = x.vectors();
    if x.has_mmx_operand() {
        x.b.shuffle(Size::B64, SCRATCH[0], [left, right], |half| Some(2 * half));
        left = SCRATCH[0].into();
    }
    x.lanes(LaneOp::Pack { signed }, size, x.result(), left, right);
}
