//! Closing, duplicating and `fcntl`.

use trapbox_machine::memory::{Mapping, MappingFlags};

use super::{
    CREATION_FLAGS,
    locks::{self, Action, Variant},
    signals,
};
use crate::{
    Errno, Signal,
    errno::require,
    fs::{Body, Events, FileId, InodeId, OpenFlags, content::seal, inode::kind},
    syscall::{Call, Names, Subject, SysResult, Sysno, named_bits, syscalls},
};

named_bits! { COMMANDS: u32;
    F_DUPFD = 0, F_GETFD = 1, F_SETFD = 2, F_GETFL = 3, F_SETFL = 4, F_GETLK = 5, F_SETLK = 6, F_SETLKW = 7,
    F_SETOWN = 8, F_GETOWN = 9, F_SETSIG = 10, F_GETSIG = 11, F_GETLK64 = 12, F_SETLK64 = 13, F_SETLKW64 = 14,
    F_SETOWN_EX = 15, F_GETOWN_EX = 16, F_OFD_GETLK = 36, F_OFD_SETLK = 37, F_OFD_SETLKW = 38, F_SETLEASE = 1024,
    F_GETLEASE = 1025, F_NOTIFY = 1026, F_DUPFD_CLOEXEC = 1030, F_SETPIPE_SZ = 1031, F_GETPIPE_SZ = 1032,
    F_ADD_SEALS = 1033, F_GET_SEALS = 1034,
}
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
    fcntl(Fd, Enum(COMMANDS), ByPrevious(fcntl_argument)) => fcntl, "no leases; the standard streams send no `SIGIO`";
    fcntl64(Fd, Enum(COMMANDS), ByPrevious(fcntl_argument)) => fcntl;
    flock(Fd, Flags(FLOCK_OPERATIONS)) => locks::flock, "locks reach the host on writable mounts only";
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
    let number = call.free_number(lowest)?;
    call.check_buffer_limit()?;
    call.files().reference(file);
    Ok(call.install_at(number, file, close_on_exec))
}

fn duplicate_to(call: &mut Call<'_>, close_on_exec: bool) -> SysResult {
    let (file, number) = (call.any_file(call.int(0))?, call.uint(1));
    require(u64::from(number) < call.descriptor_limit(), Errno::EBADF)?;
    call.check_buffer_limit()?;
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
    let (table, command, argument) = (call.table(), call.uint(1), call.uint(2));
    let descriptor = call.kernel.files.descriptor(table, call.int(0))?;
    match command {
        F_DUPFD | F_DUPFD_CLOEXEC => {
            require(u64::from(argument) < call.descriptor_limit(), Errno::EINVAL)?;
            duplicate(call, argument as usize, command == F_DUPFD_CLOEXEC)
        }
        F_GETFD => Ok(descriptor.close_on_exec.into()),
        F_SETFD => {
            call.kernel.files.set_close_on_exec(table, call.uint(0) as usize, argument & 1 != 0);
            Ok(0)
        }
        F_GETFL => Ok(call.file_abi().encode_flags(call.flags_of(descriptor.file)).into()),
        _ => control_file(call, call.file(0)?, command, argument),
    }
}

