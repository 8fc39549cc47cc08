//! Checksums, AES and the SHA family.

use super::{destination, source, vreg};
use crate::{
    arch::{Fields, require},
    context::State,
    ir::{Builder, LaneOp, Reg, Size, Source, Vreg},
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
    b.set(Reg::T0, source(word, 5));
    b.set(Reg::T1, source(word, 16));
    b.custom(update_checksum, word);
    b.set(destination(word, 0), Reg::T0);
    Some(())
}

fn update_checksum(state: &mut State, word: u32) {
    let (old, count) = (u64::from(state[Reg::T0] as u32), 1 << word.bits(11, 10));
    let tables = REMAINDERS[usize::from(word.bit(12))][..count].iter().rev();
    let terms = tables.zip((old ^ state[Reg::T1]).to_le_bytes()).map(|(table, byte)| table[usize::from(byte)]);
    state[Reg::T0] = terms.fold(old.unbounded_shr(8 * count as u32), |sum, term| sum ^ u64::from(term));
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
            emit(LaneOp::ShiftLeft(64 - amount), T[1], T[0].into(), Source::ZERO);
            emit(LaneOp::ShiftRight(amount), T[0], T[0].into(), Source::ZERO);
            emit(LaneOp::Or, T[0], T[0].into(), T[1].into());
            emit(LaneOp::Xor, dst, T[0].into(), after);
        }
        _ if word & 0xffe0_8c00 == 0x5e00_0000 && word.bits(14, 12) < 7 => b.custom(sha_with_three_registers, word),
        _ if word & 0xffff_cc00 == 0x5e28_0800 && word.bits(13, 12) < 3 => b.custom(sha_with_two_registers, word),
        _ if word & 0xffe0_f000 == 0xce60_8000 || word & 0xffff_fc00 == 0xcec0_8000 => b.custom(sha512, word),
        _ => return None,
    }
    Some(())
}

fn words(vector: u128) -> [u32; 4] {
    [0, 32, 64, 96].map(|shift| (vector >> shift) as u32)
}

fn vector(words: [u32; 4]) -> u128 {
    words.iter().rev().fold(0, |vector, &word| vector << 32 | u128::from(word))
}

fn sum<const N: usize>(terms: [u32; N]) -> u32 {
    terms.into_iter().fold(0, u32::wrapping_add)
}

fn choose(x: u64, y: u64, z: u64) -> u64 {
    (y ^ z) & x ^ z
}

fn majority(x: u64, y: u64, z: u64) -> u64 {
    x & y | (x | y) & z
}

fn of_words(function: fn(u64, u64, u64) -> u64, x: u32, y: u32, z: u32) -> u32 {
    function(x.into(), y.into(), z.into()) as u32
}

fn sha_with_three_registers(state: &mut State, word: u32) {
    let [d, n, m] = [0, 5, 16].map(|low| words(state[vreg(word, low)]));
    let result = match word.bits(14, 12) {
        0 => sha1_rounds(choose, d, n[0], m),
        1 => sha1_rounds(|x, y, z| x ^ y ^ z, d, n[0], m),
        2 => sha1_rounds(majority, d, n[0], m),
        3 => words(vector([d[2], d[3], n[0], n[1]]) ^ vector(d) ^ vector(m)),
        4 => sha256_rounds(d, n, m).0,
        5 => sha256_rounds(n, d, m).1,
        _ => {
            let sigma = |x: u32| x.rotate_right(17) ^ x.rotate_right(19) ^ x >> 10;
            let [first, second] = [sum([d[0], n[1], sigma(m[2])]), sum([d[1], n[2], sigma(m[3])])];
            [first, second, sum([d[2], n[3], sigma(first)]), sum([d[3], m[0], sigma(second)])]
        }
    };
    state[vreg(word, 0)] = vector(result);
}

fn sha_with_two_registers(state: &mut State, word: u32) {
    let (d, n) = (state[vreg(word, 0)], state[vreg(word, 5)]);
    state[vreg(word, 0)] = match word.bits(13, 12) {
        0 => (n as u32).rotate_left(30).into(),
        1 => {
            let [a, b, c, d] = words(d ^ n >> 32).map(|word| word.rotate_left(1));
            vector([a, b, c, d ^ a.rotate_left(1)])
        }
        _ => {
            let sigmas = words(d >> 32 | n << 96).map(|x| x.rotate_right(7) ^ x.rotate_right(18) ^ x >> 3);
            vector(std::array::from_fn(|lane| words(d)[lane].wrapping_add(sigmas[lane])))
        }
    };
}

fn sha1_rounds(function: fn(u64, u64, u64) -> u64, state: [u32; 4], e: u32, schedule: [u32; 4]) -> [u32; 4] {
    let round = |([a, b, c, d], e): ([u32; 4], u32), w| {
        ([sum([a.rotate_left(5), of_words(function, b, c, d), e, w]), a, b.rotate_left(30), c], d)
    };
    schedule.into_iter().fold((state, e), round).0
}

fn sha256_rounds(low: [u32; 4], high: [u32; 4], schedule: [u32; 4]) -> ([u32; 4], [u32; 4]) {
    let sigma = |x: u32, amounts: [u32; 3]| amounts.into_iter().fold(0, |all, amount| all ^ x.rotate_right(amount));
    schedule.into_iter().fold((low, high), |([a, b, c, d], [e, f, g, h]), w| {
        let t = sum([h, sigma(e, [6, 11, 25]), of_words(choose, e, f, g), w]);
        ([sum([t, sigma(a, [2, 13, 22]), of_words(majority, a, b, c)]), a, b, c], [sum([d, t]), e, f, g])
    })
}

fn sha512(state: &mut State, word: u32) {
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
}
