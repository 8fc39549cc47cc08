//! The syscalls on files and descriptors, by subject, and what their handlers share.

pub(crate) mod attributes;
mod buffer;
pub(crate) mod descriptors;
pub(crate) mod directories;
pub(crate) mod epoll;
pub(crate) mod events;
pub(crate) mod io;
mod ioctl;
mod locks;
mod lookup;
pub(crate) mod message_queues;
pub(crate) mod open;
pub(crate) mod poll;
mod readiness;
mod signals;
pub(crate) mod splice;
pub(crate) mod status;
mod streams;
mod terminal;
mod transfer;

pub(crate) use buffer::Buffer;
pub(crate) use events::{open_pidfd, pidfd_target, signal_target};
pub(crate) use lookup::{AT_FDCWD, open_executable};
pub(crate) use transfer::{Transfer, conclude};

use super::{
    Body, FileId, FileLimits, Files, Inode, InodeId, OpenFlags, Owner, Timestamp, Volume, arch::FileAbi,
    descriptors::Descriptor, names::Author,
};
use crate::{
    Errno, Limit,
    errno::require,
    process::Resource,
    syscall::{Call, Suspend},
    wait::Wait,
};

/// Linux's default for `nr_open`.
const LARGEST_TABLE: u64 = 1 << 20;
/// About what a lock, a watch, an epoll interest or a wait for a file costs the host.
const RECORD_SIZE: u64 = 128;

