//! The record of one history's dealings with the host.

use std::{any::Any, cell::RefCell, collections::BTreeMap, rc::Rc};

use super::HostResult;

/// About 64 MiB of host memory. Past this, nothing more is recorded and replay is off.
const MOST_ENTRIES: usize = 1 << 20;
/// The same for the bytes that observations take.
const MOST_OBSERVED: usize = 256 << 20;
/// What an observation costs beside its own data.
const OBSERVATION_SIZE: usize = 128;

#[derive(Default)]
struct Record {
    /// How many operations the foremost clone has done.
    length: u64,
    /// By operation number. The usual outcome, `Ok(0)`, isn't stored, so that output costs no memory.
    outcomes: BTreeMap<u64, HostResult<u64>>,
    /// By operation number, for those that found something.
    observations: BTreeMap<u64, Rc<dyn Any>>,
    observed_bytes: usize,
    overflowed: bool,
}

/// A position in a record that all clones share. Whichever clone reaches an operation first performs it.
#[derive(Clone, Default)]
pub(crate) struct Journal {
    record: Rc<RefCell<Record>>,
    position: u64,
    /// Whether this clone may only repeat outcomes.
    is_sealed: bool,
}

impl Journal {
    /// Runs `operation`, unless a clone has been here before: then gives the outcome that it got.
    pub fn perform(&mut self, operation: impl FnOnce() -> HostResult<u64>) -> HostResult<u64> {
        let number = self.position;
        self.position += 1;
        let mut record = self.record.borrow_mut();
        if number < record.length {
            return record.outcomes.get(&number).copied().unwrap_or(Ok(0));
        }
        if self.is_sealed {
            return Err(rustix::io::Errno::IO);
        }
        let outcome = operation();
        record.length = self.position;
        if outcome != Ok(0) {
            record.overflowed |= record.outcomes.len() == MOST_ENTRIES;
            if !record.overflowed {
                record.outcomes.insert(number, outcome);
            }
        }
        outcome
    }

    /// From here on, an operation that no clone has performed fails.
    pub fn seal(&mut self) {
        self.is_sealed = true;
    }

    /// As [`Self::perform`], for a look at the host that usually finds nothing new. What it does find comes with the
    /// number of bytes that it holds.
    pub fn observe<T: 'static>(&mut self, look: impl FnOnce() -> Option<(T, usize)>) -> Option<Rc<T>> {
        let number = self.position;
        self.position += 1;
        let mut record = self.record.borrow_mut();
        if number < record.length {
            return Rc::clone(record.observations.get(&number)?).downcast().ok();
        }
        if self.is_sealed {
            return None;
        }
        record.length = self.position;
        let (found, size) = look()?;
        let found = Rc::new(found);
        record.observed_bytes = record.observed_bytes.saturating_add(OBSERVATION_SIZE + size);
        record.overflowed |= record.observed_bytes > MOST_OBSERVED;
        if !record.overflowed {
            record.observations.insert(number, Rc::clone(&found) as _);
        }
        Some(found)
    }

    /// Records nothing more.
    pub(super) fn give_up(&mut self) {
        self.record.borrow_mut().overflowed |= !self.is_sealed;
    }

    pub fn is_complete(&self) -> bool {
        !self.record.borrow().overflowed
    }
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn a_sealed_clone_performs_and_records_nothing() {
        let mut live = Journal::default();
        let mut sealed = live.clone();
        sealed.seal();
        assert_eq!(live.perform(|| Ok(7)), Ok(7));
        assert_eq!(sealed.perform(|| panic!("done twice")), Ok(7));
        assert_eq!(sealed.perform(|| panic!("done by a sealed clone")), Err(Errno::IO));
        assert_eq!(live.perform(|| Ok(9)), Ok(9));
    }

    #[test]
    fn a_clone_repeats_outcomes_but_not_operations() {
        let mut first = Journal::default();
        let mut second = first.clone();
        let outcomes = [Ok(0), Ok(7), Err(Errno::NOSPC)];
        for outcome in outcomes {
            assert_eq!(first.perform(|| outcome), outcome);
        }
        for outcome in outcomes {
            assert_eq!(second.perform(|| panic!("done twice")), outcome);
        }
        assert_eq!(second.perform(|| Ok(9)), Ok(9));
        assert_eq!(first.perform(|| panic!("done twice")), Ok(9));
    }
}
