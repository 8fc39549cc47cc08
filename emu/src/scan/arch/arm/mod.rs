mod encodings;
mod flow;

use trapbox_isa::Instruction;
use trapbox_loader::Image;
use trapbox_machine::Mode;

use super::Habits;

pub(super) static HABITS: Habits = Habits {
    irelative: 160,
    addend_bias: 0,
    relocates_locals: true,
    addresses_made: pooled_addresses,
    guard: |_| None,
    is_guarded_by_system: |_| false,
    find_code: Some(flow::find_code),
};

/// Arm code loads an address from a literal pool, or else its distance from a later `add` of pc.
fn pooled_addresses(image: &Image, listing: &[Instruction], mode: Mode) -> Vec<u64> {
    /// A resolver is short, and this bounds the pairs.
    const LONGEST: usize = 256;
    let listing = &listing[..listing.len().min(LONGEST)];
    let ahead = if mode == Mode::Thumb { 4 } else { 8 };
    let word_at = |address| Some(u32::from_le_bytes(*image.bytes_at(address)?.first_chunk()?));
    let adds = listing.iter().filter(|found| found.text.starts_with("add") && found.text.contains(", pc"));
    let bases = adds.map(|add| (add.address as u32).wrapping_add(ahead)).chain([0]);
    let words = listing.iter().filter_map(|found| word_at(found.literal?.0));
    words.flat_map(|word| bases.clone().map(move |base| u64::from(word.wrapping_add(base) & !1))).collect()
}
