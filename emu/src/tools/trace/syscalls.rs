//! One record for each syscall, written when it is over.

use std::collections::BTreeMap;

use trapbox_linux::{Described, Errno, Event, Syscall, ThreadId};

use super::{Sink, record::Record};
use crate::{
    report::Address,
    runner::{Now, Scene},
};

/// The traced syscalls that are under way, each as it looked when it was made.
#[derive(Default)]
pub(super) struct Syscalls(BTreeMap<ThreadId, Described>);

impl Syscalls {
    pub fn begin(&mut self, now: &Now<'_>) {
        let call = now.kernel.requested_syscall(now.thread);
        self.0.insert(now.thread, now.kernel.describe_syscall(now.thread, call));
    }

    pub fn event(&mut self, scene: &Scene<'_>, event: &Event, sink: &Sink) {
        let kernel = &scene.guest.kernel;
        let (thread, result, ending) = match *event {
            Event::SyscallFinished { thread, result, .. } => (thread, Some(result), None),
            Event::Executed { thread } => (thread, Some(0), Some("0")),
            Event::HandlerEntered { thread, .. } => (thread, None, Some("? (to be restarted)")),
            Event::HandlerReturned { thread } | Event::Exited { thread } => (thread, None, None),
            _ => return,
        };
        let Some(start @ Described { call, .. }) = self.0.remove(&thread) else { return };
        let text = match (ending, result) {
            (None, Some(result)) => kernel.describe_result(thread, start, result),
            _ => format!("{start} = {}", ending.unwrap_or("?")),
        };
        sink.write(kernel.instructions(), thread, record(&call, result, text));
    }

    pub fn finish(&mut self, instructions: u64, sink: &Sink) {
        for (thread, start @ Described { call, .. }) in std::mem::take(&mut self.0) {
            let remark = if matches!(call.name, Some("exit" | "exit_group")) { "" } else { " (unfinished)" };
            sink.write(instructions, thread, record(&call, None, format!("{start} = ?{remark}")));
        }
    }
}

fn record(call: &Syscall, result: Option<i64>, text: String) -> Record<'static> {
    Record::Syscall {
        name: call.name,
        number: call.number,
        args: call.args.map(Address),
        result: result.map(|result| result.to_string()),
        error: result.and_then(Errno::from_result).map(Errno::name),
        text,
    }
}
