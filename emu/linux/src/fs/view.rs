//! Which host folders the guest sees, and where.

use std::{
    io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    rc::Rc,
};

use trapbox_machine::Arch;

use super::{
    graft::{Stacking, add_private_folders, find, graft, scaffold, supply},
    inode::{Body, InodeId, RegularFile, Role, Volume, kind},
    tree::Tree,
};
use crate::host::{Host, HostNode, Purpose};

/// What a program for the host's own architecture needs in order to start.
const HOST_LIBRARIES: [&str; 6] = ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64", "/etc/ld.so.cache"];

/// Where the current folder or the program's is one of these, it goes behind the sysroot's and not in its place.
const SYSTEM_FOLDERS: [&str; 11] =
    ["/", "/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/sbin"];

/// For a sysroot that has none.
const DEFAULT_SETTINGS: [(&str, &str); 3] = [
    ("/etc/hosts", "127.0.0.1 localhost trapbox\n::1 localhost ip6-localhost ip6-loopback\n"),
    ("/etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n"),
    ("/etc/group", "root:x:0:\nuser:x:1000:\n"),
];

/// The host's files, as far as the guest sees them.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// The guest's `/`. `None` is `QEMU_LD_PREFIX`, else the cross libc, else the host's library folders.
    pub sysroot: Option<PathBuf>,
    pub mounts: Vec<Mount>,
    /// Where the guest starts, and what relative host paths start from. Empty for no host folder at all.
    pub current_dir: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub host: PathBuf,
    /// Empty for the host folder's own path. A relative one starts from the guest's first directory.
    pub guest: PathBuf,
    pub writable: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error("can't use {} as {role}: {source}", path.display())]
    Unusable { role: &'static str, path: PathBuf, source: io::Error },
    #[error("can't mount anything at {}: {reason}", path.display())]
    BadMountPoint { path: PathBuf, reason: &'static str },
    #[error("can't open {}: {source}", path.display())]
    NoProgram { path: PathBuf, source: io::Error },
}

/// A program, as the guest knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FoundProgram {
    /// Absolute.
    pub path: Vec<u8>,
    /// What to execute: the relative path that the user typed, if that means the same to the guest.
    pub invoked: Vec<u8>,
    /// Whether it lies outside the sysroot, so that its path differs from one checkout to the next.
    pub is_users: bool,
    /// For `argv[0]`: what the user typed, if that means the same to the guest.
    pub name: Vec<u8>,
}

/// What is settled when the view is built.
pub(super) struct Layout {
    pub host: Rc<Host>,
    /// Canonical.
    sysroot: Option<PathBuf>,
    pub current_dir: PathBuf,
    /// With absolute paths, by the index that [`Volume::Host`] holds.
    pub mounts: Vec<Mount>,
    pub writable_roots: Vec<(Volume, Rc<HostNode>)>,
}

impl Layout {
    pub fn build(tree: &mut Tree, arch: Arch, view: &View) -> Result<Self, ViewError> {
        let mut layout = Self {
            host: Host::new(),
            sysroot: None,
            current_dir: "/".into(),
            mounts: Vec::new(),
            writable_roots: Vec::new(),
        };
        let has_current_dir = !view.current_dir.as_os_str().is_empty();
        if has_current_dir {
            layout.current_dir =
                view.current_dir.canonicalize().map_err(unusable("the current folder", &view.current_dir))?;
        }
        layout.show_system(tree, arch, view)?;
        add_private_folders(tree);
        let mut mounts = view.mounts.iter().map(|mount| layout.complete(mount)).collect::<Result<Vec<_>, _>>()?;
        mounts.sort_by_key(|mount| mount.guest.components().count());
        // A mount that holds the current folder's path decides what is there, and one inside it goes on top.
        let (outer, inner): (Vec<_>, Vec<_>) =
            mounts.into_iter().partition(|mount| layout.current_dir.starts_with(&mount.guest));
        outer.iter().try_for_each(|mount| layout.mount(tree, mount))?;
        if has_current_dir && (outer.is_empty() || find(tree, &layout.current_dir).is_none()) {
            layout
                .show_own_path(tree, &layout.current_dir)
                .map_err(unusable("the current folder", &layout.current_dir))?;
        }
        inner.iter().try_for_each(|mount| layout.mount(tree, mount))?;
        for (path, text) in DEFAULT_SETTINGS {
            supply(tree, path, Body::File(RegularFile { builtin: Some(text), ..RegularFile::default() }), 0o644);
        }
        tree.finish_mounting();
        Ok(layout)
    }

