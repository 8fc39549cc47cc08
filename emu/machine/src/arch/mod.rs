//! Architectures as data: a closed enum that leads to static tables.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use std::{fmt, str::FromStr};

use crate::{Register, Registers, Slot};

/// A guest architecture. All are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Arch {
    /// 64-bit RISC-V.
    Riscv64,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm, in ARM or Thumb state.
    Arm,
    /// 64-bit x86.
    X86_64,
}

/// Which of an architecture's instruction sets some bytes are read in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    #[default]
    Standard,
    Thumb,
}

/// Set in a pointer to Thumb code, which is how `bx` tells it from ARM code.
const THUMB_BIT: u64 = 1;

impl Mode {
    /// A function pointer to code of this mode. [`Arch::code_address`] and [`Arch::code_mode`] take it apart.
    pub const fn pointer_to(self, address: u64) -> u64 {
        if matches!(self, Self::Thumb) { address | THUMB_BIT } else { address }
    }
}

/// The roles that the C calling convention gives to registers. Numbers index [`crate::Registers::gpr`].
#[derive(Debug)]
pub struct Convention {
    pub sp: u8,
    pub frame_pointer: u8,
    /// `None` where a call pushes its return address.
    pub link: Option<u8>,
    pub arguments: &'static [u8],
    pub results: &'static [u8],
    /// The first also holds a floating-point result.
    pub float_arguments: &'static [Slot],
    pub floats: FloatPassing,
    /// Without the stack pointer.
    pub callee_saved: &'static [&'static str],
    /// The bits of [`crate::Registers::fp_control`] that are modes, such as that of rounding, and not results.
    pub float_modes: u32,
    /// Of the stack pointer just before a call instruction.
    pub stack_alignment: u64,
    /// Bytes below the stack pointer that a function may use.
    pub red_zone: u64,
}

/// How floating-point arguments are passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatPassing {
    /// One to a register, and then on the stack.
    Plain,
    /// The same, and this register tells a variadic callee how many are in use.
    Counted(u8),
    /// A `float` is boxed in ones. Variable arguments, and those that find no register, go where integers do.
    Boxed,
    /// Two `float`s share a register. A variadic function uses none, for named arguments and its result either.
    Packed,
}

struct Table {
    name: &'static str,
    other_names: &'static [&'static str],
    triple: &'static str,
    debian: &'static str,
    elf_machine: u16,
    word_size: usize,
    registers: &'static [Register],
    /// Other names of registers, and narrower views of them.
    aliases: &'static [Register],
    convention: Convention,
    /// Sets the registers that aren't zero when Linux starts a program.
    start: fn(&mut Registers),
    /// The bytes that a listing shows as one number, outside Thumb state.
    listing_unit: usize,
    has_coherent_caches: bool,
}

/// Builds a register table from runs of `[names] bits, first DWARF number, slot of the nth`.
macro_rules! registers {
    ($([$($name:literal)+] $bits:literal, $dwarf:expr, |$n:pat_param| $slot:expr;)*) => {{
        const COUNT: usize = 0 $(+ [$($name),+].len())*;
        const ROWS: [Register; COUNT] = {
            let mut rows = [Register { name: "", bits: 0, dwarf: None, slot: Slot::Pc }; COUNT];
            let mut row = 0;
            $(
                let (names, first_dwarf): (_, Option<u16>) = ([$($name),+], $dwarf);
                let mut index = 0;
                while index < names.len() {
                    let dwarf = match first_dwarf {
                        Some(first) => Some(first + index as u16),
                        None => None,
                    };
                    let $n = index as u8;
                    rows[row] = Register { name: names[index], bits: $bits, dwarf, slot: $slot };
                    (row, index) = (row + 1, index + 1);
                }
            )*
            rows
        };
        &ROWS
    }};
}
use registers;

impl Arch {
    /// Every architecture, in the order that listings use.
    pub const ALL: [Self; 4] = [Self::Riscv64, Self::Aarch64, Self::Arm, Self::X86_64];

