//! Which thread wrote an unflushed instruction, and which may run it meanwhile.
//!
//! Stores aren't tracked, but threads take turns. So what has changed in a turn is the work of the thread that ran.

use std::ops::Range;

use super::{Fetchers, Staleness, difference, update};
use crate::memory::{Change, Memory, SpaceId, offset_in_page, page_pieces, pages::PageId};

/// A word that has replaced an instruction, and is still to be flushed.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    writer: u32,
    word: [u8; 4],
    /// Where another thread has run it.
    pub run: Option<UnflushedPatch>,
}

/// An instruction that one thread has run while the thread that wrote it had still to flush it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnflushedPatch {
    pub address: u64,
    pub run_by: u32,
}

/// The offsets of the aligned words that these bytes lie in.
fn words(offsets: Range<usize>) -> impl Iterator<Item = usize> {
    (offsets.start / 4 * 4..offsets.end).step_by(4)
}

impl Memory {
    /// Call it before a thread runs.
    #[inline]
    pub fn switch_to(&mut self, thread: u32, space: SpaceId) {
        if self.options.track_icache && self.running != Some((thread, space)) {
            self.switch(thread, space);
        }
    }

    fn switch(&mut self, thread: u32, space: SpaceId) {
        let Some((old_thread, old_space)) = self.running.replace((thread, space)) else { return };
        let written = std::mem::take(&mut self.pages.worklists.written);
        if !written.is_empty() {
            // The next store to each of them has to come by again.
            self.arena.log.record(Change::AllTranslations);
        }
        for id in written {
            self.attribute_patches(id, old_thread);
        }
        let is_affected = |of| match of {
            Fetchers::Thread(lagging) => lagging == thread || lagging == old_thread,
            Fetchers::Process(lagging) => (lagging == space) != (lagging == old_space),
            Fetchers::Address(_) => false,
        };
        for id in self.pages.worklists.lagging.clone() {
            let Some(caches) = &self.pages.get(id).caches else { continue };
            let lags = caches.lags.iter().filter(|lag| is_affected(lag.of));
            for offsets in lags.filter_map(|lag| difference(&lag.view, &caches.instruction)).collect::<Vec<_>>() {
                self.retranslate_code(id, offsets);
            }
        }
    }

    fn attribute_patches(&mut self, id: PageId, writer: u32) {
        let Some((caches, memory, _)) = self.pages.caches_mut(id) else { return };
        let pairs = caches.instruction.as_chunks::<4>().0.iter().zip(memory.as_chunks::<4>().0);
        // Zeros are no instruction, and what replaces them is new code or data.
        for (index, (_, &word)) in pairs.enumerate().filter(|(_, (old, new))| old != new && **old != [0; 4]) {
            if caches.patches.get(&(4 * index)).is_none_or(|patch| patch.word != word) {
                caches.patches.insert(4 * index, Patch { writer, word, run: None });
            }
        }
    }

    /// The thread that wrote all that is stale in these bytes, if that is not the running one.
    pub fn other_writer(&self, space: SpaceId, address: u64, length: usize) -> Option<u32> {
        let page = self.pages.get(self.written_page(space, address)?);
        let (caches, memory) = (page.caches.as_ref()?, page.frame.bytes());
        let start = offset_in_page(address);
        memory.get(start..start + length)?;
        let stale = words(start..start + length).filter(|&at| caches.instruction[at..at + 4] != memory[at..at + 4]);
        let mut writers = stale.map(|at| {
            let patch = caches.patches.get(&at).filter(|patch| patch.word == memory[at..at + 4]);
            patch.map(|patch| patch.writer)
        });
        let writer = writers.next()??;
        (writers.all(|other| other == Some(writer)) && writer != self.fetcher(space, address).thread).then_some(writer)
    }

    /// Lets all threads but `writer` run the bytes that it has written. It still owes the flush.
    pub fn accept_patch(&mut self, space: SpaceId, address: u64, length: usize, writer: u32) {
        let Some(id) = self.written_page(space, address) else { return };
        let run = UnflushedPatch { address, run_by: self.fetcher(space, address).thread };
        let offsets = offset_in_page(address)..offset_in_page(address) + length;
        self.change_views(id, |caches, memory| {
            caches.leave_behind(Fetchers::Thread(writer), Staleness::NotFlushed);
            for lag in caches.lags.iter_mut().filter(|lag| lag.of != Fetchers::Thread(writer)) {
                update(&mut lag.view, offsets.start, &memory[offsets.clone()]);
            }
            update(&mut caches.instruction, offsets.start, &memory[offsets.clone()]);
            for offset in words(offsets.clone()) {
                caches.patches.entry(offset).and_modify(|patch| patch.run = Some(run));
            }
        });
        self.retranslate_code(id, offsets);
    }

    /// Lets everybody run these bytes, since they do what the old ones did.
    pub fn accept_equivalent(&mut self, space: SpaceId, address: u64, length: usize) {
        for (address, piece) in page_pieces(address, length) {
            let Some(id) = self.written_page(space, address) else { continue };
            let offsets = offset_in_page(address)..offset_in_page(address) + piece.len();
            self.change_views(id, |caches, memory| {
                for view in caches.lags.iter_mut().map(|lag| &mut lag.view).chain([&mut caches.instruction]) {
                    update(view, offsets.start, &memory[offsets.clone()]);
                }
            });
        }
    }

    /// An instruction that the running thread has written and not flushed, and that another thread has run.
    #[inline]
    pub fn unflushed_patch(&self) -> Option<UnflushedPatch> {
        // Each syscall asks.
        let (thread, _) = self.running.filter(|_| !self.pages.worklists.patched.is_empty())?;
        let caches = self.pages.worklists.patched.iter().filter_map(|&id| self.pages.get(id).caches.as_ref());
        caches.flat_map(|caches| caches.patches.values()).find_map(|patch| patch.run.filter(|_| patch.writer == thread))
    }

    /// A thread has ended, and its number may be used again.
    pub fn forget_thread(&mut self, thread: u32) {
        self.forget_fetchers(Fetchers::Thread(thread));
    }

    pub(in crate::memory) fn forget_process(&mut self, space: SpaceId) {
        self.forget_fetchers(Fetchers::Process(space));
    }

    fn forget_fetchers(&mut self, gone: Fetchers) {
        for id in self.pages.worklists.lagging.clone() {
            self.change_views(id, |caches, _| caches.lags.retain(|lag| lag.of != gone));
        }
    }
}
