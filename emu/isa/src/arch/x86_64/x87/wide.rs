//! Binary floating point with 128 bits of precision, so that a result can be rounded once to the x87's 64.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// `mantissa / 2^127 * 2^exponent`. An operation that drops bits sets the lowest, so rounding sees that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wide {
    pub negative: bool,
    pub exponent: i32,
    /// Zero, or with its top bit set.
    pub mantissa: u128,
}

pub fn shift_right_sticky(value: u128, count: u32) -> u128 {
    let kept = value.unbounded_shr(count);
    kept | u128::from(kept.unbounded_shl(count) != value)
}

impl Wide {
    pub const ONE: Self = Self::positive(0, 1 << 127);

    pub const fn positive(exponent: i32, mantissa: u128) -> Self {
        Self { negative: false, exponent, mantissa }
    }

    pub fn normalized(negative: bool, exponent: i32, mantissa: u128) -> Self {
        let zeros = mantissa.leading_zeros();
        Self { negative, exponent: exponent - zeros as i32, mantissa: mantissa.unbounded_shl(zeros) }
    }

    pub fn integer(value: i64) -> Self {
        Self::normalized(value < 0, 127, value.unsigned_abs().into())
    }

    pub fn is_zero(self) -> bool {
        self.mantissa == 0
    }

    pub fn with_sign(self, negative: bool) -> Self {
        Self { negative, ..self }
    }

    /// Times two to this power.
    pub fn scaled(self, power: i32) -> Self {
        Self { exponent: self.exponent + power, ..self }
    }

    /// Orders absolute values.
    pub fn magnitude(self) -> (i32, u128) {
        (if self.is_zero() { i32::MIN } else { self.exponent }, self.mantissa)
    }

    /// The exact remainder and the low bits of the quotient's magnitude. Neither mantissa may use its lowest two bits.
    pub fn remainder(self, divisor: Self, to_nearest: bool) -> (Self, u64) {
        let distance = self.exponent - divisor.exponent;
        if self.is_zero() || distance < -1 {
            return (self, 0);
        }
        // In units of half the divisor's last place.
        let (mut rest, modulus, mut quotient) = (self.mantissa >> 2, divisor.mantissa >> 1, 0_u64);
        for _ in 0..=distance {
            (rest, quotient) = (rest << 1, quotient << 1);
            if rest >= modulus {
                (rest, quotient) = (rest - modulus, quotient | 1);
            }
        }
        let rounds_up = to_nearest && (2 * rest, quotient & 1) > (modulus, 0);
        let rest = if rounds_up { modulus - rest } else { rest };
        let quotient = quotient.wrapping_add(rounds_up.into());
        (Self::normalized(self.negative != rounds_up, divisor.exponent + 1, rest), quotient)
    }
}

impl Neg for Wide {
    type Output = Self;

    fn neg(self) -> Self {
        self.with_sign(!self.negative)
    }
}

impl Add for Wide {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (large, small) = if self.magnitude() >= other.magnitude() { (self, other) } else { (other, self) };
        if small.is_zero() {
            return large;
        }
        let first = shift_right_sticky(large.mantissa, 1);
        let second = shift_right_sticky(small.mantissa, large.exponent.abs_diff(small.exponent) + 1);
        let sum = if large.negative == small.negative { first + second } else { first - second };
        Self::normalized(large.negative, large.exponent + 1, sum)
    }
}

impl Sub for Wide {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Wide {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let (low, high) = self.mantissa.carrying_mul(other.mantissa, 0);
        let exponent = self.exponent + other.exponent + 1;
        Self::normalized(self.negative != other.negative, exponent, high | u128::from(low != 0))
    }
}

impl Div for Wide {
    type Output = Self;

    /// The divisor must not be zero.
    fn div(self, other: Self) -> Self {
        let (mut rest, divisor) = (shift_right_sticky(self.mantissa, 1), shift_right_sticky(other.mantissa, 1));
        let mut quotient = 0;
        for _ in 0..128 {
            let fits = rest >= divisor;
            (rest, quotient) = ((rest - if fits { divisor } else { 0 }) << 1, quotient << 1 | u128::from(fits));
        }
        let exponent = self.exponent - other.exponent;
        Self::normalized(self.negative != other.negative, exponent, quotient | u128::from(rest != 0))
    }
}
