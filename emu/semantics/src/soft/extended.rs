//! The x87's 80-bit format, and arithmetic that is precise enough to be rounded to it.
//!
//! The operators on [`Number`] keep 126 bits, of which the last is set if any beyond it are. They take finite numbers
//! and zeros.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{
    number::{Class, Number, Unit},
    sse::plain_unit,
};
use crate::ir::Rounding;

/// Of the least and the greatest normal number.
pub const LEAST_ORDER: i32 = 1 - BIAS;
pub const GREATEST_ORDER: i32 = BIAS;
pub const PRECISION: u32 = 64;
pub const SIGN: u128 = 1 << 79;

const BIAS: i32 = 0x3fff;
const SPECIAL_EXPONENT: i32 = 0x7fff;
const INTEGER_BIT: u64 = 1 << 63;
/// The highest bit that [`Unit::sum`] takes.
const TOP: u32 = 125;

/// Whether the exponent's field is zero and the number isn't. That includes pseudo-denormals.
pub fn is_denormal(bits: u128) -> bool {
    (bits & !SIGN) >> 64 == 0 && bits as u64 != 0
}

impl Number {
    pub const ONE: Self = Self::new(false, 1, 0);

    pub fn integer(value: i64) -> Self {
        Self::new(value < 0, value.unsigned_abs().into(), 0)
    }

    /// `None` for the encodings that the x87 has refused since the 387.
    pub fn from_extended(bits: u128) -> Option<Self> {
        let negative = bits & SIGN != 0;
        let biased = (bits >> 64) as i32 & SPECIAL_EXPONENT;
        let significand = bits as u64;
        let fraction = u128::from(significand) << 65;
        Some(match biased {
            1.. if significand & INTEGER_BIT == 0 => return None,
            SPECIAL_EXPONENT if fraction == 0 => Self::infinity(negative),
            SPECIAL_EXPONENT => {
                let class = if fraction >> 127 == 0 { Class::SignalingNan } else { Class::QuietNan };
                Self { class, negative, significand: fraction, exponent: 0 }
            }
            _ => Self::new(negative, significand.into(), biased.max(1) - BIAS - 63),
        })
    }

    /// The format must have this very number.
    pub fn to_extended(self) -> u128 {
        let (biased, significand) = match self.class {
            Class::Zero => (0, 0),
            Class::Finite => {
                let (significand, _) = self.units(self.order().max(LEAST_ORDER) - 63, Rounding::TowardZero);
                ((self.order() + BIAS).max(0), significand)
            }
            _ => (SPECIAL_EXPONENT, u128::from(INTEGER_BIT) | self.significand >> 65),
        };
        (SIGN * u128::from(self.negative)) | (biased as u128) << 64 | significand
    }

    pub fn is_zero(self) -> bool {
        self.class == Class::Zero
    }

    pub fn with_sign(self, negative: bool) -> Self {
        Self { negative, ..self }
    }

    /// Whether its magnitude is the greater one. Neither may be a NaN.
    pub fn exceeds(self, other: Self) -> bool {
        let [own, other] = [self, other].map(|number| number.trimmed().with_sign(false));
        plain_unit(Rounding::NearestEven).order(own, other, false).is_some_and(std::cmp::Ordering::is_gt)
    }

    /// With no bit above [`TOP`].
    fn trimmed(self) -> Self {
        if self.significand >> TOP <= 1 { self } else { self.with_precision(TOP + 1, Rounding::ToOdd).0 }
    }

    /// The exact remainder of a division by a finite number, and the low bits of the quotient's magnitude.
    pub fn remainder(self, divisor: Self, to_nearest: bool) -> (Self, u64) {
        if self.is_zero() || self.order() - divisor.order() < -1 {
            return (self, 0);
        }
        // In units of half the divisor's last place.
        let divisor = divisor.normalized(TOP - 1);
        let modulus = divisor.significand << 1;
        let mut rest = self.normalized(TOP - 1).significand;
        let mut quotient = 0_u64;
        for _ in divisor.order()..=self.order() {
            let fits = rest << 1 >= modulus;
            rest = (rest << 1) - if fits { modulus } else { 0 };
            quotient = quotient << 1 | u64::from(fits);
        }
        let rounds_up = to_nearest && (2 * rest, quotient & 1) > (modulus, 0);
        let rest = if rounds_up { modulus - rest } else { rest };
        (Self::new(self.negative != rounds_up, rest, divisor.exponent - 1), quotient.wrapping_add(rounds_up.into()))
    }
}

impl Unit<'_> {
    /// These three are as [`Unit::product`] and its kin, for operands of any precision.
    pub fn wide_product(&mut self, a: Number, b: Number) -> Number {
        if (a.class, b.class) != (Class::Finite, Class::Finite) {
            return self.product(a, b);
        }
        let [a, b] = [a, b].map(|factor| factor.normalized(127));
        let (low, high) = a.significand.carrying_mul(b.significand, 0);
        let is_inexact = low != 0 || high & 3 != 0;
        Number::new(a.negative != b.negative, high >> 2 | u128::from(is_inexact), a.exponent + b.exponent + 130)
    }

    pub fn wide_quotient(&mut self, a: Number, b: Number) -> Number {
        if (a.class, b.class) != (Class::Finite, Class::Finite) {
            return self.quotient(a, b);
        }
        let a = a.normalized(TOP);
        let mut quotient =
            Number::new(a.negative != b.negative, a.significand / b.significand, a.exponent - b.exponent);
        let mut rest = a.significand % b.significand;
        // Long division, by as many bits at a time as there is room for.
        while let step @ 1.. = b.significand.leading_zeros().min(quotient.significand.leading_zeros() - (127 - TOP)) {
            rest <<= step;
            quotient.significand = (quotient.significand << step) | (rest / b.significand);
            quotient.exponent -= step as i32;
            rest %= b.significand;
        }
        Number::new(quotient.negative, quotient.significand | u128::from(rest != 0), quotient.exponent)
    }

    pub fn wide_square_root(&mut self, a: Number) -> Number {
        const MORE_BITS: i32 = 8;
        if a.class != Class::Finite || a.negative {
            return self.square_root(a);
        }
        let a = a.normalized(TOP - (a.order() - TOP as i32).rem_euclid(2) as u32);
        let mut root = a.significand.isqrt();
        let mut rest = a.significand - root * root;
        for _ in 0..MORE_BITS {
            let growth = 4 * root + 1;
            let fits = 4 * rest >= growth;
            rest = 4 * rest - if fits { growth } else { 0 };
            root = 2 * root + u128::from(fits);
        }
        Number::new(false, root | u128::from(rest != 0), a.exponent / 2 - MORE_BITS)
    }
}

impl Neg for Number {
    type Output = Self;

    fn neg(self) -> Self {
        self.negated_if(true)
    }
}

impl Add for Number {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        plain_unit(Rounding::NearestEven).sum(self, other).trimmed()
    }
}

impl Sub for Number {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Number {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        plain_unit(Rounding::NearestEven).wide_product(self, other)
    }
}

impl Div for Number {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        plain_unit(Rounding::NearestEven).wide_quotient(self, other)
    }
}
