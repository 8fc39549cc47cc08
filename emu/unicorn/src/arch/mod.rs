//! What differs by architecture: Unicorn's registers, the way into user mode, and the repairs that it needs.

mod aarch64;
pub mod arm;
mod riscv64;
pub mod x86_64;

use std::ffi::c_int;

use trapbox_isa::{Cpu, condition};
use trapbox_machine::{Arch, EngineError, Exception, Mode, Registers};

use crate::{
    instruction::{Effects, Instruction},
    sys::Unicorn,
};

/// Unicorn's names for the registers that every architecture has.
pub struct Layout {
    pub gprs: &'static [c_int],
    pub pc: c_int,
    pub flags: Option<c_int>,
    /// The flags that are Unicorn's to keep.
    pub flags_mask: u64,
    pub first_vector: c_int,
    pub vectors: usize,
}

/// `N` registers whose ids follow each other.
const fn consecutive<const N: usize>(first: c_int) -> [c_int; N] {
    let (mut ids, mut n) = ([0; N], 0);
    while n < N {
        ids[n] = first + n as c_int;
        n += 1;
    }
    ids
}

/// The state of one instance that [`Layout`] doesn't cover.
pub trait Backend {
    /// Writes the flags and the other registers that differ from `held`; without it, all.
    fn load(&mut self, unicorn: &Unicorn, registers: &Registers, held: Option<&Registers>);
    fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers);

    /// Clears what an interrupt has left behind. It may lose the registers.
    fn recover(&mut self, _: &Unicorn) {}
}

/// Whether a register must be written.
fn differs<T: PartialEq>(registers: &Registers, held: Option<&Registers>, field: impl Fn(&Registers) -> T) -> bool {
    held.is_none_or(|held| field(held) != field(registers))
}

pub fn open(cpu: &Cpu, code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    match cpu.arch() {
        Arch::Riscv64 => riscv64::open(code_buffer),
        Arch::Aarch64 => aarch64::open(cpu, code_buffer),
        Arch::Arm => arm::open(code_buffer),
        Arch::X86_64 => x86_64::open(cpu, code_buffer),
    }
}

pub fn layout(arch: Arch) -> &'static Layout {
    match arch {
        Arch::Riscv64 => &riscv64::LAYOUT,
        Arch::Aarch64 => &aarch64::LAYOUT,
        Arch::Arm => &arm::LAYOUT,
        Arch::X86_64 => &x86_64::LAYOUT,
    }
}

/// Whether a legal instruction is left to the interpreter, since Unicorn lacks it or runs it wrongly.
pub fn declines(cpu: &Cpu, instruction: &Instruction) -> bool {
    match cpu.arch() {
        Arch::Riscv64 => riscv64::declines(instruction),
        Arch::Aarch64 => aarch64::declines(cpu, instruction),
        Arch::Arm => arm::declines(instruction),
        Arch::X86_64 => x86_64::declines(cpu, instruction.bytes()),
    }
}

/// It may name too much, never too little.
pub fn effects(arch: Arch, instruction: &Instruction) -> Effects {
    match arch {
        Arch::Riscv64 => riscv64::effects(instruction),
        Arch::Aarch64 => aarch64::effects(instruction.word()),
        Arch::Arm => arm::effects(instruction),
        Arch::X86_64 => x86_64::effects(instruction.bytes()),
    }
}

/// The integer registers whose remainder by `modulus` an instruction may change. It may name too much.
pub fn unsettled(arch: Arch, instruction: &Instruction, modulus: u8) -> Effects {
    let spared = match arch {
        Arch::Aarch64 => Effects::gpr(31).when(aarch64::keeps_sp(instruction.word())),
        Arch::Arm if modulus <= 4 => !arm::unsettled(instruction),
        Arch::X86_64 => Effects::GPRS.when(x86_64::writes_only_vectors(instruction.bytes())),
        Arch::Arm | Arch::Riscv64 => Effects::empty(),
    };
    (instruction.effects & Effects::GPRS) - spared
}

/// The shortest no-op. Its length is also the alignment of instructions.
pub fn nop(arch: Arch, mode: Mode) -> &'static [u8] {
    match (arch, mode) {
        (Arch::Riscv64, _) => &[0x01, 0x00],
        (Arch::Aarch64, _) => &[0x1f, 0x20, 0x03, 0xd5],
        (Arch::Arm, Mode::Thumb) => &[0xc0, 0x46],
        (Arch::Arm, _) => &[0x00, 0x00, 0xa0, 0xe1],
        (Arch::X86_64, _) => &[0x90],
    }
}

pub fn is_aligned(arch: Arch, mode: Mode, pc: u64) -> bool {
    pc & (nop(arch, mode).len() as u64 - 1) == 0
}

/// The instruction set and Thumb's ITSTATE.
pub fn execution_state(arch: Arch, flags: u64) -> (Mode, u8) {
    if arch == Arch::Arm { arm::execution_state(flags) } else { (Mode::Standard, 0) }
}

pub fn passes_condition(arch: Arch, instruction: &Instruction, flags: u64) -> bool {
    arch != Arch::Arm || arm::passes_condition(instruction, flags)
}

/// What a syscall instruction does to other registers, once pc is after it.
pub fn enter_syscall(arch: Arch, instruction: &Instruction, registers: &mut Registers) {
    match arch {
        Arch::X86_64 => x86_64::enter_syscall(registers),
        Arch::Arm => registers.flags = condition::with_it_state(registers.flags, arm::next_it_state(instruction)),
        Arch::Riscv64 | Arch::Aarch64 => {}
    }
}

/// The address of the instruction that raised an interrupt, from the pc that Unicorn leaves.
pub fn interrupted_pc(arch: Arch, pc: u64) -> u64 {
    // Unicorn adds four whatever the instruction's length.
    if arch == Arch::Riscv64 { pc.wrapping_sub(4) } else { pc }
}

/// What one of Unicorn's interrupts means. `registers` are as they were before the instruction.
pub fn exception(arch: Arch, interrupt: u32, instruction: &Instruction, registers: &Registers) -> Exception {
    match arch {
        Arch::Riscv64 => riscv64::exception(interrupt, instruction, registers),
        Arch::Aarch64 => aarch64::exception(interrupt, instruction, registers),
        Arch::Arm => Exception::Undefined,
        Arch::X86_64 => x86_64::exception(interrupt, instruction, registers),
    }
}
