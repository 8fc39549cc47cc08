//! Where a file is on the host *now*. Unlike the rest of a node, this follows the guest's renames.

use std::{cell::RefCell, os::fd::OwnedFd, path::Path, rc::Rc};

use rustix::{
    fs::{self, Mode, OFlags, Stat},
    io::Errno,
};

use super::{Host, HostNode, HostResult, Identity};

pub(super) const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// Should a fifo or a terminal take a file's place after it was looked at, opening it doesn't hang or take it over.
pub(super) const FILE: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
/// How many folders are reopened, one inside the other, to reach a file.
const DEEPEST: usize = 2048;

/// A name in a host folder.
pub(super) type Entry<'a> = (&'a HostNode, &'a [u8]);

type Name = (Rc<Place>, Rc<[u8]>);

pub(super) struct Place {
    pub host: Rc<Host>,
    pub identity: Identity,
    /// For the root of a mount: the path that the user gave.
    root: Option<Box<Path>>,
    /// For all else. A file may have several, and a deleted one has none.
    names: RefCell<Vec<Name>>,
}

impl Place {
    pub fn new(host: &Rc<Host>, status: &Stat, root: Option<Box<Path>>) -> Rc<Self> {
        Rc::new(Self { host: Rc::clone(host), identity: Identity::of(status), root, names: RefCell::default() })
    }

    pub fn add_name(&self, (folder, name): Entry<'_>) {
        self.names.borrow_mut().push((Rc::clone(&folder.place), name.into()));
    }

    /// Returns how many are left.
    pub fn remove_name(&self, (folder, name): Entry<'_>) -> usize {
        let mut names = self.names.borrow_mut();
        names.retain(|known| (known.0.identity, &*known.1) != (folder.identity(), name));
        names.len()
    }

    pub fn rename(&self, from: Entry<'_>, to: Entry<'_>) {
        self.remove_name(from);
        self.add_name(to);
    }

    /// Goes up to a folder that is open or is a root, and down again from there.
    pub fn open_folder(self: &Rc<Self>) -> HostResult<Rc<OwnedFd>> {
        let (handles, mut top, mut below) = (&self.host.handles, Rc::clone(self), Vec::new());
        while top.root.is_none() && handles.any(top.identity).is_none() {
            if below.len() == DEEPEST {
                return Err(Errno::NAMETOOLONG);
            }
            let (folder, name) = top.name()?;
            below.push((std::mem::replace(&mut top, folder).identity, name));
        }
        let open_root = || fs::open(top.root.as_deref().ok_or(Errno::NOENT)?, FOLDER, Mode::empty());
        below.into_iter().rev().try_fold(handles.get(top.identity, false, open_root)?, |folder, (identity, name)| {
            handles.get(identity, false, || fs::openat(&folder, &*name, FOLDER | OFlags::NOFOLLOW, Mode::empty()))
        })
    }

    /// What [`Self::open_folder`] gives only leads to other files.
    pub fn open_folder_to_read(self: &Rc<Self>) -> HostResult<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = self.open_folder()?;
        self.host.handles.with_room(|| fs::openat(&folder, c".", flags, Mode::empty()))
    }

    pub fn open_file(&self, writable: bool) -> HostResult<Rc<OwnedFd>> {
        let access = if writable { OFlags::WRONLY } else { OFlags::RDONLY };
        self.host.handles.get(self.identity, writable, || self.open_by_name(access))
    }

    /// A descriptor of the file that nothing else uses.
    pub fn open_afresh(&self, access: OFlags) -> HostResult<OwnedFd> {
        self.host.handles.open(self.identity, || self.open_by_name(access))
    }

    fn open_by_name(&self, access: OFlags) -> HostResult<OwnedFd> {
        let (folder, name) = self.entry()?;
        fs::openat(folder, &*name, FILE | access, Mode::empty())
    }

    /// A folder that holds this, and its name there.
    pub fn entry(&self) -> HostResult<(Rc<OwnedFd>, Rc<[u8]>)> {
        let (folder, name) = self.name()?;
        Ok((folder.open_folder()?, name))
    }

    fn name(&self) -> HostResult<Name> {
        self.names.borrow().last().cloned().ok_or(Errno::NOENT)
    }
}

impl Drop for Place {
    /// Without recursion, since a guest can nest folders as deep as it likes.
    fn drop(&mut self) {
        let mut names = self.names.take();
        while let Some((folder, _)) = names.pop() {
            names.extend(Rc::into_inner(folder).into_iter().flat_map(|folder| folder.names.take()));
        }
    }
}
