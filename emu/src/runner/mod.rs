//! The one run loop. The kernel names a thread and a budget, the engine runs it, and the kernel handles the stop.

mod assist;
pub(crate) mod code_map;
mod guest;
pub(crate) mod headroom;
mod instrument;
mod misaligned;
mod stale;

pub(crate) use assist::World;
pub(crate) use guest::{End, Guest, Moment, Raised, Violation};
use instrument::Observer;
pub(crate) use instrument::{Instrument, Instruments, Needs, Now, Scene, Verdict};
use trapbox_isa::{Cpu, Trap};
use trapbox_linux::{Ending, Limit, Next, Signal, SignalInfo, ThreadId};
use trapbox_machine::{Branch, BranchObserver, DataAccess, Engine, Exception, FaultKind, Job, Probes, Stop};
use trapbox_semantics::Interpreter;
pub(crate) use trapbox_semantics::LONGEST_INSTRUCTION;

use crate::{Error, ground::symbols::Modules};

/// Why [`Runner::drive`] has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// [`Guest::end`] says how.
    Ended,
    /// The moment that was asked for has come.
    Reached,
    /// An instrument asked for it.
    Paused,
}

/// The part of a sandbox that no checkpoint holds: it serves a guest and all its clones.
pub(crate) struct Runner {
    pub cpu: Cpu,
    pub modules: Modules,
    engine: Box<dyn Engine>,
    /// For what the engine declines.
    interpreter: Interpreter,
    seed: u64,
    strict_alignment: bool,
}

/// What one stretch of execution has to tell the instruments.
#[derive(Default)]
struct Stretch {
    retired: u64,
    at_breakpoint: bool,
    before_syscall: bool,
    landed: Option<Branch>,
    watched: Option<(u64, Vec<DataAccess>)>,
    flushed: Option<std::ops::Range<u64>>,
}

impl Runner {
    pub fn new(cpu: Cpu, engine: Box<dyn Engine>, modules: Modules, seed: u64, strict_alignment: bool) -> Self {
        Self { interpreter: Interpreter::new(cpu.clone()), cpu, modules, engine, seed, strict_alignment }
    }

    pub fn scene<'a>(&'a self, guest: &'a Guest) -> Scene<'a> {
        Scene { cpu: &self.cpu, guest, modules: &self.modules }
    }

    /// Runs until `until`, the guest's end, or a pause.
    ///
    /// Unless the guest has ended, [`Guest::current`] is then about to run an instruction or to take a signal.
    /// In those two states a moment is the same in every replay, so they are the ones in which to edit.
    pub fn drive(&mut self, guest: &mut Guest, until: Moment, instruments: Instruments<'_, '_>) -> Result<Halt, Error> {
        let mut pausing = false;
        while guest.end.is_none() {
            if guest.announced.is_some() {
                if guest.moment() >= until {
                    return Ok(if pausing { Halt::Paused } else { Halt::Reached });
                }
                pass_signal(guest);
                continue;
            }
            let next = guest.kernel.next();
            let mut verdict = self.tell_events(guest, instruments);
            match next {
                _ if matches!(verdict, Verdict::Violation(..)) => {}
                Next::Run { thread, budget } => {
                    guest.current = thread;
                    let now = guest.moment();
                    if pausing || matches!(verdict, Verdict::Pause) {
                        return Ok(Halt::Paused);
                    } else if now >= until {
                        return Ok(Halt::Reached);
                    }
                    let budget = budget.min((until.instructions - now.instructions).max(1));
                    verdict = self.take_turn(guest, thread, budget, instruments)?;
                }
                Next::Signal { thread, info, fatal } => {
                    (guest.current, guest.announced) = (thread, Some((info, fatal)));
                    guest.detours += 1;
                    let at_signal = self.tell(guest, instruments, |each, now| each.signal(now, &info, fatal));
                    if matches!(at_signal, Verdict::Pause) {
                        return Ok(Halt::Paused);
                    }
                    verdict = verdict.or(at_signal);
                }
                Next::Ended(ending) => guest.end = Some(end_of(ending, guest.current)),
            }
            match verdict {
                Verdict::Continue => {}
                Verdict::Pause => pausing = true,
                Verdict::Violation(thread, fault) => guest.end = Some(End::Violation(thread, Violation::Found(fault))),
            }
        }
        Ok(Halt::Ended)
    }

