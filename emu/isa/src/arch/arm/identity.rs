//! What Linux tells a program of a 32-bit Arm CPU.

use super::extensions::*;
use crate::{Cpu, System, bits::Bits, cpu::Feature, extension::Set};

pub const COUNTER_HERTZ: u64 = 1_000_000_000;
/// For a CPU that is no real one. Implementer zero is reserved for software.
pub const SOFTWARE_MIDR: u32 = 0x000f_0000;
const ALWAYS: Set = Set::NONE;
const VFPV3_D16: u64 = 1 << 14;

const HWCAP: &[Feature] = &[
    Feature(1, "half", ALWAYS),
    Feature(2, "thumb", ALWAYS),
    Feature(4, "fastmult", ALWAYS),
    Feature(6, "vfp", VFP),
    Feature(7, "edsp", ALWAYS),
    Feature(12, "neon", NEON),
    Feature(13, "vfpv3", VFPV3),
    Feature(15, "tls", ALWAYS),
    Feature(16, "vfpv4", VFPV4),
    Feature(17, "idiva", IDIV),
    Feature(18, "idivt", IDIV),
    Feature(19, "vfpd32", D32),
    // Large physical addresses came with the divide instruction, and make `ldrd` atomic.
    Feature(20, "lpae", Set::of(&[IDIV, MP])),
    Feature(24, "asimddp", DOTPROD),
];
const HWCAP2: &[Feature] = &[
    Feature(0, "aes", AES),
    Feature(1, "pmull", AES),
    Feature(2, "sha1", SHA2),
    Feature(3, "sha2", SHA2),
    Feature(4, "crc32", CRC),
    Feature(5, "sb", SB),
];

fn has_only_16_doubles(cpu: &Cpu) -> bool {
    cpu.advertised & (VFPV3 | D32) == VFPV3
}

fn version(cpu: &Cpu) -> usize {
    6 + usize::from(cpu.advertised.contains(V7)) + usize::from(cpu.advertised.contains(V8))
}

pub fn hwcap(cpu: &Cpu) -> [u64; 2] {
    [cpu.feature_bits(HWCAP) | (VFPV3_D16 * u64::from(has_only_16_doubles(cpu))), cpu.feature_bits(HWCAP2)]
}

pub fn platform(cpu: &Cpu) -> &'static str {
    ["v6l", "v7l", "v8l"][version(cpu) - 6]
}

pub fn cpuinfo(cpu: &Cpu, index: usize, system: System) -> String {
    let mut features = cpu.feature_names(&[HWCAP, HWCAP2]);
    if has_only_16_doubles(cpu) {
        features = features.replace("vfpv3", "vfpv3 vfpv3d16");
    }
    let (midr, version) = (cpu.model, version(cpu));
    let board = if index + 1 == system.processors {
        "Hardware\t: trapbox\nRevision\t: 0000\nSerial\t\t: 0000000000000000\n"
    } else {
        ""
    };
    // An ARM1176 has the identification scheme of ARMv7, so Linux gives 7 as its architecture.
    format!(
        "processor\t: {index}\nmodel name\t: ARMv{version} Processor rev {} ({})\nBogoMIPS\t: {}.00\n\
         Features\t: {features}\n{}\n{board}",
        midr & 15,
        platform(cpu),
        COUNTER_HERTZ / 500_000,
        describe_midr(midr, version.max(7) as u32),
    )
}

/// The lines of `/proc/cpuinfo` that come from the main ID register, on AArch64 too.
pub fn describe_midr(midr: u32, architecture: u32) -> String {
    let (implementer, variant, part, revision) =
        (midr.bits(31, 24), midr.bits(23, 20), midr.bits(15, 4), midr.bits(3, 0));
    format!(
        "CPU implementer\t: {implementer:#04x}\nCPU architecture: {architecture}\nCPU variant\t: {variant:#x}\n\
         CPU part\t: {part:#05x}\nCPU revision\t: {revision}\n"
    )
}
