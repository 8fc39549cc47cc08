//! Random instructions with operands at their edges, under trapbox, qemu-user and the host's own CPU.
//! `TRAPBOX_CASES` and `TRAPBOX_SEED` choose other cases than the few that run by default.

mod compare;
mod known;
mod state;

use std::process::Command;

use compare::{Cases, Judge, Tally, describe};
use trapbox_isa::Cpu;

use crate::{
    random_code::setting,
    support::{Arch, build, qemu, trapbox},
};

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

/// `model` is qemu-user's nearest to the CPU, where that isn't the default one.
fn check(cpu: Cpu, model: Option<&str>) {
    let arch = cpu.arch();
    let cases = Cases::generate(&cpu, setting("TRAPBOX_CASES", 2000) as usize, setting("TRAPBOX_SEED", 1));
    let harness = build(arch, "instructions/harness.c", FLAGS);
    let on_engine = |engine| {
        let options = ["--check", "align", "--max-instructions", "10000000", "--cpu", cpu.name(), "--engine", engine];
        cases.run(trapbox().arg("run").args(options).arg(&harness))
    };
    let ours = on_engine("unicorn");
    if matches!(arch, Arch::Riscv64 | Arch::Aarch64) {
        let pairs = cases.cases.iter().zip(on_engine("auto").into_iter().zip(&ours));
        let unequal: Vec<_> = pairs.filter(|(_, (auto, ours))| auto != *ours).map(|(case, _)| describe(case)).collect();
        assert!(unequal.is_empty(), "the engines differ on {unequal:#?}");
    }
    let emulated = cases.run(qemu(arch).envs(model.map(|model| ("QEMU_CPU", model))).arg(&harness));
    let real = (arch == Arch::X86_64).then(|| cases.run(&mut Command::new(&harness)));

    let (mut with_qemu, mut with_cpu) = (Tally::new(Judge::Qemu), Tally::new(Judge::Cpu));
    for (index, case) in cases.cases.iter().enumerate() {
        // The host has more extensions than the profile, so it can judge only what is legal.
        let (real, is_legal) = (real.as_ref().and_then(|real| real[index]), case.encoding.is_legal);
        real.filter(|_| is_legal).into_iter().for_each(|real| with_cpu.add(case, ours[index], real));
        let real = real.filter(|&real| (is_legal || Some(real) == ours[index]) && !known::needs_qemu(case, &real));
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
    println!("{cpu:?} against qemu-user:\n{}", with_qemu.summary());
    if real.is_some() {
        println!("{cpu:?} against the real CPU:\n{}", with_cpu.summary());
    }
    assert!(with_qemu.is_explained() && with_cpu.is_explained());
}

#[test]
fn riscv64() {
    check(Cpu::default_for(Arch::Riscv64), None);
}

#[test]
fn riscv64_with_every_extension() {
    check(Cpu::parse(Arch::Riscv64, "max").unwrap(), Some("max,zama16b=off"));
}

#[test]
fn aarch64() {
    check(Cpu::default_for(Arch::Aarch64), None);
}

#[test]
fn aarch64_with_every_extension() {
    check(Cpu::parse(Arch::Aarch64, "max,-cssc").unwrap(), Some("max,sve=off,sme=off"));
}

#[test]
fn arm() {
    check(Cpu::default_for(Arch::Arm), None);
}

#[test]
fn arm_with_every_extension() {
    check(Cpu::parse(Arch::Arm, "max").unwrap(), Some("max"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn x86_64() {
    check(Cpu::default_for(Arch::X86_64), None);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn x86_64_with_every_extension() {
    check(Cpu::parse(Arch::X86_64, "max").unwrap(), Some("max"));
}
