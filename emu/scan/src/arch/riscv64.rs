use super::Table;

pub(super) static TABLE: Table = Table {
    irelative: 58,
    addend_bias: 0,
    relocates_locals: true,
    addresses_made: |_, _, _| Vec::new(),
    guard: |_| None,
    is_guarded_by_system: |_| false,
    find_code: None,
};
