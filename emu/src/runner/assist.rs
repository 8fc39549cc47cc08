//! Runs, outside any engine, the one instruction that an engine has declined.

use std::ops::Range;

use trapbox_isa::{Cpu, Platform, Trap};
use trapbox_machine::{
    Access, Branch, DataAccess, Job, Memory, MemoryFault, Random, SpaceId,
    memory::{CacheOperation, PAGE_SIZE},
};

/// The longest instruction of any architecture.
pub(crate) const LONGEST_INSTRUCTION: usize = 15;

pub(crate) enum Assisted {
    Retired {
        watched: Vec<DataAccess>,
        flushed: Option<Range<u64>>,
    },
    /// The bytes were replaced in a way that needs no flush. The engine may now run them.
    Refreshed,
    Stale,
    Trapped(Trap),
}

/// What an emulated instruction may learn of the world.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings {
    pub nanoseconds: u64,
    pub entropy: Random,
}

pub(crate) fn assist(cpu: &Cpu, job: Job<'_>, surroundings: Surroundings) -> Assisted {
    let Job { registers, memory, space, probes, .. } = job;
    let (arch, pc) = (cpu.arch(), registers.pc);
    let mode = registers.mode(arch);
    let mut buffer = [0; LONGEST_INSTRUCTION];
    let (available, fetch_fault) = match memory.fetch(space, pc, first_page(&mut buffer, pc)) {
        Ok(()) => (first_page(&mut buffer, pc).len(), None),
        Err(fault) => (0, Some(fault)),
    };
    let shape = match (cpu.shape(mode, &buffer[..available]), fetch_fault) {
        (Some(shape), _) => shape,
        (None, Some(fault)) => return Assisted::Trapped(fault.into()),
        (None, None) => match (memory.fetch(space, pc, &mut buffer), cpu.shape(mode, &buffer)) {
            (Err(fault), _) => return Assisted::Trapped(fault.into()),
            (Ok(()), None) => return Assisted::Trapped(Trap::Undefined),
            (Ok(()), Some(shape)) => shape,
        },
    };
    let bytes = &buffer[..shape.length.into()];
    let next = pc.wrapping_add(shape.length.into());

    if memory.options().track_icache {
        let mut flushed = [0; LONGEST_INSTRUCTION];
        memory.peek_flushed(space, pc, &mut flushed[..bytes.len()]);
        if !flushed.starts_with(bytes) {
            if !trapbox_isa::may_replace_unflushed(arch, mode, &flushed[..bytes.len()], bytes) {
                return Assisted::Stale;
            }
            memory.flush_range(space, pc..next, CacheOperation::Both);
            return Assisted::Refreshed;
        }
    }

    let mut bus = Bus { memory, space, surroundings, accesses: Vec::new(), flushed: None };
    if let Err(trap) = trapbox_isa::execute(cpu, registers, bytes, &mut bus) {
        return Assisted::Trapped(trap);
    }
    bus.accesses.retain(|access| probes.is_watched(access));
    if let (Some(kind), Some(observer)) = (shape.branch, probes.branches) {
        observer.branch(Branch { kind, from: pc, length: shape.length, to: registers.pc, sp: registers.sp(arch) });
    }
    Assisted::Retired { watched: bus.accesses, flushed: bus.flushed }
}

/// The part of `buffer` that lies in pc's own page: the next page is touched only if the instruction reaches it.
fn first_page(buffer: &mut [u8], pc: u64) -> &mut [u8] {
    let length = buffer.len().min((PAGE_SIZE - pc % PAGE_SIZE) as usize);
    &mut buffer[..length]
}

struct Bus<'a> {
    memory: &'a mut Memory,
    space: SpaceId,
    surroundings: Surroundings,
    accesses: Vec<DataAccess>,
    flushed: Option<Range<u64>>,
}

impl Bus<'_> {
    fn record(&mut self, access: Access, address: u64, size: usize) {
        match self.accesses.last_mut() {
            Some(last) if last.access == access && last.address.wrapping_add(last.size) == address => {
                last.size += size as u64;
            }
            _ => self.accesses.push(DataAccess { access, address, size: size as u64 }),
        }
    }
}

impl Platform for Bus<'_> {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.record(Access::Read, address, buffer.len());
        self.memory.read(self.space, address, buffer)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.record(Access::Write, address, bytes.len());
        self.memory.write(self.space, address, bytes)
    }

    fn flush_range(&mut self, range: Range<u64>, operation: CacheOperation) {
        if operation != CacheOperation::CleanData {
            self.flushed = Some(range.clone());
        }
        self.memory.flush_range(self.space, range, operation);
    }

    fn flush_all(&mut self) {
        self.flushed = Some(0..u64::MAX);
        self.memory.flush_all();
    }

    fn nanoseconds(&self) -> u64 {
        self.surroundings.nanoseconds
    }

    fn random(&mut self) -> u64 {
        self.surroundings.entropy.bits()
    }
}
