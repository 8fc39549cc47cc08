//! The contents of regular files. They are objects of `Memory`; on a writable mount each change goes to the host too.

use std::{ops::Range, rc::Rc};

use trapbox_machine::{
    Memory,
    memory::{FileLabel, ObjectId, PAGE_SIZE, Source},
};

use super::{
    Files,
    inode::{Body, Inode, InodeId, Timestamp},
    inotify::Happening,
    tree::Tree,
    walk::{Follow, walk},
};
use crate::{
    Errno,
    errno::require,
    host::{self, Change, HostKind},
};

/// The most that [`Files::read_file`] loads.
const LARGEST_FILE_READ_WHOLE: u64 = 2 << 30;

pub(super) mod seal {
    pub const SEAL: u32 = 1;
    pub const SHRINK: u32 = 2;
    pub const GROW: u32 = 4;
    pub const WRITE: u32 = 8;
    pub const FUTURE_WRITE: u32 = 0x10;
    pub const EXEC: u32 = 0x20;
}

impl Inode {
    /// What a regular file holds until it is written, and its length.
    pub(super) fn source(&self) -> Option<(Rc<dyn Source>, u64)> {
        match (&self.body, self.origin.as_ref().map(|node| &node.kind)) {
            (Body::File(_), Some(HostKind::File(contents))) => Some((Rc::clone(contents) as _, contents.length())),
            (Body::File(file), _) => {
                file.builtin.map(|text| (Rc::new(text.as_bytes().to_vec()) as _, text.len() as u64))
            }
            _ => None,
        }
    }

    pub(super) fn object(&self) -> Option<ObjectId> {
        if let Body::File(file) = &self.body { file.object } else { None }
    }

    pub(super) fn is_memfd(&self) -> bool {
        matches!(&self.body, Body::File(file) if file.seals.is_some())
    }

    pub(super) fn has_seal(&self, seals: u32) -> bool {
        matches!(&self.body, Body::File(file) if file.seals.is_some_and(|present| present & seals != 0))
    }

    pub(super) fn size(&self, memory: &Memory) -> u64 {
        match (&self.body, self.object()) {
            (_, Some(object)) => memory.object_length(object),
            (Body::Link(target), _) => target.len() as u64,
            (Body::Directory(_), _) => PAGE_SIZE,
            _ => self.source().map_or(0, |(_, length)| length),
        }
    }
}

impl Files {
    /// `None` for all but regular files.
    pub(super) fn object(&mut self, id: InodeId, memory: &mut Memory) -> Option<ObjectId> {
        if let Some(object) = self.tree[id].object() {
            return Some(object);
        }
        if let Some(HostKind::File(contents)) = self.tree[id].on_host().as_ref().map(|node| &node.kind) {
            contents.mark_live();
        }
        let (source, length) = self.tree[id].source().unzip();
        let Body::File(file) = &mut self.tree[id].body else { return None };
        Some(*file.object.insert(memory.create_object(length.unwrap_or(0), source)))
    }

    pub(super) fn label(&self, id: InodeId) -> Rc<FileLabel> {
        let inode = &self.tree[id];
        Rc::new(FileLabel { path: self.describe(id), device: inode.volume.device_number(), inode: inode.number })
    }

    /// What `/proc/self/fd` shows.
    pub(super) fn describe(&self, id: InodeId) -> Vec<u8> {
        let inode = &self.tree[id];
        let anonymous = |name: &str| format!("anon_inode:{name}").into_bytes();
        match &inode.body {
            Body::Virtual(_) => self.tree.path(id),
            Body::PtyMaster(_) => b"/dev/ptmx".into(),
            _ if id == Tree::ROOT || self.tree.is_in_place(id) => self.tree.path(id),
            _ if inode.place.is_some() => [self.tree.path(id), b" (deleted)".into()].concat(),
            Body::File(_) => b"/stdin (deleted)".into(),
            Body::Socket(_) => format!("socket:[{}]", inode.number).into(),
            Body::MessageQueue(queue) => [b"/", &queue.name[..]].concat(),
            Body::Epoll(_) => anonymous("[eventpoll]"),
            Body::EventCounter(_) => anonymous("[eventfd]"),
            Body::Timer(_) => anonymous("[timerfd]"),
            Body::Signals(_) => anonymous("[signalfd]"),
            Body::Process(_) => anonymous("[pidfd]"),
            Body::Inotify(_) => anonymous("inotify"),
            _ => format!("pipe:[{}]", inode.number).into(),
        }
    }

