//! Zeros are valid instructions on arm and x86_64, so a CPU that runs into them faults somewhere else.

use super::Case;
use crate::{Cause, Fault};

/// No code has this many in a row.
const ZEROS: usize = 16;
const SEARCHED_BYTES: u64 = 64 << 10;

/// Where generated code was left through zeros. With the address at which that stretch of it starts.
pub(super) fn diagnose(case: &Case<'_>) -> Option<(Fault, u64)> {
    if case.encoding(case.mode()).trapping_zeros.is_some() {
        return None;
    }
    let (branch, start) = case.stretches().find_map(|(branch, end)| {
        // The bytes are read as they are now. Zeros in place of the branch that ended a stretch were written since.
        let is_wiped = end != case.pc() && case.number(end, 2).is_none_or(|bytes| bytes == 0);
        let length = end.checked_sub(branch.to).filter(|_| case.target.is_generated(branch.to) && !is_wiped)?;
        let executed = case.bytes(branch.to, length.min(SEARCHED_BYTES) as usize);
        let offset = executed.windows(ZEROS).position(|bytes| bytes.iter().all(|byte| *byte == 0))?;
        Some((branch, branch.to + offset as u64))
    })?;
    let (summary, hint) = words(start == branch.to);
    let mut fault = case.fault(Cause::Undefined, summary, hint);
    fault.details.extend(case.whereabouts(start));
    fault.details.push(format!("zeros are valid instructions here, so the CPU ran on from there to {:#x}", case.pc()));
    case.blame_branch(&mut fault, branch);
    Some((fault, branch.to))
}

/// A summary and a hint.
pub(super) fn words(is_target_of_jump: bool) -> (String, &'static str) {
    let (summary, hint) = if is_target_of_jump {
        (
            "jumped into zeros",
            "no code was written here: check the branch's target, and that the code is copied before it is called",
        )
    } else {
        ("ran into zeros", "check that the code ends in a return or a jump, and that all of it was copied")
    };
    (summary.to_owned(), hint)
}
