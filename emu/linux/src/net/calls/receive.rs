//! Receiving.

use super::MessageFlags;
use crate::{
    Errno,
    errno::require,
    fs::{
        FileId, InodeId,
        calls::{Buffer, Transfer},
    },
    net::{
        Socket,
        address::{Address, Family},
        socket::{Credentials, Kind, Message, State, option},
    },
    syscall::Call,
    wait::Wait,
};

/// What is received beside the bytes.
#[derive(Default)]
pub(super) struct Receipt {
    pub sender: Option<Address>,
    pub credentials: Option<Credentials>,
    /// The caller has a reference to each.
    pub files: Vec<FileId>,
    /// The length of a message that didn't fit.
    pub whole_length: Option<usize>,
}

impl Receipt {
    /// Notes a message's sender and files, and takes its first `count` bytes away unless it is only peeked at.
    fn open(&mut self, call: &mut Call<'_>, id: InodeId, message: Message, count: usize, flags: MessageFlags) {
        if flags.contains(MessageFlags::PEEK) {
            message.files.iter().for_each(|&file| _ = call.files().reference(file));
        } else {
            call.files().take_message(id, count);
        }
        self.sender = Some(message.sender).filter(|sender| *sender != Address::Unnamed && !call.socket(id).is_tcp());
        (self.credentials, self.files) = (Some(message.credentials), message.files);
    }

    pub fn release_files(&mut self, call: &mut Call<'_>) {
        self.files.drain(..).for_each(|file| call.release(file));
    }
}

pub(crate) fn read(call: &mut Call<'_>, file: FileId, buffer: &mut Buffer) -> Transfer {
    let mut receipt = Receipt::default();
    let outcome = receive(call, file, buffer, MessageFlags::empty(), &mut receipt);
    receipt.release_files(call);
    outcome
}

pub(super) fn receive(
    call: &mut Call<'_>,
    file: FileId,
    buffer: &mut Buffer,
    flags: MessageFlags,
    receipt: &mut Receipt,
) -> Transfer {
    let id = call.inode_of(file);
    check_receivable(call.socket(id), flags)?;
    let kind = call.socket(id).kind;
    let take = if kind == Kind::Stream { receive_stream } else { receive_message };
    if take(call, id, buffer, flags, receipt)? {
        return Ok(());
    }
    // A peer that closed in good order has sent its end of file, whatever became of our later writes.
    if buffer.done == 0 && call.socket(id).error != Some(Errno::EPIPE) {
        call.take_socket_error(id)?;
    }
    // Without a connection, an end of file is only for those who would wait.
    let would_wait = !flags.contains(MessageFlags::DONT_WAIT) && !call.is_nonblocking(file);
    if call.socket(id).receives_no_more && (kind.has_connections() || would_wait) {
        return Ok(());
    }
    Err(call.wait_for_socket(id, option::RECEIVE_TIMEOUT, Wait::new("a socket to have data")))
}

fn check_receivable(socket: &Socket, flags: MessageFlags) -> Result<(), Errno> {
    let (is_ip, is_stream) = (matches!(socket.family, Family::V4 | Family::V6), socket.kind == Kind::Stream);
    require(!(is_ip && flags.contains(MessageFlags::ERROR_QUEUE)), Errno::EAGAIN)?;
    let is_unconnected =
        socket.kind.has_connections() && matches!(socket.state, State::Unconnected | State::Listening { .. });
    require(!is_unconnected, if is_stream && !is_ip { Errno::EINVAL } else { Errno::ENOTCONN })?;
    // There never is urgent data. UDP ignores the flag.
    require(
        !flags.contains(MessageFlags::OUT_OF_BAND) || (is_ip && !is_stream),
        if is_stream { Errno::EINVAL } else { Errno::EOPNOTSUPP },
    )
}

/// Returns whether the read is over.
fn receive_stream(
    call: &mut Call<'_>,
    id: InodeId,
    buffer: &mut Buffer,
    flags: MessageFlags,
    receipt: &mut Receipt,
) -> Result<bool, Errno> {
    let (socket, is_peek) = (call.socket(id), flags.contains(MessageFlags::PEEK));
    let passes_credentials = socket.option(option::PASS_CREDENTIALS) != 0;
    let discards = socket.is_tcp() && flags.contains(MessageFlags::TRUNCATED);
    let least = if flags.contains(MessageFlags::WAIT_ALL) {
        usize::MAX
    } else {
        socket.option(option::LEAST_RECEIVED) as usize
    };
    if is_peek {
        buffer.done = 0;
    }
    let mut index = 0;
    while let Some(message) = call.socket(id).queue.get(index).cloned() {
        let is_from_another =
            passes_credentials && receipt.credentials.is_some_and(|first| first != message.credentials);
        if buffer.left() == 0 || is_from_another || !receipt.files.is_empty() {
            return Ok(true);
        }
        let count = message.unread().len().min(buffer.left());
        if discards {
            buffer.done += count;
        } else {
            buffer.put_all(call, message.unread())?;
        }
        receipt.open(call, id, message, count, flags);
        index += usize::from(is_peek);
    }
    Ok(buffer.done > 0 && (buffer.done >= least.min(buffer.length()) || !receipt.files.is_empty()))
}

/// Returns whether there was one. One that can't be copied is lost.
fn receive_message(
    call: &mut Call<'_>,
    id: InodeId,
    buffer: &mut Buffer,
    flags: MessageFlags,
    receipt: &mut Receipt,
) -> Result<bool, Errno> {
    call.take_socket_error(id)?;
    let Some(message) = call.socket(id).queue.front().cloned() else { return Ok(false) };
    let (length, copied) = (message.unread().len(), buffer.put_all(call, message.unread()));
    receipt.whole_length = (buffer.length() < length).then_some(length);
    receipt.open(call, id, message, length, flags);
    copied.map(|_| true).inspect_err(|_| receipt.release_files(call))
}
