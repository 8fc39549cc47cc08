//! The list of each instruction that a call executed in generated code, and of what it changed.

use std::{cell::RefCell, collections::HashMap, ops::Range, rc::Rc};

use trapbox_linux::ThreadId;
use trapbox_machine::{Access, DataAccess, Mode, Registers, Slot, Watch};

use super::Calls;
use crate::{
    Arch, Report,
    checks::abi::CodeMap,
    report::{Address, Change, Instruction, Step, hex},
    runner::{LONGEST_INSTRUCTION, Needs, Now},
};

/// After this many, the call goes on at full speed.
const MOST_STEPS: usize = 256;
/// Of one store. `fxsave` and the like write more.
const MOST_BYTES: usize = 64;

/// The text of instructions that have been listed before. Disassembling takes longer than a whole small call.
pub(super) type Cache = Rc<RefCell<HashMap<Executed, Rc<str>>>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Executed {
    pc: u64,
    mode: Mode,
    bytes: [u8; LONGEST_INSTRUCTION],
    length: u8,
}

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
        let (pc, mode) = (now.registers.pc, now.registers.mode(now.arch));
        self.coming = self.covers(now.thread, pc).then(|| {
            let mut bytes = [0; LONGEST_INSTRUCTION];
            now.memory.peek(now.space, pc, &mut bytes);
            let length = now.cpu.shape(mode, &bytes).map_or(0, |shape| shape.length);
            bytes[usize::from(length)..].fill(0);
            Executed { pc, mode, bytes, length }
        });
        if self.coming.is_some() {
            needs.steps = true;
            needs.watches.push(Watch { addresses: 0..u64::MAX, reads: true, writes: true });
        } else {
            needs.branches |= self.is_open(now.thread);
        }
    }

    pub fn record(&mut self, now: &Now<'_>, before: &Registers, accesses: &[DataAccess]) {
        let Some(instruction) = self.coming.take() else { return };
        let change = |place: &str, value: u128| Change { place: place.to_owned(), value: format!("{value:#x}") };
        let differs = |slot| slot != Slot::Pc && before.get(slot) != now.registers.get(slot);
        let changed = now.arch.registers().iter().filter(|register| differs(register.slot));
        let mut changes: Vec<_> =
            changed.map(|register| change(register.name, now.registers.get(register.slot))).collect();
        for store in accesses.iter().filter(|access| access.access == Access::Write) {
            let mut bytes = vec![0; (store.size as usize).min(MOST_BYTES)];
            now.memory.peek(now.space, store.address, &mut bytes);
            for (address, word) in
                (store.address..).step_by(now.arch.word_size()).zip(bytes.chunks(now.arch.word_size()))
            {
                let value = word.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
                changes.push(change(&format!("[{address:#x}]"), value));
            }
        }
        let read = accesses.iter().find(|access| access.access == Access::Read).map(|load| load.address);
        self.records.push(Record { instruction, changes, read, next: now.registers.pc });
    }

    pub fn describe(&self, calls: &Calls, report: &mut Report) {
        for Record { instruction, changes, read, next } in self.records.iter().take(MOST_STEPS) {
            let reads = read.map(|address| format!("reads {address:#x}"));
            let enters = calls.stubs.get(next).map(|stub| format!("to {}", stub.name));
            let code = Instruction {
                pc: Address(instruction.pc),
                bytes: hex(instruction.bytes()),
                instruction: instruction.text(report.arch, &calls.disassembly).to_string(),
                comment: reads.into_iter().chain(enters).reduce(|reads, enters| format!("{reads}, {enters}")),
            };
            report.steps.push(Step { code, changes: changes.clone() });
        }
        if self.is_in_zeros() {
            report.notes.push("the code ran into zeros, and the steps end there".to_owned());
        } else if self.records.len() > MOST_STEPS {
            report.notes.push(format!("only the first {MOST_STEPS} steps are listed"));
        }
    }
}

impl Executed {
    fn bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }

    fn text(self, arch: Arch, cache: &Cache) -> Rc<str> {
        const MOST_CACHED: usize = 1 << 14;
        let mut cache = cache.borrow_mut();
        if cache.len() == MOST_CACHED {
            cache.clear();
        }
        let text = cache
            .entry(self)
            .or_insert_with(|| trapbox_isa::disassemble(arch, self.mode, self.bytes(), self.pc).text.into());
        Rc::clone(text)
    }
}
