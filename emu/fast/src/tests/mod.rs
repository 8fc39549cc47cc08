//! The fast engine against the one on Unicorn, in lockstep.

mod contract;
mod random;
mod values;

use std::{cell::Cell, rc::Rc};

use trapbox_isa::Cpu;
use trapbox_machine::{
    Arch, Engine, EngineError, Job, Memory, Probes, Progress, Prot, Registers, SpaceId,
    memory::{Mapping, Options, PAGE_SIZE},
};
use trapbox_unicorn::UnicornEngine;

use crate::{FastEngine, Lockstep, host::Features, run::Translator};

const CODE: u64 = 0x10_0000;
const CODE_SIZE: u64 = 4 * PAGE_SIZE;
/// Four writable pages, and one that is read-only.
const DATA: u64 = 0x20_0000;
const DATA_SIZE: u64 = 5 * PAGE_SIZE;
/// So small that the tests evict.
const CAPACITY: u32 = 3 << 19;

/// Counts how often it is asked to run.
struct Counted(UnicornEngine, Rc<Cell<u64>>);

impl Engine for Counted {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        self.1.set(self.1.get() + 1);
        self.0.run(job)
    }
}

struct Machine {
    cpu: Cpu,
    engines: Lockstep,
    fallbacks: Rc<Cell<u64>>,
    memory: Memory,
    space: SpaceId,
    registers: Registers,
}

impl Machine {
    fn new(arch: Arch, cpu: &str, features: Features, options: Options) -> Self {
        let (cpu, fallbacks) = (Cpu::parse(arch, cpu).unwrap(), Rc::default());
        let fallback = Box::new(Counted(UnicornEngine::new(cpu.clone()), Rc::clone(&fallbacks)));
        let fast = FastEngine { translator: Some(Translator::new(cpu.clone(), features, CAPACITY).unwrap()), fallback };
        let engines = Lockstep::new(cpu.clone(), Box::new(fast), Box::new(UnicornEngine::new(cpu.clone())));
        let mut memory = Memory::new(options).unwrap();
        let space = memory.create_space();
        memory.map(space, Mapping::zeros(CODE..CODE + CODE_SIZE, Prot::RX));
        memory.map(space, Mapping::zeros(DATA..DATA + DATA_SIZE, Prot::RW));
        memory.protect(space, DATA + DATA_SIZE - PAGE_SIZE..DATA + DATA_SIZE, Prot::READ);
        Self { cpu, engines, fallbacks, memory, space, registers: Registers::new(arch) }
    }

    /// Returns where each instruction starts.
    fn place(&mut self, mut address: u64, words: &[u32]) -> Vec<u64> {
        let place = |word: &u32| {
            let length = if self.cpu.arch() == Arch::Riscv64 && word & 3 != 3 { 2 } else { 4 };
            self.memory.poke(self.space, address, &word.to_le_bytes()[..length]).unwrap();
            let next = address + length as u64;
            std::mem::replace(&mut address, next)
        };
        words.iter().map(place).collect()
    }

    fn run(&mut self, budget: u64, mut probes: Probes<'_>) -> Result<Progress, EngineError> {
        let Self { engines, registers, memory, space, .. } = self;
        engines.run(Job { registers, memory, space: *space, budget, probes: probes.reborrow() })
    }
}
