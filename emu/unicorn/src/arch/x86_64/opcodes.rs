//! What the engine must know of an x86 instruction, told from its opcode.

use trapbox_isa::x86_64::{extension, opcode};

use crate::instruction::Effects;

pub fn effects(bytes: &[u8]) -> Effects {
    let special = match *opcode(bytes) {
        // popf can set the trap flag.
        [0x9d] => Effects::STEP,
        // cmpxchg8b and cmpxchg16b garble the flags that their block has set, and so may pushf after a code hook.
        [0x0f, 0xc7, ..] | [0x9c] => Effects::STEP,
        // When the count ends, loope and loopne lose the flags that their block has set.
        [0xe0 | 0xe1, ..] => Effects::STEP,
        [0xa4..=0xa7 | 0xaa..=0xaf] => Effects::REPEATS.when(bytes.iter().any(|byte| byte & 0xfe == 0xf2)),
        // rcl, rcr and setcc with a memory operand, which lose the flags on a fault.
        [0xc0 | 0xc1 | 0xd0..=0xd3, modrm @ 0..0xc0, ..] => Effects::FLAGS.when(matches!(extension(modrm), 2 | 3)),
        [0x0f, 0x90..=0x9f, 0..0xc0, ..] => Effects::FLAGS,
        // Bit tests, whose undefined flags would depend on where the block begins.
        [0x0f, 0xa3 | 0xab | 0xb3 | 0xba | 0xbb, ..] => Effects::FLAGS,
        [0x0f, 0x10..=0x17 | 0x28..=0x2f | 0x38 | 0x3a | 0x50..=0x7f | 0xc2..=0xc6 | 0xd0..=0xff, ..] => {
            Effects::VECTORS
        }
        _ => Effects::empty(),
    };
    Effects::GPRS | special
}

/// Whether it is one of the common SSE instructions, which leave the integer registers alone.
pub fn writes_only_vectors(bytes: &[u8]) -> bool {
    matches!(opcode(bytes), [0x0f, 0x10..=0x17 | 0x28 | 0x29 | 0x51..=0x76 | 0x7f | 0xc2 | 0xc6 | 0xd8..=0xfe, ..])
}
