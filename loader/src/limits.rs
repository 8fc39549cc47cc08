//! The most that a file may hold. Past these, it is refused before anything is allocated for it.

use crate::LoadError;

/// Of a file that is read whole, for its symbols and debug information, and of all its sections once decompressed.
pub const FILE_SIZE: u64 = 4 << 30;
/// Core files have a segment for each mapping.
pub const SEGMENTS: u64 = 1 << 20;
pub const SECTIONS: u64 = 1 << 20;
/// In one symbol table.
pub const SYMBOLS: u64 = 1 << 24;
/// Of one note segment.
pub const NOTE_SIZE: u64 = 256 << 20;

pub(crate) fn check(what: &'static str, found: u64, limit: u64) -> Result<(), LoadError> {
    if found > limit { Err(LoadError::TooLarge { what, found, limit }) } else { Ok(()) }
}
