//! The `abi` check: callee-saved registers, the stack pointer and its alignment.
//!
//! It applies where two parties meet that share nothing but the C convention: at a function that the host calls, at a
//! stub, and at calls into and out of generated code. Jumps across that border are left alone, since an interpreter
//! and its own traces agree on conventions of their own.

mod blame;

use std::{collections::BTreeMap, ops::Range, rc::Rc};

pub(crate) use blame::investigate;
use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Arch, Branch, BranchKind, Flow, Prot, Register, Registers, Slot, SpaceId, memory::Label};

use crate::{
    Cause, Fault,
    call::HOST_LABEL,
    runner::{End, Instrument, Needs, Now, Scene, Verdict},
};

/// The most calls into generated code that are followed at once, in one thread.
const MOST_PENDING: usize = 4096;
/// A return with the stack pointer off by more than this is taken for one on another stack.
const LARGEST_FRAME: u64 = 1024;
const X86_DIRECTION_FLAG: u64 = 1 << 10;

/// Where a space's executable memory is.
#[derive(Clone, Default)]
pub(crate) struct CodeMap {
    /// In order.
    pub generated: Vec<Range<u64>>,
    /// Calls through it are checked by whoever makes them.
    host: Range<u64>,
    has_compiled: bool,
}

impl CodeMap {
    pub fn of(now: &Now<'_>) -> Self {
        let (mut map, target) = (Self::default(), now.target());
        for mapping in now.memory.mappings(now.space).filter(|it| it.prot.contains(Prot::EXEC)) {
            match mapping.label {
                Label::Special(HOST_LABEL) => map.host = mapping.range(),
                _ if target.is_generated(mapping.start) => map.generated.push(mapping.range()),
                Label::Special(_) => {}
                _ => map.has_compiled = true,
            }
        }
        map
    }

    fn is_generated(&self, address: u64) -> bool {
        let index = self.generated.partition_point(|range| range.end <= address);
        self.generated.get(index).is_some_and(|range| range.contains(&address))
    }
}

