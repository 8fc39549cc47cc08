//! The inodes of a sandbox, and the directories that name them.

use std::{collections::BTreeMap, rc::Rc};

use trapbox_machine::memory::{ObjectId, Table};

use super::{
    inode::{Body, Directory, Inode, InodeId, Name, Owner, Timestamp, Volume},
    walk::LONGEST_PATH,
};
use crate::{
    errno::Errno,
    host::{HostNode, Identity},
};

/// Numbers below this go to the folders that lead to mounts, so that how deep those lie shifts no other number.
const FIRST_GUEST_NUMBER: u64 = 1024;

#[derive(Clone)]
pub(crate) struct Tree {
    inodes: Table<Inode>,
    next_number: u64,
    /// Names beyond each inode's first, and the bulk of long symbolic links: they cost as inodes do.
    extras: usize,
    /// Of all files that come from the host.
    pub owner: Owner,
    /// Files on writable mounts that have several names on the host.
    shared: Rc<BTreeMap<(Volume, Identity), InodeId>>,
    /// Of files that are gone, for whoever has the memory at hand to release.
    pub garbage: Vec<ObjectId>,
}

impl std::ops::Index<InodeId> for Tree {
    type Output = Inode;

    fn index(&self, id: InodeId) -> &Inode {
        self.inodes.get(id.0)
    }
}

impl std::ops::IndexMut<InodeId> for Tree {
    fn index_mut(&mut self, id: InodeId) -> &mut Inode {
        self.inodes.get_mut(id.0)
    }
}

fn bulk(inode: &Inode) -> usize {
    if let Body::Link(target) = &inode.body { target.len() / size_of::<Inode>() } else { 0 }
}

impl Tree {
    pub const ROOT: InodeId = InodeId(0);

    pub fn new(owner: Owner) -> Self {
        let mut tree =
            Self { inodes: Table::new(), next_number: 2, extras: 0, owner, shared: Rc::default(), garbage: Vec::new() };
        let root = Inode::new(Body::Directory(Directory::default()), Volume::Memory, 0o755, owner, Timestamp::FIXED);
        tree.insert(Inode { links: 1, is_mount_point: true, ..root });
        tree
    }

    pub fn len(&self) -> usize {
        self.inodes.len() + self.extras
    }

    pub fn finish_mounting(&mut self) {
        self.next_number = self.next_number.next_multiple_of(FIRST_GUEST_NUMBER);
    }

    /// The caller goes on to link it or hold it. It gets a number unless it has one.
    pub fn insert(&mut self, mut inode: Inode) -> InodeId {
        if inode.number == 0 {
            inode.number = self.next_number;
            self.next_number += 1;
        }
        self.extras += bulk(&inode);
        InodeId(self.inodes.insert(inode))
    }

    pub fn hold(&mut self, id: InodeId) -> InodeId {
        self[id].holds += 1;
        id
    }

    pub fn release(&mut self, id: InodeId) {
        let mut next = Some(id);
        while let Some(id) = next.take() {
            let inode = &mut self[id];
            inode.holds -= 1;
            if inode.holds == 0 && inode.links == 0 {
                let inode = self.inodes.remove(id.0);
                self.extras -= bulk(&inode);
                if let Body::File(file) = &inode.body {
                    self.garbage.extend(file.object);
                }
                if let Some(node) = inode.origin.filter(|node| node.has_other_names) {
                    Rc::make_mut(&mut self.shared).remove(&(inode.volume, node.identity()));
                }
                next = inode.place.map(|(directory, _)| directory);
            }
        }
    }

    pub fn directory(&self, id: InodeId) -> Result<&Directory, Errno> {
        match &self[id].body {
            Body::Directory(directory) => Ok(directory),
            _ => Err(Errno::ENOTDIR),
        }
    }

    pub fn directory_mut(&mut self, id: InodeId) -> &mut Directory {
        match &mut self[id].body {
            Body::Directory(directory) => directory,
            _ => unreachable!("callers have looked a name up in it"),
        }
    }

    pub fn parent(&self, id: InodeId) -> InodeId {
        self[id].place.as_ref().map_or(id, |(parent, _)| *parent)
    }

    pub fn is_within(&self, id: InodeId, ancestor: InodeId) -> bool {
        std::iter::successors(Some(id), |&id| self[id].place.as_ref().map(|place| place.0)).any(|id| id == ancestor)
    }

