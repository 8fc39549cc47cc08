//! Copying from one descriptor to another.

use super::{
    Buffer,
    buffer::LONGEST_TRANSFER,
    conclude,
    transfer::{self, has_position, peek_pipe, pipe_room},
};
use crate::{
    Errno,
    errno::require,
    fs::{Body, FileId, OpenFlags},
    syscall::{Call, Subject, Suspend, SysResult, syscalls},
};

const SPLICE_F_NONBLOCK: u32 = 2;
const SPLICE_FLAGS: u32 = 0xf;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Copying between descriptors";
    sendfile(Fd, Fd, Pointer, Size) => |call| sendfile(call, call.arch.word_size());
    sendfile64(Fd, Fd, Pointer, Size) => |call| sendfile(call, 8);
    copy_file_range(Fd, Pointer, Fd, Pointer, Size, Hex) => copy_file_range;
    splice(Fd, Pointer, Fd, Pointer, Size, Hex) => splice;
    tee(Fd, Fd, Size, Hex) => tee;
    vmsplice(Fd, InVectors, Size, Hex) => vmsplice, "copies the pages";
};

/// One end of a copy.
struct End {
    file: FileId,
    /// Where the guest keeps the offset, and its size. Without one, the file's position moves.
    variable: Option<(u64, usize)>,
    /// `None` for what has no position.
    offset: Option<u64>,
}

impl End {
    fn new(call: &mut Call<'_>, index: usize, address: u64, size: usize) -> Result<Self, Errno> {
        let (file, variable) = (call.file(index)?, (address != 0).then_some((address, size)));
        let mut offset = has_position(call.kernel.files.body(file)).then(|| call.kernel.files.file(file).position);
        if variable.is_some() {
            require(offset.is_some(), Errno::ESPIPE)?;
            offset = Some(u64::try_from(call.decode(address, size)?.signed(size)).map_err(|_| Errno::EINVAL)?);
        }
        Ok(Self { file, variable, offset })
    }

    fn is_pipe(&self, call: &Call<'_>) -> bool {
        matches!(call.kernel.files.body(self.file), Body::Pipe(_))
    }

    fn advance(&self, call: &mut Call<'_>, count: u64) -> Result<(), Errno> {
        match (self.offset, self.variable) {
            (Some(offset), Some((address, size))) => call.write_number(address, size, offset + count)?,
            (Some(offset), None) => call.files().file_mut(self.file).position = offset + count,
            (None, _) => {}
        }
        Ok(())
    }
}

/// Moves one piece, and adds its length to `done`. Nothing is taken from `source` that `sink` doesn't accept.
fn copy_piece(
    call: &mut Call<'_>,
    source: &End,
    sink: &End,
    mut limit: usize,
    done: &mut u64,
) -> Result<bool, Suspend> {
    if sink.is_pipe(call) {
        limit = limit.min(pipe_room(call, call.inode_of(sink.file), 1)?);
    }
    let mut buffer = if source.is_pipe(call) {
        Buffer::own(peek_pipe(call, call.inode_of(source.file), limit)?)
    } else {
        let mut buffer = Buffer::own(vec![0; limit]);
        transfer::read(call, source.file, source.offset.map(|offset| offset + *done), &mut buffer)?;
        buffer.filled()
    };
    if buffer.length() == 0 {
        return Ok(false);
    }
    let outcome = transfer::write(call, sink.file, sink.offset.map(|offset| offset + *done), &mut buffer);
    if source.is_pipe(call) {
        call.kernel.files.drain_pipe(call.inode_of(source.file), buffer.done);
    }
    *done += buffer.done as u64;
    outcome.map(|()| buffer.done == limit && source.offset.is_some())
}

fn check_access(call: &Call<'_>, source: FileId, sink: FileId) -> Result<(), Errno> {
    require(call.flags_of(source).can_read() && call.flags_of(sink).can_write(), Errno::EBADF)
}

/// `source` has a position or is a pipe, or else `sink` takes all that it is given.
fn copy(call: &mut Call<'_>, source: &End, sink: &End, length: u64, may_wait: bool) -> SysResult {
    require(!call.flags_of(sink.file).contains(OpenFlags::APPEND) || sink.offset.is_none(), Errno::EINVAL)?;
    require(!call.inode(call.inode_of(source.file)).is_directory(), Errno::EINVAL)?;
    let before = call.attempt.progress;
    let (length, mut done, mut outcome) = (length.min(LONGEST_TRANSFER).saturating_sub(before), 0, Ok(true));
    while done < length && matches!(outcome, Ok(true)) {
        outcome = copy_piece(call, source, sink, ((length - done) as usize).min(Buffer::CHUNK), &mut done);
    }
    source.advance(call, done)?;
    sink.advance(call, done)?;
    let waits_for_source =
        matches!(&outcome, Err(Suspend::Blocked(wait)) if wait.keys.contains(&call.inode_of(source.file).key()));
    // With a pipe at either end, a call moves only what it can at once.
    let is_over = done > 0 && (source.is_pipe(call) || sink.is_pipe(call));
    let awaited = if waits_for_source { source.file } else { sink.file };
    conclude(call, awaited, (before + done) as usize, outcome.map(drop), may_wait && !is_over)
}

