use trapbox_isa::{Description, Operation};

use super::Table;

pub(super) static TABLE: Table = Table {
    irelative: 37,
    // The CPU counts from the end of the four bytes that are patched.
    addend_bias: 4,
    relocates_locals: false,
    addresses_made: |_, code, _| code.iter().filter_map(constant).collect(),
    guard: |_| None,
    is_guarded_by_system: |found| matches!(found.extension, "xsave" | "xsavec" | "rtm" | "pku" | "shstk"),
    find_code: None,
};

/// Code at a fixed address has addresses as constants.
fn constant(instruction: &Description) -> Option<u64> {
    if let Operation::MoveConstant(constant) = instruction.operation { Some(constant) } else { None }
}
