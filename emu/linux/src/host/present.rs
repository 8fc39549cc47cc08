//! Files as they are *now*, for writable mounts, which other processes may change during a run.
//!
//! The answers vary, so these are to be called only inside an operation of the [`super::Journal`].

use std::rc::Rc;

use rustix::{
    fs::{self, AtFlags, FileType, Stat},
    io::Errno,
};

use super::{HostKind, HostNode, HostResult, Identity, node::is_single_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub length: u64,
    /// Of the last access, modification and change, in seconds and nanoseconds.
    pub times: [(i64, u32); 3],
}

impl Status {
    pub(super) fn of(status: &Stat) -> Self {
        let accessed = (status.st_atime as _, status.st_atime_nsec as _);
        let modified = (status.st_mtime as _, status.st_mtime_nsec as _);
        let changed = (status.st_ctime as _, status.st_ctime_nsec as _);
        Self { length: status.st_size as u64, times: [accessed, modified, changed] }
    }

    /// What a write changes, unless it comes within a tick of the host's clock or through a mapping.
    pub fn version(self) -> Version {
        (self.length, self.times[1])
    }
}

pub(crate) type Version = (u64, (i64, u32));

impl HostNode {
    /// Fails with `ENOENT` for a file that has been deleted, or can't be found any longer.
    pub fn present_status(&self) -> HostResult<Status> {
        let status = match self.place.host.handles.any(self.identity()) {
            Some(descriptor) => fs::fstat(descriptor)?,
            None if self.is_folder() => fs::fstat(self.place.open_folder()?)?,
            None => {
                let (folder, name) = self.place.entry()?;
                fs::statat(folder, &*name, AtFlags::SYMLINK_NOFOLLOW)?
            }
        };
        let is_there = Identity::of(&status) == self.identity() && status.st_nlink > 0;
        if is_there { Ok(Status::of(&status)) } else { Err(Errno::NOENT) }
    }

    pub fn present_length(&self) -> HostResult<u64> {
        Ok(fs::fstat(self.place.open_file(false)?)?.st_size as u64)
    }

    /// Returns how much there was.
    pub fn read_present(&self, offset: u64, buffer: &mut [u8]) -> HostResult<usize> {
        super::contents::read_fully(&*self.place.open_file(false)?, offset, buffer)
    }

    /// Whether `name` in this folder still leads to `known`, or to nothing where that is `None`.
    pub fn still_has(&self, name: &[u8], known: Option<&Self>) -> HostResult<bool> {
        if !is_single_name(name) {
            return Ok(true);
        }
        let folder = self.place.open_folder()?;
        let status = match fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(known.is_none()),
            other => other?,
        };
        let kind = FileType::from_raw_mode(status.st_mode);
        let Some(known) = known else { return Ok(!is_shown(kind)) };
        // File systems give the number of a deleted file to the next new one.
        let is_alike = match &known.kind {
            HostKind::Folder(_) => kind == FileType::Directory,
            HostKind::File(_) => kind == FileType::RegularFile,
            HostKind::Link(target) => {
                kind == FileType::Symlink && fs::readlinkat(&folder, name, Vec::new())?.as_bytes() == &**target
            }
        };
        Ok(is_alike && Identity::of(&status) == known.identity())
    }

    /// What `name` leads to in the place of `former`.
    pub fn present_child(&self, name: &[u8], former: Option<&Self>) -> HostResult<Option<Rc<Self>>> {
        if let Some(former) = former {
            former.place.remove_name((self, name));
        }
        self.look_up(name)
    }
}

pub(super) fn is_shown(kind: FileType) -> bool {
    matches!(kind, FileType::Directory | FileType::RegularFile | FileType::Symlink)
}
