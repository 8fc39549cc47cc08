//! What linking needs to know of each architecture, from its ELF ABI supplement.

mod aarch64;
pub mod arm;
mod riscv64;
mod x86_64;

use trapbox_machine::Arch;

use super::{howto::Howto, object::Object};

pub struct Abi {
    pub howto: fn(u32) -> Option<&'static Howto>,
    /// Edits an object before anything is laid out.
    pub prepare: fn(&mut Object<'_>) -> Result<(), &'static str>,
    pub elf_flags: u32,
    /// Whether dynamic relocations are RELA. A REL one leaves its addend in the place.
    pub is_rela: bool,
    pub veneer: Veneer,
    /// A function that only returns.
    pub stub: [u8; 4],
    pub dynamic: DynamicTypes,
    /// Where the executable's thread-local block starts, from the thread pointer, given its size and alignment.
    pub block_start: fn(u64, u64) -> u64,
    /// What `__tls_get_addr` adds to an offset.
    pub block_bias: u64,
    /// Whether a GOT entry holds S + A, rather than the addend moving the entry's address.
    pub addend_in_slot: bool,
}

/// Code that jumps to the address in a GOT entry. It serves as PLT entry, range extension and mode switch alike.
pub struct Veneer {
    pub code: &'static [u8],
    /// The offset, relocation type and addend of each reference to the entry.
    pub references: &'static [(usize, u32, i64)],
    /// Where code that isn't Thumb enters.
    pub entry: u64,
    pub mapping_symbols: &'static [(&'static str, u64)],
}

/// The relocation types that are left to the dynamic loader.
pub struct DynamicTypes {
    pub word: u32,
    pub copy: u32,
    pub address: u32,
    pub destination: u32,
    pub indirect: u32,
    pub module: u32,
    pub block_offset: u32,
    pub thread_offset: u32,
    pub descriptor: u32,
}

pub fn abi(arch: Arch) -> &'static Abi {
    match arch {
        Arch::Riscv64 => &riscv64::ABI,
        Arch::Aarch64 => &aarch64::ABI,
        Arch::Arm => &arm::ABI,
        Arch::X86_64 => &x86_64::ABI,
    }
}
