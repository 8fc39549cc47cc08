//! From a trap to its cause, who is to blame, and what to do. Where the evidence is thin it says what is known.

mod abort;
mod byte_order;
mod case;
mod data;
mod fetch;
mod instruction;
mod listing;
mod pointer_auth;
mod wrong_mode;
mod zeros;

use std::ops::Range;

pub(crate) use case::Case;
use trapbox_isa::Trap;
use trapbox_linux::{Signal, SignalInfo};
use trapbox_machine::{
    Access, Exception,
    memory::{Backing, PAGE_SIZE},
};

use crate::{
    Cause, Fault, Outcome,
    replay::{PageQuestion, PageRecord},
    report::{Address, PageAction, hex},
    runner::Now,
};

/// Nothing is ever mapped below this, so an access there is through a null pointer.
const NULL_PAGES: u64 = 0x8000;

/// What is known before diagnosis.
#[derive(Clone, Debug)]
pub(crate) enum Symptom {
    Trap {
        pc: u64,
        trap: Trap,
    },
    Abort,
    /// A check has found it, or the stack shows it.
    Known(Box<Fault>),
}

impl Symptom {
    /// For a crash by a signal that no instruction raised.
    pub fn of_signal(case: &Case<'_>, signal: Signal) -> Option<Self> {
        let fault = match signal {
            Signal::FPE => instruction::divide_in_helper(case),
            _ => zeros::diagnose(case).map(|(fault, _)| fault),
        };
        fault.map(|fault| Self::Known(Box::new(fault)))
    }
}

/// Bytes whose page's history belongs in the report.
pub(crate) struct Suspect {
    pub bytes: Range<u64>,
    pub is_code: bool,
}

impl Suspect {
    pub fn question(self, now: &Now<'_>) -> PageQuestion {
        let page = self.bytes.start / PAGE_SIZE * PAGE_SIZE;
        let shared = match now.memory.mapping(now.space, page).filter(|it| it.is_shared()).map(|it| it.backing_at(page))
        {
            Some(Backing::Object { id, offset }) => Some((id, offset)),
            _ => None,
        };
        PageQuestion { pid: now.pid, bytes: self.bytes, shared, with_writes: self.is_code }
    }
}

/// Whether a process that dies of this signal has crashed, and was not merely told to stop.
pub(crate) fn is_crash(signal: Signal) -> bool {
    matches!(signal, Signal::ILL | Signal::TRAP | Signal::ABRT | Signal::BUS | Signal::FPE | Signal::SEGV)
}

pub(crate) fn signal_outcome(info: &SignalInfo) -> Outcome {
    let si_code = info.code_name().map_or_else(|| info.code.to_string(), str::to_owned);
    Outcome::Signal { signal: info.signal.to_string(), number: info.signal.number(), si_code }
}

pub(crate) fn diagnose(case: &Case<'_>, symptom: Symptom) -> (Fault, Option<Suspect>) {
    let (mut fault, mut code) = match symptom {
        Symptom::Known(fault) => (*fault, None),
        Symptom::Abort => (abort::diagnose(case), None),
        Symptom::Trap { trap: Trap::NotEmulated(needs), .. } => (instruction::not_emulated(case, needs), None),
        Symptom::Trap { trap, .. } => misread(case, trap).unwrap_or_else(|| (diagnose_trap(case, trap), None)),
    };
    let pc = fault.pc.0;
    let instruction = case.instruction_at(pc, case.mode()).filter(|_| !matches!(fault.cause, Cause::Abort | Cause::Wx));
    let length = instruction.as_ref().map_or(1, |(bytes, _)| bytes.len() as u64);
    if let Some((bytes, instruction)) = instruction {
        (fault.bytes, fault.instruction) = (Some(hex(&bytes)), Some(instruction.text));
    }
    fault.mapping = case.mapping(fault.address.map_or(pc, |address| address.0));
    fault.branches = case.jumps();

    let jumped_from = case.arrival().map(|branch| branch.from).filter(|_| !fault.related_code.is_empty());
    let generated = [Some(pc), jumped_from].into_iter().flatten().find(|address| case.target.is_generated(*address));
    code = code.or(generated).or((fault.cause == Cause::StaleCode).then_some(pc));
    let data = fault.address.map(|address| address.0).filter(|address| {
        let has_history = matches!(fault.cause, Cause::Unmapped | Cause::Protection | Cause::BadJump | Cause::Wx);
        has_history && (NULL_PAGES..1 << 56).contains(address)
    });
    let suspect = match (code, data) {
        (Some(start), _) if fault.cause != Cause::Protection => {
            Some(Suspect { bytes: start..start + length, is_code: true })
        }
        (_, data) => data.map(|start| Suspect { bytes: start..start + 1, is_code: false }),
    };
    (fault, suspect)
}

