//! The state of a socket.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use super::{
    address::{Address, Family},
    bindings::Binding,
};
use crate::{
    Errno,
    fs::{Body, Events, FileId, Files, InodeId},
};

/// What a message costs beside its bytes, so that a queue of empty ones is bounded too.
const MESSAGE_OVERHEAD: usize = 128;
/// TCP adds to a last message of less than this, so that many small writes fill no buffer.
const SMALL_SEGMENT: usize = 4096;
/// Linux's `rmem_default`, `wmem_default` and their maxima.
pub(super) const DEFAULT_BUFFER: usize = 212_992;
/// What a TCP connection holds. Linux grows its buffers to a few megabytes, and programs come to rely on that.
const TCP_BUFFER: usize = 2_626_560;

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

    fn cost(&self) -> usize {
        self.unread().len() + MESSAGE_OVERHEAD + size_of_val(&*self.files)
    }
}

#[derive(Clone, Default)]
pub(super) enum State {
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
    pub(super) state: State,
    pub(super) local: Address,
    pub(super) binding: Option<Binding>,
    pub(super) remote: Option<Address>,
    /// Held, so it stays even when closed. UDP has none: it looks its receiver up each time.
    pub(super) peer: Option<InodeId>,
    pub(super) queue: Rc<VecDeque<Message>>,
    /// The cost of what is in the queue.
    pub(super) queued: usize,
    pub(super) receives_no_more: bool,
    pub(super) sends_no_more: bool,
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
            state: State::Unconnected,
            local: Address::unbound(family),
            binding: None,
            remote: None,
            peer: None,
            queue: Rc::default(),
            queued: 0,
            receives_no_more: false,
            sends_no_more: false,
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
            0 if self.is_tcp() => {
                if name == option::SEND_BUFFER {
                    TCP_BUFFER
                } else {
                    131_072
                }
            }
            0 => DEFAULT_BUFFER,
            size => size as usize,
        }
    }

    /// What `FIONREAD` gives.
    pub(crate) fn pending(&self) -> usize {
        let count = if self.kind == Kind::Datagram { 1 } else { usize::MAX };
        self.queue.iter().take(count).map(|message| message.unread().len()).sum()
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
    }

    /// Takes the oldest message, with its files. Of a stream's, what follows the first `count` bytes stays.
    pub(super) fn take_message(&mut self, id: InodeId, count: usize) -> Option<Message> {
        let socket = self.socket_mut(id);
        let queue = Rc::make_mut(&mut socket.queue);
        let message = queue.pop_front()?;
        let mut freed = message.cost();
        if socket.kind == Kind::Stream && count < message.unread().len() {
            let rest = Message { consumed: message.consumed + count, files: Vec::new(), ..message.clone() };
            freed -= rest.cost();
            queue.push_front(rest);
        }
        socket.queued -= freed;
        let peer = socket.peer;
        self.buffered -= freed as u64;
        // Senders without a connection wait on the receiver.
        self.notify(id, Events::empty());
        peer.into_iter().for_each(|peer| self.notify(peer, Events::WRITABLE));
        Some(message)
    }

    pub(super) fn set_peer(&mut self, id: InodeId, peer: Option<InodeId>) {
        let peer = peer.map(|peer| self.tree.hold(peer));
        if let Some(former) = std::mem::replace(&mut self.socket_mut(id).peer, peer) {
            self.tree.release(former);
        }
    }

    /// The socket whose queue decides whether this one can send.
    pub(crate) fn socket_peer(&self, id: InodeId) -> Option<InodeId> {
        self.socket(id).peer
    }

    pub(crate) fn socket_readiness(&self, id: InodeId) -> Events {
        let socket = self.socket(id);
        if let State::Listening { pending, .. } = &socket.state {
            return Events::READABLE.when(!pending.is_empty() || socket.receives_no_more);
        }
        let is_idle = socket.kind.has_connections() && matches!(socket.state, State::Unconnected);
        // As on Linux, a writer is woken only once there is a good deal of room.
        let has_room = socket.peer.is_none_or(|peer| self.socket(peer).queued <= self.capacity(id, peer) / 2);
        Events::READABLE.when(!socket.queue.is_empty())
            | (Events::READABLE | Events::READ_HANG_UP).when(socket.receives_no_more)
            | Events::WRITABLE.when(has_room || socket.sends_no_more)
            | Events::HANG_UP.when(is_idle || (socket.receives_no_more && socket.sends_no_more))
            | Events::ERROR.when(socket.error.is_some())
    }

    /// Ends a connection at once, as a TCP reset does.
    pub(super) fn reset(&mut self, id: InodeId, error: Errno) {
        let socket = self.socket_mut(id);
        (socket.error, socket.receives_no_more, socket.sends_no_more) = (Some(error), true, true);
        if socket.is_tcp() {
            socket.state = State::Broken;
        }
        self.notify(id, Events::all());
    }

    /// Resets the connections that nobody accepted. Their files go to `released`.
    pub(super) fn stop_listening(&mut self, id: InodeId, released: &mut Vec<FileId>) {
        let State::Listening { pending, .. } = self.socket(id).state.clone() else { return };
        self.socket_mut(id).state = State::Unconnected;
        for &connection in pending.iter() {
            self.close_connection(connection, true, released);
            self.tree.release(connection);
        }
    }

    /// The files that were still in its queue go to `released`.
    pub(crate) fn close_socket(&mut self, id: InodeId, released: &mut Vec<FileId>) {
        self.stop_listening(id, released);
        let socket = self.socket(id);
        // `struct linger` that is on, with no time.
        let is_abrupt = !socket.queue.is_empty() || (socket.is_tcp() && socket.option(option::LINGER) == 1);
        self.close_connection(id, is_abrupt, released);
    }

    fn close_connection(&mut self, id: InodeId, is_abrupt: bool, released: &mut Vec<FileId>) {
        while let Some(message) = self.take_message(id, usize::MAX) {
            released.extend(message.files);
        }
        let socket = self.socket_mut(id);
        let (was_broken, is_tcp) = (matches!(socket.state, State::Broken), socket.is_tcp());
        socket.state = State::Closed;
        if let Some(peer) = socket.peer.filter(|_| socket.kind.has_connections() && !was_broken)
            && !matches!(self.socket(peer).state, State::Closed | State::Broken)
        {
            if is_abrupt {
                self.reset(peer, Errno::ECONNRESET);
            }
            let other = self.socket_mut(peer);
            // A TCP peer learns that nobody reads only when it writes.
            (other.receives_no_more, other.sends_no_more) = (true, other.sends_no_more || !is_tcp);
            self.notify(peer, Events::all());
        }
        self.notify(id, Events::empty());
        self.set_peer(id, None);
        self.unbind(id);
    }
}
