//! Arithmetic on numbers taken apart. Results are exact, or close enough to round the same.

use std::cmp::Ordering;

use super::{
    arm::{recip_estimate, recip_sqrt_estimate},
    number::{Class, Exceptions, Number, Unit},
};
use crate::ir::{Format, Rounding, Size};

/// Where leading bits go: high enough for a whole product, and low enough for a carry.
const TOP: u32 = 125;
const ONE: Number = Number::new(false, 1, 0);

impl Unit<'_> {
    pub fn invalid(&mut self) -> Number {
        self.raised |= Exceptions::INVALID;
        Number::DEFAULT_NAN
    }

    /// The result, if an operand is a NaN. The first signaling one wins, and else the first.
    pub fn propagate(&mut self, operands: &[Number]) -> Option<Number> {
        let signaling = operands.iter().find(|operand| operand.class == Class::SignalingNan);
        if signaling.is_some() {
            self.invalid();
        }
        let chosen = signaling.or_else(|| operands.iter().find(|operand| operand.is_nan()))?;
        Some(if self.controls.default_nan { Number::DEFAULT_NAN } else { chosen.quieted() })
    }

    /// This and the operations below take no NaNs, unless they say so.
    pub fn sum(&mut self, a: Number, b: Number) -> Number {
        let cancelled = Number::new(self.controls.rounding == Rounding::Down, 0, 0);
        match (a.class, b.class) {
            (Class::Infinite, Class::Infinite) if a.negative != b.negative => return self.invalid(),
            (Class::Zero, Class::Zero) if a.negative != b.negative => return cancelled,
            (Class::Infinite, _) | (_, Class::Zero) => return a,
            (_, Class::Infinite) | (Class::Zero, _) => return b,
            _ => {}
        }
        let (large, small) = if compare_magnitudes(a, b).is_ge() { (a, b) } else { (b, a) };
        let large = large.normalized(TOP);
        let (aligned, _) = small.units(large.exponent, Rounding::ToOdd);
        let sum = if a.negative == b.negative { large.significand + aligned } else { large.significand - aligned };
        if sum == 0 { cancelled } else { Number::new(large.negative, sum, large.exponent) }
    }

    pub fn product(&mut self, a: Number, b: Number) -> Number {
        let negative = a.negative != b.negative;
        match (a.class, b.class) {
            _ if is_zero_times_infinity(a, b) => self.invalid(),
            (Class::Infinite, _) | (_, Class::Infinite) => Number::infinity(negative),
            _ => Number::new(negative, a.significand * b.significand, a.exponent + b.exponent),
        }
    }

    /// Takes NaNs too.
    pub fn multiply_add(&mut self, a: Number, b: Number, addend: Number) -> Number {
        if is_zero_times_infinity(a, b) && addend.class != Class::SignalingNan {
            return self.invalid();
        }
        self.propagate(&[addend, a, b]).unwrap_or_else(|| {
            let product = self.product(a, b);
            self.sum(product, addend)
        })
    }

    pub fn quotient(&mut self, a: Number, b: Number) -> Number {
        let negative = a.negative != b.negative;
        match (a.class, b.class) {
            (Class::Zero, Class::Zero) | (Class::Infinite, Class::Infinite) => self.invalid(),
            (Class::Infinite, _) => Number::infinity(negative),
            (Class::Zero, _) | (_, Class::Infinite) => Number::new(negative, 0, 0),
            (_, Class::Zero) => {
                self.raised |= Exceptions::DIVISION_BY_ZERO;
                Number::infinity(negative)
            }
            _ => {
                let a = a.normalized(TOP);
                let sticky = u128::from(!a.significand.is_multiple_of(b.significand));
                Number::new(negative, (a.significand / b.significand) | sticky, a.exponent - b.exponent)
            }
        }
    }

    pub fn square_root(&mut self, a: Number) -> Number {
        match a.class {
            Class::Zero => a,
            _ if a.negative => self.invalid(),
            Class::Infinite => a,
            _ => {
                let a = a.normalized(TOP - (a.order() - TOP as i32).rem_euclid(2) as u32);
                let root = a.significand.isqrt();
                Number::new(false, root | u128::from(root * root != a.significand), a.exponent / 2)
            }
        }
    }

    /// Takes NaNs too.
    pub fn extremum(&mut self, wanted: Ordering, prefer_numbers: bool, a: Number, b: Number) -> Number {
        let nan = self.propagate(&[a, b]);
        let loses = |x: Number| x.class == Class::QuietNan || x.is_nan() && self.rules.numbers_beat_signaling_nans;
        match nan {
            Some(_) if prefer_numbers && loses(a) && !b.is_nan() => b,
            Some(_) if prefer_numbers && loses(b) && !a.is_nan() => a,
            Some(nan) => nan,
            None if compare(a, b).then(b.negative.cmp(&a.negative)) == wanted => a,
            None => b,
        }
    }

    /// Takes NaNs too, which are unordered.
    pub fn order(&mut self, a: Number, b: Number, signaling: bool) -> Option<Ordering> {
        if self.propagate(&[a, b]).is_none() {
            return Some(compare(a, b));
        }
        if signaling {
            self.invalid();
        }
        None
    }

    pub fn round_to_integral(&mut self, a: Number, exact: bool) -> Number {
        if a.class != Class::Finite || a.exponent >= 0 {
            return a;
        }
        let (units, inexact) = a.units(0, self.controls.rounding);
        if inexact && exact {
            self.raised |= Exceptions::INEXACT;
        }
        Number::new(a.negative, units, 0)
    }

    /// Arm's `FPRoundIntN`. Takes NaNs too.
    pub fn round_within(&mut self, a: Number, size: Size) -> Number {
        let least = Number::new(true, 1, i32::from(size.bits()) - 1);
        let rounded = self.round_to_integral(a, false);
        if a.is_nan() || compare(rounded, least).is_lt() || compare(rounded, least.negated_if(true)).is_ge() {
            self.invalid();
            return least;
        }
        self.round_to_integral(a, true)
    }

    /// Takes NaNs too.
    pub fn saturated_integer(&mut self, a: Number, signed: bool, size: Size) -> u64 {
        let largest = i128::from(size.mask() >> u8::from(signed));
        let (magnitude, inexact) = match a.class {
            _ if a.is_nan() => {
                self.invalid();
                return if self.rules.nan_is_largest_integer { largest as u64 } else { 0 };
            }
            Class::Zero => return 0,
            Class::Finite if a.order() <= 64 => a.units(0, self.controls.rounding),
            _ => (1 << 65, false),
        };
        let value = if a.negative { -(magnitude as i128) } else { magnitude as i128 };
        let clamped = value.clamp(if signed { !largest } else { 0 }, largest);
        if clamped != value {
            self.invalid();
        } else if inexact {
            self.raised |= Exceptions::INEXACT;
        }
        clamped as u64
    }

    /// `constant - a * b`, where zero times infinity is zero. Takes NaNs too.
    pub fn newton_step(&mut self, constant: Number, a: Number, b: Number) -> Number {
        if is_zero_times_infinity(a, b) { constant } else { self.multiply_add(a.negated_if(true), b, constant) }
    }

    /// Arm's `FPRecipEstimate`.
    pub fn reciprocal_estimate(&mut self, format: Format, a: Number) -> Number {
        if a.class != Class::Finite {
            return self.quotient(ONE, a);
        }
        let top = a.normalized(TOP).significand >> (TOP - 8);
        let estimate = Number::new(a.negative, recip_estimate(top as u32).into(), -a.order() - 9);
        // A subnormal estimate is cut off, and that doesn't count as inexact.
        let unit = estimate.exponent.max(1 - format.bias() - format.fraction_bits() as i32);
        Number::new(a.negative, estimate.units(unit, Rounding::TowardZero).0, unit)
    }

    /// Arm's `FPRSqrtEstimate`.
    pub fn reciprocal_root_estimate(&mut self, a: Number) -> Number {
        if a.class == Class::Finite && !a.negative {
            let top = a.normalized(TOP).significand >> (TOP - 7) << (a.order() & 1);
            return Number::new(false, recip_sqrt_estimate(top as u32).into(), -9 - (a.order() >> 1));
        }
        let root = self.square_root(a);
        if root.is_nan() { root } else { self.quotient(ONE, root) }
    }
}

