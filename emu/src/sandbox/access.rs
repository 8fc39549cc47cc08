//! Looking into a guest and changing it: registers, memory and symbols.

use std::{ops::Range, str::FromStr};

use trapbox_machine::{Arch, Register, Slot, memory::Mapping};

use super::Sandbox;
use crate::{Error, runner::Now};

/// What the guest may do with a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Prot {
    /// `---`
    None,
    /// `r--`
    Read,
    /// `rw-`
    ReadWrite,
    /// `r-x`
    ReadExecute,
    /// `rwx`
    ReadWriteExecute,
}

impl Prot {
    pub(crate) fn bits(self) -> trapbox_machine::Prot {
        match self {
            Self::None => trapbox_machine::Prot::empty(),
            Self::Read => trapbox_machine::Prot::READ,
            Self::ReadWrite => trapbox_machine::Prot::RW,
            Self::ReadExecute => trapbox_machine::Prot::RX,
            Self::ReadWriteExecute => trapbox_machine::Prot::RWX,
        }
    }
}

impl FromStr for Prot {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let choices = [
            (Self::ReadExecute, "rx"),
            (Self::ReadWrite, "rw"),
            (Self::ReadWriteExecute, "rwx"),
            (Self::Read, "r"),
            (Self::None, "none"),
        ];
        crate::ground::names::choose("protection", &name.replace('-', ""), &choices)
    }
}

/// The registers and memory are those of the thread that is about to run, or that faulted.
impl Sandbox {
    /// A register by its usual name, such as `a0`, `x30`, `d8` or `rax`. `pc` and `sp` work everywhere.
    /// Of a wider register this is the low 64 bits.
    pub fn register(&self, name: &str) -> Result<u64, Error> {
        Ok(self.wide_register(name)? as u64)
    }

    /// A whole vector or x87 register, such as `v0`, `q0`, `xmm0` or `st0`.
    pub fn wide_register(&self, name: &str) -> Result<u128, Error> {
        read_register(&self.now()?, name)
    }

    /// On arm, the low bit of a value for `pc` selects Thumb.
    pub fn set_register(&mut self, name: &str, value: u64) -> Result<(), Error> {
        self.set_wide_register(name, value.into())
    }

    /// Sets a whole vector or x87 register.
    pub fn set_wide_register(&mut self, name: &str, value: u128) -> Result<(), Error> {
        let Now { arch, thread, .. } = self.live()?;
        let &Register { slot, bits, .. } = named_register(arch, name)?;
        if (arch, slot) == (Arch::Riscv64, Slot::Gpr(0)) {
            return Err(Error::invalid("riscv64's zero register can't be set"));
        }
        self.edit(move |kernel| {
            let (registers, ..) = kernel.context(thread);
            match slot {
                Slot::Pc => registers.jump(arch, value as u64),
                _ => registers.set(slot, value & u128::MAX >> (128 - bits)),
            }
        });
        Ok(())
    }

    /// Reads memory as a debugger does, whatever its protection.
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Error> {
        read_memory(&self.now()?, address, length)
    }

