//! Reading clocks, and sleeping.

use super::Clock;
use crate::{
    Errno, Pid, ThreadId,
    abi::NANOSECONDS,
    errno::require,
    syscall::{Call, Names, Subject, SysResult, named_bits, syscalls},
    system::needs_privilege,
    wait::{OnSignal, Wait},
};

named_bits! { pub(super) CLOCKS: i32;
    CLOCK_REALTIME = 0, CLOCK_MONOTONIC = 1, CLOCK_PROCESS_CPUTIME_ID = 2, CLOCK_THREAD_CPUTIME_ID = 3,
    CLOCK_MONOTONIC_RAW = 4, CLOCK_REALTIME_COARSE = 5, CLOCK_MONOTONIC_COARSE = 6, CLOCK_BOOTTIME = 7,
    CLOCK_REALTIME_ALARM = 8, CLOCK_BOOTTIME_ALARM = 9, CLOCK_TAI = 11,
}
pub(super) const TIMER_ABSTIME: u64 = 1;
pub(super) const TIMER_FLAGS: Names = &[(TIMER_ABSTIME, "TIMER_ABSTIME")];

pub(crate) const SYSCALLS: Subject = syscalls! { "Time";
    clock_gettime(Enum(CLOCKS), OutTimespec) => clock_gettime;
    clock_gettime64(Enum(CLOCKS), OutTimespec) => clock_gettime;
    clock_getres(Enum(CLOCKS), OutTimespec) => clock_getres;
    clock_getres_time64(Enum(CLOCKS), OutTimespec) => clock_getres;
    gettimeofday(Pointer, Pointer) => gettimeofday;
    time(Pointer) => time;
    nanosleep(InTimespec, Pointer) => nanosleep;
    clock_nanosleep(Enum(CLOCKS), Flags(TIMER_FLAGS), InTimespec, Pointer) => clock_nanosleep;
    clock_nanosleep_time64(Enum(CLOCKS), Flags(TIMER_FLAGS), InTimespec, Pointer) => clock_nanosleep;
    clock_settime(Enum(CLOCKS), InTimespec) => clock_settime;
    clock_settime64(Enum(CLOCKS), InTimespec) => clock_settime;
    settimeofday(Pointer, Pointer) => needs_privilege;
};

impl Clock {
    /// The clocks that don't depend on who asks.
    pub fn from_id(id: i32) -> Result<Self, Errno> {
        match id {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM | CLOCK_TAI => Ok(Self::Realtime),
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE => Ok(Self::Monotonic),
            CLOCK_BOOTTIME | CLOCK_BOOTTIME_ALARM => Ok(Self::Monotonic),
            _ => Err(Errno::EINVAL),
        }
    }
}

/// The clock that the first argument names.
pub(super) fn clock_argument(call: &Call<'_>) -> Result<Clock, Errno> {
    // A negative id holds an inverted pid, a bit that tells a thread from a process, and which time is counted.
    const IS_THREAD: i32 = 4;
    const DEVICE: i32 = 3;
    let id = call.int(0);
    let owner = !(id >> 3) as u32;
    match id {
        CLOCK_PROCESS_CPUTIME_ID => Ok(Clock::Process(call.pid)),
        CLOCK_THREAD_CPUTIME_ID => Ok(Clock::Thread(call.thread)),
        0.. => Clock::from_id(id),
        _ if id & DEVICE == DEVICE => Err(Errno::EINVAL),
        _ if id & IS_THREAD != 0 => {
            let thread = if owner == 0 { call.thread } else { ThreadId(owner) };
            require(call.process().threads.contains(&thread), Errno::EINVAL).map(|()| Clock::Thread(thread))
        }
        _ => {
            let pid = if owner == 0 { call.pid } else { Pid(owner) };
            require(call.kernel.processes.contains(pid), Errno::EINVAL).map(|()| Clock::Process(pid))
        }
    }
}

/// Whether the caller may wait on the clock with this id.
pub(super) fn require_timers(id: i32) -> Result<(), Errno> {
    require(!matches!(id, CLOCK_MONOTONIC_RAW | CLOCK_REALTIME_COARSE | CLOCK_MONOTONIC_COARSE), Errno::EOPNOTSUPP)?;
    require(!matches!(id, CLOCK_REALTIME_ALARM | CLOCK_BOOTTIME_ALARM), Errno::EPERM)
}

fn clock_gettime(call: &mut Call<'_>) -> SysResult {
    let time = call.kernel.read_clock(clock_argument(call)?);
    call.write_timespec(call.args[1], time)?;
    Ok(0)
}

fn clock_getres(call: &mut Call<'_>) -> SysResult {
    clock_argument(call)?;
    if call.args[1] != 0 {
        call.write_timespec(call.args[1], 1)?;
    }
    Ok(0)
}

fn clock_settime(call: &mut Call<'_>) -> SysResult {
    // Only the real-time clock and named CPU-time clocks get as far as being refused.
    require(call.int(0) <= 0, Errno::EINVAL)?;
    call.read_timespec(call.args[1])?;
    clock_argument(call)?;
    needs_privilege(call)
}

fn gettimeofday(call: &mut Call<'_>) -> SysResult {
    let ([time, zone, ..], now) = (call.args, call.kernel.realtime());
    if time != 0 {
        call.encode(time, |fields| fields.timeval(now))?;
    }
    if zone != 0 {
        call.write_number(zone, 8, 0)?;
    }
    Ok(0)
}

fn time(call: &mut Call<'_>) -> SysResult {
    let seconds = call.kernel.realtime() / NANOSECONDS;
    if call.args[0] != 0 {
        call.write_word(call.args[0], seconds)?;
    }
    Ok(seconds)
}

fn nanosleep(call: &mut Call<'_>) -> SysResult {
    sleep(call, Clock::Monotonic, false, [call.args[0], call.args[1]])
}

fn clock_nanosleep(call: &mut Call<'_>) -> SysResult {
    let [_, flags, time, remaining, ..] = call.args;
    let clock = clock_argument(call)?;
    require(call.int(0) != CLOCK_THREAD_CPUTIME_ID, Errno::EOPNOTSUPP)?;
    require(clock != Clock::Thread(call.thread), Errno::EINVAL)?;
    require_timers(call.int(0))?;
    sleep(call, clock, flags & TIMER_ABSTIME != 0, [time, remaining])
}

/// `time` and `remaining` are the addresses of two `timespec`s.
fn sleep(call: &mut Call<'_>, clock: Clock, is_absolute: bool, [time, remaining]: [u64; 2]) -> SysResult {
    let (base, _) = clock.base();
    let now = call.kernel.read_clock(base);
    if !call.attempt.is_retry {
        let time = call.read_timespec(time)?;
        call.attempt.progress = if is_absolute { clock.deadline(time) } else { now.saturating_add(time) };
    }
    let deadline = call.attempt.progress;
    if deadline <= now {
        // Loops that sleep for no time mean to let others run.
        if !call.attempt.is_retry {
            call.kernel.yield_processor();
        }
        return Ok(0);
    }
    if remaining != 0 && !is_absolute && call.is_interrupted() {
        call.write_timespec(remaining, deadline - now)?;
    }
    Err(Wait { clock: base, ..Wait::new("its sleep to end").until(Some(deadline)).on_signal(OnSignal::Fail) }.into())
}
