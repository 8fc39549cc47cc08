//! The state of a POSIX message queue.

use std::{cmp::Reverse, collections::BTreeMap, rc::Rc};

use super::Events;
use crate::{Pid, Signal};

#[derive(Clone)]
pub(crate) struct MessageQueue {
    /// Without the slash that the C library takes off.
    pub name: Vec<u8>,
    pub is_unlinked: bool,
    pub capacity: usize,
    pub message_size: usize,
    pub listener: Option<Listener>,
    /// By priority, and then in order of arrival.
    messages: BTreeMap<(Reverse<u32>, u64), Rc<[u8]>>,
    sent: u64,
}

/// Who is to hear of the next message that finds the queue empty.
#[derive(Clone, Copy)]
pub(crate) struct Listener {
    pub pid: Pid,
    /// The request ends when this is closed.
    pub descriptor: i32,
    pub signal: Option<Signal>,
    pub value: u64,
}

impl MessageQueue {
    pub fn new(name: Vec<u8>, capacity: usize, message_size: usize) -> Self {
        Self { name, is_unlinked: false, capacity, message_size, listener: None, messages: BTreeMap::new(), sent: 0 }
    }

    pub fn count(&self) -> usize {
        self.messages.len()
    }

    /// What it counts towards `RLIMIT_MSGQUEUE`: room for all its messages, each with the kernel's two records.
    pub fn cost(&self) -> u64 {
        (self.capacity * (self.message_size + 96)) as u64
    }

    pub fn push(&mut self, priority: u32, text: Vec<u8>) {
        self.sent += 1;
        self.messages.insert((Reverse(priority), self.sent), text.into());
    }

    pub fn pop(&mut self) -> Option<(u32, Rc<[u8]>)> {
        self.messages.pop_first().map(|((Reverse(priority), _), text)| (priority, text))
    }

    pub(super) fn readiness(&self) -> Events {
        Events::READABLE.when(self.count() > 0) | Events::WRITABLE.when(self.count() < self.capacity)
    }
}
