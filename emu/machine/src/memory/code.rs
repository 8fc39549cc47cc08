//! Which bytes engines have translated, so that a write to them is noticed through any mapping.

use std::ops::Range;

use super::{
    Access, Change, FrameId, Memory, MemoryFault, PAGE_SIZE, PageBytes, SpaceId, Translation, access::Found,
    icache::Fetcher,
};

/// A frame that takes this many stores beside its code has probably become data. Its code is dropped, so that
/// stores go straight to it again.
const STORES_BESIDE_CODE: u32 = 4096;

pub(super) struct CodeMap {
    /// One bit a byte.
    translated: [u64; PAGE_SIZE as usize / 64],
    stores: u32,
}

/// The words of a bitmap that `bits` touches, each with its mask.
fn masks(bits: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (bits.start / 64..bits.end.div_ceil(64)).map(move |word| {
        let (low, high) = (bits.start.saturating_sub(word * 64), (bits.end - word * 64).min(64));
        (word, (u64::MAX << low) & (u64::MAX >> (64 - high)))
    })
}

/// An executable page, as an engine decodes it.
pub struct CodePage<'a> {
    pub translation: Translation,
    memory: &'a Memory,
    found: Found,
    fetcher: Fetcher,
}

impl CodePage<'_> {
    pub fn bytes(&self) -> &PageBytes {
        self.memory.frame(&self.found).bytes()
    }

    /// Whether any of these bytes were written and not flushed. An engine declines such an instruction.
    pub fn is_stale(&self, range: Range<usize>) -> bool {
        let Found::Page(page) = self.found else { return false };
        let caches = self.memory.pages.get(page).caches.as_ref();
        caches.is_some_and(|caches| caches.stale_view(self.fetcher, self.bytes(), range).is_some())
    }
}

impl Memory {
    /// Call it only where the guest really fetches, and again after any change to the page's translation.
    pub fn code_page(&mut self, space: SpaceId, address: u64) -> Result<CodePage<'_>, MemoryFault> {
        let (found, prot) = self.readable_page(space, address, Access::Fetch)?;
        let fetcher = self.fetcher(space, address);
        Ok(CodePage { translation: self.lend(self.frame(&found), prot, false), memory: self, found, fetcher })
    }

    /// Asks for a [`Change::Code`] when any of these bytes of the frame is written or flushed.
    pub fn mark_code(&mut self, frame: FrameId, range: Range<usize>) {
        let was_writable = self.arena.with_state(frame, |state| {
            let map = state.code.get_or_insert_with(|| Box::new(CodeMap { translated: [0; _], stores: 0 }));
            masks(range).for_each(|(word, mask)| map.translated[word] |= mask);
            std::mem::take(&mut state.lent_writable)
        });
        if was_writable {
            self.arena.log.record(Change::AllTranslations);
        }
    }

    pub(super) fn holds_code(&self, frame: FrameId) -> bool {
        self.arena.with_state(frame, |state| state.code.is_some())
    }

    pub(super) fn overwrite_code(&self, frame: FrameId, range: Range<usize>) {
        let void = self.arena.with_state(frame, |state| {
            state.code.as_mut().is_some_and(|map| {
                map.stores += 1;
                map.stores > STORES_BESIDE_CODE || masks(range).any(|(word, mask)| map.translated[word] & mask != 0)
            })
        });
        if void {
            self.arena.drop_code(frame);
        }
    }
}
