//! Symbol tables: by name, by address, and what mapping symbols say of the bytes between them.

use std::{borrow::Cow, cmp::Reverse, ffi::CStr, ops::Range};

use object::{LittleEndian as LE, elf, pod, read::elf::Sym};
use trapbox_machine::{Arch, Mode};

use crate::{AddressMap, Bytes, FileKind, Image, Section, header::Class, image::slice, limits};

/// Long names are cut, so that a table without terminators costs no more than one with them.
pub(crate) fn string_at(table: &[u8], offset: usize) -> &[u8] {
    let rest = table.get(offset..).unwrap_or_default();
    let rest = &rest[..rest.len().min(limits::NAME_SIZE)];
    CStr::from_bytes_until_nul(rest).map_or(rest, CStr::to_bytes)
}

/// The whole rows of a table.
pub(crate) fn rows<Row: pod::Pod>(table: &[u8]) -> &[Row] {
    pod::slice_from_bytes(table, table.len() / size_of::<Row>()).map_or(&[], |(rows, _)| rows)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    /// Its address is that of a resolver, which picks the function at run time.
    Ifunc,
    Data,
    /// Without a type, as most labels in assembly are.
    Label,
    /// Its address is an offset into the module's thread-local block.
    ThreadLocal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Global,
    Weak,
    Local,
}

/// A symbol that the file defines in one of its sections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// Still mangled, without any `@VERSION`.
    pub name: Cow<'a, str>,
    /// Without the Thumb bit. In an object file it counts from the section's address, which is usually zero.
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub binding: Binding,
    pub mode: Mode,
    pub section: usize,
    /// An old version, which a new link would not pick.
    pub is_superseded: bool,
}

impl Symbol<'_> {
    /// What a function pointer to it holds.
    pub fn pointer(&self) -> u64 {
        self.mode.pointer_to(self.address)
    }
}

/// What a run of bytes in a code section is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Code(Mode),
    Data,
}

struct Entry {
    /// Which string table, and where in it.
    name: (u8, u32),
    address: u64,
    size: u64,
    section: u32,
    kind: SymbolKind,
    binding: Binding,
    mode: Mode,
    is_superseded: bool,
}

/// `.symtab` and `.dynsym` together.
#[derive(Default)]
pub struct Symbols {
    strings: Vec<Bytes>,
    /// By section, then address.
    entries: Vec<Entry>,
    /// By section, then address: where the contents change.
    marks: Vec<(u32, u64, Contents)>,
    /// Whether `marks` are mapping symbols, and not only the modes of functions, which don't tell of data in them.
    has_mapping_symbols: bool,
    /// The sections that are in memory.
    sections: AddressMap<u32>,
    /// Whether there is a `.symtab`. `.dynsym` alone has gaps, which a label before them doesn't name.
    is_complete: bool,
}

