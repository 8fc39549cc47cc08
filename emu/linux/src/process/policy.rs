//! What a guest can ask of the scheduler. Policies, priorities and affinities are kept and read back, but only the
//! seed decides who runs.

use super::is_outside;
use crate::{
    Errno, PROCESSORS, Pid, ThreadId,
    errno::require,
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Scheduling";
    sched_yield() => sched_yield;
    sched_getaffinity(Int, Size, Pointer) => get_affinity;
    sched_setaffinity(Int, Size, Pointer) => set_affinity, "kept; only `fence.i` depends on it";
    sched_getscheduler(Int) => get_scheduler;
    sched_setscheduler(Int, Enum(CLASSES), Pointer) => set_scheduler, "kept, without effect; real time is denied";
    sched_getparam(Int, Pointer) => get_parameter;
    sched_setparam(Int, Pointer) => set_parameter;
    sched_getattr(Int, Pointer, Int, Hex) => get_attributes;
    sched_setattr(Int, Pointer, Hex) => set_attributes;
    sched_get_priority_min(Enum(CLASSES)) => |call| Ok(is_real_time(call.int(0))?.into());
    sched_get_priority_max(Enum(CLASSES)) => |call| Ok(u64::from(is_real_time(call.int(0))?) * MAX_PRIORITY);
    sched_rr_get_interval(Int, OutTimespec) => get_interval;
    sched_rr_get_interval_time64(Int, OutTimespec) => get_interval;
    nice(Int) => nice;
    getpriority(Int, Int) => get_priority;
    setpriority(Int, Int, Int) => set_priority, "kept, without effect";
    getcpu(Pointer, Pointer) => getcpu, "the first processor of the thread's affinity";
    membarrier(Int, Hex, Int) => crate::vm::advice::membarrier;
    rseq(Pointer, Size, Hex, Hex) => crate::system::absent, "fails with ENOSYS, which C libraries expect";
};

named_bits! { CLASSES: i32;
    SCHED_OTHER = 0, SCHED_FIFO = 1, SCHED_RR = 2, SCHED_BATCH = 3, SCHED_IDLE = 5, SCHED_DEADLINE = 6,
}
const SCHED_RESET_ON_FORK: i32 = 0x4000_0000;

/// The first size of `struct sched_attr`, and the present one.
const MIN_ATTRIBUTES_SIZE: u32 = 48;
const ATTRIBUTES_SIZE: u32 = 56;
const MAX_PRIORITY: u64 = 99;
const ALL_PROCESSORS: u64 = (1 << PROCESSORS) - 1;

#[derive(Clone, Copy)]
pub(crate) struct Policy {
    class: i32,
    resets_on_fork: bool,
    pub nice: i32,
    pub affinity: u64,
    /// Whether the kernel flushes the instruction cache of each RISC-V hart that the thread moves to.
    pub flushes_at_migration: bool,
    /// Whether the thread has run `fence.i` while it was free to move without that.
    pub has_run_bare_fence_i: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            class: SCHED_OTHER,
            resets_on_fork: false,
            nice: 0,
            affinity: ALL_PROCESSORS,
            flushes_at_migration: false,
            has_run_bare_fence_i: false,
        }
    }
}

impl Policy {
    /// Nobody here has a privileged class or priority to lose.
    pub(super) fn inherited(self) -> Self {
        Self { resets_on_fork: false, has_run_bare_fence_i: false, ..self }
    }
}

/// Of the thread that the first argument names.
fn read_policy(call: &Call<'_>) -> Result<Policy, Errno> {
    Ok(call.thread_argument(0)?.map_or_else(Policy::default, |thread| call.kernel.threads[thread].policy))
}

/// As [`read_policy`], for the syscalls that take a negative id for a mistake.
fn checked_policy(call: &Call<'_>) -> Result<Policy, Errno> {
    require(call.int(0) >= 0, Errno::EINVAL).and_then(|()| read_policy(call))
}

