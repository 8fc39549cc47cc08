//! The most that a file may hold. Past these, it is refused before anything is allocated for it.

use crate::LoadError;

/// Of a file that is read whole, for its symbols and debug information.
pub const FILE_SIZE: u64 = 4 << 30;
/// Core files have a segment for each mapping.
pub const SEGMENTS: u64 = 1 << 20;
pub const SECTIONS: u64 = 1 << 20;
/// In one symbol table.
pub const SYMBOLS: u64 = 1 << 24;
/// In a core file.
pub const THREADS: u64 = 1 << 16;
/// Of all the notes in a core file.
pub const NOTE_SIZE: u64 = 256 << 20;

pub(crate) fn check(what: &'static str, found: u64, limit: u64) -> Result<(), LoadError> {
    if found > limit { Err(LoadError::TooLarge { what, found, limit }) } else { Ok(()) }
}

/// The most that `packed` bytes may decompress to. Debug information shrinks about fivefold.
pub(crate) fn unpacked_size(packed: usize) -> u64 {
    (packed as u64).saturating_mul(64).saturating_add(16 << 20).min(FILE_SIZE)
}
