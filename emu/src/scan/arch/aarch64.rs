use super::{Habits, Reason, Use};

pub(super) static HABITS: Habits = Habits {
    irelative: 1032,
    addend_bias: 0,
    relocates_locals: true,
    addresses_made: |_, _, _| Vec::new(),
    guard: |found| (found.extension == "lse" && follows_outline_check(found.before)).then_some(Reason::OutlineAtomics),
    is_guarded_by_system,
    find_code: None,
};

/// `ldrb w16, [x16, ...]` and `cbz w16, ...`, as both libgcc and compiler-rt have it.
fn follows_outline_check(before: &[u8]) -> bool {
    let words: Vec<u32> = before.as_rchunks().1.iter().rev().take(2).map(|word| u32::from_le_bytes(*word)).collect();
    matches!(words[..], [branch, load] if branch & 0xff00_001f == 0x3400_0010 && load & 0xffc0_03ff == 0x3940_0210)
}

fn is_guarded_by_system(found: &Use<'_>) -> bool {
    // The support routines of SME read the vector length with `cntd`.
    let is_cntd = found.extension == "sve" && matches!(found.bytes, [0xe0..=0xff, 0xe3, 0xe0, 0x04, ..]);
    is_cntd || matches!(found.extension, "memtag" | "sme" | "gcs")
}
