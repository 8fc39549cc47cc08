//! Which host folders the guest sees, and where.

use std::{
    io,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    rc::Rc,
};

use trapbox_machine::Arch;

use super::{
    graft::{Stacking, add_private_folders, find, graft, supply},
    inode::{Body, RegularFile, Volume, kind},
    tree::Tree,
};
use crate::host::{Host, HostNode};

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
    pub path: Vec<u8>,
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
}

impl Layout {
    pub fn build(tree: &mut Tree, arch: Arch, view: &View) -> Result<Self, ViewError> {
        let mut layout = Self { host: Rc::default(), sysroot: None, current_dir: "/".into(), mounts: Vec::new() };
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
            .open(&path, true)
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
                && let Ok(node) = self.open(&path, true)
            {
                graft(tree, &path, node, Volume::Memory, Stacking::Replace);
            }
            supply(tree, name, Body::Link(bytes(&path).into()), 0o777);
        }
    }

    fn open(&self, path: &Path, is_stable: bool) -> io::Result<Rc<HostNode>> {
        self.host.root(path, is_stable).map_err(|error| match error {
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
        let node = self.open(&mount.host, false).map_err(unusable("a mount", &mount.host))?;
        let refuse = |reason| ViewError::BadMountPoint { path: mount.guest.clone(), reason };
        if mount.guest == Path::new("/") {
            return Err(refuse("the root is the sysroot's place (see --sysroot)"));
        }
        let index = u16::try_from(self.mounts.len()).map_err(|_| refuse("there are too many mounts"))?;
        let volume = if mount.writable { Volume::Host(index) } else { Volume::Memory };
        self.mounts.push(mount.clone());
        graft(tree, &mount.guest, node, volume, Stacking::Replace)
            .map(drop)
            .ok_or_else(|| refuse("/proc and /sys are trapbox's own"))
    }

    /// Shows a folder at its own path, unless it is to be seen there already.
    fn show_own_path(&self, tree: &mut Tree, folder: &Path) -> io::Result<()> {
        let node = self.open(folder, false)?;
        let shown = find(tree, folder).and_then(|id| tree.directory(id).ok());
        if !shown.is_some_and(|shown| shown.layers.iter().any(|layer| layer.identity() == node.identity())) {
            let is_system =
                SYSTEM_FOLDERS.iter().any(|system| folder == Path::new(system)) || folder.starts_with("/dev");
            graft(tree, folder, node, Volume::Memory, if is_system { Stacking::Behind } else { Stacking::Merge });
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
            return Ok(FoundProgram { path: bytes(&path).into(), name: bytes(&path).into() });
        }
        let found = |path: &Path| Ok(FoundProgram { path: bytes(path).into(), name: bytes(given).into() });
        if given.is_absolute() && is_file(tree, given) && (real.is_err() || is_from_sysroot(tree, given)) {
            return found(given);
        }
        let real = real.map_err(missing)?;
        if real.is_dir() {
            return Err(missing(io::ErrorKind::IsADirectory.into()));
        }
        self.open(&real, false).map_err(missing)?;
        let path = in_sysroot(&real);
        let real_folder = real.parent().filter(|_| path.is_none());
        for folder in folder.as_deref().into_iter().chain(real_folder) {
            self.show_own_path(tree, folder).map_err(missing)?;
        }
        tree.finish_mounting();
        found(path.as_ref().unwrap_or(&real))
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
