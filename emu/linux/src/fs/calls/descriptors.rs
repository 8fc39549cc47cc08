//! Closing, duplicating and `fcntl`.

use trapbox_machine::memory::{Mapping, MappingFlags};

use super::{CREATION_FLAGS, locks};
use crate::{
    Errno,
    errno::require,
    fs::{Body, Events, FileId, OpenFlags, content::seal},
    syscall::{Call, Names, Subject, SysResult, syscalls},
};

const COMMANDS: Names = &[
    (0, "F_DUPFD"),
    (1, "F_GETFD"),
    (2, "F_SETFD"),
    (3, "F_GETFL"),
    (4, "F_SETFL"),
    (5, "F_GETLK"),
    (6, "F_SETLK"),
    (7, "F_SETLKW"),
    (8, "F_SETOWN"),
    (9, "F_GETOWN"),
    (10, "F_SETSIG"),
    (11, "F_GETSIG"),
    (12, "F_GETLK64"),
    (13, "F_SETLK64"),
    (14, "F_SETLKW64"),
    (15, "F_SETOWN_EX"),
    (16, "F_GETOWN_EX"),
    (36, "F_OFD_GETLK"),
    (37, "F_OFD_SETLK"),
    (38, "F_OFD_SETLKW"),
    (1030, "F_DUPFD_CLOEXEC"),
    (1031, "F_SETPIPE_SZ"),
    (1032, "F_GETPIPE_SZ"),
    (1033, "F_ADD_SEALS"),
    (1034, "F_GET_SEALS"),
];
const FLOCK_OPERATIONS: Names = &[(1, "LOCK_SH"), (2, "LOCK_EX"), (4, "LOCK_NB"), (8, "LOCK_UN")];
/// Linux's default for `pipe-max-size`.
const LARGEST_PIPE: u64 = 1 << 20;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Descriptors";
    close(Fd) => close;
    close_range(Fd, Fd, Hex) => close_range;
    dup(Fd) => |call| duplicate(call, 0, false);
    dup2(Fd, Fd) => dup2;
    dup3(Fd, Fd, Flags(CREATION_FLAGS)) => dup3;
    fcntl(Fd, Enum(COMMANDS), ByPrevious(fcntl_argument)) => fcntl, "no leases or `F_NOTIFY`; `O_ASYNC` sends no signal";
    fcntl64(Fd, Enum(COMMANDS), ByPrevious(fcntl_argument)) => fcntl;
    flock(Fd, Flags(FLOCK_OPERATIONS)) => locks::flock, "locks hold inside the sandbox only";
};

fn close(call: &mut Call<'_>) -> SysResult {
    call.kernel.files.close(call.table(), call.int(0), &mut call.kernel.memory)?;
    Ok(0)
}

fn close_range(call: &mut Call<'_>) -> SysResult {
    const UNSHARE: u32 = 2;
    const CLOSE_ON_EXEC: u32 = 4;
    let (range, flags) = (call.uint(0) as usize..=call.uint(1) as usize, call.uint(2));
    require(!range.is_empty() && flags & !(UNSHARE | CLOSE_ON_EXEC) == 0, Errno::EINVAL)?;
    if flags & UNSHARE != 0 {
        call.kernel.threads[call.thread].table = call.kernel.files.unshare_table(call.table());
    }
    let table = call.table();
    if flags & CLOSE_ON_EXEC == 0 {
        call.kernel.files.close_where(table, &mut call.kernel.memory, |number, _| range.contains(&number));
    } else {
        let numbers: Vec<_> =
            call.files().descriptors(table).map(|(number, _)| number).filter(|number| range.contains(number)).collect();
        numbers.into_iter().for_each(|number| call.files().set_close_on_exec(table, number, true));
    }
    Ok(0)
}

fn duplicate(call: &mut Call<'_>, lowest: usize, close_on_exec: bool) -> SysResult {
    let file = call.any_file(call.int(0))?;
    let number = call.free_descriptor(lowest)?;
    call.files().reference(file);
    Ok(call.install_at(number, file, close_on_exec))
}

fn duplicate_to(call: &mut Call<'_>, close_on_exec: bool) -> SysResult {
    let (file, number) = (call.any_file(call.int(0))?, call.uint(1));
    require(u64::from(number) < call.descriptor_limit(), Errno::EBADF)?;
    call.check_file_limits()?;
    call.files().reference(file);
    Ok(call.install_at(number as usize, file, close_on_exec))
}

fn dup2(call: &mut Call<'_>) -> SysResult {
    if call.int(0) == call.int(1) {
        Ok(call.any_file(call.int(0)).map(|_| call.uint(1).into())?)
    } else {
        duplicate_to(call, false)
    }
}

fn dup3(call: &mut Call<'_>) -> SysResult {
    require(call.int(0) != call.int(1) && call.uint(2) & !OpenFlags::CLOSE_ON_EXEC.bits() == 0, Errno::EINVAL)?;
    duplicate_to(call, call.uint(2) != 0)
}

