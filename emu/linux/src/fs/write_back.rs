//! Shared mappings of files on writable mounts, which change without a syscall.
//!
//! A file that can be written that way has a *twin*: a second object, with what the host's file held when the two were
//! last compared. Where the file differs from its twin the guest has written, and where the host's does, somebody else.
//! So neither overwrites the other's bytes with stale ones.

use std::{io, ops::Range, rc::Rc};

use rustix::io::Errno as HostErrno;
use trapbox_machine::{
    Memory, SpaceId,
    memory::{Backing, ObjectId, PAGE_SIZE},
};

use super::{Body, Files, InodeId, WriteBackError};
use crate::{
    Errno, Kernel,
    host::{self, HostResult},
};

pub(super) const WHOLE_FILE: Range<u64> = 0..u64::MAX;

/// The parts of files that some shared mappings show.
pub(crate) struct MappedParts(Vec<(InodeId, Range<u64>)>);

impl MappedParts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

type Page = [u8; PAGE_SIZE as usize];

impl Files {
    pub(super) fn twin(&self, id: InodeId) -> Option<ObjectId> {
        *self.mapped.get(&id)?
    }

    pub(super) fn mark_mapped_shared(
        &mut self,
        id: InodeId,
        may_write: bool,
        memory: &mut Memory,
    ) -> Result<(), Errno> {
        if self.tree[id].on_host().is_none() {
            return Ok(());
        }
        let twin = match self.twin(id) {
            None if may_write => Some(self.make_twin(id, memory)?),
            present => present,
        };
        if Rc::make_mut(&mut self.mapped).insert(id, twin).is_none() {
            self.tree.hold(id);
        }
        Ok(())
    }

    fn make_twin(&self, id: InodeId, memory: &mut Memory) -> Result<ObjectId, Errno> {
        let inode = &self.tree[id];
        let (Body::File(file), Some(object), Some((source, length))) = (&inode.body, inode.object(), inode.source())
        else {
            return Err(Errno::ENODEV);
        };
        let twin = memory.create_object(length.min(file.cut_to.unwrap_or(length)), Some(source));
        let pages: Vec<_> = memory.written_object_pages(object).collect();
        let resized = memory.resize_object(twin, memory.object_length(object)).map_err(Errno::from);
        let copied = resized.and_then(|()| copy_pages(memory, object, twin, &pages));
        copied.inspect_err(|_| memory.release_object(twin)).map(|()| twin)
    }

    /// Puts bytes that the host's file has into the guest's copy, around what the guest has yet to write back.
    pub(super) fn take_in(&self, id: InodeId, offset: u64, bytes: &[u8], memory: &mut Memory) -> Result<(), Errno> {
        let object = self.tree[id].object().ok_or(Errno::EINVAL)?;
        let Some(twin) = self.twin(id) else { return Ok(memory.write_object(object, offset, bytes)?) };
        let mut former = vec![0; bytes.len()];
        let mut merged = vec![0; bytes.len()];
        memory.read_object(twin, offset, &mut former).map_err(|_| Errno::EIO)?;
        memory.read_object(object, offset, &mut merged).map_err(|_| Errno::EIO)?;
        for index in (0..bytes.len()).filter(|&index| bytes[index] != former[index]) {
            merged[index] = bytes[index];
        }
        memory.write_object(object, offset, &merged)?;
        Ok(memory.write_object(twin, offset, bytes)?)
    }

    /// Passes on to the host what was written through shared mappings in this part of a file.
    pub(super) fn write_back(&mut self, id: InodeId, part: Range<u64>, memory: &mut Memory) -> HostResult<()> {
        let Some((&twin, object)) = self.mapped.get(&id).zip(self.tree[id].object()) else { return Ok(()) };
        let is_mapped = memory.is_object_mapped(object);
        let pages = self.changed_pages(id, if is_mapped { part } else { WHOLE_FILE }, memory);
        if !pages.is_empty() {
            let mut journal = self.journal.clone();
            let sent = journal.perform(|| self.send_pages(id, &pages, memory).map(|()| 0));
            self.journal = journal;
            sent?;
        }
        if !is_mapped {
            Rc::make_mut(&mut self.mapped).remove(&id);
            self.tree.garbage.extend(twin);
            self.tree.release(id);
        } else if let Some(twin) = twin {
            copy_pages(memory, object, twin, &pages).map_err(|_| HostErrno::NOMEM)?;
        }
        Ok(())
    }

    /// For when no syscall can fail with the error, so that [`Self::finish`] does.
    pub(super) fn write_back_or_remember_error(&mut self, id: InodeId, part: Range<u64>, memory: &mut Memory) {
        // Where memory has run out, the run ends for that reason.
        if let Err(error) = self.write_back(id, part, memory)
            && !memory.is_exhausted()
        {
            self.remember_error(id, error);
        }
    }

