//! Inodes. Whatever a descriptor can refer to is one, pipes and sockets too.

use std::{collections::BTreeMap, rc::Rc};

use trapbox_machine::memory::ObjectId;

use super::{
    device::Device,
    epoll::Epoll,
    events::{EventCounter, Timer},
    inotify::Inotify,
    message_queue::MessageQueue,
    pipe::Pipe,
    procfs::Virtual,
    terminal::Pty,
};
use crate::{
    Errno, Pid,
    host::{HostKind, HostNode},
    net::Socket,
    wait::WaitKey,
};

/// One component of a path, or the target of a symbolic link.
pub(crate) type Name = Rc<[u8]>;

/// An index, which is reused. The guest sees [`Inode::number`], which isn't.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct InodeId(pub(super) u32);

impl InodeId {
    pub const FIRST: Self = Self(0);

    /// What those wait on who wait for a change in this inode.
    pub fn key(self) -> WaitKey {
        WaitKey::File(self.0.into())
    }
}

/// The bits of `st_mode` that give a file's type.
pub(crate) mod kind {
    pub const MASK: u32 = 0o170_000;
    pub const FIFO: u32 = 0o010_000;
    pub const CHARACTER: u32 = 0o020_000;
    pub const DIRECTORY: u32 = 0o040_000;
    pub const BLOCK: u32 = 0o060_000;
    pub const REGULAR: u32 = 0o100_000;
    pub const LINK: u32 = 0o120_000;
    pub const SOCKET: u32 = 0o140_000;
}

/// What `access` calls `R_OK`, `W_OK` and `X_OK`.
pub(crate) mod may {
    pub const READ: u32 = 4;
    pub const WRITE: u32 = 2;
    pub const EXECUTE: u32 = 1;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Owner {
    pub user: u32,
    pub group: u32,
}

impl Owner {
    pub const ROOT: Self = Self { user: 0, group: 0 };

    pub fn is_root(self) -> bool {
        self.user == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp {
    pub seconds: i64,
    pub nanoseconds: u32,
}

impl Timestamp {
    /// The start of 2020, which is before the guest's clock starts and after what zip files can't hold.
    pub const FIXED: Self = Self { seconds: 1_577_836_800, nanoseconds: 0 };

    pub fn from_nanoseconds(since_epoch: u64) -> Self {
        Self { seconds: (since_epoch / 1_000_000_000) as i64, nanoseconds: (since_epoch % 1_000_000_000) as u32 }
    }
}

/// A file system, as far as the guest can tell: nothing is renamed or linked from one to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Volume {
    /// Changes stay in memory.
    Memory,
    /// A writable mount, by index.
    Host(u16),
    Devices,
    Proc,
    Sys,
    /// Pipes, sockets and the like.
    Anonymous,
}

impl Volume {
    pub fn device_number(self) -> u64 {
        match self {
            Self::Memory => 1,
            Self::Devices => 2,
            Self::Proc => 3,
            Self::Sys => 4,
            Self::Anonymous => 5,
            Self::Host(index) => 16 + u64::from(index),
        }
    }

