//! The definition of each floating-point operation, in all rounding modes and with all exceptions.

use std::cmp::Ordering;

use super::{
    arithmetic::{is_zero_times_infinity, reciprocal_exponent},
    collect_lanes, lane,
    number::{Class, Controls, Exceptions, FloatRules, Number, Unit},
};
use crate::{
    State,
    ir::{Flags, Float, FloatOp, Format, Reg, Rounding, Sign, Source, Vreg},
};

const TWO: Number = Number::new(false, 2, 0);
const THREE: Number = Number::new(false, 3, 0);

pub fn float(state: &mut State, float: &Float, rules: &FloatRules) {
    let kept = u128::MAX.unbounded_shl((float.lanes * float.output_size().bits()).into());
    state[float.dst] = result_of(state, float, rules) | if float.merges { state[float.dst] & kept } else { 0 };
}

pub fn compare_floats(
    state: &mut State,
    format: Format,
    operands: [Source; 2],
    signaling: bool,
    rules: &FloatRules,
) -> Flags {
    let order = Float::new(FloatOp::Order { signaling }, format, 1, Vreg::TEMPORARIES[0], &operands);
    Flags::from_bits_truncate(result_of(state, &order, rules) as u8)
}

/// Adds the exceptions to the status, and leaves the destination alone.
fn result_of(state: &mut State, float: &Float, rules: &FloatRules) -> u128 {
    if rules.is_sse && super::sse::has(float) {
        return super::sse::result_of(state, float);
    }
    let mut controls = (rules.controls)(state[Reg::FLOAT_CONTROL]);
    if float.standard_controls {
        controls = Controls { rounding: Rounding::NearestEven, flush: true, default_nan: true, ..controls };
    }
    controls.rounding = float.rounding.unwrap_or(controls.rounding);
    controls.flush_halves &= !matches!(float.op, FloatOp::Convert(_));
    let mut unit = Unit { rules, controls, raised: Exceptions::empty() };
    let box_of = |format: Option<Format>| {
        format.filter(|_| rules.boxes_narrow_values).map_or(0, |format| u128::from(!format.size().mask()))
    };
    let input_box = box_of(float.input_format());
    let inputs = float.inputs.map(|input| match state.source(input) {
        value if value & input_box == input_box => value,
        _ => unit.pack(float.format, Number::DEFAULT_NAN).into(),
    });
    let result = collect_lanes(float.output_size(), float.lanes, |index| {
        compute(&mut unit, float, inputs.map(|input| lane(input, float.input_size(), index)))
    });
    state[Reg::FLOAT_STATUS] |= u64::from((rules.status_bits)(unit.raised));
    result | box_of(float.output_format())
}

