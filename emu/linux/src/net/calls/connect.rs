//! Connecting sockets.

use std::{net::SocketAddr, rc::Rc};

use super::sockets::tell_address;
use crate::{
    Errno,
    errno::require,
    fs::{
        Body, Events, FileId, Follow, InodeId, OpenFlags, Reason,
        calls::{AT_FDCWD, conclude, creation_flags},
        may,
    },
    net::{
        Socket,
        address::{AF_UNSPEC, Address, Family, loopback_like, route},
        bindings::Binding,
        socket::{Kind, SocketState, option},
    },
    syscall::{Call, Suspend, SysResult},
    wait::Wait,
};

/// `somaxconn`.
const LONGEST_BACKLOG: u32 = 4096;

pub(super) fn join(call: &mut Call<'_>, first: InodeId, second: InodeId) {
    for (id, peer) in [(first, second), (second, first)] {
        let (remote, credentials) = (call.socket(peer).local.clone(), call.socket(peer).credentials);
        let socket = call.socket_mut(id);
        (socket.state, socket.remote, socket.peer_credentials) = (SocketState::Connected, Some(remote), credentials);
        call.files().set_peer(id, Some(peer));
    }
}

/// Returns the socket's address, after giving it a port if it has none.
pub(super) fn ensure_port(call: &mut Call<'_>, id: InodeId) -> Result<SocketAddr, Errno> {
    if let Some(address) = call.socket(id).local.ip().filter(|address| address.port() == 0) {
        call.files().bind_port(id, address)?;
    }
    call.socket(id).local.ip().ok_or(Errno::EINVAL)
}

pub(super) fn listen(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    require(call.socket(id).kind.has_connections(), Errno::EOPNOTSUPP)?;
    let pending = match &call.socket(id).state {
        SocketState::Listening { pending, .. } => Rc::clone(pending),
        SocketState::Unconnected if call.socket(id).local != Address::Unnamed => Rc::default(),
        _ => return Err(Errno::EINVAL.into()),
    };
    if call.socket(id).is_tcp() {
        let port = ensure_port(call, id)?.port();
        require(call.kernel.files.is_port_free_for(id, call.socket(id), port), Errno::EADDRINUSE)?;
    }
    let (backlog, credentials) = (call.uint(1).min(LONGEST_BACKLOG) as usize, call.socket_credentials());
    let socket = call.socket_mut(id);
    (socket.state, socket.credentials) = (SocketState::Listening { backlog, pending }, credentials);
    call.files().notify(id, Events::empty());
    Ok(0)
}

/// The Unix socket with this name, which is of the same kind as `id`.
pub(super) fn find_unix(call: &mut Call<'_>, id: InodeId, address: &Address) -> Result<InodeId, Errno> {
    let kind = call.socket(id).kind;
    let binding = match address {
        Address::Abstract(name) => Binding::Abstract(kind, Rc::clone(name)),
        Address::Path(path) => {
            let name = call.entry_of_path(AT_FDCWD, path, Follow::Always)?.existing()?;
            call.kernel.files.tree[name].permits(call.author().who, may::WRITE)?;
            Binding::Path(name)
        }
        _ => return Err(Errno::EINVAL),
    };
    let found = call.kernel.files.bound_to(binding).next().ok_or(Errno::ECONNREFUSED)?;
    require(call.socket(found).kind == kind, Errno::EPROTOTYPE).map(|()| found)
}

/// The two ends of what an IP socket sends to `address`.
pub(super) fn find_route(
    call: &mut Call<'_>,
    id: InodeId,
    address: SocketAddr,
) -> Result<(SocketAddr, SocketAddr), Errno> {
    let to = route(address).inspect_err(|_| {
        call.kernel.note("the sandbox has no network but its own loopback; another address gave ENETUNREACH".to_owned())
    })?;
    require(to.is_ipv6() || call.socket(id).option(option::V6_ONLY) == 0, Errno::ENETUNREACH)?;
    let mut from = ensure_port(call, id).map_err(|_| Errno::EADDRNOTAVAIL)?;
    if !from.ip().is_loopback() {
        from.set_ip(loopback_like(to.ip()));
    }
    require(from.is_ipv4() == to.is_ipv4(), Errno::ENETUNREACH).map(|()| (from, to))
}

pub(super) fn connect(call: &mut Call<'_>) -> SysResult {
    let (file, id) = call.socket_argument()?;
    let bytes = call.read_socket_address(call.args[1], call.uint(2))?;
    let Socket { family, kind, .. } = *call.socket(id);
    match (Address::family_of(&bytes)?, family) {
        (AF_UNSPEC, Family::V4 | Family::V6) => {
            call.files().disconnect(id);
            return Ok(0);
        }
        (AF_UNSPEC, _) if !kind.has_connections() => {
            call.files().forget_peer(id);
            return Ok(0);
        }
        _ if !kind.has_connections() => {
            connect_datagram(call, id, Address::decode_destination(family, &bytes)?)?;
            return Ok(0);
        }
        _ => {}
    }
    let address = Address::decode(family, &bytes)?;
    let outcome = match address {
        Address::Ip(address) => connect_tcp(call, file, id, address),
        _ => connect_unix(call, id, &address),
    };
    conclude(call, file, 0, outcome, true)
}

