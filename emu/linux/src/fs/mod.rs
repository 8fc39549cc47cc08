//! Files and descriptors.
//!
//! [`Files`] is plain data, so a clone of it is a checkpoint. Host files show through its tree and are never changed,
//! except on writable mounts. The syscalls are in `calls`.

mod arch;
pub(crate) mod calls;
mod content;
mod context;
mod descriptors;
mod device;
mod dropped;
mod epoll;
mod events;
mod finish;
mod graft;
mod host_locks;
mod inode;
mod inotify;
mod locks;
mod mapping;
mod message_queue;
mod names;
mod open_file;
mod pipe;
mod procfs;
mod queue;
mod refresh;
mod signals;
mod streams;
mod terminal;
mod tree;
mod view;
mod walk;
mod write_back;

use std::{
    collections::BTreeMap,
    path::Path,
    rc::Rc,
    sync::{Arc, atomic::AtomicBool},
};

pub(crate) use arch::FileAbi;
pub(crate) use calls::{AT_FDCWD, open_executable, open_pidfd, pidfd_target, signal_target};
use context::Context;
pub(crate) use context::ContextId;
use descriptors::Descriptors;
pub(crate) use descriptors::TableId;
pub use dropped::Dropped;
pub(crate) use epoll::Events;
pub use finish::WriteBackError;
pub(crate) use inode::{Body, Inode, InodeId, Name, Owner, Timestamp, Volume, may};
pub(crate) use mapping::{Mappable, Program};
use open_file::OpenFile;
pub(crate) use open_file::{FileId, OpenFlags};
pub(crate) use queue::shrink;
pub(crate) use signals::Reason;
pub use streams::{Output, Stdin, Streams};
use trapbox_machine::{
    Arch, Memory,
    memory::{ObjectId, Table},
};
use tree::Tree;
pub(crate) use view::FoundProgram;
pub use view::{Mount, View, ViewError};
pub(crate) use walk::Follow;

use crate::{
    ThreadId, USER_ID,
    host::{Changes, Journal},
    net::Network,
};

/// Who the guest is, and who owns the files that come from the host.
const USER: Owner = Owner { user: USER_ID, group: USER_ID };

/// For a whole sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileLimits {
    /// Open files, however many descriptors refer to each.
    pub descriptors: u64,
    /// Files, directories, pipes and sockets.
    pub inodes: u64,
    /// Bytes that wait in pipes and sockets.
    pub buffers: u64,
}

impl Default for FileLimits {
    fn default() -> Self {
        Self { descriptors: 1 << 19, inodes: 1 << 20, buffers: 256 << 20 }
    }
}

#[derive(Clone)]
pub(crate) struct Files {
    pub(crate) tree: Tree,
    layout: Rc<view::Layout>,
    limits: FileLimits,
    open: Table<OpenFile>,
    tables: Table<Descriptors>,
    contexts: Table<Context>,
    /// The file that a blocked syscall works on stays open, whatever becomes of its descriptor.
    parked: Rc<BTreeMap<ThreadId, FileId>>,
    /// Inodes of `/proc` and `/sys` that the last lookup made.
    transient: Vec<InodeId>,
    locks: locks::Locks,
    watchers: epoll::Watchers,
    watches: inotify::Watches,
    signals: signals::Notifications,
    /// The programs that may be running, by inode number. Each is held.
    programs: Rc<BTreeMap<u64, InodeId>>,
    pub(crate) network: Network,
    streams: streams::StandardStreams,
    /// Bytes held outside guest memory for the guest's sake, which [`FileLimits::buffers`] bounds.
    pub(crate) buffered: u64,
    /// Files on writable mounts that have a shared mapping, with their twins. Each is held.
    mapped: Rc<BTreeMap<InodeId, Option<ObjectId>>>,
    /// How many syscalls have looked a path up.
    lookups: u64,
    /// The guest's time when [`Self::finish`] was last called.
    finished_at: Option<u64>,
    write_back_error: Option<WriteBackError>,
    journal: Journal,
    changes: Changes,
    woken: Vec<u64>,
}

impl Files {
    pub fn new(
        arch: Arch,
        view: &View,
        streams: Streams,
        limits: FileLimits,
        interrupt: Arc<AtomicBool>,
    ) -> Result<Self, ViewError> {
        let mut tree = Tree::new(USER);
        let layout = Rc::new(view::Layout::build(&mut tree, arch, view)?);
        let streams = streams::StandardStreams::new(&mut tree, &layout.host, streams, interrupt);
        Ok(Self {
            tree,
            layout,
            limits,
            open: Table::new(),
            tables: Table::new(),
            contexts: Table::new(),
            parked: Rc::default(),
            transient: Vec::new(),
            locks: locks::Locks::default(),
            watchers: epoll::Watchers::default(),
            watches: inotify::Watches::default(),
            signals: signals::Notifications::default(),
            programs: Rc::default(),
            network: Network::default(),
            streams,
            buffered: 0,
            mapped: Rc::default(),
            lookups: 0,
            finished_at: None,
            write_back_error: None,
            journal: Journal::default(),
            changes: Changes::default(),
            woken: Vec::new(),
        })
    }

    /// Turns a host path into the guest's, and shows the program's folder.
    pub fn find_program(&mut self, path: &Path) -> Result<FoundProgram, ViewError> {
        self.layout.find_program(&mut self.tree, path)
    }

    /// The keys of `WaitKey::File` whose waiters must wake.
    pub fn take_woken(&mut self) -> impl Iterator<Item = u64> {
        self.woken.drain(..)
    }

    /// From here on this clone is live, and what it does is recorded for its own clones alone.
    pub fn diverge(&mut self) -> impl Fn(&mut Self) + use<> {
        (self.journal, self.changes) = Default::default();
        self.retake_host_locks();
        let fresh = (self.journal.clone(), self.changes.clone());
        move |files| (files.journal, files.changes) = fresh.clone()
    }

    pub fn seal(&mut self) {
        self.journal.seal();
    }

    pub fn can_replay(&self) -> bool {
        self.journal.is_complete() && self.layout.host.remembers_everything() && self.streams.remembers_all_input()
    }

    /// Frees the contents of files that are gone.
    fn collect_garbage(&mut self, memory: &mut Memory) {
        self.tree.garbage.drain(..).for_each(|object| memory.release_object(object));
    }
}
