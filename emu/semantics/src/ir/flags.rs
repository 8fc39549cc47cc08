//! The condition flags, and what tests a condition.

use super::{Operand, Reg, Size, Width};

bitflags::bitflags! {
    /// Arm's NZCV, and the two that only x86 has.
    ///
    /// After a subtraction C is the inverse of the borrow, as on Arm. The x86 front end keeps CF inverted throughout,
    /// so that its subtractions and conditions are the same.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u8 {
        const V = 1;
        const C = 2;
        const Z = 4;
        const N = 8;
        /// The result's low byte has an even number of ones.
        const P = 0x10;
        /// A carry or a borrow across bits 3 and 4.
        const A = 0x20;
    }
}

impl Flags {
    pub const ALL: Self = Self::all();
    /// As x86's `inc` and `dec` write them.
    pub const ALL_BUT_CARRY: Self = Self::all().difference(Self::C);
    /// As x86's rotations write them.
    pub const OF_ROTATION: Self = Self::C.union(Self::V);
    /// Those that follow from the result alone, as arm's `movs` writes them.
    pub const OF_RESULT: Self = Self::N.union(Self::Z).union(Self::P);
}

/// Operations that can set the flags. The logical ones clear C, V and A.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagOp {
    Add,
    Sub,
    And,
    AndNot,
    AddWithCarry,
    /// Subtracts one more where C is clear.
    SubWithCarry,
}

/// `dst = left <op> right`, on the low `size` bits and extended with zeros.
#[derive(Clone, Copy, Debug)]
pub struct Flagged {
    pub op: FlagOp,
    pub size: Size,
    pub dst: Reg,
    pub left: Reg,
    pub right: Operand,
    /// [`Flags::ALL`], [`Flags::ALL_BUT_CARRY`] or [`Flags::OF_RESULT`]. The others keep their values.
    pub writes: Flags,
    /// An addition takes and gives the inverse of C, and a logical operation sets it. Subtractions are as ever.
    pub inverted_carry: bool,
}

impl Flagged {
    /// As Arm has it, writing all the flags.
    pub fn new(op: FlagOp, size: Size, dst: Reg, left: Reg, right: impl Into<Operand>) -> Self {
        Self { op, size, dst, left, right: right.into(), writes: Flags::ALL, inverted_carry: false }
    }
}

/// As after a subtraction of the right operand from the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    AboveOrEqual,
    Below,
    Negative,
    NotNegative,
    Overflow,
    NoOverflow,
    Above,
    BelowOrEqual,
    GreaterOrEqual,
    Less,
    Greater,
    LessOrEqual,
    /// These two only test the flags.
    ParityEven,
    ParityOdd,
}

impl Condition {
    /// In pairs of opposites. The first fourteen are in the order of Arm's condition codes.
    pub const ALL: [Self; 16] = {
        use Condition::*;
        [
            Equal,
            NotEqual,
            AboveOrEqual,
            Below,
            Negative,
            NotNegative,
            Overflow,
            NoOverflow,
            Above,
            BelowOrEqual,
            GreaterOrEqual,
            Less,
            Greater,
            LessOrEqual,
            ParityEven,
            ParityOdd,
        ]
    };

    pub fn opposite(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }

    pub fn reads(self) -> Flags {
        use Condition::*;
        match self {
            Equal | NotEqual => Flags::Z,
            AboveOrEqual | Below => Flags::C,
            Negative | NotNegative => Flags::N,
            Overflow | NoOverflow => Flags::V,
            Above | BelowOrEqual => Flags::C | Flags::Z,
            GreaterOrEqual | Less => Flags::N | Flags::V,
            Greater | LessOrEqual => Flags::N | Flags::V | Flags::Z,
            ParityEven | ParityOdd => Flags::P,
        }
    }

    pub fn holds(self, flags: Flags) -> bool {
        use Condition::*;
        let is_signed_less = flags.contains(Flags::N) != flags.contains(Flags::V);
        match self {
            Equal | AboveOrEqual | Negative | Overflow | ParityEven => flags.contains(self.reads()),
            Above => flags.contains(Flags::C) && !flags.contains(Flags::Z),
            GreaterOrEqual => !is_signed_less,
            Greater => !is_signed_less && !flags.contains(Flags::Z),
            _ => !self.opposite().holds(flags),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Flags(Condition),
    Compare {
        condition: Condition,
        width: Width,
        left: Reg,
        right: Operand,
    },
    /// Whether any bit of the mask is set; with `any` false, whether none is.
    Bits {
        reg: Reg,
        mask: u64,
        any: bool,
    },
}

impl Test {
    pub fn compare(left: Reg, condition: Condition, right: impl Into<Operand>) -> Self {
        Self::Compare { condition, width: Width::Full, left, right: right.into() }
    }

    pub fn any_bit(reg: Reg, mask: u64) -> Self {
        Self::Bits { reg, mask, any: true }
    }
}
