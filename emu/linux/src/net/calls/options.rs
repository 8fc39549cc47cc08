//! Socket options. Most tune a network that isn't there, and are only remembered.

use std::{ops::RangeInclusive, rc::Rc};

use super::sockets::{TCP, UDP};
use crate::{
    Errno,
    abi::Encoder,
    errno::require,
    fs::{Events, InodeId},
    net::{
        Socket,
        address::Family,
        socket::{Credentials, DEFAULT_BUFFER, Kind, SocketState, option, option::SOCKET},
    },
    syscall::{Call, Names, Subject, SysResult, syscalls},
};

const IP: i32 = 0;
const IPV6: i32 = 41;
const NETLINK: i32 = 270;
const LEVELS: Names = &[(0, "SOL_IP"), (1, "SOL_SOCKET"), (6, "SOL_TCP"), (17, "SOL_UDP"), (41, "SOL_IPV6")];

const DEBUG: (i32, i32) = (SOCKET, 1);
const TYPE: (i32, i32) = (SOCKET, 3);
const ERROR: (i32, i32) = (SOCKET, 4);
const PRIORITY: (i32, i32) = (SOCKET, 12);
const PEER_CREDENTIALS: (i32, i32) = (SOCKET, 17);
const LEAST_SENT: (i32, i32) = (SOCKET, 19);
const ACCEPTS_CONNECTIONS: (i32, i32) = (SOCKET, 30);
const FORCED_SEND_BUFFER: (i32, i32) = (SOCKET, 32);
const FORCED_RECEIVE_BUFFER: (i32, i32) = (SOCKET, 33);
const PROTOCOL: (i32, i32) = (SOCKET, 38);
const DOMAIN: (i32, i32) = (SOCKET, 39);
const RECEIVE_TIMEOUT_64: (i32, i32) = (SOCKET, 66);
const SEND_TIMEOUT_64: (i32, i32) = (SOCKET, 67);
const TCP_INFO: (i32, i32) = (TCP, 11);

/// The options that are on or off, by level.
const SWITCHES: [(i32, &[i32]); 5] = [
    // DEBUG, REUSEADDR, DONTROUTE, BROADCAST, KEEPALIVE, OOBINLINE, NO_CHECK, REUSEPORT, PASSCRED
    (SOCKET, &[1, 2, 5, 6, 9, 10, 11, 15, 16]),
    // RECVERR, FREEBIND, BIND_ADDRESS_NO_PORT
    (IP, &[11, 15, 24]),
    // RECVERR, V6ONLY
    (IPV6, &[25, 26]),
    // NODELAY, CORK
    (TCP, &[1, 3]),
    // CAP_ACK, EXT_ACK, GET_STRICT_CHK
    (NETLINK, &[10, 11, 12]),
];

const ANY: RangeInclusive<i32> = i32::MIN..=i32::MAX;

/// The options that are numbers, each with its default and what it may be set to. Where the least is -1, that
/// stands for the default.
const NUMBERS: [((i32, i32), i32, RangeInclusive<i32>); 26] = [
    (PRIORITY, 0, 0..=6),
    (option::LEAST_RECEIVED, 1, ANY),
    (LEAST_SENT, 1, ANY),
    ((IP, 1), 0, ANY),            // TOS
    ((IP, 2), 64, -1..=255),      // TTL
    ((IP, 10), 1, 0..=5),         // MTU_DISCOVER
    ((IP, 21), 0, 0..=255),       // MINTTL
    ((IP, 33), 1, -1..=255),      // MULTICAST_TTL
    ((IP, 34), 1, ANY),           // MULTICAST_LOOP
    ((IPV6, 16), 64, -1..=255),   // UNICAST_HOPS
    ((IPV6, 17), 0, 0..=1),       // MULTICAST_IF
    ((IPV6, 18), 1, -1..=255),    // MULTICAST_HOPS
    ((IPV6, 19), 1, 0..=1),       // MULTICAST_LOOP
    ((IPV6, 23), 1, 0..=5),       // MTU_DISCOVER
    ((IPV6, 67), 0, -1..=255),    // TCLASS
    ((TCP, 2), 536, 0..=32_767),  // MAXSEG
    ((TCP, 4), 7200, 1..=32_767), // KEEPIDLE
    ((TCP, 5), 75, 1..=32_767),   // KEEPINTVL
    ((TCP, 6), 9, 1..=127),       // KEEPCNT
    ((TCP, 7), 6, 1..=127),       // SYNCNT
    ((TCP, 8), 60, ANY),          // LINGER2
    ((TCP, 9), 0, ANY),           // DEFER_ACCEPT
    ((TCP, 12), 1, ANY),          // QUICKACK
    ((TCP, 18), 0, 0..=i32::MAX), // USER_TIMEOUT
    ((TCP, 23), 0, 0..=i32::MAX), // FASTOPEN
    ((TCP, 25), 0, ANY),          // NOTSENT_LOWAT
];

