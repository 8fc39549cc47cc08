//! Making, setting and reading timers.

use super::{
    Clock, TimerId,
    syscalls::{CLOCKS, TIMER_ABSTIME, TIMER_FLAGS, clock_argument, require_timers},
    timers::Timer,
};
use crate::{
    Errno, Signal,
    abi::NANOSECONDS,
    errno::require,
    process::Resource,
    signal::{Notification, SignalEvent, Target},
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Timers";
    alarm(Int) => alarm;
    getitimer(Enum(KINDS), Pointer) => getitimer;
    setitimer(Enum(KINDS), Pointer, Pointer) => setitimer;
    timer_create(Enum(CLOCKS), Pointer, Pointer) => timer_create;
    timer_settime(Int, Flags(TIMER_FLAGS), Pointer, Pointer) => timer_settime;
    timer_settime64(Int, Flags(TIMER_FLAGS), Pointer, Pointer) => timer_settime;
    timer_gettime(Int, Pointer) => timer_gettime;
    timer_gettime64(Int, Pointer) => timer_gettime;
    timer_getoverrun(Int) => |call| Ok(posix_timer(call)?.1.overrun as u64);
    timer_delete(Int) => timer_delete;
};

named_bits! { KINDS: i32; ITIMER_REAL = 0, ITIMER_VIRTUAL = 1, ITIMER_PROF = 2, }

fn interval_timer(call: &Call<'_>, kind: i32) -> Result<(TimerId, Timer), Errno> {
    let (clock, signal) = match kind {
        ITIMER_REAL => (Clock::Monotonic, Signal::ALRM),
        ITIMER_VIRTUAL => (Clock::Process(call.pid), Signal::VTALRM),
        ITIMER_PROF => (Clock::Process(call.pid), Signal::PROF),
        _ => return Err(Errno::EINVAL),
    };
    let (id, unset) = (TimerId::Builtin(signal), Timer::new(clock, Some((Target::Process(call.pid), signal)), 0));
    Ok((id, call.process().timers.all.get(&id).copied().unwrap_or(unset)))
}

fn posix_timer(call: &Call<'_>) -> Result<(TimerId, Timer), Errno> {
    let id = TimerId::Posix(call.int(0));
    Ok((id, *call.process().timers.all.get(&id).ok_or(Errno::EINVAL)?))
}

/// A time of zero disarms the timer.
fn arm(call: &mut Call<'_>, (id, timer): (TimerId, Timer), interval: u64, time: u64, is_absolute: bool) {
    let now = call.kernel.read_clock(timer.clock.base().0);
    let expiry = (time != 0).then(|| if is_absolute { timer.clock.deadline(time) } else { now.saturating_add(time) });
    let interval = if expiry.is_some() { interval } else { 0 };
    call.kernel.set_timer(call.pid, id, Timer { expiry, interval, overrun: 0, ..timer });
}

fn alarm(call: &mut Call<'_>) -> SysResult {
    let timer = interval_timer(call, ITIMER_REAL)?;
    let (_, remaining) = call.kernel.timer_setting(&timer.1);
    arm(call, timer, 0, u64::from(call.uint(0)) * NANOSECONDS, false);
    // To the nearest second, but zero would mean that there was no alarm.
    Ok((remaining.saturating_add(NANOSECONDS / 2) / NANOSECONDS).max((remaining != 0).into()))
}

fn getitimer(call: &mut Call<'_>) -> SysResult {
    let (_, timer) = interval_timer(call, call.int(0))?;
    write_timevals(call, call.args[1], &timer)
}

fn setitimer(call: &mut Call<'_>) -> SysResult {
    let [_, new, old, ..] = call.args;
    let second = new.wrapping_add(2 * call.arch.word_size() as u64);
    let (interval, time) = if new == 0 { (0, 0) } else { (call.read_timeval(new)?, call.read_timeval(second)?) };
    let timer = interval_timer(call, call.int(0))?;
    arm(call, timer, interval, time, false);
    if old == 0 { Ok(0) } else { write_timevals(call, old, &timer.1) }
}

fn write_timevals(call: &mut Call<'_>, address: u64, timer: &Timer) -> SysResult {
    let (interval, remaining) = call.kernel.timer_setting(timer);
    // A timer that is about to expire mustn't look disarmed.
    let remaining = if remaining == 0 { 0 } else { remaining.max(1000) };
    call.encode(address, |fields| fields.timeval(interval).timeval(remaining))?;
    Ok(0)
}

fn timer_create(call: &mut Call<'_>) -> SysResult {
    let [_, event, out, ..] = call.args;
    let (clock, timers) = (clock_argument(call)?, &call.process().timers);
    require_timers(call.int(0))?;
    require(call.kernel.queued_signals < call.limit(Resource::Sigpending), Errno::EAGAIN)?;
    let (id, process) = (timers.next_id, Target::Process(call.pid));
    let timer = if event == 0 {
        Timer::new(clock, Some((process, Signal::ALRM)), id as u64)
    } else {
        let SignalEvent { value, number, notification } = SignalEvent::read(call, event)?;
        let target = match notification {
            Notification::None => None,
            Notification::Signal | Notification::NewThread => Some(process),
            Notification::SignalTo(thread) if call.process().threads.contains(&thread) => Some(Target::Thread(thread)),
            Notification::SignalTo(_) => return Err(Errno::EINVAL.into()),
        };
        let notice = target.map(|target| Signal::new(number).map(|signal| (target, signal)).ok_or(Errno::EINVAL));
        Timer::new(clock, notice.transpose()?, value)
    };
    call.write_u32(out, id as u32)?;
    call.process_mut().timers.next_id = id.checked_add(1).ok_or(Errno::EAGAIN)?;
    call.kernel.set_timer(call.pid, TimerId::Posix(id), timer);
    Ok(0)
}

fn timer_settime(call: &mut Call<'_>) -> SysResult {
    let [_, flags, new, old, ..] = call.args;
    require(new != 0, Errno::EINVAL)?;
    let (interval, time) =
        (call.read_timespec(new)?, call.read_timespec(new.wrapping_add(2 * call.time_size() as u64))?);
    let timer = posix_timer(call)?;
    arm(call, timer, interval, time, flags & TIMER_ABSTIME != 0);
    if old == 0 { Ok(0) } else { write_timespecs(call, old, &timer.1) }
}

fn timer_gettime(call: &mut Call<'_>) -> SysResult {
    let (_, timer) = posix_timer(call)?;
    write_timespecs(call, call.args[1], &timer)
}

fn write_timespecs(call: &mut Call<'_>, address: u64, timer: &Timer) -> SysResult {
    let ((interval, remaining), size) = (call.kernel.timer_setting(timer), call.time_size());
    call.encode(address, |fields| fields.timespec(size, interval).timespec(size, remaining))?;
    Ok(0)
}

fn timer_delete(call: &mut Call<'_>) -> SysResult {
    let (id, _) = posix_timer(call)?;
    call.kernel.delete_timer(call.pid, id);
    Ok(0)
}