    /// Returns how much was written, which is less only where the host takes no more. The end must not overflow.
    pub(super) fn write_at(
        &mut self,
        id: InodeId,
        offset: u64,
        mut bytes: &[u8],
        appends: bool,
        memory: &mut Memory,
    ) -> Result<usize, Errno> {
        let object = self.object(id, memory).ok_or(Errno::EINVAL)?;
        let inode = &self.tree[id];
        let grows = offset + bytes.len() as u64 > memory.object_length(object);
        require(!inode.has_seal(seal::WRITE | seal::FUTURE_WRITE | if grows { seal::GROW } else { 0 }), Errno::EPERM)?;
        if let Some(file) = inode.on_host() {
            // What the object still reads from the host's file must be its own before that changes.
            let end = (offset + bytes.len() as u64).min(memory.object_length(object));
            let mut before = vec![0; end.saturating_sub(offset) as usize];
            memory.read_object(object, offset, &mut before).map_err(|_| Errno::EIO)?;
            memory.write_object(object, offset, &before)?;
            bytes = &bytes[..host::write(&mut self.journal, &file, offset, bytes, appends)?];
        }
        for copy in self.twin(id).into_iter().chain([object]) {
            memory.write_object(copy, offset, bytes)?;
        }
        Ok(bytes.len())
    }

    pub(super) fn resize(
        &mut self,
        id: InodeId,
        length: u64,
        now: Timestamp,
        memory: &mut Memory,
    ) -> Result<(), Errno> {
        let object = self.object(id, memory).ok_or(Errno::EINVAL)?;
        let (inode, former) = (&self.tree[id], memory.object_length(object));
        require(
            length == former || !inode.has_seal(if length < former { seal::SHRINK } else { seal::GROW }),
            Errno::EPERM,
        )?;
        if let Some(file) = inode.on_host() {
            Change::Resize { file: &file, length }.make(&mut self.journal)?;
        }
        self.resize_copy(id, length, memory)?;
        self.mark_written(id, now);
        Ok(())
    }

    /// Leaves the host's file alone.
    pub(super) fn resize_copy(&mut self, id: InodeId, length: u64, memory: &mut Memory) -> Result<(), Errno> {
        let object = self.object(id, memory).ok_or(Errno::EINVAL)?;
        if let Body::File(file) = &mut self.tree[id].body {
            file.cut_to = Some(file.cut_to.map_or(length, |former| former.min(length)));
        }
        for copy in self.twin(id).into_iter().chain([object]) {
            memory.resize_object(copy, length)?;
        }
        Ok(())
    }

    /// Makes a range read as zeros.
    pub(super) fn punch(&mut self, id: InodeId, range: Range<u64>, memory: &mut Memory) -> Result<(), Errno> {
        let object = self.object(id, memory).ok_or(Errno::EINVAL)?;
        require(!self.tree[id].has_seal(seal::WRITE | seal::FUTURE_WRITE), Errno::EPERM)?;
        require(self.tree[id].on_host().is_none(), Errno::EOPNOTSUPP)?;
        Ok(memory.punch_object(object, range)?)
    }

    pub(super) fn mark_written(&mut self, id: InodeId, now: Timestamp) {
        self.tree[id].touch(now);
        self.tree[id].is_dirty = true;
        self.tree[id].permissions = self.tree[id].permissions_without_set_ids();
        self.announce(id, Happening::MODIFY);
    }

    /// Waits until the host's disk has what the host has been given of this file or folder.
    pub(super) fn sync(&mut self, id: InodeId, is_data_only: bool) -> Result<(), Errno> {
        let Some(node) = self.tree[id].on_host().filter(|_| self.tree[id].links > 0) else { return Ok(()) };
        Ok(Change::Sync { node: &node, is_data_only }.make(&mut self.journal)?)
    }

    /// The same for the file systems of all writable mounts, or of the one that holds a file.
    pub(super) fn sync_mounts(&mut self, holding: Option<InodeId>, memory: &mut Memory) -> Result<(), Errno> {
        self.write_back_all(memory);
        let mut outcome = Ok(());
        for (volume, node) in &self.layout.writable_roots {
            if holding.is_none_or(|id| self.tree[id].volume == *volume) {
                outcome = outcome.and(Change::SyncFileSystem { node }.make(&mut self.journal));
            }
        }
        Ok(outcome?)
    }

    /// The file at an absolute path of the guest's, with no effect that the guest could see.
    pub fn read_file(&self, path: &[u8], memory: &Memory) -> Option<Vec<u8>> {
        let mut tree = self.tree.clone();
        let id = walk(&mut tree, Tree::ROOT, path, Follow::Always).ok()?.inode?;
        let inode = &tree[id];
        let size = Some(inode.size(memory)).filter(|&size| size <= LARGEST_FILE_READ_WHOLE)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).ok()?;
        bytes.resize(size as usize, 0);
        match inode.object() {
            Some(object) => memory.read_object(object, 0, &mut bytes).map(drop).ok()?,
            None => inode.source()?.0.read_at(0, &mut bytes).ok()?,
        }
        Some(bytes)
    }
}
