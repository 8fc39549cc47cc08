//! From a name to an address, preferring what the user's own files define.

use std::sync::Arc;

use trapbox_loader::{Binary, Symbol, SymbolKind, demangle};
use trapbox_machine::memory::Label;

use super::Caller;
use crate::{Arg, Error};

struct Module {
    binary: Arc<Binary>,
    bias: u64,
}

#[derive(Clone, Copy)]
struct Found {
    pointer: u64,
    kind: SymbolKind,
}

impl Module {
    fn found(&self, symbol: &Symbol<'_>) -> Found {
        Found { pointer: symbol.pointer().wrapping_add(self.bias), kind: symbol.kind }
    }

    fn functions(&self) -> impl Iterator<Item = Symbol<'_>> {
        let is_code =
            |symbol: &Symbol| matches!(symbol.kind, SymbolKind::Function | SymbolKind::Ifunc | SymbolKind::Label);
        self.binary.image().symbols().iter().filter(is_code)
    }
}

impl Caller<'_> {
    /// The user's modules in their order, or else all the others.
    fn modules(&self, own: bool) -> Result<impl Iterator<Item = Module>, Error> {
        let now = self.sandbox.now()?;
        let mut files: Vec<(Option<usize>, &[u8], u64)> = Vec::new();
        for mapping in now.memory.mappings(now.space) {
            if let Label::File(file) = &mapping.label
                && files.last().is_none_or(|last| last.1 != file.path)
            {
                files.push((
                    self.calls().modules.iter().position(|path| *path == file.path),
                    &file.path,
                    mapping.start,
                ));
            }
        }
        files.retain(|(rank, ..)| rank.is_some() == own);
        files.sort_by_key(|&(rank, ..)| rank);
        let target = now.target();
        Ok(files
            .into_iter()
            .filter_map(move |(.., start)| target.binary_at(start))
            .map(|(binary, bias)| Module { binary, bias }))
    }

    fn find(&self, name: &str, own: bool) -> Result<Option<Found>, Error> {
        Ok(self.modules(own)?.find_map(|module| module.binary.symbol_named(name).map(|symbol| module.found(&symbol))))
    }

    /// A stub, or else a symbol of any module.
    pub(super) fn lookup(&mut self, name: &str) -> Result<Option<u64>, Error> {
        if let Some(stub) = self.calls().stubs.values().find(|stub| &*stub.name == name) {
            return Ok(Some(stub.pointer));
        }
        let found = match self.find(name, true)? {
            None => self.find_demangled(name)?.map_or_else(|| self.find(name, false), |found| Ok(Some(found)))?,
            found => found,
        };
        found.map(|found| self.resolve(found, name)).transpose()
    }

    pub(super) fn address_of(&mut self, name: &str) -> Result<u64, Error> {
        match self.lookup(name)? {
            Some(address) => Ok(address),
            None => Err(Error::invalid(format!("there is no symbol or stub {name:?}{}", self.suggestion(name)?))),
        }
    }

    /// `ns::f(int)`, or `ns::f` where that isn't overloaded.
    fn find_demangled(&self, name: &str) -> Result<Option<Found>, Error> {
        let mut matches: Vec<(String, Found)> = Vec::new();
        for module in self.modules(true)? {
            for symbol in module.functions() {
                let (plain, found) = (demangle(&symbol.name), module.found(&symbol));
                let is_match = plain.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('));
                if is_match && !plain.contains(" [clone ") && matches.iter().all(|(_, it)| it.pointer != found.pointer)
                {
                    matches.push((plain.into_owned(), found));
                }
            }
        }
        if matches.len() > 1 {
            let names: Vec<_> = matches.iter().take(8).map(|(name, _)| format!("{name:?}")).collect();
            return Err(Error::invalid(format!("{name:?} is ambiguous: say {}", names.join(" or "))));
        }
        Ok(matches.pop().map(|(_, found)| found))
    }

    fn suggestion(&self, name: &str) -> Result<String, Error> {
        let mut names: Vec<String> = self.calls().stubs.values().map(|stub| stub.name.to_string()).collect();
        for module in self.modules(true)? {
            names.extend(
                module.functions().filter(|it| !it.name.ends_with("@plt")).map(|it| demangle(&it.name).into_owned()),
            );
        }
        let nearest = names.iter().min_by_key(|known| strsim::damerau_levenshtein(known, name));
        Ok(nearest.map_or_else(
            || format!(": define it with --stub {}", name.escape_debug()),
            |it| format!("; the nearest is {it:?}"),
        ))
    }

    /// The functions that a stub of this name replaces: all in the user's modules, static ones too, or else one in
    /// a library.
    pub(super) fn functions_named(&mut self, name: &str) -> Result<Vec<u64>, Error> {
        let mut all = Vec::new();
        for module in self.modules(true)? {
            all.extend(module.functions().filter(|symbol| symbol.name == name).map(|symbol| module.found(&symbol)));
        }
        if all.is_empty() {
            all.extend(self.find(name, false)?);
        }
        all.into_iter().map(|found| self.resolve(found, name)).collect()
    }

    fn resolve(&mut self, found: Found, name: &str) -> Result<u64, Error> {
        match found.kind {
            SymbolKind::Ifunc => self.run_resolver(found.pointer, name),
            SymbolKind::ThreadLocal => {
                Err(Error::invalid(format!("{name:?} is thread-local, so it has no one address")))
            }
            _ => Ok(found.pointer),
        }
    }

    fn run_resolver(&mut self, resolver: u64, name: &str) -> Result<u64, Error> {
        // Resolvers get the first word of HWCAP, and take a null pointer for the lack of anything more.
        let args = [self.sandbox.scene().cpu.hwcap()[0], 0, 0].map(Arg::from);
        let function = self.call_aside(resolver, &args)?;
        function.ok_or_else(|| {
            Error::invalid(format!("the resolver of the ifunc {name:?} ended with: {}", self.sandbox.outcome()))
        })
    }
}
