//! Instructions, and what a call did.

use super::Address;
use serde::{Deserialize, Serialize};

/// One line of disassembly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instruction {
    /// Where it is.
    pub pc: Address,
    /// In memory order, in hex.
    pub bytes: String,
    /// In the assembler's syntax.
    pub instruction: String,
    /// What a pc-relative load reads, or where a branch leads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// An instruction that was executed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The instruction.
    #[serde(flatten)]
    pub code: Instruction,
    /// What it changed, apart from pc.
    pub changes: Vec<Change>,
}

/// A register or memory that an instruction changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// A register's name, or an address in brackets.
    pub place: String,
    /// The new value, in hex.
    pub value: String,
}

/// A call to a stub.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StubCall {
    /// The stub's name.
    pub stub: String,
    /// The arguments that the stub declares. Where it declares none, every integer argument register, in hex.
    pub args: Vec<String>,
    /// Whether the stub declares its parameters. If not, some of `args` may be leftovers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declared: bool,
}

/// A buffer argument after the call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Buffer {
    /// Which argument, counted from 0.
    pub argument: usize,
    /// Where it was.
    pub address: Address,
    /// Its contents, in hex.
    pub bytes: String,
    /// Whether the call wrote just outside it. A note says how far.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overrun: bool,
}

/// Shows bytes as a listing does, each `unit` of them as one number.
pub(super) fn listed_bytes(bytes: &str, unit: usize) -> String {
    let pairs: Vec<&str> = (0..bytes.len()).step_by(2).filter_map(|at| bytes.get(at..at + 2)).collect();
    pairs.chunks(unit).map(|unit| unit.iter().rev().copied().collect::<String>()).collect::<Vec<_>>().join(" ")
}
