//! The `wx` check: no page may be writable and executable at once.

use std::{collections::BTreeSet, ops::Range};

use trapbox_linux::{Errno, Event, ThreadId};
use trapbox_machine::{Prot, memory::Label};

use crate::{
    Cause, Fault,
    report::Address,
    runner::{Instrument, Needs, Now, Scene, Verdict},
};

#[derive(Default)]
pub(super) struct WxCheck {
    /// Whether the program's first instruction has been stopped at.
    has_started: bool,
    /// Threads whose whole space has to be looked at before they run.
    unexamined: BTreeSet<ThreadId>,
}

impl Instrument for WxCheck {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        needs.events = true;
        if !std::mem::replace(&mut self.has_started, true) {
            self.unexamined.insert(now.thread);
        }
        if self.unexamined.contains(&now.thread) {
            needs.breakpoints.insert(now.registers.pc);
        }
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        if self.unexamined.remove(&now.thread) { examine(now, 0..u64::MAX) } else { Verdict::Continue }
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        match event {
            Event::Executed { thread, .. } => self.unexamined.extend([*thread]),
            Event::SyscallFinished { thread, call, result } => {
                let start = match (call.name.unwrap_or_default(), Errno::from_result(*result)) {
                    ("mmap" | "mmap2" | "shmat", None) => *result as u64,
                    ("mprotect" | "pkey_mprotect", None) => call.args[0],
                    _ => return Verdict::Continue,
                };
                if let Some(now) = scene.thread(*thread) {
                    return examine(&now, start..start.saturating_add(call.args[1].max(1)));
                }
            }
            _ => {}
        }
        Verdict::Continue
    }

    fn edited(&mut self, _: &Scene<'_>) {
        self.has_started = false;
    }
}

fn examine(now: &Now<'_>, range: Range<u64>) -> Verdict {
    let mut mappings = now.memory.mappings_in(now.space, range.clone());
    let Some(mapping) = mappings.find(|mapping| mapping.prot.contains(Prot::WRITE | Prot::EXEC)) else {
        return Verdict::Continue;
    };
    let hint = match mapping.label {
        Label::Special("[stack]") => "link with -z noexecstack, and give assembly files a .note.GNU-stack section",
        Label::File(_) if range.start == 0 => "link code and data into separate segments (no -N or --omagic)",
        _ => "map the page rw-, write the code, then mprotect it to r-x; or map one memfd twice, as rw- and as r-x",
    };
    let mut fault = Fault::new(Cause::Wx, now.registers.pc, "a page is writable and executable at once", hint);
    fault.address = Some(Address(mapping.start.max(range.start)));
    Verdict::Violation(now.thread, Box::new(fault))
}
