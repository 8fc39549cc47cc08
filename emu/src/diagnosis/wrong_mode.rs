//! Thumb code entered as ARM, or the reverse.

use trapbox_loader::Contents;
use trapbox_machine::{Arch, BranchKind, Mode};

use super::{Case, byte_order::sensible_length};
use crate::{Cause, Fault};

pub(super) fn diagnose(case: &Case<'_>) -> Option<Fault> {
    if case.arch() != Arch::Arm {
        return None;
    }
    // Only these branches take their mode from the target's low bit. Misread code may have jumped on since.
    let interworking = case.branches.iter().rfind(|branch| !matches!(branch.kind, BranchKind::Jump | BranchKind::Call));
    let is_misread = |address: &u64| written_mode(case, *address).is_some_and(|mode| mode != case.mode());
    let since = case.branches.iter().rev().take_while(|branch| branch.kind == BranchKind::Jump).count();
    let entry = case.branches.iter().rev().nth(since);
    let misread = entry.map(|branch| branch.to).filter(is_misread).or(Some(case.pc()).filter(is_misread))?;

    let (summary, hint) = match case.mode() {
        Mode::Standard => (
            "Thumb code was entered in ARM state",
            "a pointer to Thumb code needs its low bit set: don't mask it, and mark assembly functions with .thumb_func",
        ),
        Mode::Thumb => (
            "ARM code was entered in Thumb state",
            "a pointer to ARM code needs its low bit clear, and the symbol needs .type %function for bl to switch",
        ),
    };
    let mut fault = case.fault(Cause::WrongMode, summary, hint);
    fault.details.extend(case.whereabouts(misread));
    entry.or(interworking).iter().for_each(|branch| case.blame_branch(&mut fault, branch));
    Some(fault)
}

/// The instruction set that the code at `address` was written in, where there is evidence of it.
fn written_mode(case: &Case<'_>, address: u64) -> Option<Mode> {
    if !case.is_executable(address) {
        return None;
    }
    if case.target.is_generated(address) {
        let bytes = case.bytes(case.generated_entry()?, 256);
        let reads_as = |mode| sensible_length(case, mode, &bytes).is_some();
        return match (reads_as(Mode::Standard), reads_as(Mode::Thumb)) {
            (true, false) => Some(Mode::Standard),
            (false, true) => Some(Mode::Thumb),
            // Most words are valid Thumb, but two in a row that are unconditional ARM are no accident.
            (true, true) => bytes.chunks_exact(4).take(2).all(|word| word[3] >> 4 == 0xe).then_some(Mode::Standard),
            (false, false) => None,
        };
    }
    // In a stripped file the last mark may be that of another function, so it counts only inside a symbol.
    match case.symbol(address).and(case.contents(address))? {
        Contents::Code(mode) => Some(mode),
        Contents::Data => None,
    }
}
