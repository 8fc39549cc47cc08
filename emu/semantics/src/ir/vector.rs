//! The few integer vector operations that all others are made of.

use super::Size;

/// A 128-bit register. The first 32 are the guest's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vreg(pub u8);

impl Vreg {
    /// They keep their values for one instruction.
    pub const TEMPORARIES: [Self; 5] = [Self(32), Self(33), Self(34), Self(35), Self(36)];
    /// No operation names it, so an engine may use it.
    pub const ENGINE: Self = Self(37);
    pub const COUNT: usize = 38;

    /// Its place among the temporaries.
    pub fn temporary(self) -> Option<u8> {
        self.0.checked_sub(32).filter(|_| self != Self::ENGINE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Reg(Vreg),
    Constant([u8; 16]),
}

impl Source {
    pub const ZERO: Self = Self::Constant([0; 16]);
    pub const ONES: Self = Self::Constant([0xff; 16]);

    pub fn constant(value: u128) -> Self {
        Self::Constant(value.to_le_bytes())
    }

    /// The low bits of `value` in every lane.
    pub fn splat(size: Size, value: u64) -> Self {
        Self::constant(u128::MAX / u128::from(size.mask()) * u128::from(value & size.mask()))
    }
}

impl From<Vreg> for Source {
    fn from(reg: Vreg) -> Self {
        Self::Reg(reg)
    }
}

/// For each byte of the result, one of the left operand (0 to 15), one of the right (16 to 31), or [`ZERO_BYTE`].
pub type Selection = [u8; 16];
pub const ZERO_BYTE: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneOp {
    // Of the left operand alone.
    Copy,
    Abs,
    /// Of bytes.
    CountOnes,
    LeadingZeros,
    /// The amounts of these three may reach the lane's width.
    ShiftLeft(u8),
    ShiftRight(u8),
    ShiftArithmetic(u8),
    /// Extends the lanes of the low half to twice their size.
    Widen {
        signed: bool,
    },
    /// Of 32-bit fractions: Arm's `UnsignedRecipEstimate` and `UnsignedRSqrtEstimate`.
    ReciprocalEstimate {
        square_root: bool,
    },

    And,
    Or,
    Xor,
    /// `left & !right`
    AndNot,
    Add,
    Sub,
    /// Of lanes up to 32 bits.
    Mul,
    /// The 64-bit products of the even 32-bit lanes.
    MulWide {
        signed: bool,
    },
    /// The upper halves of the products of 16-bit lanes.
    MulHigh {
        signed: bool,
    },
    /// The 32-bit sums of the signed products of neighbouring 16-bit lanes.
    MulAddPairs,
    /// Of unsigned lanes up to 16 bits, rounded up.
    Average,
    /// In each 64 bits, the sum of the distances between unsigned bytes.
    SumOfDistances,
    /// The left operand's signed lanes of 16 or 32 bits and then the right one's, saturated to half their size.
    Pack {
        signed: bool,
    },
    /// The carry-less product, cut to the lane.
    Polynomial,
    /// The whole carry-less product of the low 64 bits.
    PolynomialWide,
    /// Comparisons give lanes of ones or of zeros.
    Equal,
    Greater {
        signed: bool,
    },
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    SaturatingAdd {
        signed: bool,
    },
    SaturatingSub {
        signed: bool,
    },
    /// To the left by the signed low byte of the right operand's lane. Notes saturation.
    ShiftBy {
        signed: bool,
        rounding: bool,
        saturating: bool,
    },
    /// The high half of twice the signed product, saturated. Notes saturation.
    DoublingMulHigh {
        rounding: bool,
    },
    /// Adds that high half, rounded, to the destination, and saturates only then: Arm's `sqrdmlah`. Notes saturation.
    DoublingMulAccumulate {
        subtract: bool,
    },
    /// Copies the left operand, and notes saturation if it differs from the right one.
    Saturated,
    Shuffle(Selection),
    /// The left operand's bytes by the indices in the right one, and zero for an index past the end.
    Lookup,

    /// The steps of an AES round, of the left operand.
    AesSubstitute {
        inverse: bool,
    },
    AesMix {
        inverse: bool,
    },
    /// Both steps, or in the `last` round only the first, and then the right operand as the round's key.
    AesRound {
        inverse: bool,
        last: bool,
    },
    /// Four rounds on `abcd` in the destination, with `e` on the left. The right operand is the schedule plus the
    /// round constants.
    Sha1Rounds(Sha1Function),
    /// Likewise, with one half of the state in the destination and the other on the left.
    Sha256Rounds {
        upper: bool,
    },
    /// Adds to four words of the schedule the terms from 15 words back, or with `late` from two words back. The right
    /// operand has the four words after the oldest, or the four latest.
    Sha256Schedule {
        late: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sha1Function {
    Choose,
    Parity,
    Majority,
}

#[derive(Clone, Copy, Debug)]
pub struct Vector {
    pub op: LaneOp,
    /// Of the operands' lanes.
    pub size: Size,
    /// The result keeps this many low bytes, and the rest is zero.
    pub bytes: u8,
    pub dst: Vreg,
    pub left: Source,
    pub right: Source,
}

impl Vector {
    /// Where saturation is noted in the floating-point status.
    pub const SATURATION: u64 = 1 << 27;
}
