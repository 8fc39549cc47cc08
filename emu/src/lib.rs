//! A deterministic CPU emulator sandbox. It runs riscv64, aarch64, arm and x86_64 Linux programs, object files and
//! hand-made JIT thunks, and when one traps it says what happened, why, and who is to blame.
//!
//! A [`Sandbox`] holds one guest. Running it gives a [`Report`], whether the guest succeeded or not; an [`Error`]
//! means that trapbox itself couldn't do its job.
//!
//! ```
//! use trapbox::{Arch, Cause, Prot, Sandbox};
//!
//! let mut sandbox = Sandbox::new(Arch::Aarch64)?;
//! let page = sandbox.map(4096, Prot::ReadWrite)?;
//! sandbox.write(page, &0xd65f03c0_u32.to_le_bytes())?; // ret
//! sandbox.set_register("pc", page)?;
//!
//! let report = sandbox.run()?;
//! assert_eq!(report.fault.unwrap().cause, Cause::NotExecutable);
//! # Ok::<(), trapbox::Error>(())
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

mod anchor;
mod arch;
mod call;
mod checks;
// Public only for the binary to call, and no promise.
#[doc(hidden)]
pub mod cli;
mod code_map;
mod core_dump;
mod diagnosis;
mod draft;
mod error;
mod explain;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gdb;
mod headroom;
mod names;
mod parallel;
mod replay;
pub mod report;
mod runner;
mod sandbox;
mod scan;
mod stack;
mod suite;
mod trace;

pub use arch::Arch;
pub use call::{Arg, Call, Code, Function, Returns};
pub use checks::Check;
pub use error::{Error, ErrorKind};
#[doc(no_inline)]
pub use report::{Cause, Fault, Frame, Outcome, Report};
pub use sandbox::{Builder, Engine, Hook, MemoryAccess, Prot, Sandbox, Saved, Syscall, View};