    const fn table(self) -> &'static Table {
        match self {
            Self::Riscv64 => &riscv64::TABLE,
            Self::Aarch64 => &aarch64::TABLE,
            Self::Arm => &arm::TABLE,
            Self::X86_64 => &x86_64::TABLE,
        }
    }

    /// The name that `--arch` takes and reports show.
    pub const fn name(self) -> &'static str {
        self.table().name
    }

    /// The size of a pointer, in bytes.
    pub const fn word_size(self) -> usize {
        self.table().word_size
    }

    pub fn from_elf_machine(machine: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.elf_machine() == machine)
    }

    /// The architecture that trapbox itself runs on, if it is one of the four.
    pub fn host() -> Option<Self> {
        std::env::consts::ARCH.parse().ok()
    }

    /// The GNU triple, as in `/usr/<triple>`.
    pub const fn triple(self) -> &'static str {
        self.table().triple
    }

    /// The name of the Debian port.
    pub const fn debian_name(self) -> &'static str {
        self.table().debian
    }

    pub const fn elf_machine(self) -> u16 {
        self.table().elf_machine
    }

    pub const fn word_mask(self) -> u64 {
        u64::MAX >> (64 - 8 * self.word_size())
    }

    /// The address that a data pointer leads to. aarch64 ignores the top byte, except in the kernel's half: Linux sets
    /// TCR_EL1.TBI0, and `untagged_addr` in arch/arm64/include/asm/memory.h does the same.
    #[inline]
    pub const fn untagged(self, pointer: u64) -> u64 {
        if matches!(self, Self::Aarch64) { pointer & crate::sign_extend(pointer, 56) as u64 } else { pointer }
    }

    /// The address of the instruction that a function pointer leads to: on arm, without the Thumb bit.
    pub const fn code_address(self, pointer: u64) -> u64 {
        if matches!(self, Self::Arm) { pointer & !THUMB_BIT } else { pointer }
    }

    /// The instruction set that a function pointer selects.
    pub const fn code_mode(self, pointer: u64) -> Mode {
        if matches!(self, Self::Arm) && pointer & THUMB_BIT != 0 { Mode::Thumb } else { Mode::Standard }
    }

    /// The bytes that a listing shows as one number.
    pub const fn listing_unit(self, mode: Mode) -> usize {
        if matches!(mode, Mode::Thumb) { 2 } else { self.table().listing_unit }
    }

    /// Whether written code runs without a flush.
    pub const fn has_coherent_caches(self) -> bool {
        self.table().has_coherent_caches
    }

    pub(crate) fn start(self, registers: &mut Registers) {
        (self.table().start)(registers);
    }

    /// Reads a word as a signed number.
    pub const fn signed(self, word: u64) -> i64 {
        let unused = 64 - 8 * self.word_size();
        ((word << unused) as i64) >> unused
    }

    /// Every register once, the integer ones first.
    pub const fn registers(self) -> &'static [Register] {
        self.table().registers
    }

    /// Finds a register by any of its names, in either letter case.
    pub fn register(self, name: &str) -> Option<&'static Register> {
        self.registers().iter().chain(self.table().aliases).find(|row| row.name.eq_ignore_ascii_case(name))
    }

    pub fn dwarf_register(self, number: u16) -> Option<&'static Register> {
        self.registers().iter().find(|row| row.dwarf == Some(number))
    }

    pub fn register_in(self, slot: Slot) -> Option<&'static Register> {
        self.registers().iter().find(|row| row.slot == slot)
    }

    /// The bytes that a call instruction puts on the stack.
    pub const fn pushed_by_call(self) -> u64 {
        if self.convention().link.is_some() { 0 } else { self.word_size() as u64 }
    }

    pub const fn convention(self) -> &'static Convention {
        &self.table().convention
    }

    /// The registers that a function must preserve, without the stack pointer.
    pub fn callee_saved(self) -> impl Iterator<Item = &'static Register> {
        self.convention().callee_saved.iter().filter_map(move |name| self.register(name))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

/// A name that is none of the four architectures.
#[derive(Debug, thiserror::Error)]
#[error("unknown architecture {0:?}: use riscv64, aarch64, arm or x86_64")]
pub struct UnknownArch(String);

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let wanted = name.trim().to_ascii_lowercase();
        Self::ALL
            .into_iter()
            .find(|arch| arch.name() == wanted || arch.table().other_names.contains(&wanted.as_str()))
            .ok_or_else(|| UnknownArch(name.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_callee_saved_name_is_a_register() {
        for arch in Arch::ALL {
            assert_eq!(arch.callee_saved().count(), arch.convention().callee_saved.len(), "{arch}");
        }
    }

    #[test]
    fn dwarf_numbers_follow_the_abi_supplements() {
        let name = |arch: Arch, number| arch.dwarf_register(number).map(|row| row.name);
        assert_eq!(name(Arch::X86_64, 7), Some("rsp"));
        assert_eq!(name(Arch::X86_64, 1), Some("rdx"));
        assert_eq!(name(Arch::Aarch64, 72), Some("v8"));
        assert_eq!(name(Arch::Arm, 264), Some("d8"));
        assert_eq!(name(Arch::Riscv64, 40), Some("fs0"));
    }
}
