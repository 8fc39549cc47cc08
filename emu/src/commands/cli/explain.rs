//! `trapbox explain`.

use std::path::PathBuf;

use clap::Args;

use super::output::{OutputOptions, Stream};
use crate::{Builder, Error, Sandbox, commands::options::StackOptions, tools::explain::explain};

#[derive(Args)]
pub(super) struct Explain {
    /// A core file that Linux, gdb, qemu-user or trapbox wrote
    core: PathBuf,
    /// The program that crashed, best with its debug information [default: the path in the core]
    #[arg(long, value_name = "PROGRAM")]
    exe: Option<PathBuf>,
    /// A copy of the machine's `/`, for its libraries [default: QEMU_LD_PREFIX, else the installed cross libc]
    #[arg(short = 'L', long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Folders with libraries of the core, searched before the sysroot; several may be joined by `:`
    #[arg(long, value_name = "DIR", value_delimiter = ':')]
    library_path: Vec<PathBuf>,
    /// The machine's CPU profile; `trapbox cpus` lists them
    #[arg(long, value_name = "NAME[,+EXT,-EXT]")]
    cpu: Option<String>,
    #[command(flatten)]
    stacks: StackOptions,
    #[command(flatten)]
    output: OutputOptions,
}

impl Explain {
    pub fn execute(self) -> Result<u8, Error> {
        let Self { core, exe, sysroot, library_path, cpu, stacks, output } = self;
        output.check(&[])?.spare(exe.iter().chain([&core]))?;
        let settings =
            Builder { cpu, sysroot, unwind: stacks.unwind, debug_dirs: stacks.debug_dir, ..Sandbox::builder() };
        output.deliver(&explain(settings, &core, exe.as_deref(), &library_path)?, Stream::Stdout)?;
        Ok(0)
    }
}
