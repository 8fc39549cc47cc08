//! aarch64. Each module has the rows of its instructions, and their functions; `table` puts the rows together.
//!
//! Names in backquotes and camel case are functions of the Arm ARM's shared pseudocode.

mod branch;
mod crypto;
mod float;
mod instruction;
mod integer;
mod memory;
mod pointer_auth;
mod simd;
mod structures;
mod synchronization;
mod system;
mod table;
#[cfg(test)]
mod tests;

use instruction::Instruction;
use trapbox_isa::{Trap, bti};
use trapbox_machine::{Arch, Exception, Mode, Registers};

use super::{Fetched, FrontEnd, require};
use crate::{
    ExecutionState, State,
    ir::{Builder, Condition, Reg, Test, Width},
    soft::arm::RULES,
};

const SP: Reg = Reg(31);
const LR: Reg = Reg(30);
/// Where PSTATE and the register NZCV have the flags.
const NZCV_SHIFT: u8 = 28;

pub static FRONT_END: FrontEnd = FrontEnd {
    arch: Arch::Aarch64,
    busiest: [Reg(0), Reg(1), Reg(2), Reg(3), Reg(4), Reg(5), Reg(19), Reg(20), Reg(21), SP],
    stack_pointer: SP,
    address_width: Width::Full,
    alignment_bits: 2,
    pointer_state_bits: 0,
    float: RULES,
    translate,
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

fn translate(b: &mut Builder, fetched: &Fetched<'_>) -> Option<()> {
    let Fetched { cpu, at, bytes, starts_block, is_guarded, strict_alignment, .. } = *fetched;
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    // Only a block's first instruction can find BTYPE set.
    let needs_landing_pad = starts_block && is_guarded && cpu.has_bti();
    b.start_instruction(at, 4);
    let first_op = b.ops.len();
    if needs_landing_pad {
        check_landing_pad(b, word);
    }
    let outcome = cpu.legality(Mode::Standard, bytes).and_then(|()| {
        let instruction = Instruction { word, cpu, strict_alignment };
        table::find(word).and_then(|row| (row.translate)(b, instruction)).ok_or(Trap::Undefined)
    });
    match outcome {
        Ok(()) if cpu.has_bti() => update_branch_type(b, bti::type_after(word, is_guarded), starts_block),
        Ok(()) => {}
        Err(trap) => {
            b.ops.truncate(first_op);
            if needs_landing_pad {
                check_landing_pad(b, word);
            }
            b.trap(trap);
        }
    }
    Some(())
}

fn check_landing_pad(b: &mut Builder, word: u32) {
    let mut trap_if = |condition, btype: u8| {
        let test = Test::compare(Reg::BRANCH_TYPE, condition, i64::from(btype));
        b.trap_if(test, Trap::Exception(Exception::BranchTarget));
    };
    // Every landing pad takes type 1.
    if bti::is_landing_pad(word, 1) {
        (2..=3).filter(|&btype| !bti::is_landing_pad(word, btype)).for_each(|btype| trap_if(Condition::Equal, btype));
    } else {
        trap_if(Condition::NotEqual, 0);
    }
}

fn update_branch_type(b: &mut Builder, btype: u8, may_be_set: bool) {
    if btype != 0 || may_be_set {
        let branch = b.ops.pop_if(|op| op.is_branch());
        b.set(Reg::BRANCH_TYPE, i64::from(btype));
        b.ops.extend(branch);
    }
}

/// For hints, and for whatever only bears on timing.
fn nothing(_: &mut Builder, _: Instruction) {}
