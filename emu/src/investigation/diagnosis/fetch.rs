//! Control went somewhere that holds no code to run.

use trapbox_machine::{Branch, BranchKind, FaultKind, MemoryFault};

use super::{Case, NULL_PAGES};
use crate::{Cause, Fault, report::Address, runner::LONGEST_INSTRUCTION};

/// How far from a literal to look for the pointer that was meant.
const NEAR_LITERAL: i64 = 32;
const RAN_ON_HINT: &str = "check that the code ends in a return or a jump, and that the mapping covers all of it";
const POINTER_HINT: &str = "a function pointer is wrong: it may be unset or overwritten";
const SMASHED_HINT: &str =
    "the return address is wrong: look for a buffer overflow on the stack, or for a push without its pop";

pub(super) fn diagnose(case: &Case<'_>, memory: MemoryFault) -> Fault {
    let ran_on = case.jump_to_pc().is_none() && (case.arrival().is_some() || memory.address != case.pc());
    let mut fault = match memory.kind {
        FaultKind::Protection => not_executable(case, memory.address, ran_on),
        _ => bad_jump(case, memory, ran_on),
    };
    fault.address = Some(Address(memory.address));
    if let Some(branch) = case.arrival() {
        case.blame_branch(&mut fault, branch);
        if !ran_on && case.target.is_generated(branch.from) {
            explain_literal(case, branch, &mut fault);
        }
    }
    fault
}

fn not_executable(case: &Case<'_>, address: u64, ran_on: bool) -> Fault {
    let name = case.mapping(address).map(|mapping| mapping.name).unwrap_or_default();
    let hint = match name.as_str() {
        _ if ran_on => RAN_ON_HINT,
        _ if is_return(case) && follows_call(case) => {
            "the page was executable when the call from it began: make it so again before returning to it"
        }
        _ if is_return(case) => SMASHED_HINT,
        "[stack]" => "the stack is not executable: copy the code to a page from mmap, or link with -z execstack",
        "[heap]" => "memory from malloc is not executable: put the code in a page from mmap, with PROT_EXEC",
        _ if case.target.is_generated(address) => "mprotect the page to PROT_READ | PROT_EXEC before calling it",
        _ if case.symbol(address).is_some_and(|symbol| symbol.is_function) => {
            "this is a function: check that its section is executable, and that no mprotect has taken that away"
        }
        _ => "if this is a file's data, check the pointer, or copy the bytes to an executable page",
    };
    let verb = if ran_on {
        "ran on"
    } else if is_return(case) {
        "returned"
    } else {
        "jumped"
    };
    let mut fault = case.fault(Cause::NotExecutable, format!("{verb} into a page that is not executable"), hint);
    fault.details.extend(case.whereabouts(address));
    fault
}

pub(super) fn misaligned(case: &Case<'_>) -> Fault {
    let hint = match is_return(case) {
        true => SMASHED_HINT,
        false => "the branch's target is wrong: it may be overwritten, or have a tag in its low bits",
    };
    let mut fault = case.fault(Cause::Misaligned, format!("jumped to {:#x}, which is not aligned", case.pc()), hint);
    fault.address = Some(fault.pc);
    case.jump_to_pc().iter().for_each(|branch| case.blame_branch(&mut fault, branch));
    fault
}

fn is_return(case: &Case<'_>) -> bool {
    case.jump_to_pc().is_some_and(|branch| branch.kind == BranchKind::Return)
}

/// Whether pc is where some call would return to.
fn follows_call(case: &Case<'_>) -> bool {
    (1..=LONGEST_INSTRUCTION).any(|length| {
        let shape = case.cpu.shape(case.mode(), &case.bytes(case.pc().wrapping_sub(length as u64), length));
        shape.is_some_and(|it| usize::from(it.length) == length && it.branch.is_some_and(BranchKind::is_call))
    })
}

