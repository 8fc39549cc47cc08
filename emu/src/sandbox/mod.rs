//! The sandbox: one guest, and the means to run it, look into it and change it.

mod access;
mod builder;
mod conclude;
mod hooks;
mod inquest;
mod start;

use std::{fmt, rc::Rc};

pub use access::Prot;
pub(crate) use access::named_register;
pub use builder::{Builder, Engine};
use hooks::Hooks;
pub use hooks::{Hook, MemoryAccess, Syscall, View};
use trapbox_linux::{Kernel, Limit};

use crate::{
    Arch, Check, Error, Report,
    investigation::{
        checks,
        replay::{Edit, History},
    },
    runner::{End, Guest, Halt, Instrument, Instruments, Moment, Now, Runner},
    tools::call::Calls,
};

/// One guest: its CPU, its memory, and the Linux that it sees.
///
/// Sandboxes share nothing, so any number can run side by side. Each stays on the thread that made it.
pub struct Sandbox {
    pub(crate) settings: Builder,
    pub(crate) runner: Runner,
    pub(crate) state: State,
    /// Checks and tracers. They watch every live run, and no replay.
    pub(crate) instruments: Vec<Box<dyn Instrument>>,
    pub(crate) hooks: Hooks,
    /// Shared with its saved states, to tell them from another sandbox's.
    identity: Rc<()>,
}

/// What [`Sandbox::save`] keeps.
#[derive(Clone)]
pub(crate) struct State {
    pub guest: Guest,
    pub history: History,
    /// The instruction count at which the limit and the report's count start: a call moves it.
    pub counted_from: u64,
    pub calls: Calls,
}

/// The whole state of a sandbox at one moment. It shares memory with the sandbox until either is written.
#[derive(Clone)]
pub struct Saved {
    state: State,
    identity: Rc<()>,
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Sandbox")
            .field("cpu", &self.runner.cpu.name())
            .field("instructions", &self.instructions())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Saved {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Saved").field("instructions", &self.state.guest.kernel.instructions()).finish_non_exhaustive()
    }
}

impl Sandbox {
    /// A process that has a stack and nothing else, with default settings.
    pub fn new(arch: Arch) -> Result<Self, Error> {
        Self::builder().empty(arch)
    }

    /// For a sandbox with a program in it, or with other settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The guest's architecture.
    pub fn arch(&self) -> Arch {
        Arch::of(self.machine_arch())
    }

    /// The instructions that all threads have retired so far.
    pub fn instructions(&self) -> u64 {
        self.state.guest.kernel.instructions()
    }

    /// Runs until the guest ends or a hook pauses it. After a pause, this goes on from there.
    pub fn run(&mut self) -> Result<Report, Error> {
        self.advance(Moment::NEVER, &mut [])?;
        self.report()
    }

    /// Runs at most `count` instructions. Returns whether the guest can go on; [`Self::report`] says why not.
    ///
    /// ```
    /// # let mut sandbox = trapbox::Sandbox::new(trapbox::Arch::Riscv64)?;
    /// let code = sandbox.map(4096, trapbox::Prot::ReadExecute)?;
    /// sandbox.write(code, &0x02a00513_u32.to_le_bytes())?; // li a0, 42
    /// sandbox.set_register("pc", code)?;
    /// assert!(sandbox.step(1)?);
    /// assert_eq!(sandbox.register("a0")?, 42);
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn step(&mut self, count: u64) -> Result<bool, Error> {
        Ok(self.advance(Moment::after(self.instructions().saturating_add(count)), &mut [])? != Halt::Ended
            && !self.has_returned())
    }

    /// Keeps the state of the CPU, memory, files and processes. Hooks are no part of it.
    ///
    /// ```
    /// # let mut sandbox = trapbox::Sandbox::new(trapbox::Arch::Arm)?;
    /// let saved = sandbox.save();
    /// sandbox.set_register("r0", 7)?;
    /// sandbox.restore(&saved)?;
    /// assert_eq!(sandbox.register("r0")?, 0);
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn save(&self) -> Saved {
        Saved { state: self.state.clone(), identity: Rc::clone(&self.identity) }
    }

