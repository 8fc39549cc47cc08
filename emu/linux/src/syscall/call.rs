//! What a handler is given: its arguments, its caller's memory, and the kernel.

use trapbox_machine::{Arch, MemoryFault, SpaceId, memory::PAGE_SIZE};

use super::Sysno;
use crate::{
    Errno, Kernel, Pid, ThreadId,
    abi::{Decoder, Encoder, NANOSECONDS},
    errno::require,
    wait::Wait,
};

/// With its terminating zero.
const PATH_MAX: usize = 4096;

pub(crate) type SysResult = Result<u64, Suspend>;

/// Why a handler has no value to return.
#[derive(Debug)]
pub(crate) enum Suspend {
    Failed(Errno),
    Blocked(Box<Wait>),
    /// The registers were replaced, or the thread is gone.
    NoReturn,
}

impl From<Errno> for Suspend {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

impl From<MemoryFault> for Suspend {
    fn from(fault: MemoryFault) -> Self {
        Self::Failed(fault.into())
    }
}

impl From<Wait> for Suspend {
    fn from(wait: Wait) -> Self {
        Self::Blocked(Box::new(wait))
    }
}

/// What a blocked syscall keeps from one run of its handler to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attempt {
    /// Whether the syscall has blocked before.
    pub is_retry: bool,
    /// The handler's own, at first zero: for example the bytes already written.
    pub progress: u64,
    /// The monotonic time at which the syscall was made.
    pub started: u64,
}

pub(crate) struct Call<'k> {
    pub kernel: &'k mut Kernel,
    pub arch: Arch,
    pub thread: ThreadId,
    pub pid: Pid,
    pub space: SpaceId,
    pub sysno: Sysno,
    /// The argument registers, zero-extended.
    pub args: [u64; 6],
    pub attempt: Attempt,
}

