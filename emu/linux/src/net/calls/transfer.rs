//! Sending and receiving.

use std::rc::Rc;

use super::{
    connect::{find_route, find_unix},
    interface,
};
use crate::{
    Errno, Signal,
    errno::require,
    fs::{
        Events, FileId, InodeId,
        calls::{Buffer, Transfer},
    },
    net::{
        address::{Address, Family},
        socket::{Credentials, Kind, Message, State, option},
    },
    syscall::{Call, Suspend},
    wait::Wait,
};

bitflags::bitflags! {
    /// Linux's `MSG_` constants.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct MessageFlags: u32 {
        const OUT_OF_BAND = 0x1;
        const PEEK = 0x2;
        const CONTROL_TRUNCATED = 0x8;
        const TRUNCATED = 0x20;
        const DONT_WAIT = 0x40;
        const WAIT_ALL = 0x100;
        const ERROR_QUEUE = 0x2000;
        const NO_SIGNAL = 0x4000;
        const WAIT_FOR_ONE = 0x1_0000;
        const CLOSE_ON_EXEC = 0x4000_0000;
    }
}

/// What is sent beside the bytes.
#[derive(Default)]
pub(super) struct Envelope {
    pub flags: MessageFlags,
    /// A `sockaddr`, or nothing.
    pub destination: Vec<u8>,
    pub files: Vec<FileId>,
}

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

pub(crate) fn read(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    let mut receipt = Receipt::default();
    let outcome = receive(call, id, buffer, MessageFlags::empty(), &mut receipt);
    receipt.files.into_iter().for_each(|file| call.release(file));
    outcome
}

pub(crate) fn write(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    send(call, id, buffer, Envelope::default())
}

pub(super) fn send(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, envelope: Envelope) -> Transfer {
    if envelope.flags.contains(MessageFlags::OUT_OF_BAND) {
        call.kernel.note("urgent data (MSG_OOB) is not emulated; sending it failed with EOPNOTSUPP".to_owned());
        return Err(Errno::EOPNOTSUPP.into());
    }
    call.check_file_limits()?;
    let (socket, wants_signal) = (call.socket(id), !envelope.flags.contains(MessageFlags::NO_SIGNAL));
    match (socket.family, socket.kind) {
        (_, Kind::Stream) => send_stream(call, id, buffer, envelope).inspect_err(|error| {
            if wants_signal && buffer.done == 0 && matches!(error, Suspend::Failed(Errno::EPIPE)) {
                call.send_self(Signal::PIPE);
            }
        }),
        (Family::Unix, _) => send_unix_message(call, id, buffer, envelope),
        (Family::Netlink, _) => Ok(interface::answer_netlink(call, id, buffer)?),
        _ => Ok(send_udp(call, id, buffer, &envelope.destination)?),
    }
}

pub(super) fn message(call: &mut Call<'_>, sender: Address, bytes: Vec<u8>, files: Vec<FileId>) -> Message {
    let files = files.into_iter().map(|file| call.files().reference(file)).collect();
    Message { bytes: Rc::new(bytes), consumed: 0, sender, credentials: call.socket_credentials(), files }
}

/// How much more the receiver's queue takes, which is never nothing.
fn room(call: &Call<'_>, id: InodeId, receiver: InodeId) -> Result<usize, Suspend> {
    match call.kernel.files.capacity(id, receiver).saturating_sub(call.socket(receiver).queued) {
        0 => Err(call.wait_for_socket(id, option::SEND_TIMEOUT, Wait::new("a socket to have room").on(receiver.key()))),
        room => Ok(room),
    }
}

fn take_error(call: &mut Call<'_>, id: InodeId) -> Result<(), Errno> {
    call.socket_mut(id).error.take().map_or(Ok(()), Err)
}

fn send_stream(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, envelope: Envelope) -> Transfer {
    let is_tcp = call.socket(id).is_tcp();
    if is_tcp && buffer.done == 0 {
        take_error(call, id)?;
    }
    let socket = call.socket(id);
    require(
        is_tcp || envelope.destination.is_empty(),
        if socket.peer.is_some() { Errno::EISCONN } else { Errno::EOPNOTSUPP },
    )?;
    let peer = socket.peer.ok_or(if is_tcp { Errno::EPIPE } else { Errno::ENOTCONN })?;
    require(!socket.sends_no_more, Errno::EPIPE)?;
    if matches!(call.socket(peer).state, State::Closed) && buffer.left() > 0 {
        // The first write to a TCP peer that has closed succeeds, and is answered with a reset.
        buffer.done += buffer.left().min(Buffer::CHUNK);
        call.files().reset(id, Errno::EPIPE);
        return Ok(());
    }
    // After a wait, the files have gone with the first piece.
    let mut files = if buffer.done == 0 { envelope.files } else { Vec::new() };
    while buffer.left() > 0 {
        let bytes = buffer.peek(call, room(call, id, peer)?.min(Buffer::CHUNK))?;
        buffer.done += bytes.len();
        let message = message(call, call.socket(id).local.clone(), bytes, std::mem::take(&mut files));
        call.files().deliver(peer, message);
    }
    Ok(())
}

