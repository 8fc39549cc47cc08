//! The engine of trapbox that translates hot code to host code.

use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Engine, EngineError, Job, Progress};

/// Translates guest code to host code, and leaves what it can't translate to another engine.
pub struct FastEngine {
    fallback: Box<dyn Engine>,
}

impl FastEngine {
    /// Whether this host can run translated code of `arch`.
    pub fn supports(_arch: Arch) -> bool {
        false
    }

    pub fn new(_cpu: Cpu, fallback: Box<dyn Engine>) -> Self {
        Self { fallback }
    }
}

impl Engine for FastEngine {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        self.fallback.run(job)
    }
}
