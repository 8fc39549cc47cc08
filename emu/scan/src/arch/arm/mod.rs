mod data;
mod flow;

use trapbox_isa::{Description, Operation};
use trapbox_loader::Image;
use trapbox_machine::Mode;

use super::Table;

pub(super) static TABLE: Table = Table {
    irelative: 160,
    addend_bias: 0,
    relocates_locals: true,
    addresses_made: pooled_addresses,
    guard: |_| None,
    is_guarded_by_system: |_| false,
    find_code: Some(flow::find_code),
};

/// Arm code loads an address from a literal pool, or else its distance from a later `add` of pc.
fn pooled_addresses(image: &Image, code: &[Description], mode: Mode) -> Vec<u64> {
    /// A resolver is short, and this bounds the pairs.
    const LONGEST: usize = 256;
    let code = &code[..code.len().min(LONGEST)];
    let ahead = if mode == Mode::Thumb { 4 } else { 8 };
    let word_at = |address| Some(u32::from_le_bytes(*image.bytes_at(address)?.first_chunk()?));
    let adds = code.iter().filter(|found| found.operation == Operation::AddPc);
    let bases = adds.map(|add| (add.address as u32).wrapping_add(ahead)).chain([0]);
    let words = code.iter().filter_map(|found| match found.operation {
        Operation::LoadLiteral { address, .. } => word_at(address),
        _ => None,
    });
    words.flat_map(|word| bases.clone().map(move |base| u64::from(word.wrapping_add(base) & !1))).collect()
}
