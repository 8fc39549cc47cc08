//! The limits that a guest sets for itself, and its account of what it has used.

use std::rc::Rc;

use crate::{
    Errno, Limits, Pid,
    abi::Decoder,
    errno::require,
    syscall::{Call, Names, Subject, SysResult, Sysno, syscalls},
    time::TICK,
};

#[rustfmt::skip]
const NAMES: Names = &[
    (0, "RLIMIT_CPU"), (1, "RLIMIT_FSIZE"), (2, "RLIMIT_DATA"), (3, "RLIMIT_STACK"), (4, "RLIMIT_CORE"),
    (5, "RLIMIT_RSS"), (6, "RLIMIT_NPROC"), (7, "RLIMIT_NOFILE"), (8, "RLIMIT_MEMLOCK"), (9, "RLIMIT_AS"),
    (10, "RLIMIT_LOCKS"), (11, "RLIMIT_SIGPENDING"), (12, "RLIMIT_MSGQUEUE"), (13, "RLIMIT_NICE"),
    (14, "RLIMIT_RTPRIO"), (15, "RLIMIT_RTTIME"),
];

pub(crate) const SYSCALLS: Subject = syscalls! { "Resources";
    getrlimit(Enum(NAMES), OutLimit) => getrlimit;
    ugetrlimit(Enum(NAMES), OutLimit) => getrlimit;
    setrlimit(Enum(NAMES), InLimit) => setrlimit;
    prlimit64(Int, Enum(NAMES), InLimit, OutLimit) => prlimit;
    getrusage(Int, Pointer) => getrusage, "all time is user time; the peak size is the whole sandbox's";
    times(Pointer) => times;
};

/// The resources whose limits have an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Cpu = 0,
    Fsize = 1,
    Data = 2,
    Stack = 3,
    Nproc = 6,
    Nofile = 7,
    Memlock = 8,
    As = 9,
    Sigpending = 11,
    Msgqueue = 12,
}

/// The soft and the hard limit of each resource.
#[derive(Clone)]
pub(crate) struct ResourceLimits(Rc<[[u64; 2]; NAMES.len()]>);

impl ResourceLimits {
    pub const INFINITY: u64 = u64::MAX;
    pub const DEFAULT_STACK: u64 = 8 << 20;

    pub(super) fn new(limits: Limits) -> Self {
        const CORE: usize = 4;
        const NICE_AND_REAL_TIME_PRIORITY: std::ops::Range<usize> = 13..15;
        let mut table = [[Self::INFINITY; 2]; NAMES.len()];
        table[Resource::Stack as usize][0] = Self::DEFAULT_STACK;
        table[Resource::Nproc as usize] = [limits.processes; 2];
        table[Resource::Nofile as usize] = [limits.descriptors; 2];
        table[Resource::Memlock as usize] = [8 << 20; 2];
        table[Resource::Sigpending as usize] = [32_768; 2];
        table[Resource::Msgqueue as usize] = [819_200; 2];
        table[CORE][0] = 0;
        table[NICE_AND_REAL_TIME_PRIORITY].fill([0; 2]);
        Self(Rc::new(table))
    }

    pub fn soft(&self, resource: Resource) -> u64 {
        self.0[resource as usize][0]
    }

    pub fn hard(&self, resource: Resource) -> u64 {
        self.0[resource as usize][1]
    }

    /// The soft and the hard limit of each resource, by its number.
    pub fn all(&self) -> &[[u64; 2]] {
        &*self.0
    }

    /// The size of each field of this syscall's `struct rlimit`.
    pub fn field_size(sysno: Sysno, word_size: usize) -> usize {
        if sysno == Sysno::prlimit64 { 8 } else { word_size }
    }

    pub fn decode(fields: &mut Decoder, size: usize) -> [u64; 2] {
        [(); 2].map(|()| {
            Some(fields.number(size)).filter(|&it| it != u64::MAX >> (64 - 8 * size)).unwrap_or(Self::INFINITY)
        })
    }
}