impl Symbols {
    pub(crate) fn read(image: &Image) -> Self {
        let mut symbols = Self::default();
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let Some(table) = image.sections().iter().find(|section| section.kind == kind) else { continue };
            symbols.is_complete |= kind == elf::SHT_SYMTAB;
            match Class::of(image.arch()) {
                Class::Elf32 => symbols.add_table::<elf::Sym32<LE>>(image, table),
                Class::Elf64 => symbols.add_table::<elf::Sym64<LE>>(image, table),
            };
        }
        symbols.entries.sort_by_key(|entry| (entry.section, entry.address));
        symbols.has_mapping_symbols = !symbols.marks.is_empty();
        if image.arch() == Arch::Arm && symbols.marks.is_empty() {
            // Stripping removes mapping symbols, but the functions that are left still tell their mode.
            let functions = symbols.entries.iter().filter(|entry| entry.kind <= SymbolKind::Ifunc);
            symbols.marks = functions.map(|entry| (entry.section, entry.address, Contents::Code(entry.mode))).collect();
        }
        symbols.marks.sort_by_key(|&(section, address, _)| (section, address));
        let in_memory = |it: &&Section| it.is_allocated && it.size > 0 && !it.is_named(".tbss");
        symbols.sections =
            image.sections().iter().filter(in_memory).map(|it| (it.addresses(), it.index as u32)).collect();
        symbols
    }

    fn add_table<Raw: Sym<Endian = LE>>(&mut self, image: &Image, table: &Section) -> Option<()> {
        const HIDDEN_VERSION: u8 = 0x80;
        let strings = slice(&image.bytes, image.sections().get(table.link)?.file_range.clone())?;
        let rows = rows::<Raw>(image.section_bytes(table).ok()?);
        let beside = |kind| {
            let section = image.sections().iter().find(|section| section.kind == kind && section.link == table.index);
            section.and_then(|section| image.section_bytes(section).ok()).unwrap_or_default()
        };
        let (large_indices, versions) = (beside(elf::SHT_SYMTAB_SHNDX), beside(elf::SHT_GNU_VERSYM));

        for (row, raw) in rows.iter().enumerate() {
            let section = match raw.st_shndx(LE) {
                elf::SHN_XINDEX => large_indices.get(4 * row..4 * row + 4).map(crate::number),
                index => (!index.is_special()).then_some(index.0.into()),
            };
            let Some(section) = section.and_then(|index| image.sections().get(index as usize)) else { continue };
            let base = if image.kind() == FileKind::Object { section.address } else { 0 };
            let address = base.wrapping_add(raw.st_value(LE).into());
            let name = string_at(&strings, raw.st_name(LE) as usize);
            if let Some(contents) = mapping_symbol(image.arch(), name) {
                self.marks.push((section.index as u32, address, contents));
            } else if let Some(kind) = kind_of(raw).filter(|_| !name.is_empty() && !name.starts_with(b".L")) {
                // Only the value of a function is a pointer to code.
                let (address, mode) = if kind <= SymbolKind::Ifunc {
                    (image.arch().code_address(address), image.arch().code_mode(address))
                } else {
                    (address, Mode::Standard)
                };
                self.entries.push(Entry {
                    name: (self.strings.len() as u8, raw.st_name(LE)),
                    address,
                    size: raw.st_size(LE).into(),
                    section: section.index as u32,
                    kind,
                    binding: binding_of(raw),
                    mode,
                    is_superseded: name.iter().filter(|&&byte| byte == b'@').count() == 1
                        || versions.get(2 * row + 1).is_some_and(|high| high & HIDDEN_VERSION != 0),
                });
            }
        }
        self.strings.push(strings);
        Some(())
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        let name = string_at(&self.strings[usize::from(entry.name.0)], entry.name.1 as usize);
        name.split(|&byte| byte == b'@').next().unwrap_or(name)
    }

    fn view(&self, entry: &Entry) -> Symbol<'_> {
        let Entry { address, size, kind, binding, mode, is_superseded, .. } = *entry;
        let (name, section) = (String::from_utf8_lossy(self.name(entry)), entry.section as usize);
        Symbol { name, address, size, kind, binding, mode, section, is_superseded }
    }

    /// By section and address. One that is in both tables comes twice.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.view(entry))
    }

    /// The definition that a link would pick, else a local one. It searches the whole table.
    pub fn named(&self, name: &str) -> Option<Symbol<'_>> {
        let starts_alike = |it: &&Entry| {
            let rest = self.strings[usize::from(it.name.0)].get(it.name.1 as usize..);
            rest.is_some_and(|rest| rest.starts_with(name.as_bytes()))
        };
        let matches = self.entries.iter().filter(starts_alike).filter(|entry| self.name(entry) == name.as_bytes());
        matches.min_by_key(|entry| (entry.is_superseded, entry.binding)).map(|entry| self.view(entry))
    }

    /// The symbol whose size covers the address, else a label before it with nothing in between.
    pub(crate) fn containing(&self, address: u64) -> Option<Symbol<'_>> {
        // Enough to get past the labels and aliases inside a function.
        const LOOK_BACK: usize = 256;
        const LABEL_REACH: u64 = 48;
        let section = *self.sections.get(address)?;
        let end = self.entries.partition_point(|entry| (entry.section, entry.address) <= (section, address));
        let before = self.entries[..end].iter().rev().take(LOOK_BACK);
        let before = before.take_while(|it| it.section == section).filter(|it| it.kind != SymbolKind::ThreadLocal);
        let nearest = before.clone().next()?.address;
        let at_nearest = before.clone().take_while(|entry| entry.address == nearest);
        let covering = before.filter(|entry| address - entry.address < entry.size);
        let is_in_reach = self.is_complete || address - nearest < LABEL_REACH;
        let label = || {
            (is_in_reach && at_nearest.clone().all(|entry| entry.size == 0)).then(|| self.best(at_nearest.clone()))?
        };
        self.best(covering).or_else(label).map(|entry| self.view(entry))
    }

    /// The innermost, and among aliases the name that a programmer would have typed.
    fn best<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> Option<&'a Entry> {
        entries.min_by_key(|entry| {
            let name = self.name(entry);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            let is_hidden = (entry.binding == Binding::Local, entry.is_superseded);
            (Reverse(entry.address), entry.kind, is_hidden, underscores, entry.binding, name.len(), name)
        })
    }

    /// What the nearest mapping symbol says of an address, if there is one.
    pub fn contents_at(&self, address: u64) -> Option<Contents> {
        let section = *self.sections.get(address)?;
        let end = self.marks.partition_point(|&(index, start, _)| (index, start) <= (section, address));
        self.marks[..end].last().filter(|mark| mark.0 == section).map(|mark| mark.2)
    }

    /// Cuts a section's addresses into runs. `None` stands for a run of which no mapping symbol says anything.
    pub fn runs(&self, section: &Section) -> Vec<(Range<u64>, Option<Contents>)> {
        let whole = section.addresses();
        let first = self.marks.partition_point(|mark| (mark.0 as usize) < section.index);
        let marks = self.marks[first..].iter().take_while(|mark| mark.0 as usize == section.index);
        let (mut runs, mut start, mut current) = (Vec::new(), whole.start, None);
        for &(_, address, contents) in marks.filter(|mark| self.has_mapping_symbols && whole.contains(&mark.1)) {
            runs.push((start..address, current));
            (start, current) = (address, Some(contents));
        }
        runs.push((start..whole.end, current));
        runs.retain(|(addresses, _)| !addresses.is_empty());
        runs
    }
}

