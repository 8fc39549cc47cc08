//! What a scan knows of each architecture, as one table each.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use trapbox_isa::{Cpu, Description};
use trapbox_loader::Image;
use trapbox_machine::{Arch, Mode};

use super::{
    dispatch::Reason,
    functions::Functions,
    sweep::{Piece, Use},
};

pub(super) struct Table {
    /// The number of the `IRELATIVE` relocation, whose addend is an ifunc's resolver.
    pub irelative: u64,
    /// What a pc-relative relocation's addend lacks to be the distance from its symbol.
    pub addend_bias: i64,
    /// Whether the assembler leaves a relocation for the address of a local function in the same section.
    pub relocates_locals: bool,
    /// The addresses that some code may make, besides those that its listing has as targets.
    pub addresses_made: fn(&Image, &[Description], Mode) -> Vec<u64>,
    /// Whether the instruction and those before it show a check of the CPU.
    pub guard: fn(&Use<'_>) -> Option<Reason>,
    /// Whether glibc and libgcc use this only behind their own checks, and compilers never unasked.
    pub is_guarded_by_system: fn(&Use<'_>) -> bool,
    /// For a file without mapping symbols, where reading from start to end won't do: the code in a piece.
    pub find_code: Option<FindCode>,
}

type FindCode = for<'a> fn(Piece<'a>, &Functions, &Cpu) -> Vec<Piece<'a>>;

pub(super) fn table(arch: Arch) -> &'static Table {
    match arch {
        Arch::Riscv64 => &riscv64::TABLE,
        Arch::Aarch64 => &aarch64::TABLE,
        Arch::Arm => &arm::TABLE,
        Arch::X86_64 => &x86_64::TABLE,
    }
}
