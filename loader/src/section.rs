//! The section table, and the contents of sections: decompressed, and relocated in an object file.

use std::{borrow::Cow, ops::Range};

use object::{
    CompressedData, CompressionFormat, LittleEndian as LE, Object, ObjectSection, RelocationKind, RelocationTarget,
    SectionIndex, elf,
    read::elf::{FileHeader, SectionHeader},
};
use trapbox_machine::Arch;

use crate::{
    Bytes, FileKind, Image, LoadError,
    header::{Class, Elf32, Elf64},
    host_file::reserve,
    image::{share, slice},
    limits,
    symbols::string_at,
};

pub struct Section {
    pub index: usize,
    pub address: u64,
    pub size: u64,
    pub is_allocated: bool,
    pub is_code: bool,
    /// The string table, from the section's name on.
    name: Bytes,
    pub(crate) kind: elf::SectionType,
    pub(crate) file_range: Range<u64>,
    pub(crate) align: u64,
    pub(crate) link: usize,
    info: usize,
    is_compressed: bool,
}

impl Section {
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(string_at(&self.name, 0))
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }
}

pub(crate) fn read_table(arch: Arch, file: &Bytes) -> Result<Vec<Section>, LoadError> {
    match Class::of(arch) {
        Class::Elf32 => read_class::<Elf32>(file),
        Class::Elf64 => read_class::<Elf64>(file),
    }
}

/// The section table, and that entry of it which holds the names.
type Table<'a, Header> = (&'a [Header], Option<&'a Header>);

pub(crate) fn headers<Elf: FileHeader<Endian = LE>>(file: &[u8]) -> Result<Table<'_, Elf::SectionHeader>, LoadError> {
    let (header, length) = (Elf::parse(file).map_err(LoadError::malformed)?, file.len() as u64);
    let require = |count: u64| {
        let needed = header.e_shoff(LE).into().saturating_add(count * size_of::<Elf::SectionHeader>() as u64);
        if needed > length { Err(LoadError::Truncated { what: "the section table", needed, length }) } else { Ok(()) }
    };
    if header.e_shoff(LE).into() == 0 {
        return Ok((&[], None));
    }
    require(1)?;
    let count = u64::from(header.shnum(LE, file).map_err(LoadError::malformed)?);
    limits::check("sections", count, limits::SECTIONS)?;
    require(count)?;
    let table = header.section_headers(LE, file).map_err(LoadError::malformed)?;
    Ok((table, header.shstrndx(LE, file).ok().and_then(|index| table.get(index as usize))))
}

fn read_class<Elf: FileHeader<Endian = LE>>(file: &Bytes) -> Result<Vec<Section>, LoadError> {
    let (table, names) = headers::<Elf>(file)?;
    let file_range = |raw: &Elf::SectionHeader| {
        raw.file_range(LE).map_or(0..0, |(offset, size)| offset..offset.saturating_add(size))
    };
    let names = names.and_then(|names| slice(file, file_range(names))).unwrap_or_else(|| file.range(0..0));
    let sections = table.iter().enumerate().map(|(index, raw)| {
        let has = |flag: elf::SectionFlags| raw.sh_flags(LE).0 & flag.0 != 0;
        Section {
            index,
            address: raw.sh_addr(LE).into(),
            size: raw.sh_size(LE).into(),
            is_allocated: has(elf::SHF_ALLOC),
            is_code: has(elf::SHF_EXECINSTR),
            name: names.range_from((raw.sh_name(LE) as usize).min(names.len())..),
            kind: raw.sh_type(LE),
            file_range: file_range(raw),
            align: raw.sh_addralign(LE).into(),
            link: raw.sh_link(LE) as usize,
            info: raw.sh_info(LE) as usize,
            is_compressed: has(elf::SHF_COMPRESSED),
        }
    });
    Ok(sections.collect())
}

impl Image {
    /// The contents of `.debug_NAME` or `.zdebug_NAME`, given as the former. Each call decompresses anew.
    pub(crate) fn debug_section(&self, name: &str) -> Result<Option<Bytes>, LoadError> {
        let section = self.section(name).or_else(|| self.section(&name.replacen('.', ".z", 1)));
        section.filter(|section| !section.file_range.is_empty()).map(|section| self.contents(section)).transpose()
    }

    pub(crate) fn contents(&self, section: &Section) -> Result<Bytes, LoadError> {
        let raw = self.section_bytes(section)?;
        let contents = match self.compression(section, raw)? {
            Some(compressed) => decompress(compressed, self.bytes.len())?,
            None => self.bytes.range(section.file_range.start as usize..section.file_range.end as usize),
        };
        let relocates =
            |other: &Section| matches!(other.kind, elf::SHT_REL | elf::SHT_RELA) && other.info == section.index;
        if self.kind() == FileKind::Object && self.sections().iter().any(relocates) {
            let relocated = self.relocate(section, contents.to_vec());
            return relocated.as_deref().map(share).ok_or_else(|| LoadError::malformed("a section can't be relocated"));
        }
        Ok(contents)
    }

    fn compression<'a>(&self, section: &Section, raw: &'a [u8]) -> Result<Option<CompressedData<'a>>, LoadError> {
        let damaged = || LoadError::malformed("a compressed section has no valid header");
        if section.is_compressed {
            // Three words: the format, the size and the alignment.
            let word = self.arch().word_size();
            let (header, data) = raw.split_at_checked(3 * word).ok_or_else(damaged)?;
            let format = match crate::number(&header[..4]) {
                1 => CompressionFormat::Zlib,
                2 => CompressionFormat::Zstandard,
                _ => return Err(damaged()),
            };
            Ok(Some(CompressedData { format, data, uncompressed_size: crate::number(&header[word..2 * word]) }))
        } else if section.name.starts_with(b".zdebug_") {
            let (size, data) = raw.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
            let uncompressed_size = u64::from_be_bytes(*size);
            Ok(Some(CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size }))
        } else {
            Ok(None)
        }
    }

    /// Resolves a table against the addresses in the section headers, as a debugger does for a JIT's object file.
    /// Gives up on any relocation but a plain absolute or relative one.
    fn relocate(&self, section: &Section, mut contents: Vec<u8>) -> Option<Vec<u8>> {
        use object::ObjectSymbol;
        let file = object::File::parse(self.bytes()).ok()?;
        for (offset, relocation) in file.section_by_index(SectionIndex(section.index)).ok()?.relocations() {
            let place = match relocation.kind() {
                RelocationKind::None => continue,
                RelocationKind::Absolute => 0,
                RelocationKind::Relative => section.address.wrapping_add(offset),
                _ => return None,
            };
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let symbol = file.symbol_by_index(index).ok()?;
            let base = symbol.section_index().and_then(|index| self.sections().get(index.0)).map_or(0, |it| it.address);
            let size = usize::from(relocation.size() / 8).min(8);
            let field = contents.get_mut(offset as usize..)?.get_mut(..size)?;
            let addend =
                if relocation.has_implicit_addend() { crate::number(field) } else { relocation.addend() as u64 };
            let value = base.wrapping_add(symbol.address()).wrapping_add(addend).wrapping_sub(place);
            field.copy_from_slice(&value.to_le_bytes()[..size]);
        }
        Some(contents)
    }
}

fn decompress(compressed: CompressedData<'_>, file_size: usize) -> Result<Bytes, LoadError> {
    limits::check("bytes in a compressed section", compressed.uncompressed_size, limits::expanded_size(file_size))?;
    // To share the bytes is to copy them.
    drop(reserve(2 * compressed.uncompressed_size)?);
    Ok(share(&compressed.decompress().map_err(LoadError::malformed)?))
}
