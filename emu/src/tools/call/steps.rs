//! The list of each instruction that a call executed in generated code, and of what it changed.

use std::ops::Range;

use trapbox_linux::ThreadId;
use trapbox_machine::{Access, DataAccess, Registers};

use super::Calls;
use crate::{
    Report,
    investigation::step::{Executed, changes},
    report::{Change, Instruction, Step},
    runner::{Needs, Now, code_map::CodeMap},
};

/// After this many, the call goes on at full speed.
const MOST_STEPS: usize = 256;

#[derive(Clone)]
struct Record {
    instruction: Executed,
    changes: Vec<Change>,
    read: Option<u64>,
    next: u64,
}

#[derive(Clone)]
pub(super) struct Trace {
    thread: ThreadId,
    generated: Vec<Range<u64>>,
    /// The instruction that is about to run, read before it can overwrite itself.
    coming: Option<Executed>,
    /// One more than are listed, where there are more.
    records: Vec<Record>,
}

impl Trace {
    /// `None` where the function is not generated code.
    pub fn of(now: &Now<'_>, function: u64) -> Option<Self> {
        let generated = now.target().is_generated(function).then(|| CodeMap::of(now).generated)?;
        Some(Self { thread: now.thread, generated, coming: None, records: Vec::new() })
    }

    fn is_open(&self, thread: ThreadId) -> bool {
        thread == self.thread && self.records.len() <= MOST_STEPS && !self.is_in_zeros()
    }

    /// Zeros are valid instructions on arm and x86_64, so code without a return runs on through its whole page.
    fn is_in_zeros(&self) -> bool {
        let is_zeros = |record: &Record| record.instruction.bytes().iter().all(|&byte| byte == 0);
        self.records.last_chunk::<3>().is_some_and(|last| last.iter().all(is_zeros))
    }

    pub fn covers(&self, thread: ThreadId, pc: u64) -> bool {
        self.is_open(thread) && self.generated.iter().any(|range| range.contains(&pc))
    }

    pub fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        self.coming = self.covers(now.thread, now.registers.pc).then(|| Executed::coming(now, needs));
        needs.branches |= self.coming.is_none() && self.is_open(now.thread);
    }

    pub fn record(&mut self, now: &Now<'_>, before: &Registers, accesses: &[DataAccess]) {
        let Some(instruction) = self.coming.take() else { return };
        let changes = changes(now, before, accesses);
        let read = accesses.iter().find(|access| access.access == Access::Read).map(|load| load.address);
        self.records.push(Record { instruction, changes, read, next: now.registers.pc });
    }

    pub fn describe(&self, calls: &Calls, report: &mut Report) {
        for Record { instruction, changes, read, next } in self.records.iter().take(MOST_STEPS) {
            let reads = read.map(|address| format!("reads {address:#x}"));
            let enters = calls.stubs.get(next).map(|stub| format!("to {}", stub.name));
            let comment = reads.into_iter().chain(enters).reduce(|reads, enters| format!("{reads}, {enters}"));
            let code = Instruction { comment, ..instruction.listed(report.arch.machine(), &calls.disassembly) };
            report.steps.push(Step { code, changes: changes.clone() });
        }
        if self.is_in_zeros() {
            report.notes.push("the code ran into zeros, and the steps end there".to_owned());
        } else if self.records.len() > MOST_STEPS {
            report.notes.push(format!("only the first {MOST_STEPS} steps are listed"));
        }
    }
}
