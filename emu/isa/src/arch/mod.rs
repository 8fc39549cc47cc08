//! What differs by architecture, as one table each.

pub mod aarch64;
pub mod arm;
pub mod riscv64;
pub mod x86_64;

use trapbox_machine::{Arch, Mode, Registers};

use crate::{
    Cpu, Description, Replacement, System, Trap, TrapSignal,
    alignment::Rules,
    decode::Decoded,
    disassemble::Disassembler,
    extension::{Catalog, Set},
};

pub(crate) struct Isa {
    pub catalog: &'static Catalog,
    /// Compiler options for a CPU that has had this extension taken from its profile.
    pub flags_without: fn(&Cpu, &str) -> String,

    pub hwcap: fn(&Cpu) -> [u64; 2],
    pub platform: fn(&Cpu) -> Option<&'static str>,
    /// One processor's part of `/proc/cpuinfo`, given its index.
    pub cpuinfo: fn(&Cpu, usize, System) -> String,

    /// Hot.
    pub decode: fn(Mode, &[u8], Set) -> Option<Decoded>,
    /// Cold. Finds the reserved encodings that `decode` takes for the instruction they are next to.
    pub has_valid_operands: fn(Mode, &[u8]) -> bool,
    pub disassembler: fn(Mode) -> Box<dyn Disassembler>,
    /// Completes what `decode` has begun, for bytes that are an instruction.
    pub describe: fn(Mode, &[u8], &mut Description) -> Option<()>,

    /// Only where it is not the one that all architectures have in common.
    pub signal: fn(Mode, &Trap, &[u8]) -> Option<TrapSignal>,
    /// Given the instruction's address.
    pub alignment: fn(Mode, &[u8], u64) -> Rules,
    pub is_fixed_up: fn(&[u8], &Registers) -> bool,
    /// Given the address, the old bytes and the new.
    pub replacement: fn(Mode, u64, &[u8], &[u8]) -> Replacement,
}

#[inline]
pub(crate) fn isa(arch: Arch) -> &'static Isa {
    match arch {
        Arch::Riscv64 => &riscv64::ISA,
        Arch::Aarch64 => &aarch64::ISA,
        Arch::Arm => &arm::ISA,
        Arch::X86_64 => &x86_64::ISA,
    }
}
