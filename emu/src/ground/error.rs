//! The failures that are trapbox's own. A guest's failure is a result, and gets a report.

use std::{io, path::Path};

/// trapbox couldn't do its job. The message names the cause and, where there is one, the way out.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file to run or load isn't there.
    NotFound,
    /// The file is there, but can't be loaded.
    NotLoadable,
    /// An option, a name or an address is wrong.
    InvalidInput,
    /// The host refused something, or an engine failed.
    Host,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn host(message: impl ToString) -> Self {
        Self::new(ErrorKind::Host, message)
    }

    /// For a file that trapbox was asked to load.
    pub(crate) fn reading(path: &Path, error: &io::Error) -> Self {
        let kind = if error.kind() == io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::NotLoadable };
        Self::new(kind, format!("can't read {}: {error}", path.display()))
    }

    pub(crate) fn writing(path: &Path, error: &io::Error) -> Self {
        Self::host(format!("can't write {}: {error}", path.display()))
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The status that the `trapbox` command would exit with: 125, 126 or 127.
    pub fn exit_status(&self) -> u8 {
        match self.kind {
            ErrorKind::NotFound => 127,
            ErrorKind::NotLoadable => 126,
            ErrorKind::InvalidInput | ErrorKind::Host => 125,
        }
    }
}

#[doc(hidden)]
impl From<trapbox_machine::EngineError> for Error {
    fn from(error: trapbox_machine::EngineError) -> Self {
        Self::host(format!("the engine failed: {error}"))
    }
}
