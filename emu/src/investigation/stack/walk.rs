//! Joins the two accounts of a stack: the unwinder's, and the record of calls where there is one.
//!
//! The record is certain of call instructions. Whether a jump was a call it can only judge, so there a table that
//! leads to a recorded frame overrules it. A table is blamed only where it leads to no such frame.

use trapbox_unwind::{self as unwind, CodeAddress, End, Frame, Method, Unwinder};

use super::recorder::{Calls, Entry, Kind, Root};
use crate::ground::symbols::Target;

/// The most frames in a row that the tables may add to the record.
const MOST_UNRECORDED_FRAMES: usize = 256;

/// A frame without its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub address: CodeAddress,
    pub sp: Option<u64>,
    /// `None` for a frame from the record.
    pub method: Option<Method>,
    pub is_signal: bool,
}

/// A frame whose table doesn't lead to its recorded caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lie {
    /// Into the steps.
    pub index: usize,
    /// Whether the table found the frame's extent, so that the blame more likely lies with what is stored there.
    pub has_right_cfa: bool,
}

pub(super) struct Walked {
    pub steps: Vec<Step>,
    pub end: End,
    pub lies: Vec<Lie>,
    /// Where there was no table.
    pub instructions_read: usize,
}

impl From<&Frame> for Step {
    fn from(frame: &Frame) -> Self {
        Self {
            address: frame.address,
            sp: frame.registers.sp(),
            method: Some(frame.method),
            is_signal: frame.is_signal,
        }
    }
}

pub(super) fn walk(
    target: &Target<'_>,
    registers: &trapbox_machine::Registers,
    recorded: Option<&Calls>,
    most_frames: usize,
) -> Walked {
    let unwinder = &target.unwinder();
    let frame = unwinder.frame_at(unwind::Registers::from_machine(target.arch, registers), true);
    let walked =
        Walked { steps: vec![Step::from(&frame)], end: End::Outermost, lies: Vec::new(), instructions_read: 0 };
    let mut walker = Walker { target, unwinder, frame, walked, most_frames };
    match recorded.map_or(Root::Unknown, |calls| walker.follow(calls)) {
        Root::ThreadStart => {}
        Root::Unknown => walker.finish_by_unwinding(),
        Root::NewContext => {
            // One more frame is only the routine that ends the context. More show that this was no new context.
            let known = walker.walked.steps.len();
            walker.finish_by_unwinding();
            if walker.walked.steps.len() <= known + 1 {
                walker.walked.steps.truncate(known);
                walker.walked.end = End::Outermost;
            }
        }
    }
    Walked { instructions_read: unwinder.instructions_read(), ..walker.walked }
}

struct Walker<'a> {
    target: &'a Target<'a>,
    unwinder: &'a Unwinder<'a>,
    /// The oldest so far.
    frame: Frame,
    walked: Walked,
    most_frames: usize,
}

