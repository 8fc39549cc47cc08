//! What diagnosis knows of each architecture, as one table each.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use trapbox_isa::Operation;
use trapbox_machine::{Arch, Branch, Mode};

use super::{Case, Symptom, byte_order::Swap};
use crate::Fault;

pub(super) struct Table {
    pub encoding: fn(Mode) -> &'static Encoding,
    /// The instruction set that a branch was itself read in.
    pub mode_of_branch: fn(&Case<'_>, &Branch) -> Mode,
    /// Whether the code that ran was written for another of the architecture's instruction sets.
    pub wrong_mode: fn(&Case<'_>) -> Option<Fault>,
    /// The diagnoses that only this architecture has. They come before the common ones.
    pub diagnose: fn(&Case<'_>, &Symptom) -> Option<Fault>,
    /// What to do instead of a privileged instruction.
    pub privileged_hints: &'static [(Operation, &'static str)],
    /// What `__builtin___clear_cache` does.
    pub flush: &'static str,
}

/// How the bytes of one instruction set look.
pub(super) struct Encoding {
    /// The ways in which people store it wrongly, the likeliest first.
    pub swaps: &'static [Swap],
    /// Whether instructions are so short and so many that any bytes soon spell a return.
    pub is_dense: bool,
    /// How many zeros make an instruction that traps. `None` where the CPU runs through zeros.
    pub trapping_zeros: Option<usize>,
    /// Whether the instruction that starts these bytes has no condition of its own.
    pub is_unconditional: fn(&[u8]) -> bool,
}

pub(super) fn table(arch: Arch) -> &'static Table {
    match arch {
        Arch::Riscv64 => &riscv64::TABLE,
        Arch::Aarch64 => &aarch64::TABLE,
        Arch::Arm => &arm::TABLE,
        Arch::X86_64 => &x86_64::TABLE,
    }
}
