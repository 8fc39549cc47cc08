//! Where functions start and end: from symbols, and in stripped files from unwind tables.

use std::{collections::HashMap, ops::Range};

use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use trapbox_loader::{Binding, FileKind, Image, SymbolKind};
use trapbox_machine::Mode;

pub(super) struct Function {
    /// Always zero but in an object, whose sections all start at address zero.
    pub section: usize,
    pub addresses: Range<u64>,
    pub name: Option<String>,
    pub mode: Option<Mode>,
    pub is_exported: bool,
}

/// In the order of their addresses, one for each start.
pub(super) struct Functions {
    pub all: Vec<Function>,
}

pub(super) fn section_key(image: &Image, index: usize) -> usize {
    if image.kind() == FileKind::Object { index } else { 0 }
}

impl Functions {
    pub fn of(image: &Image) -> Self {
        let is_in_code = |index: usize| image.sections().get(index).is_some_and(|section| section.is_code);
        let symbols = image.symbols().iter().filter(|symbol| is_in_code(symbol.section));
        let mut symbols: Vec<_> = symbols
            .filter(|symbol| {
                symbol.kind != SymbolKind::Data
                    && (symbol.kind != SymbolKind::Label || symbol.binding != Binding::Local)
            })
            .collect();
        // Of several names for one address, the first wins.
        symbols.sort_by_key(|symbol| (symbol.size == 0, symbol.name.starts_with('_'), symbol.binding));
        let named = symbols.into_iter().map(|symbol| Function {
            section: section_key(image, symbol.section),
            addresses: symbol.address..if symbol.size == 0 {
                u64::MAX
            } else {
                symbol.address.saturating_add(symbol.size)
            },
            mode: (symbol.kind != SymbolKind::Label).then_some(symbol.mode),
            is_exported: symbol.binding != Binding::Local,
            name: Some(symbol.name.into_owned()),
        });
        let mut functions = Self::sorted(named.collect());
        let unnamed: Vec<_> =
            unwind_ranges(image).into_iter().filter(|range| functions.holding(0, range.start).is_none()).collect();
        let anonymous = |addresses| Function { section: 0, addresses, name: None, mode: None, is_exported: false };
        functions.all.extend(unnamed.into_iter().map(anonymous));
        Self::sorted(functions.all)
    }

    fn sorted(mut all: Vec<Function>) -> Self {
        all.sort_by_key(|function| (function.section, function.addresses.start));
        all.dedup_by_key(|function| (function.section, function.addresses.start));
        Self { all }
    }

    /// How many functions start at or before this place.
    fn count_up_to(&self, section: usize, address: u64) -> usize {
        self.all.partition_point(|function| (function.section, function.addresses.start) <= (section, address))
    }

    pub fn holding(&self, section: usize, address: u64) -> Option<usize> {
        let index = self.count_up_to(section, address).checked_sub(1)?;
        (self.all[index].section == section && self.all[index].addresses.contains(&address)).then_some(index)
    }

    pub fn next_start(&self, section: usize, address: u64) -> Option<u64> {
        let next = self.all.get(self.count_up_to(section, address))?;
        (next.section == section).then_some(next.addresses.start)
    }
}

fn unwind_ranges(image: &Image) -> Vec<Range<u64>> {
    let (Ok(Some((address, bytes))), false) = (image.eh_frame(), image.kind() == FileKind::Object) else {
        return Vec::new();
    };
    let (mut frames, bases) = (EhFrame::from(bytes), BaseAddresses::default().set_eh_frame(address));
    frames.set_address_size(image.arch().word_size() as u8);
    let (mut entries, mut ranges, mut cies) = (frames.entries(&bases), Vec::new(), HashMap::new());
    while let Ok(Some(entry)) = entries.next() {
        // A signal frame's entry starts a byte early.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(|frames, bases, at| {
                cies.entry(at.0).or_insert_with(|| frames.cie_from_offset(bases, at)).clone()
            })
            && !fde.is_signal_trampoline()
        {
            ranges.push(fde.initial_address()..fde.end_address());
        }
    }
    ranges
}
