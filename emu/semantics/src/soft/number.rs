//! Floating-point numbers taken apart, and rounding them into a format again.

use crate::ir::{Format, Rounding};

bitflags::bitflags! {
    /// IEEE 754's exceptions, and a flushed operand.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Exceptions: u8 {
        const INVALID = 1;
        const DIVISION_BY_ZERO = 2;
        const OVERFLOW = 4;
        const UNDERFLOW = 8;
        const INEXACT = 0x10;
        const FLUSHED_INPUT = 0x80;
    }
}

/// What IEEE 754 leaves to an architecture.
#[derive(Clone, Copy)]
pub struct FloatRules {
    /// A narrow float in a 64-bit register has all ones above it, or else counts as a NaN.
    pub boxes_narrow_values: bool,
    pub tiny_before_rounding: bool,
    /// Otherwise a NaN converts to zero.
    pub nan_is_largest_integer: bool,
    /// In a minimum or maximum that prefers numbers.
    pub numbers_beat_signaling_nans: bool,
    /// x86's rules, which differ in too much for this table, and are in [`super::sse`].
    pub is_sse: bool,
    /// The control bits that ask for anything but rounding to nearest, with subnormal numbers.
    pub unusual_controls: u64,
    /// The one among them that flushes subnormal numbers to zero, if there is one.
    pub flush_control: u64,
    pub controls: fn(u64) -> Controls,
    pub status_bits: fn(Exceptions) -> u8,
}

/// What the guest has set.
#[derive(Clone, Copy)]
pub struct Controls {
    pub rounding: Rounding,
    /// Subnormal operands and results become zero.
    pub flush: bool,
    pub flush_halves: bool,
    /// Otherwise an operand's NaN is passed on.
    pub default_nan: bool,
    /// Conversions use Arm's other format for halves, which has large numbers in place of infinities and NaNs.
    pub alternative_halves: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Zero,
    Finite,
    Infinite,
    QuietNan,
    SignalingNan,
}

/// A finite one is `significand * 2^exponent`. A NaN has its fraction at the top of `significand`.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub class: Class,
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

const TOP_BIT: u128 = 1 << 127;
const HALF_EXPONENT_UNIT: u64 = 1 << Format::Half.fraction_bits();
const LARGEST_ALTERNATIVE_HALF: u64 = 0x7fff;

impl Number {
    pub const DEFAULT_NAN: Self = Self { class: Class::QuietNan, negative: false, significand: TOP_BIT, exponent: 0 };

    pub const fn new(negative: bool, significand: u128, exponent: i32) -> Self {
        Self { class: if significand == 0 { Class::Zero } else { Class::Finite }, negative, significand, exponent }
    }

    pub const fn infinity(negative: bool) -> Self {
        Self { class: Class::Infinite, negative, significand: 0, exponent: 0 }
    }

    pub fn from_bits(format: Format, bits: u64) -> Self {
        let (fraction_bits, negative) = (format.fraction_bits(), bits & format.sign_bit() != 0);
        let fraction = u128::from(bits) & ((1 << fraction_bits) - 1);
        let biased = ((bits & (format.sign_bit() - 1)) >> fraction_bits) as i32;
        if biased <= 2 * format.bias() {
            let significand = fraction | u128::from(biased != 0) << fraction_bits;
            return Self::new(negative, significand, biased.max(1) - format.bias() - fraction_bits as i32);
        }
        let significand = fraction << (128 - fraction_bits);
        let class = match significand {
            0 => Class::Infinite,
            TOP_BIT.. => Class::QuietNan,
            _ => Class::SignalingNan,
        };
        Self { class, negative, significand, exponent: 0 }
    }

    pub fn is_nan(self) -> bool {
        matches!(self.class, Class::QuietNan | Class::SignalingNan)
    }

    pub fn quieted(self) -> Self {
        Self { class: Class::QuietNan, significand: self.significand | TOP_BIT, ..self }
    }

    pub fn negated_if(self, negate: bool) -> Self {
        Self { negative: self.negative != negate, ..self }
    }

    pub fn scaled(self, exponent: i32) -> Self {
        Self { exponent: self.exponent + exponent, ..self }
    }

    /// The exponent of a finite number's leading bit.
    pub fn order(self) -> i32 {
        self.exponent + self.significand.ilog2() as i32
    }

    pub fn is_subnormal(self, format: Format) -> bool {
        self.class == Class::Finite && self.order() < 1 - format.bias()
    }

    /// The same finite number, with its leading bit moved up to `position`.
    pub fn normalized(self, position: u32) -> Self {
        let shift = position - self.significand.ilog2();
        Self { significand: self.significand << shift, exponent: self.exponent - shift as i32, ..self }
    }

