//! Holds the classifier against LLVM's disassembler, which decodes only what the features it is given allow.
//!
//! `LLVM_MC` names another `llvm-mc`, and `ISA_SAMPLES` the number of encodings for each instruction set.

use std::{collections::BTreeMap, env, io::Write, process::Command};

use trapbox_isa::{Class, Cpu, classify, disassemble};
use trapbox_machine::{Arch, Mode};

/// Seeded encodings. Most of the space is a few instructions with long immediates, so fields are often cleared or set.
fn encodings(arch: Arch, mode: Mode) -> Vec<Vec<u8>> {
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut random = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 32) as u32
    };
    let cpu = Cpu::default_for(arch);
    let encoding = |index: u32| {
        let word =
            [random(), random() & (random() | 0xfe00_007f), random() | random() & 0xe00f_f000][index as usize % 3];
        let word = if arch == Arch::Riscv64 && !index.is_multiple_of(8) { word | 3 } else { word };
        let bytes = if mode == Mode::Thumb { word.rotate_left(16) } else { word }.to_le_bytes();
        bytes[..cpu.shape(mode, &bytes).unwrap().length.into()].to_vec()
    };
    (0..env::var("ISA_SAMPLES").map_or(20_000, |count| count.parse().unwrap())).map(encoding).collect()
}

/// For each encoding: whether LLVM decodes it, or `None` where it calls it unpredictable.
fn llvm_decodes(options: &str, encodings: &[Vec<u8>]) -> Vec<Option<bool>> {
    let mut input = tempfile::NamedTempFile::new().unwrap();
    let line = |bytes: &Vec<u8>| format!("[{}]\n", bytes.iter().map(|byte| format!("{byte:#x} ")).collect::<String>());
    input.write_all(encodings.iter().map(line).collect::<String>().as_bytes()).unwrap();
    let mut llvm = Command::new(env::var("LLVM_MC").unwrap_or("llvm-mc".into()));
    let output = llvm.arg("--disassemble").args(options.split(' ')).arg(input.path()).output().unwrap();
    let mut decodes = vec![Some(true); encodings.len()];
    for warning in String::from_utf8_lossy(&output.stderr).lines().filter(|line| line.contains("warning")) {
        let line: usize = warning.split(':').nth(1).unwrap().parse().unwrap();
        decodes[line - 1] = warning.contains("invalid").then_some(false);
    }
    assert!(decodes.contains(&Some(false)) && !output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    decodes
}

/// What LLVM decodes for a profile must be legal on it, and what it decodes only with `everything` must not be.
fn compare(arch: Arch, mode: Mode, everything: &str, profiles: &[(&str, &str)], excused: fn(&str) -> bool) {
    let encodings = encodings(arch, mode);
    let exists = llvm_decodes(everything, &encodings);
    let mut differences = BTreeMap::new();
    for (name, options) in profiles {
        let (cpu, on_profile) = (Cpu::parse(arch, name).unwrap(), llvm_decodes(options, &encodings));
        for (index, bytes) in encodings.iter().enumerate().filter(|(index, _)| exists[*index] == Some(true)) {
            let (class, missing) = (classify(arch, mode, bytes), cpu.missing_extension(mode, bytes));
            let agrees = match class {
                Class::Valid { .. } => on_profile[index].is_none_or(|decodes| decodes == missing.is_none()),
                Class::Privileged | Class::Deliberate => true,
                Class::Undefined => false,
            };
            let text = if agrees { continue } else { disassemble(arch, mode, bytes, 0).text };
            if !excused(&text) {
                let kind = format!("{} {class:?}", text.split([' ', '.']).next().unwrap());
                differences.entry(kind).or_insert(format!("{name} {bytes:02x?} {text}: lacks {missing:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn riscv64() {
    let everything = "-triple=riscv64 -mattr=+m,+a,+d,+c,+v,+zba,+zbb,+zbc,+zbs,+zfh,+zk,+zks";
    let profiles = [
        ("rv64i", "-triple=riscv64"),
        ("rv64imafc", "-triple=riscv64 -mattr=+m,+a,+f,+c"),
        ("rv64gc_zbkb_zknh", "-triple=riscv64 -mattr=+m,+a,+d,+c,+zbkb,+zknh"),
        ("rva22", "-triple=riscv64 -mattr=+m,+a,+d,+c,+zba,+zbb,+zbs,+zfhmin"),
    ];
    // LLVM takes any number for a CSR, and zero for `c.lui`.
    compare(Arch::Riscv64, Mode::Standard, everything, &profiles, |text| {
        text.starts_with("csr") || text.starts_with(".2byte 0x6")
    });
}

#[test]
fn aarch64() {
    let everything =
        "-triple=aarch64 -mattr=+v9.3a,+crypto,+sha3,+sm4,+fp16fml,+mte,+sve2-aes,+sve2-bitperm,+sme,+f64mm,+ls64";
    let profiles = [
        ("cortex-a53,-crypto", "-triple=aarch64 -mattr=+crc"),
        ("neoverse-n1", "-triple=aarch64 -mcpu=neoverse-n1"),
        ("cortex-a72,+sve", "-triple=aarch64 -mcpu=cortex-a72 -mattr=+sve"),
    ];
    // LLVM takes any number for a system register.
    compare(Arch::Aarch64, Mode::Standard, everything, &profiles, |text| {
        text.starts_with("msr") || text.starts_with("mrs")
    });
}

fn arm_in(mode: Mode, triple: &str) {
    let everything = format!("-triple={triple}v8.6a -mattr=+crypto,+fullfp16,+fp16fml");
    let options = [
        format!("-triple={triple}v6kz -mcpu=arm1176jzf-s"),
        format!("-triple={triple}v7a -mattr=-neon,-vfp2sp,-d32,+vfp3d16"),
        format!("-triple={triple}v7a -mcpu=cortex-a9 -mattr=+neon,+fp16"),
        format!("-triple={triple}v7a -mcpu=cortex-a15 -mattr=+neon,+vfp4"),
    ];
    let profiles: Vec<_> =
        ["arm1176", "armv7-a", "cortex-a9", "cortex-a15"].into_iter().zip(options.iter().map(String::as_str)).collect();
    // LLVM decodes instructions for coprocessors that no CPU has, whose space Armv8 has since taken (`.inst`), and is
    // more lenient than the manual about `rfe`, `pldw`, the reach of `bl`, what ARMv6 has, and `vld1` and its kin
    // relative to pc or past d31.
    let excused = |text: &str| {
        let is_structure = matches!(text.as_bytes(), [b'v', _, b'd' | b't', b'1'..=b'4', ..]);
        if is_structure && ["[pc", "d30", "d31"].iter().any(|part| text.contains(part)) {
            return true;
        }
        let starts = ["ldc", "stc", "cdp", "mcr", "mrc", ".inst", "rfe", "setpan", "ldrh pc", "bl #", "blx #"];
        starts.iter().chain(&["ldrht", "strht", "ldrsbt", "ldrsht"]).any(|start| text.starts_with(start))
    };
    // It also lets an ARM1176 run VFP in Thumb.
    compare(Arch::Arm, mode, &everything, &profiles[usize::from(mode == Mode::Thumb)..], excused);
}

#[test]
fn arm() {
    arm_in(Mode::Standard, "arm");
}

#[test]
fn thumb() {
    arm_in(Mode::Thumb, "thumb");
}
