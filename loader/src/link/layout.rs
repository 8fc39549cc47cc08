//! Gathers sections into output sections, and gives those addresses.

use std::{collections::HashMap, ops::Range};

use object::elf;
use trapbox_machine::Prot;

use super::{
    LinkError, Options, SIZE_LIMIT,
    arch::abi,
    resolve::{Program, STUBS, SectionId},
    role::{Classifier, Role, belongs_to, priority},
};

/// An address that the linker defines where a program asks for it by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker<'a> {
    Start(Role),
    End(Role),
    SectionStart(&'a str),
    SectionEnd(&'a str),
}

impl<'a> Marker<'a> {
    pub fn named(name: &'a str, has_section: impl Fn(&str) -> bool) -> Option<Self> {
        Some(match name {
            "__ehdr_start" | "__executable_start" | "__dso_handle" => Self::Start(Role::Headers),
            "_GLOBAL_OFFSET_TABLE_" => Self::Start(Role::Got),
            "_TLS_MODULE_BASE_" => Self::Start(Role::ThreadLocal),
            "__global_pointer$" => Self::Start(Role::Data),
            "__preinit_array_start" => Self::Start(Role::PreinitArray),
            "__preinit_array_end" => Self::End(Role::PreinitArray),
            "__init_array_start" => Self::Start(Role::InitArray),
            "__init_array_end" => Self::End(Role::InitArray),
            "__fini_array_start" => Self::Start(Role::FiniArray),
            "__fini_array_end" => Self::End(Role::FiniArray),
            "__exidx_start" => Self::Start(Role::Exidx),
            "__exidx_end" => Self::End(Role::Exidx),
            "etext" | "_etext" | "__etext" => Self::End(Role::Veneers),
            "edata" | "_edata" | "__bss_start" => Self::End(Role::Data),
            "end" | "_end" => Self::End(Role::LargeZeros),
            _ => match (name.strip_prefix("__start_"), name.strip_prefix("__stop_")) {
                (Some(section), _) if has_section(section) => Self::SectionStart(section),
                (_, Some(section)) if has_section(section) => Self::SectionEnd(section),
                _ => return None,
            },
        })
    }
}

pub struct Output<'a> {
    pub name: &'a str,
    pub role: Role,
    /// Zero for the image at the base, and one more than its number for a placement. Each region has its own
    /// veneers and GOT, so that its code reaches them however far away it lies.
    pub region: usize,
    pub alignment: u64,
    pub address: u64,
    pub size: u64,
    /// In the file. `None` where it is left out.
    pub number: Option<u16>,
    pub pieces: Vec<SectionId>,
    pub data: Vec<u8>,
}

pub struct Segment {
    pub addresses: Range<u64>,
    pub prot: Prot,
    /// Indices of output sections. Some may be empty.
    pub outputs: Range<usize>,
}

#[derive(Default)]
pub struct Layout<'a> {
    pub outputs: Vec<Output<'a>>,
    /// In the order of their addresses, once [`Self::assign_addresses`] has run.
    pub segments: Vec<Segment>,
    /// Each section's output section, and its offset there.
    places: HashMap<SectionId, (usize, u64)>,
    first_of: HashMap<(usize, Role), usize>,
    first_named: HashMap<&'a str, usize>,
}

impl Output<'_> {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

fn region_of(name: &str, role: Role, placements: &[(String, u64)]) -> usize {
    let fitting =
        placements.iter().enumerate().filter(|(_, (family, _))| role.is_movable() && belongs_to(name, family));
    fitting.max_by_key(|(_, (family, _))| family.len()).map_or(0, |(number, _)| number + 1)
}

