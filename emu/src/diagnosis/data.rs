//! Loads and stores that fault.

use trapbox_machine::{Access, Arch, FaultKind, MemoryFault, Prot, memory::Label};

use super::{Case, NULL_PAGES, fetch};
use crate::{Cause, Fault, report::Address};

/// An access this near the stack pointer is one to the stack.
const NEAR_SP: u64 = 64 << 10;
/// How far below its stack a large frame or `alloca` may have taken the stack pointer.
const LARGEST_FRAME: u64 = 1 << 30;
/// An access this near the end of a mapping is worth relating to it.
const NEAR_MAPPING: u64 = 4096;

pub(super) fn diagnose(case: &Case<'_>, memory: MemoryFault) -> Fault {
    let MemoryFault { address, access, kind } = memory;
    let what = if access == Access::Write { "store to" } else { "load from" };
    let mut fault = match kind {
        _ if let Some(size) = overflowed_stack(case, address) => stack_overflow(case, size),
        FaultKind::Protection => protection(case, address, what),
        FaultKind::NoData => case.fault(
            Cause::Unmapped,
            format!("{what} {address:#x}, past the end of a mapped file"),
            "make the file long enough with ftruncate before touching the mapping",
        ),
        _ => unmapped(case, address, what),
    };
    if fault.cause != Cause::StackOverflow {
        fault.details.extend(case.whereabouts(address));
    }
    fault.address = Some(Address(address));
    fault
}

fn unmapped(case: &Case<'_>, address: u64, what: &str) -> Fault {
    if address < NULL_PAGES {
        let hint = match address {
            0 => "a pointer is null: check where it was set".to_owned(),
            _ => format!("this is most likely a field or element {address} bytes into a null pointer"),
        };
        return case.fault(Cause::Unmapped, format!("{what} {address:#x}, where nothing is mapped"), hint);
    }
    let (memory, space) = (case.target.memory, case.target.space);
    let below = memory.mappings_in(space, address - NEAR_MAPPING..address).next_back().map(|mapping| mapping.end);
    let is_cut = |mapping: &trapbox_machine::memory::Mapping| {
        let whole = mapping.start & !0xffff_ffff | address & 0xffff_ffff;
        mapping.start >> 32 != 0 && mapping.range().contains(&whole)
    };
    let looks_32_bit = address >> 32 == 0 || address as i32 as u64 == address;
    let (detail, hint) = if address == case.arch().word_mask() {
        (None, "the pointer is -1, which is MAP_FAILED: check mmap's result")
    } else if let Some(end) = below {
        let detail =
            case.mapping(end - 1).map(|mapping| format!("that is {} bytes past the end of {mapping}", address - end));
        (detail, "look for an index or a length that runs past the end of a buffer")
    } else if let Some(whole) = memory.mappings(space).find(|mapping| looks_32_bit && is_cut(mapping)) {
        let detail =
            case.mapping(whole.start).map(|mapping| format!("its low 32 bits are those of an address in {mapping}"));
        (detail, "a pointer may have been cut to 32 bits: look for a cast through int, or a missing prototype")
    } else {
        (None, "the pointer is wrong: it may be unset, overwritten, or used after it was freed")
    };
    let mut fault = case.fault(Cause::Unmapped, format!("{what} {address:#x}, where nothing is mapped"), hint);
    fault.details.extend(detail);
    fault
}

fn protection(case: &Case<'_>, address: u64, what: &str) -> Fault {
    let prot = case.target.memory.mapping(case.target.space, address).map_or(Prot::empty(), |mapping| mapping.prot);
    let (state, hint) = if !prot.allows(Access::Read) {
        ("allows no access", "this is a guard page or a reservation: check the index, or mprotect the page before use")
    } else if case.target.is_generated(address) {
        ("is not writable", "mprotect the page to be writable before storing to it")
    } else {
        ("is not writable", "this is a file's code or constant data, such as a string literal: change a copy of it")
    };
    case.fault(Cause::Protection, format!("{what} {address:#x}, in a page that {state}"), hint)
}

