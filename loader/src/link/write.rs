//! Writes the executable.

use std::ops::Range;

use object::elf;
use trapbox_machine::{Arch, Prot};

use super::{
    LinkError, SIZE_LIMIT,
    layout::Output,
    object::{Binding, Home},
    relocate::Linker,
    resolve::{Definition, SectionId, SymbolId},
    role::Role,
};

/// Little-endian output whose words have the guest's size.
pub struct Bytes {
    pub data: Vec<u8>,
    word_size: usize,
}

impl Bytes {
    pub fn new(arch: Arch) -> Self {
        Self { data: Vec::new(), word_size: arch.word_size() }
    }

    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.data.extend_from_slice(bytes);
        self
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.put(&value.to_le_bytes())
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.put(&value.to_le_bytes())
    }

    pub fn word(&mut self, value: u64) -> &mut Self {
        self.put(&value.to_le_bytes()[..self.word_size])
    }
}

pub struct Strings(pub Vec<u8>);

impl Strings {
    pub fn add(&mut self, text: &str) -> u32 {
        self.0.extend(text.bytes().chain([0]));
        (self.0.len() - text.len() - 1) as u32
    }
}

pub struct SymbolEntry<'a> {
    name: &'a str,
    pub value: u64,
    pub size: u64,
    info: elf::SymbolInfo,
    pub section: u16,
}

impl<'a> SymbolEntry<'a> {
    pub fn new(name: &'a str, value: u64, kind: elf::SymbolType, binding: elf::SymbolBind, section: u16) -> Self {
        Self { name, value, size: 0, info: elf::SymbolInfo::new(binding, kind), section }
    }
}

pub struct SymbolTable {
    pub entries: Bytes,
    pub strings: Strings,
}

impl SymbolTable {
    pub fn new(arch: Arch) -> Self {
        let entries = Bytes { data: vec![0; Self::entry_size(arch) as usize], ..Bytes::new(arch) };
        Self { entries, strings: Strings(vec![0]) }
    }

    pub fn entry_size(arch: Arch) -> u64 {
        8 + 2 * arch.word_size() as u64
    }

    pub fn add(&mut self, entry: &SymbolEntry<'_>) {
        let out = self.entries.u32(self.strings.add(entry.name));
        match out.word_size {
            4 => out.word(entry.value).word(entry.size).put(&[entry.info.0, 0]).u16(entry.section),
            _ => out.put(&[entry.info.0, 0]).u16(entry.section).word(entry.value).word(entry.size),
        };
    }
}

/// The number that an output section has in the file.
pub fn section_number(linker: &Linker<'_, '_>, index: usize) -> u16 {
    linker.layout.outputs[index].number.unwrap_or(elf::SHN_ABS.0)
}

/// `None` where the symbol's section takes no part, or isn't loaded.
pub fn describe_symbol<'a>(linker: &Linker<'_, 'a>, id: SymbolId) -> Option<SymbolEntry<'a>> {
    let symbol = linker.program.symbol(id);
    let section = match symbol.home {
        Home::Section(index) => {
            let (output, _) = linker.layout.place(SectionId { object: id.object, index })?;
            (linker.layout.outputs[output].role != Role::Debug).then(|| section_number(linker, output))?
        }
        _ => elf::SHN_ABS.0,
    };
    let value = match symbol.kind {
        elf::STT_TLS => linker.block_offset(Definition::Symbol(id)),
        _ => linker.symbol_address(id),
    };
    let binding = match symbol.binding {
        Binding::Local => elf::STB_LOCAL,
        Binding::Weak => elf::STB_WEAK,
        Binding::Common | Binding::Strong => elf::STB_GLOBAL,
    };
    Some(SymbolEntry { size: symbol.size, ..SymbolEntry::new(symbol.name, value.ok()?, symbol.kind, binding, section) })
}

