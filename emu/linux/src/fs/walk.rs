//! Path resolution. It knows only the guest's tree, so no path can lead anywhere else.

use super::{
    inode::{Body, InodeId, Name, Owner, kind, may},
    tree::Tree,
};
use crate::errno::{Errno, require};

pub(crate) const LONGEST_PATH: usize = 4095;
pub(crate) const LONGEST_NAME: usize = 255;
const MOST_LINKS_FOLLOWED: u32 = 40;

bitflags::bitflags! {
    /// Linux's `RESOLVE_` constants.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Rules: u64 {
        const ONE_VOLUME = 0x1;
        const NO_MAGIC_LINKS = 0x2;
        const NO_LINKS = 0x4;
        const BENEATH = 0x8;
        const IN_ROOT = 0x10;
        const CACHED = 0x20;
    }
}

impl Rules {
    /// With either, the walk stays inside the directory where it starts.
    pub const SCOPED: Self = Self::BENEATH.union(Self::IN_ROOT);
}

/// Where a symbolic link leads.
pub(crate) enum Target {
    Path(Name),
    /// A magic link, as `/proc/self/fd/0` is: to the file itself, whatever its name is.
    Inode(InodeId),
}

/// A tree, and the point of view from which `/proc` is seen.
pub(crate) trait Namespace {
    fn tree(&mut self) -> &mut Tree;
    fn walker(&self) -> Owner;
    fn child(&mut self, directory: InodeId, name: &[u8]) -> Result<Option<InodeId>, Errno>;
    fn virtual_child(&mut self, directory: InodeId, name: &[u8]) -> Option<InodeId>;
    fn virtual_target(&mut self, link: InodeId) -> Option<Target>;
}

/// trapbox's own point of view: it may go everywhere, and `/proc` is empty.
impl Namespace for Tree {
    fn tree(&mut self) -> &mut Tree {
        self
    }

    fn walker(&self) -> Owner {
        Owner::ROOT
    }

    fn child(&mut self, directory: InodeId, name: &[u8]) -> Result<Option<InodeId>, Errno> {
        Tree::child(self, directory, name)
    }

    fn virtual_child(&mut self, _: InodeId, _: &[u8]) -> Option<InodeId> {
        None
    }

    fn virtual_target(&mut self, _: InodeId) -> Option<Target> {
        None
    }
}

/// What to do where a path's last name is a symbolic link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Follow {
    Always,
    /// Only where a slash comes after it, as `lstat` does.
    BeforeSlash,
    /// Only where no slash comes after it: `O_CREAT` refuses that name, whatever it leads to.
    ForCreation,
    /// For calls that work on the name itself.
    Never,
}

impl Follow {
    fn passes_slash(self) -> bool {
        matches!(self, Self::Always | Self::BeforeSlash)
    }
}

/// The end of a path, which may or may not exist.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub directory: InodeId,
    /// May be `.` or `..`, and is empty for the root.
    pub name: Name,
    pub inode: Option<InodeId>,
    pub ends_in_slash: bool,
}

impl Entry {
    pub fn existing(&self) -> Result<InodeId, Errno> {
        self.inode.ok_or(Errno::ENOENT)
    }

    pub fn has_real_name(&self) -> bool {
        !matches!(&*self.name, b"" | b"." | b"..")
    }
}

pub(crate) fn walk(space: &mut dyn Namespace, start: InodeId, path: &[u8], follow: Follow) -> Result<Entry, Errno> {
    walk_by_rules(space, start, path, follow, Rules::empty())
}

pub(crate) fn walk_by_rules(
    space: &mut dyn Namespace,
    start: InodeId,
    path: &[u8],
    follow: Follow,
    rules: Rules,
) -> Result<Entry, Errno> {
    let (who, root) = (space.walker(), if rules.intersects(Rules::SCOPED) { start } else { Tree::ROOT });
    let entry = Walk { space, who, rules, root, links_left: MOST_LINKS_FOLLOWED }.entry(start, path, follow)?;
    match entry.inode {
        Some(id) if entry.ends_in_slash && follow.passes_slash() && !space.tree()[id].is_directory() => {
            Err(Errno::ENOTDIR)
        }
        _ => Ok(entry),
    }
}

