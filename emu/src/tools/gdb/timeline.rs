//! Puts a guest at any moment of its history, by going back to a checkpoint and replaying from there.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use trapbox_linux::Kernel;

use super::{checkpoints::Checkpoints, link::Attention};
use crate::{
    Error, Sandbox,
    investigation::replay::Edit,
    runner::{End, Guest, Halt, Instruments, Moment},
    sandbox::Checkpoint,
};

/// Host time between two checkpoints, and so about the longest that a step back from the present takes. The clock
/// decides only where checkpoints lie, which the guest can't tell.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(200);
/// Instructions between two looks at the clock.
const LEG: u64 = 1 << 19;
/// A replay leaves checkpoints at these distances before its goal, which makes further steps back cheap.
const APPROACH: [u64; 4] = [1 << 22, 1 << 17, 1 << 12, 1 << 7];
/// Past this many edits the history starts anew, so that they take bounded memory.
const MOST_EDITS: usize = 1 << 16;

pub(super) struct Timeline<'a> {
    pub sandbox: &'a mut Sandbox,
    attention: Attention,
    is_interrupted: bool,
    checkpoints: Checkpoints,
    last_checkpoint: Instant,
    /// The debugger's, in order. The state at a moment includes the edits of that moment.
    edits: Vec<(Moment, Edit)>,
    applied: usize,
    /// The furthest state reached, while the guest is at an earlier one. Checks and tracers wait for it there.
    frontier: Option<Checkpoint>,
}

/// A whole timeline as it was, to undo edits with.
pub(super) struct Bookmark {
    state: Checkpoint,
    checkpoints: Checkpoints,
    edits: Vec<(Moment, Edit)>,
    applied: usize,
    frontier: Option<Checkpoint>,
}

impl Bookmark {
    pub fn kernel(&self) -> &Kernel {
        &self.state.guest().kernel
    }
}

impl<'a> Timeline<'a> {
    pub fn new(sandbox: &'a mut Sandbox, attention: Attention) -> Self {
        Self {
            checkpoints: Checkpoints::starting_at(sandbox.state()),
            sandbox,
            attention,
            is_interrupted: false,
            last_checkpoint: Instant::now(),
            edits: Vec::new(),
            applied: 0,
            frontier: None,
        }
    }

    pub fn guest(&self) -> &Guest {
        self.sandbox.guest()
    }

    pub fn moment(&self) -> Moment {
        self.guest().moment()
    }

    pub fn start(&self) -> Moment {
        self.checkpoints.start()
    }

    pub fn can_go_back(&self) -> bool {
        self.guest().kernel.can_replay()
    }

    pub fn is_over(&self) -> bool {
        self.guest().end.is_some() || self.sandbox.has_returned()
    }

    /// Whether the debugger has asked for a stop since this was last called.
    pub fn take_interrupt(&mut self) -> bool {
        std::mem::take(&mut self.is_interrupted)
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark {
            state: self.sandbox.state().clone(),
            checkpoints: self.checkpoints.clone(),
            edits: self.edits.clone(),
            applied: self.applied,
            frontier: self.frontier.clone(),
        }
    }

    /// The guest must have had no dealings with the host since the bookmark was made.
    pub fn return_to(&mut self, Bookmark { state, checkpoints, edits, applied, frontier }: Bookmark) {
        self.sandbox.replace_state(state);
        self.checkpoints = checkpoints;
        self.frontier = frontier;
        self.edits = edits;
        self.applied = applied;
        self.sandbox.reset_instruments();
    }

    /// Makes the present the start of history.
    pub fn forget_past(&mut self) {
        self.checkpoints = Checkpoints::starting_at(self.sandbox.state());
        (self.edits, self.applied) = (Vec::new(), 0);
    }

    /// Changes the guest. In the past that starts a new history, in which input and output happen afresh.
    pub fn edit(&mut self, edit: impl Fn(&mut Kernel) + 'static) {
        if self.edits.len() >= MOST_EDITS && self.frontier.is_none() {
            self.forget_past();
        }
        if self.frontier.take().is_some() {
            self.edits.truncate(self.applied);
            let diverge = self.sandbox.guest_mut().kernel.diverge();
            self.edits.push((self.moment(), Rc::new(diverge)));
            self.sandbox.reset_instruments();
        }
        self.edits.push((self.moment(), Rc::new(edit)));
        self.apply_edits();
        self.checkpoints.rewrite(self.sandbox.state());
    }

