//! What the command does for a person at a terminal: messages, colour, progress and Ctrl-C.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    Builder, Error,
    report::{Style, printable},
};

/// Work that is done sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

/// A message of trapbox's own, on standard error. If that is closed there is nobody left to tell.
pub(crate) fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "trapbox: {}", lines.join("\n"));
}

pub(super) fn style_for(stream: &impl IsTerminal) -> Style {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if !is_set("NO_COLOR") && (is_set("CLICOLOR_FORCE") || stream.is_terminal()) { Style::Colour } else { Style::Plain }
}

/// Makes Ctrl-C end the run with a report, and long replays show their progress.
pub(crate) fn attend(mut settings: Builder) -> Result<Builder, Error> {
    settings.is_reading_input.store(true, std::sync::atomic::Ordering::Relaxed);
    trapbox_process::catch_interrupts(&settings.interrupt, &settings.is_reading_input)
        .map_err(|error| Error::host(format!("can't catch Ctrl-C: {error}")))?;
    if io::stderr().is_terminal() {
        let progress = Mutex::new(ReplayProgress::default());
        settings.progress = Some(Arc::new(move |done, total| {
            progress.lock().iter_mut().for_each(|progress| progress.update(done, total));
        }));
    }
    Ok(settings)
}

/// A bar on standard error that counts to `total`. It shows only on a terminal.
pub(crate) fn counter(title: &'static str, total: u64) -> ProgressBar {
    bar("{msg} {wide_bar} {pos}/{len}", total).with_message(title)
}

fn bar(template: &str, total: u64) -> ProgressBar {
    ProgressBar::new(total)
        .with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}

#[derive(Default)]
struct ReplayProgress {
    started: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl ReplayProgress {
    fn update(&mut self, done: u64, total: u64) {
        if done >= total {
            self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
        } else if self.started.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
            let new_bar = || bar("replaying to find the cause {wide_bar} {percent}%, {eta} left", total);
            self.bar.get_or_insert_with(new_bar).set_position(done);
        }
    }
}