    /// For the next holder of a lock, which may guard any file.
    pub(super) fn write_back_all(&mut self, memory: &mut Memory) {
        for &id in Rc::clone(&self.mapped).keys() {
            self.write_back_or_remember_error(id, WHOLE_FILE, memory);
        }
    }

    /// This leaves the journal and memory alone, since checkpoints must see the same whether or not it was called.
    pub(super) fn write_back_at_end(&mut self, memory: &Memory) {
        for &id in Rc::clone(&self.mapped).keys() {
            if let Err(error) = self.send_pages(id, &self.changed_pages(id, WHOLE_FILE, memory), memory) {
                self.remember_error(id, error);
            }
        }
    }

    fn remember_error(&mut self, id: InodeId, error: HostErrno) {
        let path = String::from_utf8_lossy(&self.tree.path(id)).into_owned();
        self.write_back_error.get_or_insert(WriteBackError { path, reason: io::Error::from(error).to_string() });
    }

    /// Their offsets.
    fn changed_pages(&self, id: InodeId, part: Range<u64>, memory: &Memory) -> Vec<u64> {
        if self.twin(id).is_none() || self.tree[id].on_host().is_none() {
            return Vec::new();
        }
        let mut versions = [[0; PAGE_SIZE as usize]; 2];
        let written = self.tree[id].object().into_iter().flat_map(|object| memory.written_object_pages(object));
        let differs = |&offset: &u64| match self.read_versions(id, offset, &mut versions, memory) {
            Ok(length) => versions[0][..length] != versions[1][..length],
            Err(_) => true,
        };
        written.filter(|offset| part.contains(offset)).filter(differs).collect()
    }

    fn send_pages(&self, id: InodeId, pages: &[u64], memory: &Memory) -> HostResult<()> {
        let Some(file) = self.tree[id].on_host() else { return Ok(()) };
        let mut versions = [[0; PAGE_SIZE as usize]; 2];
        pages.iter().try_for_each(|&offset| {
            let length = self.read_versions(id, offset, &mut versions, memory)?;
            host::write_differences(&file, offset, &versions[0][..length], &versions[1][..length])
        })
    }

    /// A page of the twin and of the file. Returns how much of it lies before the file's end.
    fn read_versions(&self, id: InodeId, offset: u64, pages: &mut [Page; 2], memory: &Memory) -> HostResult<usize> {
        let (twin, object) = self.twin(id).zip(self.tree[id].object()).ok_or(HostErrno::INVAL)?;
        let [old, new] = pages;
        memory.read_object(twin, offset, old).and(memory.read_object(object, offset, new)).map_err(|_| HostErrno::IO)
    }
}

fn copy_pages(memory: &mut Memory, from: ObjectId, to: ObjectId, offsets: &[u64]) -> Result<(), Errno> {
    let mut page = [0; PAGE_SIZE as usize];
    for &offset in offsets {
        let length = memory.read_object(from, offset, &mut page).map_err(|_| Errno::EIO)?;
        memory.write_object(to, offset, &page[..length])?;
    }
    Ok(())
}

impl Kernel {
    /// What the shared mappings at these addresses show of writable mounts.
    pub(crate) fn mapped_parts(&self, space: SpaceId, addresses: Range<u64>) -> MappedParts {
        let Self { files, memory, .. } = self;
        if files.mapped.is_empty() || addresses.is_empty() {
            return MappedParts(Vec::new());
        }
        let shared = memory.mappings_in(space, addresses.clone()).filter(|mapping| mapping.is_shared());
        let parts = shared.filter_map(|mapping| {
            let Backing::Object { id: object, offset } = mapping.backing_at(addresses.start.max(mapping.start)) else {
                return None;
            };
            let id = files.mapped.keys().find(|&&id| files.tree[id].object() == Some(object))?;
            Some((*id, offset..offset + mapping.overlap(&addresses)))
        });
        MappedParts(parts.collect())
    }

    /// For mappings that go, or have just gone.
    pub(crate) fn write_back_parts(&mut self, parts: MappedParts) {
        for (id, part) in parts.0 {
            self.files.write_back_or_remember_error(id, part, &mut self.memory);
        }
        self.files.collect_garbage(&mut self.memory);
    }

    /// For `msync`.
    pub(crate) fn sync_parts(&mut self, parts: MappedParts, waits_for_disk: bool) -> Result<(), Errno> {
        for (id, part) in parts.0 {
            self.files.write_back(id, part, &mut self.memory)?;
            self.files.refresh_whole(id, &mut self.memory)?;
            if waits_for_disk {
                self.files.sync(id, true)?;
            }
        }
        Ok(())
    }
}