fn fcntl(call: &mut Call<'_>) -> SysResult {
    let (table, argument) = (call.table(), call.uint(2));
    let descriptor = call.kernel.files.descriptor(table, call.int(0))?;
    let name = COMMANDS.iter().find(|command| command.0 == call.uint(1).into()).map_or("", |command| command.1);
    match name {
        "F_DUPFD" | "F_DUPFD_CLOEXEC" => {
            require(u64::from(argument) < call.descriptor_limit(), Errno::EINVAL)?;
            duplicate(call, argument as usize, name == "F_DUPFD_CLOEXEC")
        }
        "F_GETFD" => Ok(descriptor.close_on_exec.into()),
        "F_SETFD" => {
            call.kernel.files.set_close_on_exec(table, call.uint(0) as usize, argument & 1 != 0);
            Ok(0)
        }
        "F_GETFL" => Ok(call.file_abi().encode_flags(call.flags_of(descriptor.file)).into()),
        _ => control_file(call, call.file(0)?, name, argument),
    }
}

/// The commands that `O_PATH` doesn't allow.
fn control_file(call: &mut Call<'_>, file: FileId, name: &str, argument: u32) -> SysResult {
    let id = call.inode_of(file);
    match name {
        "F_SETFL" => {
            let changeable = OpenFlags::APPEND
                | OpenFlags::NONBLOCK
                | OpenFlags::ASYNC
                | OpenFlags::DIRECT
                | OpenFlags::NO_ACCESS_TIME;
            let flags = (call.flags_of(file) - changeable) | (call.file_abi().decode_flags(argument) & changeable);
            if flags.contains(OpenFlags::ASYNC) {
                call.kernel.note("O_ASYNC is not emulated: no SIGIO is ever sent".to_owned());
            }
            call.files().file_mut(file).flags = flags;
        }
        "F_SETOWN" => call.files().file_mut(file).signal_owner = argument as i32,
        "F_GETOWN" => return Ok(i64::from(call.files().file(file).signal_owner) as u64),
        "F_SETOWN_EX" => {
            let mut owner = call.decode(call.args[2], 8)?;
            let (is_group, pid) = (owner.i32() == 2, owner.i32());
            call.files().file_mut(file).signal_owner = if is_group { pid.wrapping_neg() } else { pid };
        }
        "F_GETOWN_EX" => {
            let owner = call.files().file(file).signal_owner;
            call.encode(call.args[2], |out| out.i32(if owner < 0 { 2 } else { 1 }).u32(owner.unsigned_abs()))?;
        }
        "F_SETSIG" if argument <= 64 => call.files().file_mut(file).signal = argument as i32,
        "F_GETSIG" => return Ok(call.files().file(file).signal as u64),
        "F_GETPIPE_SZ" => return Ok(call.files().pipe(id).ok_or(Errno::EBADF)?.capacity as u64),
        "F_SETPIPE_SZ" => {
            let used = call.files().pipe(id).ok_or(Errno::EBADF)?.bytes.len() as u64;
            let capacity = u64::from(argument).max(call.kernel.page_size).next_power_of_two();
            require(capacity <= LARGEST_PIPE, Errno::EPERM)?;
            require(capacity >= used, Errno::EBUSY)?;
            call.files().pipe_mut(id).capacity = capacity as usize;
            call.files().notify(id, Events::WRITABLE);
            return Ok(capacity);
        }
        "F_GET_SEALS" => return Ok((*seals(call, file)?).into()),
        "F_ADD_SEALS" => add_seals(call, file, argument)?,
        _ if name.contains("LK") => return locks::record_lock(call, file, name),
        _ => return Err(Errno::EINVAL.into()),
    }
    Ok(0)
}

fn seals<'c>(call: &'c mut Call<'_>, file: FileId) -> Result<&'c mut u32, Errno> {
    if let Body::File(regular) = call.files().body_mut(file) {
        regular.seals.as_mut().ok_or(Errno::EINVAL)
    } else {
        Err(Errno::EINVAL)
    }
}

fn add_seals(call: &mut Call<'_>, file: FileId, added: u32) -> Result<(), Errno> {
    require(call.flags_of(file).can_write(), Errno::EPERM)?;
    require(added < 2 * seal::EXEC, Errno::EINVAL)?;
    let present = *seals(call, file)?;
    require(present & seal::SEAL == 0, Errno::EPERM)?;
    if added & !present & seal::WRITE != 0 {
        let (object, memory) = (call.inode(call.inode_of(file)).object(), &call.kernel.memory);
        let mut mappings = call.kernel.threads.iter().flat_map(|thread| memory.mappings(thread.space));
        let can_write = |mapping: &Mapping| mapping.is_shared() && !mapping.flags.contains(MappingFlags::NEVER_WRITE);
        require(!mappings.any(|mapping| mapping.object() == object && can_write(mapping)), Errno::EBUSY)?;
    }
    *seals(call, file)? |= added;
    Ok(())
}
