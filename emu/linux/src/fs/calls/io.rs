//! Reading, writing, seeking and sizing.

use super::{
    Buffer, conclude, ioctl,
    transfer::{self, LARGEST_FILE, check_size_limit, has_position},
};
use crate::{
    Errno,
    errno::require,
    fs::{
        Body, FileId, InodeId, OpenFlags,
        content::seal,
        inode::{kind, may},
        open_file::Snapshot,
        write_back::WHOLE_FILE,
    },
    syscall::{Call, Names, Subject, SysResult, syscalls},
};

const WHENCE: Names = &[(0, "SEEK_SET"), (1, "SEEK_CUR"), (2, "SEEK_END"), (3, "SEEK_DATA"), (4, "SEEK_HOLE")];
const RWF_DSYNC: u32 = 2;
const RWF_SYNC: u32 = 4;
const RWF_NOWAIT: u32 = 8;
const RWF_APPEND: u32 = 0x10;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Reading and writing";
    read(Fd, OutBytes, Size) => |call| plain(call, Direction::Read, None);
    write(Fd, InBytes, Size) => |call| plain(call, Direction::Write, None);
    pread64(Fd, OutBytes, Size, Offset) => |call| plain(call, Direction::Read, Some(call.wide(3).0));
    pwrite64(Fd, InBytes, Size, Offset) => |call| plain(call, Direction::Write, Some(call.wide(3).0));
    readv(Fd, OutVectors, Int) => |call| vectored(call, Direction::Read, None, 0);
    writev(Fd, InVectors, Int) => |call| vectored(call, Direction::Write, None, 0);
    preadv(Fd, OutVectors, Int, Long) => |call| vectored(call, Direction::Read, Some(split_offset(call)), 0);
    pwritev(Fd, InVectors, Int, Long) => |call| vectored(call, Direction::Write, Some(split_offset(call)), 0);
    preadv2(Fd, OutVectors, Int, Long, Long, Hex) => |call| vectored_with_flags(call, Direction::Read);
    pwritev2(Fd, InVectors, Int, Long, Long, Hex) => |call| vectored_with_flags(call, Direction::Write);
    lseek(Fd, Long, Enum(WHENCE)) => lseek, "files have no holes for `SEEK_HOLE` to find";
    _llseek(Fd, Size, Size, Pointer, Enum(WHENCE)) => llseek;
    truncate(Str, Long) => |call| truncate(call, call.long(1));
    truncate64(Str, Offset) => |call| truncate(call, call.wide(1).0);
    ftruncate(Fd, Long) => |call| ftruncate(call, call.long(1));
    ftruncate64(Fd, Offset) => |call| ftruncate(call, call.wide(1).0);
    fallocate(Fd, Hex, Offset, Offset) => fallocate, "reserves nothing; no collapsing or inserting";
    fsync(Fd) => |call| fsync(call, false), "waits for the host's disk on writable mounts only";
    fdatasync(Fd) => |call| fsync(call, true);
    sync_file_range(Fd, Offset, Offset, Hex) => |call| sync_range(call, 1, call.uint(3));
    arm_sync_file_range(Fd, Hex, Offset, Offset) => |call| sync_range(call, 2, call.uint(1));
    syncfs(Fd) => |call| sync_mounts(call, Some(call.inode_of(call.file(0)?)));
    sync() => |call| sync_mounts(call, None).or(Ok(0));
    fadvise64(Fd, Offset, Offset, Int) => |call| advise(call, call.long(2), call.uint(3)), "has no effect";
    arm_fadvise64_64(Fd, Int, Offset, Offset) => |call| advise(call, call.wide(4).0, call.uint(1));
    readahead(Fd, Offset, Size) => readahead, "has no effect";
    ioctl(Fd, Ioctl(IOCTL_REQUESTS), Pointer) => ioctl::ioctl, "terminals, `FIONREAD`, `FIONBIO`, `FIOASYNC`, `FIOCLEX` and the loopback interface";
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

/// The file and the offset, checked.
fn prepare(call: &Call<'_>, direction: Direction, offset: Option<i64>) -> Result<(FileId, Option<u64>), Errno> {
    let offset = offset.map(u64::try_from).transpose().map_err(|_| Errno::EINVAL)?;
    let file = call.file_to_block_on()?;
    require(offset.is_none() || has_position(call.kernel.files.body(file)), Errno::ESPIPE)?;
    let flags = call.flags_of(file);
    require(if direction == Direction::Read { flags.can_read() } else { flags.can_write() }, Errno::EBADF)?;
    Ok((file, offset))
}

