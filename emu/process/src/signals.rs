//! SIGINT, SIGTERM and SIGHUP, which end a run with a report.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    io, mem, ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    low_level,
};

/// `timeout` signals its child and then the child's group, and systemd may follow SIGTERM with SIGHUP. So what comes
/// this soon after the first signal is the same request.
const GRACE_MILLISECONDS: u64 = 2000;
const NEVER: u64 = u64::MAX;

/// Makes the signals set `interrupt`. One ends the process at once while `is_reading_input` is set, as when a pipe of
/// code is awaited, or if it insists after the time of grace.
pub fn catch_interrupts(interrupt: &Arc<AtomicBool>, is_reading_input: &Arc<AtomicBool>) -> io::Result<()> {
    let start = Instant::now();
    let first_came_at = Arc::new(AtomicU64::new(NEVER));
    // A run under `nohup` is meant to outlive its terminal.
    let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        let interrupt = Arc::clone(interrupt);
        let is_reading_input = Arc::clone(is_reading_input);
        let first_came_at = Arc::clone(&first_came_at);
        let handler = move || {
            let now = start.elapsed().as_millis() as u64;
            let insists = now.saturating_sub(first_came_at.fetch_min(now, Relaxed)) >= GRACE_MILLISECONDS;
            if insists || is_reading_input.load(Relaxed) {
                let _ = low_level::emulate_default_handler(signal);
            }
            interrupt.store(true, Relaxed);
        };
        // SAFETY: atomics, `clock_gettime` and `emulate_default_handler` are async-signal-safe, and nothing panics.
        unsafe { low_level::register(signal, handler) }?;
    }
    Ok(())
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the present one.
    unsafe {
        let mut present: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    }
}
