//! Making sockets, naming them and connecting them.

use std::{net::SocketAddr, rc::Rc};

use crate::{
    Errno,
    errno::require,
    fs::{
        Body, Events, FileId, Follow, InodeId, OpenFlags,
        calls::{AT_FDCWD, conclude, creation_flags},
        may,
    },
    net::{
        Socket,
        address::{AF_UNSPEC, Address, Family, loopback_like, route},
        bindings::Binding,
        socket::{Kind, State, option},
    },
    syscall::{Call, Names, Subject, Suspend, SysResult, syscalls},
    wait::Wait,
};

const FAMILIES: Names = &[(1, "AF_UNIX"), (2, "AF_INET"), (10, "AF_INET6"), (16, "AF_NETLINK"), (17, "AF_PACKET")];
const KINDS: Names = &[(1, "SOCK_STREAM"), (2, "SOCK_DGRAM"), (3, "SOCK_RAW"), (5, "SOCK_SEQPACKET")];
const FLAGS: Names = &[(0o4000, "SOCK_NONBLOCK"), (0o2_000_000, "SOCK_CLOEXEC")];
const DIRECTIONS: Names = &[(0, "SHUT_RD"), (1, "SHUT_WR"), (2, "SHUT_RDWR")];
const KIND_MASK: u32 = 0xf;
/// `somaxconn`.
const LONGEST_BACKLOG: u32 = 4096;
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
pub(super) const TCP: i32 = 6;
pub(super) const UDP: i32 = 17;

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Sockets";
    socket(Enum(FAMILIES), EnumAndFlags(KIND_MASK as u64, KINDS, FLAGS), Int) => socket, "Unix, TCP, UDP, and netlink for listing the loopback interface";
    socketpair(Enum(FAMILIES), EnumAndFlags(KIND_MASK as u64, KINDS, FLAGS), Int, OutFdPair) => socketpair;
    bind(Fd, SocketAddress, Int) => bind, "a Unix socket's name never reaches the host";
    listen(Fd, Int) => listen;
    connect(Fd, SocketAddress, Int) => connect, "all but the loopback is `ENETUNREACH`";
    accept(Fd, OutSocketAddress, Pointer) => |call| accept(call, 0);
    accept4(Fd, OutSocketAddress, Pointer, Flags(FLAGS)) => |call| accept(call, call.uint(3));
    getsockname(Fd, OutSocketAddress, Pointer) => |call| tell_address(call, |socket| Some(&socket.local));
    getpeername(Fd, OutSocketAddress, Pointer) => |call| tell_address(call, |socket| socket.remote.as_ref().filter(|_| !matches!(socket.state, State::Broken)));
    shutdown(Fd, Enum(DIRECTIONS)) => shutdown;
};

/// With the arguments of `socket`.
fn new_socket(call: &Call<'_>) -> Result<(Socket, OpenFlags), Errno> {
    let flags = creation_flags(call.uint(1) & !KIND_MASK)? | OpenFlags::READ_WRITE;
    let families = [Family::Unix, Family::V4, Family::V6, Family::Netlink];
    let family = families.into_iter().find(|&family| family as i32 == call.int(0)).ok_or(Errno::EAFNOSUPPORT)?;
    let kinds = [Kind::Stream, Kind::Datagram, Kind::Raw, Kind::SeqPacket];
    let kind = kinds.into_iter().find(|&kind| kind as u32 == call.uint(1) & KIND_MASK).ok_or(Errno::ESOCKTNOSUPPORT)?;
    let kind = match (family, kind, call.int(2)) {
        (Family::Unix, Kind::Raw, 0 | 1) => Kind::Datagram,
        (Family::Unix, _, 0 | 1) | (Family::Netlink, Kind::Datagram | Kind::Raw, 0) => kind,
        (Family::V4 | Family::V6, Kind::Stream, 0 | TCP) | (Family::V4 | Family::V6, Kind::Datagram, 0 | UDP) => kind,
        (Family::V4 | Family::V6, Kind::Raw, _) => return Err(Errno::EPERM),
        (_, Kind::SeqPacket, 0) => return Err(Errno::ESOCKTNOSUPPORT),
        _ => return Err(Errno::EPROTONOSUPPORT),
    };
    Ok((Socket::new(family, kind, call.socket_credentials()), flags))
}

fn socket(call: &mut Call<'_>) -> SysResult {
    let (socket, flags) = new_socket(call)?;
    Ok(call.open_anonymous(Body::Socket(Box::new(socket)), flags)?)
}

fn socketpair(call: &mut Call<'_>) -> SysResult {
    let (socket, flags) = new_socket(call)?;
    require(socket.family == Family::Unix, Errno::EOPNOTSUPP)?;
    let ends = call.free_descriptor_pair(call.args[3])?.map(|number| {
        let id = call.anonymous_inode(Body::Socket(Box::new(socket.clone())));
        call.open_at_number(number, id, flags);
        id
    });
    join(call, ends[0], ends[1]);
    Ok(0)
}

