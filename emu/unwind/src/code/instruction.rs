//! What an instruction does to the stack and to control flow. All else about it is ignored.

use trapbox_machine::Bits;

use crate::registers::Index;

/// All effects of one instruction see the registers as they were before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// `to = from + amount`
    Add { to: Index, from: Index, amount: i64 },
    /// `[base + offset] = register`
    Store { register: Index, base: Index, offset: i64 },
    /// `register = [base + offset]`
    Load { register: Index, base: Index, offset: i64 },
    /// The register gets a value that isn't followed.
    Lose(Index),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Jump(u64),
    /// Either there or to the next instruction.
    Branch(u64),
    /// With its target, if it is direct.
    Call(Option<u64>),
    /// To the value that this register has after the effects.
    Return(Index),
    /// A switch or a tail call.
    Indirect,
    /// A trap.
    Stop,
}

#[derive(Debug)]
pub(crate) struct Instruction {
    pub length: u8,
    pub effects: Vec<Effect>,
    pub flow: Flow,
}

impl Instruction {
    pub fn with_flow(length: u8, flow: Flow) -> Self {
        Self { length, effects: Vec::new(), flow }
    }

    pub fn with_effects(length: u8, effects: impl IntoIterator<Item = Effect>) -> Self {
        Self { length, effects: effects.into_iter().collect(), flow: Flow::Next }
    }
}

impl Effect {
    pub fn adjust(register: Index, amount: i64) -> Self {
        Self::Add { to: register, from: register, amount }
    }

    pub fn transfer(is_load: bool, register: Index, base: Index, offset: i64) -> Self {
        if is_load { Self::Load { register, base, offset } } else { Self::Store { register, base, offset } }
    }
}

/// Gathers an immediate from (high bit, low bit, place in the result) pieces.
pub(crate) fn gather(word: u32, pieces: &[(u32, u32, u32)]) -> u32 {
    pieces.iter().fold(0, |value, &(high, low, place)| value | word.bits(high, low) << place)
}
