//! The engine of trapbox that translates guest code to host code.
//!
//! The front ends of `trapbox_semantics` turn a block of instructions into operations (`decode`), which the emitter
//! (`host`) turns into machine code for the `cache`. The dispatcher (`run`) enters that code, and serves it when it
//! needs memory, an observer or an exact computation. Whatever is rare, a fault above all, goes to the interpreter.

#![allow(unsafe_code)]

mod cache;
mod census;
mod context;
mod decode;
mod host;
mod lockstep;
mod run;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod tlb;

pub use census::Census;
use host::Features;
pub use lockstep::Lockstep;
use run::Translator;
use trapbox_isa::Cpu;
use trapbox_machine::{Engine, EngineError, Job, Progress};
use trapbox_semantics::{ExecutionState, FrontEnd, Position, State, ir, soft};

/// Bytes of host code.
const CACHE_CAPACITY: u32 = 128 << 20;
/// Under a tight `ulimit -v`. Translating again and again is still far faster than interpreting.
const SMALLEST_CACHE: u32 = 2 << 20;

/// Translates guest code to host code.
pub struct FastEngine(Box<Translator>);

impl FastEngine {
    /// `None` where the host can't run translated code, or won't map it.
    pub fn new(cpu: Cpu) -> Option<Self> {
        let capacity = trapbox_machine::memory::code_buffer_size(SMALLEST_CACHE, CACHE_CAPACITY);
        Translator::new(cpu, Features::detect()?, capacity).ok().map(Self)
    }

    pub fn count_into(&mut self, census: Census) {
        self.0.census = Some(census);
    }
}

impl Engine for FastEngine {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        Ok(self.0.run(job))
    }
}
