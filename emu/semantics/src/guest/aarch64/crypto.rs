//! Checksums, AES and the SHA family.

use super::{destination, source, vreg};
use crate::{
    guest::{Bits, require},
    ir::{Builder, Helper, LaneOp, Reg, Sha1Function, Size, Source, Units, Vreg},
    soft::{choose, majority},
};

const T: [Vreg; 5] = Vreg::TEMPORARIES;

/// For CRC-32 and CRC-32C: what a byte adds to the checksum, by how many bytes follow it.
static REMAINDERS: [[[u32; 256]; 8]; 2] = [remainders(0xedb8_8320), remainders(0x82f6_3b78)];

const fn remainders(polynomial: u32) -> [[u32; 256]; 8] {
    let (mut tables, mut byte) = ([[0; 256]; 8], 0);
    while byte < 256 {
        let (mut remainder, mut bit) = (byte as u32, 0);
        while bit < 64 {
            remainder = remainder >> 1 ^ (polynomial * (remainder & 1));
            tables[bit / 8][byte] = remainder;
            bit += 1;
        }
        byte += 1;
    }
    tables
}

pub fn checksum(b: &mut Builder, word: u32) -> Option<()> {
    require(word.bit(31) == (word.bits(11, 10) == 3))?;
    b.call(
        Helper { name: "crc32", run: update_checksum },
        destination(word, 0),
        &[source(word, 5), source(word, 16)],
        word,
    );
    Some(())
}

fn update_checksum(_: &mut Units<'_>, [old, data, _]: [u64; 3], word: u32) -> u64 {
    let (old, count) = (u64::from(old as u32), 1 << word.bits(11, 10));
    let tables = REMAINDERS[usize::from(word.bit(12))][..count].iter().rev();
    let terms = tables.zip((old ^ data).to_le_bytes()).map(|(table, byte)| table[usize::from(byte)]);
    terms.fold(old.unbounded_shr(8 * count as u32), |sum, term| sum ^ u64::from(term))
}

pub fn decode(b: &mut Builder, word: u32) -> Option<()> {
    let [d, n, m, a] = [0, 5, 16, 10].map(|low| Source::from(vreg(word, low)));
    let (dst, inverse) = (vreg(word, 0), word.bit(12));
    let mut emit = |op, dst, left, right| b.vector(op, Size::B64, 16, dst, left, right);
    match word {
        _ if word & 0xffff_ec00 == 0x4e28_4800 => {
            emit(LaneOp::Xor, T[0], d, n);
            emit(LaneOp::AesSubstitute { inverse }, dst, T[0].into(), Source::ZERO);
        }
        _ if word & 0xffff_ec00 == 0x4e28_6800 => emit(LaneOp::AesMix { inverse }, dst, n, Source::ZERO),
        // eor3 and bcax
        _ if word & 0xffc0_8000 == 0xce00_0000 => {
            emit(if word.bit(21) { LaneOp::AndNot } else { LaneOp::Xor }, T[0], m, a);
            emit(LaneOp::Xor, dst, n, T[0].into());
        }
        // rax1 and xar
        _ if word & 0xffe0_fc00 == 0xce60_8c00 || word & 0xffe0_0000 == 0xce80_0000 => {
            let (before, after, amount) =
                if word.bit(23) { (n, Source::ZERO, word.bits(15, 10) as u8) } else { (Source::ZERO, n, 63) };
            emit(LaneOp::Xor, T[0], before, m);
            rotate_left(b, Size::B64, T[0], T[0].into(), 64 - amount);
            on_words(b, LaneOp::Xor, dst, T[0], after);
        }
        _ if word & 0xffe0_8c00 == 0x5e00_0000 => sha_with_three_registers(b, word)?,
        _ if word & 0xffff_cc00 == 0x5e28_0800 => sha_with_two_registers(b, word)?,
        _ if word & 0xffe0_f000 == 0xce60_8000 || word & 0xffff_fc00 == 0xcec0_8000 => {
            b.call(Helper { name: "sha512", run: sha512 }, Reg::DISCARD, &[], word)
        }
        _ => return None,
    }
    Some(())
}

