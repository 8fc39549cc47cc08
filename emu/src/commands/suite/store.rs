//! The snapshot files, in insta's format: a YAML header between two `---` lines, and then the text.

use std::{
    collections::HashSet,
    fs, io,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use crate::{Error, ground::draft::Draft};

/// More than the most output takes, with every byte escaped.
const LARGEST_FILE: u64 = 256 << 20;
const LARGEST_HEADER: u64 = 16 << 10;
/// The text of every version starts so.
const SIGNATURE: &str = "trapbox snapshot ";

pub(super) struct Store {
    folder: PathBuf,
    /// The header's field that tells this manifest's snapshots from others in the same folder.
    source_line: String,
}

impl Store {
    pub fn beside(manifest: &Path) -> Self {
        let name = manifest.file_name().unwrap_or_default().to_string_lossy();
        let source = if name.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it)) {
            name.to_string()
        } else {
            yaml(&name)
        };
        Self { folder: manifest.with_file_name("snapshots"), source_line: format!("source: {source}") }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.snap"))
    }

    /// The text, as git or an editor may have saved it: CRLF, a BOM and blanks at line ends don't count.
    pub fn read(&self, id: &str) -> Result<Option<String>, Error> {
        let path = self.path(id);
        match super::read_regular(&path, LARGEST_FILE) {
            Ok(bytes) => Ok(Some(split(&String::from_utf8_lossy(&bytes)).1)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::reading(&path, &error)),
        }
    }

    /// The old file stays whole until the new one is.
    pub fn write(&self, id: &str, text: &str) -> Result<(), Error> {
        let path = self.path(id);
        let write = || {
            fs::create_dir_all(&self.folder)?;
            let draft = Draft::of(&path, 0o666)?;
            // `source` must not come first: see `is_exposed_to_insta`.
            let file = format!("---\nexpression: {}\n{}\n---\n{text}", yaml(id), self.source_line);
            draft.file().write_all(file.as_bytes())?;
            draft.commit()
        };
        write().map_err(|error| Error::writing(&path, &error))
    }

    /// Whether `cargo insta test --unreferenced=delete` would delete the file. It takes for its own whatever lies in a
    /// Cargo package and starts with `source` (`is_likely_insta_snapshot` in cargo-insta's `cli.rs`).
    pub fn is_exposed_to_insta(&self, id: &str) -> bool {
        let is_in_package = |folder: PathBuf| folder.ancestors().any(|above| above.join("Cargo.toml").exists());
        start_of(&self.path(id)).is_some_and(|start| start.lines().nth(1) == Some(&self.source_line))
            && self.folder.canonicalize().is_ok_and(is_in_package)
    }

    /// In order. Other tools and other manifests may keep their snapshots in the same folder.
    pub fn unused(&self, ids: impl Iterator<Item = String>) -> Vec<PathBuf> {
        let used: HashSet<_> = ids.map(|id| self.path(&id)).collect();
        let is_snapshot = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "snap");
        let is_ours = |path: &PathBuf| start_of(path).is_some_and(|start| self.is_ours(&start));
        let candidates = self.files().filter(is_snapshot).filter(|path| !used.contains(path));
        let mut unused: Vec<_> = candidates.filter(is_ours).collect();
        unused.sort();
        unused
    }

    pub fn leftovers(&self) -> Vec<PathBuf> {
        // Release 0.1 named its drafts as any user of the tempfile crate does, so only their contents tell.
        let is_old_draft = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            name.strip_prefix(b".tmp").is_some_and(|random| random.len() == 6)
                && start_of(path).is_some_and(|start| start.is_empty() || split(&start).0.contains(&self.source_line))
        };
        self.files().filter(|path| Draft::is_abandoned(path) || is_old_draft(path)).collect()
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    fn is_ours(&self, file: &str) -> bool {
        let (header, text) = split(file);
        header.contains(&self.source_line) && text.starts_with(SIGNATURE)
    }
}

/// Enough of a regular file to hold a header and a line of text.
fn start_of(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    let (file, _) = trapbox_loader::open_regular(path).ok()?;
    file.take(LARGEST_HEADER).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

/// A JSON string is a YAML one.
fn yaml(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The header's lines, and the text.
fn split(file: &str) -> (Vec<String>, String) {
    let mut lines = file.trim_start_matches('\u{feff}').trim().lines().map(str::trim_end).peekable();
    let header = match lines.next_if_eq(&"---") {
        Some(_) => lines.by_ref().take_while(|line| *line != "---").map(str::to_owned).collect(),
        None => Vec::new(),
    };
    (header, lines.flat_map(|line| [line, "\n"]).collect())
}
