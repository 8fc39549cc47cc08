use trapbox_isa::{Operation, Trap, pauth};
use trapbox_machine::{Branch, Exception, MemoryFault, Mode};

use super::{Case, Encoding, Swap, Symptom, Table};
use crate::{Cause, Fault, report::Address};

/// Of each stretch between two branches, only the end is searched for an authentication.
const SEARCHED_BYTES: u64 = 1024;
const COUNTER_HINT: &str = "read cntvct_el0 or clock_gettime instead";

pub(super) static TABLE: Table = Table {
    encoding: |_| &ENCODING,
    mode_of_branch: |_, _| Mode::Standard,
    wrong_mode: |_| None,
    diagnose,
    privileged_hints: &[(Operation::ReadPerformanceCounter, COUNTER_HINT)],
    flush: "dc cvau, dsb ish, ic ivau, dsb ish, isb",
};

static ENCODING: Encoding = Encoding {
    swaps: &[Swap::units::<4>(), Swap::units::<8>()],
    is_dense: false,
    trapping_zeros: Some(4),
    is_unconditional: |_| true,
};

fn diagnose(case: &Case<'_>, symptom: &Symptom) -> Option<Fault> {
    match *symptom {
        Symptom::Trap(Trap::Memory(fault)) | Symptom::Access(fault) => pointer_auth(case, fault),
        Symptom::Trap(Trap::Exception(Exception::Misaligned { address })) => misaligned_sp(case, address),
        _ => None,
    }
}

fn misaligned_sp(case: &Case<'_>, address: u64) -> Option<Fault> {
    (address == case.sp() && address != case.pc() && !address.is_multiple_of(16)).then(|| {
        let summary = format!("memory was accessed through sp, which is {address:#x} and so not a multiple of 16");
        let hint = "move sp by multiples of 16 only: push registers in pairs, with stp";
        Fault { address: Some(Address(address)), ..case.fault(Cause::Misaligned, summary, hint) }
    })
}

/// A failed authentication doesn't trap: it spoils the pointer, and the fault comes when that is used.
fn pointer_auth(case: &Case<'_>, memory: MemoryFault) -> Option<Fault> {
    if !case.cpu.has("pauth") || !pauth::may_be_signed(memory.address) {
        return None;
    }
    let plain = pauth::address(memory.address);
    let place = case.whereabouts(plain)?;
    let mut fault = if pauth::has_failed(memory.address) {
        let hint = "the pointer or its modifier changed since it was signed: for a return address, sp must be the same \
                    at both ends, and the saved copy must not be overwritten";
        let mut fault = case.fault(Cause::PointerAuth, "used a pointer that failed authentication", hint);
        fault.origin = last_authentication(case).map(|pc| case.target.frame_at(pc));
        fault.details.extend(fault.origin.iter().map(|origin| format!("the last authentication was in {origin}")));
        fault
    } else if case.is_executable(plain) {
        let hint = "authenticate or strip a signed pointer before using it: each paciasp needs its autiasp";
        let mut fault = case.fault(Cause::PointerAuth, "used a pointer that seems to be signed still", hint);
        case.jump_to_pc().iter().for_each(|branch| case.blame_branch(&mut fault, branch));
        fault
    } else {
        return None;
    };
    fault.details.push(format!("without its code, {place}"));
    fault.address = Some(Address(memory.address));
    Some(fault)
}

/// Searches backwards through the stretches of code that the last branches enclose.
fn last_authentication(case: &Case<'_>) -> Option<u64> {
    let backwards =
        |(branch, end): (&Branch, u64)| (branch.to.max(end.saturating_sub(SEARCHED_BYTES))..=end).rev().step_by(4);
    let mut executed = case.stretches().rev().flat_map(backwards);
    executed.find(|pc| case.number(*pc, 4).is_some_and(|word| pauth::authenticated_register(word as u32).is_some()))
}
