//! A guest of random code, which goes on after whatever traps.

use trapbox_fast::Lockstep;
use trapbox_isa::{Cpu, disassemble_run};
use trapbox_machine::{
    Arch, Branch, BranchObserver, Engine, Exception, Flow, Job, Memory, Mode, Probes, Prot, Registers, SpaceId, Stop,
    Watch,
    memory::{Mapping, Options, PAGE_SIZE},
};
use trapbox_semantics::Interpreter;

use super::{Chance, Encoding, Encodings, Zeros};

/// Two pages each, with nothing mapped around them.
const CODE: u64 = 0x1_0000;
const DATA: u64 = 0x2_0000;
const SIZE: u64 = 2 * PAGE_SIZE;
const INSTRUCTIONS: usize = 160;
const RUNS: usize = 100;

pub struct Guest {
    cpu: Cpu,
    engines: Lockstep,
    /// For what needs the platform.
    interpreter: Interpreter,
    memory: Memory,
    space: SpaceId,
    registers: Registers,
    mode: Mode,
    /// Where each instruction of the stream starts.
    starts: Vec<u64>,
    strict_alignment: bool,
    pub retired: u64,
    pub traps: u64,
}

struct Bystander;

impl BranchObserver for Bystander {
    fn branch(&mut self, _: Branch) -> Flow {
        Flow::Continue
    }
}

fn looks_like_integer_code(encoding: &Encoding) -> bool {
    !encoding.text.starts_with(['f', 'v']) && !["mm", " v"].iter().any(|text| encoding.text.contains(text))
}

/// Random bytes, or instructions of a few mnemonics, so that each of those meets the others often.
fn choose_code(encodings: &Encodings, chance: &mut Chance) -> Vec<Vec<u8>> {
    if chance.one_in(4) {
        return (0..INSTRUCTIONS).map(|_| chance.bits().to_le_bytes()[..4].to_vec()).collect();
    }
    let (count, is_integer, mut mnemonics) = (chance.pick(&[4, 12, 40, 160]), chance.one_in(2), Vec::new());
    while mnemonics.len() < count {
        let mnemonic = chance.below(encodings.mnemonics());
        if !is_integer || looks_like_integer_code(encodings.one_of(mnemonic, chance)) {
            mnemonics.push(mnemonic);
        }
    }
    (0..INSTRUCTIONS).map(|_| encodings.one_of(chance.pick(&mnemonics), chance).bytes.clone()).collect()
}

impl Guest {
    pub fn new(cpu: &Cpu, engines: Lockstep) -> Self {
        let mut memory = Memory::new(Options::default()).unwrap();
        let (space, registers, mode) = (memory.create_space(), Registers::new(cpu.arch()), Mode::Standard);
        let (starts, strict_alignment, retired, traps) = Default::default();
        let interpreter = Interpreter::new(cpu.clone());
        Self {
            cpu: cpu.clone(),
            engines,
            interpreter,
            memory,
            space,
            registers,
            mode,
            starts,
            strict_alignment,
            retired,
            traps,
        }
    }

    /// Starts anew with a stream that lies across the boundary of its two pages.
    pub fn load(&mut self, mode: Mode, encodings: &Encodings, chance: &mut Chance) {
        let arch = self.cpu.arch();
        let guard = if self.cpu.has("bti") && chance.one_in(2) { Prot::BTI } else { Prot::empty() };
        self.memory.map(self.space, Mapping::zeros(CODE..CODE + SIZE, Prot::RWX | guard));
        self.memory.map(self.space, Mapping::zeros(DATA..DATA + SIZE, Prot::RW));
        let (mut address, kind) = (CODE + PAGE_SIZE - 4 * chance.below(INSTRUCTIONS) as u64, chance.lane_kind());
        self.starts.clear();
        for mut bytes in choose_code(encodings, chance) {
            if (arch, mode) == (Arch::Arm, Mode::Standard) && bytes[3] >> 4 == 0xe && chance.one_in(4) {
                bytes[3] ^= (chance.below(8) as u8) << 5;
            }
            self.memory.poke(self.space, address, &bytes).unwrap();
            self.starts.push(address);
            address += bytes.len() as u64;
        }
        let data: Vec<_> = (0..SIZE / 8).flat_map(|_| chance.lanes(kind).to_le_bytes()).collect();
        self.memory.poke(self.space, DATA, &data).unwrap();
        (self.mode, self.registers, self.strict_alignment) = (mode, Registers::new(arch), chance.one_in(4));
        let (count, words) = match arch {
            Arch::Riscv64 => (32, 1),
            Arch::Aarch64 => (32, 2),
            Arch::Arm | Arch::X86_64 => (16, 2),
        };
        self.registers.vector[..count]
            .fill_with(|| (0..words).fold(0, |all, _| all << 64 | u128::from(chance.lanes(kind))));
        self.skip(chance);
    }

