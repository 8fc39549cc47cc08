//! qemu-user's spellings of options, so that `trapbox run` drops into scripts that were written for it.

use std::ffi::OsString;

use clap::CommandFactory;

use super::Cli;

/// clap would read these as clusters of short options. `-L`, `-E`, `-U`, `-0` and `-g` need no help.
const SPELLINGS: [(&str, &str); 3] = [("-cpu", "--cpu"), ("-seed", "--seed"), ("-strace", "--trace=syscalls")];

/// Rewrites the options of `run`, up to the program: what follows that is the guest's.
pub(super) fn translate(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_qemus = |argument: &OsString| SPELLINGS.iter().any(|(qemus, _)| argument == qemus);
    if arguments.get(1).is_none_or(|command| command != "run") || !arguments.iter().any(is_qemus) {
        return arguments;
    }
    let cli = Cli::command();
    let options = cli.find_subcommand("run").into_iter().flat_map(clap::Command::get_arguments);
    let with_value: Vec<String> = options
        .filter(|option| option.get_action().takes_values())
        .flat_map(|option| {
            [option.get_long().map(|long| format!("--{long}")), option.get_short().map(|short| format!("-{short}"))]
        })
        .flatten()
        .collect();
    let mut rest = arguments.iter_mut().skip(2);
    while let Some(option) =
        rest.next().filter(|argument| argument.as_encoded_bytes().starts_with(b"-") && *argument != "--")
    {
        if let Some((_, ours)) = SPELLINGS.iter().find(|(qemus, _)| option == qemus) {
            *option = ours.into();
        }
        if with_value.iter().any(|name| option == name.as_str()) {
            rest.next();
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_options_before_the_program_are_rewritten() {
        let typed = "trapbox run -0 -cpu -cpu max --inherit-env ./prog -cpu".split(' ').map(Into::into).collect();
        let translated = super::translate(typed).join(" ".as_ref());
        assert_eq!(translated, "trapbox run -0 -cpu --cpu max --inherit-env ./prog -cpu");
    }
}
