//! Finds a caller by reading the function itself: forwards to a return, or from its start through its prologue.

mod explore;
mod instruction;
mod prologue;

use explore::{Path, Verdict, explore};
pub(crate) use instruction::{Effect, Flow, Instruction, gather};

use crate::{Frame, Process, Registers, Unwinder};

/// A caller whose address follows a call instruction.
pub(crate) struct Reading {
    pub caller: Registers,
    pub used_frame_pointer: bool,
}

fn decode(process: &dyn Process, registers: &Registers, address: u64) -> Option<Instruction> {
    (registers.abi().decode)(process.code(address, &mut [0; 16]), address, registers.mode)
}

/// Whether a call ends at the pc, and then its target if it is direct.
pub(crate) fn call_before(process: &dyn Process, registers: &Registers) -> Option<Option<u64>> {
    registers.abi().call_lengths.iter().find_map(|&length| {
        match decode(process, registers, registers.pc.wrapping_sub(length.into()))? {
            Instruction { flow: Flow::Call(target), length: found, .. } if found == length => Some(target),
            _ => None,
        }
    })
}

pub(crate) fn read(unwinder: &Unwinder<'_>, frame: &Frame) -> Option<Reading> {
    let address = frame.address.for_lookup();
    let function = unwinder.process.module(address).and_then(|module| module.function(address));
    to_return(unwinder, frame, function.clone()).or_else(|| match function {
        Some(function) => prologue::read(unwinder, frame, function, true),
        // An interrupted function may have no prologue, and then the one before it is found.
        None => prologue::read(unwinder, frame, prologue::search(unwinder, frame)?, !frame.is_interrupted()),
    })
}

fn to_return(unwinder: &Unwinder<'_>, frame: &Frame, function: Option<std::ops::Range<u64>>) -> Option<Reading> {
    let (arch, abi) = (frame.registers.arch, frame.registers.abi());
    let mut start = Path::new(frame.registers.clone(), false);
    start.has_called = !frame.is_interrupted();
    explore(unwinder, start, |path, instruction| {
        // A call may never return, and then what follows it is another function: that shows by its prologue.
        let has_left = match &function {
            Some(function) => path.registers.pc == function.end,
            None => abi.link.is_none() && path.has_stored(abi.frame_pointer) && !frame.is_interrupted(),
        };
        if path.has_called && (has_left || begins_function(path, instruction)) {
            return Verdict::Abandon;
        }
        let link = match (instruction.flow, abi.link) {
            (Flow::Return(link), _) => link,
            (Flow::Indirect, Some(link)) if path.has_loaded(link) => link,
            _ => return Verdict::Continue,
        };
        let mut path = path.clone();
        path.apply(unwinder, instruction);
        let mut caller = path.registers.keeping(abi.preserved & u64::from(u32::MAX) | 1 << abi.sp);
        let Some(return_address) = path.registers.at(link) else { return Verdict::Abandon };
        caller.jump(unwinder.strip(arch, return_address));
        if !unwinder.is_return_site(&caller) {
            return Verdict::Abandon;
        }
        Verdict::Found(Reading { caller, used_frame_pointer: path.used_frame_pointer })
    })
}

/// After a call the link register holds nothing of the caller's, so only a new function would save it.
fn begins_function(path: &Path, instruction: &Instruction) -> bool {
    let abi = path.registers.abi();
    let moves_sp = instruction.effects.iter().any(|it| matches!(it, Effect::Add { to, .. } if *to == abi.sp));
    let saves_link = instruction.effects.iter().any(|effect| {
        matches!(effect, Effect::Store { register, base, .. } if Some(*register) == abi.link && *base == abi.sp)
    });
    // arm also uses the link register for locals, which it spills without moving the stack pointer.
    saves_link
        && !abi.link.is_some_and(|link| path.has_loaded(link))
        && (moves_sp || path.registers.arch != trapbox_machine::Arch::Arm)
}

pub(crate) enum Progress {
    BeforePrologue,
    InBody,
    Unknown,
}

/// How far an interrupted function has come, judged by whether it saves its return address before its next call.
pub(crate) fn progress(unwinder: &Unwinder<'_>, registers: &Registers) -> Progress {
    let saved = registers.abi().link.unwrap_or(registers.frame_pointer());
    let found = explore(unwinder, Path::new(registers.clone(), false), |path, instruction| match instruction.flow {
        Flow::Call(_) if path.has_stored(saved) => Verdict::Found(Progress::BeforePrologue),
        Flow::Call(_) => Verdict::Found(Progress::InBody),
        _ => Verdict::Continue,
    });
    found.unwrap_or(Progress::Unknown)
}
