//! The structures and sets of flags that a trace spells out.

use std::net::{Ipv4Addr, Ipv6Addr};

use trapbox_machine::Arch;

use super::{Tracee, enum_and_flags, flags, hex, list, name_of, quote};
use crate::{
    Signal,
    fs::{FileAbi, OpenFlags},
    process::ResourceLimits,
    signal::{Action, SignalSet, decode_action},
    syscall::{Names, Sysno},
};

/// With an `E` in front, those of epoll too.
#[rustfmt::skip]
const EVENTS: Names = &[
    (1, "POLLIN"), (2, "POLLPRI"), (4, "POLLOUT"), (8, "POLLERR"), (0x10, "POLLHUP"), (0x20, "POLLNVAL"),
    (0x40, "POLLRDNORM"), (0x100, "POLLWRNORM"), (0x2000, "POLLRDHUP"), (1 << 28, "POLLEXCLUSIVE"),
    (1 << 30, "POLLONESHOT"), (1 << 31, "POLLET"),
];
/// `FD_SETSIZE`
const MOST_FDS: u64 = 1024;

impl Tracee<'_> {
    pub(super) fn timeval(&self, address: u64) -> Option<String> {
        let size = self.arch.word_size();
        let (seconds, microseconds) = self.decode(address, 2 * size)?.timespec(size);
        Some(format!("{{tv_sec={seconds}, tv_usec={microseconds}}}"))
    }

    pub(super) fn fd_set(&self, address: u64, count: u64) -> Option<String> {
        let count = Some(u64::from(count as u32)).filter(|count| *count <= MOST_FDS)? as usize;
        let bits = Some(self.peek(address, count.div_ceil(8))).filter(|bits| bits.len() == count.div_ceil(8))?;
        let members: Vec<_> =
            (0..count).filter(|fd| bits[fd / 8] >> (fd % 8) & 1 == 1).map(|fd| fd.to_string()).collect();
        Some(format!("[{}]", members.join(" ")))
    }

    pub(super) fn epoll_event(&self, address: u64) -> Option<String> {
        let data = FileAbi::of(self.arch).epoll_data_offset;
        let mut fields = self.decode(address, data + 8)?;
        let events = flags(fields.u32().into(), EVENTS).replace("POLL", "EPOLL");
        let (low, high) = (fields.seek(data).u32(), fields.u32());
        Some(format!("{{events={events}, data={}}}", hex(u64::from(high) << 32 | u64::from(low))))
    }

    pub(super) fn epoll_events(&self, address: u64, count: u64) -> Option<String> {
        let size = FileAbi::of(self.arch).epoll_data_offset as u64 + 8;
        Some(list((0..count).map_while(|index| self.epoll_event(address.checked_add(size * index)?))))
    }

    /// A `msghdr`, of whose data `total` bytes count.
    pub(super) fn message(&self, address: u64, total: u64) -> Option<String> {
        let mut fields = self.decode(address, 6 * self.arch.word_size())?;
        let [name, name_size, vectors, count, _, control_size] = std::array::from_fn(|_| fields.word());
        let name =
            if name == 0 { "NULL".to_owned() } else { self.socket_address(name, name_size).unwrap_or(hex(name)) };
        let vectors = self.vectors(vectors, count, total).unwrap_or(hex(vectors));
        Some(format!("{{msg_name={name}, msg_iov={vectors}, msg_iovlen={count}, msg_controllen={control_size}}}"))
    }

    pub(super) fn clone_arguments(&self, address: u64, names: Names) -> Option<String> {
        let mut fields = self.decode(address, 64)?;
        let [bits, _, _, _, exit_signal, stack, size, tls] = std::array::from_fn(|_| fields.u64());
        let (bits, exit_signal) = (flags(bits, names), signal(exit_signal as i32));
        let [stack, size, tls] = [stack, size, tls].map(hex);
        Some(format!("{{flags={bits}, exit_signal={exit_signal}, stack={stack}, stack_size={size}, tls={tls}}}"))
    }

    pub(super) fn system_name(&self, address: u64) -> Option<String> {
        const FIELD: usize = 65;
        let (system, node) = (self.string(address, FIELD)?, self.string(address.checked_add(FIELD as u64)?, FIELD)?);
        Some(format!("{{sysname={system}, nodename={node}, ...}}"))
    }

    pub(super) fn timespec(&self, address: u64) -> Option<String> {
        let size = self.sysno.time_size(self.arch);
        let (seconds, nanoseconds) = self.decode(address, 2 * size)?.timespec(size);
        Some(format!("{{tv_sec={seconds}, tv_nsec={nanoseconds}}}"))
    }

    pub(super) fn limit(&self, address: u64) -> Option<String> {
        let size = ResourceLimits::field_size(self.sysno, self.arch.word_size());
        let show =
            |limit| if limit == ResourceLimits::INFINITY { "RLIM_INFINITY".to_owned() } else { format!("{limit}") };
        let [soft, hard] = ResourceLimits::decode(&mut self.decode(address, 2 * size)?, size).map(show);
        Some(format!("{{rlim_cur={soft}, rlim_max={hard}}}"))
    }

    pub(super) fn signal_set(&self, address: u64) -> Option<String> {
        Some(signal_set(SignalSet(self.decode(address, 8)?.u64())))
    }

    pub(super) fn signal_action(&self, address: u64) -> Option<String> {
        let action = decode_action(self.arch, &mut self.decode(address, Action::size(self.arch))?);
        let handler = match action.handler {
            Action::DEFAULT => "SIG_DFL".to_owned(),
            Action::IGNORE => "SIG_IGN".to_owned(),
            address => hex(address),
        };
        let flags: Vec<_> = action.flags.iter_names().map(|(name, _)| format!("SA_{name}")).collect();
        let flags = if flags.is_empty() { "0".to_owned() } else { flags.join("|") };
        Some(format!("{{sa_handler={handler}, sa_mask={}, sa_flags={flags}}}", signal_set(action.mask)))
    }

    pub(super) fn poll_fds(&self, address: u64, count: u64) -> Option<String> {
        self.array(address, count, 8, |fields| {
            let (fd, events, found) = (fields.i32(), flags(fields.u16().into(), EVENTS), fields.u16());
            match self.filled {
                Some(_) if found != 0 => {
                    format!("{{fd={fd}, events={events}, revents={}}}", flags(found.into(), EVENTS))
                }
                _ => format!("{{fd={fd}, events={events}}}"),
            }
        })
    }

    pub(super) fn socket_address(&self, address: u64, size: u64) -> Option<String> {
        let bytes = self.peek(address, (size as u32).min(128) as usize);
        let (family, rest) = bytes.split_first_chunk()?;
        let port = || rest.first_chunk().map(|port| u16::from_be_bytes(*port));
        Some(match u16::from_le_bytes(*family) {
            1 => match rest {
                [0, name @ ..] => format!("{{AF_UNIX, @{}}}", quote(name, false)),
                _ => format!("{{AF_UNIX, {}}}", quote(rest.split(|&byte| byte == 0).next()?, false)),
            },
            2 => format!("{{AF_INET, {}:{}}}", Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?), port()?),
            10 => format!("{{AF_INET6, [{}]:{}}}", Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?), port()?),
            family => format!("{{sa_family={family}, ...}}"),
        })
    }

    pub(super) fn stat(&self, address: u64) -> Option<String> {
        let abi = FileAbi::of(self.arch);
        let layout =
            if matches!(self.sysno, Sysno::stat | Sysno::lstat | Sysno::fstat) { &abi.stat } else { &abi.stat64 };
        let mut fields = self.decode(address, layout.size.end)?;
        let mode = fields.seek(layout.mode).u16().into();
        let size = if layout.size.len() == 8 {
            fields.seek(layout.size.start).u64()
        } else {
            fields.seek(layout.size.start).word()
        };
        Some(format!("{{st_mode={}, st_size={size}, ...}}", file_mode(mode)))
    }

    pub(super) fn statx(&self, address: u64) -> Option<String> {
        let mut fields = self.decode(address, 48)?;
        Some(format!(
            "{{stx_mode={}, stx_size={}, ...}}",
            file_mode(fields.seek(28).u16().into()),
            fields.seek(40).u64()
        ))
    }
}

