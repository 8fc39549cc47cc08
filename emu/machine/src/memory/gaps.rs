//! The unmapped ranges of a space, kept so that finding one doesn't depend on how many there are.

use std::{collections::BTreeMap, ops::Range};

/// Gaps that are about the wanted size may be just too small. After this many, a larger gap is taken instead.
const NEAR_MISSES: usize = 16;

#[derive(Clone)]
pub(super) struct Gaps {
    /// Start to end.
    all: BTreeMap<u64, u64>,
    /// (log2 of the length, start) to end.
    by_size: BTreeMap<(u32, u64), u64>,
}

impl Gaps {
    pub fn everything() -> Self {
        let mut gaps = Self { all: BTreeMap::new(), by_size: BTreeMap::new() };
        gaps.insert(0..u64::MAX);
        gaps
    }

    /// `range` must be free.
    pub fn take(&mut self, range: Range<u64>) {
        if let Some((&start, &end)) = self.all.range(..=range.start).next_back() {
            self.remove(start..end);
            self.insert(start..range.start);
            self.insert(range.end..end);
        }
    }

    /// `range` must be taken.
    pub fn give(&mut self, mut range: Range<u64>) {
        if let Some((&start, &end)) = self.all.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(start..end);
            range.start = start;
        }
        if let Some(&end) = self.all.get(&range.end) {
            self.remove(range.end..end);
            range.end = end;
        }
        self.insert(range);
    }

    /// A high place for `length` bytes inside `within`, at a multiple of `alignment`.
    pub fn find(&self, length: u64, alignment: u64, within: Range<u64>) -> Option<u64> {
        let place = |(&(_, start), &end): (&(u32, u64), &u64)| {
            let address = end.min(within.end).checked_sub(length)? / alignment * alignment;
            (address >= start.max(within.start)).then_some(address)
        };
        (length.checked_ilog2()?..u64::BITS)
            .filter_map(|size| {
                self.by_size.range((size, 0)..(size, within.end)).rev().take(NEAR_MISSES).find_map(place)
            })
            .max()
    }

    fn insert(&mut self, gap: Range<u64>) {
        if !gap.is_empty() {
            self.all.insert(gap.start, gap.end);
            self.by_size.insert(((gap.end - gap.start).ilog2(), gap.start), gap.end);
        }
    }

    fn remove(&mut self, gap: Range<u64>) {
        self.all.remove(&gap.start);
        self.by_size.remove(&((gap.end - gap.start).ilog2(), gap.start));
    }
}
