//! What the host did during a call, so that a second run can do the same without calling a closure again.

use std::rc::Rc;

use trapbox_linux::ThreadId;

use super::Spot;
use crate::{
    investigation::replay::Edit,
    runner::{Guest, Moment},
};

/// A longer call is repeated only this far.
const MOST_EVENTS: usize = 1 << 17;

#[derive(Clone)]
pub(in crate::tools::call) struct Script {
    /// Just before the host's call instruction.
    pub(super) start: Rc<Guest>,
    pub(super) function: u64,
    /// The unspecified bits above each narrow argument, by its position.
    pub(super) arguments: Vec<(usize, Spot)>,
    pub(super) events: Rc<Vec<Event>>,
    /// Those of the stub that is being served.
    stub_edits: Option<Vec<Edit>>,
}

#[derive(Clone)]
pub(super) enum Event {
    /// A change between two instructions, as of a register before the first.
    Edit(Moment, Edit),
    Stub(Served, Vec<Edit>),
}

/// One call of a stub.
#[derive(Clone)]
pub(in crate::tools::call) struct Served {
    pub thread: ThreadId,
    pub pc: u64,
    /// As the report shows them. `None` where the stub declares none, so that they may be leftovers.
    pub args: Option<Vec<String>>,
    /// Whether the caller can know no more of the callee than the calling convention says.
    pub is_opaque: bool,
    /// The unspecified bits above a narrow result.
    pub above_result: Option<Spot>,
    /// Whether the integer result register is left unspecified, wholly or in part.
    pub leaves_result_open: bool,
}

impl Script {
    pub fn new(guest: &Guest, function: u64, arguments: Vec<(usize, Spot)>) -> Self {
        Self { start: Rc::new(guest.clone()), function, arguments, events: Rc::default(), stub_edits: None }
    }

    pub fn add_edit(&mut self, moment: Moment, edit: &Edit) {
        match &mut self.stub_edits {
            Some(edits) => edits.push(Rc::clone(edit)),
            None => self.add(Event::Edit(moment, Rc::clone(edit))),
        }
    }

    pub fn begin_stub(&mut self) {
        self.stub_edits = Some(Vec::new());
    }

    pub fn end_stub(&mut self, served: Served) {
        let edits = self.stub_edits.take().unwrap_or_default();
        self.add(Event::Stub(served, edits));
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.events.len() == MOST_EVENTS
    }

    pub(super) fn has_unspecified_bits(&self) -> bool {
        let has_some = |event: &Event| matches!(event, Event::Stub(served, _) if served.is_opaque);
        !self.arguments.is_empty() || self.events.iter().any(has_some)
    }

    fn add(&mut self, event: Event) {
        if !self.is_cut_short() {
            Rc::make_mut(&mut self.events).push(event);
        }
    }
}
