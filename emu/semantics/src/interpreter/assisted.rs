//! Completes an engine that runs only some instructions.

use trapbox_isa::Cpu;
use trapbox_machine::{Engine, EngineError, Exception, Job, Progress, Stop};

use super::Interpreter;

/// Has the interpreter run each instruction that the engine declines.
pub struct Assisted<E> {
    engine: E,
    interpreter: Interpreter,
}

impl<E: Engine> Assisted<E> {
    pub fn new(cpu: Cpu, engine: E) -> Self {
        Self { engine, interpreter: Interpreter::new(cpu) }
    }
}

impl<E: Engine> Engine for Assisted<E> {
    fn run(&mut self, mut job: Job<'_>) -> Result<Progress, EngineError> {
        let mut retired = 0;
        while retired < job.budget {
            let progress = self.engine.run(job.part(job.budget - retired))?;
            retired += progress.retired;
            if !matches!(progress.stop, Stop::Declined | Stop::Exception(Exception::Undefined)) {
                return Ok(Progress { retired, stop: progress.stop });
            }
            match self.interpreter.step(job.part(1), None) {
                Ok(None) => retired += 1,
                Ok(Some(stop)) => return Ok(Progress { retired: retired + 1, stop }),
                Err(refusal) => return Ok(Progress { retired, stop: refusal.into() }),
            }
            job.probes.step_over_breakpoint = false;
        }
        Ok(Progress { retired, stop: Stop::Budget })
    }
}