/// The commands that `O_PATH` doesn't allow.
fn control_file(call: &mut Call<'_>, file: FileId, command: u32, argument: u32) -> SysResult {
    match command {
        F_SETFL => set_status_flags(call, file, call.file_abi().decode_flags(argument))?,
        F_SETOWN => signals::set_owner(call, file, argument as i32)?,
        F_GETOWN => return Ok(i64::from(signals::owner(call, file)) as u64),
        F_SETOWN_EX => {
            let mut fields = call.decode(call.args[2], 8)?;
            signals::set_recipient(call, file, fields.i32(), fields.u32())?;
        }
        F_GETOWN_EX => {
            let (kind, id) = signals::recipient(call, file);
            call.encode(call.args[2], |out| out.i32(kind).u32(id))?;
        }
        F_SETSIG if argument <= 64 => call.files().file_mut(file).signalling.signal = Signal::new(argument as i32),
        F_GETSIG => return Ok(call.files().file(file).signalling.signal.map_or(0, Signal::number).into()),
        F_NOTIFY => signals::watch_folder(call, file, argument)?,
        F_GETLEASE => return Ok(locks::UNLOCK.into()),
        F_SETLEASE => {
            call.kernel.note("leases are not emulated; F_SETLEASE failed with EINVAL".to_owned());
            return Err(Errno::EINVAL.into());
        }
        F_GETPIPE_SZ => return Ok(call.pipe_capacity(call.inode_of(file)).ok_or(Errno::EBADF)? as u64),
        F_SETPIPE_SZ => return Ok(resize_pipe(call, call.inode_of(file), argument.into())?),
        F_GET_SEALS => return Ok((*seals(call, file)?).into()),
        F_ADD_SEALS => add_seals(call, file, argument)?,
        _ => {
            let (variant, action) = lock_command(call, command).ok_or(Errno::EINVAL)?;
            return locks::record_lock(call, file, variant, action);
        }
    }
    Ok(0)
}

/// A 32-bit architecture has the commands with 64-bit offsets in `fcntl64` alone.
fn lock_command(call: &Call<'_>, command: u32) -> Option<(Variant, Action)> {
    let (is_fcntl64, is_64_bit) = (call.sysno == Sysno::fcntl64, call.arch.word_size() == 8);
    let (variant, first) = match command {
        F_GETLK..=F_SETLKW => (Variant::Plain, F_GETLK),
        F_GETLK64..=F_SETLKW64 if is_fcntl64 => (Variant::Wide, F_GETLK64),
        F_OFD_GETLK..=F_OFD_SETLKW if is_fcntl64 || is_64_bit => (Variant::OfOpenFile, F_OFD_GETLK),
        _ => return None,
    };
    Some((variant, [Action::Test, Action::Try, Action::Wait][(command - first) as usize]))
}

/// Whether a file may get these flags.
pub(super) fn check_status_flags(call: &Call<'_>, id: InodeId, flags: OpenFlags) -> Result<(), Errno> {
    let inode = call.inode(id);
    require(!flags.contains(OpenFlags::NO_ACCESS_TIME) || inode.is_owned_by(call.who()), Errno::EPERM)?;
    let can_be_direct = matches!(inode.body, Body::File(_)) || inode.kind() == kind::FIFO;
    require(!flags.contains(OpenFlags::DIRECT) || can_be_direct, Errno::EINVAL)
}

fn set_status_flags(call: &mut Call<'_>, file: FileId, flags: OpenFlags) -> Result<(), Errno> {
    let changeable = OpenFlags::APPEND | OpenFlags::NONBLOCK | OpenFlags::DIRECT | OpenFlags::NO_ACCESS_TIME;
    check_status_flags(call, call.inode_of(file), flags - call.flags_of(file))?;
    // Unlike `FIOASYNC`, this passes over a file that sends no signals.
    let _ = signals::set_asynchronous(call, file, flags.contains(OpenFlags::ASYNC));
    call.files().file_mut(file).flags = (call.flags_of(file) - changeable) | (flags & changeable);
    Ok(())
}

/// Returns the capacity. That of a standard stream stays as it is.
fn resize_pipe(call: &mut Call<'_>, id: InodeId, size: u64) -> Result<u64, Errno> {
    let (former, capacity) =
        (call.pipe_capacity(id).ok_or(Errno::EBADF)?, size.max(call.kernel.page_size).next_power_of_two());
    require(size <= 1 << 31, Errno::EINVAL)?;
    require(capacity <= LARGEST_PIPE, Errno::EPERM)?;
    let Some(pipe) = call.files().pipe(id) else { return Ok(capacity.max(former as u64)) };
    require(capacity as usize >= former - pipe.room(), Errno::EBUSY)?;
    call.files().pipe_mut(id).capacity = capacity as usize;
    call.files().notify(id, Events::WRITABLE);
    Ok(capacity)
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