fn file_mode(mode: u32) -> String {
    const TYPES: Names = &[
        (1, "S_IFIFO"),
        (2, "S_IFCHR"),
        (4, "S_IFDIR"),
        (6, "S_IFBLK"),
        (8, "S_IFREG"),
        (10, "S_IFLNK"),
        (12, "S_IFSOCK"),
    ];
    format!("{}|0{:02o}", name_of((mode >> 12).into(), TYPES), mode & 0o7777)
}

pub(super) fn signal(number: i32) -> String {
    Signal::new(number).map_or_else(|| number.to_string(), |signal| signal.to_string())
}

/// A set that holds most signals is shown by what it lacks.
fn signal_set(set: SignalSet) -> String {
    let (prefix, shown) = if set.0.count_ones() > 32 { ("~", SignalSet::ALL - set) } else { ("", set) };
    let names: Vec<_> = shown.iter().map(|signal| signal.to_string().split_off("SIG".len())).collect();
    format!("{prefix}[{}]", names.join(" "))
}

pub(super) fn wait_status(status: u32) -> String {
    match (status & 0x7f, status >> 8 & 0xff) {
        _ if status == 0xffff => "[{WIFCONTINUED(s)}]".to_owned(),
        (0, code) => format!("[{{WIFEXITED(s) && WEXITSTATUS(s) == {code}}}]"),
        (0x7f, number) => format!("[{{WIFSTOPPED(s) && WSTOPSIG(s) == {}}}]", signal(number as i32)),
        (number, _) => format!("[{{WIFSIGNALED(s) && WTERMSIG(s) == {}}}]", signal(number as i32)),
    }
}

pub(super) fn open_flags(arch: Arch, value: u64) -> String {
    const MODES: Names = &[(0, "O_RDONLY"), (1, "O_WRONLY"), (2, "O_RDWR")];
    #[rustfmt::skip]
    const NAMES: Names = &[
        (0o100, "O_CREAT"), (0o200, "O_EXCL"), (0o400, "O_NOCTTY"), (0o1000, "O_TRUNC"), (0o2000, "O_APPEND"),
        (0o4000, "O_NONBLOCK"), (0o401_0000, "O_SYNC"), (0o1_0000, "O_DSYNC"), (0o4_0000, "O_DIRECT"),
        (0o10_0000, "O_LARGEFILE"), (0o40_0000, "O_NOFOLLOW"), (0o100_0000, "O_NOATIME"), (0o200_0000, "O_CLOEXEC"),
        (0o1000_0000, "O_PATH"), (0o2020_0000, "O_TMPFILE"), (0o20_0000, "O_DIRECTORY"),
    ];
    // The names are for the values that `OpenFlags` has. Bits that it lacks are shown as they are.
    let unknown = value & !u64::from(OpenFlags::all().bits());
    let known = FileAbi::of(arch).decode_flags(value as u32).bits();
    enum_and_flags(u64::from(known) | unknown, 3, MODES, NAMES)
}
