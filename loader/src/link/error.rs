use std::fmt;

use trapbox_machine::Arch;

use crate::LoadError;

/// A relocation, as messages name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub relocation: String,
    /// As in `plugin.o:(.text+0x1c) in compute`.
    pub place: String,
    pub symbol: String,
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} against `{}` at {}", self.relocation, self.symbol.escape_debug(), self.place)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("{file}: {error}")]
    Load { file: String, error: LoadError },
    #[error("{file} is damaged: {why}")]
    Malformed { file: String, why: String },
    #[error("{file} {why}")]
    Unusable { file: String, why: &'static str },
    #[error("{file} is for {found}, not for {wanted}")]
    WrongArch { file: String, found: Arch, wanted: Arch },
    #[error("`{}` is defined twice, in {first} and in {second}", symbol.escape_debug())]
    Duplicate { symbol: String, first: String, second: String },
    #[error("{}", describe_undefined(references, *more, *searched_libc))]
    Undefined { references: Vec<Reference>, more: usize, searched_libc: bool },
    #[error("{0} needs the guest's C library and dynamic loader, and there are none: name a sysroot with --sysroot")]
    NoLoader(String),
    #[error(
        "{reference} overflows: the {what} is {}, and the field holds {} to {}{addresses}",
        signed(*value), signed(*min), signed(*max)
    )]
    Overflow { reference: Box<Reference>, what: &'static str, value: i64, min: i64, max: i64, addresses: String },
    #[error("{reference} {why}")]
    Relocation { reference: Box<Reference>, why: String },
    #[error("{0}")]
    Layout(String),
}

impl LinkError {
    pub(super) fn malformed(file: &str, why: impl fmt::Display) -> Self {
        Self::Malformed { file: file.to_owned(), why: why.to_string() }
    }

    pub(super) fn too_large() -> Self {
        Self::Layout(format!("the linked image would take more than {} MiB", super::SIZE_LIMIT >> 20))
    }
}

fn signed(value: i64) -> String {
    format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

fn describe_undefined(references: &[Reference], more: usize, searched_libc: bool) -> String {
    let mut lines: Vec<String> = references
        .iter()
        .map(|at| format!("undefined symbol `{}`: {} at {}", at.symbol.escape_debug(), at.relocation, at.place))
        .collect();
    if more > 0 {
        lines.push(format!("and {more} more"));
    }
    let example = references.first().map_or("NAME", |reference| &reference.symbol).escape_debug();
    lines.push(format!("help: add the file that defines it, or stand in for a function with --stub {example}"));
    if !searched_libc {
        lines.push("help: no C library was found to search; name a sysroot with --sysroot".to_owned());
    }
    lines.join("\n")
}
