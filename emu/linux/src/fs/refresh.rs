//! Keeping up with what other host processes do on writable mounts.
//!
//! There the tree and the files' objects are a cache. Before a syscall uses a name, a status or some bytes, they are
//! compared with the host's. Only differences go into the journal, so a mount that nobody else changes costs a replay
//! next to nothing. Where the host can't be asked, the guest keeps what it has.

use std::{collections::BTreeSet, ops::Range, rc::Rc};

use rustix::io::Errno as HostErrno;
use trapbox_machine::{Memory, memory::PAGE_SIZE};

use super::{Body, Files, InodeId, Name, Timestamp};
use crate::{
    Errno,
    host::{HostKind, HostNode},
};

/// How much is compared in one operation of the journal.
const CHUNK: u64 = 256 << 10;
/// After a lock, a mapped file up to this size is compared even where its time and length are the same.
const LARGEST_ALWAYS_COMPARED: u64 = 16 << 20;
/// About what the host keeps for a file that it has looked up.
const NODE_SIZE: usize = 512;

impl Files {
    /// As `Tree::child`, for the guest's own lookups.
    pub(super) fn present_child(&mut self, directory: InodeId, name: &[u8]) -> Result<Option<InodeId>, Errno> {
        let known = self.tree.child(directory, name)?;
        // What a syscall has found must stay until it is over.
        if !self.tree[directory].volume.reaches_host()
            || known.is_some_and(|id| self.tree[id].last_checked == self.lookups)
        {
            return Ok(known);
        }
        let child = self.refresh_name(directory, name, known);
        if let Some(id) = child {
            self.tree[id].last_checked = self.lookups;
        }
        Ok(child)
    }

    /// As `Tree::children`, for the guest's own listings.
    pub(super) fn present_children(&mut self, directory: InodeId) -> Result<Vec<(Name, InodeId)>, Errno> {
        let known = self.tree.children(directory)?;
        let Some(folder) = self.tree[directory].on_host() else { return Ok(known) };
        let differing = self.journal.observe(|| {
            let theirs: BTreeSet<Name> = folder.present_names().ok()?.iter().cloned().collect();
            let ours: BTreeSet<Name> = known.iter().map(|(name, _)| Rc::clone(name)).collect();
            let names: Vec<Name> = theirs.symmetric_difference(&ours).cloned().collect();
            let size = names.iter().map(|name| 2 * size_of::<Name>() + name.len()).sum();
            (!names.is_empty()).then_some((names, size))
        });
        let Some(differing) = differing else { return Ok(known) };
        for name in differing.iter() {
            if let Ok(known) = self.tree.child(directory, name) {
                self.refresh_name(directory, name, known);
            }
        }
        self.tree.children(directory)
    }

    /// Returns what the name leads to now.
    fn refresh_name(&mut self, directory: InodeId, name: &[u8], known: Option<InodeId>) -> Option<InodeId> {
        let Some(folder) = self.tree[directory].on_host() else { return known };
        if known.is_some_and(|id| !self.follows_host(id)) {
            return known;
        }
        let former = known.and_then(|id| self.tree[id].origin.clone());
        let replacement = self.journal.observe(|| {
            if folder.still_has(name, former.as_deref()).ok()? {
                return None;
            }
            Some((folder.present_child(name, former.as_deref()).ok()?, NODE_SIZE))
        });
        let Some(replacement) = replacement else { return known };
        if let Some(id) = known {
            self.tree[id].is_displaced = true;
            self.tree.unlink(directory, name, id);
        }
        let id = self.tree.adopt(Option::clone(&replacement)?, self.tree[directory].volume);
        self.tree.link(directory, name.into(), id);
        Some(id)
    }

    /// False for what exists only in the sandbox, such as fifos, and for mounts and the folders that lead to them.
    fn follows_host(&self, id: InodeId) -> bool {
        let inode = &self.tree[id];
        let leads_to_mount = self.tree.directory(id).is_ok_and(|directory| directory.leads_to_mount);
        inode.on_host().is_some() && !inode.is_mount_point && !leads_to_mount
    }

    /// For an open file that another process has deleted.
    pub(super) fn displace(&mut self, id: InodeId) {
        if self.tree[id].holds > 0
            && self.follows_host(id)
            && self.tree.is_in_place(id)
            && let Some((directory, name)) = self.tree[id].place.clone()
        {
            self.tree[id].is_displaced = true;
            self.tree.unlink(directory, &name, id);
        }
    }

