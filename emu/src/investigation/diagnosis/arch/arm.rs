use trapbox_linux::Signal;
use trapbox_loader::Contents;
use trapbox_machine::{Branch, BranchKind, Mode};

use super::{Case, Encoding, Swap, Symptom, Table};
use crate::{Cause, Fault, investigation::diagnosis::instruction::BY_ZERO};

pub(super) static TABLE: Table = Table {
    encoding: |mode| if mode == Mode::Thumb { &THUMB } else { &ARM },
    mode_of_branch,
    wrong_mode,
    diagnose,
    privileged_hints: &[],
    flush: "the cacheflush syscall",
};

static ARM: Encoding = Encoding {
    swaps: &[Swap::units::<4>(), Swap::units::<8>()],
    is_dense: false,
    trapping_zeros: None,
    is_unconditional: is_always,
};

static THUMB: Encoding = Encoding {
    swaps: &[HALVES, Swap::units::<2>(), Swap::units::<4>()],
    is_dense: true,
    trapping_zeros: None,
    is_unconditional: |_| true,
};

/// 32-bit Thumb instructions were stored as little-endian words, but their first halfword comes first.
const HALVES: Swap = Swap {
    length: |bytes| if bytes[3] >= 0xe8 { 4 } else { 2 },
    undo: |instruction| instruction.rotate_left(2),
    hint: "store a 32-bit Thumb instruction as two little-endian halfwords, the high one first",
};

/// Nearly every word is some conditional ARM instruction.
fn is_always(bytes: &[u8]) -> bool {
    bytes.get(3).is_some_and(|top| top >> 4 == 0xe)
}

/// A branch may have switched between ARM and Thumb, so pc's mode says nothing of the branch's own.
fn mode_of_branch(case: &Case<'_>, branch: &Branch) -> Mode {
    let bytes = case.bytes(branch.from, 4);
    let as_arm = trapbox_isa::describe(case.arch(), Mode::Standard, &bytes, branch.from).and_then(|it| it.branch);
    let is_same = as_arm.is_some_and(|it| it.kind == branch.kind && it.target.is_none_or(|target| target == branch.to));
    let is_arm = branch.length == 4 && branch.from.is_multiple_of(4) && is_same;
    if is_arm { Mode::Standard } else { Mode::Thumb }
}

/// A division doesn't trap: libgcc's helper raises the signal.
fn diagnose(case: &Case<'_>, symptom: &Symptom) -> Option<Fault> {
    let is_helper = |name: &str| name.starts_with("__aeabi_") && name.ends_with("div0");
    let by_zero = matches!(symptom, Symptom::Signal(Signal::FPE)) && case.functions().take(8).any(is_helper);
    by_zero.then(|| case.fault(Cause::Divide, BY_ZERO.0, BY_ZERO.1))
}

fn wrong_mode(case: &Case<'_>) -> Option<Fault> {
    let (start, mode, branch) = misread_generated_code(case).or_else(|| misread_function(case))?;
    let (summary, hint) = match mode {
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
    fault.details.extend(case.whereabouts(start));
    branch.iter().for_each(|branch| case.blame_branch(&mut fault, branch));
    Some(fault)
}

/// Where the code starts, the mode in which it was wrongly read, and the branch that led there.
type Misread = (u64, Mode, Option<Branch>);

/// Generated code has no symbols, so its bytes have to tell.
fn misread_generated_code(case: &Case<'_>) -> Option<Misread> {
    let entry = case.generated_entry().filter(|entry| case.is_executable(entry.address))?;
    let bytes = case.bytes(entry.address, 256);
    let is_arm = entry.address.is_multiple_of(4) && case.length_of_usable_code(Mode::Standard, &bytes).is_some();
    let is_thumb = case.length_of_usable_code(Mode::Thumb, &bytes).is_some();
    let is_misread = match entry.mode {
        Mode::Standard => is_thumb && !case.reads_as_code(Mode::Standard, &bytes),
        // Most words are valid Thumb, but two in a row that are unconditional ARM are no accident.
        Mode::Thumb => is_arm && (!is_thumb || bytes.chunks(4).take(2).all(is_always)),
    };
    is_misread.then_some((entry.address, entry.mode, entry.branch))
}

fn misread_function(case: &Case<'_>) -> Option<Misread> {
    // A direct jump keeps the mode, and misread code may have made some since it was entered.
    let entry = case.branches.iter().rfind(|branch| branch.kind != BranchKind::Jump);
    // In a stripped file the last mark may be that of another function, so it counts only inside a symbol.
    let is_misread = |address: &u64| {
        let contents = case.symbol(*address).and(case.contents(*address));
        case.is_executable(*address) && matches!(contents, Some(Contents::Code(mode)) if mode != case.mode())
    };
    let start = entry.map(|branch| branch.to).into_iter().chain([case.pc()]).find(is_misread)?;
    Some((start, case.mode(), entry.copied()))
}