    /// Writes memory as a debugger does: whatever its protection, and with the instruction cache flushed.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        let now = self.live()?;
        read_memory(&now, address, bytes.len())?;
        let (space, bytes) = (now.space, bytes.to_vec());
        // All of it is mapped, so only the memory limit can stop this, and that is checked below.
        self.edit(move |kernel| kernel.memory_mut().poke(space, address, &bytes).unwrap_or_default());
        if self.state.guest.kernel.memory().is_exhausted() {
            return Err(Error::invalid("the guest's memory limit is reached: raise --max-memory"));
        }
        Ok(())
    }

    /// Maps zeroed pages wherever there is room, and returns their address. Code in them is `[jit]` in reports.
    pub fn map(&mut self, length: u64, prot: Prot) -> Result<u64, Error> {
        let now = self.live()?;
        let (page_size, users) = (now.kernel.page_size(), now.kernel.user_addresses());
        // A free page on each side makes a stray access fault, and keeps the mapping apart in reports.
        let padded = length.checked_next_multiple_of(page_size).and_then(|length| length.checked_add(2 * page_size));
        let below_stack = users.start..now.kernel.stack(now.space).start.saturating_sub(STACK_DISTANCE);
        let start = padded.and_then(|padded| now.memory.find_free(now.space, padded, page_size, below_stack));
        let start =
            start.ok_or_else(|| Error::invalid(format!("the guest has no room for {length} bytes")))? + page_size;
        self.map_at(start, length, prot)?;
        Ok(start)
    }

    /// Maps the zeroed pages that hold `length` bytes at `address`. Nothing may be mapped there.
    pub fn map_at(&mut self, address: u64, length: u64, prot: Prot) -> Result<(), Error> {
        let now = self.live()?;
        let (space, range) = (now.space, pages(&now, address, length)?);
        if let Some(taken) = now.memory.mappings_in(space, range.clone()).next() {
            return Err(Error::invalid(format!("{:#x}-{:#x} is mapped already", taken.start, taken.end)));
        }
        self.edit(move |kernel| kernel.memory_mut().map(space, Mapping::zeros(range.clone(), prot.bits())));
        Ok(())
    }

    /// Changes the protection of the pages that hold `length` bytes at `address`.
    pub fn protect(&mut self, address: u64, length: u64, prot: Prot) -> Result<(), Error> {
        let now = self.live()?;
        let (space, range) = (now.space, pages(&now, address, length)?);
        require_mapped(&now, range.clone())?;
        self.edit(move |kernel| kernel.memory_mut().protect(space, range.clone(), prot.bits()));
        Ok(())
    }

    /// The address of a function or variable in any module that is mapped now. A Thumb function's has its low bit set.
    /// For an ifunc, such as glibc's `strlen`, this is the resolver; [`Self::call`] by name runs what that picks.
    pub fn symbol(&self, name: &str) -> Result<u64, Error> {
        let found = self.now()?.target().symbol(name);
        found.ok_or_else(|| Error::invalid(format!("no module that is mapped has a symbol {name:?}")))
    }
}

/// The room that [`Sandbox::map`] leaves below the stack, so that an overflow is seen as one.
const STACK_DISTANCE: u64 = 128 << 20;

pub(crate) fn named_register(arch: Arch, name: &str) -> Result<&'static Register, Error> {
    arch.register(name).ok_or_else(|| Error::invalid(format!("{arch} has no register {name:?}")))
}

pub(super) fn read_register(now: &Now<'_>, name: &str) -> Result<u128, Error> {
    Ok(now.registers.get(named_register(now.arch, name)?.slot))
}

pub(super) fn read_memory(now: &Now<'_>, address: u64, length: usize) -> Result<Vec<u8>, Error> {
    require_mapped(now, address..address.saturating_add(length as u64))?;
    let mut bytes = vec![0; length];
    match now.memory.peek(now.space, address, &mut bytes) {
        read if read == length => Ok(bytes),
        read => Err(Error::invalid(format!("{:#x} is past the end of its file", address + read as u64))),
    }
}

fn require_mapped(now: &Now<'_>, range: Range<u64>) -> Result<(), Error> {
    let mappings = now.memory.mappings_in(now.space, range.clone());
    let reached = mappings.fold(range.start, |reached, next| if next.start <= reached { next.end } else { reached });
    if reached < range.end { Err(Error::invalid(format!("nothing is mapped at {reached:#x}"))) } else { Ok(()) }
}

fn pages(now: &Now<'_>, address: u64, length: u64) -> Result<Range<u64>, Error> {
    let (page_size, users) = (now.kernel.page_size(), now.kernel.user_addresses());
    let end = address.checked_add(length.max(1)).and_then(|end| end.checked_next_multiple_of(page_size));
    match end.filter(|end| users.start <= address && *end <= users.end) {
        Some(end) => Ok(address / page_size * page_size..end),
        None => Err(Error::invalid(format!(
            "a range of length {length} at {address:#x} is outside what a process may map, {:#x}-{:#x}",
            users.start, users.end
        ))),
    }
}
