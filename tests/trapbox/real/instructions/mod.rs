//! Random instructions of each default CPU with operands at their edges, under trapbox, qemu-user and the host's own
//! CPU. `TRAPBOX_CASES` and `TRAPBOX_SEED` choose other cases than the few that run by default.

mod chance;
mod compare;
mod encodings;
mod known;
mod state;

use std::process::Command;

use crate::support::{Arch, build, qemu, trapbox};
use compare::{Cases, Tally, describe};

/// No libc, no calls to it, and away from the addresses that operands tend to be.
const FLAGS: &[&str] = &[
    "-static",
    "-nostdlib",
    "-ffreestanding",
    "-fno-pie",
    "-no-pie",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    "-fno-tree-loop-distribute-patterns",
    "-Wl,--no-relax,-Ttext-segment=0x12340000",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn check(arch: Arch) {
    let cases = Cases::generate(arch, setting("TRAPBOX_CASES", 2000) as usize, setting("TRAPBOX_SEED", 1));
    let harness = build(arch, "instructions/harness.c", FLAGS);
    let on_engine = |engine| cases.run(trapbox().args(["run", "--check", "align", "--engine", engine]).arg(&harness));
    let ours = on_engine("unicorn");
    if matches!(arch, Arch::Riscv64 | Arch::Aarch64) {
        let pairs = cases.cases.iter().zip(on_engine("auto").into_iter().zip(&ours));
        let unequal: Vec<_> = pairs
            .filter(|(case, (auto, ours))| auto != *ours && !known::splits_the_engines(case))
            .map(|(case, _)| describe(case))
            .collect();
        assert!(unequal.is_empty(), "the engines differ on {unequal:#?}");
    }
    let emulated = cases.run(qemu(arch).arg(&harness));
    let real = (arch == Arch::X86_64).then(|| cases.run(&mut Command::new(&harness)));

    let (mut with_qemu, mut with_cpu) = (Tally::default(), Tally::default());
    for (index, case) in cases.cases.iter().enumerate() {
        // The host has more extensions than the profile, so it can judge only what is legal.
        let (real, is_legal) = (real.as_ref().and_then(|real| real[index]), case.encoding.is_legal);
        real.filter(|_| is_legal).into_iter().for_each(|real| with_cpu.add(case, ours[index], real));
        let real = real.filter(|&real| is_legal || Some(real) == ours[index]);
        match emulated[index] {
            None => with_qemu.set_aside("qemu-user aborts"),
            Some(emulated) if Some(emulated) != ours[index] && real.is_some_and(|real| real != emulated) => {
                with_qemu.set_aside("qemu-user differs from the real CPU");
            }
            Some(emulated) => with_qemu.add(case, ours[index], emulated),
        }
    }
    for case in &cases.not_emulated {
        with_qemu.add_not_emulated(case);
        with_cpu.add_not_emulated(case);
    }
    println!("{arch} against qemu-user:\n{}", with_qemu.summary());
    if real.is_some() {
        println!("{arch} against the real CPU:\n{}", with_cpu.summary());
    }
    assert!(with_qemu.is_explained() && with_cpu.is_explained());
}

#[test]
fn riscv64() {
    check(Arch::Riscv64);
}

#[test]
fn aarch64() {
    check(Arch::Aarch64);
}

#[test]
fn arm() {
    check(Arch::Arm);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn x86_64() {
    check(Arch::X86_64);
}
