//! The one place that says what a guest's instruction means.
//!
//! `trapbox_isa` says what an instruction is and whether it is legal. A front end (`guest`) turns it into operations
//! ([`ir`]), and the [`Interpreter`] defines those, with [`soft`] for floats and vectors. A faster engine may compile
//! the operations, and must then agree with the interpreter in every bit.

#![forbid(unsafe_code)]
// Results mustn't depend on the host's floating point, and translated code calls us with the guest's flags in it.
#![cfg_attr(not(test), deny(clippy::float_arithmetic))]

mod guest;
mod interpreter;
pub mod ir;
pub mod passes;
pub mod soft;
mod state;

pub use guest::{Fetched, FrontEnd, LONGEST_INSTRUCTION};
pub use interpreter::{Assisted, Interpreter, Platform, Refusal, Retired, Surroundings};
pub use state::{ExecutionState, Position, State};
