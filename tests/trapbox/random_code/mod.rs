//! Streams of random bytes and of random instructions. Each engine must survive them, and do what single steps on
//! Unicorn do. `TRAPBOX_STREAMS` and `TRAPBOX_SEED` choose other streams than the few that run by default.

mod chance;
mod encodings;
mod stream;

pub use chance::Chance;
pub use encodings::{Encoding, Encodings, SLOT};
use stream::Guest;
use trapbox_fast::{FastEngine, Lockstep};
use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Engine, Mode};
use trapbox_semantics::{
    Assisted, Interpreter, Platform,
    ir::{CacheMaintenance, Query},
};
use trapbox_unicorn::UnicornEngine;

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn modes(arch: Arch) -> &'static [Mode] {
    if arch == Arch::Arm { &[Mode::Standard, Mode::Thumb] } else { &[Mode::Standard] }
}

/// A world in which everything reads as zero.
pub struct Zeros;

impl Platform for Zeros {
    fn answer(&mut self, _: Query) -> u64 {
        0
    }

    fn maintain(&mut self, _: CacheMaintenance, _: u64) {}
}

fn failures_on(cpu: &Cpu, streams: u64, chance: &mut Chance) -> Vec<String> {
    let unicorn = || Assisted::new(cpu.clone(), UnicornEngine::new(cpu.clone()));
    let mut engines: Vec<(_, Box<dyn Engine>)> = vec![("Unicorn", Box::new(unicorn()))];
    engines.push(("the interpreter", Box::new(Interpreter::new(cpu.clone()))));
    engines.extend(FastEngine::new(cpu.clone()).map(|fast| ("the fast engine", Box::new(fast) as _)));
    let attempts = (streams as usize * 100).min(100_000);
    let all: Vec<_> =
        modes(cpu.arch()).iter().map(|&mode| (mode, Encodings::explore(cpu, mode, attempts, chance))).collect();
    let mut failures = Vec::new();
    for (name, engine) in engines {
        let mut guest = Guest::new(
            cpu,
            Lockstep::new(
                cpu.clone(),
                engine,
                Box::new(Assisted::new(cpu.clone(), UnicornEngine::stepping(cpu.clone()))),
            ),
        );
        for _ in 0..streams {
            let (mode, encodings) = &all[chance.below(all.len())];
            guest.load(*mode, encodings, chance);
            failures.extend(guest.run(chance).map_err(|error| format!("{cpu:?} on {name}:\n{error}")).err());
        }
        println!("{cpu:?} on {name}: {} instructions, {} traps", guest.retired, guest.traps);
        assert!(guest.retired > 40 * streams, "the streams don't get far");
    }
    failures
}

fn check(arch: Arch) {
    let (streams, mut chance) = (setting("TRAPBOX_STREAMS", 40), Chance::new(setting("TRAPBOX_SEED", 1)));
    let cpus = [Cpu::default_for(arch), Cpu::parse(arch, "max").unwrap()];
    let failures = cpus.map(|cpu| failures_on(&cpu, streams, &mut chance)).concat();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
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
fn x86_64() {
    check(Arch::X86_64);
}
