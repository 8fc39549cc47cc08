//! How the `trapbox` command's own process ends: by a signal, or for want of memory.
//!
//! Handlers need `unsafe`, which the `trapbox` crate forbids. They are global, so only the command installs them.

mod exhaustion;
mod signals;

pub use exhaustion::MemoryWatch;
pub use signals::catch_interrupts;
