//! What a kernel is made from.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicBool},
};

use trapbox_isa::Cpu;
use trapbox_machine::memory::PAGE_SIZE;

use crate::{Streams, View};

#[derive(Clone)]
pub struct Config {
    pub cpu: Cpu,
    pub seed: u64,
    pub page_size: u64,
    /// `None` for the architecture's usual size.
    pub va_bits: Option<u32>,
    pub limits: Limits,
    /// Whether to model instruction caches, so that stale code can be told.
    pub track_icache: bool,
    pub view: View,
    pub streams: Streams,
    /// While this is set, [`crate::Kernel::next`] answers [`crate::Ending::Interrupted`].
    pub interrupt: Arc<AtomicBool>,
}

impl Config {
    pub fn new(cpu: Cpu) -> Self {
        Self {
            track_icache: !cpu.arch().has_coherent_caches(),
            cpu,
            seed: 0,
            page_size: PAGE_SIZE,
            va_bits: None,
            limits: Limits::default(),
            view: View::default(),
            streams: Streams::default(),
            interrupt: Arc::default(),
        }
    }
}

/// What the whole sandbox may use. A guest that passes a limit is ended, since errors that it could swallow would
/// turn into failures that nobody can explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// In bytes, for written pages and in-memory files together.
    pub memory: u64,
    /// Threads, and processes that nobody has waited for.
    pub processes: u64,
    /// `RLIMIT_NOFILE`, at which a process gets `EMFILE`.
    pub descriptors: u64,
    /// In all processes, and in flight between them.
    pub open_files: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 8 << 30, processes: 16_384, descriptors: 65_536, open_files: 8 * 65_536 }
    }
}

/// A limit that was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Completes "the limit of 100 ...".
    pub unit: &'static str,
    pub amount: u64,
}

impl Limit {
    const BYTES_OF_MEMORY: &str = "bytes of memory";
    const INSTRUCTIONS: &str = "instructions";

    pub fn instructions(amount: u64) -> Self {
        Self { unit: Self::INSTRUCTIONS, amount }
    }

    pub fn is_instructions(self) -> bool {
        self.unit == Self::INSTRUCTIONS
    }

    pub fn memory(amount: u64) -> Self {
        Self { unit: Self::BYTES_OF_MEMORY, amount }
    }

    pub fn is_memory(self) -> bool {
        self.unit == Self::BYTES_OF_MEMORY
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the limit of {} {}", self.amount, self.unit)
    }
}
