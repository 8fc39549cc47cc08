//! Reading clocks, and sleeping.

use super::Clock;
use crate::{
    Errno, Pid, ThreadId,
    abi::NANOSECONDS,
    errno::require,
    syscall::{Call, Names, Subject, SysResult, syscalls},
    system::needs_privilege,
    wait::{OnSignal, Wait},
};

#[rustfmt::skip]
pub(super) const CLOCKS: Names = &[
    (0, "CLOCK_REALTIME"), (1, "CLOCK_MONOTONIC"), (2, "CLOCK_PROCESS_CPUTIME_ID"), (3, "CLOCK_THREAD_CPUTIME_ID"),
    (4, "CLOCK_MONOTONIC_RAW"), (5, "CLOCK_REALTIME_COARSE"), (6, "CLOCK_MONOTONIC_COARSE"), (7, "CLOCK_BOOTTIME"),
    (8, "CLOCK_REALTIME_ALARM"), (9, "CLOCK_BOOTTIME_ALARM"), (11, "CLOCK_TAI"),
];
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
    clock_nanosleep(Enum(CLOCKS), Flags(TIMER_FLAGS), InTimespec, Pointer) => clock_nanosleep, "not on CPU-time clocks";
    clock_nanosleep_time64(Enum(CLOCKS), Flags(TIMER_FLAGS), InTimespec, Pointer) => clock_nanosleep;
    clock_settime(Enum(CLOCKS), InTimespec) => needs_privilege;
    clock_settime64(Enum(CLOCKS), InTimespec) => needs_privilege;
    settimeofday(Pointer, Pointer) => needs_privilege;
};

/// The clock that the first argument names.
pub(super) fn clock_argument(call: &Call<'_>) -> Result<Clock, Errno> {
    // A negative id holds an inverted pid, a bit that tells a thread from a process, and which time is counted.
    const IS_THREAD: i32 = 4;
    const DEVICE: i32 = 3;
    let id = call.int(0);
    let owner = !(id >> 3) as u32;
    match id {
        2 => Ok(Clock::Process(call.pid)),
        3 => Ok(Clock::Thread(call.thread)),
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
    sleep(call, call.args[0], call.args[1], None)
}

fn clock_nanosleep(call: &mut Call<'_>) -> SysResult {
    let [_, flags, time, remaining, ..] = call.args;
    let clock = clock_argument(call)?;
    require(!matches!(call.int(0), 3..=6), Errno::EOPNOTSUPP)?;
    if matches!(clock, Clock::Process(_) | Clock::Thread(_)) {
        call.kernel.note("sleeping on a CPU-time clock is not implemented; it failed with EOPNOTSUPP".to_owned());
        return Err(Errno::EOPNOTSUPP.into());
    }
    if flags & TIMER_ABSTIME != 0 { sleep(call, time, 0, Some(clock)) } else { sleep(call, time, remaining, None) }
}

/// Until the time at `time` on the clock, or for that long if there is none.
fn sleep(call: &mut Call<'_>, time: u64, remaining: u64, clock: Option<Clock>) -> SysResult {
    if !call.attempt.is_retry {
        let time = call.read_timespec(time)?;
        call.attempt.progress = clock.map_or(call.deadline_after(time), |clock| clock.deadline(time));
    }
    let (deadline, now) = (call.attempt.progress, call.kernel.now);
    if deadline <= now {
        // Loops that sleep for no time mean to let others run.
        if !call.attempt.is_retry {
            call.kernel.yield_processor();
        }
        return Ok(0);
    }
    if remaining != 0 && call.is_interrupted() {
        call.write_timespec(remaining, deadline - now)?;
    }
    Err(Wait::new("its sleep to end").until(Some(deadline)).on_signal(OnSignal::Fail).into())
}
