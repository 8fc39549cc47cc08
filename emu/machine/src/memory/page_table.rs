//! Which page is at which page number, in a space or an object.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use super::{PAGE_SIZE, pages::PageId};

const LEAF: u64 = 128;
/// With its counts and its place in the tree.
const LEAF_BYTES: u64 = LEAF * size_of::<PageId>() as u64 + 48;

/// A sparse array of pages, by page number.
#[derive(Clone, Default)]
pub(super) struct PageTable(BTreeMap<u64, Rc<[Option<PageId>; LEAF as usize]>>);

impl PageTable {
    /// Of the host's memory, if no clone shared its leaves.
    pub fn bytes(&self) -> u64 {
        self.0.len() as u64 * LEAF_BYTES
    }

    pub fn get(&self, number: u64) -> Option<PageId> {
        self.0.get(&(number / LEAF))?[(number % LEAF) as usize]
    }

    pub fn set(&mut self, number: u64, page: PageId) {
        let leaf = self.0.entry(number / LEAF).or_insert_with(|| Rc::new([None; LEAF as usize]));
        Rc::make_mut(leaf)[(number % LEAF) as usize] = Some(page);
    }

    pub fn range(&self, numbers: Range<u64>) -> impl Iterator<Item = (u64, PageId)> {
        let Range { start, end } = numbers;
        self.0.range(start / LEAF..end.max(start).div_ceil(LEAF)).flat_map(move |(&key, leaf)| {
            (start.max(key * LEAF)..end.min((key + 1) * LEAF))
                .filter_map(|number| Some((number, leaf[(number % LEAF) as usize]?)))
        })
    }

    pub fn take(&mut self, numbers: Range<u64>) -> Vec<(u64, PageId)> {
        let taken: Vec<_> = self.range(numbers).collect();
        for pages in taken.chunk_by(|a, b| a.0 / LEAF == b.0 / LEAF) {
            let key = pages[0].0 / LEAF;
            let Some(leaf) = self.0.get_mut(&key).map(Rc::make_mut) else { continue };
            pages.iter().for_each(|(number, _)| leaf[(number % LEAF) as usize] = None);
            if leaf.iter().all(Option::is_none) {
                self.0.remove(&key);
            }
        }
        taken
    }
}

pub(super) const ALL_PAGES: Range<u64> = 0..u64::MAX / PAGE_SIZE;

pub(super) fn page_numbers(addresses: &Range<u64>) -> Range<u64> {
    addresses.start / PAGE_SIZE..addresses.end.div_ceil(PAGE_SIZE)
}
