//! What AArch64 has kept from 32-bit Arm.

use crate::bits::Bits;

pub fn condition_holds(condition: u32, flags: u64) -> bool {
    let [n, z, c, v] = [31, 30, 29, 28].map(|position| (flags as u32).bit(position));
    let holds = match condition >> 1 {
        0 => z,
        1 => c,
        2 => n,
        3 => v,
        4 => c && !z,
        5 => n == v,
        6 => n == v && !z,
        _ => return true,
    };
    holds != condition.bit(0)
}

/// The lines of `/proc/cpuinfo` that come from the main ID register.
pub fn describe_midr(midr: u32, architecture: u32) -> String {
    let (implementer, variant, part, revision) =
        (midr.bits(31, 24), midr.bits(23, 20), midr.bits(15, 4), midr.bits(3, 0));
    format!(
        "CPU implementer\t: {implementer:#04x}\nCPU architecture: {architecture}\nCPU variant\t: {variant:#x}\n\
         CPU part\t: {part:#05x}\nCPU revision\t: {revision}\n"
    )
}
