//! Locks on the host's files, which keep guests in different sandboxes, and the host's own programs, from each other.
//!
//! For each file and class the host sees one holder, which has the union of what the guest's processes hold. Record
//! locks are taken as locks of an open file description: those of a process would go with any descriptor that trapbox
//! closes, and wouldn't hold between two sandboxes in one process.
//!
//! All that is here is to be called only inside an operation of the [`super::Journal`].

use std::{
    cell::RefCell,
    collections::BTreeMap,
    ops::RangeInclusive,
    os::fd::OwnedFd,
    rc::Rc,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};
use rustix::{
    fs::{self, FlockOperation, OFlags},
    io::Errno,
};

use super::{Host, HostKind, HostNode, HostResult};

/// Each costs a descriptor, and a host process usually has 1024.
const MOST_LOCKED: usize = 512;
/// A wait tries again and again, since one inside the host's kernel couldn't be interrupted from another thread.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// Locks conflict only with those of their own class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LockClass {
    Flock,
    Record,
}

#[derive(Clone, Debug)]
pub(crate) struct HostLock {
    pub class: LockClass,
    pub range: RangeInclusive<u64>,
    pub is_exclusive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LockOutcome {
    Taken,
    Busy,
    /// Another process has deleted the file.
    Gone,
}

/// The descriptors that hold locks, by the guest's inode number.
#[derive(Default)]
pub(super) struct Holders(RefCell<BTreeMap<(u64, LockClass), Rc<OwnedFd>>>);

impl HostNode {
    /// Given an interrupt flag, waits until the lock is free or that is set. `number` is the guest's for the file.
    pub fn lock(&self, number: u64, lock: &HostLock, interrupt: Option<&AtomicBool>) -> HostResult<LockOutcome> {
        let Some(holder) = self.holder(number, lock.class)? else { return Ok(LockOutcome::Gone) };
        let mut pause = FIRST_PAUSE;
        while !try_lock(&holder, lock)? {
            if interrupt.is_none_or(|interrupt| interrupt.load(Ordering::Relaxed)) {
                return Ok(LockOutcome::Busy);
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        self.place.host.lock_holders.0.borrow_mut().insert((number, lock.class), holder);
        if let HostKind::File(contents) = &self.kind {
            contents.mark_contended();
        }
        Ok(LockOutcome::Taken)
    }

    /// A record lock from outside the sandbox that is in the way of `wanted`.
    pub fn conflicting_lock(&self, number: u64, wanted: &HostLock) -> Option<HostLock> {
        let holder = self.holder(number, LockClass::Record).ok()??;
        let mut record = record(lock_type(wanted), &wanted.range);
        fcntl(&*holder, FcntlArg::F_OFD_GETLK(&mut record)).ok()?;
        let start = record.l_start as u64;
        let end = if record.l_len == 0 { i64::MAX as u64 } else { start + record.l_len as u64 - 1 };
        let is_exclusive = record.l_type == libc::F_WRLCK as libc::c_short;
        let found = HostLock { class: LockClass::Record, range: start..=end, is_exclusive };
        (record.l_type != libc::F_UNLCK as libc::c_short).then_some(found)
    }

    fn holder(&self, number: u64, class: LockClass) -> HostResult<Option<Rc<OwnedFd>>> {
        let holders = self.place.host.lock_holders.0.borrow();
        if let Some(holder) = holders.get(&(number, class)) {
            return Ok(Some(Rc::clone(holder)));
        }
        if holders.len() >= MOST_LOCKED {
            return Err(Errno::NOLCK);
        }
        // A record lock needs a descriptor that can read if it is shared, and one that can write if it isn't.
        let open = |access| self.place.open_afresh(access);
        let opened = match class {
            _ if self.is_folder() => self.place.open_folder_to_read(),
            LockClass::Flock => open(OFlags::RDONLY),
            LockClass::Record => open(OFlags::RDWR).or_else(|_| open(OFlags::RDONLY)),
        };
        match opened {
            Ok(descriptor) => Ok(Some(Rc::new(descriptor))),
            Err(Errno::NOENT | Errno::STALE) => Ok(None),
            Err(_) => Err(Errno::NOLCK),
        }
    }
}

impl Host {
    /// Gives up these ranges of the record locks on a file.
    pub fn unlock_ranges(&self, number: u64, ranges: &[RangeInclusive<u64>]) {
        let holders = self.lock_holders.0.borrow();
        let Some(holder) = holders.get(&(number, LockClass::Record)) else { return };
        for range in ranges {
            // This fails only where the host has no memory to split a lock, which then lasts a little longer.
            let _ = fcntl(&**holder, FcntlArg::F_OFD_SETLK(&record(libc::F_UNLCK, range)));
        }
    }

    pub fn unlock_file(&self, number: u64, class: LockClass) {
        self.lock_holders.0.borrow_mut().remove(&(number, class));
    }

    pub fn unlock_everything(&self) {
        self.lock_holders.0.borrow_mut().clear();
    }

    /// For a sandbox that has nothing to do until it tries for a lock again.
    pub fn pause(duration: Duration) {
        std::thread::sleep(duration.min(LONGEST_PAUSE));
    }
}

/// Returns false where another holder is in the way.
fn try_lock(holder: &OwnedFd, lock: &HostLock) -> HostResult<bool> {
    let outcome = match (lock.class, lock.is_exclusive) {
        (LockClass::Flock, true) => fs::flock(holder, FlockOperation::NonBlockingLockExclusive),
        (LockClass::Flock, false) => fs::flock(holder, FlockOperation::NonBlockingLockShared),
        (LockClass::Record, _) => fcntl(holder, FcntlArg::F_OFD_SETLK(&record(lock_type(lock), &lock.range)))
            .map(drop)
            .map_err(|error| Errno::from_raw_os_error(error as i32)),
    };
    match outcome {
        Err(Errno::AGAIN | Errno::ACCESS | Errno::INTR) => Ok(false),
        other => other.map(|()| true),
    }
}

fn lock_type(lock: &HostLock) -> libc::c_int {
    if lock.is_exclusive { libc::F_WRLCK } else { libc::F_RDLCK }
}

fn record(kind: libc::c_int, range: &RangeInclusive<u64>) -> libc::flock {
    let length = if *range.end() == i64::MAX as u64 { 0 } else { range.end() - range.start() + 1 };
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: *range.start() as _,
        l_len: length as _,
        l_pid: 0,
    }
}
