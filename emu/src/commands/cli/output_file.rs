//! Writes the file that an option names, be it a regular file, a device, a pipe or one of our own descriptors.

use std::{
    fs::{File, Metadata},
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::{FileTypeExt, MetadataExt},
    },
};

use crate::{
    Error,
    ground::{anchor::Anchor, draft::Draft},
};

/// Open for writing. An older file of that name is whole until [`Self::finish`].
pub(super) struct OutputFile<'a> {
    anchor: &'a Anchor,
    place: Place,
}

enum Place {
    /// A stream, which only ever grows.
    Stream(File),
    /// A file that was empty. Whoever made it may hold it open, as with Python's `NamedTemporaryFile`.
    Empty(File),
    Draft(Draft),
}

impl<'a> OutputFile<'a> {
    pub fn open(anchor: &'a Anchor) -> Result<Self, Error> {
        let path = anchor.path()?;
        let open = || {
            let old = match path.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Draft::of(anchor.destination(), 0o666).map(Place::Draft);
                }
                found => found?,
            };
            if let Some(stream) = standard_output_to(&old) {
                return Ok(Place::Stream(stream));
            }
            // This also refuses a file that is read-only, which a rename would replace.
            let file = File::options().append(true).open(path)?;
            if !old.is_file() || anchor.is_descriptor() {
                return Ok(Place::Stream(file));
            } else if old.len() == 0 {
                return Ok(Place::Empty(file));
            }
            let draft = Draft::of(anchor.destination(), 0o600)?;
            // Some file systems have no permissions to set.
            let _ = draft.file().set_permissions(old.permissions());
            Ok(Place::Draft(draft))
        };
        Ok(Self { anchor, place: open().map_err(|error| Error::writing(path, &error))? })
    }

    /// For what is written all through a run. Where there is no old file to keep, it grows under its own name.
    pub fn open_for_long(anchor: &'a Anchor) -> Result<Self, Error> {
        let path = anchor.path()?;
        if !path.exists() {
            File::options().append(true).create(true).open(path).map_err(|error| Error::writing(path, &error))?;
        }
        Self::open(anchor)
    }

    pub fn file(&self) -> &File {
        match &self.place {
            Place::Stream(file) | Place::Empty(file) => file,
            Place::Draft(draft) => draft.file(),
        }
    }

    pub fn finish(self) -> Result<(), Error> {
        let Place::Draft(draft) = self.place else { return Ok(()) };
        let path = self.anchor.path()?;
        // NFS tells of a full disk only when the data goes out.
        let synced = if path.exists() { draft.file().sync_data() } else { Ok(()) };
        synced.and_then(|()| draft.commit()).map_err(|error| Error::writing(path, &error))
    }
}

pub(super) fn write_file(anchor: &Anchor, text: String) -> Result<(), Error> {
    let output = OutputFile::open(anchor)?;
    if let Err(error) = output.file().write_all(text.as_bytes()) {
        if let Place::Empty(file) = &output.place {
            let _ = file.set_len(0);
        }
        return Err(Error::writing(anchor.path()?, &error));
    }
    output.finish()
}

/// Our standard output or error, where that is this file. Opened again, a regular file would have a position of its
/// own, and a socket can't be.
pub(super) fn standard_output_to(file: &Metadata) -> Option<File> {
    if !file.is_file() && !file.file_type().is_socket() {
        return None;
    }
    duplicate_if_same(io::stdout().as_fd(), file).or_else(|| duplicate_if_same(io::stderr().as_fd(), file))
}

pub(super) fn duplicate_if_same(descriptor: BorrowedFd<'_>, file: &Metadata) -> Option<File> {
    let duplicate = File::from(descriptor.try_clone_to_owned().ok()?);
    is_same_file(&duplicate.metadata().ok()?, file).then_some(duplicate)
}

pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}