impl Walker<'_> {
    /// Adds the recorded frames, and says what lies below them.
    fn follow(&mut self, calls: &Calls) -> Root {
        let mut leap = None;
        for (index, entry) in calls.entries.iter().enumerate().rev() {
            if entry.kind == Kind::Leap {
                leap = Some(entry);
            } else {
                let found = self.caller_by_unwinding(entry);
                if entry.kind == Kind::Call && self.target.is_host_page(entry.address) {
                    return Root::ThreadStart;
                }
                if found.is_none() && entry.by_jump && self.is_passed_over(&calls.entries[..index]) {
                    continue;
                }
                if leap.take().filter(|_| found.is_none()).is_some_and(|leap| self.is_new_stack(leap, entry)) {
                    return Root::NewContext;
                }
                self.add(entry, found);
            }
        }
        calls.root
    }

    /// The entry's frame, if unwinding leads there. Adds any frames on the way that the record has missed.
    fn caller_by_unwinding(&mut self, entry: &Entry) -> Option<Frame> {
        let caller = self.unwinder.caller(&self.frame).ok();
        if caller.as_ref().is_some_and(|caller| agrees(caller, entry)) {
            return caller;
        }
        let through_jumps = |caller| frames_through_jumps(self.unwinder, caller, entry.sp, entry.address);
        let Some(mut frames) = caller.and_then(through_jumps) else { return self.caller_after_jump(entry) };
        let found = frames.pop();
        self.walked.steps.extend(frames.iter().map(Step::from));
        found
    }

    /// A caller's row is looked up just before its return address. After `push; jmp` that row counts the pushed word,
    /// rightly so for the jump itself, and only the row at the return address describes the frame.
    fn caller_after_jump(&self, entry: &Entry) -> Option<Frame> {
        let is_returned_to = matches!(self.frame.address, CodeAddress::Return(_));
        if !is_returned_to || self.target.arch.pushed_by_call() == 0 || self.unwinder.was_left_by_call(&self.frame) {
            return None;
        }
        let resumed = self.unwinder.frame_at(self.frame.registers.clone(), true);
        self.unwinder.caller(&resumed).ok().filter(|caller| agrees(caller, entry))
    }

    /// Whether the table leads straight to the youngest of these entries, so that a jump after it was no call.
    fn is_passed_over(&self, older: &[Entry]) -> bool {
        let Some(Ok(claim)) = self.unwinder.claim(&self.frame) else { return false };
        older.iter().rfind(|entry| entry.kind != Kind::Leap).is_some_and(|entry| agrees(&claim, entry))
    }

    /// For a frame whose caller, by unwinding, is not the entry below the leap. Without symbols, its table is believed.
    fn is_new_stack(&self, leap: &Entry, below: &Entry) -> bool {
        self.target.starts_function(leap.address).is_none() && self.unwinder.claim(&self.frame).is_some()
            || began_a_stack(self.target, leap, below)
    }

    fn add(&mut self, entry: &Entry, found: Option<Frame>) {
        // What is only read from code or a frame pointer is less sure than the record that confirms it.
        let is_table = |method: &Method| !matches!(method, Method::FramePointer | Method::Code);
        let method = found.as_ref().map(|caller| caller.method).filter(is_table).or(entry.inferred);
        self.frame = found.unwrap_or_else(|| {
            self.note_lie(entry);
            let mut registers = unwind::Registers::unknown(self.target.arch, entry.address);
            registers.set_sp(entry.sp);
            self.unwinder.frame_in_either_mode(registers, entry.kind == Kind::Interrupted)
        });
        self.frame.registers.set_sp(entry.sp);
        if entry.kind == Kind::Interrupted {
            self.walked.steps.last_mut().into_iter().for_each(|trampoline| trampoline.is_signal = true);
        }
        self.walked.steps.push(Step { method, ..Step::from(&self.frame) });
    }

    fn note_lie(&mut self, entry: &Entry) {
        let has_right_cfa = match self.unwinder.claim(&self.frame) {
            _ if entry.inferred.is_some() || entry.kind != Kind::Call => return,
            None | Some(Err(End::UnknownRegister(_) | End::NoUnwindInfo(_))) => return,
            // EXIDX promises nothing between calls.
            Some(Ok(claim)) if claim.method == Method::Exidx && self.walked.steps.len() == 1 => return,
            Some(claim) => claim.is_ok_and(|claim| claim.registers.sp() == Some(entry.sp)),
        };
        self.walked.lies.push(Lie { index: self.walked.steps.len() - 1, has_right_cfa });
    }

    fn finish_by_unwinding(&mut self) {
        let mut walk = self.unwinder.walk_from(self.frame.clone());
        walk.next();
        self.walked.end = loop {
            match walk.next() {
                None => break walk.end().cloned().unwrap_or(End::TooDeep),
                Some(frame) if self.target.is_host_page(frame.address.value()) => break End::Outermost,
                Some(_) if self.walked.steps.len() >= self.most_frames => break End::TooDeep,
                Some(frame) => self.walked.steps.push(Step::from(&frame)),
            }
        };
    }
}

/// The frames from `first` to the one at `address` and `sp`, if tables lead there through calls that were made by
/// jumping. Those the record may have missed; a call instruction it would have seen.
pub(crate) fn frames_through_jumps(unwinder: &Unwinder<'_>, first: Frame, sp: u64, address: u64) -> Option<Vec<Frame>> {
    let mut frames = Vec::new();
    for frame in unwinder.walk_from(first).take(MOST_UNRECORDED_FRAMES) {
        let is_goal = frame.address.value() == address && frame.registers.sp() == Some(sp);
        let is_by_table = matches!(frame.method, Method::EhFrame | Method::DebugFrame | Method::Exidx);
        let may_be_missed = !frame.is_signal && frame.registers.sp()? < sp && !unwinder.was_left_by_call(&frame);
        if !is_by_table || !(is_goal || may_be_missed) {
            return None;
        }
        frames.push(frame);
        if is_goal {
            return Some(frames);
        }
    }
    None
}

fn agrees(caller: &Frame, entry: &Entry) -> bool {
    caller.address.value() == entry.address && caller.registers.sp().is_none_or(|sp| sp == entry.sp)
}

/// Whether a leap surely went to another stack than that of the entry below it.
pub(super) fn began_a_stack(target: &Target<'_>, leap: &Entry, below: &Entry) -> bool {
    let mapping = |sp: u64| target.memory.mapping(target.space, sp.wrapping_sub(1)).map(|mapping| mapping.start);
    target.starts_function(leap.address) == Some(true) || mapping(leap.sp) != mapping(below.sp)
}
