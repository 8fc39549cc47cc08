//! The front ends, which turn each guest's instructions into operations.

mod aarch64;
mod arm;
mod atomic;
mod riscv64;
mod x86_64;

use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Bits, Registers, Reservation};

use crate::{
    ExecutionState, Position, State,
    ir::{Builder, Reg, Width},
    soft::FloatRules,
};

/// In bytes, on any guest.
pub const LONGEST_INSTRUCTION: usize = 15;

/// An instruction in its surroundings. Its operations may depend on all of this, and on nothing else.
pub struct Fetched<'a> {
    pub cpu: &'a Cpu,
    pub at: Position,
    /// From the instruction's first byte. They may end inside it, or go on after it.
    pub bytes: &'a [u8],
    /// Whether an indirect branch may have led here.
    pub starts_block: bool,
    /// Whether its page was mapped with `PROT_BTI`.
    pub is_guarded: bool,
    /// As `Probes::strict_alignment`.
    pub strict_alignment: bool,
}

/// What an engine must know of a guest.
pub struct FrontEnd {
    arch: Arch,
    /// The integer registers that compiled code uses most, for an engine that has host registers to give.
    pub busiest: [Reg; 10],
    pub stack_pointer: Reg,
    pub address_width: Width,
    /// Of the most loosely aligned instruction, as a power of two.
    pub alignment_bits: u32,
    /// The low bits of a code pointer that are those of an [`ExecutionState`]: arm's Thumb bit.
    pub pointer_state_bits: u64,
    pub float: FloatRules,
    /// Calls [`Builder::start_instruction`] and adds the operations; an instruction that isn't legal becomes a trap.
    /// It returns `None`, and adds nothing, where the bytes end inside the instruction.
    translate: fn(&mut Builder, &Fetched<'_>) -> Option<()>,
    /// For all but the integer registers, the thread pointers, the reservation and pc.
    load_special: fn(&Registers, &mut State) -> ExecutionState,
    store_special: fn(&State, ExecutionState, &mut Registers),
}

impl FrontEnd {
    pub fn of(arch: Arch) -> &'static Self {
        match arch {
            Arch::Riscv64 => &riscv64::FRONT_END,
            Arch::Aarch64 => &aarch64::FRONT_END,
            Arch::Arm => &arm::FRONT_END,
            Arch::X86_64 => &x86_64::FRONT_END,
        }
    }

    pub fn builder(&self) -> Builder {
        Builder::new(self.address_width, self.float.unusual_controls)
    }

    /// Adds one instruction to the block, and returns its length. `None` where the bytes end inside it.
    #[inline]
    pub fn translate(&self, builder: &mut Builder, fetched: &Fetched<'_>) -> Option<u8> {
        (self.translate)(builder, fetched)?;
        Some(builder.length)
    }

    /// Where a jump to this code pointer leads. pc never has a tag: see `AArch64.BranchAddr` in the Arm ARM.
    #[inline]
    pub fn position(&self, pointer: u64) -> Position {
        let state = ExecutionState((pointer & self.pointer_state_bits) as u16);
        Position { pc: self.arch.untagged(pointer) & !self.pointer_state_bits, state }
    }

    /// The code pointer that leads here, if there is one.
    #[inline]
    pub fn pointer(&self, at: Position) -> Option<u64> {
        let pointer = at.pc | u64::from(at.state.0);
        (self.position(pointer) == at).then_some(pointer)
    }

    /// What pc must be a multiple of. Where a pointer's low bit can choose shorter instructions and hasn't, they
    /// are twice as long.
    #[inline]
    pub fn instruction_alignment(&self, state: ExecutionState) -> u64 {
        1 << (self.alignment_bits + (self.pointer_state_bits & !u64::from(state.0)) as u32)
    }

    /// A number whose low bits tell neighbouring instructions apart.
    #[inline]
    pub fn hash(&self, pointer: u64) -> usize {
        (pointer >> self.alignment_bits) as usize
    }

    #[inline]
    pub fn load(&self, registers: &Registers, state: &mut State) -> Position {
        let Reservation { address, size, value } = registers.reservation;
        state.words[..32].copy_from_slice(&registers.gpr);
        state[Reg::RESERVED_ADDRESS] = address;
        state[Reg::RESERVED_SIZE] = size;
        for index in 0..2 {
            state[Reg::RESERVED_VALUE[index]] = value[index];
            state[Reg::THREAD_POINTERS[index]] = registers.thread_pointer[index];
        }
        Position { pc: registers.pc, state: (self.load_special)(registers, state) }
    }

    #[inline]
    pub fn store(&self, state: &State, at: Position, registers: &mut Registers) {
        let value = Reg::RESERVED_VALUE.map(|reg| state[reg]);
        registers.gpr.copy_from_slice(&state.words[..32]);
        registers.reservation =
            Reservation { address: state[Reg::RESERVED_ADDRESS], size: state[Reg::RESERVED_SIZE], value };
        registers.thread_pointer = Reg::THREAD_POINTERS.map(|reg| state[reg]);
        registers.pc = at.pc;
        (self.store_special)(state, at.state, registers);
    }
}

/// For encodings that are reserved otherwise.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
