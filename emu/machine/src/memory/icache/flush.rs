//! The flushes that a guest can ask for, and whom each reaches.

use std::{ops::Range, rc::Rc};

use super::{CacheViews, Fetchers, Lag, Staleness, update};
use crate::memory::{Change, Memory, PAGE_SIZE, PageBytes, SpaceId, offset_in_page, pages::PageId};

/// In bytes: what one `dc cvau` or `ic ivau` covers.
pub const CACHE_LINE: u64 = 64;
type Line = [u8; CACHE_LINE as usize];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheOperation {
    /// aarch64's `dc cvau`.
    CleanData,
    /// aarch64's `ic ivau`. It brings in only what was cleaned before.
    InvalidateInstructions,
}

/// An operation on one line that has been issued, and that only a `dsb` of the same thread is sure to complete.
#[derive(Clone)]
pub(super) struct InFlight {
    thread: u32,
    operation: CacheOperation,
    /// Of the line.
    address: u64,
    /// What it carries, from memory or from the point of unification.
    bytes: Line,
}

impl InFlight {
    pub fn invalidates(&self, line: usize) -> bool {
        self.operation == CacheOperation::InvalidateInstructions && self.line() == line
    }

    fn line(&self) -> usize {
        offset_in_page(self.address) / CACHE_LINE as usize
    }

    /// Takes only the words that are current: another thread may have flushed newer ones meanwhile.
    fn land(&self, view: &mut Rc<PageBytes>, memory: &PageBytes) {
        for (offset, word) in (offset_in_page(self.address)..).step_by(4).zip(self.bytes.chunks(4)) {
            if memory[offset..offset + 4] == *word {
                update(view, offset, word);
            }
        }
    }
}

impl CacheViews {
    /// Before an invalidation by virtual address, with all the addresses at which the page is cached separately.
    fn leave_aliases_behind(&mut self, flushed: u64, aliases: &[u64]) {
        for &alias in aliases.iter().filter(|&&alias| alias != flushed) {
            self.leave_behind(Fetchers::Address(alias), Staleness::FlushedThrough(flushed));
        }
    }

    /// The views that an invalidation through the page at this address reaches; `None` stands for all its addresses.
    fn views_reached(&mut self, through: Option<u64>) -> impl Iterator<Item = &mut Rc<PageBytes>> {
        let is_reached = move |lag: &&mut Lag| match (lag.of, through) {
            (Fetchers::Address(alias), Some(flushed)) => alias == flushed,
            _ => lag.why != Staleness::NotSynchronized,
        };
        self.lags.iter_mut().filter(is_reached).map(|lag| &mut lag.view).chain([&mut self.instruction])
    }

    /// Cleans and invalidates, with all the barriers.
    pub(super) fn flush(&mut self, memory: &PageBytes, offsets: Range<usize>, through: Option<u64>) {
        let bytes = &memory[offsets.clone()];
        update(&mut self.unified, offsets.start, bytes);
        for view in self.views_reached(through) {
            update(view, offsets.start, bytes);
        }
        self.patches.retain(|offset, _| !offsets.contains(offset));
    }

    fn complete(&mut self, done: &InFlight, memory: &PageBytes, aliases: &[u64]) {
        if done.operation == CacheOperation::CleanData {
            return done.land(&mut self.unified, memory);
        }
        let page = done.address / PAGE_SIZE * PAGE_SIZE;
        self.leave_aliases_behind(page, aliases);
        self.leave_behind(Fetchers::Thread(done.thread), Staleness::NotSynchronized);
        for view in self.views_reached(Some(page)) {
            done.land(view, memory);
        }
        let start = offset_in_page(done.address);
        let is_flushed = |offset: usize| {
            let word = offset.checked_sub(start).and_then(|place| done.bytes.get(place..place + 4));
            word == Some(&memory[offset..offset + 4])
        };
        self.patches.retain(|offset, _| !is_flushed(*offset));
    }
}

impl Memory {
    /// A flush by virtual address with all its barriers, such as arm's `cacheflush`. The caller rounds to cache lines.
    pub fn flush_range(&mut self, space: SpaceId, range: Range<u64>) {
        if !self.options.track_icache || range.is_empty() {
            return;
        }
        for (start, id) in self.written_pages_in(space, &range) {
            if self.written_page(space, start) != Some(id) {
                continue;
            }
            let offsets = range.start.saturating_sub(start) as usize..(range.end - start).min(PAGE_SIZE) as usize;
            let aliases = self.cache_aliases(id);
            self.change_views(id, |caches, memory| {
                caches.leave_aliases_behind(start, &aliases);
                caches.flush(memory, offsets, Some(start));
            });
        }
    }

