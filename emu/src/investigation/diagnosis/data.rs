//! Loads and stores that fault.

use trapbox_machine::{
    Access, FaultKind, MemoryFault, Prot,
    memory::{Label, Mapping},
};
use trapbox_unwind::Registers;

use super::{Case, NULL_PAGES};
use crate::{Cause, Fault, report::Address};

/// An access this near the stack pointer is one to the stack.
pub(super) const NEAR_SP: u64 = 64 << 10;
/// How far below its stack a large frame or `alloca` may have taken the stack pointer.
const LARGEST_FRAME: u64 = 1 << 30;
/// An access this near the end of a mapping is worth relating to it.
const NEAR_MAPPING: u64 = 4096;
/// A stack of more frames than this has overflowed by recursion, and not by one large frame.
const DEEP: usize = 100;

pub(super) const CONSTANT_HINT: &str =
    "this is a file's code or constant data, such as a string literal: change a copy of it";

/// `what` names the access: `load from`, `store to`, or `access to` where that isn't known.
pub(super) fn diagnose(case: &Case<'_>, memory: MemoryFault, what: &str) -> Fault {
    let address = memory.address;
    let access = format!("{what} {address:#x}");
    let fault = stack_overflow(case, address).unwrap_or_else(|| {
        let mut fault = match memory.kind {
            FaultKind::Protection => protection(case, memory, &access),
            FaultKind::NoData => case.fault(
                Cause::Unmapped,
                format!("{access}, past the end of a mapped file"),
                "make the file long enough with ftruncate before touching the mapping",
            ),
            _ => unmapped(case, address, &access),
        };
        fault.details.extend(case.whereabouts(address));
        fault
    });
    Fault { address: Some(Address(address)), ..fault }
}

fn unmapped(case: &Case<'_>, address: u64, access: &str) -> Fault {
    let (detail, hint) = near_null(case.arch().signed(address)).map_or_else(|| stray(case, address), |it| (None, it));
    let mut fault = case.fault(Cause::Unmapped, format!("{access}, where nothing is mapped"), hint);
    fault.details.extend(detail);
    fault
}

fn near_null(offset: i64) -> Option<String> {
    (offset.unsigned_abs() < NULL_PAGES).then(|| match offset {
        0 => "a pointer is null: check where it was set".to_owned(),
        -1 => "the address is -1, which is MAP_FAILED: check mmap's result".to_owned(),
        1.. => format!("this is most likely a field or element {offset} bytes into a null pointer"),
        _ => format!("this is most likely {} bytes before a null pointer, or an error number taken for one", -offset),
    })
}

/// What the mappings around suggest, and a hint.
fn stray(case: &Case<'_>, address: u64) -> (Option<String>, String) {
    let (memory, space) = (case.target.memory, case.target.space);
    let below = memory.mappings_in(space, address - NEAR_MAPPING..address).next_back().map(|mapping| mapping.end);
    let is_cut = |mapping: &&Mapping| {
        let whole = mapping.start & !0xffff_ffff | address & 0xffff_ffff;
        let looks_32_bit = address >> 32 == 0 || address as i32 as u64 == address;
        looks_32_bit && mapping.start >> 32 != 0 && mapping.range().contains(&whole)
    };
    let (detail, hint) = if address.abs_diff(case.sp()) < NEAR_SP && memory.mapping(space, case.sp()).is_none() {
        let detail = format!("nothing is mapped at the stack pointer, {:#x}", case.sp());
        (Some(detail), "the stack pointer is wrong: look for a huge array or alloca, or an overwritten frame")
    } else if let Some(end) = below {
        let detail =
            case.mapping(end - 1).map(|mapping| format!("that is {} bytes past the end of {mapping}", address - end));
        (detail, "look for an index or a length that runs past the end of a buffer")
    } else if let Some(whole) = memory.mappings(space).find(is_cut) {
        let detail =
            case.mapping(whole.start).map(|mapping| format!("its low 32 bits are those of an address in {mapping}"));
        (detail, "a pointer may have been cut to 32 bits: look for a cast through int, or a missing prototype")
    } else {
        (None, "the pointer is wrong: it may be unset, overwritten, or used after it was freed")
    };
    (detail, hint.to_owned())
}

