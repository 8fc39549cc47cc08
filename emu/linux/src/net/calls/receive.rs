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
        socket::{Credentials, Kind, Message, SocketState, option},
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
    let (kind, mut reader) = (call.socket(id).kind, Reader { id, flags, receipt });
    let take = if kind == Kind::Stream { Reader::take_bytes } else { Reader::take_message };
    if take(&mut reader, call, buffer)? {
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
    let is_unconnected = socket.kind.has_connections()
        && matches!(socket.state, SocketState::Unconnected | SocketState::Listening { .. });
    require(!is_unconnected, if is_stream && !is_ip { Errno::EINVAL } else { Errno::ENOTCONN })?;
    // There never is urgent data. UDP ignores the flag.
    require(
        !flags.contains(MessageFlags::OUT_OF_BAND) || (is_ip && !is_stream),
        if is_stream { Errno::EINVAL } else { Errno::EOPNOTSUPP },
    )
}

/// One attempt to receive from the socket `id`.
struct Reader<'r> {
    id: InodeId,
    flags: MessageFlags,
    receipt: &'r mut Receipt,
}

impl Reader<'_> {
    /// Returns whether the read is over.
    fn take_bytes(&mut self, call: &mut Call<'_>, buffer: &mut Buffer) -> Result<bool, Errno> {
        let (socket, is_peek) = (call.socket(self.id), self.flags.contains(MessageFlags::PEEK));
        let passes_credentials = socket.option(option::PASS_CREDENTIALS) != 0;
        let discards = socket.is_tcp() && self.flags.contains(MessageFlags::TRUNCATED);
        let least = if self.flags.contains(MessageFlags::WAIT_ALL) {
            usize::MAX
        } else {
            socket.option(option::LEAST_RECEIVED) as usize
        };
        if is_peek {
            buffer.done = 0;
        }
        let mut index = 0;
        while let Some(message) = call.socket(self.id).queue.get(index).cloned() {
            let is_from_another =
                passes_credentials && self.receipt.credentials.is_some_and(|first| first != message.credentials);
            if buffer.left() == 0 || is_from_another || !self.receipt.files.is_empty() {
                return Ok(true);
            }
            let count = message.unread().len().min(buffer.left());
            if discards {
                buffer.done += count;
            } else {
                buffer.put_all(call, message.unread())?;
            }
            self.open(call, message, count);
            index += usize::from(is_peek);
        }
        Ok(buffer.done > 0 && (buffer.done >= least.min(buffer.length()) || !self.receipt.files.is_empty()))
    }

    /// Returns whether there was one. One that can't be copied is lost.
    fn take_message(&mut self, call: &mut Call<'_>, buffer: &mut Buffer) -> Result<bool, Errno> {
        call.take_socket_error(self.id)?;
        let Some(message) = call.socket(self.id).queue.front().cloned() else { return Ok(false) };
        let (length, copied) = (message.unread().len(), buffer.put_all(call, message.unread()));
        self.receipt.whole_length = (buffer.length() < length).then_some(length);
        self.open(call, message, length);
        copied.map(|_| true).inspect_err(|_| self.receipt.release_files(call))
    }

    /// Notes a message's sender and files, and takes its first `count` bytes away unless it is only peeked at.
    fn open(&mut self, call: &mut Call<'_>, message: Message, count: usize) {
        if self.flags.contains(MessageFlags::PEEK) {
            message.files.iter().for_each(|&file| _ = call.files().reference(file));
        } else {
            call.files().take_message(self.id, count);
        }
        self.receipt.sender =
            Some(message.sender).filter(|sender| *sender != Address::Unnamed && !call.socket(self.id).is_tcp());
        (self.receipt.credentials, self.receipt.files) = (Some(message.credentials), message.files);
    }
}
