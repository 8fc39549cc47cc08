//! What the linker adds on demand: GOT entries, veneers, and copies of libraries' variables.

use std::{collections::HashMap, hash::Hash};

use super::{
    LinkError, SIZE_LIMIT, dynamic,
    howto::SlotKind,
    relocate::{Linker, Problem},
    resolve::Definition,
    role::Role,
    unwind, write,
};
use crate::encode;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot<'a> {
    pub kind: SlotKind,
    pub target: Definition<'a>,
    pub addend: i64,
}

/// Gives each key an offset that it keeps for good.
pub struct Table<K> {
    pub entries: Vec<(K, u64)>,
    offsets: HashMap<K, u64>,
    size: u64,
}

impl<K: Copy + Eq + Hash> Table<K> {
    fn new() -> Self {
        Self { entries: Vec::new(), offsets: HashMap::new(), size: 0 }
    }

    pub fn get(&self, key: &K) -> Option<u64> {
        self.offsets.get(key).copied()
    }

    fn reserve(&mut self, key: K, size: u64) -> u64 {
        *self.offsets.entry(key).or_insert_with(|| {
            self.entries.push((key, self.size));
            self.size += size;
            self.size - size
        })
    }
}

/// A relocation that is left to the dynamic loader.
pub struct ForLoader {
    pub address: u64,
    pub kind: u32,
    pub import: Option<usize>,
    pub addend: u64,
}

pub struct Tables<'a> {
    /// By region.
    slots: Vec<Table<Slot<'a>>>,
    pub veneers: Vec<Table<Slot<'a>>>,
    /// By library and address there, so that aliases share a copy.
    pub copies: Table<(usize, u64)>,
    pub known_by_veneer: HashMap<Definition<'a>, u64>,
    pub for_loader: Vec<ForLoader>,
}

impl Tables<'_> {
    pub fn new(regions: usize) -> Self {
        let each = || (0..regions).map(|_| Table::new()).collect();
        let (known_by_veneer, for_loader) = (HashMap::new(), Vec::new());
        Self { slots: each(), veneers: each(), copies: Table::new(), known_by_veneer, for_loader }
    }

    /// Returns the addend, which REL wants in the place.
    pub fn ask_loader(&mut self, address: u64, kind: u32, import: Option<usize>, addend: u64) -> u64 {
        self.for_loader.push(ForLoader { address, kind, import, addend });
        addend
    }
}

