//! One row of the table of scalar instructions, and the search for it.

use std::sync::LazyLock;

use super::{
    extensions::*,
    table::{Mnemonic, ROWS},
};
use crate::{
    bits::{Bits, sign_extend},
    extension::Set,
};

const FUNCT3: u32 = 0x7000;
const FMT: u32 = 0x0600_0000;
const ORDERING: u32 = 0x0600_0000;
const ATOMIC_WIDTH: u32 = 0x3000;

/// In `name`, `*` stands for the floating-point format, `#` for the width of an atomic access with its ordering, `&`
/// for the ordering alone, and `%` for the number of a may-be-operation. The letters of `operands` are those of
/// [`field`].
#[derive(Clone, Copy)]
pub struct Row {
    pub mnemonic: Mnemonic,
    pub name: &'static str,
    pub operands: &'static str,
    pub bits: u32,
    mask: u32,
    /// The letter of its immediate operand, or zero.
    immediate: u8,
    size: SizeField,
    needs: Set,
    /// With any of these it needs nothing else.
    pub or_any: Set,
}

/// The field that gives the size of the operands, where some sizes belong to other extensions.
#[derive(Clone, Copy)]
enum SizeField {
    None,
    Format,
    AtomicWidth,
}

/// The bits that a letter stands for.
const fn field(letter: u8) -> u32 {
    match letter {
        // Integer and floating-point registers; `Z` and `f` are constants in the place of `rs1`.
        b'd' | b'D' => 0x0000_0f80,
        b's' | b'S' | b'Z' | b'f' => 0x000f_8000,
        b't' | b'T' => 0x01f0_0000,
        b'R' => 0xf800_0000,
        // The immediates of formats I, S, B, J and U, and of a prefetch.
        b'j' => 0xfff0_0000,
        b'q' | b'p' => 0xfe00_0f80,
        b'a' | b'u' => 0xffff_f000,
        b'w' => 0xfe00_0000,
        // Shift amounts, the round number of AES, and the byte that SM4 selects.
        b'>' => 0x03f0_0000,
        b'<' => 0x01f0_0000,
        b'Y' => 0x00f0_0000,
        b'y' => 0xc000_0000,
        // The rounding mode, a CSR, and all that a fence has.
        b'm' => 0x0000_7000,
        b'E' => 0xfff0_0000,
        b'P' => 0xffff_8f80,
        _ => 0,
    }
}

impl Row {
    pub const fn new(mnemonic: Mnemonic, name: &'static str, bits: u32, operands: &'static str, needs: Set) -> Self {
        let (mut free, size) = match name.as_bytes() {
            [.., b'*'] | [.., b'*', b'.', _] | [.., b'*', b'.', _, _] => (FMT, SizeField::Format),
            [.., b'#'] => (ORDERING | ATOMIC_WIDTH, SizeField::AtomicWidth),
            [.., b'&'] => (ORDERING, SizeField::None),
            // Its other fields are reserved for finer fences, and ignored.
            b"fence.i" => (field(b'P'), SizeField::None),
            b"mop.rr.%" => (0x4c00_0000, SizeField::None),
            b"mop.r.%" => (0x4c30_0000, SizeField::None),
            _ => (0, SizeField::None),
        };
        let mut immediate = 0;
        let mut letters = operands.as_bytes();
        while let [letter, rest @ ..] = letters {
            free |= field(*letter);
            if is_immediate(*letter) {
                immediate = *letter;
            }
            letters = rest;
        }
        Self { mnemonic, name, operands, bits, mask: !free, immediate, size, needs, or_any: Set::NONE }
    }

    pub const fn or(self, or_any: Set) -> Self {
        Self { or_any, ..self }
    }

    #[inline]
    pub fn of(mnemonic: Mnemonic) -> &'static Self {
        &ROWS[mnemonic as usize]
    }

    #[inline]
    pub fn find(word: u32) -> Option<&'static Self> {
        /// By the major opcode and `funct3`.
        static INDEX: LazyLock<[[Vec<&Row>; 8]; 32]> = LazyLock::new(|| {
            let mut index = [const { [const { Vec::new() }; 8] }; 32];
            for row in ROWS {
                let allows = |funct3: &u32| (funct3 << 12 ^ row.bits) & row.mask & FUNCT3 == 0;
                let is_reserved_rounding = |funct3: &u32| matches!(funct3, 5 | 6) && row.operands.ends_with('m');
                for funct3 in (0..8).filter(|funct3| allows(funct3) && !is_reserved_rounding(funct3)) {
                    index[row.bits.bits(6, 2) as usize][funct3 as usize].push(row);
                }
            }
            index
        });
        let candidates = &INDEX[word.bits(6, 2) as usize][word.bits(14, 12) as usize];
        candidates.iter().copied().find(|row| word & row.mask == row.bits)
    }

    /// With what the format or the width asks for.
    #[inline]
    pub fn needs(&self, word: u32) -> Set {
        match self.size {
            SizeField::Format => self.needs | [F, D, ZFH, Q][word.bits(26, 25) as usize],
            SizeField::AtomicWidth if word.bits(14, 12) < 2 => ZABHA | self.needs & ZACAS,
            _ => self.needs,
        }
    }

    /// As in the manual's "Immediate Encoding Variants". Zero where it has none.
    #[inline]
    pub fn immediate(&self, word: u32) -> i64 {
        match self.immediate {
            b'j' => word.signed_bits(31, 20),
            b'q' => scatter_signed(word, &[(31, 25, 5), (11, 7, 0)], 12),
            b'p' => scatter_signed(word, &[(31, 31, 12), (30, 25, 5), (11, 8, 1), (7, 7, 11)], 13),
            b'a' => scatter_signed(word, &[(31, 31, 20), (30, 21, 1), (20, 20, 11), (19, 12, 12)], 21),
            b'u' => word.signed_bits(31, 12) << 12,
            b'w' => word.signed_bits(31, 25) << 5,
            b'>' | b'<' => word.bits(25, 20).into(),
            b'Y' => word.bits(23, 20).into(),
            b'y' => word.bits(31, 30).into(),
            b'Z' | b'f' => word.bits(19, 15).into(),
            _ => 0,
        }
    }
}

pub const fn is_immediate(letter: u8) -> bool {
    matches!(letter, b'j' | b'q' | b'p' | b'a' | b'u' | b'w' | b'>' | b'<' | b'Y' | b'y' | b'Z' | b'f')
}

/// Moves each run of bits `(high, low, to)` so that it starts at `to`.
#[inline]
pub fn scatter(value: u32, pieces: &[(u32, u32, u32)]) -> u32 {
    pieces.iter().fold(0, |all, &(high, low, to)| all | value.bits(high, low) << to)
}

/// The same for a signed number of `width` bits.
#[inline]
pub fn scatter_signed(value: u32, pieces: &[(u32, u32, u32)], width: u32) -> i64 {
    sign_extend(scatter(value, pieces).into(), width)
}