/// What a function has to give back.
#[derive(Clone)]
pub(crate) struct Entry {
    saved: Vec<(&'static Register, u64)>,
    sp: u64,
    flags: u64,
    /// The instruction count at its first instruction.
    since: u64,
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

/// A violation whose origin hasn't been looked for yet.
#[derive(Clone, Copy)]
struct Suspect {
    slot: Slot,
    since: u64,
}

#[derive(Clone)]
pub(crate) struct AbiCheck {
    arch: Arch,
    callee_saved: Rc<[&'static Register]>,
    /// Of the running thread; `None` once it may have changed.
    space: Option<SpaceId>,
    code: CodeMap,
    pending: BTreeMap<ThreadId, Vec<Pending>>,
    crossing: Option<Crossing>,
    suspect: Option<Suspect>,
}

/// The bytes that a call instruction pushes.
pub(crate) fn pushed(arch: Arch) -> u64 {
    if arch.convention().link.is_some() { 0 } else { arch.word_size() as u64 }
}

fn stack_pointer(arch: Arch) -> (&'static str, Slot) {
    (if arch == Arch::X86_64 { "rsp" } else { "sp" }, Slot::Gpr(arch.convention().sp))
}

impl AbiCheck {
    pub fn new(arch: Arch) -> Self {
        let (callee_saved, code, pending) = (arch.callee_saved().collect(), CodeMap::default(), BTreeMap::new());
        Self { arch, callee_saved, space: None, code, pending, crossing: None, suspect: None }
    }

    /// `sp` is that before the call instruction.
    pub fn entry(&self, registers: &Registers, sp: u64, since: u64) -> Entry {
        let saved = self.callee_saved.iter().map(|&register| (register, registers.get(register.slot) as u64)).collect();
        Entry { saved, sp, flags: registers.flags, since }
    }

    /// The thread is at the first instruction of `callee`.
    pub fn check_entry(&mut self, now: &Now<'_>, callee: &str) -> Option<End> {
        /// How far back the write that misaligned the stack is looked for.
        const WINDOW: u64 = 20_000;
        let (alignment, pushed) = (now.arch.convention().stack_alignment, pushed(now.arch));
        let (name, slot) = stack_pointer(now.arch);
        let excess = now.registers.sp(now.arch).wrapping_add(pushed) % alignment;
        (excess != 0).then(|| {
            let summary = format!("{callee} is called with {name} {excess} bytes off a multiple of {alignment}");
            let hint = match pushed {
                0 => format!("move {name} in multiples of {alignment}"),
                _ => format!("a function starts with {name} 8 bytes off: before a call, push an odd number of words"),
            };
            self.accuse(
                now,
                name,
                Suspect { slot, since: now.moment.instructions.saturating_sub(WINDOW) },
                summary,
                hint,
            )
        })
    }

    /// The thread has returned from the function that `entry` describes.
    pub fn check_return(&mut self, now: &Now<'_>, entry: &Entry) -> Option<End> {
        let (registers, since) = (now.registers, entry.since);
        let moved = now.arch.signed(registers.sp(now.arch).wrapping_sub(entry.sp));
        if moved != 0 {
            let (name, slot) = stack_pointer(now.arch);
            let direction = if moved < 0 { "lower" } else { "higher" };
            let summary =
                format!("the function returns with {name} {} bytes {direction} than it should", moved.unsigned_abs());
            return Some(self.accuse(
                now,
                name,
                Suspect { slot, since },
                summary,
                "free exactly the stack that was taken".into(),
            ));
        }
        let mut changed = entry.saved.iter().filter(|(register, value)| registers.get(register.slot) as u64 != *value);
        if let Some(&(&Register { name, slot, .. }, before)) = changed.next() {
            let after = registers.get(slot);
            let others: String = changed.map(|(register, _)| format!(", {}", register.name)).collect();
            let summary =
                format!("the function returns with callee-saved {name} changed from {before:#x} to {after:#x}");
            let hint = format!("save {name}{others} on entry and restore before the return, or use a scratch register");
            return Some(self.accuse(now, name, Suspect { slot, since }, summary, hint));
        }
        (now.arch == Arch::X86_64 && registers.flags & !entry.flags & X86_DIRECTION_FLAG != 0).then(|| {
            let summary = "the function returns with the direction flag set".to_owned();
            self.accuse(
                now,
                "rflags",
                Suspect { slot: Slot::Flags, since },
                summary,
                "run cld before the return".into(),
            )
        })
    }

    fn accuse(&mut self, now: &Now<'_>, register: &str, suspect: Suspect, summary: String, hint: String) -> End {
        self.suspect = Some(suspect);
        let mut fault = Fault::new(Cause::Abi, now.registers.pc, summary, hint);
        fault.register = Some(register.to_owned());
        End::Violation(now.thread, Box::new(fault))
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
        if self.space.replace(now.space) != Some(now.space) {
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
        let (return_address, sp) =
            (branch.from + u64::from(branch.length), branch.sp.wrapping_add(if is_call { pushed(arch) } else { 0 }));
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
        let violation = match self.crossing.take() {
            None => None,
            Some(Crossing::Return(entry)) => self.check_return(now, &entry),
            // A call of nothing is a fault of its own.
            Some(Crossing::Leave) if now.target().binary_at(branch.to).is_none() => None,
            Some(Crossing::Leave) => {
                let callee = now.target().frame_at(branch.to).function;
                self.check_entry(now, callee.as_deref().unwrap_or("compiled code"))
            }
            Some(Crossing::Enter) => {
                let sp = branch.sp.wrapping_add(pushed(now.arch));
                let entry = Some(self.entry(now.registers, sp, now.moment.instructions));
                let pending = self.pending.entry(now.thread).or_default();
                if pending.len() >= MOST_PENDING {
                    pending.drain(..MOST_PENDING / 2);
                }
                pending.push(Pending { return_address: branch.from + u64::from(branch.length), sp, entry });
                self.check_entry(now, "generated code")
            }
        };
        match violation {
            Some(End::Violation(thread, fault)) => Verdict::Violation(thread, fault),
            _ => Verdict::Continue,
        }
    }

    fn event(&mut self, _: &Scene<'_>, event: &Event) -> Verdict {
        const REMAPPING: [&str; 8] =
            ["mmap", "mmap2", "mprotect", "pkey_mprotect", "munmap", "mremap", "shmat", "shmdt"];
        match event {
            Event::SyscallFinished { call, .. } if call.name.is_some_and(|name| REMAPPING.contains(&name)) => {
                self.space = None;
            }
            Event::Executed { thread, .. } | Event::Exited { thread, .. } => {
                self.pending.remove(thread);
                self.space = None;
            }
            _ => {}
        }
        Verdict::Continue
    }

    fn edited(&mut self, _: &Scene<'_>) {
        self.space = None;
    }
}