/// Where the trap is only the end of running bytes that were never meant to be read so. With where those start.
fn misread(case: &Case<'_>, trap: Trap) -> Option<(Fault, Option<u64>)> {
    let is_fetch = matches!(trap, Trap::Memory(fault) if fault.access == Access::Fetch);
    let with_start = |(fault, start)| (fault, Some(start));
    byte_order::diagnose(case)
        .map(with_start)
        .or_else(|| Some((wrong_mode::diagnose(case)?, None)))
        .or_else(|| zeros::diagnose(case).filter(|_| !is_fetch).map(with_start))
}

fn diagnose_trap(case: &Case<'_>, trap: Trap) -> Fault {
    match trap {
        Trap::Memory(fault) => pointer_auth::diagnose(case, fault).unwrap_or_else(|| match fault.access {
            Access::Fetch => fetch::diagnose(case, fault),
            _ => instruction::zeros(case).unwrap_or_else(|| data::diagnose(case, fault)),
        }),
        Trap::MissingExtension(name) => instruction::missing_extension(case, name),
        Trap::NotEmulated(extension) => instruction::not_emulated(case, extension),
        Trap::Privileged => instruction::privileged(case),
        Trap::Deliberate => instruction::deliberate(case),
        Trap::Undefined | Trap::Exception(Exception::Undefined) => instruction::undefined(case),
        Trap::Exception(Exception::BranchTarget) => fetch::no_landing_pad(case),
        Trap::Exception(Exception::Divide) => instruction::divide(case),
        Trap::Exception(Exception::FloatingPoint) => instruction::floating_point(case),
        Trap::Exception(Exception::Misaligned { address }) => data::misaligned(case, address),
        Trap::Exception(Exception::GeneralProtection) => data::general_protection(case),
    }
}

/// Adds what a replay has learnt of the suspect's page.
pub(crate) fn add_history(fault: &mut Fault, record: PageRecord) {
    if matches!(fault.cause, Cause::StaleCode | Cause::ByteOrder) {
        fault.details.extend(record.last_writer.iter().map(|writer| format!("the bytes were written by {writer}")));
        fault.origin = record.last_writer;
    }
    let place = fault.address.unwrap_or(fault.pc).0;
    if let (Some(mapping), Some(asked)) = (&mut fault.mapping, record.mapped.filter(|asked| asked.contains(&place))) {
        let joined = mapping.to_string();
        (mapping.start, mapping.end) = (mapping.start.max(Address(asked.start)), mapping.end.min(Address(asked.end)));
        fault.details.iter_mut().for_each(|line| *line = line.replace(&joined, &mapping.to_string()));
    }
    let last = record.events.iter().rfind(|event| !matches!(event.action, PageAction::Write | PageAction::Flush));
    let hint = match (fault.cause, last.map(|event| (event.action, event.error.as_deref()))) {
        (Cause::NotExecutable | Cause::Protection, Some((PageAction::Protect, Some(error)))) => Some(match error {
            _ if error.contains("aligned") => "check mprotect's result, and pass it the start of the page",
            _ => "check mprotect's result: it failed, and left the protection as it was",
        }),
        (Cause::Unmapped | Cause::BadJump, Some((PageAction::Unmap, None))) => {
            Some("the page was unmapped while a pointer to it was still in use: look for a use after free or dlclose")
        }
        _ => None,
    };
    hint.into_iter().for_each(|hint| hint.clone_into(&mut fault.hint));
    fault.history = record.events;
}
