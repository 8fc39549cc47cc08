//! The worst that an incoherent instruction cache may do: it holds each page's bytes as they were last flushed.
//!
//! Staleness is a matter of contents, so stores need no tracking, and data beside code is never blamed. Each page
//! that has been executable has one view for all who fetch from it. A flush that doesn't reach everybody leaves the
//! others a [`Lag`]: the view as it was before.
//!
//! Engines keep translated code by frame, for all threads and all checkpoints. So whatever makes an instruction stale
//! or fresh without a store must go through [`Memory::change_views`].

mod flush;
mod kernel;
mod threads;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    rc::Rc,
};

pub use flush::{CACHE_LINE, CacheOperation};
pub(super) use kernel::{Home, PageTableEntries};
pub use threads::UnflushedPatch;

use super::{
    Backing, Change, Memory, PAGE_SIZE, PageBytes, SpaceId, offset_in_page, page_pieces, page_table::page_numbers,
    pages::PageId,
};

/// Why a fetch may still see old bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staleness {
    NotFlushed,
    /// A syscall wrote to the file while the page was mapped.
    WrittenByKernel,
    /// `dc cvau` came, and no `ic ivau`.
    NotInvalidated,
    /// `ic ivau` came before a `dsb` had completed the `dc cvau`.
    NoBarrierBeforeInvalidation,
    /// No `dsb` has completed the `ic ivau`.
    NoBarrierAfterInvalidation,
    /// No `isb` has emptied the pipeline.
    NotSynchronized,
    /// The cache is indexed by virtual address, and the flush named this other address of the page.
    FlushedThrough(u64),
    FlushedByOtherProcess,
    /// The flush reached only the hart that made it.
    FlushedByOtherThread,
}

/// One who fetches instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fetcher {
    pub thread: u32,
    pub space: SpaceId,
    /// Of the page.
    pub address: u64,
}

/// Some of those who fetch from a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fetchers {
    Thread(u32),
    Process(SpaceId),
    /// Whoever has the page at this address.
    Address(u64),
}

impl Fetchers {
    fn include(self, fetcher: Fetcher) -> bool {
        match self {
            Self::Thread(thread) => thread == fetcher.thread,
            Self::Process(space) => space == fetcher.space,
            Self::Address(address) => address == fetcher.address,
        }
    }
}

/// An older view, for those whom a flush hasn't reached.
#[derive(Clone)]
struct Lag {
    of: Fetchers,
    view: Rc<PageBytes>,
    why: Staleness,
}

/// What the caches hold of one page.
#[derive(Clone)]
pub(super) struct CacheViews {
    pub home: Home,
    /// What has left the data cache, and reached the point of unification.
    unified: Rc<PageBytes>,
    /// What a fetch may still see.
    instruction: Rc<PageBytes>,
    lags: Vec<Lag>,
    in_flight: Vec<flush::InFlight>,
    /// A bit for each line whose last invalidation overtook its cleaning.
    invalidated_early: u64,
    /// Unflushed words by offset, as they were at the last switch of threads.
    patches: BTreeMap<usize, threads::Patch>,
    /// The inverse of Linux's `PG_dcache_clean`.
    written_by_kernel: bool,
}

impl CacheViews {
    fn new(home: Home, bytes: &PageBytes) -> Self {
        let bytes = Rc::new(*bytes);
        Self {
            home,
            unified: Rc::clone(&bytes),
            instruction: bytes,
            lags: Vec::new(),
            in_flight: Vec::new(),
            invalidated_early: 0,
            patches: BTreeMap::new(),
            written_by_kernel: false,
        }
    }

    /// A view that `fetcher` may have, in which these offsets don't hold what `memory` does.
    pub fn stale_view(
        &self,
        fetcher: Fetcher,
        memory: &PageBytes,
        offsets: Range<usize>,
    ) -> Option<(&PageBytes, Staleness)> {
        let differs = |view: &PageBytes| view[offsets.clone()] != memory[offsets.clone()];
        if !differs(&self.instruction) {
            let lag = self.lags.iter().find(|lag| lag.of.include(fetcher) && differs(&lag.view))?;
            return Some((&lag.view, lag.why));
        }
        let line = offsets.start / CACHE_LINE as usize;
        let why = if self.invalidated_early >> line & 1 != 0 {
            Staleness::NoBarrierBeforeInvalidation
        } else if differs(&self.unified) {
            if self.written_by_kernel { Staleness::WrittenByKernel } else { Staleness::NotFlushed }
        } else if self.in_flight.iter().any(|operation| operation.invalidates(line)) {
            Staleness::NoBarrierAfterInvalidation
        } else {
            Staleness::NotInvalidated
        };
        Some((&self.instruction, why))
    }

    /// Gives these fetchers the present view to keep, unless they have an older one for the same kind of reason.
    fn leave_behind(&mut self, of: Fetchers, why: Staleness) {
        let is_pipeline = |why| why == Staleness::NotSynchronized;
        if !self.lags.iter().any(|lag| lag.of == of && is_pipeline(lag.why) == is_pipeline(why)) {
            self.lags.push(Lag { of, view: Rc::clone(&self.instruction), why });
        }
    }

    /// Drops what has caught up.
    fn tidy(&mut self) {
        let instruction = &self.instruction;
        self.lags.retain(|lag| lag.view != *instruction);
        if self.unified == *instruction {
            self.unified = Rc::clone(instruction);
        }
    }
}

