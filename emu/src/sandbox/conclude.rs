//! From the state that a guest is in to its report.

use super::Sandbox;
use crate::{
    Error, Outcome, Report,
    investigation::postmortem::{Postmortem, outcome},
    report::guest_text,
};

impl Sandbox {
    /// The report on the guest as it is now. Where it has not ended, the outcome is `Stopped`.
    ///
    /// After a fault this runs the guest again, silently, to find out who is to blame.
    pub fn report(&mut self) -> Result<Report, Error> {
        let mut report = self.inspect();
        if self.state.guest.end.is_some() {
            report.notes.extend(self.write_back()?);
        }
        Ok(report)
    }

    /// The report, with no effect on the host.
    pub(crate) fn inspect(&mut self) -> Report {
        // The report on a call that has returned costs no replay and no stack.
        if let Some(result) = self.result().filter(|_| self.state.guest.end.is_none()) {
            return self.plain_report(result.clone());
        }
        let progress = self.settings.progress.clone();
        let progress = |done, total| progress.iter().for_each(|tell| tell(done, total));
        let (guest, history) = (&self.state.guest, &self.state.history);
        let mut report = self.plain_report(outcome(guest));
        let mut postmortem = Postmortem { runner: &mut self.runner, history, progress: &progress, may_replay: true };
        postmortem.examine(guest, &mut report);
        postmortem.add_children(guest, &mut report);
        report
    }

    /// A line on each child that crashed. It costs no replay, since a passing run may crash children on purpose.
    pub(crate) fn crashed_children(&mut self) -> Vec<String> {
        let (guest, history) = (&self.state.guest, &self.state.history);
        let mut report = Report::new(&self.runner.cpu, self.settings.seed, 0, outcome(guest));
        let mut postmortem = Postmortem { runner: &mut self.runner, history, progress: &|_, _| {}, may_replay: false };
        postmortem.add_children(guest, &mut report);
        report.notes
    }

    /// Brings writable mounts up to date. Returns a line on the changes that stay in memory, if any are wanted.
    pub(crate) fn write_back(&mut self) -> Result<Option<String>, Error> {
        let dropped = self.state.guest.kernel.finish()?;
        Ok((!dropped.is_empty() && !self.settings.discards_writes).then(|| dropped.to_string()))
    }

    /// A report with nothing on any thread.
    pub(crate) fn plain_report(&self, outcome: Outcome) -> Report {
        let kernel = &self.state.guest.kernel;
        let instructions = kernel.instructions().saturating_sub(self.state.counted_from);
        let mut report = Report::new(&self.runner.cpu, self.settings.seed, instructions, outcome);
        report.notes = kernel.notes().to_vec();
        report.notes.extend(self.caveats());
        let driver = self.state.driver.as_deref();
        let [out_from, error_from] = driver.map_or([0; 2], |driver| driver.output_from());
        report.stdout = guest_text(&kernel.captured_since(1, out_from));
        report.stderr = guest_text(&kernel.captured_since(2, error_from));
        if let Some(driver) = driver {
            driver.describe(self, &mut report);
        }
        report
    }

    /// Why a pass proves less than it seems to: a check found nothing to check, or the machine falls short.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let of_checks = self.instruments.iter().flat_map(|each| each.notes());
        self.note_on_hidden_extensions().into_iter().chain(of_checks).collect()
    }

    fn note_on_hidden_extensions(&self) -> Option<String> {
        let cpu = &self.runner.cpu;
        let hidden = cpu.not_emulated().collect::<Vec<_>>().join(" ");
        (!hidden.is_empty()).then(|| {
            format!("{} has extensions that are not emulated, and so hidden from the guest: {hidden}", cpu.name())
        })
    }

    /// How the guest has ended, without the cost of a report.
    pub(crate) fn outcome(&self) -> Outcome {
        outcome(&self.state.guest)
    }
}
