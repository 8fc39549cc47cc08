//! Runs a function from its start with stand-ins for its registers, to learn where it has put them.

use std::ops::Range;

use super::{
    Flow, Reading,
    explore::{Path, Verdict, explore},
};
use trapbox_machine::Arch;

use crate::{
    Frame, Registers, Unwinder,
    registers::{Index, indices},
};

/// The caller's stack pointer, and its other registers by their index. Both fit arm's 32 bits.
const CFA: u64 = 0x4000_0000;
const ENTRY_VALUE: u64 = 0xf000_0000;
/// How far a function without a symbol may reach, both ways.
const LARGEST_FUNCTION: u64 = 32 << 10;

/// Looks back for the start of a function that has no symbol.
pub(super) fn search(unwinder: &Unwinder<'_>, frame: &Frame) -> Option<Range<u64>> {
    let Registers { pc, mode, .. } = frame.registers;
    let prologue_start = frame.registers.abi().prologue_start?;
    let addresses = (pc.saturating_sub(LARGEST_FUNCTION)..pc).rev().filter(|address| address % 2 == 0);
    let mut addresses = addresses.take_while(|_| unwinder.spend_fuel());
    let start =
        addresses.find_map(|address| prologue_start(unwinder.process.code(address, &mut [0; 16]), address, mode))?;
    Some(start..pc.saturating_add(LARGEST_FUNCTION))
}

/// `is_surely_inside` says that the frame's pc belongs to `function` even if no path from its start shows that.
pub(super) fn read(
    unwinder: &Unwinder<'_>,
    frame: &Frame,
    function: Range<u64>,
    is_surely_inside: bool,
) -> Option<Reading> {
    let real = &frame.registers;
    let (arch, abi) = (real.arch, real.abi());
    let path = path_to(unwinder, frame, function, is_surely_inside)?;
    let (cfa, used_frame_pointer) = cfa(&path, real)?;
    let recover = |register: Index| {
        let entry_value = Some(ENTRY_VALUE + u64::from(register));
        let is_in_place = path.registers.at(register) == entry_value;
        match path.stores.iter().find(|store| store.2 == entry_value) {
            Some(store) if !(is_in_place && path.has_loaded(register) && frame.is_interrupted()) => {
                unwinder.process.word(arch, cfa.wrapping_add(store.1).wrapping_sub(CFA)).ok()
            }
            _ => real.at(register).filter(|_| is_in_place),
        }
    };
    let return_address = abi.link.map_or_else(|| unwinder.process.word(arch, cfa.wrapping_sub(8)).ok(), recover)?;
    let mut caller = Registers::unknown(arch, unwinder.strip(arch, return_address));
    indices(abi.preserved & u64::from(u32::MAX)).for_each(|register| caller.put(register, recover(register)));
    caller.put(abi.sp, Some(cfa));
    unwinder.is_return_site(&caller).then_some(Reading { caller, used_frame_pointer })
}

/// The state at the frame's pc. Behind a switch that can't be reached, and another place in the body stands in.
fn path_to(unwinder: &Unwinder<'_>, frame: &Frame, function: Range<u64>, is_surely_inside: bool) -> Option<Path> {
    let abi = frame.registers.abi();
    let mut start = frame.registers.keeping(0);
    start.pc = function.start;
    for register in indices(abi.preserved).chain(abi.link) {
        start.put(register, Some(ENTRY_VALUE + u64::from(register)));
    }
    start.put(abi.sp, Some(if abi.link.is_some() { CFA } else { CFA - 8 }));

    let mut in_body = None;
    let found = explore(unwinder, Path::new(start, true), |path, instruction| {
        let pc = path.registers.pc;
        let is_call = matches!(instruction.flow, Flow::Call(_));
        let arrival = if frame.is_interrupted() { pc } else { pc.wrapping_add(instruction.length.into()) };
        if !function.contains(&pc) {
            return Verdict::Abandon;
        } else if arrival == frame.registers.pc {
            return Verdict::Found(path.clone());
        } else if is_call && in_body.is_none() && abi.link.is_some() {
            in_body = Some(path.clone());
        }
        Verdict::Continue
    });
    found.or(in_body.filter(|_| is_surely_inside))
}

/// The real CFA, and whether it came from the frame pointer.
fn cfa(path: &Path, real: &Registers) -> Option<(u64, bool)> {
    let fp = real.frame_pointer();
    let through = |register| Some(real.at(register)?.wrapping_add(CFA).wrapping_sub(path.registers.at(register)?));
    let frame_address = path.registers.at(fp).filter(|value| (CFA / 2..=CFA).contains(value));
    // A register that merely points at a local may have changed since, by an instruction that isn't decoded.
    let saved_at = path.stores.iter().find(|store| store.0 == fp).map(|store| store.1);
    let is_record = frame_address.zip(saved_at).is_some_and(|(value, slot)| {
        real.abi().records.iter().any(|record| value.wrapping_add_signed(record.frame_pointer) == slot)
    });
    let by_frame_pointer = || frame_address.and_then(|_| through(fp)).map(|cfa| (cfa, true));
    let by_stack_pointer = || through(real.abi().sp).map(|cfa| (cfa, false));
    match (is_record, real.arch) {
        (true, _) => by_frame_pointer().or_else(by_stack_pointer),
        // gcc's Thumb frame pointer points below the locals, not at a record.
        (false, Arch::Arm) => by_stack_pointer().or_else(by_frame_pointer),
        (false, _) => by_stack_pointer(),
    }
}
