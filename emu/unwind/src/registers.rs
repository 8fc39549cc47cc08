//! A frame's registers, each known or not.

use std::fmt;

use trapbox_machine::{Arch, Mode, Slot};

use crate::{End, Error, arch};

/// A place in [`Registers`]: an integer register's DWARF number, or [`FLOAT`] plus a floating-point register's number.
pub(crate) type Index = u8;
pub(crate) const FLOAT: Index = 32;

/// The pc, the integer registers, and the low 64 bits of the floating-point ones.
///
/// A walk needs the stack pointer, the frame pointer and the link register. Tables may refer to any other.
#[derive(Clone, PartialEq, Eq)]
pub struct Registers {
    pub(crate) arch: Arch,
    pub(crate) pc: u64,
    pub(crate) mode: Mode,
    values: [u64; 64],
    known: u64,
}

impl Registers {
    /// Registers of which only the pc is known. On arm, set its low bit for Thumb state.
    pub fn new(arch: crate::Arch, pc: u64) -> Self {
        Self::unknown(arch.machine(), pc)
    }

    /// Sets a register by any of its assembly names. `sp` works on every architecture.
    pub fn set(&mut self, name: &str, value: u64) -> Result<(), Error> {
        let unknown =
            || Error::new(format_args!("{name:?} is not an integer or floating-point register of {}", self.arch));
        let index = self.index_of(name).ok_or_else(unknown)?;
        self.put(index, Some(value));
        Ok(())
    }

    /// A register's value by any of its assembly names, if it is known.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.at(self.index_of(name)?)
    }

    /// The stack pointer. A frame record on aarch64 doesn't tell it.
    pub fn sp(&self) -> Option<u64> {
        self.at(self.abi().sp)
    }

    fn index_of(&self, name: &str) -> Option<Index> {
        let register = self.arch.register(name).filter(|register| register.slot != Slot::Pc)?;
        self.abi().index(register.dwarf?)
    }

    pub(crate) fn abi(&self) -> &'static arch::Abi {
        arch::abi(self.arch)
    }

    pub(crate) fn at(&self, index: Index) -> Option<u64> {
        (self.known >> index & 1 != 0).then(|| self.values[usize::from(index)])
    }

    pub(crate) fn require(&self, index: Index) -> Result<u64, End> {
        let name = || self.arch.dwarf_register(index.into()).map_or("a register", |register| register.name);
        self.at(index).ok_or_else(|| End::UnknownRegister(name()))
    }

    pub(crate) fn put(&mut self, index: Index, value: Option<u64>) {
        let mask = if index < FLOAT { self.arch.word_mask() } else { u64::MAX };
        self.values[usize::from(index)] = value.unwrap_or(0) & mask;
        self.known = self.known & !(1 << index) | u64::from(value.is_some()) << index;
    }

    /// The same registers, with all but those in `mask` forgotten.
    pub(crate) fn keeping(&self, mask: u64) -> Self {
        let mut kept = self.clone();
        indices(self.known & !mask).for_each(|index| kept.put(index, None));
        kept
    }

    pub(crate) fn jump(&mut self, pointer: u64) {
        self.pc = self.arch.code_address(pointer & self.arch.word_mask());
        self.mode = self.arch.code_mode(pointer);
    }

    pub(crate) fn frame_pointer(&self) -> Index {
        if self.mode == Mode::Thumb { arch::THUMB_FRAME_POINTER } else { self.abi().frame_pointer }
    }
}

// For trapbox itself, whose types are not part of this crate's promise.
#[doc(hidden)]
impl Registers {
    pub fn unknown(arch: Arch, pc: u64) -> Self {
        let mut registers = Self { arch, pc: 0, mode: Mode::Standard, values: [0; 64], known: 0 };
        registers.jump(pc);
        registers
    }

    pub fn from_machine(arch: Arch, machine: &trapbox_machine::Registers) -> Self {
        let mut registers = Self { pc: machine.pc, mode: machine.mode(arch), ..Self::unknown(arch, 0) };
        for register in arch.registers().iter().filter(|register| register.slot != Slot::Pc) {
            if let Some(index) = register.dwarf.and_then(|number| registers.abi().index(number)) {
                registers.put(index, Some(machine.get(register.slot) as u64));
            }
        }
        registers
    }

    pub fn by_dwarf_number(&self, number: u16) -> Option<u64> {
        self.at(self.abi().index(number)?)
    }

    pub fn set_sp(&mut self, sp: u64) {
        self.put(self.abi().sp, Some(sp));
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = self.arch.registers().iter().filter_map(|register| Some((register.name, self.get(register.name)?)));
        out.debug_map().entry(&"pc", &self.pc).entries(known).finish()
    }
}

/// The set bits of a mask, lowest first.
pub(crate) fn indices(mut mask: u64) -> impl Iterator<Item = Index> {
    std::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros() as Index)?;
        mask &= mask - 1;
        Some(index)
    })
}
