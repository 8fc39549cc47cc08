//! The true call stacks of all threads, from their branches and the kernel's events.

mod jumps;
mod parked;
mod shadow;

use std::{cell::RefCell, collections::HashMap, rc::Rc};

pub(crate) use shadow::{Calls, Entry, Kind, Root};
use shadow::{Shadow, Shared};
use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Arch, Branch, BranchKind, Flow, Registers};
use trapbox_unwind::{End, Process};

use super::walk::{began_a_stack, walk};
use crate::{
    ground::symbols::Target,
    runner::{Instrument, Needs, Now, Scene, Verdict},
};

/// Of a stack that is older than the recording.
const MOST_INFERRED_FRAMES: usize = 1 << 19;

/// It may start at any moment of a run: what is on the stacks by then is found by unwinding.
#[derive(Default)]
pub(crate) struct CallRecorder {
    threads: HashMap<ThreadId, Rc<RefCell<Thread>>>,
    /// So that a branch costs no look-up.
    running: Option<Rc<RefCell<Thread>>>,
    /// Whether the engine was stopped for a jump that may be a call, and is not yet on record.
    is_examining: bool,
}

/// The call of the function that a thread is in.
pub(crate) struct RunningCall {
    pub cfa: u64,
    pub return_address: u64,
    /// Where the call was a jump: the CFA and the return address that hold if that jump was no call after all.
    pub otherwise: Option<(u64, u64)>,
}

struct Thread {
    shadow: Shadow,
    process: Rc<RefCell<Shared>>,
}

impl CallRecorder {
    /// Up to `most` of the frames below a thread's running one.
    pub(super) fn calls(
        &self,
        target: &Target<'_>,
        thread: ThreadId,
        registers: &Registers,
        most: usize,
    ) -> Option<Calls> {
        let thread = self.threads.get(&thread)?.borrow();
        let (pc, sp) = (registers.pc, registers.sp(target.arch));
        Some(thread.shadow.below(pc, sp, !target.is_code(pc), &thread.process.borrow(), most))
    }

    /// `None` where the call wasn't seen.
    pub fn running_call(&self, target: &Target<'_>, thread: ThreadId) -> Option<RunningCall> {
        let thread = self.threads.get(&thread)?.borrow();
        let entries = &thread.shadow.calls.entries;
        let index = entries.iter().rposition(|entry| entry.kind != Kind::Leap)?;
        let (call, leaps) = entries[index..].split_first()?;
        let is_sure = call.kind == Kind::Call && call.inferred.is_none();
        let outer = call.by_jump.then(|| entries[..index].iter().rfind(|entry| entry.kind != Kind::Leap)).flatten();
        let otherwise = outer.map(|outer| (outer.sp, outer.address));
        let running = RunningCall { cfa: call.sp, return_address: call.address, otherwise };
        (is_sure && !leaps.iter().any(|leap| began_a_stack(target, leap, call))).then_some(running)
    }

    /// Records the jump at which the engine was stopped. If it was a call, returns its CFA and return address.
    pub fn examine_jump(&mut self, now: &Now<'_>, branch: &Branch) -> Option<(u64, u64)> {
        let thread = self.running.as_ref().filter(|_| self.is_examining)?;
        self.is_examining = false;
        let Thread { shadow, process } = &mut *thread.borrow_mut();
        let shared = &mut *process.borrow_mut();
        let cfa = branch.sp.wrapping_add(shared.pushed);
        let return_address = shared.jumps.examine(now, branch, shadow);
        match return_address {
            Some(address) => shadow.call_by_jump(address, cfa, shared),
            None => shadow.branch(*branch, shared),
        }
        Some((cfa, return_address?))
    }

    fn add(&mut self, thread: ThreadId, calls: Calls, process: Rc<RefCell<Shared>>) {
        self.threads.insert(thread, Rc::new(RefCell::new(Thread { shadow: Shadow::new(calls), process })));
    }

    fn add_unknown_threads(&mut self, now: &Now<'_>) {
        let mut processes = HashMap::new();
        for view in now.kernel.threads() {
            if self.threads.contains_key(&view.id) {
                continue;
            }
            let target = Target { space: view.space, pid: view.pid.0, ..now.target() };
            let calls = if now.moment.instructions == 0 { Calls::none() } else { infer(&target, view.registers) };
            let process = processes.entry(view.space).or_insert_with(|| new_process(now.arch));
            self.add(view.id, calls, Rc::clone(process));
            self.threads[&view.id].borrow_mut().shadow.old_links[0] = target.link(view.registers).unwrap_or(0);
        }
    }

