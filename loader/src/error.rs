//! Why a file can't be used.

use std::io;

use trapbox_machine::Arch;

use crate::FileKind;

/// Reads as the end of a sentence that begins with the file's name and a colon.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The file has no bytes at all.
    #[error("the file is empty")]
    Empty,
    /// The file is in another format.
    #[error("not an ELF file{}", .looks_like.map(|what| format!(": it looks like {what}")).unwrap_or_default())]
    NotElf {
        /// The format that its first bytes suggest.
        looks_like: Option<&'static str>,
    },
    /// The headers describe more bytes than there are.
    #[error("the file is truncated: it has {length} bytes, but {what} needs {needed}; copy or build it again")]
    Truncated {
        /// The part that is cut off.
        what: &'static str,
        /// The offset at which that part ends.
        needed: u64,
        /// The size of the file.
        length: u64,
    },
    /// Only little-endian targets are supported.
    #[error("the file is big-endian; only little-endian riscv64, aarch64, arm and x86_64 are supported")]
    BigEndian,
    /// The file is for the architecture that this names.
    #[error("the file is for {0}; only riscv64, aarch64, arm and x86_64 are supported")]
    ForeignMachine(String),
    /// The file is for a supported architecture, but not the one in use.
    #[error("the file is for {found}, not {wanted}")]
    WrongArch {
        /// The file's architecture.
        found: Arch,
        /// The one in use.
        wanted: Arch,
    },
    /// An object file or a core file was given as a program.
    #[error("{}", way_out(*.0))]
    NotAProgram(FileKind),
    /// Another kind of ELF file was given as a core file.
    #[error("the file is {0}, not a core file")]
    NotACore(FileKind),
    /// The file contradicts itself or the specification.
    #[error("the file is damaged: {0}")]
    Malformed(String),
    /// The file is past one of the stated limits.
    #[error("the file is too large: it has {found} {what}, and the limit is {limit}")]
    TooLarge {
        /// The unit of the two numbers.
        what: &'static str,
        /// How many the file has.
        found: u64,
        /// How many are allowed.
        limit: u64,
    },
    /// The host failed to read the file.
    #[error("the file can't be read: {0}")]
    Io(#[from] io::Error),
}

fn way_out(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Core => "this is a core file, not a program: open it with `trapbox explain`",
        _ => "this is an object file, not a program: link it, or call a function in it with `trapbox call`",
    }
}

impl LoadError {
    pub(crate) fn malformed(what: impl ToString) -> Self {
        Self::Malformed(what.to_string())
    }
}
