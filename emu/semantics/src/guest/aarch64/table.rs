//! The table of encodings, and the search in it.
//!
//! A row has the instruction's names and its diagram, as in "A64 Instruction Set Encoding" in the Arm ARM, and the
//! function that adds its operations. Which extension it needs is for `trapbox_isa` to say.

use std::sync::OnceLock;

use super::{
    Instruction, branch, crypto, float, integer, memory, pointer_auth, simd, structures, synchronization, system,
};
use crate::ir::{Builder, Source};

/// The first row that matches wins. So `hint` follows the hints that have a meaning, and SIMD's shifts follow its
/// immediates, which are those with `immh` zero.
const GROUPS: [&[Row]; 18] = [
    integer::ROWS,
    branch::ROWS,
    pointer_auth::ROWS,
    system::ROWS,
    memory::ROWS,
    synchronization::ROWS,
    structures::ROWS,
    float::ROWS,
    crypto::ROWS,
    simd::permute::ROWS,
    simd::same::ROWS,
    simd::long::ROWS,
    simd::unary::ROWS,
    simd::shift::ROWS,
    simd::floating::ROWS,
    simd::convert::ROWS,
    simd::complex::ROWS,
    simd::across::ROWS,
];

/// Bits 29 to 21 tell most classes apart, so the index goes by them.
const INDEX_SHIFT: u32 = 21;
const INDEX_SIZE: u32 = 1 << 9;

/// Returns `None` where the instruction's fields have a reserved value.
pub type Translate = fn(&mut Builder, Instruction<'_>) -> Option<()>;

#[derive(Clone, Copy)]
pub struct Row {
    #[cfg(test)]
    pub names: &'static str,
    pub mask: u32,
    pub bits: u32,
    pub translate: Translate,
}

impl Row {
    /// `diagram` goes from bit 31 down. Its words are names of fields, or runs of `0`, `1` and `x` for either.
    pub const fn new(names: &'static str, diagram: &str, translate: Translate) -> Self {
        let mut rest = diagram.as_bytes();
        let mut mask = 0;
        let mut bits = 0;
        let mut width = 0;
        while let [first, others @ ..] = rest {
            match *first {
                b' ' => rest = others,
                b'0' | b'1' | b'x' => {
                    mask = mask << 1 | (*first != b'x') as u32;
                    bits = bits << 1 | (*first == b'1') as u32;
                    width += 1;
                    rest = others;
                }
                _ => {
                    let field;
                    (field, rest) = split_word(rest);
                    let length = field_width(field);
                    mask <<= length;
                    bits <<= length;
                    width += length;
                }
            }
        }
        assert!(width == 32, "{}", names);
        Self {
            #[cfg(test)]
            names,
            mask,
            bits,
            translate,
        }
    }
}

const fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let mut length = 0;
    while length < text.len() && text[length] != b' ' {
        length += 1;
    }
    text.split_at(length)
}

const fn field_width(name: &[u8]) -> u32 {
    match name {
        [b'A'..=b'Z'] | b"sf" | b"sh" | b"sz" | b"op" | b"o0" | b"b5" | b"post" => 1,
        b"size" | b"ftype" | b"shift" | b"hw" | b"immlo" | b"opc" | b"len" | b"rot" => 2,
        b"option" | b"op1" | b"op2" | b"immb" | b"abc" => 3,
        b"cond" | b"nzcv" | b"mask" | b"CRm" | b"CRn" | b"immh" | b"Rm4" => 4,
        b"Rd" | b"Rn" | b"Rm" | b"Ra" | b"Rt" | b"Rt2" | b"Rs" | b"b40" | b"defgh" => 5,
        b"immr" | b"imms" | b"scale" => 6,
        b"immhi" => 19,
        [b'i', b'm', b'm', ones] => (*ones - b'0') as u32,
        [b'i', b'm', b'm', tens, ones] => 10 * (*tens - b'0') as u32 + (*ones - b'0') as u32,
        _ => panic!("a diagram has a field of unknown width"),
    }
}

/// What a row's function may return. Only one that has reserved encodings needs to return an `Option`.
pub trait Outcome: Sized {
    fn unless_reserved(self) -> Option<()> {
        Some(())
    }
}

impl Outcome for () {}

impl Outcome for Source {}

impl Outcome for Option<()> {
    fn unless_reserved(self) -> Self {
        self
    }
}

/// Rows of `"names" "diagram" function(arguments);`. The function gets the builder and the instruction first.
macro_rules! rows {
    ($($names:literal $diagram:literal $function:ident($($argument:expr),*);)*) => {
        &[$($crate::guest::aarch64::table::Row::new($names, $diagram, |b, i| {
            $crate::guest::aarch64::table::Outcome::unless_reserved($function(b, i $(, $argument)*))
        })),*]
    };
}
pub(super) use rows;

pub fn all() -> impl Iterator<Item = &'static Row> {
    GROUPS.into_iter().flatten()
}

#[inline]
pub fn find(word: u32) -> Option<&'static Row> {
    // A program meets few of the entries, so each is made when it is first needed.
    static INDEX: [OnceLock<Box<[Row]>>; INDEX_SIZE as usize] = [const { OnceLock::new() }; _];
    let candidates = INDEX[((word >> INDEX_SHIFT) % INDEX_SIZE) as usize].get_or_init(|| {
        let indexed_bits = (INDEX_SIZE - 1) << INDEX_SHIFT;
        all().filter(|row| (word ^ row.bits) & row.mask & indexed_bits == 0).copied().collect()
    });
    candidates.iter().find(|row| word & row.mask == row.bits)
}
