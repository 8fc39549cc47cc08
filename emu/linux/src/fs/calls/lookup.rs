//! Paths as a thread sees them.

use crate::{
    Errno, Kernel, ThreadId,
    errno::require,
    fs::{
        Body, InodeId, Owner, Program, USER, procfs,
        tree::Tree,
        walk::{Entry, Follow, Namespace, Rules, Target, walk_by_rules},
    },
    syscall::{Call, Names},
};

pub(crate) const AT_FDCWD: i32 = -100;
pub(super) const AT_SYMLINK_NOFOLLOW: u32 = 0x100;
pub(super) const AT_EMPTY_PATH: u32 = 0x1000;
pub(super) const AT_FLAGS: Names = &[
    (0x100, "AT_SYMLINK_NOFOLLOW"),
    (0x400, "AT_SYMLINK_FOLLOW"),
    (0x800, "AT_NO_AUTOMOUNT"),
    (0x1000, "AT_EMPTY_PATH"),
];

struct Viewpoint<'k> {
    kernel: &'k mut Kernel,
    thread: ThreadId,
}

impl Namespace for Viewpoint<'_> {
    fn tree(&mut self) -> &mut Tree {
        &mut self.kernel.files.tree
    }

    fn walker(&self) -> Owner {
        USER
    }

    fn child(&mut self, directory: InodeId, name: &[u8]) -> Result<Option<InodeId>, Errno> {
        let child = self.kernel.files.present_child(directory, name)?;
        if child.is_none() && self.tree().directory(directory)?.is_withheld {
            let path = String::from_utf8_lossy(&self.tree().path(directory)).into_owned();
            let why = "it is or holds the home folder; give what the guest needs of it with --mount";
            self.kernel.note(format!("{path:?} is not shown, since {why}"));
        }
        Ok(child)
    }

    fn virtual_child(&mut self, directory: InodeId, name: &[u8]) -> Option<InodeId> {
        procfs::look_up(self.kernel, self.thread, directory, name)
    }

    fn virtual_target(&mut self, link: InodeId) -> Option<Target> {
        let Body::Virtual(node) = self.kernel.files.tree[link].body else { return None };
        node.target(self.kernel)
    }
}

impl Viewpoint<'_> {
    fn start(&self, directory: i32) -> Result<InodeId, Errno> {
        let (files, thread) = (&self.kernel.files, &self.kernel.threads[self.thread]);
        Ok(match directory {
            AT_FDCWD => files.context(thread.context).directory,
            _ => files.file(files.descriptor(thread.table, directory)?.file).inode,
        })
    }

    /// For a syscall's first path: frees the inodes of `/proc` and `/sys` that the last one found and nobody holds.
    fn afresh(mut self) -> Self {
        while let Some(id) = self.kernel.files.transient.pop() {
            self.tree().release(id);
        }
        self.kernel.files.lookups += 1;
        self
    }

    fn entry(&mut self, directory: i32, path: &[u8], follow: Follow, rules: Rules) -> Result<Entry, Errno> {
        require(!path.is_empty(), Errno::ENOENT)?;
        let is_absolute = path.starts_with(b"/") && !rules.contains(Rules::IN_ROOT);
        let start = if is_absolute { Tree::ROOT } else { self.start(directory)? };
        walk_by_rules(self, start, path, follow, rules)
    }

    fn inode(&mut self, directory: i32, path: &[u8], at_flags: u32) -> Result<InodeId, Errno> {
        if path.is_empty() && at_flags & AT_EMPTY_PATH != 0 {
            return self.start(directory);
        }
        let follow = if at_flags & AT_SYMLINK_NOFOLLOW == 0 { Follow::Always } else { Follow::BeforeSlash };
        self.entry(directory, path, follow, Rules::empty())?.existing()
    }
}

/// With the arguments of `execveat`.
pub(crate) fn open_executable(
    kernel: &mut Kernel,
    thread: ThreadId,
    directory: i32,
    path: &[u8],
    at_flags: u32,
) -> Result<Program, Errno> {
    let id = Viewpoint { kernel, thread }.afresh().inode(directory, path, at_flags)?;
    require(!matches!(kernel.files.tree[id].body, Body::Link(_)), Errno::ELOOP)?;
    // The user's own program needn't be marked executable: archives and build caches often lose that bit.
    let is_first = kernel.processes[kernel.threads[thread].pid].program.is_none();
    kernel.files.program(id, (!is_first).then_some(USER), &mut kernel.memory)
}

impl Call<'_> {
    fn viewpoint(&mut self) -> Viewpoint<'_> {
        Viewpoint { kernel: self.kernel, thread: self.thread }
    }

    pub(super) fn entry_by_rules(
        &mut self,
        directory: i32,
        path: &[u8],
        follow: Follow,
        rules: Rules,
    ) -> Result<Entry, Errno> {
        self.viewpoint().afresh().entry(directory, path, follow, rules)
    }

    pub(crate) fn entry_of_path(&mut self, directory: i32, path: &[u8], follow: Follow) -> Result<Entry, Errno> {
        self.entry_by_rules(directory, path, follow, Rules::empty())
    }

    /// The name that the path at `address` ends in, for making or removing it.
    pub(super) fn entry(&mut self, directory: i32, address: u64) -> Result<Entry, Errno> {
        let path = self.read_path(address)?;
        self.entry_of_path(directory, &path, Follow::Never)
    }

    /// As [`Self::entry`], for a syscall that has looked up another path already.
    pub(super) fn second_entry(&mut self, directory: i32, address: u64) -> Result<Entry, Errno> {
        let path = self.read_path(address)?;
        self.viewpoint().entry(directory, &path, Follow::Never, Rules::empty())
    }

    /// The file that the path at `address` leads to.
    pub(super) fn find(&mut self, directory: i32, address: u64, at_flags: u32) -> Result<InodeId, Errno> {
        let path = self.read_path(address)?;
        self.find_path(directory, &path, at_flags)
    }

    pub(super) fn find_path(&mut self, directory: i32, path: &[u8], at_flags: u32) -> Result<InodeId, Errno> {
        self.viewpoint().afresh().inode(directory, path, at_flags)
    }

    /// For the syscalls whose first argument is a path.
    pub(super) fn find_first(&mut self, at_flags: u32) -> Result<InodeId, Errno> {
        self.find(AT_FDCWD, self.args[0], at_flags)
    }
}
