//! Under `ulimit -v` or `-d`, ends a run while the host still has memory for its report.
//!
//! Translated code, recorded calls and the kernel's tables grow with what a guest does. They lie on the heap, where
//! an allocation that fails ends the process.

use trapbox_machine::{
    Engine, EngineError, FaultKind, Job, Memory, Progress, Stop,
    memory::{Access, MemoryFault, address_space_cap},
};

/// Instructions between two looks at the host.
const STRIDE: u64 = 1 << 15;
const LARGEST_MARGIN: u64 = 32 << 20;

/// Stops an engine as a guest's want of memory does, once the host has less than a margin left.
struct Headroom {
    engine: Box<dyn Engine>,
    margin: usize,
    /// The instructions that may run before the next look.
    credit: u64,
}

/// Where the host has no cap, this is the engine itself.
pub(crate) fn guard(engine: Box<dyn Engine>) -> Box<dyn Engine> {
    match address_space_cap() {
        Some(cap) => Box::new(Headroom { engine, margin: LARGEST_MARGIN.min(cap / 16) as usize, credit: STRIDE }),
        None => engine,
    }
}

impl Engine for Headroom {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        if self.credit == 0 {
            if !Memory::host_has_room_for(self.margin) {
                let fault =
                    MemoryFault { address: job.registers.pc, access: Access::Fetch, kind: FaultKind::OutOfMemory };
                return Ok(Progress { retired: 0, stop: Stop::Memory(fault) });
            }
            self.credit = STRIDE;
        }
        let progress = self.engine.run(Job { budget: job.budget.min(self.credit), ..job })?;
        self.credit -= progress.retired;
        Ok(progress)
    }
}
