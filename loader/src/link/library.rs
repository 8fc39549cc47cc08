//! What a shared library offers and asks for.

use std::collections::{HashMap, HashSet};

use object::{
    LittleEndian as LE, SymbolIndex, elf,
    read::elf::{FileHeader, Sym},
};
use trapbox_machine::Arch;

use super::{LinkError, object::identify};
use crate::{
    header::{Class, Elf32, Elf64},
    proportion,
};

/// Each export has a copy of its version's name.
const LONGEST_VERSION: usize = 128;

#[derive(Clone, Debug)]
pub struct Library {
    /// What the dynamic loader is asked to load: a guest path, or a name to search for.
    pub(super) needed: String,
    pub(super) exports: Vec<Export>,
    /// By `name` for the default version, and by `name@version` for the others.
    by_name: HashMap<String, usize>,
    imports: HashSet<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Export {
    pub name: String,
    /// In the file, before the library is moved.
    pub address: u64,
    pub version: Option<(String, u32)>,
    pub size: u64,
    pub kind: elf::SymbolType,
}

impl Export {
    /// Whether `address` is that of a resolver, which returns the function's.
    pub fn is_indirect(&self) -> bool {
        self.kind == elf::STT_GNU_IFUNC
    }

    pub fn is_data(&self) -> bool {
        self.kind == elf::STT_OBJECT || self.kind == elf::STT_COMMON
    }
}

impl Library {
    pub fn parse(needed: &str, bytes: &[u8], wanted: Arch) -> Result<Self, LinkError> {
        let (_, found) = identify(needed, bytes)?;
        if found != wanted {
            return Err(LinkError::WrongArch { file: needed.to_owned(), found, wanted });
        }
        proportion::check(found, bytes).map_err(|error| LinkError::Load { file: needed.to_owned(), error })?;
        let mut library =
            Self { needed: needed.to_owned(), exports: Vec::new(), by_name: HashMap::new(), imports: HashSet::new() };
        match Class::of(found) {
            Class::Elf32 => library.read::<Elf32>(bytes),
            Class::Elf64 => library.read::<Elf64>(bytes),
        }
        .map_err(|why| LinkError::malformed(needed, why))?;
        Ok(library)
    }

    fn read<Elf: FileHeader<Endian = LE>>(&mut self, bytes: &[u8]) -> object::Result<()> {
        let sections = Elf::parse(bytes)?.sections(LE, bytes)?;
        let symbols = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
        let versions = sections.versions(LE, bytes)?.unwrap_or_default();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.st_bind() != elf::STB_LOCAL) {
            let name = text(symbols.symbol_name(LE, symbol)?);
            if symbol.is_undefined(LE) {
                self.imports.insert(name);
                continue;
            }
            let versym = versions.version_index(LE, SymbolIndex(index));
            let version = versions.version(versym.index())?.filter(|version| version.name().len() <= LONGEST_VERSION);
            let version = version.map(|version| (text(version.name()), version.hash()));
            let key = match &version {
                Some((version, _)) if versym.is_hidden() => format!("{name}@{version}"),
                _ => name.clone(),
            };
            self.by_name.entry(key).or_insert(self.exports.len());
            let (address, size) = (symbol.st_value(LE).into(), symbol.st_size(LE).into());
            self.exports.push(Export { name, address, version, size, kind: symbol.st_type() });
        }
        Ok(())
    }

    /// Finds `name` in its default version, or `name@version`.
    pub(super) fn export(&self, name: &str) -> Option<&Export> {
        let find = |key| self.by_name.get(key).map(|&index| &self.exports[index]);
        find(name).or_else(|| {
            let (name, version) = name.split_once('@')?;
            find(name).filter(|export| export.version.as_ref().is_some_and(|(own, _)| own == version))
        })
    }

    /// Whether a definition of `name` in the executable would matter to this library.
    pub(super) fn mentions(&self, name: &str) -> bool {
        self.imports.contains(name) || self.by_name.contains_key(name)
    }
}