    /// Whether the name by which it was last known still leads to it.
    pub fn is_in_place(&self, id: InodeId) -> bool {
        self[id].place.as_ref().is_some_and(|(directory, name)| {
            self.directory(*directory).is_ok_and(|directory| directory.entries.get(name) == Some(&Some(id)))
        })
    }

    pub fn set_place(&mut self, id: InodeId, directory: InodeId, name: Name) {
        self.hold(directory);
        if let Some((former, _)) = self[id].place.replace((directory, name)) {
            self.release(former);
        }
    }

    /// The name must be free.
    pub fn link(&mut self, directory: InodeId, name: Name, id: InodeId) {
        Rc::make_mut(&mut self.directory_mut(directory).entries).insert(Rc::clone(&name), Some(id));
        self.extras += usize::from(self[id].links > 0);
        self[id].links += 1;
        if !self.is_in_place(id) {
            self.set_place(id, directory, name);
        }
    }

    /// The name must lead to `id`, which may be gone afterwards.
    pub fn unlink(&mut self, directory: InodeId, name: &[u8], id: InodeId) {
        let Directory { entries, layers, .. } = self.directory_mut(directory);
        if layers.iter().any(|layer| !matches!(layer.child(name), Ok(None))) {
            Rc::make_mut(entries).insert(name.into(), None);
        } else {
            Rc::make_mut(entries).remove(name);
        }
        self.hold(id);
        self[id].links -= 1;
        self.extras -= usize::from(self[id].links > 0);
        self.release(id);
    }

    /// `name` is neither `.` nor `..`.
    pub fn child(&mut self, directory: InodeId, name: &[u8]) -> Result<Option<InodeId>, Errno> {
        let Directory { entries, layers, .. } = self.directory(directory)?;
        if let Some(&known) = entries.get(name) {
            return Ok(known);
        }
        let mut found: Vec<Rc<HostNode>> = Vec::new();
        for layer in layers.iter() {
            found.extend(layer.child(name)?.filter(|node| found.is_empty() || node.is_folder()));
            if found.first().is_some_and(|top| !top.is_folder()) {
                break;
            }
        }
        let Some(top) = found.first() else { return Ok(None) };
        let id = self.adopt(Rc::clone(top), self[directory].volume);
        if found.len() > 1 {
            self.directory_mut(id).layers = found.into();
        }
        self.link(directory, name.into(), id);
        Ok(Some(id))
    }

    /// An inode for a host file, which the caller goes on to link.
    pub fn adopt(&mut self, node: Rc<HostNode>, volume: Volume) -> InodeId {
        // Elsewhere each name is a file of its own: whether two are one depends on how they were installed.
        let key = (node.has_other_names && volume.reaches_host()).then(|| (volume, node.identity()));
        if let Some(&id) = key.and_then(|key| self.shared.get(&key)) {
            return id;
        }
        let id = self.insert(Inode::from_host(node, volume, self.owner));
        if let Some(key) = key {
            Rc::make_mut(&mut self.shared).insert(key, id);
        }
        id
    }

    /// In the order of their names, without `.` and `..`.
    pub fn children(&mut self, directory: InodeId) -> Result<Vec<(Name, InodeId)>, Errno> {
        for layer in Rc::clone(&self.directory(directory)?.layers).iter() {
            for name in layer.names()?.iter() {
                // What the host won't let us look at is left out.
                let _ = self.child(directory, name);
            }
        }
        let entries = self.directory(directory)?.entries.iter();
        Ok(entries.filter_map(|(name, id)| Some((Rc::clone(name), (*id)?))).collect())
    }

    /// The path by which it was last known. Of one that is too long for a guest, only an end that is too long too.
    pub fn path(&self, mut id: InodeId) -> Vec<u8> {
        let (mut names, mut length) = (Vec::new(), 0);
        while length <= LONGEST_PATH
            && let Some((directory, name)) = &self[id].place
        {
            names.push(name);
            (id, length) = (*directory, length + 1 + name.len());
        }
        if names.is_empty() {
            return b"/".to_vec();
        }
        names.iter().rev().flat_map(|name| b"/".iter().chain(name.iter())).copied().collect()
    }
}
