//! Open files, the tables of descriptors that refer to them, and working directories.

use std::rc::Rc;

use trapbox_machine::Memory;

use super::{
    Events, Files, graft,
    inode::{Body, InodeId, Name},
    inotify::Happening,
    locks::LockOwner,
    tree::Tree,
};
use crate::{Errno, ThreadId};

const SLOT_SIZE: u64 = size_of::<Option<Descriptor>>() as u64;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId(pub(super) u32);

/// Names a table of descriptors: what `CLONE_FILES` shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TableId(u32);

/// Names a working directory and a umask: what `CLONE_FS` shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ContextId(u32);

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
            Self::Listing(listing) => size_of_val(&**listing) as u64,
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
    /// What `F_SETOWN` and `F_SETSIG` set.
    pub signal_owner: i32,
    pub signal: i32,
    references: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    pub file: FileId,
    pub close_on_exec: bool,
}

#[derive(Clone, Default)]
pub(super) struct Descriptors {
    slots: Rc<Vec<Option<Descriptor>>>,
    /// All below this are in use.
    lowest_free: usize,
    users: u32,
}

#[derive(Clone)]
pub(crate) struct Context {
    pub directory: InodeId,
    pub umask: u32,
    users: u32,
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
            signal_owner: 0,
            signal: 0,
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
            self.forget_interests_in(inode, id);
            self.unlock_all(inode, LockOwner::File(id));
            self.unlock_all(inode, LockOwner::Whole(id));
            self.announce(inode, if flags.can_write() { Happening::CLOSE_WRITE } else { Happening::CLOSE_NO_WRITE });
            match self.tree[inode].body {
                Body::File(_) => {
                    self.write_back_or_remember_error(inode, memory);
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

/// Tables of descriptors.
impl Files {
    /// With the standard streams open.
    pub fn first_table(&mut self, memory: &mut Memory) -> TableId {
        let table = TableId(self.tables.insert(Descriptors { users: 1, ..Descriptors::default() }));
        for number in 0..3 {
            let file = self.open_stream(number, memory);
            self.set_descriptor(table, number, Descriptor { file, close_on_exec: false }, memory);
        }
        table
    }

    pub fn share_table(&mut self, table: TableId) -> TableId {
        self.tables.get_mut(table.0).users += 1;
        table
    }

    pub fn copy_table(&mut self, table: TableId) -> TableId {
        let copy = Descriptors { users: 1, ..self.tables.get(table.0).clone() };
        for descriptor in copy.slots.iter().flatten() {
            self.reference(descriptor.file);
        }
        self.buffered += copy.slots.len() as u64 * SLOT_SIZE;
        TableId(self.tables.insert(copy))
    }

    /// Gives up `table` for one that nobody else uses.
    pub fn unshare_table(&mut self, table: TableId) -> TableId {
        if self.tables.get(table.0).users == 1 {
            return table;
        }
        self.tables.get_mut(table.0).users -= 1;
        self.copy_table(table)
    }

    pub fn release_table(&mut self, table: TableId, memory: &mut Memory) {
        self.tables.get_mut(table.0).users -= 1;
        if self.tables.get(table.0).users == 0 {
            self.close_where(table, memory, |_, _| true);
            self.buffered -= self.tables.remove(table.0).slots.len() as u64 * SLOT_SIZE;
        }
    }

    /// Returns the table that the new program uses, which nobody shares.
    pub fn close_on_exec(&mut self, table: TableId, memory: &mut Memory) -> TableId {
        let table = self.unshare_table(table);
        self.close_where(table, memory, |_, descriptor| descriptor.close_on_exec);
        table
    }

    pub(super) fn close_where(
        &mut self,
        table: TableId,
        memory: &mut Memory,
        chosen: impl Fn(usize, Descriptor) -> bool,
    ) {
        let numbers: Vec<_> =
            self.descriptors(table).filter(|&(number, descriptor)| chosen(number, descriptor)).collect();
        for (number, _) in numbers {
            self.replace_descriptor(table, number, None, memory);
        }
    }

    pub fn descriptors(&self, table: TableId) -> impl Iterator<Item = (usize, Descriptor)> {
        self.tables.get(table.0).slots.iter().enumerate().filter_map(|(number, slot)| Some((number, (*slot)?)))
    }

    /// How many descriptors Linux's table would have room for.
    pub(super) fn table_size(&self, table: TableId) -> usize {
        self.tables.get(table.0).slots.len().next_power_of_two().max(64)
    }

    pub fn descriptor(&self, table: TableId, number: i32) -> Result<Descriptor, Errno> {
        self.tables.get(table.0).slots.get(number as usize).copied().flatten().ok_or(Errno::EBADF)
    }

    /// The lowest free number from `lowest` on.
    pub(super) fn free_descriptor(&mut self, table: TableId, lowest: usize) -> usize {
        let Descriptors { slots, lowest_free, .. } = self.tables.get_mut(table.0);
        let first_free = |start: usize| {
            (start..slots.len()).find(|&number| slots[number].is_none()).unwrap_or(slots.len().max(start))
        };
        *lowest_free = first_free(*lowest_free);
        first_free(lowest.max(*lowest_free))
    }

    /// Takes over the caller's reference, and closes what was there.
    pub(super) fn set_descriptor(
        &mut self,
        table: TableId,
        number: usize,
        descriptor: Descriptor,
        memory: &mut Memory,
    ) {
        self.replace_descriptor(table, number, Some(descriptor), memory);
    }

    pub(super) fn set_close_on_exec(&mut self, table: TableId, number: usize, close_on_exec: bool) {
        if let Some(Some(descriptor)) = Rc::make_mut(&mut self.tables.get_mut(table.0).slots).get_mut(number) {
            descriptor.close_on_exec = close_on_exec;
        }
    }

    pub fn close(&mut self, table: TableId, number: i32, memory: &mut Memory) -> Result<(), Errno> {
        self.descriptor(table, number)?;
        self.replace_descriptor(table, number as usize, None, memory);
        Ok(())
    }

    fn replace_descriptor(&mut self, table: TableId, number: usize, new: Option<Descriptor>, memory: &mut Memory) {
        let descriptors = self.tables.get_mut(table.0);
        descriptors.lowest_free = descriptors.lowest_free.min(number);
        let slots = Rc::make_mut(&mut descriptors.slots);
        if slots.len() <= number {
            self.buffered += (number + 1 - slots.len()) as u64 * SLOT_SIZE;
            slots.resize(number + 1, None);
        }
        if let Some(Descriptor { file, .. }) = std::mem::replace(&mut slots[number], new) {
            if !self.file(file).flags.contains(OpenFlags::PATH) {
                self.unlock_all(self.file(file).inode, LockOwner::Table(table));
            }
            self.release(file, memory);
        }
    }
}

/// Working directories.
impl Files {
    pub fn first_context(&mut self) -> ContextId {
        let directory = graft::find(&mut self.tree, &self.layout.current_dir).unwrap_or(Tree::ROOT);
        ContextId(self.contexts.insert(Context { directory: self.tree.hold(directory), umask: 0o022, users: 1 }))
    }

    pub fn context(&self, id: ContextId) -> &Context {
        self.contexts.get(id.0)
    }

    pub(super) fn context_mut(&mut self, id: ContextId) -> &mut Context {
        self.contexts.get_mut(id.0)
    }

    pub fn share_context(&mut self, id: ContextId) -> ContextId {
        self.context_mut(id).users += 1;
        id
    }

    pub fn copy_context(&mut self, id: ContextId) -> ContextId {
        let copy = Context { users: 1, ..self.context(id).clone() };
        self.tree.hold(copy.directory);
        ContextId(self.contexts.insert(copy))
    }

    pub fn release_context(&mut self, id: ContextId) {
        self.context_mut(id).users -= 1;
        if self.context(id).users == 0 {
            self.tree.release(self.contexts.remove(id.0).directory);
        }
    }
}