struct Walk<'a> {
    space: &'a mut dyn Namespace,
    who: Owner,
    rules: Rules,
    root: InodeId,
    links_left: u32,
}

impl Walk<'_> {
    fn entry(&mut self, start: InodeId, path: &[u8], follow: Follow) -> Result<Entry, Errno> {
        let mut directory = match path.first() {
            None => return Err(Errno::ENOENT),
            Some(b'/') if self.rules.contains(Rules::BENEATH) => return Err(Errno::EXDEV),
            Some(b'/') => self.step(start, self.root)?,
            Some(_) => start,
        };
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let ends_in_slash = path.ends_with(b"/");
        let Some(last) = names.next_back() else {
            return Ok(Entry { directory, name: Name::default(), inode: Some(directory), ends_in_slash });
        };
        for name in names {
            let id = self.child(directory, name)?.ok_or(Errno::ENOENT)?;
            directory = self.follow(directory, id, Follow::Always)?.map_or(Ok(id), |entry| entry.existing())?;
        }
        let inode = self.child(directory, last)?;
        let follows =
            if ends_in_slash { follow.passes_slash() } else { matches!(follow, Follow::Always | Follow::ForCreation) };
        if let Some(id) = inode.filter(|_| follows)
            && let Some(entry) =
                self.follow(directory, id, if follow.passes_slash() { Follow::Always } else { follow })?
        {
            return Ok(Entry { ends_in_slash: ends_in_slash || entry.ends_in_slash, ..entry });
        }
        Ok(Entry { directory, name: last.into(), inode, ends_in_slash })
    }

    fn child(&mut self, directory: InodeId, name: &[u8]) -> Result<Option<InodeId>, Errno> {
        let tree = self.space.tree();
        if !tree[directory].is_directory() {
            return Err(Errno::ENOTDIR);
        }
        tree[directory].permits(self.who, may::EXECUTE)?;
        let child = match name {
            b"." => Some(directory),
            b".." if directory != self.root => Some(tree.parent(directory)),
            b".." if self.rules.contains(Rules::BENEATH) => return Err(Errno::EXDEV),
            b".." => Some(directory),
            _ if name.len() > LONGEST_NAME => return Err(Errno::ENAMETOOLONG),
            _ if matches!(tree[directory].body, Body::Virtual(_)) => self.space.virtual_child(directory, name),
            _ => self.space.child(directory, name)?,
        };
        child.map(|child| self.step(directory, child)).transpose()
    }

    /// Returns `to`, if the rules let the walk go there.
    fn step(&mut self, from: InodeId, to: InodeId) -> Result<InodeId, Errno> {
        let tree = self.space.tree();
        require(!self.rules.contains(Rules::ONE_VOLUME) || tree[from].volume == tree[to].volume, Errno::EXDEV)?;
        Ok(to)
    }

    /// `None` where `id` is no link.
    fn follow(&mut self, directory: InodeId, id: InodeId, onwards: Follow) -> Result<Option<Entry>, Errno> {
        let inode = &self.space.tree()[id];
        let target = match &inode.body {
            Body::Link(path) => Target::Path(path.clone()),
            _ if inode.kind() == kind::LINK => self.space.virtual_target(id).ok_or(Errno::ENOENT)?,
            _ => return Ok(None),
        };
        require(!self.rules.contains(Rules::NO_LINKS), Errno::ELOOP)?;
        self.links_left = self.links_left.checked_sub(1).ok_or(Errno::ELOOP)?;
        Ok(Some(match target {
            Target::Path(path) => self.entry(directory, &path, onwards)?,
            Target::Inode(id) => {
                require(!self.rules.contains(Rules::NO_MAGIC_LINKS), Errno::ELOOP)?;
                require(!self.rules.intersects(Rules::SCOPED), Errno::EXDEV)?;
                Entry { directory, name: Name::default(), inode: Some(self.step(directory, id)?), ends_in_slash: false }
            }
        }))
    }
}
