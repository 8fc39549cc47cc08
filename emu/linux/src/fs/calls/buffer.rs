//! Where the bytes of a read go, and where those of a write come from.

use trapbox_machine::memory::PAGE_SIZE;

use crate::{Errno, errno::require, syscall::Call};

/// `UIO_MAXIOV`.
const MOST_VECTORS: u64 = 1024;
/// `MAX_RW_COUNT`: Linux cuts longer transfers short.
pub(super) const LONGEST_TRANSFER: u64 = 0x7fff_f000;

enum Storage {
    Span(u64),
    /// Addresses and lengths.
    Spans(Vec<(u64, usize)>),
    /// For copies from one file to another.
    Own(Vec<u8>),
}

pub(crate) struct Buffer {
    storage: Storage,
    length: usize,
    /// How much has been transferred.
    pub done: usize,
}

impl Buffer {
    /// The most that is worth copying in one piece.
    pub const CHUNK: usize = 64 << 10;

    pub fn span(address: u64, length: u64) -> Self {
        Self { storage: Storage::Span(address), length: length.min(LONGEST_TRANSFER) as usize, done: 0 }
    }

    /// From an array of `iovec`.
    pub fn vectors(call: &mut Call<'_>, address: u64, count: u64) -> Result<Self, Errno> {
        require(count <= MOST_VECTORS, Errno::EINVAL)?;
        let mut vectors = call.decode(address, count as usize * 2 * call.arch.word_size())?;
        let (mut spans, mut total) = (Vec::new(), 0);
        for _ in 0..count {
            let (start, length) = (vectors.word(), u64::try_from(vectors.signed_word()).map_err(|_| Errno::EINVAL)?);
            call.user_address(start)?;
            let length = length.min(LONGEST_TRANSFER - total);
            spans.push((start, length as usize));
            total += length;
        }
        Ok(Self { storage: Storage::Spans(spans), length: total as usize, done: 0 })
    }

    pub fn own(bytes: Vec<u8>) -> Self {
        Self { length: bytes.len(), storage: Storage::Own(bytes), done: 0 }
    }

    /// What was read into a buffer made by [`Self::own`], ready to be written.
    pub fn filled(self) -> Self {
        Self { length: self.done, done: 0, ..self }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn left(&self) -> usize {
        self.length.saturating_sub(self.done)
    }

    /// The guest's address of byte `offset`, and how many bytes follow it there.
    fn locate(&self, mut offset: usize) -> (u64, usize) {
        let spans = match &self.storage {
            Storage::Span(address) => &[(*address, self.length)],
            Storage::Spans(spans) => &spans[..],
            Storage::Own(_) => &[],
        };
        for &(address, length) in spans {
            if offset < length {
                return (address.wrapping_add(offset as u64), length - offset);
            }
            offset -= length;
        }
        (0, 0)
    }

    /// Calls `copy` for pieces of the next `count` bytes until one faults. Fails only if none was copied.
    fn each_piece(
        &self,
        count: usize,
        mut copy: impl FnMut(u64, std::ops::Range<usize>) -> Result<(), Errno>,
    ) -> Result<usize, Errno> {
        let mut copied = 0;
        while copied < count {
            let (address, room) = self.locate(self.done + copied);
            let length = room.min(count - copied).min((PAGE_SIZE - address % PAGE_SIZE) as usize);
            match copy(address, copied..copied + length) {
                Ok(()) => copied += length,
                Err(error) if copied == 0 => return Err(error),
                Err(_) => break,
            }
        }
        Ok(copied)
    }

    /// Stores as much of `bytes` as fits and can be reached, and returns how much that is.
    pub fn put(&mut self, call: &mut Call<'_>, bytes: &[u8]) -> Result<usize, Errno> {
        let mut count = bytes.len().min(self.left());
        match &mut self.storage {
            Storage::Own(own) => own[self.done..][..count].copy_from_slice(&bytes[..count]),
            _ => count = self.each_piece(count, |address, piece| call.write(address, &bytes[piece]))?,
        }
        self.done += count;
        Ok(count)
    }

    /// As [`Self::put`], but a fault anywhere makes all of it count for nothing.
    pub fn put_all(&mut self, call: &mut Call<'_>, bytes: &[u8]) -> Result<usize, Errno> {
        let (before, wanted) = (self.done, bytes.len().min(self.left()));
        if self.put(call, bytes)? < wanted {
            self.done = before;
            return Err(Errno::EFAULT);
        }
        Ok(wanted)
    }

    /// For a record that is no use in part.
    pub fn put_record(&mut self, call: &mut Call<'_>, bytes: &[u8]) -> Result<(), Errno> {
        require(self.left() >= bytes.len(), Errno::EINVAL)?;
        self.put_all(call, bytes).map(drop)
    }

    /// Up to `limit` of the next bytes. The caller adds to `done` what it uses.
    pub fn peek(&self, call: &mut Call<'_>, limit: usize) -> Result<Vec<u8>, Errno> {
        let count = limit.min(self.left());
        if let Storage::Own(own) = &self.storage {
            return Ok(own[self.done..][..count].to_vec());
        }
        let mut bytes = vec![0; count];
        let count = self.each_piece(count, |address, piece| call.read(address, &mut bytes[piece]))?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// As [`Self::peek`], but fails for a fault anywhere.
    pub fn peek_all(&self, call: &mut Call<'_>, limit: usize) -> Result<Vec<u8>, Errno> {
        let bytes = self.peek(call, limit)?;
        require(bytes.len() == limit.min(self.left()), Errno::EFAULT).map(|()| bytes)
    }

    /// Takes all that is left, which the caller bounds.
    pub fn take_rest(&mut self, call: &mut Call<'_>) -> Result<Vec<u8>, Errno> {
        let bytes = self.peek_all(call, self.left())?;
        self.done += bytes.len();
        Ok(bytes)
    }
}
