//! The definitions of the operations on floats and vectors. They use no floating point of the host's.

mod aes;
mod arithmetic;
pub mod arm;
mod crc;
pub mod extended;
mod float;
mod number;
mod sha;
pub mod sse;
mod vector;

pub use crc::{CRC32, CRC32C};
pub use float::{compare_floats, float};
pub use number::{Class, Controls, Exceptions, FloatRules, Number, Unit};
pub use sha::{choose, majority};
pub use vector::{carryless_product, vector};

use crate::ir::Size;

pub fn lane(vector: u128, size: Size, index: u8) -> u64 {
    (vector >> (index * size.bits())) as u64 & size.mask()
}

pub fn sign_bits(vector: u128, size: Size) -> u64 {
    (0..16 / size.bytes()).fold(0, |bits, index| bits | lane(vector, size, index) >> (size.bits() - 1) << index)
}

/// A vector of `count` lanes.
pub fn collect_lanes(size: Size, count: u8, mut lane: impl FnMut(u8) -> u64) -> u128 {
    (0..count).fold(0, |vector, index| vector | u128::from(lane(index) & size.mask()) << (index * size.bits()))
}
