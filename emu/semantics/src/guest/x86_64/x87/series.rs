//! Elementary functions, from their power series. They use no host arithmetic, so every host gives the same bits.

use crate::soft::Number;

pub const PI: Number = constant(1, 0xc90f_daa2_2168_c234_c4c6_628b_80dc_1cd1);
pub const LN_2: Number = constant(-1, 0xb172_17f7_d1cf_79ab_c9e3_b398_03f2_f6af);
pub const LOG2_E: Number = constant(0, 0xb8aa_3b29_5c17_f0bb_be87_fed0_691d_3e89);
pub const LOG2_10: Number = constant(1, 0xd49a_784b_cd1b_8afe_492b_f6ff_4daf_db4d);
pub const LOG10_2: Number = constant(-2, 0x9a20_9a84_fbcf_f798_8f89_59ac_0b7c_9179);
/// The x87 reduces angles with 66 bits of pi, and so is far off near its multiples.
const X87_HALF_PI: Number = Number::new(false, PI.significand >> 60, -65);

/// From the exponent of the leading bit, and 128 bits from there on.
const fn constant(order: i32, bits: u128) -> Number {
    Number::new(false, bits >> 2 | 1, order - 125)
}

/// Terms this many bits below the sum no longer matter.
const PRECISION: i32 = 100;

/// Adds `first` and the terms that `term` gives for 1, 2 and so on, while they matter.
fn sum(first: Number, mut term: impl FnMut(i64) -> Number) -> Number {
    let mut total = first;
    for index in 1.. {
        let term = term(index);
        total = total + term;
        if term.is_zero() || term.order() < total.order() - PRECISION {
            break;
        }
    }
    total
}

/// The series in which each term is the one before, times `ratio` and divided by `divisor` of its index.
fn factorial_series(first: Number, ratio: Number, divisor: fn(i64) -> i64) -> Number {
    let mut term = first;
    sum(first, |index| {
        term = term * ratio / Number::integer(divisor(index));
        term
    })
}

/// `x + x * ratio / 3 + x * ratio^2 / 5` and so on.
fn odd_series(x: Number, ratio: Number) -> Number {
    let mut power = x;
    sum(x, |index| {
        power = power * ratio;
        power / Number::integer(2 * index + 1)
    })
}

/// For `x` between -1 and 1.
pub fn exp2_minus_one(x: Number) -> Number {
    if !Number::ONE.exceeds(x) {
        return x.scaled(-i32::from(x.negative));
    }
    factorial_series(x * LN_2, x * LN_2, |index| index + 1)
}

/// For `x` between -1/2 and 1/2.
fn log2_near_one(x: Number) -> Number {
    let ratio = x / (x + Number::ONE.scaled(1));
    odd_series(ratio, ratio * ratio).scaled(1) * LOG2_E
}

/// For a positive `x`.
pub fn log2(x: Number) -> Number {
    let exponent = x.order() + i32::from(x.normalized(127).significand >= 3 << 126);
    Number::integer(exponent.into()) + log2_near_one(x.scaled(-exponent) - Number::ONE)
}

/// For `x` above -1, and not zero.
pub fn log2_of_one_plus(x: Number) -> Number {
    if x.order() < -1 { log2_near_one(x) } else { log2(x + Number::ONE) }
}

pub fn sin_cos(x: Number) -> (Number, Number) {
    let (angle, quadrant) = x.with_sign(false).remainder(X87_HALF_PI, true);
    let sin = factorial_series(angle, -(angle * angle), |index| 2 * index * (2 * index + 1));
    let cos = factorial_series(Number::ONE, -(angle * angle), |index| 2 * index * (2 * index - 1));
    let (sin, cos) = [(sin, cos), (cos, -sin), (-sin, -cos), (-cos, sin)][quadrant as usize % 4];
    (if x.negative { -sin } else { sin }, cos)
}

/// The angle of the point (x, y), for positive coordinates.
pub fn angle(y: Number, x: Number) -> Number {
    if y.exceeds(x) {
        return PI.scaled(-1) - angle(x, y);
    }
    let atan = |ratio: Number| odd_series(ratio, -(ratio * ratio));
    if (y / x).order() < -1 { atan(y / x) } else { PI.scaled(-2) + atan((y - x) / (y + x)) }
}