    fn take_turn(
        &mut self,
        guest: &mut Guest,
        thread: ThreadId,
        budget: u64,
        instruments: Instruments<'_, '_>,
    ) -> Result<Verdict, Error> {
        let mut needs = Needs::default();
        if instruments.is_empty() {
            guest.kernel.record_events(false);
            self.execute(guest, thread, budget, &needs, instruments)?;
            return Ok(Verdict::Continue);
        }
        let Some(now) = self.scene(guest).thread(thread) else { return Ok(Verdict::Continue) };
        instruments.iter_mut().for_each(|each| each.prepare(&now, &mut needs));
        let before = needs.steps.then(|| now.registers.clone());
        guest.kernel.record_events(needs.events);
        let budget = if needs.steps { 1 } else { needs.budget.map_or(budget, |most| most.clamp(1, budget)) };
        let stretch = self.execute(guest, thread, budget, &needs, instruments)?;

        let verdict = self.tell(guest, instruments, |each, now| {
            let mut verdict = Verdict::Continue;
            stretch.flushed.iter().for_each(|addresses| each.flushed(now, addresses));
            if let Some((pc, accesses)) = &stretch.watched {
                verdict = verdict.or(each.accessed(now, *pc, accesses));
            }
            if let Some(before) = before.as_ref().filter(|_| stretch.retired > 0) {
                let accesses = stretch.watched.as_ref().map_or(&[][..], |(_, accesses)| accesses);
                verdict = verdict.or(each.stepped(now, before, accesses));
            }
            if let Some(branch) = &stretch.landed {
                verdict = verdict.or(each.landed(now, branch));
            }
            if stretch.before_syscall {
                verdict = verdict.or(each.before_syscall(now));
            }
            if stretch.at_breakpoint { verdict.or(each.breakpoint(now)) } else { verdict }
        });
        Ok(verdict.or(self.tell_events(guest, instruments)))
    }

    /// Runs the engine once, and deals with why it stopped.
    fn execute(
        &mut self,
        guest: &mut Guest,
        thread: ThreadId,
        budget: u64,
        needs: &Needs,
        instruments: Instruments<'_, '_>,
    ) -> Result<Stretch, Error> {
        let moment = guest.moment();
        let mut observer = Observer { instruments, thread, stopped_at: None };
        let reported = guest.reported_breakpoint;
        let (registers, memory, space) = guest.kernel.context(thread);
        memory.switch_to(thread.0, space);
        let mut probes = Probes {
            breakpoints: Some(&needs.breakpoints).filter(|addresses| !addresses.is_empty()),
            step_over_breakpoint: reported == Some((moment, registers.pc)),
            watches: &needs.watches,
            branches: needs.branches.then_some(&mut observer as &mut dyn BranchObserver),
            strict_alignment: self.strict_alignment,
        };
        let progress = self.engine.run(Job { registers, memory, space, budget, probes: probes.reborrow() })?;
        let pc = registers.pc;
        if needs.stops_before_syscalls
            && matches!(progress.stop, Stop::Syscall)
            && guest.take_back_syscall(thread, progress.retired)
        {
            return Ok(Stretch { retired: progress.retired - 1, before_syscall: true, ..Stretch::default() });
        }
        guest.kernel.retire(thread, progress.retired);
        let mut stretch = Stretch { retired: progress.retired, ..Stretch::default() };
        match progress.stop {
            Stop::Budget | Stop::Observer => {}
            Stop::Syscall => {
                if let Some(now) = needs.events.then(|| self.scene(guest).thread(thread)).flatten() {
                    observer.instruments.iter_mut().for_each(|each| each.syscall(&now));
                }
                // An exception is a context synchronization event.
                guest.kernel.memory_mut().synchronize_context();
                self.check_flush_before_exit(guest, thread);
                if guest.end.is_none() {
                    guest.kernel.syscall(thread);
                }
            }
            Stop::Watched { pc, accesses } => stretch.watched = Some((pc, accesses)),
            Stop::Breakpoint => {
                guest.reported_breakpoint = Some((guest.moment(), pc));
                stretch.at_breakpoint = true;
            }
            Stop::Declined => self.assist(guest, thread, probes, &mut stretch),
            Stop::Exception(Exception::Misaligned { address }) => {
                self.misaligned(guest, thread, address, probes, &mut stretch);
            }
            Stop::Memory(fault) => self.raise(guest, thread, Trap::Memory(fault)),
            Stop::Exception(exception) => self.raise(guest, thread, Trap::Exception(exception)),
        }
        stretch.landed = observer.stopped_at;
        Ok(stretch)
    }

