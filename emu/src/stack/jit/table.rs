//! The argument of `__register_frame`: a whole table for libgcc, and one FDE for LLVM's libunwind.

use trapbox_unwind::Module;

use crate::stack::Target;

const SIZE_LIMIT: u64 = 16 << 20;

/// Reads entries from `start` until a terminator, or until what follows a lone FDE is no entry.
pub(super) fn read(target: &Target<'_>, start: u64) -> Option<Module> {
    let word = |address: u64| target.memory.peek_number(target.space, address, 4);
    // An FDE's second word is the distance back to its CIE, whose own second word is zero.
    let cie_of = |entry: u64| {
        let id = entry.checked_add(4)?;
        let cie = if word(id)? == 0 { entry } else { id.checked_sub(word(id)?)? };
        (word(cie + 4)? == 0 && word(cie)? > 4).then_some(cie)
    };
    let (mut first, mut end) = (start, start);
    while let Some((length, cie)) = word(end).filter(|length| *length > 4).zip(cie_of(end)) {
        let next = end.checked_add(4 + length)?;
        if next - first.min(cie) > SIZE_LIMIT || word(next - 4).is_none() {
            break;
        }
        (first, end) = (first.min(cie), next);
    }
    let mut bytes = target.bytes(first, (end - first) as usize).filter(|_| end > start)?;
    if first < start {
        bridge(&mut bytes, (start - first) as usize);
    }
    Some(Module::from_eh_frame(target.arch, &bytes, first))
}

/// Pads the first CIE out to `start`, over whatever lies between it and the FDE that was registered.
fn bridge(bytes: &mut [u8], start: usize) {
    let length = bytes.first_chunk().map_or(0, |length| u32::from_le_bytes(*length)) as usize;
    if let Some(between) = bytes.get_mut(4 + length..start) {
        between.fill(0);
        bytes[..4].copy_from_slice(&(start as u32 - 4).to_le_bytes());
    }
}
