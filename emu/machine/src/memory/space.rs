//! Address spaces: mapping, unmapping, protecting, moving and forking. Ranges are page-aligned.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use super::{
    Backing, Change, Mapping, MappingFlags, Memory, PAGE_SIZE, Prot, SpaceId,
    gaps::Gaps,
    icache::PageTableEntries,
    page_table::{ALL_PAGES, PageTable, page_numbers},
};

/// About what a mapping takes of the host's memory, with its gap.
const MAPPING_BYTES: u64 = 256;
/// What Linux keeps unmapped below a mapping that grows down, so that an overflow faults.
pub const STACK_GUARD: u64 = 1 << 20;
/// How large such a mapping may grow: the usual `RLIMIT_STACK`.
const MAX_GROWN: u64 = 8 << 20;

#[derive(Clone)]
struct Layout {
    /// By start. Neighbours that continue each other are always joined.
    mappings: BTreeMap<u64, Mapping>,
    gaps: Gaps,
}

#[derive(Clone)]
pub(super) struct Space {
    layout: Rc<Layout>,
    /// Only pages that were written privately. All others are found through their mapping.
    pub private: PageTable,
    pub entries: PageTableEntries,
}

impl Memory {
    pub fn create_space(&mut self) -> SpaceId {
        let layout = Rc::new(Layout { mappings: BTreeMap::new(), gaps: Gaps::everything() });
        SpaceId(self.spaces.insert(Space {
            layout,
            private: PageTable::default(),
            entries: PageTableEntries::default(),
        }))
    }

    pub fn destroy_space(&mut self, space: SpaceId) {
        self.unmap(space, 0..u64::MAX);
        self.forget_process(space);
        self.spaces.remove(space.0);
    }

    /// A copy of `parent` that shares its private pages until either writes.
    pub fn fork_space(&mut self, parent: SpaceId) -> SpaceId {
        self.spaces.get_mut(parent.0).entries.share_private_pages();
        let copy = self.spaces.get(parent.0).clone();
        copy.private.range(ALL_PAGES).for_each(|(_, page)| self.pages.hold(page));
        self.page_table_bytes += copy.private.bytes();
        let layout = Rc::clone(&copy.layout);
        let child = SpaceId(self.spaces.insert(copy));
        for mapping in layout.mappings.values() {
            self.count_mapping(mapping, 1);
        }
        for mapping in layout.mappings.values() {
            if mapping.flags.contains(MappingFlags::DONT_FORK) {
                self.unmap(child, mapping.range());
            } else if mapping.flags.contains(MappingFlags::WIPE_ON_FORK) {
                self.discard(child, mapping.range());
            }
            if mapping.flags.contains(MappingFlags::LOCKED) {
                self.set_mapping_flags(child, mapping.range(), MappingFlags::LOCKED, false);
            }
        }
        self.retranslate(parent, 0..u64::MAX);
        child
    }

    /// About how many bytes of the host's the mappings and page tables of all spaces take.
    pub fn bookkeeping(&self) -> u64 {
        self.mapping_count * MAPPING_BYTES + self.page_table_bytes
    }

    pub fn mapping(&self, space: SpaceId, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.layout(space).mappings.range(..=address).next_back()?;
        (address < mapping.end).then_some(mapping)
    }

    /// The mappings that overlap `range`, whole and in order.
    pub fn mappings_in(&self, space: SpaceId, range: Range<u64>) -> impl DoubleEndedIterator<Item = &Mapping> {
        let first = self.mapping(space, range.start).map_or(range.start, |mapping| mapping.start);
        let end = if range.is_empty() { first } else { range.end };
        self.layout(space).mappings.range(first..end).map(|(_, mapping)| mapping)
    }

    pub fn mappings(&self, space: SpaceId) -> impl DoubleEndedIterator<Item = &Mapping> + ExactSizeIterator {
        self.layout(space).mappings.values()
    }

    /// The addresses of the pages in `range` that were written privately.
    pub fn private_pages(&self, space: SpaceId, range: Range<u64>) -> impl Iterator<Item = u64> {
        self.spaces.get(space.0).private.range(page_numbers(&range)).map(|(number, _)| number * PAGE_SIZE)
    }

    /// The addresses of a mapping's pages that were written, privately or in its object. One may come twice.
    pub fn written_pages(&self, space: SpaceId, mapping: &Mapping) -> impl Iterator<Item = u64> {
        let Range { start, end } = mapping.range();
        let object = if let Backing::Object { id, offset } = mapping.backing { Some((id, offset)) } else { None };
        let distances = object
            .into_iter()
            .flat_map(|(id, offset)| self.written_object_pages(id).filter_map(move |page| page.checked_sub(offset)));
        let shared = distances.filter(move |distance| *distance < end - start).map(move |distance| start + distance);
        self.private_pages(space, start..end).chain(shared)
    }

    /// Searches from the top of `within` down, as Linux does.
    pub fn find_free(&self, space: SpaceId, length: u64, alignment: u64, within: Range<u64>) -> Option<u64> {
        self.layout(space).gaps.find(length, alignment, within)
    }

    /// Replaces whatever was there. A mapping keeps its object alive.
    pub fn map(&mut self, space: SpaceId, mapping: Mapping) {
        let range = mapping.range();
        if range.is_empty() {
            return;
        }
        self.count_mapping(&mapping, 1);
        self.unmap(space, range.clone());
        let layout = self.layout_mut(space);
        layout.gaps.take(range.clone());
        layout.mappings.insert(range.start, mapping);
        self.join_at(space, range.end);
        self.join_at(space, range.start);
    }

