//! Where a report goes, and in which form.

use std::io::{self, Write};

use clap::{Args, ValueEnum};

use super::{
    output_file::write_file,
    overwrite::{Named, Targets},
    terminal,
};
use crate::{Error, Report, Sandbox, ground::anchor::Anchor, report::Style};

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
    pub report: Option<Anchor>,
}

/// One of trapbox's own standard streams.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn style(self) -> Style {
        match self {
            Self::Stdout => terminal::style_for(&io::stdout()),
            Self::Stderr => terminal::style_for(&io::stderr()),
        }
    }

    pub fn print(self, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
        let print = |out: &mut dyn Write| out.write_all(bytes.as_ref()).and_then(|()| out.flush());
        self.blame(match self {
            Self::Stdout => print(&mut io::stdout()),
            Self::Stderr => print(&mut io::stderr()),
        })
    }

    /// Names this stream in the error of a write to it.
    pub fn blame(self, written: io::Result<()>) -> Result<(), Error> {
        let name = match self {
            Self::Stdout => "standard output",
            Self::Stderr => "standard error",
        };
        written.map_err(|error| Error::writing(name.as_ref(), &error))
    }
}

/// Passes on, byte for byte, what the guest has written to its captured streams.
pub(super) fn print_captured(sandbox: &Sandbox) -> Result<(), Error> {
    let kernel = &sandbox.guest().kernel;
    Stream::Stdout.print(kernel.captured(1)).and(Stream::Stderr.print(kernel.captured(2)))
}

/// Says on standard error what must not be missed where no report shows it: the notes of a guest that has failed, and
/// the children that crashed or were cut short.
pub(super) fn tell_notes(sandbox: &mut Sandbox, has_failed: bool) {
    let mut notes = if has_failed { sandbox.plain_report(sandbox.outcome()).notes } else { sandbox.caveats() };
    if !has_failed && matches!(sandbox.outcome(), crate::Outcome::Exit { .. }) {
        notes.extend(sandbox.guest().kernel.note_on_survivor());
    }
    notes.iter().chain(&sandbox.crashed_children()).for_each(|note| terminal::complain(note));
}

impl OutputOptions {
    /// Checks `--report` together with the command's other output files.
    pub(super) fn check(&self, others: &[Named<'_>]) -> Result<Targets, Error> {
        Targets::check(others.iter().copied().chain([("--report", self.report.as_ref())]))
    }

    /// Whether a delivered report puts its notes before the user's eyes.
    pub fn shows_notes(&self) -> bool {
        self.report.is_none() && self.format != Format::Snapshot
    }

    pub fn deliver(&self, report: &Report, stream: Stream) -> Result<(), Error> {
        self.write(stream, |style| match self.format {
            Format::Text => report.styled_text(style),
            Format::Json => report.json(),
            Format::Snapshot => report.snapshot(),
        })
    }

    /// For anything else that a command reports. It goes to `stream` unless there is a `--report`.
    pub fn write(&self, stream: Stream, render: impl FnOnce(Style) -> String) -> Result<(), Error> {
        match &self.report {
            Some(path) => write_file(path, render(Style::Plain)),
            None => stream.print(render(stream.style())),
        }
    }
}
