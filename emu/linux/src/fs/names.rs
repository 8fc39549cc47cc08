//! Making, removing and moving names. On a writable mount the host goes first, so that its refusal changes nothing.

use std::rc::Rc;

use super::{
    Files,
    inode::{Body, Inode, InodeId, Owner, Timestamp, Volume, may},
    inotify::Happening,
    signals::FolderChange,
    walk::Entry,
};
use crate::{
    Errno,
    errno::require,
    host::{Change, HostNode, NewNode},
};

const STICKY: u32 = 0o1000;
const SET_GROUP: u32 = 0o2000;
/// As on ext4.
const MOST_LINKS: u32 = 65_000;

/// Who makes a change, and when.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Author {
    pub who: Owner,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rename {
    Replace,
    KeepTarget,
    Exchange,
}

impl Files {
    fn check_writable(&self, directory: InodeId, who: Owner) -> Result<(), Errno> {
        let inode = &self.tree[directory];
        require(inode.links > 0 && inode.volume != Volume::Proc, Errno::ENOENT)?;
        require(matches!(inode.volume, Volume::Memory | Volume::Host(_)), Errno::EACCES)?;
        inode.permits(who, may::WRITE | may::EXECUTE)
    }

    pub(super) fn check_creatable(&self, entry: &Entry, is_directory: bool, who: Owner) -> Result<(), Errno> {
        require(entry.inode.is_none(), Errno::EEXIST)?;
        require(is_directory || !entry.ends_in_slash, Errno::ENOENT)?;
        self.check_writable(entry.directory, who)
    }

    fn check_removable(&self, directory: InodeId, id: InodeId, who: Owner) -> Result<(), Errno> {
        require(self.tree[directory].volume != Volume::Proc, Errno::EACCES)?;
        self.check_writable(directory, who)?;
        let (directory, inode) = (&self.tree[directory], &self.tree[id]);
        require(
            directory.permissions & STICKY == 0 || inode.is_owned_by(who) || directory.is_owned_by(who),
            Errno::EPERM,
        )?;
        // On the host, moving such a folder would move the mount's files, and free their path for the guest's own.
        let pins_mount = inode.volume.reaches_host() && self.tree.directory(id).is_ok_and(|it| it.leads_to_mount);
        require(!inode.is_mount_point && !pins_mount, Errno::EBUSY)
    }

    fn check_empty(&mut self, id: InodeId) -> Result<(), Errno> {
        require(self.present_children(id)?.is_empty(), Errno::ENOTEMPTY)
    }

    /// The host's folder and file, where a change of this name must reach them.
    fn on_host(&self, directory: InodeId, id: InodeId) -> Option<(Rc<HostNode>, Rc<HostNode>)> {
        self.tree[directory].on_host().zip(self.tree[id].on_host())
    }

    fn touch_directory(&mut self, entry: &Entry, id: InodeId, happening: Happening, now: Timestamp) {
        self.tree[entry.directory].touch(now);
        self.tree[id].changed = now;
        self.announce_entry(entry.directory, &entry.name, id, happening);
    }

    /// Fifos and the names of sockets stay in memory even on a writable mount.
    pub(crate) fn create(
        &mut self,
        entry: &Entry,
        body: Body,
        mut permissions: u32,
        author: Author,
    ) -> Result<InodeId, Errno> {
        let is_directory = matches!(body, Body::Directory(_));
        self.check_creatable(entry, is_directory, author.who)?;
        let (parent, mut owner) = (&self.tree[entry.directory], author.who);
        if parent.permissions & SET_GROUP != 0 {
            owner.group = parent.owner.group;
            permissions |= if is_directory { SET_GROUP } else { 0 };
        }
        let new = match &body {
            Body::File(_) => Some(NewNode::File { permissions }),
            Body::Directory(_) => Some(NewNode::Folder { permissions }),
            Body::Link(target) => Some(NewNode::Link { target }),
            _ => None,
        };
        let create =
            |(folder, new): (Rc<HostNode>, _)| self.changes.create(&mut self.journal, (&folder, &entry.name), &new);
        let origin = parent.on_host().zip(new).map(create).transpose()?;
        let id = self.tree.insert(Inode {
            origin,
            is_dirty: true,
            ..Inode::new(body, parent.volume, permissions, owner, author.now)
        });
        self.tree.link(entry.directory, Rc::clone(&entry.name), id);
        self.touch_directory(entry, id, Happening::CREATE, author.now);
        Ok(id)
    }

