//! Floating-point operations, on scalars and vectors alike.

use super::{Size, Source, Vreg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Half,
    Single,
    Double,
}

impl Format {
    pub const fn size(self) -> Size {
        Size::from_log2(self as u32 + 1)
    }

    pub const fn fraction_bits(self) -> u32 {
        [10, 23, 52][self as usize]
    }

    pub const fn bias(self) -> i32 {
        [15, 127, 1023][self as usize]
    }

    pub const fn sign_bit(self) -> u64 {
        1 << (self.size().bits() - 1)
    }

    /// Two to this power, which must be in the normal range.
    pub const fn power_of_two(self, exponent: i32) -> u64 {
        ((self.bias() + exponent) as u64) << self.fraction_bits()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
    NearestAway,
    ToOdd,
}

/// Where the sign of a result comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Second,
    InverseOfSecond,
    Product,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// `first * second + third`, rounded once. Operands are negated first, even NaNs.
    MulAdd {
        negate_product: bool,
        negate_addend: bool,
    },
    /// The same where the two factors are halves, in the low bits of their lanes: Arm's `FPMulAddH`.
    MulAddHalves {
        negate_product: bool,
    },
    /// With `numbers`, a number wins over a NaN as the guest's architecture has it.
    Min {
        numbers: bool,
    },
    Max {
        numbers: bool,
    },
    WithSign(Sign),
    /// Comparisons give lanes of ones or of zeros.
    Equal,
    Less,
    LessOrEqual,
    Unordered,
    /// NZCV, as [`super::Op::CompareFloats`] sets it.
    Order {
        signaling: bool,
    },
    /// RISC-V's mask of ten classes.
    Classify,
    /// With `exact`, a change of value is an inexact result.
    Round {
        exact: bool,
    },
    /// To a value that a signed integer of this size has, or else to the least of them: Arm's `FPRoundIntN`.
    RoundWithin(Size),
    Convert(Format),
    /// Saturates. The integer has `scale` bits after its point.
    ToInteger {
        signed: bool,
        size: Size,
        scale: u8,
    },
    FromInteger {
        signed: bool,
        size: Size,
        scale: u8,
    },
    /// A product in which zero times infinity is two: Arm's `FPMulX`.
    MulExtended,
    /// `2 - first * second`, and half of `3 - first * second`.
    ReciprocalStep {
        square_root: bool,
    },
    /// Arm's `FPRecipEstimate` and `FPRSqrtEstimate`.
    ReciprocalEstimate {
        square_root: bool,
    },
    /// Arm's `FPRecpX`.
    ReciprocalExponent,
}

/// Lanes are packed from the low end, each at its own size, and the rest of the result is zero. Where the guest
/// boxes narrow floats in NaNs, operands are checked for that and results are boxed.
#[derive(Clone, Copy, Debug)]
pub struct Float {
    pub op: FloatOp,
    pub format: Format,
    pub lanes: u8,
    /// `None` for the mode that the guest has set.
    pub rounding: Option<Rounding>,
    /// Arm's `StandardFPSCRValue`: whatever the guest has set, round to nearest, flush to zero and give the default NaN.
    pub standard_controls: bool,
    pub dst: Vreg,
    pub inputs: [Source; 3],
    /// The rest of `dst` keeps its value instead, as with SSE's scalars.
    pub merges: bool,
}

impl Float {
    pub fn new(op: FloatOp, format: Format, lanes: u8, dst: Vreg, sources: &[Source]) -> Self {
        let mut inputs = [Source::ZERO; 3];
        inputs[..sources.len()].copy_from_slice(sources);
        Self { op, format, lanes, rounding: None, standard_controls: false, dst, inputs, merges: false }
    }

    pub fn rounded(self, rounding: Option<Rounding>) -> Self {
        Self { rounding, ..self }
    }

    pub fn operands(&self) -> &[Source] {
        let count = match self.op {
            FloatOp::MulAdd { .. } | FloatOp::MulAddHalves { .. } => 3,
            FloatOp::Sqrt
            | FloatOp::Classify
            | FloatOp::Round { .. }
            | FloatOp::RoundWithin(_)
            | FloatOp::ReciprocalExponent
            | FloatOp::Convert(_)
            | FloatOp::ToInteger { .. }
            | FloatOp::FromInteger { .. }
            | FloatOp::ReciprocalEstimate { .. } => 1,
            _ => 2,
        };
        &self.inputs[..count]
    }

    /// `None` where the operands are integers.
    pub fn input_format(&self) -> Option<Format> {
        (!matches!(self.op, FloatOp::FromInteger { .. })).then_some(self.format)
    }

    /// `None` where the result is an integer or a mask.
    pub fn output_format(&self) -> Option<Format> {
        match self.op {
            FloatOp::Convert(format) => Some(format),
            FloatOp::Equal
            | FloatOp::Less
            | FloatOp::LessOrEqual
            | FloatOp::Unordered
            | FloatOp::Order { .. }
            | FloatOp::Classify
            | FloatOp::ToInteger { .. } => None,
            _ => Some(self.format),
        }
    }

    pub fn input_size(&self) -> Size {
        if let FloatOp::FromInteger { size, .. } = self.op { size } else { self.format.size() }
    }

    pub fn output_size(&self) -> Size {
        match self.op {
            FloatOp::ToInteger { size, .. } => size,
            _ => self.output_format().unwrap_or(self.format).size(),
        }
    }
}
