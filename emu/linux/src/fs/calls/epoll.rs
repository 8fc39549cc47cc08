//! epoll's syscalls.

use std::collections::BTreeSet;

use super::{
    CREATION_FLAGS, creation_flags,
    poll::{await_any, milliseconds},
    readiness::{Visited, first_ready},
    transfer::has_position,
};
use crate::{
    Errno,
    errno::require,
    fs::{Body, Events, Files, Inode, InodeId, OpenFlags, device::Device, epoll::Epoll, procfs},
    syscall::{Call, Names, Subject, Suspend, SysResult, checked_time, syscalls},
};

const ADD: u32 = 1;
const DELETE: u32 = 2;
const MODIFY: u32 = 3;
const OPERATIONS: Names = &[(1, "EPOLL_CTL_ADD"), (2, "EPOLL_CTL_DEL"), (3, "EPOLL_CTL_MOD")];
/// How many epolls may watch each other in a row.
const DEEPEST_NESTING: u32 = 5;
/// All that `EPOLLEXCLUSIVE` goes with.
const EXCLUSIVE_EVENTS: Events = Events::EXCLUSIVE
    .union(Events::IN)
    .union(Events::OUT)
    .union(Events::ALWAYS)
    .union(Events::WAKE_UP)
    .union(Events::EDGE);

pub(crate) const SYSCALLS: Subject = syscalls! {
    "epoll";
    epoll_create(Int) => |call| create(call, if call.int(0) > 0 { 0 } else { u32::MAX });
    epoll_create1(Flags(CREATION_FLAGS)) => |call| create(call, call.uint(0));
    epoll_ctl(Fd, Enum(OPERATIONS), Fd, InEpollEvent) => control, "`EPOLLEXCLUSIVE` wakes every waiter";
    epoll_wait(Fd, OutEpollEvents, Int, Int) => |call| wait(call, milliseconds(call.int(3)));
    epoll_pwait(Fd, OutEpollEvents, Int, Int, InSignalSet, Size) => |call| wait_with_mask(call, milliseconds(call.int(3)));
    epoll_pwait2(Fd, OutEpollEvents, Int, Pointer, InSignalSet, Size) => pwait2;
};

fn create(call: &mut Call<'_>, flags: u32) -> SysResult {
    require(flags & OpenFlags::NONBLOCK.bits() == 0, Errno::EINVAL)?;
    Ok(call.open_anonymous(Body::Epoll(Epoll::default()), creation_flags(flags)? | OpenFlags::READ_WRITE)?)
}

fn control(call: &mut Call<'_>) -> SysResult {
    let (operation, offset) = (call.uint(1), call.file_abi().epoll_data_offset);
    let (events, data) = if operation == DELETE {
        (0, 0)
    } else {
        (call.read_u32(call.args[3])?, call.read_number(call.args[3].wrapping_add(offset as u64), 8)?)
    };
    let (epoll, key) = (call.inode_of(call.file(0)?), (call.file(2)?, call.int(2)));
    let (watched, events) = (call.inode_of(key.0), Events::from_bits_retain(events));
    require(can_be_watched(call.inode(watched)), Errno::EPERM)?;
    require(is_epoll(&call.kernel.files, epoll) && epoll != watched, Errno::EINVAL)?;
    let may_be_exclusive =
        operation == ADD && EXCLUSIVE_EVENTS.contains(events) && !is_epoll(&call.kernel.files, watched);
    require(may_be_exclusive || !events.contains(Events::EXCLUSIVE), Errno::EINVAL)?;
    let present = call.files().epoll(epoll).interests.get(&key).map(|interest| interest.events);
    match operation {
        ADD => {
            require(present.is_none(), Errno::EEXIST)?;
            check_nesting(&call.kernel.files, epoll, watched)?;
            call.check_buffer_limit()?;
        }
        DELETE => require(present.is_some(), Errno::ENOENT)?,
        MODIFY => require(!present.ok_or(Errno::ENOENT)?.contains(Events::EXCLUSIVE), Errno::EINVAL)?,
        _ => return Err(Errno::EINVAL.into()),
    }
    if operation == DELETE {
        call.files().remove_interest(epoll, key, watched)
    } else {
        call.files().set_interest(epoll, key, events, data)
    }
    Ok(0)
}

