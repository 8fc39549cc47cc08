//! The `abi` check: callee-saved registers, the stack pointer and its alignment, and the form of narrow values.
//!
//! It applies where two parties meet that share nothing but the C convention: at a function that the host calls, at a
//! stub, and at calls into and out of generated code. Jumps across that border are left alone, since an interpreter
//! and its own traces agree on conventions of their own.
//!
//! Reliance on what the convention leaves unspecified is found by running a call again, in `call::second_run`.

mod blame;
mod rules;

use std::{collections::BTreeMap, rc::Rc};

pub(crate) use blame::investigate;
use rules::Breach;
pub(crate) use rules::{Entry, Malformed, Suspect, saved_bits};
use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Arch, Branch, BranchKind, Flow, Register, Registers};

use crate::{
    Cause, Fault,
    runner::{
        Instrument, Needs, Now, Scene, Verdict,
        code_map::{CodeMap, Freshness},
    },
};

/// The most calls into generated code that are followed at once, in one thread.
const MOST_PENDING: usize = 4096;
/// A return with the stack pointer off by more than this is taken for one on another stack.
const LARGEST_FRAME: u64 = 1024;

/// A broken rule of the convention. Whoever makes or serves a call from the host checks that border with these.
pub(crate) struct Failure {
    pub thread: ThreadId,
    pub fault: Box<Fault>,
    /// `None` where no single write is to blame.
    pub suspect: Option<Suspect>,
}

impl Failure {
    /// The thread is at the first instruction of `callee`.
    pub fn at_entry(now: &Now<'_>, callee: &str) -> Option<Self> {
        rules::at_entry(now, callee).map(|breach| Self::of(now, breach))
    }

    /// The thread has returned from the function that `entry` describes.
    pub fn at_return(now: &Now<'_>, entry: &Entry) -> Option<Self> {
        entry.at_return(now).map(|breach| Self::of(now, breach))
    }

    /// The thread has just passed or returned this value.
    pub fn of_value(now: &Now<'_>, value: Malformed) -> Option<Self> {
        value.breach(now).map(|breach| Self::of(now, breach))
    }

    /// For a fault that was found otherwise, in a function that has just returned.
    pub fn after_return(thread: ThreadId, fault: Fault) -> Self {
        Self { thread, fault: Box::new(fault), suspect: Some(Suspect { slot: None, since: 0 }) }
    }

    fn of(now: &Now<'_>, Breach { register, suspect, summary, hint }: Breach) -> Self {
        let mut fault = Fault::new(Cause::Abi, now.registers.pc, summary, hint);
        fault.register = Some(register.to_owned());
        Self { thread: now.thread, fault: Box::new(fault), suspect }
    }
}

/// A call that hasn't returned yet.
#[derive(Clone)]
struct Pending {
    return_address: u64,
    sp: u64,
    /// `None` for a call of compiled code from a place that is also waiting for generated code.
    entry: Option<Entry>,
}

/// What the engine was stopped for.
#[derive(Clone)]
enum Crossing {
    Enter,
    Leave,
    Return(Entry),
}

#[derive(Clone)]
pub(crate) struct AbiCheck {
    arch: Arch,
    callee_saved: Rc<[&'static Register]>,
    freshness: Freshness,
    code: CodeMap,
    pending: BTreeMap<ThreadId, Vec<Pending>>,
    crossing: Option<Crossing>,
    suspect: Option<Suspect>,
}

impl AbiCheck {
    pub fn new(arch: Arch) -> Self {
        let (callee_saved, code, pending) = (arch.callee_saved().collect(), CodeMap::default(), BTreeMap::new());
        Self { arch, callee_saved, freshness: Freshness::default(), code, pending, crossing: None, suspect: None }
    }

    /// `compiled` is the function, or the caller of generated code. `sp` is that before the call instruction.
    pub fn entry(&self, compiled: u64, registers: &Registers, sp: u64, since: u64) -> Entry {
        Entry::new(&self.callee_saved, compiled, registers, sp, since)
    }

    /// For [`investigate`], once this check has ended a run.
    pub fn take_suspect(&mut self) -> Option<Suspect> {
        self.suspect.take()
    }

