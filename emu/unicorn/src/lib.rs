//! The reference engine of trapbox, on Unicorn.
//!
//! Two instances of Unicorn share the work. The *runner* executes whole blocks straight on guest memory, and stops
//! before anything out of the ordinary: a fault, a probe, a store to code, a block longer than the budget. The
//! *stepper* executes one instruction and sees each of its accesses. It alone decides why a run ends, so the result
//! doesn't depend on where blocks begin or budgets end.
#![allow(unsafe_code)]

mod arch;
mod instruction;
mod placement;
mod processor;
mod run;
mod runner;
mod stepper;
mod sys;

use trapbox_isa::Cpu;
use trapbox_machine::{Engine, EngineError, Job, Progress, Stop};

use run::Run;
use runner::{Exit, Runner};
use stepper::Stepper;

/// With less budget than this, hardly a block would fit.
const WORTH_A_BLOCK: u64 = 3;

/// Runs what Unicorn gets right, of all four architectures, and declines the rest.
pub struct UnicornEngine {
    cpu: Cpu,
    has_bti: bool,
    only_steps: bool,
    runner: Option<Runner>,
    stepper: Stepper,
}

impl UnicornEngine {
    /// Cheap: Unicorn itself starts at the first run.
    pub fn new(cpu: Cpu) -> Self {
        Self { has_bti: cpu.has("bti"), cpu, only_steps: false, runner: None, stepper: Stepper::default() }
    }

    /// An engine that never runs a whole block, as a reference for one that does.
    pub fn stepping(cpu: Cpu) -> Self {
        Self { only_steps: true, ..Self::new(cpu) }
    }
}

impl Engine for UnicornEngine {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        let mut run = Run::new(&self.cpu, self.has_bti, job);
        let only_steps = self.only_steps || arch::arm::has_short_vectors(run.arch, run.registers);
        let mut steps = 0;
        let stop = loop {
            if run.remaining == 0 {
                break Stop::Budget;
            }
            if only_steps || steps > 0 || run.remaining < WORTH_A_BLOCK {
                steps = u64::saturating_sub(steps, 1);
                match self.stepper.step(&mut run)? {
                    Some(stop) => break stop,
                    None => continue,
                }
            }
            let runner = match &mut self.runner {
                Some(runner) => runner,
                none => none.insert(Runner::new(&self.cpu, run.memory)?),
            };
            match runner.run(&mut run) {
                Exit::Observer => break Stop::Observer,
                Exit::Step(count) => steps = count,
            }
        };
        Ok(Progress { retired: run.retired(), stop })
    }
}

/// Less than `wanted` where the host caps address space.
fn code_buffer_size(wanted: u32) -> u32 {
    const SMALLEST: u32 = 16 << 20;
    trapbox_machine::memory::code_buffer_size(SMALLEST, wanted)
}
