//! What keeps the kernel from doing its job. Never the guest's fault.

use std::io;

use crate::{ViewError, WriteBackError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program, or its interpreter, isn't there.
    #[error("{message}")]
    NotFound { message: String, help: Option<String> },
    #[error("{message}")]
    CannotLoad { message: String, help: Option<String> },
    #[error(transparent)]
    View(ViewError),
    #[error(transparent)]
    WriteBack(#[from] WriteBackError),
    /// The options don't fit together.
    #[error("{0}")]
    Config(String),
    #[error("can't reserve address space for the guest's memory: {0}")]
    Memory(io::Error),
}

impl Error {
    /// The way out, where one is known.
    pub fn help(&self) -> Option<&str> {
        match self {
            Self::NotFound { help, .. } | Self::CannotLoad { help, .. } => help.as_deref(),
            _ => None,
        }
    }
}

impl From<ViewError> for Error {
    fn from(error: ViewError) -> Self {
        let (message, help) = (error.to_string(), None);
        match error {
            ViewError::NoProgram { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                Self::NotFound { message, help }
            }
            ViewError::NoProgram { .. } => Self::CannotLoad { message, help },
            _ => Self::View(error),
        }
    }
}