impl<'a> Layout<'a> {
    pub fn plan(program: &Program<'a>, options: &Options<'a>) -> Result<Self, LinkError> {
        let mut gathered: HashMap<(usize, Role, &str), usize> = HashMap::new();
        let mut layout = Self::default();
        let classifier = Classifier::new(program);
        for (id, section) in program.sections() {
            let (role, name) = classifier.classify(section);
            let region = region_of(section.name, role, options.placements);
            // The dynamic loader protects only one range.
            let role = if region != 0 && role == Role::RelocatedConstants { Role::Data } else { role };
            let name = if region == 0 { name } else { &options.placements[region - 1].0 };
            let index = *gathered.entry((region, role, name)).or_insert_with(|| layout.add(region, role, name, 1));
            layout.outputs[index].pieces.push(id);
        }
        for (region, (name, _)) in (1..).zip(options.placements) {
            if !layout.outputs.iter().any(|output| output.region == region) {
                return Err(LinkError::Layout(no_such_section(name, program, &classifier)));
            }
        }
        layout.add_tables(program, options.placements.len());
        // The null section and three tables of names come on top.
        if layout.outputs.len() + 4 > usize::from(elf::SHN_LORESERVE) {
            return Err(LinkError::Layout("the objects have too many sections with names of their own".to_owned()));
        }
        layout.outputs.sort_by_key(|output| (output.role == Role::Debug, output.region, output.role));
        for index in 0..layout.outputs.len() {
            layout.first_of.entry((layout.outputs[index].region, layout.outputs[index].role)).or_insert(index);
            layout.first_named.entry(layout.outputs[index].name).or_insert(index);
            layout.stack_pieces(index, program, options.page_size)?;
        }
        let stored = layout.outputs.iter().filter(|output| !output.role.is_zeros());
        if stored.fold(0, |total: u64, output| total.saturating_add(output.size)) > SIZE_LIMIT {
            return Err(LinkError::too_large());
        }
        Ok(layout)
    }

    fn add(&mut self, region: usize, role: Role, name: &'a str, alignment: u64) -> usize {
        let (pieces, data) = (Vec::new(), Vec::new());
        self.outputs.push(Output { name, role, region, alignment, address: 0, size: 0, number: None, pieces, data });
        self.outputs.len() - 1
    }

    /// The sections that the linker fills by itself. Those that stay empty are left out of the file.
    fn add_tables(&mut self, program: &Program<'a>, placements: usize) {
        let relocations = if abi(program.arch).is_rela { ".rela.dyn" } else { ".rel.dyn" };
        for (role, name) in [
            (Role::Headers, ""),
            (Role::Interpreter, ".interp"),
            (Role::Hash, ".hash"),
            (Role::DynamicSymbols, ".dynsym"),
            (Role::DynamicStrings, ".dynstr"),
            (Role::SymbolVersions, ".gnu.version"),
            (Role::VersionsNeeded, ".gnu.version_r"),
            (Role::DynamicRelocations, relocations),
            (Role::EhFrameHeader, ".eh_frame_hdr"),
            (Role::Dynamic, ".dynamic"),
        ] {
            self.add(0, role, name, 8);
        }
        self.add(0, Role::Copies, ".dynbss", 64);
        for region in 0..=placements {
            self.add(region, Role::Veneers, ".plt", 16);
            self.add(region, Role::Got, ".got", 16);
        }
    }

