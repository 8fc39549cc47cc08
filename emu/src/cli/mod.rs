//! The command line. Not a part of the library's API.

mod call;
mod cpus;
mod debug;
mod explain;
mod manual;
mod options;
mod output;
mod qemu;
mod run;
mod scan;
mod seeds;
mod terminal;
mod test;

use std::process::ExitCode;

pub(crate) use call::CallInputs;
use clap::{Parser, Subcommand};
pub(crate) use options::SandboxOptions;
pub(crate) use run::Program;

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
    /// List the CPU profiles and their extensions
    Cpus(cpus::Cpus),
    /// Print a script that makes a shell complete trapbox's commands
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
    /// Report on a core file that was made elsewhere
    Explain(Box<explain::Explain>),
}

/// The status of a wrong command line. Statuses below it may be the guest's.
const USAGE: u8 = 125;

/// The whole of the `trapbox` command.
pub fn main() -> ExitCode {
    let arguments = qemu::translate(std::env::args_os().collect());
    let command = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli.command,
        Err(message) => {
            // clap quotes what it refuses as it is, and a shell's `*` may have put any file's name there.
            let shown = arguments.iter().map(|argument| printable(&argument.to_string_lossy()).into_owned());
            let message = Cli::try_parse_from(shown).err().unwrap_or(message);
            let _ = message.print();
            return ExitCode::from(if message.use_stderr() { USAGE } else { 0 });
        }
    };
    let status: Result<u8, Error> = match command {
        Command::Explain(explain) => explain.execute(),
        Command::Run(run) => run.execute(),
        Command::Call(call) => call.execute(),
        Command::Test(test) => test.execute(),
        Command::Scan(scan) => scan.execute(),
        Command::Cpus(cpus) => cpus.execute(),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::man_pages(&folder),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        terminal::complain(&error.to_string());
        error.exit_status()
    }))
}
