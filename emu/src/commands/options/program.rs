//! The program to run.

use std::{ffi::OsString, path::Path};

use clap::Args;

use crate::{Builder, Error, Sandbox};

#[derive(Args)]
pub(crate) struct Program {
    /// The program, and its arguments: everything after it is the guest's
    #[arg(value_names = ["PROGRAM", "ARGS"], required = true, trailing_var_arg = true, num_args = 1..)]
    command: Vec<OsString>,
    /// The name that the program is told it has
    #[arg(short = '0', long, value_name = "NAME", allow_hyphen_values = true)]
    argv0: Option<OsString>,
}

impl Program {
    pub fn path(&self) -> &Path {
        self.command[0].as_ref()
    }

    /// The program, and its arguments: one that names a file is an input, even if the guest never gets to read it.
    pub fn possible_inputs(&self) -> impl Iterator<Item = &Path> {
        self.command.iter().map(Path::new)
    }

    pub fn load(&self, settings: Builder) -> Result<Sandbox, Error> {
        Builder { argv0: self.argv0.clone(), ..settings }.args(&self.command[1..]).program(&self.command[0])
    }
}
