//! Moves of vectors and of their lanes.

use iced_x86::OpKind;

use super::{Instruction, MMX_RESULT, SCRATCH, shuffles::blend_by_signs};
use crate::{
    guest::x86_64::{RDI, operands::width_of},
    ir::{LaneOp, Op, Reg, Size, Source, Usage},
};

/// Of so many low `bytes`, with zeros above them in a register: `movaps`, `movq` and their kin.
pub fn whole(x: &mut Instruction<'_>, bytes: u8) {
    if x.is_memory(1) {
        return x.load_vector(x.result());
    }
    let src = x.vector(1);
    match x.gpr(0) {
        Some(gpr) => x.b.first_lane(gpr.reg, src, gpr.size, false),
        None if x.is_memory(0) => x.store_vector(src),
        None => x.b.copy_vector(bytes, x.result(), src),
    }
}

/// `movss` and `movsd`, which between registers leave the other lanes.
pub fn scalar(x: &mut Instruction<'_>, size: Size) {
    if x.is_memory(0) || x.is_memory(1) {
        return whole(x, size.bytes());
    }
    let src = x.vector(1);
    x.b.insert_lane(size, x.result(), 0, src.into(), 0);
}

/// `movlps`, `movhps` and their kin: from one half of the source to one of the destination. Memory has only half 0.
pub fn half(x: &mut Instruction<'_>, from: u8, to: u8) {
    let src = x.vector(1);
    match from {
        _ if !x.is_memory(0) => x.b.insert_lane(Size::B64, x.result(), to, src.into(), from),
        0 => x.store_vector(src),
        _ => {
            x.b.shuffle(Size::B64, SCRATCH[0], [src.into(); 2], |_| Some(from));
            x.store_vector(SCRATCH[0]);
        }
    }
}

/// `movhps` and `movhpd`.
pub fn high_half(x: &mut Instruction<'_>) {
    if x.is_memory(0) { half(x, 1, 0) } else { half(x, 0, 1) }
}

/// `pextrb` and its kin, and `extractps`.
pub fn extract(x: &mut Instruction<'_>, size: Size) {
    let (src, lane) = (x.vector(1), x.imm8() % x.lane_count(size));
    x.produce(|x, dst| x.b.push(Op::FromVector { dst, src, size, lane, signed: false, width: width_of(size) }));
}

/// `pinsrb` and its kin.
pub fn insert(x: &mut Instruction<'_>, size: Size) {
    let (operands, chosen) = (x.vectors(), x.imm8() % x.lane_count(size));
    x.b.shuffle(size, x.result(), operands, |lane| Some(if lane == chosen { 16 / size.bytes() } else { lane }));
}

pub fn insertps(x: &mut Instruction<'_>) {
    let (operands, control) = (x.vectors(), x.imm8());
    let from = if x.is_memory(1) { 0 } else { control >> 6 };
    let pick = |lane| if lane == control >> 4 & 3 { 4 + from } else { lane };
    x.b.shuffle(Size::B32, x.result(), operands, |lane| (control >> lane & 1 == 0).then(|| pick(lane)));
}

/// `pmovmskb`, `movmskps` and `movmskpd`.
pub fn sign_bits(x: &mut Instruction<'_>, size: Size) {
    let src = x.vector(1);
    x.produce(|x, dst| x.b.push(Op::SignBits { dst, src, size }));
}

/// `pmovsxbw`, `pmovzxbw` and their kin.
pub fn widen(x: &mut Instruction<'_>, from: Size, to: Size, signed: bool) {
    let mut src = x.vector(1);
    for size in (from as u32..to as u32).map(Size::from_log2) {
        x.lanes(LaneOp::Widen { signed }, size, x.result(), src, Source::ZERO);
        src = x.result();
    }
}

/// `maskmovq` and `maskmovdqu`. CPUs may fault for bytes that aren't selected, so this does.
pub fn masked_store(x: &mut Instruction<'_>) {
    let [data, mask] = [1, 2].map(|operand| x.vector(operand).into());
    let (bytes, is_narrow) = (x.vector_bytes(), x.decoded.op0_kind() == OpKind::MemorySegEDI);
    // That has happened even if the store faults.
    if x.has_mmx_operand() {
        x.enter_mmx();
    }
    let address = x.extended(RDI, if is_narrow { Size::B32 } else { Size::B64 }, false);
    x.b.locate(Usage::Modify, address, x.segment_base().unwrap_or(Reg::ZERO), bytes);
    let old = MMX_RESULT;
    x.b.push(Op::LoadVector { dst: old, bytes, offset: 0 });
    blend_by_signs(x, Size::B8, old, data, mask);
    x.b.push(Op::StoreVector { src: old.into(), bytes, offset: 0 });
}
