//! The fast engine against the one on Unicorn, in lockstep.

mod arm;
mod contract;
mod operations;
mod random;
mod values;
mod x86_64;

use trapbox_isa::Cpu;
use trapbox_machine::{
    Arch, Engine, EngineError, Job, Memory, Mode, Probes, Progress, Prot, Registers, SpaceId,
    memory::{Mapping, Options, PAGE_SIZE},
};
use trapbox_semantics::Assisted;
use trapbox_unicorn::UnicornEngine;

use crate::{Census, FastEngine, Lockstep, host::Features, run::Translator};

const CODE: u64 = 0x10_0000;
const CODE_SIZE: u64 = 4 * PAGE_SIZE;
/// Four writable pages, and one that is read-only.
const DATA: u64 = 0x20_0000;
const DATA_SIZE: u64 = 5 * PAGE_SIZE;
/// So small that the tests evict.
const CAPACITY: u32 = 3 << 19;

struct Machine {
    cpu: Cpu,
    engines: Lockstep,
    census: Census,
    memory: Memory,
    space: SpaceId,
    registers: Registers,
    /// Of the code that is placed.
    mode: Mode,
}

impl Machine {
    fn new(arch: Arch, cpu: &str, features: Features, options: Options) -> Self {
        let cpu = Cpu::parse(arch, cpu).unwrap();
        let census = Census::default();
        let mut fast = FastEngine(Translator::new(cpu.clone(), features, CAPACITY).unwrap());
        fast.count_into(census.clone());
        let reference = Assisted::new(cpu.clone(), UnicornEngine::new(cpu.clone()));
        let engines = Lockstep::new(cpu.clone(), Box::new(fast), Box::new(reference));
        let mut memory = Memory::new(options).unwrap();
        let space = memory.create_space();
        memory.map(space, Mapping::zeros(CODE..CODE + CODE_SIZE, Prot::RX));
        memory.map(space, Mapping::zeros(DATA..DATA + DATA_SIZE, Prot::RW));
        memory.protect(space, DATA + DATA_SIZE - PAGE_SIZE..DATA + DATA_SIZE, Prot::READ);
        Self { cpu, engines, census, memory, space, registers: Registers::new(arch), mode: Mode::Standard }
    }

    /// Returns where each instruction starts.
    fn place(&mut self, mut address: u64, words: &[u32]) -> Vec<u64> {
        let place = |word: &u32| {
            let length = usize::from(self.cpu.shape(self.mode, &word.to_le_bytes()).unwrap().length);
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
