//! Steps of the hash function SM3, with the names of its standard. A, or E, is in the highest lane.

use super::{Operands, from_words, helper, words};
use crate::{
    ir::Helper,
    soft::{choose, majority},
};

pub const SM3SS1: Helper = helper!("sm3ss1", |Operands { n, m, a, .. }| {
    let [a, e, constant] = [n, m, a].map(|vector| words(vector)[3]);
    from_words([0, 0, 0, sum([a.rotate_left(12), e, constant]).rotate_left(7)])
});

pub const SM3TT1A: Helper = helper!("sm3tt1a", |operands| tt1(operands, parity));
pub const SM3TT1B: Helper = helper!("sm3tt1b", |operands| tt1(operands, majority));
pub const SM3TT2A: Helper = helper!("sm3tt2a", |operands| tt2(operands, parity));
pub const SM3TT2B: Helper = helper!("sm3tt2b", |operands| tt2(operands, choose));

/// The two parts of the message expansion. The last word depends on the first, so each part has a term for that.
pub const SM3PARTW1: Helper = helper!("sm3partw1", |Operands { d, n, m, .. }| {
    let older = words(d ^ n);
    let recent = words(m);
    let expand = |older: u32, recent: u32| p1(older ^ recent.rotate_left(15));
    let [first, second, third] = [0, 1, 2].map(|lane| expand(older[lane], recent[lane + 1]));
    from_words([first, second, third, expand(older[3], first)])
});

pub const SM3PARTW2: Helper = helper!("sm3partw2", |Operands { d, n, m, .. }| {
    let terms = n ^ from_words(words(m).map(|word| word.rotate_left(7)));
    d ^ terms ^ from_words([0, 0, 0, p1(words(terms)[0].rotate_left(15))])
});

/// FF or GG.
type Boolean = fn(u64, u64, u64) -> u64;

fn parity(x: u64, y: u64, z: u64) -> u64 {
    x ^ y ^ z
}

fn sum<const N: usize>(terms: [u32; N]) -> u32 {
    terms.into_iter().fold(0, u32::wrapping_add)
}

fn p0(x: u32) -> u32 {
    x ^ x.rotate_left(9) ^ x.rotate_left(17)
}

fn p1(x: u32) -> u32 {
    x ^ x.rotate_left(15) ^ x.rotate_left(23)
}

fn tt1(operands: Operands, ff: Boolean) -> u128 {
    let [d, c, b, a] = words(operands.d);
    let ss2 = words(operands.n)[3] ^ a.rotate_left(12);
    let tt1 = sum([ff(a.into(), b.into(), c.into()) as u32, d, ss2, words(operands.m)[operands.imm2]]);
    from_words([c, b.rotate_left(9), a, tt1])
}

fn tt2(operands: Operands, gg: Boolean) -> u128 {
    let [h, g, f, e] = words(operands.d);
    let ss1 = words(operands.n)[3];
    let tt2 = sum([gg(e.into(), f.into(), g.into()) as u32, h, ss1, words(operands.m)[operands.imm2]]);
    from_words([g, f.rotate_left(19), e, p0(tt2)])
}
