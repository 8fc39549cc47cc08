//! What the instruction at a core's pc did. A core says which signal came, and qemu's no more than that, so the
//! instruction is run once more on a copy of the state. The result counts only if it would raise the same signal.

use trapbox_isa::{Class, Cpu, Trap};
use trapbox_linux::Signal;
use trapbox_loader::core_file::CoreSignal;
use trapbox_machine::{
    Access, Arch, Exception, FaultKind, Job, Memory, MemoryFault, Probes, Random, Registers, SpaceId, memory::PAGE_SIZE,
};
use trapbox_semantics::{Interpreter, Refusal};

use super::arch::Operand;
use crate::runner::{LONGEST_INSTRUCTION, World};

pub(super) struct Crash<'a> {
    pub cpu: &'a Cpu,
    pub memory: &'a Memory,
    pub space: SpaceId,
    pub registers: &'a Registers,
    pub signal: Signal,
    pub info: Option<CoreSignal>,
}

pub(super) struct Finding {
    pub pc: u64,
    pub trap: Trap,
    /// The `si_code` that Linux gives it.
    pub code: i32,
    /// Whether a fault of the memory system is known to be a load, a store or a fetch.
    pub knows_access: bool,
    /// Where the trap was worked out from this, for an instruction that trapbox can't run.
    pub operand: Option<Operand>,
}

/// `None` for an extension that every CPU has.
pub(super) fn without(cpu: &Cpu, extension: &str) -> Option<Cpu> {
    Cpu::parse(cpu.arch(), &format!("{},-{extension}", cpu.name())).ok()
}

impl Crash<'_> {
    /// `None` where the signal was sent, or nothing shows that this instruction raised it.
    pub fn find(&self) -> Option<Finding> {
        const INT3: u64 = 0xcc;
        let mut pc = self.registers.pc;
        if self.info.is_some_and(|info| info.code <= 0) {
            return None;
        }
        let before = self.memory.peek_number(self.space, pc.wrapping_sub(1), 1);
        let repeated = if (self.cpu.arch(), self.signal, before) == (Arch::X86_64, Signal::TRAP, Some(INT3)) {
            pc -= 1;
            Some(Trap::Deliberate)
        } else {
            self.repeat(self.cpu).filter(|trap| self.is_its_signal(pc, trap)).or_else(|| self.unprofiled(pc))
        };
        let (trap, operand) = match repeated.or_else(|| self.described_by_info()) {
            Some(trap) => (trap, None),
            None => self.by_operand(pc).map(|(trap, operand)| (trap, Some(operand)))?,
        };
        let knows_access = repeated.is_some() || operand.is_some();
        Some(Finding { pc, trap, code: self.signal_for(pc, &trap).code, knows_access, operand })
    }

    fn by_operand(&self, pc: u64) -> Option<(Trap, Operand)> {
        let Trap::NotEmulated(_) = self.repeat(&self.cpu.with_everything())? else { return None };
        let operand @ Operand { access, address, above, below, alignment, .. } =
            Operand::of(self.cpu.arch(), &self.bytes(pc), self.registers)?;
        let fault_at = |address| {
            let kind = match self.memory.mapping(self.space, address) {
                Some(mapping) if mapping.prot.allows(access) => return None,
                Some(_) => FaultKind::Protection,
                None => FaultKind::Unmapped,
            };
            Some(Trap::Memory(MemoryFault { address, access, kind }))
        };
        // The byte nearest to the address in each page that it may reach.
        let upwards =
            (PAGE_SIZE - address % PAGE_SIZE..above).step_by(PAGE_SIZE as usize).map(|n| address.wrapping_add(n));
        let downwards = (address % PAGE_SIZE + 1..=below).step_by(PAGE_SIZE as usize).map(|n| address.wrapping_sub(n));
        let trap = if address.is_multiple_of(alignment) {
            [address].into_iter().chain(upwards).chain(downwards).find_map(fault_at)?
        } else {
            Trap::Exception(Exception::Misaligned { address })
        };
        self.is_its_signal(pc, &trap).then_some((trap, operand))
    }

    /// For a machine whose CPU was not like the profile: it lacked an extension, or had one more.
    fn unprofiled(&self, pc: u64) -> Option<Trap> {
        if self.signal != Signal::ILL {
            return self.repeat(&self.cpu.with_everything()).filter(|trap| self.is_its_signal(pc, trap));
        }
        match trapbox_isa::classify(self.cpu.arch(), self.registers.mode(self.cpu.arch()), &self.bytes(pc)) {
            Class::Valid { needs } => {
                needs.last().copied().filter(|name| without(self.cpu, name).is_some()).map(Trap::MissingExtension)
            }
            _ => None,
        }
    }

    fn repeat(&self, cpu: &Cpu) -> Option<Trap> {
        let (mut memory, mut registers) = (self.memory.clone(), self.registers.clone());
        let probes = Probes { strict_alignment: true, ..Probes::default() };
        let job = Job { registers: &mut registers, memory: &mut memory, space: self.space, budget: 1, probes };
        let outcome = Interpreter::new(cpu.clone()).step(job, Some(&mut World::new(0, Random(0))));
        let Err(Refusal::Trap(trap)) = outcome else { return None };
        // What the core left out says nothing of the process.
        let is_ours =
            matches!(trap, Trap::Memory(MemoryFault { kind: FaultKind::NoData | FaultKind::OutOfMemory, .. }));
        Some(trap).filter(|_| !is_ours)
    }

    fn is_its_signal(&self, pc: u64, trap: &Trap) -> bool {
        let expected = self.signal_for(pc, trap);
        let has_its_address = |info: CoreSignal| match trap {
            // CPUs differ in which byte of an access they name.
            Trap::Memory(_) => expected.address.is_some_and(|address| address.abs_diff(info.address) < 64),
            _ => true,
        };
        !matches!(trap, Trap::NotEmulated(_))
            && expected.signal == i32::from(self.signal.number())
            && self.info.is_none_or(has_its_address)
    }

    /// From the kernel's own account, where the instruction is missing from the core or isn't emulated.
    fn described_by_info(&self) -> Option<Trap> {
        let CoreSignal { code, address, .. } = self.info?;
        let is_readable = self.memory.mapping(self.space, address).is_some_and(|it| it.prot.allows(Access::Read));
        let memory = |kind| {
            let data = if kind == FaultKind::Protection && is_readable { Access::Write } else { Access::Read };
            Trap::Memory(MemoryFault {
                address,
                access: if address == self.registers.pc { Access::Fetch } else { data },
                kind,
            })
        };
        Some(match (self.signal, code) {
            (Signal::SEGV, 1) => memory(FaultKind::Unmapped),
            (Signal::SEGV, 2) => memory(FaultKind::Protection),
            (Signal::BUS, 1) => Trap::Exception(Exception::Misaligned { address }),
            (Signal::BUS, 2) => memory(FaultKind::NoData),
            (Signal::FPE, 1) => Trap::Exception(Exception::Divide),
            (Signal::FPE, 3..=8) => Trap::Exception(Exception::FloatingPoint),
            _ => return None,
        })
    }

    fn signal_for(&self, pc: u64, trap: &Trap) -> trapbox_isa::TrapSignal {
        let arch = self.cpu.arch();
        trapbox_isa::signal_for(arch, self.registers.mode(arch), trap, &self.bytes(pc))
    }

    fn bytes(&self, pc: u64) -> Vec<u8> {
        let mut bytes = vec![0; LONGEST_INSTRUCTION];
        let length = self.memory.peek(self.space, pc, &mut bytes);
        bytes.truncate(length);
        bytes
    }
}
