//! The true call stacks of all threads, from their branches and the kernel's events.

mod parked;
mod shadow;

use std::{cell::RefCell, collections::HashMap, rc::Rc};

pub(crate) use shadow::{Calls, Entry, Kind, Root};
use shadow::{Shadow, Shared};
use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Arch, Branch, BranchKind, Flow, Registers};
use trapbox_unwind::{End, Process};

use super::{Target, walk::walk};
use crate::runner::{Instrument, Needs, Now, Scene, Verdict};

/// Of a stack that is older than the recording.
const MOST_INFERRED_FRAMES: usize = 1 << 19;

/// It may start at any moment of a run: what is on the stacks by then is found by unwinding.
#[derive(Default)]
pub(crate) struct CallRecorder {
    threads: HashMap<ThreadId, Rc<RefCell<Thread>>>,
    /// So that a branch costs no look-up.
    running: Option<Rc<RefCell<Thread>>>,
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

    /// The CFA and the return address of the function that a thread is in, if its call was seen.
    pub fn running_call(&self, target: &Target<'_>, thread: ThreadId) -> Option<(u64, u64)> {
        let thread = self.threads.get(&thread)?.borrow();
        let entries = &thread.shadow.calls.entries;
        let index = entries.iter().rposition(|entry| entry.kind != Kind::Leap)?;
        let (call, leaps) = entries[index..].split_first()?;
        let is_sure = call.kind == Kind::Call && call.inferred.is_none();
        (is_sure && !leaps.iter().any(|leap| target.began_a_stack(leap, call))).then_some((call.sp, call.address))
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

/// How many bytes a call pushes.
pub(crate) fn pushed_by_call(arch: Arch) -> u64 {
    if arch.convention().link.is_some() { 0 } else { arch.word_size() as u64 }
}

fn new_process(arch: Arch) -> Rc<RefCell<Shared>> {
    Rc::new(RefCell::new(Shared { pushed: pushed_by_call(arch), ..Shared::default() }))
}

fn infer(target: &Target<'_>, registers: &Registers) -> Calls {
    let walked = walk(target, registers, None, MOST_INFERRED_FRAMES);
    let entries = walked.steps.windows(2).map_while(|pair| {
        let kind = if pair[0].is_signal { Kind::Interrupted } else { Kind::Call };
        Some(Entry { address: pair[1].address.value(), sp: pair[1].sp?, kind, inferred: pair[1].method })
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
        if branch.kind != BranchKind::Jump
            && let Some(thread) = &self.running
        {
            let Thread { shadow, process } = &mut *thread.borrow_mut();
            shadow.branch(*branch, &mut process.borrow_mut());
        }
        Flow::Continue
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
