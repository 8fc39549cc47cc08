//! Who a socket's peer is, and how a connection ends.

use super::{
    Socket,
    address::Address,
    socket::{SocketState, option},
};
use crate::{
    Errno,
    fs::{Events, FileId, Files, InodeId, Reason},
};

impl Files {
    pub(super) fn set_peer(&mut self, id: InodeId, peer: Option<InodeId>) {
        let peer = peer.map(|peer| self.tree.hold(peer));
        if let Some(former) = std::mem::replace(&mut self.socket_mut(id).peer, peer) {
            self.tree.release(former);
        }
    }

    /// For a socket without connections.
    pub(super) fn forget_peer(&mut self, id: InodeId) {
        let socket = self.socket_mut(id);
        (socket.state, socket.remote) = (SocketState::Unconnected, None);
        self.set_peer(id, None);
    }

    /// Whether it is a TCP socket whose connection was reset, or ended in both directions.
    pub(super) fn is_over(&self, id: InodeId) -> bool {
        let is_silent = |id| self.socket(id).sends_no_more || matches!(self.socket(id).state, SocketState::Closed);
        let socket = self.socket(id);
        matches!(socket.state, SocketState::Broken)
            || (socket.is_tcp() && is_silent(id) && socket.peer.is_some_and(is_silent))
    }

    /// Tells a socket's waiters that its peer has shut down or closed.
    pub(super) fn announce_ending(&mut self, id: InodeId) {
        let Socket { receives_no_more, sends_no_more, .. } = *self.socket(id);
        self.notify(id, Events::all());
        if receives_no_more {
            self.signal_readiness(id, if sends_no_more { Reason::HangUp } else { Reason::Input });
        }
    }

    /// Leaves an IP socket as it was before it connected or listened. A TCP peer is reset.
    pub(super) fn disconnect(&mut self, id: InodeId) {
        if self.socket(id).is_tcp() {
            // Only Unix sockets can hold files.
            self.stop_listening(id, &mut Vec::new());
            self.end_connection(id, true, &mut Vec::new());
            let socket = self.socket_mut(id);
            (socket.receives_no_more, socket.sends_no_more) = (false, false);
        }
        self.forget_peer(id);
        let socket = self.socket_mut(id);
        socket.local = socket.requested.map_or(Address::unbound(socket.family), Address::Ip);
        if socket.requested.is_none_or(|address| address.port() == 0) {
            self.unbind(id);
        }
    }

    /// Ends a connection at once, as a TCP reset does.
    pub(super) fn reset(&mut self, id: InodeId, error: Errno) {
        let socket = self.socket_mut(id);
        (socket.error, socket.receives_no_more, socket.sends_no_more) = (Some(error), true, true);
        if socket.is_tcp() {
            socket.state = SocketState::Broken;
        }
        self.notify(id, Events::all());
    }

    /// Resets the connections that nobody accepted. Their files go to `released`.
    pub(super) fn stop_listening(&mut self, id: InodeId, released: &mut Vec<FileId>) {
        let SocketState::Listening { pending, .. } = self.socket(id).state.clone() else { return };
        self.socket_mut(id).state = SocketState::Unconnected;
        for &connection in pending.iter() {
            self.end_connection(connection, true, released);
            self.unbind(connection);
            self.tree.release(connection);
        }
    }

    /// The files that were still in its queue go to `released`.
    pub(crate) fn close_socket(&mut self, id: InodeId, released: &mut Vec<FileId>) {
        self.stop_listening(id, released);
        let socket = self.socket(id);
        // `struct linger` that is on, with no time.
        let is_abrupt = !socket.queue.is_empty() || (socket.is_tcp() && socket.option(option::LINGER) == 1);
        self.end_connection(id, is_abrupt, released);
        self.unbind(id);
    }

    /// The files that were in it go to `released`.
    pub(super) fn empty_queue(&mut self, id: InodeId, released: &mut Vec<FileId>) {
        while let Some(message) = self.take_message(id, usize::MAX) {
            released.extend(message.files);
        }
    }

    fn end_connection(&mut self, id: InodeId, is_abrupt: bool, released: &mut Vec<FileId>) {
        self.empty_queue(id, released);
        let was_over = self.is_over(id);
        let socket = self.socket_mut(id);
        let (is_tcp, has_sent_its_end) = (socket.is_tcp(), socket.sends_no_more);
        socket.state = SocketState::Closed;
        if let Some(peer) = socket.peer.filter(|_| socket.kind.has_connections() && !was_over)
            && !matches!(self.socket(peer).state, SocketState::Closed | SocketState::Broken)
        {
            if is_abrupt {
                self.reset(peer, if is_tcp && has_sent_its_end { Errno::EPIPE } else { Errno::ECONNRESET });
            }
            let other = self.socket_mut(peer);
            // A TCP peer learns that nobody reads only when it writes.
            (other.receives_no_more, other.sends_no_more) = (true, other.sends_no_more || !is_tcp);
            self.announce_ending(peer);
        }
        self.notify(id, Events::empty());
        self.set_peer(id, None);
    }
}
