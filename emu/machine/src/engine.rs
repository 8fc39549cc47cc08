//! The contract between the run loop and whatever executes instructions.
//!
//! An instruction that doesn't retire leaves no trace, but for progress that its architecture defines. Where it could
//! fail in several ways, the first of these wins:
//!
//! 1. pc is misaligned.
//! 2. Its bytes can't be fetched. The next page counts only if the instruction reaches it.
//! 3. Its bytes are stale.
//! 4. It is no landing pad for the branch that led to it.
//! 5. It isn't legal on the CPU.
//! 6. The stack pointer is misaligned, and then the address.
//! 7. Memory faults, at the lowest byte that can't be accessed. An access that reads and writes is a read first.
//! 8. The operation itself fails, as a division does.
//!
//! Only the engine on Unicorn may have made some of an instruction's accesses before one that faults, as the
//! architectures allow.
//!
//! Each turn of an x86 `rep` counts as an instruction, and so does one that an arm condition skips.

use std::{collections::BTreeSet, ops::Range};

use crate::{Access, Memory, MemoryFault, Registers, SpaceId};

/// Executes guest instructions for one CPU profile and one family of [`Memory`] clones.
///
/// Whatever an engine caches is invisible: from the same registers and memory, every engine retires the same
/// instructions and leaves the same state, however the budget is cut into runs and whichever probes are on.
pub trait Engine {
    /// Runs until the budget is spent or something needs the caller. Registers are exact and complete on return.
    fn run(&mut self, job: Job<'_>) -> Result<Progress, EngineError>;
}

/// The engine couldn't do its job. Never the guest's fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(pub String);

pub struct Job<'a> {
    pub registers: &'a mut Registers,
    pub memory: &'a mut Memory,
    pub space: SpaceId,
    /// The most instructions to retire; at least one.
    pub budget: u64,
    pub probes: Probes<'a>,
}

impl Job<'_> {
    /// The same job with another budget and for a shorter time, so that a run can be made of several.
    pub fn part(&mut self, budget: u64) -> Job<'_> {
        Job {
            registers: self.registers,
            memory: self.memory,
            space: self.space,
            budget,
            probes: self.probes.reborrow(),
        }
    }
}

/// Instruments. With all of them off, which is the default, they cost nothing.
#[derive(Default)]
pub struct Probes<'a> {
    /// Stop before the instruction at any of these addresses, mapped or not. That holds for the first instruction
    /// of a run too, unless `step_over_breakpoint` is set.
    pub breakpoints: Option<&'a BTreeSet<u64>>,
    pub step_over_breakpoint: bool,
    /// Stop after an instruction that touched one of these.
    pub watches: &'a [Watch],
    pub branches: Option<&'a mut dyn BranchObserver>,
    /// Stop at every access that breaks one of `trapbox_isa`'s alignment rules. Without it, only atomics are checked.
    pub strict_alignment: bool,
}

impl Probes<'_> {
    /// The same probes for a shorter time, so that a run can be made of several jobs.
    pub fn reborrow(&mut self) -> Probes<'_> {
        let branches = self.branches.as_mut().map(|observer| &mut **observer as &mut dyn BranchObserver);
        Probes { branches, ..*self }
    }

    /// Whether a breakpoint stops a run that has retired so many instructions, and has come to `pc`.
    #[inline]
    pub fn stops_before(&self, pc: u64, retired: u64) -> bool {
        self.breakpoints.is_some_and(|addresses| addresses.contains(&pc))
            && !(self.step_over_breakpoint && retired == 0)
    }

    pub fn is_watched(&self, access: &DataAccess) -> bool {
        self.watches.iter().any(|watch| watch.covers(access))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    pub addresses: Range<u64>,
    pub reads: bool,
    pub writes: bool,
}

impl Watch {
    pub fn covers(&self, access: &DataAccess) -> bool {
        let wanted = if access.access == Access::Write { self.writes } else { self.reads };
        wanted
            && access.address < self.addresses.end
            && self.addresses.start < access.address.saturating_add(access.size)
    }
}

/// A load or a store. Adjacent accesses of one kind by one instruction are joined, so that engines agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataAccess {
    pub access: Access,
    pub address: u64,
    pub size: u64,
}

/// Told of every call and return, and of every jump that lands elsewhere than on the next instruction.
pub trait BranchObserver {
    fn branch(&mut self, branch: Branch) -> Flow;
}

/// A branch that has retired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub kind: BranchKind,
    pub from: u64,
    /// Of the branch instruction: a call returns to `from + length`.
    pub length: u8,
    /// Without the Thumb bit.
    pub to: u64,
    /// The stack pointer after the branch.
    pub sp: u64,
}

/// What the encoding says that a branch is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum BranchKind {
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
}

impl BranchKind {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub retired: u64,
    pub stop: Stop,
}

/// Why a run ended. A reason that comes with a retired instruction wins over `Budget`, and `Watched` over
/// `Observer`. `Budget` wins over anything that the next instruction would bring, and `Breakpoint` over the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Budget,
    /// A syscall instruction has retired, and pc is after it. On x86_64 it has set `rcx` and `r11`.
    Syscall,
    /// The last instruction, the one at `pc`, made these watched accesses.
    Watched {
        pc: u64,
        accesses: Vec<DataAccess>,
    },
    /// The observer asked to stop, and pc is at the branch's target.
    Observer,
    /// pc is at a breakpoint of the probes.
    Breakpoint,
    /// The instruction at pc has not run, since it isn't the engine's to run: it isn't legal, its bytes are
    /// stale, it needs the platform, or the engine lacks it.
    Declined,
    /// The instruction at pc has not retired.
    Memory(MemoryFault),
    /// The instruction at pc has not retired.
    Exception(Exception),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// Unicorn takes the instruction for undefined. The interpreter has the last word on that.
    Undefined,
    Divide,
    /// An unmasked floating-point exception.
    FloatingPoint,
    /// Of a data access, the stack pointer or pc. The kernel may yet complete a data access.
    Misaligned {
        address: u64,
    },
    /// x86_64's `#GP`, other than for alignment.
    GeneralProtection,
    /// An indirect branch came to a guarded page, and the instruction at pc is no landing pad for it.
    BranchTarget,
}
