//! Checks find what hardware would punish, or would punish some day, and emulators let pass.

pub(crate) mod abi;
mod cfi;
pub(crate) mod stale_code;
mod wx;

use std::{fmt, str::FromStr};

use crate::{Builder, Error, runner::Instrument};

/// Something that trapbox can check while a guest runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Check {
    /// Running bytes that were written and not flushed. On by default; x86_64 needs no flush.
    StaleCode,
    /// Misaligned accesses on which hardware faults. It raises the real signal. On by default.
    Align,
    /// Callee-saved registers, the stack pointer and its alignment. On by default in calls.
    Abi,
    /// A page that is writable and executable at once.
    Wx,
    /// Unwind tables that disagree with the true call stack.
    Cfi,
}

impl Check {
    const NAMES: [(Self, &str); 5] = [
        (Self::StaleCode, "stale-code"),
        (Self::Align, "align"),
        (Self::Abi, "abi"),
        (Self::Wx, "wx"),
        (Self::Cfi, "cfi"),
    ];
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Check {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        crate::ground::names::choose("check", name, &Self::NAMES)
    }
}

/// The checks that watch the run loop. `stale-code` and `align` are in memory and the engines.
pub(crate) fn instruments(settings: &Builder) -> Vec<Box<dyn Instrument>> {
    let mut instruments: Vec<Box<dyn Instrument>> = Vec::new();
    if settings.is_checked(Check::Wx) {
        instruments.push(Box::new(wx::WxCheck::default()));
    }
    if settings.is_checked(Check::Cfi) {
        instruments.push(Box::new(cfi::CfiCheck::new(settings.cfi_modules.clone())));
    }
    instruments
}
