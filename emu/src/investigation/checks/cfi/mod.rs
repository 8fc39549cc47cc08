//! The `cfi` check: at each instruction, the unwind tables must give the true caller and its registers.
//!
//! Checked code runs one instruction at a time. All other code runs freely, and only its calls are recorded.

mod compare;
mod scope;

use std::collections::HashMap;

use compare::{Comparison, Examiner, Truth, saved_registers};
use scope::Scope;
use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Arch, Branch, Flow, Prot, Register, SpaceId};

use crate::{
    Fault,
    ground::symbols::Target,
    investigation::stack::{CallRecorder, Registrations, RunningCall},
    runner::{Instrument, LONGEST_INSTRUCTION, Needs, Now, Scene, Verdict},
};

const MOST_ACTIVATIONS: usize = 1 << 18;

/// A call, by its CFA and its return address.
type Activation = (u64, u64);

pub(super) struct CfiCheck {
    scope: Scope,
    recorder: CallRecorder,
    tables: Registrations,
    saved: Vec<&'static Register>,
    /// What those registers held when each activation first ran checked code.
    at_entry: HashMap<(ThreadId, Activation), Vec<u64>>,
    /// The space that `scope` and `tables` have seen as it now is.
    surveyed: Option<SpaceId>,
    pushed: u64,
    /// The checked instruction that ran last, if the one before this was checked.
    previous: Option<(ThreadId, u64)>,
    /// To be raised at the next breakpoint, which is at the instruction that it is about.
    found: Option<Box<Fault>>,
    has_compared: bool,
}

impl CfiCheck {
    /// With no `modules` it checks all code but the system's.
    pub fn new(modules: Vec<String>) -> Self {
        Self {
            scope: Scope::new(modules),
            recorder: CallRecorder::default(),
            tables: Registrations::default(),
            saved: Vec::new(),
            at_entry: HashMap::new(),
            surveyed: None,
            pushed: 0,
            previous: None,
            found: None,
            has_compared: false,
        }
    }

    fn survey(&mut self, target: &Target<'_>) {
        if self.surveyed.replace(target.space) != Some(target.space) {
            self.saved = saved_registers(target.arch);
            self.pushed = target.arch.pushed_by_call();
            self.scope.forget();
            self.tables.look_in(target);
        }
    }

    fn examine(&mut self, now: &Now<'_>, target: &Target<'_>) -> Option<Box<Fault>> {
        let RunningCall { cfa, return_address, otherwise } = self.recorder.running_call(target, now.thread)?;
        let key = (now.thread, (cfa, return_address));
        if now.registers.sp(now.arch).wrapping_add(self.pushed) == cfa {
            if self.at_entry.len() == MOST_ACTIVATIONS {
                self.at_entry.clear();
            }
            let values = || self.saved.iter().map(|register| now.registers.get(register.slot) as u64).collect();
            self.at_entry.entry(key).or_insert_with(values);
        }
        let truth = Truth { cfa, return_address, otherwise, at_entry: self.at_entry.get(&key).map(Vec::as_slice) };
        let examiner = Examiner { target, registers: now.registers, saved: &self.saved, truth };
        let comparison = examiner.compare(now.arch == Arch::Arm && is_at_call(now));
        self.has_compared |= !matches!(comparison, Comparison::NoTable);
        let Comparison::Differs(mut fault) = comparison else { return None };
        let previous = self.previous.filter(|&(thread, pc)| thread == now.thread && pc != now.registers.pc);
        fault.origin = previous.map(|(_, pc)| target.frame_at(pc));
        Some(fault)
    }
}

fn is_at_call(now: &Now<'_>) -> bool {
    let mut bytes = [0; LONGEST_INSTRUCTION];
    let length = now.memory.peek(now.space, now.registers.pc, &mut bytes);
    let shape = now.cpu.shape(now.registers.mode(now.arch), &bytes[..length]);
    shape.and_then(|shape| shape.branch).is_some_and(|kind| kind.is_call())
}

impl Instrument for CfiCheck {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        // `tables` says when a JIT's tables change, so they need not be read again at each instruction.
        let (target, pc) = (Target { epoch: 0, ..now.target() }, now.registers.pc);
        self.survey(&target);
        self.recorder.prepare(now, needs);
        self.tables.prepare(now, needs);
        let is_checked = self.scope.includes(&target, pc);
        self.found = is_checked.then(|| self.examine(now, &target)).flatten();
        self.previous = is_checked.then_some((now.thread, pc));
        needs.steps |= is_checked;
        needs.breakpoints.extend(self.found.is_some().then_some(pc));
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        let flow = self.recorder.branch(thread, branch);
        if branch.kind.is_call() {
            let activation = (branch.sp.wrapping_add(self.pushed), branch.from.wrapping_add(branch.length.into()));
            self.at_entry.remove(&(thread, activation));
        }
        if self.scope.surely_excludes(branch.to) { flow } else { Flow::Stop }
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        if let Some(activation) = self.recorder.examine_jump(now, branch) {
            self.at_entry.remove(&(now.thread, activation));
        }
        Verdict::Continue
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        let found = self.found.take().filter(|fault| fault.pc.0 == now.registers.pc);
        found.map_or_else(|| self.tables.breakpoint(now), |fault| Verdict::Violation(now.thread, fault))
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        match *event {
            Event::SyscallFinished { ref call, .. } => {
                let maps = matches!(call.name, Some("mmap" | "mmap2" | "mprotect" | "pkey_mprotect"));
                self.surveyed.take_if(|_| maps && call.args[2] & u64::from(Prot::EXEC.bits()) != 0);
            }
            Event::HandlerEntered { thread, trampoline, .. } => {
                let cfa = scene.thread(thread).map_or(0, |now| now.registers.sp(now.arch).wrapping_add(self.pushed));
                self.at_entry.remove(&(thread, (cfa, trampoline)));
            }
            Event::Executed { .. } | Event::Exited { .. } => self.surveyed = None,
            _ => {}
        }
        self.recorder.event(scene, event).or(self.tables.event(scene, event))
    }

    fn edited(&mut self, _: &Scene<'_>) {
        self.surveyed = None;
    }

    fn restored(&mut self) {
        self.recorder.restored();
        self.at_entry.clear();
        (self.surveyed, self.previous, self.found) = (None, None, None);
    }

    fn notes(&self) -> Vec<String> {
        let unmet = self.scope.unmet().map(|name| format!("the cfi check ran no code of a module named {name:?}"));
        let idle = (!self.has_compared).then(|| "the cfi check found no unwind table to check".to_owned());
        unmet.chain(idle).collect()
    }
}
