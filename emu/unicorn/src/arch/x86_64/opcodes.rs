//! What the engine must know of an x86 instruction, told from its opcode.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};
use trapbox_isa::x86_64::{StackUse, extension, opcode, prefixes};

use crate::instruction::Effects;

/// What Unicorn gets wrong about a floating-point instruction, and a tap puts right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repair {
    /// It reads or clears exception flags, which are still in softfloat.
    Status,
    /// It loads control bits, unchecked.
    Control,
    /// `fnstenv` doesn't mask the exceptions.
    Environment,
    /// An x87 division raises zero-divide for any dividend.
    Division,
    /// `fcomi` doesn't clear OF, SF and AF.
    Comparison,
    /// It raises SSE's inexact flag, and must not.
    Exact,
    /// It works on MMX registers, and doesn't hand the x87's stack over to them.
    Mmx,
}

pub fn repair(bytes: &[u8]) -> Option<Repair> {
    Some(match *opcode(bytes) {
        [first @ (0xd9 | 0xdd), modrm @ 0..0xc0, ..] => match (first, extension(modrm)) {
            (_, 0..4) => return None,
            (0xd9, 6) => Repair::Environment,
            (_, 4..7) => Repair::Control,
            _ => Repair::Status,
        },
        [0xdb, 0xe2] | [0xdf, 0xe0] => Repair::Status,
        [0xdb, 0xe3] => Repair::Control,
        [0xd8 | 0xda | 0xdc | 0xde, modrm, ..] if extension(modrm) >= 6 => Repair::Division,
        [0xdb | 0xdf, 0xe8..=0xf7] => Repair::Comparison,
        // fxsave and stmxcsr, then fxrstor and ldmxcsr.
        [0x0f, 0xae, modrm @ 0..0xc0, ..] if matches!(extension(modrm), 0 | 3) => Repair::Status,
        [0x0f, 0xae, modrm @ 0..0xc0, ..] if matches!(extension(modrm), 1 | 2) => Repair::Control,
        // The rounding of `floor` and `nearbyint`.
        [0x0f, 0x3a, 0x08..=0x0b, .., mode] if mode & 8 != 0 => Repair::Exact,
        // SSSE3
        [0x0f, 0x38, 0x00..=0x1e, ..] | [0x0f, 0x3a, 0x0f, ..] if !prefixes(bytes).contains(&0x66) => Repair::Mmx,
        _ => return None,
    })
}

/// Whether an instruction reports a pending x87 exception.
pub fn waits(bytes: &[u8]) -> bool {
    match *opcode(bytes) {
        [0xd9 | 0xdd, modrm @ 0..0xc0, ..] => extension(modrm) < 6,
        [0xdb, 0xe2 | 0xe3] | [0xdf, 0xe0] => false,
        [0x9b | 0xd8..=0xdf, ..] => true,
        _ => false,
    }
}

pub fn effects(bytes: &[u8]) -> Effects {
    let special = match *opcode(bytes) {
        // The stepper drops all results where fldenv, frstor, fxrstor or ldmxcsr fails halfway.
        [0xd9 | 0xdd, modrm @ 0..0xc0, ..] if extension(modrm) == 4 => Effects::X87 | Effects::FLOAT | Effects::STEP,
        [0x0f, 0xae, modrm @ 0..0xc0, ..] => match extension(modrm) {
            1 => Effects::VECTORS | Effects::X87 | Effects::FLOAT | Effects::STEP,
            2 => Effects::FLOAT | Effects::STEP,
            _ => Effects::FLOAT,
        },
        [0x9b | 0xd8..=0xdf, ..] => Effects::X87 | Effects::FLOAT,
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
        [0x0f, second @ (0x10..=0x17 | 0x28..=0x2f | 0x38 | 0x3a | 0x50..=0x7f | 0xc2..=0xc6 | 0xd0..=0xff), ..] => {
            let computes = matches!(second, 0x2a | 0x2c..=0x2f | 0x3a | 0x51 | 0x58..=0x5f | 0x7c | 0x7d)
                || matches!(second, 0xc2 | 0xd0 | 0xe6);
            let enters_mmx = second == 0x77 || second == 0x2a || has_mmx_operand(bytes);
            let extreme = Effects::EXTREME.when(matches!(second, 0x5d | 0x5f));
            Effects::VECTORS | Effects::X87.when(enters_mmx) | Effects::FLOAT.when(computes) | extreme
        }
        _ => Effects::empty(),
    };
    let is_tapped = repair(bytes).is_some() || StackUse::of(bytes).is_some() || has_string_lengths(bytes);
    Effects::GPRS | special | Effects::TAP.when(is_tapped)
}

/// Whether it is one of the common SSE instructions, which leave the integer registers alone.
pub fn writes_only_vectors(bytes: &[u8]) -> bool {
    matches!(opcode(bytes), [0x0f, 0x10..=0x17 | 0x28 | 0x29 | 0x51..=0x76 | 0x7f | 0xc2 | 0xc6 | 0xd8..=0xfe, ..])
}

/// `pcmpestri` and `pcmpestrm`.
pub fn has_string_lengths(bytes: &[u8]) -> bool {
    matches!(opcode(bytes), [0x0f, 0x3a, 0x60 | 0x61, ..])
}

/// Whether an instruction of the three-byte maps has REX.W.
pub fn is_wide(bytes: &[u8]) -> bool {
    prefixes(bytes).last().is_some_and(|prefix| prefix >> 3 == 9)
}

fn decode(bytes: &[u8]) -> iced_x86::Instruction {
    Decoder::new(64, bytes, DecoderOptions::NONE).decode()
}

/// Of a minimum or a maximum: the register that it writes, and the width and number of the lanes.
pub fn extreme_result(bytes: &[u8]) -> (usize, u32, u32) {
    let decoded = decode(bytes);
    let (width, lanes) = match decoded.mnemonic() {
        Mnemonic::Minss | Mnemonic::Maxss => (32, 1),
        Mnemonic::Minps | Mnemonic::Maxps => (32, 4),
        Mnemonic::Minsd | Mnemonic::Maxsd => (64, 1),
        _ => (64, 2),
    };
    (decoded.op0_register() as usize - Register::XMM0 as usize, width, lanes)
}

fn has_mmx_operand(bytes: &[u8]) -> bool {
    let decoded = decode(bytes);
    (0..decoded.op_count()).any(|operand| (Register::MM0..=Register::MM7).contains(&decoded.op_register(operand)))
}
