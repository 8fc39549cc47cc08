//! Advanced SIMD loads and stores of structures.

use trapbox_machine::Bits;

use super::{
    Instruction, SP,
    memory::base_register,
    require,
    table::{Row, rows},
};
use crate::ir::{Builder, LaneOp, Op, Size, Source, Usage, Vreg};

/// L makes it a load. With `post` the base register moves on afterwards; without, Rm has to be zero.
pub const ROWS: &[Row] = rows! {
    // Advanced SIMD load/store multiple structures
    "ld1 st1 (one register)" "0 Q 001100 post L 0 Rm 0111 size Rn Rt" whole_registers(1);
    "ld1 st1 (two registers)" "0 Q 001100 post L 0 Rm 1010 size Rn Rt" whole_registers(2);
    "ld1 st1 (three registers)" "0 Q 001100 post L 0 Rm 0110 size Rn Rt" whole_registers(3);
    "ld1 st1 (four registers)" "0 Q 001100 post L 0 Rm 0010 size Rn Rt" whole_registers(4);
    "ld2 st2" "0 Q 001100 post L 0 Rm 1000 size Rn Rt" interleaved(2);
    "ld3 st3" "0 Q 001100 post L 0 Rm 0100 size Rn Rt" interleaved(3);
    "ld4 st4" "0 Q 001100 post L 0 Rm 0000 size Rn Rt" interleaved(4);

    // Advanced SIMD load/store single structure
    "ld1r" "0 Q 001101 post 1 0 Rm 110 0 size Rn Rt" replicate(1);
    "ld2r" "0 Q 001101 post 1 1 Rm 110 0 size Rn Rt" replicate(2);
    "ld3r" "0 Q 001101 post 1 0 Rm 111 0 size Rn Rt" replicate(3);
    "ld4r" "0 Q 001101 post 1 1 Rm 111 0 size Rn Rt" replicate(4);
    "ld1 st1" "0 Q 001101 post L 0 Rm xx0 S size Rn Rt" one_lane(1);
    "ld2 st2" "0 Q 001101 post L 1 Rm xx0 S size Rn Rt" one_lane(2);
    "ld3 st3" "0 Q 001101 post L 0 Rm xx1 S size Rn Rt" one_lane(3);
    "ld4 st4" "0 Q 001101 post L 1 Rm xx1 S size Rn Rt" one_lane(4);
};

const T: [Vreg; 5] = Vreg::TEMPORARIES;

fn is_load(i: Instruction) -> bool {
    i.bit(22)
}

fn lane_size(i: Instruction) -> Size {
    Size::from_log2(i.bits(11, 10))
}

fn register_bytes(i: Instruction) -> u8 {
    if i.q() { 16 } else { 8 }
}

/// Has `transfer` add the loads or stores of so many bytes at Rn.
fn access(b: &mut Builder, i: Instruction, bytes: u8, transfer: impl FnOnce(&mut Builder)) -> Option<()> {
    let writes_back = i.bit(23);
    require(writes_back || i.rm().0 == 0)?;
    let base = base_register(b, i);
    b.locate(if is_load(i) { Usage::Read } else { Usage::Write }, base, 0, bytes);
    transfer(b);
    match i.rm().or_sp() {
        _ if !writes_back => {}
        SP => b.add(base, base, i64::from(bytes)),
        step => b.add(base, base, step),
    }
    Some(())
}

fn whole_registers(b: &mut Builder, i: Instruction, count: u8) -> Option<()> {
    let bytes = register_bytes(i);
    access(b, i, count * bytes, |b| {
        for index in 0..count {
            let register = i.rt().plus(index).vector();
            let offset = index * bytes;
            b.push(if is_load(i) {
                Op::LoadVector { dst: register, bytes, offset }
            } else {
                Op::StoreVector { src: register.into(), bytes, offset }
            });
        }
    })
}

/// Lane `n` of `dst` is what `pick(n)` names: one of up to four sources, and a lane of it.
fn gather(b: &mut Builder, size: Size, dst: Vreg, sources: &[Vreg], pick: impl Fn(u8) -> Option<(u8, u8)>) {
    let lanes = 16 / size.bytes();
    for ((pair, number), part) in sources.chunks(2).zip(0..).zip([dst, T[4]]) {
        let operands = [pair[0], pair[pair.len() - 1]].map(Source::from);
        let within = |(source, lane): (u8, u8)| (source / 2 == number).then_some(source % 2 * lanes + lane);
        b.shuffle(size, part, operands, |lane| pick(lane).and_then(within));
    }
    if sources.len() > 2 {
        b.vector(LaneOp::Or, size, 16, dst, dst.into(), T[4].into());
    }
}

/// Memory has the first lane of each register, then the second of each, and so on. It passes through temporaries.
fn interleaved(b: &mut Builder, i: Instruction, count: u8) -> Option<()> {
    let size = lane_size(i);
    let bytes = register_bytes(i);
    let lanes = bytes / size.bytes();
    require(lanes > 1)?;
    let registers = &[0, 1, 2, 3].map(|index| i.rt().plus(index).vector())[..count.into()];
    let chunks = &T[..count.into()];
    access(b, i, count * bytes, |b| {
        if is_load(i) {
            for (index, &chunk) in (0..).zip(chunks) {
                b.push(Op::LoadVector { dst: chunk, bytes, offset: index * bytes });
            }
            for (index, &register) in (0..).zip(registers) {
                let place = |lane| (lane < lanes).then(|| lane * count + index);
                gather(b, size, register, chunks, |lane| place(lane).map(|place| (place / lanes, place % lanes)));
            }
        } else {
            for (index, &chunk) in (0..).zip(chunks) {
                let place = |lane| (lane < lanes).then(|| index * lanes + lane);
                gather(b, size, chunk, registers, |lane| place(lane).map(|place| (place % count, place / count)));
                b.push(Op::StoreVector { src: chunk.into(), bytes, offset: index * bytes });
            }
        }
    })
}

fn replicate(b: &mut Builder, i: Instruction, count: u8) -> Option<()> {
    let size = lane_size(i);
    let bytes = size.bytes();
    let lanes = register_bytes(i) / bytes;
    access(b, i, count * bytes, |b| {
        for index in 0..count {
            b.push(Op::LoadVector { dst: T[0], bytes, offset: index * bytes });
            b.shuffle(size, i.rt().plus(index).vector(), [T[0].into(); 2], |lane| (lane < lanes).then_some(0));
        }
    })
}

fn one_lane(b: &mut Builder, i: Instruction, count: u8) -> Option<()> {
    // Q:S:size is the lane's offset in bytes, but that its low bit tells doublewords from words.
    let place = (i.bits(30, 30) << 3 | i.bits(12, 10)) as u8;
    let size = match i.bits(15, 14) {
        0b00 => Size::B8,
        0b01 if place.is_multiple_of(2) => Size::B16,
        0b10 if place.is_multiple_of(4) => Size::B32,
        0b10 if place % 8 == 1 => Size::B64,
        _ => return None,
    };
    let bytes = size.bytes();
    let lane = place / bytes;
    access(b, i, count * bytes, |b| {
        for index in 0..count {
            let register = i.rt().plus(index).vector();
            let offset = index * bytes;
            if is_load(i) {
                b.push(Op::LoadVector { dst: T[0], bytes, offset });
                b.insert_lane(size, register, lane, T[0].into(), 0);
            } else {
                b.shuffle(size, T[0], [register.into(); 2], |_| Some(lane));
                b.push(Op::StoreVector { src: T[0].into(), bytes, offset });
            }
        }
    })
}
