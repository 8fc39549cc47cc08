use std::fmt;

use serde::{Deserialize, Serialize};

/// How a run or a call ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// The program exited by itself.
    #[non_exhaustive]
    Exit {
        /// Its exit status.
        code: u8,
    },
    /// The called function returned.
    #[non_exhaustive]
    Return {
        /// In decimal; `None` for `void`.
        value: Option<String>,
    },
    /// A signal ended the program.
    #[non_exhaustive]
    Signal {
        /// Such as `SIGSEGV`.
        signal: String,
        /// Its number.
        number: u8,
        /// Such as `SEGV_MAPERR`, as Linux would give it.
        si_code: String,
    },
    /// A check failed.
    Violation,
    /// The guest passed a limit.
    #[non_exhaustive]
    Limit {
        /// How many were allowed.
        limit: u64,
        /// Of what: `instructions`, `bytes of memory` and so on.
        unit: String,
    },
    /// Every thread waits for something that can't happen.
    Deadlock,
    /// The instruction is valid on that CPU, but trapbox doesn't emulate it.
    Unsupported,
    /// The run was paused on request, and can go on.
    Stopped,
    /// The user interrupted the run.
    Interrupted,
    /// Written by a later release, and read by this one.
    #[serde(other)]
    Unknown,
}

impl Outcome {
    pub(crate) fn exit_status(&self) -> u8 {
        match self {
            Self::Exit { code } => *code,
            Self::Return { .. } | Self::Stopped => 0,
            Self::Signal { number, .. } => number.saturating_add(128),
            Self::Violation => 123,
            Self::Limit { .. } | Self::Deadlock => 124,
            Self::Unsupported | Self::Unknown => 125,
            Self::Interrupted => 130,
        }
    }
}

/// One line, as snapshots have it: `exit 0`, `return 42`, `signal SIGSEGV (SEGV_MAPERR)`.
impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit { code } => write!(out, "exit {code}"),
            Self::Return { value: Some(value) } => write!(out, "return {value}"),
            Self::Return { value: None } => write!(out, "return"),
            Self::Signal { signal, si_code, .. } => write!(out, "signal {signal} ({si_code})"),
            Self::Limit { unit, .. } => write!(out, "limit ({unit})"),
            Self::Violation => write!(out, "violation"),
            Self::Deadlock => write!(out, "deadlock"),
            Self::Unsupported => write!(out, "unsupported"),
            Self::Stopped => write!(out, "stopped"),
            Self::Interrupted => write!(out, "interrupted"),
            Self::Unknown => write!(out, "unknown"),
        }
    }
}
