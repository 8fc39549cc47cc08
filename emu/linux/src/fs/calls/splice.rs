//! Copying from one descriptor to another.

use super::{
    Buffer, conclude,
    transfer::{self, has_position, peek_pipe, pipe_room},
};
use crate::{
    Errno,
    errno::require,
    fs::{Body, FileId, OpenFlags},
    syscall::{Call, Subject, Suspend, SysResult, syscalls},
};

const SPLICE_F_NONBLOCK: u32 = 2;
/// Callers must be ready for a short count, so one call does a bounded amount of work.
const LONGEST_COPY: u64 = 64 << 20;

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

/// `source` has a position or is a pipe, or else `sink` is a pipe or a standard stream.
fn copy(call: &mut Call<'_>, source: &End, sink: &End, length: u64, may_wait: bool) -> SysResult {
    require(call.flags_of(source.file).can_read() && call.flags_of(sink.file).can_write(), Errno::EBADF)?;
    require(!call.flags_of(sink.file).contains(OpenFlags::APPEND) || sink.offset.is_none(), Errno::EINVAL)?;
    let (length, mut done, mut outcome) = (length.min(LONGEST_COPY), 0, Ok(true));
    while done < length && matches!(outcome, Ok(true)) {
        outcome = copy_piece(call, source, sink, ((length - done) as usize).min(Buffer::CHUNK), &mut done);
    }
    source.advance(call, done)?;
    sink.advance(call, done)?;
    match outcome {
        Err(Suspend::Blocked(wait)) if done == 0 => {
            let awaited = if wait.keys.contains(&call.inode_of(source.file).key()) { source.file } else { sink.file };
            conclude(call, awaited, 0, Err(Suspend::Blocked(wait)), may_wait)
        }
        Err(error) if done == 0 => Err(error),
        _ => Ok(done),
    }
}

fn sendfile(call: &mut Call<'_>, offset_size: usize) -> SysResult {
    let (source, sink) = (End::new(call, 1, call.args[2], offset_size)?, End::new(call, 0, 0, 0)?);
    let is_directory = call.inode(call.inode_of(source.file)).is_directory();
    require(!is_directory && !source.is_pipe(call) && (source.offset.is_some() || sink.is_pipe(call)), Errno::EINVAL)?;
    copy(call, &source, &sink, call.args[3], true)
}

fn copy_file_range(call: &mut Call<'_>) -> SysResult {
    let ids = [call.inode_of(call.file(0)?), call.inode_of(call.file(2)?)];
    require(call.uint(5) == 0, Errno::EINVAL)?;
    require(!ids.iter().any(|&id| call.inode(id).is_directory()), Errno::EISDIR)?;
    require(!ids.iter().any(|&id| matches!(call.inode(id).body, Body::Virtual(_))), Errno::EXDEV)?;
    require(ids.iter().all(|&id| call.inode(id).object().is_some()), Errno::EINVAL)?;
    let (source, sink) = (End::new(call, 0, call.args[1], 8)?, End::new(call, 2, call.args[3], 8)?);
    require(!call.flags_of(sink.file).contains(OpenFlags::APPEND), Errno::EBADF)?;
    let [from, to] = [&source, &sink].map(|end| end.offset.unwrap_or(0));
    let length = call.args[4].min(call.inode(ids[0]).size(&call.kernel.memory).saturating_sub(from));
    require(ids[0] != ids[1] || from.abs_diff(to) >= length, Errno::EINVAL)?;
    copy(call, &source, &sink, length, true)
}

fn splice(call: &mut Call<'_>) -> SysResult {
    require(call.uint(5) < 16, Errno::EINVAL)?;
    let (source, sink) = (End::new(call, 0, call.args[1], 8)?, End::new(call, 2, call.args[3], 8)?);
    // Standard output looks like a pipe, and takes all that it is given.
    let sinks_all = sink.is_pipe(call) || matches!(call.kernel.files.body(sink.file), Body::Stream(_));
    require(
        (source.is_pipe(call) || sinks_all) && call.inode_of(source.file) != call.inode_of(sink.file),
        Errno::EINVAL,
    )?;
    copy(call, &source, &sink, call.args[4], call.uint(5) & SPLICE_F_NONBLOCK == 0)
}

fn tee(call: &mut Call<'_>) -> SysResult {
    let (source, sink) = (call.file(0)?, call.file(1)?);
    require(call.flags_of(source).can_read() && call.flags_of(sink).can_write(), Errno::EBADF)?;
    let (from, to) = (call.inode_of(source), call.inode_of(sink));
    require(
        from != to && call.uint(3) < 16 && [from, to].iter().all(|&id| call.kernel.files.pipe(id).is_some()),
        Errno::EINVAL,
    )?;
    if call.args[2] == 0 {
        return Ok(0);
    }
    match pipe_room(call, to, 1).and_then(|room| peek_pipe(call, from, room.min(call.args[2] as usize))) {
        Ok(bytes) => {
            call.files().fill_pipe(to, &bytes);
            Ok(bytes.len() as u64)
        }
        Err(stop) => conclude(call, source, 0, Err(stop), call.uint(3) & SPLICE_F_NONBLOCK == 0),
    }
}

fn vmsplice(call: &mut Call<'_>) -> SysResult {
    let file = call.file(0)?;
    require(matches!(call.kernel.files.body(file), Body::Pipe(_)), Errno::EBADF)?;
    let mut buffer = Buffer::vectors(call, call.args[1], call.args[2])?;
    let transfer = if call.flags_of(file).can_write() { transfer::write } else { transfer::read };
    let outcome = transfer(call, file, None, &mut buffer);
    conclude(call, file, buffer.done, outcome, buffer.done == 0 && call.uint(3) & SPLICE_F_NONBLOCK == 0)
}
