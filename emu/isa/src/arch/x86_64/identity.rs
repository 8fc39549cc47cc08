//! What an x86-64 CPU says of itself: `cpuid`, and what Linux derives from it.

use trapbox_machine::fxsave::{COMPONENTS, XSAVE_SIZE};

use super::extensions::*;
use crate::{Cpu, System, cpu::Feature, extension::Set};

/// How often the time-stamp counter ticks in a second.
pub const TSC_HERTZ: u64 = 1_000_000_000;
const VENDOR: &str = "GenuineIntel";
const LAST_LEAF: u32 = 0xd;
const LAST_EXTENDED_LEAF: u32 = 0x8000_0008;
const LINE_SIZE: u32 = 64;
const ALWAYS: Set = Set::NONE;

const LEAF_1_EDX: &[Feature] = &[
    Feature(0, "fpu", ALWAYS),
    Feature(2, "de", ALWAYS),
    Feature(3, "pse", ALWAYS),
    Feature(4, "tsc", ALWAYS),
    Feature(5, "msr", ALWAYS),
    Feature(6, "pae", ALWAYS),
    Feature(8, "cx8", ALWAYS),
    Feature(9, "apic", ALWAYS),
    Feature(13, "pge", ALWAYS),
    Feature(15, "cmov", ALWAYS),
    Feature(16, "pat", ALWAYS),
    Feature(19, "clflush", ALWAYS),
    Feature(23, "mmx", ALWAYS),
    Feature(24, "fxsr", ALWAYS),
    Feature(25, "sse", SSE2),
    Feature(26, "sse2", SSE2),
];
const LEAF_1_ECX: &[Feature] = &[
    Feature(0, "pni", SSE3),
    Feature(1, "pclmulqdq", PCLMUL),
    Feature(9, "ssse3", SSSE3),
    Feature(12, "fma", FMA),
    Feature(13, "cx16", CX16),
    Feature(19, "sse4_1", SSE4_1),
    Feature(20, "sse4_2", SSE4_2),
    Feature(22, "movbe", MOVBE),
    Feature(23, "popcnt", POPCNT),
    Feature(25, "aes", AES),
    Feature(26, "xsave", XSAVE),
    // OSXSAVE
    Feature(27, "", XSAVE),
    Feature(28, "avx", AVX),
    Feature(29, "f16c", F16C),
    Feature(30, "rdrand", RDRND),
];
const LEAF_7_EBX: &[Feature] = &[
    Feature(0, "fsgsbase", FSGSBASE),
    Feature(3, "bmi1", BMI),
    Feature(5, "avx2", AVX2),
    Feature(8, "bmi2", BMI2),
    Feature(18, "rdseed", RDSEED),
    Feature(19, "adx", ADX),
    Feature(23, "clflushopt", CLFLUSHOPT),
    Feature(24, "clwb", CLWB),
    Feature(29, "sha_ni", SHA),
];
const LEAF_7_ECX: &[Feature] = &[Feature(22, "rdpid", RDPID)];
const LEAF_7_EDX: &[Feature] = &[Feature(14, "serialize", SERIALIZE)];
const LEAF_D_EAX: &[Feature] = &[Feature(0, "xsaveopt", XSAVEOPT), Feature(1, "xsavec", XSAVEC)];
const EXTENDED_ECX: &[Feature] = &[Feature(0, "lahf_lm", SAHF), Feature(5, "abm", LZCNT)];
const EXTENDED_EDX: &[Feature] = &[
    Feature(11, "syscall", ALWAYS),
    Feature(20, "nx", ALWAYS),
    Feature(27, "rdtscp", RDTSCP),
    Feature(29, "lm", ALWAYS),
];

/// Leaf 4's type (data, instructions, both), level, ways and sets.
const CACHES: [(u32, u32, u32, u32); 4] = [(1, 1, 8, 64), (2, 1, 8, 64), (3, 2, 8, 512), (3, 3, 16, 8192)];