fn bad_jump(case: &Case<'_>, memory: MemoryFault, ran_on: bool) -> Fault {
    let address = memory.address;
    let place =
        if memory.kind == FaultKind::NoData { "past the end of a mapped file" } else { "where nothing is mapped" };
    let (verb, hint) = match case.jump_to_pc().map(|branch| branch.kind) {
        _ if ran_on => ("ran on to", RAN_ON_HINT),
        Some(BranchKind::Return) => ("returned to", SMASHED_HINT),
        Some(BranchKind::Jump | BranchKind::Call) => {
            ("jumped to", "the branch's offset is wrong: check its range, its scale, and whether the code was moved")
        }
        _ if address < NULL_PAGES => ("jumped to", "a function pointer is null: check where it is set and loaded"),
        None => ("jumped to", "a return address or a function pointer is wrong: it may be unset or overwritten"),
        _ if case.arch().word_size() == 4 => ("jumped to", POINTER_HINT),
        _ => ("jumped to", "a function pointer is wrong: it may be unset, overwritten, or cut to 32 bits"),
    };
    case.fault(Cause::BadJump, format!("{verb} {address:#x}, {place}"), hint)
}

/// The branch at pc faulted, and didn't get to `target`.
pub(super) fn refused_branch(case: &Case<'_>, target: u64) -> Fault {
    let shape = case.cpu.shape(case.mode(), &case.bytes(case.pc(), LONGEST_INSTRUCTION));
    let is_return = shape.is_some_and(|shape| shape.branch == Some(BranchKind::Return));
    let (verb, hint) = if is_return { ("returned", SMASHED_HINT) } else { ("jumped", POINTER_HINT) };
    let fault = case.fault(Cause::BadJump, format!("{verb} to {target:#x}, where nothing is mapped"), hint);
    Fault { address: Some(Address(target)), ..fault }
}

/// Where generated code loaded the target from a literal, says so, and looks for the pointer that was meant.
fn explain_literal(case: &Case<'_>, branch: &Branch, fault: &mut Fault) {
    let word = case.arch().word_size();
    let (_, code) = case.decode_up_to(branch);
    let loads = code.iter().rev().filter_map(|instruction| Some((instruction.address, instruction.literal?)));
    let loaded_target = |(_, (literal, size)): &(u64, (u64, u8))| {
        case.number(*literal, (*size).into()).is_some_and(|value| value & !1 == branch.to & !1)
    };
    let Some((load, (literal, _))) = loads.take(4).find(loaded_target) else { return };
    fault.details.push(format!("the target was loaded from {literal:#x} by the instruction at {load:#x}"));
    let distances = (1..=NEAR_LITERAL).flat_map(|distance| [distance, -distance]);
    let mut pointers =
        distances.filter_map(|distance| Some((distance, case.number(literal.wrapping_add_signed(distance), word)?)));
    if let Some((distance, pointer)) = pointers.find(|(_, pointer)| case.is_executable(*pointer)) {
        let name = case.name_of(pointer).unwrap_or_else(|| format!("the code at {pointer:#x}"));
        let side = if distance > 0 { "further on" } else { "before that" };
        fault.details.push(format!("a pointer to {name} lies {} bytes {side}", distance.abs()));
        fault.hint = format!(
            "the load misses that pointer by {} bytes: fix its offset, or where the literal is stored",
            distance.abs()
        );
    } else {
        "the literal holds no pointer to code: check the load's offset, and that the literal is stored"
            .clone_into(&mut fault.hint);
    }
}

pub(super) fn no_landing_pad(case: &Case<'_>) -> Fault {
    let hint = if case.target.is_generated(case.pc()) {
        "start each indirect branch's target with `bti c` or `bti j`, or map the page without PROT_BTI"
    } else {
        "start the function with `bti c` (`bti j` for a jump's target), or build it with -mbranch-protection=standard"
    };
    let mut fault =
        case.fault(Cause::BranchTarget, "an indirect branch came to a guarded page, and found no landing pad", hint);
    fault.details.extend(case.whereabouts(case.pc()));
    case.jump_to_pc().iter().for_each(|branch| case.blame_branch(&mut fault, branch));
    fault
}