    /// The running thread issues an operation on the line that holds `address`.
    pub fn issue_cache_operation(&mut self, space: SpaceId, address: u64, operation: CacheOperation) {
        let thread = self.fetcher(space, address).thread;
        let Some(id) = self.written_page(space, address) else { return };
        let Some((caches, memory, lists)) = self.pages.caches_mut(id) else { return };
        let source = if operation == CacheOperation::CleanData { memory } else { &*caches.unified };
        let address = address / CACHE_LINE * CACHE_LINE;
        let line = offset_in_page(address) / CACHE_LINE as usize;
        let issued = InFlight { thread, operation, address, bytes: source.as_chunks().0[line] };
        if operation == CacheOperation::InvalidateInstructions {
            let is_being_cleaned = |other: &InFlight| {
                other.operation == CacheOperation::CleanData && other.line() == line && other.bytes != issued.bytes
            };
            let is_early = caches.in_flight.iter().any(is_being_cleaned);
            caches.invalidated_early = caches.invalidated_early & !(1 << line) | u64::from(is_early) << line;
        }
        caches.in_flight.retain(|other| (other.thread, other.operation, other.address) != (thread, operation, address));
        caches.in_flight.push(issued);
        lists.in_flight.insert(id);
    }

    /// aarch64's `dsb`: completes the operations that the running thread has issued.
    pub fn complete_cache_operations(&mut self) {
        let thread = self.running.map_or(0, |(thread, _)| thread);
        for id in self.pages.worklists.in_flight.clone() {
            let aliases = self.cache_aliases(id);
            self.change_views(id, |caches, memory| {
                let done: Vec<_> = caches.in_flight.extract_if(.., |each| each.thread == thread).collect();
                for each in &done {
                    caches.complete(each, memory, &aliases);
                }
            });
        }
    }

    /// Whether an `isb` would make a difference. Where it wouldn't, an engine may take one for a `nop`.
    pub fn awaits_context_synchronization(&self) -> bool {
        !self.pages.worklists.prefetched.is_empty()
    }

    /// aarch64's `isb`, or any exception: the running thread drops what it has fetched ahead.
    #[inline]
    pub fn synchronize_context(&mut self) {
        if self.awaits_context_synchronization() {
            let own = Fetchers::Thread(self.running.map_or(0, |(thread, _)| thread));
            for id in self.pages.worklists.prefetched.clone() {
                self.change_views(id, |caches, _| {
                    caches.lags.retain(|lag| (lag.of, lag.why) != (own, Staleness::NotSynchronized));
                });
            }
        }
    }

    /// RISC-V's flush of whole caches, which reaches some threads of one process, and misses the others.
    pub fn flush_process(&mut self, space: SpaceId, reached: &[u32], missed: &[u32]) {
        let lists = &mut self.pages.worklists;
        let mut pages = std::mem::take(&mut lists.unflushed);
        if !pages.is_empty() {
            // The next store to each of them has to come by again.
            self.arena.log.record(Change::AllTranslations);
        }
        pages.extend(&lists.lagging);
        for id in pages {
            let other_processes = self.other_processes(id, space);
            self.change_views(id, |caches, memory| {
                let behind = caches.lags.iter().position(|lag| lag.of == Fetchers::Process(space));
                let behind = behind.map(|index| caches.lags.swap_remove(index));
                for of in missed.iter().copied().map(Fetchers::Thread) {
                    match &behind {
                        Some(lag) => caches.lags.push(Lag { of, ..lag.clone() }),
                        None => caches.leave_behind(of, Staleness::FlushedByOtherThread),
                    }
                }
                for other in other_processes {
                    caches.leave_behind(Fetchers::Process(other), Staleness::FlushedByOtherProcess);
                }
                caches.lags.retain(|lag| !matches!(lag.of, Fetchers::Thread(thread) if reached.contains(&thread)));
                caches.patches.clear();
                update(&mut caches.instruction, 0, memory);
                caches.unified = Rc::clone(&caches.instruction);
            });
        }
    }

    /// The addresses at which a virtually indexed cache may hold lines of the page. None for a physical index.
    fn cache_aliases(&self, id: PageId) -> Vec<u64> {
        let places = if self.options.icache_has_aliases { self.executable_places(id) } else { Vec::new() };
        places.into_iter().map(|(_, address)| address).collect()
    }

    fn other_processes(&self, id: PageId, space: SpaceId) -> Vec<SpaceId> {
        let places = if self.spaces.len() > 1 { self.executable_places(id) } else { Vec::new() };
        places.into_iter().map(|(other, _)| other).filter(|other| *other != space).collect()
    }
}
