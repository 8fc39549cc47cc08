//! 32-bit Arm. The decoders here find an instruction's extensions; Capstone gives its text.

mod a32;
mod alignment;
pub mod condition;
mod coprocessor;
mod describe;
mod extensions;
mod identity;
mod multiword;
mod neon;
mod patching;
mod text;
mod thumb;

pub use identity::COUNTER_HERTZ;
pub(crate) use identity::{SOFTWARE_MIDR, describe_midr};
use trapbox_machine::{BranchKind, Mode};

use super::Isa;
use crate::{
    Cpu, Trap, TrapSignal,
    bits::{halfword, word},
    decode::{Decoded, Kind},
    extension::Set,
};

pub(crate) static ISA: Isa = Isa {
    catalog: &extensions::CATALOG,
    flags_without,
    hwcap: identity::hwcap,
    platform: |cpu| Some(identity::platform(cpu)),
    cpuinfo: identity::cpuinfo,
    decode: |mode, bytes, _| Some(Encoding::fetch(mode, bytes)?.decode()),
    describe: describe::describe,
    has_valid_operands: text::has_valid_operands,
    disassembler: |mode| Box::new(text::Text::new(mode)),
    signal,
    alignment: alignment::rules,
    is_fixed_up: multiword::is_fixed_up,
    replacement: patching::replacement,
};

const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    A32(u32),
    Thumb16(u32),
    /// The first halfword is the upper one.
    Thumb32(u32),
}

impl Encoding {
    /// `None` where `bytes` ends inside the instruction.
    #[inline]
    fn fetch(mode: Mode, bytes: &[u8]) -> Option<Self> {
        Some(match (mode, halfword(bytes)?) {
            (Mode::Standard, _) => Self::A32(word(bytes)?),
            (Mode::Thumb, half @ ..0xe800) => Self::Thumb16(half),
            (Mode::Thumb, _) => Self::Thumb32(word(bytes)?.rotate_left(16)),
        })
    }

    #[inline]
    fn decode(self) -> Decoded {
        match self {
            Self::A32(word) => a32::decode(word),
            Self::Thumb16(half) => Decoded { length: 2, ..thumb::decode_short(half) },
            Self::Thumb32(word) => thumb::decode_long(word),
        }
    }

    /// A32's word for a coprocessor, VFP or NEON instruction, which Thumb encodes in nearly the same way.
    fn as_coprocessor(self) -> Option<u32> {
        match self {
            Self::A32(word) if matches!(word >> 24 & 15, 0xc..=0xe) || matches!(word >> 24, 0xf2 | 0xf3) => Some(word),
            Self::A32(word) if word & 0xff10_0000 == 0xf400_0000 => Some(word),
            Self::Thumb32(word) => thumb::as_coprocessor(word),
            _ => None,
        }
    }
}

/// A32's word for a coprocessor, VFP or NEON instruction of either instruction set.
#[inline]
pub fn coprocessor_word(mode: Mode, bytes: &[u8]) -> Option<u32> {
    Encoding::fetch(mode, bytes)?.as_coprocessor()
}

fn only(kind: Kind) -> Decoded {
    Decoded::new(4, kind, Set::NONE)
}

fn plain(needs: Set) -> Decoded {
    Decoded::new(4, Kind::Plain, needs)
}

fn branch(kind: BranchKind) -> Decoded {
    Decoded { branch: Some(kind), ..only(Kind::Plain) }
}

fn return_or_jump(returns: bool) -> Decoded {
    branch(if returns { BranchKind::Return } else { BranchKind::IndirectJump })
}

/// Compilers have no switch for most single extensions, so name the architecture and the FPU that are left.
fn flags_without(cpu: &Cpu, _: &str) -> String {
    use extensions::*;
    let has = |extension| cpu.allowed.contains(extension);
    let pick =
        |choices: &[(Set, &'static str)], least| choices.iter().find(|row| has(row.0)).map_or(least, |row| row.1);
    let architecture =
        pick(&[(V8, "armv8-a"), (IDIV | MP, "armv7ve"), (V7, "armv7-a"), (THUMB2, "armv6t2")], "armv6kz -marm");
    let fpus = [
        (FP_ARMV8 | NEON, "-mfpu=neon-fp-armv8"),
        (VFPV4 | NEON, "-mfpu=neon-vfpv4"),
        (NEON, "-mfpu=neon"),
        (VFPV4 | D32, "-mfpu=vfpv4"),
        (VFPV4, "-mfpu=vfpv4-d16"),
        (D32, "-mfpu=vfpv3"),
        (VFPV3, "-mfpu=vfpv3-d16"),
        (VFP, "-mfpu=vfp"),
    ];
    format!("-march={architecture} {}", pick(&fpus, "-mfloat-abi=soft"))
}

/// Linux takes three of the undefined instructions for a debugger's breakpoints.
fn signal(mode: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    let is_breakpoint = match Encoding::fetch(mode, bytes)? {
        Encoding::A32(word) => word == 0xe7f0_01f0 || word & 0x0ff0_00f0 == 0x0120_0070,
        Encoding::Thumb16(half) => half == 0xde01 || half >> 8 == 0xbe,
        Encoding::Thumb32(word) => word == 0xf7f0_a000,
    };
    (*trap == Trap::Deliberate && is_breakpoint).then_some(TrapSignal::TRAP_BRKPT)
}
