//! The x87's remainders, scaling and transcendental functions, of which `fmodl`, `expl` and `logl` are made.

use super::{
    Step,
    series::{self, PI},
    unit::{C0, C1, C2, C3, Unit},
};
use crate::{
    ir::Rounding,
    soft::{
        Class::{Finite, Infinite, Zero},
        Number,
        sse::{INEXACT, ZERO_DIVIDE},
    },
};

/// Of `st0` and `st1`. `operation` takes no NaNs.
fn of_both(unit: &mut Unit, operation: impl FnOnce(&mut Unit, Number, Number) -> Number) -> Number {
    let [x, y] = [0, 1].map(|index| unit.get(index));
    unit.nan_among([x, y]).unwrap_or_else(|| operation(unit, x, y))
}

/// For those that pop afterwards.
fn replace_st1(step: &mut Step, operation: fn(&mut Unit, Number, Number) -> Number) {
    let result = of_both(&mut step.unit, operation);
    step.unit.set(1, result);
}

/// `fprem`, and `to_nearest` `fprem1`.
pub fn remainder(Step { unit, .. }: &mut Step, to_nearest: bool) {
    unit.state.status &= !C2;
    let mut quotient = None;
    let rest = of_both(unit, |unit, x, y| {
        let (rest, low_bits) = match (x.class, y.class) {
            (Zero | Finite, Infinite) | (Zero, Finite) => (x, 0),
            (Finite, Finite) => match x.order() - y.order() {
                // Far apart, it goes part of the way, and the program repeats it while C2 is set.
                distance @ 64.. => {
                    unit.raise(C2);
                    (x.remainder(y.scaled(distance - 32 - distance % 32), false).0, 0)
                }
                _ => x.remainder(y, to_nearest),
            },
            _ => return unit.invalid(),
        };
        quotient = Some(low_bits);
        rest
    });
    unit.set(0, rest);
    if let Some(quotient) = quotient {
        unit.set_condition(
            [C1, C3, C0].into_iter().zip(0..).map(|(flag, bit)| flag * (quotient >> bit & 1) as u16).sum(),
        );
    }
}

pub fn scale(Step { unit, .. }: &mut Step) {
    let result = of_both(unit, |unit, x, y| match (x.class, y.class, y.negative) {
        (Infinite, Infinite, true) | (Zero, Infinite, false) => unit.invalid(),
        (Finite, Infinite, true) => Number::new(x.negative, 0, 0),
        (Finite, Infinite, false) => Number::infinity(x.negative),
        (Finite, Finite, _) => {
            // Any power beyond 2^20 overflows or underflows alike.
            let power = if y.order() < 20 { y.units(0, Rounding::TowardZero).0 as i32 } else { 1 << 20 };
            x.scaled(if y.negative { -power } else { power })
        }
        _ => x,
    });
    unit.set(0, result);
}

/// Replaces `st0` with the first of two results, and pushes the second. Without room for that both are indefinite.
fn make_two(unit: &mut Unit, operation: impl FnOnce(&mut Unit) -> Option<[Number; 2]>) {
    let results = if unit.is_empty(7) {
        operation(unit)
    } else {
        unit.raise_if(!unit.is_empty(0), C1);
        Some([unit.stack_fault(); 2])
    };
    if let Some([first, second]) = results {
        unit.set(0, first);
        unit.push(second);
    }
}

pub fn extract(step: &mut Step) {
    make_two(&mut step.unit, |unit| {
        let x = unit.get(0);
        unit.raise_if(x.is_zero(), ZERO_DIVIDE);
        Some(match x.class {
            Zero | Infinite => [Number::infinity(x.is_zero()), x],
            Finite => [Number::integer(x.order().into()), x.scaled(-x.order())],
            _ => [x, x],
        })
    });
}

/// The x87 calls each transcendental result inexact, but for zero.
fn inexact(unit: &mut Unit, value: Number) -> Number {
    unit.raise_if(!value.is_zero(), INEXACT);
    value
}

pub fn exp2_minus_one(Step { unit, .. }: &mut Step) {
    let x = unit.get(0);
    let result = match x.class {
        Infinite if x.negative => -Number::ONE,
        // Outside -1 to 1 the result is undefined.
        Finite if x.exceeds(Number::ONE) => inexact(unit, x),
        Finite => inexact(unit, series::exp2_minus_one(x)),
        _ => x,
    };
    unit.set(0, result);
}

fn times(unit: &mut Unit, logarithm: Number, y: Number) -> Number {
    match (logarithm.class, y.class) {
        (Zero, Infinite) | (Infinite, Zero) => unit.invalid(),
        (Infinite, _) | (_, Infinite) => logarithm * y,
        _ => inexact(unit, logarithm * y),
    }
}

/// `fyl2x`.
pub fn times_log2(step: &mut Step) {
    replace_st1(step, |unit, x, y| {
        let logarithm = match x.class {
            Zero => {
                unit.raise_if(y.class == Finite, ZERO_DIVIDE);
                Number::infinity(true)
            }
            _ if x.negative => return unit.invalid(),
            Finite => series::log2(x),
            _ => x,
        };
        times(unit, logarithm, y)
    });
}

/// `fyl2xp1`.
pub fn times_log2_of_one_plus(step: &mut Step) {
    replace_st1(step, |unit, x, y| {
        let logarithm = match x.class {
            Zero => x,
            Finite if !x.negative || x.order() < 0 => series::log2_of_one_plus(x),
            _ if x.negative => return unit.invalid(),
            _ => x,
        };
        times(unit, logarithm, y)
    });
}

/// `fpatan`.
pub fn angle(step: &mut Step) {
    replace_st1(step, |unit, x, y| {
        let acute = match (x.class, y.class) {
            (Finite, Finite) => series::angle(y.with_sign(false), x.with_sign(false)),
            (Infinite, Infinite) => PI.scaled(-2),
            (_, Zero) | (Infinite, _) => Number::integer(0),
            _ => PI.scaled(-1),
        };
        inexact(unit, if x.negative { PI - acute } else { acute }.with_sign(y.negative))
    });
}

/// The sine and the cosine of `st0`. `None` where it is so large that the program must reduce it first.
fn sine_and_cosine(unit: &mut Unit) -> Option<[Number; 2]> {
    unit.state.status &= !C2;
    let x = unit.get(0);
    Some(match x.class {
        Finite if x.order() >= 63 => {
            unit.raise(C2);
            return None;
        }
        Finite => {
            unit.raise(INEXACT);
            series::sin_cos(x).into()
        }
        Zero => [x, Number::ONE],
        Infinite => [unit.invalid(); 2],
        _ => [x; 2],
    })
}

pub fn sine(Step { unit, .. }: &mut Step) {
    if let Some([sine, _]) = sine_and_cosine(unit) {
        unit.set(0, sine);
    }
}

pub fn cosine(Step { unit, .. }: &mut Step) {
    if let Some([_, cosine]) = sine_and_cosine(unit) {
        unit.set(0, cosine);
    }
}

pub fn both_sine_and_cosine(step: &mut Step) {
    make_two(&mut step.unit, sine_and_cosine);
}

/// It pushes a one.
pub fn tangent(step: &mut Step) {
    make_two(&mut step.unit, |unit| {
        let [sine, cosine] = sine_and_cosine(unit)?;
        Some(if sine.is_nan() { [sine; 2] } else { [sine / cosine, Number::ONE] })
    });
}
