//! The types of results.

use std::str::FromStr;

use trapbox_machine::Arch;

use super::convention::Class;
use crate::{Error, ground::names};

/// The type of a function's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Returns {
    /// A `long`: signed, and as wide as a pointer.
    #[default]
    Word,
    /// A `signed char`.
    I8,
    /// An `unsigned char` or a `bool`.
    U8,
    /// A `short`.
    I16,
    /// An `unsigned short`.
    U16,
    /// An `int`.
    I32,
    /// An `unsigned`.
    U32,
    /// A `long long`.
    I64,
    /// An `unsigned long long`.
    U64,
    /// A `float`.
    F32,
    /// A `double`.
    F64,
    /// Nothing.
    Void,
}

impl Returns {
    pub(super) const NAMES: [(Self, &str); 12] = [
        (Self::Word, "word"),
        (Self::I8, "i8"),
        (Self::U8, "u8"),
        (Self::I16, "i16"),
        (Self::U16, "u16"),
        (Self::I32, "i32"),
        (Self::U32, "u32"),
        (Self::I64, "i64"),
        (Self::U64, "u64"),
        (Self::F32, "f32"),
        (Self::F64, "f64"),
        (Self::Void, "void"),
    ];

    pub(super) fn class(self) -> Class {
        match self {
            Self::Word | Self::I8 | Self::U8 | Self::I16 | Self::U16 | Self::I32 | Self::U32 | Self::Void => {
                Class::Word
            }
            Self::I64 | Self::U64 => Class::Int64,
            Self::F32 => Class::F32,
            Self::F64 => Class::F64,
        }
    }

    /// The bits of a register that belong to the value. Not every convention says what the others hold.
    pub(super) fn mask(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => u8::MAX.into(),
            Self::I16 | Self::U16 => u16::MAX.into(),
            Self::I32 | Self::U32 | Self::F32 => u32::MAX.into(),
            Self::Word | Self::I64 | Self::U64 | Self::F64 | Self::Void => u64::MAX,
        }
    }

    pub(super) fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// In decimal.
    pub(super) fn show(self, bits: u64, arch: Arch) -> Option<String> {
        Some(match self {
            Self::Word => arch.signed(bits).to_string(),
            Self::I8 => (bits as i8).to_string(),
            Self::I16 => (bits as i16).to_string(),
            Self::I32 => (bits as i32).to_string(),
            Self::I64 => (bits as i64).to_string(),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => (bits & self.mask()).to_string(),
            Self::F32 => f32::from_bits(bits as u32).to_string(),
            Self::F64 => f64::from_bits(bits).to_string(),
            Self::Void => return None,
        })
    }
}

impl FromStr for Returns {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        names::choose("result type", name, &Self::NAMES)
    }
}
