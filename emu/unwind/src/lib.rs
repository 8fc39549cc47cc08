#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod arch;
mod cfi;
mod code;
mod error;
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

pub use error::Error;
pub use frame::{CodeAddress, End, Frame, Method};
pub use module::Module;
pub use process::Process;
pub use registers::Registers;
pub use trapbox_loader::Location;
pub use unwinder::{Unwinder, Walk};

/// An architecture. All are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit RISC-V.
    Riscv64,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm, in ARM or Thumb state.
    Arm,
    /// 64-bit x86.
    X86_64,
}

impl Arch {
    /// The closed enum that leads to tables, and that users don't see.
    fn machine(self) -> trapbox_machine::Arch {
        match self {
            Self::Riscv64 => trapbox_machine::Arch::Riscv64,
            Self::Aarch64 => trapbox_machine::Arch::Aarch64,
            Self::Arm => trapbox_machine::Arch::Arm,
            Self::X86_64 => trapbox_machine::Arch::X86_64,
        }
    }
}