    /// Brings up to date what `stat` shows.
    pub(super) fn refresh_status(&mut self, id: InodeId, memory: &mut Memory) -> Result<(), Errno> {
        let inode = &self.tree[id];
        let Some(node) = inode.on_host() else { return Ok(()) };
        let known = [inode.accessed, inode.modified, inode.changed].map(|time| (time.seconds, time.nanoseconds));
        let length = matches!(inode.body, Body::File(_)).then(|| inode.size(memory));
        let news = self.journal.observe(|| match node.present_status() {
            Ok(status) if status.times == known && length.is_none_or(|length| length == status.length) => None,
            Ok(status) => Some((Some(status), 0)),
            Err(error) => (error == HostErrno::NOENT && inode.links > 0).then_some((None, 0)),
        });
        match news.as_deref() {
            None => {}
            Some(None) => self.displace(id),
            Some(Some(status)) => {
                let inode = &mut self.tree[id];
                [inode.accessed, inode.modified, inode.changed] =
                    status.times.map(|(seconds, nanoseconds)| Timestamp { seconds, nanoseconds });
                if length.is_some_and(|length| length != status.length) {
                    self.follow_length(id, status.length, memory)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn refresh_length(&mut self, id: InodeId, memory: &mut Memory) -> Result<(), Errno> {
        let Some(file) = self.file_on_host(id) else { return Ok(()) };
        let known = self.tree[id].size(memory);
        match self.journal.observe(|| file.present_length().ok().filter(|&length| length != known).zip(Some(0))) {
            Some(length) => self.follow_length(id, *length, memory),
            None => Ok(()),
        }
    }

    fn follow_length(&mut self, id: InodeId, length: u64, memory: &mut Memory) -> Result<(), Errno> {
        let former = self.tree[id].size(memory);
        self.resize_copy(id, length, memory)?;
        // No syscall will come before the new part is read.
        if self.tree[id].object().is_some_and(|object| memory.is_object_mapped(object)) {
            self.refresh_bytes(id, former..length, memory)?;
        }
        Ok(())
    }

    /// For a range that is about to be read.
    pub(super) fn refresh_range(&mut self, id: InodeId, range: Range<u64>, memory: &mut Memory) -> Result<(), Errno> {
        self.refresh_length(id, memory)?;
        self.refresh_bytes(id, range, memory)
    }

    /// For a file that is read without syscalls: when it is mapped, and when a lock is taken while it is.
    pub(super) fn refresh_whole(&mut self, id: InodeId, memory: &mut Memory) -> Result<(), Errno> {
        let Some(file) = self.file_on_host(id) else { return Ok(()) };
        let HostKind::File(contents) = &file.kind else { return Ok(()) };
        let has_changed = self.journal.observe(|| {
            let version = file.present_status().ok()?.version();
            (contents.matched_version.replace(version) != version).then_some(((), 0))
        });
        let is_cheap = self.tree[id].size(memory) <= LARGEST_ALWAYS_COMPARED;
        if has_changed.is_some() || (is_cheap && self.locks.have_reached_host) {
            self.refresh_range(id, 0..u64::MAX, memory)?;
        }
        Ok(())
    }

    fn refresh_bytes(&mut self, id: InodeId, range: Range<u64>, memory: &mut Memory) -> Result<(), Errno> {
        let Some((file, object)) = self.file_on_host(id).zip(self.tree[id].object()) else { return Ok(()) };
        let twin = self.twin(id);
        let end = range.end.min(memory.object_length(object));
        for start in (range.start..end).step_by(CHUNK as usize) {
            let pieces = self.journal.observe(|| {
                let mut theirs = vec![0; CHUNK.min(end - start) as usize];
                let count = file.read_present(start, &mut theirs).ok()?;
                let mut ours = vec![0; count];
                memory.read_object(twin.unwrap_or(object), start, &mut ours).ok()?;
                let pieces = differing_pieces(start, &ours, &theirs[..count]);
                let size = pieces.iter().map(|(_, bytes)| bytes.len()).sum();
                (size > 0).then_some((pieces, size))
            });
            for (offset, bytes) in pieces.iter().flat_map(|pieces| pieces.iter()) {
                self.take_in(id, *offset, bytes, memory)?;
            }
        }
        Ok(())
    }

    fn file_on_host(&self, id: InodeId) -> Option<Rc<HostNode>> {
        self.tree[id].on_host().filter(|node| matches!(node.kind, HostKind::File(_)))
    }
}

/// Each piece is at most a page long, and comes with its offset.
fn differing_pieces(start: u64, ours: &[u8], theirs: &[u8]) -> Vec<(u64, Box<[u8]>)> {
    let pages = ours.chunks(PAGE_SIZE as usize).zip(theirs.chunks(PAGE_SIZE as usize));
    let mut pieces = Vec::new();
    for (index, (ours, theirs)) in pages.enumerate().filter(|(_, (ours, theirs))| ours != theirs) {
        let first = ours.iter().zip(theirs).position(|(ours, theirs)| ours != theirs).unwrap_or(0);
        let last = ours.iter().zip(theirs).rposition(|(ours, theirs)| ours != theirs).unwrap_or(0);
        pieces.push((start + index as u64 * PAGE_SIZE + first as u64, theirs[first..=last].into()));
    }
    pieces
}
