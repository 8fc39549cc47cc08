//! Replaces a file so that the old one stays whole until the new one is.

use std::{
    fs::{File, Permissions},
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// Ends the name of every draft.
const SUFFIX: &str = ".trapbox-partial";

/// A file's next contents. Unless it is committed, it leaves nothing behind.
pub(crate) struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    /// `mode` is that of a new file, before the umask. A link at `target` is replaced, not followed.
    pub fn of(target: &Path, mode: u32) -> io::Result<Self> {
        let folder = target.parent().unwrap_or(target);
        let mut builder = tempfile::Builder::new();
        builder.permissions(Permissions::from_mode(mode)).suffix(SUFFIX);
        // A guest may see the draft of a trace, so it has the same name in every run where that can be.
        let name = target.file_name().unwrap_or_default();
        let beside = builder.clone().prefix(name).rand_bytes(0).tempfile_in(folder);
        let file = match beside.or_else(|_| builder.tempfile_in(folder)) {
            Err(error) if is_fixed(&error) && target.is_file() => tempfile::Builder::new().suffix(SUFFIX).tempfile()?,
            made => made?,
        };
        // For `is_abandoned`. A file system without locks must still get its file.
        let _ = file.as_file().try_lock();
        Ok(Self { file, target: target.to_owned() })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn commit(self) -> io::Result<()> {
        match self.file.persist(&self.target) {
            Ok(_) => Ok(()),
            Err(failure) if is_fixed(&failure.error) && self.target.is_file() && !self.target.is_symlink() => {
                copy_over(failure.file.as_file(), &File::options().write(true).open(&self.target)?)
            }
            Err(failure) => Err(failure.error),
        }
    }

    /// Whether this is the draft of a trapbox that was killed.
    pub fn is_abandoned(path: &Path) -> bool {
        path.as_os_str().as_encoded_bytes().ends_with(SUFFIX.as_bytes())
            && path.is_file()
            && File::open(path).is_ok_and(|file| file.try_lock().is_ok())
    }
}

/// Whether the error says that a name can't be replaced: its folder is not ours, or the file is a mount point.
fn is_fixed(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | CrossesDevices)
}

/// What needs new room is written first, so that a full disk shows before an old byte has changed.
fn copy_over(mut new: &File, mut old: &File) -> io::Result<()> {
    let old_length = old.metadata()?.len();
    let new_length = new.metadata()?.len();
    new.seek(SeekFrom::Start(old_length))?;
    old.seek(SeekFrom::Start(old_length))?;
    if let Err(error) = io::copy(&mut new, &mut old) {
        return old.set_len(old_length).and(Err(error));
    }
    new.rewind()?;
    old.rewind()?;
    io::copy(&mut new.take(old_length), &mut old)?;
    old.set_len(new_length)
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    #[test]
    fn a_copy_in_place_gives_the_new_text_whether_it_is_longer_or_shorter() {
        for text in ["new", "a new and longer text"] {
            let old = NamedTempFile::new().unwrap();
            fs::write(&old, "the old text").unwrap();
            let mut new = tempfile::tempfile().unwrap();
            new.write_all(text.as_bytes()).unwrap();
            copy_over(&new, old.as_file()).unwrap();
            assert_eq!(fs::read_to_string(&old).unwrap(), text);
        }
    }

    #[test]
    fn a_draft_in_use_is_not_abandoned() {
        let folder = tempfile::tempdir().unwrap();
        let draft = Draft::of(&folder.path().join("a.snap"), 0o666).unwrap();
        assert!(!Draft::is_abandoned(draft.file.path()));
        draft.file().unlock().unwrap();
        assert!(Draft::is_abandoned(draft.file.path()));
    }
}