    /// Goes back to a state that this sandbox saved, also after a fault.
    ///
    /// What has reached the host is not undone: writes to a [writable mount](Builder::mount_writable), and input and
    /// output on [inherited streams](Builder::inherit_stdio).
    pub fn restore(&mut self, saved: &Saved) -> Result<(), Error> {
        if !Rc::ptr_eq(&saved.identity, &self.identity) {
            return Err(Error::invalid("that state was saved by another sandbox"));
        }
        self.state = saved.state.clone();
        let diverge = self.state.guest.kernel.diverge();
        self.state.history.edit(&mut self.state.guest, Rc::new(diverge));
        self.instruments.iter_mut().for_each(|each| each.restored());
        Ok(())
    }

    pub(crate) fn machine_arch(&self) -> trapbox_machine::Arch {
        self.runner.cpu.arch()
    }

    fn around(settings: Builder, mut runner: Runner, mut guest: Guest) -> Result<Self, Error> {
        runner.drive(&mut guest, Moment::default(), &mut [])?;
        let calls = Calls::new(runner.cpu.arch(), settings.is_checked(Check::Abi));
        let state = State { history: History::starting_at(&guest), guest, counted_from: 0, calls };
        let instruments = checks::instruments(&settings);
        Ok(Self { settings, runner, state, instruments, hooks: Hooks::default(), identity: Rc::default() })
    }

    /// One stretch of [`Self::advance`], which also ends at a stub and at the return of a call.
    pub(crate) fn drive(&mut self, until: Moment, extra: Instruments<'_, '_>) -> Result<Halt, Error> {
        let limit = self.settings.max_instructions;
        let last = limit.map_or(Moment::NEVER, |limit| Moment::after(self.state.counted_from.saturating_add(limit)));
        let mut all: Vec<&mut dyn Instrument> = Vec::new();
        all.extend(self.instruments.iter_mut().map(|each| &mut **each as &mut dyn Instrument));
        all.extend(extra.iter_mut().map(|each| &mut **each as &mut dyn Instrument));
        if !self.state.calls.is_idle() {
            all.push(&mut self.state.calls);
        }
        if !self.hooks.is_empty() {
            all.push(&mut self.hooks);
        }
        let guest = &mut self.state.guest;
        match (self.runner.drive(guest, until.min(last), &mut all)?, limit) {
            (Halt::Reached, Some(amount)) if until > last || guest.moment() < until => {
                guest.end = Some(End::Limit(Limit { unit: "instructions", amount }));
                Ok(Halt::Ended)
            }
            (halt, _) => Ok(halt),
        }
    }

    /// Changes the guest from outside, in a way that replay can repeat.
    pub(crate) fn edit(&mut self, edit: impl Fn(&mut Kernel) + 'static) {
        let edit: Edit = Rc::new(edit);
        self.state.calls.note_edit(self.state.guest.moment(), &edit);
        self.state.history.edit(&mut self.state.guest, edit);
        let scene = self.runner.scene(&self.state.guest);
        self.instruments.iter_mut().for_each(|each| each.edited(&scene));
        self.state.calls.edited(&scene);
    }

    /// The thread that is about to run, or that faulted.
    pub(crate) fn now(&self) -> Result<Now<'_>, Error> {
        let now = self.runner.scene(&self.state.guest).thread(self.state.guest.current);
        now.ok_or_else(|| Error::invalid("the guest has exited"))
    }

    /// The same, but only where the guest can go on and so may be edited.
    pub(crate) fn live(&self) -> Result<Now<'_>, Error> {
        match self.state.guest.end {
            Some(_) => Err(Error::invalid("the guest has ended; restore a saved state to go on")),
            None => self.now(),
        }
    }
}
