//! Random bytes as code: Unicorn must survive them, and whole blocks must do what single steps do.

use std::{
    fmt::Debug,
    hash::{DefaultHasher, Hash, Hasher},
};

use trapbox_isa::{Cpu, profiles};
use trapbox_machine::{Arch, Prot, Registers, Stop, memory::Options};

use crate::guest::{CODE, DATA, Guest, HOLE, SIZE};

/// The code lies across the boundary of its two pages.
const START: u64 = CODE + 0x1000 - LENGTH / 2;
const LENGTH: u64 = 256;
const BUDGET: u64 = 24;

fn bits(seed: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish()
}

/// Runs the code from one offset, with registers that often point to data.
fn enter(guest: &mut Guest, arch: Arch, (round, offset): (u64, u64), slice: u64) -> (u64, Stop, Registers, u64) {
    for number in 1..if arch.word_mask() < u64::MAX { 15 } else { 32 } {
        let bits = bits((round, offset, number));
        let choices = [DATA + bits % SIZE, HOLE - bits % 32, bits % 16, bits & arch.word_mask()];
        guest.registers.gpr[number] = choices[(bits >> 62) as usize];
    }
    guest.registers.jump(arch, (START + offset) | u64::from(arch == Arch::Arm && round % 2 == 1));
    let mut retired = 0;
    loop {
        let (count, stop) = guest.run_for(slice.min(BUDGET - retired));
        retired += count;
        if stop != Stop::Budget || retired == BUDGET {
            return (retired, stop, guest.registers.clone(), bits(guest.data()));
        }
    }
}

fn differing_lines(first: &impl Debug, second: &impl Debug) -> String {
    let (first, second) = (format!("{first:#x?}"), format!("{second:#x?}"));
    let pairs = first.lines().zip(second.lines()).enumerate().filter(|(_, (first, second))| first != second);
    pairs.map(|(line, (first, second))| format!("\n{line}: {} {}", first.trim(), second.trim())).collect()
}

fn check(arch: Arch) {
    let rounds = std::env::var("TRAPBOX_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap());
    for cpu in [Cpu::default_for(arch), profiles(arch).last().unwrap()] {
        let mut guest = Guest::on(cpu.clone(), Options::default(), "nop");
        guest.protect_code(Prot::RWX);
        for round in 0..rounds {
            let code: Vec<u8> = (0..LENGTH / 8).flat_map(|index| bits((round, index)).to_le_bytes()).collect();
            guest.memory.poke(guest.space, START, &code).unwrap();
            let checkpoint = guest.memory.clone();
            let [stepped, whole] = [1, BUDGET].map(|slice| {
                (guest.memory, guest.registers) = (checkpoint.clone(), Registers::new(arch));
                (0..LENGTH).step_by(4).map(|offset| enter(&mut guest, arch, (round, offset), slice)).collect::<Vec<_>>()
            });
            for (index, (stepped, whole)) in stepped.iter().zip(&whole).enumerate() {
                let code: Vec<_> = code.iter().skip(4 * index).take(32).collect();
                let name = cpu.name();
                assert!(
                    stepped == whole,
                    "{name} in round {round}, at {code:02x?}, {:x?}:{}",
                    stepped.1,
                    differing_lines(stepped, whole)
                );
            }
        }
    }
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
