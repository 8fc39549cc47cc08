//! Generated code that is nonsense as it stands, and makes sense once its bytes are swapped.

use trapbox_isa::Class;

use super::{Case, generated::Entry};
use crate::{Cause, Fault};

const EXAMINED_BYTES: usize = 512;
const SHOWN_INSTRUCTIONS: usize = 12;
/// One or two bytes spell a return by chance.
const SHORTEST_SWAPPED_CODE: usize = 4;

/// A way to store code wrongly.
pub(super) struct Swap {
    /// Of the unit that starts these bytes, of which there are at least four.
    pub length: fn(&[u8]) -> usize,
    pub undo: fn(&mut [u8]),
    pub hint: &'static str,
}

impl Swap {
    /// Each unit of `N` bytes was stored with its most significant byte first.
    pub const fn units<const N: usize>() -> Self {
        Self {
            length: |bytes| N.min(bytes.len()),
            undo: <[u8]>::reverse,
            hint: "store instructions with their lowest byte first: a listing prints each as a number, highest byte first",
        }
    }

    fn undone(&self, bytes: &[u8]) -> Vec<u8> {
        let mut swapped = bytes.to_vec();
        let mut rest = &mut swapped[..];
        while rest.len() >= 4 {
            let (unit, after) = rest.split_at_mut((self.length)(rest));
            (self.undo)(unit);
            rest = after;
        }
        swapped
    }
}

/// With the address at which the swapped code starts.
pub(super) fn diagnose(case: &Case<'_>) -> Option<(Fault, u64)> {
    let entry = case.generated_entry().filter(|entry| case.is_executable(entry.address))?;
    let (Entry { address, mode, .. }, bytes) = (entry, case.bytes(entry.address, EXAMINED_BYTES));
    if case.reads_as_code(mode, &bytes) || is_at_meant_trap(case) {
        return None;
    }
    let (swap, swapped, length) = case.encoding(mode).swaps.iter().find_map(|swap| {
        let swapped = swap.undone(&bytes);
        let length = case.length_of_usable_code(mode, &swapped).filter(|length| *length >= SHORTEST_SWAPPED_CODE)?;
        Some((swap, swapped, length))
    })?;
    let mut fault = case.fault(Cause::ByteOrder, "the generated code has its bytes in the wrong order", swap.hint);
    fault.details.extend(case.whereabouts(address));
    let decoded = trapbox_isa::disassemble_run(case.arch(), mode, &swapped[..length], address);
    fault.related_code = case.lines(&swapped, address, &decoded[..decoded.len().min(SHOWN_INSTRUCTIONS)]);
    Some((fault, address))
}

/// A swapped word may be a trap by chance. Only where instructions are dense may a swapped return be chance too.
fn is_at_meant_trap(case: &Case<'_>) -> bool {
    let is_trap = trapbox_isa::classify(case.arch(), case.mode(), &case.bytes(case.pc(), 4)) == Class::Deliberate;
    is_trap && !case.has_zeros(2) && case.encoding(case.mode()).is_dense
}

/// One word proves nothing, but its reader may recognise it.
pub(super) fn swapped_word(case: &Case<'_>) -> Option<String> {
    let (mode, bytes) = (case.mode(), Swap::units::<4>().undone(&case.bytes(case.pc(), 4)));
    let instruction = trapbox_isa::disassemble(case.arch(), mode, &bytes, case.pc());
    let is_plausible = !case.encoding(mode).is_dense && instruction.length == 4 && case.is_usable(mode, &bytes);
    is_plausible.then(|| format!("with its bytes swapped this one word would be `{}`", instruction.text))
}
