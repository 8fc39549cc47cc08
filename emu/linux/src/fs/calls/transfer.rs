//! Reading and writing each kind of file.
//!
//! A transfer moves what it can and counts that in its buffer. Where it can't finish it returns a wait, whatever the
//! file's flags are; [`conclude`] decides what the guest gets.

use super::{Buffer, events, streams, terminal};
use crate::{
    Errno, Signal,
    errno::require,
    fs::{
        Body, FileId, InodeId, OpenFlags, device::Device, inotify::Happening, open_file::Snapshot, pipe::ATOMIC_SIZE,
        procfs::Virtual,
    },
    net,
    process::Resource,
    syscall::{Call, Suspend, SysResult},
    wait::Wait,
};

pub(super) const LARGEST_FILE: u64 = i64::MAX as u64;
static ZEROS: [u8; Buffer::CHUNK] = [0; Buffer::CHUNK];

pub(crate) type Transfer = Result<(), Suspend>;

/// What has been transferred outweighs an error, and a wait that isn't wanted or that a signal cuts short.
pub(crate) fn conclude(call: &mut Call<'_>, file: FileId, done: usize, outcome: Transfer, may_wait: bool) -> SysResult {
    match outcome {
        Ok(()) => Ok(done as u64),
        Err(Suspend::Blocked(wait))
            if may_wait && !call.is_nonblocking(file) && !(done > 0 && call.is_interrupted()) =>
        {
            call.attempt.progress = done as u64;
            Err(call.block_on(file, *wait))
        }
        Err(_) if done > 0 => Ok(done as u64),
        Err(Suspend::Blocked(_)) => Err(Errno::EAGAIN.into()),
        Err(other) => Err(other),
    }
}

/// At `offset`, or else at the file's position, which then moves.
pub(super) fn read(call: &mut Call<'_>, file: FileId, offset: Option<u64>, buffer: &mut Buffer) -> Transfer {
    let id = call.inode_of(file);
    match call.inode(id).body {
        Body::Device(device) => Ok(read_device(call, device, buffer)?),
        Body::File(_) => {
            at_position(call, file, offset, buffer, |call, start, buffer| read_regular(call, id, start, buffer))
        }
        _ if call.inode(id).is_directory() => Err(Errno::EISDIR.into()),
        Body::Virtual(node) => {
            at_position(call, file, offset, buffer, |call, start, buffer| read_virtual(call, file, node, start, buffer))
        }
        Body::EventCounter(_) | Body::Timer(_) | Body::Signals(_) | Body::Inotify(_) => events::read(call, id, buffer),
        Body::Epoll(_) | Body::Process(_) => Err(Errno::EINVAL.into()),
        _ if buffer.length() == 0 => Ok(()),
        Body::Pipe(_) => read_pipe(call, id, buffer),
        Body::Stream(number) => streams::read(call, file, number, buffer),
        Body::Socket(_) => net::read(call, file, buffer),
        Body::PtyMaster(_) | Body::PtySlave { .. } => terminal::read(call, id, buffer),
        _ => Err(Errno::EINVAL.into()),
    }
}

pub(super) fn write(call: &mut Call<'_>, file: FileId, offset: Option<u64>, buffer: &mut Buffer) -> Transfer {
    let id = call.inode_of(file);
    match call.inode(id).body {
        Body::Device(Device::Full) => Err(Errno::ENOSPC.into()),
        Body::Device(device) => {
            if !matches!(device, Device::Null | Device::Zero) {
                buffer.peek(call, 1)?;
            }
            buffer.done = buffer.length();
            Ok(())
        }
        Body::Socket(_) => net::write(call, id, buffer),
        Body::EventCounter(_) => events::add_to_counter(call, id, buffer),
        _ if call.inode(id).kind() == 0 => Err(Errno::EINVAL.into()),
        _ if buffer.length() == 0 => Ok(()),
        Body::File(_) => write_file(call, file, offset, call.flags_of(file).contains(OpenFlags::APPEND), buffer),
        Body::Virtual(node) => at_position(call, file, offset, buffer, |call, start, buffer| {
            let bytes = buffer.peek(call, Buffer::CHUNK)?;
            buffer.done += node.write(call.kernel, start, &bytes)?;
            Ok(())
        }),
        Body::Pipe(_) => write_pipe(call, file, buffer),
        Body::Stream(number) => Ok(streams::write(call, number, buffer)?),
        Body::PtyMaster(_) | Body::PtySlave { .. } => terminal::write(call, id, buffer),
        _ => Err(Errno::EINVAL.into()),
    }
}

