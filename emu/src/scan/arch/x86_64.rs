use super::Habits;

pub(super) static HABITS: Habits = Habits {
    irelative: 37,
    // The CPU counts from the end of the four bytes that are patched.
    addend_bias: 4,
    relocates_locals: false,
    addresses_made: |_, listing, _| listing.iter().filter_map(|instruction| constant(&instruction.text)).collect(),
    guard: |_| None,
    is_guarded_by_system: |found| matches!(found.extension, "xsave" | "xsavec" | "rtm" | "pku" | "shstk"),
    find_code: None,
};

/// Code at a fixed address has addresses as constants.
fn constant(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("mov ")?.rsplit_once(", 0x")?.1, 16).ok()
}
