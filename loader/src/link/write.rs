//! Writes the executable.

use std::ops::Range;

use object::{
    elf,
    write::elf::{FileHeaderLayout, ProgramHeader, SectionHeader, Sym},
};
use trapbox_machine::{Arch, Prot};

use super::{
    LinkError, SIZE_LIMIT,
    layout::Output,
    object::{Binding, Home},
    relocate::Linker,
    resolve::{Definition, SectionId, SymbolId},
    role::Role,
};
use crate::encode::{self, Encoder, encoder};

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
    encoder: Encoder,
    pub entries: Vec<u8>,
    pub strings: Strings,
}

impl SymbolTable {
    pub fn new(arch: Arch) -> Self {
        let mut table = Self { encoder: encoder(arch), entries: Vec::new(), strings: Strings(vec![0]) };
        table.encoder.null_symbol(&mut table.entries);
        table
    }

    pub fn add(&mut self, entry: &SymbolEntry<'_>) {
        let symbol = Sym {
            section: None,
            st_name: self.strings.add(entry.name),
            st_info: entry.info,
            st_other: elf::SymbolOther(0),
            st_shndx: elf::SymbolSection(entry.section),
            st_value: entry.value,
            st_size: entry.size,
        };
        self.encoder.symbol(&mut self.entries, &symbol);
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
    let locals = table.entries.len() as u64 / table.encoder.sym_size();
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

pub fn room_for_headers(linker: &Linker<'_, '_>) -> usize {
    /// A region has at most five protections to load. Eight headers load nothing.
    const PER_REGION: usize = 5;
    const OTHERS: usize = 8;
    let encoder = encoder(linker.program.arch);
    let count = OTHERS + PER_REGION * (linker.options.placements.len() + 1);
    encoder.file_header_size() as usize + encoder.program_header_size() as usize * count
}

/// `stored` bytes of it are in the file, at `offset`.
fn program_header(
    kind: elf::ProgramType,
    prot: Prot,
    offset: u64,
    addresses: Range<u64>,
    stored: u64,
    alignment: u64,
) -> ProgramHeader {
    ProgramHeader {
        p_type: kind,
        p_flags: encode::program_flags(prot),
        p_offset: offset,
        p_vaddr: addresses.start,
        p_paddr: addresses.start,
        p_filesz: stored,
        p_memsz: addresses.end - addresses.start,
        p_align: alignment,
    }
}

struct Writer<'w, 'l, 'a> {
    linker: &'w Linker<'l, 'a>,
    encoder: Encoder,
    file: Vec<u8>,
    /// Of each output section.
    offsets: Vec<u64>,
}

pub fn executable(linker: &Linker<'_, '_>, entry: u64, float_abi: super::FloatAbi) -> Result<Vec<u8>, LinkError> {
    let (arch, outputs) = (linker.program.arch, &linker.layout.outputs);
    let encoder = encoder(arch);
    let mut writer = Writer { linker, encoder, file: Vec::new(), offsets: vec![0; outputs.len()] };
    let loads = writer.store_segments()?;
    let programs = writer.program_headers(loads);
    let sections = writer.store_unloaded_sections();

    let mut table = Vec::new();
    sections.iter().for_each(|header| encoder.section_header(&mut table, header));
    let layout = FileHeaderLayout {
        e_phoff: encoder.file_header_size(),
        segment_num: programs.len() as u32,
        e_shoff: writer.append(&table),
        section_num: sections.len() as u32,
        shstrtab_index: sections.len() as u32 - 1,
    };
    let header = encode::file_header(arch, elf::ET_EXEC, entry, float_abi.in_elf_flags(arch, linker.abi.elf_flags));
    let mut start = Vec::new();
    encoder.file_header(&mut start, &header, &layout).map_err(|_| LinkError::too_large())?;
    programs.iter().for_each(|header| encoder.program_header(&mut start, header));
    writer.file[..start.len()].copy_from_slice(&start);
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
            loads.push(program_header(
                elf::PT_LOAD,
                segment.prot,
                offset,
                segment.addresses.clone(),
                stored,
                page_size,
            ));
        }
        loads.sort_by_key(|load| load.p_vaddr);
        Ok(loads)
    }

    fn program_headers(&self, loads: Vec<ProgramHeader>) -> Vec<ProgramHeader> {
        let (layout, program) = (&self.linker.layout, self.linker.program);
        let covering = |(kind, role): (elf::ProgramType, Role)| {
            let index = layout.index(0, role).filter(|&index| layout.outputs[index].size > 0)?;
            let output = &layout.outputs[index];
            Some(program_header(kind, role.prot(), self.offsets[index], output.range(), output.size, output.alignment))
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
        headers.push(program_header(elf::PT_GNU_STACK, prot, 0, 0..0, 0, 16));
        let offset = self.encoder.file_header_size();
        let stored = self.encoder.program_header_size() * (headers.len() as u64 + 1);
        let start = self.linker.options.base + offset;
        headers.insert(0, program_header(elf::PT_PHDR, Prot::READ, offset, start..start + stored, stored, 8));
        headers
    }

    /// Returns the headers of all sections. The last is that of their names.
    fn store_unloaded_sections(&mut self) -> Vec<SectionHeader> {
        let linker = self.linker;
        let mut names = Strings(vec![0]);
        let mut headers = vec![SectionHeader::default()];
        for (index, output) in linker.layout.outputs.iter().enumerate().filter(|(_, output)| output.number.is_some()) {
            let sh_offset = if output.role == Role::Debug { self.append(&output.data) } else { self.offsets[index] };
            headers.push(SectionHeader {
                sh_name: names.add(output.name),
                sh_offset,
                ..section_header(linker, output)
            });
        }
        let (symbols, locals) = symbol_table(linker);
        headers.push(SectionHeader {
            sh_link: headers.len() as u32 + 1,
            sh_info: locals,
            sh_entsize: self.encoder.sym_size(),
            ..self.store(names.add(".symtab"), elf::SHT_SYMTAB, &symbols.entries)
        });
        headers.push(self.store(names.add(".strtab"), elf::SHT_STRTAB, &symbols.strings.0));
        headers.push(self.store(names.add(".shstrtab"), elf::SHT_STRTAB, &names.0));
        headers
    }

    fn store(&mut self, sh_name: u32, sh_type: elf::SectionType, data: &[u8]) -> SectionHeader {
        let sh_offset = self.append(data);
        SectionHeader { sh_name, sh_type, sh_offset, sh_size: data.len() as u64, sh_addralign: 8, ..Default::default() }
    }
}

