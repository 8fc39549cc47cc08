//! Host files and folders, reached one name at a time from the root of a mount.
//!
//! This is what confines the guest. The host is only ever given a folder's descriptor and a single name, which is
//! never `..`, with `O_NOFOLLOW`. Symbolic links are read as text, and followed in the guest's own tree.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    os::fd::AsFd,
    path::Path,
    rc::{Rc, Weak},
};

use rustc_hash::FxHashMap;
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, Stat},
    io::Errno,
};

use super::{
    Contents, HostResult,
    handles::{Handles, Identity},
    home::Homes,
    locks::Holders,
    place::{FOLDER, Place},
};

/// File systems whose regular files are doors into the host's kernel: proc, sysfs, debugfs, tracefs, securityfs,
/// cgroup, cgroup2, bpf, efivarfs, configfs, binfmt_misc, pstore, selinuxfs, mqueue.
const KERNEL_FILE_SYSTEMS: [u32; 14] = [
    0x9fa0,
    0x6265_6572,
    0x6462_6720,
    0x7472_6163,
    0x7363_6673,
    0x27_e0eb,
    0x6367_7270,
    0xcafe_4a11,
    0xde5e_81e4,
    0x6265_6570,
    0x4249_4e4d,
    0x6165_676c,
    0xf97c_ff8c,
    0x1980_0202,
];

/// How many names are remembered as missing before folders are listed instead.
const MOST_MISSES: u32 = 1 << 14;

/// Why a host folder is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The sysroot or the host's libraries, which nobody changes during a run.
    System,
    /// The current folder or the program's.
    Surroundings,
    /// The user asked for all of it, so a home folder inside shows too.
    Mount,
}

/// What the host nodes of one sandbox share.
#[derive(Default)]
pub(crate) struct Host {
    pub(super) handles: Handles,
    pub(super) lock_holders: Holders,
    homes: Homes,
    /// A file that is reached by two names must be preserved whichever of them it is changed through.
    pub(super) files: RefCell<FxHashMap<Identity, Weak<Contents>>>,
    /// Bytes that are held because they were read, and because they were about to be overwritten.
    pub(super) remembered: Cell<u64>,
    pub(super) preserved: Cell<u64>,
    /// Descriptors that are held for programs and deleted files.
    pub(super) pinned: Cell<u32>,
    /// Whether something that an earlier checkpoint could ask for is gone.
    pub(super) has_forgotten: Cell<bool>,
    /// Lookups that found nothing, or failed.
    misses: Cell<u32>,
}

impl Host {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { homes: Homes::find(), ..Self::default() })
    }

    pub fn remembers_everything(&self) -> bool {
        !self.has_forgotten.get()
    }

    pub fn has_read(&self, file: &std::fs::Metadata) -> bool {
        let contents = self.files.borrow().get(&Identity::of_metadata(file)).and_then(Weak::upgrade);
        contents.is_some_and(|contents| contents.was_read.get())
    }

    /// The file or folder at a path that the user gave.
    pub fn root(self: &Rc<Self>, path: &Path, purpose: Purpose) -> HostResult<Rc<HostNode>> {
        let descriptor = match (fs::open(path, FOLDER, Mode::empty()), path.parent(), path.file_name()) {
            (Err(Errno::NOTDIR), Some(folder), Some(name)) => {
                return self.root(folder, purpose)?.child(name.as_encoded_bytes())?.ok_or(Errno::OPNOTSUPP);
            }
            (opened, ..) => opened?,
        };
        if is_kernel_file_system(&descriptor)? {
            return Err(Errno::OPNOTSUPP);
        }
        let status = fs::fstat(&descriptor)?;
        let place = Place::new(self, &status, Some(path.into()));
        place.host.handles.get(place.identity, false, || rustix::io::fcntl_dupfd_cloexec(&descriptor, 0))?;
        let root = HostNode::new(place, &status, HostKind::Folder(Folder::default()), purpose);
        // A sysroot can't be left out, as where `HOME` is `/`. What is private in a home folder starts with a dot.
        if let HostKind::Folder(folder) = &root.kind
            && purpose == Purpose::System
            && self.homes.includes(root.identity())
        {
            let names = root.present_names()?.iter().filter(|name| !name.starts_with(b".")).cloned().collect();
            folder.names.get_or_init(|| Ok(names));
        }
        Ok(root)
    }
}

pub(super) fn is_kernel_file_system(descriptor: impl AsFd) -> HostResult<bool> {
    Ok(KERNEL_FILE_SYSTEMS.contains(&(fs::fstatfs(descriptor)?.f_type as u32)))
}

type Listing = HostResult<Rc<[Rc<[u8]>]>>;
type Lookup = HostResult<Option<Rc<HostNode>>>;

#[derive(Default)]
pub(crate) struct Folder {
    children: RefCell<BTreeMap<Rc<[u8]>, Lookup>>,
    names: OnceCell<Listing>,
    is_withheld: bool,
}