/// The size of the stack that the access has run off, if it has.
fn overflowed_stack(case: &Case<'_>, address: u64) -> Option<u64> {
    let (memory, space, sp) = (case.target.memory, case.target.space, case.registers.sp(case.arch()));
    if address < sp.saturating_sub(NEAR_SP) || address < NULL_PAGES {
        return None;
    }
    let mut above =
        memory.mappings_in(space, address..address.saturating_add(LARGEST_FRAME)).filter(|it| it.start > address);
    let is_guard = memory.mapping(space, address).is_some_and(|mapping| mapping.prot.is_empty());
    let stack = if is_guard { above.next() } else { above.find(|mapping| mapping.label == Label::Special("[stack]")) };
    let stack = stack.filter(|stack| stack.prot.contains(Prot::WRITE))?;
    // A stack pointer that is well inside any stack makes this an ordinary wild access.
    let is_in_use =
        memory.mapping(space, sp).is_some_and(|it| it.prot.contains(Prot::WRITE) && it.start != stack.start);
    let is_at_bottom =
        sp < stack.start + NEAR_SP.min(stack.end - stack.start) && stack.start.saturating_sub(sp) < LARGEST_FRAME;
    (is_at_bottom && (!is_in_use || address - sp.min(address) < NEAR_SP)).then_some(stack.end - stack.start)
}

fn stack_overflow(case: &Case<'_>, size: u64) -> Fault {
    const DEEP: usize = 100;
    let hint = if case.frames.len() > DEEP {
        "look for a recursion that doesn't end, or give the thread a larger stack"
    } else {
        "look for a large local array or alloca: move it to the heap, or give the thread a larger stack"
    };
    let size = if size.is_multiple_of(1 << 20) { format!("{} MiB", size >> 20) } else { format!("{} KiB", size >> 10) };
    case.fault(Cause::StackOverflow, format!("stack overflow: the {size} stack is used up"), hint)
}

pub(super) fn misaligned(case: &Case<'_>, address: u64) -> Fault {
    let sp = case.registers.sp(case.arch());
    let is_on_stack = address.abs_diff(sp) < NEAR_SP;
    let mut fault = if address == case.pc() {
        let hint = match fetch::is_return(case) {
            true => fetch::SMASHED_HINT,
            false => "the branch's target is wrong: it may be overwritten, or have a tag in its low bits",
        };
        let mut fault = case.fault(Cause::Misaligned, format!("jumped to {address:#x}, which is not aligned"), hint);
        case.jump_to_pc().iter().for_each(|branch| case.blame_branch(&mut fault, branch));
        fault
    } else if case.arch() == Arch::Aarch64 && address == sp && !sp.is_multiple_of(16) {
        let summary = format!("memory was accessed through sp, which is {sp:#x} and so not a multiple of 16");
        case.fault(Cause::Misaligned, summary, "move sp by multiples of 16 only: push registers in pairs, with stp")
    } else {
        let hint = match case.arch() {
            Arch::X86_64 if is_on_stack => {
                "keep rsp a multiple of 16 at every call: look for a caller with an odd number of pushes"
            }
            Arch::X86_64 => "align the data to 16 bytes, or use the unaligned form of the instruction",
            _ => "align the data: look for a packed structure or a cast from a byte pointer, and use memcpy there",
        };
        case.fault(
            Cause::Misaligned,
            format!("`{}` needs an aligned address, and got {address:#x}", case.mnemonic()),
            hint,
        )
    };
    fault.address = Some(Address(address));
    fault
}

/// x86_64 gives no address with this, and several things raise it.
pub(super) fn general_protection(case: &Case<'_>) -> Fault {
    let text = case.text();
    if text.contains('[') && !text.contains("mxcsr") && !text.contains("rstor") {
        let hint = "its address is probably not canonical: the pointer may be unset or overwritten";
        return case.fault(Cause::Unmapped, format!("`{text}` raised a general protection fault"), hint);
    }
    let hint = "an operand has a value that user code may not use, such as a reserved bit or a segment selector";
    case.fault(Cause::Privileged, format!("`{text}` raised a general protection fault"), hint)
}
