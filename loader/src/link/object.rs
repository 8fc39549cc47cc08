//! Reads a relocatable object into a form that is the same for 32 and 64 bits, with every index checked.

use std::borrow::Cow;

use object::{
    Architecture, LittleEndian as LE, Object as _, ObjectSection, ObjectSymbol, SymbolIndex, elf,
    read::elf::{Crel, Dyn, ElfFile, FileHeader, ProgramHeader, SectionHeader, Sym},
};
use trapbox_machine::Arch;

use super::{FileKind, LinkError, Reference, SIZE_LIMIT, arch};
use crate::{
    LoadError,
    header::{Class, Elf32, Elf64, Headers},
    proportion,
};

pub struct Object<'a> {
    /// As in `plugin.o` or `libplugin.a(plugin.o)`.
    pub name: String,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    /// The signature and the sections of each COMDAT group.
    pub groups: Vec<(&'a str, Vec<usize>)>,
}

#[derive(Default)]
pub struct Section<'a> {
    pub name: &'a str,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    /// A power of two.
    pub alignment: u64,
    pub size: u64,
    /// Empty for a section of zeros.
    pub data: Cow<'a, [u8]>,
    /// The section that this one describes, as `.ARM.exidx` does.
    pub describes: Option<usize>,
    /// In the order of their offsets.
    pub relocations: Vec<Relocation>,
    pub kept: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub home: Home,
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: Binding,
    pub hidden: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Home {
    #[default]
    Undefined,
    Absolute,
    Section(usize),
}

/// A later one overrides an earlier one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    #[default]
    Local,
    Weak,
    Common,
    Strong,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    /// Already read from the place, for REL.
    pub addend: i64,
}

impl Section<'_> {
    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        self.kind == elf::STT_FUNC || self.kind == elf::STT_GNU_IFUNC
    }
}

pub fn identify(name: &str, bytes: &[u8]) -> Result<(FileKind, Arch), LinkError> {
    let unusable = |why| Err(LinkError::Unusable { file: name.to_owned(), why });
    if bytes.starts_with(b"BC\xc0\xde") {
        return unusable("is LLVM bitcode, not machine code: compile it with -fno-lto");
    }
    let Headers { arch, kind, .. } = match Headers::parse(bytes) {
        Err(LoadError::NotElf { looks_like: None }) => {
            return unusable("is neither an ELF file nor an archive; for bare machine code use --raw");
        }
        headers => headers.map_err(|error| LinkError::Load { file: name.to_owned(), error })?,
    };
    let is_program = match Class::of(arch) {
        Class::Elf32 => is_program::<Elf32>,
        Class::Elf64 => is_program::<Elf64>,
    };
    let kind = match kind {
        crate::FileKind::Object => FileKind::Object,
        crate::FileKind::Shared if !is_program(bytes).map_err(|why| LinkError::malformed(name, why))? => {
            FileKind::Library
        }
        crate::FileKind::Shared | crate::FileKind::Executable => FileKind::Executable,
        crate::FileKind::Core => return unusable("is a core file: open it with `trapbox explain`"),
    };
    Ok((kind, arch))
}

/// Tells a position-independent executable from a library. Only the former has a `DT_DEBUG` for debuggers.
fn is_program<Elf: FileHeader<Endian = LE>>(bytes: &[u8]) -> object::Result<bool> {
    for segment in Elf::parse(bytes)?.program_headers(LE, bytes)? {
        if let Some(entries) = segment.dynamic(LE, bytes)? {
            return Ok(entries.iter().any(|entry| entry.d_tag(LE) == elf::DT_DEBUG));
        }
    }
    Ok(true)
}

pub fn global_pointer(bytes: &[u8]) -> Option<u64> {
    let file = ElfFile::<Elf64>::parse(bytes).ok().filter(|file| file.architecture() == Architecture::Riscv64)?;
    Some(file.symbol_by_name("__global_pointer$")?.address())
}

/// Why an object can't be read.
struct Damage(String);

impl<T: ToString> From<T> for Damage {
    fn from(why: T) -> Self {
        Self(why.to_string())
    }
}

