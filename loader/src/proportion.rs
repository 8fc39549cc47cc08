//! Refuses a file whose tables stand for far more than it holds.
//!
//! Any number of sections may name the same bytes, and any number of symbols the same string. Once a file has passed
//! here, a reader may go through all of them at a cost in proportion to the file's size.

use std::ffi::CStr;

use object::{
    LittleEndian as LE, elf,
    read::elf::{CompressionHeader, FileHeader, SectionHeader, Sym},
};
use trapbox_machine::Arch;

use crate::{
    LoadError,
    header::{Class, Elf32, Elf64},
    limits, section,
};

pub(crate) fn check(arch: Arch, file: &[u8]) -> Result<(), LoadError> {
    match Class::of(arch) {
        Class::Elf32 => check_class::<Elf32>(file),
        Class::Elf64 => check_class::<Elf64>(file),
    }
}

fn check_class<Elf: FileHeader<Endian = LE>>(file: &[u8]) -> Result<(), LoadError> {
    let (table, section_names) = section::headers::<Elf>(file)?;
    let contents = |section: &Elf::SectionHeader| section.data(LE, file).unwrap_or_default();
    let symbol_tables = || table.iter().filter(|it| matches!(it.sh_type(LE), elf::SHT_SYMTAB | elf::SHT_DYNSYM));
    for symbols in symbol_tables() {
        limits::check("symbols", symbols.sh_size(LE).into() / size_of::<Elf::Sym>() as u64, limits::SYMBOLS)?;
    }
    // One damaged header should cost only its own section.
    if table.iter().map(|section| contents(section).len()).sum::<usize>() > 2 * file.len() {
        return Err(LoadError::malformed("its sections overlap"));
    }

    let limit = limits::expanded_size(file.len());
    let unpacked = table.iter().map(|section| unpacked_size::<Elf>(section, file)).fold(0, u64::saturating_add);
    limits::check("bytes in compressed sections", unpacked, limit)?;

    let mut total = 0;
    let mut add_name = |strings: &[u8], offset: u32| {
        let rest = strings.get(offset as usize..).unwrap_or_default();
        total += CStr::from_bytes_until_nul(rest).map_or(rest.len(), CStr::count_bytes) as u64;
        limits::check("or more bytes of names", total, limit)
    };
    let section_names = section_names.map_or(&[][..], contents);
    table.iter().try_for_each(|section| add_name(section_names, section.sh_name(LE)))?;
    for symbols in symbol_tables() {
        let strings = table.get(symbols.sh_link(LE) as usize).map_or(&[][..], contents);
        let rows = crate::symbols::rows::<Elf::Sym>(contents(symbols));
        rows.iter().try_for_each(|symbol| add_name(strings, symbol.st_name(LE)))?;
    }
    Ok(())
}

/// What a section's header claims, in the standard format or in GNU's older one. Zero if it isn't compressed.
fn unpacked_size<Elf: FileHeader<Endian = LE>>(section: &Elf::SectionHeader, file: &[u8]) -> u64 {
    if let Ok(Some((header, ..))) = section.compression(LE, file) {
        return header.ch_size(LE).into();
    }
    // Data may start with the same letters, but then what follows is no size.
    let size = section.data(LE, file).ok().and_then(|bytes| bytes.strip_prefix(b"ZLIB\0\0\0\0")?.first_chunk());
    size.map_or(0, |size| u32::from_be_bytes(*size).into())
}
