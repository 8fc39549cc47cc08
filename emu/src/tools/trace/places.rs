//! Between names and addresses, in a guest whose libraries come and go.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    rc::Rc,
};

use serde::Serialize;
use trapbox_linux::ThreadId;
use trapbox_loader::{Binary, Symbol, SymbolKind, demangle};
use trapbox_machine::memory::{Label, Mapping};

use crate::{
    Frame,
    report::{Address, printable},
    runner::{Needs, Now, code_map::code_mappings},
};

const MOST_CACHED: usize = 1 << 16;

/// Where a function that the thread has just entered will return to, and the stack pointer then.
pub(super) fn return_site(now: &Now<'_>) -> (u64, u64) {
    let (sp, word) = (now.registers.sp(now.arch), now.arch.word_size());
    match now.arch.convention().link {
        Some(link) => (now.arch.code_address(now.registers.gpr[usize::from(link)]), sp),
        None => (now.memory.peek_number(now.space, sp, word).unwrap_or(0), sp.wrapping_add(word as u64)),
    }
}

pub(super) fn result(now: &Now<'_>) -> u64 {
    now.registers.gpr[usize::from(now.arch.convention().results[0])]
}

/// An address of code, in words.
#[derive(Serialize)]
pub(super) struct Location {
    function: Option<String>,
    pub module: Option<String>,
    /// From the start of the function where that has a name, and else in the module.
    offset: Address,
    #[serde(skip)]
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Entry,
    /// In a procedure linkage table or the dynamic loader's resolver, on the way to the function that was meant.
    Linkage,
    Other,
}

impl Location {
    fn of(now: &Now<'_>, address: u64) -> Self {
        let Frame { function, module, offset, .. } = now.target().frame_at(address);
        let offset = offset.unwrap_or(Address(address));
        let Some((binary, bias)) = now.target().binary_at(address) else {
            return Self {
                offset: if function.is_some() { Address(0) } else { offset },
                function,
                module,
                role: Role::Other,
            };
        };
        let address = address.wrapping_sub(bias);
        let mut sections = binary.image().sections().iter();
        let section = sections.find(|it| it.is_code && address.wrapping_sub(it.address) < it.size);
        let is_linkage = section.is_some_and(|it| it.name().starts_with(".plt") || it.name() == ".iplt");
        let is_loader = module.as_ref().is_some_and(|name| name.starts_with("ld-"));
        let is_resolver = |symbol: &Symbol<'_>| symbol.name.starts_with("_dl_runtime_resolve");
        let Some(symbol) = binary.symbol_at(address).filter(|symbol| !is_linkage && !is_resolver(symbol)) else {
            // A stripped loader doesn't tell its resolver from its other functions.
            let role = if is_linkage || is_loader { Role::Linkage } else { Role::Other };
            return Self { function: None, module, offset, role };
        };
        let is_entry =
            symbol.address == address && symbol.kind == SymbolKind::Function && !symbol.name.contains(".cold");
        let (function, offset) = (Some(demangle(&symbol.name).into_owned()), address.wrapping_sub(symbol.address));
        Self { function, module, offset: Address(offset), role: if is_entry { Role::Entry } else { Role::Other } }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.function, &self.module) {
            (Some(function), _) if self.offset.0 == 0 => out.write_str(&printable(function)),
            (Some(name), _) | (None, Some(name)) => write!(out, "{}+{}", printable(name), self.offset),
            (None, None) => write!(out, "{}", self.offset),
        }
    }
}

/// A cache, to be emptied when mappings change.
#[derive(Default)]
pub(super) struct Locations(HashMap<u64, Rc<Location>>);

impl Locations {
    pub fn at(&mut self, now: &Now<'_>, address: u64) -> Rc<Location> {
        if self.0.len() == MOST_CACHED {
            self.0.clear();
        }
        Rc::clone(self.0.entry(address).or_insert_with(|| Rc::new(Location::of(now, address))))
    }

    pub fn known_role(&self, address: u64) -> Option<Role> {
        self.0.get(&address).map(|location| location.role)
    }
}

/// Device and inode.
type FileId = (u64, u64);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Definition {
    /// Which of the names.
    name: usize,
    /// It picks the function for this CPU, and is not that function.
    is_resolver: bool,
}

/// The entries of the functions that have certain names, in whichever modules are mapped.
pub(super) struct Functions {
    names: Vec<String>,
    /// By their addresses in the file.
    in_files: HashMap<FileId, BTreeMap<u64, Definition>>,
    mapped: BTreeMap<u64, Definition>,
    /// The threads that are in a resolver, with its return address and its name.
    resolving: HashMap<ThreadId, (u64, usize)>,
}

