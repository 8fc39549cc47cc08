//! Decides which objects and sections take part, and what each name means.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use object::elf;
use trapbox_machine::Arch;

use super::{
    Export, File, Library, LinkError, Options, arch,
    archive::{Archive, is_archive},
    howto::Operand,
    layout::Marker,
    object::{Binding, Home, Object, Relocation, Section, Symbol},
};

/// How many undefined symbols an error names.
const MOST_UNDEFINED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SectionId {
    pub object: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId {
    pub object: usize,
    pub index: usize,
}

/// The section of the linker's own object, which comes first: the entry point, then the stubs.
pub const STUBS: SectionId = SectionId { object: 0, index: 0 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Definition<'a> {
    Symbol(SymbolId),
    Import(usize),
    Marker(Marker<'a>),
    /// A weak symbol that nothing defines, or no symbol at all.
    Null,
}

pub struct Import<'a> {
    /// An index into [`Program::needed`].
    pub library: usize,
    pub export: &'a Export,
}

pub struct Program<'a> {
    pub arch: Arch,
    pub objects: Vec<Object<'a>>,
    pub imports: Vec<Import<'a>>,
    pub needed: Vec<&'a Library>,
    pub interpreter: Option<&'a str>,
    globals: HashMap<&'a str, Definition<'a>>,
    groups: HashSet<&'a str>,
    /// The first strong and the first weak use of each global name, in the order met.
    uses: Vec<Use<'a>>,
    used: HashSet<(&'a str, bool)>,
}

#[derive(Clone, Copy)]
struct Use<'a> {
    name: &'a str,
    weak: bool,
    /// `None` for a root.
    at: Option<(SectionId, Relocation)>,
}

impl<'a> Program<'a> {
    pub fn resolve(files: &'a [File], options: &Options<'a>) -> Result<Self, LinkError> {
        let arch = options.arch;
        let mut program = Self {
            arch,
            objects: Vec::new(),
            imports: Vec::new(),
            needed: options.libraries.iter().collect(),
            interpreter: None,
            globals: HashMap::new(),
            groups: HashSet::new(),
            uses: options.roots.iter().map(|&name| Use { name, weak: false, at: None }).collect(),
            used: HashSet::new(),
        };
        program.add(stub_object(options))?;
        let whole_archives = options.roots.is_empty() && files.iter().all(|file| is_archive(&file.bytes));
        let mut archives = Vec::new();
        for file in files {
            if !is_archive(&file.bytes) {
                program.add(Object::parse(file.name.clone(), &file.bytes, arch)?)?;
            } else if whole_archives {
                Archive::parse(file)?.take_all(arch)?.into_iter().try_for_each(|object| program.add(object))?;
            } else {
                archives.push(Archive::parse(file)?.indexed(arch)?);
            }
        }
        program.pull_members(&mut archives)?;
        program.bind(options.libraries);
        if program.open_uses().next().is_some() || program.why_dynamic().is_some() {
            program.add_system(archives, options)?;
        }
        Ok(program)
    }

    fn add_system(&mut self, mut archives: Vec<Archive<'a>>, options: &Options<'a>) -> Result<(), LinkError> {
        let system = (options.system)();
        for file in &system.archives {
            archives.push(Archive::parse(file)?.indexed(self.arch)?);
        }
        self.pull_members(&mut archives)?;
        self.bind(options.libraries);
        self.bind(&system.libraries);
        let describe = |(section, relocation): (SectionId, Relocation)| {
            self.objects[section.object].describe(section.index, &relocation, self.arch)
        };
        let mut undefined = self.open_uses().filter(|it| !it.weak).filter_map(|it| it.at);
        let references: Vec<_> = undefined.by_ref().take(MOST_UNDEFINED).map(describe).collect();
        let more = undefined.count();
        if !references.is_empty() {
            return Err(LinkError::Undefined { references, more, searched_libc: !system.libraries.is_empty() });
        }
        if let Some(why) = self.why_dynamic() {
            self.interpreter = Some(system.interpreter.as_deref().ok_or(LinkError::NoLoader(why))?);
            if let Some(libc) = system.libraries.first() {
                self.need(libc);
            }
        }
        Ok(())
    }

    fn why_dynamic(&self) -> Option<String> {
        if let Some(library) = self.needed.first() {
            return Some(library.needed.clone());
        }
        self.objects.iter().find_map(|object| {
            if object.sections.iter().any(|section| section.kept && section.flags.contains(elf::SHF_TLS)) {
                return Some(format!("the thread-local storage of {}", object.name));
            }
            let ifunc = object.symbols.iter().find(|symbol| symbol.kind == elf::STT_GNU_IFUNC)?;
            Some(format!("the ifunc `{}`", ifunc.name.escape_debug()))
        })
    }

