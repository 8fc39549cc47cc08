//! A few lines of assembly in a memory of their own.

use std::{collections::BTreeSet, process::Command};

use trapbox_isa::Cpu;
use trapbox_machine::{
    Arch, Branch, BranchObserver, Engine, Flow, Job, Memory, Probes, Prot, Registers, SpaceId, Stop, Watch,
    memory::{Mapping, Options},
};
use trapbox_semantics::Assisted;
use trapbox_unicorn::UnicornEngine;

/// Two pages each, with nothing mapped after them.
pub const CODE: u64 = 0x1_0000;
pub const DATA: u64 = 0x2_0000;
pub const SIZE: u64 = 0x2000;
pub const HOLE: u64 = DATA + SIZE;

pub fn assemble(arch: Arch, source: &str) -> Vec<u8> {
    let (triple, flags, prologue): (_, &[&str], _) = match arch {
        Arch::Riscv64 => ("riscv64-linux-gnu", &["-march=rv64gc", "-mno-relax"], ""),
        Arch::Aarch64 => ("aarch64-linux-gnu", &["-march=armv8.5-a"], ""),
        Arch::Arm => ("arm-linux-gnueabihf", &["-mcpu=cortex-a15", "-mfpu=neon-vfpv4"], ".syntax unified"),
        Arch::X86_64 => ("x86_64-linux-gnu", &[], ".intel_syntax noprefix"),
    };
    let folder = tempfile::tempdir().unwrap();
    let tool = |name: &str, arguments: &[&str]| {
        let output = Command::new(format!("{triple}-{name}")).args(arguments).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    std::fs::write(folder.path().join("code.s"), format!("{prologue}\n{source}\n")).unwrap();
    tool("as", &[flags, &["code.s", "-o", "code.o"]].concat());
    tool("ld", &["code.o", "-Ttext=0x10000", "-e0", "-o", "code.elf"]);
    tool("objcopy", &["-Obinary", "-j.text", "code.elf", "code"]);
    std::fs::read(folder.path().join("code")).unwrap()
}

pub struct Guest {
    engine: Assisted<UnicornEngine>,
    pub memory: Memory,
    pub space: SpaceId,
    pub registers: Registers,
    pub breakpoints: BTreeSet<u64>,
    pub step_over_breakpoint: bool,
    pub watches: Vec<Watch>,
    pub branches: Option<Branches>,
    pub strict_alignment: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Branches {
    pub seen: Vec<Branch>,
    pub stops: bool,
}

impl BranchObserver for Branches {
    fn branch(&mut self, branch: Branch) -> Flow {
        self.seen.push(branch);
        if self.stops { Flow::Stop } else { Flow::Continue }
    }
}

impl Guest {
    /// Source that starts with `.thumb` is entered in Thumb.
    pub fn new(arch: Arch, source: &str) -> Self {
        Self::on(Cpu::default_for(arch), Options::default(), source)
    }

    pub fn on(cpu: Cpu, options: Options, source: &str) -> Self {
        let (arch, mut memory) = (cpu.arch(), Memory::new(options).unwrap());
        let space = memory.create_space();
        memory.map(space, Mapping::zeros(CODE..CODE + SIZE, Prot::RX));
        memory.map(space, Mapping::zeros(DATA..DATA + SIZE, Prot::RW));
        memory.poke(space, CODE, &assemble(arch, source)).unwrap();
        let mut registers = Registers::new(arch);
        registers.jump(arch, CODE | u64::from(source.starts_with(".thumb")));
        registers.set_sp(arch, HOLE);
        Self {
            engine: Assisted::new(cpu.clone(), UnicornEngine::new(cpu)),
            memory,
            space,
            registers,
            breakpoints: BTreeSet::new(),
            step_over_breakpoint: false,
            watches: Vec::new(),
            branches: None,
            strict_alignment: false,
        }
    }

    pub fn with(mut self, gprs: &[(usize, u64)]) -> Self {
        gprs.iter().for_each(|&(number, value)| self.registers.gpr[number] = value);
        self
    }

    pub fn protect_code(&mut self, prot: Prot) {
        self.memory.protect(self.space, CODE..CODE + SIZE, prot);
    }

    pub fn number(&self, address: u64, size: usize) -> u64 {
        self.memory.peek_number(self.space, address, size).unwrap()
    }

    pub fn data(&self) -> Vec<u8> {
        let mut data = vec![0; SIZE as usize];
        self.memory.peek(self.space, DATA, &mut data);
        data
    }

    pub fn run_for(&mut self, budget: u64) -> (u64, Stop) {
        let probes = Probes {
            breakpoints: Some(&self.breakpoints),
            step_over_breakpoint: std::mem::take(&mut self.step_over_breakpoint),
            watches: &self.watches,
            branches: self.branches.as_mut().map(|branches| branches as &mut dyn BranchObserver),
            strict_alignment: self.strict_alignment,
        };
        let job = Job { registers: &mut self.registers, memory: &mut self.memory, space: self.space, budget, probes };
        let progress = self.engine.run(job).unwrap();
        assert!(progress.retired == budget || progress.retired < budget && progress.stop != Stop::Budget);
        (progress.retired, progress.stop)
    }

    fn run_in_slices(&mut self, budget: u64) -> (u64, Stop) {
        let mut total = 0;
        loop {
            let (retired, stop) = self.run_for(budget);
            total += retired;
            assert!(total < 100_000, "the guest doesn't stop");
            if stop != Stop::Budget {
                return (total, stop);
            }
        }
    }

    /// Runs up to the next stop, several times from one checkpoint, and checks that no way of cutting the budget
    /// changes anything. Returns how many instructions retired.
    pub fn run(&mut self) -> (u64, Stop) {
        let start = (self.memory.clone(), self.registers.clone(), self.branches.clone(), self.step_over_breakpoint);
        let mut outcomes = [1, 3, 4, 7, 50_000]
            .map(|budget| {
                (self.memory, self.registers, self.branches, self.step_over_breakpoint) = start.clone();
                let ending = self.run_in_slices(budget);
                (budget, (ending, self.registers.clone(), self.branches.clone()), self.data())
            })
            .into_iter();
        let (_, stepped, stepped_data) = outcomes.next().unwrap();
        for (budget, outcome, data) in outcomes {
            assert_eq!(outcome, stepped, "with a budget of {budget}");
            assert!(data == stepped_data, "memory differs with a budget of {budget}");
        }
        stepped.0
    }

    pub fn run_to_syscall(&mut self) -> u64 {
        let (retired, stop) = self.run();
        assert_eq!(stop, Stop::Syscall, "at {:#x}", self.registers.pc);
        retired
    }
}
