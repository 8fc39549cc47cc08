//! `struct sigevent`: how a process wants to hear of a timer or a message.

use crate::{Errno, ThreadId, syscall::Call};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notification {
    Signal,
    None,
    /// The C library starts the thread.
    NewThread,
    SignalTo(ThreadId),
}

pub(crate) struct SignalEvent {
    pub value: u64,
    /// Of the signal, unchecked.
    pub number: i32,
    pub notification: Notification,
}

impl SignalEvent {
    pub fn read(call: &mut Call<'_>, address: u64) -> Result<Self, Errno> {
        let mut fields = call.decode(address, 64)?;
        let (value, number) = (fields.word(), fields.i32());
        let notification = match fields.i32() {
            0 => Notification::Signal,
            1 => Notification::None,
            2 => Notification::NewThread,
            4 => Notification::SignalTo(ThreadId(fields.u32())),
            _ => return Err(Errno::EINVAL),
        };
        Ok(Self { value, number, notification })
    }
}
