//! The command line. Not a part of the library's API.

mod call;
mod cpus;
mod debug;
mod explain;
mod manual;
mod output;
mod output_file;
mod overwrite;
mod qemu;
mod run;
mod scan;
mod seeds;
mod terminal;
mod test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use output::Stream;

use crate::{Error, report::printable};

/// Runs riscv64, aarch64, arm and x86_64 code deterministically, and explains why it trapped.
#[derive(Parser)]
#[command(name = "trapbox", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a Linux program
    Run(Box<run::Run>),
    /// Call a thunk, or a function in objects, archives, libraries or an executable
    Call(Box<call::Call>),
    /// Run the tests in trapbox.toml against their snapshots
    Test(test::Test),
    /// List, without running, the instructions in files that a CPU lacks
    Scan(scan::Scan),
    /// Report on a core file that was made elsewhere
    Explain(Box<explain::Explain>),
    /// List the CPU profiles and their extensions
    Cpus(cpus::Cpus),
    /// Print a script that makes a shell complete trapbox's commands
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder. For `make dist`, and no promise
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
}

/// The status of a wrong command line. Statuses below it may be the guest's.
const USAGE: u8 = 125;

/// The whole of the `trapbox` command.
pub fn main() -> ExitCode {
    let _watch = trapbox_process::MemoryWatch::start();
    // Caught, this signal leaves a write past `ulimit -f` to fail as one to a full disk does.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    let arguments = qemu::translate(std::env::args_os().collect());
    let status = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli.command.execute(),
        Err(help) if !help.use_stderr() => Stream::Stdout.blame(help.print()).map(|()| 0),
        Err(mistake) => {
            // clap quotes what it refuses as it is, and a shell's `*` may have put any file's name there.
            let shown = arguments.iter().map(|argument| printable(&argument.to_string_lossy()).into_owned());
            Stream::Stderr.blame(Cli::try_parse_from(shown).err().unwrap_or(mistake).print()).map(|()| USAGE)
        }
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        terminal::complain(&error.to_string());
        error.exit_status()
    }))
}

impl Command {
    /// Returns the exit status.
    fn execute(self) -> Result<u8, Error> {
        match self {
            Self::Explain(explain) => explain.execute(),
            Self::Run(run) => run.execute(),
            Self::Call(call) => call.execute(),
            Self::Test(test) => test.execute(),
            Self::Scan(scan) => scan.execute(),
            Self::Cpus(cpus) => cpus.execute(),
            Self::Completions { shell } => manual::completions(shell),
            Self::Man { folder } => manual::man_pages(&folder),
        }
    }
}
