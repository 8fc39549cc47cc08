//! What calls need to know of each architecture, beside its calling convention.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use trapbox_machine::Arch;

/// Each instruction fills four bytes.
pub(super) struct Table {
    /// Calls the function in `scratch`.
    pub call: u32,
    pub scratch: u8,
    pub ret: u32,
    /// `exit_group(0)`, which takes three instructions' room.
    pub exit: [u32; 3],
    /// The dynamic loaders of glibc and musl. musl's is its C library too.
    pub interpreters: [&'static str; 2],
    /// The register in which the dynamic loader hands over the function that runs the destructors of all modules.
    pub finaliser: u8,
    /// Whether an `unsigned` is extended as if it had a sign.
    pub sign_extends_unsigned: bool,
    pub upper_bits: UpperBits,
}

/// What a register or a word on the stack holds above an integer that is narrower.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UpperBits {
    Extended,
    /// Anything, though an argument is extended to this many bits.
    Unspecified {
        argument_width: u32,
    },
}

pub(super) fn table(arch: Arch) -> &'static Table {
    match arch {
        Arch::Riscv64 => &riscv64::TABLE,
        Arch::Aarch64 => &aarch64::TABLE,
        Arch::Arm => &arm::TABLE,
        Arch::X86_64 => &x86_64::TABLE,
    }
}
