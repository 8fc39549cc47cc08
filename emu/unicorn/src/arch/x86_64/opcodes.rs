//! What the engine must know of an x86 instruction, told from its opcode.

use iced_x86::{Decoder, DecoderOptions, Register};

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
    /// It raises these SSE flags, and must not.
    Quiet(u32),
}

/// The bytes from the opcode on.
fn opcode(bytes: &[u8]) -> &[u8] {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    &bytes[bytes.iter().take_while(is_prefix).count()..]
}

/// The field of a ModRM byte that extends the opcode.
fn extension(modrm: u8) -> u8 {
    modrm >> 3 & 7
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
        // Approximate reciprocals, and the rounding of `floor` and `nearbyint`.
        [0x0f, 0x52 | 0x53, ..] => Repair::Quiet(0x3f),
        [0x0f, 0x3a, 0x08..=0x0b, .., mode] if mode & 8 != 0 => Repair::Quiet(0x20),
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
        // When the count ends, loope and loopne lose the flags that their block has set.
        [0xe0 | 0xe1, ..] => Effects::STEP,
        [0xa4..=0xa7 | 0xaa..=0xaf] => Effects::REPEATS.when(bytes.iter().any(|byte| byte & 0xfe == 0xf2)),
        // rcl, rcr and setcc with a memory operand, which lose the flags on a fault.
        [0xc0 | 0xc1 | 0xd0..=0xd3, modrm @ 0..0xc0, ..] => Effects::FLAGS.when(matches!(extension(modrm), 2 | 3)),
        [0x0f, 0x90..=0x9f, 0..0xc0, ..] => Effects::FLAGS,
        // Bit tests, whose undefined flags would depend on where the block begins.
        [0x0f, 0xa3 | 0xab | 0xb3 | 0xba | 0xbb, ..] => Effects::FLAGS,
        [0x0f, second @ (0x10..=0x17 | 0x28..=0x2f | 0x38 | 0x3a | 0x50..=0x7f | 0xc2..=0xc6 | 0xd0..=0xff), ..] => {
            let computes = matches!(second, 0x2a | 0x2c..=0x2f | 0x3a | 0x51..=0x53 | 0x58..=0x5f | 0x7c | 0x7d)
                || matches!(second, 0xc2 | 0xd0 | 0xe6);
            let enters_mmx = second == 0x77 || second == 0x2a || has_mmx_operand(bytes);
            Effects::VECTORS | Effects::X87.when(enters_mmx) | Effects::FLOAT.when(computes)
        }
        _ => Effects::empty(),
    };
    Effects::GPRS | special | Effects::TAP.when(repair(bytes).is_some() || has_string_lengths(bytes))
}

/// `pcmpestri` and `pcmpestrm`.
pub fn has_string_lengths(bytes: &[u8]) -> bool {
    matches!(opcode(bytes), [0x0f, 0x3a, 0x60 | 0x61, ..])
}

/// Whether an instruction of the three-byte maps has REX.W.
pub fn is_wide(bytes: &[u8]) -> bool {
    bytes[..bytes.len() - opcode(bytes).len()].last().is_some_and(|prefix| prefix >> 3 == 9)
}

fn has_mmx_operand(bytes: &[u8]) -> bool {
    let decoded = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
    (0..decoded.op_count()).any(|operand| (Register::MM0..=Register::MM7).contains(&decoded.op_register(operand)))
}
