//! The pages that the guest has written, with their count against the limit.

use std::{num::NonZeroU32, rc::Rc};

use super::{
    FaultKind, PageBytes,
    arena::{Arena, Frame},
    icache::{CacheViews, Worklists},
    table::Table,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PageId(NonZeroU32);

#[derive(Clone)]
pub(super) struct Page {
    pub frame: Frame,
    /// Spaces and objects that hold it. More than one only after a fork.
    holders: u32,
    /// `None` until the page is first executable.
    pub caches: Option<Box<CacheViews>>,
}

#[derive(Clone)]
pub(super) struct Pages {
    table: Table<Page>,
    limit: u64,
    exhausted: bool,
    pub worklists: Worklists,
}

impl Pages {
    pub fn new(limit: u64) -> Self {
        Self { table: Table::new(), limit, exhausted: false, worklists: Worklists::default() }
    }

    pub fn count(&self) -> u64 {
        self.table.len() as u64
    }

    pub fn peak(&self) -> u64 {
        self.table.peak() as u64
    }

    pub fn is_exhausted(&self) -> bool {
        self.exhausted
    }

    pub fn out_of_memory(&mut self) -> FaultKind {
        self.exhausted = true;
        FaultKind::OutOfMemory
    }

    pub fn create(&mut self, arena: &Rc<Arena>, contents: Option<&PageBytes>) -> Result<PageId, FaultKind> {
        let frame = (self.count() < self.limit).then(|| arena.allocate(contents)).flatten();
        let frame = frame.ok_or_else(|| self.out_of_memory())?;
        let index = self.table.insert(Page { frame, holders: 1, caches: None });
        Ok(PageId(NonZeroU32::MIN.saturating_add(index)))
    }

    pub fn get(&self, id: PageId) -> &Page {
        self.table.get(id.0.get() - 1)
    }

    pub fn get_mut(&mut self, id: PageId) -> &mut Page {
        self.table.get_mut(id.0.get() - 1)
    }

    /// The views of a page that has been executable, with its bytes.
    pub fn caches_mut(&mut self, id: PageId) -> Option<(&mut CacheViews, &PageBytes, &mut Worklists)> {
        self.get(id).caches.as_ref()?;
        let Page { frame, caches, .. } = self.table.get_mut(id.0.get() - 1);
        Some((caches.as_mut()?, frame.bytes(), &mut self.worklists))
    }

    pub fn has_other_holders(&self, id: PageId) -> bool {
        self.get(id).holders > 1
    }

    pub fn hold(&mut self, id: PageId) {
        self.get_mut(id).holders += 1;
    }

    pub fn release(&mut self, id: PageId) {
        let page = self.get_mut(id);
        page.holders -= 1;
        if page.holders == 0 && self.table.remove(id.0.get() - 1).caches.is_some() {
            self.worklists.forget(id);
        }
    }

    /// Readies a page for writing. Returns what [`Self::unshare`] does.
    pub fn prepare_write(&mut self, arena: &Rc<Arena>, id: PageId) -> Result<bool, FaultKind> {
        if self.get(id).caches.is_some() {
            self.worklists.note_write(id);
        }
        self.unshare(arena, id)
    }

    /// Gives a page a frame that no checkpoint shares.
    /// Returns whether an engine may hold a translation to a frame that the page has just left.
    pub fn unshare(&mut self, arena: &Rc<Arena>, id: PageId) -> Result<bool, FaultKind> {
        let page = self.get_mut(id);
        if !page.frame.is_shared() {
            return Ok(false);
        }
        match arena.allocate(Some(page.frame.bytes())) {
            Some(copy) => Ok(std::mem::replace(&mut page.frame, copy).is_lent()),
            None => Err(self.out_of_memory()),
        }
    }
}