/// An ordinary user may give up a share of the processor, and never take it back.
fn write_policy(call: &mut Call<'_>, new: Policy) -> SysResult {
    let old = read_policy(call)?;
    let leaves_idle = old.class == SCHED_IDLE && new.class != SCHED_IDLE;
    let is_modest = new.nice >= old.nice && !leaves_idle && (new.resets_on_fork || !old.resets_on_fork);
    require(is_modest && !is_outside(Pid(call.uint(0))), Errno::EPERM)?;
    if let Some(thread) = call.thread_argument(0)? {
        call.kernel.threads[thread].policy = new;
    }
    Ok(0)
}

fn is_real_time(class: i32) -> Result<bool, Errno> {
    require(CLASSES.iter().any(|&(known, _)| known == class as u64), Errno::EINVAL)?;
    Ok(matches!(class, SCHED_FIFO | SCHED_RR))
}

fn sched_yield(call: &mut Call<'_>) -> SysResult {
    call.kernel.yield_processor();
    Ok(0)
}

fn get_affinity(call: &mut Call<'_>) -> SysResult {
    let word_size = call.arch.word_size();
    require(call.uint(1) != 0 && (call.uint(1) as usize).is_multiple_of(word_size), Errno::EINVAL)?;
    let affinity = read_policy(call)?.affinity;
    call.write_word(call.args[2], affinity)?;
    Ok(word_size as u64)
}

fn set_affinity(call: &mut Call<'_>) -> SysResult {
    let affinity = call.read_number(call.args[2], call.uint(1).min(8) as usize)? & ALL_PROCESSORS;
    let old = read_policy(call)?;
    require(affinity != 0, Errno::EINVAL)?;
    write_policy(call, Policy { affinity, ..old })
}

fn get_scheduler(call: &mut Call<'_>) -> SysResult {
    let policy = checked_policy(call)?;
    Ok((policy.class | if policy.resets_on_fork { SCHED_RESET_ON_FORK } else { 0 }) as u64)
}

fn set_scheduler(call: &mut Call<'_>) -> SysResult {
    require(call.int(1) >= 0, Errno::EINVAL)?;
    let (priority, old) = (read_priority(call, call.args[2])?, read_policy(call)?);
    let (class, resets_on_fork) = (call.int(1) & !SCHED_RESET_ON_FORK, call.int(1) & SCHED_RESET_ON_FORK != 0);
    check_class(class, priority)?;
    write_policy(call, Policy { class, resets_on_fork, ..old })
}

fn set_parameter(call: &mut Call<'_>) -> SysResult {
    let (priority, old) = (read_priority(call, call.args[1])?, read_policy(call)?);
    check_class(old.class, priority)?;
    write_policy(call, old)
}

fn read_priority(call: &mut Call<'_>, address: u64) -> Result<u32, Errno> {
    require(address != 0 && call.int(0) >= 0, Errno::EINVAL)?;
    call.read_u32(address)
}

fn check_class(class: i32, priority: u32) -> Result<(), Errno> {
    require(u64::from(priority) <= MAX_PRIORITY && is_real_time(class)? == (priority != 0), Errno::EINVAL)?;
    require(class != SCHED_DEADLINE, Errno::EINVAL)?;
    require(priority == 0, Errno::EPERM)
}

fn set_attributes(call: &mut Call<'_>) -> SysResult {
    const RESET_ON_FORK: u64 = 1;
    const KNOWN_FLAGS: u64 = 0x7f;
    let address = call.args[1];
    require(address != 0 && call.int(0) >= 0 && call.uint(2) == 0, Errno::EINVAL)?;
    let size = Some(call.read_u32(address)?).filter(|&size| size != 0).unwrap_or(MIN_ATTRIBUTES_SIZE);
    if size < MIN_ATTRIBUTES_SIZE || u64::from(size) > call.kernel.page_size {
        call.write_u32(address, ATTRIBUTES_SIZE)?;
        return Err(Errno::E2BIG.into());
    }
    let mut fields = call.decode_extensible(address, size as usize, ATTRIBUTES_SIZE as usize)?;
    let (class, flags, nice, priority) =
        (fields.seek(4).i32(), fields.u64(), fields.i32().clamp(-20, 19), fields.u32());
    require(class >= 0, Errno::EINVAL)?;
    let old = read_policy(call)?;
    require(flags & !KNOWN_FLAGS == 0, Errno::EINVAL)?;
    // A whole request for a deadline is valid, and needs privilege.
    require(class != SCHED_DEADLINE || fields.u64() == 0, Errno::EPERM)?;
    check_class(class, priority)?;
    write_policy(call, Policy { class, nice, resets_on_fork: flags & RESET_ON_FORK != 0, ..old })
}