    fn open_uses(&self) -> impl Iterator<Item = &Use<'a>> {
        // A root may be a static function, which no search would find.
        let is_static = |name| {
            self.objects
                .iter()
                .flat_map(|object| &object.symbols)
                .any(|it| it.name == name && it.home != Home::Undefined)
        };
        self.uses
            .iter()
            .filter(move |it| !self.globals.contains_key(it.name) && (it.at.is_some() || !is_static(it.name)))
    }

    fn pull_members(&mut self, archives: &mut [Archive<'a>]) -> Result<(), LinkError> {
        let mut next = 0;
        while let Some(&Use { name, weak, .. }) = self.uses.get(next) {
            next += 1;
            let is_common =
                matches!(self.global(name), Definition::Symbol(id) if self.symbol(id).binding == Binding::Common);
            let is_open = !weak && !self.globals.contains_key(name);
            let mut useful = archives.iter_mut().filter(|it| is_open || is_common && it.initialises(name, self.arch));
            if let Some(member) = useful.find_map(|archive| archive.take(name, self.arch)) {
                self.add(member?)?;
            }
        }
        Ok(())
    }

    /// Gives the names that are still open to markers and libraries. A weak use alone loads no library but libc.
    fn bind(&mut self, libraries: &'a [Library]) {
        let mut open: Vec<Use> = self.open_uses().copied().collect();
        open.sort_by_key(|it| it.weak);
        let sections: HashSet<&str> = self.sections().map(|(_, section)| section.name).collect();
        for Use { name, weak, .. } in open {
            if self.globals.contains_key(name) {
                continue;
            }
            if let Some(marker) = Marker::named(name, |section| sections.contains(section)) {
                self.globals.insert(name, Definition::Marker(marker));
                continue;
            }
            let loadable =
                |&(index, library): &(usize, &Library)| !weak || index == 0 || self.position(library).is_some();
            let found = libraries.iter().enumerate().filter(loadable).find_map(|(_, it)| Some((it, it.export(name)?)));
            if let Some((library, export)) = found {
                self.globals.insert(name, Definition::Import(self.imports.len()));
                let library = self.need(library);
                self.imports.push(Import { library, export });
            }
        }
    }

    fn position(&self, library: &Library) -> Option<usize> {
        self.needed.iter().position(|&needed| std::ptr::eq(needed, library))
    }

    fn need(&mut self, library: &'a Library) -> usize {
        self.position(library).unwrap_or_else(|| {
            self.needed.push(library);
            self.needed.len() - 1
        })
    }

    fn add(&mut self, mut object: Object<'a>) -> Result<(), LinkError> {
        for (signature, members) in &object.groups {
            if !self.groups.insert(signature) {
                members.iter().for_each(|&member| object.sections[member].kept = false);
            }
        }
        for index in 0..object.sections.len() {
            if object.sections[index].describes.is_some_and(|other| !object.sections[other].kept) {
                object.sections[index].kept = false;
            }
        }
        let number = self.objects.len();
        self.note_uses(number, &object);
        let count = object.symbols.len();
        self.objects.push(object);
        (0..count).try_for_each(|index| self.define(SymbolId { object: number, index }))
    }

    /// Only what loaded code and data refer to counts: ARM objects name a personality routine that they never call.
    fn note_uses(&mut self, number: usize, object: &Object<'a>) {
        let howto = arch::abi(self.arch).howto;
        for (index, section) in object.sections.iter().enumerate().filter(|(_, it)| it.kept && it.is_loaded()) {
            for relocation in &section.relocations {
                let Symbol { name, binding, .. } = object.symbols[relocation.symbol];
                let weak = binding == Binding::Weak;
                if binding != Binding::Local
                    && howto(relocation.kind).is_some_and(|howto| howto.operand != Operand::Nothing)
                    && self.used.insert((name, weak))
                {
                    self.uses.push(Use { name, weak, at: Some((SectionId { object: number, index }, *relocation)) });
                }
            }
        }
    }

    fn define(&mut self, id: SymbolId) -> Result<(), LinkError> {
        let new = *self.symbol(id);
        let present = match new.home {
            Home::Undefined => false,
            Home::Absolute => true,
            Home::Section(index) => self.objects[id.object].sections[index].kept,
        };
        if new.binding == Binding::Local || !present {
            return Ok(());
        }
        // `name@@version` is the default version of `name`.
        let name = new.name.split_once("@@").map_or(new.name, |(name, _)| name);
        let old_id = match self.globals.entry(name) {
            Entry::Occupied(entry) if let Definition::Symbol(old) = *entry.get() => old,
            entry => {
                entry.insert_entry(Definition::Symbol(id));
                return Ok(());
            }
        };
        let old = *self.symbol(old_id);
        if old.binding == Binding::Strong && new.binding == Binding::Strong {
            let [first, second] = [old_id, id].map(|id| self.objects[id.object].name.clone());
            return Err(LinkError::Duplicate { symbol: name.to_owned(), first, second });
        }
        let rank = |symbol: Symbol| (symbol.binding, if symbol.binding == Binding::Common { symbol.size } else { 0 });
        let (winner, loser) = if rank(new) > rank(old) { (id, old_id) } else { (old_id, id) };
        self.globals.insert(name, Definition::Symbol(winner));
        if let Some(room) = self.common_room(loser) {
            room.kept = false;
            let alignment = room.alignment;
            self.common_room(winner).into_iter().for_each(|room| room.alignment = room.alignment.max(alignment));
        }
        Ok(())
    }

    fn common_room(&mut self, id: SymbolId) -> Option<&mut Section<'a>> {
        match *self.symbol(id) {
            Symbol { binding: Binding::Common, home: Home::Section(index), .. } => {
                Some(&mut self.objects[id.object].sections[index])
            }
            _ => None,
        }
    }

    pub fn symbol(&self, id: SymbolId) -> &Symbol<'a> {
        &self.objects[id.object].symbols[id.index]
    }

    pub fn section(&self, id: SectionId) -> &Section<'a> {
        &self.objects[id.object].sections[id.index]
    }

    /// Whether only the dynamic loader can find it: it is in a library, or an ifunc.
    pub fn is_left_to_loader(&self, target: Definition<'a>) -> bool {
        match target {
            Definition::Symbol(id) => self.symbol(id).kind == elf::STT_GNU_IFUNC,
            Definition::Import(_) => true,
            Definition::Marker(_) | Definition::Null => false,
        }
    }

    /// `None` for what is in no section or library.
    pub fn is_thread_local(&self, target: Definition<'a>) -> Option<bool> {
        match target {
            Definition::Symbol(id) if let Home::Section(index) = self.symbol(id).home => {
                Some(self.objects[id.object].sections[index].flags.contains(elf::SHF_TLS))
            }
            Definition::Import(index) => Some(self.imports[index].export.kind == elf::STT_TLS),
            _ => None,
        }
    }

    /// The sections that take part.
    pub fn sections(&self) -> impl Iterator<Item = (SectionId, &Section<'a>)> {
        self.objects.iter().enumerate().flat_map(|(object, it)| {
            let kept = it.sections.iter().enumerate().filter(|(_, section)| section.kept);
            kept.map(move |(index, section)| (SectionId { object, index }, section))
        })
    }

    /// The symbols that stand for themselves: local ones, and the definitions that won.
    pub fn definitions(&self) -> impl Iterator<Item = (SymbolId, &Symbol<'a>)> {
        let all = self.objects.iter().enumerate().flat_map(|(object, it)| {
            it.symbols.iter().enumerate().map(move |(index, symbol)| (SymbolId { object, index }, symbol))
        });
        all.filter(|&(id, _)| self.definition(id) == Definition::Symbol(id))
    }

    pub fn definition(&self, id: SymbolId) -> Definition<'a> {
        match self.symbol(id) {
            Symbol { binding: Binding::Local, home: Home::Undefined, .. } => Definition::Null,
            Symbol { binding: Binding::Local, .. } => Definition::Symbol(id),
            Symbol { name, .. } => self.global(name.split_once("@@").map_or(name, |(name, _)| name)),
        }
    }

    pub fn global(&self, name: &str) -> Definition<'a> {
        self.globals.get(name).copied().unwrap_or(Definition::Null)
    }
}

fn stub_object<'a>(options: &Options<'a>) -> Object<'a> {
    let code = arch::abi(options.arch).stub;
    let (data, size) = (code.repeat(options.stubs.len() + 1), code.len() as u64);
    let section = Section {
        name: ".stubs",
        kind: elf::SHT_PROGBITS,
        flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        alignment: 16,
        size: data.len() as u64,
        data: data.into(),
        kept: true,
        ..Section::default()
    };
    let symbols = (1..).zip(options.stubs).map(|(position, name)| Symbol {
        name,
        home: Home::Section(STUBS.index),
        value: position * size,
        size,
        kind: elf::STT_FUNC,
        binding: Binding::Weak,
        hidden: false,
    });
    Object { name: "the stubs".to_owned(), sections: vec![section], symbols: symbols.collect(), groups: Vec::new() }
}
