//! Relocation types as data: `operand - base`, stored in a field.

use trapbox_machine::Mode;

use crate::number;

pub struct Howto {
    pub name: &'static str,
    pub operand: Operand,
    pub base: Base,
    pub field: Field,
}

/// In the ABI supplements' letters: S is the symbol, A the addend, P the place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// A hint or a marker, which patches nothing.
    Nothing,
    /// S + A
    Symbol,
    /// S + A, or a veneer that leads there.
    Branch(Jump),
    /// The address of a GOT entry for S, + A
    Slot(SlotKind),
    /// GOT + A
    Got,
    /// The size of S, + A
    Size,
    /// S + A, from the thread pointer.
    ThreadOffset,
    /// S + A, within its module's thread-local block.
    BlockOffset,
    /// The value of the pc-relative relocation at S: RISC-V's low half of a pair.
    Paired,
}

impl Operand {
    /// Whether S has to be thread-local or must not be. `None` where either will do.
    pub fn wants_thread_local(self) -> Option<bool> {
        match self {
            Self::Symbol | Self::Branch(_) | Self::Slot(SlotKind::Address | SlotKind::Destination) => Some(false),
            Self::Nothing | Self::Got | Self::Size | Self::Paired | Self::Slot(SlotKind::Module) => None,
            Self::ThreadOffset | Self::BlockOffset | Self::Slot(_) => Some(true),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Jump {
    pub from: Mode,
    /// How far ahead of the place the CPU counts from. The addend makes up for it.
    pub bias: i64,
    /// Whether the ABI lets a veneer clobber its scratch register on the way to a mere label.
    pub to_any_label: bool,
    /// Whether the instruction has a form that switches between ARM and Thumb.
    pub can_exchange: bool,
}

impl Jump {
    pub const SHORT: Self = Self { from: Mode::Standard, bias: 0, to_any_label: false, can_exchange: false };
    pub const LONG: Self = Self { to_any_label: true, ..Self::SHORT };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SlotKind {
    Address,
    /// Where a veneer leads: unlike `Address`, never the veneer itself.
    Destination,
    ThreadOffset,
    /// The two words that `__tls_get_addr` takes, for a variable.
    ModuleAndOffset,
    /// The same for the start of this module's block.
    Module,
    Descriptor,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Zero,
    Place,
    /// P & !3
    AlignedPlace,
    /// Page(operand) - Page(P), with pages of 4 KiB.
    Page,
    Got,
    GotPage,
}

impl Base {
    pub fn apply(self, operand: u64, place: u64, got: u64) -> u64 {
        match self {
            Self::Zero => operand,
            Self::Place => operand.wrapping_sub(place),
            Self::AlignedPlace => operand.wrapping_sub(place & !3),
            Self::Page => (operand & !0xfff).wrapping_sub(place & !0xfff),
            Self::Got => operand.wrapping_sub(got),
            Self::GotPage => operand.wrapping_sub(got & !0xfff),
        }
    }
}

/// `(from, width, to)`: that many bits of the value, starting at `from`, lie at bit `to` of the place.
pub type Run = (u32, u32, u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Combine {
    Set,
    Add,
    Subtract,
}

/// How a value is spread over the little-endian bytes of a place.
#[derive(Clone, Copy)]
pub struct Field {
    /// In bytes. Zero stands for a ULEB128 number, which keeps its length.
    pub size: usize,
    pub runs: &'static [Run],
    pub min: i64,
    pub max: i64,
    pub alignment: i64,
    pub combine: Combine,
    /// For encodings that are more than scattered bits: applied before scattering, and after gathering.
    pub encode: fn(i64) -> i64,
    pub decode: fn(i64) -> i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldError {
    Overflow,
    Misaligned,
    OutsideSection,
}

pub const NOTHING: Field = Field::new(1, &[]);
pub const DATA8: Field = Field::new(1, &[(0, 8, 0)]);
pub const DATA16: Field = Field::new(2, &[(0, 16, 0)]);
pub const DATA32: Field = Field::new(4, &[(0, 32, 0)]);
pub const DATA64: Field = Field::new(8, &[(0, 64, 0)]);
pub const ULEB128: Field = Field::new(0, &[]);

impl Field {
    /// A field that takes any value, and drops the bits it has no room for.
    pub const fn new(size: usize, runs: &'static [Run]) -> Self {
        let (encode, decode) = (std::convert::identity, std::convert::identity);
        Self { size, runs, min: i64::MIN, max: i64::MAX, alignment: 1, combine: Combine::Set, encode, decode }
    }

    pub const fn within(self, min: i64, max: i64) -> Self {
        Self { min, max, ..self }
    }

    pub const fn signed(self, bits: u32) -> Self {
        self.within(-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
    }

    pub const fn unsigned(self, bits: u32) -> Self {
        self.within(0, (1 << bits) - 1)
    }

    pub const fn signed_or_unsigned(self, bits: u32) -> Self {
        self.within(-(1 << (bits - 1)), (1 << bits) - 1)
    }

    pub const fn aligned(self, alignment: i64) -> Self {
        Self { alignment, ..self }
    }

    pub const fn combining(self, combine: Combine) -> Self {
        Self { combine, ..self }
    }

    pub const fn encoded(self, encode: fn(i64) -> i64) -> Self {
        Self { encode, ..self }
    }

    pub const fn decoded(self, decode: fn(i64) -> i64) -> Self {
        Self { decode, ..self }
    }

    pub fn holds(&self, value: i64) -> bool {
        (self.min..=self.max).contains(&value)
    }

    /// The signed number at the start of `place`: the addend of a REL relocation.
    pub fn read(&self, place: &[u8]) -> Option<i64> {
        let bits = number(place.get(..self.size)?);
        let value = self.runs.iter().fold(0, |value, &(from, width, to)| value | (bits >> to & mask(width)) << from);
        let unused = 64 - self.runs.iter().map(|&(from, width, _)| from + width).max().unwrap_or(64);
        Some((self.decode)((value << unused) as i64 >> unused))
    }

    pub fn write(&self, place: &mut [u8], value: i64) -> Result<(), FieldError> {
        if self.size == 0 {
            return self.write_uleb128(place, value);
        }
        let value = self.combined(self.read(place).ok_or(FieldError::OutsideSection)?, value);
        if !self.holds(value) {
            return Err(FieldError::Overflow);
        }
        if value % self.alignment != 0 {
            return Err(FieldError::Misaligned);
        }
        let (value, place) = ((self.encode)(value) as u64, &mut place[..self.size]);
        let bits = (self.runs.iter()).fold(number(place), |bits, &(from, width, to)| {
            bits & !(mask(width) << to) | (value >> from & mask(width)) << to
        });
        place.copy_from_slice(&bits.to_le_bytes()[..self.size]);
        Ok(())
    }

    /// Sets and subtractions come in pairs, so arithmetic modulo the number's length gives the right difference.
    fn write_uleb128(&self, place: &mut [u8], value: i64) -> Result<(), FieldError> {
        let last = place.iter().take(10).position(|byte| byte & 0x80 == 0).ok_or(FieldError::OutsideSection)?;
        let old = place[..=last].iter().rev().fold(0, |old, byte| old << 7 | i64::from(byte & 0x7f));
        let mut value = self.combined(old, value) as u64;
        for byte in &mut place[..=last] {
            *byte = *byte & 0x80 | value as u8 & 0x7f;
            value >>= 7;
        }
        Ok(())
    }

    fn combined(&self, old: i64, value: i64) -> i64 {
        match self.combine {
            Combine::Set => value,
            Combine::Add => old.wrapping_add(value),
            Combine::Subtract => old.wrapping_sub(value),
        }
    }
}

fn mask(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

/// Defines `fn howto(kind)` from rows of `number NAME: operand, base, field;`.
macro_rules! howtos {
    ($prefix:literal; $($number:literal $name:tt: $operand:expr, $base:ident, $field:expr;)*) => {
        fn howto(kind: u32) -> Option<&'static Howto> {
            match kind {
                $($number => {
                    let row: &'static Howto = &const {
                        Howto { name: concat!($prefix, $name), operand: $operand, base: Base::$base, field: $field }
                    };
                    Some(row)
                })*
                _ => None,
            }
        }
    };
}
pub(super) use howtos;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uleb128_pair_leaves_the_difference_at_the_same_length() {
        let mut place = [0x80, 0x00, 0xff];
        ULEB128.write(&mut place, 0x40_1234).unwrap();
        ULEB128.combining(Combine::Subtract).write(&mut place, 0x40_1234 - 300).unwrap();
        assert_eq!(place, [0xac, 0x02, 0xff]);
    }

    #[test]
    fn a_field_refuses_what_it_cannot_hold() {
        let field = Field::new(2, &[(1, 8, 4)]).signed(9).aligned(2);
        let mut place = [0x0f, 0xf0];
        assert_eq!(field.write(&mut place, 256), Err(FieldError::Overflow));
        assert_eq!(field.write(&mut place, 3), Err(FieldError::Misaligned));
        assert_eq!(field.write(&mut place[..1], 2), Err(FieldError::OutsideSection));
        assert_eq!(field.write(&mut place, -256), Ok(()));
        assert_eq!((place, field.read(&place)), ([0x0f, 0xf8], Some(-256)));
    }
}
