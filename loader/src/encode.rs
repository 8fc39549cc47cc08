//! Writing ELF, for the linker and for cores. `object` knows the layouts.

use object::{LittleEndian as LE, elf, write::elf::FileHeader};
use trapbox_machine::{Arch, Prot};

use crate::header::Class;

pub(crate) type Encoder = object::write::elf::Encoder<LE>;

pub(crate) fn encoder(arch: Arch) -> Encoder {
    Encoder::new(LE, Class::of(arch) == Class::Elf64, elf::Machine(arch.elf_machine()))
}

pub(crate) fn file_header(arch: Arch, e_type: elf::FileType, e_entry: u64, flags: u32) -> FileHeader {
    let e_machine = elf::Machine(arch.elf_machine());
    FileHeader { e_type, e_machine, e_entry, e_flags: elf::FileFlags(flags), ..FileHeader::default() }
}

pub(crate) fn program_flags(prot: Prot) -> elf::ProgramFlags {
    let flags = [(Prot::READ, elf::PF_R), (Prot::WRITE, elf::PF_W), (Prot::EXEC, elf::PF_X)];
    let granted = flags.into_iter().filter(|&(right, _)| prot.contains(right));
    granted.fold(elf::ProgramFlags(0), |all, (_, flag)| all | flag)
}

/// Little-endian, and each of the guest's size.
pub(crate) fn words(arch: Arch, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    values.into_iter().flat_map(|value| value.to_le_bytes().into_iter().take(arch.word_size())).collect()
}
