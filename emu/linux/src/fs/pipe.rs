//! Pipes and fifos.

use std::{collections::VecDeque, ops::Range, rc::Rc};

use super::{Body, Events, Files, Inode, InodeId, OpenFile, Reason, queue::ByteQueue};

/// How many pages a new pipe holds.
pub(super) const PAGES: usize = 16;
/// `PIPE_BUF`: a write of up to this size is never split.
pub(super) const ATOMIC_SIZE: usize = 4096;

#[derive(Clone)]
pub(crate) struct Pipe {
    pub bytes: ByteQueue,
    pub capacity: usize,
    pub page_size: usize,
    /// Where in `bytes` the packets of `O_DIRECT` lie. Each takes up a whole page.
    packets: Rc<VecDeque<Range<usize>>>,
    /// How often a fifo was opened each way: whoever waits for a partner must notice one that has left again.
    pub read_opens: u64,
    pub write_opens: u64,
}

impl Pipe {
    pub fn new(page_size: u64) -> Self {
        let (bytes, packets, page_size) = (ByteQueue::default(), Rc::default(), page_size as usize);
        Self { bytes, capacity: PAGES * page_size, page_size, packets, read_opens: 1, write_opens: 1 }
    }

    pub fn room(&self) -> usize {
        let padding: usize = self.packets.iter().map(|packet| self.page_size - packet.len()).sum();
        self.capacity.saturating_sub(self.bytes.len() + padding)
    }

    /// A read ends with the first packet, and what it leaves of that is lost.
    pub fn first_packet(&self) -> Option<Range<usize>> {
        self.packets.front().cloned()
    }

    fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
        if !self.packets.is_empty() {
            let left = self.packets.iter().filter(|packet| packet.end > count);
            self.packets = Rc::new(left.map(|packet| packet.start.saturating_sub(count)..packet.end - count).collect());
        }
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
        self.signal_readiness(id, Reason::Input);
    }

    /// `bytes` is a page at most.
    pub(super) fn add_packet(&mut self, id: InodeId, bytes: &[u8]) {
        let pipe = self.pipe_mut(id);
        Rc::make_mut(&mut pipe.packets).push_back(pipe.bytes.len()..pipe.bytes.len() + bytes.len());
        self.fill_pipe(id, bytes);
    }

    pub(super) fn drain_pipe(&mut self, id: InodeId, count: usize) {
        self.pipe_mut(id).consume(count);
        self.buffered -= count as u64;
        self.notify(id, Events::WRITABLE);
        self.signal_readiness(id, Reason::Output);
    }

    pub(super) fn close_pipe_end(&mut self, id: InodeId) {
        let Inode { readers, writers, .. } = self.tree[id];
        if readers == 0 && writers == 0 {
            let pipe = self.pipe_mut(id);
            let count = pipe.bytes.len();
            pipe.capacity = PAGES * pipe.page_size;
            self.drain_pipe(id, count);
        } else if readers == 0 || writers == 0 {
            self.notify(id, Events::HANG_UP | Events::ERROR);
            self.signal_readiness(id, if readers == 0 { Reason::Output } else { Reason::Input });
        }
    }
}
