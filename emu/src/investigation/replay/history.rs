//! All that is needed to run a guest again: where it started, and what its owner did to it since.

use std::rc::Rc;

use trapbox_linux::Kernel;

use crate::{
    Error,
    runner::{Guest, Halt, Instruments, Moment, Runner},
};

/// Past this many edits the history starts anew, so that endless calls into one sandbox take bounded memory.
const MOST_EDITS: usize = 1 << 16;

/// A change from outside. It must do the same whenever it is applied to the same state.
pub(crate) type Edit = Rc<dyn Fn(&mut Kernel)>;

#[derive(Clone)]
pub(crate) struct History {
    start: Rc<Guest>,
    edits: Rc<Vec<(Moment, Edit)>>,
}

impl History {
    pub fn starting_at(guest: &Guest) -> Self {
        Self { start: Rc::new(guest.clone()), edits: Rc::default() }
    }

    /// Applies `edit` to `guest`, whose history this is.
    pub fn edit(&mut self, guest: &mut Guest, edit: Edit) {
        edit(&mut guest.kernel);
        if self.edits.len() == MOST_EDITS {
            *self = Self::starting_at(guest);
        } else {
            Rc::make_mut(&mut self.edits).push((guest.moment(), edit));
        }
    }

    pub fn rewind(&self) -> Rerun {
        Rerun { guest: Guest::clone(&self.start), edits: Rc::clone(&self.edits), applied: 0 }
    }
}

/// A guest on its way through a history. It repeats no output or host write. A clone is a checkpoint.
#[derive(Clone)]
pub(crate) struct Rerun {
    pub guest: Guest,
    edits: Rc<Vec<(Moment, Edit)>>,
    applied: usize,
}

impl Rerun {
    /// As [`Runner::drive`], with the edits up to and including those at `until`.
    pub fn drive(
        &mut self,
        runner: &mut Runner,
        until: Moment,
        instruments: Instruments<'_, '_>,
    ) -> Result<Halt, Error> {
        while let Some((moment, edit)) = self.edits.get(self.applied).filter(|(moment, _)| *moment <= until) {
            match runner.drive(&mut self.guest, *moment, instruments)? {
                Halt::Reached => edit(&mut self.guest.kernel),
                halt => return Ok(halt),
            }
            self.applied += 1;
            instruments.iter_mut().for_each(|each| each.edited(&runner.scene(&self.guest)));
        }
        runner.drive(&mut self.guest, until, instruments)
    }
}