/// One lane.
fn compute(unit: &mut Unit<'_>, float: &Float, bits: [u64; 3]) -> u64 {
    let format = float.format;
    match float.op {
        FloatOp::WithSign(sign) => return with_sign(format, sign, bits[0], bits[1]),
        FloatOp::Classify => return classify(format, Number::from_bits(format, bits[0])),
        FloatOp::FromInteger { signed, size, scale } => {
            let value = if signed { i128::from(size.sign_extend(bits[0])) } else { bits[0].into() };
            return unit.pack(format, Number::new(value < 0, value.unsigned_abs(), -i32::from(scale)));
        }
        FloatOp::Convert(Format::Half) if unit.controls.alternative_halves => {
            let number = unit.unpack(format, bits[0]);
            return unit.pack_alternative_half(number);
        }
        FloatOp::Convert(to) if unit.controls.alternative_halves && format == Format::Half => {
            let number = unit.unpack_alternative_half(bits[0]);
            return unit.pack(to, number);
        }
        FloatOp::MulAddHalves { negate_product } => {
            let [a, b] = [bits[0], bits[1]].map(|half| unit.unpack(Format::Half, half));
            let addend = unit.unpack(format, bits[2]);
            let sum = unit.multiply_add(a.negated_if(negate_product), b, addend);
            return unit.pack(format, sum);
        }
        _ => {}
    }
    let count = float.operands().len();
    let [a, b, c] = std::array::from_fn(|index| if index < count { unit.unpack(format, bits[index]) } else { TWO });
    let mask = |holds: bool| u64::from(holds).wrapping_neg();
    let result = match float.op {
        FloatOp::Equal => return mask(unit.order(a, b, false).is_some_and(Ordering::is_eq)),
        FloatOp::Less => return mask(unit.order(a, b, true).is_some_and(Ordering::is_lt)),
        FloatOp::LessOrEqual => return mask(unit.order(a, b, true).is_some_and(Ordering::is_le)),
        FloatOp::Unordered => return mask(unit.order(a, b, false).is_none()),
        FloatOp::Order { signaling } => return nzcv(unit.order(a, b, signaling)),
        FloatOp::ToInteger { signed, size, scale } => {
            return unit.saturated_integer(a.scaled(scale.into()), signed, size);
        }
        FloatOp::RoundWithin(size) => unit.round_within(a, size),
        FloatOp::Min { numbers } => unit.extremum(Ordering::Less, numbers, a, b),
        FloatOp::Max { numbers } => unit.extremum(Ordering::Greater, numbers, a, b),
        FloatOp::MulAdd { negate_product, negate_addend } => {
            unit.multiply_add(a.negated_if(negate_product), b, c.negated_if(negate_addend))
        }
        FloatOp::ReciprocalStep { square_root: false } => unit.newton_step(TWO, a, b),
        FloatOp::ReciprocalStep { square_root: true } => unit.newton_step(THREE, a, b).scaled(-1),
        op => unit.propagate(&[a, b]).unwrap_or_else(|| of_numbers(unit, op, format, a, b)),
    };
    unit.pack(float.output_format().unwrap_or(format), result)
}

fn of_numbers(unit: &mut Unit<'_>, op: FloatOp, format: Format, a: Number, b: Number) -> Number {
    match op {
        FloatOp::Add | FloatOp::Sub => unit.sum(a, b.negated_if(op == FloatOp::Sub)),
        FloatOp::MulExtended if is_zero_times_infinity(a, b) => TWO.negated_if(a.negative != b.negative),
        FloatOp::Mul | FloatOp::MulExtended => unit.product(a, b),
        FloatOp::Div => unit.quotient(a, b),
        FloatOp::Sqrt => unit.square_root(a),
        FloatOp::Round { exact } => unit.round_to_integral(a, exact),
        FloatOp::ReciprocalEstimate { square_root: false } => unit.reciprocal_estimate(format, a),
        FloatOp::ReciprocalEstimate { square_root: true } => unit.reciprocal_root_estimate(a),
        FloatOp::ReciprocalExponent => reciprocal_exponent(format, a),
        // A conversion is only packed anew.
        _ => a,
    }
}

fn with_sign(format: Format, sign: Sign, first: u64, second: u64) -> u64 {
    let sign = match sign {
        Sign::Second => second,
        Sign::InverseOfSecond => !second,
        Sign::Product => first ^ second,
    };
    first & !format.sign_bit() | sign & format.sign_bit()
}

fn classify(format: Format, number: Number) -> u64 {
    let distance_from_zero = match number.class {
        Class::SignalingNan => return 1 << 8,
        Class::QuietNan => return 1 << 9,
        Class::Zero => 0,
        Class::Finite => 2 - u32::from(number.is_subnormal(format)),
        Class::Infinite => 3,
    };
    if number.negative { 8 >> distance_from_zero } else { 16 << distance_from_zero }
}

fn nzcv(order: Option<Ordering>) -> u64 {
    match order {
        Some(Ordering::Less) => 0b1000,
        Some(Ordering::Equal) => 0b0110,
        Some(Ordering::Greater) => 0b0010,
        None => 0b0011,
    }
}
