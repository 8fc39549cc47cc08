//! Steers Unicorn's code buffer next to the program's own code.
//!
//! Translated code calls a helper for each block and each access. Within 2 GiB those are direct calls; further away
//! they are indirect, and their mispredictions take about a quarter of a large guest's time. Unicorn lets the kernel
//! place the buffer, and Linux takes the highest gap that fits. So the gaps above the program are reserved meanwhile.

use std::{ffi::c_void, ptr};

use rustix::mm::{self, MapFlags, ProtFlags};
use trapbox_machine::memory::address_space_cap;

/// Other threads go on mapping memory meanwhile, so this much must stay free below the program.
const ROOM_BELOW: u64 = 1 << 44;

/// Address space without memory or access, for as long as it lives.
struct Reservation {
    start: *mut c_void,
    length: usize,
}

impl Reservation {
    fn new(length: usize) -> Option<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice aliases nothing.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), length, ProtFlags::empty(), flags) }.ok()?;
        Some(Self { start, length })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the range.
        let _ = unsafe { mm::munmap(self.start, self.length) };
    }
}

/// Calls `open`, so that the next mapping of `length` bytes lies just below the program, if that can be done.
pub fn near_program<T>(length: usize, open: impl FnOnce() -> T) -> T {
    let program = unicorn_engine::uc_emu_start as *const () as usize;
    // With a cap on address space, the reservations could take what other threads need.
    let is_capped = address_space_cap().is_some();
    let mut reservations = Vec::new();
    if cfg!(target_arch = "x86_64") && !is_capped && program as u64 > 2 * ROOM_BELOW {
        let mut size = ROOM_BELOW as usize;
        while size >= length {
            match Reservation::new(size).filter(|reservation| reservation.start.addr() > program) {
                Some(reservation) => reservations.push(reservation),
                None => size /= 2,
            }
        }
    }
    open()
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_comes_within_reach_of_a_direct_call() {
        let mapping = near_program(64 << 20, || Reservation::new(64 << 20)).unwrap();
        assert!(mapping.start.addr().abs_diff(unicorn_engine::uc_emu_start as *const () as usize) < 1 << 31);
    }
}
