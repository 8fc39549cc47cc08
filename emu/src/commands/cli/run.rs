//! `trapbox run`.

use std::{num::NonZeroUsize, ops::Range};

use clap::Args;
use trapbox_fast::Census;

use super::{
    debug::DebugOptions,
    output::{OutputOptions, Stream, tell_notes},
    seeds::Hunt,
    terminal,
};
use crate::{
    Builder, Error, Outcome, Sandbox,
    commands::options::{Program, SandboxOptions},
    ground::names,
};

/// The status of a run that would have passed, had its writes to the host not been lost.
const WRITES_DROPPED: u8 = 125;

#[derive(Args)]
pub(super) struct Run {
    #[command(flatten)]
    program: Program,
    /// Try these seeds in parallel, with no input, and show the first run that doesn't exit with 0
    #[arg(long, value_name = "A..B", value_parser = names::range, conflicts_with_all = ["seed", "DebugOptions"])]
    seeds: Option<Range<u64>>,
    /// How many seeds to try at once [default: the number of cores]
    #[arg(short, long, value_name = "N", requires = "seeds")]
    jobs: Option<NonZeroUsize>,
    /// Say how many instructions the fast engine left to the interpreter, and which. For work on trapbox, and no promise
    #[arg(long, hide = true, conflicts_with_all = ["seeds", "engine"])]
    engine_stats: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    debug: DebugOptions,
}

impl Run {
    pub fn execute(self) -> Result<u8, Error> {
        let targets = self.output.check(&self.debug.files())?;
        targets.spare(self.sandbox.host_paths().chain(self.program.possible_inputs()))?;
        let census = self.engine_stats.then(Census::default);
        let settings = Builder { census: census.clone(), ..with_qemus_cpu(self.sandbox.builder()?) };
        if let Some(seeds) = self.seeds {
            let hunt = Hunt { seeds, jobs: self.jobs, program: &self.program, settings, output: &self.output, targets };
            return hunt.execute();
        }
        let mut sandbox = self.program.load(terminal::attend(settings)?.inherit_stdio())?;
        self.debug.run(&mut sandbox, &targets)?;
        if let Some(census) = census {
            Stream::Stderr.print(census.summary(sandbox.instructions()) + "\n")?;
        }
        conclude(sandbox, &self.output)
    }
}

/// Only `run` stands in for qemu-user. A manifest's cases and their snapshots must not depend on who runs them.
fn with_qemus_cpu(settings: Builder) -> Builder {
    const VARIABLE: &str = "QEMU_CPU";
    match std::env::var_os(VARIABLE).filter(|name| !name.is_empty() && settings.cpu.is_none()) {
        Some(name) => Builder { cpu_variable: Some(VARIABLE), ..settings.cpu(name.to_string_lossy()) },
        None => settings,
    }
}

fn conclude(mut sandbox: Sandbox, output: &OutputOptions) -> Result<u8, Error> {
    let dropped = sandbox.write_back()?;
    let outcome = sandbox.outcome();
    // A shell says nothing of SIGPIPE either: the reader has seen enough.
    let is_quiet = match &outcome {
        Outcome::Exit { .. } => true,
        Outcome::Signal { signal, .. } => signal == "SIGPIPE",
        _ => false,
    };
    let fails_by_loss = dropped.is_some() && outcome.exit_status() == 0;
    if is_quiet || !output.shows_notes() {
        if let Some(dropped) = dropped {
            let other_way = if fails_by_loss { ", or to run without them, --discard-writes" } else { "" };
            terminal::complain(&format!("{dropped}{other_way}"));
        }
        tell_notes(&mut sandbox, outcome.exit_status() != 0);
    }
    if output.report.is_some() || !is_quiet {
        output.deliver(&sandbox.report()?, Stream::Stderr)?;
    }
    // The process is about to end, which frees the guest's memory faster than dropping it page by page.
    std::mem::forget(sandbox);
    Ok(if fails_by_loss { WRITES_DROPPED } else { outcome.exit_status() })
}
