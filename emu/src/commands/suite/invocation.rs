//! A case's command line: checked, run, and quoted for a shell.

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, error::ContextKind};

use super::Case;
use crate::{
    Error, Report, Sandbox,
    commands::options::{CallInputs, Program, SandboxOptions},
    report::printable,
    tools::call::Caller,
};

/// The parts of `trapbox run` and `trapbox call` that say what is run, and not how it is watched.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_subcommand = true, disable_help_flag = true)]
enum Invocation {
    Run {
        #[command(flatten)]
        program: Program,
        #[command(flatten)]
        sandbox: SandboxOptions,
    },
    Call {
        #[command(flatten)]
        inputs: CallInputs,
        #[command(flatten)]
        sandbox: SandboxOptions,
    },
}

pub(super) struct Grammar(clap::Command);

impl Grammar {
    pub fn new() -> Self {
        Self(Invocation::command())
    }

    pub fn options(&self, subcommand: &str) -> impl Iterator<Item = &str> {
        self.0
            .find_subcommand(subcommand)
            .into_iter()
            .flat_map(clap::Command::get_arguments)
            .filter_map(clap::Arg::get_long)
    }

    /// On an error, the option at fault and what is wrong with it.
    pub fn check(&mut self, command: &[String]) -> Result<(), (String, String)> {
        self.0.try_get_matches_from_mut(command).map(drop).map_err(|error| {
            let option = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let option = option.trim_start_matches('-').split([' ', '=']).next().unwrap_or_default().to_owned();
            let text = error.to_string();
            let general = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").to_owned();
            let message = std::error::Error::source(&error).map_or(general, |cause| format!("`{option}`: {cause}"));
            (option, message)
        })
    }
}

impl Case {
    /// Relative paths start from `folder`.
    pub(super) fn run(&self, folder: &Path) -> Result<(Report, Sandbox), Error> {
        let builder =
            |options: SandboxOptions| Ok::<_, Error>(options.builder()?.current_dir(folder).stdin(self.stdin.as_str()));
        match Invocation::try_parse_from(&self.command).map_err(Error::invalid)? {
            Invocation::Run { program, sandbox } => {
                let mut sandbox = program.load(builder(sandbox)?)?;
                match self.arch.filter(|arch| *arch != sandbox.machine_arch()) {
                    Some(arch) => Err(Error::invalid(format!(
                        "the program is for {}, and the case for {arch}",
                        sandbox.machine_arch()
                    ))),
                    None => Ok((sandbox.run()?, sandbox)),
                }
            }
            Invocation::Call { inputs, sandbox } => {
                let mut sandbox = inputs.request().start(builder(sandbox)?)?;
                Ok((Caller::new(&mut sandbox).run_and_finish()?, sandbox))
            }
        }
    }

    pub(super) fn writes_to_host(&self) -> bool {
        // Parsing every case of a large suite twice would show in its time.
        self.command.iter().any(|word| word.ends_with(":rw"))
            && Invocation::try_parse_from(&self.command).is_ok_and(
                |(Invocation::Run { sandbox, .. } | Invocation::Call { sandbox, .. })| sandbox.writes_to_host(),
            )
    }

    /// The files and folders of the host that the case names.
    pub(super) fn host_paths(&self, folder: &Path) -> Vec<PathBuf> {
        let join = |paths: &mut dyn Iterator<Item = &Path>| paths.map(|path| folder.join(path)).collect();
        match Invocation::try_parse_from(&self.command) {
            Ok(Invocation::Run { program, sandbox }) => join(&mut sandbox.host_paths().chain([program.path()])),
            Ok(Invocation::Call { inputs, sandbox }) => join(&mut sandbox.host_paths().chain(inputs.host_paths())),
            Err(_) => Vec::new(),
        }
    }

    /// One shell command that runs this case by itself.
    pub(crate) fn reproduction(&self, folder: &Path) -> String {
        let words: Vec<_> = self.command.iter().map(|word| quote(word)).collect();
        let input = if self.stdin.is_empty() { String::new() } else { format!("printf %s {} | ", quote(&self.stdin)) };
        let command = format!("{input}trapbox {}", words.join(" "));
        if folder == Path::new(".") {
            command
        } else {
            format!("(cd {} && {command})", quote(&folder.to_string_lossy()))
        }
    }
}

/// Control characters need bash's `$'...'`, which keeps the command on one line and the terminal safe.
fn quote(word: &str) -> String {
    let needs_escape = |it: char| it.is_control() || printable(it.encode_utf8(&mut [0; 4])).starts_with("\\u");
    if !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "-_=+.,/:@%".contains(it)) {
        word.to_owned()
    } else if word.contains(needs_escape) {
        let escaped = word.chars().map(|character| match character {
            '\n' | '\t' | '\\' | '\'' => character.escape_default().to_string(),
            _ if needs_escape(character) => format!("\\u{:04x}", u32::from(character)),
            _ => character.to_string(),
        });
        format!("$'{}'", escaped.collect::<String>())
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
