//! Checks find what hardware would punish, or would punish some day, and emulators let pass.

pub(crate) mod abi;
mod cfi;
mod stale_code;
mod wx;

use std::{fmt, str::FromStr};

use trapbox_machine::Arch;

use crate::{
    Error, Fault,
    runner::{Instrument, Now, Violation},
};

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
pub(crate) struct Checks {
    pub instruments: Vec<Box<dyn Instrument>>,
    /// Apart, since it can't learn again what a function was entered with: checkpoints have to keep it.
    pub abi: Option<abi::AbiCheck>,
}

impl Checks {
    pub fn new(arch: Arch, is_on: impl Fn(Check) -> bool, cfi_modules: &[String]) -> Self {
        let mut instruments: Vec<Box<dyn Instrument>> = Vec::new();
        if is_on(Check::Wx) {
            instruments.push(Box::new(wx::WxCheck::default()));
        }
        if is_on(Check::Cfi) {
            instruments.push(Box::new(cfi::CfiCheck::new(cfi_modules.to_vec())));
        }
        Self { instruments, abi: is_on(Check::Abi).then(|| abi::AbiCheck::new(arch)) }
    }
}

/// The words for the violation with which this thread has ended.
pub(crate) fn describe(now: &Now<'_>, violation: &Violation) -> Fault {
    match violation {
        Violation::Found(fault) => Fault::clone(fault),
        Violation::StaleInstruction { length } => stale_code::stale_instruction(now, *length),
        Violation::AbandonedPatch(patch) => stale_code::abandoned_patch(now, *patch),
    }
}
