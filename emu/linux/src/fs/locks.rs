//! Advisory locks: `flock`, and the record locks of processes and of open files.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    rc::Rc,
};

use trapbox_machine::Memory;

use super::{FileId, Files, InodeId, TableId};
use crate::{ThreadId, host::LockClass};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LockOwner {
    /// `F_SETLK`. Linux, too, gives these to the table of descriptors.
    Table(TableId),
    /// `F_OFD_SETLK`.
    File(FileId),
    /// `flock`, whose locks conflict only with each other.
    Whole(FileId),
}

impl LockOwner {
    pub fn class(self) -> LockClass {
        if matches!(self, Self::Whole(_)) { LockClass::Flock } else { LockClass::Record }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Lock {
    pub owner: LockOwner,
    pub range: RangeInclusive<u64>,
    pub is_exclusive: bool,
    /// What `F_GETLK` shows.
    pub pid: i32,
}

impl Lock {
    pub const EVERYTHING: RangeInclusive<u64> = 0..=i64::MAX as u64;

    fn conflicts_with(&self, other: &Self) -> bool {
        self.owner != other.owner
            && self.owner.class() == other.owner.class()
            && (self.is_exclusive || other.is_exclusive)
            && self.range.start() <= other.range.end()
            && other.range.start() <= self.range.end()
    }
}

#[derive(Clone, Default)]
pub(super) struct Locks {
    /// Each list is in the order of the ranges' starts.
    pub held: Rc<BTreeMap<InodeId, Vec<Lock>>>,
    count: usize,
    /// Who waits for whom.
    waiting: Rc<BTreeMap<ThreadId, (LockOwner, LockOwner)>>,
    /// The threads that wait for a holder outside the sandbox.
    pub waiting_for_host: BTreeSet<ThreadId>,
    /// Whether one has ever been taken on the host.
    pub have_reached_host: bool,
}

impl Locks {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn conflict(&self, id: InodeId, wanted: &Lock) -> Option<&Lock> {
        self.held.get(&id)?.iter().find(|held| held.conflicts_with(wanted))
    }

    /// Returns false, and doesn't wait, where two processes would wait for each other.
    pub fn start_waiting(&mut self, thread: ThreadId, waiter: LockOwner, holder: LockOwner) -> bool {
        let awaited_by = |owner: &LockOwner| self.waiting.values().find(|wait| wait.0 == *owner).map(|wait| wait.1);
        let mut chain = std::iter::successors(Some(holder), awaited_by).take(self.waiting.len() + 1);
        if matches!(waiter, LockOwner::Table(_)) && chain.any(|owner| owner == waiter) {
            return false;
        }
        Rc::make_mut(&mut self.waiting).insert(thread, (waiter, holder));
        true
    }

    pub fn stop_waiting(&mut self, thread: ThreadId) {
        self.waiting_for_host.remove(&thread);
        if self.waiting.contains_key(&thread) {
            Rc::make_mut(&mut self.waiting).remove(&thread);
        }
    }
}

impl Files {
    /// Puts `new`, or no lock, in the place of what `owner` holds in `range`.
    pub(super) fn replace_locks(
        &mut self,
        id: InodeId,
        owner: LockOwner,
        range: &RangeInclusive<u64>,
        mut new: Option<Lock>,
    ) {
        let (start, end) = (*range.start(), *range.end());
        let former = Rc::make_mut(&mut self.locks.held).remove(&id).unwrap_or_default();
        self.locks.count -= former.len();
        let mut locks = Vec::new();
        for lock in former {
            let (first, last) = (*lock.range.start(), *lock.range.end());
            if lock.owner != owner || last + 1 < start || end + 1 < first {
                locks.push(lock);
            } else if let Some(new) = new.as_mut().filter(|new| new.is_exclusive == lock.is_exclusive) {
                new.range = first.min(*new.range.start())..=last.max(*new.range.end());
            } else {
                let parts = [(first < start).then(|| first..=start - 1), (end < last).then(|| end + 1..=last)];
                locks.extend(parts.into_iter().flatten().map(|range| Lock { range, ..lock.clone() }));
            }
        }
        locks.extend(new);
        locks.sort_by_key(|lock| *lock.range.start());
        self.locks.count += locks.len();
        if !locks.is_empty() {
            Rc::make_mut(&mut self.locks.held).insert(id, locks);
        }
        if self.locks.waiting.values().any(|wait| wait.1 == owner) {
            // They try again, and may find that they no longer wait for this owner.
            Rc::make_mut(&mut self.locks.waiting).retain(|_, wait| wait.1 != owner);
        }
        self.wake(id);
    }

    pub(super) fn unlock(&mut self, id: InodeId, owner: LockOwner, range: &RangeInclusive<u64>, memory: &mut Memory) {
        self.replace_locks(id, owner, range, None);
        self.unlock_on_host(id, owner.class(), range, memory);
    }

    pub(super) fn unlock_all(&mut self, id: InodeId, owner: LockOwner, memory: &mut Memory) {
        if self.locks.held.get(&id).is_some_and(|locks| locks.iter().any(|lock| lock.owner == owner)) {
            self.unlock(id, owner, &Lock::EVERYTHING, memory);
        }
    }
}
