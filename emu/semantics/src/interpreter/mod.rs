//! The definition of every operation, as an engine that runs on any host.
//!
//! It takes one instruction at a time, and fetches its bytes afresh each time. So it needs no word of changes to
//! memory, and other engines can hand it any instruction at any moment.

mod assisted;
mod bus;
mod execute;
mod integer;

pub use assisted::Assisted;
use bus::WatchedMemory;
use execute::{Execution, Flow as Next};
use trapbox_isa::{Cpu, Trap};
use trapbox_machine::{
    Branch, BranchKind, DataAccess, Engine, EngineError, Exception, Flow, Job, Memory, Probes, Progress, Prot, SpaceId,
    Stop, memory::PAGE_SIZE,
};

use crate::{
    Fetched, FrontEnd, LONGEST_INSTRUCTION, Position, State,
    ir::{self, Builder, CacheMaintenance, Listing, Op, Query},
};

/// How many translated instructions are kept, by the low bits of their address.
const REMEMBERED: usize = 1 << 14;

/// The world outside the CPU and its memory. Only the run loop has it, so engines decline what needs it.
pub trait Platform {
    fn answer(&mut self, query: Query) -> u64;
    fn maintain(&mut self, operation: CacheMaintenance, address: u64);
}

/// What an instruction runs in.
pub struct Surroundings<'a, 'probes> {
    pub memory: &'a mut Memory,
    pub space: SpaceId,
    /// Breakpoints are the caller's to look for.
    pub probes: &'a mut Probes<'probes>,
    pub platform: Option<&'a mut dyn Platform>,
}

/// An instruction has retired.
#[derive(Debug)]
pub struct Retired {
    pub next: Position,
    /// `Syscall`, `Watched` or `Observer`.
    pub stop: Option<Stop>,
}

/// Why an instruction has not retired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Trap(Trap),
    /// Its bytes, which are so many, were written and not flushed.
    Stale(usize),
    NeedsPlatform,
}

impl<T: Into<Trap>> From<T> for Refusal {
    fn from(trap: T) -> Self {
        Self::Trap(trap.into())
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Trap(Trap::Memory(fault)) => Self::Memory(fault),
            Refusal::Trap(Trap::Exception(exception)) => Self::Exception(exception),
            _ => Self::Declined,
        }
    }
}

/// All that an instruction's operations depend on, but for its bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Key {
    at: Position,
    is_guarded: bool,
    strict_alignment: bool,
}

#[derive(Clone, Default)]
struct Translated {
    key: Key,
    bytes: [u8; LONGEST_INSTRUCTION],
    length: usize,
    next: Position,
    ops: Vec<Op>,
}

pub struct Interpreter {
    cpu: Cpu,
    front_end: &'static FrontEnd,
    builder: Builder,
    translated: Vec<Option<Box<Translated>>>,
    state: Option<Box<State>>,
}

impl Interpreter {
    pub fn new(cpu: Cpu) -> Self {
        let front_end = FrontEnd::of(cpu.arch());
        Self { cpu, front_end, builder: front_end.builder(), translated: vec![None; REMEMBERED], state: None }
    }

    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    /// Runs the instruction at the job's pc, whatever its budget and its breakpoints. Returns why the run should stop,
    /// if the instruction gives a reason.
    pub fn step(&mut self, job: Job<'_>, platform: Option<&mut dyn Platform>) -> Result<Option<Stop>, Refusal> {
        let Job { registers, memory, space, mut probes, .. } = job;
        let platform = platform.map(|platform| platform as &mut dyn Platform);
        let mut state = self.state.take().unwrap_or_default();
        let at = self.front_end.load(registers, &mut state);
        let outcome = self.step_state(&mut state, at, Surroundings { memory, space, probes: &mut probes, platform });
        self.front_end.store(&state, outcome.as_ref().map_or(at, |retired| retired.next), registers);
        self.state = Some(state);
        outcome.map(|retired| retired.stop)
    }

    /// The same for an engine that keeps a [`State`] of its own.
    pub fn step_state(
        &mut self,
        state: &mut State,
        at: Position,
        mut around: Surroundings<'_, '_>,
    ) -> Result<Retired, Refusal> {
        let index = self.fetch(at, &mut around)?;
        let Some(translated) = &self.translated[index] else { unreachable!("a fetch fills its entry") };
        self.run_operations(state, &translated.ops, translated.next, around)
    }