pub(crate) const SYSCALLS: Subject = syscalls! {
    "Socket options";
    getsockopt(Fd, Enum(LEVELS), Int, Pointer, Pointer) => get;
    setsockopt(Fd, Enum(LEVELS), Int, InBytes, Int) => set, "options that tune a network are remembered and have no effect";
};

fn is_switch((level, name): (i32, i32)) -> bool {
    SWITCHES.iter().any(|(other, names)| *other == level && names.contains(&name))
}

/// The socket, the option, and the size of each field of its `timeval` if it is a timeout.
fn arguments(call: &Call<'_>, is_asked: bool) -> Result<(InodeId, (i32, i32), usize), Errno> {
    let (_, id) = call.socket_argument()?;
    let socket = call.socket(id);
    let has_level = match call.int(1) {
        SOCKET => true,
        IP => matches!(socket.family, Family::V4 | Family::V6),
        IPV6 => socket.family == Family::V6,
        TCP => socket.is_tcp(),
        NETLINK => socket.family == Family::Netlink,
        _ => false,
    };
    require(
        has_level,
        if socket.family == Family::Unix || (is_asked && socket.family == Family::V4) {
            Errno::EOPNOTSUPP
        } else {
            Errno::ENOPROTOOPT
        },
    )?;
    Ok(match (call.int(1), call.int(2)) {
        RECEIVE_TIMEOUT_64 => (id, option::RECEIVE_TIMEOUT, 8),
        SEND_TIMEOUT_64 => (id, option::SEND_TIMEOUT, 8),
        name => (id, name, call.arch.word_size()),
    })
}

/// The default and the range of an option that is a number.
fn number(call: &mut Call<'_>, (level, name): (i32, i32)) -> Result<(i32, RangeInclusive<i32>), Errno> {
    let found = NUMBERS.into_iter().find(|row| row.0 == (level, name)).map(|(_, default, range)| (default, range));
    found.ok_or_else(|| {
        call.kernel.note(format!("the socket option {name} of level {level} is not emulated; it gave ENOPROTOOPT"));
        Errno::ENOPROTOOPT
    })
}

/// What is kept where an option that is a number is set to `value`.
fn checked_number(call: &mut Call<'_>, name: (i32, i32), value: i32) -> Result<u32, Errno> {
    const TIME_TO_LIVE: (i32, i32) = (IP, 2);
    let (default, range) = number(call, name)?;
    match (name, value) {
        (PRIORITY, _) if !range.contains(&value) => Err(Errno::EPERM),
        (TIME_TO_LIVE, 0) => Err(Errno::EINVAL),
        (option::LEAST_RECEIVED, _) => Ok((value as u32).clamp(1, i32::MAX as u32)),
        (_, -1) if *range.start() == -1 => Ok(default as u32),
        _ => require(range.contains(&value), Errno::EINVAL).map(|()| value as u32),
    }
}

