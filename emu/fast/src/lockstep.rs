//! Two engines side by side, to find where they diverge.

use std::fmt::{Debug, Write};

use trapbox_isa::Cpu;
use trapbox_machine::{
    Branch, BranchObserver, Engine, EngineError, Flow, Job, Memory, Probes, Progress, Registers, SpaceId, Stop, X87,
};

/// Instructions between comparisons. Each costs a checkpoint.
const STRIDE: u64 = 200_000;

/// Runs every job on two engines, and fails at the first block after which they differ in anything.
pub struct Lockstep {
    cpu: Cpu,
    subject: Box<dyn Engine>,
    reference: Box<dyn Engine>,
}

/// A thread and its memory, apart from the job's.
#[derive(Clone)]
struct Snapshot {
    registers: Registers,
    memory: Memory,
}

/// What an engine did with a stride.
struct Outcome {
    state: Snapshot,
    progress: Progress,
    branches: Vec<Branch>,
}

/// Notes branches, and asks to stop at one of them.
struct Recorder {
    branches: Vec<Branch>,
    stop_at: Option<usize>,
}

impl BranchObserver for Recorder {
    fn branch(&mut self, branch: Branch) -> Flow {
        self.branches.push(branch);
        if self.stop_at == Some(self.branches.len()) { Flow::Stop } else { Flow::Continue }
    }
}

/// Passes branches on, and notes where the real observer asked to stop.
struct Tap<'a> {
    observer: &'a mut dyn BranchObserver,
    seen: Recorder,
}

impl BranchObserver for Tap<'_> {
    fn branch(&mut self, branch: Branch) -> Flow {
        self.seen.branches.push(branch);
        let flow = self.observer.branch(branch);
        self.seen.stop_at = (flow == Flow::Stop).then_some(self.seen.branches.len());
        flow
    }
}

/// All that it takes to run a stride again, with no effect on the job.
struct Stride<'a> {
    start: Snapshot,
    space: SpaceId,
    /// Without the observer.
    probes: Probes<'a>,
    is_observed: bool,
    stop_at: Option<usize>,
}

impl Stride<'_> {
    fn repeat(&mut self, engine: &mut dyn Engine, budget: u64) -> Result<Outcome, EngineError> {
        let (mut state, mut recorder) = (self.start.clone(), Recorder { branches: Vec::new(), stop_at: self.stop_at });
        let mut probes = self.probes.reborrow();
        probes.branches = self.is_observed.then_some(&mut recorder as _);
        let (registers, memory) = (&mut state.registers, &mut state.memory);
        let progress = engine.run(Job { registers, memory, space: self.space, budget, probes })?;
        Ok(Outcome { state, progress, branches: recorder.branches })
    }
}

impl Lockstep {
    /// The job goes on with the results of `subject`.
    pub fn new(cpu: Cpu, subject: Box<dyn Engine>, reference: Box<dyn Engine>) -> Self {
        Self { cpu, subject, reference }
    }

    fn stride(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        let Job { registers, memory, space, budget, mut probes } = job;
        let start = Snapshot { registers: registers.clone(), memory: memory.clone() };
        let seen = Recorder { branches: Vec::new(), stop_at: None };
        let mut tap = probes.branches.take().map(|observer| Tap { observer, seen });
        let mut tapped = probes.reborrow();
        tapped.branches = tap.as_mut().map(|tap| tap as _);
        let progress = self.subject.run(Job { registers, memory, space, budget, probes: tapped })?;

        let is_observed = tap.is_some();
        let (branches, stop_at) = tap.map(|tap| (tap.seen.branches, tap.seen.stop_at)).unwrap_or_default();
        let mut stride = Stride { start, space, probes, is_observed, stop_at };
        let state = Snapshot { registers: registers.clone(), memory: memory.clone() };
        let ours = Outcome { state, progress, branches };
        let mut theirs = stride.repeat(&mut *self.reference, budget)?;
        let faults_alike = matches!(ours.progress.stop, Stop::Memory(_)) && ours.progress == theirs.progress;
        if faults_alike && !self.differences(space, &ours, &theirs).is_empty() {
            // The reference may have done a part of the instruction that faults.
            theirs.state = match ours.progress.retired {
                0 => stride.start.clone(),
                before_fault => stride.repeat(&mut *self.reference, before_fault)?.state,
            };
        }
        match self.differences(space, &ours, &theirs) {
            differences if differences.is_empty() => Ok(ours.progress),
            differences => Err(self.narrow_down(stride, budget, differences)?),
        }
    }

