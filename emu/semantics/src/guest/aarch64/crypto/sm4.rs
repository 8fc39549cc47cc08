//! Four rounds of the block cipher SM4, and of its key schedule.

use super::{Operands, from_words, helper, words};
use crate::ir::Helper;

pub const SM4E: Helper = helper!("sm4e", |Operands { d, n, .. }| rounds(d, n, &[2, 10, 18, 24]));
pub const SM4EKEY: Helper = helper!("sm4ekey", |Operands { n, m, .. }| rounds(n, m, &[13, 23]));

/// The standard lists the S-box. It is an inversion in GF(2^8) between two uses of one affine map.
const S_BOX: [u8; 256] = {
    const fn affine(x: u8) -> u8 {
        x ^ x.rotate_left(1) ^ x.rotate_left(3) ^ x.rotate_left(6) ^ x.rotate_left(7) ^ 0xd3
    }
    // x^8 + x^7 + x^6 + x^5 + x^4 + x^2 + 1. Two generates that field, so doubling and halving visit all inverses.
    const MODULUS: usize = 0x1f5;
    let mut inverses = [0; 256];
    let mut element = 1;
    let mut inverse = 1;
    while inverses[element] == 0 {
        inverses[element] = inverse as u8;
        element = element << 1 ^ (MODULUS * (element >> 7));
        inverse = (inverse ^ (MODULUS * (inverse & 1))) >> 1;
    }
    let mut substitutes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        substitutes[byte] = affine(inverses[affine(byte as u8) as usize]);
        byte += 1;
    }
    substitutes
};

/// The two kinds of round differ only in the rotations of their linear transformation.
fn rounds(state: u128, keys: u128, rotations: &[u32]) -> u128 {
    from_words(words(keys).into_iter().fold(words(state), |[x0, x1, x2, x3], key| {
        let substituted = u32::from_le_bytes((x1 ^ x2 ^ x3 ^ key).to_le_bytes().map(|byte| S_BOX[usize::from(byte)]));
        let mixed = rotations.iter().fold(substituted, |sum, &amount| sum ^ substituted.rotate_left(amount));
        [x1, x2, x3, x0 ^ mixed]
    }))
}
