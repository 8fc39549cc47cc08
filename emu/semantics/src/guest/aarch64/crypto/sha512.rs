//! Steps of SHA-512. The sigma functions are those of FIPS 180-4, section 4.1.3.

use super::{Operands, helper};
use crate::{
    ir::Helper,
    soft::{choose, majority},
};

pub const SHA512H: Helper = helper!("sha512h", |Operands { d, n, m, .. }| {
    let [d, n, m] = [d, n, m].map(halves);
    let high = sum([d[1], big_sigma1(m[1]), choose(m[1], n[0], n[1])]);
    let e = high.wrapping_add(m[0]);
    from_halves([sum([d[0], big_sigma1(e), choose(e, m[1], n[0])]), high])
});

pub const SHA512H2: Helper = helper!("sha512h2", |Operands { d, n, m, .. }| {
    let [d, n, m] = [d, n, m].map(halves);
    let high = sum([d[1], big_sigma0(m[0]), majority(n[0], m[1], m[0])]);
    from_halves([sum([d[0], big_sigma0(high), majority(high, m[0], m[1])]), high])
});

pub const SHA512SU0: Helper = helper!("sha512su0", |Operands { d, n, .. }| {
    let [d, n] = [d, n].map(halves);
    from_halves([d[0].wrapping_add(small_sigma0(d[1])), d[1].wrapping_add(small_sigma0(n[0]))])
});

pub const SHA512SU1: Helper = helper!("sha512su1", |Operands { d, n, m, .. }| {
    let [d, n, m] = [d, n, m].map(halves);
    from_halves([0, 1].map(|lane| sum([d[lane], small_sigma1(n[lane]), m[lane]])))
});

fn halves(vector: u128) -> [u64; 2] {
    [vector as u64, (vector >> 64) as u64]
}

fn from_halves([low, high]: [u64; 2]) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

fn sum([a, b, c]: [u64; 3]) -> u64 {
    a.wrapping_add(b).wrapping_add(c)
}

fn big_sigma0(x: u64) -> u64 {
    x.rotate_right(28) ^ x.rotate_right(34) ^ x.rotate_right(39)
}

fn big_sigma1(x: u64) -> u64 {
    x.rotate_right(14) ^ x.rotate_right(18) ^ x.rotate_right(41)
}

fn small_sigma0(x: u64) -> u64 {
    x.rotate_right(1) ^ x.rotate_right(8) ^ x >> 7
}

fn small_sigma1(x: u64) -> u64 {
    x.rotate_right(19) ^ x.rotate_right(61) ^ x >> 6
}