    pub(super) fn add_link(&mut self, id: InodeId, entry: &Entry, author: Author) -> Result<(), Errno> {
        require(entry.inode.is_none(), Errno::EEXIST)?;
        let (inode, volume) = (&self.tree[id], self.tree[entry.directory].volume);
        require(!entry.ends_in_slash && volume != Volume::Proc, Errno::ENOENT)?;
        require(inode.volume == volume && !inode.is_memfd(), Errno::EXDEV)?;
        require(!inode.is_mount_point || inode.is_directory(), Errno::EXDEV)?;
        self.check_writable(entry.directory, author.who)?;
        require(!inode.is_directory(), Errno::EPERM)?;
        require(inode.links > 0 || inode.is_linkable, Errno::ENOENT)?;
        require(inode.links < MOST_LINKS, Errno::EMLINK)?;
        if let Some((folder, file)) = self.on_host(entry.directory, id) {
            Change::Link { file: &file, entry: (&folder, &entry.name) }.make(&mut self.journal)?;
        }
        self.tree[id].is_linkable = false;
        self.tree[id].is_dirty |= self.tree[id].origin.is_none();
        self.tree.link(entry.directory, Rc::clone(&entry.name), id);
        self.announce_self(id, Happening::ATTRIBUTES);
        self.touch_directory(entry, id, Happening::CREATE, author.now);
        Ok(())
    }

    pub(super) fn remove_file(&mut self, entry: &Entry, author: Author) -> Result<(), Errno> {
        let id = entry.existing()?;
        let is_directory = self.tree[id].is_directory();
        require(entry.has_real_name(), Errno::EISDIR)?;
        require(!entry.ends_in_slash, if is_directory { Errno::EISDIR } else { Errno::ENOTDIR })?;
        require(!is_directory || !self.tree[id].is_mount_point, Errno::EISDIR)?;
        self.check_removable(entry.directory, id, author.who)?;
        require(!is_directory, Errno::EISDIR)?;
        self.remove(entry, id, author.now)
    }

    pub(super) fn remove_directory(&mut self, entry: &Entry, author: Author) -> Result<(), Errno> {
        let id = entry.existing()?;
        match &*entry.name {
            b"" => return Err(Errno::EBUSY),
            b"." => return Err(Errno::EINVAL),
            b".." => return Err(Errno::ENOTEMPTY),
            _ => self.check_removable(entry.directory, id, author.who)?,
        }
        self.check_empty(id)?;
        self.remove(entry, id, author.now)
    }

    fn remove(&mut self, entry: &Entry, id: InodeId, now: Timestamp) -> Result<(), Errno> {
        self.remove_from_host(entry, id)?;
        self.tree.hold(id);
        self.tree.unlink(entry.directory, &entry.name, id);
        self.announce_lost_name(id);
        self.touch_directory(entry, id, Happening::DELETE, now);
        self.tree.release(id);
        Ok(())
    }

    fn remove_from_host(&mut self, entry: &Entry, id: InodeId) -> Result<(), Errno> {
        let Some((folder, node)) = self.on_host(entry.directory, id) else { return Ok(()) };
        Ok(Change::Remove { entry: (&folder, &entry.name), node: &node }.make(&mut self.journal)?)
    }

    pub(super) fn rename(&mut self, from: &Entry, to: &Entry, how: Rename, author: Author) -> Result<(), Errno> {
        let id = self.check_rename(from, to, how, author.who)?;
        if to.inode == Some(id) {
            return Ok(());
        }
        self.rename_on_host(from, to, id, how)?;
        let moves = [Some((id, from, to)), to.inode.filter(|_| how == Rename::Exchange).map(|other| (other, to, from))];
        let replaced = to.inode.filter(|_| how != Rename::Exchange);
        if let Some(replaced) = replaced {
            self.tree.hold(replaced);
            self.tree.unlink(to.directory, &to.name, replaced);
        }
        for &(id, from, _) in moves.iter().flatten() {
            self.tree.hold(id);
            self.tree.unlink(from.directory, &from.name, id);
        }
        for &(id, from, to) in moves.iter().flatten() {
            self.tree.link(to.directory, Rc::clone(&to.name), id);
            self.tree.release(id);
            self.tree[id].is_dirty |= self.tree[id].origin.is_none();
            self.watches.begin_move();
            self.touch_directory(from, id, Happening::MOVED_FROM, author.now);
            self.touch_directory(to, id, Happening::MOVED_TO, author.now);
            self.announce_self(id, Happening::MOVE_SELF);
        }
        if from.directory == to.directory {
            self.signal_change(to.directory, FolderChange::RENAME);
        }
        if let Some(replaced) = replaced {
            self.announce_lost_name(replaced);
            self.tree.release(replaced);
        }
        Ok(())
    }

