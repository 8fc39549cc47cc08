//! The options that debug a run or a call.

use std::ops::Range;

use clap::{ArgGroup, Args};

use super::{
    output_file::OutputFile,
    overwrite::{CORE_OPTION, Named, Targets},
    terminal,
};
use crate::{
    Error, Sandbox,
    ground::{anchor::Anchor, names},
    runner::{Halt, Moment},
    tools::{
        core_dump, gdb,
        trace::{self, Filter, Place, Sink, Tracing},
    },
};

#[derive(Args)]
#[command(next_help_heading = "Debugging", group(ArgGroup::new("traced").args(["trace", "breaks"]).multiple(true)))]
pub(super) struct DebugOptions {
    /// Wait for gdb on this port of 127.0.0.1; 0 picks a free one
    #[arg(short, long, value_name = "PORT", conflicts_with = "stop_at")]
    gdb: Option<u16>,
    /// Print registers and stack whenever a thread gets here; `jit` is the entry to any generated code
    #[arg(long = "break", value_name = "SYMBOL|ADDRESS|jit")]
    breaks: Vec<Place>,
    /// Stop after this many instructions, and report the state
    #[arg(long, value_name = "N", value_parser = names::count)]
    stop_at: Option<u64>,
    /// Write an ELF core file if the guest crashes or is stopped
    #[arg(long, value_name = "FILE")]
    core: Option<Anchor>,
    /// Show what the guest does
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',')]
    trace: Vec<trace::Kind>,
    /// Trace only from the entry to this function until it returns
    #[arg(long, value_name = "NAME", requires = "trace")]
    trace_function: Vec<String>,
    /// Trace only this module: a file's base name, or `jit`
    #[arg(long, value_name = "NAME", requires = "trace")]
    trace_module: Vec<String>,
    /// Trace only between these instruction counts; either may be left out
    #[arg(long, value_name = "A..B", value_parser = names::open_range, requires = "trace")]
    trace_range: Option<Range<u64>>,
    /// The form of traces and of --break's hits [default: text]
    #[arg(long, value_name = "FORMAT", value_enum, requires = "traced")]
    trace_format: Option<trace::Format>,
    /// Write them to this file, not to standard error
    #[arg(long, value_name = "FILE", requires = "traced")]
    trace_file: Option<Anchor>,
}

impl DebugOptions {
    pub fn files(&self) -> [Named<'_>; 2] {
        [(CORE_OPTION, self.core.as_ref()), ("--trace-file", self.trace_file.as_ref())]
    }

    /// Runs the guest until it ends, its call returns, or it is told to stop.
    pub fn run(self, sandbox: &mut Sandbox, targets: &Targets) -> Result<(), Error> {
        let listener = self.gdb.map(gdb::listen).transpose()?;
        let trace_path = self.trace_file.as_ref().map(Anchor::path).transpose()?;
        let trace_file = self.trace_file.as_ref().map(OutputFile::open_for_long).transpose()?;
        let named_file = trace_path.zip(trace_file.as_ref().map(OutputFile::file));
        let sink = Sink::open(named_file, self.trace_format.unwrap_or_default(), sandbox)?;
        let instructions = self.trace_range.unwrap_or(0..u64::MAX);
        let filter = Filter { functions: self.trace_function, modules: self.trace_module, instructions };
        let tracing = Tracing::start(sandbox, sink, &self.trace, filter, self.breaks);

        let counted_from = sandbox.counted_from();
        let until = self.stop_at.map_or(Moment::NEVER, |count| Moment::after(counted_from.saturating_add(count)));
        let mut result = listener.map_or(Ok(()), |listener| gdb::serve(listener, sandbox, terminal::complain));
        while result.is_ok() && !tracing.has_failed() && !sandbox.has_returned() {
            match sandbox.advance(until, &mut []) {
                Ok(Halt::Paused) => {}
                Ok(Halt::Ended | Halt::Reached) => break,
                Err(error) => result = Err(error),
            }
        }
        let traced = tracing.finish(sandbox).and_then(|remarks| {
            targets.spare_what_was_read(sandbox)?;
            trace_file.map_or(Ok(()), OutputFile::finish).map(|()| remarks)
        });
        let result = result.and(traced).and_then(|remarks| {
            remarks.iter().for_each(|remark| terminal::complain(remark));
            self.core.map_or(Ok(false), |file| core_dump::write(sandbox, file.path()?))
        });
        // Our own failure must not cost the guest what it wrote to its mounts.
        result.map(drop).or_else(|error| sandbox.write_back().and(Err(error)))
    }
}
