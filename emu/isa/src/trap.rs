//! What stops an instruction.

use trapbox_machine::{Exception, MemoryFault};

/// Why an instruction did not retire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    MissingExtension(&'static str),
    /// Valid on this CPU, but trapbox can't run it. With the extension, if it belongs to one.
    NotEmulated(Option<&'static str>),
    Privileged,
    Deliberate,
    Undefined,
    Memory(MemoryFault),
    /// The same as when an engine stops with it.
    Exception(Exception),
}

impl From<MemoryFault> for Trap {
    fn from(fault: MemoryFault) -> Self {
        Self::Memory(fault)
    }
}
