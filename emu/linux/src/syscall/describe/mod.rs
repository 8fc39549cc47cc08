//! Syscalls in words, as strace shows them.

use std::fmt;

use trapbox_machine::{Arch, SpaceId};

use super::{Arg, Names, Sysno, call::wide_argument};
use crate::{Errno, Kernel, Syscall, ThreadId, abi::Decoder};

mod structures;
mod waiting;

/// How much is shown of data, of a path, and of an array.
const MAX_BYTES: usize = 32;
const MAX_PATH: usize = 4096;
const MAX_ITEMS: usize = 32;

/// A syscall with its arguments as they were when it was made, since it may overwrite what it reads.
#[derive(Clone)]
pub struct Described {
    pub call: Syscall,
    arguments: Vec<Option<String>>,
}

/// Such as `openat(AT_FDCWD, "a", O_RDONLY)`.
impl fmt::Display for Described {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.call.name.map_or_else(|| format!("syscall_{:#x}", self.call.number), str::to_owned);
        write!(out, "{name}({})", self.arguments.iter().flatten().cloned().collect::<Vec<_>>().join(", "))
    }
}

impl Kernel {
    /// Pointers are followed in the thread's memory as it is now: see [`Self::requested_syscall`].
    pub fn describe_syscall(&self, thread: ThreadId, call: Syscall) -> Described {
        let arguments = match self.tracee(thread, &call, None) {
            Some(tracee) => tracee.arguments(),
            None => call.args.iter().map(|&value| Some(hex(value))).collect(),
        };
        Described { call, arguments }
    }

    /// The whole line, with the buffers that the syscall has just filled and its result.
    pub fn describe_result(&self, thread: ThreadId, mut described: Described, result: i64) -> String {
        let mut result_kind = None;
        if let Some(tracee) = self.tracee(thread, &described.call, u64::try_from(result).ok()) {
            let both = described.arguments.iter_mut().zip(tracee.arguments()).zip(tracee.kinds);
            both.filter(|(_, kind)| kind.is_filled()).for_each(|((before, after), _)| *before = after);
            result_kind = tracee.sysno.row().map(|row| row.result);
        }
        match (Errno::from_result(result), result_kind) {
            (Some(errno), _) => format!("{described} = -1 {errno} ({})", meaning(errno)),
            (_, Some(Arg::Pointer | Arg::Hex)) => format!("{described} = {}", hex(result as u64)),
            (_, Some(Arg::Octal)) => format!("{described} = 0{result:02o}"),
            _ => format!("{described} = {result}"),
        }
    }

    /// `None` for a syscall that isn't implemented.
    fn tracee(&self, thread: ThreadId, call: &Syscall, filled: Option<u64>) -> Option<Tracee<'_>> {
        let row = Sysno::from_number(self.arch, call.number)?.row()?;
        let space = self.threads.get(thread).map(|thread| thread.space);
        Some(Tracee {
            kernel: self,
            arch: self.arch,
            space,
            sysno: row.sysno,
            kinds: row.arguments,
            registers: call.args,
            filled,
        })
    }
}

struct Tracee<'k> {
    kernel: &'k Kernel,
    arch: Arch,
    /// `None` once the thread is gone.
    space: Option<SpaceId>,
    sysno: Sysno,
    kinds: &'static [Arg],
    registers: [u64; 6],
    /// The result, if the syscall succeeded and so has filled its buffers.
    filled: Option<u64>,
}

