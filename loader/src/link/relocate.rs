//! Applies relocations.

use std::collections::BTreeSet;

use trapbox_machine::Prot;

use super::{
    LinkError, Options,
    arch::{self, Abi},
    howto::{Base, Combine, FieldError, Howto, Operand, SlotKind},
    layout::Layout,
    object::{Home, Relocation},
    resolve::{Definition, Program, SectionId, SymbolId},
    role::Role,
    tables::{Slot, Tables},
    unwind,
};

pub struct Linker<'l, 'a> {
    pub program: &'l Program<'a>,
    pub options: &'l Options<'a>,
    pub abi: &'static Abi,
    pub layout: Layout<'a>,
    pub tables: Tables<'a>,
    pub notes: BTreeSet<String>,
}

/// One relocation, and where its section went.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    section: SectionId,
    pub relocation: Relocation,
    pub howto: &'static Howto,
    pub target: Definition<'a>,
    address: u64,
    role: Role,
    pub region: usize,
}

pub enum Problem {
    /// The symbol is in a copy of a COMDAT group that was dropped.
    Discarded,
    Overflow {
        operand: u64,
        value: i64,
    },
    Other(String),
}

impl From<&str> for Problem {
    fn from(why: &str) -> Self {
        Self::Other(why.to_owned())
    }
}

impl<'l, 'a> Linker<'l, 'a> {
    pub fn new(program: &'l Program<'a>, layout: Layout<'a>, options: &'l Options<'a>) -> Self {
        let tables = Tables::new(options.placements.len() + 1);
        Self { program, options, abi: arch::abi(program.arch), layout, tables, notes: BTreeSet::new() }
    }

    /// Relocating adds veneers and GOT entries, which moves sections, which may call for more veneers. The tables
    /// only grow, so this comes to rest, and only the errors of the last round are real.
    pub fn settle(&mut self) -> Result<(), LinkError> {
        const ROUNDS: usize = 32;
        for _ in 0..ROUNDS {
            self.layout.assign_addresses(self.options)?;
            self.notes.clear();
            self.tables.for_loader.clear();
            let relocated = self.fill(|role| role != Role::Debug);
            let sizes = |layout: &Layout| layout.outputs.iter().map(|output| output.size).collect::<Vec<_>>();
            let before = sizes(&self.layout);
            let written = self.write_tables();
            if sizes(&self.layout) == before {
                self.layout.check_overlaps(self.options.page_size)?;
                return relocated.and(written).and_then(|()| self.fill(|role| role == Role::Debug));
            }
        }
        Err(LinkError::Layout("the veneers keep moving the code out of reach".to_owned()))
    }

    /// Builds the contents of output sections. It carries on after an error, and returns the first.
    fn fill(&mut self, wanted: impl Fn(Role) -> bool) -> Result<(), LinkError> {
        let mut result = Ok(());
        for index in 0..self.layout.outputs.len() {
            let output = &self.layout.outputs[index];
            let (role, pieces) = (output.role, output.pieces.clone());
            if pieces.is_empty() || role.is_zeros() || !wanted(role) {
                continue;
            }
            let (mut data, mut failed) = (vec![0; output.size as usize], BTreeSet::new());
            for &id in &pieces {
                let section = self.program.section(id);
                let start = self.layout.place(id).map_or(0, |(_, offset)| offset as usize);
                let bytes = &mut data[start..][..section.data.len()];
                bytes.copy_from_slice(&section.data);
                for relocation in &section.relocations {
                    let Err(problem) = self.apply(id, relocation, bytes) else { continue };
                    if self.tolerate(role, id, relocation, &problem) {
                        failed.insert(start + relocation.offset as usize);
                    } else if result.is_ok() {
                        result = Err(self.explain(id, relocation, problem));
                    }
                }
            }
            match role {
                Role::EhFrame => unwind::drop_frames(&mut data, &failed),
                Role::Exidx => unwind::sort_index(&mut data, &failed, &self.layout, self.program),
                _ => {}
            }
            self.layout.outputs[index].data = data;
        }
        result
    }

    /// Tables that describe code are no reason to refuse the code itself.
    fn tolerate(&mut self, role: Role, id: SectionId, relocation: &Relocation, problem: &Problem) -> bool {
        match (problem, role) {
            (_, Role::Debug) | (Problem::Discarded, Role::EhFrame | Role::Exidx) => true,
            (Problem::Discarded, _) => {
                let name = self.program.section(id).name;
                [".gcc_except_table", ".ARM.extab", ".sframe"].iter().any(|table| name.starts_with(table))
            }
            (Problem::Overflow { .. }, Role::EhFrame | Role::Exidx) => {
                let object = &self.program.objects[id.object];
                let section = match object.symbols[relocation.symbol].home {
                    Home::Section(index) => object.sections[index].name,
                    _ => object.symbols[relocation.symbol].name,
                };
                let (table, file) = (object.sections[id.index].name, &object.name);
                self.notes
                    .insert(format!("{section} of {file} is out of the reach of {table}, and has no unwind entries"));
                true
            }
            _ => false,
        }
    }

