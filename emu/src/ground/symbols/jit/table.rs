//! The argument of `__register_frame`: a whole table for libgcc, and one FDE for LLVM's libunwind.

use trapbox_machine::Arch;
use trapbox_unwind::{Module, Process};

use super::{MOST_BYTES, copy};

const SIZE_LIMIT: u64 = 16 << 20;

/// The tables at `starts`, in that order.
pub(crate) fn read_all(process: &dyn Process, arch: Arch, starts: &[u64]) -> Vec<Module> {
    let mut by_address: Vec<_> = starts.iter().copied().enumerate().collect();
    by_address.sort_by_key(|&(_, start)| start);
    let (mut modules, mut room, mut end) = (Vec::new(), MOST_BYTES, 0);
    for (index, start) in by_address {
        // The FDEs of one table may be registered one by one, and the first has brought the others along.
        if start >= end
            && let Some((first, bytes)) = read(process, start, room.min(SIZE_LIMIT))
        {
            (room, end) = (room - bytes.len() as u64, first + bytes.len() as u64);
            modules.push((index, Module::from_table(arch, &bytes, first)));
        }
    }
    modules.sort_by_key(|(index, _)| *index);
    modules.into_iter().map(|(_, module)| module).collect()
}

/// Reads entries from `start` until a terminator, or until what follows a lone FDE is no entry.
/// Gives them from their first CIE on, with its address.
fn read(process: &dyn Process, start: u64, limit: u64) -> Option<(u64, Vec<u8>)> {
    let word = |address: u64| {
        let mut bytes = [0; 4];
        process.read(address, &mut bytes).then(|| u64::from(u32::from_le_bytes(bytes)))
    };
    // An FDE's second word is the distance back to its CIE, whose own second word is zero.
    let cie_of = |entry: u64| {
        let id = entry.checked_add(4)?;
        let cie = if word(id)? == 0 { entry } else { id.checked_sub(word(id)?)? };
        (word(cie + 4)? == 0 && word(cie)? > 4).then_some(cie)
    };
    let (mut first, mut end) = (start, start);
    while let Some((length, cie)) = word(end).filter(|length| *length > 4).zip(cie_of(end)) {
        let next = end.checked_add(4 + length)?;
        if next - first.min(cie) > limit || word(next - 4).is_none() {
            break;
        }
        (first, end) = (first.min(cie), next);
    }
    let mut bytes = copy(process, first, end - first).filter(|_| end > start)?;
    if first < start {
        bridge(&mut bytes, (start - first) as usize);
    }
    Some((first, bytes))
}

/// Pads the first CIE out to `start`, over whatever lies between it and the FDE that was registered.
fn bridge(bytes: &mut [u8], start: usize) {
    let length = bytes.first_chunk().map_or(0, |length| u32::from_le_bytes(*length)) as usize;
    if let Some(between) = bytes.get_mut(4 + length..start) {
        between.fill(0);
        bytes[..4].copy_from_slice(&(start as u32 - 4).to_le_bytes());
    }
}