impl<'a> Linker<'_, 'a> {
    /// The address of a GOT entry.
    pub fn slot(&mut self, region: usize, slot: Slot<'a>) -> Result<u64, Problem> {
        if let Definition::Symbol(id) = slot.target {
            self.symbol_address(id)?;
        }
        let size = slot.words() * self.program.arch.word_size();
        Ok(self.layout.start(region, Role::Got) + self.tables.slots[region].reserve(slot, size as u64))
    }

    /// The start of a veneer that leads to `target + addend`.
    pub fn veneer(&mut self, region: usize, target: Definition<'a>, addend: i64) -> Result<u64, Problem> {
        let slot = Slot { kind: SlotKind::Destination, target, addend };
        self.slot(region, slot)?;
        let offset = self.tables.veneers[region].reserve(slot, self.abi.veneer.code.len() as u64);
        Ok(self.layout.start(region, Role::Veneers) + offset)
    }

    pub fn copy(&mut self, import: usize) -> Result<u64, Problem> {
        let import = &self.program.imports[import];
        if import.export.size > SIZE_LIMIT {
            return Err("needs a copy of a variable that is too large".into());
        }
        let size = import.export.size.max(1).next_multiple_of(64);
        Ok(self.layout.start(0, Role::Copies)
            + self.tables.copies.reserve((import.library, import.export.address), size))
    }

    /// Fills the linker's own sections, and sets their sizes.
    pub fn write_tables(&mut self) -> Result<(), LinkError> {
        let mut result = Ok(());
        // The main region comes last, since the others may add to it.
        for region in (0..self.tables.slots.len()).rev() {
            let got = self.got(region);
            self.set(region, Role::Got, got);
            let (veneers, reached) = self.veneers(region);
            self.set(region, Role::Veneers, veneers);
            if !reached {
                result = Err(LinkError::Layout("the code is too large for its veneers to reach the GOT".to_owned()));
            }
        }
        if let Some(index) = self.layout.index(0, Role::Copies) {
            self.layout.outputs[index].size = self.tables.copies.size;
        }
        self.set(0, Role::Headers, vec![0; write::room_for_headers(self)]);
        self.set(0, Role::EhFrameHeader, unwind::frame_header(&self.layout));
        for (role, data) in dynamic::sections(self) {
            self.set(0, role, data);
        }
        result
    }

    fn set(&mut self, region: usize, role: Role, data: Vec<u8>) {
        if let Some(index) = self.layout.index(region, role) {
            (self.layout.outputs[index].size, self.layout.outputs[index].data) = (data.len() as u64, data);
        }
    }

    fn got(&mut self, region: usize) -> Vec<u8> {
        let mut got = Vec::new();
        let mut next = 0;
        while let Some(&(slot, offset)) = self.tables.slots[region].entries.get(next) {
            let words = self.slot_contents(slot, self.layout.start(region, Role::Got) + offset).unwrap_or_default();
            got.extend(&words[..slot.words()]);
            next += 1;
        }
        encode::words(self.program.arch, got)
    }

    fn slot_contents(&mut self, slot: Slot<'a>, at: u64) -> Result<[u64; 2], Problem> {
        /// The executable is always the first module with thread-local storage.
        const OWN_MODULE: u64 = 1;
        let (types, addend) = (&self.abi.dynamic, slot.addend as u64);
        if let Definition::Import(import) = slot.target {
            let second = at + self.program.arch.word_size() as u64;
            let mut ask = |address, kind, addend| self.tables.ask_loader(address, kind, Some(import), addend);
            return Ok(match slot.kind {
                SlotKind::Address => [ask(at, types.address, addend), 0],
                SlotKind::Destination => [ask(at, types.destination, addend), 0],
                SlotKind::ThreadOffset => [ask(at, types.thread_offset, addend), 0],
                SlotKind::Descriptor => [ask(at, types.descriptor, addend), 0],
                SlotKind::ModuleAndOffset | SlotKind::Module => {
                    [ask(at, types.module, 0), ask(second, types.block_offset, addend)]
                }
            });
        }
        let in_block = |linker: &Self| Ok::<_, Problem>(linker.block_offset(slot.target)?.wrapping_add(addend));
        Ok(match (slot.kind, slot.target) {
            (SlotKind::Destination, Definition::Symbol(id)) if self.program.is_left_to_loader(slot.target) => {
                let resolver = self.symbol_address(id)?;
                [self.tables.ask_loader(at, types.indirect, None, resolver), 0]
            }
            (SlotKind::Address | SlotKind::Destination, target) => [self.address(target)?.wrapping_add(addend), 0],
            (SlotKind::ThreadOffset, target) => [self.thread_offset(target)?.wrapping_add(addend), 0],
            (SlotKind::ModuleAndOffset, _) => [OWN_MODULE, in_block(self)?.wrapping_sub(self.abi.block_bias)],
            (SlotKind::Module, _) => [OWN_MODULE, 0],
            (SlotKind::Descriptor, _) => {
                let offset = in_block(self)?;
                [self.tables.ask_loader(at, types.descriptor, None, offset), 0]
            }
        })
    }

    /// The code, and whether all of it reaches the GOT.
    fn veneers(&self, region: usize) -> (Vec<u8>, bool) {
        let (mut code, mut reached) = (Vec::new(), true);
        let (start, got) = (self.layout.start(region, Role::Veneers), self.layout.start(region, Role::Got));
        for (slot, offset) in &self.tables.veneers[region].entries {
            let slot = got + self.tables.slots[region].get(slot).unwrap_or_default();
            code.extend_from_slice(self.abi.veneer.code);
            for &(within, kind, addend) in self.abi.veneer.references {
                let at = *offset as usize + within;
                reached &= (self.abi.howto)(kind).is_some_and(|howto| {
                    let value = howto.base.apply(slot.wrapping_add_signed(addend), start + at as u64, got);
                    howto.field.write(&mut code[at..], value as i64).is_ok()
                });
            }
        }
        (code, reached)
    }
}

impl Slot<'_> {
    fn words(&self) -> usize {
        match self.kind {
            SlotKind::Address | SlotKind::Destination | SlotKind::ThreadOffset => 1,
            SlotKind::ModuleAndOffset | SlotKind::Module | SlotKind::Descriptor => 2,
        }
    }
}
