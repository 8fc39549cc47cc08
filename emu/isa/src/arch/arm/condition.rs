//! Conditions, which AArch64 has kept, and the IT state that makes Thumb instructions conditional.

use crate::bits::Bits;

/// Where the flags keep ITSTATE.
pub const IT_STATE: u64 = 0x0600_fc00;

pub fn holds(condition: u32, flags: u64) -> bool {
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

pub fn it_state(flags: u64) -> u8 {
    (flags >> 8 & 0xfc | flags >> 25 & 3) as u8
}

pub fn with_it_state(flags: u64, state: u8) -> u64 {
    flags & !IT_STATE | u64::from(state & 0xfc) << 8 | u64::from(state & 3) << 25
}

/// ITSTATE after an instruction other than `it`.
pub fn advanced(state: u8) -> u8 {
    if state & 7 == 0 { 0 } else { state & 0xe0 | state << 1 & 0x1f }
}

/// Whether a Thumb instruction with this ITSTATE takes effect.
pub fn holds_in_it_block(state: u8, flags: u64) -> bool {
    state & 15 == 0 || holds((state >> 4).into(), flags)
}