impl Call<'_> {
    pub fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    pub fn uint(&self, index: usize) -> u32 {
        self.args[index] as u32
    }

    pub fn long(&self, index: usize) -> i64 {
        self.arch.signed(self.args[index])
    }

    /// A 64-bit argument that starts at register `index`, and the index of the argument after it.
    /// On arm it takes the next even pair of registers.
    pub fn wide(&self, index: usize) -> (i64, usize) {
        wide_argument(self.arch, &self.args, index)
    }

    /// The monotonic time at which a timeout of this many nanoseconds ends. The same on every retry.
    pub fn deadline_after(&self, timeout: u64) -> u64 {
        self.attempt.started.saturating_add(timeout)
    }

    pub fn has_passed(&self, deadline: Option<u64>) -> bool {
        deadline.is_some_and(|deadline| deadline <= self.kernel.nanoseconds())
    }

    pub fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let address = self.user_address(address)?;
        Ok(self.kernel.memory.read(self.space, address, buffer)?)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        let address = self.user_address(address)?;
        Ok(self.kernel.memory.write(self.space, address, bytes)?)
    }

    /// The caller bounds `length`.
    pub fn read_bytes(&mut self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    /// A little-endian number of `size` bytes, at most eight.
    pub fn read_number(&mut self, address: u64, size: usize) -> Result<u64, Errno> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn write_number(&mut self, address: u64, size: usize, value: u64) -> Result<(), Errno> {
        self.write(address, &value.to_le_bytes()[..size])
    }

    pub fn read_u32(&mut self, address: u64) -> Result<u32, Errno> {
        Ok(self.read_number(address, 4)? as u32)
    }

    pub fn write_u32(&mut self, address: u64, value: u32) -> Result<(), Errno> {
        self.write(address, &value.to_le_bytes())
    }

    pub fn read_word(&mut self, address: u64) -> Result<u64, Errno> {
        self.read_number(address, self.arch.word_size())
    }

    pub fn write_word(&mut self, address: u64, value: u64) -> Result<(), Errno> {
        self.write_number(address, self.arch.word_size(), value)
    }

    /// A C string without its zero, cut off after `limit` bytes.
    pub fn read_string(&mut self, address: u64, limit: usize) -> Result<Vec<u8>, Errno> {
        let mut string = Vec::new();
        let mut buffer = [0; 256];
        while string.len() < limit {
            let at = address.wrapping_add(string.len() as u64);
            let length = buffer.len().min(limit - string.len()).min((PAGE_SIZE - at % PAGE_SIZE) as usize);
            self.read(at, &mut buffer[..length])?;
            let end = buffer[..length].iter().position(|&byte| byte == 0);
            string.extend_from_slice(&buffer[..end.unwrap_or(length)]);
            if end.is_some() {
                break;
            }
        }
        Ok(string)
    }

    /// May be empty.
    pub fn read_path(&mut self, address: u64) -> Result<Vec<u8>, Errno> {
        let path = self.read_string(address, PATH_MAX)?;
        require(path.len() < PATH_MAX, Errno::ENAMETOOLONG)?;
        Ok(path)
    }

    /// Reads a structure of `size` bytes. The caller bounds `size`.
    pub fn decode(&mut self, address: u64, size: usize) -> Result<Decoder, Errno> {
        Ok(Decoder::new(self.arch, self.read_bytes(address, size)?))
    }

    /// Reads a structure that may be newer than the `known` bytes of ours, as long as it is zero after those.
    pub fn decode_extensible(&mut self, address: u64, size: usize, known: usize) -> Result<Decoder, Errno> {
        let bytes = self.read_bytes(address, size)?;
        require(bytes.iter().skip(known).all(|&byte| byte == 0), Errno::E2BIG)?;
        Ok(Decoder::new(self.arch, bytes))
    }

    /// Writes the structure that `fields` builds.
    pub fn encode(&mut self, address: u64, fields: impl FnOnce(Encoder) -> Encoder) -> Result<(), Errno> {
        self.write(address, &fields(Encoder::new(self.arch)).finish())
    }

    /// The size of each field of this syscall's `timespec`: arm has most time syscalls in two widths.
    pub fn time_size(&self) -> usize {
        self.sysno.time_size(self.arch)
    }

    /// In nanoseconds. Fails for a negative or malformed time.
    pub fn read_timespec(&mut self, address: u64) -> Result<u64, Errno> {
        let size = self.time_size();
        let (seconds, nanoseconds) = self.decode(address, 2 * size)?.timespec(size);
        checked_time(seconds, nanoseconds)
    }

    /// As [`Self::read_timespec`], but a null pointer is `None`.
    pub fn read_timeout(&mut self, address: u64) -> Result<Option<u64>, Errno> {
        (address != 0).then(|| self.read_timespec(address)).transpose()
    }

    pub fn write_timespec(&mut self, address: u64, nanoseconds: u64) -> Result<(), Errno> {
        let size = self.time_size();
        self.encode(address, |fields| fields.timespec(size, nanoseconds))
    }

    /// In nanoseconds. Fails for a negative or malformed time.
    pub fn read_timeval(&mut self, address: u64) -> Result<u64, Errno> {
        let mut fields = self.decode(address, 2 * self.arch.word_size())?;
        checked_time(fields.signed_word(), fields.signed_word().saturating_mul(1000))
    }
}

/// Long times stop at 2^63 - 1 nanoseconds, as on Linux.
pub(crate) fn checked_time(seconds: i64, nanoseconds: i64) -> Result<u64, Errno> {
    require(seconds >= 0 && (0..NANOSECONDS as i64).contains(&nanoseconds), Errno::EINVAL)?;
    Ok(seconds.saturating_mul(NANOSECONDS as i64).saturating_add(nanoseconds) as u64)
}

pub(super) fn wide_argument(arch: Arch, args: &[u64; 6], index: usize) -> (i64, usize) {
    let register = |index: usize| args.get(index).copied().unwrap_or(0);
    if arch.word_size() == 8 {
        return (register(index) as i64, index + 1);
    }
    let low = index.next_multiple_of(2);
    ((register(low) | register(low + 1) << 32) as i64, low + 2)
}
