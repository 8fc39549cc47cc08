//! Random instructions with operands at their edges, under trapbox, qemu-user and the host's own CPU.
//! `TRAPBOX_CASES`, `TRAPBOX_SEED` and `TRAPBOX_ENGINES` choose what runs: see docs/accuracy.md.

mod compare;
mod known;
mod planted;
mod state;

use std::{path::Path, process::Command};

use compare::{Cases, Judge, Tally, Trial, describe};
use state::{Case, Outcome};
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

/// Enough to give every planted fault a place.
const DEFAULT_CASES: u64 = 2000;

/// The first is judged, and the others must do exactly what it does.
fn engines(arch: Arch) -> Vec<String> {
    let default = match arch {
        Arch::Riscv64 | Arch::Aarch64 | Arch::Arm => "unicorn,interpreter,auto",
        // Unicorn has pushed the return address of a call that faults for its target.
        Arch::X86_64 => "auto,interpreter",
    };
    std::env::var("TRAPBOX_ENGINES").as_deref().unwrap_or(default).split(',').map(str::to_owned).collect()
}

fn under_trapbox(cpu: &Cpu, options: &[&str], harness: &Path) -> Command {
    let mut command = trapbox();
    command.args(["run", "--max-instructions", "10000000", "--cpu", cpu.name()]).args(options).arg(harness);
    command
}

/// What every engine does with each case.
fn run_on_engines(cpu: &Cpu, cases: &Cases, harness: &Path) -> Vec<Option<Outcome>> {
    let all: Vec<_> = cases.cases.iter().collect();
    let run_on = |engine: &str| cases.run(&all, &mut under_trapbox(cpu, &["--engine", engine], harness));
    let engines = engines(cpu.arch());
    let first = run_on(&engines[0]);
    for engine in &engines[1..] {
        let other = run_on(engine);
        let unequal = (0..all.len()).filter(|&index| other[index] != first[index]);
        let unequal: Vec<_> = unequal.map(|index| describe(all[index])).collect();
        assert!(unequal.is_empty(), "{engine} differs from {} on {unequal:#?}", engines[0]);
    }
    first
}

/// `model` is qemu-user's nearest to the CPU, where that isn't the default one.
fn check(cpu: Cpu, model: Option<&str>) {
    let arch = cpu.arch();
    let count = setting("TRAPBOX_CASES", DEFAULT_CASES);
    let cases = Cases::generate(&cpu, count as usize, setting("TRAPBOX_SEED", 1));
    let harness = build(arch, "instructions/harness.c", FLAGS);
    let mut with_qemu = Tally::new(Judge::Qemu, &cases.image);
    let mut with_cpu = Tally::new(Judge::Cpu, &cases.image);

    // The judges don't run what trapbox declines: a far branch or a new segment could derail the harness.
    let mut judged: Vec<&Case> = Vec::new();
    let mut ours = Vec::new();
    for (case, outcome) in cases.cases.iter().zip(run_on_engines(&cpu, &cases, &harness)) {
        if outcome.is_some() {
            judged.push(case);
            ours.push(outcome);
        } else {
            with_qemu.add_not_emulated(case);
            with_cpu.add_not_emulated(case);
        }
    }
    let mut under_qemu = qemu(arch);
    // The seed fixes its keys for pointer authentication.
    under_qemu.env("QEMU_RAND_SEED", "1").envs(model.map(|model| ("QEMU_CPU", model))).arg(&harness);
    let mut emulated = cases.run(&judged, &mut under_qemu);
    if arch == Arch::Arm {
        // qemu-user has no kernel to fix an access up. Unchecked, Unicorn does the same transfer with code of its own.
        let needs_kernel = |&index: &usize| emulated[index].is_some_and(|it| known::is_fixed_up(judged[index], &it));
        let indices: Vec<_> = (0..judged.len()).filter(needs_kernel).collect();
        let fixed_up: Vec<_> = indices.iter().map(|&index| judged[index]).collect();
        let mut unchecked = under_trapbox(&cpu, &["--engine=unicorn", "--no-check=align"], &harness);
        for (index, outcome) in indices.into_iter().zip(cases.run(&fixed_up, &mut unchecked)) {
            emulated[index] = outcome;
        }
    }
    let real = (arch == Arch::X86_64).then(|| cases.run(&judged, &mut Command::new(&harness)));

    for (index, &case) in judged.iter().enumerate() {
        // The host has more extensions than the profile, so it can judge only what is legal.
        let is_legal = case.encoding.is_legal;
        let real = real.as_ref().and_then(|real| real[index]);
        if let Some(real) = real.filter(|_| is_legal) {
            with_cpu.add(Trial { case, ours: ours[index], theirs: real });
        }
        let real = real.filter(|&real| (is_legal || Some(real) == ours[index]) && !known::needs_qemu(case, &real));
        match emulated[index] {
            None => with_qemu.set_aside("qemu-user aborts"),
            Some(emulated) if Some(emulated) != ours[index] && real.is_some_and(|real| real != emulated) => {
                with_qemu.set_aside("qemu-user differs from the real CPU");
            }
            Some(emulated) => with_qemu.add(Trial { case, ours: ours[index], theirs: emulated }),
        }
    }

    let mut tallies = vec![("qemu-user", with_qemu)];
    tallies.extend(real.map(|_| ("the real CPU", with_cpu)));
    let mut escaped = Vec::new();
    for (judge, tally) in &tallies {
        println!("{cpu:?} against {judge}:\n{}", tally.summary());
        if count >= DEFAULT_CASES {
            escaped.extend(planted::escapes(&cpu, tally));
        }
    }
    assert!(tallies.iter().all(|(_, tally)| tally.passes()), "differences are unexplained, or too many are excused");
    assert!(escaped.is_empty(), "the comparison misses planted faults: {escaped:#?}");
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
