//! The x87's moves, basic arithmetic and comparisons.

use std::cmp::Ordering;

use super::{
    Step,
    memory::Layout,
    unit::{self, C0, C1, C2, C3},
};
use crate::{
    ir::Rounding,
    soft::{
        self, Class, Number,
        extended::{PRECISION, SIGN, is_denormal},
        sse::{self, DENORMAL, INDEFINITE},
    },
};

pub fn load(step: &mut Step) {
    let bits = match step.layout {
        None => step.unit.get_bits(step.other),
        Some(Layout::Extended) => step.transfer,
        Some(_) => {
            // A denormal is loaded even if that traps.
            step.unit.cancelling &= !DENORMAL;
            let value = step.source();
            return step.unit.push(value);
        }
    };
    step.unit.push_bits(bits);
}

/// It is rounded, and that raises nothing.
pub fn load_constant(step: &mut Step, value: Number) {
    let rounded = if value.is_zero() { value } else { value.with_precision(PRECISION, step.unit.rounding()).0 };
    step.unit.push_bits(rounded.to_extended());
}

pub fn store(Step { unit, other, layout, transfer, .. }: &mut Step) {
    match layout {
        Some(layout) => *transfer = layout.encode(unit, unit.rounding()),
        None => {
            let bits = unit.get_bits(0);
            unit.set_bits(*other, bits);
        }
    }
}

/// `fstp` as D9 /3, for which an empty register is no fault.
pub fn store_unless_empty(step: &mut Step) {
    if !step.unit.is_empty(0) {
        store(step);
    }
}

pub fn store_truncated(step: &mut Step) {
    step.transfer = step.layout.map_or(0, |layout| layout.encode(&mut step.unit, Rounding::TowardZero));
}

pub fn exchange(&mut Step { ref mut unit, other, .. }: &mut Step) {
    let [first, second] = [0, other].map(|index| unit.get_bits(index));
    unit.set_bits(0, second);
    unit.set_bits(other, first);
}

pub fn move_if(&mut Step { ref mut unit, other, word, .. }: &mut Step) {
    let is_missing = unit.is_empty(0) || unit.is_empty(other);
    let bits =
        if is_missing { unit.stack_fault().to_extended() } else { unit.get_bits(if word == 0 { 0 } else { other }) };
    unit.set_bits(0, bits);
}

pub fn free(step: &mut Step) {
    step.unit.state.in_use &= !step.unit.tag(step.other);
}

/// `fincstp` and `fdecstp`.
pub fn add_to_top(step: &mut Step, count: u8) {
    unit::rotate(&mut step.unit.state, count);
}

/// `fchs` and `fabs` work on the bits.
pub fn change_sign(Step { unit, .. }: &mut Step, change: fn(u128) -> u128) {
    let bits = if unit.is_empty(0) { unit.get_bits(0) } else { change(unit.get_bits(0)) };
    unit.set_bits(0, bits);
}

/// `operation` takes no NaNs.
fn arithmetic(step: &mut Step, operation: fn(&mut soft::Unit<'_>, Number, Number) -> Number) {
    let [a, b] = [step.unit.get(step.target), step.source()];
    let unit = &mut step.unit;
    let result = unit.nan_among([a, b]).unwrap_or_else(|| {
        Some(unit.compute(|soft| operation(soft, a, b))).filter(|result| !result.is_nan()).unwrap_or(INDEFINITE)
    });
    let rounded = unit.round(result, unit.precision());
    unit.set_bits(step.target, rounded.to_extended());
}

pub fn add(step: &mut Step) {
    arithmetic(step, |soft, a, b| soft.sum(a, b));
}

pub fn subtract(step: &mut Step) {
    arithmetic(step, |soft, a, b| soft.sum(a, -b));
}

pub fn subtract_reversed(step: &mut Step) {
    arithmetic(step, |soft, a, b| soft.sum(b, -a));
}

pub fn multiply(step: &mut Step) {
    arithmetic(step, |soft, a, b| soft.wide_product(a, b));
}

pub fn divide(step: &mut Step) {
    arithmetic(step, |soft, a, b| soft.wide_quotient(a, b));
}

pub fn divide_reversed(step: &mut Step) {
    arithmetic(step, |soft, a, b| soft.wide_quotient(b, a));
}

pub fn square_root(step: &mut Step) {
    step.other = 0;
    arithmetic(step, |soft, a, _| soft.wide_square_root(a));
}

pub fn round_to_integer(Step { unit, .. }: &mut Step) {
    let value = unit.get(0);
    let rounded = unit.compute(|soft| soft.round_to_integral(value, false));
    unit.set(0, rounded);
    if value.class == Class::Finite {
        unit.note_rounding(value, rounded);
    }
}

/// Of `st0` and `other`. With `signaling` a quiet NaN is invalid too.
fn order(step: &mut Step, other: Number, signaling: bool) -> Option<Ordering> {
    let first = step.unit.get(0);
    step.unit.nan_among([first, other]);
    step.unit.compute(|soft| soft.order(first, other, signaling))
}

fn compare_with(step: &mut Step, other: Number, signaling: bool) {
    let condition = match order(step, other, signaling) {
        Some(Ordering::Greater) => 0,
        Some(Ordering::Less) => C0,
        Some(Ordering::Equal) => C3,
        None => C0 | C2 | C3,
    };
    step.unit.comparison = Some(condition);
}

pub fn compare(step: &mut Step, signaling: bool) {
    let other = step.source();
    compare_with(step, other, signaling);
}

pub fn compare_with_zero(step: &mut Step) {
    compare_with(step, Number::integer(0), true);
}

pub fn compare_into_flags(step: &mut Step, signaling: bool) {
    let other = step.source();
    step.word = sse::order_flags(order(step, other, signaling)).bits().into();
}

pub fn examine(Step { unit, .. }: &mut Step) {
    let bits = unit.state.stack[0];
    let class = match Number::from_extended(bits).map(|number| number.class) {
        _ if unit.is_empty(0) => C3 | C0,
        _ if is_denormal(bits) => C3 | C2,
        None => 0,
        Some(Class::QuietNan | Class::SignalingNan) => C0,
        Some(Class::Finite) => C2,
        Some(Class::Infinite) => C2 | C0,
        Some(Class::Zero) => C3,
    };
    unit.set_condition(class);
    unit.raise_if(bits & SIGN != 0, C1);
}
