//! The forms that the x87's operands have in memory.

use super::unit::Unit;
use crate::{
    ir::{Format, Rounding, Size},
    soft::{
        Class, Number,
        extended::SIGN,
        sse::{INDEFINITE, INVALID, OVERFLOW, UNDERFLOW},
    },
};

const DECIMAL_DIGITS: u32 = 18;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Single,
    Double,
    Extended,
    Word,
    Doubleword,
    Quadword,
    /// Packed BCD.
    Decimal,
}

impl Layout {
    pub const ALL: [Self; 7] =
        [Self::Single, Self::Double, Self::Extended, Self::Word, Self::Doubleword, Self::Quadword, Self::Decimal];

    fn format(self) -> Format {
        if self == Self::Single { Format::Single } else { Format::Double }
    }

    fn integer_size(self) -> Size {
        match self {
            Self::Word => Size::B16,
            Self::Doubleword => Size::B32,
            _ => Size::B64,
        }
    }

    /// Not for [`Self::Extended`], which is only ever moved.
    pub fn decode(self, unit: &mut Unit, bits: u128) -> Number {
        match self {
            Self::Single | Self::Double => {
                let number = Number::from_bits(self.format(), bits as u64);
                unit.operand(number, number.is_subnormal(self.format()))
            }
            Self::Decimal => {
                let magnitude = (0..DECIMAL_DIGITS).map(|place| (bits >> (4 * place) & 15) * 10_u128.pow(place)).sum();
                Number::new(bits & SIGN != 0, magnitude, 0)
            }
            _ => Number::integer(self.integer_size().sign_extend(bits as u64)),
        }
    }

    /// Of `st0`. The rounding is for integers.
    pub fn encode(self, unit: &mut Unit, rounding: Rounding) -> u128 {
        if self == Self::Extended {
            return unit.get_bits(0);
        }
        let value = unit.get(0);
        unit.ignore_denormals();
        match self {
            Self::Single | Self::Double => narrow(unit, self.format(), value).into(),
            Self::Decimal => match integer(unit, value, rounding, 10_u128.pow(DECIMAL_DIGITS) - 1) {
                Some(magnitude) => {
                    let digit = |place| (magnitude / 10_u128.pow(place) % 10) << (4 * place);
                    (0..DECIMAL_DIGITS).map(digit).sum::<u128>() | (SIGN * u128::from(value.negative))
                }
                None => INDEFINITE.to_extended(),
            },
            _ => {
                let least = 1 << (self.integer_size().bits() - 1);
                let magnitude = integer(unit, value, rounding, least - u128::from(!value.negative));
                magnitude.map_or(least, |magnitude| if value.negative { magnitude.wrapping_neg() } else { magnitude })
            }
        }
    }
}

/// An unmasked overflow or underflow stores nothing.
fn narrow(unit: &mut Unit, format: Format, value: Number) -> u64 {
    if value.class != Class::Finite {
        return unit.compute(|soft| soft.pack(format, if value.is_nan() { value.quieted() } else { value }));
    }
    unit.cancelling |= OVERFLOW | UNDERFLOW;
    let (unbounded, _) = value.with_precision(format.fraction_bits() + 1, unit.rounding());
    unit.raise_if(unbounded.is_subnormal(format) && unit.is_unmasked(UNDERFLOW), UNDERFLOW);
    let bits = unit.compute(|soft| soft.pack(format, value));
    unit.note_rounding(value, Number::from_bits(format, bits));
    bits
}

/// The magnitude, if it is at most `limit`. Else the operation is invalid.
fn integer(unit: &mut Unit, value: Number, rounding: Rounding, limit: u128) -> Option<u128> {
    let magnitude = match value.class {
        Class::Zero => Some(0),
        Class::Finite if value.order() < 64 => Some(value.units(0, rounding).0).filter(|&magnitude| magnitude <= limit),
        _ => None,
    };
    match magnitude {
        Some(magnitude) => unit.note_rounding(value, Number::new(value.negative, magnitude, 0)),
        None => unit.raise(INVALID),
    }
    magnitude
}
