//! Elementary functions, from their power series. They use no host arithmetic, so every host gives the same bits.

use super::wide::Wide;

pub const PI: Wide = Wide::positive(1, 0xc90f_daa2_2168_c234_c4c6_628b_80dc_1cd1);
pub const LN_2: Wide = Wide::positive(-1, 0xb172_17f7_d1cf_79ab_c9e3_b398_03f2_f6af);
pub const LOG2_E: Wide = Wide::positive(0, 0xb8aa_3b29_5c17_f0bb_be87_fed0_691d_3e89);
pub const LOG2_10: Wide = Wide::positive(1, 0xd49a_784b_cd1b_8afe_492b_f6ff_4daf_db4d);
pub const LOG10_2: Wide = Wide::positive(-2, 0x9a20_9a84_fbcf_f798_8f89_59ac_0b7c_9179);
/// The x87 reduces angles with 66 bits of pi, and so is far off near its multiples.
const X87_HALF_PI: Wide = Wide::positive(0, PI.mantissa >> 62 << 62);

/// Terms this many bits below the sum no longer matter.
const PRECISION: i32 = 100;

/// Adds `first` and the terms that `term` gives for 1, 2 and so on, while they matter.
fn sum(first: Wide, mut term: impl FnMut(i64) -> Wide) -> Wide {
    let mut total = first;
    for index in 1.. {
        let term = term(index);
        total = total + term;
        if term.is_zero() || term.exponent < total.exponent - PRECISION {
            break;
        }
    }
    total
}

/// The series in which each term is the one before, times `ratio` and divided by `divisor` of its index.
fn factorial_series(first: Wide, ratio: Wide, divisor: fn(i64) -> i64) -> Wide {
    let mut term = first;
    sum(first, |index| {
        term = term * ratio / Wide::integer(divisor(index));
        term
    })
}

/// `x + x * ratio / 3 + x * ratio^2 / 5` and so on.
fn odd_series(x: Wide, ratio: Wide) -> Wide {
    let mut power = x;
    sum(x, |index| {
        power = power * ratio;
        power / Wide::integer(2 * index + 1)
    })
}

/// For `x` between -1 and 1.
pub fn exp2_minus_one(x: Wide) -> Wide {
    if x.magnitude() == Wide::ONE.magnitude() {
        return x.scaled(-i32::from(x.negative));
    }
    factorial_series(x * LN_2, x * LN_2, |index| index + 1)
}

/// For `x` between -1/2 and 1/2.
fn log2_near_one(x: Wide) -> Wide {
    let ratio = x / (x + Wide::ONE.scaled(1));
    odd_series(ratio, ratio * ratio).scaled(1) * LOG2_E
}

/// For a positive `x`.
pub fn log2(x: Wide) -> Wide {
    let exponent = x.exponent + i32::from(x.mantissa >= 3 << 126);
    Wide::integer(exponent.into()) + log2_near_one(x.scaled(-exponent) - Wide::ONE)
}

/// For `x` above -1.
pub fn log2_of_one_plus(x: Wide) -> Wide {
    if x.exponent < -1 { log2_near_one(x) } else { log2(x + Wide::ONE) }
}

pub fn sin_cos(x: Wide) -> (Wide, Wide) {
    let (angle, quadrant) = x.with_sign(false).remainder(X87_HALF_PI, true);
    let sin = factorial_series(angle, -(angle * angle), |index| 2 * index * (2 * index + 1));
    let cos = factorial_series(Wide::ONE, -(angle * angle), |index| 2 * index * (2 * index - 1));
    let (sin, cos) = [(sin, cos), (cos, -sin), (-sin, -cos), (-cos, sin)][quadrant as usize % 4];
    (if x.negative { -sin } else { sin }, cos)
}

/// The angle of the point (x, y), for positive coordinates.
pub fn angle(y: Wide, x: Wide) -> Wide {
    if y.magnitude() > x.magnitude() {
        return PI.scaled(-1) - angle(x, y);
    }
    let atan = |ratio: Wide| odd_series(ratio, -(ratio * ratio));
    if (y / x).exponent < -1 { atan(y / x) } else { PI.scaled(-2) + atan((y - x) / (y + x)) }
}
