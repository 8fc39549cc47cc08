//! The sections that the guest's dynamic loader reads. Every symbol is bound before the program starts.

use object::{
    elf,
    write::elf::{Rel, Vernaux, Verneed},
};
use trapbox_machine::Arch;

use super::{
    Export,
    object::Binding,
    relocate::Linker,
    resolve::{Definition, STUBS},
    role::Role,
    write::{SymbolEntry, SymbolTable, describe_symbol, section_number},
};
use crate::encode::{self, encoder};

/// The dynamic symbols, with the version that each wants of its library.
struct Symbols<'a> {
    table: SymbolTable,
    versions: Vec<u16>,
    /// Library, name and hash. Their numbers start at 2.
    needed: Vec<(usize, &'a str, u32)>,
}

impl<'a> Symbols<'a> {
    fn add(&mut self, entry: &SymbolEntry<'_>, version: Option<(usize, &'a str, u32)>) {
        const UNVERSIONED: u16 = 1;
        self.table.add(entry);
        self.versions.push(version.map_or(UNVERSIONED, |version| {
            let known = self.needed.iter().position(|&known| known == version);
            known.unwrap_or_else(|| {
                self.needed.push(version);
                self.needed.len() - 1
            }) as u16
                + 2
        }));
    }

    fn import(&mut self, linker: &Linker<'_, 'a>, library: usize, export: &'a Export, veneer: Option<u64>) {
        let kind = if export.is_indirect() { elf::STT_FUNC } else { export.kind };
        // An undefined function with a value tells libraries to use the same address for it as the program does.
        let mut entry = SymbolEntry::new(&export.name, veneer.unwrap_or(0), kind, elf::STB_GLOBAL, 0);
        if let Some(offset) = linker.tables.copies.get(&(library, export.address)).filter(|_| export.is_data()) {
            entry.section = linker.layout.index(0, Role::Copies).map_or(0, |index| section_number(linker, index));
            (entry.value, entry.size) = (linker.layout.start(0, Role::Copies) + offset, export.size);
        }
        self.add(&entry, export.version.as_ref().map(|(name, hash)| (library, name.as_str(), *hash)));
    }
}

pub fn sections(linker: &mut Linker<'_, '_>) -> Vec<(Role, Vec<u8>)> {
    let Some(interpreter) = linker.program.interpreter else { return Vec::new() };
    let arch = linker.program.arch;
    ask_for_copies(linker);
    let mut symbols = symbols(linker);
    let names: Vec<u32> = linker.program.needed.iter().map(|it| symbols.table.strings.add(&it.needed)).collect();
    let (needs, need_count) = versions_needed(arch, &mut symbols, &names);
    let search_path = linker.options.search_path;
    let search_path = (!search_path.is_empty()).then(|| symbols.table.strings.add(&search_path.join(":")));
    vec![
        (Role::Interpreter, [interpreter.as_bytes(), b"\0"].concat()),
        (Role::Dynamic, tags(linker, &names, search_path, need_count)),
        (Role::Hash, hash(arch, symbols.versions.len() as u32)),
        (Role::SymbolVersions, symbols.versions.iter().flat_map(|version| version.to_le_bytes()).collect()),
        (Role::VersionsNeeded, needs),
        (Role::DynamicRelocations, relocations(linker)),
        (Role::DynamicSymbols, symbols.table.entries),
        (Role::DynamicStrings, symbols.table.strings.0),
    ]
}

fn ask_for_copies(linker: &mut Linker<'_, '_>) {
    let start = linker.layout.start(0, Role::Copies);
    for (original, offset) in linker.tables.copies.entries.clone() {
        let import = linker.program.imports.iter().position(|it| (it.library, it.export.address) == original);
        linker.tables.ask_loader(start + offset, linker.abi.dynamic.copy, import, 0);
    }
}

/// Imports come first, so that import `n` is symbol `n + 1`.
fn symbols<'a>(linker: &Linker<'_, 'a>) -> Symbols<'a> {
    let program = linker.program;
    let mut symbols = Symbols { table: SymbolTable::new(program.arch), versions: vec![0], needed: Vec::new() };
    for (index, import) in program.imports.iter().enumerate() {
        let veneer = linker.tables.known_by_veneer.get(&Definition::Import(index)).copied();
        symbols.import(linker, import.library, import.export, veneer);
    }
    // A library must find the copy under every name that it has for the variable.
    for &((library, address), _) in &linker.tables.copies.entries {
        for alias in program.needed[library].exports.iter().filter(|it| it.address == address && it.is_data()) {
            if program.global(&alias.name) == Definition::Null {
                symbols.import(linker, library, alias, None);
            }
        }
    }
    for (id, symbol) in program.definitions().filter(|(_, it)| it.binding != Binding::Local && !it.hidden) {
        // A stub stands in for the user's code; the system's libraries keep the real function.
        let count = if id.object == STUBS.object { linker.options.libraries.len() } else { program.needed.len() };
        if program.needed[..count].iter().any(|library| library.mentions(symbol.name))
            && let Some(entry) = describe_symbol(linker, id)
        {
            symbols.add(&entry, None);
        }
    }
    symbols
}