fn get(call: &mut Call<'_>) -> SysResult {
    let (id, name, time_size) = arguments(call, true)?;
    let room = usize::try_from(call.read_u32(call.args[4])? as i32).map_err(|_| Errno::EINVAL)?;
    let (socket, out) = (call.socket(id), Encoder::new(call.arch));
    let value = socket.option(name);
    let out = match name {
        TYPE => out.u32(socket.kind as u32),
        DOMAIN => out.u32(socket.family as u32),
        PROTOCOL => out.i32(protocol(socket)),
        ACCEPTS_CONNECTIONS => out.u32(socket.is_listening().into()),
        ERROR => out.u32(call.socket_mut(id).error.take().map_or(0, |error| error.number().into())),
        PEER_CREDENTIALS if socket.family == Family::Unix => {
            socket.peer_credentials.0.into_iter().fold(out, Encoder::u32)
        }
        PEER_CREDENTIALS => Credentials::NOBODY.0.into_iter().fold(out, Encoder::u32),
        TCP_INFO => out.u8(tcp_state(socket)).pad_to(232),
        option::LINGER => out.u64(value),
        option::SEND_BUFFER | option::RECEIVE_BUFFER => out.u32(socket.buffer_size(name) as u32),
        option::RECEIVE_TIMEOUT | option::SEND_TIMEOUT => {
            out.number(time_size, value / 1_000_000_000).number(time_size, value / 1000 % 1_000_000)
        }
        _ if is_switch(name) || socket.options.contains_key(&name) => out.u32(value as u32),
        _ => out.i32(number(call, name)?.0),
    };
    let mut bytes = out.finish();
    bytes.truncate(room);
    call.write(call.args[3], &bytes)?;
    call.write_u32(call.args[4], bytes.len() as u32)?;
    Ok(0)
}

fn protocol(socket: &Socket) -> i32 {
    match (socket.family, socket.kind) {
        (Family::Unix | Family::Netlink, _) => 0,
        (_, Kind::Stream) => TCP,
        _ => UDP,
    }
}

/// Established, close-wait, listening or closed.
fn tcp_state(socket: &Socket) -> u8 {
    match socket.state {
        SocketState::Connected | SocketState::Connecting if socket.receives_no_more => 8,
        SocketState::Connected | SocketState::Connecting => 1,
        SocketState::Listening { .. } => 10,
        _ => 7,
    }
}

fn set(call: &mut Call<'_>) -> SysResult {
    let (id, name, time_size) = arguments(call, false)?;
    let length = usize::try_from(call.int(4)).map_err(|_| Errno::EINVAL)?;
    // IP's options may be single bytes.
    require(length >= if name.0 == IP { 1 } else { 4 }, Errno::EINVAL)?;
    let mut fields = call.decode(call.args[3], length.min(16))?;
    let value = match name {
        option::LINGER => require(length >= 8, Errno::EINVAL)
            .map(|()| u64::from(fields.u32() != 0) | u64::from(fields.u32()) << 32)?,
        option::RECEIVE_TIMEOUT | option::SEND_TIMEOUT => {
            require(length >= 2 * time_size, Errno::EINVAL)?;
            let (seconds, microseconds) = fields.timespec(time_size);
            require((0..1_000_000).contains(&microseconds), Errno::EDOM)?;
            // A negative time means not waiting at all, and zero means for ever.
            u64::try_from(seconds)
                .map_or(1, |seconds| seconds.saturating_mul(1_000_000_000).saturating_add(microseconds as u64 * 1000))
        }
        // Linux doubles what is asked for, within bounds.
        option::SEND_BUFFER => (2 * u64::from(fields.u32()).min(DEFAULT_BUFFER as u64)).max(4608),
        option::RECEIVE_BUFFER => (2 * u64::from(fields.u32()).min(DEFAULT_BUFFER as u64)).max(2304),
        option::V6_ONLY if call.socket(id).binding.is_some() => return Err(Errno::EINVAL.into()),
        TYPE | ERROR | PROTOCOL | DOMAIN | ACCEPTS_CONNECTIONS | PEER_CREDENTIALS | LEAST_SENT => {
            return Err(Errno::ENOPROTOOPT.into());
        }
        FORCED_SEND_BUFFER | FORCED_RECEIVE_BUFFER => return Err(Errno::EPERM.into()),
        DEBUG => require(fields.u32() == 0, Errno::EACCES).map(|()| 0)?,
        _ if is_switch(name) => (fields.u32() != 0).into(),
        _ => checked_number(call, name, fields.i32())?.into(),
    };
    Rc::make_mut(&mut call.socket_mut(id).options).insert(name, value);
    if matches!(name, option::SEND_BUFFER | option::LEAST_RECEIVED) {
        call.files().notify(id, Events::READABLE | Events::WRITABLE);
    }
    Ok(0)
}
