//! Bytes in, facts out: ELF programs, their symbols and debug information, relocatable objects and core files.
//!
//! Every file is untrusted. What can't be read is an error or an absence, never a panic.

#![forbid(unsafe_code)]

mod address_map;
mod binary;
pub mod core_file;
mod debug_file;
mod demangle;
mod encode;
mod error;
mod executable;
mod header;
mod host_file;
mod image;
pub mod limits;
mod lines;
pub mod link;
mod mini_debug_info;
mod proportion;
mod section;
mod symbols;

pub use address_map::AddressMap;
pub use binary::Binary;
pub use debug_file::DebugSearch;
pub use demangle::demangle;
pub use error::LoadError;
pub use executable::Executable;
pub use header::{FileKind, ReadAt, Segment};
pub use host_file::{open_regular, read_whole};
pub use image::{Bytes, Image};
pub use lines::Location;
pub use section::Section;
pub use symbols::{Binding, Contents, Symbol, SymbolKind, Symbols};

/// Two lower-case digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The little-endian number in up to eight bytes.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
