//! Living under a cap on the host process's address space (`ulimit -v`).

use rustix::process::{Resource, getrlimit};

pub fn address_space_cap() -> Option<u64> {
    getrlimit(Resource::As).current
}

/// The size for an engine's buffer of translated code, such that several sandboxes fit under the cap.
pub fn code_buffer_size(wanted: u32) -> u32 {
    const SMALLEST: u64 = 16 << 20;
    let share = address_space_cap().map_or(u64::MAX, |cap| 1 << (cap / 32).max(SMALLEST).ilog2());
    u64::from(wanted).min(share) as u32
}
