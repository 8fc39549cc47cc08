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
    sched_setaffinity(Int, Size, Pointer) => set_affinity, "kept, without effect";
    sched_getscheduler(Int) => |call| Ok(checked_policy(call)?.class as u64);
    sched_setscheduler(Int, Enum(CLASSES), Pointer) => set_scheduler, "kept, without effect; real time is denied";
    sched_getparam(Int, Pointer) => get_parameter;
    sched_setparam(Int, Pointer) => set_parameter;
    sched_getattr(Int, Pointer, Int, Hex) => get_attributes;
    sched_setattr(Int, Pointer, Hex) => set_attributes;
    sched_get_priority_min(Enum(CLASSES)) => |call| Ok(is_real_time(call.int(0))?.into());
    sched_get_priority_max(Enum(CLASSES)) => |call| Ok(u64::from(is_real_time(call.int(0))?) * MAX_PRIORITY);
    sched_rr_get_interval(Int, OutTimespec) => get_interval;
    sched_rr_get_interval_time64(Int, OutTimespec) => get_interval;
    getpriority(Int, Int) => get_priority;
    setpriority(Int, Int, Int) => set_priority, "kept, without effect";
    getcpu(Pointer, Pointer) => getcpu, "the first processor of the thread's affinity";
    membarrier(Int, Hex, Int) => membarrier;
    rseq(Pointer, Size, Hex, Hex) => crate::system::absent, "fails with ENOSYS, which C libraries expect";
};

named_bits! { CLASSES: i32; SCHED_OTHER = 0, SCHED_FIFO = 1, SCHED_RR = 2, SCHED_BATCH = 3, SCHED_IDLE = 5, }

/// Of `struct sched_attr`.
const ATTRIBUTES_SIZE: u32 = 48;
const MAX_PRIORITY: u64 = 99;
const ALL_PROCESSORS: u64 = (1 << PROCESSORS) - 1;

#[derive(Clone, Copy)]
pub(crate) struct Policy {
    class: i32,
    pub nice: i32,
    pub affinity: u64,
}

impl Default for Policy {
    fn default() -> Self {
        Self { class: SCHED_OTHER, nice: 0, affinity: ALL_PROCESSORS }
    }
}

/// Of the thread that the first argument names. Processes outside the sandbox have the default.
fn read_policy(call: &Call<'_>) -> Result<Policy, Errno> {
    if is_outside(Pid(call.uint(0))) {
        return Ok(Policy::default());
    }
    Ok(call.kernel.threads[call.thread_argument(0)?].policy)
}

/// As [`read_policy`], for the syscalls that take a negative id for a mistake.
fn checked_policy(call: &Call<'_>) -> Result<Policy, Errno> {
    require(call.int(0) >= 0, Errno::EINVAL).and_then(|()| read_policy(call))
}

fn policy_mut<'c>(call: &'c mut Call<'_>) -> Result<&'c mut Policy, Errno> {
    require(!is_outside(Pid(call.uint(0))), Errno::EPERM)?;
    let thread = call.thread_argument(0)?;
    Ok(&mut call.kernel.threads[thread].policy)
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
    let policy = policy_mut(call)?;
    require(affinity != 0, Errno::EINVAL)?;
    policy.affinity = affinity;
    Ok(0)
}

fn set_scheduler(call: &mut Call<'_>) -> SysResult {
    const RESET_ON_FORK: i32 = 0x4000_0000;
    set_class(call, call.int(1) & !RESET_ON_FORK, call.args[2])
}

fn set_parameter(call: &mut Call<'_>) -> SysResult {
    let class = checked_policy(call)?.class;
    set_class(call, class, call.args[1])
}

fn set_class(call: &mut Call<'_>, class: i32, parameter: u64) -> SysResult {
    require(parameter != 0, Errno::EINVAL)?;
    let priority = call.read_u32(parameter)?;
    checked_policy(call)?;
    check_class(class, priority)?;
    policy_mut(call)?.class = class;
    Ok(0)
}

fn check_class(class: i32, priority: u32) -> Result<(), Errno> {
    require(u64::from(priority) <= MAX_PRIORITY && is_real_time(class)? == (priority != 0), Errno::EINVAL)?;
    require(priority == 0, Errno::EPERM)
}

fn set_attributes(call: &mut Call<'_>) -> SysResult {
    require(call.args[1] != 0 && call.uint(2) == 0, Errno::EINVAL)?;
    let mut fields = call.decode(call.args[1], ATTRIBUTES_SIZE as usize)?;
    let (class, _flags, nice, priority) =
        (fields.seek(4).i32(), fields.u64(), fields.i32().clamp(-20, 19), fields.u32());
    let old = checked_policy(call)?;
    check_class(class, priority)?;
    require(nice >= old.nice, Errno::EPERM)?;
    *policy_mut(call)? = Policy { class, nice, ..old };
    Ok(0)
}

fn get_parameter(call: &mut Call<'_>) -> SysResult {
    require(call.args[1] != 0, Errno::EINVAL)?;
    checked_policy(call)?;
    call.write_u32(call.args[1], 0)?;
    Ok(0)
}

fn get_attributes(call: &mut Call<'_>) -> SysResult {
    require(call.args[1] != 0 && (ATTRIBUTES_SIZE..=4096).contains(&call.uint(2)) && call.uint(3) == 0, Errno::EINVAL)?;
    let Policy { class, nice, .. } = checked_policy(call)?;
    call.encode(call.args[1], |fields| {
        fields.u32(ATTRIBUTES_SIZE).i32(class).u64(0).i32(nice).pad_to(ATTRIBUTES_SIZE as usize)
    })?;
    Ok(0)
}

fn get_interval(call: &mut Call<'_>) -> SysResult {
    checked_policy(call)?;
    call.write_timespec(call.args[1], crate::time::TICK)?;
    Ok(0)
}

/// Those that `getpriority` and `setpriority` mean: at least one.
fn chosen_threads(call: &Call<'_>) -> Result<Vec<ThreadId>, Errno> {
    let (kernel, who) = (&*call.kernel, call.uint(1));
    let group = if who == 0 { call.process().group } else { Pid(who) };
    let threads: Vec<_> = match call.int(0) {
        0 => vec![call.thread_argument(1)?],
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
    for thread in chosen_threads(call)? {
        let policy = &mut call.kernel.threads[thread].policy;
        require(nice >= policy.nice, Errno::EACCES)?;
        policy.nice = nice;
    }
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

/// One thread runs at a time, so memory is always in order.
fn membarrier(call: &mut Call<'_>) -> SysResult {
    /// The global and private barriers, the one that also synchronises cores, and their registrations.
    const COMMANDS: u32 = 0x7f;
    const SYNC_CORE: u32 = 0x20;
    let command = call.uint(0);
    require(call.uint(1) == 0 && command & !COMMANDS == 0 && command.count_ones() <= 1, Errno::EINVAL)?;
    // There it runs `fence.i` on every hart. Arm's caches still need their own flush.
    if command == SYNC_CORE && call.arch == trapbox_machine::Arch::Riscv64 {
        call.kernel.memory.flush_all();
    }
    Ok(if command == 0 { COMMANDS.into() } else { 0 })
}
