//! The snapshot files, in insta's format: a YAML header between two `---` lines, and then the text.

use std::{
    collections::HashSet,
    fs, io,
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::Error;

/// More than the most output takes, with every byte escaped.
const LARGEST_FILE: u64 = 256 << 20;
const LARGEST_HEADER: u64 = 16 << 10;

pub(super) struct Store {
    folder: PathBuf,
    /// The header's first field, which tells this manifest's snapshots from others in the same folder.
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
            let mut file =
                tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(&self.folder)?;
            file.write_all(format!("---\n{}\nexpression: {}\n---\n{text}", self.source_line, yaml(id)).as_bytes())?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().map_err(|error| Error::writing(&path, &error))
    }

    /// In order. Snapshots whose header names another source, such as a Rust test, are not this manifest's.
    pub fn unused(&self, ids: impl Iterator<Item = String>) -> Vec<PathBuf> {
        let used: HashSet<_> = ids.map(|id| self.path(&id)).collect();
        let is_ours = |path: &PathBuf| {
            let mut start = Vec::new();
            let read = fs::File::open(path).and_then(|file| file.take(LARGEST_HEADER).read_to_end(&mut start));
            let (header, _) = split(&String::from_utf8_lossy(&start));
            read.is_ok() && header.iter().all(|line| !line.starts_with("source:") || *line == self.source_line)
        };
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let snapshots =
            files.filter(|path| path.extension().is_some_and(|ending| ending == "snap") && !used.contains(path));
        let mut unused: Vec<_> = snapshots.filter(|path| path.is_file()).filter(is_ours).collect();
        unused.sort();
        unused
    }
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