    /// Runs forwards a little, and at most to `until`. Returns false if that was cut short by the debugger: the
    /// guest is then between two states, and must go on or go back before it is shown.
    pub fn advance(&mut self, until: Moment, watchers: Instruments<'_, '_>) -> Result<bool, Error> {
        let next_edit = self.edits.get(self.applied).map(|(moment, _)| *moment);
        let frontier = self.frontier.as_ref().map(|state| state.guest().moment());
        let leg_end = Moment::after(self.moment().instructions.saturating_add(LEG));
        let mut halt =
            self.run([next_edit, frontier].into_iter().flatten().fold(until.min(leg_end), Moment::min), watchers)?;
        if halt.is_some() && frontier.is_some_and(|frontier| frontier <= self.moment()) {
            self.return_to_frontier();
            // A breakpoint that was reported there has been reached anew.
            self.sandbox.guest_mut().rearm_breakpoint();
            halt = self.run(self.moment(), watchers)?;
        }
        if halt.is_some() && !self.is_over() {
            self.apply_edits();
            if self.last_checkpoint.elapsed() >= CHECKPOINT_INTERVAL {
                self.checkpoint();
            }
        }
        Ok(halt.is_some())
    }

    pub fn checkpoint(&mut self) {
        if self.can_go_back() && !self.is_over() {
            self.checkpoints.add(self.sandbox.state());
        }
        self.last_checkpoint = Instant::now();
    }

    /// Goes to a moment that the guest has been at. Does nothing where it can't be replayed.
    pub fn seek(&mut self, goal: Moment) -> Result<(), Error> {
        if self.can_go_back() {
            self.restore(self.checkpoints.up_to(goal).clone());
            self.replay_to(goal, &mut [])?;
        }
        Ok(())
    }

    /// Shows `watchers` the stretch from the last checkpoint before `end` up to `end`. Returns where it starts, or
    /// `None` if nothing lies before `end`.
    pub fn review(&mut self, end: Moment, watchers: Instruments<'_, '_>) -> Result<Option<Moment>, Error> {
        let Some(state) = self.checkpoints.before(end).cloned() else { return Ok(None) };
        self.restore(state);
        let start = self.moment();
        self.sandbox.guest_mut().rearm_breakpoint();
        self.replay_to(end, watchers).map(|()| Some(start))
    }

    pub fn return_to_frontier(&mut self) {
        if let Some(frontier) = self.frontier.take() {
            self.sandbox.replace_state(frontier);
            self.applied = self.edits.len();
        }
    }

    fn restore(&mut self, state: Checkpoint) {
        self.applied = self.edits.partition_point(|(moment, _)| *moment <= state.guest().moment());
        let left = self.sandbox.replace_state(state);
        self.frontier.get_or_insert(left);
        self.last_checkpoint = Instant::now();
    }

    fn replay_to(&mut self, goal: Moment, watchers: Instruments<'_, '_>) -> Result<(), Error> {
        let start = self.moment().instructions;
        let distances = APPROACH.into_iter().filter(|distance| goal.instructions.saturating_sub(start) > 2 * distance);
        for stop in distances.map(|distance| Moment::after(goal.instructions - distance)).chain([goal]) {
            while !(self.advance(stop, watchers)? && self.moment() >= stop || self.is_over()) {}
            if stop < goal {
                self.checkpoint();
            }
        }
        Ok(())
    }

    /// `None` where the debugger interrupts it.
    fn run(&mut self, until: Moment, watchers: Instruments<'_, '_>) -> Result<Option<Halt>, Error> {
        let halt = match self.frontier {
            Some(_) => self.sandbox.advance_again(until, watchers),
            None => self.sandbox.advance(until, watchers),
        };
        let end = &mut self.sandbox.guest_mut().end;
        let is_interrupted = end.take_if(|end| matches!(end, End::Interrupted) && self.attention.take()).is_some();
        self.is_interrupted |= is_interrupted;
        Ok(Some(halt?).filter(|_| !is_interrupted))
    }

    fn apply_edits(&mut self) {
        while let Some((_, edit)) = self.edits.get(self.applied).filter(|(moment, _)| *moment <= self.moment()) {
            let edit = Rc::clone(edit);
            self.sandbox.edit(move |kernel| edit(kernel));
            self.applied += 1;
        }
    }
}
