//! x86_64, as volume 2 of the Intel SDM defines it. iced decodes, and `table` has a row for each mnemonic.
//!
//! Flags that the manual leaves undefined get the values that Unicorn gives them, wherever it runs the instruction.
//! Programs can see them through `pushf`, `syscall` and signal frames, so engines have to agree on them too.

mod arithmetic;
mod bits;
mod control;
mod flags;
mod multiply;
mod operands;
mod saved_state;
mod shifts;
mod stack;
mod strings;
mod system;
mod table;
mod vector;
mod x87;

use trapbox_isa::{Cpu, Trap};
use trapbox_machine::{Arch, Exception, Registers};

use super::{Fetched, FrontEnd};
use crate::{
    ExecutionState, State,
    ir::{Builder, Reg, Width},
    soft::sse,
};

const RAX: Reg = Reg(0);
const RCX: Reg = Reg(1);
const RDX: Reg = Reg(2);
const RBX: Reg = Reg(3);
const RSP: Reg = Reg(4);
const RBP: Reg = Reg(5);
const RSI: Reg = Reg(6);
const RDI: Reg = Reg(7);
const R11: Reg = Reg(11);
const R12: Reg = Reg(12);
const XMM_COUNT: usize = 16;

const GENERAL_PROTECTION: Trap = Trap::Exception(Exception::GeneralProtection);
/// TF is set. Single-step traps aren't emulated.
const SINGLE_STEPPING: ExecutionState = ExecutionState(1);

pub static FRONT_END: FrontEnd = FrontEnd {
    arch: Arch::X86_64,
    busiest: [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R12, Reg::T0],
    stack_pointer: RSP,
    address_width: Width::Full,
    alignment_bits: 0,
    pointer_state_bits: 0,
    float: sse::RULES,
    translate,
    load_special,
    store_special,
};

/// A legal instruction that is being translated.
struct Instruction<'a> {
    b: &'a mut Builder,
    cpu: &'a Cpu,
    decoded: iced_x86::Instruction,
    strict_alignment: bool,
}

fn translate(b: &mut Builder, &Fetched { cpu, at, bytes, strict_alignment, .. }: &Fetched<'_>) -> Option<()> {
    let (decoded, legality) = cpu.decode_x86_64(bytes, at.pc)?;
    // The length of an undefined instruction is that of the bytes that make it so.
    b.start_instruction(at, decoded.len().max(1) as u8);
    match legality {
        Err(trap) => b.trap(trap),
        Ok(()) if at.state == SINGLE_STEPPING => b.trap(Trap::NotEmulated(None)),
        Ok(()) => table::translate(&mut Instruction { b, cpu, decoded, strict_alignment }),
    }
    Some(())
}

fn load_special(registers: &Registers, state: &mut State) -> ExecutionState {
    state.vectors[..XMM_COUNT].copy_from_slice(&registers.vector[..XMM_COUNT]);
    state.x87.clone_from(&registers.x87);
    state[Reg::FLAGS] = flags::from_rflags(registers.flags);
    state[Reg::OTHER_FLAGS] = registers.flags & !flags::STATUS_FLAGS;
    set_mxcsr(state, registers.fp_control);
    if registers.flags & flags::TF == 0 { ExecutionState::default() } else { SINGLE_STEPPING }
}

fn store_special(state: &State, _: ExecutionState, registers: &mut Registers) {
    registers.vector[..XMM_COUNT].copy_from_slice(&state.vectors[..XMM_COUNT]);
    registers.x87.clone_from(&state.x87);
    registers.flags = flags::to_rflags(state[Reg::FLAGS]) | state[Reg::OTHER_FLAGS];
    registers.fp_control = mxcsr(state);
}

fn mxcsr(state: &State) -> u32 {
    (state[Reg::FLOAT_CONTROL] ^ sse::MASKS | state[Reg::FLOAT_STATUS]) as u32
}

fn set_mxcsr(state: &mut State, mxcsr: u32) {
    let flags = u64::from(sse::EXCEPTIONS);
    state[Reg::FLOAT_CONTROL] = u64::from(mxcsr) & !flags ^ sse::MASKS;
    state[Reg::FLOAT_STATUS] = u64::from(mxcsr) & flags;
}
