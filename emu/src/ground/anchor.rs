//! Host paths that are used after a guest has run. With a writable mount it can put a link in their way.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

use crate::Error;

/// As on Linux.
const MOST_LINKS: u32 = 40;

/// A path, and where it led before any guest ran.
#[derive(Clone)]
pub(crate) struct Anchor {
    path: PathBuf,
    destination: PathBuf,
}

impl Anchor {
    pub fn new(path: PathBuf) -> Self {
        Self { destination: destination(&path), path }
    }

    /// The path, if it still leads there. No guest with a writable mount may run until it has been used.
    pub fn path(&self) -> Result<&Path, Error> {
        let now = destination(&self.path);
        if now == self.destination {
            return Ok(&self.path);
        }
        let (path, now) = (self.path.display(), now.display());
        Err(Error::host(format!("{path} is not used: a link has changed during the run, and now leads it to {now}")))
    }

    /// Where the path led at first, with all links followed.
    pub fn destination(&self) -> &Path {
        &self.destination
    }

    /// Whether the path stands for an open descriptor, as `/dev/stdout` and `/dev/fd/3` do.
    pub fn is_descriptor(&self) -> bool {
        let next_link = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let chain = std::iter::successors(Some(self.path.clone()), next_link).take(MOST_LINKS as usize);
        let mut folders = chain.filter_map(|link| link.parent().map(destination));
        folders.any(|folder| folder.starts_with("/proc") && folder.ends_with("fd"))
    }

    /// Fails now, not after a long run, where a file's folder isn't there.
    pub fn check_folder(&self) -> Result<(), Error> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        folder.map_or(Ok(()), |folder| folder.metadata().map(drop)).map_err(|error| Error::writing(&self.path, &error))
    }
}

/// For clap, which so makes the anchor before anything runs.
impl From<OsString> for Anchor {
    fn from(path: OsString) -> Self {
        Self::new(path.into())
    }
}

/// With all links followed. Unlike `canonicalize`, it goes on where a name or a link's target doesn't exist yet.
fn destination(path: &Path) -> PathBuf {
    let (mut reached, mut links) = (std::env::current_dir().unwrap_or_default(), 0);
    follow(&mut reached, path, &mut links);
    reached
}

fn follow(reached: &mut PathBuf, path: &Path, links: &mut u32) {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            _ => {
                reached.push(part);
                if *links < MOST_LINKS
                    && let Ok(target) = reached.read_link()
                {
                    *links += 1;
                    reached.pop();
                    follow(reached, &target, links);
                }
            }
        }
    }
}
