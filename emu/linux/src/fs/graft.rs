//! Putting host folders, and trapbox's own, into the tree.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, rc::Rc};

use super::{
    device,
    inode::{Body, Directory, Inode, InodeId, Owner, Timestamp, Volume},
    procfs::Virtual,
    tree::Tree,
    walk::{Follow, walk},
};
use crate::{
    Kernel,
    host::{HostKind, HostNode},
};

impl Kernel {
    /// Whether the guest has read any of the bytes that this host file had at the start, under whatever name.
    pub fn has_read_host_file(&self, file: &std::fs::Metadata) -> bool {
        self.files.layout.host.has_read(file)
    }
}

pub(super) fn find(tree: &mut Tree, path: &Path) -> Option<InodeId> {
    walk(tree, Tree::ROOT, path.as_os_str().as_bytes(), Follow::Always).ok()?.inode
}

pub(super) fn add_private_folders(tree: &mut Tree) {
    let mut add = |directory, name: &str, body, volume, permissions| {
        let inode = Inode::new(body, volume, permissions, Owner::ROOT, Timestamp::FIXED);
        let id = tree.insert(Inode { is_mount_point: true, ..inode });
        tree.link(directory, name.as_bytes().into(), id);
        id
    };
    let empty = || Body::Directory(Directory::default());
    add(Tree::ROOT, "tmp", empty(), Volume::Memory, 0o1777);
    add(Tree::ROOT, "proc", Body::Virtual(Virtual::PROC), Volume::Proc, 0o555);
    add(Tree::ROOT, "sys", Body::Virtual(Virtual::SYS), Volume::Sys, 0o555);
    let devices = add(Tree::ROOT, "dev", empty(), Volume::Devices, 0o755);
    add(devices, "shm", empty(), Volume::Memory, 0o1777);
    add(devices, "pts", empty(), Volume::Devices, 0o755);
    for (name, device) in device::DEVICES {
        add(devices, name, Body::Device(device), Volume::Devices, 0o666);
    }
    for (name, target) in device::LINKS {
        add(devices, name, Body::Link(target.as_bytes().into()), Volume::Devices, 0o777);
    }
}

/// Adds a file of trapbox's own, where there is none or, as containers leave them, an empty one.
pub(super) fn supply(tree: &mut Tree, path: impl AsRef<Path>, body: Body, permissions: u32) {
    let path = path.as_ref();
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return };
    if let Some(directory) = scaffold(tree, folder)
        && !tree[directory].volume.reaches_host()
        && tree.child(directory, name.as_bytes()).is_ok_and(|present| present.is_none_or(|id| is_empty_file(&tree[id])))
    {
        let id = tree.insert(Inode::new(body, Volume::Memory, permissions, tree.owner, Timestamp::FIXED));
        replace(tree, directory, name, id);
    }
}

fn is_empty_file(inode: &Inode) -> bool {
    !inode.is_mount_point
        && inode
            .origin
            .as_ref()
            .is_some_and(|node| matches!(&node.kind, HostKind::File(contents) if contents.length() == 0))
}

/// The directory at `path`, made where there is none. `None` inside `/proc` and `/sys`.
pub(super) fn scaffold(tree: &mut Tree, path: &Path) -> Option<InodeId> {
    let (mut directory, mut owner) = (Tree::ROOT, tree.owner);
    for name in path.iter().skip(1) {
        // Inside a writable mount, what the guest put into a folder that the host doesn't have would be lost.
        if tree[directory].is_mount_point {
            owner = if tree[directory].volume.reaches_host() { Owner::ROOT } else { tree.owner };
        }
        directory = match walk(tree, directory, name.as_bytes(), Follow::Always).ok().and_then(|entry| entry.inode) {
            Some(id) if tree[id].is_directory() => id,
            _ => {
                let body = Body::Directory(Directory::default());
                let id = tree.insert(Inode::new(body, Volume::Memory, 0o755, owner, Timestamp::FIXED));
                replace(tree, directory, name, id)
            }
        };
        tree.directory(directory).ok()?;
    }
    Some(directory)
}

fn replace(tree: &mut Tree, directory: InodeId, name: &OsStr, id: InodeId) -> InodeId {
    if let Ok(Some(former)) = tree.child(directory, name.as_bytes()) {
        tree.unlink(directory, name.as_bytes(), former);
    }
    tree.link(directory, name.as_bytes().into(), id);
    id
}

/// What becomes of what was at a mount's path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stacking {
    Replace,
    /// It shows through the new folder, and the mounts inside it stay.
    Merge,
    /// The new folder shows through it.
    Behind,
}

pub(super) fn graft(
    tree: &mut Tree,
    path: &Path,
    node: Rc<HostNode>,
    volume: Volume,
    stacking: Stacking,
) -> Option<InodeId> {
    let existing = find(tree, path).filter(|&id| tree.directory(id).is_ok() && !tree[id].volume.reaches_host());
    let id = match existing.filter(|_| stacking != Stacking::Replace) {
        Some(id) => {
            add_layer(tree, id, &node, stacking);
            id
        }
        None => {
            let directory = scaffold(tree, path.parent()?)?;
            let id = tree.adopt(node, volume);
            replace(tree, directory, path.file_name()?, id)
        }
    };
    tree[id].is_mount_point = true;
    for folder in path.ancestors().skip(1) {
        if let Some(id) = find(tree, folder).filter(|&id| tree.directory(id).is_ok()) {
            tree.directory_mut(id).leads_to_mount = true;
        }
    }
    Some(id)
}

fn add_layer(tree: &mut Tree, id: InodeId, node: &Rc<HostNode>, stacking: Stacking) {
    let directory = tree.directory_mut(id);
    let mut layers = directory.layers.to_vec();
    layers.insert(if stacking == Stacking::Behind { layers.len() } else { 0 }, Rc::clone(node));
    directory.layers = layers.into();
    // Directories that were looked up or made before need the new layer too.
    for (name, child) in Rc::clone(&directory.entries).iter() {
        if let Some(child) = child.filter(|&child| !tree[child].is_mount_point && tree.directory(child).is_ok())
            && let Ok(Some(folder)) = node.child(name)
            && folder.is_folder()
        {
            add_layer(tree, child, &folder, stacking);
        }
    }
}
