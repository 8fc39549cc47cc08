//! Where machines may differ on an instruction that faults.

use super::*;

const PAGE_SIZE: u64 = 4096;
/// x86 instructions whose fault may name any byte of the operand.
pub const BYTEWISE: &str = "fxsave* fxrstor* xsave* xrstor* fnsave frstor fnstenv fldenv fbld fbstp";

/// The parts of an instruction's access may come in any order: some may be done when another faults, and any may be the
/// one that is named. An access has parts if it lies in two pages, or if it moves several values.
pub fn partial(difference: &mut Difference) {
    if !difference.both_fault() {
        return;
    }
    let reach = reach(difference);
    let addresses = [difference.ours[SI_ADDR], difference.theirs[SI_ADDR]];
    // An access may wrap around the end of the address space.
    let step = addresses[1].wrapping_sub(addresses[0]).cast_signed();
    let lowest = if step < 0 { addresses[1] } else { addresses[0] };
    let distance = step.unsigned_abs();
    if distance >= reach || addresses.iter().any(|address| (DATA..DATA_END).contains(address)) {
        return;
    }
    let are_two_pages = addresses[0] / PAGE_SIZE != addresses[1] / PAGE_SIZE;
    let are_two_values = value_size(difference).is_some_and(|size| distance.is_multiple_of(size) || lowest == DATA_END);
    if are_two_pages || are_two_values {
        difference.erase(SI_ADDR, !0);
    }
    let changes_only_its_bytes = |outcome: &Outcome| {
        let first_changed_word = outcome[MEMORY.start];
        first_changed_word == 0 || first_changed_word.abs_diff(lowest) < reach + 8
    };
    if changes_only_its_bytes(&difference.ours) && changes_only_its_bytes(&difference.theirs) {
        difference.erase_words(MEMORY);
    }
}

/// What the values lie apart by, at least, if the instruction moves several.
fn value_size(difference: &Difference) -> Option<u64> {
    match difference.case.arch {
        Arch::X86_64 => difference.is(BYTEWISE).then_some(1),
        Arch::Riscv64 => difference.is("cbo.*").then_some(1),
        Arch::Aarch64 if difference.is("dc ic") => Some(1),
        Arch::Aarch64 => (difference.is("ldp* ldnp stp stnp") || difference.mentions("{")).then_some(4),
        Arch::Arm => (difference.is("ldrd* strd*") || difference.mentions("{")).then_some(4),
    }
}

/// The most bytes that the instruction accesses in one place.
fn reach(difference: &Difference) -> u64 {
    let text = &difference.case.encoding.text;
    let listed = text.split_once('{').and_then(|(_, rest)| rest.split('}').next());
    match difference.case.arch {
        Arch::X86_64 if difference.is("xsave* xrstor*") => 576,
        Arch::X86_64 => difference.as_x86().memory_size().size().max(8) as u64,
        Arch::Riscv64 if difference.is("cbo.*") => 64,
        Arch::Riscv64 if difference.is("amocas.q*") => 16,
        Arch::Aarch64 if difference.is("dc") && difference.case.is_widest => 512,
        Arch::Aarch64 if difference.is("dc ic") || listed.is_some() => 64,
        Arch::Aarch64 => {
            let registers = text.split('[').next().unwrap_or_default().split(' ').skip(1);
            registers.filter(|name| !name.is_empty()).map(|name| if name.starts_with('q') { 16 } else { 8 }).sum()
        }
        Arch::Arm if let Some(list) = listed => {
            list.split(", ").map(|name| if name.starts_with('d') { 8 } else { 4 }).sum()
        }
        Arch::Arm | Arch::Riscv64 => 8,
    }
}

/// The architecture checks the alignment first. What is left to compare is that nothing else has happened.
pub fn failing_exclusive(difference: &mut Difference) {
    let Difference { case, ours, theirs, .. } = *difference;
    if !case.is("stxr* stlxr* stxp stlxp strex* stlex*") || ours[SIGNAL] != SIGBUS || theirs[PC] == SLOT {
        return;
    }
    let word = arm::wide_word(case);
    let (base, size) = match case.arch {
        Arch::Aarch64 => (word >> 5 & 31, 1 << ((word >> 30) + (word >> 21 & 1))),
        _ if case.is("strexb* stlexb*") => return,
        _ if case.is("strexh* stlexh*") => (word >> 16 & 15, 2),
        _ if case.is("strexd* stlexd*") => (word >> 16 & 15, 8),
        _ => (word >> 16 & 15, 4),
    };
    let address = case.state[base as usize];
    let is_allowed_by_lse2 = case.arch == Arch::Aarch64 && case.is_widest && address % 16 + size <= 16;
    let is_misaligned = !address.is_multiple_of(size) && !is_allowed_by_lse2;
    difference.erase_our_signal_if(is_misaligned && ours[SI_ADDR] % size == address % size);
}
