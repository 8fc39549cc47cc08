//! From a trap to its cause, who is to blame, and what to do. Where the evidence is thin it says what is known.

mod abort;
mod arch;
mod byte_order;
mod case;
mod data;
mod fetch;
mod generated;
mod history;
mod instruction;
mod listing;
mod zeros;

pub(crate) use case::Case;
pub(crate) use history::{Suspect, add_history};
use trapbox_isa::Trap;
use trapbox_linux::{Signal, SignalInfo};
use trapbox_machine::{Access, Arch, Exception, MemoryFault};

use crate::{Cause, Fault, Outcome, report::hex};

/// Nothing is ever mapped below this, so an access there is through a null pointer.
const NULL_PAGES: u64 = 0x8000;

/// What is known before diagnosis.
#[derive(Clone, Debug)]
pub(crate) enum Symptom {
    /// Of the instruction at the case's pc.
    Trap(Trap),
    /// A load or a store, where a core file doesn't tell which.
    Access(MemoryFault),
    /// A crash by a signal that no instruction raised.
    Signal(Signal),
    /// The process sent itself SIGABRT.
    Abort,
    /// A check has found it.
    Known(Box<Fault>),
}

pub(crate) fn signal_outcome(info: &SignalInfo) -> Outcome {
    let si_code = info.code_name().map_or_else(|| info.code.to_string(), str::to_owned);
    Outcome::Signal { signal: info.signal.to_string(), number: info.signal.number(), si_code }
}

/// What `__builtin___clear_cache` does.
pub(crate) fn how_to_flush(arch: Arch) -> &'static str {
    arch::table(arch).flush
}

/// With the bytes whose history would tell more. `None` where nothing shows why a signal came.
pub(crate) fn diagnose(case: &Case<'_>, symptom: Symptom) -> Option<(Fault, Option<Suspect>)> {
    let (mut fault, misread_from) = match misread(case, &symptom) {
        Some(found) => found,
        None => ((case.table().diagnose)(case, &symptom).or_else(|| diagnose_plainly(case, symptom))?, None),
    };
    let pc = fault.pc.0;
    let instruction = case.instruction_at(pc, case.mode()).filter(|_| !matches!(fault.cause, Cause::Abort | Cause::Wx));
    let length = instruction.as_ref().map_or(1, |(bytes, _)| bytes.len() as u64);
    if let Some((bytes, instruction)) = instruction {
        (fault.bytes, fault.instruction) = (Some(hex(&bytes)), Some(instruction.text));
    }
    fault.mapping = case.mapping(fault.address.map_or(pc, |address| address.0));
    fault.branches = case.jumps();
    let suspect = Suspect::of(case, &fault, misread_from, length);
    Some((fault, suspect))
}

/// Misread code need not trap: it may loop until a limit ends the run.
pub(crate) fn note_on_limit(case: &Case<'_>) -> Option<String> {
    let Fault { summary, hint, .. } = wrong_reading(case)?.0;
    Some(format!("it seems that {summary}; {hint}"))
}

/// Where the symptom is only the end of running bytes that were never meant to be read so. With where those start.
fn misread(case: &Case<'_>, symptom: &Symptom) -> Option<(Fault, Option<u64>)> {
    let through_zeros = || zeros::diagnose(case).map(|(fault, start)| (fault, Some(start)));
    let in_data = || instruction::ran_data(case).map(|_| (instruction::undefined(case), None));
    match symptom {
        Symptom::Known(_) | Symptom::Abort | Symptom::Trap(Trap::NotEmulated(_)) => None,
        Symptom::Signal(_) => through_zeros(),
        Symptom::Trap(Trap::Memory(MemoryFault { access: Access::Fetch, .. })) => {
            wrong_reading(case).or_else(|| through_zeros().filter(|_| case.jump_to_pc().is_none()))
        }
        Symptom::Trap(_) | Symptom::Access(_) => wrong_reading(case).or_else(through_zeros).or_else(in_data),
    }
}

/// Nearly any bytes are Thumb code, and so is swapped code. Thus ARM code that was read as Thumb is looked for before
/// a swap, and Thumb code that was read as ARM after.
fn wrong_reading(case: &Case<'_>) -> Option<(Fault, Option<u64>)> {
    let swapped = || byte_order::diagnose(case).map(|(fault, start)| (fault, Some(start)));
    let wrong_mode = || Some(((case.table().wrong_mode)(case)?, None));
    let is_dense = case.encoding(case.generated_entry().map_or(case.mode(), |entry| entry.mode)).is_dense;
    if is_dense { wrong_mode().or_else(swapped) } else { swapped().or_else(wrong_mode) }
}

fn diagnose_plainly(case: &Case<'_>, symptom: Symptom) -> Option<Fault> {
    Some(match symptom {
        Symptom::Known(fault) => *fault,
        Symptom::Abort => abort::diagnose(case),
        Symptom::Signal(_) => return None,
        Symptom::Access(fault) => data::diagnose(case, fault, "access to"),
        Symptom::Trap(trap) => diagnose_trap(case, trap),
    })
}

fn diagnose_trap(case: &Case<'_>, trap: Trap) -> Fault {
    match trap {
        Trap::Memory(fault) => match fault.access {
            Access::Fetch => fetch::diagnose(case, fault),
            Access::Read => data::diagnose(case, fault, "load from"),
            Access::Write => data::diagnose(case, fault, "store to"),
        },
        Trap::MissingExtension(name) => instruction::missing_extension(case, name),
        Trap::NotEmulated(extension) => instruction::not_emulated(case, extension),
        Trap::Privileged => instruction::privileged(case),
        Trap::Deliberate => instruction::deliberate(case),
        Trap::Undefined | Trap::Exception(Exception::Undefined) => instruction::undefined(case),
        Trap::Exception(Exception::BranchTarget) => fetch::no_landing_pad(case),
        Trap::Exception(Exception::Divide) => instruction::divide(case),
        Trap::Exception(Exception::FloatingPoint) => instruction::floating_point(case),
        Trap::Exception(Exception::Misaligned { address }) if address == case.pc() => fetch::misaligned(case),
        Trap::Exception(Exception::Misaligned { address }) => data::misaligned(case, address),
        Trap::Exception(Exception::GeneralProtection) => instruction::general_protection(case),
    }
}
