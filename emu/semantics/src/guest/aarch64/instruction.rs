//! An instruction in its surroundings, and the fields that many encodings have in the same place.

use trapbox_isa::Cpu;
use trapbox_machine::Bits;

use super::SP;
use crate::ir::{Condition, Reg, Size, Vreg, Width};

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub word: u32,
    pub cpu: &'a Cpu,
    /// As `Probes::strict_alignment`.
    pub strict_alignment: bool,
}

impl Bits for Instruction<'_> {
    #[inline]
    fn bits(self, high: u32, low: u32) -> u32 {
        self.word.bits(high, low)
    }
}

/// A register's number. What 31 means depends on the instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Number(pub u8);

impl Number {
    /// 31 reads as zero.
    pub fn source(self) -> Reg {
        if self.or_sp() == SP { Reg::ZERO } else { self.or_sp() }
    }

    /// A write to 31 is lost.
    pub fn destination(self) -> Reg {
        if self.or_sp() == SP { Reg::DISCARD } else { self.or_sp() }
    }

    /// 31 is the stack pointer.
    pub fn or_sp(self) -> Reg {
        Reg(self.0)
    }

    pub fn vector(self) -> Vreg {
        Vreg(self.0)
    }

    /// A later register of a list that starts here. Lists wrap around.
    pub fn plus(self, count: u8) -> Self {
        Self((self.0 + count) % 32)
    }
}

impl Instruction<'_> {
    pub fn rd(self) -> Number {
        Number(self.number(0))
    }

    pub fn rn(self) -> Number {
        Number(self.number(5))
    }

    pub fn ra(self) -> Number {
        Number(self.number(10))
    }

    pub fn rm(self) -> Number {
        Number(self.number(16))
    }

    pub fn rt(self) -> Number {
        self.rd()
    }

    pub fn rt2(self) -> Number {
        self.ra()
    }

    pub fn rs(self) -> Number {
        self.rm()
    }

    /// From `sf`.
    pub fn width(self) -> Width {
        width_of(self.bit(31))
    }

    pub fn q(self) -> bool {
        self.bit(30)
    }

    /// The `size` of a load or a store.
    pub fn access_size(self) -> Size {
        Size::from_log2(self.bits(31, 30))
    }

    /// From `cond` of a conditional compare or select.
    pub fn condition(self) -> Option<Condition> {
        condition(self.bits(15, 12))
    }

    /// The flags that a conditional compare sets where its condition fails.
    pub fn nzcv(self) -> u8 {
        self.bits(3, 0) as u8
    }
}

pub fn width_of(is_64: bool) -> Width {
    if is_64 { Width::Full } else { Width::Unsigned32 }
}

/// `None` for `al` and `nv`, which both always hold.
pub fn condition(code: u32) -> Option<Condition> {
    (code < 0b1110).then(|| Condition::ALL[code as usize])
}
