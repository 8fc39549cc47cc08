//! How engines learn that something they cached is void.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use super::{FrameId, Memory, SpaceId};

/// An engine that falls further behind than this starts afresh.
const REMEMBERED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// These addresses may now lead to other frames, or allow other accesses.
    Translations { space: SpaceId, start: u64, end: u64 },
    /// The same for every address of every space. Code translated from a frame stays good.
    AllTranslations,
    /// Code translated from this frame is void, and its marks are gone.
    Code(FrameId),
    /// All translations and all code are void.
    Everything,
}

#[derive(Default)]
pub(super) struct Log {
    recent: RefCell<VecDeque<Change>>,
    count: Cell<u64>,
}

impl Log {
    pub fn record(&self, change: Change) {
        let mut recent = self.recent.borrow_mut();
        if recent.len() == REMEMBERED {
            recent.pop_front();
        }
        recent.push_back(change);
        self.count.set(self.count.get() + 1);
    }
}

/// How far one engine has read the changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    seen: u64,
    identity: u64,
}

impl Memory {
    /// An engine asks this when a run starts, and after each call that takes the memory mutably.
    #[inline]
    pub fn has_changes(&self, cursor: &Cursor) -> bool {
        cursor.seen != self.arena.log.count.get() || cursor.identity != self.identity
    }

    /// The oldest change that `cursor` hasn't seen.
    pub fn next_change(&self, cursor: &mut Cursor) -> Option<Change> {
        if cursor.identity != self.identity {
            if cursor.identity == 0 {
                // A new engine has cached nothing yet.
                cursor.seen = self.arena.log.count.get();
            }
            cursor.identity = self.identity;
            return Some(Change::AllTranslations);
        }
        let (recent, count) = (self.arena.log.recent.borrow(), self.arena.log.count.get());
        let Some(index) = (recent.len() as u64).checked_sub(count - cursor.seen) else {
            cursor.seen = count;
            return Some(Change::Everything);
        };
        let change = *recent.get(index as usize)?;
        cursor.seen += 1;
        Some(change)
    }
}