fn can_be_watched(inode: &Inode) -> bool {
    !has_position(&inode.body) || matches!(inode.body, Body::Device(Device::Random)) || procfs::can_be_polled(inode)
}

fn is_epoll(files: &Files, id: InodeId) -> bool {
    matches!(files.tree[id].body, Body::Epoll(_))
}

/// Refuses a loop, and nesting that is too deep.
fn check_nesting(files: &Files, epoll: InodeId, watched: InodeId) -> Result<(), Errno> {
    if !is_epoll(files, watched) {
        return Ok(());
    }
    let inside =
        |id| files.epoll(id).unannounced.iter().map(|key| files.file(key.0).inode).filter(|&id| is_epoll(files, id));
    let below = levels(watched, epoll, inside)?;
    let above = levels(epoll, watched, |id| files.watchers.of(id).map(|(_, outer)| outer))?;
    require(below + above <= DEEPEST_NESTING, Errno::ELOOP)
}

/// The length of the longest chain from `start`, none of which may reach `forbidden`.
fn levels<I: Iterator<Item = InodeId>>(
    start: InodeId,
    forbidden: InodeId,
    next: impl Fn(InodeId) -> I,
) -> Result<u32, Errno> {
    let (mut level, mut count) = (BTreeSet::from([start]), 0);
    while !level.is_empty() {
        require(!level.contains(&forbidden), Errno::ELOOP)?;
        level = level.into_iter().flat_map(&next).collect();
        count += 1;
    }
    Ok(count)
}

/// Its `timespec` is wide on every architecture.
fn pwait2(call: &mut Call<'_>) -> SysResult {
    let mut timeout = None;
    if call.args[3] != 0 {
        let (seconds, nanoseconds) = call.decode(call.args[3], 16)?.timespec(8);
        timeout = Some(checked_time(seconds, nanoseconds)?);
    }
    wait_with_mask(call, timeout)
}

fn wait_with_mask(call: &mut Call<'_>, timeout: Option<u64>) -> SysResult {
    call.use_temporary_mask(call.args[4], call.args[5])?;
    wait(call, timeout)
}

fn wait(call: &mut Call<'_>, timeout: Option<u64>) -> SysResult {
    let offset = call.file_abi().epoll_data_offset;
    require((1..=i32::MAX / (offset as i32 + 8)).contains(&call.int(2)), Errno::EINVAL)?;
    let file = call.file_to_block_on()?;
    require(is_epoll(&call.kernel.files, call.inode_of(file)), Errno::EINVAL)?;
    let count = report(call, call.inode_of(file), call.args[1], call.uint(2).into())?;
    if count == 0 {
        await_any(call, "an epoll event", &[(file, Events::IN)], timeout).map_err(|stop| match stop {
            Suspend::Blocked(wait) => call.block_on(file, *wait),
            other => other,
        })?;
    }
    Ok(count)
}

/// Writes up to `most` events to the guest's array, and returns how many. One that can't be written isn't lost.
fn report(call: &mut Call<'_>, epoll: InodeId, array: u64, most: u64) -> Result<u64, Errno> {
    let (offset, mut visited) = (call.file_abi().epoll_data_offset, Visited::new());
    let (mut count, mut still_ready) = (0, Vec::new());
    while count < most
        && let Some((key, interest, events)) = first_ready(call, epoll, &mut visited)
    {
        let address = array.wrapping_add(count * (offset as u64 + 8));
        match call.encode(address, |out| out.u32(events.bits()).pad_to(offset).bytes(&interest.data.to_le_bytes())) {
            Err(errno) if count == 0 => return Err(errno),
            Err(_) => break,
            Ok(()) => count += 1,
        }
        let state = call.files().epoll_mut(epoll);
        state.dequeue();
        if let Some(fired) = state.interest_mut(key).filter(|_| interest.events.contains(Events::ONE_SHOT)) {
            fired.events = Events::empty();
        } else if !interest.events.contains(Events::EDGE) {
            still_ready.push(key);
        }
    }
    still_ready.into_iter().for_each(|key| call.files().epoll_mut(epoll).enqueue(key));
    Ok(count)
}
