//! The alignment that hardware demands of an access, and what becomes of an access that lacks it.
//!
//! An engine knows only the rules, which are those of the architecture's first version, and stops with
//! `Exception::Misaligned` where one is broken. [`Cpu::is_fixed_up`] then says whether the program goes on all the same.

use trapbox_machine::{Arch, Mode, Registers};

use crate::{Cpu, arch::isa};

/// An address that an instruction needs to be a multiple of a power of two: `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AlignmentRule {
    pub base: Option<u8>,
    /// A register, and its scale.
    pub index: Option<(u8, i8)>,
    pub offset: i64,
    /// Whether the sum wraps at 32 bits.
    pub is_narrow: bool,
    /// Which of the thread pointers is added to the sum: x86's `fs` and `gs`.
    pub segment: Option<u8>,
    pub multiple_of: u8,
}

/// The most is two: an A64 atomic through sp has one for sp and one for its address.
pub(crate) type Rules = [Option<AlignmentRule>; 2];

impl AlignmentRule {
    pub(crate) fn new(base: usize, offset: i64, multiple_of: u8) -> Self {
        Self { base: Some(base as u8), index: None, offset, is_narrow: false, segment: None, multiple_of }
    }

    /// `gpr` reads an integer register.
    #[inline]
    pub fn address(&self, gpr: impl Fn(u8) -> u64, thread_pointers: &[u64; 2]) -> u64 {
        let scaled = self.index.map_or(0, |(index, scale)| gpr(index).wrapping_mul(i64::from(scale) as u64));
        let sum = self.base.map_or(0, gpr).wrapping_add(scaled).wrapping_add_signed(self.offset);
        let sum = if self.is_narrow { sum & 0xffff_ffff } else { sum };
        sum.wrapping_add(self.segment.map_or(0, |segment| thread_pointers[usize::from(segment)]))
    }

    #[inline]
    pub fn allows(&self, address: u64) -> bool {
        address & (u64::from(self.multiple_of) - 1) == 0
    }

    /// The address, if it breaks the rule.
    pub(crate) fn offender(&self, registers: &Registers) -> Option<u64> {
        let address = self.address(|number| registers.gpr[usize::from(number)], &registers.thread_pointer);
        (!self.allows(address)).then_some(address)
    }

    fn always_holds(&self) -> bool {
        let is_constant = self.base.is_none() && self.index.is_none() && self.segment.is_none();
        self.multiple_of == 1 || is_constant && self.allows(self.offset as u64)
    }
}

/// The rules that the instruction at `pc` could break, in the order in which hardware checks them.
pub fn alignment_rules(arch: Arch, mode: Mode, bytes: &[u8], pc: u64) -> impl Iterator<Item = AlignmentRule> + use<> {
    (isa(arch).alignment)(mode, bytes, pc).into_iter().flatten().filter(|rule| !rule.always_holds())
}

/// The address, or on aarch64 the stack pointer, with which the instruction at pc breaks a rule.
pub fn misaligned_address(arch: Arch, mode: Mode, bytes: &[u8], registers: &Registers) -> Option<u64> {
    alignment_rules(arch, mode, bytes, registers.pc).find_map(|rule| rule.offender(registers))
}

impl Cpu {
    /// Whether Linux emulates the instruction at pc, which an engine has found misaligned.
    pub fn is_fixed_up(&self, bytes: &[u8], registers: &Registers) -> bool {
        (isa(self.arch()).is_fixed_up)(bytes, registers)
    }
}