impl<'a> Object<'a> {
    pub fn parse(name: String, bytes: &'a [u8], wanted: Arch) -> Result<Self, LinkError> {
        match identify(&name, bytes)? {
            (_, found) if found != wanted => return Err(LinkError::WrongArch { file: name, found, wanted }),
            (FileKind::Object, _) => {}
            _ => return Err(LinkError::Unusable { file: name, why: "is not a relocatable object" }),
        }
        proportion::check(wanted, bytes).map_err(|error| LinkError::Load { file: name.clone(), error })?;
        let mut object = Self { name, sections: Vec::new(), symbols: Vec::new(), groups: Vec::new() };
        match Class::of(wanted) {
            Class::Elf32 => object.read::<Elf32>(bytes, wanted),
            Class::Elf64 => object.read::<Elf64>(bytes, wanted),
        }
        .map_err(|Damage(why)| LinkError::malformed(&object.name, why))?;
        if object.symbols.iter().any(|symbol| symbol.name == "__gnu_lto_slim") {
            let why = "holds GCC's intermediate code only: compile it with -fno-lto or -ffat-lto-objects";
            return Err(LinkError::Unusable { file: object.name, why });
        }
        Ok(object)
    }

    fn read<Elf: FileHeader<Endian = LE>>(&mut self, bytes: &'a [u8], arch: Arch) -> Result<(), Damage> {
        let file = ElfFile::<Elf>::parse(bytes)?;
        self.read_sections(&file)?;
        self.read_symbols(&file)?;
        for header in file.elf_section_table().iter() {
            self.read_relocations::<Elf>(header, bytes, arch)?;
            if let Some((flags, members)) = header.group(LE, bytes)?
                && flags.contains(elf::GRP_COMDAT)
            {
                let signature = self.symbols.get(header.sh_info(LE) as usize).ok_or("a group has no signature")?;
                let members = members.iter().map(|member| member.get(LE) as usize);
                self.groups.push((signature.name, members.filter(|&index| index < self.sections.len()).collect()));
            }
        }
        for section in &mut self.sections {
            section.relocations.sort_by_key(|relocation| relocation.offset);
            section.modernise_constructors(arch.word_size());
        }
        Ok((arch::abi(arch).prepare)(self)?)
    }

    fn read_sections<Elf: FileHeader<Endian = LE>>(&mut self, file: &ElfFile<'a, Elf>) -> Result<(), Damage> {
        let (count, mut total) = (file.elf_section_table().len(), 0u64);
        self.sections.push(Section::default());
        for source in file.sections() {
            let header = source.elf_section_header();
            let (name, kind, flags) = (source.name()?, header.sh_type(LE), header.sh_flags(LE));
            let kept = match flags.contains(elf::SHF_ALLOC) {
                true => kind != elf::SHT_NOTE && !flags.contains(elf::SHF_EXCLUDE),
                false => name.starts_with(".debug_") && !name.ends_with(".dwo"),
            };
            let alignment = source.align().max(1);
            let mut section = Section { name, kind, flags, alignment, kept, ..Section::default() };
            if kept {
                if !alignment.is_power_of_two() || alignment > SIZE_LIMIT {
                    return Err(format!("section {name:?} has the alignment {alignment:#x}").into());
                }
                let stored = source.compressed_data()?;
                total = total.saturating_add(stored.uncompressed_size);
                if total > SIZE_LIMIT {
                    return Err(format!("its sections claim to hold {total} bytes").into());
                }
                section.data = stored.decompress()?;
                section.size = if kind == elf::SHT_NOBITS { source.size() } else { section.data.len() as u64 };
                let link = header.sh_link(LE) as usize;
                section.describes = (flags.contains(elf::SHF_LINK_ORDER) && (1..count).contains(&link)).then_some(link);
            }
            self.sections.push(section);
        }
        Ok(())
    }

