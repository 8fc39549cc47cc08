//! A reader for `addr2line` that fails once a file has cost too much.
//!
//! In DWARF any number of entries may refer to one long list or string, and entries may nest without end. `addr2line`
//! keeps what it reads and recurses as they nest, so a small file could take all memory, or overflow the stack.

use std::{
    borrow::Cow,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use gimli::{LittleEndian, Reader, ReaderOffsetId, Result};

use crate::Bytes;

/// Enough for hundreds of inlined calls, and half the stack of a Rust thread.
const MOST_STACK: usize = 1 << 20;
/// A search for a string's end is this much cheaper than parsing, and keeps nothing.
const SEARCH_DISCOUNT: usize = 256;

/// Atomic only to be shared: one thread reads at a time.
#[derive(Debug)]
pub(super) struct Meter {
    /// In bytes read. Zero for good, once either limit is passed.
    fuel: AtomicU64,
    stack_base: AtomicUsize,
}

impl Meter {
    pub fn new(fuel: u64) -> Arc<Self> {
        Arc::new(Self { fuel: fuel.into(), stack_base: stack_position().into() })
    }

    /// Measures the stack from the caller on.
    pub fn start_query(&self) {
        self.stack_base.store(stack_position(), Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.fuel.load(Relaxed) == 0
    }

    #[inline]
    fn spend(&self, bytes: usize) -> Result<()> {
        let is_too_deep = self.stack_base.load(Relaxed).abs_diff(stack_position()) > MOST_STACK;
        let left = if is_too_deep { 0 } else { self.fuel.load(Relaxed).saturating_sub(bytes as u64) };
        self.fuel.store(left, Relaxed);
        if left == 0 { Err(gimli::Error::TooManyIterations) } else { Ok(()) }
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(&local).addr()
}

#[derive(Clone, Debug)]
pub(super) struct Metered {
    pub bytes: Bytes,
    pub meter: Arc<Meter>,
}

impl Reader for Metered {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.bytes.len()
    }

    fn empty(&mut self) {
        self.bytes.empty();
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.bytes.truncate(length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.bytes.offset_from(&base.bytes)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.bytes.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.bytes.lookup_offset_id(id)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        self.meter.spend(1)?;
        let found = self.bytes.find(byte);
        self.meter.spend(found.unwrap_or(self.len()) / SEARCH_DISCOUNT).and(found)
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.bytes.skip(length)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        Ok(Self { bytes: self.bytes.split(length)?, meter: Arc::clone(&self.meter) })
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.meter.spend(self.len()).and_then(|()| self.bytes.to_slice())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        self.meter.spend(self.len()).and_then(|()| Reader::to_string(&self.bytes))
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        self.meter.spend(self.len()).and_then(|()| self.bytes.to_string_lossy())
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.meter.spend(buffer.len()).and_then(|()| self.bytes.read_slice(buffer))
    }
}
