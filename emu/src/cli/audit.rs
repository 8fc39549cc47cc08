//! `trapbox audit-stacks`, the measurement behind `bench/stacks`. It is hidden, and no promise.

use std::ffi::OsString;

use clap::Args;

use super::{options::SandboxOptions, terminal};
use crate::{Error, report::json, stack::audit};

#[derive(Args)]
pub(super) struct AuditStacks {
    /// How many times to stop
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..1 << 24))]
    points: u64,
    #[arg(value_names = ["PROGRAM", "ARGS"], required = true, trailing_var_arg = true, num_args = 1..)]
    command: Vec<OsString>,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

impl AuditStacks {
    pub fn execute(mut self) -> Result<u8, Error> {
        let program = self.command.remove(0);
        let sandbox = terminal::attend(self.sandbox.builder()?)?.args(self.command).program(program)?;
        let text = json(&audit(sandbox, self.points)?);
        std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).map_err(Error::host)?;
        Ok(0)
    }
}
