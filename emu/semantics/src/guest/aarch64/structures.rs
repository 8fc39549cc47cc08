//! `ld1` to `ld4` and `st1` to `st4`.

use super::{SP, or_sp};
use crate::{
    guest::{Bits, require},
    ir::{Builder, LaneOp, Op, Size, Source, Usage, Vreg},
};

const T: [Vreg; 5] = Vreg::TEMPORARIES;

pub fn decode(b: &mut Builder, word: u32) -> Option<()> {
    require(!word.bit(31) && (word.bit(23) || word.number(16) == 0))?;
    let bytes = if word.bit(24) { one_structure(b, word)? } else { whole_registers(b, word)? };
    let (base, step) = (or_sp(word, 5), or_sp(word, 16));
    match (word.bit(23), step) {
        (false, _) => {}
        (true, SP) => b.add(base, base, i64::from(bytes)),
        (true, _) => b.add(base, base, step),
    }
    Some(())
}

fn register(word: u32, index: u8) -> Vreg {
    Vreg((word.number(0) + index) % 32)
}

fn locate(b: &mut Builder, word: u32, bytes: u8) {
    b.locate(if word.bit(22) { Usage::Read } else { Usage::Write }, or_sp(word, 5), 0, bytes);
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

/// Returns how many bytes it accesses.
fn whole_registers(b: &mut Builder, word: u32) -> Option<u8> {
    let (count, interleaved) = match word.bits(15, 12) {
        0b0111 => (1, false),
        0b1010 | 0b1000 => (2, !word.bit(13)),
        0b0110 | 0b0100 => (3, !word.bit(13)),
        0b0010 | 0b0000 => (4, !word.bit(13)),
        _ => return None,
    };
    let (size, bytes) = (Size::from_log2(word.bits(11, 10)), 8 << word.bits(30, 30));
    let (lanes, registers) = (bytes / size.bytes(), [0, 1, 2, 3].map(|index| register(word, index)));
    require(!word.bit(21) && (lanes > 1 || !interleaved))?;
    locate(b, word, count * bytes);
    for (index, (&own, &temporary)) in (0..count).zip(registers.iter().zip(&T)) {
        let (chunk, offset) = (if interleaved { temporary } else { own }, index * bytes);
        if interleaved && !word.bit(22) {
            let pick = |lane| (lane < lanes).then(|| index * lanes + lane).map(|place| (place % count, place / count));
            gather(b, size, chunk, &registers[..count.into()], pick);
        }
        let store = Op::StoreVector { src: chunk.into(), bytes, offset };
        b.push(if word.bit(22) { Op::LoadVector { dst: chunk, bytes, offset } } else { store });
    }
    for (index, &own) in (0..count).zip(&registers).filter(|_| interleaved && word.bit(22)) {
        let pick = |lane| (lane < lanes).then(|| lane * count + index).map(|place| (place / lanes, place % lanes));
        gather(b, size, own, &T[..count.into()], pick);
    }
    Some(count * bytes)
}

/// One lane of each register, or with `ld1r` and its kin all lanes. Returns how many bytes it accesses.
fn one_structure(b: &mut Builder, word: u32) -> Option<u8> {
    let count = (word.bits(13, 13) << 1 | word.bits(21, 21)) as u8 + 1;
    let place = (word.bits(30, 30) << 3 | word.bits(12, 10)) as u8;
    let (size, lane) = match (word.bits(15, 14), word.bits(12, 10)) {
        (0, _) => (Size::B8, Some(place)),
        (1, 0 | 2 | 4 | 6) => (Size::B16, Some(place / 2)),
        (2, 0 | 4) => (Size::B32, Some(place / 4)),
        (2, 1) => (Size::B64, Some(place / 8)),
        (3, size @ ..4) if word.bit(22) => (Size::from_log2(size), None),
        _ => return None,
    };
    let (bytes, loaded) = (size.bytes(), Source::from(T[0]));
    locate(b, word, count * bytes);
    for index in 0..count {
        let (own, offset) = (register(word, index), index * bytes);
        if !word.bit(22) {
            b.shuffle(size, T[0], [own.into(); 2], |_| lane);
            b.push(Op::StoreVector { src: loaded, bytes, offset });
            continue;
        }
        b.push(Op::LoadVector { dst: T[0], bytes, offset });
        match lane {
            Some(lane) => b.insert_lane(size, own, lane, loaded, 0),
            None => b.shuffle(size, own, [loaded; 2], |lane| (lane * bytes < 8 << word.bits(30, 30)).then_some(0)),
        }
    }
    Some(count * bytes)
}
