//! Keeps a case with a writable mount from leading the suite's other paths out of it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock},
};

use super::{Case, store::Store};
use crate::{Error, ground::anchor::Anchor};

/// Empty, and free of cost, where no case has a writable mount.
#[derive(Default)]
pub(super) struct Guard {
    anchors: HashMap<PathBuf, Anchor>,
    /// A case that writes to the host runs alone, so that no path changes between its check and its use.
    host: RwLock<()>,
}

impl Guard {
    pub fn new(cases: &[Case], folder: &Path, store: &Store) -> Self {
        if !cases.iter().any(Case::writes_to_host) {
            return Self::default();
        }
        let paths = cases.iter().flat_map(|case| case.host_paths(folder).into_iter().chain([store.path(&case.id())]));
        let anchors = paths.chain([store.folder().to_owned()]).map(|path| (path.clone(), Anchor::new(path)));
        Self { anchors: anchors.collect(), host: RwLock::default() }
    }

    pub fn check(&self, path: &Path) -> Result<(), Error> {
        self.anchors.get(path).map_or(Ok(()), |anchor| anchor.path().map(drop))
    }

    /// Calls `judge` when it is the case's turn, if its inputs are still where they were.
    pub fn admit<T>(&self, case: &Case, folder: &Path, judge: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        if self.anchors.is_empty() {
            return judge();
        }
        let is_alone = case.writes_to_host();
        let _alone = is_alone.then(|| self.host.write().unwrap_or_else(PoisonError::into_inner));
        let _shared = (!is_alone).then(|| self.host.read().unwrap_or_else(PoisonError::into_inner));
        case.host_paths(folder).iter().try_for_each(|path| self.check(path))?;
        judge()
    }
}
