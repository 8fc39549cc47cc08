//! `mremap`: shrinking, growing and moving a mapping.

use std::ops::Range;

use trapbox_machine::memory::{Backing, Mapping};

use super::{lock, map::holds_data};
use crate::{
    Errno,
    errno::require,
    syscall::{Call, SysResult, named_bits},
};

named_bits! { pub(super) FLAGS: u64; MREMAP_MAYMOVE = 1, MREMAP_FIXED = 2, MREMAP_DONTUNMAP = 4, }

pub(super) fn mremap(call: &mut Call<'_>) -> SysResult {
    let [address, old_length, new_length, flags, target, _] = call.args;
    let (start, space) = (call.arch.untagged(address), call.space);
    require(flags <= 7 && (flags == 0 || flags & MREMAP_MAYMOVE != 0), Errno::EINVAL)?;
    require(flags & MREMAP_DONTUNMAP == 0 || old_length == new_length, Errno::EINVAL)?;
    require(start.is_multiple_of(call.kernel.page_size), Errno::EINVAL)?;
    let old_length = call.whole_pages(old_length).ok_or(Errno::EINVAL)?;
    let new_length = call.whole_pages(new_length).filter(|&length| length != 0).ok_or(Errno::EINVAL)?;
    let (mapping, user_end) = (call.kernel.memory.mapping(space, start).cloned(), call.kernel.layout.user.end);
    require(new_length <= user_end, Errno::EINVAL)?;
    let mapping = mapping.ok_or(Errno::EFAULT)?;
    let old_end = start.checked_add(old_length).filter(|&end| end <= user_end).ok_or(Errno::EINVAL)?;
    let (must_move, kept) = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) != 0, start..start + old_length.min(new_length));
    if !must_move && new_length <= old_length {
        call.unmap(kept.end..old_end)?;
        return Ok(start);
    }

    // Even a target that is only a hint must be sound.
    if must_move {
        require(target.is_multiple_of(call.kernel.page_size) && target <= user_end - new_length, Errno::EINVAL)?;
        require(target + new_length <= start || old_end <= target, Errno::EINVAL)?;
    }
    // A length of zero asks for a second mapping of shared pages.
    require(old_length != 0 || mapping.is_shared(), Errno::EINVAL)?;
    require(kept.end <= mapping.end, Errno::EFAULT)?;
    let growth = if flags & MREMAP_DONTUNMAP != 0 { new_length } else { new_length.saturating_sub(old_length) };
    check_growth(call, &mapping, start, new_length, growth)?;
    let in_place = start..start.saturating_add(new_length);
    let place = if flags & MREMAP_FIXED != 0 {
        call.fixed_range(target, new_length)?
    } else if !must_move && call.kernel.is_free(space, old_end..in_place.end) {
        in_place
    } else {
        require(flags & MREMAP_MAYMOVE != 0, Errno::ENOMEM)?;
        call.free_range(if must_move { target } else { 0 }, new_length)?
    };

    let cut_off = call.kernel.mapped_parts(space, kept.end..old_end);
    let replaced = call.kernel.mapped_parts(space, place.clone());
    let memory = &mut call.kernel.memory;
    // The new part comes first, since it may be the only thing that keeps the file's contents alive.
    memory.map(space, piece(&mapping, kept.end, place.start + (kept.end - start)..place.end));
    if place.start != start {
        memory.relocate(space, kept.clone(), place.start);
        memory.unmap(space, kept.end..old_end);
        if flags & MREMAP_DONTUNMAP != 0 {
            memory.map(space, piece(&mapping, start, kept));
        }
        call.kernel.write_back_parts(cut_off);
        call.kernel.write_back_parts(replaced);
    }
    Ok(place.start)
}

/// A mapping at `range` of what `original` has, or would have, from `address` on.
fn piece(original: &Mapping, address: u64, range: Range<u64>) -> Mapping {
    Mapping { start: range.start, end: range.end, backing: original.backing_at(address), ..original.clone() }
}

fn check_growth(call: &mut Call<'_>, mapping: &Mapping, start: u64, length: u64, growth: u64) -> Result<(), Errno> {
    if let Backing::Object { offset, .. } = mapping.backing_at(start) {
        require(offset.checked_add(length).is_some_and(|end| end <= i64::MAX as u64), Errno::EINVAL)?;
    }
    if lock::is_locked(mapping) {
        lock::require_allowance(call, &(mapping.start..mapping.end.saturating_add(growth)), Errno::EAGAIN)?;
    }
    call.require_mapping_slot()?;
    call.require_room(growth, holds_data(mapping))?;
    if holds_data(mapping) { call.require_commitment(growth) } else { Ok(()) }
}
