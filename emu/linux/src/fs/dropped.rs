//! The changes to host folders that stayed in memory, and so are lost at the end of a run.

use std::{collections::BTreeSet, fmt};

use trapbox_machine::{Memory, memory::PAGE_SIZE};

use super::{
    Files,
    inode::{Body, Directory, Inode, InodeId, Role, Volume, first_permissions},
    tree::Tree,
};

/// How many files the line about dropped changes names.
const MOST_NAMED: usize = 3;
/// Python writes this beside every module that it imports, and does as well without.
const PYTHON_CACHE: &[u8] = b"__pycache__";

/// Displays as one line that says how to keep them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// How many files it wrote, made or removed. A new directory stands for all that it holds.
    count: usize,
    /// The first few of their paths.
    named: BTreeSet<String>,
    current_dir: String,
    /// The values of `--mount` that would have kept them.
    mounts: Vec<String>,
}

impl Dropped {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn add(&mut self, path: String, mount_option: Option<String>) {
        self.count += 1;
        self.named.insert(path);
        if self.named.len() > MOST_NAMED {
            self.named.pop_last();
        }
        self.mounts.extend(mount_option.filter(|new| self.mounts.len() < MOST_NAMED && !self.mounts.contains(new)));
    }

    /// Relative to the current folder where it lies inside, and with control characters escaped.
    fn shorten(&self, path: &str) -> String {
        let inside = path
            .strip_prefix(&self.current_dir)
            .and_then(|rest| if rest.is_empty() { Some(".") } else { rest.strip_prefix('/') });
        inside.unwrap_or(path).escape_debug().to_string()
    }
}

impl fmt::Display for Dropped {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named: Vec<_> = self.named.iter().map(|path| self.shorten(path)).collect();
        write!(out, "dropped the guest's changes to {}", named.join(", "))?;
        if self.count > MOST_NAMED {
            write!(out, " and {} more", self.count - MOST_NAMED)?;
        }
        if self.mounts.is_empty() {
            return write!(out, "; to keep them, start in another folder and add --mount .:rw");
        }
        let options: Vec<_> = self.mounts.iter().map(|mount| format!("--mount {}:rw", self.shorten(mount))).collect();
        write!(out, "; to keep them, add {}", options.join(" "))
    }
}

/// What a part of the tree is to the user, with the inode at its top.
#[derive(Clone, Copy)]
enum Area {
    /// Nothing is lost here: it is scratch, or a writable mount.
    Safe,
    Host(InodeId),
    StandIn(InodeId),
}

impl Files {
    pub(super) fn dropped(&self, memory: &Memory) -> Dropped {
        let text = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
        let mut dropped =
            Dropped { current_dir: self.layout.current_dir.to_string_lossy().into_owned(), ..Dropped::default() };
        let mut pending = vec![(Tree::ROOT, self.area(Tree::ROOT, Area::Safe))];
        while let Some((id, around)) = pending.pop() {
            let Ok(directory) = self.tree.directory(id) else { continue };
            for (name, &child) in directory.entries.iter().filter(|(name, _)| &name[..] != PYTHON_CACHE) {
                let area = child.map_or(around, |child| self.area(child, around));
                let lost_in = match (area, child) {
                    (Area::Host(top), None) => Some(top),
                    (Area::Host(top) | Area::StandIn(top), Some(child)) => {
                        has_changed(directory, name, &self.tree[child], memory).then_some(top)
                    }
                    _ => None,
                };
                match lost_in {
                    Some(top) => {
                        let folder = text(&self.tree.path(id));
                        dropped.add(format!("{}/{}", folder.trim_end_matches('/'), text(name)), self.mount_option(top));
                    }
                    None => pending.extend(child.map(|child| (child, area))),
                }
            }
        }
        dropped
    }

    fn area(&self, id: InodeId, around: Area) -> Area {
        let inode = &self.tree[id];
        match (inode.role, around) {
            _ if inode.volume != Volume::Memory => Area::Safe,
            (_, Area::Host(_)) if !inode.is_mount_point => around,
            (Role::Host, _) => Area::Host(id),
            (Role::StandIn, _) => Area::StandIn(id),
            // What a stand-in has from the host is the sysroot's.
            (Role::Unmarked, _) if inode.is_mount_point || inode.origin.is_some() => Area::Safe,
            (Role::Unmarked, _) => around,
        }
    }

    /// `None` for the root, where nothing can be mounted.
    fn mount_option(&self, top: InodeId) -> Option<String> {
        let guest = String::from_utf8_lossy(&self.tree.path(top)).into_owned();
        let given =
            self.layout.mounts.iter().find(|given| given.guest.to_string_lossy() == guest && given.host != given.guest);
        (top != Tree::ROOT).then(|| given.map_or(guest.clone(), |given| format!("{}:{guest}", given.host.display())))
    }
}

/// Whether the host has something else under this name.
fn has_changed(directory: &Directory, name: &[u8], inode: &Inode, memory: &Memory) -> bool {
    if !matches!(inode.body, Body::File(_) | Body::Directory(_) | Body::Link(_)) {
        return false;
    }
    let Some(origin) = &inode.origin else { return inode.is_dirty };
    let mut on_host = directory.layers.iter().filter_map(|layer| layer.child(name).ok()?);
    let has_moved = !inode.is_mount_point && !on_host.any(|node| node.identity() == origin.identity());
    inode.is_dirty || has_moved || inode.permissions != first_permissions(origin) || differs_from_source(inode, memory)
}

/// A shared mapping changes a file without a syscall.
fn differs_from_source(inode: &Inode, memory: &Memory) -> bool {
    let Some((object, (source, _))) = inode.object().zip(inode.source()) else { return false };
    let mut ours = [0; PAGE_SIZE as usize];
    let mut theirs = [0; PAGE_SIZE as usize];
    memory.written_object_pages(object).any(|offset| {
        let read = source.read_at(offset, &mut theirs).and(memory.read_object(object, offset, &mut ours));
        !read.is_ok_and(|length| ours[..length] == theirs[..length])
    })
}
