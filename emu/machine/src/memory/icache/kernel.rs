//! The flushes that Linux makes by itself.
//!
//! It flushes a page when it installs an executable page table entry for it, unless the page has `PG_dcache_clean`,
//! and then sets that flag. Only a write by the kernel clears the flag; the guest's own stores don't. See
//! `__sync_icache_dcache` in arch/arm64/mm/flush.c and arch/arm/mm/flush.c, and `flush_icache_pte` in
//! arch/riscv/mm/cacheflush.c. The kernel's page may be larger than ours, and may be present before we have a frame.

use std::{ops::Range, rc::Rc};

use rangemap::RangeSet;

use super::{CacheViews, Fetchers};
use crate::memory::{Access, Backing, Memory, ObjectId, PAGE_SIZE, Prot, SpaceId, pages::PageId};

/// A read fault in a file's mapping also maps the pages nearby that are in memory: `fault_around_pages` in mm/memory.c.
const FAULT_AROUND: u64 = 64 << 10;

/// Where a page belongs, so that its other mappings can be found.
#[derive(Clone, Copy)]
pub enum Home {
    Private { address: u64 },
    Object { id: ObjectId, offset: u64 },
}

/// What the kernel's page table of one space would hold, as far as instruction caches depend on it.
#[derive(Clone, Default)]
pub struct PageTableEntries {
    /// Present, and executable now or once.
    executable: Rc<RangeSet<u64>>,
    /// Private pages that were made present ahead of their first write.
    populated: Rc<RangeSet<u64>>,
}

impl PageTableEntries {
    pub fn remove(&mut self, range: &Range<u64>) {
        for set in [&mut self.executable, &mut self.populated] {
            if !range.is_empty() && set.overlaps(range) {
                Rc::make_mut(set).remove(range.clone());
            }
        }
    }

    /// After a fork, the first write to a private page makes a new one.
    pub fn share_private_pages(&mut self) {
        self.populated = Rc::default();
    }

    fn copy(&mut self, from: &Range<u64>, to: u64) {
        for set in [&mut self.executable, &mut self.populated] {
            let moved = within(set, from).map(|part| part.start - from.start + to..part.end - from.start + to);
            let moved: Vec<_> = moved.collect();
            if !moved.is_empty() {
                Rc::make_mut(set).extend(moved);
            }
        }
    }
}

fn within<'a>(set: &'a RangeSet<u64>, range: &'a Range<u64>) -> impl Iterator<Item = Range<u64>> + 'a {
    set.overlapping(range).map(|part| intersection(part, range))
}

fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn aligned_around(address: u64, size: u64) -> Range<u64> {
    let start = address / size * size;
    start..start.saturating_add(size)
}

impl Memory {
    /// Makes pages present before they are touched, as `MAP_POPULATE` and `mlock` do. For a write, a mapping that is
    /// private and writable gets pages of its own.
    pub fn populate(&mut self, space: SpaceId, range: Range<u64>, access: Access) {
        if !self.options.track_icache {
            return;
        }
        for mapping in self.mappings_in(space, range.clone()).cloned().collect::<Vec<_>>() {
            let part = intersection(&mapping.range(), &range);
            if access == Access::Write && mapping.prot.contains(Prot::WRITE) && !mapping.is_shared() {
                Rc::make_mut(&mut self.entries_mut(space).populated).insert(part.clone());
            }
            if mapping.prot.contains(Prot::EXEC) {
                self.install_executable(space, part);
            }
        }
    }

    /// The guest touches a page through an executable mapping.
    #[inline]
    pub(in crate::memory) fn touch_executable(&mut self, space: SpaceId, address: u64, is_write: bool) {
        if self.options.track_icache && !self.spaces.get(space.0).entries.executable.contains(&address) {
            self.fault_in(space, address, is_write);
        }
    }

    fn fault_in(&mut self, space: SpaceId, address: u64, is_write: bool) {
        let size = self.options.guest_page_size;
        self.install_executable(space, aligned_around(address, size));
        let Some(mapping) = self.mapping(space, address).filter(|_| !is_write).cloned() else { return };
        for start in intersection(&aligned_around(address, FAULT_AROUND), &mapping.range()).step_by(PAGE_SIZE as usize)
        {
            if let Backing::Object { id, offset } = mapping.backing_at(start)
                && self.object_has_data(id, offset / PAGE_SIZE)
                && !self.spaces.get(space.0).entries.executable.contains(&start)
            {
                self.install_executable(space, aligned_around(start, size));
            }
        }
    }

    /// `mprotect` has made `range` executable, which installs new entries for the pages that are present.
    pub(in crate::memory) fn protect_executable(&mut self, space: SpaceId, range: Range<u64>) {
        let size = self.options.guest_page_size;
        let written =
            self.written_pages_in(space, &range).into_iter().map(|(address, _)| aligned_around(address, size));
        let present: RangeSet<_> = written.chain(within(&self.spaces.get(space.0).entries.populated, &range)).collect();
        for part in present {
            self.install_executable(space, part);
        }
    }

    fn install_executable(&mut self, space: SpaceId, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let had_entry = Rc::clone(&self.spaces.get(space.0).entries.executable);
        for (address, id) in self.written_pages_in(space, &range) {
            if self.written_page(space, address) != Some(id) {
                continue;
            }
            self.start_caching_at(space, address, id);
            self.change_views(id, |caches, memory| {
                if !had_entry.contains(&address) {
                    caches.lags.retain(|lag| lag.of != Fetchers::Address(address));
                }
                if std::mem::take(&mut caches.written_by_kernel) {
                    caches.flush(memory, 0..PAGE_SIZE as usize, None);
                }
            });
        }
        drop(had_entry);
        for id in self.mappings_in(space, range.clone()).filter_map(|mapping| mapping.object()).collect::<Vec<_>>() {
            self.mark_object_executable(id);
        }
        Rc::make_mut(&mut self.entries_mut(space).executable).insert(range);
    }

