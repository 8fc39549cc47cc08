//! The engine of trapbox that translates guest code to host code.
//!
//! A decoder for each guest (`arch`) turns a block of instructions into simple operations (`ir`), which the
//! emitter (`host`) turns into machine code for the `cache`. The dispatcher (`run`) enters that code, and serves it
//! when it needs memory, an observer or an exact computation (`soft`).

#![allow(unsafe_code)]

mod arch;
mod cache;
mod census;
mod context;
mod host;
mod ir;
mod lockstep;
mod run;
mod soft;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod tlb;

use arch::Guest;
pub use census::Census;
use host::Features;
pub use lockstep::Lockstep;
use run::Translator;
use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Engine, EngineError, Job, Progress};

/// Bytes of host code.
const CACHE_CAPACITY: u32 = 128 << 20;

/// Translates guest code to host code, and leaves what it can't translate to another engine.
pub struct FastEngine {
    /// `None` where the host can't run translated code, or won't map it.
    translator: Option<Box<Translator>>,
    fallback: Box<dyn Engine>,
}

impl FastEngine {
    /// Whether this host can run translated code of `arch`.
    pub fn supports(arch: Arch) -> bool {
        Guest::of(arch).is_some() && Features::detect().is_some()
    }

    /// `fallback` must be for the same CPU.
    pub fn new(cpu: Cpu, fallback: Box<dyn Engine>) -> Self {
        let capacity = trapbox_machine::memory::code_buffer_size(CACHE_CAPACITY);
        let translator = Features::detect().and_then(|features| Translator::new(cpu, features, capacity));
        Self { translator, fallback }
    }
}

impl Engine for FastEngine {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        match &mut self.translator {
            Some(translator) => translator.run(job, &mut *self.fallback),
            None => self.fallback.run(job),
        }
    }
}
