//! Runs an instruction that `trapbox_isa` emulates, and no front end translates.

use trapbox_isa::{Cpu, Trap};
use trapbox_machine::{Access, Branch, DataAccess, Job, Memory, MemoryFault, SpaceId, Stop};
use trapbox_semantics::{LONGEST_INSTRUCTION, Platform, ir::Query};

pub(crate) fn emulate(cpu: &Cpu, job: Job<'_>, world: &mut dyn Platform) -> Result<Option<Stop>, Trap> {
    let Job { registers, memory, space, probes, .. } = job;
    let (arch, pc) = (cpu.arch(), registers.pc);
    let mut bytes = [0; LONGEST_INSTRUCTION];
    let length = memory.peek(space, pc, &mut bytes);
    let shape = cpu.shape(registers.mode(arch), &bytes[..length]).ok_or(Trap::Undefined)?;
    let nanoseconds = world.answer(Query::Counter { hertz: 1_000_000_000 });
    let mut bus = Bus { memory, space, world, nanoseconds, accesses: Vec::new() };
    trapbox_isa::execute(cpu, registers, &bytes[..shape.length.into()], &mut bus)?;
    bus.accesses.retain(|access| probes.is_watched(access));
    if let (Some(kind), Some(observer)) = (shape.branch, probes.branches) {
        observer.branch(Branch { kind, from: pc, length: shape.length, to: registers.pc, sp: registers.sp(arch) });
    }
    Ok((!bus.accesses.is_empty()).then_some(Stop::Watched { pc, accesses: bus.accesses }))
}

struct Bus<'a> {
    memory: &'a mut Memory,
    space: SpaceId,
    world: &'a mut dyn Platform,
    nanoseconds: u64,
    accesses: Vec<DataAccess>,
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

impl trapbox_isa::Platform for Bus<'_> {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.record(Access::Read, address, buffer.len());
        self.memory.read(self.space, address, buffer)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        self.record(Access::Write, address, bytes.len());
        self.memory.write(self.space, address, bytes)
    }

    fn nanoseconds(&self) -> u64 {
        self.nanoseconds
    }

    fn random(&mut self) -> u64 {
        self.world.answer(Query::Random)
    }
}
