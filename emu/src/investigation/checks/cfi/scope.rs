//! Which code the check looks at.

use std::{collections::BTreeMap, ops::Range};

use trapbox_machine::memory::Label;
use trapbox_unwind::CodeAddress;

use crate::ground::symbols::Target;

/// Stands for every module, the system's too.
const ALL: &str = "all";

pub(super) struct Scope {
    /// Empty for all code but the system's.
    names: Vec<String>,
    /// Those of the names that a module has answered to.
    met: Vec<String>,
    /// Of one address space, by start: the end, and whether the code there is checked.
    regions: BTreeMap<u64, (u64, bool)>,
    /// The unchecked region that was asked about last.
    recent: Range<u64>,
}

impl Scope {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, met: Vec::new(), regions: BTreeMap::new(), recent: 0..0 }
    }

    /// For when other code may be at the same addresses.
    pub fn forget(&mut self) {
        (self.regions, self.recent) = Default::default();
    }

    /// Quick, and `false` where nothing is known yet.
    pub fn surely_excludes(&mut self, pc: u64) -> bool {
        if !self.recent.contains(&pc) {
            let Some((region, false)) = self.known(pc) else { return false };
            self.recent = region;
        }
        true
    }

    pub fn includes(&mut self, target: &Target<'_>, pc: u64) -> bool {
        let (region, is_checked) = self.known(pc).unwrap_or_else(|| self.classify(target, pc));
        self.regions.insert(region.start, (region.end, is_checked));
        is_checked
    }

    /// The names that no executed code had, which are probably misspelt.
    pub fn unmet(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !self.met.contains(name))
    }

    fn known(&self, pc: u64) -> Option<(Range<u64>, bool)> {
        let (&start, &(end, is_checked)) = self.regions.range(..=pc).next_back()?;
        (pc < end).then_some((start..end, is_checked))
    }

    fn classify(&mut self, target: &Target<'_>, pc: u64) -> (Range<u64>, bool) {
        let alone = pc..pc.saturating_add(1);
        let Some(mapping) = target.memory.mapping(target.space, pc) else { return (alone, false) };
        if target.is_host_page(pc) {
            return (mapping.range(), false);
        }
        let frame = target.frames_at(CodeAddress::Instruction(pc)).pop().unwrap_or_default();
        if !self.names.is_empty() {
            let module = frame.module.unwrap_or_default();
            let fits = |name: &&String| {
                *name == ALL || module.strip_prefix(*name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let fitting: Vec<_> = self.names.iter().filter(fits).cloned().collect();
            self.met.retain(|name| !fitting.contains(name));
            self.met.extend_from_slice(&fitting);
            return (mapping.range(), !fitting.is_empty());
        }
        if !matches!(&mapping.label, Label::File(file) if !crate::ground::symbols::is_system_file(&file.path)) {
            return (mapping.range(), !frame.system);
        }
        // A static program holds the system's functions too.
        let function = target.binary_at(pc).and_then(|(binary, bias)| {
            let symbol = binary.symbol_at(pc.wrapping_sub(bias))?;
            let start = symbol.address.wrapping_add(bias);
            Some(start..start.saturating_add(symbol.size)).filter(|function| function.contains(&pc))
        });
        (function.unwrap_or(alone), !frame.system)
    }
}
