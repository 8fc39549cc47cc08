//! Living under a cap on the host process's memory (`ulimit -v` or `-d`).

use rustix::process::{Resource, getrlimit};

/// The lower of the caps on address space and on data. Linux counts all private writable mappings as data, touched or
/// not (`may_expand_vm` in mm/mmap.c), so for us the two are nearly the same.
pub fn address_space_cap() -> Option<u64> {
    [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

/// The size for an engine's buffer of translated code, such that several sandboxes fit under the cap.
pub fn code_buffer_size(smallest: u32, wanted: u32) -> u32 {
    let share = address_space_cap().map_or(u64::MAX, |cap| 1 << (cap / 32).max(smallest.into()).ilog2());
    u64::from(wanted).min(share) as u32
}
