mod outline_atomics;

use trapbox_isa::{Operation, describe};
use trapbox_machine::Arch;

use super::{Reason, Table, Use};

pub(super) static TABLE: Table = Table {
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
    let description = describe(Arch::Aarch64, found.mode, found.bytes, found.address);
    let is_cntd = description.is_some_and(|it| it.operation == Operation::CountDoublewords);
    is_cntd || matches!(found.extension, "memtag" | "sme" | "gcs")
}
