//! Runs commands, and trapbox in particular.

use std::{
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, Stdio},
};

use trapbox::{Arch, Fault, Report};

#[derive(Debug, PartialEq, Eq)]
pub struct Finished {
    /// As a shell has it: 128 + the signal, where one ended the command.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.status, 0, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

/// Runs to the end, with no input, and outside the checkout as [`super::command`] does.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    if command.get_current_dir().is_none() {
        command.current_dir(super::cache_folder(""));
    }
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    Finished {
        status: output.status.code().or(output.status.signal().map(|signal| 128 + signal)).unwrap(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// The binary under test.
pub fn trapbox() -> Command {
    let mut command = super::command(env!("CARGO_BIN_EXE_trapbox"));
    command.env_remove("QEMU_LD_PREFIX").env_remove("QEMU_CPU");
    command
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub report: Report,
}

impl Run {
    /// Runs `trapbox SUBCOMMAND ARGUMENTS` in `folder` for its JSON report. Where the guest has two engines it runs
    /// on both, and they must agree in everything.
    #[track_caller]
    pub fn of(subcommand: &str, arguments: &[&str], folder: &Path) -> Self {
        let on_engine = |engine: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut command = trapbox();
            command.args([subcommand, "--engine", engine, "--format", "json", "--report"]).arg(file.path());
            let Finished { status, stdout, stderr } = finish(command.args(arguments).current_dir(folder));
            let report = Report::from_json(&std::fs::read_to_string(file.path()).unwrap());
            let report = report.unwrap_or_else(|error| panic!("{command:?} ended with {status}: {error}\n{stderr}"));
            Self { status, stdout, stderr, report }
        };
        let run = on_engine("auto");
        if matches!(run.report.arch, Arch::Riscv64 | Arch::Aarch64 | Arch::X86_64) {
            assert_eq!(run, on_engine("unicorn"), "the engines differ on {arguments:?}");
        }
        run
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.status, 0, "stdout:\n{}\nstderr:\n{}\n{}", self.stdout, self.stderr, self.report.text());
        self
    }

    #[track_caller]
    pub fn fault(&self) -> &Fault {
        self.report.fault.as_ref().unwrap_or_else(|| panic!("no fault: {}", self.report.text()))
    }

    /// The names on the stack, innermost first; `?` where there is none.
    pub fn functions(&self) -> Vec<&str> {
        self.report.frames.iter().map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
    }
}

/// `trapbox run OPTIONS PROGRAM ARGS` in the program's folder, as [`Run::of`] does it.
#[track_caller]
pub fn run(options: &[&str], program: &Path, args: &[&str]) -> Run {
    Run::of("run", &[options, &[program.to_str().unwrap()], args].concat(), program.parent().unwrap())
}

/// For shell scripts that call `trapbox` by name.
pub fn with_trapbox_on_path(command: &mut Command) -> &mut Command {
    let folder = Path::new(env!("CARGO_BIN_EXE_trapbox")).parent().unwrap();
    command
        .env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()))
        .env_remove("QEMU_LD_PREFIX")
        .env_remove("QEMU_CPU")
}
