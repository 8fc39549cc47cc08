//! aarch64.

mod control;
mod crypto;
mod float;
mod integer;
mod memory;
mod pointer_auth;
mod simd;
mod structures;

use trapbox_isa::{Route, bti};
use trapbox_machine::Registers;

use super::{Bits, FrontEnd, Instruction};
use crate::{
    ExecutionState, State,
    ir::{Builder, Condition, Reg, Test, Vreg, Width},
};

const SP: Reg = Reg(31);
const LR: Reg = Reg(30);
const NZCV_SHIFT: u32 = 28;

pub static FRONT_END: FrontEnd = FrontEnd {
    busiest: [Reg(0), Reg(1), Reg(2), Reg(3), Reg(4), Reg(5), Reg(19), Reg(20), Reg(21), SP],
    stack_pointer: SP,
    address_width: Width::Full,
    alignment_bits: 2,
    pointer_state_bits: 0,
    float: float::RULES,
    translate: |b, fetched| super::translate_with(decode, b, fetched),
    load_special,
    store_special,
};

fn load_special(registers: &Registers, state: &mut State) -> ExecutionState {
    state.vectors[..32].copy_from_slice(&registers.vector);
    state[Reg::FLAGS] = registers.flags >> NZCV_SHIFT & 15;
    state[Reg::BRANCH_TYPE] = (registers.flags & bti::MASK) >> bti::SHIFT;
    state[Reg::OTHER_FLAGS] = registers.flags & !(15 << NZCV_SHIFT | bti::MASK);
    state[Reg::FLOAT_CONTROL] = registers.fp_control.into();
    state[Reg::FLOAT_STATUS] = registers.fp_status.into();
    ExecutionState::default()
}

fn store_special(state: &State, _: ExecutionState, registers: &mut Registers) {
    registers.vector.copy_from_slice(&state.vectors[..32]);
    let nzcv = state[Reg::FLAGS] & 15;
    registers.flags = nzcv << NZCV_SHIFT | state[Reg::BRANCH_TYPE] << bti::SHIFT | state[Reg::OTHER_FLAGS];
    registers.fp_control = state[Reg::FLOAT_CONTROL] as u32;
    registers.fp_status = state[Reg::FLOAT_STATUS] as u32;
}

/// The register whose number starts at bit `low`, where 31 is the stack pointer.
fn or_sp(word: u32, low: u32) -> Reg {
    Reg(word.number(low))
}

/// Where 31 reads as zero.
fn source(word: u32, low: u32) -> Reg {
    Some(or_sp(word, low)).filter(|&reg| reg != SP).unwrap_or(Reg::ZERO)
}

/// Where a write to 31 is lost.
fn destination(word: u32, low: u32) -> Reg {
    Some(or_sp(word, low)).filter(|&reg| reg != SP).unwrap_or(Reg::DISCARD)
}

fn vreg(word: u32, low: u32) -> Vreg {
    Vreg(word.number(low))
}

fn width_of(is_64: bool) -> Width {
    if is_64 { Width::Full } else { Width::Unsigned32 }
}

/// `None` for the two codes that always hold.
fn condition(code: u32) -> Option<Condition> {
    use Condition::*;
    let codes = [
        [Equal, NotEqual],
        [AboveOrEqual, Below],
        [Negative, NotNegative],
        [Overflow, NoOverflow],
        [Above, BelowOrEqual],
        [GreaterOrEqual, Less],
        [Greater, LessOrEqual],
    ];
    codes.as_flattened().get(code as usize).copied()
}

fn decode(b: &mut Builder, instruction: &Instruction) -> Option<()> {
    let (word, is_native) = (instruction.word, instruction.shape.route == Route::Native);
    if instruction.is_first && instruction.guarded == Some(true) {
        check_landing_pad(b, word);
    }
    match word.bits(28, 25) {
        0b1010 | 0b1011 => control::decode(b, instruction)?,
        0b1100 if memory::is_atomic_operation(word) => memory::decode(b, instruction)?,
        _ if !is_native => {
            pointer_auth::data_processing(b, word).or_else(|| integer::short_compare_or_count(b, word))?
        }
        0b1000 | 0b1001 => integer::with_immediate(b, word)?,
        0b0101 | 0b1101 => integer::with_registers(b, word)?,
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory::decode(b, instruction)?,
        0b1111 if !word.bit(30) => float::decode(b, word)?,
        0b0111 | 0b1111 => simd::decode(b, word)?,
        _ => return None,
    }
    if let Some(guarded) = instruction.guarded {
        // An emulated branch doesn't know its page, and both engines must agree.
        update_branch_type(b, bti::type_after(word, guarded && is_native), instruction.is_first);
    }
    Some(())
}

fn check_landing_pad(b: &mut Builder, word: u32) {
    let mut defer = |condition, btype: u8| {
        b.trap_if(
            Test::compare(Reg::BRANCH_TYPE, condition, i64::from(btype)),
            trapbox_isa::Trap::Exception(trapbox_machine::Exception::BranchTarget),
        );
    };
    if bti::is_landing_pad(word, 1) {
        (2..=3).filter(|&btype| !bti::is_landing_pad(word, btype)).for_each(|btype| defer(Condition::Equal, btype));
    } else {
        defer(Condition::NotEqual, 0);
    }
}

/// Only a block's first instruction can find BTYPE set.
fn update_branch_type(b: &mut Builder, btype: u8, is_first: bool) {
    if btype != 0 || is_first {
        let branch = b.ops.pop_if(|op| op.is_branch());
        b.set(Reg::BRANCH_TYPE, i64::from(btype));
        b.ops.extend(branch);
    }
}
