//! A small cache of host descriptors, so that a guest with any number of open files costs the host only a few.

use std::{
    cell::RefCell,
    collections::VecDeque,
    fs::Metadata,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    rc::Rc,
};

use rustix::io::Errno;

use super::HostResult;

/// Enough for the folders on a few paths and the libraries of a program; few enough for dozens of sandboxes
/// under the usual limit of 1024.
const CAPACITY: usize = 16;

/// A host file's device and inode numbers. The guest never sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Identity(u64, u64);

impl Identity {
    #[allow(clippy::useless_conversion, reason = "the fields' types differ between hosts")]
    pub(super) fn of(status: &rustix::fs::Stat) -> Self {
        Self(status.st_dev.into(), status.st_ino.into())
    }

    pub(super) fn of_metadata(file: &Metadata) -> Self {
        Self(file.dev(), file.ino())
    }

    pub(super) fn device(self) -> u64 {
        self.0
    }
}

struct Handle {
    identity: Identity,
    writable: bool,
    descriptor: Rc<OwnedFd>,
}

/// The most recently used comes first.
#[derive(Default)]
pub(super) struct Handles(RefCell<VecDeque<Handle>>);

impl Handles {
    /// Calls `open` only where no descriptor is cached.
    pub fn get(
        &self,
        identity: Identity,
        writable: bool,
        open: impl Fn() -> HostResult<OwnedFd>,
    ) -> HostResult<Rc<OwnedFd>> {
        let handle = match self.take(identity, writable) {
            Some(handle) => handle,
            None => Handle { identity, writable, descriptor: Rc::new(self.open(identity, open)?) },
        };
        let descriptor = Rc::clone(&handle.descriptor);
        let mut handles = self.0.borrow_mut();
        handles.truncate(CAPACITY - 1);
        handles.push_front(handle);
        Ok(descriptor)
    }

    /// A descriptor that is cached, whatever it was opened for.
    pub fn any(&self, identity: Identity) -> Option<Rc<OwnedFd>> {
        self.0.borrow().iter().find(|handle| handle.identity == identity).map(|handle| Rc::clone(&handle.descriptor))
    }

    /// A descriptor that isn't cached. Checks that `open` found the file that is meant.
    pub fn open(&self, identity: Identity, open: impl Fn() -> HostResult<OwnedFd>) -> HostResult<OwnedFd> {
        let descriptor = self.with_room(open)?;
        if Identity::of(&rustix::fs::fstat(&descriptor)?) == identity { Ok(descriptor) } else { Err(Errno::STALE) }
    }

    /// Tries again with the cache emptied where the host process is out of descriptors.
    pub fn with_room<T>(&self, open: impl Fn() -> HostResult<T>) -> HostResult<T> {
        open().or_else(|error| match error {
            Errno::MFILE | Errno::NFILE => {
                self.0.borrow_mut().clear();
                open()
            }
            _ => Err(error),
        })
    }

    /// For a file that is gone: its space must be freed, and its number may be given to another.
    pub fn forget(&self, identity: Identity) {
        self.0.borrow_mut().retain(|handle| handle.identity != identity);
    }

    fn take(&self, identity: Identity, writable: bool) -> Option<Handle> {
        let mut handles = self.0.borrow_mut();
        let index = handles.iter().position(|handle| (handle.identity, handle.writable) == (identity, writable))?;
        handles.remove(index)
    }
}
