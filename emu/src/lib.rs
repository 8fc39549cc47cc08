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

// The floors, from the lowest up. Each uses only those before it: see docs/architecture.md.
mod ground;

mod runner;

mod investigation;

mod sandbox;

mod tools;

mod commands;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

// Public only for the binary to call, and no promise.
#[doc(hidden)]
pub use commands::cli;
pub use ground::{
    arch::Arch,
    arg::Arg,
    error::{Error, ErrorKind},
    report,
};
pub use investigation::checks::Check;
#[doc(no_inline)]
pub use report::{Cause, Fault, Frame, Outcome, Report};
pub use sandbox::{Builder, Engine, Hook, MemoryAccess, Prot, Sandbox, Saved, Syscall, View};
pub use tools::call::{Call, Code, Function, Returns};