    fn show_system(&mut self, tree: &mut Tree, arch: Arch, view: &View) -> Result<(), ViewError> {
        let from_environment =
            || std::env::var_os("QEMU_LD_PREFIX").filter(|value| !value.is_empty()).map(PathBuf::from);
        let cross_libc =
            || Some(Path::new("/usr").join(arch.triple())).filter(|root| root.join("lib/libc.so.6").exists());
        let (role, given) = match view.sysroot.clone() {
            Some(path) => ("the sysroot", Some(path)),
            None => ("the sysroot (from QEMU_LD_PREFIX)", from_environment().or_else(cross_libc)),
        };
        let Some(given) = given else {
            if Arch::host() == Some(arch) {
                self.show_host_libraries(tree);
            }
            return Ok(());
        };
        let path = self.current_dir.join(&given).canonicalize().map_err(unusable(role, &given))?;
        let root = self
            .open(&path, Purpose::System)
            .and_then(|root| if root.is_folder() { Ok(root) } else { Err(io::ErrorKind::NotADirectory.into()) });
        tree.directory_mut(Tree::ROOT).layers = [root.map_err(unusable(role, &given))?].into();
        if find(tree, Path::new("/usr")).is_none() {
            spread_cross_libc(tree, arch);
        }
        self.sysroot = Some(path);
        Ok(())
    }

    fn show_host_libraries(&self, tree: &mut Tree) {
        for name in HOST_LIBRARIES {
            let Ok(path) = Path::new(name).canonicalize() else { continue };
            if find(tree, &path).is_none()
                && let Ok(node) = self.open(&path, Purpose::System)
            {
                graft(tree, &path, node, Volume::Memory, Stacking::Replace);
            }
            supply(tree, name, Body::Link(bytes(&path).into()), 0o777);
        }
    }

    fn open(&self, path: &Path, purpose: Purpose) -> io::Result<Rc<HostNode>> {
        self.host.root(path, purpose).map_err(|error| match error {
            rustix::io::Errno::OPNOTSUPP => {
                io::Error::other("the host's devices, fifos, sockets, /proc and /sys are never shown")
            }
            _ => error.into(),
        })
    }

    /// The mount with both paths absolute and free of `..`.
    fn complete(&self, mount: &Mount) -> Result<Mount, ViewError> {
        let host = self.current_dir.join(&mount.host).canonicalize().map_err(unusable("a mount", &mount.host))?;
        let is_own_path = mount.guest.as_os_str().is_empty() || mount.guest == mount.host;
        let guest = if is_own_path { host.clone() } else { normalise(&self.current_dir.join(&mount.guest)) };
        Ok(Mount { host, guest, writable: mount.writable })
    }

    fn mount(&mut self, tree: &mut Tree, mount: &Mount) -> Result<(), ViewError> {
        let node = self.open(&mount.host, Purpose::Mount).map_err(unusable("a mount", &mount.host))?;
        let refuse = |reason| ViewError::BadMountPoint { path: mount.guest.clone(), reason };
        if mount.guest == Path::new("/") {
            return Err(refuse("the root is the sysroot's place (see --sysroot)"));
        }
        let index = u16::try_from(self.mounts.len()).map_err(|_| refuse("there are too many mounts"))?;
        let volume = if mount.writable { Volume::Host(index) } else { Volume::Memory };
        self.mounts.push(mount.clone());
        if mount.writable {
            self.writable_roots.push((volume, Rc::clone(&node)));
        }
        let id = graft(tree, &mount.guest, node, volume, Stacking::Replace)
            .ok_or_else(|| refuse("/proc and /sys are trapbox's own"))?;
        tree[id].role = Role::Host;
        if mount.guest == mount.host {
            mark_stand_ins(tree, &mount.guest);
        }
        Ok(())
    }

    /// Shows a folder at its own path, unless it is to be seen there already. For one that is or holds the home folder
    /// there is only an empty stand-in, and the result is false.
    fn show_own_path(&self, tree: &mut Tree, folder: &Path) -> io::Result<bool> {
        let node = self.open(folder, Purpose::Surroundings)?;
        let shows_node = |tree: &Tree, id: InodeId| {
            let is_node = |layer: &Rc<HostNode>| layer.identity() == node.identity() && !layer.is_withheld();
            tree.directory(id).is_ok_and(|directory| directory.layers.iter().any(is_node))
        };
        let (id, role) = match find(tree, folder).filter(|&id| shows_node(tree, id)) {
            Some(id) => (Some(id), Role::Host),
            None if node.holds_home() => (scaffold(tree, folder), Role::StandIn),
            None => {
                let stacking = if is_system_folder(folder) { Stacking::Behind } else { Stacking::Merge };
                (graft(tree, folder, node, Volume::Memory, stacking), Role::Host)
            }
        };
        if let Some(id) = id.filter(|&id| tree[id].role != Role::Host) {
            tree.directory_mut(id).is_withheld = role == Role::StandIn;
            if folder != Path::new("/tmp") {
                tree[id].role = role;
            }
        }
        mark_stand_ins(tree, folder);
        Ok(role == Role::Host)
    }

    /// Shows a program's folder, or only the program where that holds the home folder.
    fn show_program(&self, tree: &mut Tree, program: &Path, node: Rc<HostNode>) -> io::Result<()> {
        let is_shown = self.show_own_path(tree, program.parent().unwrap_or(program))?
            || find(tree, program)
                .is_some_and(|id| tree[id].origin.as_ref().is_some_and(|it| it.identity() == node.identity()));
        if !is_shown && let Some(id) = graft(tree, program, node, Volume::Memory, Stacking::Replace) {
            tree[id].role = Role::Host;
        }
        Ok(())
    }

