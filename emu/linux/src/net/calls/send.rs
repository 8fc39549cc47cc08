//! Sending.

use std::rc::Rc;

use super::{
    MessageFlags,
    connect::{find_route, find_unix},
    interface,
};
use crate::{
    Errno, Signal,
    errno::require,
    fs::{
        Events, FileId, InodeId, Reason,
        calls::{Buffer, Transfer},
    },
    net::{
        address::{Address, Family},
        socket::{Kind, Message, SocketState, option},
    },
    syscall::{Call, Suspend},
    wait::Wait,
};

/// What is sent beside the bytes.
#[derive(Default)]
pub(super) struct Envelope {
    pub flags: MessageFlags,
    /// A `sockaddr`, or nothing.
    pub destination: Vec<u8>,
    pub files: Vec<FileId>,
}

pub(crate) fn write(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    send(call, id, buffer, Envelope::default())
}

pub(super) fn send(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, envelope: Envelope) -> Transfer {
    if envelope.flags.contains(MessageFlags::OUT_OF_BAND) {
        call.kernel.note("urgent data (MSG_OOB) is not emulated; sending it failed with EOPNOTSUPP".to_owned());
        return Err(Errno::EOPNOTSUPP.into());
    }
    call.check_buffer_limit()?;
    let (socket, wants_signal) = (call.socket(id), !envelope.flags.contains(MessageFlags::NO_SIGNAL));
    match (socket.family, socket.kind) {
        (_, Kind::Stream) => send_stream(call, id, buffer, envelope).inspect_err(|error| {
            if wants_signal && buffer.done == 0 && matches!(error, Suspend::Failed(Errno::EPIPE)) {
                call.send_self(Signal::PIPE);
            }
        }),
        (Family::Unix, _) => send_unix_message(call, id, buffer, envelope),
        (Family::Netlink, _) => Ok(interface::answer_netlink(call, id, buffer)?),
        _ if envelope.flags.contains(MessageFlags::MORE) => {
            call.kernel.note("MSG_MORE is not emulated for UDP; sending failed with EOPNOTSUPP".to_owned());
            Err(Errno::EOPNOTSUPP.into())
        }
        _ => Ok(send_udp(call, id, buffer, &envelope.destination)?),
    }
}

pub(super) fn deliver(call: &mut Call<'_>, sender: Address, receiver: InodeId, bytes: Vec<u8>, files: &[FileId]) {
    let files = files.iter().map(|&file| call.files().reference(file)).collect();
    let message = Message { bytes: Rc::new(bytes), consumed: 0, sender, credentials: call.socket_credentials(), files };
    call.files().deliver(receiver, message);
}

/// How much more the receiver's queue takes, which is never nothing.
fn room(call: &mut Call<'_>, id: InodeId, receiver: InodeId) -> Result<usize, Suspend> {
    let room = call.kernel.files.capacity(id, receiver).saturating_sub(call.socket(receiver).queued);
    if room == 0 {
        call.socket_mut(id).awaits_room = true;
        return Err(call.wait_for_socket(
            id,
            option::SEND_TIMEOUT,
            Wait::new("a socket to have room").on(receiver.key()),
        ));
    }
    Ok(room)
}

fn send_stream(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, envelope: Envelope) -> Transfer {
    let is_tcp = call.socket(id).is_tcp();
    if is_tcp && buffer.done == 0 {
        call.take_socket_error(id)?;
    }
    let socket = call.socket(id);
    require(
        is_tcp || envelope.destination.is_empty(),
        if socket.peer.is_some() { Errno::EISCONN } else { Errno::EOPNOTSUPP },
    )?;
    let peer = socket.peer.ok_or(if is_tcp { Errno::EPIPE } else { Errno::ENOTCONN })?;
    require(!socket.sends_no_more, Errno::EPIPE)?;
    let other = call.socket(peer);
    let is_closed = matches!(other.state, SocketState::Closed);
    if (is_closed || (is_tcp && other.receives_no_more && other.sends_no_more)) && buffer.left() > 0 {
        // The first write to a TCP peer that has closed or shut down succeeds, and is answered with a reset.
        if !is_closed {
            call.files().reset(peer, Errno::ECONNRESET);
        }
        buffer.done += buffer.left().min(Buffer::CHUNK);
        call.files().reset(id, Errno::EPIPE);
        return Ok(());
    }
    while buffer.left() > 0 {
        let size = room(call, id, peer)?.min(Buffer::CHUNK);
        let (bytes, files) = (buffer.peek_all(call, size)?, if buffer.done == 0 { &envelope.files[..] } else { &[] });
        buffer.done += bytes.len();
        deliver(call, call.socket(id).local.clone(), peer, bytes, files);
    }
    Ok(())
}

fn send_unix_message(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, envelope: Envelope) -> Transfer {
    call.take_socket_error(id)?;
    let receiver = if envelope.destination.is_empty() || call.socket(id).kind.has_connections() {
        call.socket(id).peer.ok_or(Errno::ENOTCONN)?
    } else {
        find_unix(call, id, &Address::decode(Family::Unix, &envelope.destination)?)?
    };
    require(buffer.length() + 32 <= call.socket(id).buffer_size(option::SEND_BUFFER), Errno::EMSGSIZE)?;
    require(!call.socket(id).sends_no_more, Errno::EPIPE)?;
    if matches!(call.socket(receiver).state, SocketState::Closed) {
        call.files().forget_peer(id);
        let mut released = Vec::new();
        call.files().empty_queue(id, &mut released);
        released.into_iter().for_each(|file| call.release(file));
        return Err(Errno::ECONNREFUSED.into());
    }
    require(call.socket(receiver).peer.is_none_or(|peer| peer == id), Errno::EPERM)?;
    require(!call.socket(receiver).receives_no_more, Errno::EPIPE)?;
    room(call, id, receiver)?;
    call.name_if_needed(id);
    let bytes = buffer.take_rest(call)?;
    deliver(call, call.socket(id).local.clone(), receiver, bytes, &envelope.files);
    Ok(())
}

fn send_udp(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer, destination: &[u8]) -> Result<(), Errno> {
    let socket = call.socket(id);
    let address = if destination.is_empty() {
        socket.remote.clone()
    } else {
        Some(Address::decode_destination(socket.family, destination)?)
    };
    let address = address.and_then(|address| address.ip()).ok_or(Errno::EDESTADDRREQ)?;
    require(destination.is_empty() || address.port() != 0, Errno::EINVAL)?;
    let (from, to) = find_route(call, id, address)?;
    require(buffer.length() <= if to.is_ipv4() { 65_507 } else { 65_527 }, Errno::EMSGSIZE)?;
    call.take_socket_error(id)?;
    require(!call.socket(id).sends_no_more, Errno::EPIPE)?;
    let bytes = buffer.take_rest(call)?;
    match call.kernel.files.receiver(Kind::Datagram, from, to) {
        Some(receiver) if call.socket(receiver).queued < call.kernel.files.capacity(id, receiver) => {
            deliver(call, Address::Ip(from), receiver, bytes, &[]);
        }
        None if call.socket(id).remote == Some(Address::Ip(to)) => {
            call.socket_mut(id).error = Some(Errno::ECONNREFUSED);
            call.files().notify(id, Events::ERROR);
            call.files().signal_readiness(id, Reason::Error);
        }
        _ => {}
    }
    Ok(())
}