impl Folder {
    fn withheld() -> Self {
        Self { names: Ok(Rc::default()).into(), is_withheld: true, ..Self::default() }
    }
}

/// Devices, fifos and sockets have no kind: to the guest they aren't there.
pub(crate) enum HostKind {
    Folder(Folder),
    File(Rc<Contents>),
    Link(Rc<[u8]>),
}

/// A file as it was when it was first looked at.
pub(crate) struct HostNode {
    pub kind: HostKind,
    pub permissions: u32,
    pub has_other_names: bool,
    /// Since the epoch. Only stable files, whose times packages fix, give it away.
    pub modified_seconds: Option<i64>,
    purpose: Purpose,
    pub(super) place: Rc<Place>,
}

impl HostNode {
    fn new(place: Rc<Place>, status: &Stat, kind: HostKind, purpose: Purpose) -> Rc<Self> {
        let has_other_names = status.st_nlink > 1 && matches!(kind, HostKind::File(_));
        let modified_seconds = (purpose == Purpose::System).then_some(status.st_mtime as _);
        let permissions = status.st_mode & 0o7777;
        Rc::new(Self { kind, permissions, has_other_names, modified_seconds, purpose, place })
    }

    /// Whether this is the home folder, or one above it.
    pub fn holds_home(&self) -> bool {
        self.place.host.homes.lie_in(self.identity())
    }

    /// Whether this is a home folder that seems empty, since it was reached from a folder that isn't mounted.
    pub fn is_withheld(&self) -> bool {
        matches!(&self.kind, HostKind::Folder(folder) if folder.is_withheld)
    }

    pub fn identity(&self) -> Identity {
        self.place.identity
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, HostKind::Folder(_))
    }

    pub fn child(&self, name: &[u8]) -> Lookup {
        let HostKind::Folder(folder) = &self.kind else { return Ok(None) };
        if let Some(known) = folder.children.borrow().get(name) {
            return known.clone();
        }
        // A guest could try new names for ever. A listing answers for all of them, and then nothing more is stored.
        let host = &self.place.host;
        let is_saving = host.misses.get() >= MOST_MISSES;
        let listing =
            if is_saving { Some(folder.names.get_or_init(|| self.present_names())) } else { folder.names.get() };
        if matches!(listing, Some(Ok(names)) if names.binary_search_by(|other| (**other).cmp(name)).is_err()) {
            return Ok(None);
        }
        let found = self.look_up(name);
        if !matches!(found, Ok(Some(_))) {
            if is_saving && matches!(listing, Some(Err(_))) {
                host.has_forgotten.set(true);
                return found;
            }
            host.misses.update(|misses| misses.saturating_add(1));
        }
        folder.children.borrow_mut().insert(name.into(), found.clone());
        found
    }

    /// In order. A name may turn out to have no [`Self::child`].
    pub fn names(&self) -> Listing {
        let HostKind::Folder(folder) = &self.kind else { return Err(Errno::NOTDIR) };
        folder.names.get_or_init(|| self.present_names()).clone()
    }

    /// Asks the host afresh.
    pub fn present_names(&self) -> Listing {
        let mut names: Vec<Rc<[u8]>> = Vec::new();
        for entry in fs::Dir::new(self.place.open_folder_to_read()?)? {
            names.extend(Some(entry?.file_name().to_bytes()).filter(|name| is_single_name(name)).map(Rc::from));
        }
        names.sort_unstable();
        Ok(names.into())
    }

    /// Asks the host afresh.
    pub(super) fn look_up(&self, name: &[u8]) -> Lookup {
        if !is_single_name(name) {
            return Ok(None);
        }
        let folder = self.place.open_folder()?;
        let status = match fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(None),
            other => other?,
        };
        let mut place = Place::new(&self.place.host, &status, None);
        let locate = || fs::openat(&folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        if place.identity.device() != self.identity().device() && is_kernel_file_system(locate()?)? {
            return Ok(None);
        }
        let is_stable = self.purpose == Purpose::System;
        let is_private = self.purpose != Purpose::Mount && self.place.host.homes.includes(place.identity);
        let kind = match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory if is_private => HostKind::Folder(Folder::withheld()),
            FileType::Directory => HostKind::Folder(Folder::default()),
            FileType::RegularFile => HostKind::File(Contents::of(&place, &status, is_stable)),
            FileType::Symlink => HostKind::Link(fs::readlinkat(&folder, name, Vec::new())?.as_bytes().into()),
            _ => return Ok(None),
        };
        if let HostKind::File(contents) = &kind {
            place = Rc::clone(&contents.place);
        }
        place.add_name((self, name));
        Ok(Some(Self::new(place, &status, kind, self.purpose)))
    }
}

pub(super) fn is_single_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/')
}