impl Functions {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, in_files: HashMap::new(), mapped: BTreeMap::new(), resolving: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn refresh(&mut self, now: &Now<'_>) {
        self.mapped.clear();
        for mapping in code_mappings(now).filter(|_| !self.names.is_empty()) {
            let Some((file, (binary, bias))) = file_id(mapping).zip(now.target().binary_at(mapping.start)) else {
                continue;
            };
            let found = self.in_files.entry(file).or_insert_with(|| definitions(&binary, &self.names));
            let placed = found.iter().map(|(address, definition)| (address.wrapping_add(bias), *definition));
            self.mapped.extend(placed.filter(|(address, _)| mapping.range().contains(address)));
        }
    }

    pub fn prepare(&self, now: &Now<'_>, needs: &mut Needs) {
        needs.breakpoints.extend(self.mapped.keys().chain(self.resolving.get(&now.thread).map(|(back, _)| back)));
    }

    /// At a breakpoint: the name of the function that the thread is about to enter.
    pub fn entered(&mut self, now: &Now<'_>) -> Option<&str> {
        let pc = now.registers.pc;
        if let Some(&(_, name)) = self.resolving.get(&now.thread).filter(|(back, _)| *back == pc) {
            self.resolving.remove(&now.thread);
            self.learn(now, now.arch.code_address(result(now)), name);
        }
        let definition = self.mapped.get(&pc)?;
        if definition.is_resolver {
            self.resolving.insert(now.thread, (return_site(now).0, definition.name));
            return None;
        }
        Some(&self.names[definition.name])
    }

    /// A resolver has picked the function at `address`.
    fn learn(&mut self, now: &Now<'_>, address: u64, name: usize) {
        let file = now.memory.mapping(now.space, address).and_then(file_id);
        if let Some((file, (_, bias))) = file.zip(now.target().binary_at(address)) {
            let definition = Definition { name, is_resolver: false };
            self.in_files.entry(file).or_default().insert(address.wrapping_sub(bias), definition);
            self.mapped.insert(address, definition);
        }
    }

    /// The names that no module has had.
    pub fn unknown(&self) -> impl Iterator<Item = &String> {
        let found: BTreeSet<_> = self.in_files.values().flat_map(BTreeMap::values).map(|it| it.name).collect();
        self.names.iter().enumerate().filter(move |(index, _)| !found.contains(index)).map(|(_, name)| name)
    }
}

fn file_id(mapping: &Mapping) -> Option<FileId> {
    if let Label::File(file) = &mapping.label { Some((file.device, file.inode)) } else { None }
}

fn definitions(binary: &Binary, names: &[String]) -> BTreeMap<u64, Definition> {
    let mut found = BTreeMap::new();
    for (name, wanted) in names.iter().enumerate() {
        let own = binary.image().symbols().iter().filter(|symbol| is_called(&symbol.name, wanted));
        let is_code = |symbol: &Symbol<'_>| !matches!(symbol.kind, SymbolKind::Data | SymbolKind::ThreadLocal);
        for symbol in own.chain(binary.symbol_named(wanted)).filter(is_code) {
            found.insert(symbol.address, Definition { name, is_resolver: symbol.kind == SymbolKind::Ifunc });
        }
    }
    found
}

/// Whether a symbol is the function `wanted`, one of its overloads, or a compiler's specialised copy of it.
fn is_called(symbol: &str, wanted: &str) -> bool {
    let (base, suffix) = symbol.split_once('.').unwrap_or((symbol, ""));
    let is_whole_function = !suffix.contains("cold") && !suffix.contains("part");
    // Demangling is slow, and a mangled name spells out its last identifier.
    let identifier = wanted.split(['(', '<']).next().and_then(|path| path.rsplit([':', '~']).next()).unwrap_or(wanted);
    let is_demangled = || {
        let name = demangle(base);
        name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '<']))
    };
    symbol == wanted || is_whole_function && base.contains(identifier) && is_demangled()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_stands_for_overloads_and_copies_but_not_for_parts() {
        let symbols = ["add", "add.constprop.0", "_Z3addii", "add.cold", "add.part.0", "address", "_ZN5maths3addEv"];
        let matches = symbols.map(|symbol| super::is_called(symbol, "add"));
        assert_eq!(matches, [true, true, true, false, false, false, false]);
        assert!(super::is_called("_ZN5maths3addEv", "maths::add"));
    }
}
