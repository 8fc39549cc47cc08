//! The finishing of unwind tables, once their relocations are applied.

use std::collections::{BTreeSet, HashSet};

use super::{
    arch::arm::PREL31,
    layout::Layout,
    resolve::{Program, SectionId},
    role::Role,
};

fn word_at(data: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?))
}

/// Removes from `.eh_frame` each FDE in which, or in whose CIE, a relocation failed. Its bytes become `DW_CFA_nop`s
/// of the record before it, so nothing moves.
pub fn drop_frames(data: &mut [u8], failed: &BTreeSet<usize>) {
    let (mut at, mut previous, mut bad_cies) = (0, None, HashSet::new());
    while let (Some(length @ 4..), Some(to_cie)) = (word_at(data, at), word_at(data, at + 4)) {
        let end = at + 4 + length as usize;
        if end > data.len() {
            return;
        }
        let bad = failed.range(at..end).next().is_some();
        match previous {
            Some(start) if to_cie != 0 && (bad || bad_cies.contains(&(at + 4).wrapping_sub(to_cie as usize))) => {
                data[at..end].fill(0);
                data[start..][..4].copy_from_slice(&((end - start - 4) as u32).to_le_bytes());
            }
            _ => {
                bad_cies.extend(bad.then_some(at));
                previous = Some(at);
            }
        }
        at = end;
    }
}

/// An `.eh_frame_hdr` without the optional search table, whose entries couldn't reach far sections.
pub fn frame_header(layout: &Layout<'_>) -> Vec<u8> {
    const PC_RELATIVE_32: u8 = 0x1b;
    const OMITTED: u8 = 0xff;
    let Some(frames) = layout.find(Role::EhFrame) else { return Vec::new() };
    let distance = frames.address.wrapping_sub(layout.start(0, Role::EhFrameHeader) + 4) as u32;
    [[1, PC_RELATIVE_32, OMITTED, OMITTED], distance.to_le_bytes()].concat()
}

#[derive(Clone, Copy)]
enum Action {
    Inline(u32),
    Table(u64),
}

const CANT_UNWIND: Action = Action::Inline(1);

/// Sorts `.ARM.exidx`, which is searched by address. An entry holds up to the next one, so each section's entries
/// are closed by one that refuses to unwind.
pub fn sort_index(data: &mut [u8], failed: &BTreeSet<usize>, layout: &Layout<'_>, program: &Program<'_>) {
    let Some(output) = layout.find(Role::Exidx) else { return };
    let place = |at: usize| output.address + at as u64;
    let follow = |at: usize| place(at).wrapping_add_signed(PREL31.read(&data[at..]).unwrap_or(0)) & 0xffff_ffff;
    let ends = output.pieces.iter().filter_map(|&id| {
        let code = SectionId { index: program.section(id).describes?, ..id };
        Some((layout.address_of(code)? + program.section(code).size, CANT_UNWIND))
    });
    let mut entries: Vec<(u64, Action)> = ends.collect();
    for at in (0..data.len() / 8 - output.pieces.len()).map(|index| 8 * index).filter(|at| !failed.contains(at)) {
        let action = match word_at(data, at + 4) {
            _ if failed.contains(&(at + 4)) => CANT_UNWIND,
            Some(word @ (1 | 0x8000_0000..)) => Action::Inline(word),
            _ => Action::Table(follow(at + 4)),
        };
        entries.push((follow(at), action));
    }
    let distance = |to: u64, at: usize| program.arch.signed(to.wrapping_sub(place(at)));
    entries.retain(|&(start, _)| [0, data.len()].iter().all(|&at| PREL31.holds(distance(start, at))));
    // A closing entry gives way to the function that starts at the same address: the sort is stable.
    entries.sort_by_key(|&(start, _)| start);
    let last = (entries.last().map_or(output.address, |&(start, _)| start), CANT_UNWIND);
    entries.resize(data.len() / 8, last);
    for (index, (start, action)) in entries.into_iter().enumerate() {
        let relative = |to, at| distance(to, at) as u32 & 0x7fff_ffff;
        let second = match action {
            Action::Inline(word) => word,
            Action::Table(address) => relative(address, 8 * index + 4),
        };
        data[8 * index..][..8].copy_from_slice(&[relative(start, 8 * index), second].map(u32::to_le_bytes).concat());
    }
}