fn mapping_symbol(arch: Arch, name: &[u8]) -> Option<Contents> {
    match (arch, name) {
        (Arch::X86_64, _) => None,
        // RISC-V appends the ISA string.
        (Arch::Riscv64, [b'$', b'x', ..]) => Some(Contents::Code(Mode::Standard)),
        (_, [b'$', letter] | [b'$', letter, b'.', ..]) => match letter {
            b'a' | b'x' => Some(Contents::Code(Mode::Standard)),
            b't' => Some(Contents::Code(Mode::Thumb)),
            b'd' => Some(Contents::Data),
            _ => None,
        },
        _ => None,
    }
}

fn kind_of(raw: &impl Sym) -> Option<SymbolKind> {
    match raw.st_type() {
        elf::STT_FUNC => Some(SymbolKind::Function),
        elf::STT_GNU_IFUNC => Some(SymbolKind::Ifunc),
        elf::STT_OBJECT => Some(SymbolKind::Data),
        elf::STT_NOTYPE => Some(SymbolKind::Label),
        elf::STT_TLS => Some(SymbolKind::ThreadLocal),
        _ => None,
    }
}

fn binding_of(raw: &impl Sym) -> Binding {
    match raw.st_bind() {
        elf::STB_LOCAL => Binding::Local,
        elf::STB_WEAK => Binding::Weak,
        _ => Binding::Global,
    }
}