    fn spawned(&mut self, parent: &Now<'_>, child: &Now<'_>) {
        let Some(known) = self.threads.get(&parent.thread).cloned() else { return };
        let known = known.borrow();
        let has_own_stack = child.registers.sp(child.arch) != parent.registers.sp(parent.arch);
        let calls = if has_own_stack { Calls::none() } else { known.shadow.calls.clone() };
        let is_forked = child.space != parent.space;
        let process = if is_forked { Rc::new((*known.process).clone()) } else { Rc::clone(&known.process) };
        self.add(child.thread, calls, process);
    }

    fn with_thread(&self, now: Option<Now<'_>>, change: impl FnOnce(&mut Shadow, &mut Shared, u64, u64)) {
        if let Some((now, thread)) = now.and_then(|now| Some((now, self.threads.get(&now.thread)?))) {
            let Thread { shadow, process } = &mut *thread.borrow_mut();
            change(shadow, &mut process.borrow_mut(), now.registers.pc, now.registers.sp(now.arch));
        }
    }
}

fn new_process(arch: Arch) -> Rc<RefCell<Shared>> {
    Rc::new(RefCell::new(Shared { pushed: arch.pushed_by_call(), ..Shared::default() }))
}

fn infer(target: &Target<'_>, registers: &Registers) -> Calls {
    let walked = walk(target, registers, None, MOST_INFERRED_FRAMES);
    let entries = walked.steps.windows(2).map_while(|pair| {
        let kind = if pair[0].is_signal { Kind::Interrupted } else { Kind::Call };
        Some(Entry { inferred: pair[1].method, ..Entry::new(kind, pair[1].address.value(), pair[1].sp?) })
    });
    let mut entries: Vec<_> = entries.collect();
    entries.reverse();
    let is_whole = walked.end == End::Outermost && entries.len() + 1 == walked.steps.len();
    Calls { entries, root: if is_whole { Root::ThreadStart } else { Root::Unknown } }
}

impl Instrument for CallRecorder {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        (needs.branches, needs.events) = (true, true);
        if !self.threads.contains_key(&now.thread) {
            self.add_unknown_threads(now);
        }
        self.running = self.threads.get(&now.thread).cloned();
    }

    #[inline]
    fn branch(&mut self, _: ThreadId, branch: &Branch) -> Flow {
        let Some(thread) = &self.running else { return Flow::Continue };
        let Thread { shadow, process } = &mut *thread.borrow_mut();
        let shared = &mut *process.borrow_mut();
        if !branch.kind.is_call() && !shadow.expects_return(branch) && shared.jumps.may_be_call(branch, shadow) {
            self.is_examining = true;
            return Flow::Stop;
        }
        if branch.kind != BranchKind::Jump {
            shadow.branch(*branch, shared);
        }
        Flow::Continue
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        self.examine_jump(now, branch);
        Verdict::Continue
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        match *event {
            Event::HandlerEntered { thread, interrupted_pc, interrupted_sp, trampoline, .. } => {
                self.with_thread(scene.thread(thread), |shadow, shared, _, sp| {
                    shadow
                        .enter_handler((interrupted_pc, interrupted_sp), (trampoline, sp.wrapping_add(shared.pushed)));
                });
            }
            Event::HandlerReturned { thread } => {
                self.with_thread(scene.thread(thread), |shadow, shared, pc, sp| shadow.leave_handler(pc, sp, shared));
            }
            Event::Spawned { parent, child } => {
                if let Some((parent, child)) = scene.thread(parent).zip(scene.thread(child)) {
                    self.spawned(&parent, &child);
                }
            }
            Event::Executed { thread } => self.add(thread, Calls::none(), new_process(scene.cpu.arch())),
            Event::Exited { thread } => drop(self.threads.remove(&thread)),
            Event::SyscallEntered { .. } | Event::SyscallFinished { .. } => {}
        }
        Verdict::Continue
    }

    fn restored(&mut self) {
        *self = Self::default();
    }
}
