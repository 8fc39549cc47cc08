//! What the tools above may do with a sandbox, beyond its public API.

use std::rc::Rc;

use trapbox_linux::{Kernel, Limit, ThreadId};
use trapbox_machine::Arch;

use super::{Builder, Checkpoint, Sandbox};
use crate::{
    Error,
    investigation::{
        checks::abi::{self, AbiCheck},
        replay::{Edit, Replay},
    },
    runner::{End, Guest, Halt, Instrument, Instruments, Moment, Now, Scene, Violation},
};

/// Looking.
impl Sandbox {
    pub(crate) fn settings(&self) -> &Builder {
        &self.settings
    }

    pub(crate) fn machine_arch(&self) -> Arch {
        self.runner.cpu.arch()
    }

    pub(crate) fn guest(&self) -> &Guest {
        &self.state.guest
    }

    pub(crate) fn scene(&self) -> Scene<'_> {
        self.runner.scene(&self.state.guest)
    }

    /// The thread that is about to run, or that faulted.
    pub(crate) fn now(&self) -> Result<Now<'_>, Error> {
        self.scene().thread(self.state.guest.current).ok_or_else(|| Error::invalid("the guest has exited"))
    }

    /// The same, but only where the guest can go on and so may be edited.
    pub(crate) fn live(&self) -> Result<Now<'_>, Error> {
        match self.state.guest.end {
            Some(_) => Err(Error::invalid("the guest has ended; restore a saved state to go on")),
            None => self.now(),
        }
    }

    /// The instruction count at which the limit and the report's count start.
    pub(crate) fn counted_from(&self) -> u64 {
        self.state.counted_from
    }

    /// `None` where that check is off.
    pub(crate) fn abi_check(&self) -> Option<&AbiCheck> {
        self.state.abi.as_ref()
    }
}

/// Running.
impl Sandbox {
    /// Runs the live guest under its checks, its hooks and `extra`, within the instruction limit, and serves its
    /// stubs. The return of a call is a pause, after which there is nothing to run until the next call.
    pub(crate) fn advance(&mut self, until: Moment, extra: Instruments<'_, '_>) -> Result<Halt, Error> {
        match self.state.driver.as_ref().map(|driver| driver.advance()) {
            Some(advance) => advance(self, until, extra),
            None => self.drive(until, extra),
        }
    }

    /// The same through a stretch that checks and tracers have seen already.
    pub(crate) fn advance_again(&mut self, until: Moment, extra: Instruments<'_, '_>) -> Result<Halt, Error> {
        let waiting = std::mem::take(&mut self.instruments);
        let halt = self.advance(until, extra);
        self.instruments = waiting;
        halt
    }

    /// One stretch of [`Self::advance`], which also ends where the driver pauses it.
    pub(crate) fn drive(&mut self, until: Moment, extra: Instruments<'_, '_>) -> Result<Halt, Error> {
        let limit = self.settings.max_instructions;
        let last = limit.map_or(Moment::NEVER, |limit| Moment::after(self.state.counted_from.saturating_add(limit)));
        self.hooks.has_paused = false;
        let mut all: Vec<&mut dyn Instrument> = Vec::new();
        all.extend(self.instruments.iter_mut().map(|each| &mut **each as &mut dyn Instrument));
        all.extend(extra.iter_mut().map(|each| &mut **each as &mut dyn Instrument));
        all.extend(self.state.abi.as_mut().map(|abi| abi as &mut dyn Instrument));
        all.extend(self.state.driver.as_deref_mut().map(|driver| driver as &mut dyn Instrument));
        if !self.hooks.is_empty() {
            all.push(&mut self.hooks);
        }
        let guest = &mut self.state.guest;
        let halt = self.runner.drive(guest, until.min(last), &mut all)?;
        if let Some(suspect) = self.state.abi.as_mut().and_then(AbiCheck::take_suspect) {
            abi::investigate(&mut self.runner, &self.state.history, guest, suspect)?;
        }
        match (halt, limit) {
            (Halt::Reached, Some(amount)) if until > last || guest.moment() < until => {
                guest.end = Some(End::Limit(Limit::instructions(amount)));
                Ok(Halt::Ended)
            }
            _ => Ok(halt),
        }
    }

    /// Whether a hook has paused the last stretch. Others may have paused it at the same moment.
    pub(crate) fn is_paused_by_hook(&self) -> bool {
        self.hooks.has_paused
    }

    /// Lets `instrument` watch every live run from now on.
    pub(crate) fn attach(&mut self, instrument: impl Instrument + 'static) {
        self.instruments.push(Box::new(instrument));
    }

    pub(crate) fn count_from(&mut self, instructions: u64) {
        self.state.counted_from = instructions;
    }

    pub(crate) fn set_instruction_limit(&mut self, limit: Option<u64>) {
        self.settings.max_instructions = limit;
    }

    /// A silent run from the start up to the present.
    pub(crate) fn replay(&mut self, thread: ThreadId) -> Replay<'_> {
        let Checkpoint { history, guest, .. } = &self.state;
        Replay { runner: &mut self.runner, history, goal: guest, thread, progress: &|_, _| {} }
    }
}

/// Changing.
impl Sandbox {
    /// Changes the guest from outside, in a way that replay can repeat.
    pub(crate) fn edit(&mut self, edit: impl Fn(&mut Kernel) + 'static) {
        let edit: Edit = Rc::new(edit);
        if let Some(driver) = &mut self.state.driver {
            driver.before_edit(self.state.guest.moment(), &edit);
        }
        self.state.history.edit(&mut self.state.guest, edit);
        let scene = self.runner.scene(&self.state.guest);
        self.instruments.iter_mut().for_each(|each| each.edited(&scene));
        if let Some(abi) = &mut self.state.abi {
            abi.edited(&scene);
        }
    }

    /// Only for what a replay need not repeat, such as how the guest has ended. All else is an [edit](Self::edit).
    pub(crate) fn guest_mut(&mut self) -> &mut Guest {
        &mut self.state.guest
    }

    /// Ends the guest with what the `abi` check has found at a call from the host or of a stub.
    pub(crate) fn fail(&mut self, abi::Failure { thread, fault, suspect }: abi::Failure) -> Result<(), Error> {
        let Checkpoint { history, guest, .. } = &mut self.state;
        guest.end = Some(End::Violation(thread, Violation::Found(fault)));
        suspect.map_or(Ok(()), |suspect| abi::investigate(&mut self.runner, history, guest, suspect))
    }

    /// The present. A clone of it is cheap.
    pub(crate) fn state(&self) -> &Checkpoint {
        &self.state
    }

    /// Goes to another point of the same history, and returns the one that was left. Instruments are not told.
    pub(crate) fn replace_state(&mut self, state: Checkpoint) -> Checkpoint {
        std::mem::replace(&mut self.state, state)
    }

    /// Tells checks and tracers that the guest won't go on from where they saw it last.
    pub(crate) fn reset_instruments(&mut self) {
        self.instruments.iter_mut().for_each(|each| each.restored());
    }
}
