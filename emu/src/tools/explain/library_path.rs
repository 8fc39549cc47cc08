//! The folders in which the user says that a core's libraries are.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::Error;

pub(super) struct LibraryPath {
    /// Each folder, with the names in it in order.
    folders: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl LibraryPath {
    pub fn read(folders: &[PathBuf]) -> Result<Self, Error> {
        let list = |folder: &Path| {
            let folder = folder.canonicalize()?;
            let names = fs::read_dir(&folder)?.map(|entry| Ok(entry?.file_name().into()));
            let mut names = names.collect::<std::io::Result<Vec<PathBuf>>>()?;
            names.sort();
            Ok((folder, names))
        };
        let folders = folders.iter().map(|folder| list(folder).map_err(|error| Error::reading(folder, &error)));
        Ok(Self { folders: folders.collect::<Result<_, _>>()? })
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(|(folder, _)| folder.as_path())
    }

    /// The files that may be the library of this name, those with the very name first. A core may have
    /// `libz.so.1.3.1` where a folder has `libz.so.1`, or the reverse.
    pub fn candidates(&self, name: &[u8]) -> impl Iterator<Item = PathBuf> {
        let files = self.folders.iter().flat_map(|(folder, names)| names.iter().map(move |found| (folder, found)));
        let mut files: Vec<_> =
            files.filter(|(_, found)| unversioned(found.as_os_str().as_bytes()) == unversioned(name)).collect();
        files.sort_by_key(|(_, found)| found.as_os_str().as_bytes() != name);
        files.into_iter().map(|(folder, found)| folder.join(found))
    }
}

/// `libz.so` for `libz.so.1.3.1`.
fn unversioned(name: &[u8]) -> &[u8] {
    let version = name.iter().rev().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    Some(&name[..name.len() - version]).filter(|stem| stem.ends_with(b".so")).unwrap_or(name)
}
