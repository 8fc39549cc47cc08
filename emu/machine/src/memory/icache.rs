//! The worst that an incoherent instruction cache may do: it holds each page's bytes as they were last flushed.
//!
//! Staleness is a matter of contents, so stores need no tracking, data beside code is never blamed, and all
//! mappings of a page agree. As on Linux, a page is flushed once when it first becomes executable.

use std::{ops::Range, rc::Rc};

use super::{
    Backing, Change, Memory, PAGE_SIZE, PageBytes, SpaceId, offset_in_page, page_pieces, page_table::page_numbers,
    pages::PageId,
};

#[derive(Clone)]
pub(super) struct CacheViews {
    /// What has left the data cache.
    unified: Rc<PageBytes>,
    /// What a fetch may still see.
    pub instruction: Rc<PageBytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheOperation {
    /// aarch64's `dc cvau`.
    CleanData,
    /// aarch64's `ic ivau`. It brings in only what was cleaned before.
    InvalidateInstructions,
    Both,
}

impl Memory {
    /// Acts on exactly these bytes, where they are mapped. The caller rounds to cache lines.
    pub fn flush_range(&mut self, space: SpaceId, range: Range<u64>, operation: CacheOperation) {
        if !self.options.track_icache || range.is_empty() {
            return;
        }
        let numbers = page_numbers(&range);
        // A long range is mostly unwritten, so look only where a page can be.
        let starts: Vec<u64> = if numbers.end - numbers.start > 2 {
            self.written_pages_in(space, &range).into_iter().map(|(address, _)| address).collect()
        } else {
            numbers.map(|number| number * PAGE_SIZE).collect()
        };
        for start in starts {
            if let Some(page) = self.written_page(space, start) {
                let (low, high) = (range.start.saturating_sub(start), (range.end - start).min(PAGE_SIZE));
                self.flush_page(page, low as usize..high as usize, operation);
            }
        }
    }

    /// RISC-V's `fence.i`.
    pub fn flush_all(&mut self) {
        if self.pages.unflushed.is_empty() {
            return;
        }
        for page in std::mem::take(&mut self.pages.unflushed) {
            self.kernel_flush(page);
        }
        self.pages.unflushed.clear();
        // The next store to each of them has to come by again.
        self.arena.log.record(Change::AllTranslations);
    }

    /// Fills `buffer` with what a fetch may still see at `address`. Returns how many leading bytes are mapped.
    pub fn peek_flushed(&self, space: SpaceId, address: u64, buffer: &mut [u8]) -> usize {
        let length = self.peek(space, address, buffer);
        for (address, piece) in page_pieces(address, length) {
            if let Some(caches) = self.written_page(space, address).and_then(|id| self.pages.get(id).caches.as_ref()) {
                let offset = offset_in_page(address);
                buffer[piece.clone()].copy_from_slice(&caches.instruction[offset..offset + piece.len()]);
            }
        }
        length
    }

    /// Returns whether this is the first time that the page is executable.
    pub(super) fn start_caching(&mut self, id: PageId) -> bool {
        if !self.options.track_icache || self.pages.get(id).caches.is_some() {
            return false;
        }
        let page = self.pages.get_mut(id);
        let bytes = Rc::new(*page.frame.bytes());
        page.caches = Some(CacheViews { unified: Rc::clone(&bytes), instruction: bytes });
        // Another mapping may be writing to it already.
        self.pages.unflushed.insert(id);
        true
    }

    pub(super) fn first_executable(&mut self, space: SpaceId, range: Range<u64>) {
        if self.options.track_icache {
            for (_, page) in self.written_pages_in(space, &range) {
                self.start_caching(page);
            }
        }
    }

    pub(super) fn kernel_flush(&mut self, page: PageId) {
        self.flush_page(page, 0..PAGE_SIZE as usize, CacheOperation::Both);
    }

    pub(super) fn flush_page(&mut self, id: PageId, range: Range<usize>, operation: CacheOperation) {
        let page = self.pages.get(id);
        let now = &page.frame.bytes()[range.clone()];
        let is_current = |view: &PageBytes| view[range.clone()] == *now;
        if page.caches.as_ref().is_none_or(|caches| is_current(&caches.unified) && is_current(&caches.instruction)) {
            return;
        }
        // Engines keep code by frame, and a checkpoint with the same frame would still find that code stale.
        if self.pages.prepare_write(&self.arena, id) == Ok(true) {
            self.arena.log.record(Change::AllTranslations);
        }
        let page = self.pages.get_mut(id);
        let Some(caches) = &mut page.caches else { return };
        if operation != CacheOperation::InvalidateInstructions {
            Rc::make_mut(&mut caches.unified)[range.clone()].copy_from_slice(&page.frame.bytes()[range.clone()]);
        }
        if operation == CacheOperation::CleanData {
            return;
        }
        let differs = |offset: &usize| caches.instruction[*offset] != caches.unified[*offset];
        if let (Some(first), Some(last)) = (range.clone().find(differs), range.clone().rfind(differs)) {
            Rc::make_mut(&mut caches.instruction)[range.clone()].copy_from_slice(&caches.unified[range]);
            let frame = page.frame.id();
            self.overwrite_code(frame, first..last + 1);
        }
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