    /// How many units of `2^exponent` the magnitude rounds to, and whether that is inexact. The count must fit.
    pub fn units(self, exponent: i32, rounding: Rounding) -> (u128, bool) {
        let (whole, rest) = match exponent - self.exponent {
            shift @ ..=0 => return (self.significand << -shift, false),
            shift @ 1..128 => (self.significand >> shift, self.significand << (128 - shift)),
            // No finite number's significand has its top bit set, so this is less than a half.
            _ => (0, u128::from(self.significand != 0)),
        };
        let up = match rounding {
            _ if rest == 0 => false,
            Rounding::NearestEven => rest > TOP_BIT || rest == TOP_BIT && whole & 1 == 1,
            Rounding::NearestAway => rest >= TOP_BIT,
            Rounding::Up => !self.negative,
            Rounding::Down => self.negative,
            Rounding::TowardZero => false,
            Rounding::ToOdd => whole & 1 == 0,
        };
        (whole + u128::from(up), rest != 0)
    }
}

/// One operation's surroundings.
pub struct Unit<'a> {
    pub rules: &'a FloatRules,
    pub controls: Controls,
    pub raised: Exceptions,
}

impl Unit<'_> {
    pub fn flushes(&self, format: Format) -> bool {
        if format == Format::Half { self.controls.flush_halves } else { self.controls.flush }
    }

    pub fn unpack(&mut self, format: Format, bits: u64) -> Number {
        let number = Number::from_bits(format, bits);
        if !(self.flushes(format) && number.is_subnormal(format)) {
            return number;
        }
        if format != Format::Half {
            self.raised |= Exceptions::FLUSHED_INPUT;
        }
        Number::new(number.negative, 0, 0)
    }

    /// A number that stands for a longer one has its lowest bit set, far below the format's precision.
    pub fn pack(&mut self, format: Format, number: Number) -> u64 {
        let infinity = format.power_of_two(format.bias() + 1);
        let magnitude = match number.class {
            Class::Zero => 0,
            Class::Finite => self.round(format, number),
            _ => infinity | (number.significand >> (128 - format.fraction_bits())) as u64,
        };
        magnitude | if number.negative { format.sign_bit() } else { 0 }
    }

    pub fn unpack_alternative_half(&mut self, bits: u64) -> Number {
        match Number::from_bits(Format::Half, bits) {
            number @ Number { class: Class::Zero | Class::Finite, .. } => number,
            _ => Number::from_bits(Format::Half, bits - HALF_EXPONENT_UNIT).scaled(1),
        }
    }

    /// What has no place in the format is invalid: see `FPConvert` and `FPRoundBase` in the Arm ARM.
    pub fn pack_alternative_half(&mut self, number: Number) -> u64 {
        let before = self.raised;
        let magnitude = match number.class {
            Class::QuietNan | Class::SignalingNan => 0,
            Class::Infinite => LARGEST_ALTERNATIVE_HALF,
            Class::Finite if number.order() >= Format::Half.bias() => {
                let halved = self.pack(Format::Half, number.scaled(-1));
                if !self.raised.contains(Exceptions::OVERFLOW) {
                    return halved + HALF_EXPONENT_UNIT;
                }
                LARGEST_ALTERNATIVE_HALF
            }
            Class::Zero | Class::Finite => return self.pack(Format::Half, number),
        };
        self.raised = before | Exceptions::INVALID;
        magnitude | if number.negative { Format::Half.sign_bit() } else { 0 }
    }

    fn round(&mut self, format: Format, number: Number) -> u64 {
        let (fraction_bits, least, rounding) = (format.fraction_bits(), 1 - format.bias(), self.controls.rounding);
        let order = number.order();
        if order < least && self.flushes(format) {
            self.raised |= Exceptions::UNDERFLOW;
            return 0;
        }
        let (units, inexact) = number.units(order.max(least) - fraction_bits as i32, rounding);
        // The leading bit adds one to the exponent's field, and a carry out of it another.
        let bits = (((order.max(least) - least) as u128) << fraction_bits) + units;
        let infinity = format.power_of_two(format.bias() + 1);
        if bits >= infinity.into() {
            self.raised |= Exceptions::OVERFLOW | Exceptions::INEXACT;
            let stays_finite = match rounding {
                Rounding::NearestEven | Rounding::NearestAway => false,
                Rounding::Up => number.negative,
                Rounding::Down => !number.negative,
                Rounding::TowardZero | Rounding::ToOdd => true,
            };
            return infinity - u64::from(stays_finite);
        }
        if inexact {
            let carries = || number.units(order - fraction_bits as i32, rounding).0 >> (fraction_bits + 1) != 0;
            let tiny = order < least && (self.rules.tiny_before_rounding || order + i32::from(carries()) < least);
            self.raised |= if tiny { Exceptions::INEXACT | Exceptions::UNDERFLOW } else { Exceptions::INEXACT };
        }
        bits as u64
    }
}