    fn explain(&self, id: SectionId, relocation: &Relocation, problem: Problem) -> LinkError {
        let reference = Box::new(self.program.objects[id.object].describe(id.index, relocation, self.program.arch));
        let why = match (problem, self.site(id, relocation)) {
            (Problem::Overflow { operand, value }, Ok(Site { howto, address, .. })) => {
                let (what, addresses) = match howto.base {
                    Base::Zero => ("value", String::new()),
                    Base::Got | Base::GotPage => ("distance", format!(" (from the GOT to {operand:#x})")),
                    _ => ("distance", format!(" (from {address:#x} to {operand:#x})")),
                };
                let (min, max) = (howto.field.min, howto.field.max);
                return LinkError::Overflow { reference, what, value, min, max, addresses };
            }
            (Problem::Other(why), _) => why,
            _ => "refers to a section that was discarded".to_owned(),
        };
        LinkError::Relocation { reference, why }
    }

    fn site(&self, section: SectionId, relocation: &Relocation) -> Result<Site<'a>, Problem> {
        let (index, offset) = self.layout.place(section).ok_or(Problem::Discarded)?;
        let output = &self.layout.outputs[index];
        Ok(Site {
            section,
            relocation: *relocation,
            howto: (self.abi.howto)(relocation.kind).ok_or("is not supported")?,
            target: self.program.definition(SymbolId { object: section.object, index: relocation.symbol }),
            address: output.address + offset + relocation.offset,
            role: output.role,
            region: output.region,
        })
    }

    fn apply(&mut self, section: SectionId, relocation: &Relocation, bytes: &mut [u8]) -> Result<(), Problem> {
        let site = self.site(section, relocation)?;
        let place = bytes.get_mut(relocation.offset as usize..).unwrap_or_default();
        let locality = site.howto.operand.wants_thread_local().zip(self.program.is_thread_local(site.target));
        match site.howto.operand {
            Operand::Nothing => Ok(()),
            _ if site.role == Role::Debug => self.apply_to_debug(&site, place),
            _ if locality == Some((true, false)) => Err("is for thread-local storage, but the symbol is not".into()),
            _ if locality == Some((false, true)) => Err("needs an address, but the symbol is thread-local".into()),
            Operand::Branch(jump) => self.apply_branch(&site, jump, place),
            _ if let Some(stored) = self.leave_to_loader(&site) => store(&site, place, 0, stored),
            _ => {
                let operand = self.operand(&site)?;
                store(&site, place, operand, self.value(&site, site.howto.base, operand))
            }
        }
    }

    /// Debug information adds nothing to the tables. What it says of dropped code points at no address.
    fn apply_to_debug(&mut self, site: &Site<'a>, place: &mut [u8]) -> Result<(), Problem> {
        let addend = site.relocation.addend as u64;
        let operand = match (site.howto.operand, site.target) {
            (Operand::Symbol, Definition::Symbol(id)) => self.symbol_address(id).ok(),
            (Operand::BlockOffset, target) => {
                self.block_offset(target).ok().map(|it| it.wrapping_sub(self.abi.block_bias))
            }
            _ => None,
        };
        // In these two, a pair of zeros would end the list.
        let ends_at_zero = matches!(self.program.section(site.section).name, ".debug_ranges" | ".debug_loc");
        let value = match operand {
            Some(operand) => self.value(site, site.howto.base, operand.wrapping_add(addend)),
            None => (ends_at_zero && site.howto.field.combine == Combine::Set).into(),
        };
        store(site, place, 0, value)
    }

    /// A writable pointer to something in a library is the dynamic loader's to fill. Returns what to store meanwhile.
    fn leave_to_loader(&mut self, site: &Site<'a>) -> Option<i64> {
        let Definition::Import(import) = site.target else { return None };
        let Howto { operand, base, field, .. } = site.howto;
        let is_pointer = (*operand, *base, field.combine) == (Operand::Symbol, Base::Zero, Combine::Set)
            && field.runs == [(0, 8 * self.program.arch.word_size() as u32, 0)];
        (is_pointer && site.role.prot().contains(Prot::WRITE)).then(|| {
            self.tables.ask_loader(site.address, self.abi.dynamic.word, Some(import), site.relocation.addend as u64)
                as i64
        })
    }

    pub fn value(&self, site: &Site<'a>, base: Base, operand: u64) -> i64 {
        self.program.arch.signed(base.apply(operand, site.address, self.layout.start(0, Role::Got)))
    }

    fn operand(&mut self, site: &Site<'a>) -> Result<u64, Problem> {
        let (target, mut addend) = (site.target, site.relocation.addend);
        let start = match site.howto.operand {
            Operand::Nothing | Operand::Symbol | Operand::Branch(_) => self.address(target)?,
            Operand::Slot(kind) => {
                let inner = if self.abi.addend_in_slot { std::mem::take(&mut addend) } else { 0 };
                let region = if matches!(site.howto.base, Base::Got | Base::GotPage) { 0 } else { site.region };
                let target = if kind == SlotKind::Module { Definition::Null } else { target };
                self.slot(region, Slot { kind, target, addend: inner })?
            }
            Operand::Got => self.layout.start(0, Role::Got),
            Operand::Size => match target {
                Definition::Symbol(id) => self.program.symbol(id).size,
                Definition::Import(index) => self.program.imports[index].export.size,
                Definition::Marker(_) | Definition::Null => 0,
            },
            Operand::ThreadOffset => self.thread_offset(target)?,
            Operand::BlockOffset => self.block_offset(target)?.wrapping_sub(self.abi.block_bias),
            Operand::Paired => self.high_half(target)? as u64,
        };
        Ok(start.wrapping_add_signed(addend))
    }

    /// The value of the pc-relative relocation at a label.
    fn high_half(&mut self, label: Definition<'a>) -> Result<i64, Problem> {
        const ALONE: &str = "has no pc-relative HI20 relocation at its label";
        let Definition::Symbol(id) = label else { return Err(ALONE.into()) };
        let symbol = self.program.symbol(id);
        let Home::Section(index) = symbol.home else { return Err(ALONE.into()) };
        let section = SectionId { object: id.object, index };
        let relocations = &self.program.section(section).relocations;
        let first = relocations.partition_point(|relocation| relocation.offset < symbol.value);
        let site = (relocations[first..].iter().take_while(|relocation| relocation.offset == symbol.value))
            .find_map(|relocation| self.site(section, relocation).ok().filter(|site| site.howto.base == Base::Place))
            .ok_or(ALONE)?;
        let operand = self.operand(&site)?;
        Ok(self.value(&site, Base::Place, operand))
    }

    /// The address that the program knows something by. A function that only the dynamic loader can find goes by its
    /// veneer, and a library's variable by its copy.
    pub fn address(&mut self, target: Definition<'a>) -> Result<u64, Problem> {
        match target {
            Definition::Null => return Ok(0),
            Definition::Marker(marker) => return Ok(self.layout.marker(marker)),
            Definition::Symbol(id) if !self.program.is_left_to_loader(target) => return self.symbol_address(id),
            Definition::Import(index) if self.program.imports[index].export.is_data() => return self.copy(index),
            Definition::Symbol(_) | Definition::Import(_) => {}
        }
        let veneer = self.veneer(0, target, 0)? + self.abi.veneer.entry;
        self.tables.known_by_veneer.insert(target, veneer);
        Ok(veneer)
    }

    pub fn symbol_address(&self, id: SymbolId) -> Result<u64, Problem> {
        let symbol = self.program.symbol(id);
        let start = match symbol.home {
            Home::Section(index) => self.layout.address_of(SectionId { object: id.object, index }),
            Home::Absolute | Home::Undefined => Some(0),
        };
        Ok(start.ok_or(Problem::Discarded)?.wrapping_add(symbol.value))
    }

    pub fn block_offset(&self, target: Definition<'a>) -> Result<u64, Problem> {
        match target {
            Definition::Symbol(id) => {
                Ok(self.symbol_address(id)?.wrapping_sub(self.layout.start(0, Role::ThreadLocal)))
            }
            Definition::Import(_) => {
                Err("can't reach a library's thread-local variable: use another -ftls-model".into())
            }
            Definition::Marker(_) | Definition::Null => Ok(0),
        }
    }

    pub fn thread_offset(&self, target: Definition<'a>) -> Result<u64, Problem> {
        let start = self.layout.find(Role::ThreadLocal).map_or(0, |it| (self.abi.block_start)(it.size, it.alignment));
        Ok(self.block_offset(target)?.wrapping_add(start))
    }
}

pub fn store(site: &Site<'_>, place: &mut [u8], operand: u64, value: i64) -> Result<(), Problem> {
    let field = &site.howto.field;
    field.write(place, value).map_err(|error| match error {
        FieldError::Overflow => Problem::Overflow { operand, value },
        FieldError::Misaligned => Problem::Other(format!("needs a multiple of {}, not {value:#x}", field.alignment)),
        FieldError::OutsideSection => "runs past the end of its section".into(),
    })
}
