//! One row of the table of scalar instructions, and the search for it.

use std::sync::LazyLock;

use super::{extensions::*, float, table::ROWS};
use crate::{
    bits::{Bits, sign_extend},
    extension::Set,
};

/// What an instruction does, for those that are ever emulated.
#[derive(Clone, Copy)]
pub enum Effect {
    Unknown,
    Nothing,
    /// `rd`, from `rs1` and either `rs2` or the immediate.
    Integer(fn(u64, u64) -> u64),
    Load,
    Store,
    /// What to store, from what was there and `rs2`, both sign-extended.
    Atomic(fn(u64, u64) -> u64),
    CompareAndSwap,
    ReadTime,
    CleanBlock,
    ZeroBlock,
    Float(float::Operation),
}

/// In `name`, `*` stands for the floating-point format, `#` for the width of an atomic access with its ordering,
/// and `%` for the number of a may-be-operation. The letters of `operands` are those of [`field`].
#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub operands: &'static str,
    pub effect: Effect,
    bits: u32,
    mask: u32,
    needs: Set,
    pub or_any: Set,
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

pub const fn row(name: &'static str, bits: u32, operands: &'static str, needs: Set) -> Row {
    let (mut free, mut index) = (0, 0);
    while index < operands.len() {
        free |= field(operands.as_bytes()[index]);
        index += 1;
    }
    free |= match name.as_bytes() {
        [.., b'*'] | [.., b'*', b'.', _] | [.., b'*', b'.', _, _] => 0x0600_0000,
        // Its other fields are reserved for finer fences, and ignored.
        b"fence.i" => field(b'P'),
        [.., b'#'] => 0x0600_3000,
        [.., b'r', b'r', b'.', b'%'] => 0x4c00_0000,
        [.., b'%'] => 0x4c30_0000,
        _ => 0,
    };
    Row { name, operands, effect: Effect::Unknown, bits, mask: !free, needs, or_any: Set::NONE }
}

impl Row {
    pub const fn or(self, or_any: Set) -> Self {
        Self { or_any, ..self }
    }

    pub const fn does(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub const fn is(self, function: fn(u64, u64) -> u64) -> Self {
        self.does(Effect::Integer(function))
    }

    #[inline]
    pub fn find(word: u32) -> Option<&'static Self> {
        static BY_OPCODE: LazyLock<[Vec<&Row>; 32]> = LazyLock::new(|| {
            let mut groups = [const { Vec::new() }; 32];
            ROWS.iter().for_each(|row| groups[row.bits.register(2)].push(row));
            groups
        });
        let row = BY_OPCODE[word.register(2)].iter().find(|row| word & row.mask == row.bits)?;
        let has_reserved_rounding = matches!(word.bits(14, 12), 5 | 6) && row.operands.ends_with('m');
        (!has_reserved_rounding).then_some(row)
    }

    /// With what the format or the width asks for.
    #[inline]
    pub fn needs(&self, word: u32) -> Set {
        let is_free = |bits: u32| self.mask & bits == 0;
        match word.bits(6, 0) {
            0x43 | 0x47 | 0x4b | 0x4f | 0x53 if is_free(0x0600_0000) => {
                self.needs | [F, D, ZFH, Q][word.bits(26, 25) as usize]
            }
            0x2f if word.bits(14, 12) < 2 => ZABHA | self.needs & ZACAS,
            _ => self.needs,
        }
    }
}

/// The value of an immediate operand.
pub fn immediate(letter: char, word: u32) -> Option<i64> {
    let gather = |pieces: &[(u32, u32, u32)], width| sign_extend(scatter(word, pieces).into(), width);
    Some(match letter {
        'j' => word.signed_bits(31, 20),
        'q' => gather(&[(31, 25, 5), (11, 7, 0)], 12),
        'p' => gather(&[(31, 31, 12), (30, 25, 5), (11, 8, 1), (7, 7, 11)], 13),
        'a' => gather(&[(31, 31, 20), (30, 21, 1), (20, 20, 11), (19, 12, 12)], 21),
        'u' => word.signed_bits(31, 12) << 12,
        'w' => word.signed_bits(31, 25) << 5,
        '>' | '<' => word.bits(25, 20).into(),
        'Y' => word.bits(23, 20).into(),
        'y' => word.bits(31, 30).into(),
        'Z' => word.bits(19, 15).into(),
        _ => return None,
    })
}

/// Moves each run of bits `(high, low, to)` so that it starts at `to`.
#[inline]
pub fn scatter(value: u32, pieces: &[(u32, u32, u32)]) -> u32 {
    pieces.iter().fold(0, |all, &(high, low, to)| all | value.bits(high, low) << to)
}
