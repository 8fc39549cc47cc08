//! All that touches the host. Nothing outside this module makes a host system call for a guest.
//!
//! Checkpoints share what is here, so it must answer a question the same way each time it is asked. Files and
//! folders are *remembered* as first seen ([`HostNode`], [`Contents`]). What has no single answer, such as a read
//! of standard input or what other processes have done to a writable mount, and what changes the host, goes through
//! the [`Journal`].

mod changes;
mod contents;
mod handles;
mod home;
mod journal;
mod locks;
mod node;
mod place;
mod present;
mod stdio;
#[cfg(test)]
mod tests;

pub(crate) use changes::{Change, Changes, NewNode, write, write_differences};
pub(crate) use contents::Contents;
pub(crate) use handles::Identity;
pub(crate) use journal::Journal;
pub(crate) use locks::{HostLock, LockClass, LockOutcome};
pub(crate) use node::{Host, HostKind, HostNode, Purpose};
pub(crate) use stdio::{Patience, Stdio, TerminalSettings};

use crate::Errno;

pub(crate) type HostResult<T> = rustix::io::Result<T>;

/// Linux numbers its errors alike on the hosts and the guests that trapbox knows.
impl From<rustix::io::Errno> for Errno {
    fn from(error: rustix::io::Errno) -> Self {
        Self::from_result(-i64::from(error.raw_os_error())).unwrap_or(Self::EIO)
    }
}