    /// Hands a trap to the guest as the signal that Linux would send.
    fn raise(&self, guest: &mut Guest, thread: ThreadId, trap: Trap) {
        match trap {
            Trap::NotEmulated(extension) => return guest.end = Some(End::NotEmulated(thread, extension)),
            Trap::Memory(fault) if fault.kind == FaultKind::OutOfMemory => {
                return guest.end = Some(End::Limit(Limit::memory(guest.kernel.memory().options().limit)));
            }
            _ => {}
        }
        let (registers, memory, space) = guest.kernel.context(thread);
        let (pc, mode) = (registers.pc, registers.mode(self.cpu.arch()));
        memory.synchronize_context();
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = memory.peek(space, pc, &mut bytes);
        let signal = trapbox_isa::signal_for(self.cpu.arch(), mode, &trap, &bytes[..length]);
        if signal.pc_after {
            registers.pc += self.cpu.shape(mode, &bytes).map_or(0, |shape| u64::from(shape.length));
        }
        let address = signal.address.unwrap_or(registers.pc);
        guest.detours += 1;
        let access = if let Trap::Memory(fault) = trap { Some(fault.access) } else { None };
        let number = Signal::new(signal.signal).unwrap_or(Signal::ILL);
        guest.last_raised = Some(Raised { thread, pc, trap, signal: number, handled: false });
        guest.kernel.raise(thread, SignalInfo::fault(number, signal.code, address, access));
    }

    /// Tells every instrument something about the current thread.
    fn tell(
        &self,
        guest: &Guest,
        instruments: Instruments<'_, '_>,
        mut news: impl FnMut(&mut dyn Instrument, &Now<'_>) -> Verdict,
    ) -> Verdict {
        let Some(now) = self.scene(guest).thread(guest.current) else { return Verdict::Continue };
        instruments.iter_mut().fold(Verdict::Continue, |verdict, each| verdict.or(news(*each, &now)))
    }

    fn tell_events(&self, guest: &mut Guest, instruments: Instruments<'_, '_>) -> Verdict {
        let mut verdict = Verdict::Continue;
        if !instruments.is_empty() {
            for event in guest.kernel.take_events() {
                let scene = self.scene(guest);
                verdict = instruments.iter_mut().fold(verdict, |verdict, each| verdict.or(each.event(&scene, &event)));
            }
        }
        verdict
    }
}

/// Lets the signal that was announced take its course, unless an edit has suppressed it.
fn pass_signal(guest: &mut Guest) {
    let pending = guest.pending_signal();
    guest.announced = None;
    if let Some((info, fatal)) = pending {
        note_signal(guest, guest.current, info, fatal);
    }
    guest.detours += u64::from(guest.end.is_none());
}

fn note_signal(guest: &mut Guest, thread: ThreadId, info: SignalInfo, fatal: bool) {
    if !fatal {
        if let Some(raised) =
            guest.last_raised.as_mut().filter(|raised| (raised.thread, raised.signal) == (thread, info.signal))
        {
            raised.handled = true;
        }
    } else if guest.kernel.thread(thread).is_some_and(|view| view.pid == guest.kernel.first_pid()) {
        guest.end = Some(End::Killed(thread, info));
    } else if info.signal.is_crash() {
        guest.keep_child_crash(thread, info);
    }
}

fn end_of(ending: Ending, current: ThreadId) -> End {
    match ending {
        Ending::Exited(code) => End::Exited(code),
        Ending::Killed(info) => End::Killed(current, info),
        Ending::Deadlock => End::Deadlock,
        Ending::Interrupted => End::Interrupted,
        Ending::Limit(limit) => End::Limit(limit),
    }
}
