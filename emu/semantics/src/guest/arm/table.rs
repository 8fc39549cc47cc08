//! Tables of encodings, written as the manual draws them.

use super::Translator;

/// Adds the operations of an instruction. `None` for operands that make the encoding undefined.
pub type Translate = fn(&mut Translator<'_>) -> Option<()>;

/// For each letter from `a` to `z`, the bits that a pattern gives to it.
#[derive(Clone, Copy)]
pub struct Fields([u32; 26]);

impl Fields {
    pub const NONE: Self = Self([0; 26]);

    #[inline]
    pub fn mask(&self, letter: char) -> u32 {
        self.0[letter as usize - 'a' as usize]
    }

    /// The letter's bits of `word`, joined in their order. Zero where the pattern lacks the letter.
    #[inline]
    pub fn extract(&self, letter: char, word: u32) -> u32 {
        let mut mask = self.mask(letter);
        let mut value = 0;
        let mut width = 0;
        while mask != 0 {
            let low = mask.trailing_zeros();
            let length = (mask >> low).trailing_ones();
            let run = (1 << length) - 1;
            value |= (word >> low & run) << width;
            width += length;
            mask &= !(run << low);
        }
        value
    }
}

pub struct Row {
    /// The manual's mnemonics.
    #[cfg_attr(not(test), expect(dead_code, reason = "only tests print it"))]
    name: &'static str,
    mask: u32,
    bits: u32,
    pub fields: Fields,
    pub translate: Translate,
}

/// In `pattern`, `0` and `1` are fixed bits and small letters name fields. Spaces don't count, and any other character
/// is a bit that may have either value.
pub const fn row(name: &'static str, pattern: &str, translate: Translate) -> Row {
    let mut row = Row { name, mask: 0, bits: 0, fields: Fields::NONE, translate };
    let mut position = 0;
    let mut index = pattern.len();
    while index > 0 {
        index -= 1;
        match pattern.as_bytes()[index] {
            b' ' => continue,
            digit @ (b'0' | b'1') => {
                row.mask |= 1 << position;
                row.bits |= ((digit - b'0') as u32) << position;
            }
            letter @ b'a'..=b'z' => row.fields.0[(letter - b'a') as usize] |= 1 << position,
            _ => {}
        }
        position += 1;
    }
    assert!(position == 16 || position == 32, "a pattern has 16 or 32 bits");
    row
}

/// A bit for each row of a table.
type RowSet = [u64; 4];

/// The first row that matches counts, so special cases come before the general one.
pub struct Table {
    rows: &'static [Row],
    /// For each four bits of a word and each of their values, the rows that allow it.
    allowing: [[RowSet; 16]; 8],
}

impl Table {
    pub const fn new(rows: &'static [Row]) -> Self {
        let mut allowing = [[[0; _]; 16]; 8];
        let mut index = 0;
        while index < rows.len() {
            let mut entry = 0;
            while entry < 8 * 16 {
                let (nibble, value) = (entry / 16, entry % 16);
                if (rows[index].bits >> (4 * nibble) ^ value as u32) & rows[index].mask >> (4 * nibble) & 15 == 0 {
                    allowing[nibble][value][index / 64] |= 1 << (index % 64);
                }
                entry += 1;
            }
            index += 1;
        }
        Self { rows, allowing }
    }

    #[inline]
    pub fn find(&self, word: u32) -> Option<&'static Row> {
        let mut matching: RowSet = [u64::MAX; _];
        for (nibble, by_value) in self.allowing.iter().enumerate() {
            let allowing = by_value[(word >> (4 * nibble) & 15) as usize];
            matching = std::array::from_fn(|part| matching[part] & allowing[part]);
        }
        let part = matching.iter().position(|&rows| rows != 0)?;
        Some(&self.rows[64 * part + matching[part].trailing_zeros() as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{a32, neon, t16, t32, vfp},
        *,
    };

    #[test]
    fn a_field_is_joined_from_its_pieces() {
        let row = row("example", "1i11 0iii dddd 00ii", |_| None);
        assert_eq!(['i', 'd', 'n'].map(|letter| row.fields.extract(letter, 0b1111_0010_1001_0001)), [0b10_1001, 9, 0]);
    }

    #[test]
    fn no_row_is_hidden_by_those_before_it() {
        let tables = [
            &a32::CONDITIONAL,
            &a32::UNCONDITIONAL,
            &t16::TABLE,
            &t32::TABLE,
            &vfp::CONDITIONAL,
            &vfp::UNCONDITIONAL,
            &neon::TABLE,
        ];
        for table in tables {
            for row in table.rows {
                let mut words = (0..200_u32).map(|step| step.wrapping_mul(0x9e37_79b9) & !row.mask | row.bits);
                assert!(words.any(|word| std::ptr::eq(table.find(word).unwrap(), row)), "{}", row.name);
            }
        }
    }
}
