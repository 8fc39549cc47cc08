//! `trapbox test`.

use std::{
    num::NonZeroUsize,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use clap::Args;
use serde::Serialize;

use super::{
    output::{Format, OutputOptions, Stream},
    output_file::write_file,
    overwrite::Targets,
    terminal,
};
use crate::{
    Error, Sandbox,
    commands::suite::{self, Case, MANIFEST, Status, Suite, Tally, Verdict},
    ground::{anchor::Anchor, parallel},
    report::{self, Style, printable},
};

#[derive(Args)]
pub(super) struct Test {
    /// A manifest, or a folder with a trapbox.toml [default: .]
    path: Option<PathBuf>,
    /// Run only the cases whose NAME@VARIANT contains this
    filter: Option<String>,
    /// Write the snapshots that are missing or differ
    #[arg(long)]
    update: bool,
    /// Delete the snapshots that no case uses
    #[arg(long)]
    prune: bool,
    /// Name the cases, and run none
    #[arg(long, conflicts_with_all = ["update", "prune", "junit"])]
    list: bool,
    /// Run every Nth case, from the Kth on, to spread a suite over N machines
    #[arg(long, value_name = "K/N", value_parser = partition)]
    partition: Option<(usize, usize)>,
    /// How many cases to run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<Anchor>,
    #[command(flatten)]
    output: OutputOptions,
}

fn partition(text: &str) -> Result<(usize, usize), String> {
    let numbers =
        text.split_once('/').and_then(|(part, parts)| part.trim().parse().ok().zip(parts.trim().parse().ok()));
    numbers
        .filter(|(part, parts)| (1..=*parts).contains(part))
        .ok_or("write it like 2/4, with K from 1 to N".to_owned())
}

/// The JSON form of a whole run.
#[derive(Serialize)]
struct Results {
    schema: u32,
    #[serde(flatten)]
    tally: Tally,
    tests: Vec<Verdict>,
    unused: Vec<String>,
}

impl Test {
    pub fn execute(mut self) -> Result<u8, Error> {
        let targets = self.output.check(&[("--junit", self.junit.as_ref())])?;
        self.take_path_as_filter();
        let suite = Suite::open(self.path.as_deref().unwrap_or(Path::new(".")))?;
        targets.spare(suite.inputs())?;
        let cases = self.select(&suite)?;
        if self.list {
            return self
                .output
                .write(Stream::Stdout, |_| cases.iter().map(|case| case.id() + "\n").collect())
                .map(|()| 0);
        }
        let mut results = self.run(&suite, &cases, &targets)?;
        if self.prune {
            suite.leftovers()?.iter().try_for_each(|path| remove(path))?;
        }
        for path in suite.unused_snapshots()? {
            if self.prune {
                remove(&path)?;
            }
            results.unused.push(path.display().to_string());
        }
        if let Some(path) = &self.junit {
            write_file(path, suite::junit(&results.tests, &results.tally))?;
        }
        let summary = |style| self.summary(&results, style);
        if self.output.report.is_some() {
            Stream::Stdout.print(summary(Stream::Stdout.style()))?;
        }
        self.output.write(Stream::Stdout, |style| match self.output.format {
            Format::Json => report::json(&results),
            _ if self.output.report.is_none() => summary(style),
            _ => results.tests.iter().map(|verdict| describe(verdict, style)).chain([summary(style)]).collect(),
        })?;
        Ok(u8::from(results.tally.failed > 0))
    }

    /// `trapbox test NAME` means what it does to other test runners.
    fn take_path_as_filter(&mut self) {
        let is_filter = |path: &mut PathBuf| {
            let looks_like_path =
                path.components().count() > 1 || path.extension().is_some_and(|ending| ending == "toml");
            !looks_like_path && !path.join(MANIFEST).exists() && Path::new(MANIFEST).exists()
        };
        if self.filter.is_none() {
            self.filter = self.path.take_if(is_filter).map(|path| path.to_string_lossy().into_owned());
        }
    }

    fn select<'a>(&self, suite: &'a Suite) -> Result<Vec<&'a Case>, Error> {
        let filter = self.filter.as_deref().unwrap_or_default();
        let matching: Vec<_> = suite.cases.iter().filter(|case| case.id().contains(filter)).collect();
        // A run of nothing would pass, and hide the typo.
        if suite.cases.is_empty() {
            return Err(Error::invalid("the manifest has no `[[test]]`"));
        } else if matching.is_empty() {
            return Err(Error::invalid(format!(
                "no case's name contains {filter:?}; `trapbox test --list` names them"
            )));
        }
        let (part, parts) = self.partition.unwrap_or((1, 1));
        Ok(matching.into_iter().skip(part - 1).step_by(parts).collect())
    }

    fn run(&self, suite: &Suite, cases: &[&Case], targets: &Targets) -> Result<Results, Error> {
        let mut results = Results { schema: 1, tally: Tally::default(), tests: Vec::new(), unused: Vec::new() };
        let is_streamed = self.output.format != Format::Json || self.output.report.is_some();
        let is_kept = self.output.format == Format::Json || self.output.report.is_some() || self.junit.is_some();
        let (bar, style) = (terminal::counter("testing", cases.len() as u64), Stream::Stdout.style());
        let refusal = OnceLock::new();
        let after_run = |sandbox: &Sandbox| {
            if let Err(error) = targets.spare_what_was_read(sandbox) {
                refusal.get_or_init(|| error);
            }
        };
        let judge = |index: u64| suite.judge(cases[index as usize], self.update, &after_run);
        let stopped = parallel::in_order(cases.len() as u64, self.jobs, judge, |_, verdict| {
            bar.inc(1);
            results.tally.add(verdict.status);
            let is_news = is_streamed && verdict.status != Status::Passed;
            let printed =
                if is_news { bar.suspend(|| Stream::Stdout.print(describe(&verdict, style))) } else { Ok(()) };
            results.tests.extend(is_kept.then_some(verdict));
            printed.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        bar.finish_and_clear();
        stopped.map_err(Error::host)?.or(refusal.into_inner()).map_or(Ok(results), Err)
    }

    fn summary(&self, results: &Results, style: Style) -> String {
        let Tally { passed, updated, failed, errors } = results.tally;
        let fate = if self.prune { "deleted" } else { "unused (--prune deletes it)" };
        let mut text: String = results.unused.iter().map(|path| format!("{fate}: {}\n", printable(path))).collect();
        if failed > errors {
            text += &format!(
                "{} where the new results are right, accept them with --update\n",
                style.paint(Style::HELP, "help:")
            );
        }
        let written = if updated > 0 { format!(", {updated} written") } else { String::new() };
        text + &style.paint(
            if failed > 0 { Style::ERROR } else { Style::GOOD },
            &format!("{passed} passed, {failed} failed{written}"),
        ) + "\n"
    }
}

/// Another partition of the suite may have pruned it first.
fn remove(path: &Path) -> Result<(), Error> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::writing(path, &error)),
        _ => Ok(()),
    }
}

fn describe(verdict: &Verdict, style: Style) -> String {
    let id = format!("{}@{}", verdict.name, verdict.variant);
    match verdict.status {
        Status::Passed => return String::new(),
        Status::Updated => return format!("wrote {id}: {}\n", verdict.outcome.as_deref().unwrap_or_default()),
        _ => {}
    }
    let mut text = format!("{} {id}: {}\n", style.paint(Style::ERROR, "FAIL"), verdict.status.meaning());
    for line in verdict.explanation().lines().map(printable) {
        let colour = [("-", Style::REMOVED), ("+", Style::ADDED), ("@@", Style::FAINT)]
            .into_iter()
            .find(|(start, _)| line.starts_with(start));
        text += &format!("  {}\n", colour.map_or_else(|| line.to_string(), |(_, code)| style.paint(code, &line)));
    }
    text + "\n"
}
