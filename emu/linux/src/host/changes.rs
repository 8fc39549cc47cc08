//! Changes to the host, for mounts that the user made writable.

use std::{cell::RefCell, os::fd::OwnedFd, rc::Rc};

use rustix::{
    fs::{self, AtFlags, Mode, OFlags, RenameFlags, Timespec, Timestamps},
    io::Errno,
};

use super::{
    Contents, HostKind, HostNode, HostResult, Journal,
    node::is_single_name,
    place::{Entry, FILE},
};

/// About 100 MiB of host memory. Past this, replay is off.
const MOST_CREATED: usize = 1 << 18;
const SET_IDS: u32 = 0o6000;

pub(crate) enum Change<'a> {
    Resize {
        file: &'a HostNode,
        length: u64,
    },
    SetPermissions {
        node: &'a HostNode,
        permissions: u32,
    },
    /// Seconds and nanoseconds; `None` is the host's present.
    SetModified {
        node: &'a HostNode,
        time: Option<(i64, u32)>,
    },
    Remove {
        entry: Entry<'a>,
        node: &'a HostNode,
    },
    Link {
        file: &'a HostNode,
        entry: Entry<'a>,
    },
    Rename {
        node: &'a HostNode,
        from: Entry<'a>,
        to: Entry<'a>,
        replaced: Option<&'a HostNode>,
    },
    Exchange {
        first: (Entry<'a>, &'a HostNode),
        second: (Entry<'a>, &'a HostNode),
    },
}

pub(crate) enum NewNode<'a> {
    File { permissions: u32 },
    Folder { permissions: u32 },
    Link { target: &'a [u8] },
}

/// The way to the host for changes: each is made once, however often a history is replayed.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    /// What the journal's outcomes of [`Self::create`] are indexes into.
    created: Rc<RefCell<Vec<Rc<HostNode>>>>,
}

impl Changes {
    pub fn create(&self, journal: &mut Journal, entry: Entry<'_>, new: &NewNode<'_>) -> HostResult<Rc<HostNode>> {
        let mut created = self.created.borrow_mut();
        if created.len() == MOST_CREATED {
            journal.give_up();
        }
        let index = journal.perform(|| {
            created.push(create(entry, new)?);
            Ok(created.len() as u64 - 1)
        })?;
        // Where the journal has stopped recording, nobody will ask again.
        let node = if journal.is_complete() { created.get(index as usize).cloned() } else { created.pop() };
        node.ok_or(Errno::IO)
    }
}

/// Never set-user-id, set-group-id or writable by others. The owner keeps access, as trapbox reopens files by name.
fn host_mode(permissions: u32, is_folder: bool) -> Mode {
    Mode::from_raw_mode(permissions & 0o775 | if is_folder { 0o700 } else { 0o600 })
}

fn open_folder((folder, name): Entry<'_>) -> HostResult<Rc<OwnedFd>> {
    if is_single_name(name) { folder.place.open_folder() } else { Err(Errno::INVAL) }
}

fn create(entry: Entry<'_>, new: &NewNode<'_>) -> HostResult<Rc<HostNode>> {
    let (folder, name) = (open_folder(entry)?, entry.1);
    match *new {
        NewNode::File { permissions } => {
            let flags = FILE | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            entry.0.place.host.handles.with_room(|| fs::openat(&folder, name, flags, host_mode(permissions, false)))?;
        }
        NewNode::Folder { permissions } => fs::mkdirat(&folder, name, host_mode(permissions, true))?,
        NewNode::Link { target } => fs::symlinkat(target, &folder, name)?,
    }
    entry.0.look_up(name)?.ok_or(Errno::STALE)
}

