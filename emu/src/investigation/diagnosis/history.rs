//! Which page's history belongs in a report, and what that history adds to the diagnosis.

use std::ops::Range;

use trapbox_machine::memory::{Backing, Label, Mapping, PAGE_SIZE};

use super::{Case, NULL_PAGES, data::CONSTANT_HINT};
use crate::{
    Cause, Fault,
    investigation::replay::{PageQuestion, PageRecord},
    report::{Address, PageAction},
    runner::Now,
};

/// No process can map anything above this.
const HIGHEST_ADDRESS: u64 = 1 << 56;

/// Bytes whose page's history belongs in the report.
pub(crate) struct Suspect {
    pub bytes: Range<u64>,
    pub is_code: bool,
}

impl Suspect {
    /// `length` is that of the instruction at pc.
    pub(super) fn of(case: &Case<'_>, fault: &Fault, misread_from: Option<u64>, length: u64) -> Option<Self> {
        let pc = fault.pc.0;
        let jumped_from = case.arrival().map(|branch| branch.from).filter(|_| !fault.related_code.is_empty());
        let generated = [Some(pc), jumped_from].into_iter().flatten().find(|it| case.target.is_generated(*it));
        let code = misread_from.or(generated).or((fault.cause == Cause::StaleCode).then_some(pc));
        if let Some(start) = code.filter(|_| fault.cause != Cause::Protection) {
            return Some(Self { bytes: start..start + length, is_code: true });
        }
        use Cause::*;
        let has_history = matches!(fault.cause, Unmapped | Protection | NotExecutable | BadJump | Wx);
        let start = fault.address?.0;
        (has_history && (NULL_PAGES..HIGHEST_ADDRESS).contains(&start))
            .then(|| Self { bytes: start..start + 1, is_code: false })
    }

    pub fn question(self, now: &Now<'_>) -> PageQuestion {
        let page = self.bytes.start / PAGE_SIZE * PAGE_SIZE;
        let mapping = now.memory.mapping(now.space, page);
        let shared = match mapping.filter(|it| it.is_shared()).map(|it| it.backing_at(page)) {
            Some(Backing::Object { id, offset }) => Some((id, offset)),
            _ => None,
        };
        let watched = match mapping {
            _ if !self.is_code => 0..0,
            // On the stack and the heap, the rest of the page has nothing to do with the code.
            Some(Mapping { label: Label::Special(_), .. }) => {
                self.bytes.start - page..(self.bytes.end - page).min(PAGE_SIZE)
            }
            _ => 0..PAGE_SIZE,
        };
        PageQuestion { pid: now.pid, bytes: self.bytes, shared, watched }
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
    fault.history = record.events;
    if let Some(hint) = hint_from_history(fault) {
        hint.clone_into(&mut fault.hint);
    }
}

fn hint_from_history(fault: &Fault) -> Option<&'static str> {
    let last = fault.history.iter().rfind(|event| !matches!(event.action, PageAction::Write | PageAction::Flush))?;
    let is_users = last.by.as_ref().is_some_and(|frame| !frame.system);
    Some(match (fault.cause, last.action, last.error.as_deref()) {
        (Cause::NotExecutable | Cause::Protection, PageAction::Protect, Some(error)) if error.contains("aligned") => {
            "check mprotect's result, and pass it the start of the page"
        }
        (Cause::NotExecutable | Cause::Protection, PageAction::Protect, Some(_)) => {
            "check mprotect's result: it failed, and left the protection as it was"
        }
        (Cause::Protection, PageAction::Protect, None) if is_users && fault.hint == CONSTANT_HINT => {
            "the last mprotect above made the page read-only: check its range, which covers whole pages"
        }
        // The dynamic loader unmaps what it has reserved and read, so a stray pointer may find such a page too.
        (Cause::Unmapped | Cause::BadJump, PageAction::Unmap, None) if is_users => {
            "the page was mapped once: look for a use after munmap, free or dlclose"
        }
        _ => return None,
    })
}