fn join(call: &mut Call<'_>, first: InodeId, second: InodeId) {
    for (id, peer) in [(first, second), (second, first)] {
        let (remote, credentials) = (call.socket(peer).local.clone(), call.socket(peer).credentials);
        let socket = call.socket_mut(id);
        (socket.state, socket.remote, socket.peer_credentials) = (State::Connected, Some(remote), credentials);
        call.files().set_peer(id, Some(peer));
    }
}

fn bind(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    let address = Address::decode(call.socket(id).family, &call.read_socket_address(call.args[1], call.uint(2))?)?;
    let socket = call.socket(id);
    let is_bound = socket.local != Address::unbound(socket.family);
    require(!is_bound || address == Address::Unnamed, Errno::EINVAL)?;
    match address {
        Address::Unnamed if is_bound => {}
        Address::Unnamed => call.files().bind_any_name(id),
        Address::Abstract(name) => call.files().bind_abstract(id, name)?,
        Address::Path(ref path) => {
            call.check_file_limits()?;
            let (entry, permissions, author) =
                (call.entry_of_path(AT_FDCWD, path, Follow::Never)?, call.masked(0o777), call.author());
            require(entry.inode.is_none(), Errno::EADDRINUSE)?;
            let name = call.files().create(&entry, Body::SocketName, permissions, author)?;
            call.files().set_binding(id, Binding::Path(name), address);
        }
        Address::Ip(address) => {
            let is_group = address.ip().is_multicast() && socket.kind == Kind::Datagram;
            require(is_group || route(address).is_ok(), Errno::EADDRNOTAVAIL)?;
            require(address.is_ipv6() || socket.option(option::V6_ONLY) == 0, Errno::EINVAL)?;
            require(!(1..FIRST_UNPRIVILEGED_PORT).contains(&address.port()), Errno::EACCES)?;
            call.files().bind_port(id, address)?;
        }
        Address::Netlink(port) => {
            call.socket_mut(id).local = Address::Netlink(if port == 0 { call.pid.0 } else { port })
        }
    }
    Ok(0)
}

/// Returns the socket's address, after giving it a port if it has none.
pub(super) fn ensure_port(call: &mut Call<'_>, id: InodeId) -> Result<SocketAddr, Errno> {
    if let Some(address) = call.socket(id).local.ip().filter(|address| address.port() == 0) {
        call.files().bind_port(id, address)?;
    }
    call.socket(id).local.ip().ok_or(Errno::EINVAL)
}

