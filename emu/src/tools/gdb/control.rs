//! Answers to the packets that set breakpoints, and that make the guest move.

use gdbstub::{
    common::{Pid, Signal as RemoteSignal, Tid},
    stub::MultiThreadStopReason,
    target::{
        TargetError, TargetResult,
        ext::{
            base::{multithread::*, reverse_exec::*},
            breakpoints::*,
            catch_syscalls::{CatchSyscalls, SyscallNumbers},
            extended_mode::*,
        },
    },
};
use trapbox_linux::ThreadId;
use trapbox_machine::Watch;

use super::{
    breakpoints::Reason,
    protocol::{Debuggee, remote_id, supports, thread_id},
    session::{Resume, Stop},
    signals,
};
use crate::Error;

/// Each one slows every load and store.
const MOST_WATCHPOINTS: usize = 1024;

#[derive(Clone, Copy)]
pub(super) enum Motion {
    Forward,
    StepBack,
    ContinueBack,
}

impl Debuggee<'_> {
    /// Does what gdb has asked for, until there is a stop to report.
    pub fn go(&mut self) -> Result<Stop, Error> {
        let stop = match self.motion {
            Motion::Forward => self.session.forward(&self.resume),
            Motion::StepBack => self.session.backward(Some(self.session.live_thread(self.focus))),
            Motion::ContinueBack => self.session.backward(None),
        }?;
        // This stop also answers a Ctrl-C that came with it.
        self.session.timeline.take_interrupt();
        if let Stop::Hit(thread, _) | Stop::Signal(thread, _) | Stop::StartOfHistory(thread) = stop {
            (self.focus, self.chosen) = (thread, thread);
        }
        Ok(stop)
    }

    fn name_thread(&mut self, tid: Tid, signal: Option<RemoteSignal>) {
        self.resume.threads.push((thread_id(tid), signal.and_then(signals::from_remote)));
    }
}

pub(super) fn stop_reason(stop: Stop) -> MultiThreadStopReason<u64> {
    use MultiThreadStopReason as Remote;
    let with_signal = |thread: ThreadId, signal| Remote::SignalWithThread { tid: remote_id(thread.0), signal };
    match stop {
        Stop::Hit(thread, Reason::Breakpoint { is_software: true }) => Remote::SwBreak(remote_id(thread.0)),
        Stop::Hit(thread, Reason::Breakpoint { is_software: false }) => Remote::HwBreak(remote_id(thread.0)),
        Stop::Hit(thread, Reason::Watchpoint { kind, address }) => {
            Remote::Watch { tid: remote_id(thread.0), kind, addr: address }
        }
        Stop::Hit(thread, Reason::Syscall { number, position }) => {
            Remote::CatchSyscall { tid: Some(remote_id(thread.0)), number, position }
        }
        Stop::Hit(thread, Reason::Step | Reason::Executed) | Stop::Executed(thread) => {
            with_signal(thread, RemoteSignal::SIGTRAP)
        }
        Stop::Signal(thread, signal) => with_signal(thread, signals::to_remote(signal)),
        Stop::StartOfHistory(thread) => {
            Remote::ReplayLog { tid: Some(remote_id(thread.0)), pos: ReplayLogPosition::Begin }
        }
        Stop::Exited(code) => Remote::Exited(code),
        Stop::Terminated(signal) => Remote::Terminated(signals::to_remote(signal)),
    }
}

impl MultiThreadResume for Debuggee<'_> {
    fn resume(&mut self) -> Result<(), Error> {
        self.motion = Motion::Forward;
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<(), Error> {
        self.resume = Resume::default();
        Ok(())
    }

    fn set_resume_action_continue(&mut self, tid: Tid, signal: Option<RemoteSignal>) -> Result<(), Error> {
        self.name_thread(tid, signal);
        Ok(())
    }

    supports! {
        support_range_step -> MultiThreadRangeSteppingOps<'_, Self>;
        support_reverse_cont -> ReverseContOps<'_, Tid, Self>;
        support_reverse_step -> ReverseStepOps<'_, Tid, Self>;
        support_scheduler_locking -> MultiThreadSchedulerLockingOps<'_, Self>;
        support_single_step -> MultiThreadSingleStepOps<'_, Self>;
    }
}

impl MultiThreadSingleStep for Debuggee<'_> {
    fn set_resume_action_step(&mut self, tid: Tid, signal: Option<RemoteSignal>) -> Result<(), Error> {
        self.name_thread(tid, signal);
        self.resume.step = Some((self.session.live_thread(thread_id(tid)), 0..0));
        Ok(())
    }
}

