//! Bytes in, facts out: ELF programs, their symbols and debug information, relocatable objects and core files.
//!
//! Every file is untrusted. What can't be read is an error or an absence, never a panic.

#![forbid(unsafe_code)]

mod error;
mod executable;
mod header;
pub mod limits;

pub use error::LoadError;
pub use executable::Executable;
pub use header::{FileKind, ReadAt, Segment};