    /// Takes the call that this branch returns from, if it is one that is being followed.
    fn returning(pending: &mut Vec<Pending>, branch: &Branch, from_generated: bool) -> Option<Pending> {
        let fits = |call: &Pending| call.return_address == branch.to;
        let is_near = |call: &Pending| from_generated || call.sp.abs_diff(branch.sp) <= LARGEST_FRAME;
        let recent = pending.len().saturating_sub(8);
        let exact =
            pending[recent..].iter().rposition(|call| fits(call) && call.sp == branch.sp).map(|index| recent + index);
        let index =
            exact.or_else(|| pending.last().filter(|call| fits(call) && is_near(call)).map(|_| pending.len() - 1))?;
        pending.drain(index..).next()
    }
}

impl Instrument for AbiCheck {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        if self.freshness.renew(now) {
            self.code = CodeMap::of(now);
        }
        needs.events = true;
        let has_border = self.code.has_compiled && !self.code.generated.is_empty();
        needs.branches |= has_border || self.pending.get(&now.thread).is_some_and(|calls| !calls.is_empty());
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        if branch.kind == BranchKind::Jump {
            return Flow::Continue;
        }
        let arch = self.arch;
        let (from_generated, pending) = (self.code.is_generated(branch.from), self.pending.entry(thread).or_default());
        // A table jump in compiled code may land after a call by chance; only generated code returns that way.
        let may_return =
            branch.kind == BranchKind::Return || (branch.kind == BranchKind::IndirectJump && from_generated);
        if may_return && let Some(call) = Self::returning(pending, branch, from_generated) {
            self.crossing = call.entry.map(Crossing::Return);
            return if self.crossing.is_some() { Flow::Stop } else { Flow::Continue };
        }
        let is_call = branch.kind.is_call();
        let (return_address, sp) = (
            branch.from + u64::from(branch.length),
            branch.sp.wrapping_add(if is_call { arch.pushed_by_call() } else { 0 }),
        );
        if !from_generated {
            // Compiled code runs above these frames, so a longjmp or an exception has left them.
            let is_left = |call: &mut Pending| {
                call.sp < sp || (is_call && (call.return_address, call.sp) == (return_address, sp))
            };
            while pending.pop_if(is_left).is_some() {}
        }
        if !is_call || self.code.host.contains(&branch.from) || self.code.host.contains(&branch.to) {
            return Flow::Continue;
        }
        self.crossing = match (from_generated, self.code.is_generated(branch.to)) {
            (false, true) => Some(Crossing::Enter),
            (true, false) if !sp.is_multiple_of(arch.convention().stack_alignment) => Some(Crossing::Leave),
            (false, false) if pending.last().is_some_and(|call| call.return_address == return_address) => {
                pending.push(Pending { return_address, sp, entry: None });
                None
            }
            _ => None,
        };
        if self.crossing.is_some() { Flow::Stop } else { Flow::Continue }
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        let failure = match self.crossing.take() {
            None => None,
            Some(Crossing::Return(entry)) => Failure::at_return(now, &entry),
            // A call of nothing is a fault of its own.
            Some(Crossing::Leave) if now.target().binary_at(branch.to).is_none() => None,
            Some(Crossing::Leave) => {
                let callee = now.target().frame_at(branch.to).function;
                Failure::at_entry(now, callee.as_deref().unwrap_or("compiled code"))
            }
            Some(Crossing::Enter) => {
                let sp = branch.sp.wrapping_add(now.arch.pushed_by_call());
                let entry = Some(self.entry(branch.from, now.registers, sp, now.moment.instructions));
                let pending = self.pending.entry(now.thread).or_default();
                if pending.len() >= MOST_PENDING {
                    pending.drain(..MOST_PENDING / 2);
                }
                pending.push(Pending { return_address: branch.from + u64::from(branch.length), sp, entry });
                Failure::at_entry(now, "generated code")
            }
        };
        let Some(Failure { thread, fault, suspect }) = failure else { return Verdict::Continue };
        self.suspect = suspect;
        Verdict::Violation(thread, fault)
    }

    fn event(&mut self, _: &Scene<'_>, event: &Event) -> Verdict {
        self.freshness.event(event);
        if let Event::Executed { thread, .. } | Event::Exited { thread, .. } = event {
            self.pending.remove(thread);
        }
        Verdict::Continue
    }

    fn edited(&mut self, _: &Scene<'_>) {
        self.freshness.forget();
    }
}
