//! The syscalls on sockets.

mod connect;
mod interface;
pub(crate) mod messages;
pub(crate) mod options;
mod receive;
mod send;
pub(crate) mod sockets;

pub(crate) use interface::ioctl;
pub(crate) use receive::read;
pub(crate) use send::write;

use super::{
    Socket,
    address::Address,
    socket::{Credentials, option},
};
use crate::{
    Errno, USER_ID,
    errno::require,
    fs::{Body, FileId, InodeId},
    syscall::{Call, Suspend},
    wait::{OnSignal, Wait},
};

bitflags::bitflags! {
    /// Linux's `MSG_` constants.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    struct MessageFlags: u32 {
        const OUT_OF_BAND = 0x1;
        const PEEK = 0x2;
        const CONTROL_TRUNCATED = 0x8;
        const TRUNCATED = 0x20;
        const DONT_WAIT = 0x40;
        const WAIT_ALL = 0x100;
        const ERROR_QUEUE = 0x2000;
        const NO_SIGNAL = 0x4000;
        const MORE = 0x8000;
        const WAIT_FOR_ONE = 0x1_0000;
        const CLOSE_ON_EXEC = 0x4000_0000;
    }
}

/// Of `struct sockaddr_storage`.
const LARGEST_ADDRESS: u32 = 128;

impl Call<'_> {
    /// The socket whose descriptor is the first argument.
    fn socket_argument(&self) -> Result<(FileId, InodeId), Errno> {
        let file = self.file_to_block_on()?;
        require(matches!(self.kernel.files.body(file), Body::Socket(_)), Errno::ENOTSOCK)?;
        Ok((file, self.inode_of(file)))
    }

    fn socket(&self, id: InodeId) -> &Socket {
        self.kernel.files.socket(id)
    }

    fn socket_mut(&mut self, id: InodeId) -> &mut Socket {
        self.kernel.files.socket_mut(id)
    }

    fn socket_credentials(&self) -> Credentials {
        Credentials([self.pid.0, USER_ID, USER_ID])
    }

    /// Fails with the error that the socket has kept, which it then no longer has.
    fn take_socket_error(&mut self, id: InodeId) -> Result<(), Errno> {
        self.socket_mut(id).error.take().map_or(Ok(()), Err)
    }

    fn read_socket_address(&mut self, address: u64, length: u32) -> Result<Vec<u8>, Errno> {
        require(length <= LARGEST_ADDRESS, Errno::EINVAL)?;
        self.read_bytes(address, length as usize)
    }

    /// Writes as much of `bytes` as the `socklen_t` at `length_address` allows, and their whole length there.
    fn write_socket_address(&mut self, address: u64, length_address: u64, bytes: &[u8]) -> Result<(), Errno> {
        let room = usize::try_from(self.read_u32(length_address)? as i32).map_err(|_| Errno::EINVAL)?;
        self.write(address, &bytes[..room.min(bytes.len())])?;
        self.write_u32(length_address, bytes.len() as u32)
    }

    /// Waits as long as the socket's option `timeout` allows.
    fn wait_for_socket(&self, id: InodeId, timeout: (i32, i32), wait: Wait) -> Suspend {
        let deadline = Some(self.socket(id).option(timeout))
            .filter(|&timeout| timeout > 0)
            .map(|timeout| self.deadline_after(timeout));
        match deadline {
            _ if self.has_passed(deadline) => Errno::EAGAIN.into(),
            Some(_) => wait.on(id.key()).until(deadline).on_signal(OnSignal::Fail).into(),
            None => wait.on(id.key()).into(),
        }
    }

    /// A Unix socket that passes credentials needs a name before it sends.
    fn name_if_needed(&mut self, id: InodeId) {
        if self.socket(id).local == Address::Unnamed && self.socket(id).option(option::PASS_CREDENTIALS) != 0 {
            self.files().bind_any_name(id);
        }
    }
}