/// Arm's `FPRecpX`, which inverts the bits of the exponent and clears the fraction.
pub fn reciprocal_exponent(format: Format, a: Number) -> Number {
    match a.class {
        Class::Finite => Number::new(a.negative, 1, (1 - a.order()).min(format.bias())),
        Class::Zero => Number::new(a.negative, 1, format.bias()),
        _ => Number::new(a.negative, 0, 0),
    }
}

pub fn is_zero_times_infinity(a: Number, b: Number) -> bool {
    matches!((a.class, b.class), (Class::Zero, Class::Infinite) | (Class::Infinite, Class::Zero))
}

fn compare_magnitudes(a: Number, b: Number) -> Ordering {
    let key = |x: Number| match x.class {
        Class::Zero => (i32::MIN, 0),
        Class::Finite => (x.order(), x.normalized(TOP).significand),
        _ => (i32::MAX, 0),
    };
    key(a).cmp(&key(b))
}

fn compare(a: Number, b: Number) -> Ordering {
    match (a.negative, b.negative) {
        _ if (a.class, b.class) == (Class::Zero, Class::Zero) => Ordering::Equal,
        (false, false) => compare_magnitudes(a, b),
        (true, true) => compare_magnitudes(b, a),
        _ => b.negative.cmp(&a.negative),
    }
}