fn sendfile(call: &mut Call<'_>, offset_size: usize) -> SysResult {
    let (source, sink) = (End::new(call, 1, call.args[2], offset_size)?, End::new(call, 0, 0, 0)?);
    check_access(call, source.file, sink.file)?;
    require(
        call.long(3) >= 0 && !source.is_pipe(call) && (source.offset.is_some() || sink.is_pipe(call)),
        Errno::EINVAL,
    )?;
    let mut length = call.args[3];
    if let (Some(offset), Some((_, 4))) = (source.offset, source.variable) {
        require(offset < i32::MAX as u64 || length == 0, Errno::EOVERFLOW)?;
        length = length.min(call.attempt.progress + i32::MAX as u64 - offset);
    }
    copy(call, &source, &sink, length, true)
}

fn copy_file_range(call: &mut Call<'_>) -> SysResult {
    let ids = [call.inode_of(call.file(0)?), call.inode_of(call.file(2)?)];
    require(call.uint(5) == 0, Errno::EINVAL)?;
    require(!ids.iter().any(|&id| call.inode(id).is_directory()), Errno::EISDIR)?;
    require(!ids.iter().any(|&id| matches!(call.inode(id).body, Body::Virtual(_))), Errno::EXDEV)?;
    require(ids.iter().all(|&id| call.inode(id).object().is_some()), Errno::EINVAL)?;
    let (source, sink) = (End::new(call, 0, call.args[1], 8)?, End::new(call, 2, call.args[3], 8)?);
    check_access(call, source.file, sink.file)?;
    require(!call.flags_of(sink.file).contains(OpenFlags::APPEND), Errno::EBADF)?;
    let [from, to] = [&source, &sink].map(|end| end.offset.unwrap_or(0));
    let length = call.size_of(ids[0])?.saturating_sub(from).min(call.args[4]);
    require(ids[0] != ids[1] || from.abs_diff(to) >= length, Errno::EINVAL)?;
    copy(call, &source, &sink, length, true)
}

/// Whether a call with these flags may wait: not if either of its pipes says so.
fn may_wait(call: &Call<'_>, files: [FileId; 2], flags: u32) -> bool {
    let forbids = |file| call.is_nonblocking(file) && matches!(call.kernel.files.body(file), Body::Pipe(_));
    flags & SPLICE_F_NONBLOCK == 0 && !files.into_iter().any(forbids)
}

fn splice(call: &mut Call<'_>) -> SysResult {
    if call.args[4] == 0 {
        return Ok(0);
    }
    require(call.uint(5) <= SPLICE_FLAGS, Errno::EINVAL)?;
    let files = [call.file(0)?, call.file(2)?];
    check_access(call, files[0], files[1])?;
    let (source, sink) = (End::new(call, 0, call.args[1], 8)?, End::new(call, 2, call.args[3], 8)?);
    let [from, to] = files.map(|file| call.inode_of(file));
    // The standard streams pass for pipes too, but what is taken from the input can't be put back.
    let is_into_file = call.pipe_capacity(from).is_some() && sink.offset.is_some();
    require((source.is_pipe(call) || is_into_file || call.pipe_capacity(to).is_some()) && from != to, Errno::EINVAL)?;
    copy(call, &source, &sink, call.args[4], may_wait(call, files, call.uint(5)))
}

fn tee(call: &mut Call<'_>) -> SysResult {
    require(call.uint(3) <= SPLICE_FLAGS, Errno::EINVAL)?;
    if call.args[2] == 0 {
        return Ok(0);
    }
    let files = [call.file(0)?, call.file(1)?];
    check_access(call, files[0], files[1])?;
    let [from, to] = files.map(|file| call.inode_of(file));
    require(from != to && [from, to].iter().all(|&id| call.kernel.files.pipe(id).is_some()), Errno::EINVAL)?;
    match pipe_room(call, to, 1).and_then(|room| peek_pipe(call, from, room.min(call.args[2] as usize))) {
        Ok(bytes) => {
            call.files().fill_pipe(to, &bytes);
            Ok(bytes.len() as u64)
        }
        Err(stop) => conclude(call, files[0], 0, Err(stop), may_wait(call, files, call.uint(3))),
    }
}

fn vmsplice(call: &mut Call<'_>) -> SysResult {
    require(call.uint(3) <= SPLICE_FLAGS, Errno::EINVAL)?;
    let file = call.file(0)?;
    call.pipe_capacity(call.inode_of(file)).ok_or(Errno::EBADF)?;
    let mut buffer = Buffer::vectors(call, call.args[1], call.args[2])?;
    let transfer = if call.flags_of(file).can_write() { transfer::write } else { transfer::read };
    let outcome = transfer(call, file, None, &mut buffer);
    conclude(call, file, buffer.done, outcome, buffer.done == 0 && call.uint(3) & SPLICE_F_NONBLOCK == 0)
}
