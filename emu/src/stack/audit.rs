//! Measures the unwinder against the record of calls, at seeded stopping points of a whole run.

use std::collections::BTreeMap;

use serde::Serialize;
use trapbox_unwind::{self as unwind, End, Method};

use super::{
    CallRecorder, MOST_FRAMES, Target,
    modules::reported_method,
    walk::{Step, walk},
};
use crate::{
    Error, Sandbox,
    runner::{Halt, Moment, Now},
};

const TABLES: [Method; 4] = [Method::Signal, Method::EhFrame, Method::DebugFrame, Method::Exidx];

#[derive(Default, Serialize)]
pub(crate) struct Audit {
    points: u64,
    /// With unwind tables alone.
    tables: Tally,
    /// With frame pointers and code too, as for a core file.
    unrecorded: Tally,
}

#[derive(Default, Serialize)]
struct Tally {
    /// Stacks that equal the recorded one.
    whole: u64,
    /// Stacks that end early and say so, and stacks with a wrong frame, by the function where that happened.
    short: BTreeMap<String, u64>,
    wrong: BTreeMap<String, u64>,
    /// By method, up to each stack's first wrong frame.
    right_frames: BTreeMap<String, u64>,
    wrong_frames: BTreeMap<String, u64>,
}

/// Runs a guest once to learn its length, and again to stop it `points` times.
pub(crate) fn audit(mut sandbox: Sandbox, points: u64) -> Result<Audit, Error> {
    let start = sandbox.save();
    sandbox.advance(Moment::NEVER, &mut [])?;
    let length = sandbox.instructions().max(1);
    let mut stops: Vec<_> = (0..points).map(|_| sandbox.state.guest.kernel.random() % length).collect();
    stops.sort_unstable();
    sandbox.restore(&start)?;

    let (mut audit, mut recorder) = (Audit::default(), CallRecorder::default());
    for stop in stops {
        if sandbox.advance(Moment::after(stop), &mut [&mut recorder])? == Halt::Reached {
            audit.add(&sandbox.now()?, &recorder);
        }
    }
    Ok(audit)
}

impl Audit {
    fn add(&mut self, now: &Now<'_>, recorder: &CallRecorder) {
        let target = now.target();
        let Some(calls) = recorder.calls(&target, now.thread, now.registers, MOST_FRAMES) else { return };
        let truth = walk(&target, now.registers, Some(&calls), MOST_FRAMES).steps;
        self.points += 1;
        self.tables.add(&target, &target.unwinder().methods(TABLES), now, &truth);
        self.unrecorded.add(&target, &target.unwinder(), now, &truth);
    }
}

impl Tally {
    fn add(&mut self, target: &Target<'_>, unwinder: &unwind::Unwinder<'_>, now: &Now<'_>, truth: &[Step]) {
        let place = |index: usize| {
            let frame = target.frames_at(truth[index].address).pop().unwrap_or_default();
            format!("{} in {}", frame.function.as_deref().unwrap_or("?"), frame.module.as_deref().unwrap_or("?"))
        };
        let mut walk = unwinder.walk(unwind::Registers::from_machine(now.arch, now.registers));
        let mut last = 0;
        for (index, frame) in walk.by_ref().enumerate().skip(1) {
            let method = reported_method(Some(frame.method)).to_string();
            if truth.get(index).is_none_or(|step| step.address.value() != frame.address.value()) {
                *self.wrong_frames.entry(method).or_default() += 1;
                *self.wrong.entry(place(last)).or_default() += 1;
                return;
            }
            *self.right_frames.entry(method).or_default() += 1;
            last = index;
        }
        match walk.end() {
            _ if last + 1 == truth.len() => self.whole += 1,
            Some(End::Outermost) => *self.wrong.entry(place(last)).or_default() += 1,
            _ => *self.short.entry(place(last)).or_default() += 1,
        }
    }
}