    fn stack_pieces(&mut self, index: usize, program: &Program<'a>, page_size: u64) -> Result<(), LinkError> {
        let output = &mut self.outputs[index];
        if matches!(output.role, Role::InitArray | Role::FiniArray) {
            output.pieces.sort_by_key(|&id| priority(program.section(id).name));
        }
        for &id in &output.pieces {
            let section = program.section(id);
            let alignment = match output.role {
                // Padding would read as the end of the table, or as an entry.
                Role::EhFrame | Role::Exidx => 4,
                Role::PreinitArray | Role::InitArray | Role::FiniArray => program.arch.word_size() as u64,
                Role::Debug => 1,
                _ => section.alignment,
            };
            let offset = output.size.next_multiple_of(alignment);
            let end = offset.checked_add(section.size).filter(|&end| end < 1 << 56);
            output.size = end.ok_or_else(LinkError::too_large)?;
            output.alignment = output.alignment.max(alignment);
            self.places.insert(id, (index, offset));
        }
        match output.role {
            // Room for the terminator.
            Role::EhFrame => output.size += 4,
            // Room for an entry after each section of code.
            Role::Exidx => output.size += 8 * output.pieces.len() as u64,
            Role::RelocatedConstants => {
                (output.size, output.alignment) =
                    (output.size.next_multiple_of(page_size), output.alignment.max(page_size));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn assign_addresses(&mut self, options: &Options<'_>) -> Result<(), LinkError> {
        self.segments.clear();
        let listed = self.outputs.iter_mut().filter(|output| output.size > 0 && output.role != Role::Headers);
        listed.zip(1..).for_each(|(output, number)| output.number = Some(number));
        let limit = options.arch.word_mask().min(1 << 56);
        let (mut region, mut next, mut open) = (usize::MAX, 0, false);
        for (index, output) in self.outputs.iter_mut().enumerate().filter(|(_, it)| it.role != Role::Debug) {
            if output.region != region {
                (region, open) = (output.region, false);
                next = region.checked_sub(1).map_or(options.base, |number| options.placements[number].1).min(limit);
            }
            output.address = next;
            if output.size == 0 && output.role != Role::Got {
                continue;
            }
            let prot = output.role.prot();
            let joined = self.segments.last_mut().filter(|segment| open && segment.prot == prot);
            if !open && output.size > 0 && !next.is_multiple_of(output.alignment) {
                let (name, alignment) = (output.name, output.alignment);
                return Err(LinkError::Layout(format!(
                    "{name} can't be at {next:#x}: it needs a multiple of {alignment}"
                )));
            }
            let page = if open && joined.is_none() { options.page_size } else { 1 };
            output.address = next.next_multiple_of(output.alignment.max(page));
            if output.size == 0 {
                continue;
            }
            next = output.address + output.size;
            if next > limit {
                let (name, start) = (output.name, output.address);
                return Err(LinkError::Layout(format!("section {name:?} at {start:#x} runs past the last address")));
            }
            match joined {
                Some(segment) => (segment.addresses.end, segment.outputs.end) = (next, index + 1),
                None => self.segments.push(Segment { addresses: output.range(), prot, outputs: index..index + 1 }),
            }
            open = true;
        }
        self.segments.sort_by_key(|segment| segment.addresses.start);
        Ok(())
    }

    /// Two segments in one page would need two protections.
    pub fn check_overlaps(&self, page_size: u64) -> Result<(), LinkError> {
        let clash = |pair: &&[Segment]| pair[0].addresses.end.next_multiple_of(page_size) > pair[1].addresses.start;
        let Some(pair) = self.segments.windows(2).find(clash) else { return Ok(()) };
        let describe = |segment: &Segment| {
            let name = Some(self.outputs[segment.outputs.start].name).filter(|name| !name.is_empty());
            format!(
                "{} ({:#x}-{:#x})",
                name.unwrap_or("the ELF header"),
                segment.addresses.start,
                segment.addresses.end
            )
        };
        Err(LinkError::Layout(format!("{} and {} share a page: move one", describe(&pair[0]), describe(&pair[1]))))
    }

    pub fn index(&self, region: usize, role: Role) -> Option<usize> {
        self.first_of.get(&(region, role)).copied()
    }

    /// The first section of the main region in that role.
    pub fn find(&self, role: Role) -> Option<&Output<'a>> {
        self.index(0, role).map(|index| &self.outputs[index])
    }

    pub fn start(&self, region: usize, role: Role) -> u64 {
        self.index(region, role).map_or(0, |index| self.outputs[index].address)
    }

    pub fn place(&self, id: SectionId) -> Option<(usize, u64)> {
        self.places.get(&id).copied()
    }

    pub fn address_of(&self, id: SectionId) -> Option<u64> {
        self.place(id).map(|(output, offset)| self.outputs[output].address + offset)
    }

    pub fn marker(&self, marker: Marker<'_>) -> u64 {
        let named = |name| self.first_named.get(name).map_or(0..0, |&index| self.outputs[index].range());
        let up_to = |role| {
            let count = self.outputs.partition_point(|it| it.region == 0 && it.role <= role);
            self.outputs[..count].last().map_or(0, |it| it.range().end)
        };
        match marker {
            Marker::Start(role) => self.find(role).map_or_else(|| up_to(role), |output| output.address),
            Marker::End(role) => up_to(role),
            Marker::SectionStart(name) => named(name).start,
            Marker::SectionEnd(name) => named(name).end,
        }
    }
}

fn no_such_section<'a>(wanted: &str, program: &Program<'a>, classifier: &Classifier<'a>) -> String {
    let sections = program.sections().filter(|(id, section)| *id != STUBS && section.size > 0);
    let mut names: Vec<&str> =
        sections.filter(|(_, it)| classifier.classify(it).0.is_movable()).map(|(_, it)| it.name).collect();
    names.sort_unstable();
    names.dedup();
    names.truncate(20);
    format!("no section is left for {wanted:?} to place; the objects have {}", names.join(", ").escape_debug())
}