impl Tracee<'_> {
    /// One for each kind. `None` is one that means nothing in this call.
    fn arguments(&self) -> Vec<Option<String>> {
        let mut index = 0;
        let register = |index: usize| self.registers.get(index).copied().unwrap_or(0);
        let show = |&kind: &Arg| {
            let (value, next) = match kind {
                Arg::Offset => wide_argument(self.arch, &self.registers, index),
                _ => (register(index) as i64, index + 1),
            };
            let previous = register(std::mem::replace(&mut index, next).wrapping_sub(1));
            let kind = match kind {
                Arg::ByPrevious(choose) => choose(previous as u32)?,
                kind => kind,
            };
            Some(self.argument(kind, value as u64, register(next)))
        };
        self.kinds.iter().map(show).collect()
    }

    fn argument(&self, kind: Arg, value: u64, next: u64) -> String {
        let int = u64::from(value as u32);
        match kind {
            Arg::DirFd if value as i32 == crate::fs::AT_FDCWD => "AT_FDCWD".to_owned(),
            Arg::Int | Arg::Fd | Arg::DirFd => (value as i32).to_string(),
            Arg::Long => self.arch.signed(value).to_string(),
            Arg::Offset => (value as i64).to_string(),
            Arg::Size => value.to_string(),
            Arg::Hex => hex(value),
            Arg::Octal => format!("0{int:02o}"),
            Arg::Enum(names) => name_of(int, names),
            Arg::Ioctl(names) if names.iter().all(|(known, _)| *known != int) => hex(int),
            Arg::Ioctl(names) => name_of(int, names),
            Arg::Flags(names) => flags(int, names),
            Arg::EnumAndFlags(mask, names, bits) => enum_and_flags(int, mask, names, bits),
            Arg::OpenFlags => structures::open_flags(self.arch, int),
            Arg::Signal => structures::signal(value as i32),
            _ if value == 0 => "NULL".to_owned(),
            _ => self.pointee(kind, value, next).unwrap_or_else(|| hex(value)),
        }
    }

    /// `None` where there is nothing to show but the address.
    fn pointee(&self, kind: Arg, address: u64, next: u64) -> Option<String> {
        match kind {
            Arg::Str => self.string(address, MAX_PATH),
            Arg::Strings => self.strings(address),
            Arg::InBytes => self.data(address, next),
            Arg::OutBytes => self.data(address, self.filled?.min(next)),
            Arg::InVectors => self.vectors(address, next, u64::MAX),
            Arg::OutVectors => self.vectors(address, next, self.filled?),
            Arg::PollFds => self.poll_fds(address, next),
            Arg::SocketAddress => self.socket_address(address, next),
            Arg::InSignalSet => self.signal_set(address),
            Arg::InSignalAction => self.signal_action(address),
            Arg::InTimespec => self.timespec(address),
            Arg::InLimit => self.limit(address),
            Arg::InTimeval => self.timeval(address),
            Arg::InFdSet => self.fd_set(address, self.registers[0]),
            Arg::InEpollEvent => self.epoll_event(address),
            Arg::InMessage => self.message(address, u64::MAX),
            Arg::InClone(names) => self.clone_arguments(address, names),
            _ if self.filled.is_none() => None,
            Arg::OutStr => self.string(address, MAX_PATH),
            Arg::OutEpollEvents => self.epoll_events(address, self.filled?),
            Arg::OutMessage => self.message(address, self.filled?),
            Arg::OutSocketAddress => self.socket_address(address, self.decode(next, 4)?.u32().into()),
            Arg::OutSystemName => self.system_name(address),
            Arg::OutSignalSet => self.signal_set(address),
            Arg::OutSignalAction => self.signal_action(address),
            Arg::OutTimespec => self.timespec(address),
            Arg::OutLimit => self.limit(address),
            Arg::OutFdPair => self.decode(address, 8).map(|mut pair| format!("[{}, {}]", pair.i32(), pair.i32())),
            Arg::OutStat => self.stat(address),
            Arg::OutStatx => self.statx(address),
            Arg::OutWaitStatus if self.filled != Some(0) => {
                Some(structures::wait_status(self.decode(address, 4)?.u32()))
            }
            _ => None,
        }
    }

    /// As many of `length` bytes as can be read.
    fn peek(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let length =
            self.space.map_or(0, |space| self.kernel.memory.peek(space, self.arch.untagged(address), &mut bytes));
        bytes.truncate(length);
        bytes
    }

    fn decode(&self, address: u64, size: usize) -> Option<Decoder> {
        Some(self.peek(address, size)).filter(|bytes| bytes.len() == size).map(|bytes| Decoder::new(self.arch, bytes))
    }

    fn string(&self, address: u64, limit: usize) -> Option<String> {
        let bytes = self.peek(address, limit + 1);
        match bytes.iter().position(|&byte| byte == 0) {
            Some(end) => Some(quote(&bytes[..end], false)),
            None => (bytes.len() > limit).then(|| quote(&bytes[..limit], true)),
        }
    }

    fn data(&self, address: u64, length: u64) -> Option<String> {
        let shown = length.min(MAX_BYTES as u64) as usize;
        Some(self.peek(address, shown))
            .filter(|bytes| bytes.len() == shown)
            .map(|bytes| quote(&bytes, length > shown as u64))
    }

    fn strings(&self, address: u64) -> Option<String> {
        let word_size = self.arch.word_size();
        self.decode(address, word_size)?;
        let mut pointers = Decoder::new(self.arch, self.peek(address, (MAX_ITEMS + 1) * word_size));
        let pointers = std::iter::repeat_with(|| pointers.word()).take_while(|&pointer| pointer != 0);
        Some(list(pointers.map(|pointer| self.string(pointer, 4 * MAX_BYTES).unwrap_or_else(|| hex(pointer)))))
    }

    /// Shows the first of `count` structures of `size` bytes each.
    fn array(
        &self,
        address: u64,
        count: u64,
        size: usize,
        mut show: impl FnMut(&mut Decoder) -> String,
    ) -> Option<String> {
        let count = count.min(MAX_ITEMS as u64 + 1) as usize;
        let mut fields = self.decode(address, count * size)?;
        Some(list((0..count).map(|_| show(&mut fields))))
    }

    fn vectors(&self, address: u64, count: u64, mut total: u64) -> Option<String> {
        self.array(address, count, 2 * self.arch.word_size(), |fields| {
            let (base, length) = (fields.word(), fields.word());
            let used = length.min(total);
            total -= used;
            format!("{{iov_base={}, iov_len={length}}}", self.data(base, used).unwrap_or_else(|| hex(base)))
        })
    }
}

