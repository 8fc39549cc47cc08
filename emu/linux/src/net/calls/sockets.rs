//! Making sockets, naming them and shutting them down.

use super::connect::{accept, connect, join, listen};
use crate::{
    Errno,
    errno::require,
    fs::{
        Body, Events, Follow, InodeId, OpenFlags,
        calls::{AT_FDCWD, creation_flags},
    },
    net::{
        Socket,
        address::{Address, Family, route},
        bindings::Binding,
        socket::{Kind, SocketState, option},
    },
    syscall::{Call, Names, Subject, SysResult, syscalls},
};

const FAMILIES: Names = &[(1, "AF_UNIX"), (2, "AF_INET"), (10, "AF_INET6"), (16, "AF_NETLINK"), (17, "AF_PACKET")];
const KINDS: Names = &[(1, "SOCK_STREAM"), (2, "SOCK_DGRAM"), (3, "SOCK_RAW"), (5, "SOCK_SEQPACKET")];
const FLAGS: Names = &[(0o4000, "SOCK_NONBLOCK"), (0o2_000_000, "SOCK_CLOEXEC")];
const DIRECTIONS: Names = &[(0, "SHUT_RD"), (1, "SHUT_WR"), (2, "SHUT_RDWR")];
const KIND_MASK: u32 = 0xf;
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
    getsockname(Fd, OutSocketAddress, Pointer) => getsockname;
    getpeername(Fd, OutSocketAddress, Pointer) => getpeername;
    shutdown(Fd, Enum(DIRECTIONS)) => shutdown;
};

/// With the arguments of `socket`.
fn new_socket(call: &Call<'_>) -> Result<(Socket, OpenFlags), Errno> {
    let flags = creation_flags(call.uint(1) & !KIND_MASK)? | OpenFlags::READ_WRITE;
    const AF_PACKET: i32 = 17;
    const LAST_KIND: u32 = 10;
    require(call.uint(1) & KIND_MASK <= LAST_KIND, Errno::EINVAL)?;
    require(call.int(0) != AF_PACKET, Errno::EPERM)?;
    let families = [Family::Unix, Family::V4, Family::V6, Family::Netlink];
    let family = families.into_iter().find(|&family| family as i32 == call.int(0)).ok_or(Errno::EAFNOSUPPORT)?;
    let kinds = [Kind::Stream, Kind::Datagram, Kind::Raw, Kind::SeqPacket];
    let kind = kinds.into_iter().find(|&kind| kind as u32 == call.uint(1) & KIND_MASK).ok_or(Errno::ESOCKTNOSUPPORT)?;
    let kind = match (family, kind, call.int(2)) {
        (Family::Unix, Kind::Raw, 0 | 1) => Kind::Datagram,
        (Family::Unix, _, 0 | 1) | (Family::Netlink, Kind::Datagram | Kind::Raw, 0) => kind,
        (Family::V4 | Family::V6, Kind::Stream, 0 | TCP) | (Family::V4 | Family::V6, Kind::Datagram, 0 | UDP) => kind,
        (Family::V4 | Family::V6, _, ..=-1 | 263..) => return Err(Errno::EINVAL),
        (Family::V4 | Family::V6, Kind::Raw, 1..) => return Err(Errno::EPERM),
        (_, Kind::SeqPacket, 0) | (Family::Netlink, Kind::Stream, _) => return Err(Errno::ESOCKTNOSUPPORT),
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

fn bind(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    let mut bytes = call.read_socket_address(call.args[1], call.uint(2))?;
    let socket = call.socket(id);
    // Old programs name no family for any address.
    if let (Family::V4, [family @ 0, 0, _, _, 0, 0, 0, 0, ..]) = (socket.family, &mut bytes[..]) {
        *family = Family::V4 as u8;
    }
    let address = Address::decode(socket.family, &bytes)?;
    let is_bound = socket.local.ip().map_or(socket.local != Address::unbound(socket.family), |local| local.port() != 0);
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
            call.socket_mut(id).requested = Some(address);
        }
        Address::Netlink(port) => {
            call.socket_mut(id).local = Address::Netlink(if port == 0 { call.pid.0 } else { port })
        }
    }
    Ok(0)
}

/// Writes an address of the socket `id` where the second and third arguments say.
pub(super) fn tell_address(call: &mut Call<'_>, id: InodeId, address: &Address) -> Result<u64, Errno> {
    call.write_socket_address(call.args[1], call.args[2], &address.encode(call.socket(id).family)).map(|()| 0)
}

fn getsockname(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    Ok(tell_address(call, id, &call.socket(id).local.clone())?)
}

fn getpeername(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    let remote = call.socket(id).remote.clone().filter(|remote| remote.ip().is_none_or(|remote| remote.port() != 0));
    Ok(tell_address(call, id, &remote.filter(|_| !call.kernel.files.is_over(id)).ok_or(Errno::ENOTCONN)?)?)
}

fn shutdown(call: &mut Call<'_>) -> SysResult {
    let (_, id) = call.socket_argument()?;
    let (reads, writes) =
        *[(true, false), (false, true), (true, true)].get(call.uint(1) as usize).ok_or(Errno::EINVAL)?;
    require(!call.kernel.files.is_over(id), Errno::ENOTCONN)?;
    let socket = call.socket_mut(id);
    let (is_unix, is_connected) =
        (socket.family == Family::Unix, matches!(socket.state, SocketState::Connected | SocketState::Connecting));
    if socket.is_tcp() && !is_connected {
        require(socket.is_listening(), Errno::ENOTCONN)?;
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
        call.files().announce_ending(peer);
    }
    call.files().notify(id, Events::all());
    require(is_connected || is_unix, Errno::ENOTCONN)?;
    Ok(0)
}
