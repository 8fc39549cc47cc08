//! `/proc` and `/sys`. They are tables of nodes; a node gets an inode only while somebody uses it.

mod machine;
mod memory;
mod process;
mod status;

use super::{Body, Inode, InodeId, Name, Timestamp, USER, inode::kind, open_file::Listed, walk::Target};
use crate::{Errno, Kernel, Pid, ThreadId};

/// Whom and what a node is about.
#[derive(Clone, Copy)]
struct About {
    pid: Pid,
    thread: ThreadId,
    /// A descriptor's, or a processor's.
    number: u32,
}

type Entries = &'static [(&'static str, Node)];

enum Node {
    Folder(Entries),
    /// A folder that also has members with numbers for names.
    Family(&'static Family),
    Fixed(&'static str),
    /// `None` once what it is about is gone.
    Text(fn(&Kernel, About) -> Option<String>),
    Bytes(fn(&Kernel, About) -> Option<Vec<u8>>),
    /// A new one from the seed at each reading.
    Uuid,
    /// These two are all that can be written.
    ThreadName,
    Memory,
    Link(fn(&Kernel, About) -> Option<Target>),
}

struct Family {
    others: &'static [Entries],
    prefix: &'static str,
    numbers: fn(&Kernel, About) -> Vec<u32>,
    member: fn(&Kernel, About, u32) -> Option<About>,
    each: &'static Node,
}

#[derive(Clone, Copy)]
pub(crate) struct Virtual {
    node: &'static Node,
    /// `None` for the two roots.
    about: Option<About>,
}

impl Virtual {
    pub const PROC: Self = Self { node: &machine::PROC, about: None };
    pub const SYS: Self = Self { node: &machine::SYS, about: None };

    pub fn kind(self) -> u32 {
        match self.node {
            Node::Folder(_) | Node::Family(_) => kind::DIRECTORY,
            Node::Link(_) => kind::LINK,
            _ => kind::REGULAR,
        }
    }

    /// The process whose own folder this is.
    pub(super) fn process(self) -> Option<Pid> {
        self.about.filter(|_| std::ptr::eq(self.node, &process::PROCESS)).map(|about| about.pid)
    }

    pub(super) fn target(self, kernel: &Kernel) -> Option<Target> {
        if let Node::Link(target) = self.node { target(kernel, self.about?) } else { None }
    }

    fn text(self, kernel: &Kernel) -> Result<Vec<u8>, Errno> {
        let text = self.about.and_then(|about| match self.node {
            Node::Fixed(text) => Some(text.as_bytes().to_vec()),
            Node::Text(text) => text(kernel, about).map(String::into_bytes),
            Node::Bytes(bytes) => bytes(kernel, about),
            Node::ThreadName => Some([&kernel.threads.get(about.thread)?.name[..], b"\n"].concat()),
            _ => None,
        });
        text.ok_or(Errno::ESRCH)
    }

    /// What a guest reads from the start.
    pub(super) fn fresh_text(self, kernel: &mut Kernel) -> Result<Vec<u8>, Errno> {
        if matches!(self.node, Node::Uuid) { Ok(machine::uuid(kernel).into_bytes()) } else { self.text(kernel) }
    }

    /// `None` for all but a process's `mem`, which has no text.
    pub(super) fn read_memory(self, kernel: &Kernel, address: u64, length: usize) -> Option<Result<Vec<u8>, Errno>> {
        self.about
            .filter(|_| matches!(self.node, Node::Memory))
            .map(|about| memory::read(kernel, about, address, length))
    }

    /// Returns how much was taken.
    pub(super) fn write(self, kernel: &mut Kernel, position: u64, bytes: &[u8]) -> Result<usize, Errno> {
        match (self.node, self.about) {
            (Node::Memory, Some(about)) => memory::write(kernel, about, position, bytes),
            (Node::ThreadName, Some(about)) => {
                let thread = kernel.threads.get_mut(about.thread).ok_or(Errno::ESRCH)?;
                thread.set_name(bytes.split(|&byte| byte == 0).next().unwrap_or_default());
                Ok(bytes.len())
            }
            _ => Err(Errno::EACCES),
        }
    }

    /// Programs count their threads by the links of `task`.
    pub(super) fn links(self, kernel: &Kernel) -> u32 {
        match (self.node, self.about) {
            (Node::Family(family), Some(about)) if matches!(family.each, Node::Folder(_)) => {
                2 + (family.numbers)(kernel, about).len() as u32
            }
            _ => 1,
        }
    }

    /// What the children of a folder are about: at the top, whoever looks.
    fn seen_by(self, kernel: &Kernel, viewer: ThreadId) -> About {
        self.about.unwrap_or(About { pid: kernel.threads[viewer].pid, thread: viewer, number: 0 })
    }

    fn named_entries(self) -> impl Iterator<Item = &'static (&'static str, Node)> {
        let tables = match self.node {
            Node::Folder(entries) => std::slice::from_ref(entries),
            Node::Family(family) => family.others,
            _ => &[],
        };
        tables.iter().copied().flatten()
    }

    fn child(self, kernel: &Kernel, viewer: ThreadId, name: &[u8]) -> Option<Self> {
        let (about, name) = (self.seen_by(kernel, viewer), str::from_utf8(name).ok()?);
        if let Some((_, node)) = self.named_entries().find(|entry| entry.0 == name) {
            return Some(Self { node, about: Some(about) });
        }
        let Node::Family(family) = self.node else { return None };
        let digits = name.strip_prefix(family.prefix)?;
        let number = digits.parse().ok().filter(|number: &u32| number.to_string() == digits)?;
        Some(Self { node: family.each, about: Some((family.member)(kernel, about, number)?) })
    }
}

impl Kernel {
    /// As [`Self::read_file`], but also the files of `/proc` as `viewer`, which must exist, sees them.
    pub fn read_file_as(&self, viewer: ThreadId, path: &[u8]) -> Option<Vec<u8>> {
        let Some(inside) = path.strip_prefix(b"/proc/") else { return self.read_file(path) };
        let mut names = inside.split(|&byte| byte == b'/');
        let file = names.try_fold(Virtual::PROC, |folder, name| folder.child(self, viewer, name))?;
        (file.kind() == kind::REGULAR).then(|| file.text(self).ok()).flatten()
    }
}

/// The same each time, and small enough for a program with a 32-bit `ino_t`.
fn inode_number(directory: u64, name: &[u8]) -> u64 {
    // FNV-1a.
    let hash = directory
        .to_le_bytes()
        .iter()
        .chain(name)
        .fold(0x811c_9dc5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x100_0193));
    u64::from(hash >> 2 | 1 << 30)
}

