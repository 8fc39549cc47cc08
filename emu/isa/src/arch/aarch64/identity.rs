//! What Linux tells a program of an AArch64 CPU: hardware capabilities and sanitised identification registers.

use super::extensions::*;
use crate::{Cpu, System, cpu::Feature, extension::Set};

/// CNTFRQ_EL0.
pub const COUNTER_HERTZ: u64 = 1_000_000_000;
/// By `dc zva`.
pub const ZEROED_BYTES: u8 = 64;

/// CTR_EL0: lines of 64 bytes, with neither DIC nor IDC, so new code needs both `dc cvau` and `ic ivau`.
pub fn cache_type(cpu: &Cpu) -> u64 {
    const L1IP_VIPT: u64 = 2 << 14;
    const L1IP_PIPT: u64 = 3 << 14;
    0x8444_0004 | if cpu.virtual_icache_way().is_some() { L1IP_VIPT } else { L1IP_PIPT }
}

const HWCAP: &[Feature] = &[
    Feature(0, "fp", FP),
    Feature(1, "asimd", SIMD),
    Feature(3, "aes", AES),
    Feature(4, "pmull", AES),
    Feature(5, "sha1", SHA2),
    Feature(6, "sha2", SHA2),
    Feature(7, "crc32", CRC),
    Feature(8, "atomics", LSE),
    Feature(9, "fphp", FP16),
    Feature(10, "asimdhp", Set::of(&[FP16, SIMD])),
    Feature(11, "cpuid", Set::NONE),
    Feature(12, "asimdrdm", RDMA),
    Feature(13, "jscvt", JSCVT),
    Feature(14, "fcma", FCMA),
    Feature(15, "lrcpc", RCPC),
    Feature(16, "dcpop", CCPP),
    Feature(17, "sha3", SHA3),
    Feature(18, "sm3", SM4),
    Feature(19, "sm4", SM4),
    Feature(20, "asimddp", DOTPROD),
    Feature(21, "sha512", SHA3),
    Feature(23, "asimdfhm", FP16FML),
    Feature(24, "dit", DIT),
    Feature(25, "uscat", LSE2),
    Feature(26, "ilrcpc", RCPC2),
    Feature(27, "flagm", FLAGM),
    Feature(28, "ssbs", SSBS),
    Feature(29, "sb", SB),
    Feature(30, "paca", PAUTH),
    Feature(31, "pacg", PAUTH),
];
const HWCAP2: &[Feature] = &[
    Feature(0, "dcpodp", CCDP),
    Feature(7, "flagm2", FLAGM2),
    Feature(8, "frint", FRINTTS),
    Feature(16, "rng", RNG),
    Feature(17, "bti", BTI),
    Feature(19, "ecv", ECV),
    Feature(31, "wfxt", WFXT),
    Feature(34, "cssc", CSSC),
    Feature(44, "hbc", HBC),
];

/// A field's position and its value with an extension. A later row for the same field wins.
type Field = (u32, u64, Set);

const PFR0: &[Field] = &[
    (0, 1, Set::NONE),
    (4, 1, Set::NONE),
    (16, 15, Set::NONE),
    (16, 0, FP),
    (16, 1, FP16),
    (20, 15, Set::NONE),
    (20, 0, SIMD),
    (20, 1, Set::of(&[FP16, SIMD])),
    (48, 1, DIT),
];
const PFR1: &[Field] = &[(0, 1, BTI), (4, 2, SSBS)];
const ISAR0: &[Field] = &[
    (4, 2, AES),
    (8, 1, SHA2),
    (12, 1, SHA2),
    (12, 2, SHA3),
    (16, 1, CRC),
    (20, 2, LSE),
    (28, 1, RDMA),
    (32, 1, SHA3),
    (36, 1, SM4),
    (40, 1, SM4),
    (44, 1, DOTPROD),
    (48, 1, FP16FML),
    (52, 1, FLAGM),
    (52, 2, FLAGM2),
    (60, 1, RNG),
];
const ISAR1: &[Field] = &[
    (0, 1, CCPP),
    (0, 2, CCDP),
    // The algorithm is implementation defined.
    (8, 1, PAUTH),
    (12, 1, JSCVT),
    (16, 1, FCMA),
    (20, 1, RCPC),
    (20, 2, RCPC2),
    (28, 1, PAUTH),
    (32, 1, FRINTTS),
    (36, 1, SB),
];
const ISAR2: &[Field] = &[(0, 2, WFXT), (20, 1, HBC), (52, 1, CSSC)];
/// Linux hides the translation granules behind their safe values.
const MMFR0: &[Field] = &[
    (24, 15, Set::NONE),
    (28, 15, Set::NONE),
    (32, 1, Set::NONE),
    (36, 1, Set::NONE),
    (40, 1, Set::NONE),
    (60, 1, ECV),
];
const MMFR2: &[Field] = &[(32, 1, LSE2)];
const DFR0: &[Field] = &[(0, 6, Set::NONE)];

/// One of the registers that have `op0` 3, and `op1` and `CRn` zero.
pub fn id_register(cpu: &Cpu, crm: u32, op2: u32) -> u64 {
    let fields = match (crm, op2) {
        (0, 0) => return cpu.model.into(),
        // MPIDR
        (0, 5) => return 1 << 31,
        (4, 0) => PFR0,
        (4, 1) => PFR1,
        (5, 0) => DFR0,
        (6, 0) => ISAR0,
        (6, 1) => ISAR1,
        (6, 2) => ISAR2,
        (7, 0) => MMFR0,
        (7, 2) => MMFR2,
        _ => &[],
    };
    let present = fields.iter().filter(|(_, _, needs)| cpu.advertised.contains(*needs));
    present.fold(0, |register, (position, value, _)| register & !(15 << position) | value << position)
}

pub(super) fn hwcap(cpu: &Cpu) -> [u64; 2] {
    [cpu.feature_bits(HWCAP), cpu.feature_bits(HWCAP2)]
}

pub(super) fn cpuinfo(cpu: &Cpu, index: usize, _: System) -> String {
    let (features, model) = (cpu.feature_names(&[HWCAP, HWCAP2]), crate::arch::arm::describe_midr(cpu.model, 8));
    format!("processor\t: {index}\nBogoMIPS\t: {}.00\nFeatures\t: {features}\n{model}\n", COUNTER_HERTZ / 500_000)
}
