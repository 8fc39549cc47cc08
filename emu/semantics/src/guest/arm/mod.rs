//! 32-bit Arm, with its instruction sets A32 and Thumb. Sections are those of the Armv7-A manual, Arm DDI 0406C.
//!
//! `a32`, `t16` and `t32` are the tables of the integer instructions. Their patterns name fields by the same letters,
//! so that one function serves all the encodings of an instruction. VFP and NEON have tables for A32 alone, since
//! Thumb's words differ only in their top bits.
//!
//! Where the manual calls an encoding unpredictable, it does what its pseudocode would, or else is undefined.

mod a32;
mod control;
mod data;
mod lanes;
mod media;
mod memory;
mod multiply;
mod neon;
mod status;
mod t16;
mod t32;
mod table;
mod translator;
mod vfp;

use table::Table;
use translator::Translator;
use trapbox_isa::{Route, Trap, arm_coprocessor_word, condition};
use trapbox_machine::{Arch, Mode};

use super::{Bits, Fetched, FrontEnd};
use crate::{
    ExecutionState,
    ir::{Builder, Reg, Width},
    soft::{self, FloatRules},
};

const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;

/// Of every address, and of nearly all arithmetic. The upper half of a register is always zero.
const WORD: Width = Width::Unsigned32;

pub static FRONT_END: FrontEnd = FrontEnd {
    arch: Arch::Arm,
    busiest: [Reg(0), Reg(1), Reg(2), Reg(3), Reg(4), Reg(5), Reg(6), Reg(7), Reg(SP as u8), Reg::T0],
    stack_pointer: Reg(SP as u8),
    address_width: WORD,
    alignment_bits: 1,
    pointer_state_bits: 1,
    float: FloatRules {
        unusual_controls: soft::arm::RULES.unusual_controls | status::VECTOR_LENGTH | status::VECTOR_STRIDE,
        ..soft::arm::RULES
    },
    translate,
    load_special: status::load,
    store_special: status::store,
};

fn execution_state(mode: Mode, it_state: u8) -> ExecutionState {
    match mode {
        Mode::Thumb => ExecutionState(u16::from_le_bytes([1, it_state])),
        Mode::Standard => ExecutionState(0),
    }
}

fn mode_of(state: ExecutionState) -> Mode {
    if state.0 & 1 == 0 { Mode::Standard } else { Mode::Thumb }
}

fn it_state_of(state: ExecutionState) -> u8 {
    state.0.to_le_bytes()[1]
}

fn translate(b: &mut Builder, fetched: &Fetched<'_>) -> Option<()> {
    let Fetched { cpu, at, strict_alignment, .. } = *fetched;
    let (mode, it_state) = (mode_of(at.state), it_state_of(at.state));
    let shape = cpu.shape(mode, fetched.bytes)?;
    let bytes = &fetched.bytes[..shape.length.into()];
    b.start_instruction(at, shape.length);
    b.next.state = execution_state(mode, condition::advanced(it_state));

    let mut translator = Translator::new(b, mode, bytes);
    translator.branch = shape.branch;
    translator.strict_alignment = strict_alignment;
    translator.in_it_block = it_state & 15 != 0;
    let word = translator.word;
    let condition = match mode {
        Mode::Standard => Some(word.bits(31, 28)),
        // `bkpt` ignores its IT block.
        Mode::Thumb if word >> 8 == 0xbe => None,
        Mode::Thumb => translator.in_it_block.then_some(u32::from(it_state >> 4)),
    };
    let legality = if shape.route == Route::Traps { cpu.legality(mode, bytes) } else { Ok(()) };
    translator.conditionally(condition, |translator| {
        legality?;
        translate_legal(translator).ok_or(Trap::Undefined)
    });
    Some(())
}

fn translate_legal(translator: &mut Translator<'_>) -> Option<()> {
    let word = translator.word;
    let (table, word) = match translator.mode {
        Mode::Thumb if translator.is_narrow() => (&t16::TABLE, word),
        mode if let Some(word) = arm_coprocessor_word(mode, translator.bytes) => (coprocessor_table(word), word),
        Mode::Thumb => (&t32::TABLE, word),
        Mode::Standard if word.bits(31, 28) == 15 => (&a32::UNCONDITIONAL, word),
        Mode::Standard => (&a32::CONDITIONAL, word),
    };
    let row = table.find(word)?;
    translator.word = word;
    translator.fields = &row.fields;
    (row.translate)(translator)
}

/// VFP is coprocessors 10 and 11. All else without a condition is NEON.
fn coprocessor_table(word: u32) -> &'static Table {
    match (word.bits(31, 24), word.bits(11, 9)) {
        (..0xf0, _) => &vfp::CONDITIONAL,
        (0xfe, 0b101) => &vfp::UNCONDITIONAL,
        _ => &neon::TABLE,
    }
}
