//! Syscalls in words, as strace shows them.

use trapbox_machine::{Arch, SpaceId};

use super::{Arg, Names, Sysno, call::wide_argument, untagged};
use crate::{
    Errno, Kernel, Syscall, ThreadId,
    abi::Decoder,
    process::Thread,
    wait::{FutexKey, WaitKey},
};

mod structures;

/// How much is shown of data, of a path, and of an array.
const MAX_BYTES: usize = 32;
const MAX_PATH: usize = 4096;
const MAX_ITEMS: usize = 32;

impl Kernel {
    /// Such as `openat(AT_FDCWD, "a", O_RDONLY) = -1 ENOENT`. Without a result it ends at the parenthesis.
    ///
    /// Pointers are followed in the thread's memory as it is now, so a syscall that never returns is best described
    /// before it is made: see [`Self::requested_syscall`].
    pub fn describe_syscall(&self, thread: ThreadId, call: &Syscall, result: Option<i64>) -> String {
        let sysno = Sysno::from_number(self.arch, call.number);
        let name = call.name.map_or_else(|| format!("syscall_{}", call.number), str::to_owned);
        let row = sysno.and_then(Sysno::row);
        let arguments = match row {
            Some(row) => {
                let space = self.threads.get(thread).map(|thread| thread.space);
                let filled = result.and_then(|result| u64::try_from(result).ok());
                Tracee { kernel: self, arch: self.arch, space, sysno: row.sysno, filled }
                    .arguments(row.arguments, &call.args)
            }
            None => call.args.iter().map(|&value| hex(value)).collect(),
        };
        let outcome = match (result, result.and_then(Errno::from_result), row.map(|row| row.result)) {
            (None, ..) => String::new(),
            (_, Some(errno), _) => format!(" = -1 {errno}"),
            (Some(value), _, Some(Arg::Pointer | Arg::Hex)) => format!(" = {}", hex(value as u64)),
            (Some(value), _, Some(Arg::Octal)) => format!(" = 0{value:02o}"),
            (Some(value), ..) => format!(" = {value}"),
        };
        format!("{name}({}){outcome}", arguments.join(", "))
    }

    /// Completes "waiting for ...".
    pub(crate) fn describe_wait(&self, thread: &Thread) -> String {
        let Some(blocked) = &thread.blocked else { return String::new() };
        let [WaitKey::Futex(key)] = blocked.wait.keys[..] else {
            return format!("{}, in {}", blocked.wait.what, blocked.call.name.unwrap_or("a syscall"));
        };
        let address = if let FutexKey::Private(_, address) = key { address } else { blocked.call.args[0] };
        let siblings = || self.processes[thread.pid].threads.iter().map(|&id| &self.threads[id]);
        if let Some(joined) = siblings().find(|other| other.clear_on_exit == address && other.id != thread.id) {
            return format!("thread {} to exit", joined.id);
        }
        match self.mutex_owner(thread.space, address) {
            Some(owner) if owner == thread.id => format!("a mutex at {address:#x}, which it holds itself"),
            Some(owner) => format!("a mutex at {address:#x}, which thread {owner} holds"),
            None => format!("a futex at {address:#x}"),
        }
    }

    /// Where the futex word looks like the start of a contended `pthread_mutex_t` of glibc's, whose third field names
    /// a live thread.
    fn mutex_owner(&self, space: SpaceId, address: u64) -> Option<ThreadId> {
        const CONTENDED: u32 = 2;
        const OWNER_BITS: u32 = (1 << 30) - 1;
        let field = |offset: u64| Some(self.memory.peek_number(space, address.checked_add(offset)?, 4)? as u32);
        let (lock, owner) = (field(0)?, ThreadId(field(8)?));
        ((lock == CONTENDED || lock & OWNER_BITS == owner.0) && self.threads.contains(owner)).then_some(owner)
    }
}

struct Tracee<'k> {
    kernel: &'k Kernel,
    arch: Arch,
    /// `None` once the thread is gone.
    space: Option<SpaceId>,
    sysno: Sysno,
    /// The result, if the syscall succeeded and so has filled its buffers.
    filled: Option<u64>,
}

impl Tracee<'_> {
    fn arguments(&self, kinds: &[Arg], registers: &[u64; 6]) -> Vec<String> {
        let mut index = 0;
        let register = |index: usize| registers.get(index).copied().unwrap_or(0);
        let show = |kind: &Arg| {
            let (value, next) = match kind {
                Arg::Offset => wide_argument(self.arch, registers, index),
                _ => (register(index) as i64, index + 1),
            };
            index = next;
            self.argument(*kind, value as u64, register(next))
        };
        kinds.iter().map(show).collect()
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
            _ if self.filled.is_none() => None,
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
            self.space.map_or(0, |space| self.kernel.memory.peek(space, untagged(self.arch, address), &mut bytes));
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