fn run(
    call: &mut Call<'_>,
    direction: Direction,
    file: FileId,
    offset: Option<u64>,
    mut buffer: Buffer,
    flags: u32,
) -> SysResult {
    buffer.done = call.attempt.progress as usize;
    let outcome = match direction {
        Direction::Read => transfer::read(call, file, offset, &mut buffer),
        Direction::Write if flags & RWF_APPEND != 0 && matches!(call.kernel.files.body(file), Body::File(_)) => {
            transfer::write_file(call, file, offset, true, &mut buffer)
        }
        Direction::Write => transfer::write(call, file, offset, &mut buffer),
    };
    if direction == Direction::Write && outcome.is_ok() {
        let asked = OpenFlags::empty().with(OpenFlags::DATA_SYNC, flags & RWF_DSYNC != 0);
        transfer::sync_written(call, file, asked.with(OpenFlags::SYNC, flags & RWF_SYNC != 0), &mut buffer)?;
    }
    conclude(call, file, buffer.done, outcome, flags & RWF_NOWAIT == 0)
}

fn plain(call: &mut Call<'_>, direction: Direction, offset: Option<i64>) -> SysResult {
    let (file, offset) = prepare(call, direction, offset)?;
    require(call.long(2) >= 0, Errno::EFAULT)?;
    call.user_address(call.args[1])?;
    run(call, direction, file, offset, Buffer::span(call.args[1], call.args[2]), 0)
}

fn vectored(call: &mut Call<'_>, direction: Direction, offset: Option<i64>, flags: u32) -> SysResult {
    let (file, offset) = prepare(call, direction, offset)?;
    let buffer = Buffer::vectors(call, call.args[1], call.args[2])?;
    if buffer.length() == 0 {
        return Ok(0);
    }
    require(flags < 2 * RWF_APPEND, Errno::EOPNOTSUPP)?;
    run(call, direction, file, offset, buffer, flags)
}

fn vectored_with_flags(call: &mut Call<'_>, direction: Direction) -> SysResult {
    vectored(call, direction, Some(split_offset(call)).filter(|&offset| offset != -1), call.uint(5))
}

/// `preadv` takes its offset in two words, of which a 64-bit kernel needs only the first.
fn split_offset(call: &Call<'_>) -> i64 {
    (call.args[3] | call.args[4].unbounded_shl(8 * call.arch.word_size() as u32)) as i64
}

fn seek(call: &mut Call<'_>, offset: i64, whence: u32) -> Result<u64, Errno> {
    let file = call.file(0)?;
    let inode = call.inode(call.inode_of(file));
    require(whence <= 4, Errno::EINVAL)?;
    if matches!(inode.body, Body::Device(_)) || inode.kind() == 0 {
        return Ok(0);
    }
    require(has_position(&inode.body), Errno::ESPIPE)?;
    let size = if whence < 2 { 0 } else { call.size_of(call.inode_of(file))? };
    let position = match whence {
        0 => 0u64.checked_add_signed(offset),
        1 => call.kernel.files.file(file).position.checked_add_signed(offset),
        2 => size.checked_add_signed(offset),
        _ if offset as u64 >= size => return Err(Errno::ENXIO),
        3 => Some(offset as u64),
        _ => Some(size),
    };
    let position = position.filter(|&position| position <= LARGEST_FILE).ok_or(Errno::EINVAL)?;
    if position == 0 {
        call.files().set_snapshot(file, Snapshot::None);
    }
    call.files().file_mut(file).position = position;
    Ok(position)
}

fn lseek(call: &mut Call<'_>) -> SysResult {
    let position = seek(call, call.long(1), call.uint(2))?;
    require(position <= call.arch.word_mask() >> 1, Errno::EOVERFLOW)?;
    Ok(position)
}

fn llseek(call: &mut Call<'_>) -> SysResult {
    let position = seek(call, (call.args[1] << 32 | call.args[2]) as i64, call.uint(4))?;
    call.write_number(call.args[3], 8, position)?;
    Ok(0)
}

fn resize(call: &mut Call<'_>, id: InodeId, length: u64) -> SysResult {
    if length > call.size_of(id)? {
        check_size_limit(call, length)?;
    }
    let now = call.now();
    call.kernel.files.resize(id, length, now, &mut call.kernel.memory)?;
    Ok(0)
}