fn send_unix_message(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, envelope: Envelope) -> Transfer {
    take_error(call, id)?;
    let receiver = if envelope.destination.is_empty() || call.socket(id).kind.has_connections() {
        call.socket(id).peer.ok_or(Errno::ENOTCONN)?
    } else {
        find_unix(call, id, &Address::decode(Family::Unix, &envelope.destination)?)?
    };
    require(buffer.length() + 32 <= call.socket(id).buffer_size(option::SEND_BUFFER), Errno::EMSGSIZE)?;
    require(!call.socket(id).sends_no_more, Errno::EPIPE)?;
    if matches!(call.socket(receiver).state, State::Closed) {
        (call.socket_mut(id).state, call.socket_mut(id).remote) = (State::Unconnected, None);
        call.files().set_peer(id, None);
        return Err(Errno::ECONNREFUSED.into());
    }
    require(call.socket(receiver).peer.is_none_or(|peer| peer == id), Errno::EPERM)?;
    require(!call.socket(receiver).receives_no_more, Errno::EPIPE)?;
    room(call, id, receiver)?;
    call.name_if_needed(id);
    let bytes = buffer.take_whole(call, buffer.length())?;
    let message = message(call, call.socket(id).local.clone(), bytes, envelope.files);
    call.files().deliver(receiver, message);
    Ok(())
}

fn send_udp(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, destination: &[u8]) -> Result<(), Errno> {
    let socket = call.socket(id);
    let address =
        if destination.is_empty() { socket.remote.clone() } else { Some(Address::decode(socket.family, destination)?) };
    let address = address.and_then(|address| address.ip()).ok_or(Errno::EDESTADDRREQ)?;
    require(destination.is_empty() || address.port() != 0, Errno::EINVAL)?;
    let (from, to) = find_route(call, id, address)?;
    require(buffer.length() <= if to.is_ipv4() { 65_507 } else { 65_527 }, Errno::EMSGSIZE)?;
    take_error(call, id)?;
    require(!call.socket(id).sends_no_more, Errno::EPIPE)?;
    let bytes = buffer.take_whole(call, buffer.length())?;
    match call.kernel.files.receiver(Kind::Datagram, from, to) {
        Some(receiver) if call.socket(receiver).queued < call.kernel.files.capacity(id, receiver) => {
            let message = message(call, Address::Ip(from), bytes, Vec::new());
            call.files().deliver(receiver, message);
        }
        None if call.socket(id).remote == Some(Address::Ip(to)) => {
            call.socket_mut(id).error = Some(Errno::ECONNREFUSED);
            call.files().notify(id, Events::ERROR);
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn receive(
    call: &mut Call<'_>,
    id: InodeId,
    buffer: &mut Buffer,
    flags: MessageFlags,
    receipt: &mut Receipt,
) -> Transfer {
    require(!flags.contains(MessageFlags::OUT_OF_BAND), Errno::EINVAL)?;
    require(!flags.contains(MessageFlags::ERROR_QUEUE), Errno::EAGAIN)?;
    let socket = call.socket(id);
    if socket.kind.has_connections() && matches!(socket.state, State::Unconnected | State::Listening { .. }) {
        return Err(if socket.family == Family::Unix && socket.kind == Kind::Stream {
            Errno::EINVAL
        } else {
            Errno::ENOTCONN
        }
        .into());
    }
    let is_finished = if socket.kind == Kind::Stream {
        receive_stream(call, id, buffer, flags, receipt)?
    } else {
        receive_message(call, id, buffer, flags, receipt)?
    };
    // A peer that closed in good order has sent its end of file, whatever became of our later writes.
    if !is_finished && buffer.done == 0 && call.socket(id).error != Some(Errno::EPIPE) {
        take_error(call, id)?;
    }
    if is_finished || call.socket(id).receives_no_more {
        return Ok(());
    }
    Err(call.wait_for_socket(id, option::RECEIVE_TIMEOUT, Wait::new("a socket to have data")))
}

/// Notes a message's sender and files, and takes its first `count` bytes away unless it is only peeked at.
fn open_message(
    call: &mut Call<'_>,
    id: InodeId,
    message: Message,
    count: usize,
    flags: MessageFlags,
    receipt: &mut Receipt,
) {
    if flags.contains(MessageFlags::PEEK) {
        message.files.iter().for_each(|&file| _ = call.files().reference(file));
    } else {
        call.files().take_message(id, count);
    }
    receipt.sender = Some(message.sender).filter(|sender| *sender != Address::Unnamed && !call.socket(id).is_tcp());
    (receipt.credentials, receipt.files) = (Some(message.credentials), message.files);
}

/// Returns whether the read is over.
fn receive_stream(
    call: &mut Call<'_>,
    id: InodeId,
    buffer: &mut Buffer,
    flags: MessageFlags,
    receipt: &mut Receipt,
) -> Result<bool, Errno> {
    let (is_peek, passes_credentials) =
        (flags.contains(MessageFlags::PEEK), call.socket(id).option(option::PASS_CREDENTIALS) != 0);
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
        let count = buffer.put(call, message.unread())?;
        let is_cut_short = count < message.unread().len();
        open_message(call, id, message, count, flags, receipt);
        if is_cut_short {
            return Ok(true);
        }
        index += usize::from(is_peek);
    }
    Ok(buffer.done > 0 && (buffer.left() == 0 || !receipt.files.is_empty() || !flags.contains(MessageFlags::WAIT_ALL)))
}

/// Returns whether there was one.
fn receive_message(
    call: &mut Call<'_>,
    id: InodeId,
    buffer: &mut Buffer,
    flags: MessageFlags,
    receipt: &mut Receipt,
) -> Result<bool, Errno> {
    take_error(call, id)?;
    let Some(message) = call.socket(id).queue.front().cloned() else { return Ok(false) };
    let length = message.unread().len();
    buffer.put(call, message.unread())?;
    receipt.whole_length = (buffer.length() < length).then_some(length);
    open_message(call, id, message, length, flags, receipt);
    Ok(true)
}
