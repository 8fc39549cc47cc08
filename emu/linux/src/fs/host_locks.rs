//! Passing the guest's locks on to the host, for files on writable mounts.
//!
//! A lock also orders what its holders write. Syscalls see the host's present anyway, so only shared mappings need
//! care: they are written back before a lock is given up, and compared with the host's files after one is taken.

use std::{ops::RangeInclusive, rc::Rc, sync::atomic::AtomicBool, time::Duration};

use trapbox_machine::Memory;

use super::{Files, InodeId, locks::Lock};
use crate::{
    Errno,
    host::{Host, HostLock, LockClass, LockOutcome},
};

impl Lock {
    pub fn for_host(&self) -> HostLock {
        HostLock { class: self.owner.class(), range: self.range.clone(), is_exclusive: self.is_exclusive }
    }
}

impl Files {
    /// For a lock that nothing in the sandbox is in the way of. Returns false where something outside is.
    /// Given the interrupt flag, waits for that. `is_retry` says that it was in the way before.
    pub(super) fn lock_on_host(
        &mut self,
        id: InodeId,
        lock: &Lock,
        interrupt: Option<&AtomicBool>,
        is_retry: bool,
        memory: &mut Memory,
    ) -> Result<bool, Errno> {
        let Some(node) = self.tree[id].on_host() else { return Ok(true) };
        if !lock.is_exclusive {
            // It may take the place of an exclusive one.
            self.write_back_all(memory);
        }
        let number = self.tree[id].number;
        let usual = if is_retry { LockOutcome::Busy } else { LockOutcome::Taken };
        let unusual = self.journal.observe(|| {
            Some((node.lock(number, &lock.for_host(), interrupt), 0)).filter(|(outcome, _)| *outcome != Ok(usual))
        });
        match unusual.map_or(Ok(usual), |outcome| *outcome)? {
            LockOutcome::Busy => return Ok(false),
            LockOutcome::Gone => self.displace(id),
            LockOutcome::Taken => self.locks.have_reached_host = true,
        }
        Ok(true)
    }

    /// For when a lock on this file has been taken.
    pub(super) fn refresh_mapped_files(&mut self, locked: InodeId, memory: &mut Memory) -> Result<(), Errno> {
        if self.tree[locked].volume.reaches_host() {
            Rc::clone(&self.mapped).keys().try_for_each(|&id| self.refresh_whole(id, memory))?;
        }
        Ok(())
    }

    /// Gives up what no process of the guest holds any longer in `range`.
    pub(super) fn unlock_on_host(
        &mut self,
        id: InodeId,
        class: LockClass,
        range: &RangeInclusive<u64>,
        memory: &mut Memory,
    ) {
        if !self.tree[id].volume.reaches_host() {
            return;
        }
        self.write_back_all(memory);
        let held = self.locks.held.get(&id).into_iter().flatten().filter(|lock| lock.owner.class() == class);
        let kept: Vec<_> = held.map(|lock| lock.range.clone()).collect();
        let number = self.tree[id].number;
        let host = &self.layout.host;
        let _ = self.journal.perform(|| {
            if kept.is_empty() {
                host.unlock_file(number, class);
            } else if class == LockClass::Record {
                host.unlock_ranges(number, &gaps(range, &kept));
            }
            Ok(0)
        });
    }

    /// For `F_GETLK`.
    pub(super) fn conflict_on_host(&mut self, id: InodeId, wanted: &Lock) -> Option<HostLock> {
        let node = self.tree[id].on_host()?;
        let number = self.tree[id].number;
        self.journal.observe(|| node.conflicting_lock(number, &wanted.for_host()).zip(Some(0))).as_deref().cloned()
    }

    /// For a guest that has gone back in time. A lock that another process has taken since can't be had again.
    pub(super) fn retake_host_locks(&self) {
        self.layout.host.unlock_everything();
        for (&id, locks) in self.locks.held.iter() {
            let Some(node) = self.tree[id].on_host() else { continue };
            for lock in locks {
                let _ = node.lock(self.tree[id].number, &lock.for_host(), None);
            }
        }
    }

    /// Lets up to `timeout` nanoseconds of the host's time pass, in which a lock may become free.
    pub(super) fn await_host_locks(&mut self, timeout: Option<u64>) {
        let _ = self.journal.perform(|| {
            Host::pause(timeout.map_or(Duration::MAX, Duration::from_nanos));
            Ok(0)
        });
    }
}

/// The parts of `range` outside all of `kept`, which are in the order of their starts.
fn gaps(range: &RangeInclusive<u64>, kept: &[RangeInclusive<u64>]) -> Vec<RangeInclusive<u64>> {
    let mut next = *range.start();
    let mut gaps = Vec::new();
    for lock in kept.iter().filter(|lock| lock.start() <= range.end()) {
        if next < *lock.start() {
            gaps.push(next..=lock.start() - 1);
        }
        next = next.max(lock.end() + 1);
    }
    if next <= *range.end() {
        gaps.push(next..=*range.end());
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::gaps;

    #[test]
    fn only_what_nobody_holds_is_given_up() {
        assert_eq!(gaps(&(10..=50), &[0..=12, 20..=30, 25..=27, 60..=70]), [13..=19, 31..=50]);
        assert_eq!(gaps(&(10..=50), &[0..=5, 8..=50]), []);
    }
}
