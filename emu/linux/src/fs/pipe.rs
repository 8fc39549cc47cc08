//! Pipes and fifos.

use std::{collections::VecDeque, rc::Rc};

use super::{
    Events, Files,
    descriptors::OpenFile,
    inode::{Body, Inode, InodeId},
};

/// `PIPE_BUF`: a write of up to this size is never split.
pub(super) const ATOMIC_SIZE: usize = 4096;

/// Bytes in order, which checkpoints share until either side changes them.
#[derive(Clone, Default)]
pub(crate) struct ByteQueue(Rc<VecDeque<u8>>);

impl ByteQueue {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        Rc::make_mut(&mut self.0).extend(bytes);
    }

    /// A copy of up to `limit` bytes from the front.
    pub fn peek(&self, limit: usize) -> Vec<u8> {
        let (first, second) = self.0.as_slices();
        let from_first = limit.min(first.len());
        [&first[..from_first], &second[..(limit - from_first).min(second.len())]].concat()
    }

    pub fn consume(&mut self, count: usize) {
        if count == self.len() {
            // Frees the space too, so that only bytes that are counted cost memory.
            self.0 = Rc::default();
        } else {
            Rc::make_mut(&mut self.0).drain(..count);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Pipe {
    pub bytes: ByteQueue,
    pub capacity: usize,
    /// How often a fifo was opened each way: whoever waits for a partner must notice one that has left again.
    pub read_opens: u64,
    pub write_opens: u64,
}

impl Default for Pipe {
    fn default() -> Self {
        Self { bytes: ByteQueue::default(), capacity: 65_536, read_opens: 1, write_opens: 1 }
    }
}

impl Pipe {
    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.bytes.len())
    }

    pub(super) fn readiness(&self, inode: &Inode, file: &OpenFile) -> Events {
        let mut events = Events::empty();
        if file.flags.can_read() {
            events.set(Events::READABLE, !self.bytes.is_empty());
            events.set(Events::HANG_UP, inode.writers == 0 && file.writers_seen != self.write_opens);
        }
        if file.flags.can_write() {
            events.set(Events::WRITABLE, self.room() >= ATOMIC_SIZE);
            events.set(Events::ERROR, inode.readers == 0);
        }
        events
    }
}

impl Files {
    pub(super) fn pipe(&self, id: InodeId) -> Option<&Pipe> {
        if let Body::Pipe(pipe) = &self.tree[id].body { Some(pipe) } else { None }
    }

    pub(super) fn pipe_mut(&mut self, id: InodeId) -> &mut Pipe {
        let Body::Pipe(pipe) = &mut self.tree[id].body else { unreachable!("callers have checked the kind") };
        pipe
    }

    pub(super) fn fill_pipe(&mut self, id: InodeId, bytes: &[u8]) {
        self.pipe_mut(id).bytes.push(bytes);
        self.buffered += bytes.len() as u64;
        self.notify(id, Events::READABLE);
    }

    pub(super) fn drain_pipe(&mut self, id: InodeId, count: usize) {
        self.pipe_mut(id).bytes.consume(count);
        self.buffered -= count as u64;
        self.notify(id, Events::WRITABLE);
    }

    pub(super) fn close_pipe_end(&mut self, id: InodeId) {
        let Inode { readers, writers, .. } = self.tree[id];
        if readers == 0 && writers == 0 {
            let count = self.pipe_mut(id).bytes.len();
            self.drain_pipe(id, count);
        } else if readers == 0 || writers == 0 {
            self.notify(id, Events::HANG_UP | Events::ERROR);
        }
    }
}
