//! The remote protocol numbers signals in a way of its own.

use gdbstub::common::Signal as Remote;
use trapbox_linux::Signal;

/// For Linux's signals 1 to 32.
#[rustfmt::skip]
const FIRST: [Remote; 32] = [
    Remote::SIGHUP, Remote::SIGINT, Remote::SIGQUIT, Remote::SIGILL, Remote::SIGTRAP, Remote::SIGABRT, Remote::SIGBUS,
    Remote::SIGFPE, Remote::SIGKILL, Remote::SIGUSR1, Remote::SIGSEGV, Remote::SIGUSR2, Remote::SIGPIPE,
    Remote::SIGALRM, Remote::SIGTERM, Remote::UNKNOWN, Remote::SIGCHLD, Remote::SIGCONT, Remote::SIGSTOP,
    Remote::SIGTSTP, Remote::SIGTTIN, Remote::SIGTTOU, Remote::SIGURG, Remote::SIGXCPU, Remote::SIGXFSZ,
    Remote::SIGVTALRM, Remote::SIGPROF, Remote::SIGWINCH, Remote::SIGIO, Remote::SIGPWR, Remote::SIGSYS, Remote::SIG32,
];

pub(super) fn to_remote(signal: Signal) -> Remote {
    match signal.number() {
        number @ ..=32 => FIRST[usize::from(number) - 1],
        64 => Remote::SIG64,
        number => Remote(Remote::SIG33.0 + (number - 33)),
    }
}

pub(super) fn from_remote(remote: Remote) -> Option<Signal> {
    (1..=64).filter_map(Signal::new).find(|signal| to_remote(*signal) == remote)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_give_a_signal_the_same_name() {
        let pairs = [(Signal::BUS, Remote::SIGBUS), (Signal::SYS, Remote::SIGSYS), (Signal::CHLD, Remote::SIGCHLD)];
        assert!(pairs.into_iter().all(|(ours, theirs)| from_remote(theirs) == Some(ours)));
        assert_eq!(Signal::new(63).map(to_remote), Some(Remote::SIG63));
    }
}