/// One bucket, whose chain runs through all symbols.
fn hash(arch: Arch, count: u32) -> Vec<u8> {
    let mut table = Vec::new();
    encoder(arch).hash_table(&mut table, 1, count, |_| Some(0));
    table
}

fn versions_needed(arch: Arch, symbols: &mut Symbols<'_>, names: &[u32]) -> (Vec<u8>, u64) {
    let by_library = |library| (2..).zip(&symbols.needed).filter(|(_, need)| need.0 == library).collect::<Vec<_>>();
    let groups: Vec<_> = (0..names.len()).map(by_library).filter(|group| !group.is_empty()).collect();
    let encoder = encoder(arch);
    let mut out = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let need = Verneed { version: elf::VER_NEED_CURRENT, aux_count: group.len() as u16, file: names[group[0].1.0] };
        encoder.gnu_verneed(&mut out, index + 1 < groups.len(), &need);
        for (index, &(number, &(_, name, hash))) in group.iter().enumerate() {
            let name = symbols.table.strings.add(name);
            let version = Vernaux { flags: elf::VersionFlags(0), index: elf::VersionIndex(number), name, hash };
            encoder.gnu_vernaux(&mut out, index + 1 < group.len(), &version);
        }
    }
    (out, groups.len() as u64)
}

fn relocations(linker: &mut Linker<'_, '_>) -> Vec<u8> {
    let encoder = encoder(linker.program.arch);
    let mut out = Vec::new();
    // An ifunc's resolver may use what the other relocations set up.
    linker.tables.for_loader.sort_by_key(|relocation| relocation.kind == linker.abi.dynamic.indirect);
    for relocation in &linker.tables.for_loader {
        let entry = Rel {
            r_offset: relocation.address,
            r_sym: relocation.import.map_or(0, |index| index as u32 + 1),
            r_type: elf::RelocationType(relocation.kind),
            r_addend: relocation.addend as i64,
        };
        encoder.relocation(&mut out, linker.abi.is_rela, &entry);
    }
    out
}

fn tags(linker: &Linker<'_, '_>, needed: &[u32], search_path: Option<u32>, need_count: u64) -> Vec<u8> {
    let arch = linker.program.arch;
    let start = |role| linker.layout.start(0, role);
    let size = |role| linker.layout.find(role).map_or(0, |output| output.size);
    let mut tags: Vec<_> = needed.iter().map(|&name| (elf::DT_NEEDED, name.into())).collect();
    tags.extend(search_path.map(|path| (elf::DT_RPATH, path.into())));
    tags.extend([
        (elf::DT_HASH, start(Role::Hash)),
        (elf::DT_SYMTAB, start(Role::DynamicSymbols)),
        (elf::DT_SYMENT, encoder(arch).sym_size()),
        (elf::DT_STRTAB, start(Role::DynamicStrings)),
        (elf::DT_STRSZ, size(Role::DynamicStrings)),
        (elf::DT_DEBUG, 0),
    ]);
    let (relocations, length) = (start(Role::DynamicRelocations), size(Role::DynamicRelocations));
    let entry_size = encoder(arch).rel_size(linker.abi.is_rela);
    tags.extend(if linker.abi.is_rela {
        [(elf::DT_RELA, relocations), (elf::DT_RELASZ, length), (elf::DT_RELAENT, entry_size)]
    } else {
        [(elf::DT_REL, relocations), (elf::DT_RELSZ, length), (elf::DT_RELENT, entry_size)]
    });
    if size(Role::FiniArray) > 0 {
        tags.extend([(elf::DT_FINI_ARRAY, start(Role::FiniArray)), (elf::DT_FINI_ARRAYSZ, size(Role::FiniArray))]);
    }
    if need_count > 0 {
        tags.push((elf::DT_VERSYM, start(Role::SymbolVersions)));
        tags.extend([(elf::DT_VERNEED, start(Role::VersionsNeeded)), (elf::DT_VERNEEDNUM, need_count)]);
    }
    tags.push((elf::DT_NULL, 0));
    encode::words(arch, tags.into_iter().flat_map(|(tag, value)| [tag.0 as u64, value]))
}
