//! Queues whose memory follows what they hold, since only that counts towards a limit.

use std::{collections::VecDeque, rc::Rc};

/// To be called after something is taken out.
pub(crate) fn shrink<T>(queue: &mut VecDeque<T>) {
    if queue.capacity() > 4 * queue.len().max(1) {
        queue.shrink_to(2 * queue.len());
    }
}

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
        let bytes = Rc::make_mut(&mut self.0);
        bytes.drain(..count);
        shrink(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_last_byte_does_not_keep_the_space_of_the_others() {
        let mut queue = ByteQueue::default();
        queue.push(&vec![7; 1 << 20]);
        queue.consume((1 << 20) - 1);
        assert_eq!(queue.peek(9), [7]);
        assert!(queue.0.capacity() < 16);
    }
}
