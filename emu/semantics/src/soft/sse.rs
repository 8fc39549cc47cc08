//! What SSE makes of IEEE 754: its NaNs, its denormal flag, DAZ and FTZ, and unmasked exceptions. See the Intel SDM,
//! volume 1, sections 4.8.3, 4.9 and 11.5.
//!
//! [`Reg::FLOAT_STATUS`] has MXCSR's six flags. [`Reg::FLOAT_CONTROL`] has the rest, with the masks inverted so that
//! the usual value is zero.

use std::cmp::Ordering;

use trapbox_isa::Trap;
use trapbox_machine::Exception;

use super::{
    collect_lanes, lane,
    number::{Class, Controls, Exceptions, FloatRules, Number, Unit},
};
use crate::{
    State,
    ir::{Flags, Float, FloatOp, Format, Reg, Rounding, Size},
};

/// The flags of MXCSR, and of the x87's status word.
pub const INVALID: u16 = 1;
pub const DENORMAL: u16 = 2;
pub const ZERO_DIVIDE: u16 = 4;
pub const OVERFLOW: u16 = 8;
pub const UNDERFLOW: u16 = 0x10;
pub const INEXACT: u16 = 0x20;
pub const EXCEPTIONS: u16 = 0x3f;
/// Those that are found before there is a result.
pub const PRE_COMPUTATION: u16 = INVALID | DENORMAL | ZERO_DIVIDE;

const DENORMALS_ARE_ZEROS: u64 = 1 << 6;
const MASKS_SHIFT: u32 = 7;
pub const MASKS: u64 = (EXCEPTIONS as u64) << MASKS_SHIFT;
const ROUNDING_SHIFT: u32 = 13;
const FLUSH_TO_ZERO: u64 = 1 << 15;
/// By the field in MXCSR, in the x87's control word and in the immediate of `roundps`.
pub const ROUNDINGS: [Rounding; 4] = [Rounding::NearestEven, Rounding::Down, Rounding::Up, Rounding::TowardZero];

pub const RULES: FloatRules = FloatRules {
    tiny_before_rounding: false,
    is_sse: true,
    unusual_controls: DENORMALS_ARE_ZEROS | MASKS | 3 << ROUNDING_SHIFT | FLUSH_TO_ZERO,
    flush_control: DENORMALS_ARE_ZEROS | FLUSH_TO_ZERO,
    controls: |control| plain_controls(ROUNDINGS[(control >> ROUNDING_SHIFT & 3) as usize]),
    status_bits: |raised| flags_of(raised) as u8,
    boxes_narrow_values: false,
    nan_is_largest_integer: false,
    numbers_beat_signaling_nans: false,
};

/// What an invalid operation gives: the "real indefinite".
pub const INDEFINITE: Number = Number { negative: true, ..Number::DEFAULT_NAN };

fn plain_controls(rounding: Rounding) -> Controls {
    Controls { rounding, flush: false, flush_halves: false, default_nan: false, alternative_halves: false }
}

/// A unit that flushes nothing.
pub fn plain_unit(rounding: Rounding) -> Unit<'static> {
    Unit { rules: &RULES, controls: plain_controls(rounding), raised: Exceptions::empty() }
}

pub fn flags_of(raised: Exceptions) -> u16 {
    let pairs = [
        (Exceptions::INVALID, INVALID),
        (Exceptions::DIVISION_BY_ZERO, ZERO_DIVIDE),
        (Exceptions::OVERFLOW, OVERFLOW),
        (Exceptions::UNDERFLOW, UNDERFLOW),
        (Exceptions::INEXACT, INEXACT),
    ];
    pairs.into_iter().filter(|(exception, _)| raised.contains(*exception)).map(|(_, flag)| flag).sum()
}

/// As `comisd` and `fcomi` set them. C is the inverse of CF.
pub fn order_flags(order: Option<Ordering>) -> Flags {
    match order {
        Some(Ordering::Less) => Flags::empty(),
        Some(Ordering::Equal) => Flags::Z | Flags::C,
        Some(Ordering::Greater) => Flags::C,
        None => Flags::Z | Flags::P,
    }
}

impl Number {
    /// A finite number rounded to so many bits, with no bounds on its exponent, and whether that is inexact.
    pub fn with_precision(self, bits: u32, rounding: Rounding) -> (Self, bool) {
        let unit = self.order() + 1 - bits as i32;
        let (units, is_inexact) = self.units(unit, rounding);
        (Self::new(self.negative, units, unit), is_inexact)
    }
}

/// Whether SSE has the operation.
pub fn has(float: &Float) -> bool {
    use FloatOp::*;
    let has_operation = match float.op {
        Add | Sub | Mul | Div | Sqrt | Min { .. } | Max { .. } | Round { .. } => true,
        Equal | Less | LessOrEqual | Unordered | Order { .. } => true,
        Convert(to) => to != Format::Half,
        ToInteger { signed, size, scale } | FromInteger { signed, size, scale } => {
            signed && size >= Size::B32 && scale == 0
        }
        _ => false,
    };
    has_operation && float.format != Format::Half
}

/// With all exceptions masked. Adds them to the status, and leaves the destination alone.
pub(super) fn result_of(state: &mut State, float: &Float) -> u128 {
    let (result, raised) = all_lanes(state, float, 0);
    state[Reg::FLOAT_STATUS] |= u64::from(raised);
    result
}

