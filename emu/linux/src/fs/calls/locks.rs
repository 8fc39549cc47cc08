//! `flock`, and the locking commands of `fcntl`.

use std::ops::RangeInclusive;

use super::streams::is_alone;
use crate::{
    Errno, Kernel,
    errno::require,
    fs::{
        FileId,
        locks::{Lock, LockOwner},
    },
    host::HostLock,
    syscall::{Call, SysResult},
    wait::{Wait, WaitKey},
};

/// How often, in nanoseconds, a thread tries again for a lock that is held outside the sandbox.
const HOST_RETRY_INTERVAL: u64 = 1_000_000;

const READ: u16 = 0;
const WRITE: u16 = 1;
pub(super) const UNLOCK: u16 = 2;

/// The three sets of `fcntl`'s locking commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variant {
    Plain,
    /// With 64-bit offsets on a 32-bit architecture, as the next has too.
    Wide,
    OfOpenFile,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Test,
    Try,
    Wait,
}

pub(super) fn flock(call: &mut Call<'_>) -> SysResult {
    const NONBLOCK: u32 = 4;
    let is_exclusive = match call.uint(1) & !NONBLOCK {
        1 => Some(false),
        2 => Some(true),
        8 => None,
        _ => return Err(Errno::EINVAL.into()),
    };
    let file = call.file_to_block_on()?;
    require(is_exclusive.is_none() || call.flags_of(file).can_read() || call.flags_of(file).can_write(), Errno::EBADF)?;
    // As on Linux, changing a lock's kind gives it up first.
    let (id, owner) = (call.inode_of(file), LockOwner::Whole(file));
    call.kernel.files.unlock_all(id, owner, &mut call.kernel.memory);
    let Some(is_exclusive) = is_exclusive else { return Ok(0) };
    acquire(
        call,
        file,
        Lock { owner, range: Lock::EVERYTHING, is_exclusive, pid: call.pid.0 as i32 },
        call.uint(1) & NONBLOCK == 0,
    )
}

fn acquire(call: &mut Call<'_>, file: FileId, lock: Lock, may_wait: bool) -> SysResult {
    let id = call.inode_of(file);
    if let Some(holder) = call.kernel.files.locks.conflict(id, &lock).map(|held| held.owner) {
        require(may_wait, Errno::EAGAIN)?;
        require(call.kernel.files.locks.start_waiting(call.thread, lock.owner, holder), Errno::EDEADLK)?;
        return Err(call.block_on(file, Wait::new("a file lock").on(id.key())));
    }
    call.check_buffer_limit()?;
    // Where nothing else could happen meanwhile, no time passes for the guest, and its run is the same as without a wait.
    let waits_unseen = may_wait
        && call.inode(id).volume.reaches_host()
        && is_alone(call)
        && call.kernel.next_signal(call.thread).is_none()
        && call.kernel.waits.waiters(WaitKey::Host).next().is_none();
    let Kernel { files, memory, interrupt, .. } = &mut *call.kernel;
    if !files.lock_on_host(id, &lock, waits_unseen.then_some(&**interrupt), call.attempt.is_retry, memory)? {
        require(may_wait, Errno::EAGAIN)?;
        files.locks.waiting_for_host.insert(call.thread);
        let wait = Wait::new("a file lock that is held outside the sandbox").on(WaitKey::Host);
        return Err(call.block_on(file, wait.until(Some(call.kernel.nanoseconds() + HOST_RETRY_INTERVAL))));
    }
    files.replace_locks(id, lock.owner, &lock.range.clone(), Some(lock));
    files.refresh_mapped_files(id, memory)?;
    Ok(0)
}

pub(super) fn record_lock(call: &mut Call<'_>, file: FileId, variant: Variant, action: Action) -> SysResult {
    let (is_of_file, size) =
        (variant == Variant::OfOpenFile, if variant == Variant::Plain { call.arch.word_size() } else { 8 });
    let mut fields = call.decode(call.args[2], 4 * size)?;
    let (kind, whence, start, length, pid) =
        (fields.u16(), fields.u16(), fields.signed(size), fields.signed(size), fields.i32());
    require(action != Action::Test || kind < UNLOCK, Errno::EINVAL)?;
    let range = locked_range(call, file, whence, start, length)?;
    require(kind <= UNLOCK && !(is_of_file && pid != 0), Errno::EINVAL)?;
    let (owner, pid) =
        if is_of_file { (LockOwner::File(file), -1) } else { (LockOwner::Table(call.table()), call.pid.0 as i32) };
    let (id, lock) = (call.inode_of(file), Lock { owner, range, is_exclusive: kind == WRITE, pid });
    if action == Action::Test {
        let inside = call.kernel.files.locks.conflict(id, &lock).map(|held| (held.for_host(), held.pid));
        // Linux, too, gives zero for a process that is in another namespace.
        let conflict = inside.or_else(|| call.files().conflict_on_host(id, &lock).zip(Some(0)));
        describe(call, conflict, size)?;
    } else if kind == UNLOCK {
        call.check_buffer_limit()?;
        call.kernel.files.unlock(id, owner, &lock.range, &mut call.kernel.memory);
    } else {
        require(
            if kind == READ { call.flags_of(file).can_read() } else { call.flags_of(file).can_write() },
            Errno::EBADF,
        )?;
        return acquire(call, file, lock, action == Action::Wait);
    }
    Ok(0)
}

fn locked_range(
    call: &mut Call<'_>,
    file: FileId,
    whence: u16,
    start: i64,
    length: i64,
) -> Result<RangeInclusive<u64>, Errno> {
    let origin = match whence {
        0 => 0,
        1 => call.kernel.files.file(file).position,
        2 => call.size_of(call.inode_of(file))?,
        _ => return Err(Errno::EINVAL),
    };
    let start = (origin as i64).checked_add(start).ok_or(Errno::EOVERFLOW)?;
    require(start >= 0, Errno::EINVAL)?;
    let (first, last) = match length {
        0 => (start, i64::MAX),
        1.. => (start, start.checked_add(length - 1).ok_or(Errno::EOVERFLOW)?),
        _ => (start + length, start - 1),
    };
    require(first >= 0, Errno::EINVAL)?;
    Ok(first as u64..=last as u64)
}

fn describe(call: &mut Call<'_>, conflict: Option<(HostLock, i32)>, size: usize) -> Result<(), Errno> {
    let Some((HostLock { range, is_exclusive, .. }, pid)) = conflict else {
        return call.write_number(call.args[2], 2, UNLOCK.into());
    };
    let length = if range.end() == Lock::EVERYTHING.end() { 0 } else { range.end() - range.start() + 1 };
    require(size == 8 || range.start() + length <= i32::MAX as u64, Errno::EOVERFLOW)?;
    call.encode(call.args[2], |out| {
        out.u16(is_exclusive.into()).u16(0).number(size, *range.start()).number(size, length).i32(pid)
    })
}
