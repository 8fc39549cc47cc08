//! The user's home folder, which holds keys and tokens, and so is shown only where it is mounted.

use std::{path::PathBuf, sync::LazyLock};

use nix::unistd::{Uid, User};

use super::Identity;

/// The user database may be on the network, so it is asked once.
static REGISTERED: LazyLock<Option<PathBuf>> = LazyLock::new(|| Some(User::from_uid(Uid::effective()).ok()??.dir));

/// Both `HOME` and the user database's folder count: ssh uses the latter, whatever `HOME` says. They are known by
/// identity, so that no link or bind mount leads around them.
#[derive(Default)]
pub(super) struct Homes {
    folders: Vec<Identity>,
    ancestors: Vec<Identity>,
}

impl Homes {
    pub fn find() -> Self {
        let paths = std::env::var_os("HOME").map(PathBuf::from).into_iter().chain(REGISTERED.clone());
        let mut homes = Self::default();
        for path in paths.filter_map(|path| path.canonicalize().ok()) {
            let mut identities = path.ancestors().map(|folder| rustix::fs::stat(folder).map(|it| Identity::of(&it)));
            homes.folders.extend(identities.next().and_then(Result::ok));
            homes.ancestors.extend(identities.flatten());
        }
        homes
    }

    pub fn includes(&self, folder: Identity) -> bool {
        self.folders.contains(&folder)
    }

    pub fn lie_in(&self, folder: Identity) -> bool {
        self.includes(folder) || self.ancestors.contains(&folder)
    }
}
