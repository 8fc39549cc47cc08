//! The options that say what is run. The command line and the cases of a suite both take them.

mod call;
mod program;
mod sandbox;

pub(crate) use call::CallInputs;
pub(crate) use program::Program;
pub(crate) use sandbox::{SandboxOptions, StackOptions};
