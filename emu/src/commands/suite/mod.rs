//! Snapshot tests from `trapbox.toml`.

mod case;
mod guard;
mod invocation;
mod junit;
mod manifest;
mod store;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub(crate) use case::Case;
use guard::Guard;
pub(crate) use junit::junit;
use serde::Serialize;
use store::Store;

use crate::{Error, Sandbox};

pub(crate) const MANIFEST: &str = "trapbox.toml";
/// Comparing longer texts line by line can take minutes, and nobody reads the result.
const MOST_DIFF_LINES: usize = 2000;
const LONGEST_DIFF_LINE: usize = 1000;

pub(crate) struct Suite {
    manifest: PathBuf,
    folder: PathBuf,
    store: Store,
    guard: Guard,
    pub cases: Vec<Case>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Passed,
    Updated,
    Missing,
    Changed,
    Error,
}

impl Status {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Passed | Self::Updated)
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Updated => "snapshot written",
            Self::Missing => "no snapshot yet",
            Self::Changed => "the snapshot differs",
            Self::Error => "could not run",
        }
    }
}

/// How one case went.
#[derive(Debug, Serialize)]
pub(crate) struct Verdict {
    pub name: String,
    pub variant: String,
    pub status: Status,
    /// As the snapshot has it; `None` where the case could not run.
    pub outcome: Option<String>,
    /// For a failure: a unified diff, or the error.
    pub details: Option<String>,
    /// For a failure: the shell command that runs the case by itself.
    pub command: Option<String>,
    /// For a failure: the report's notes, which no snapshot holds.
    #[serde(skip)]
    pub notes: Vec<String>,
    #[serde(skip)]
    pub duration: Duration,
}

impl Verdict {
    pub fn explanation(&self) -> String {
        let command = self.command.iter().map(|command| format!("to reproduce: {command}\n"));
        let notes = self.notes.iter().map(|note| format!("note: {note}\n"));
        self.details.iter().map(|details| format!("{}\n", details.trim_end())).chain(notes).chain(command).collect()
    }
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub passed: usize,
    pub updated: usize,
    /// Errors count as failures too.
    pub failed: usize,
    pub errors: usize,
}

impl Tally {
    pub fn add(&mut self, status: Status) {
        self.passed += usize::from(status == Status::Passed);
        self.updated += usize::from(status == Status::Updated);
        self.failed += usize::from(status.is_failure());
        self.errors += usize::from(status == Status::Error);
    }
}

impl Suite {
    /// `path` is a manifest, or a folder with a `trapbox.toml`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() };
        let file = file.strip_prefix(".").unwrap_or(&file);
        let cases = case::expand(&manifest::read(file)?).map_err(|mistake| mistake.in_file(file))?;
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let store = Store::beside(file);
        Ok(Self {
            manifest: file.to_owned(),
            folder: folder.to_owned(),
            guard: Guard::new(&cases, folder, &store),
            store,
            cases,
        })
    }

    pub fn unused_snapshots(&self) -> Result<Vec<PathBuf>, Error> {
        self.guard.check(self.store.folder())?;
        Ok(self.store.unused(self.cases.iter().map(Case::id)))
    }

    /// The temporary files of updates that were killed.
    pub fn leftovers(&self) -> Result<Vec<PathBuf>, Error> {
        self.guard.check(self.store.folder())?;
        Ok(self.store.leftovers())
    }

    /// The manifest, the paths that its cases name, and their snapshots.
    pub fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        let of_case = |case: &Case| case.host_paths(&self.folder).into_iter().chain([self.store.path(&case.id())]);
        self.cases.iter().flat_map(of_case).chain([self.manifest.clone()])
    }

    /// `after_run` is shown the guest once it has ended.
    pub fn judge(&self, case: &Case, update: bool, after_run: &dyn Fn(&Sandbox)) -> Verdict {
        let (started, id) = (Instant::now(), case.id());
        let mut outcome = None;
        let mut notes = Vec::new();
        let compare = || {
            let (report, sandbox) = case.run(&self.folder)?;
            after_run(&sandbox);
            drop(sandbox);
            outcome = Some(report.outcome.to_string());
            notes.clone_from(&report.notes);
            self.guard.check(&self.store.path(&id))?;
            let (old, new) = (self.store.read(&id)?, report.snapshot());
            Ok(match old {
                Some(old) if old == new && update && self.store.is_exposed_to_insta(&id) => {
                    self.store.write(&id, &new).map(|()| (Status::Updated, None))?
                }
                Some(old) if old == new => (Status::Passed, None),
                _ if update => {
                    case.check_is_result(&report.outcome)?;
                    self.store.write(&id, &new).map(|()| (Status::Updated, None))?
                }
                Some(old) => (Status::Changed, Some(diff(&self.store.path(&id), &old, &new))),
                None => (Status::Missing, Some(diff(&self.store.path(&id), "", &new))),
            })
        };
        let compared = self.guard.admit(case, &self.folder, compare);
        let (status, details) = compared.unwrap_or_else(|error: Error| (Status::Error, Some(error.to_string())));
        let command = status.is_failure().then(|| case.reproduction(&self.folder));
        notes.retain(|_| status.is_failure());
        let (name, variant) = (case.name.clone(), case.variant.clone());
        Verdict { name, variant, status, outcome, details, command, notes, duration: started.elapsed() }
    }
}

pub(crate) fn diff(path: &Path, old: &str, new: &str) -> String {
    let same = old.lines().zip(new.lines()).take_while(|(old, new)| old == new).count();
    let is_long = [old, new].iter().any(|text| text.lines().nth(MOST_DIFF_LINES).is_some());
    let skipped = if is_long { same.saturating_sub(3) } else { 0 };
    let part = |text: &str| text.split_inclusive('\n').skip(skipped).take(MOST_DIFF_LINES).collect::<String>();
    let (old, new) = (part(old), part(new));
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(path.display().to_string()).set_modified_filename("this run");
    let remark = if is_long {
        format!("(only {MOST_DIFF_LINES} lines from line {} are compared here)\n", skipped + 1)
    } else {
        String::new()
    };
    options.create_patch(&old, &new).to_string().split_inclusive('\n').map(shortened).chain([remark]).collect()
}

fn shortened(line: &str) -> String {
    match line.split_at(line.floor_char_boundary(LONGEST_DIFF_LINE)) {
        (start, rest) if rest.len() > 1 => format!("{start} (and {} more bytes)\n", rest.len() - 1),
        _ => line.to_owned(),
    }
}

/// A checkout may hold a link to anything, and a FIFO would keep a CI job waiting.
fn read_regular(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    trapbox_loader::open_regular(path)?;
    trapbox_loader::read_whole(path, limit)
}
