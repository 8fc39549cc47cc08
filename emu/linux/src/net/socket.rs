//! The state of a socket.

use std::{
    collections::{BTreeMap, VecDeque},
    net::SocketAddr,
    rc::Rc,
};

use super::{
    address::{Address, Family},
    bindings::Binding,
};
use crate::{
    Errno,
    errno::require,
    fs::{Body, Events, FileId, Files, InodeId, Reason, shrink},
};

/// What a message costs beside its bytes, so that a queue of empty ones is bounded too.
const MESSAGE_OVERHEAD: usize = 128;
/// TCP adds to a last message of less than this, so that many small writes fill no buffer.
const SMALL_SEGMENT: usize = 4096;
/// Linux's `rmem_default`, `wmem_default` and their maxima.
pub(super) const DEFAULT_BUFFER: usize = 212_992;
/// What a TCP connection holds. Linux grows its buffers to a few megabytes, and programs come to rely on that.
const TCP_SEND_BUFFER: usize = 2_626_560;
const TCP_RECEIVE_BUFFER: usize = 131_072;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Stream = 1,
    Datagram = 2,
    /// Only for netlink, where it means the same as `Datagram`.
    Raw = 3,
    SeqPacket = 5,
}

impl Kind {
    pub fn has_connections(self) -> bool {
        matches!(self, Self::Stream | Self::SeqPacket)
    }
}

/// `struct ucred`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Credentials(pub [u32; 3]);

impl Credentials {
    pub const NOBODY: Self = Self([0, u32::MAX, u32::MAX]);
}

#[derive(Clone)]
pub(super) struct Message {
    pub bytes: Rc<Vec<u8>>,
    /// How many bytes of a stream's message have been read.
    pub consumed: usize,
    pub sender: Address,
    pub credentials: Credentials,
    /// It has a reference to each.
    pub files: Vec<FileId>,
}

impl Message {
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    /// What is left once `count` more bytes are read. It keeps at most twice the memory that it is charged for.
    fn rest(&self, count: usize) -> Self {
        let (rest, consumed) = (Self { files: Vec::new(), ..self.clone() }, self.consumed + count);
        if consumed > self.bytes.len() / 2 {
            return Self { bytes: Rc::new(self.bytes[consumed..].to_vec()), consumed: 0, ..rest };
        }
        Self { consumed, ..rest }
    }

    fn cost(&self) -> usize {
        self.unread().len() + MESSAGE_OVERHEAD + size_of_val(&*self.files)
    }
}

#[derive(Clone, Default)]
pub(super) enum SocketState {
    #[default]
    Unconnected,
    /// It holds the inodes of the connections that wait to be accepted.
    Listening {
        backlog: usize,
        pending: Rc<VecDeque<InodeId>>,
    },
    /// A `connect` that didn't block has its outcome, and the caller hasn't called again to learn it.
    Connecting,
    Connected,
    /// A TCP connection that was reset, or never came about.
    Broken,
    Closed,
}

#[derive(Clone)]
pub(crate) struct Socket {
    pub(super) family: Family,
    pub(super) kind: Kind,
    pub(super) state: SocketState,
    pub(super) local: Address,
    pub(super) binding: Option<Binding>,
    /// What `bind` was given, which an IP socket goes back to when it is disconnected.
    pub(super) requested: Option<SocketAddr>,
    pub(super) remote: Option<Address>,
    /// Held, so it stays even when closed. UDP has none: it looks its receiver up each time.
    pub(super) peer: Option<InodeId>,
    pub(super) queue: Rc<VecDeque<Message>>,
    /// The cost of what is in the queue.
    pub(super) queued: usize,
    pub(super) receives_no_more: bool,
    pub(super) sends_no_more: bool,
    /// Whether a send has found no room since there last was plenty.
    pub(super) awaits_room: bool,
    pub(super) error: Option<Errno>,
    /// What was set, by level and name.
    pub(super) options: Rc<BTreeMap<(i32, i32), u64>>,
    pub(super) credentials: Credentials,
    pub(super) peer_credentials: Credentials,
}

/// The options that change what a socket does.
pub(super) mod option {
    pub const SOCKET: i32 = 1;
    pub const REUSE_ADDRESS: (i32, i32) = (SOCKET, 2);
    pub const SEND_BUFFER: (i32, i32) = (SOCKET, 7);
    pub const RECEIVE_BUFFER: (i32, i32) = (SOCKET, 8);
    pub const LINGER: (i32, i32) = (SOCKET, 13);
    pub const REUSE_PORT: (i32, i32) = (SOCKET, 15);
    pub const PASS_CREDENTIALS: (i32, i32) = (SOCKET, 16);
    pub const LEAST_RECEIVED: (i32, i32) = (SOCKET, 18);
    /// These two are kept as nanoseconds.
    pub const RECEIVE_TIMEOUT: (i32, i32) = (SOCKET, 20);
    pub const SEND_TIMEOUT: (i32, i32) = (SOCKET, 21);
    pub const V6_ONLY: (i32, i32) = (41, 26);
}

impl Socket {
    pub(super) fn new(family: Family, kind: Kind, credentials: Credentials) -> Self {
        Self {
            family,
            kind,
            state: SocketState::Unconnected,
            local: Address::unbound(family),
            binding: None,
            requested: None,
            remote: None,
            peer: None,
            queue: Rc::default(),
            queued: 0,
            receives_no_more: false,
            sends_no_more: false,
            awaits_room: false,
            error: None,
            options: Rc::default(),
            credentials,
            peer_credentials: Credentials::NOBODY,
        }
    }