impl Call<'_> {
    /// The caller's soft limit.
    pub fn limit(&self, resource: Resource) -> u64 {
        self.process().limits.soft(resource)
    }

    /// Fills a `struct rusage`.
    pub(super) fn write_usage(&mut self, address: u64, cpu_time: u64) -> Result<(), Errno> {
        let kilobytes = self.kernel.memory.peak() / 1024;
        self.encode(address, |fields| fields.timeval(cpu_time).timeval(0).word(kilobytes).words([0; 13]))
    }
}

fn field_size(call: &Call<'_>) -> usize {
    ResourceLimits::field_size(call.sysno, call.arch.word_size())
}

fn read_limit(call: &mut Call<'_>, address: u64) -> Result<[u64; 2], Errno> {
    let size = field_size(call);
    Ok(ResourceLimits::decode(&mut call.decode(address, 2 * size)?, size))
}

fn write_limit(call: &mut Call<'_>, address: u64, limit: [u64; 2]) -> SysResult {
    let size = field_size(call);
    let [soft, hard] = limit.map(|limit| limit.min(u64::MAX >> (64 - 8 * size)));
    call.encode(address, |fields| fields.number(size, soft).number(size, hard))?;
    Ok(0)
}

fn getrlimit(call: &mut Call<'_>) -> SysResult {
    let limit = exchange(call, call.pid, call.uint(0), None)?;
    write_limit(call, call.args[1], limit)
}

fn setrlimit(call: &mut Call<'_>) -> SysResult {
    let new = read_limit(call, call.args[1])?;
    exchange(call, call.pid, call.uint(0), Some(new))?;
    Ok(0)
}

fn prlimit(call: &mut Call<'_>) -> SysResult {
    let [_, _, new, old, ..] = call.args;
    let new = (new != 0).then(|| read_limit(call, new)).transpose()?;
    let previous = exchange(call, call.process_argument(0)?, call.uint(1), new)?;
    if old == 0 { Ok(0) } else { write_limit(call, old, previous) }
}

/// Returns the limit as it was.
fn exchange(call: &mut Call<'_>, pid: Pid, resource: u32, new: Option<[u64; 2]>) -> Result<[u64; 2], Errno> {
    let (kernel, resource) = (&mut *call.kernel, resource as usize);
    let previous = *kernel.processes[pid].limits.0.get(resource).ok_or(Errno::EINVAL)?;
    if let Some([soft, hard]) = new {
        require(soft <= hard, Errno::EINVAL)?;
        require(hard <= previous[1], Errno::EPERM)?;
        Rc::make_mut(&mut kernel.processes[pid].limits.0)[resource] = [soft, hard];
        if resource == Resource::Cpu as usize && !kernel.has_ended(pid) {
            kernel.apply_cpu_limit(pid);
        } else if resource == Resource::Stack as usize && !kernel.has_ended(pid) {
            kernel.limit_stack(kernel.processes[pid].space, soft);
        }
    }
    Ok(previous)
}

fn getrusage(call: &mut Call<'_>) -> SysResult {
    let cpu_time = match call.int(0) {
        0 => call.kernel.process_cpu_time(call.pid),
        1 => call.kernel.thread_cpu_time(call.thread),
        -1 => call.process().children_cpu_time,
        _ => return Err(Errno::EINVAL.into()),
    };
    call.write_usage(call.args[1], cpu_time)?;
    Ok(0)
}

fn times(call: &mut Call<'_>) -> SysResult {
    if call.args[0] != 0 {
        let (own, children) = (call.kernel.process_cpu_time(call.pid), call.process().children_cpu_time);
        call.encode(call.args[0], |fields| fields.words([own / TICK, 0, children / TICK, 0]))?;
    }
    Ok(call.kernel.now / TICK)
}