/// Without its name and offset.
fn section_header(linker: &Linker<'_, '_>, output: &Output<'_>) -> SectionHeader {
    let encoder = encoder(linker.program.arch);
    let word = encoder.address_size();
    let number = |role| linker.layout.index(0, role).map_or(0, |index| section_number(linker, index).into());
    let (symbols, strings) = (number(Role::DynamicSymbols), number(Role::DynamicStrings));
    let (kind, link, entry_size) = match output.role {
        Role::Hash => (elf::SHT_HASH, symbols, 4),
        Role::DynamicSymbols => (elf::SHT_DYNSYM, strings, encoder.sym_size()),
        Role::DynamicStrings => (elf::SHT_STRTAB, 0, 0),
        Role::SymbolVersions => (elf::SHT_GNU_VERSYM, symbols, 2),
        Role::VersionsNeeded => (elf::SHT_GNU_VERNEED, strings, 0),
        Role::DynamicRelocations if linker.abi.is_rela => (elf::SHT_RELA, symbols, encoder.rel_size(true)),
        Role::DynamicRelocations => (elf::SHT_REL, symbols, encoder.rel_size(false)),
        Role::Dynamic => (elf::SHT_DYNAMIC, strings, encoder.dyn_size()),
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
    SectionHeader {
        sh_type: kind,
        sh_flags: flags,
        sh_addr: output.address,
        sh_size: output.size,
        sh_link: link,
        sh_info: u32::from(output.role == Role::DynamicSymbols),
        sh_addralign: output.alignment,
        sh_entsize: entry_size,
        ..SectionHeader::default()
    }
}
