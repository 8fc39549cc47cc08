//! The x87 instructions that Unicorn computes in `double` with the host's libm, or gets wrong at their edges.
//! They are what `long double` functions such as `expl`, `logl` and `fmodl` are made of.

mod declined;
mod series;
mod unit;
mod wide;

use iced_x86::Mnemonic::{self, *};
use trapbox_machine::Exception;

use super::operands::Operands;
use crate::Trap;
use series::PI;
use unit::{
    C0, C1, C2, C3, EXCEPTIONS, INEXACT, Unit,
    Value::{self, Finite, Infinite, Nan},
    ZERO_DIVIDE,
};
use wide::Wide;

pub fn is_emulated(mnemonic: Mnemonic) -> bool {
    matches!(mnemonic, Fprem | Fprem1 | Fscale | Fxtract | Fist | Fistp | Fisttp | Fbstp)
        || matches!(mnemonic, F2xm1 | Fyl2x | Fyl2xp1 | Fpatan | Fptan | Fsin | Fcos | Fsincos)
        || constant(mnemonic).is_some()
}

fn constant(mnemonic: Mnemonic) -> Option<Wide> {
    Some(match mnemonic {
        Fldpi => PI,
        Fldln2 => series::LN_2,
        Fldl2e => series::LOG2_E,
        Fldl2t => series::LOG2_10,
        Fldlg2 => series::LOG10_2,
        _ => return None,
    })
}

pub fn execute(operands: &mut Operands) -> Result<(), Trap> {
    let state = &operands.step.registers.x87;
    if state.status & !state.control & EXCEPTIONS != 0 {
        return Err(Trap::Exception(Exception::FloatingPoint));
    }
    let mut unit = Unit::new(state);
    match operands.instruction.mnemonic() {
        Fist | Fistp | Fisttp | Fbstp => store_integer(&mut unit, operands)?,
        Fprem => replace_st0(&mut unit, |unit, x, y| remainder(unit, x, y, false), C2),
        Fprem1 => replace_st0(&mut unit, |unit, x, y| remainder(unit, x, y, true), C2),
        Fscale => replace_st0(&mut unit, scale, 0),
        Fyl2x => replace_both(&mut unit, times_log2),
        Fyl2xp1 => replace_both(&mut unit, times_log2_of_one_plus),
        Fpatan => replace_both(&mut unit, angle),
        Fxtract | Fptan | Fsincos if !unit.is_empty(7) => {
            let indefinite = unit.stack_fault();
            unit.set(0, indefinite);
            unit.push(indefinite);
        }
        Fxtract => extract(&mut unit),
        F2xm1 => exp2_minus_one(&mut unit),
        Fptan | Fsin | Fcos | Fsincos => trigonometry(&mut unit, operands.instruction.mnemonic()),
        mnemonic if let Some(value) = constant(mnemonic) => unit.push_constant(value),
        _ => declined::execute(&mut unit, operands)?,
    }
    unit.commit(&mut operands.step.registers.x87);
    Ok(())
}

/// Takes `st0` and `st1`, neither of which is a NaN.
type Binary = fn(&mut Unit, Value, Value) -> Value;

fn replace_st0(unit: &mut Unit, operation: Binary, cleared: u16) {
    unit.state.status &= !cleared;
    let result = unit.get_two().map_or_else(|nan| nan, |(x, y)| operation(unit, x, y));
    unit.set(0, result);
}

fn replace_both(unit: &mut Unit, operation: Binary) {
    let result = unit.get_two().map_or_else(|nan| nan, |(x, y)| operation(unit, x, y));
    unit.set(1, result);
    unit.pop();
}

fn store_integer(unit: &mut Unit, operands: &mut Operands) -> Result<(), Trap> {
    let (mnemonic, size, value) = (operands.instruction.mnemonic(), operands.size(0), unit.get(0));
    let is_negative = value.is_negative();
    let stored = if mnemonic == Fbstp {
        let digits = |number: u64| {
            (0..18).fold(0, |all, place| all | u128::from(number / 10_u64.pow(place) % 10) << (4 * place))
        };
        let number = unit.integer(value, false, 10_u64.pow(18) - 1);
        number.map_or(0xffff_c000 << 48, |number| u128::from(is_negative) << 79 | digits(number))
    } else {
        let lowest = 1 << (8 * size - 1);
        let magnitude = unit.integer(value, mnemonic == Fisttp, lowest - u64::from(!is_negative));
        magnitude.map_or(lowest, |magnitude| if is_negative { magnitude.wrapping_neg() } else { magnitude }).into()
    };
    if mnemonic != Fist {
        unit.pop();
    }
    if unit.is_cancelled() { Ok(()) } else { operands.step.store(operands.address(0), size, stored) }
}

fn remainder(unit: &mut Unit, x: Value, y: Value, to_nearest: bool) -> Value {
    let (rest, quotient) = match (x, y) {
        (Finite(x), Infinite { .. }) => (x, 0),
        (Finite(x), Finite(y)) if !y.is_zero() => match x.exponent - y.exponent {
            // Far apart, it goes part of the way, and the program repeats it while C2 is set.
            distance @ 64.. if !x.is_zero() => {
                unit.state.status |= C2;
                (x.remainder(y.scaled(distance - 32 - distance % 32), false).0, 0)
            }
            _ => x.remainder(y, to_nearest),
        },
        _ => return unit.invalid(),
    };
    for (bit, flag) in [C1, C3, C0].into_iter().enumerate() {
        unit.state.status &= !flag;
        unit.raise(if quotient >> bit & 1 == 0 { 0 } else { flag });
    }
    Finite(rest)
}

