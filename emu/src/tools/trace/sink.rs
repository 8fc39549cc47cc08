//! Where trace lines go.

use std::{
    cell::RefCell,
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    rc::Rc,
};

use clap::ValueEnum;
use trapbox_linux::ThreadId;

use super::record::{Line, Record};
use crate::{Error, Sandbox, report::json_line, runner::Verdict};

const FILE_BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// For people
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

/// Clones write to the same place.
#[derive(Clone)]
pub(crate) struct Sink {
    output: Rc<RefCell<Output>>,
    format: Format,
    first_thread: ThreadId,
    counted_from: u64,
}

struct Output {
    name: PathBuf,
    writer: Box<dyn Write>,
    /// After the first failure nothing more is written.
    failure: Option<io::Error>,
}

impl Sink {
    /// Standard error gets each line at once, so that it stays in order with the guest's own output.
    pub fn open(file: Option<(&Path, &File)>, format: Format, sandbox: &Sandbox) -> Result<Self, Error> {
        let (name, writer): (_, Box<dyn Write>) = match file {
            Some((path, file)) => {
                let file = file.try_clone().map_err(|error| Error::writing(path, &error))?;
                (path.to_owned(), Box::new(BufWriter::with_capacity(FILE_BUFFER, file)))
            }
            None => ("the trace to standard error".into(), Box::new(io::stderr())),
        };
        Ok(Self {
            output: Rc::new(RefCell::new(Output { name, writer, failure: None })),
            format,
            first_thread: ThreadId(sandbox.guest().kernel.first_pid().0),
            counted_from: sandbox.counted_from(),
        })
    }

    /// The kernel's count of instructions, as the report would give it.
    pub(super) fn count(&self, instructions: u64) -> u64 {
        instructions.saturating_sub(self.counted_from)
    }

    pub(super) fn write(&self, instructions: u64, thread: ThreadId, record: Record<'_>) {
        let line = Line::new(self.count(instructions), thread, record);
        let text = match self.format {
            Format::Json => json_line(&line),
            Format::Text if thread == self.first_thread => format!("{line}\n"),
            Format::Text => format!("[pid {thread}] {line}\n"),
        };
        let output = &mut *self.output.borrow_mut();
        if output.failure.is_none() {
            output.failure = output.writer.write_all(text.as_bytes()).err();
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.output.borrow().failure.is_some()
    }

    /// There is no point in going on with a trace that nobody gets.
    pub(super) fn verdict(&self) -> Verdict {
        Verdict::pause_if(self.has_failed())
    }

    pub(super) fn close(self) -> Result<(), Error> {
        let output = &mut *self.output.borrow_mut();
        let result = output.failure.take().map_or_else(|| output.writer.flush(), Err);
        result.map_err(|error| Error::writing(&output.name, &error))
    }
}
