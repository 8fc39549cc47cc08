//! Rules of the hardware that emulators commonly leave out.

use trapbox_machine::Arch;

/// The address in a pointer that may carry a tag or an authentication code.
pub fn strip_pointer(arch: Arch, pointer: u64) -> u64 {
    if arch == Arch::Aarch64 { crate::pauth::address(pointer) } else { pointer }
}