    /// Goes on at the next instruction of the stream or at any, with registers that often point to data.
    fn skip(&mut self, chance: &mut Chance) {
        let (arch, pc) = (self.cpu.arch(), self.registers.pc);
        let numbers = match arch {
            Arch::Riscv64 => 1..32,
            Arch::Aarch64 => 0..32,
            Arch::Arm => 0..15,
            Arch::X86_64 => 0..16,
        };
        for number in numbers {
            self.registers.gpr[number] = match chance.below(16) {
                0 => chance.pick(&self.starts),
                1 => DATA + SIZE - chance.below(32) as u64,
                2..6 => chance.integer(arch.word_mask().count_ones()),
                _ => (DATA + chance.below(SIZE as usize) as u64) & chance.pick(&[!0, !15, !15]),
            };
        }
        let next = self.starts.iter().copied().find(|&start| start > pc && start - pc < 16);
        // This clears whatever would trap again: a landing pad that is due, the trap flag, a pending exception.
        self.registers.flags = Registers::new(arch).flags;
        self.registers.x87.status &= !0x80ff;
        self.registers
            .jump(arch, next.unwrap_or_else(|| chance.pick(&self.starts)) | u64::from(self.mode == Mode::Thumb));
    }

    /// Fails with the code at which the engines part.
    pub fn run(&mut self, chance: &mut Chance) -> Result<(), String> {
        for _ in 0..RUNS {
            let (start, mode) = (self.registers.pc, self.registers.mode(self.cpu.arch()));
            let (watched, mut bystander) = (DATA + chance.below(SIZE as usize) as u64, Bystander);
            let watches = [Watch { addresses: watched..watched + 64, reads: true, writes: true }];
            let probes = Probes {
                watches: &watches[..usize::from(chance.one_in(16))],
                branches: chance.one_in(8).then_some(&mut bystander as _),
                strict_alignment: self.strict_alignment,
                ..Probes::default()
            };
            let Self { registers, memory, space, engines, .. } = self;
            let job = Job { registers, memory, space: *space, budget: chance.pick(&[7, 200, 200, 200]), probes };
            let progress = engines.run(job).map_err(|error| format!("{error}{}", self.listing(start, mode)))?;
            self.retired += progress.retired;
            let goes_on = match progress.stop {
                Stop::Declined | Stop::Exception(Exception::Undefined) => self.assist(),
                Stop::Syscall | Stop::Watched { .. } => true,
                _ => false,
            };
            if !goes_on {
                self.traps += u64::from(progress.stop != Stop::Budget);
                self.skip(chance);
            }
        }
        Ok(())
    }

    fn code_at<const N: usize>(&self, address: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.memory.peek(self.space, address, &mut bytes);
        bytes
    }

    fn assist(&mut self) -> bool {
        let Self { registers, memory, space, interpreter, .. } = self;
        let job = Job { registers, memory, space: *space, budget: 1, probes: Probes::default() };
        interpreter.step(job, Some(&mut Zeros)).is_ok()
    }

    fn listing(&self, start: u64, mode: Mode) -> String {
        let bytes = self.code_at::<128>(start);
        let lines = disassemble_run(self.cpu.arch(), mode, &bytes, start).into_iter().map(|line| {
            let own = &bytes[(line.address - start) as usize..][..line.length.into()];
            format!("\n    {:x}: {} {own:02x?}", line.address, line.text)
        });
        lines.collect()
    }
}
