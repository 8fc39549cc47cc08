//! An engine may run what another declines. To compare the two, the declined instructions are emulated here.

use std::ops::Range;

use trapbox_isa::{Cpu, Platform, Trap};
use trapbox_machine::{
    Access, Branch, BranchKind, DataAccess, Engine, EngineError, Flow, Job, Memory, MemoryFault, Progress, SpaceId,
    Stop, memory::CacheOperation,
};

pub struct Assisted<'a> {
    pub cpu: &'a Cpu,
    pub engine: &'a mut dyn Engine,
    /// After how many instructions the other engine has declined one too.
    pub declines_at: Option<u64>,
}

/// Memory alone, since no engine has the clock or the caches.
struct BarePlatform<'a> {
    memory: &'a mut Memory,
    space: SpaceId,
    accesses: Vec<DataAccess>,
}

impl Platform for BarePlatform<'_> {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.accesses.push(DataAccess { access: Access::Read, address, size: buffer.len() as u64 });
        self.memory.read(self.space, address, buffer)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.accesses.push(DataAccess { access: Access::Write, address, size: bytes.len() as u64 });
        self.memory.write(self.space, address, bytes)
    }

    fn flush_range(&mut self, _: Range<u64>, _: CacheOperation) {}

    fn flush_all(&mut self) {}

    fn nanoseconds(&self) -> u64 {
        0
    }

    fn random(&mut self) -> u64 {
        0
    }
}

impl Assisted<'_> {
    /// Emulates the instruction at pc, as if the engine had been given a budget of one for it.
    fn emulate(&self, Job { registers, memory, space, probes, .. }: &mut Job<'_>) -> Progress {
        let (pc, arch, mut bytes) = (registers.pc, self.cpu.arch(), [0; 16]);
        let length = memory.peek(*space, pc, &mut bytes);
        let shape = self.cpu.shape(registers.mode(arch), &bytes[..length]);
        let mut platform = BarePlatform { memory, space: *space, accesses: Vec::new() };
        match trapbox_isa::execute(self.cpu, registers, &bytes[..length], &mut platform) {
            Ok(()) => {}
            Err(Trap::Memory(fault)) => return Progress { retired: 0, stop: Stop::Memory(fault) },
            Err(_) => return Progress { retired: 0, stop: Stop::Declined },
        }
        let (to, sp, mut accesses) = (registers.pc, registers.sp(arch), platform.accesses);
        let branch =
            shape.and_then(|shape| Some(Branch { kind: shape.branch?, from: pc, length: shape.length, to, sp }));
        let is_told = |branch: &Branch| {
            to != pc.wrapping_add(branch.length.into())
                || !matches!(branch.kind, BranchKind::Jump | BranchKind::IndirectJump)
        };
        let flow =
            branch.filter(is_told).zip(probes.branches.as_mut()).map(|(branch, observer)| observer.branch(branch));
        accesses.retain(|access| probes.is_watched(access));
        let stop = match flow {
            _ if !accesses.is_empty() => Stop::Watched { pc, accesses },
            Some(Flow::Stop) => Stop::Observer,
            _ => Stop::Budget,
        };
        Progress { retired: 1, stop }
    }
}

impl Engine for Assisted<'_> {
    fn run(&mut self, mut job: Job<'_>) -> Result<Progress, EngineError> {
        let mut retired = 0;
        loop {
            let Job { registers, memory, space, budget, probes } = &mut job;
            let rest = Job { registers, memory, space: *space, budget: *budget - retired, probes: probes.reborrow() };
            let mut progress = self.engine.run(rest)?;
            retired += progress.retired;
            if progress.stop == Stop::Declined && self.declines_at != Some(retired) {
                progress = self.emulate(&mut job);
                retired += progress.retired;
            }
            if progress.stop != Stop::Budget || retired == job.budget {
                return Ok(Progress { retired, stop: progress.stop });
            }
            job.probes.step_over_breakpoint = false;
        }
    }
}