fn get_parameter(call: &mut Call<'_>) -> SysResult {
    require(call.args[1] != 0, Errno::EINVAL)?;
    checked_policy(call)?;
    call.write_u32(call.args[1], 0)?;
    Ok(0)
}

fn get_attributes(call: &mut Call<'_>) -> SysResult {
    let is_size_valid = call.uint(2) >= MIN_ATTRIBUTES_SIZE && u64::from(call.uint(2)) <= call.kernel.page_size;
    require(call.args[1] != 0 && is_size_valid && call.uint(3) == 0, Errno::EINVAL)?;
    let (policy, size) = (checked_policy(call)?, call.uint(2).min(ATTRIBUTES_SIZE));
    call.encode(call.args[1], |fields| {
        fields.u32(size).i32(policy.class).u64(policy.resets_on_fork.into()).i32(policy.nice).pad_to(size as usize)
    })?;
    Ok(0)
}

fn get_interval(call: &mut Call<'_>) -> SysResult {
    checked_policy(call)?;
    call.write_timespec(call.args[1], crate::time::TICK)?;
    Ok(0)
}

/// Those that `getpriority` and `setpriority` mean.
fn chosen_threads(call: &Call<'_>) -> Result<Vec<ThreadId>, Errno> {
    let (kernel, who) = (&*call.kernel, call.uint(1));
    let group = if who == 0 { call.process().group } else { Pid(who) };
    let threads: Vec<_> = match call.int(0) {
        0 => return Ok(call.thread_argument(1)?.into_iter().collect()),
        1 => kernel.group_members(group).flat_map(|pid| kernel.processes[pid].threads.iter().copied()).collect(),
        2 => kernel.threads.iter().filter(|_| matches!(who, 0 | crate::USER_ID)).map(|thread| thread.id).collect(),
        _ => return Err(Errno::EINVAL),
    };
    require(!threads.is_empty(), Errno::ESRCH).map(|()| threads)
}

fn get_priority(call: &mut Call<'_>) -> SysResult {
    let nice = chosen_threads(call)?.into_iter().map(|thread| call.kernel.threads[thread].policy.nice).min();
    Ok((20 - nice.unwrap_or(0)) as u64)
}

fn set_priority(call: &mut Call<'_>) -> SysResult {
    let nice = call.int(2).clamp(-20, 19);
    require(call.int(0) != 0 || !is_outside(Pid(call.uint(1))), Errno::EPERM)?;
    let threads = chosen_threads(call)?;
    require(nice >= 0, Errno::EACCES)?;
    for thread in threads {
        let policy = &mut call.kernel.threads[thread].policy;
        require(nice >= policy.nice, Errno::EACCES)?;
        policy.nice = nice;
    }
    Ok(0)
}

fn nice(call: &mut Call<'_>) -> SysResult {
    let change = call.int(0);
    require(change >= 0, Errno::EPERM)?;
    let policy = &mut call.kernel.threads[call.thread].policy;
    policy.nice = policy.nice.saturating_add(change).min(19);
    Ok(0)
}

fn getcpu(call: &mut Call<'_>) -> SysResult {
    let processor = call.kernel.threads[call.thread].policy.affinity.trailing_zeros();
    for (address, value) in [(call.args[0], processor), (call.args[1], 0)] {
        if address != 0 {
            call.write_u32(address, value)?;
        }
    }
    Ok(0)
}
