//! What checks, tracers, hooks, debuggers and replay all are: something that watches the run loop.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    ops::{Deref, Range},
};

use trapbox_isa::Cpu;
use trapbox_linux::{Event, Kernel, Pid, SignalInfo, ThreadId};
use trapbox_machine::{Arch, Branch, BranchObserver, DataAccess, Flow, Memory, Registers, SpaceId, Watch};

use super::{Guest, Moment};
use crate::{
    Fault,
    ground::symbols::{Modules, Target},
};

/// Watches a run without changing it.
///
/// Every instrument hears of whatever any of them asked for, so each ignores what isn't its own.
#[allow(unused_variables)]
pub(crate) trait Instrument {
    /// Called before each stretch of execution, to ask for what it should report.
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {}

    /// Called from inside the engine, so only the branch itself is known. `Flow::Stop` asks for [`Self::landed`].
    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        Flow::Continue
    }

    /// The thread is at the target of a branch at which some instrument asked to stop.
    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        Verdict::Continue
    }

    /// The thread is at a breakpoint, and has not run the instruction there.
    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        Verdict::Continue
    }

    /// One instruction has retired, because some instrument asked for steps. `before` is the state it started
    /// from, and `accesses` are those that were watched.
    fn stepped(&mut self, now: &Now<'_>, before: &Registers, accesses: &[DataAccess]) -> Verdict {
        Verdict::Continue
    }

    /// The instruction at `pc` has retired, and made these watched accesses.
    fn accessed(&mut self, now: &Now<'_>, pc: u64, accesses: &[DataAccess]) -> Verdict {
        Verdict::Continue
    }

    /// An instruction has flushed the instruction cache for these addresses.
    fn flushed(&mut self, now: &Now<'_>, addresses: &Range<u64>) {}

    /// The thread is at a syscall instruction, because some instrument asked to stop before those.
    fn before_syscall(&mut self, now: &Now<'_>) -> Verdict {
        Verdict::Continue
    }

    /// The thread is about to make a syscall, whose arguments are still in memory. It comes with events.
    fn syscall(&mut self, now: &Now<'_>) {}

    /// The kernel has done something. The thread that it names may be gone.
    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        Verdict::Continue
    }

    /// A signal is about to be delivered.
    fn signal(&mut self, now: &Now<'_>, info: &SignalInfo, fatal: bool) -> Verdict {
        Verdict::Continue
    }

    /// The sandbox's owner has changed the guest's registers or memory.
    fn edited(&mut self, scene: &Scene<'_>) {}

    /// The guest has been put at another point in time, so what was learnt from it no longer holds.
    fn restored(&mut self) {}

    /// What a report should say of its work so far.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// So that one instrument can consult another, which watches the same run.
impl<T: Instrument, Shared: Deref<Target = RefCell<T>>> Instrument for Shared {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        self.borrow_mut().prepare(now, needs);
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        self.borrow_mut().branch(thread, branch)
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        self.borrow_mut().landed(now, branch)
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        self.borrow_mut().breakpoint(now)
    }

    fn stepped(&mut self, now: &Now<'_>, before: &Registers, accesses: &[DataAccess]) -> Verdict {
        self.borrow_mut().stepped(now, before, accesses)
    }

    fn accessed(&mut self, now: &Now<'_>, pc: u64, accesses: &[DataAccess]) -> Verdict {
        self.borrow_mut().accessed(now, pc, accesses)
    }

    fn flushed(&mut self, now: &Now<'_>, addresses: &Range<u64>) {
        self.borrow_mut().flushed(now, addresses);
    }

    fn before_syscall(&mut self, now: &Now<'_>) -> Verdict {
        self.borrow_mut().before_syscall(now)
    }

    fn syscall(&mut self, now: &Now<'_>) {
        self.borrow_mut().syscall(now);
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        self.borrow_mut().event(scene, event)
    }

    fn signal(&mut self, now: &Now<'_>, info: &SignalInfo, fatal: bool) -> Verdict {
        self.borrow_mut().signal(now, info, fatal)
    }

    fn edited(&mut self, scene: &Scene<'_>) {
        self.borrow_mut().edited(scene);
    }

    fn restored(&mut self) {
        self.borrow_mut().restored();
    }

    fn notes(&self) -> Vec<String> {
        self.borrow().notes()
    }
}

#[derive(Default)]
pub(crate) struct Needs {
    pub branches: bool,
    pub steps: bool,
    pub events: bool,
    pub stops_before_syscalls: bool,
    /// To be asked again after at most this many instructions.
    pub budget: Option<u64>,
    pub breakpoints: BTreeSet<u64>,
    pub watches: Vec<Watch>,
}

#[must_use]
pub(crate) enum Verdict {
    Continue,
    /// Return to whoever drives the loop.
    Pause,
    /// End the run. The report adds the code, the stack and the page's history.
    Violation(ThreadId, Box<Fault>),
}

impl Verdict {
    pub fn pause_if(condition: bool) -> Self {
        if condition { Self::Pause } else { Self::Continue }
    }

    /// The graver of the two; the first of two violations.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (first @ Self::Violation(..), _) | (first, Self::Continue) => first,
            (_, other) => other,
        }
    }
}

/// A whole guest, to look at.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub cpu: &'a Cpu,
    pub guest: &'a Guest,
    pub modules: &'a Modules,
}

impl<'a> Scene<'a> {
    /// `None` where the thread is gone.
    pub fn thread(&self, thread: ThreadId) -> Option<Now<'a>> {
        let kernel = &self.guest.kernel;
        let view = kernel.thread(thread)?;
        Some(Now {
            arch: self.cpu.arch(),
            cpu: self.cpu,
            kernel,
            memory: kernel.memory(),
            modules: self.modules,
            moment: self.guest.moment(),
            thread,
            pid: view.pid,
            space: view.space,
            registers: view.registers,
        })
    }
}

/// One thread at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Now<'a> {
    pub arch: Arch,
    pub cpu: &'a Cpu,
    pub kernel: &'a Kernel,
    pub memory: &'a Memory,
    pub modules: &'a Modules,
    pub moment: Moment,
    pub thread: ThreadId,
    pub pid: Pid,
    pub space: SpaceId,
    pub registers: &'a Registers,
}

impl<'a> Now<'a> {
    /// Its address space, for symbols and stacks.
    pub fn target(&self) -> Target<'a> {
        Target {
            arch: self.arch,
            memory: self.memory,
            space: self.space,
            pid: self.pid.0,
            modules: self.modules,
            files: self.kernel,
            address_bits: Target::DEFAULT_ADDRESS_BITS,
            epoch: self.moment.instructions,
        }
    }

    /// Of its program, not of the dynamic loader.
    pub fn entry_point(&self) -> Option<u64> {
        const AT_ENTRY: u64 = 9;
        self.kernel.auxv(self.space).iter().find(|(key, _)| *key == AT_ENTRY).map(|&(_, entry)| entry)
    }
}

pub(crate) type Instruments<'a, 'b> = &'a mut [&'b mut dyn Instrument];

/// Hands the engine's branches to every instrument.
pub(super) struct Observer<'a, 'b> {
    pub instruments: Instruments<'a, 'b>,
    pub thread: ThreadId,
    pub stopped_at: Option<Branch>,
}

impl BranchObserver for Observer<'_, '_> {
    fn branch(&mut self, branch: Branch) -> Flow {
        for instrument in self.instruments.iter_mut() {
            if instrument.branch(self.thread, &branch) == Flow::Stop {
                self.stopped_at = Some(branch);
            }
        }
        if self.stopped_at.is_some() { Flow::Stop } else { Flow::Continue }
    }
}