    /// Runs the valid operations of one instruction, which `next` follows.
    pub fn run_operations(
        &self,
        state: &mut State,
        ops: &[Op],
        next: Position,
        Surroundings { memory, space, probes, platform }: Surroundings<'_, '_>,
    ) -> Result<Retired, Refusal> {
        let [Op::Instruction { at: Position { pc, .. }, length }, ref ops @ ..] = *ops else {
            unreachable!("valid operations start with their instruction")
        };
        let mut bus = WatchedMemory::new(memory, space, self.cpu.arch(), !probes.watches.is_empty());
        let flow = Execution::new(&self.cpu, self.front_end, state, &mut bus, platform).run(ops)?;
        let (next, kind, mut stop) = match flow {
            Next::FallThrough => (next, None, None),
            Next::Jump(target, kind) => (target, kind, None),
            Next::Syscall(next) => (next, None, Some(Stop::Syscall)),
        };
        if let (Some(kind), Some(observer)) = (kind, &mut probes.branches) {
            let is_jump = matches!(kind, BranchKind::Jump | BranchKind::IndirectJump);
            let branch = Branch { kind, from: pc, length, to: next.pc, sp: state[self.front_end.stack_pointer] };
            if !(is_jump && next.pc == pc.wrapping_add(length.into())) && observer.branch(branch) == Flow::Stop {
                stop = Some(Stop::Observer);
            }
        }
        let accesses: Vec<DataAccess> = bus.into_accesses().filter(|access| probes.is_watched(access)).collect();
        if !accesses.is_empty() {
            stop = Some(Stop::Watched { pc, accesses });
        }
        Ok(Retired { next, stop })
    }

    /// Returns the index of the entry that holds the instruction. The next page is touched only if it reaches there.
    fn fetch(&mut self, at: Position, around: &mut Surroundings<'_, '_>) -> Result<usize, Refusal> {
        if !at.pc.is_multiple_of(self.front_end.instruction_alignment(at.state)) {
            return Err(Trap::Exception(Exception::Misaligned { address: at.pc }).into());
        }
        let page = around.memory.code_page(around.space, at.pc)?;
        let is_guarded = page.translation.prot.contains(Prot::BTI);
        let key = Key { at, is_guarded, strict_alignment: around.probes.strict_alignment };
        let offset = (at.pc % PAGE_SIZE) as usize;
        let bytes = &page.bytes()[offset..];
        let index = self.front_end.hash(at.pc) % REMEMBERED;
        let is_current = |old: &&Translated| old.key == key && bytes.starts_with(&old.bytes[..old.length]);
        let known = self.translated[index].as_deref().filter(is_current).map(|old| old.length);
        if let Some(length) = known.or_else(|| self.translate(index, key, bytes)) {
            return if page.is_stale(offset..offset + length) { Err(Refusal::Stale(length)) } else { Ok(index) };
        }

        let mut joined = [0; LONGEST_INSTRUCTION];
        let (first, rest) = joined.split_at_mut(bytes.len().min(LONGEST_INSTRUCTION));
        let split = first.len();
        first.copy_from_slice(&bytes[..split]);
        let is_first_stale = page.is_stale(offset..offset + split);
        let second =
            around.memory.code_page(around.space, at.pc.wrapping_add(split as u64) & self.cpu.arch().word_mask())?;
        rest.copy_from_slice(&second.bytes()[..rest.len()]);
        let length = self.translate(index, key, &joined).ok_or(Trap::Undefined)?;
        if is_first_stale || second.is_stale(0..length - split) { Err(Refusal::Stale(length)) } else { Ok(index) }
    }

    /// Returns the instruction's length; `None` where `bytes` end inside it.
    fn translate(&mut self, index: usize, key: Key, bytes: &[u8]) -> Option<usize> {
        let Key { at, is_guarded, strict_alignment } = key;
        self.builder.start_block(false);
        let fetched = Fetched { cpu: &self.cpu, at, bytes, starts_block: true, is_guarded, strict_alignment };
        let length = usize::from(self.front_end.translate(&mut self.builder, &fetched)?);
        let ops = &self.builder.ops;
        if let Err(invalid) = ir::validate(ops) {
            panic!("the front end broke a rule for {:02x?}: {invalid:?}\n{}", &bytes[..length], Listing(ops));
        }
        let entry = self.translated[index].get_or_insert_default();
        (entry.key, entry.length, entry.next) = (key, length, self.builder.next);
        entry.bytes[..length].copy_from_slice(&bytes[..length]);
        entry.ops.clone_from(ops);
        Some(length)
    }

    fn run_state(&mut self, state: &mut State, at: &mut Position, job: &mut Job<'_>) -> Progress {
        for retired in 0..job.budget {
            if job.probes.stops_before(at.pc, retired) {
                return Progress { retired, stop: Stop::Breakpoint };
            }
            let around = Surroundings { memory: job.memory, space: job.space, probes: &mut job.probes, platform: None };
            match self.step_state(state, *at, around) {
                Ok(Retired { next, stop }) => {
                    *at = next;
                    if let Some(stop) = stop {
                        return Progress { retired: retired + 1, stop };
                    }
                }
                Err(refusal) => return Progress { retired, stop: refusal.into() },
            }
        }
        Progress { retired: job.budget, stop: Stop::Budget }
    }
}

impl Engine for Interpreter {
    fn run(&mut self, mut job: Job<'_>) -> Result<Progress, EngineError> {
        let mut state = self.state.take().unwrap_or_default();
        let mut at = self.front_end.load(job.registers, &mut state);
        let progress = self.run_state(&mut state, &mut at, &mut job);
        self.front_end.store(&state, at, job.registers);
        self.state = Some(state);
        Ok(progress)
    }
}