/// For a regular file.
pub(super) fn write_file(
    call: &mut Call<'_>,
    file: FileId,
    offset: Option<u64>,
    appends: bool,
    buffer: &mut Buffer,
) -> Transfer {
    let end = appends.then(|| call.size_of(call.inode_of(file))).transpose()?;
    let outcome = at_position(call, file, end.or(offset), buffer, |call, start, buffer| {
        write_regular(call, file, start, appends, buffer)
    });
    if buffer.done > 0 {
        let (id, now) = (call.inode_of(file), call.now());
        call.files().mark_written(id, now);
        if let (Some(end), None) = (end, offset) {
            call.files().file_mut(file).position = end + buffer.done as u64;
        }
    }
    outcome
}

/// Of a file that was opened with these flags.
pub(super) fn largest_size(flags: OpenFlags) -> u64 {
    if flags.contains(OpenFlags::LARGE_FILE) { LARGEST_FILE } else { i32::MAX as u64 }
}

pub(super) fn has_position(body: &Body) -> bool {
    matches!(body, Body::File(_) | Body::Directory(_) | Body::Device(_) | Body::Virtual(_))
}

fn at_position(
    call: &mut Call<'_>,
    file: FileId,
    offset: Option<u64>,
    buffer: &mut Buffer,
    transfer: impl FnOnce(&mut Call<'_>, u64, &mut Buffer) -> Result<(), Errno>,
) -> Transfer {
    let start = offset.unwrap_or(call.kernel.files.file(file).position);
    require(start + buffer.length() as u64 <= LARGEST_FILE, Errno::EINVAL)?;
    let outcome = transfer(call, start, buffer);
    if offset.is_none() {
        call.files().file_mut(file).position = start + buffer.done as u64;
    }
    Ok(outcome?)
}

fn read_device(call: &mut Call<'_>, device: Device, buffer: &mut Buffer) -> Result<(), Errno> {
    while buffer.left() > 0 && device != Device::Null {
        if matches!(device, Device::Zero | Device::Full) {
            buffer.put(call, &ZEROS)?;
        } else {
            let mut bytes = vec![0; buffer.left().min(Buffer::CHUNK)];
            call.kernel.random_bytes(&mut bytes);
            buffer.put(call, &bytes)?;
        }
    }
    Ok(())
}

fn read_regular(call: &mut Call<'_>, id: InodeId, start: u64, buffer: &mut Buffer) -> Result<(), Errno> {
    let object = call.inode(id).object().ok_or(Errno::EINVAL)?;
    call.kernel.files.refresh_range(id, start..start + buffer.length() as u64, &mut call.kernel.memory)?;
    let count = call.kernel.memory.object_length(object).saturating_sub(start).min(buffer.length() as u64) as usize;
    let mut bytes = vec![0; count.min(Buffer::CHUNK)];
    while buffer.done < count {
        let piece = &mut bytes[..(count - buffer.done).min(Buffer::CHUNK)];
        if let Err(error) = call.kernel.memory.read_object(object, start + buffer.done as u64, piece) {
            return Err(host_failure(call, "read", id, &error, Errno::EIO));
        }
        buffer.put(call, piece)?;
    }
    if count > 0 {
        call.files().announce(id, Happening::ACCESS);
    }
    Ok(())
}

/// The guest gets `errno`, and the user a note: programs often lose such errors.
fn host_failure(call: &mut Call<'_>, verb: &str, id: InodeId, error: &std::io::Error, errno: Errno) -> Errno {
    let path = String::from_utf8_lossy(&call.kernel.files.describe(id)).into_owned();
    call.kernel.note(format!("couldn't {verb} {path:?} on the host: {error}"));
    errno
}

/// Fails with `SIGXFSZ` where a file may not become this long.
pub(super) fn check_size_limit(call: &mut Call<'_>, size: u64) -> Result<(), Errno> {
    if size > call.limit(Resource::Fsize) {
        call.send_self(Signal::XFSZ);
        return Err(Errno::EFBIG);
    }
    Ok(())
}

fn write_regular(
    call: &mut Call<'_>,
    file: FileId,
    start: u64,
    appends: bool,
    buffer: &mut Buffer,
) -> Result<(), Errno> {
    let (id, largest) = (call.inode_of(file), largest_size(call.flags_of(file)));
    check_size_limit(call, start + 1)?;
    require(start < largest, Errno::EFBIG)?;
    let count = (call.limit(Resource::Fsize).min(largest) - start).min(buffer.length() as u64) as usize;
    while buffer.done < count {
        let bytes = buffer.peek(call, (count - buffer.done).min(Buffer::CHUNK))?;
        match call.kernel.files.write_at(id, start + buffer.done as u64, &bytes, appends, &mut call.kernel.memory) {
            Err(errno) if call.inode(id).on_host().is_some() && !call.kernel.memory.is_exhausted() => {
                let error = std::io::Error::from_raw_os_error(errno.number().into());
                return Err(host_failure(call, "write", id, &error, errno));
            }
            written => buffer.done += written?,
        }
    }
    sync_written(call, file, call.flags_of(file), buffer)
}

/// Waits for the host's disk where `flags` ask for that. If it fails, nothing counts as written.
pub(super) fn sync_written(
    call: &mut Call<'_>,
    file: FileId,
    flags: OpenFlags,
    buffer: &mut Buffer,
) -> Result<(), Errno> {
    let id = call.inode_of(file);
    if flags.intersects(OpenFlags::DATA_SYNC | OpenFlags::SYNC) && matches!(call.inode(id).body, Body::File(_)) {
        call.files().sync(id, !flags.contains(OpenFlags::SYNC)).inspect_err(|_| buffer.done = 0)?;
    }
    Ok(())
}

fn read_virtual(
    call: &mut Call<'_>,
    file: FileId,
    node: Virtual,
    start: u64,
    buffer: &mut Buffer,
) -> Result<(), Errno> {
    if let Some(bytes) = node.read_memory(call.kernel, start, buffer.left().min(Buffer::CHUNK)) {
        return buffer.put(call, &bytes?).map(drop);
    }
    let text = match &call.kernel.files.file(file).snapshot {
        Snapshot::Text(text) if start > 0 => text.clone(),
        _ => {
            call.check_buffer_limit()?;
            node.fresh_text(call.kernel)?.into()
        }
    };
    call.files().set_snapshot(file, Snapshot::Text(text.clone()));
    buffer.put(call, text.get(start as usize..).unwrap_or_default()).map(drop)
}

/// Up to `limit` bytes, which stay in the pipe. None means that no more can come.
pub(super) fn peek_pipe(call: &mut Call<'_>, id: InodeId, limit: usize) -> Result<Vec<u8>, Suspend> {
    let bytes = call.kernel.files.pipe(id).ok_or(Errno::EINVAL)?.bytes.peek(limit);
    if bytes.is_empty() && call.inode(id).writers > 0 {
        return Err(Wait::new("a pipe to have data").on(id.key()).into());
    }
    Ok(bytes)
}

/// As on Linux, a page of a pipe is copied whole or not at all.
fn read_pipe(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    let packet = call.files().pipe(id).and_then(|pipe| pipe.first_packet());
    let bytes = peek_pipe(call, id, buffer.left().min(packet.as_ref().map_or(usize::MAX, |packet| packet.end)))?;
    let outcome =
        bytes.chunks(call.kernel.page_size as usize).try_for_each(|page| buffer.put_all(call, page).map(drop));
    if buffer.done > 0 {
        let count = packet.filter(|packet| buffer.done > packet.start).map_or(buffer.done, |packet| packet.end);
        call.files().drain_pipe(id, count);
    }
    Ok(outcome?)
}

/// How much a pipe takes now, which is at least `least`.
pub(super) fn pipe_room(call: &mut Call<'_>, id: InodeId, least: usize) -> Result<usize, Suspend> {
    if call.inode(id).readers == 0 {
        call.send_self(Signal::PIPE);
        return Err(Errno::EPIPE.into());
    }
    call.check_buffer_limit()?;
    let room = call.kernel.files.pipe(id).ok_or(Errno::EINVAL)?.room();
    if room < least { Err(Wait::new("a pipe to have room").on(id.key()).into()) } else { Ok(room) }
}

fn write_pipe(call: &mut Call<'_>, file: FileId, buffer: &mut Buffer) -> Transfer {
    let (id, page_size) = (call.inode_of(file), call.kernel.page_size as usize);
    while buffer.left() > 0 {
        if call.flags_of(file).contains(OpenFlags::DIRECT) {
            pipe_room(call, id, page_size)?;
            let bytes = buffer.peek_all(call, page_size)?;
            call.files().add_packet(id, &bytes);
            buffer.done += bytes.len();
        } else {
            let room = pipe_room(call, id, if buffer.length() <= ATOMIC_SIZE { buffer.left() } else { 1 })?;
            let bytes = buffer.peek_all(call, room).or_else(|_| buffer.peek_all(call, room.min(page_size)))?;
            call.files().fill_pipe(id, &bytes);
            buffer.done += bytes.len();
        }
    }
    Ok(())
}
