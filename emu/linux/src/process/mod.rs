//! Processes and threads.

pub(crate) mod attributes;
pub(crate) mod clone;
pub(crate) mod credentials;
mod exit;
pub(crate) mod jobs;
pub(crate) mod limits;
pub(crate) mod policy;
pub(crate) mod reap;

use std::{collections::BTreeSet, fmt, rc::Rc};

pub(crate) use limits::{Resource, ResourceLimits};
use trapbox_machine::{Registers, SpaceId, memory::FileLabel};

use crate::{
    Errno, Event, Kernel, Signal, SignalInfo,
    errno::require,
    fs::{ContextId, TableId},
    signal::{Action, Effect, Pending, ThreadSignals},
    syscall::{Blocked, Call},
    time::Timers,
};

/// The first thread of a process has the process's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pid(pub u32);

impl fmt::Display for ThreadId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Adopts orphans, and reaps them at once.
const INIT: Pid = Pid(1);
/// The first process's parent, and the leader of its group and session, as a script that started it would be.
pub(crate) const LAUNCHER: Pid = Pid(99);
pub(crate) const FIRST_PID: Pid = Pid(100);
const PID_MAX: u32 = 1 << 22;
/// Without the terminating zero.
const NAME_LENGTH: usize = 15;

/// Whether this is one of the two processes that the guest hears of, but that don't run in the sandbox.
pub(crate) fn is_outside(pid: Pid) -> bool {
    pid == INIT || pid == LAUNCHER
}

#[derive(Clone)]
pub(crate) struct Thread {
    pub id: ThreadId,
    pub pid: Pid,
    pub name: Vec<u8>,
    pub registers: Registers,
    pub space: SpaceId,
    pub table: TableId,
    pub context: ContextId,
    pub signals: ThreadSignals,
    pub blocked: Option<Box<Blocked>>,
    /// Without its present turn.
    pub cpu_time: u64,
    /// Zeroed and woken when the thread ends.
    pub clear_on_exit: u64,
    pub robust_list: u64,
    /// Whether it has asked, by `PR_SET_TAGGED_ADDR_CTRL`, to pass tagged pointers to syscalls.
    pub passes_tags: bool,
    pub policy: policy::Policy,
    /// At the end of its last whole slice.
    pub was_spinning: bool,
}

impl Thread {
    pub fn set_name(&mut self, name: &[u8]) {
        self.name = name[..name.len().min(NAME_LENGTH)].to_vec();
    }
}

#[derive(Clone)]
pub(crate) struct Process {
    pub id: Pid,
    pub parent: Pid,
    /// The parent's thread that made it, or that has taken over from that one.
    pub parent_thread: ThreadId,
    pub group: Pid,
    pub session: Pid,
    pub state: ProcessState,
    pub threads: BTreeSet<ThreadId>,
    /// Threads whose turn came while the process was stopped.
    pub parked: Vec<ThreadId>,
    pub children: BTreeSet<Pid>,
    /// The children whose change of state `wait` hasn't yet told of.
    pub changed_children: BTreeSet<Pid>,
    /// What its parent is sent when it ends.
    pub exit_signal: Option<Signal>,
    /// Whether the thread that made it by `vfork` still waits.
    pub holds_parent: bool,
    pub has_executed: bool,

    /// Meaningless once the process has ended.
    pub space: SpaceId,
    pub program: Option<Rc<FileLabel>>,
    pub limits: ResourceLimits,
    pub attributes: attributes::Attributes,
    pub actions: Rc<[Action; 64]>,
    pub pending: Pending,
    pub timers: Timers,

    /// On the monotonic clock.
    pub started: u64,
    /// Without the present turn.
    pub cpu_time: u64,
    /// Of the descendants that were waited for.
    pub children_cpu_time: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProcessState {
    Running,
    Stopped(Signal),
    Zombie(Status),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Exited(u8),
    Killed(SignalInfo),
}

impl Process {
    /// A child of nobody in the sandbox, with no thread yet.
    fn new(id: Pid, space: SpaceId, limits: ResourceLimits, started: u64) -> Self {
        Self {
            id,
            parent: LAUNCHER,
            parent_thread: ThreadId(LAUNCHER.0),
            group: LAUNCHER,
            session: LAUNCHER,
            state: ProcessState::Running,
            threads: BTreeSet::new(),
            parked: Vec::new(),
            children: BTreeSet::new(),
            changed_children: BTreeSet::new(),
            exit_signal: Some(Signal::CHLD),
            holds_parent: false,
            has_executed: false,
            space,
            program: None,
            limits,
            attributes: attributes::Attributes::default(),
            actions: Rc::new([Action::default(); 64]),
            pending: Pending::default(),
            timers: Timers::default(),
            started,
            cpu_time: 0,
            children_cpu_time: 0,
        }
    }

