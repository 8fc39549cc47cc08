//! The most that a file may hold. Past these, it is refused before anything is allocated for it.
//!
//! `docs/limits.md` states them.

use crate::LoadError;

/// Of a file that is read whole, for its symbols and debug information.
pub const FILE_SIZE: u64 = 4 << 30;
/// Of a pipe or a device, which tells no length and may have no end.
pub(crate) const STREAM_SIZE: u64 = 64 << 20;
/// Linux's own bound on a program's table of segments, in bytes.
pub(crate) const PROGRAM_HEADER_SIZE: u64 = 65536;
/// Core files have a segment for each mapping.
pub(crate) const CORE_SEGMENTS: u64 = 1 << 18;
pub(crate) const SECTIONS: u64 = 1 << 20;
/// In one symbol table.
pub(crate) const SYMBOLS: u64 = 1 << 24;
/// In a core file.
pub(crate) const THREADS: u64 = 1 << 16;
/// Of all the notes in a core file.
pub(crate) const NOTE_SIZE: u64 = 256 << 20;
/// Of a symbol, a path or a member of an archive.
pub const NAME_SIZE: usize = 4096;
/// Functions at one address, each inlined into the next.
pub(crate) const INLINE_DEPTH: usize = 256;

pub(crate) fn check(what: &'static str, found: u64, limit: u64) -> Result<(), LoadError> {
    if found > limit { Err(LoadError::TooLarge { what, found, limit }) } else { Ok(()) }
}

/// The most that a file of this size may stand for, once it is decompressed or its shared names are spelled out.
/// Debug information shrinks about fivefold.
pub(crate) fn expanded_size(file_size: usize) -> u64 {
    (file_size as u64).saturating_mul(32).saturating_add(64 << 10).min(FILE_SIZE)
}
