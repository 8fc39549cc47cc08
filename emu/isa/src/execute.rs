//! Instructions that an engine has declined: each is emulated here, or traps.

use trapbox_machine::{Arch, Exception, MemoryFault, Registers};

use crate::{
    Cpu,
    arch::isa,
    decode::{Decoded, Kind},
};

/// The world outside the CPU.
pub trait Platform {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault>;
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryFault>;
    fn nanoseconds(&self) -> u64;
    fn random(&mut self) -> u64;
}

/// Why an instruction did not retire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    MissingExtension(&'static str),
    /// Valid on this CPU, but trapbox can't run it. With the extension, if it belongs to one.
    NotEmulated(Option<&'static str>),
    Privileged,
    Deliberate,
    Undefined,
    Memory(MemoryFault),
    /// The same as when an engine stops with it.
    Exception(Exception),
}

impl From<MemoryFault> for Trap {
    fn from(fault: MemoryFault) -> Self {
        Self::Memory(fault)
    }
}

/// One instruction being emulated.
pub(crate) struct Step<'a> {
    pub cpu: &'a Cpu,
    /// `pc` is still the instruction's own.
    pub registers: &'a mut Registers,
    pub bytes: &'a [u8],
    pub platform: &'a mut dyn Platform,
    pub decoded: Decoded,
    /// Where execution goes on.
    pub next: u64,
}

impl Step<'_> {
    /// Reads a number of up to 16 bytes.
    pub fn load(&mut self, address: u64, size: usize) -> Result<u128, Trap> {
        let mut bytes = [0; 16];
        self.platform.read(address, &mut bytes[..size])?;
        Ok(u128::from_le_bytes(bytes))
    }

    pub fn store(&mut self, address: u64, size: usize, value: u128) -> Result<(), Trap> {
        Ok(self.platform.write(address, &value.to_le_bytes()[..size])?)
    }

    /// The value of a counter that ticks `hertz` times a second.
    pub fn ticks(&self, hertz: u64) -> u64 {
        (u128::from(self.platform.nanoseconds()) * u128::from(hertz) / 1_000_000_000) as u64
    }

    /// Fails unless the instruction is one for the architecture's emulator.
    pub fn check_legal(&self) -> Result<(), Trap> {
        let (cpu, decoded) = (self.cpu, &self.decoded);
        match decoded.kind {
            Kind::Privileged => return Err(Trap::Privileged),
            Kind::Deliberate => return Err(Trap::Deliberate),
            Kind::Undefined => return Err(Trap::Undefined),
            Kind::Plain | Kind::Special | Kind::Syscall => {}
        }
        if decoded.lacking(cpu.advertised).is_empty() {
            return Ok(());
        }
        Err(match cpu.missing_extension(self.registers.mode(cpu.arch()), self.bytes) {
            Some(name) => Trap::MissingExtension(name),
            None => self.not_emulated(),
        })
    }

    /// The trap for an instruction that the CPU's extensions allow and nobody runs.
    pub fn not_emulated(&self) -> Trap {
        let cpu = self.cpu;
        // Unicorn knows all that is native, so it has refused a reserved encoding. On x86 it also lacks some aliases.
        let is_reserved = self.decoded.kind == Kind::Plain && cpu.native.contains(self.decoded.needs);
        if is_reserved && cpu.arch() != Arch::X86_64
            || !(isa(cpu.arch()).has_valid_operands)(self.registers.mode(cpu.arch()), self.bytes)
        {
            return Trap::Undefined;
        }
        let last = |set| cpu.catalog().names(set).next_back();
        Trap::NotEmulated(last(self.decoded.needs - cpu.advertised).or(last(self.decoded.needs)))
    }
}

pub(crate) fn require_aligned(address: u64, size: usize) -> Result<(), Trap> {
    if address.is_multiple_of(size as u64) { Ok(()) } else { Err(Trap::Exception(Exception::Misaligned { address })) }
}

/// Runs the instruction at pc, whose bytes start `bytes`, after an engine has declined it or taken it for
/// undefined. On `Ok` it has retired. On `Err` no register has changed.
pub fn execute(cpu: &Cpu, registers: &mut Registers, bytes: &[u8], platform: &mut dyn Platform) -> Result<(), Trap> {
    let arch = cpu.arch();
    let decoded = cpu.decode(registers.mode(arch), bytes).ok_or(Trap::Undefined)?;
    let next = registers.pc.wrapping_add(decoded.length.into());
    let mut step = Step { cpu, registers, bytes, platform, decoded, next };
    (isa(arch).execute)(&mut step)?;
    step.registers.pc = step.next & arch.word_mask();
    Ok(())
}