    fn read_symbols<Elf: FileHeader<Endian = LE>>(&mut self, file: &ElfFile<'a, Elf>) -> Result<(), Damage> {
        const LARGE_COMMON: elf::SymbolSection = elf::SymbolSection(0xff02);
        let (table, section_count) = (file.elf_symbol_table(), self.sections.len());
        for (index, source) in table.iter().enumerate() {
            let binding = match source.st_bind() {
                elf::STB_LOCAL => Binding::Local,
                elf::STB_WEAK | elf::STB_GNU_UNIQUE => Binding::Weak,
                _ => Binding::Strong,
            };
            let name = match std::str::from_utf8(table.symbol_name(LE, source)?) {
                Err(_) if binding == Binding::Local => "",
                name => name.map_err(|_| "a symbol's name is not UTF-8")?,
            };
            let mut symbol = Symbol {
                name,
                home: if source.is_absolute(LE) { Home::Absolute } else { Home::Undefined },
                value: source.st_value(LE).into(),
                size: source.st_size(LE).into(),
                kind: source.st_type(),
                binding,
                hidden: matches!(source.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
            };
            if source.is_common(LE) || source.st_shndx(LE) == LARGE_COMMON {
                self.give_room(&mut symbol, if source.is_common(LE) { ".bss" } else { ".lbss" })?;
            } else if let Some(section) = table.symbol_section(LE, source, SymbolIndex(index))? {
                if section.0 >= section_count {
                    return Err(format!("symbol {name:?} is in a section that doesn't exist").into());
                }
                symbol.home = Home::Section(section.0);
                if symbol.kind == elf::STT_SECTION {
                    symbol.name = self.sections[section.0].name;
                }
            }
            self.symbols.push(symbol);
        }
        Ok(())
    }

    /// A common symbol gets a section of its own, which is dropped if another definition wins.
    fn give_room(&mut self, symbol: &mut Symbol<'a>, name: &'a str) -> Result<(), Damage> {
        let alignment = symbol.value.max(1);
        if !alignment.is_power_of_two() || alignment > SIZE_LIMIT {
            return Err(format!("common symbol {:?} has the alignment {alignment:#x}", symbol.name).into());
        }
        let flags = elf::SHF_ALLOC | elf::SHF_WRITE;
        let flags = if symbol.kind == elf::STT_TLS { flags | elf::SHF_TLS } else { flags };
        (symbol.home, symbol.value, symbol.binding) = (Home::Section(self.sections.len()), 0, Binding::Common);
        let (kind, size) = (elf::SHT_NOBITS, symbol.size);
        self.sections.push(Section { name, kind, flags, alignment, size, kept: true, ..Section::default() });
        Ok(())
    }

    fn read_relocations<Elf: FileHeader<Endian = LE>>(
        &mut self,
        header: &Elf::SectionHeader,
        bytes: &[u8],
        arch: Arch,
    ) -> Result<(), Damage> {
        let (entries, has_addends): (Vec<Crel>, bool) = if let Some((entries, _)) = header.rel(LE, bytes)? {
            (entries.iter().map(|entry| Crel::from_rel(entry, LE)).collect(), false)
        } else if let Some((entries, _)) = header.rela(LE, bytes)? {
            (entries.iter().map(|entry| Crel::from_rela(entry, LE, false)).collect(), true)
        } else if let Some((entries, _)) = header.crel(LE, bytes)? {
            let has_addends = entries.is_rela();
            (entries.collect::<Result<_, _>>()?, has_addends)
        } else {
            return Ok(());
        };
        let section = self.sections.get_mut(header.sh_info(LE) as usize).ok_or("relocations are for no section")?;
        if !section.kept {
            return Ok(());
        }
        if !section.relocations.is_empty() {
            return Err(format!("section {:?} has two sets of relocations", section.name).into());
        }
        for entry in entries {
            let (offset, kind, symbol) = (entry.r_offset, entry.r_type.0, entry.r_sym as usize);
            let place = section.data.get(offset as usize..).filter(|_| symbol < self.symbols.len());
            let place = place.ok_or_else(|| format!("a relocation of {:?} points nowhere", section.name))?;
            let stored = || (arch::abi(arch).howto)(kind).and_then(|howto| howto.field.read(place)).unwrap_or(0);
            let addend = if has_addends { entry.r_addend } else { stored() };
            section.relocations.push(Relocation { offset, kind, symbol, addend });
        }
        Ok(())
    }

    pub fn describe(&self, section: usize, relocation: &Relocation, arch: Arch) -> Reference {
        let name = self.sections[section].name.escape_debug();
        let mut place = format!("{}:({name}+{:#x})", self.name, relocation.offset);
        if let Some(owner) = self.symbol_around(section, relocation.offset) {
            place += &format!(" in {}", owner.escape_debug());
        }
        let howto = (arch::abi(arch).howto)(relocation.kind);
        let name = howto.map_or_else(|| format!("relocation type {}", relocation.kind), |howto| howto.name.to_owned());
        Reference { relocation: name, place, symbol: self.symbols[relocation.symbol].name.to_owned() }
    }

    fn symbol_around(&self, section: usize, offset: u64) -> Option<&'a str> {
        let around =
            |symbol: &&Symbol| offset.wrapping_sub(symbol.value & !u64::from(symbol.is_function())) < symbol.size;
        self.symbols.iter().filter(|symbol| symbol.home == Home::Section(section)).find(around).map(|it| it.name)
    }
}

impl Section<'_> {
    /// `.ctors` and `.dtors` are the older arrays, and run in the opposite order.
    fn modernise_constructors(&mut self, word: usize) {
        self.kind = match self.name.get(..6) {
            Some(".ctors") => elf::SHT_INIT_ARRAY,
            Some(".dtors") => elf::SHT_FINI_ARRAY,
            _ => return,
        };
        self.data = self.data.rchunks(word).flatten().copied().collect();
        for relocation in &mut self.relocations {
            relocation.offset = (self.data.len() as u64).saturating_sub(relocation.offset + word as u64);
        }
    }
}