    pub fn action(&self, signal: Signal) -> Action {
        self.actions[signal.index()]
    }

    pub fn set_action(&mut self, signal: Signal, action: Action) {
        Rc::make_mut(&mut self.actions)[signal.index()] = action;
    }

    pub fn effect(&self, signal: Signal) -> Effect {
        self.action(signal).effect(signal)
    }

    pub fn reset_handlers(&mut self) {
        self.actions = Rc::new(self.actions.map(|action| action.inherited()));
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, ProcessState::Zombie(_))
    }
}

impl Kernel {
    /// Makes a process that owns `space` and has the standard streams open. Its thread is ready to run.
    pub(crate) fn create_first_process(&mut self, space: SpaceId) -> ThreadId {
        let (table, context) = (self.files.first_table(&mut self.memory), self.files.first_context());
        let id = self.allocate_id();
        let pid = Pid(id.0);
        self.processes.insert(pid, Process::new(pid, space, ResourceLimits::new(self.limits), self.now));
        self.start_thread(Thread {
            id,
            pid,
            name: Vec::new(),
            registers: Registers::new(self.arch),
            space,
            table,
            context,
            signals: ThreadSignals::default(),
            blocked: None,
            cpu_time: 0,
            clear_on_exit: 0,
            robust_list: 0,
            passes_tags: false,
            policy: policy::Policy::default(),
            was_spinning: false,
        });
        id
    }

    pub(crate) fn has_ended(&self, pid: Pid) -> bool {
        self.processes.get(pid).is_none_or(Process::has_ended)
    }

    /// The id of a process stands for its first thread even after that has exited. The result may name nothing.
    pub(crate) fn process_of(&self, id: ThreadId) -> Pid {
        self.threads.get(id).map_or(Pid(id.0), |thread| thread.pid)
    }

    /// Gives the running thread, which is the last of its process, the process's id. Returns that.
    pub(crate) fn make_first_thread(&mut self, old: ThreadId) -> ThreadId {
        let id = ThreadId(self.threads[old].pid.0);
        if id != old {
            self.leave_processor(old);
            self.forget_turn(id);
            if let Some(thread) = self.threads.remove(old) {
                self.processes[thread.pid].threads.clear();
                self.start_thread(Thread { id, ..thread });
            }
            self.emit(|| Event::Exited { thread: old });
        }
        id
    }

    fn start_thread(&mut self, thread: Thread) {
        self.processes[thread.pid].threads.insert(thread.id);
        self.scheduler.admit(thread.id);
        self.threads.insert(thread.id, thread);
    }

    fn allocate_id(&mut self) -> ThreadId {
        loop {
            self.last_id = if self.last_id + 1 < PID_MAX { self.last_id + 1 } else { FIRST_PID.0 + 1 };
            if !self.threads.contains(ThreadId(self.last_id)) && !self.processes.contains(Pid(self.last_id)) {
                return ThreadId(self.last_id);
            }
        }
    }
}

impl Call<'_> {
    pub fn process(&self) -> &Process {
        &self.kernel.processes[self.pid]
    }

    pub fn process_mut(&mut self) -> &mut Process {
        &mut self.kernel.processes[self.pid]
    }

    pub fn table(&self) -> TableId {
        self.kernel.threads[self.thread].table
    }

    pub fn context(&self) -> ContextId {
        self.kernel.threads[self.thread].context
    }

    /// The process that an argument names, by its own id or a thread's. Zero is the caller's.
    pub fn process_argument(&self, index: usize) -> Result<Pid, Errno> {
        let id = self.uint(index);
        let pid = if id == 0 { self.pid } else { self.kernel.process_of(ThreadId(id)) };
        self.kernel.processes.contains(pid).then_some(pid).ok_or(Errno::ESRCH)
    }

    /// The thread that an argument names. Zero is the caller.
    /// `None` for one that has an id and no state: it has exited, or is outside the sandbox.
    pub fn thread_argument(&self, index: usize) -> Result<Option<ThreadId>, Errno> {
        let id = if self.uint(index) == 0 { self.thread } else { ThreadId(self.uint(index)) };
        let pid = self.kernel.process_of(id);
        require(is_outside(pid) || self.kernel.processes.contains(pid), Errno::ESRCH)?;
        Ok(self.kernel.threads.contains(id).then_some(id))
    }
}
