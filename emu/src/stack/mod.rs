//! From addresses to modules, symbols and stacks, for a live guest and a core file alike.

mod jit;
mod modules;
mod names;
mod recorder;
mod system;
mod target;
mod walk;

pub(crate) use jit::Registrations;
pub(crate) use modules::Modules;
pub(crate) use names::Backtrace;
pub(crate) use recorder::CallRecorder;
pub(crate) use target::Target;