/// The inode lasts until the next syscall that looks a path up, unless it is held.
pub(super) fn look_up(kernel: &mut Kernel, viewer: ThreadId, directory: InodeId, name: &[u8]) -> Option<InodeId> {
    let parent = &kernel.files.tree[directory];
    let Body::Virtual(folder) = parent.body else { return None };
    let child = folder.child(kernel, viewer, name)?;
    let permissions = match child.node {
        _ if name == b"fd" => 0o500,
        _ if matches!(name, b"auxv" | b"environ") => 0o400,
        Node::Memory => 0o600,
        Node::Folder(_) | Node::Family(_) => 0o555,
        Node::Link(_) => 0o777,
        Node::ThreadName => 0o644,
        _ => 0o444,
    };
    let is_process = std::ptr::eq(child.node, &process::PROCESS);
    let owner = if is_process { USER } else { parent.owner };
    let inode = Inode::new(Body::Virtual(child), parent.volume, permissions, owner, Timestamp::FIXED);
    let inode = Inode { number: inode_number(parent.number, name), ..inode };
    let files = &mut kernel.files;
    let id = files.tree.insert(inode);
    files.tree.set_place(id, directory, name.into());
    files.transient.push(files.tree.hold(id));
    Some(id)
}

/// Of the files about a process, only those that list its mounts can be.
pub(super) fn can_be_polled(inode: &Inode) -> bool {
    let is_about_mounts = inode.place.as_ref().is_some_and(|(_, name)| name.starts_with(b"mount"));
    matches!(inode.body, Body::Virtual(_)) && !inode.is_directory() && (inode.owner != USER || is_about_mounts)
}

/// Empty for a directory that isn't virtual.
pub(super) fn list(kernel: &Kernel, viewer: ThreadId, directory: InodeId) -> Vec<Listed> {
    let inode = &kernel.files.tree[directory];
    let Body::Virtual(folder) = inode.body else { return Vec::new() };
    let listed = |name: &str, node| {
        let name = Name::from(name.as_bytes());
        Listed { number: inode_number(inode.number, &name), name, kind: Virtual { node, about: None }.kind() }
    };
    let mut listing: Vec<_> = folder.named_entries().map(|(name, node)| listed(name, node)).collect();
    if let Node::Family(family) = folder.node {
        let numbers = (family.numbers)(kernel, folder.seen_by(kernel, viewer));
        listing.extend(numbers.into_iter().map(|number| listed(&format!("{}{number}", family.prefix), family.each)));
    }
    listing
}

fn path(text: String) -> Option<Target> {
    Some(Target::Path(text.as_bytes().into()))
}
