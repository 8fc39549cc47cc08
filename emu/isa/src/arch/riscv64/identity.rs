//! What Linux tells a program of a RISC-V CPU.

use super::extensions::*;
use crate::{Cpu, System, cpu::Feature, extension::Set};

/// How fast the `time` register counts.
pub const TIME_HERTZ: u64 = 10_000_000;
/// The bytes that one `cbo.*` instruction covers.
pub const BLOCK_SIZE: u64 = 64;

/// `RISCV_HWPROBE_KEY_IMA_EXT_0`, with the names in the order of `/proc/cpuinfo`.
const PROBED: &[Feature] = &[
    Feature(0, "", D),
    Feature(1, "", C),
    Feature(2, "", V),
    Feature(55, "zicbom", ZICBOM),
    Feature(6, "zicboz", ZICBOZ),
    Feature(50, "zicntr", Set::NONE),
    Feature(35, "zicond", ZICOND),
    Feature(50, "zicsr zifencei", Set::NONE),
    Feature(29, "zihintntl", ZIHINTNTL),
    Feature(36, "zihintpause", ZIHINTPAUSE),
    Feature(42, "zimop", ZIMOP),
    Feature(56, "zaamo", ZAAMO),
    Feature(58, "zabha", ZABHA),
    Feature(34, "zacas", ZACAS),
    Feature(57, "zalrsc", ZALRSC),
    Feature(48, "zawrs", ZAWRS),
    Feature(32, "zfa", ZFA),
    Feature(27, "zfh", ZFH),
    Feature(28, "zfhmin", ZFHMIN),
    Feature(43, "zca", C),
    Feature(44, "zcb", ZCB),
    Feature(45, "zcd", Set::of(&[C, D])),
    Feature(47, "zcmop", ZCMOP),
    Feature(3, "zba", ZBA),
    Feature(4, "zbb", ZBB),
    Feature(7, "zbc", ZBC),
    Feature(8, "zbkb", ZBKB),
    Feature(9, "zbkc", ZBKC),
    Feature(10, "zbkx", ZBKX),
    Feature(5, "zbs", ZBS),
    Feature(13, "zknh", ZKNH),
    Feature(15, "zksh", ZKSH),
    Feature(16, "zkt", ZKT),
    Feature(33, "ztso", ZTSO),
];

fn letters(cpu: &Cpu) -> String {
    ["i"].into_iter().chain(CATALOG.names(cpu.advertised).filter(|name| name.len() == 1)).collect()
}

pub fn hwcap(cpu: &Cpu) -> [u64; 2] {
    [letters(cpu).bytes().map(|letter| 1 << (letter - b'a')).sum(), 0]
}

pub fn cpuinfo(cpu: &Cpu, index: usize, system: System) -> String {
    let bits = system.address_bits;
    let isa = format!("rv64{}_{}", letters(cpu), cpu.feature_names(&[PROBED]).replace(' ', "_"));
    format!(
        "processor\t: {index}\nhart\t\t: {index}\nisa\t\t: {isa}\nmmu\t\t: sv{bits}\nmvendorid\t: 0x0\nmarchid\t\t: 0x0\n\
         mimpid\t\t: 0x0\nhart isa\t: {isa}\n\n"
    )
}

/// The highest address, key 7, is the kernel's to answer.
pub fn hwprobe(cpu: &Cpu, key: i64) -> Option<u64> {
    const MISALIGNED_FAST: u64 = 3;
    const MISALIGNED_UNSUPPORTED: u64 = 4;
    let block_size = |extension| if cpu.advertised.contains(extension) { BLOCK_SIZE } else { 0 };
    Some(match key {
        // The vendor, architecture and implementation, and the extensions of one vendor.
        0..=2 | 11 => 0,
        3 => cpu.advertised.contains(M | A).into(),
        4 => cpu.feature_bits(PROBED),
        5 | 9 => MISALIGNED_FAST,
        6 => block_size(ZICBOZ),
        8 => TIME_HERTZ,
        10 => MISALIGNED_UNSUPPORTED,
        12 => block_size(ZICBOM),
        _ => return None,
    })
}
