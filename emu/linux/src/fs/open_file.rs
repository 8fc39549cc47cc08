//! Open files: what descriptors refer to.

use std::rc::Rc;

use trapbox_machine::Memory;

use super::{
    Body, Events, Files, InodeId, Name, inotify::Happening, locks::LockOwner, signals::Signalling,
    write_back::WHOLE_FILE,
};
use crate::ThreadId;

bitflags::bitflags! {
    /// With the values of riscv64 and x86_64. `arch` translates.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct OpenFlags: u32 {
        const WRITE_ONLY = 0o1;
        const READ_WRITE = 0o2;
        const CREATE = 0o100;
        const EXCLUSIVE = 0o200;
        const NO_TERMINAL = 0o400;
        const TRUNCATE = 0o1000;
        const APPEND = 0o2000;
        const NONBLOCK = 0o4000;
        const DATA_SYNC = 0o10_000;
        const ASYNC = 0o20_000;
        const DIRECT = 0o40_000;
        const LARGE_FILE = 0o100_000;
        const DIRECTORY = 0o200_000;
        const NO_FOLLOW = 0o400_000;
        const NO_ACCESS_TIME = 0o1_000_000;
        const CLOSE_ON_EXEC = 0o2_000_000;
        const SYNC = 0o4_000_000;
        const PATH = 0o10_000_000;
        const TEMPORARY = 0o20_000_000;
    }
}

impl OpenFlags {
    pub const READ_ONLY: Self = Self::empty();
    pub const ACCESS_MODE: Self = Self::WRITE_ONLY.union(Self::READ_WRITE);

    pub fn can_read(self) -> bool {
        !self.intersects(Self::WRITE_ONLY | Self::PATH)
    }

    pub fn can_write(self) -> bool {
        self.contains(Self::WRITE_ONLY) != self.contains(Self::READ_WRITE)
    }

    /// These flags, with `flag` added where `condition` holds.
    pub fn with(self, flag: Self, condition: bool) -> Self {
        if condition { self | flag } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId(pub(super) u32);

#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub name: Name,
    pub number: u64,
    pub kind: u32,
}

/// What was there when reading began.
#[derive(Clone, Default)]
pub(crate) enum Snapshot {
    #[default]
    None,
    Listing(Rc<[Listed]>),
    Text(Rc<[u8]>),
}

impl Snapshot {
    fn size(&self) -> u64 {
        match self {
            Self::None => 0,
            Self::Listing(listing) => {
                listing.iter().map(|listed| size_of::<Listed>() + listed.name.len()).sum::<usize>() as u64
            }
            Self::Text(text) => text.len() as u64,
        }
    }
}

/// What POSIX calls an open file description.
#[derive(Clone)]
pub(crate) struct OpenFile {
    pub inode: InodeId,
    pub flags: OpenFlags,
    pub position: u64,
    pub snapshot: Snapshot,
    /// For a fifo's reader: how often it had been opened for writing before.
    pub writers_seen: u64,
    pub signalling: Signalling,
    references: u32,
}

impl Files {
    pub fn file(&self, id: FileId) -> &OpenFile {
        self.open.get(id.0)
    }

    pub fn file_mut(&mut self, id: FileId) -> &mut OpenFile {
        self.open.get_mut(id.0)
    }

    pub fn body(&self, id: FileId) -> &Body {
        &self.tree[self.file(id).inode].body
    }

    pub fn body_mut(&mut self, id: FileId) -> &mut Body {
        let inode = self.file(id).inode;
        &mut self.tree[inode].body
    }

    pub(super) fn set_snapshot(&mut self, id: FileId, snapshot: Snapshot) {
        self.buffered = self.buffered + snapshot.size() - self.file(id).snapshot.size();
        self.file_mut(id).snapshot = snapshot;
    }

    /// The caller has the one reference.
    pub fn open_inode(&mut self, inode: InodeId, flags: OpenFlags) -> FileId {
        self.tree.hold(inode);
        self.tree[inode].readers += u32::from(flags.can_read());
        self.tree[inode].writers += u32::from(flags.can_write());
        let at_open_only = OpenFlags::CREATE
            | OpenFlags::EXCLUSIVE
            | OpenFlags::NO_TERMINAL
            | OpenFlags::TRUNCATE
            | OpenFlags::CLOSE_ON_EXEC;
        let (flags, snapshot) = (flags - at_open_only, Snapshot::None);
        let file = OpenFile {
            inode,
            flags,
            position: 0,
            snapshot,
            writers_seen: 0,
            signalling: Signalling::default(),
            references: 1,
        };
        FileId(self.open.insert(file))
    }

    pub fn reference(&mut self, id: FileId) -> FileId {
        self.file_mut(id).references += 1;
        id
    }

    pub fn release(&mut self, id: FileId, memory: &mut Memory) {
        // A socket can hold sockets that hold sockets, so this is no recursion.
        let (mut next, mut pending) = (Some(id), Vec::new());
        while let Some(id) = next {
            self.file_mut(id).references -= 1;
            if self.file(id).references == 0 {
                self.close_file(id, memory, &mut pending);
            }
            next = pending.pop();
        }
        self.collect_garbage(memory);
    }

    fn close_file(&mut self, id: FileId, memory: &mut Memory, released: &mut Vec<FileId>) {
        self.set_snapshot(id, Snapshot::None);
        let OpenFile { inode, flags, position, .. } = self.open.remove(id.0);
        self.tree[inode].readers -= u32::from(flags.can_read());
        self.tree[inode].writers -= u32::from(flags.can_write());
        if !flags.contains(OpenFlags::PATH) {
            self.stop_signalling(inode, id);
            self.forget_interests_in(inode, id);
            self.unlock_all(inode, LockOwner::File(id), memory);
            self.unlock_all(inode, LockOwner::Whole(id), memory);
            self.announce(inode, if flags.can_write() { Happening::CLOSE_WRITE } else { Happening::CLOSE_NO_WRITE });
            self.announce_if_gone(inode);
            match self.tree[inode].body {
                Body::File(_) => {
                    self.write_back_or_remember_error(inode, WHOLE_FILE, memory);
                    self.streams.note_closed_file(id, position);
                }
                Body::Pipe(_) => self.close_pipe_end(inode),
                Body::Socket(_) => self.close_socket(inode, released),
                Body::Epoll(_) => self.close_epoll(inode),
                Body::Inotify(_) => self.close_inotify(inode),
                Body::PtyMaster(_) => self.close_pty(inode),
                Body::PtySlave { master: Some(master), .. } => self.notify(master, Events::IN | Events::HANG_UP),
                _ => {}
            }
        }
        self.tree.release(inode);
    }

    pub(super) fn park(&mut self, thread: ThreadId, id: FileId) {
        let id = self.reference(id);
        let former = Rc::make_mut(&mut self.parked).insert(thread, id);
        debug_assert!(former.is_none(), "a thread waits in one syscall at a time");
    }

    pub(super) fn parked(&self, thread: ThreadId) -> Option<FileId> {
        self.parked.get(&thread).copied()
    }

    /// To be called when a syscall that has blocked is over, however it ends.
    pub fn end_wait(&mut self, thread: ThreadId, memory: &mut Memory) {
        self.locks.stop_waiting(thread);
        if let Some(id) = self.parked(thread) {
            Rc::make_mut(&mut self.parked).remove(&thread);
            self.release(id, memory);
        }
    }
}
