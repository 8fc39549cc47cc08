//! Sockets. They reach only each other: nothing here touches the host's network.
//!
//! Unix, TCP and UDP sockets are one mechanism, a queue of messages at each end. What is sent arrives at once, and is
//! never lost unless a UDP receiver's queue is full.

mod address;
mod bindings;
pub(crate) mod calls;
mod connection;
mod socket;

pub(crate) use bindings::Network;
pub(crate) use calls::{ioctl, read, write};
pub(crate) use socket::Socket;