    pub fn reaches_host(self) -> bool {
        matches!(self, Self::Host(_))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Directory {
    /// What has been looked up, created or removed (`None`). For other names, `layers` are asked.
    pub entries: Rc<BTreeMap<Name, Option<InodeId>>>,
    /// The host folders that show through, the first on top.
    pub layers: Rc<[Rc<HostNode>]>,
    /// Whether a mount lies somewhere below.
    pub leads_to_mount: bool,
    /// Whether the host's folder at this path isn't shown, since it is or holds the home folder.
    pub is_withheld: bool,
}

/// What the user takes a file or folder for, where changes to it stay in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// The same as its directory, but scratch for a mount point.
    #[default]
    Unmarked,
    /// The host's own: a mount, the current folder or the program's.
    Host,
    /// It is at the path of a host folder that isn't shown, such as the parent of the current one.
    StandIn,
}

#[derive(Clone, Default)]
pub(crate) struct RegularFile {
    /// Made when the file is first opened.
    pub object: Option<ObjectId>,
    /// The shortest that it has been cut to. Past this, nothing of the host's file shows through any longer.
    pub cut_to: Option<u64>,
    /// The contents of a file that trapbox supplies.
    pub builtin: Option<&'static str>,
    /// `None` for all but a memfd.
    pub seals: Option<u32>,
}

#[derive(Clone)]
pub(crate) enum Body {
    Directory(Directory),
    File(RegularFile),
    Link(Name),
    Device(Device),
    Pipe(Pipe),
    /// One of trapbox's own standard streams, by number.
    Stream(u8),
    /// The two sides of a pseudo-terminal. The master holds the state.
    PtyMaster(Box<Pty>),
    PtySlave {
        master: Option<InodeId>,
        index: u32,
    },
    Socket(Box<Socket>),
    /// What binding a Unix socket leaves in a directory.
    SocketName,
    Epoll(Epoll),
    EventCounter(EventCounter),
    Timer(Timer),
    /// A signalfd, with its mask.
    Signals(u64),
    Inotify(Inotify),
    MessageQueue(Box<MessageQueue>),
    /// A pidfd.
    Process(Pid),
    Virtual(Virtual),
}

#[derive(Clone)]
pub(crate) struct Inode {
    pub number: u64,
    pub volume: Volume,
    pub permissions: u32,
    pub owner: Owner,
    /// Names in directories. A directory has at most one.
    pub links: u32,
    /// Open files, working directories, and inodes whose `place` this is.
    pub holds: u32,
    pub accessed: Timestamp,
    pub modified: Timestamp,
    pub changed: Timestamp,
    /// The directory and name by which it was last known.
    pub place: Option<(InodeId, Name)>,
    /// The host file that it started as. On a writable mount, changes go there.
    pub origin: Option<Rc<HostNode>>,
    pub is_mount_point: bool,
    pub role: Role,
    /// Whether another host process took its name. It may have a new one, so changes must still reach it.
    pub is_displaced: bool,
    /// The last lookup for which the host was asked whether its name still leads to it.
    pub last_checked: u64,
    /// Whether it may get a name though it has none, as after `O_TMPFILE`.
    pub is_linkable: bool,
    /// Whether the guest made it, wrote it or set its times.
    pub is_dirty: bool,
    /// How many open files can read and write it.
    pub readers: u32,
    pub writers: u32,
    pub body: Body,
}

/// The guest owns all that it sees, so a folder that the host lets it into must be open to its owner.
pub(super) fn first_permissions(node: &HostNode) -> u32 {
    node.permissions | if node.is_folder() { 0o500 } else { 0o400 }
}

impl Inode {
    pub fn new(body: Body, volume: Volume, permissions: u32, owner: Owner, time: Timestamp) -> Self {
        Self {
            number: 0,
            volume,
            permissions,
            owner,
            links: 0,
            holds: 0,
            accessed: time,
            modified: time,
            changed: time,
            place: None,
            origin: None,
            is_mount_point: false,
            role: Role::Unmarked,
            is_displaced: false,
            last_checked: 0,
            is_linkable: false,
            is_dirty: false,
            readers: 0,
            writers: 0,
            body,
        }
    }

    pub fn from_host(node: Rc<HostNode>, volume: Volume, owner: Owner) -> Self {
        let (body, seconds) = match &node.kind {
            HostKind::Folder(_) => {
                let layers = [Rc::clone(&node)].into();
                (Body::Directory(Directory { layers, is_withheld: node.is_withheld(), ..Directory::default() }), None)
            }
            HostKind::File(_) => (Body::File(RegularFile::default()), node.modified_seconds),
            HostKind::Link(target) => (Body::Link(Rc::clone(target)), None),
        };
        let time = seconds.map_or(Timestamp::FIXED, |seconds| Timestamp { seconds, nanoseconds: 0 });
        let permissions = first_permissions(&node);
        Self { origin: Some(node), ..Self::new(body, volume, permissions, owner, time) }
    }

    pub fn kind(&self) -> u32 {
        match &self.body {
            Body::Directory(_) => kind::DIRECTORY,
            Body::File(_) | Body::MessageQueue(_) => kind::REGULAR,
            Body::Link(_) => kind::LINK,
            Body::Device(_) | Body::PtyMaster(_) | Body::PtySlave { .. } => kind::CHARACTER,
            Body::Stream(_) if self.volume == Volume::Devices => kind::CHARACTER,
            Body::Pipe(_) | Body::Stream(_) => kind::FIFO,
            Body::Socket(_) | Body::SocketName => kind::SOCKET,
            Body::Epoll(_)
            | Body::EventCounter(_)
            | Body::Timer(_)
            | Body::Signals(_)
            | Body::Inotify(_)
            | Body::Process(_) => 0,
            Body::Virtual(node) => node.kind(),
        }
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == kind::DIRECTORY
    }

    /// The host file that changes must reach.
    pub fn on_host(&self) -> Option<Rc<HostNode>> {
        self.origin.as_ref().filter(|_| self.volume.reaches_host() && (self.links > 0 || self.is_displaced)).cloned()
    }

    pub fn permits(&self, who: Owner, wanted: u32) -> Result<(), Errno> {
        let granted = if who.is_root() {
            may::READ | may::WRITE | u32::from(self.is_directory() || self.permissions & 0o111 != 0)
        } else if who.user == self.owner.user {
            self.permissions >> 6
        } else if who.group == self.owner.group {
            self.permissions >> 3
        } else {
            self.permissions
        };
        if wanted & !granted == 0 { Ok(()) } else { Err(Errno::EACCES) }
    }

    pub fn is_owned_by(&self, who: Owner) -> bool {
        who.is_root() || who.user == self.owner.user
    }

    /// What is left of its permissions once it is written or given away.
    pub fn permissions_without_set_ids(&self) -> u32 {
        // Where the group can't execute, its bit means something else.
        self.permissions & if self.permissions & 0o010 == 0 { !0o4000 } else { !0o6000 }
    }

    pub fn touch(&mut self, now: Timestamp) {
        (self.modified, self.changed) = (now, now);
    }
}