impl MultiThreadRangeStepping for Debuggee<'_> {
    fn set_resume_action_range_step(&mut self, tid: Tid, start: u64, end: u64) -> Result<(), Error> {
        self.name_thread(tid, None);
        self.resume.step = Some((self.session.live_thread(thread_id(tid)), start..end));
        Ok(())
    }
}

impl MultiThreadSchedulerLocking for Debuggee<'_> {
    fn set_resume_action_scheduler_lock(&mut self) -> Result<(), Error> {
        // The plain `c` packet of a simple client names gdbstub's thread 1, and means all of them.
        self.resume.is_exclusive = self.resume.threads.iter().any(|(thread, _)| self.session.thread(*thread).is_some());
        Ok(())
    }
}

impl ReverseStep<Tid> for Debuggee<'_> {
    /// gdb asks that any thread should step, for which gdbstub puts in the first.
    fn reverse_step(&mut self, _: Tid) -> Result<(), Error> {
        self.motion = Motion::StepBack;
        Ok(())
    }
}

impl ReverseCont<Tid> for Debuggee<'_> {
    fn reverse_cont(&mut self) -> Result<(), Error> {
        self.motion = Motion::ContinueBack;
        Ok(())
    }
}

impl Breakpoints for Debuggee<'_> {
    supports! {
        support_hw_breakpoint -> HwBreakpointOps<'_, Self>;
        support_hw_watchpoint -> HwWatchpointOps<'_, Self>;
        support_sw_breakpoint -> SwBreakpointOps<'_, Self>;
    }
}

impl SwBreakpoint for Debuggee<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.session.points.set_breakpoint(address, true, true);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.session.points.set_breakpoint(address, true, false);
        Ok(true)
    }
}

impl HwBreakpoint for Debuggee<'_> {
    fn add_hw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.session.points.set_breakpoint(address, false, true);
        Ok(true)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.session.points.set_breakpoint(address, false, false);
        Ok(true)
    }
}

fn watch(address: u64, length: u64, kind: WatchKind) -> Watch {
    let addresses = address..address.saturating_add(length);
    Watch { addresses, reads: kind != WatchKind::Write, writes: kind != WatchKind::Read }
}

impl HwWatchpoint for Debuggee<'_> {
    fn add_hw_watchpoint(&mut self, address: u64, length: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        let watches = &mut self.session.points.watches;
        let fits = length > 0 && watches.len() < MOST_WATCHPOINTS;
        watches.extend(fits.then(|| watch(address, length, kind)));
        Ok(fits)
    }

    fn remove_hw_watchpoint(&mut self, address: u64, length: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        let watches = &mut self.session.points.watches;
        watches.iter().position(|it| *it == watch(address, length, kind)).map(|index| watches.remove(index));
        Ok(true)
    }
}

impl CatchSyscalls for Debuggee<'_> {
    fn enable_catch_syscalls(&mut self, numbers: Option<SyscallNumbers<'_, u64>>) -> TargetResult<(), Self> {
        self.session.points.syscalls = Some(numbers.into_iter().flatten().collect());
        Ok(())
    }

    fn disable_catch_syscalls(&mut self) -> TargetResult<(), Self> {
        self.session.points.syscalls = None;
        Ok(())
    }
}

/// Only through this extension does gdbstub tell the process's own id, and confirm a `kill`.
impl ExtendedMode for Debuggee<'_> {
    fn run(&mut self, _: Option<&[u8]>, _: Args<'_, '_>) -> TargetResult<Pid, Self> {
        Err(TargetError::NonFatal)
    }

    fn attach(&mut self, _: Pid) -> TargetResult<(), Self> {
        Err(TargetError::NonFatal)
    }

    fn query_if_attached(&mut self, _: Pid) -> TargetResult<AttachKind, Self> {
        Ok(AttachKind::Attach)
    }

    fn kill(&mut self, _: Option<Pid>) -> TargetResult<ShouldTerminate, Self> {
        Ok(ShouldTerminate::Yes)
    }

    fn restart(&mut self) -> Result<(), Error> {
        Err(Error::invalid("the debugger asked for a restart: use reverse-continue, or start trapbox again"))
    }

    supports! {
        support_current_active_pid -> CurrentActivePidOps<'_, Self>;
    }
}

impl CurrentActivePid for Debuggee<'_> {
    fn current_active_pid(&mut self) -> Result<Pid, Error> {
        Ok(remote_id(self.session.pid.0))
    }
}
