//! An instance of Unicorn as a user-mode CPU whose registers follow a [`Registers`].

use trapbox_isa::Cpu;
use trapbox_machine::{Arch, EngineError, Memory, Mode, Registers};

use crate::{
    arch::{self, Backend, Layout},
    instruction::Effects,
    sys::Unicorn,
};

pub struct Processor {
    pub unicorn: Unicorn,
    arch: Arch,
    layout: &'static Layout,
    backend: Box<dyn Backend>,
    /// What Unicorn holds, so that a run writes only the registers that differ.
    held: Registers,
    is_held: bool,
}

impl Processor {
    pub fn open(cpu: &Cpu, code_buffer: u32) -> Result<Self, EngineError> {
        // Unicorn ends the process if it can't map its buffer. The margin is for its tables, and for other threads.
        const MARGIN: usize = 32 << 20;
        if !Memory::host_has_room_for(code_buffer as usize + MARGIN) {
            let advice = "raise `ulimit -v` or `-d`, or lower --max-memory or --jobs";
            return Err(EngineError(format!("the host has no address space left for translated code: {advice}")));
        }
        let (unicorn, backend) = arch::open(cpu, code_buffer)?;
        unicorn.use_virtual_tlb()?;
        let (arch, layout) = (cpu.arch(), arch::layout(cpu.arch()));
        Ok(Self { unicorn, arch, layout, backend, held: Registers::default(), is_held: false })
    }

    /// Gives Unicorn these registers, but for pc. Returns the pointer to start at.
    pub fn load(&mut self, registers: &Registers) -> u64 {
        let held = self.is_held.then_some(&self.held);
        if held.is_none_or(|held| held.gpr != registers.gpr) {
            for (n, &id) in self.layout.gprs.iter().enumerate() {
                if held.is_none_or(|held| held.gpr[n] != registers.gpr[n]) {
                    self.unicorn.write(id, registers.gpr[n]);
                }
            }
        }
        if held.is_none_or(|held| held.vector != registers.vector) {
            for n in 0..self.layout.vectors {
                if held.is_none_or(|held| held.vector[n] != registers.vector[n]) {
                    self.unicorn.write(self.layout.first_vector + n as i32, registers.vector[n]);
                }
            }
        }
        self.backend.load(&self.unicorn, registers, held);
        self.is_held = false;
        registers.pc | u64::from(registers.mode(self.arch) == Mode::Thumb)
    }

    /// Brings `registers`, which were loaded last, up to date. Without this call the next `load` writes them all.
    pub fn store(&mut self, effects: Effects, registers: &mut Registers) {
        self.peek(effects, registers);
        for n in effects.vectors(self.layout.vectors) {
            registers.vector[n] = self.unicorn.read(self.layout.first_vector + n as i32);
        }
        self.backend.store(&self.unicorn, effects, registers);
        self.held.clone_from(registers);
        self.is_held = true;
    }

    /// Reads pc, the flags and these integer registers.
    pub fn peek(&self, effects: Effects, registers: &mut Registers) {
        for n in effects.gprs(self.layout.gprs.len()) {
            registers.gpr[n] = self.gpr(n);
        }
        registers.pc = self.pc();
        registers.flags = self.merge_flags(registers.flags, self.flags());
    }

    /// All flags, with those that are Unicorn's replaced.
    pub fn merge_flags(&self, all: u64, unicorns: u64) -> u64 {
        all & !self.layout.flags_mask | unicorns
    }

    pub fn gpr(&self, number: usize) -> u64 {
        self.unicorn.read_word(self.layout.gprs[number])
    }

    pub fn sp(&self) -> u64 {
        self.gpr(self.arch.convention().sp.into())
    }

    pub fn pc(&self) -> u64 {
        self.unicorn.read_word(self.layout.pc)
    }

    pub fn flags(&self) -> u64 {
        self.layout.flags.map_or(0, |id| self.unicorn.read_word(id) & self.layout.flags_mask)
    }

    /// Call it after Unicorn has raised an exception. It loses the registers, so any `store` comes first.
    pub fn recover(&mut self) {
        self.backend.recover(&self.unicorn);
        self.is_held = false;
    }
}
