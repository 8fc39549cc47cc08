//! epoll's syscalls.

use super::{
    CREATION_FLAGS, creation_flags,
    poll::{await_any, milliseconds},
    readiness::collect_ready,
    transfer::has_position,
};
use crate::{
    Errno,
    errno::require,
    fs::{Body, Events, Files, InodeId, OpenFlags, epoll::Epoll},
    syscall::{Call, Names, Subject, Suspend, SysResult, checked_time, syscalls},
};

const ADD: u32 = 1;
const DELETE: u32 = 2;
const MODIFY: u32 = 3;
const OPERATIONS: Names = &[(1, "EPOLL_CTL_ADD"), (2, "EPOLL_CTL_DEL"), (3, "EPOLL_CTL_MOD")];
/// How many epolls may watch each other in a row.
const DEEPEST_NESTING: u32 = 5;
/// Bounds the work of looking at one epoll, however the ones inside it are tangled.
const MOST_NESTED_PATHS: u32 = 1000;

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
    let (watched, events) = (call.inode_of(key.0), Events::from_bits_truncate(events));
    require(!has_position(&call.inode(watched).body), Errno::EPERM)?;
    require(matches!(call.inode(epoll).body, Body::Epoll(_)) && epoll != watched, Errno::EINVAL)?;
    require(
        !events.contains(Events::EXCLUSIVE) || (operation == ADD && !events.contains(Events::ONE_SHOT)),
        Errno::EINVAL,
    )?;
    let exists = call.files().epoll(epoll).interests.contains_key(&key);
    match operation {
        ADD => {
            require(!exists, Errno::EEXIST)?;
            check_nesting(&call.kernel.files, epoll, watched)?;
            call.check_file_limits()?;
        }
        DELETE | MODIFY => require(exists, Errno::ENOENT)?,
        _ => return Err(Errno::EINVAL.into()),
    }
    if operation == DELETE {
        call.files().remove_interest(epoll, key, watched)
    } else {
        call.files().set_interest(epoll, key, events, data)
    }
    Ok(0)
}

/// Refuses a loop, and nesting that is too deep or too wide.
fn check_nesting(files: &Files, epoll: InodeId, watched: InodeId) -> Result<(), Errno> {
    if !matches!(files.tree[watched].body, Body::Epoll(_)) {
        return Ok(());
    }
    let inside = |id| {
        files
            .epoll(id)
            .unannounced
            .iter()
            .map(|key| files.file(key.0).inode)
            .filter(|&id| matches!(files.tree[id].body, Body::Epoll(_)))
            .collect()
    };
    let below = levels(watched, epoll, inside)?;
    let above = levels(epoll, watched, |id| files.watchers.of(id).map(|(_, outer)| outer).collect())?;
    require(below + above <= DEEPEST_NESTING, Errno::ELOOP)
}

/// The length of the longest chain from `start`, none of which may reach `forbidden`.
fn levels(start: InodeId, forbidden: InodeId, next: impl Fn(InodeId) -> Vec<InodeId>) -> Result<u32, Errno> {
    let (mut level, mut count) = (vec![start], 0);
    while !level.is_empty() {
        require(!level.contains(&forbidden), Errno::ELOOP)?;
        level = level.into_iter().flat_map(&next).take(MOST_NESTED_PATHS as usize + 1).collect();
        require(level.len() <= MOST_NESTED_PATHS as usize, Errno::EINVAL)?;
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
    require(matches!(call.kernel.files.body(file), Body::Epoll(_)), Errno::EINVAL)?;
    let ready = collect_ready(call, call.inode_of(file), call.int(2) as usize, true);
    if ready.is_empty()
        && let Err(Suspend::Blocked(wait)) = await_any(call, "an epoll event", &[(file, Events::IN)], timeout)
    {
        return Err(call.block_on(file, *wait));
    }
    let record = |&(events, data): &(Events, u64)| {
        u64::from(events.bits()).to_le_bytes().into_iter().take(offset).chain(data.to_le_bytes())
    };
    call.write(call.args[1], &ready.iter().flat_map(record).collect::<Vec<_>>())?;
    Ok(ready.len() as u64)
}
