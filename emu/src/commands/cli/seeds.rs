//! `trapbox run --seeds`: the hunt for a schedule that fails.

use std::{
    num::NonZeroUsize,
    ops::{ControlFlow, Range},
    sync::atomic::Ordering,
};

use super::{
    output::{OutputOptions, Stream, print_captured, tell_notes},
    overwrite::Targets,
    terminal,
};
use crate::{Builder, Error, Outcome, Sandbox, commands::options::Program, ground::parallel, runner::Moment};

pub(super) struct Hunt<'a> {
    pub seeds: Range<u64>,
    pub jobs: Option<NonZeroUsize>,
    pub program: &'a Program,
    pub settings: Builder,
    pub output: &'a OutputOptions,
    pub targets: Targets,
}

impl Hunt<'_> {
    /// Finds the lowest seed with which the program doesn't exit with 0, and shows that run.
    pub fn execute(self) -> Result<u8, Error> {
        if self.settings.mounts.iter().any(|mount| mount.writable) {
            return Err(Error::invalid("--seeds runs the program many times at once, so it can't have a `:rw` mount"));
        }
        let Some(seed) = self.first_failure()? else {
            // An earlier hunt's report must not be taken for this one's.
            if self.output.report.is_some() {
                self.output.deliver(&self.load(self.seeds.start)?.run()?, Stream::Stderr)?;
            }
            terminal::complain(&format!("no failure with the seeds {} to {}", self.seeds.start, self.seeds.end - 1));
            return Ok(0);
        };
        let mut sandbox = self.program.load(terminal::attend(self.settings.seed(seed))?)?;
        let mut report = sandbox.run()?;
        print_captured(&sandbox)?;
        (report.stdout, report.stderr) = Default::default();
        let has_exited = matches!(report.outcome, Outcome::Exit { .. });
        if has_exited || !self.output.shows_notes() {
            tell_notes(&mut sandbox, true);
        }
        if self.output.report.is_some() || !has_exited {
            self.output.deliver(&report, Stream::Stderr)?;
        }
        terminal::complain(&format!("seed {seed} fails with {}; run it again with --seed {seed}", report.outcome));
        Ok(report.exit_status())
    }

    fn load(&self, seed: u64) -> Result<Sandbox, Error> {
        self.program.load(self.settings.clone().seed(seed))
    }

    fn first_failure(&self) -> Result<Option<u64>, Error> {
        let count = self.seeds.end - self.seeds.start;
        let (bar, abandon) = (terminal::counter("trying seeds", count), &self.settings.interrupt);
        let fails = |index| {
            let mut sandbox = self.load(self.seeds.start + index)?;
            sandbox.advance(Moment::NEVER, &mut [])?;
            self.targets.spare_what_was_read(&sandbox)?;
            Ok(sandbox.outcome().exit_status() != 0)
        };
        let found = parallel::in_order(count, self.jobs, fails, |index, fails: Result<bool, Error>| {
            bar.inc(1);
            if matches!(fails, Ok(false)) {
                return ControlFlow::Continue(());
            }
            abandon.store(true, Ordering::Relaxed);
            ControlFlow::Break(fails.map(|_| self.seeds.start + index))
        });
        bar.finish_and_clear();
        abandon.store(false, Ordering::Relaxed);
        found.map_err(Error::host)?.transpose()
    }
}