fn listen(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    require(call.socket(id).kind.has_connections(), Errno::EOPNOTSUPP)?;
    let pending = match &call.socket(id).state {
        State::Listening { pending, .. } => Rc::clone(pending),
        State::Unconnected if call.socket(id).local != Address::Unnamed => Rc::default(),
        _ => return Err(Errno::EINVAL.into()),
    };
    if call.socket(id).is_tcp() {
        let port = ensure_port(call, id)?.port();
        require(call.kernel.files.is_port_free_for(id, call.socket(id), port), Errno::EADDRINUSE)?;
    }
    let (backlog, credentials) = (call.uint(1).min(LONGEST_BACKLOG) as usize, call.socket_credentials());
    let socket = call.socket_mut(id);
    (socket.state, socket.credentials) = (State::Listening { backlog, pending }, credentials);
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
    let found = call.kernel.files.bound_to(&binding).next().ok_or(Errno::ECONNREFUSED)?;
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

fn connect(call: &mut Call<'_>) -> SysResult {
    let (file, id) = call.socket_argument()?;
    let bytes = call.read_socket_address(call.args[1], call.uint(2))?;
    let Socket { family, kind, .. } = *call.socket(id);
    if Address::family_of(&bytes)? == AF_UNSPEC && !kind.has_connections() {
        (call.socket_mut(id).state, call.socket_mut(id).remote) = (State::Unconnected, None);
        call.files().set_peer(id, None);
        return Ok(0);
    }
    let address = Address::decode(family, &bytes)?;
    let outcome = match address {
        _ if !kind.has_connections() => return Ok(connect_datagram(call, id, address).map(|()| 0)?),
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
    (call.socket_mut(id).state, call.socket_mut(id).remote) = (State::Connected, Some(remote));
    Ok(())
}

fn connect_unix(call: &mut Call<'_>, id: InodeId, address: &Address) -> Result<(), Suspend> {
    let listener = find_unix(call, id, address)?;
    require(
        matches!(call.socket(listener).state, State::Listening { .. }) && !call.socket(listener).receives_no_more,
        Errno::ECONNREFUSED,
    )?;
    require(!matches!(call.socket(id).state, State::Connected), Errno::EISCONN)?;
    require(matches!(call.socket(id).state, State::Unconnected), Errno::EINVAL)?;
    await_backlog(call, id, listener)?;
    call.name_if_needed(id);
    Ok(establish(call, id, listener, call.socket(listener).local.clone())?)
}

/// Without blocking, Linux gives the outcome only afterwards, even on the loopback.
fn connect_tcp(call: &mut Call<'_>, file: FileId, id: InodeId, address: SocketAddr) -> Result<(), Suspend> {
    let is_nonblocking = call.flags_of(file).contains(OpenFlags::NONBLOCK);
    let socket = call.socket_mut(id);
    match socket.state {
        State::Unconnected => {}
        State::Connecting => {
            socket.state = State::Connected;
            return Ok(());
        }
        State::Broken if socket.peer.is_none() => {
            (socket.state, socket.receives_no_more, socket.sends_no_more) = (State::Unconnected, false, false);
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
            call.socket_mut(id).state = if is_nonblocking { State::Connecting } else { State::Connected };
        }
    }
    Ok(require(!is_nonblocking, Errno::EINPROGRESS)?)
}

fn await_backlog(call: &Call<'_>, id: InodeId, listener: InodeId) -> Result<(), Suspend> {
    match &call.socket(listener).state {
        State::Listening { backlog, pending } if pending.len() > *backlog => Err(call.wait_for_socket(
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
    let end = Socket { local, options: Rc::clone(options), ..Socket::new(family, kind, credentials) };
    let end = call.anonymous_inode(Body::Socket(Box::new(end)));
    call.files().tree.hold(end);
    if let State::Listening { pending, .. } = &mut call.socket_mut(listener).state {
        Rc::make_mut(pending).push_back(end);
    }
    call.socket_mut(id).credentials = call.socket_credentials();
    join(call, id, end);
    call.files().notify(listener, Events::READABLE);
    call.files().notify(id, Events::WRITABLE);
    Ok(())
}

fn accept(call: &mut Call<'_>, flags: u32) -> SysResult {
    let flags = creation_flags(flags)? | OpenFlags::READ_WRITE;
    let (file, id) = call.socket_argument()?;
    require(call.socket(id).kind.has_connections(), Errno::EOPNOTSUPP)?;
    let number = call.free_descriptor(0)?;
    let State::Listening { pending, .. } = &call.socket(id).state else { return Err(Errno::EINVAL.into()) };
    let Some(&end) = pending.front() else {
        require(!call.socket(id).receives_no_more, Errno::EINVAL)?;
        let wait = call.wait_for_socket(id, option::RECEIVE_TIMEOUT, Wait::new("a connection to accept"));
        return conclude(call, file, 0, Err(wait), true);
    };
    if let Some(remote) = call.socket(end).remote.as_ref().filter(|_| call.args[1] != 0) {
        call.write_socket_address(call.args[1], call.args[2], &remote.encode(call.socket(end).family))?;
    }
    if let State::Listening { pending, .. } = &mut call.socket_mut(id).state {
        Rc::make_mut(pending).pop_front();
    }
    call.open_at_number(number, end, flags);
    call.files().tree.release(end);
    call.files().notify(id, Events::empty());
    Ok(number as u64)
}

fn tell_address(call: &mut Call<'_>, which: fn(&Socket) -> Option<&Address>) -> SysResult {
    let socket = call.socket(call.socket_argument()?.1);
    call.write_socket_address(
        call.args[1],
        call.args[2],
        &which(socket).ok_or(Errno::ENOTCONN)?.encode(socket.family),
    )?;
    Ok(0)
}

fn shutdown(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    let (reads, writes) =
        *[(true, false), (false, true), (true, true)].get(call.uint(1) as usize).ok_or(Errno::EINVAL)?;
    let socket = call.socket_mut(id);
    let (is_unix, is_connected) =
        (socket.family == Family::Unix, matches!(socket.state, State::Connected | State::Connecting));
    if socket.is_tcp() && !is_connected {
        require(matches!(socket.state, State::Listening { .. }), Errno::ENOTCONN)?;
        if reads {
            // Only Unix sockets can hold files.
            call.files().stop_listening(id, &mut Vec::new());
            call.files().notify(id, Events::all());
        }
        return Ok(0);
    }
    socket.receives_no_more |= reads;
    socket.sends_no_more |= writes;
    if let Some(peer) = socket.peer.filter(|_| socket.kind.has_connections()) {
        call.socket_mut(peer).receives_no_more |= writes;
        call.socket_mut(peer).sends_no_more |= reads && is_unix;
        call.files().notify(peer, Events::all());
    }
    call.files().notify(id, Events::all());
    require(is_connected || is_unix, Errno::ENOTCONN)?;
    Ok(0)
}
