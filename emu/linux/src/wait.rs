//! How a syscall blocks.
//!
//! A handler that can't finish returns a [`Wait`]. Its thread then sleeps, at no cost, until one of the keys is
//! woken, the deadline passes or a signal arrives. Then the handler *runs again from its start* with the same
//! arguments, and either finishes or returns another `Wait`. So a needless wake-up is harmless.

use std::{collections::BTreeMap, rc::Rc};

use trapbox_machine::{SpaceId, memory::ObjectId};

use crate::{Pid, ThreadId, signal::SignalSet, time::Clock};

/// Something that threads can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WaitKey {
    /// A change in a pipe, socket, lock or the like. The file system chooses the numbers.
    File(u64),
    /// Input from the host. While a thread waits for this, there is no deadlock.
    Host,
    /// A change of state in a child of this process.
    Children(Pid),
    /// This process has ended or, after `vfork`, executed a program.
    Process(Pid),
    /// A signal became pending for this process or one of its threads.
    Signals(Pid),
    Futex(FutexKey),
    /// A thread, which may own a priority-inheriting futex, has left its address space.
    ThreadGone,
    /// A change in the System V semaphores or message queue with this id.
    Ipc(i32),
}

/// Names a futex word, whichever mapping it is reached through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FutexKey {
    /// Under `FUTEX_PRIVATE_FLAG`.
    Private(SpaceId, u64),
    /// Without the flag, in private memory. As on Linux, this is not the same futex.
    Unshared(SpaceId, u64),
    Shared(ObjectId, u64),
}

/// What becomes of a blocked syscall when a signal handler is about to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnSignal {
    /// It starts over if the handler has `SA_RESTART`, and fails with `EINTR` if not.
    RestartIfAsked,
    Restart,
    Fail,
    /// Only a fatal signal ends the wait.
    KeepWaiting,
}

#[derive(Clone, Debug)]
pub(crate) struct Wait {
    /// Completes "waiting for ..." in a report.
    pub what: &'static str,
    pub keys: Vec<WaitKey>,
    pub deadline: Option<u64>,
    /// That of the deadline: the monotonic one, unless the thread sleeps on CPU time.
    pub clock: Clock,
    pub on_signal: OnSignal,
    /// Blocked signals that the syscall takes when they come, so that no other thread is given them.
    pub takes: SignalSet,
}

impl Wait {
    pub fn new(what: &'static str) -> Self {
        Self {
            what,
            keys: Vec::new(),
            deadline: None,
            clock: Clock::Monotonic,
            on_signal: OnSignal::RestartIfAsked,
            takes: SignalSet::default(),
        }
    }

    pub fn on(mut self, key: WaitKey) -> Self {
        self.keys.push(key);
        self
    }

    /// Wakes at the earliest of the deadlines given.
    pub fn until(mut self, deadline: Option<u64>) -> Self {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
        self
    }

    pub fn on_signal(self, on_signal: OnSignal) -> Self {
        Self { on_signal, ..self }
    }
}

/// The sleeping threads, by what they wait for, each queue in order of arrival.
#[derive(Clone, Default)]
pub(crate) struct WaitQueues {
    sleepers: Rc<BTreeMap<(WaitKey, u64), ThreadId>>,
    tickets: u64,
    /// For the scheduler to pick up.
    pub woken: Vec<ThreadId>,
}

impl WaitQueues {
    /// Wakes every thread that waits for `key`. Cheap where there is none.
    pub fn wake(&mut self, key: WaitKey) {
        while !self.sleepers.is_empty()
            && let Some((&place, &thread)) = self.sleepers.range((key, 0)..=(key, u64::MAX)).next()
        {
            Rc::make_mut(&mut self.sleepers).remove(&place);
            self.woken.push(thread);
        }
    }

    pub fn waiters(&self, key: WaitKey) -> impl Iterator<Item = ThreadId> {
        self.sleepers.range((key, 0)..=(key, u64::MAX)).map(|(_, &thread)| thread)
    }

    /// Counts each key of each thread.
    pub fn len(&self) -> usize {
        self.sleepers.len()
    }

    /// Returns the ticket with which to leave the queues.
    pub fn join(&mut self, thread: ThreadId, keys: &[WaitKey]) -> u64 {
        self.tickets += 1;
        Rc::make_mut(&mut self.sleepers).extend(keys.iter().map(|&key| ((key, self.tickets), thread)));
        self.tickets
    }

    pub fn leave(&mut self, ticket: u64, keys: &[WaitKey]) {
        for &key in keys {
            Rc::make_mut(&mut self.sleepers).remove(&(key, ticket));
        }
    }
}
