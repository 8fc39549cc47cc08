//! `trapbox run`.

use std::ffi::OsString;

use clap::Args;

use super::{
    options::SandboxOptions,
    output::{OutputOptions, Stream},
    terminal,
};
use crate::{Error, Outcome, Sandbox, runner::Moment};

#[derive(Args)]
pub(super) struct Run {
    /// The program, and its arguments: everything after it is the guest's
    #[arg(value_names = ["PROGRAM", "ARGS"], required = true, trailing_var_arg = true, num_args = 1..)]
    command: Vec<OsString>,
    /// The name that the program is told it has
    #[arg(short = '0', long, value_name = "NAME", allow_hyphen_values = true)]
    argv0: Option<OsString>,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    output: OutputOptions,
}

impl Run {
    pub fn execute(mut self) -> Result<u8, Error> {
        self.output.check()?;
        let program = self.command.remove(0);
        let mut settings = terminal::attend(self.sandbox.builder()?)?.args(self.command).inherit_stdio();
        settings.argv0 = self.argv0;
        let mut sandbox = settings.program(program)?;
        sandbox.advance(Moment::NEVER, &mut [])?;
        conclude(sandbox, &self.output)
    }
}

fn conclude(mut sandbox: Sandbox, output: &OutputOptions) -> Result<u8, Error> {
    sandbox.write_back()?.iter().for_each(|dropped| terminal::complain(dropped));
    let outcome = sandbox.outcome();
    // A shell says nothing of SIGPIPE either: the reader has seen enough.
    let is_quiet = match &outcome {
        Outcome::Exit { .. } => true,
        Outcome::Signal { signal, .. } => signal == "SIGPIPE",
        _ => false,
    };
    if output.report.is_some() || !is_quiet {
        output.deliver(&sandbox.report()?, Stream::Stderr)?;
    }
    // The process is about to end, which frees the guest's memory faster than dropping it page by page.
    std::mem::forget(sandbox);
    Ok(outcome.exit_status())
}