/// Traps if the operation raises an unmasked exception, and then sets the flags that the handler sees.
pub fn check(state: &mut State, float: &Float) -> Result<(), Trap> {
    let unmasked = (state[Reg::FLOAT_CONTROL] >> MASKS_SHIFT) as u16 & EXCEPTIONS;
    let (_, raised) = all_lanes(state, float, unmasked);
    let early = raised & PRE_COMPUTATION;
    if raised & unmasked == 0 {
        return Ok(());
    }
    state[Reg::FLOAT_STATUS] |= u64::from(if early & unmasked != 0 { early } else { raised });
    Err(Trap::Exception(Exception::FloatingPoint))
}

fn all_lanes(state: &State, float: &Float, unmasked: u16) -> (u128, u16) {
    let control = state[Reg::FLOAT_CONTROL];
    let rounding = float.rounding.unwrap_or((RULES.controls)(control).rounding);
    let inputs = [0, 1].map(|index| state.source(float.inputs[index]));
    let mut raised = 0;
    let result = collect_lanes(float.output_size(), float.lanes, |index| {
        let mut one = Lane { unit: plain_unit(rounding), control, unmasked, raised: 0 };
        let result = one.compute(float, inputs.map(|input| lane(input, float.input_size(), index)));
        raised |= one.flags();
        result
    });
    (result, raised)
}

struct Lane {
    unit: Unit<'static>,
    control: u64,
    unmasked: u16,
    /// Besides those of the unit.
    raised: u16,
}

impl Lane {
    /// An invalid operation and a division by zero come before a denormal operand.
    fn flags(&self) -> u16 {
        let flags = self.raised | flags_of(self.unit.raised);
        if flags & (INVALID | ZERO_DIVIDE) == 0 { flags } else { flags & !DENORMAL }
    }

    fn unpack(&self, format: Format, bits: u64) -> Number {
        let number = Number::from_bits(format, bits);
        let is_flushed = self.control & DENORMALS_ARE_ZEROS != 0 && number.is_subnormal(format);
        if is_flushed { Number::new(number.negative, 0, 0) } else { number }
    }

    fn compute(&mut self, float: &Float, bits: [u64; 2]) -> u64 {
        let format = float.format;
        if let FloatOp::FromInteger { size, .. } = float.op {
            let value = size.sign_extend(bits[0]);
            return self.pack(format, Number::new(value < 0, value.unsigned_abs().into(), 0));
        }
        let a = self.unpack(format, bits[0]);
        let b = if float.operands().len() > 1 { self.unpack(format, bits[1]) } else { a };
        let nan = [a, b].into_iter().find(|operand| operand.is_nan());
        let only_rounds = matches!(float.op, FloatOp::Round { .. } | FloatOp::ToInteger { .. });
        if nan.is_none() && !only_rounds && (a.is_subnormal(format) || b.is_subnormal(format)) {
            self.raised |= DENORMAL;
        }
        let unit = &mut self.unit;
        let mask = |holds: bool| u64::from(holds).wrapping_neg();
        let result = match float.op {
            FloatOp::Equal => return mask(unit.order(a, b, false).is_some_and(Ordering::is_eq)),
            FloatOp::Less => return mask(unit.order(a, b, true).is_some_and(Ordering::is_lt)),
            FloatOp::LessOrEqual => return mask(unit.order(a, b, true).is_some_and(Ordering::is_le)),
            FloatOp::Unordered => return mask(unit.order(a, b, false).is_none()),
            FloatOp::Order { signaling } => return order_flags(unit.order(a, b, signaling)).bits().into(),
            FloatOp::Min { .. } => return self.extremum(format, Ordering::Less, a, b),
            FloatOp::Max { .. } => return self.extremum(format, Ordering::Greater, a, b),
            FloatOp::ToInteger { size, .. } => {
                let integer = unit.saturated_integer(a, true, size);
                return if unit.raised.contains(Exceptions::INVALID) { 1 << (size.bits() - 1) } else { integer };
            }
            // The first NaN wins, whichever is signaling.
            _ if let Some(nan) = nan => {
                unit.propagate(&[a, b]);
                return unit.pack(float.output_format().unwrap_or(format), nan.quieted());
            }
            FloatOp::Add | FloatOp::Sub => unit.sum(a, b.negated_if(float.op == FloatOp::Sub)),
            FloatOp::Mul => unit.product(a, b),
            FloatOp::Div => unit.quotient(a, b),
            FloatOp::Sqrt => unit.square_root(a),
            FloatOp::Round { exact } => unit.round_to_integral(a, exact),
            // A conversion is only packed anew.
            _ => a,
        };
        self.pack(float.output_format().unwrap_or(format), if result.is_nan() { INDEFINITE } else { result })
    }

    /// The second operand, even a signaling NaN, unless the first compares as wanted.
    fn extremum(&mut self, format: Format, wanted: Ordering, a: Number, b: Number) -> u64 {
        let chosen = if self.unit.order(a, b, true) == Some(wanted) { a } else { b };
        self.unit.pack(format, chosen)
    }

    fn pack(&mut self, format: Format, number: Number) -> u64 {
        if number.class == Class::Finite {
            let (rounded, is_inexact) = number.with_precision(format.fraction_bits() + 1, self.unit.controls.rounding);
            let is_tiny = rounded.is_subnormal(format);
            let range = if is_tiny { UNDERFLOW } else { OVERFLOW * u16::from(rounded.order() > format.bias()) };
            if range & self.unmasked != 0 {
                self.raised |= range | if is_inexact { INEXACT } else { 0 };
                return 0;
            }
            if is_tiny && self.control & FLUSH_TO_ZERO != 0 {
                self.raised |= UNDERFLOW | INEXACT;
                return self.unit.pack(format, Number::new(number.negative, 0, 0));
            }
        }
        self.unit.pack(format, number)
    }
}