fn scale(unit: &mut Unit, x: Value, y: Value) -> Value {
    match (x, y) {
        (Infinite { .. }, Infinite { negative: true }) => unit.invalid(),
        (_, Infinite { negative: false }) if x.is_zero() => unit.invalid(),
        (Finite(x), Infinite { negative: true }) => Value::zero(x.negative),
        (Finite(x), Infinite { .. }) => Infinite { negative: x.negative },
        (Finite(x), Finite(y)) => {
            // Any power beyond 2^20 overflows or underflows alike.
            let power = y.mantissa.unbounded_shr((127 - y.exponent.min(20)) as u32) as i32;
            Finite(x.scaled(if y.negative { -power } else { power }))
        }
        _ => x,
    }
}

fn extract(unit: &mut Unit) {
    let value = unit.get(0);
    let (exponent, fraction) = match value {
        _ if value.is_zero() => {
            unit.raise(ZERO_DIVIDE);
            (Infinite { negative: true }, value)
        }
        Finite(x) => (Finite(Wide::integer(x.exponent.into())), Finite(x.scaled(-x.exponent))),
        Infinite { .. } => (Infinite { negative: false }, value),
        Nan(_) => (value, value),
    };
    unit.set(0, exponent);
    unit.push(fraction);
}

/// The x87 calls each transcendental result inexact, but for zero.
fn inexact(unit: &mut Unit, value: Wide) -> Value {
    unit.raise(if value.is_zero() { 0 } else { INEXACT });
    Finite(value)
}

fn exp2_minus_one(unit: &mut Unit) {
    let result = match unit.get(0) {
        Infinite { negative: true } => Finite(-Wide::ONE),
        // Outside -1 to 1 the result is undefined.
        Finite(x) if x.magnitude() > Wide::ONE.magnitude() => inexact(unit, x),
        Finite(x) if !x.is_zero() => inexact(unit, series::exp2_minus_one(x)),
        other => other,
    };
    unit.set(0, result);
}

fn times(unit: &mut Unit, logarithm: Value, y: Value) -> Value {
    match (logarithm, y) {
        (Finite(logarithm), Finite(y)) => inexact(unit, logarithm * y),
        _ if logarithm.is_zero() || y.is_zero() => unit.invalid(),
        _ => Infinite { negative: logarithm.is_negative() != y.is_negative() },
    }
}

fn times_log2(unit: &mut Unit, x: Value, y: Value) -> Value {
    let logarithm = match x {
        _ if x.is_zero() => {
            unit.raise(if matches!(y, Finite(y) if !y.is_zero()) { ZERO_DIVIDE } else { 0 });
            Infinite { negative: true }
        }
        _ if x.is_negative() => return unit.invalid(),
        Finite(Wide::ONE) => Value::zero(false),
        Finite(x) => Finite(series::log2(x)),
        _ => x,
    };
    times(unit, logarithm, y)
}

fn times_log2_of_one_plus(unit: &mut Unit, x: Value, y: Value) -> Value {
    let logarithm = match x {
        _ if x.is_zero() => x,
        Finite(x) if !x.negative || x.exponent < 0 => Finite(series::log2_of_one_plus(x)),
        _ if x.is_negative() => return unit.invalid(),
        _ => x,
    };
    times(unit, logarithm, y)
}

fn angle(unit: &mut Unit, x: Value, y: Value) -> Value {
    let acute = match (x, y) {
        (Finite(x), Finite(y)) if !x.is_zero() && !y.is_zero() => series::angle(y.with_sign(false), x.with_sign(false)),
        (Infinite { .. }, Infinite { .. }) => PI.scaled(-2),
        _ if y.is_zero() || matches!(x, Infinite { .. }) => Wide::integer(0),
        _ => PI.scaled(-1),
    };
    inexact(unit, if x.is_negative() { PI - acute } else { acute }.with_sign(y.is_negative()))
}

fn trigonometry(unit: &mut Unit, mnemonic: Mnemonic) {
    unit.state.status &= !C2;
    let (sin, cos, one) = match unit.get(0) {
        // Out of range: the program must reduce it first.
        Finite(x) if x.magnitude().0 >= 63 => return unit.raise(C2),
        Finite(x) if x.is_zero() => (Finite(x), Finite(Wide::ONE), Finite(Wide::ONE)),
        Finite(x) => {
            let (sin, cos) = series::sin_cos(x);
            (inexact(unit, if mnemonic == Fptan { sin / cos } else { sin }), Finite(cos), Finite(Wide::ONE))
        }
        Infinite { .. } => [unit.invalid(); 3].into(),
        nan => [nan; 3].into(),
    };
    unit.set(0, if mnemonic == Fcos { cos } else { sin });
    match mnemonic {
        Fsincos => unit.push(cos),
        Fptan => unit.push(one),
        _ => {}
    }
}
