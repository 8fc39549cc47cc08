//! Traces and breakpoint hits: lines on what the guest does, written while it does it.

mod breaks;
mod calls;
mod places;
mod record;
mod sink;
mod syscalls;
mod tracer;

use std::{cell::RefCell, ops::Range, rc::Rc};

use breaks::Breaks;
pub(crate) use breaks::Place;
use clap::ValueEnum;
pub(crate) use sink::{Format, Sink};
use tracer::Tracer;

use crate::{Error, Sandbox, investigation::stack::CallRecorder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Kind {
    /// Syscalls and their results, as strace shows them
    Syscalls,
    /// Calls and returns, as an indented tree
    Calls,
    /// Each instruction, and what it changed
    Instructions,
}

/// What is traced must pass all three. An empty list lets everything pass.
pub(crate) struct Filter {
    pub functions: Vec<String>,
    pub modules: Vec<String>,
    /// Counted as the report counts them.
    pub instructions: Range<u64>,
}

/// The instruments that write to one sink.
pub(crate) struct Tracing {
    sink: Sink,
    tracer: Option<Rc<RefCell<Tracer>>>,
    breaks: Option<Rc<RefCell<Breaks>>>,
}

impl Tracing {
    pub fn start(sandbox: &mut Sandbox, sink: Sink, kinds: &[Kind], filter: Filter, places: Vec<Place>) -> Self {
        let tracer = (!kinds.is_empty()).then(|| {
            let tracer = Rc::new(RefCell::new(Tracer::new(sink.clone(), kinds, filter)));
            sandbox.attach(Rc::clone(&tracer));
            tracer
        });
        let breaks = (!places.is_empty()).then(|| {
            let calls = Rc::<RefCell<CallRecorder>>::default();
            let breaks =
                Rc::new(RefCell::new(Breaks::new(sink.clone(), sandbox.machine_arch(), places, Rc::clone(&calls))));
            sandbox.attach(calls);
            sandbox.attach(Rc::clone(&breaks));
            breaks
        });
        Self { sink, tracer, breaks }
    }

    /// Whether a write has failed. The instruments then pause the run, and [`Self::finish`] tells why.
    pub fn has_failed(&self) -> bool {
        self.sink.has_failed()
    }

    /// Writes what is left. Returns remarks on the names that matched nothing.
    pub fn finish(self, sandbox: &Sandbox) -> Result<Vec<String>, Error> {
        let mut remarks = Vec::new();
        remarks.extend(self.tracer.iter().flat_map(|tracer| tracer.borrow_mut().finish(sandbox.instructions())));
        remarks.extend(self.breaks.iter().flat_map(|breaks| breaks.borrow().remarks()));
        self.sink.close().map(|()| remarks)
    }
}
