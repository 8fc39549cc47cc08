//! Instruction words from bytes.

pub(crate) use trapbox_machine::{Bits, sign_extend};

pub(crate) fn halfword(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().map(|half| u16::from_le_bytes(*half).into())
}

pub(crate) fn word(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().map(|word| u32::from_le_bytes(*word))
}