    /// Whether the kernel has flushed its page around `address` already, though we had no private frame there yet.
    pub(in crate::memory) fn is_part_of_flushed_page(&self, space: SpaceId, address: u64) -> bool {
        let space = self.spaces.get(space.0);
        let is_flushed = |id: PageId| self.pages.get(id).caches.is_some() && !self.pages.has_other_holders(id);
        let page = aligned_around(address, self.options.guest_page_size);
        let mut siblings = space.private.range(page.start / PAGE_SIZE..page.end / PAGE_SIZE);
        space.entries.executable.contains(&address)
            && (space.entries.populated.contains(&address) || siblings.any(|(_, id)| is_flushed(id)))
    }

    /// Takes the page at `address` for flushed as it is now, if it has no views yet.
    #[inline]
    pub(in crate::memory) fn start_caching_at(&mut self, space: SpaceId, address: u64, id: PageId) {
        if !self.options.track_icache || self.pages.get(id).caches.is_some() {
            return;
        }
        let address = address / PAGE_SIZE * PAGE_SIZE;
        let is_private = self.spaces.get(space.0).private.get(address / PAGE_SIZE).is_some();
        let home = match self.mapping(space, address).map(|mapping| mapping.backing_at(address)) {
            Some(Backing::Object { id, offset }) if !is_private => Home::Object { id, offset },
            _ => Home::Private { address },
        };
        self.start_caching(id, home);
    }

    /// An object has got a page of its own. If that was executable before, the kernel won't flush it again.
    pub(in crate::memory) fn adopt_object_page(&mut self, page: PageId, id: ObjectId, offset: u64) {
        if !self.object_places(id, offset).is_empty() {
            self.start_caching(page, Home::Object { id, offset });
        }
    }

    fn start_caching(&mut self, id: PageId, home: Home) {
        let page = self.pages.get_mut(id);
        page.caches = Some(Box::new(CacheViews::new(home, page.frame.bytes())));
        // Another mapping may be writing to it already.
        self.pages.worklists.note_write(id);
    }

    /// A syscall has written to a file's page: `flush_dcache_folio`, which only clears the flag.
    pub(in crate::memory) fn note_kernel_write(&mut self, id: PageId) {
        if let Some((caches, ..)) = self.pages.caches_mut(id) {
            caches.written_by_kernel = true;
        }
    }

    /// A debugger has written these bytes: `copy_to_user_page`, which flushes them.
    pub(in crate::memory) fn note_debugger_write(&mut self, id: PageId, offsets: Range<usize>) {
        self.change_views(id, |caches, memory| caches.flush(memory, offsets, None));
    }

    /// The object has lost its pages at these offsets, and so have all its mappings.
    pub(in crate::memory) fn drop_object_entries(&mut self, id: ObjectId, offsets: Range<u64>) {
        for (space, addresses, start) in self.object_mappings(id) {
            let address = |offset: u64| addresses.start.saturating_add(offset.saturating_sub(start)).min(addresses.end);
            self.entries_mut(space).remove(&(address(offsets.start)..address(offsets.end)));
        }
    }

    /// `mremap` has moved pages with their entries.
    pub(in crate::memory) fn move_entries(&mut self, space: SpaceId, from: &Range<u64>, to: u64) {
        if !self.options.track_icache {
            return;
        }
        self.entries_mut(space).copy(from, to);
        for address in self.private_pages(space, to..to + (from.end - from.start)).collect::<Vec<_>>() {
            if let Some((caches, ..)) = self.written_page(space, address).and_then(|id| self.pages.caches_mut(id)) {
                caches.home = Home::Private { address };
            }
        }
    }

    /// Every space and address in which the page has an executable entry.
    pub(super) fn executable_places(&self, page: PageId) -> Vec<(SpaceId, u64)> {
        match self.pages.get(page).caches.as_ref().map(|caches| caches.home) {
            Some(Home::Object { id, offset }) => self.object_places(id, offset),
            Some(Home::Private { address }) => {
                let holders =
                    self.spaces.iter().filter(|(_, space)| space.private.get(address / PAGE_SIZE) == Some(page));
                holders.map(|(number, _)| (SpaceId(number), address)).collect()
            }
            None => Vec::new(),
        }
    }

    fn object_places(&self, id: ObjectId, offset: u64) -> Vec<(SpaceId, u64)> {
        let place = |(space, addresses, start): (SpaceId, Range<u64>, u64)| {
            let address = addresses.start.checked_add(offset.checked_sub(start)?)?;
            let tables = self.spaces.get(space.0);
            let shows_page = addresses.contains(&address) && tables.private.get(address / PAGE_SIZE).is_none();
            (shows_page && tables.entries.executable.contains(&address)).then_some((space, address))
        };
        self.object_mappings(id).into_iter().filter_map(place).collect()
    }

    /// Of an object that has been executable: the space, the addresses and the first offset of each mapping.
    fn object_mappings(&self, object: ObjectId) -> Vec<(SpaceId, Range<u64>, u64)> {
        let mut found = Vec::new();
        if self.was_object_executable(object) {
            for space in self.spaces.iter().map(|(number, _)| SpaceId(number)) {
                for mapping in self.mappings(space) {
                    if let Backing::Object { id, offset } = mapping.backing
                        && id == object
                    {
                        found.push((space, mapping.range(), offset));
                    }
                }
            }
        }
        found
    }

    fn entries_mut(&mut self, space: SpaceId) -> &mut PageTableEntries {
        &mut self.spaces.get_mut(space.0).entries
    }
}
