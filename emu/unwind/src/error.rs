//! The one error of this crate. A walk that can't go on is no error: see [`crate::End`].

/// A file that can't be used, or a name that is no register's. The message says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}
