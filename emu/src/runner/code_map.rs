//! Where a guest's code lies, for instruments that must know it at every branch.

use std::ops::Range;

use trapbox_linux::Event;
use trapbox_machine::{
    Prot, SpaceId,
    memory::{Label, Mapping},
};

use crate::{ground::symbols::HOST_LABEL, runner::Now};

/// Where a space's executable memory is.
#[derive(Clone, Default)]
pub(crate) struct CodeMap {
    /// In order.
    pub generated: Vec<Range<u64>>,
    /// The page through which the host makes its calls.
    pub host: Range<u64>,
    pub has_compiled: bool,
}

impl CodeMap {
    pub fn of(now: &Now<'_>) -> Self {
        let (mut map, target) = (Self::default(), now.target());
        for mapping in code_mappings(now) {
            match mapping.label {
                Label::Special(HOST_LABEL) => map.host = mapping.range(),
                _ if target.is_generated(mapping.start) => map.generated.push(mapping.range()),
                Label::Special(_) => {}
                _ => map.has_compiled = true,
            }
        }
        map
    }

    pub fn is_generated(&self, address: u64) -> bool {
        range_of(&self.generated, address).is_some()
    }
}

/// Tells when what is known of an address space's code is out of date.
#[derive(Clone, Default)]
pub(crate) struct Freshness {
    known: Option<SpaceId>,
}

impl Freshness {
    /// Whether the caller must look at the mappings again, which it is then taken to have done.
    pub fn renew(&mut self, now: &Now<'_>) -> bool {
        self.known.replace(now.space) != Some(now.space)
    }

    pub fn event(&mut self, event: &Event) {
        const MAPPING_SYSCALLS: [&str; 8] =
            ["mmap", "mmap2", "mprotect", "pkey_mprotect", "mremap", "munmap", "shmat", "shmdt"];
        match event {
            Event::SyscallFinished { call, .. } if call.name.is_some_and(|it| MAPPING_SYSCALLS.contains(&it)) => {}
            Event::Executed { .. } | Event::Exited { .. } => {}
            _ => return,
        }
        self.forget();
    }

    pub fn forget(&mut self) {
        self.known = None;
    }
}

pub(crate) fn code_mappings<'a>(now: &Now<'a>) -> impl Iterator<Item = &'a Mapping> {
    now.memory.mappings(now.space).filter(|mapping| mapping.prot.contains(Prot::EXEC))
}

/// Which of the ranges, which are in order, holds `address`.
pub(crate) fn range_of(ranges: &[Range<u64>], address: u64) -> Option<usize> {
    let index = ranges.partition_point(|range| range.end <= address);
    ranges.get(index).is_some_and(|range| range.contains(&address)).then_some(index)
}
