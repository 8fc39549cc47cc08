//! One job under way, and the rules of the contract that the runner and the stepper both apply.

use std::ops::Range;

use trapbox_isa::{Cpu, bti};
use trapbox_machine::{Arch, Branch, BranchKind, Flow, Job, Memory, Probes, Prot, Registers, SpaceId};

use crate::{arch, instruction::Instruction};

pub struct Run<'a> {
    pub cpu: &'a Cpu,
    pub arch: Arch,
    pub registers: &'a mut Registers,
    pub memory: &'a mut Memory,
    pub space: SpaceId,
    pub probes: Probes<'a>,
    /// Unicorn never enforces BTI, since its virtual TLB can't mark a page as guarded. So BTYPE is kept here.
    pub has_bti: bool,
    pub remaining: u64,
    budget: u64,
}

impl<'a> Run<'a> {
    pub fn new<'job: 'a>(cpu: &'a Cpu, has_bti: bool, job: Job<'job>) -> Self {
        let Job { registers, memory, space, budget, probes } = job;
        let branches = probes.branches.map(|observer| observer as &mut dyn trapbox_machine::BranchObserver);
        let probes = Probes { branches, ..probes };
        Self { cpu, arch: cpu.arch(), registers, memory, space, probes, has_bti, remaining: budget, budget }
    }

    pub fn retired(&self) -> u64 {
        self.budget - self.remaining
    }

    pub fn has_breakpoint(&self, addresses: Range<u64>) -> bool {
        self.probes.breakpoints.is_some_and(|set| {
            set.range(addresses.start..).next().is_some_and(|&next| next <= addresses.end.wrapping_sub(1))
        })
    }

    /// Whether an indirect branch has led to `instruction`, and may not.
    pub fn misses_landing_pad(&self, instruction: &Instruction) -> bool {
        let btype = (self.registers.flags >> bti::SHIFT & 3) as u8;
        self.has_bti
            && btype != 0
            && !bti::is_landing_pad(instruction.word(), btype)
            && self.is_guarded(instruction.address)
    }

    pub fn clear_btype(&mut self) {
        if self.has_bti {
            self.registers.flags &= !bti::MASK;
        }
    }

    /// Does what is due once `instruction` has retired and pc is `to`. `state` gives the flags and sp.
    pub fn follow(&mut self, instruction: &Instruction, to: u64, state: impl FnOnce() -> (u64, u64)) -> Flow {
        self.clear_btype();
        let Some(kind) = instruction.branch else { return Flow::Continue };
        if self.has_bti && matches!(kind, BranchKind::IndirectJump | BranchKind::IndirectCall) {
            let btype = bti::type_after(instruction.word(), self.is_guarded(instruction.address));
            self.registers.flags |= u64::from(btype) << bti::SHIFT;
        }
        let Some(observer) = &mut self.probes.branches else { return Flow::Continue };
        let falls_through = to == instruction.end();
        if falls_through && matches!(kind, BranchKind::Jump | BranchKind::IndirectJump) {
            return Flow::Continue;
        }
        let (flags, sp) = state();
        if falls_through && !arch::passes_condition(self.arch, instruction, flags) {
            return Flow::Continue;
        }
        observer.branch(Branch { kind, from: instruction.address, length: instruction.length, to, sp })
    }

    fn is_guarded(&self, address: u64) -> bool {
        self.memory.mapping(self.space, address).is_some_and(|mapping| mapping.prot.contains(Prot::BTI))
    }
}
