//! Reading and writing the standard streams.

use super::{Buffer, Transfer, terminal};
use crate::{
    Errno, Limit, Signal,
    errno::require,
    fs::{Body, FileId, InodeId, pipe, streams::OutputError},
    syscall::Call,
    wait::{Wait, WaitKey},
};

impl Call<'_> {
    /// Of a pipe, or of a standard stream that passes for one.
    pub(super) fn pipe_capacity(&self, id: InodeId) -> Option<usize> {
        match &self.inode(id).body {
            Body::Pipe(pipe) => Some(pipe.capacity),
            &Body::Stream(number) if !self.kernel.files.is_terminal_stream(number) => Some(stream_capacity(self)),
            _ => None,
        }
    }
}

fn stream_capacity(call: &Call<'_>) -> usize {
    pipe::PAGES * call.kernel.page_size as usize
}

/// To be called after each look at the input, so that a run that may not repeat says so.
fn note_pause(call: &mut Call<'_>) {
    if call.kernel.files.has_input_paused() {
        let note =
            "piped standard input paused, so this run depends on its timing; redirect it from a file to prevent that";
        call.kernel.note(note.to_owned());
    }
}

pub(super) fn is_readable(call: &mut Call<'_>, number: u8) -> bool {
    let is_readable = call.kernel.files.reads_input(number) && call.files().is_input_ready();
    note_pause(call);
    is_readable
}

/// What `FIONREAD` gives.
pub(super) fn pending(call: &mut Call<'_>, number: u8) -> Result<u64, Errno> {
    let count = if call.kernel.files.reads_input(number) {
        call.kernel.files.pending_input(stream_capacity(call))?
    } else {
        0
    };
    note_pause(call);
    Ok(count)
}

/// Whether no other thread can run, and no timer is set.
pub(super) fn is_alone(call: &Call<'_>) -> bool {
    let mut others = call.kernel.threads.iter().filter(|thread| thread.id != call.thread);
    call.kernel.alarms.earliest().is_none()
        && others.all(|thread| thread.blocked.as_ref().is_some_and(|blocked| blocked.is_asleep()))
}

pub(super) fn read(call: &mut Call<'_>, file: FileId, number: u8, buffer: &mut Buffer) -> Transfer {
    require(call.kernel.files.reads_input(number), Errno::EIO)?;
    let is_alone = !call.is_nonblocking(file) && is_alone(call);
    let bytes = call.kernel.files.read_input(buffer.left().min(Buffer::CHUNK), is_alone)?;
    note_pause(call);
    match bytes {
        Some(bytes) => Ok(buffer.put(call, &bytes).map(drop)?),
        None => terminal::await_input(call, call.inode_of(file), 0, Wait::new("standard input").on(WaitKey::Host)),
    }
}

pub(super) fn write(call: &mut Call<'_>, number: u8, buffer: &mut Buffer) -> Result<(), Errno> {
    while buffer.left() > 0 {
        let bytes = buffer.peek(call, Buffer::CHUNK)?;
        match call.files().write_output(number, &bytes) {
            Ok(()) => buffer.done += bytes.len(),
            Err(OutputError::PastLimit(amount)) => {
                call.kernel.reach_limit(Limit { unit: "bytes of captured output", amount });
                return Err(Errno::ENOSPC);
            }
            Err(OutputError::Failed(errno)) => {
                if errno == Errno::EPIPE {
                    call.send_self(Signal::PIPE);
                }
                return Err(errno);
            }
        }
    }
    Ok(())
}
