//! The deterministic Linux kernel of trapbox.
//!
//! The kernel runs no instructions. [`Kernel::next`] names a thread and a budget; the caller runs it, and reports
//! back with [`Kernel::retire`], [`Kernel::syscall`] and [`Kernel::raise`].
#![forbid(unsafe_code)]

mod abi;
mod arch;
mod config;
mod errno;
mod error;
mod event;
mod exec;
mod fs;
mod futex;
mod host;
mod ipc;
mod kernel;
mod net;
mod process;
mod scheduler;
mod signal;
mod syscall;
mod system;
mod table;
mod time;
mod vm;
mod wait;

pub use config::{Config, Limit, Limits};
pub use errno::Errno;
pub use error::Error;
pub use event::{Ending, Event, Next, Syscall};
pub use exec::program_arch;
pub use fs::{Dropped, Mount, Output, Stdin, Streams, View, ViewError, WriteBackError};
pub use kernel::{Kernel, ThreadView};
pub use process::{Pid, ThreadId};
use signal::SignalSource;
pub use signal::{Signal, SignalInfo};
pub use syscall::Described;

/// How many processors the guest is told of. Runtimes size their thread pools by it.
const PROCESSORS: usize = 4;
/// The user and the group that the first process runs as.
const USER_ID: u32 = 1000;
