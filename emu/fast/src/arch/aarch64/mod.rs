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

use super::{Fields, Guest, Instruction};
use crate::{
    context::State,
    host,
    ir::{Builder, Condition, Op, Reg, Test, Vreg, Width},
};

const SP: Reg = Reg(31);
const LR: Reg = Reg(30);
const NZCV_SHIFT: u32 = 28;

pub static GUEST: Guest = Guest {
    busiest: [0, 1, 2, 3, 4, 5, 19, 20, 21, SP.0],
    first_register: 0,
    stack_pointer: SP,
    address_mask: u64::MAX >> 8,
    instruction_alignment: 4,
    float: float::RULES,
    length: |_| 4,
    decode,
    load_special,
    store_special,
};

fn load_special(registers: &Registers, state: &mut State) {
    host::set_condition_flags(state, (registers.flags >> NZCV_SHIFT & 15) as u8);
    state[Reg::BRANCH_TYPE] = (registers.flags & bti::MASK) >> bti::SHIFT;
    state[Reg::THREAD_POINTER] = registers.thread_pointer[0];
    (state[Reg::FLOAT_CONTROL], state[Reg::FLOAT_STATUS]) = (registers.fp_control.into(), registers.fp_status.into());
}

fn store_special(state: &State, registers: &mut Registers) {
    let ours = u64::from(host::condition_flags(state)) << NZCV_SHIFT | state[Reg::BRANCH_TYPE] << bti::SHIFT;
    registers.flags = registers.flags & !(15 << NZCV_SHIFT | bti::MASK) | ours;
    registers.thread_pointer[0] = state[Reg::THREAD_POINTER];
    (registers.fp_control, registers.fp_status) = (state[Reg::FLOAT_CONTROL] as u32, state[Reg::FLOAT_STATUS] as u32);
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
        b.push(Op::Defer(Some(Test::compare(Reg::BRANCH_TYPE, condition, i64::from(btype)))));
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