impl Change<'_> {
    pub fn make(&self, journal: &mut Journal) -> HostResult<()> {
        journal.perform(|| self.apply().map(|()| 0)).map(drop)
    }

    fn apply(&self) -> HostResult<()> {
        match *self {
            Self::Resize { file, length } => {
                let (contents, descriptor) = open_for_change(file)?;
                contents.preserve_from(length);
                fs::ftruncate(descriptor, length)
            }
            Self::SetPermissions { node, permissions } => {
                fs::fchmod(open_for_status(node)?, host_mode(permissions, node.is_folder()))
            }
            Self::SetModified { node, time } => {
                let last_access = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT };
                let (tv_sec, tv_nsec) =
                    time.map_or((0, fs::UTIME_NOW), |(seconds, nanoseconds)| (seconds, nanoseconds.into()));
                let last_modification = Timespec { tv_sec, tv_nsec };
                fs::futimens(open_for_status(node)?, &Timestamps { last_access, last_modification })
            }
            Self::Remove { entry, node } => {
                let flags = if node.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
                remove(node, entry, || fs::unlinkat(open_folder(entry)?, entry.1, flags))
            }
            Self::Link { file, entry } => {
                let (folder, name) = file.place.entry()?;
                fs::linkat(folder, &*name, open_folder(entry)?, entry.1, AtFlags::empty())?;
                file.place.add_name(entry);
                Ok(())
            }
            Self::Rename { node, from, to, replaced } => {
                match replaced {
                    Some(replaced) => remove(replaced, to, || rename(from, to, RenameFlags::empty()))?,
                    // What the guest can't see, such as a socket, isn't its to replace.
                    None if fs::statat(open_folder(to)?, to.1, AtFlags::SYMLINK_NOFOLLOW).is_ok() => {
                        return Err(Errno::EXIST);
                    }
                    None => rename(from, to, RenameFlags::empty())?,
                }
                node.place.rename(from, to);
                Ok(())
            }
            Self::Exchange { first, second } => {
                rename(first.0, second.0, RenameFlags::EXCHANGE)?;
                first.1.place.rename(first.0, second.0);
                second.1.place.rename(second.0, first.0);
                Ok(())
            }
        }
    }
}

fn open_for_status(node: &HostNode) -> HostResult<Rc<OwnedFd>> {
    match node.kind {
        HostKind::File(_) => node.place.open_file(false),
        HostKind::Folder(_) => {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            fs::openat(node.place.open_folder()?, c".", flags, Mode::empty()).map(Rc::new)
        }
        HostKind::Link(_) => Err(Errno::OPNOTSUPP),
    }
}

fn open_for_change(file: &HostNode) -> HostResult<(&Contents, Rc<OwnedFd>)> {
    let HostKind::File(contents) = &file.kind else { return Err(Errno::INVAL) };
    let descriptor = file.place.open_file(true)?;
    if file.permissions & SET_IDS != 0 {
        // For an unprivileged trapbox, which may not be allowed to, the host's kernel does this.
        let _ = fs::fchmod(&descriptor, Mode::from_raw_mode(fs::fstat(&descriptor)?.st_mode & !SET_IDS));
    }
    Ok((contents, descriptor))
}

/// Returns how much the host took, which is never nothing. A disk that fills up takes only a part.
pub(crate) fn write(journal: &mut Journal, file: &HostNode, offset: u64, bytes: &[u8]) -> HostResult<usize> {
    // What is left over is the outcome, since the journal stores a zero for free.
    let left = journal.perform(|| {
        let (contents, descriptor) = open_for_change(file)?;
        contents.preserve(offset..offset + bytes.len() as u64);
        match rustix::io::retry_on_intr(|| rustix::io::pwrite(&descriptor, bytes, offset))? {
            0 => Err(Errno::IO),
            count => Ok((bytes.len() - count) as u64),
        }
    })?;
    bytes.len().checked_sub(left as usize).filter(|&count| count > 0).ok_or(Errno::IO)
}

fn rename(from: Entry<'_>, to: Entry<'_>, flags: RenameFlags) -> HostResult<()> {
    fs::renameat_with(open_folder(from)?, from.1, open_folder(to)?, to.1, flags)
}

/// Takes a name of `node` away by `operation`, keeping what checkpoints and open descriptors may still read.
fn remove(node: &HostNode, entry: Entry<'_>, operation: impl FnOnce() -> HostResult<()>) -> HostResult<()> {
    if let HostKind::File(contents) = &node.kind {
        contents.preserve_whole();
    }
    operation()?;
    if node.place.remove_name(entry) == 0 {
        node.place.host.handles.forget(node.identity());
        node.place.host.files.borrow_mut().remove(&node.identity());
    }
    Ok(())
}
