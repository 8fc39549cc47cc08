//! The sandbox: one guest, and the means to run it, look into it and change it.

mod access;
mod builder;
mod conclude;
mod control;
mod driver;
mod engine;
mod hooks;
mod start;

use std::{fmt, rc::Rc};

pub use access::Prot;
pub(crate) use access::named_register;
pub use builder::Builder;
pub(crate) use builder::LinkSettings;
pub(crate) use driver::{Advance, Driver};
pub use engine::Engine;
use hooks::Hooks;
pub use hooks::{Hook, MemoryAccess, Syscall, View};

use crate::{
    Arch, Error, Report,
    investigation::{
        checks::{Checks, abi::AbiCheck},
        replay::History,
    },
    runner::{Guest, Halt, Instrument, Moment, Runner},
};

/// One guest: its CPU, its memory, and the Linux that it sees.
///
/// Sandboxes share nothing, so any number can run side by side. Each stays on the thread that made it.
pub struct Sandbox {
    settings: Builder,
    runner: Runner,
    state: Checkpoint,
    /// Checks and tracers. They watch every live run, and no replay.
    instruments: Vec<Box<dyn Instrument>>,
    hooks: Hooks,
    /// Shared with its saved states, to tell them from another sandbox's.
    identity: Rc<()>,
}

/// What [`Sandbox::save`] keeps.
#[derive(Clone)]
pub(crate) struct Checkpoint {
    guest: Guest,
    history: History,
    /// The instruction count at which the limit and the report's count start: a call moves it.
    counted_from: u64,
    abi: Option<AbiCheck>,
    driver: Option<Box<dyn Driver>>,
}

impl Checkpoint {
    pub fn guest(&self) -> &Guest {
        &self.guest
    }
}

/// The whole state of a sandbox at one moment. It shares memory with the sandbox until either is written.
#[derive(Clone)]
pub struct Saved {
    state: Checkpoint,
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
        self.reset_instruments();
        Ok(())
    }

    fn around(settings: Builder, mut runner: Runner, mut guest: Guest) -> Result<Self, Error> {
        runner.drive(&mut guest, Moment::default(), &mut [])?;
        let Checks { instruments, abi } =
            Checks::new(runner.cpu.arch(), |check| settings.is_checked(check), &settings.cfi_modules);
        let state = Checkpoint { history: History::starting_at(&guest), guest, counted_from: 0, abi, driver: None };
        Ok(Self { settings, runner, state, instruments, hooks: Hooks::default(), identity: Rc::default() })
    }
}
