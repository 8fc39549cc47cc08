//! Where a report goes, and in which form.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};

use super::terminal;
use crate::{Error, Report, report::Style};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// For people
    #[default]
    Text,
    /// Complete, and identical for the same files, options and seed
    Json,
    /// Without what a rebuild or another machine changes
    Snapshot,
}

#[derive(Args)]
#[command(next_help_heading = "Report")]
pub(crate) struct OutputOptions {
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Always write a report, and write it to this file
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

/// Where a report goes without `--report`.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// Fails now, not after a long run, where a file's folder isn't there.
pub(super) fn check_folder(path: &Path) -> Result<(), Error> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    folder.map_or(Ok(()), |folder| folder.metadata().map(drop)).map_err(|error| Error::writing(path, &error))
}

impl OutputOptions {
    pub fn check(&self) -> Result<(), Error> {
        self.report.as_deref().map_or(Ok(()), check_folder)
    }

    pub fn deliver(&self, report: &Report, stream: Stream) -> Result<(), Error> {
        self.write(stream, |style| match self.format {
            Format::Text => report.styled_text(style),
            Format::Json => report.json(),
            Format::Snapshot => report.snapshot(),
        })
    }

    /// For anything else that a command reports.
    pub fn write(&self, stream: Stream, render: impl FnOnce(Style) -> String) -> Result<(), Error> {
        let write_all =
            |mut out: Box<dyn Write>, text: String| out.write_all(text.as_bytes()).and_then(|()| out.flush());
        let (name, result) = match (&self.report, stream) {
            (Some(path), _) => {
                (path.as_path(), File::create(path).and_then(|file| write_all(Box::new(file), render(Style::Plain))))
            }
            (None, Stream::Stdout) => (
                "standard output".as_ref(),
                write_all(Box::new(io::stdout()), render(terminal::style_for(&io::stdout()))),
            ),
            (None, Stream::Stderr) => (
                "standard error".as_ref(),
                write_all(Box::new(io::stderr()), render(terminal::style_for(&io::stderr()))),
            ),
        };
        result.map_err(|error| Error::writing(name, &error))
    }
}