/// The symbol table, and how many of its entries are local.
fn symbol_table(linker: &Linker<'_, '_>) -> (SymbolTable, u32) {
    let program = linker.program;
    let mut table = SymbolTable::new(program.arch);
    let add_all = |table: &mut SymbolTable, local: bool| {
        let wanted = program.definitions().filter(|(_, symbol)| {
            let is_noise = symbol.name.is_empty() || symbol.name.starts_with(".L") || symbol.kind == elf::STT_SECTION;
            (symbol.binding == Binding::Local) == local && !is_noise
        });
        wanted.filter_map(|(id, _)| describe_symbol(linker, id)).for_each(|entry| table.add(&entry));
    };
    name_veneers(linker, &mut table);
    add_all(&mut table, true);
    let locals = table.entries.data.len() as u64 / SymbolTable::entry_size(program.arch);
    add_all(&mut table, false);
    (table, locals as u32)
}

fn name_veneers(linker: &Linker<'_, '_>, table: &mut SymbolTable) {
    let veneer = &linker.abi.veneer;
    for (region, veneers) in linker.tables.veneers.iter().enumerate() {
        let Some(index) = linker.layout.index(region, Role::Veneers) else { continue };
        let (start, section) = (linker.layout.outputs[index].address, section_number(linker, index));
        for (slot, offset) in &veneers.entries {
            let name = match slot.target {
                Definition::Symbol(id) => linker.program.symbol(id).name,
                Definition::Import(index) => &linker.program.imports[index].export.name,
                Definition::Marker(_) | Definition::Null => "",
            };
            let name = format!("{name}@plt");
            let entry = SymbolEntry::new(&name, start + offset, elf::STT_FUNC, elf::STB_LOCAL, section);
            table.add(&SymbolEntry { size: veneer.code.len() as u64, ..entry });
            for (name, within) in veneer.mapping_symbols {
                table.add(&SymbolEntry::new(name, start + offset + within, elf::STT_NOTYPE, elf::STB_LOCAL, section));
            }
        }
    }
}

/// The sizes of the file header, a program header and a section header.
fn header_sizes(arch: Arch) -> (u16, u16, u16) {
    if arch.word_size() == 4 { (52, 32, 40) } else { (64, 56, 64) }
}

pub fn room_for_headers(linker: &Linker<'_, '_>) -> usize {
    /// A region has at most five protections to load. Eight headers load nothing.
    const PER_REGION: usize = 5;
    const OTHERS: usize = 8;
    let (file, program, _) = header_sizes(linker.program.arch);
    usize::from(file) + usize::from(program) * (OTHERS + PER_REGION * (linker.options.placements.len() + 1))
}

struct ProgramHeader {
    kind: elf::ProgramType,
    prot: Prot,
    offset: u64,
    addresses: Range<u64>,
    stored: u64,
    alignment: u64,
}

#[derive(Default)]
struct SectionHeader<'a> {
    name: &'a str,
    kind: elf::SectionType,
    flags: elf::SectionFlags,
    address: u64,
    offset: u64,
    size: u64,
    link: u32,
    info: u32,
    alignment: u64,
    entry_size: u64,
}

struct Writer<'w, 'l, 'a> {
    linker: &'w Linker<'l, 'a>,
    file: Vec<u8>,
    /// Of each output section.
    offsets: Vec<u64>,
}

pub fn executable(linker: &Linker<'_, '_>, entry: u64, float_abi: super::FloatAbi) -> Result<Vec<u8>, LinkError> {
    let (arch, outputs) = (linker.program.arch, &linker.layout.outputs);
    let mut writer = Writer { linker, file: Vec::new(), offsets: vec![0; outputs.len()] };
    let loads = writer.store_segments()?;
    let programs = writer.program_headers(loads);
    let (sections_at, section_count) = writer.store_section_headers();

    let (file_size, program_size, section_size) = header_sizes(arch);
    let mut out = Bytes::new(arch);
    out.put(b"\x7fELF").put(&[arch.word_size() as u8 / 4, 1, 1]).put(&[0; 9]);
    out.u16(elf::ET_EXEC.0).u16(arch.elf_machine()).u32(1).word(entry).word(file_size.into()).word(sections_at);
    out.u32(float_abi.in_elf_flags(arch, linker.abi.elf_flags))
        .u16(file_size)
        .u16(program_size)
        .u16(programs.len() as u16);
    out.u16(section_size).u16(section_count).u16(section_count - 1);
    for header in programs {
        let flags = u32::from(header.prot.bits().reverse_bits() >> 5);
        let Range { start, end } = header.addresses;
        out.u32(header.kind.0);
        if arch.word_size() == 8 {
            out.u32(flags);
        }
        out.word(header.offset).word(start).word(start).word(header.stored).word(end - start);
        if arch.word_size() == 4 {
            out.u32(flags);
        }
        out.word(header.alignment);
    }
    writer.file[..out.data.len()].copy_from_slice(&out.data);
    Ok(writer.file)
}

