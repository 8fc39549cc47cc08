mod outline_atomics;

use super::{Habits, Reason, Use};

pub(super) static HABITS: Habits = Habits {
    irelative: 1032,
    addend_bias: 0,
    relocates_locals: true,
    addresses_made: |_, _, _| Vec::new(),
    guard: |found| (found.extension == "lse" && outline_atomics::is_guarded(found)).then_some(Reason::OutlineAtomics),
    is_guarded_by_system,
    find_code: None,
};

fn is_guarded_by_system(found: &Use<'_>) -> bool {
    // The support routines of SME read the vector length with `cntd`.
    let is_cntd = found.extension == "sve" && matches!(found.bytes, [0xe0..=0xff, 0xe3, 0xe0, 0x04, ..]);
    is_cntd || matches!(found.extension, "memtag" | "sme" | "gcs")
}