impl Call<'_> {
    pub(crate) fn files(&mut self) -> &mut Files {
        &mut self.kernel.files
    }

    fn file_abi(&self) -> &'static FileAbi {
        FileAbi::of(self.arch)
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_nanoseconds(self.kernel.realtime())
    }

    fn who(&self) -> Owner {
        super::USER
    }

    pub(crate) fn author(&self) -> Author {
        Author { who: self.who(), now: self.now() }
    }

    /// The permissions that a new file gets where these are asked for.
    pub(crate) fn masked(&self, permissions: u32) -> u32 {
        permissions & 0o7777 & !self.kernel.files.context(self.context()).umask
    }

    /// The file of a descriptor, even one that was opened with `O_PATH`.
    pub(crate) fn any_file(&self, number: i32) -> Result<FileId, Errno> {
        Ok(self.kernel.files.descriptor(self.table(), number)?.file)
    }

    /// The file whose descriptor is argument `index`.
    pub(crate) fn file(&self, index: usize) -> Result<FileId, Errno> {
        let file = self.any_file(self.int(index))?;
        require(!self.flags_of(file).contains(OpenFlags::PATH), Errno::EBADF)?;
        Ok(file)
    }

    /// As [`Self::file`] for the first argument, but after [`Self::block_on`] the file that it was given.
    pub(crate) fn file_to_block_on(&self) -> Result<FileId, Errno> {
        let parked = self.attempt.is_retry.then(|| self.kernel.files.parked(self.thread)).flatten();
        parked.map_or_else(|| self.file(0), Ok)
    }

    /// Keeps `file` open while the thread waits, even if another thread closes its descriptor.
    pub(crate) fn block_on(&mut self, file: FileId, wait: Wait) -> Suspend {
        if self.kernel.files.parked(self.thread).is_none() {
            self.kernel.files.park(self.thread, file);
        }
        wait.into()
    }

    pub(crate) fn flags_of(&self, file: FileId) -> OpenFlags {
        self.kernel.files.file(file).flags
    }

    pub(crate) fn is_nonblocking(&self, file: FileId) -> bool {
        self.flags_of(file).contains(OpenFlags::NONBLOCK)
    }

    pub(crate) fn inode_of(&self, file: FileId) -> InodeId {
        self.kernel.files.file(file).inode
    }

    fn inode(&self, id: InodeId) -> &Inode {
        &self.kernel.files.tree[id]
    }

    fn inode_mut(&mut self, id: InodeId) -> &mut Inode {
        &mut self.kernel.files.tree[id]
    }

    /// Of a regular file, in bytes.
    fn size_of(&mut self, id: InodeId) -> Result<u64, Errno> {
        self.kernel.files.refresh_length(id, &mut self.kernel.memory)?;
        Ok(self.inode(id).size(&self.kernel.memory))
    }

    pub(crate) fn release(&mut self, file: FileId) {
        self.kernel.files.release(file, &mut self.kernel.memory);
    }

    /// To be called before a file is made or opened. Ends the run where a limit is reached.
    pub(crate) fn check_file_limits(&mut self) -> Result<(), Errno> {
        let FileLimits { descriptors, inodes, .. } = self.kernel.files.limits;
        self.check_limit(self.kernel.files.open.len() as u64, descriptors, "open files", Errno::ENFILE)?;
        self.check_limit(
            self.kernel.files.tree.len() as u64,
            inodes,
            "files, directories, pipes and sockets",
            Errno::ENOSPC,
        )?;
        self.check_buffer_limit()
    }

    /// To be called before anything else is kept that costs the host memory.
    pub(crate) fn check_buffer_limit(&mut self) -> Result<(), Errno> {
        let files = &self.kernel.files;
        let records = files.locks.len() + files.watchers.len() + files.watches.len() + self.kernel.waits.len();
        let used = files.buffered + records as u64 * RECORD_SIZE;
        self.check_limit(used, files.limits.buffers, "bytes in pipes, sockets and other kernel buffers", Errno::ENOBUFS)
    }

    fn check_limit(&mut self, used: u64, amount: u64, unit: &'static str, errno: Errno) -> Result<(), Errno> {
        require(used < amount, errno).inspect_err(|_| self.kernel.reach_limit(Limit { unit, amount }))
    }

    /// Above every descriptor's number.
    fn descriptor_limit(&self) -> u64 {
        self.limit(Resource::Nofile).min(LARGEST_TABLE)
    }

    /// The number for a file that is about to be opened, from `lowest` on.
    pub(crate) fn free_descriptor(&mut self, lowest: usize) -> Result<usize, Errno> {
        let number = self.free_number(lowest);
        // Linux's own error comes first, unless the sandbox's limit leaves no room even for the standard streams.
        if number.is_ok() || self.kernel.files.open.len() as u64 > self.kernel.files.limits.descriptors {
            self.check_file_limits()?;
        }
        number
    }

    fn free_number(&mut self, lowest: usize) -> Result<usize, Errno> {
        let number = self.kernel.files.free_descriptor(self.table(), lowest);
        require((number as u64) < self.descriptor_limit(), Errno::EMFILE)?;
        Ok(number)
    }

    /// Takes over the caller's reference.
    pub(crate) fn install_at(&mut self, number: usize, file: FileId, close_on_exec: bool) -> u64 {
        self.kernel.files.set_descriptor(
            self.table(),
            number,
            Some(Descriptor { file, close_on_exec }),
            &mut self.kernel.memory,
        );
        number as u64
    }

    /// An inode with no name, which the caller goes on to open or hold.
    pub(crate) fn anonymous_inode(&mut self, body: Body) -> InodeId {
        let permissions = if matches!(body, Body::Socket(_)) { 0o777 } else { 0o600 };
        let inode = Inode::new(body, Volume::Anonymous, permissions, self.who(), self.now());
        self.kernel.files.tree.insert(inode)
    }

    pub(crate) fn open_at_number(&mut self, number: usize, id: InodeId, flags: OpenFlags) -> u64 {
        let file = self.kernel.files.open_inode(id, flags);
        self.install_at(number, file, flags.contains(OpenFlags::CLOSE_ON_EXEC))
    }

    pub(crate) fn open_anonymous(&mut self, body: Body, flags: OpenFlags) -> Result<u64, Errno> {
        let number = self.free_descriptor(0)?;
        let id = self.anonymous_inode(body);
        Ok(self.open_at_number(number, id, flags))
    }

    /// Finds two free numbers and writes them to the guest's `int[2]`.
    pub(crate) fn free_descriptor_pair(&mut self, address: u64) -> Result<[usize; 2], Errno> {
        let first = self.free_descriptor(0)?;
        let second = self.free_descriptor(first + 1)?;
        self.encode(address, |pair| pair.u32(first as u32).u32(second as u32))?;
        Ok([first, second])
    }
}

/// The `_CLOEXEC` and `_NONBLOCK` flags of the syscalls that make a descriptor, which have `open`'s values.
pub(crate) fn creation_flags(bits: u32) -> Result<OpenFlags, Errno> {
    OpenFlags::from_bits(bits)
        .filter(|&flags| (OpenFlags::CLOSE_ON_EXEC | OpenFlags::NONBLOCK).contains(flags))
        .ok_or(Errno::EINVAL)
}

pub(crate) const CREATION_FLAGS: crate::syscall::Names = &[(0o4000, "O_NONBLOCK"), (0o2_000_000, "O_CLOEXEC")];