/// The pages with cache views that some operation has to come back to.
#[derive(Clone, Default)]
pub(super) struct Worklists {
    /// Written, or open to direct writes, since the last switch of threads.
    written: BTreeSet<PageId>,
    /// The same since the last flush of whole caches.
    unflushed: BTreeSet<PageId>,
    /// With operations that no `dsb` has completed.
    in_flight: BTreeSet<PageId>,
    /// With a lag of a thread or a process.
    lagging: BTreeSet<PageId>,
    /// With a lag that an `isb` ends.
    prefetched: BTreeSet<PageId>,
    /// With a patch that another thread than its writer has run.
    patched: BTreeSet<PageId>,
}

impl Worklists {
    pub fn note_write(&mut self, id: PageId) {
        self.written.insert(id);
        self.unflushed.insert(id);
    }

    pub fn forget(&mut self, id: PageId) {
        let Self { written, unflushed, in_flight, lagging, prefetched, patched } = self;
        for list in [written, unflushed, in_flight, lagging, prefetched, patched] {
            list.remove(&id);
        }
    }

    fn update(&mut self, id: PageId, caches: &CacheViews) {
        let set = |list: &mut BTreeSet<PageId>, is_member| if is_member { list.insert(id) } else { list.remove(&id) };
        set(&mut self.in_flight, !caches.in_flight.is_empty());
        set(&mut self.lagging, caches.lags.iter().any(|lag| !matches!(lag.of, Fetchers::Address(_))));
        set(&mut self.prefetched, caches.lags.iter().any(|lag| lag.why == Staleness::NotSynchronized));
        set(&mut self.patched, caches.patches.values().any(|patch| patch.run.is_some()));
    }
}

impl Memory {
    /// Whether the running thread may still fetch other bytes at `address` than memory has. If so, `old` gets them.
    pub fn staleness(&self, space: SpaceId, address: u64, old: &mut [u8]) -> Option<Staleness> {
        let length = self.peek(space, address, old);
        let mut staleness = None;
        for (address, piece) in page_pieces(address, length) {
            let Some(page) = self.written_page(space, address).map(|id| self.pages.get(id)) else { continue };
            let Some(caches) = &page.caches else { continue };
            let offsets = offset_in_page(address)..offset_in_page(address) + piece.len();
            if let Some((view, why)) =
                caches.stale_view(self.fetcher(space, address), page.frame.bytes(), offsets.clone())
            {
                old[piece].copy_from_slice(&view[offsets]);
                staleness = staleness.or(Some(why));
            }
        }
        staleness
    }

    pub(super) fn fetcher(&self, space: SpaceId, address: u64) -> Fetcher {
        Fetcher {
            thread: self.running.map_or(0, |(thread, _)| thread),
            space,
            address: address / PAGE_SIZE * PAGE_SIZE,
        }
    }

    /// Edits a page's views, given its bytes in memory, and tells engines of the instructions that this may affect.
    fn change_views(&mut self, id: PageId, change: impl FnOnce(&mut CacheViews, &PageBytes)) {
        let Some((caches, memory, lists)) = self.pages.caches_mut(id) else { return };
        let views = |caches: &CacheViews| {
            let lags = caches.lags.iter().map(|lag| &lag.view);
            lags.chain([&caches.instruction]).cloned().collect::<Vec<_>>()
        };
        let before = views(caches);
        change(caches, memory);
        caches.tidy();
        lists.update(id, caches);
        let after = views(caches);
        let gone = before.iter().filter(|old| !after.iter().any(|new| Rc::ptr_eq(old, new)));
        let refreshed: Vec<_> = gone.filter_map(|old| difference(old, &caches.instruction)).collect();
        for offsets in refreshed {
            self.retranslate_code(id, offsets);
        }
    }

    /// The staleness of these bytes has changed.
    fn retranslate_code(&mut self, id: PageId, offsets: Range<usize>) {
        // A checkpoint that kept the same frame would be given the same code.
        if self.pages.unshare(&self.arena, id) == Ok(true) {
            self.arena.log.record(Change::AllTranslations);
        }
        self.overwrite_code(self.pages.get(id).frame.id(), offsets);
    }

    /// Each with its address.
    pub(super) fn written_pages_in(&self, space: SpaceId, range: &Range<u64>) -> Vec<(u64, PageId)> {
        let private = self.spaces.get(space.0).private.range(page_numbers(range));
        let mut pages: Vec<_> = private.map(|(number, page)| (number * PAGE_SIZE, page)).collect();
        for mapping in self.mappings_in(space, range.clone()) {
            let start = mapping.start.max(range.start / PAGE_SIZE * PAGE_SIZE);
            if let Backing::Object { id, offset } = mapping.backing_at(start) {
                let offsets = offset..offset.saturating_add(mapping.end.min(range.end) - start);
                let shared = self.written_object_pages_in(id, page_numbers(&offsets));
                pages.extend(shared.map(|(number, page)| (start + (number * PAGE_SIZE - offset), page)));
            }
        }
        pages
    }
}

/// From the first offset at which two pages differ to the last, in whole words.
fn difference(a: &PageBytes, b: &PageBytes) -> Option<Range<usize>> {
    let words = || a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0);
    let first = words().position(|(a, b)| a != b)?;
    let last = words().rposition(|(a, b)| a != b)?;
    Some(4 * first..4 * (last + 1))
}

/// Copies `bytes` into a view that others may share.
fn update(view: &mut Rc<PageBytes>, offset: usize, bytes: &[u8]) {
    let offsets = offset..offset + bytes.len();
    if view[offsets.clone()] != *bytes {
        Rc::make_mut(view)[offsets].copy_from_slice(bytes);
    }
}