impl Writer<'_, '_, '_> {
    fn append(&mut self, data: &[u8]) -> u64 {
        let offset = self.file.len().next_multiple_of(8);
        self.file.resize(offset, 0);
        self.file.extend_from_slice(data);
        offset as u64
    }

    fn store_segments(&mut self) -> Result<Vec<ProgramHeader>, LinkError> {
        let (layout, page_size) = (&self.linker.layout, self.linker.options.page_size);
        let mut segments: Vec<_> = layout.segments.iter().collect();
        // The headers start the file, wherever their segment lies.
        segments.sort_by_key(|segment| segment.outputs.start);
        let mut loads = Vec::new();
        for segment in segments {
            let start = segment.addresses.start;
            let offset = (self.file.len() as u64).next_multiple_of(page_size) + start % page_size;
            for index in segment.outputs.clone().filter(|&index| layout.outputs[index].size > 0) {
                let output = &layout.outputs[index];
                self.offsets[index] = offset + (output.address - start);
                if !output.role.is_zeros() {
                    if self.offsets[index] > SIZE_LIMIT {
                        return Err(LinkError::too_large());
                    }
                    self.file.resize(self.offsets[index] as usize, 0);
                    self.file.extend_from_slice(&output.data);
                }
            }
            let stored = (self.file.len() as u64).saturating_sub(offset);
            let (prot, addresses) = (segment.prot, segment.addresses.clone());
            loads.push(ProgramHeader { kind: elf::PT_LOAD, prot, offset, addresses, stored, alignment: page_size });
        }
        loads.sort_by_key(|load| load.addresses.start);
        Ok(loads)
    }

    fn program_headers(&self, loads: Vec<ProgramHeader>) -> Vec<ProgramHeader> {
        let (layout, program) = (&self.linker.layout, self.linker.program);
        let covering = |(kind, role): (elf::ProgramType, Role)| {
            let index = layout.index(0, role).filter(|&index| layout.outputs[index].size > 0)?;
            let output = &layout.outputs[index];
            let (addresses, stored, alignment) = (output.range(), output.size, output.alignment);
            Some(ProgramHeader { kind, prot: role.prot(), offset: self.offsets[index], addresses, stored, alignment })
        };
        let mut headers: Vec<_> = covering((elf::PT_INTERP, Role::Interpreter)).into_iter().chain(loads).collect();
        let tables = [
            (elf::PT_DYNAMIC, Role::Dynamic),
            (elf::PT_TLS, Role::ThreadLocal),
            (elf::PT_GNU_EH_FRAME, Role::EhFrameHeader),
            (elf::PT_ARM_EXIDX, Role::Exidx),
            (elf::PT_GNU_RELRO, Role::RelocatedConstants),
        ];
        headers.extend(tables.into_iter().filter_map(covering));
        let mut sections = program.objects.iter().flat_map(|object| &object.sections);
        let prot = if sections.any(|it| it.name == ".note.GNU-stack" && it.is_code()) { Prot::RWX } else { Prot::RW };
        headers.push(ProgramHeader {
            kind: elf::PT_GNU_STACK,
            prot,
            offset: 0,
            addresses: 0..0,
            stored: 0,
            alignment: 16,
        });
        let (offset, size, _) = header_sizes(program.arch);
        let (offset, stored) = (u64::from(offset), u64::from(size) * (headers.len() as u64 + 1));
        let addresses = self.linker.options.base + offset..self.linker.options.base + offset + stored;
        headers
            .insert(0, ProgramHeader { kind: elf::PT_PHDR, prot: Prot::READ, offset, addresses, stored, alignment: 8 });
        headers
    }

    /// Stores what isn't loaded, then the section headers. Returns their offset and number.
    fn store_section_headers(&mut self) -> (u64, u16) {
        let (linker, arch) = (self.linker, self.linker.program.arch);
        let mut headers = vec![SectionHeader::default()];
        for (index, output) in linker.layout.outputs.iter().enumerate().filter(|(_, output)| output.number.is_some()) {
            let offset = if output.role == Role::Debug { self.append(&output.data) } else { self.offsets[index] };
            headers.push(SectionHeader { offset, ..section_header(linker, output) });
        }
        let (symbols, locals) = symbol_table(linker);
        let mut unloaded = |name, kind, data: &[u8]| {
            let (offset, size) = (self.append(data), data.len() as u64);
            SectionHeader { name, kind, offset, size, alignment: 8, ..SectionHeader::default() }
        };
        let (link, entry_size) = (headers.len() as u32 + 1, SymbolTable::entry_size(arch));
        let table = unloaded(".symtab", elf::SHT_SYMTAB, &symbols.entries.data);
        headers.push(SectionHeader { link, info: locals, entry_size, ..table });
        headers.push(unloaded(".strtab", elf::SHT_STRTAB, &symbols.strings.0));
        let mut strings = Strings(vec![0]);
        let names: Vec<u32> = headers.iter().map(|it| it.name).chain([".shstrtab"]).map(|it| strings.add(it)).collect();
        headers.push(unloaded(".shstrtab", elf::SHT_STRTAB, &strings.0));
        let mut out = Bytes::new(arch);
        for (header, name) in headers.iter().zip(names) {
            out.u32(name).u32(header.kind.0).word(header.flags.0).word(header.address).word(header.offset);
            out.word(header.size).u32(header.link).u32(header.info).word(header.alignment).word(header.entry_size);
        }
        (self.append(&out.data), headers.len() as u16)
    }
}

