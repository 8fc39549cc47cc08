//! The end of a run: what must still reach the host, and what never will.

use std::{collections::BTreeSet, fmt, rc::Rc};

use trapbox_machine::Memory;

use super::{
    Files,
    inode::{Body, InodeId, Volume},
    tree::Tree,
};

/// How many files the line about dropped changes names.
const MOST_NAMED: usize = 3;

#[derive(Clone, Debug, thiserror::Error)]
#[error("can't write {path:?} to the host: {reason}")]
pub struct WriteBackError {
    pub(super) path: String,
    pub(super) reason: String,
}

/// Changes that stayed in memory, outside the private `/tmp`. Displays as one line that says how to keep them.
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

    fn add(&mut self, path: String, mount_option: String) {
        self.count += 1;
        self.named.insert(path);
        if self.named.len() > MOST_NAMED {
            self.named.pop_last();
        }
        if self.mounts.len() < MOST_NAMED && !self.mounts.contains(&mount_option) {
            self.mounts.push(mount_option);
        }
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
        let options: Vec<_> = self.mounts.iter().map(|mount| format!("--mount {}:rw", self.shorten(mount))).collect();
        write!(out, "; to keep them, add {}", options.join(" "))
    }
}

impl Files {
    /// May be called more than once, and the guest may run on afterwards.
    pub fn finish(&mut self, memory: &Memory) -> Result<Dropped, WriteBackError> {
        // Checkpoints must see the same journal whether or not this was called.
        let mut last = Self { journal: Default::default(), ..self.clone() };
        for &id in self.mapped.iter() {
            last.write_back_or_remember_error(id, memory);
        }
        self.hand_streams_back();
        last.write_back_error.map_or_else(|| Ok(self.dropped(memory)), Err)
    }

    fn dropped(&self, memory: &Memory) -> Dropped {
        let text = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
        let mut dropped =
            Dropped { current_dir: self.layout.current_dir.to_string_lossy().into_owned(), ..Dropped::default() };
        // Each directory comes with the root of the mount that it is in, or with `None` where it is private.
        let mut pending = vec![(Tree::ROOT, Some(Tree::ROOT))];
        while let Some((id, mount)) = pending.pop() {
            let Ok(directory) = self.tree.directory(id) else { continue };
            for (name, &child) in directory.entries.iter() {
                let mount = match child.filter(|&child| self.tree[child].is_mount_point) {
                    Some(child) => Some(child).filter(|&child| self.shows_host(child)),
                    None => mount,
                };
                let kept_by = mount.filter(|&mount| self.tree[mount].volume == Volume::Memory);
                match kept_by.filter(|_| child.is_none_or(|child| self.has_changed(child, memory))) {
                    Some(mount) => {
                        let folder = text(&self.tree.path(id));
                        let option = self.mount_option(mount).unwrap_or_else(|| format!("FOLDER:{folder}"));
                        dropped.add(format!("{}/{}", folder.trim_end_matches('/'), text(name)), option);
                    }
                    None => pending.extend(child.map(|child| (child, mount))),
                }
            }
        }

        dropped
    }

    /// Whether this mount point is neither `/tmp` nor one of the kernel's own.
    fn shows_host(&self, id: InodeId) -> bool {
        let inode = &self.tree[id];
        let is_tmp = inode.place.as_ref().is_some_and(|place| *place == (Tree::ROOT, Rc::from(&b"tmp"[..])));
        inode.origin.is_some()
            || (!is_tmp && self.tree.directory(id).is_ok_and(|directory| !directory.layers.is_empty()))
    }

    fn has_changed(&self, id: InodeId, memory: &Memory) -> bool {
        let inode = &self.tree[id];
        let is_written = inode.object().is_some_and(|object| memory.written_object_pages(object).next().is_some());
        (inode.is_dirty || is_written) && matches!(inode.body, Body::File(_) | Body::Directory(_) | Body::Link(_))
    }

    /// `None` for the sysroot, which can't be made writable.
    fn mount_option(&self, mount: InodeId) -> Option<String> {
        let guest = String::from_utf8_lossy(&self.tree.path(mount)).into_owned();
        let given =
            self.layout.mounts.iter().find(|given| given.guest.to_string_lossy() == guest && given.host != given.guest);
        (mount != Tree::ROOT).then(|| given.map_or(guest.clone(), |given| format!("{}:{guest}", given.host.display())))
    }
}
