#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arch;
mod cfi;
mod code;
mod exidx;
mod frame;
mod frame_pointer;
mod module;
mod process;
mod registers;
mod signal;
#[cfg(test)]
mod tests;
mod unwinder;

pub use frame::{CodeAddress, End, Frame, Method};
pub use module::Module;
pub use process::Process;
pub use registers::{Registers, UnknownRegister};
pub use trapbox_loader::{LoadError, Location};
pub use trapbox_machine::Arch;
pub use unwinder::{Unwinder, Walk};
