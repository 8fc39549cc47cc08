//! The syscalls on sockets.

pub(crate) mod connect;
mod interface;
pub(crate) mod messages;
pub(crate) mod options;
mod transfer;

pub(crate) use interface::ioctl;
pub(crate) use transfer::{read, write};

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