    /// With the errors in the order that Linux finds them. Returns what moves.
    fn check_rename(&mut self, from: &Entry, to: &Entry, how: Rename, who: Owner) -> Result<InodeId, Errno> {
        require(self.tree[from.directory].volume == self.tree[to.directory].volume, Errno::EXDEV)?;
        require(from.has_real_name(), Errno::EBUSY)?;
        require(to.has_real_name(), if how == Rename::KeepTarget { Errno::EEXIST } else { Errno::EBUSY })?;
        let id = from.existing()?;
        let is_directory = self.tree[id].is_directory();
        require(how != Rename::KeepTarget || to.inode.is_none(), Errno::EEXIST)?;
        require(how != Rename::Exchange || to.inode.is_some(), Errno::ENOENT)?;
        require(
            is_directory || !(from.ends_in_slash || (to.ends_in_slash && how != Rename::Exchange)),
            Errno::ENOTDIR,
        )?;
        let is_exchanged_file =
            how == Rename::Exchange && to.inode.is_some_and(|target| !self.tree[target].is_directory());
        require(!(is_exchanged_file && to.ends_in_slash), Errno::ENOTDIR)?;
        require(!self.tree.is_within(to.directory, id), Errno::EINVAL)?;
        let (replaces, contains_source) =
            (how != Rename::Exchange, |target| self.tree.is_within(from.directory, target));
        require(!to.inode.is_some_and(contains_source), if replaces { Errno::ENOTEMPTY } else { Errno::EINVAL })?;
        if to.inode != Some(id) {
            self.check_move(from.directory, id, to, replaces, who)?;
        }
        Ok(id)
    }

    /// Whether `who` may take `id` out of `directory`, and put it in the place of what is at `to`.
    fn check_move(
        &mut self,
        directory: InodeId,
        id: InodeId,
        to: &Entry,
        replaces: bool,
        who: Owner,
    ) -> Result<(), Errno> {
        self.check_removable(directory, id, who)?;
        match to.inode {
            Some(target) => self.check_removable(to.directory, target, who)?,
            None => self.check_writable(to.directory, who)?,
        }
        let (replaced, is_directory) = (to.inode.filter(|_| replaces), self.tree[id].is_directory());
        let is_alike = replaced.is_none_or(|target| self.tree[target].is_directory() == is_directory);
        require(is_alike, if is_directory { Errno::ENOTDIR } else { Errno::EISDIR })?;
        // A directory that gets another parent has its `..` rewritten.
        for moved in [Some(id), to.inode.filter(|_| !replaces)].into_iter().flatten() {
            if directory != to.directory && self.tree[moved].is_directory() {
                self.tree[moved].permits(who, may::WRITE)?;
            }
        }
        replaced.filter(|_| is_directory).map_or(Ok(()), |target| self.check_empty(target))
    }

    fn rename_on_host(&mut self, from: &Entry, to: &Entry, id: InodeId, how: Rename) -> Result<(), Errno> {
        let Some((source, destination)) = self.tree[from.directory].on_host().zip(self.tree[to.directory].on_host())
        else {
            return Ok(());
        };
        let (old, new) = ((&*source, &*from.name), (&*destination, &*to.name));
        let (moved, target) = (self.tree[id].on_host(), to.inode.and_then(|target| self.tree[target].on_host()));
        let may_replace = how == Rename::Replace;
        let change = match (moved.as_deref(), target.as_deref(), how) {
            (None, None, _) => return Ok(()),
            (Some(first), Some(second), Rename::Exchange) => {
                Change::Exchange { first: (old, first), second: (new, second) }
            }
            (None, Some(node), Rename::Exchange) => {
                Change::Rename { node, from: new, to: old, replaced: None, may_replace }
            }
            (None, Some(node), _) => Change::Remove { entry: new, node },
            (Some(node), replaced, _) => Change::Rename { node, from: old, to: new, replaced, may_replace },
        };
        Ok(change.make(&mut self.journal)?)
    }
}
