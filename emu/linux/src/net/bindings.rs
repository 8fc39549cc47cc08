//! Which socket has which address.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    ops::RangeInclusive,
    rc::Rc,
};

use super::{
    Socket,
    address::{Address, Family},
    socket::{Kind, option},
};
use crate::{
    Errno,
    errno::require,
    fs::{Files, InodeId, Name},
};

/// Linux's default `ip_local_port_range`.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Port(Kind, u16),
    /// The port of a connection that a TCP listener has made. Nothing is looked up by it, but it is taken.
    Accepted(u16),
    Abstract(Kind, Name),
    /// The inode of the name in the tree, which is held.
    Path(InodeId),
}

#[derive(Clone, Default)]
pub(crate) struct Network {
    bound: Rc<BTreeSet<(Binding, InodeId)>>,
    /// Counts the ports and names that were given out, so that none comes again soon.
    given_out: u32,
}

impl Socket {
    /// Whether what is sent to `ip` can reach it.
    fn covers(&self, ip: IpAddr) -> bool {
        let is_dual_stack = self.family == Family::V6 && self.option(option::V6_ONLY) == 0;
        self.local.ip().map(|local| local.ip()).is_some_and(|local| {
            local == ip
                || (local.is_unspecified() && (local.is_ipv4() == ip.is_ipv4() || (local.is_ipv6() && is_dual_stack)))
        })
    }

    fn can_share_port_with(&self, other: &Self) -> bool {
        let reaches = |from: &Self, to: &Self| from.local.ip().is_some_and(|local| to.covers(local.ip()));
        let both_have = |name| self.option(name) != 0 && other.option(name) != 0;
        !(reaches(self, other) || reaches(other, self))
            || both_have(option::REUSE_PORT)
            || (both_have(option::REUSE_ADDRESS) && !other.is_listening())
    }
}

impl Files {
    pub(super) fn bound_to(&self, binding: Binding) -> impl Iterator<Item = InodeId> {
        let all = self.network.bound.range((binding.clone(), InodeId::FIRST)..);
        all.take_while(move |(other, _)| *other == binding).map(|&(_, id)| id)
    }

    fn at_port(&self, kind: Kind, port: u16) -> impl Iterator<Item = InodeId> {
        let accepted = self.bound_to(Binding::Accepted(port)).filter(move |_| kind == Kind::Stream);
        self.bound_to(Binding::Port(kind, port)).chain(accepted)
    }

    pub(super) fn set_binding(&mut self, id: InodeId, binding: Binding, address: Address) {
        if let Binding::Path(name) = binding {
            self.tree.hold(name);
        }
        Rc::make_mut(&mut self.network.bound).insert((binding.clone(), id));
        let socket = self.socket_mut(id);
        (socket.binding, socket.local) = (Some(binding), address);
    }

    pub(super) fn unbind(&mut self, id: InodeId) {
        let Some(binding) = self.socket_mut(id).binding.take() else { return };
        if let Binding::Path(name) = binding {
            self.tree.release(name);
        }
        Rc::make_mut(&mut self.network.bound).remove(&(binding, id));
    }

    /// Whether no other socket is in the way of `socket`, which is or will be `id`, at its port.
    pub(super) fn is_port_free_for(&self, id: InodeId, socket: &Socket, port: u16) -> bool {
        self.at_port(socket.kind, port).all(|other| other == id || socket.can_share_port_with(self.socket(other)))
    }

    /// Port 0 is any that is free.
    pub(super) fn bind_port(&mut self, id: InodeId, mut address: SocketAddr) -> Result<(), Errno> {
        let kind = self.socket(id).kind;
        if address.port() == 0 {
            let count = EPHEMERAL_PORTS.len() as u32;
            let port = |turn: u32| EPHEMERAL_PORTS.start() + (turn % count) as u16;
            let mut turns = (0..count).map(|turn| self.network.given_out % count + turn);
            let turn = turns.find(|&turn| self.at_port(kind, port(turn)).next().is_none()).ok_or(Errno::EADDRINUSE)?;
            self.network.given_out = turn + 1;
            address.set_port(port(turn));
        }
        let bound = Socket { local: Address::Ip(address), ..self.socket(id).clone() };
        require(self.is_port_free_for(id, &bound, address.port()), Errno::EADDRINUSE)?;
        self.set_binding(id, Binding::Port(kind, address.port()), bound.local);
        Ok(())
    }

    pub(super) fn bind_abstract(&mut self, id: InodeId, name: Name) -> Result<(), Errno> {
        let binding = Binding::Abstract(self.socket(id).kind, Rc::clone(&name));
        require(self.bound_to(binding.clone()).next().is_none(), Errno::EADDRINUSE)?;
        self.set_binding(id, binding, Address::Abstract(name));
        Ok(())
    }

    /// Gives a Unix socket a name of five hexadecimal digits.
    pub(super) fn bind_any_name(&mut self, id: InodeId) {
        loop {
            self.network.given_out = self.network.given_out.wrapping_add(1);
            if self.bind_abstract(id, format!("{:05x}", self.network.given_out % (1 << 20)).as_bytes().into()).is_ok() {
                break;
            }
        }
    }

    /// The listener or UDP socket that gets what `from` sends to `to`: the one that is most specific about both.
    pub(super) fn receiver(&self, kind: Kind, from: SocketAddr, to: SocketAddr) -> Option<InodeId> {
        let accepts = |socket: &Socket| match kind {
            Kind::Stream => socket.is_listening(),
            _ => socket.remote.as_ref().is_none_or(|remote| remote.ip() == Some(from)),
        };
        let candidates = self
            .bound_to(Binding::Port(kind, to.port()))
            .filter(|&id| self.socket(id).covers(to.ip()) && accepts(self.socket(id)));
        candidates.max_by_key(|&id| (self.socket(id).remote.is_some(), self.socket(id).local.ip() == Some(to)))
    }
}
