//! Integer registers, operands and operations.

/// A 64-bit word of [`crate::State`]. The first 32 are the guest's integer registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u8);

impl Reg {
    /// Words that no operation names. An engine may keep here what must lie near the guest's registers.
    pub const ENGINE: [Self; 6] = [Self(32), Self(33), Self(34), Self(56), Self(57), Self(58)];
    /// They keep their values for one instruction. An engine may give the first ones host registers.
    pub const TEMPORARIES: [Self; 8] = [Self(35), Self(36), Self(37), Self(38), Self(39), Self(40), Self(41), Self(42)];
    pub const T0: Self = Self::TEMPORARIES[0];
    pub const T1: Self = Self::TEMPORARIES[1];
    pub const T2: Self = Self::TEMPORARIES[2];
    /// Never written.
    pub const ZERO: Self = Self(43);
    /// Never read.
    pub const DISCARD: Self = Self(44);
    /// The bits of [`super::Flags`]. Operations never name it, since an engine may keep the flags in another form.
    pub const FLAGS: Self = Self(45);
    /// The rest of PSTATE, CPSR or RFLAGS, as each front end likes it.
    pub const OTHER_FLAGS: Self = Self(46);
    pub const THREAD_POINTERS: [Self; 2] = [Self(47), Self(48)];
    pub const FLOAT_CONTROL: Self = Self(49);
    /// Complete only after [`super::Op::CollectFloatFlags`].
    pub const FLOAT_STATUS: Self = Self(50);
    pub const RESERVED_ADDRESS: Self = Self(51);
    pub const RESERVED_SIZE: Self = Self(52);
    pub const RESERVED_VALUE: [Self; 2] = [Self(53), Self(54)];
    /// What kind of indirect branch led to this instruction: aarch64's BTYPE.
    pub const BRANCH_TYPE: Self = Self(55);
    pub const COUNT: usize = 60;

    /// Its bit in a set of registers.
    pub const fn bit(self) -> u64 {
        1 << self.0
    }

    pub const fn is_guest_register(self) -> bool {
        self.0 < 32
    }

    pub const fn is_temporary(self) -> bool {
        self.0.wrapping_sub(Self::T0.0) < Self::TEMPORARIES.len() as u8
    }
}

/// Of a number in memory or of a vector's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    B8,
    B16,
    B32,
    B64,
}

impl Size {
    /// From the two low bits.
    pub const fn from_log2(log2: u32) -> Self {
        [Self::B8, Self::B16, Self::B32, Self::B64][log2 as usize & 3]
    }

    pub const fn bytes(self) -> u8 {
        1 << self as u8
    }

    pub const fn bits(self) -> u8 {
        8 << self as u8
    }

    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub const fn doubled(self) -> Self {
        Self::from_log2(self as u32 + 1)
    }

    pub const fn sign_extend(self, value: u64) -> i64 {
        (value as i64) << (64 - self.bits()) >> (64 - self.bits())
    }
}

/// How many bits an operation reads, and how a 32-bit result fills its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Unsigned32,
    Signed32,
    Full,
}

impl Width {
    pub const fn size(self) -> Size {
        if matches!(self, Self::Full) { Size::B64 } else { Size::B32 }
    }

    pub const fn bits(self) -> u8 {
        self.size().bits()
    }

    pub const fn fit(self, value: i64) -> i64 {
        match self {
            Self::Unsigned32 => value as u32 as i64,
            Self::Signed32 => value as i32 as i64,
            Self::Full => value,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
    Arithmetic,
    RotateRight,
    RotateLeft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Imm(i64),
    Reg(Reg),
    /// By less than the operation's width.
    Shifted(Reg, Shift, u8),
    /// The low bits of a register, extended and then shifted left.
    Extended {
        reg: Reg,
        size: Size,
        signed: bool,
        shift: u8,
    },
}

impl Operand {
    pub fn extended(reg: Reg, size: Size, signed: bool) -> Self {
        Self::Extended { reg, size, signed, shift: 0 }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        if reg == Reg::ZERO { Self::Imm(0) } else { Self::Reg(reg) }
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Self {
        Self::Imm(value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Sub,
    And,
    Or,
    Xor,
    AndNot,
    OrNot,
    XorNot,
    /// By the right operand modulo the width.
    Shift(Shift),
    Mul,
    /// The upper half of the product, at full width only.
    MulHigh {
        signed: bool,
    },
    /// A division by zero gives `by_zero`, and one that overflows wraps.
    Div {
        signed: bool,
        by_zero: i8,
    },
    /// A division by zero leaves the dividend.
    Rem {
        signed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    LeadingZeros,
    TrailingZeros,
    CountOnes,
    SwapBytes,
    ReverseBits,
}
