//! `trapbox completions` and `trapbox man`, both made from the definitions of the options.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output::Stream};
use crate::Error;

pub(super) fn completions(shell: Shell) -> Result<u8, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "trapbox", &mut script);
    Stream::Stdout.print(script).map(|()| 0)
}

pub(super) fn man_pages(folder: &Path) -> Result<u8, Error> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map(|()| 0).map_err(|error| Error::writing(folder, &error))
}