fn rotate_left(b: &mut Builder, size: Size, dst: Vreg, src: Source, amount: u8) {
    b.vector(LaneOp::ShiftRight(size.bits() - amount), size, 16, T[2], src, Source::ZERO);
    b.vector(LaneOp::ShiftLeft(amount), size, 16, T[3], src, Source::ZERO);
    b.vector(LaneOp::Or, size, 16, dst, T[2].into(), T[3].into());
}

fn on_words(b: &mut Builder, op: LaneOp, dst: Vreg, left: impl Into<Source>, right: impl Into<Source>) {
    b.vector(op, Size::B32, 16, dst, left.into(), right.into());
}

fn sha_with_three_registers(b: &mut Builder, word: u32) -> Option<()> {
    let [d, n, m] = [0, 5, 16].map(|low| vreg(word, low));
    let functions = [Sha1Function::Choose, Sha1Function::Parity, Sha1Function::Majority];
    match word.bits(14, 12) {
        function @ 0..=2 => on_words(b, LaneOp::Sha1Rounds(functions[function as usize]), d, n, m),
        3 => {
            b.shuffle(Size::B64, T[0], [d.into(), n.into()], |half| Some(half + 1));
            on_words(b, LaneOp::Xor, T[0], T[0], m);
            on_words(b, LaneOp::Xor, d, d, T[0]);
        }
        4 | 5 => on_words(b, LaneOp::Sha256Rounds { upper: word.bit(12) }, d, n, m),
        6 => {
            b.shuffle(Size::B32, T[0], [n.into(), m.into()], |lane| Some(lane + 1));
            on_words(b, LaneOp::Add, T[0], T[0], d);
            on_words(b, LaneOp::Sha256Schedule { late: true }, d, T[0], m);
        }
        _ => return None,
    }
    Some(())
}

fn sha_with_two_registers(b: &mut Builder, word: u32) -> Option<()> {
    let (d, n) = (vreg(word, 0), Source::from(vreg(word, 5)));
    match word.bits(13, 12) {
        0 => {
            b.copy_vector(4, T[0], n);
            rotate_left(b, Size::B32, d, T[0].into(), 30);
        }
        1 => {
            b.shuffle(Size::B32, T[0], [n; 2], |lane| (lane < 3).then_some(lane + 1));
            on_words(b, LaneOp::Xor, T[0], T[0], d);
            rotate_left(b, Size::B32, T[0], T[0].into(), 1);
            // The last word depends on the first.
            b.shuffle(Size::B32, T[1], [T[0].into(); 2], |lane| (lane == 3).then_some(0));
            rotate_left(b, Size::B32, T[1], T[1].into(), 1);
            on_words(b, LaneOp::Xor, d, T[0], T[1]);
        }
        2 => on_words(b, LaneOp::Sha256Schedule { late: false }, d, d, n),
        _ => return None,
    }
    Some(())
}

fn sha512(state: &mut Units<'_>, _: [u64; 3], word: u32) -> u64 {
    let [d, n, m] = [0, 5, 16].map(|low| state[vreg(word, low)]).map(|all| [all as u64, (all >> 64) as u64]);
    let sum = |a: u64, b, c| a.wrapping_add(b).wrapping_add(c);
    let big = |x: u64, amounts: [u32; 3]| amounts.into_iter().fold(0, |all, amount| all ^ x.rotate_right(amount));
    let small = |x: u64, [first, second, shift]: [u32; 3]| x.rotate_right(first) ^ x.rotate_right(second) ^ x >> shift;
    let [low, high] = match (word.bit(23), word.bits(11, 10)) {
        (true, _) => [sum(d[0], small(d[1], [1, 8, 7]), 0), sum(d[1], small(n[0], [1, 8, 7]), 0)],
        (_, 0) => {
            let high = sum(d[1], big(m[1], [14, 18, 41]), choose(m[1], n[0], n[1]));
            let e = high.wrapping_add(m[0]);
            [sum(d[0], big(e, [14, 18, 41]), choose(e, m[1], n[0])), high]
        }
        (_, 1) => {
            let high = sum(d[1], big(m[0], [28, 34, 39]), majority(n[0], m[1], m[0]));
            [sum(d[0], big(high, [28, 34, 39]), majority(high, m[0], m[1])), high]
        }
        _ => [0, 1].map(|lane| sum(d[lane], small(n[lane], [19, 61, 6]), m[lane])),
    };
    state[vreg(word, 0)] = u128::from(high) << 64 | u128::from(low);
    0
}
