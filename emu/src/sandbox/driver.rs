//! How the floor above takes part in a run.
//!
//! [`Sandbox::run`] has to serve stubs, a report has to describe the call, and a checkpoint has to keep both. The
//! sandbox knows of none of these: it holds a [`Driver`], which the first call or stub puts there.

use std::any::Any;

use super::Sandbox;
use crate::{
    Error, Outcome, Report,
    investigation::replay::Edit,
    runner::{Guest, Halt, Instrument, Instruments, Moment, Runner},
};

/// Does what [`Sandbox::advance`] promises, out of stretches of [`Sandbox::drive`].
pub(crate) type Advance = fn(&mut Sandbox, Moment, Instruments<'_, '_>) -> Result<Halt, Error>;

/// An instrument that also acts for the host where it has paused the run. It is a part of each checkpoint.
pub(crate) trait Driver: Instrument + Any {
    fn clone_box(&self) -> Box<dyn Driver>;

    /// No method, since it needs the whole sandbox, of which `self` is a part.
    fn advance(&self) -> Advance;

    /// The host is about to change the guest.
    fn before_edit(&mut self, moment: Moment, edit: &Edit);

    /// Set once the guest has done what it was asked to, though it could go on.
    fn result(&self) -> Option<&Outcome>;

    /// How much of standard output and error belongs to earlier reports.
    fn output_from(&self) -> [usize; 2];

    /// Adds what it knows to a report.
    fn describe(&self, sandbox: &Sandbox, report: &mut Report);
}

impl Clone for Box<dyn Driver> {
    fn clone(&self) -> Self {
        self.clone_box()
    }
}

impl Sandbox {
    pub(crate) fn driver<D: Driver>(&self) -> Option<&D> {
        (self.state.driver.as_deref()? as &dyn Any).downcast_ref()
    }

    /// The driver, which is made if there is none, with the means to look at the guest and to run clones of it.
    pub(crate) fn driver_mut<D: Driver + Default>(&mut self) -> (&mut D, &mut Runner, &Guest) {
        let driver: &mut dyn Any = &mut **self.state.driver.get_or_insert_with(|| Box::new(D::default()));
        (driver.downcast_mut().expect("a sandbox has one kind of driver"), &mut self.runner, &self.state.guest)
    }

    /// Whether a call has returned, so that there is nothing to run until the next.
    pub(crate) fn has_returned(&self) -> bool {
        self.result().is_some()
    }

    pub(super) fn result(&self) -> Option<&Outcome> {
        self.state.driver.as_ref()?.result()
    }
}