    pub(super) fn is_tcp(&self) -> bool {
        self.family != Family::Unix && self.kind == Kind::Stream
    }

    /// An option's value, or zero.
    pub(super) fn option(&self, name: (i32, i32)) -> u64 {
        self.options.get(&name).copied().unwrap_or(0)
    }

    pub(super) fn buffer_size(&self, name: (i32, i32)) -> usize {
        match self.option(name) {
            0 if self.is_tcp() && name == option::SEND_BUFFER => TCP_SEND_BUFFER,
            0 if self.is_tcp() => TCP_RECEIVE_BUFFER,
            0 => DEFAULT_BUFFER,
            size => size as usize,
        }
    }

    pub(super) fn is_listening(&self) -> bool {
        matches!(self.state, SocketState::Listening { .. })
    }

    /// What `FIONREAD` gives.
    pub(crate) fn pending(&self) -> Result<usize, Errno> {
        require(!self.is_listening(), Errno::EINVAL)?;
        let count = if self.kind == Kind::Datagram { 1 } else { usize::MAX };
        Ok(self.queue.iter().take(count).map(|message| message.unread().len()).sum())
    }

    /// For `poll`, where only TCP heeds `SO_RCVLOWAT`.
    fn has_enough_to_read(&self) -> bool {
        let least = if self.is_tcp() { self.option(option::LEAST_RECEIVED) as usize } else { 0 };
        !self.queue.is_empty() && (least <= 1 || self.pending().is_ok_and(|count| count >= least))
    }
}

impl Files {
    pub(super) fn socket(&self, id: InodeId) -> &Socket {
        let Body::Socket(socket) = &self.tree[id].body else { unreachable!("callers have checked the kind") };
        socket
    }

    pub(super) fn socket_mut(&mut self, id: InodeId) -> &mut Socket {
        let Body::Socket(socket) = &mut self.tree[id].body else { unreachable!("callers have checked the kind") };
        socket
    }

    /// How much may be on its way from one socket to another.
    pub(super) fn capacity(&self, sender: InodeId, receiver: InodeId) -> usize {
        let (sender, receiver) = (self.socket(sender), self.socket(receiver));
        match (sender.family, sender.kind) {
            (Family::Unix, _) => sender.buffer_size(option::SEND_BUFFER),
            (_, Kind::Stream) => sender.buffer_size(option::SEND_BUFFER) + receiver.buffer_size(option::RECEIVE_BUFFER),
            _ => receiver.buffer_size(option::RECEIVE_BUFFER),
        }
    }

    pub(super) fn deliver(&mut self, receiver: InodeId, message: Message) {
        let socket = self.socket_mut(receiver);
        let (is_tcp, mut cost) = (socket.is_tcp(), message.cost());
        let queue = Rc::make_mut(&mut socket.queue);
        match queue.back_mut().filter(|last| is_tcp && last.bytes.len() < SMALL_SEGMENT) {
            Some(last) => {
                Rc::make_mut(&mut last.bytes).extend_from_slice(&message.bytes);
                cost = message.bytes.len();
            }
            None => queue.push_back(message),
        }
        socket.queued += cost;
        self.buffered += cost as u64;
        self.notify(receiver, Events::READABLE);
        self.signal_readiness(receiver, Reason::Input);
    }

    /// Takes the oldest message, with its files. Of a stream's, what follows the first `count` bytes stays.
    pub(super) fn take_message(&mut self, id: InodeId, count: usize) -> Option<Message> {
        let socket = self.socket_mut(id);
        let queue = Rc::make_mut(&mut socket.queue);
        let message = queue.pop_front()?;
        let mut freed = message.cost();
        if socket.kind == Kind::Stream && count < message.unread().len() {
            let rest = message.rest(count);
            freed -= rest.cost();
            queue.push_front(rest);
        }
        shrink(queue);
        socket.queued -= freed;
        let peer = socket.peer;
        self.buffered -= freed as u64;
        // Senders without a connection wait on the receiver.
        self.notify(id, Events::empty());
        if let Some(peer) = peer {
            self.notify(peer, Events::WRITABLE);
            if self.has_room(peer) && std::mem::take(&mut self.socket_mut(peer).awaits_room) {
                self.signal_readiness(peer, Reason::Output);
            }
        }
        Some(message)
    }

    /// The socket whose queue decides whether this one can send.
    pub(crate) fn socket_peer(&self, id: InodeId) -> Option<InodeId> {
        self.socket(id).peer
    }

    /// As on Linux, a writer is woken only once there is a good deal of room.
    fn has_room(&self, id: InodeId) -> bool {
        self.socket(id).peer.is_none_or(|peer| self.socket(peer).queued <= self.capacity(id, peer) / 2)
    }

    pub(crate) fn socket_readiness(&self, id: InodeId) -> Events {
        let socket = self.socket(id);
        let is_idle = socket.kind.has_connections() && matches!(socket.state, SocketState::Unconnected);
        let endings = (Events::READABLE | Events::READ_HANG_UP).when(socket.receives_no_more)
            | Events::HANG_UP.when(is_idle || (socket.receives_no_more && socket.sends_no_more))
            | Events::ERROR.when(socket.error.is_some());
        if let SocketState::Listening { pending, .. } = &socket.state {
            return endings | Events::READABLE.when(!pending.is_empty());
        }
        let writable = Events::WRITABLE | Events::WRITE_BAND.when(!socket.is_tcp());
        endings
            | Events::READABLE.when(socket.has_enough_to_read())
            | writable.when(self.has_room(id) || socket.sends_no_more)
    }
}