fn connect_datagram(call: &mut Call<'_>, id: InodeId, address: Address) -> Result<(), Errno> {
    let remote = match address {
        Address::Netlink(_) => address,
        Address::Ip(address) => {
            let (from, to) = find_route(call, id, address)?;
            call.socket_mut(id).local = Address::Ip(from);
            Address::Ip(to)
        }
        _ => {
            let peer = find_unix(call, id, &address)?;
            require(call.socket(peer).peer.is_none_or(|other| other == id), Errno::EPERM)?;
            call.name_if_needed(id);
            call.files().set_peer(id, Some(peer));
            call.socket(peer).local.clone()
        }
    };
    (call.socket_mut(id).state, call.socket_mut(id).remote) = (SocketState::Connected, Some(remote));
    Ok(())
}

fn connect_unix(call: &mut Call<'_>, id: InodeId, address: &Address) -> Result<(), Suspend> {
    let listener = find_unix(call, id, address)?;
    require(call.socket(listener).is_listening() && !call.socket(listener).receives_no_more, Errno::ECONNREFUSED)?;
    require(!matches!(call.socket(id).state, SocketState::Connected), Errno::EISCONN)?;
    require(matches!(call.socket(id).state, SocketState::Unconnected), Errno::EINVAL)?;
    await_backlog(call, id, listener)?;
    call.name_if_needed(id);
    Ok(establish(call, id, listener, call.socket(listener).local.clone())?)
}

/// Without blocking, Linux gives the outcome only afterwards, even on the loopback.
fn connect_tcp(call: &mut Call<'_>, file: FileId, id: InodeId, address: SocketAddr) -> Result<(), Suspend> {
    let is_nonblocking = call.is_nonblocking(file);
    let socket = call.socket_mut(id);
    match socket.state {
        SocketState::Unconnected => {}
        SocketState::Connecting => {
            socket.state = SocketState::Connected;
            return Ok(());
        }
        SocketState::Broken if socket.peer.is_none() => {
            (socket.state, socket.receives_no_more, socket.sends_no_more) = (SocketState::Unconnected, false, false);
            return Err(socket.error.take().unwrap_or(Errno::ECONNABORTED).into());
        }
        _ => return Err(Errno::EISCONN.into()),
    }
    let (from, to) = find_route(call, id, address)?;
    match call.kernel.files.receiver(Kind::Stream, from, to) {
        None if is_nonblocking => call.files().reset(id, Errno::ECONNREFUSED),
        None => return Err(Errno::ECONNREFUSED.into()),
        Some(listener) => {
            // One that doesn't wait goes past a full backlog, where Linux would have it try again later.
            if !is_nonblocking {
                await_backlog(call, id, listener)?;
            }
            call.socket_mut(id).local = Address::Ip(from);
            establish(call, id, listener, Address::Ip(to))?;
            call.socket_mut(id).state = if is_nonblocking { SocketState::Connecting } else { SocketState::Connected };
        }
    }
    Ok(require(!is_nonblocking, Errno::EINPROGRESS)?)
}

fn await_backlog(call: &Call<'_>, id: InodeId, listener: InodeId) -> Result<(), Suspend> {
    match &call.socket(listener).state {
        SocketState::Listening { backlog, pending } if pending.len() > *backlog => Err(call.wait_for_socket(
            id,
            option::SEND_TIMEOUT,
            Wait::new("room in a listener's backlog").on(listener.key()),
        )),
        _ => Ok(()),
    }
}

/// Makes the listener's end of a connection, which has the address `local`.
fn establish(call: &mut Call<'_>, id: InodeId, listener: InodeId, local: Address) -> Result<(), Errno> {
    call.check_file_limits()?;
    let Socket { family, kind, credentials, ref options, .. } = *call.socket(listener);
    let end = Socket { local: local.clone(), options: Rc::clone(options), ..Socket::new(family, kind, credentials) };
    let end = call.anonymous_inode(Body::Socket(Box::new(end)));
    call.files().tree.hold(end);
    if let Some(address) = local.ip() {
        call.files().set_binding(end, Binding::Accepted(address.port()), local);
    }
    if let SocketState::Listening { pending, .. } = &mut call.socket_mut(listener).state {
        Rc::make_mut(pending).push_back(end);
    }
    call.socket_mut(id).credentials = call.socket_credentials();
    join(call, id, end);
    call.files().notify(listener, Events::READABLE);
    call.files().signal_readiness(listener, Reason::Input);
    call.files().notify(id, Events::WRITABLE);
    Ok(())
}

pub(super) fn accept(call: &mut Call<'_>, flags: u32) -> SysResult {
    let flags = creation_flags(flags)? | OpenFlags::READ_WRITE;
    let (file, id) = call.socket_argument()?;
    require(call.socket(id).kind.has_connections(), Errno::EOPNOTSUPP)?;
    let number = call.free_descriptor(0)?;
    let SocketState::Listening { pending, .. } = &call.socket(id).state else { return Err(Errno::EINVAL.into()) };
    let Some(&end) = pending.front() else {
        require(!call.socket(id).receives_no_more, Errno::EINVAL)?;
        let wait = call.wait_for_socket(id, option::RECEIVE_TIMEOUT, Wait::new("a connection to accept"));
        return conclude(call, file, 0, Err(wait), true);
    };
    if let SocketState::Listening { pending, .. } = &mut call.socket_mut(id).state {
        Rc::make_mut(pending).pop_front();
    }
    call.open_at_number(number, end, flags);
    call.files().tree.release(end);
    call.files().notify(id, Events::empty());
    if let Some(remote) = call.socket(end).remote.clone().filter(|_| call.args[1] != 0)
        && let Err(errno) = tell_address(call, end, &remote)
    {
        call.kernel.files.close(call.table(), number as i32, &mut call.kernel.memory)?;
        return Err(errno.into());
    }
    Ok(number as u64)
}