fn section_header<'a>(linker: &Linker<'_, 'a>, output: &Output<'a>) -> SectionHeader<'a> {
    let arch = linker.program.arch;
    let word = arch.word_size() as u64;
    let number = |role| linker.layout.index(0, role).map_or(0, |index| section_number(linker, index).into());
    let (symbols, strings) = (number(Role::DynamicSymbols), number(Role::DynamicStrings));
    let (kind, link, entry_size) = match output.role {
        Role::Hash => (elf::SHT_HASH, symbols, 4),
        Role::DynamicSymbols => (elf::SHT_DYNSYM, strings, SymbolTable::entry_size(arch)),
        Role::DynamicStrings => (elf::SHT_STRTAB, 0, 0),
        Role::SymbolVersions => (elf::SHT_GNU_VERSYM, symbols, 2),
        Role::VersionsNeeded => (elf::SHT_GNU_VERNEED, strings, 0),
        Role::DynamicRelocations if arch == Arch::Arm => (elf::SHT_REL, symbols, 2 * word),
        Role::DynamicRelocations => (elf::SHT_RELA, symbols, 3 * word),
        Role::Dynamic => (elf::SHT_DYNAMIC, strings, 2 * word),
        Role::Exidx => (elf::SHT_ARM_EXIDX, 0, 0),
        Role::PreinitArray => (elf::SHT_PREINIT_ARRAY, 0, word),
        Role::InitArray => (elf::SHT_INIT_ARRAY, 0, word),
        Role::FiniArray => (elf::SHT_FINI_ARRAY, 0, word),
        role if role.is_zeros() => (elf::SHT_NOBITS, 0, 0),
        _ => (elf::SHT_PROGBITS, 0, 0),
    };
    let prot = output.role.prot();
    let flags = [
        (prot.contains(Prot::READ), elf::SHF_ALLOC),
        (prot.contains(Prot::WRITE), elf::SHF_WRITE),
        (prot.contains(Prot::EXEC), elf::SHF_EXECINSTR),
        (output.role == Role::ThreadLocal, elf::SHF_TLS),
    ];
    let flags = flags.into_iter().filter(|&(set, _)| set).fold(elf::SectionFlags(0), |all, (_, flag)| all | flag);
    let &Output { name, address, size, alignment, .. } = output;
    let info = u32::from(output.role == Role::DynamicSymbols);
    SectionHeader { name, kind, flags, address, offset: 0, size, link, info, alignment, entry_size }
}