    pub fn unmap(&mut self, space: SpaceId, range: Range<u64>) {
        let starts = self.isolate(space, &range);
        if !starts.is_empty() {
            self.discard(space, range);
        }
        for start in starts {
            let layout = self.layout_mut(space);
            if let Some(mapping) = layout.mappings.remove(&start) {
                layout.gaps.give(mapping.range());
                self.count_mapping(&mapping, -1);
            }
        }
    }

    /// Forgets private writes, so that the range reads as its backing again.
    pub fn discard(&mut self, space: SpaceId, range: Range<u64>) {
        for (_, page) in self.edit_page_table(space, |private| private.take(page_numbers(&range))) {
            self.pages.release(page);
        }
        self.spaces.get_mut(space.0).entries.remove(&range);
        self.retranslate(space, range);
    }

    /// Changes the parts of `range` that are mapped.
    pub fn protect(&mut self, space: SpaceId, range: Range<u64>, prot: Prot) {
        let is_changed = self.mappings_in(space, range.clone()).any(|mapping| mapping.prot != prot);
        self.edit(space, range.clone(), |mapping| mapping.prot = prot);
        if is_changed && prot.contains(Prot::EXEC) && self.options.track_icache {
            self.protect_executable(space, range);
        }
    }

    pub fn set_mapping_flags(&mut self, space: SpaceId, range: Range<u64>, flags: MappingFlags, value: bool) {
        self.edit(space, range, |mapping| mapping.flags.set(flags, value));
    }

    /// Moves mappings and their pages to `to`, replacing what was there. The two ranges must not overlap.
    pub fn relocate(&mut self, space: SpaceId, from: Range<u64>, to: u64) {
        let moved = |address: u64| address - from.start + to;
        let pieces: Vec<_> = self
            .mappings_in(space, from.clone())
            .map(|mapping| {
                let (start, end) = (mapping.start.max(from.start), mapping.end.min(from.end));
                Mapping { start: moved(start), end: moved(end), backing: mapping.backing_at(start), ..mapping.clone() }
            })
            .collect();
        self.unmap(space, to..moved(from.end));
        pieces.into_iter().for_each(|piece| self.map(space, piece));
        self.edit_page_table(space, |private| {
            for (number, page) in private.take(page_numbers(&from)) {
                private.set(moved(number * PAGE_SIZE) / PAGE_SIZE, page);
            }
        });
        self.move_entries(space, &from, to);
        self.unmap(space, from);
    }

    /// Extends the mapping above an unmapped address to cover it, if that is one that grows down and has room.
    #[cold]
    pub(super) fn grow_down(&mut self, space: SpaceId, address: u64) -> bool {
        let start = address / self.options.guest_page_size * self.options.guest_page_size;
        let grows = |mapping: &Mapping| mapping.flags.contains(MappingFlags::GROWS_DOWN);
        let below = self.mappings_in(space, start.saturating_sub(STACK_GUARD)..start).next_back();
        let has_room = start >= STACK_GUARD && below.is_none_or(|below| grows(below) || below.prot.is_empty());
        let above = self.mappings_in(space, start..u64::MAX).next();
        let above = above.filter(|above| has_room && grows(above) && above.end - start <= MAX_GROWN);
        let growth = above.map(|above| Mapping { start, end: above.start, ..above.clone() });
        growth.map(|growth| self.map(space, growth)).is_some()
    }

    pub(super) fn edit_page_table<T>(&mut self, space: SpaceId, edit: impl FnOnce(&mut PageTable) -> T) -> T {
        let private = &mut self.spaces.get_mut(space.0).private;
        self.page_table_bytes -= private.bytes();
        let result = edit(private);
        self.page_table_bytes += private.bytes();
        result
    }

    pub(super) fn retranslate(&self, space: SpaceId, range: Range<u64>) {
        self.arena.log.record(Change::Translations { space, start: range.start, end: range.end });
    }

    fn layout(&self, space: SpaceId) -> &Layout {
        &self.spaces.get(space.0).layout
    }

    fn layout_mut(&mut self, space: SpaceId) -> &mut Layout {
        Rc::make_mut(&mut self.spaces.get_mut(space.0).layout)
    }

    fn edit(&mut self, space: SpaceId, range: Range<u64>, change: impl Fn(&mut Mapping)) {
        let starts = self.isolate(space, &range);
        self.layout_mut(space).mappings.range_mut(range.start..range.end.max(range.start)).for_each(|(_, m)| change(m));
        starts.into_iter().chain([range.end]).for_each(|address| self.join_at(space, address));
        self.retranslate(space, range);
    }

    /// Splits mappings at both ends of `range`, and returns the starts of those inside.
    fn isolate(&mut self, space: SpaceId, range: &Range<u64>) -> Vec<u64> {
        if range.is_empty() {
            return Vec::new();
        }
        for address in [range.start, range.end] {
            if let Some(whole) = self.mapping(space, address).filter(|mapping| mapping.start < address).cloned() {
                self.count_mapping(&whole, 1);
                let mappings = &mut self.layout_mut(space).mappings;
                mappings
                    .insert(address, Mapping { start: address, backing: whole.backing_at(address), ..whole.clone() });
                mappings.insert(whole.start, Mapping { end: address, ..whole });
            }
        }
        self.mappings_in(space, range.clone()).map(|mapping| mapping.start).collect()
    }

    fn join_at(&mut self, space: SpaceId, address: u64) {
        let mappings = &mut self.layout_mut(space).mappings;
        let mut pair = mappings.range_mut(..=address).rev().map(|(_, mapping)| mapping);
        if let (Some(upper), Some(lower)) = (pair.next(), pair.next())
            && upper.start == address
            && lower.continues_into(upper)
        {
            lower.end = upper.end;
            if let Some(upper) = mappings.remove(&address) {
                self.count_mapping(&upper, -1);
            }
        }
    }
}
