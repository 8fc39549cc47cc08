//! Locked memory. Nothing is ever swapped out, so a lock only counts towards its limit and forbids some advice.

use std::ops::Range;

use trapbox_machine::{
    Access,
    memory::{Mapping, MappingFlags},
};

use crate::{
    Errno,
    errno::require,
    process::Resource,
    syscall::{Call, SysResult},
};

pub(super) fn is_locked(mapping: &Mapping) -> bool {
    mapping.flags.contains(MappingFlags::LOCKED)
}

/// Whether the caller's limit lets all of `range` be locked. Fails with `errno` unless it forbids any lock.
pub(super) fn require_allowance(call: &Call<'_>, range: &Range<u64>, errno: Errno) -> Result<(), Errno> {
    let (limit, memory) = (call.limit(Resource::Memlock), &call.kernel.memory);
    require(limit != 0, Errno::EPERM)?;
    let locked = memory.mappings(call.space).filter(|mapping| is_locked(mapping));
    let elsewhere: u64 = locked.map(|mapping| mapping.length() - mapping.overlap(range)).sum();
    require(elsewhere.saturating_add(range.end - range.start) <= limit, errno)
}

/// The pages that the first two arguments touch.
fn touched_pages(call: &Call<'_>) -> Result<Range<u64>, Errno> {
    let (address, page_size) = (call.arch.untagged(call.args[0]), call.kernel.page_size);
    let end = address.checked_add(call.args[1]).and_then(|end| call.whole_pages(end));
    Ok(address / page_size * page_size..end.ok_or(Errno::EINVAL)?)
}

/// What comes before a hole is changed.
fn set_locked(call: &mut Call<'_>, range: Range<u64>, is_locked: bool) -> SysResult {
    call.require_splits(&range)?;
    let mapped = range.start..call.kernel.mapped_end(call.space, range.clone());
    call.kernel.memory.set_mapping_flags(call.space, mapped, MappingFlags::LOCKED, is_locked);
    call.require_mapped(range)?;
    Ok(0)
}

pub(super) fn lock(call: &mut Call<'_>, flags: u32) -> SysResult {
    const ON_FAULT: u32 = 1;
    require(flags & !ON_FAULT == 0, Errno::EINVAL)?;
    let range = touched_pages(call)?;
    require_allowance(call, &range, Errno::ENOMEM)?;
    set_locked(call, range.clone(), true)?;
    let can_fill = call.kernel.memory.mappings_in(call.space, range.clone()).all(|mapping| !mapping.prot.is_empty());
    require(can_fill || flags == ON_FAULT, Errno::ENOMEM)?;
    if flags != ON_FAULT {
        call.kernel.memory.populate(call.space, range, Access::Write);
    }
    Ok(0)
}

pub(super) fn unlock(call: &mut Call<'_>) -> SysResult {
    set_locked(call, touched_pages(call)?, false)
}

pub(super) fn lock_all(call: &mut Call<'_>) -> SysResult {
    const CURRENT_OR_FUTURE: u32 = 3;
    require(call.uint(0) <= 7 && call.uint(0) & CURRENT_OR_FUTURE != 0, Errno::EINVAL)?;
    require(call.limit(Resource::Memlock) != 0, Errno::EPERM)?;
    Ok(0)
}

pub(super) fn unlock_all(call: &mut Call<'_>) -> SysResult {
    call.kernel.memory.set_mapping_flags(call.space, call.kernel.layout.user.clone(), MappingFlags::LOCKED, false);
    Ok(0)
}