fn protection(case: &Case<'_>, memory: MemoryFault, access: &str) -> Fault {
    let mapping = case.target.memory.mapping(case.target.space, memory.address);
    let (state, hint) = if mapping.is_none_or(|mapping| mapping.prot.is_empty()) {
        ("allows no access", "this is a guard page or a reservation: check the index, or mprotect the page before use")
    } else if memory.access == Access::Read {
        ("is not readable", "add PROT_READ to the page's protection, or keep the data in another page")
    } else if case.target.is_generated(memory.address) {
        ("is not writable", "mprotect the page to be writable before storing to it")
    } else {
        ("is not writable", CONSTANT_HINT)
    };
    case.fault(Cause::Protection, format!("{access}, in a page that {state}"), hint)
}

fn stack_overflow(case: &Case<'_>, address: u64) -> Option<Fault> {
    let stack = overflowed_stack(case, address)?;
    let hint = if case.frames.len() > DEEP {
        "look for a recursion that doesn't end, or give the thread a larger stack"
    } else {
        "look for a large local array or alloca: move it to the heap, or give the thread a larger stack"
    };
    // The mapping of any other stack may have been joined to its neighbours, so it doesn't tell the size.
    let which = match (is_main_stack(stack), stack.end - stack.start) {
        (false, _) => "thread's".to_owned(),
        (true, size) if size.is_multiple_of(1 << 20) => format!("{} MiB", size >> 20),
        (true, size) => format!("{} KiB", size >> 10),
    };
    Some(case.fault(Cause::StackOverflow, format!("stack overflow: the {which} stack is used up"), hint))
}

fn is_main_stack(mapping: &Mapping) -> bool {
    mapping.label == Label::Special("[stack]")
}

/// The stack that the access has run off, if it has.
fn overflowed_stack<'a>(case: &Case<'a>, address: u64) -> Option<&'a Mapping> {
    let (memory, space, sp) = (case.target.memory, case.target.space, case.sp());
    if address < sp.saturating_sub(NEAR_SP) || address < NULL_PAGES {
        return None;
    }
    let writable = |address| memory.mapping(space, address).filter(|mapping| mapping.prot.contains(Prot::WRITE));
    // A large frame may have taken sp past the guard and into any mapping, so the callers tell which stack it is.
    let (unwinder, registers) = (case.target.unwinder(), Registers::from_machine(case.arch(), case.registers));
    let pointers = unwinder.walk(registers).take(DEEP).filter_map(|frame| frame.registers.sp());
    let of_callers = pointers.filter_map(writable).find(|stack| stack.start > address);
    let stack = of_callers.or_else(|| {
        let next = memory.mappings_in(space, address..u64::MAX).find(|mapping| mapping.start > address)?;
        let is_guard = memory.mapping(space, address).is_some_and(|mapping| mapping.prot.is_empty());
        writable(next.start).filter(|_| writable(sp).is_none() && (is_guard || is_main_stack(next)))
    })?;
    let is_at_bottom = sp < stack.start.saturating_add(NEAR_SP) && stack.start.saturating_sub(sp) < LARGEST_FRAME;
    // Only a guard or a hole stops a stack, but a large frame may land anywhere.
    let is_at_edge = sp < stack.start || memory.mapping(space, address).is_none_or(|mapping| mapping.prot.is_empty());
    (is_at_bottom && is_at_edge).then_some(stack)
}

pub(super) fn misaligned(case: &Case<'_>, address: u64) -> Fault {
    let summary = format!("`{}` needs an aligned address, and got {address:#x}", case.mnemonic());
    let hint = "align the data: look for a packed structure or a cast from a byte pointer, and use memcpy there";
    Fault { address: Some(Address(address)), ..case.fault(Cause::Misaligned, summary, hint) }
}