/// As the host's C library words it: Linux numbers its errors alike on every host that trapbox runs on.
fn meaning(errno: Errno) -> String {
    let text = std::io::Error::from_raw_os_error(errno.number().into()).to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

fn hex(value: u64) -> String {
    if value == 0 { "0".to_owned() } else { format!("{value:#x}") }
}

/// Only printable ASCII comes out.
fn quote(bytes: &[u8], is_cut: bool) -> String {
    let escape = |byte: &u8| if *byte == b'\'' { "'".to_owned() } else { byte.escape_ascii().to_string() };
    format!("\"{}\"{}", bytes.iter().map(escape).collect::<String>(), if is_cut { "..." } else { "" })
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.take(MAX_ITEMS + 1).collect();
    if let Some(extra) = items.get_mut(MAX_ITEMS) {
        *extra = "...".to_owned();
    }
    format!("[{}]", items.join(", "))
}

fn name_of(value: u64, names: Names) -> String {
    let name = names.iter().find(|(known, _)| *known as u32 == value as u32);
    name.map_or_else(|| (value as i32).to_string(), |(_, name)| (*name).to_owned())
}

fn flags(value: u64, names: Names) -> String {
    if value == 0 {
        return name_of(0, names);
    }
    let (mut parts, mut rest) = (Vec::new(), value);
    for &(bits, name) in names {
        if bits != 0 && rest & bits == bits {
            parts.push(name.to_owned());
            rest &= !bits;
        }
    }
    parts.extend((rest != 0).then(|| hex(rest)));
    parts.join("|")
}

fn enum_and_flags(value: u64, mask: u64, names: Names, bits: Names) -> String {
    match (name_of(value & mask, names), value & !mask) {
        (name, 0) => name,
        (name, rest) if name == "0" => flags(rest, bits),
        (name, rest) => format!("{name}|{}", flags(rest, bits)),
    }
}
