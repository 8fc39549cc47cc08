//! `trapbox call`.

use clap::Args;

use super::{
    debug::DebugOptions,
    output::{OutputOptions, Stream, print_captured, tell_notes},
    terminal,
};
use crate::{
    Error,
    commands::options::{CallInputs, SandboxOptions},
    tools::call::Caller,
};

#[derive(Args)]
pub(super) struct Call {
    #[command(flatten)]
    inputs: CallInputs,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    debug: DebugOptions,
}

impl Call {
    pub fn execute(self) -> Result<u8, Error> {
        let targets = self.output.check(&self.debug.files())?;
        targets.spare(self.sandbox.host_paths().chain(self.inputs.host_paths()))?;
        let mut sandbox = self.inputs.request().start(terminal::attend(self.sandbox.builder()?)?)?;
        self.debug.run(&mut sandbox, &targets)?;
        let report =
            if sandbox.has_returned() { Caller::new(&mut sandbox).run_and_finish()? } else { sandbox.report()? };
        targets.spare_what_was_read(&sandbox)?;
        // With the report in a file, the standard streams are free for what the guest wrote to them.
        let printed = if self.output.report.is_some() { print_captured(&sandbox) } else { Ok(()) };
        if !self.output.shows_notes() {
            tell_notes(&mut sandbox, report.exit_status() != 0);
        }
        self.output.deliver(&report, Stream::Stdout).and(printed)?;
        Ok(report.exit_status())
    }
}
