//! The deterministic Linux kernel of trapbox.
#![forbid(unsafe_code)]

mod abi;
mod errno;
mod fs;
mod host;
mod net;
mod syscall;
mod wait;

pub use errno::Errno;
use trapbox_machine::Memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pid(pub u32);

#[derive(Clone)]
pub struct Kernel {
    pub(crate) memory: Memory,
    pub(crate) waits: wait::WaitQueues,
    now: u64,
}

impl Kernel {
    /// The monotonic clock.
    pub fn nanoseconds(&self) -> u64 {
        self.now
    }
}