/// `eax`, `ebx`, `ecx` and `edx`.
pub fn cpuid(cpu: &Cpu, leaf: u32, subleaf: u32) -> [u32; 4] {
    let bits = |features| cpu.feature_bits(features) as u32;
    let has_xsave = cpu.advertised.contains(XSAVE);
    match (leaf, subleaf) {
        (0, _) => {
            let [ebx, edx, ecx, _] = text_words(VENDOR, 0);
            [LAST_LEAF, ebx, ecx, edx]
        }
        (1, _) => [cpu.model, 1 << 16 | (LINE_SIZE / 8) << 8, bits(LEAF_1_ECX), bits(LEAF_1_EDX)],
        // The one descriptor says to ask leaf 4.
        (2, _) => [0xff01, 0, 0, 0],
        (4, 0..4) => {
            let (kind, level, ways, sets) = CACHES[subleaf as usize];
            [kind | level << 5 | 1 << 8, (ways - 1) << 22 | (LINE_SIZE - 1), sets - 1, 0]
        }
        (7, 0) => [0, bits(LEAF_7_EBX), bits(LEAF_7_ECX), bits(LEAF_7_EDX)],
        // One thread to a core, and one core to a package.
        (0xb, 0 | 1) => [0, 1, (subleaf + 1) << 8 | subleaf, 0],
        (0xb, _) => [0, 0, subleaf & 0xff, 0],
        (0xd, 0) if has_xsave => [COMPONENTS as u32, XSAVE_SIZE as u32, XSAVE_SIZE as u32, 0],
        (0xd, 1) if has_xsave => [bits(LEAF_D_EAX), XSAVE_SIZE as u32, 0, 0],
        (0x8000_0000, _) => [LAST_EXTENDED_LEAF, 0, 0, 0],
        (0x8000_0001, _) => [0, 0, bits(EXTENDED_ECX), bits(EXTENDED_EDX)],
        (0x8000_0002..=0x8000_0004, _) => text_words(&brand(cpu), (leaf - 0x8000_0002) as usize * 16),
        // The second-level cache: 256 KiB in 8 ways.
        (0x8000_0006, _) => [0, 0, 256 << 16 | 6 << 12 | LINE_SIZE, 0],
        // The time-stamp counter is invariant.
        (0x8000_0007, _) => [0, 0, 0, 1 << 8],
        // Virtual and physical address bits.
        (0x8000_0008, _) => [48 << 8 | 40, 0, 0, 0],
        _ => [0; 4],
    }
}

fn brand(cpu: &Cpu) -> String {
    format!("trapbox {} @ {}.00GHz", cpu.profile.name, TSC_HERTZ / 1_000_000_000)
}

fn text_words(text: &str, start: usize) -> [u32; 4] {
    let byte = |index| text.as_bytes().get(index).copied().unwrap_or(0);
    std::array::from_fn(|word| u32::from_le_bytes(std::array::from_fn(|n| byte(start + word * 4 + n))))
}

pub fn hwcap(cpu: &Cpu) -> [u64; 2] {
    [cpu.feature_bits(LEAF_1_EDX), cpu.feature_bits(&[Feature(1, "", FSGSBASE)])]
}

pub fn cpuinfo(cpu: &Cpu, index: usize, _: System) -> String {
    let signature = cpu.model;
    let (family, model, stepping) = (signature >> 8 & 15, signature >> 4 & 15 | signature >> 12 & 0xf0, signature & 15);
    let words = [LEAF_1_EDX, EXTENDED_EDX, LEAF_1_ECX, EXTENDED_ECX, LEAF_7_EBX, LEAF_D_EAX, LEAF_7_ECX, LEAF_7_EDX];
    let (flags, brand, megahertz) = (cpu.feature_names(&words), brand(cpu), TSC_HERTZ / 1_000_000);
    format!(
        "processor\t: {index}\nvendor_id\t: {VENDOR}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
         model name\t: {brand}\nstepping\t: {stepping}\ncpu MHz\t\t: {megahertz}.000\ncache size\t: 8192 KB\n\
         physical id\t: {index}\nsiblings\t: 1\ncore id\t\t: 0\ncpu cores\t: 1\napicid\t\t: {index}\nfpu\t\t: yes\n\
         fpu_exception\t: yes\ncpuid level\t: {LAST_LEAF}\nwp\t\t: yes\nflags\t\t: {flags}\nbogomips\t: {}.00\n\
         clflush size\t: {LINE_SIZE}\ncache_alignment\t: {LINE_SIZE}\n\
         address sizes\t: 40 bits physical, 48 bits virtual\npower management:\n\n",
        2 * megahertz
    )
}