fn truncate(call: &mut Call<'_>, length: i64) -> SysResult {
    require(length >= 0, Errno::EINVAL)?;
    let id = call.find_first(0)?;
    require(!call.inode(id).is_directory(), Errno::EISDIR)?;
    require(call.inode(id).kind() == kind::REGULAR, Errno::EINVAL)?;
    call.inode(id).permits(call.who(), may::WRITE)?;
    call.kernel.require_not_running(id)?;
    resize(call, id, length as u64)
}

fn ftruncate(call: &mut Call<'_>, length: i64) -> SysResult {
    require(length >= 0, Errno::EINVAL)?;
    let file = call.file(0)?;
    require(call.flags_of(file).can_write(), Errno::EINVAL)?;
    resize(call, call.inode_of(file), length as u64)
}

fn fallocate(call: &mut Call<'_>) -> SysResult {
    const KEEP_SIZE: u32 = 1;
    const PUNCH_HOLE: u32 = 2;
    const ZERO_RANGE: u32 = 0x10;
    let (file, mode, (offset, next)) = (call.file(0)?, call.uint(1), call.wide(2));
    let (id, length) = (call.inode_of(file), call.wide(next).0);
    require(offset >= 0 && length > 0, Errno::EINVAL)?;
    require(matches!(mode & !KEEP_SIZE, 0 | ZERO_RANGE) || mode == PUNCH_HOLE | KEEP_SIZE, Errno::EOPNOTSUPP)?;
    require(call.flags_of(file).can_write(), Errno::EBADF)?;
    require(call.inode(id).kind() != kind::FIFO, Errno::ESPIPE)?;
    require(call.inode(id).object().is_some(), Errno::ENODEV)?;
    let end = offset.checked_add(length).ok_or(Errno::EFBIG)? as u64;
    require(mode & ZERO_RANGE == 0 || !call.inode(id).is_memfd(), Errno::EOPNOTSUPP)?;
    let grows = mode & PUNCH_HOLE == 0 && end > call.size_of(id)?;
    require(!(grows && call.inode(id).has_seal(seal::GROW)), Errno::EPERM)?;
    if mode & !KEEP_SIZE != 0 {
        call.kernel.files.punch(id, offset as u64..end, &mut call.kernel.memory)?;
    }
    if grows && mode & KEEP_SIZE == 0 {
        return resize(call, id, end);
    }
    let now = call.now();
    call.files().mark_written(id, now);
    Ok(0)
}

/// The offset and the length are the wide arguments from `index` on.
fn sync_range(call: &mut Call<'_>, index: usize, flags: u32) -> SysResult {
    let (file, (offset, next)) = (call.file(0)?, call.wide(index));
    let length = call.wide(next).0;
    require(flags < 8 && offset >= 0 && length >= 0 && offset.checked_add(length).is_some(), Errno::EINVAL)?;
    require(matches!(call.kernel.files.body(file), Body::File(_) | Body::Directory(_)), Errno::ESPIPE)?;
    // Linux promises nothing of the disk here.
    call.kernel.files.write_back(call.inode_of(file), WHOLE_FILE, &mut call.kernel.memory).map_err(Errno::from)?;
    Ok(0)
}

fn sync_mounts(call: &mut Call<'_>, holding: Option<InodeId>) -> SysResult {
    call.kernel.files.sync_mounts(holding, &mut call.kernel.memory)?;
    Ok(0)
}

fn fsync(call: &mut Call<'_>, is_data_only: bool) -> SysResult {
    let id = call.inode_of(call.file(0)?);
    require(matches!(call.inode(id).body, Body::File(_) | Body::Directory(_)), Errno::EINVAL)?;
    call.kernel.files.write_back(id, WHOLE_FILE, &mut call.kernel.memory).map_err(Errno::from)?;
    call.files().sync(id, is_data_only)?;
    Ok(0)
}

fn advise(call: &mut Call<'_>, length: i64, advice: u32) -> SysResult {
    require(call.inode(call.inode_of(call.file(0)?)).kind() != kind::FIFO, Errno::ESPIPE)?;
    require(length >= 0 && advice <= 5, Errno::EINVAL)?;
    Ok(0)
}

fn readahead(call: &mut Call<'_>) -> SysResult {
    let file = call.file(0)?;
    require(call.flags_of(file).can_read(), Errno::EBADF)?;
    require(matches!(call.kernel.files.body(file), Body::File(_)), Errno::EINVAL)?;
    Ok(0)
}
