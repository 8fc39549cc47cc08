//! Changes to the host, for mounts that the user made writable.

use std::{cell::RefCell, io::IoSlice, os::fd::OwnedFd, rc::Rc};

use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags, Timespec, Timestamps},
    io::{Errno, ReadWriteFlags},
};

use super::{
    Contents, HostKind, HostNode, HostResult, Journal,
    node::is_single_name,
    place::{Entry, FILE},
    present::{Status, is_shown},
};

/// About 100 MiB of host memory. Past this, replay is off.
const MOST_CREATED: usize = 1 << 18;
const SET_IDS: u32 = 0o6000;
/// Changes to a mapped page that are closer than this are written together.
const LONGEST_GAP: usize = 256;

pub(crate) enum Change<'a> {
    Resize {
        file: &'a HostNode,
        length: u64,
    },
    SetPermissions {
        node: &'a HostNode,
        permissions: u32,
    },
    /// Of the last access and modification: seconds, and nanoseconds or `UTIME_NOW` or `UTIME_OMIT`.
    SetTimes {
        node: &'a HostNode,
        times: [(i64, i64); 2],
    },
    Sync {
        node: &'a HostNode,
        is_data_only: bool,
    },
    SyncFileSystem {
        node: &'a HostNode,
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
        /// Whether a file that another process has just put at `to` may be replaced.
        may_replace: bool,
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
            Self::Resize { file, length } => change_contents(file, |contents, descriptor| {
                contents.preserve_from(length);
                fs::ftruncate(descriptor, length)
            }),
            Self::SetPermissions { node, permissions } => {
                fs::fchmod(open_for_status(node)?, host_mode(permissions, node.is_folder()))
            }
            Self::SetTimes { node, times } => {
                let [last_access, last_modification] = times.map(|(tv_sec, tv_nsec)| Timespec { tv_sec, tv_nsec });
                let times = Timestamps { last_access, last_modification };
                if !matches!(node.kind, HostKind::Link(_)) {
                    return fs::futimens(open_for_status(node)?, &times);
                }
                let (folder, name) = node.place.entry()?;
                fs::utimensat(folder, &*name, &times, AtFlags::SYMLINK_NOFOLLOW)
            }
            Self::Sync { node, is_data_only: true } => fs::fdatasync(open_for_status(node)?),
            Self::Sync { node, is_data_only: false } => fs::fsync(open_for_status(node)?),
            Self::SyncFileSystem { node } => fs::syncfs(open_for_status(node)?),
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
            Self::Rename { node, from, to, replaced, may_replace } => {
                match replaced {
                    Some(replaced) => remove(replaced, to, || rename(from, to, RenameFlags::empty()))?,
                    None => rename_to_new_name(from, to, may_replace)?,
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
        HostKind::Folder(_) => node.place.open_folder_to_read().map(Rc::new),
        HostKind::Link(_) => Err(Errno::OPNOTSUPP),
    }
}

fn change_contents<T>(file: &HostNode, change: impl FnOnce(&Contents, &OwnedFd) -> HostResult<T>) -> HostResult<T> {
    let HostKind::File(contents) = &file.kind else { return Err(Errno::INVAL) };
    let descriptor = file.place.open_file(true)?;
    let before = fs::fstat(&descriptor)?;
    if before.st_mode & SET_IDS != 0 {
        // For an unprivileged trapbox, which may not be allowed to, the host's kernel does this.
        let _ = fs::fchmod(&descriptor, Mode::from_raw_mode(before.st_mode & !SET_IDS));
    }
    let outcome = change(contents, &descriptor);
    // The guest's copy gets the same change.
    if contents.matched_version.get() == Status::of(&before).version()
        && let Ok(after) = fs::fstat(&descriptor)
    {
        contents.matched_version.set(Status::of(&after).version());
    }
    outcome
}

/// Returns how much the host took, which is never nothing. A disk that fills up takes only a part.
///
/// With `appends`, `offset` is where the file was last seen to end, and the bytes go to wherever it ends now.
pub(crate) fn write(
    journal: &mut Journal,
    file: &HostNode,
    offset: u64,
    bytes: &[u8],
    appends: bool,
) -> HostResult<usize> {
    // What is left over is the outcome, since the journal stores a zero for free.
    let left = journal.perform(|| Ok((bytes.len() - write_some(file, offset, bytes, appends)?) as u64))?;
    bytes.len().checked_sub(left as usize).filter(|&count| count > 0).ok_or(Errno::IO)
}

fn write_some(file: &HostNode, offset: u64, bytes: &[u8], appends: bool) -> HostResult<usize> {
    let count = change_contents(file, |contents, descriptor| {
        contents.preserve(offset..offset + bytes.len() as u64);
        rustix::io::retry_on_intr(|| {
            if appends {
                rustix::io::pwritev2(descriptor, &[IoSlice::new(bytes)], offset, ReadWriteFlags::APPEND)
            } else {
                rustix::io::pwrite(descriptor, bytes, offset)
            }
        })
    })?;
    if count == 0 { Err(Errno::IO) } else { Ok(count) }
}

/// Writes the bytes in which `new` differs from `old`, and keeps what other processes have written among them.
/// To be called only inside an operation of the journal, or once the run is over.
pub(crate) fn write_differences(file: &HostNode, offset: u64, old: &[u8], new: &[u8]) -> HostResult<()> {
    let mut merged = old.to_vec();
    file.read_present(offset, &mut merged)?;
    let changed: Vec<_> = (0..new.len()).filter(|&index| old[index] != new[index]).collect();
    for &index in &changed {
        merged[index] = new[index];
    }
    for run in changed.chunk_by(|first, second| second - first <= LONGEST_GAP) {
        let mut done = run[0];
        let end = run[run.len() - 1] + 1;
        while done < end {
            done += write_some(file, offset + done as u64, &merged[done..end], false)?;
        }
    }
    Ok(())
}

fn rename_to_new_name(from: Entry<'_>, to: Entry<'_>, may_replace: bool) -> HostResult<()> {
    // `EINVAL` is from a file system that doesn't know the flag.
    match rename(from, to, RenameFlags::NOREPLACE) {
        Err(Errno::EXIST | Errno::INVAL) => {}
        outcome => return outcome,
    }
    match fs::statat(open_folder(to)?, to.1, AtFlags::SYMLINK_NOFOLLOW) {
        // What the guest can't see, such as a socket, isn't its to replace.
        Ok(target) if !may_replace || !is_shown(FileType::from_raw_mode(target.st_mode)) => Err(Errno::EXIST),
        _ => rename(from, to, RenameFlags::empty()),
    }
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