    /// Turns a host path into the guest's, and shows the program's folder.
    pub fn find_program(&self, tree: &mut Tree, given: &Path) -> Result<FoundProgram, ViewError> {
        let missing = |source| ViewError::NoProgram { path: given.into(), source };
        let absolute = self.current_dir.join(given);
        let folder = absolute.parent().and_then(|folder| folder.canonicalize().ok());
        // With its last name not followed, since a link in a sysroot is meant for the guest.
        let named = folder.as_ref().zip(absolute.file_name()).map(|(folder, name)| folder.join(name));
        let real = absolute.canonicalize();
        let in_sysroot = |path: &Path| Some(Path::new("/").join(path.strip_prefix(self.sysroot.as_ref()?).ok()?));
        let is_file = |tree: &Tree, path: &Path| {
            let mut scratch = tree.clone();
            find(&mut scratch, path).is_some_and(|id| scratch[id].kind() == kind::REGULAR)
        };
        let as_guest_path = [
            in_sysroot(&absolute).filter(|_| !absolute.components().any(|part| part == Component::ParentDir)),
            named.as_deref().and_then(in_sysroot),
        ];
        if let Some(path) = as_guest_path.into_iter().flatten().find(|path| is_file(tree, path)) {
            // Where the sysroot is the host's own root, the user's programs lie in it too.
            let own_folder = folder.filter(|folder| path.parent() == Some(folder) && !is_system_folder(folder));
            let Some(own_folder) = own_folder else { return Ok(FoundProgram::of_system(&path, &path)) };
            self.show_own_path(tree, &own_folder).map_err(missing)?;
            return Ok(self.users_program(tree, given, &path));
        }
        if given.is_absolute() && is_file(tree, given) && (real.is_err() || is_from_sysroot(tree, given)) {
            return Ok(FoundProgram::of_system(given, given));
        }
        let real = real.map_err(missing)?;
        if real.is_dir() {
            return Err(missing(io::ErrorKind::IsADirectory.into()));
        }
        let node = self.open(&real, Purpose::Surroundings).map_err(missing)?;
        let in_sysroot = in_sysroot(&real).filter(|path| is_file(tree, path));
        if let Some((folder, named)) = folder.zip(named)
            && !self.show_own_path(tree, &folder).map_err(missing)?
            && named != real
        {
            supply(tree, named, Body::Link(bytes(in_sysroot.as_ref().unwrap_or(&real)).into()), 0o777);
        }
        if in_sysroot.is_none() {
            self.show_program(tree, &real, node).map_err(missing)?;
        }
        tree.finish_mounting();
        Ok(match in_sysroot {
            Some(path) => FoundProgram::of_system(&path, given),
            None => self.users_program(tree, given, &real),
        })
    }

    fn users_program(&self, tree: &Tree, given: &Path, path: &Path) -> FoundProgram {
        let mut scratch = tree.clone();
        let means_same =
            given.is_relative() && find(&mut scratch, &self.current_dir.join(given)) == find(&mut scratch, path);
        let invoked = bytes(if means_same { given } else { path }).into();
        FoundProgram { path: bytes(path).into(), invoked, is_users: true, name: bytes(given).into() }
    }
}

impl FoundProgram {
    fn of_system(path: &Path, name: &Path) -> Self {
        Self { path: bytes(path).into(), invoked: bytes(path).into(), is_users: false, name: bytes(name).into() }
    }
}

fn is_system_folder(folder: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|system| folder == Path::new(system)) || folder.starts_with("/dev")
}

/// The folders that were made to lead to a host path are there on the host too, so what is written in them is lost.
fn mark_stand_ins(tree: &mut Tree, path: &Path) {
    for folder in path.ancestors().skip(1) {
        if let Some(id) = find(tree, folder)
            && !tree[id].is_mount_point
            && tree.directory(id).is_ok_and(|directory| directory.layers.is_empty())
        {
            tree[id].role = Role::StandIn;
        }
    }
}

fn unusable(role: &'static str, path: &Path) -> impl FnOnce(io::Error) -> ViewError {
    move |source| ViewError::Unusable { role, path: path.into(), source }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn normalise(absolute: &Path) -> PathBuf {
    let mut path = PathBuf::new();
    for part in absolute.components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

fn is_from_sysroot(tree: &Tree, path: &Path) -> bool {
    let mut scratch = tree.clone();
    find(&mut scratch, path).and_then(|id| scratch[id].origin.as_ref()?.modified_seconds).is_some()
}

/// A cross libc keeps in one folder what programs look for in several.
fn spread_cross_libc(tree: &mut Tree, arch: Arch) {
    let Some(libraries) =
        find(tree, Path::new("/lib")).and_then(|id| tree[id].origin.clone()).filter(|node| node.is_folder())
    else {
        return;
    };
    for alias in ["/lib64", "/usr/lib", "/usr/lib64", &format!("/usr/{}/lib", arch.triple())] {
        graft(tree, Path::new(alias), Rc::clone(&libraries), Volume::Memory, Stacking::Behind);
    }
}