    /// Halves the budget, which an engine spends exactly, until the engines agree up to one instruction before.
    fn narrow_down(
        &mut self,
        mut stride: Stride<'_>,
        budget: u64,
        mut found: String,
    ) -> Result<EngineError, EngineError> {
        let (mut agreed, mut parted, mut pc) = (0, budget, stride.start.registers.pc);
        while parted - agreed > 1 {
            let middle = agreed.midpoint(parted);
            let ours = stride.repeat(&mut *self.subject, middle)?;
            let theirs = stride.repeat(&mut *self.reference, middle)?;
            match self.differences(stride.space, &ours, &theirs) {
                differences if differences.is_empty() => (agreed, pc) = (middle, theirs.state.registers.pc),
                differences => (parted, found) = (middle, differences),
            }
        }
        Ok(EngineError(format!("the engines diverge in the block that holds {pc:#x}:{found}")))
    }

    /// A line for each, with the subject's value first.
    fn differences(&self, space: SpaceId, ours: &Outcome, theirs: &Outcome) -> String {
        let mut lines = String::new();
        let mut compare = |what: &dyn std::fmt::Display, ours: String, theirs: String| {
            if ours != theirs {
                let _ = write!(lines, "\n  {what}: {ours}, but the reference has {theirs}");
            }
        };
        if ours.progress != theirs.progress {
            compare(&"the run's end", format!("{:x?}", ours.progress), format!("{:x?}", theirs.progress));
        }
        let [a, b] = [ours, theirs].map(|outcome| &outcome.state.registers);
        if a != b {
            let mut unnamed = a.clone();
            for register in self.cpu.arch().registers() {
                compare(&register.name, format!("{:#x}", a.get(register.slot)), format!("{:#x}", b.get(register.slot)));
                unnamed.set(register.slot, b.get(register.slot));
            }
            for ((name, ours), (_, theirs)) in fields(&unnamed).into_iter().zip(fields(b)) {
                compare(&name, ours, theirs);
            }
        }
        let [a, b] = [ours, theirs].map(|outcome| &outcome.state.memory);
        if let Some(address) = a.first_difference(b, space) {
            let [a, b] = [a, b].map(|memory| format!("{:x?}", memory.peek_number(space, address, 1)));
            compare(&format_args!("the byte at {address:#x}"), a, b);
        }
        // An access that faults may have been given its first page.
        if a.used() != b.used() && !matches!(ours.progress.stop, Stop::Memory(_)) {
            compare(&"the memory in use", a.used().to_string(), b.used().to_string());
        }
        if ours.branches != theirs.branches {
            let same = ours.branches.iter().zip(&theirs.branches).take_while(|(a, b)| a == b).count();
            let [a, b] = [ours, theirs].map(|outcome| format!("{:x?}", outcome.branches.get(same)));
            compare(&"a branch", a, b);
        }
        lines
    }
}

/// All of the state, whether the architecture has a name for it or not. The patterns leave no field out.
fn fields(registers: &Registers) -> Vec<(String, String)> {
    let Registers { gpr, pc, flags, thread_pointer, fp_control, fp_status, reservation, vector, x87 } = registers;
    let X87 { stack, control, status, in_use } = x87;
    let field = |name: &str, value: &dyn Debug| (name.to_owned(), format!("{value:x?}"));
    let mut fields = vec![
        field("pc", pc),
        field("flags", flags),
        field("thread_pointer", thread_pointer),
        field("fp_control", fp_control),
        field("fp_status", fp_status),
        field("the reservation", reservation),
        field("x87.stack", stack),
        field("x87.control", control),
        field("x87.status", status),
        field("x87.in_use", in_use),
    ];
    fields.extend(gpr.iter().enumerate().map(|(number, value)| field(&format!("gpr[{number}]"), value)));
    fields.extend(vector.iter().enumerate().map(|(number, value)| field(&format!("vector[{number}]"), value)));
    fields
}

impl Engine for Lockstep {
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError> {
        let (Job { registers, memory, space, budget, mut probes }, mut retired) = (job, 0);
        loop {
            let stride = (budget - retired).min(STRIDE);
            let progress = self.stride(Job { registers, memory, space, budget: stride, probes: probes.reborrow() })?;
            retired += progress.retired;
            if progress.stop != Stop::Budget || retired == budget {
                return Ok(Progress { retired, stop: progress.stop });
            }
            probes.step_over_breakpoint = false;
        }
    }
}
