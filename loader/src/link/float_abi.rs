//! Which floats the functions of a file take in floating-point registers.

use object::{
    LittleEndian as LE, elf,
    read::elf::{FileHeader, SectionHeader},
};
use trapbox_machine::Arch;

use super::object::identify;
use crate::header::{Elf32, Elf64};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FloatAbi {
    /// None.
    Soft,
    /// Only a `float`.
    Single,
    #[default]
    Hard,
}

impl FloatAbi {
    /// `None` where the file doesn't say.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match identify("", bytes).ok()?.1 {
            Arch::Riscv64 => from_riscv_flags(bytes),
            Arch::Arm => from_arm_attributes(bytes),
            Arch::Aarch64 | Arch::X86_64 => return None,
        }
        .ok()?
    }

    /// The flags of an ELF header, changed to state this convention where they state one.
    pub(super) fn in_elf_flags(self, arch: Arch, flags: u32) -> u32 {
        /// `EF_RISCV_FLOAT_ABI`, which counts from soft to quad.
        const RISCV_FIELD: u32 = 0b110;
        if arch == Arch::Riscv64 { flags & !RISCV_FIELD | (self as u32) << 1 } else { flags }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Soft => "soft-float",
            Self::Single => "single-float",
            Self::Hard => "hard-float",
        }
    }
}

/// The flags of an object that `objcopy` has made from data mean nothing.
fn from_riscv_flags(bytes: &[u8]) -> object::Result<Option<FloatAbi>> {
    let header = Elf64::parse(bytes)?;
    let sections = header.section_headers(LE, bytes)?;
    let has_code = sections.is_empty() || sections.iter().any(|it| it.sh_flags(LE).contains(elf::SHF_EXECINSTR));
    Ok(has_code.then(|| match header.e_flags(LE).riscv_float_abi() {
        elf::EF_RISCV_FLOAT_ABI_SOFT => FloatAbi::Soft,
        elf::EF_RISCV_FLOAT_ABI_SINGLE => FloatAbi::Single,
        _ => FloatAbi::Hard,
    }))
}

/// Compilers state a floating-point model, and VFP arguments if they use them. Assembly states neither.
fn from_arm_attributes(bytes: &[u8]) -> object::Result<Option<FloatAbi>> {
    const CPU_NAMES: [u64; 2] = [4, 5];
    const NUMBER_MODEL: u64 = 23;
    const VFP_ARGUMENTS: u64 = 28;
    /// Out of order, it comes first.
    const CONFORMANCE: u64 = 67;
    let sections = Elf32::parse(bytes)?.sections(LE, bytes)?;
    let Some((_, section)) = sections.section_by_name(LE, b".ARM.attributes") else { return Ok(None) };
    let Some(vendor) = section.attributes(LE, bytes)?.subsections()?.next()? else { return Ok(None) };
    let Some(whole_file) = vendor.subsubsections().next()? else { return Ok(None) };
    let (mut attributes, mut is_compiled) = (whole_file.attributes(), false);
    while let Some(tag) = attributes.read_tag()? {
        match tag {
            _ if tag == CONFORMANCE || CPU_NAMES.contains(&tag) => _ = attributes.read_string()?,
            NUMBER_MODEL => is_compiled = attributes.read_integer()? != 0,
            VFP_ARGUMENTS => {
                return Ok([FloatAbi::Soft, FloatAbi::Hard].get(attributes.read_integer()? as usize).copied());
            }
            29.. => break,
            _ => _ = attributes.read_integer()?,
        }
    }
    Ok(is_compiled.then_some(FloatAbi::Soft))
}
