//! What Unicorn's virtual TLB is told, and when it must forget.

use rustc_hash::FxHashMap;
use trapbox_machine::{
    Access, Prot as GuestProt, SpaceId, Watch,
    memory::{PAGE_SIZE, Translation, WriteTranslation},
};
use unicorn_engine::{Prot, TlbEntry};

use crate::run::Run;

/// Guest memory is mapped twice. Executable pages are reached through the first window, where a hook sees each fetch
/// of the translator. Stores go through the second, since any hook over a page keeps its stores on the slow path.
pub const CODE_WINDOW: u64 = 1 << 58;
pub const DATA_WINDOW: u64 = 1 << 59;

/// Unicorn grows its TLB only in a flush. It gets one after this many refills, and then after twice as many.
const FIRST_GROWTH: u64 = 512;
const LAST_GROWTH: u64 = 1 << 16;

pub struct Tlb {
    /// By untagged address. It holds all that Unicorn does, so a change to any other page needs no flush.
    entries: FxHashMap<u64, TlbEntry>,
    space: Option<SpaceId>,
    watches: Vec<Watch>,
    /// Unicorn may hold a page under several tags.
    has_tags: bool,
    refills: u64,
    next_growth: u64,
    needs_flush: bool,
}

impl Default for Tlb {
    fn default() -> Self {
        Self {
            entries: FxHashMap::default(),
            space: None,
            watches: Vec::new(),
            has_tags: false,
            refills: 0,
            next_growth: FIRST_GROWTH,
            needs_flush: false,
        }
    }
}

fn allows(entry: &TlbEntry, access: Access) -> bool {
    let wanted = match access {
        Access::Read => Prot::READ,
        Access::Write => Prot::WRITE,
        Access::Fetch => Prot::EXEC,
    };
    entry.perms & wanted != Prot::NONE
}

impl Tlb {
    /// Whether Unicorn's TLB must be flushed now.
    pub fn take_flush(&mut self) -> bool {
        std::mem::take(&mut self.needs_flush)
    }

    pub fn begin(&mut self, run: &Run<'_>) {
        if self.space != Some(run.space) || self.watches != run.probes.watches {
            (self.space, self.watches) = (Some(run.space), run.probes.watches.to_vec());
            self.forget_all();
        }
    }

    pub fn forget_all(&mut self) {
        self.needs_flush |= !self.entries.is_empty();
        self.entries.clear();
        self.entries.shrink_to(1024);
        (self.has_tags, self.refills, self.next_growth) = (false, 0, FIRST_GROWTH);
    }

    pub fn forget(&mut self, space: SpaceId, start: u64, end: u64) {
        if self.space != Some(space) {
            return;
        }
        let (before, start) = (self.entries.len(), start / PAGE_SIZE * PAGE_SIZE);
        if end.saturating_sub(start) / PAGE_SIZE < before as u64 {
            (start..end).step_by(PAGE_SIZE as usize).for_each(|page| _ = self.entries.remove(&page));
        } else {
            self.entries.retain(|page, _| !(start..end).contains(page));
        }
        if self.entries.len() != before {
            self.needs_flush = true;
            self.next_growth = FIRST_GROWTH;
        }
    }

    /// An entry that Unicorn had, and lost for want of room.
    pub fn refill(&mut self, page: u64, access: Access) -> Option<TlbEntry> {
        let entry = *self.entries.get(&page).filter(|entry| allows(entry, access))?;
        self.refills += 1;
        if self.refills >= self.next_growth {
            (self.refills, self.next_growth) = (0, LAST_GROWTH.min(self.next_growth * 2));
            self.needs_flush = true;
        }
        Some(entry)
    }

    pub fn note_tag(&mut self) {
        self.has_tags = true;
    }

    /// Drops a page whose new entry will overwrite the old one in Unicorn, so that its change costs no flush.
    pub fn will_replace(&mut self, page: u64) {
        // Blocks are also found by address alone, in a cache that only a flush clears.
        if !self.has_tags && self.entries.get(&page).is_some_and(|entry| !allows(entry, Access::Fetch)) {
            self.entries.remove(&page);
        }
    }

    /// `None` where the access is one for the stepper.
    pub fn translate(&self, run: &mut Run<'_>, page: u64, access: Access) -> Option<TlbEntry> {
        let unwatched = self.watches.iter().fold(Prot::ALL, |allowed, watch| {
            let overlaps = watch.addresses.start <= page + (PAGE_SIZE - 1) && page < watch.addresses.end;
            let watched = u32::from(watch.reads) * Prot::READ.0 + u32::from(watch.writes) * Prot::WRITE.0;
            if overlaps { Prot(allowed.0 & !watched) } else { allowed }
        });
        if !allows(&TlbEntry { paddr: 0, perms: unwatched }, access) {
            return None;
        }
        let (memory, space) = (&mut *run.memory, run.space);
        let translation = match access {
            Access::Fetch => memory.code_page(space, page).ok()?.translation,
            Access::Read if !memory.is_ready_for_writes(space, page) => memory.translate_read(space, page).ok()?,
            _ => match memory.translate_write(space, page).ok()? {
                WriteTranslation::Direct(translation) => translation,
                WriteTranslation::HoldsCode(_) => return None,
            },
        };
        let TlbEntry { paddr, perms } = entry_for(&translation);
        Some(TlbEntry { paddr, perms: perms & unwatched })
    }

    pub fn insert(&mut self, page: u64, entry: TlbEntry) {
        self.entries.insert(page, entry);
    }
}

/// Never writable and executable at once: Unicorn would keep the stores on its slow path.
fn entry_for(translation: &Translation) -> TlbEntry {
    let (window, perms) = match (translation.writable, translation.prot.contains(GuestProt::EXEC)) {
        (true, _) => (DATA_WINDOW, Prot::READ | Prot::WRITE),
        (false, true) if !translation.prot.allows(Access::Read) => (CODE_WINDOW, Prot::EXEC),
        (false, true) => (CODE_WINDOW, Prot::READ | Prot::EXEC),
        (false, false) => (DATA_WINDOW, Prot::READ),
    };
    TlbEntry { paddr: window + u64::from(translation.frame.0) * PAGE_SIZE, perms }
}

pub fn without_fetch(entry: TlbEntry) -> TlbEntry {
    TlbEntry { perms: entry.perms & (Prot::READ | Prot::WRITE), ..entry }
}
