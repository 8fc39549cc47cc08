//! What every part of trapbox agrees on: architectures as tables, registers, guest memory, and the
//! contract of an engine.

pub mod arch;
mod bits;
mod engine;
pub mod fxsave;
pub mod memory;
mod random;
mod registers;

pub use arch::{Arch, Convention, FloatPassing, Mode, UnknownArch};
pub use bits::{Bits, sign_extend};
pub use engine::{
    Branch, BranchKind, BranchObserver, DataAccess, Engine, EngineError, Exception, Flow, Job, Probes, Progress, Stop,
    Watch,
};
pub use memory::{Access, FaultKind, Memory, MemoryFault, Prot, SpaceId};
pub use random::Random;
pub use registers::{Register, Registers, Reservation, Slot, X87};
