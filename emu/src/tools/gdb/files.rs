//! What gdb needs to find symbols: the auxiliary vector, the program's path, and the guest's files to read.

use std::collections::BTreeMap;

use gdbstub::{
    common::Pid,
    target::{
        TargetError, TargetResult,
        ext::{auxv::Auxv, exec_file::ExecFile, host_io::*},
    },
};
use trapbox_machine::memory::Label;

use super::protocol::{Debuggee, supports};
use crate::runner::Now;

/// gdb keeps each library open. These bound what a client that never closes any can take.
const MOST_OPEN_FILES: u32 = 4096;
const MOST_OPEN_BYTES: usize = 2 << 30;

/// By descriptor.
pub(super) type OpenFiles = BTreeMap<u32, Vec<u8>>;

/// Copies at most `length` bytes from `offset` on. Returns how many there were.
pub(super) fn copy_part(bytes: &[u8], offset: u64, length: usize, out: &mut [u8]) -> usize {
    let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).unwrap_or_default();
    let count = rest.len().min(length).min(out.len());
    out[..count].copy_from_slice(&rest[..count]);
    count
}

impl Debuggee<'_> {
    /// As the guest sees it. Raw code has none.
    pub fn program(&self) -> Option<Vec<u8>> {
        let now = self.focused()?;
        let Label::File(file) = &now.memory.mapping(now.space, now.entry_point()?)?.label else { return None };
        Some(absolute(&file.path))
    }

    fn open_file(&self, descriptor: u32) -> HostIoResult<&[u8], Self> {
        self.files.get(&descriptor).map(Vec::as_slice).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

/// Linked objects have a bare name, under which gdb would open the unlinked file in its own folder.
fn absolute(path: &[u8]) -> Vec<u8> {
    if path.starts_with(b"/") { path.to_vec() } else { [b"/[linked]/", path].concat() }
}

/// A file that is mapped comes from memory: it may be deleted, or linked from objects and in no folder at all.
fn contents(now: &Now<'_>, path: &[u8]) -> Option<Vec<u8>> {
    let mut mappings = now.memory.mappings(now.space);
    let mapping = mappings.find(|it| matches!(&it.label, Label::File(file) if absolute(&file.path) == path));
    let module = mapping.and_then(|mapping| now.target().binary_at(mapping.start));
    module.map(|(binary, _)| binary.image().bytes().to_vec()).or_else(|| now.kernel.read_file_as(now.thread, path))
}

impl Auxv for Debuggee<'_> {
    fn get_auxv(&self, offset: u64, length: usize, out: &mut [u8]) -> TargetResult<usize, Self> {
        let now = self.focused().ok_or(TargetError::NonFatal)?;
        let words = now.kernel.auxv(now.space).iter().flat_map(|&(key, value)| [key, value]);
        let bytes: Vec<_> = words.flat_map(|word| word.to_le_bytes().into_iter().take(now.arch.word_size())).collect();
        Ok(copy_part(&bytes, offset, length, out))
    }
}

impl ExecFile for Debuggee<'_> {
    fn get_exec_file(&self, _: Option<Pid>, offset: u64, length: usize, out: &mut [u8]) -> TargetResult<usize, Self> {
        Ok(copy_part(&self.program().ok_or(TargetError::NonFatal)?, offset, length, out))
    }
}

impl HostIo for Debuggee<'_> {
    supports! {
        support_close -> HostIoCloseOps<'_, Self>;
        support_fstat -> HostIoFstatOps<'_, Self>;
        support_open -> HostIoOpenOps<'_, Self>;
        support_pread -> HostIoPreadOps<'_, Self>;
    }
}

impl HostIoOpen for Debuggee<'_> {
    fn open(&mut self, path: &[u8], flags: HostIoOpenFlags, _: HostIoOpenMode) -> HostIoResult<u32, Self> {
        if flags.intersects(HostIoOpenFlags::O_WRONLY | HostIoOpenFlags::O_RDWR | HostIoOpenFlags::O_CREAT) {
            return Err(HostIoError::Errno(HostIoErrno::EROFS));
        }
        let has_room = self.files.values().map(Vec::len).sum::<usize>() < MOST_OPEN_BYTES;
        let free = (1..=MOST_OPEN_FILES).find(|descriptor| !self.files.contains_key(descriptor)).filter(|_| has_room);
        let descriptor = free.ok_or(HostIoError::Errno(HostIoErrno::EMFILE))?;
        let bytes = self.focused().and_then(|now| contents(&now, path));
        self.files.insert(descriptor, bytes.ok_or(HostIoError::Errno(HostIoErrno::ENOENT))?);
        Ok(descriptor)
    }
}

impl HostIoClose for Debuggee<'_> {
    fn close(&mut self, descriptor: u32) -> HostIoResult<(), Self> {
        self.files.remove(&descriptor).map(drop).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl HostIoPread for Debuggee<'_> {
    fn pread(&mut self, descriptor: u32, count: usize, offset: u64, out: &mut [u8]) -> HostIoResult<usize, Self> {
        // Escaping may double the bytes, and the answer must fit in a packet.
        Ok(copy_part(self.open_file(descriptor)?, offset, count.min(super::PACKET_SIZE / 2 - 32), out))
    }
}

impl HostIoFstat for Debuggee<'_> {
    fn fstat(&mut self, descriptor: u32) -> HostIoResult<HostIoStat, Self> {
        let size = self.open_file(descriptor)?.len() as u64;
        Ok(HostIoStat {
            st_dev: 0,
            st_ino: 0,
            st_mode: HostIoOpenMode::S_IFREG | HostIoOpenMode::S_IRUSR,
            st_nlink: 1,
            st_uid: 0,
            st_gid: 0,
            st_rdev: 0,
            st_size: size,
            st_blksize: 512,
            st_blocks: size.div_ceil(512),
            st_atime: 0,
            st_mtime: 0,
            st_ctime: 0,
        })
    }
}
