//! Zfhmin and Zfa. Every value of the three formats is exactly an `f64`, and rounding is done in integers.

use crate::{Trap, bits::Bits, execute::Step};

#[derive(Clone, Copy)]
pub enum Operation {
    LoadHalf,
    StoreHalf,
    MoveFromHalf,
    MoveToHalf,
    Convert,
    LoadConstant,
    Extreme,
    Round,
    QuietCompare,
    ConvertModular,
}

const INEXACT: u32 = 1;
const UNDERFLOW: u32 = 2;
const OVERFLOW: u32 = 4;
const INVALID: u32 = 16;

/// The constants of `fli`. The second is the format's least normal number.
#[rustfmt::skip]
pub const CONSTANTS: [f64; 32] = [
    -1.0, f64::MIN_POSITIVE, 1.0 / 65536.0, 1.0 / 32768.0, 1.0 / 256.0, 1.0 / 128.0, 0.0625, 0.125,
    0.25, 0.3125, 0.375, 0.4375, 0.5, 0.625, 0.75, 0.875,
    1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0,
    8.0, 16.0, 128.0, 256.0, 32768.0, 65536.0, f64::INFINITY, f64::NAN,
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rounding {
    NearestEven,
    TowardZero,
    Down,
    Up,
    NearestAway,
}

impl Rounding {
    /// A reserved mode in `frm` makes the instruction illegal.
    fn of(word: u32, fcsr: u32) -> Result<Self, Trap> {
        let mode = if word.bits(14, 12) == 7 { fcsr.bits(7, 5) } else { word.bits(14, 12) };
        let modes = [Self::NearestEven, Self::TowardZero, Self::Down, Self::Up, Self::NearestAway];
        modes.get(mode as usize).copied().ok_or(Trap::Undefined)
    }

    /// Drops `count` low bits of a magnitude below 2^53. Also says whether any of them was set.
    fn shift(self, magnitude: u64, count: u32, negative: bool) -> (u64, bool) {
        let count = count.min(60);
        let (kept, twice_dropped, unit) = (magnitude >> count, 2 * (magnitude % (1 << count)), 1 << count);
        let away = match self {
            Self::NearestEven => twice_dropped + kept % 2 > unit,
            Self::NearestAway => twice_dropped >= unit,
            Self::TowardZero => false,
            Self::Down | Self::Up => twice_dropped != 0 && negative == (self == Self::Down),
        };
        (kept + u64::from(away), twice_dropped != 0)
    }

    fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::NearestEven => value.round_ties_even(),
            Self::TowardZero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
            Self::NearestAway => value.round(),
        }
    }
}

/// The numbers of bits in the exponent and in the fraction.
#[derive(Clone, Copy)]
struct Format(u32, u32);

const SINGLE: Format = Format(8, 23);
const DOUBLE: Format = Format(11, 52);
const HALF: Format = Format(5, 10);

impl Format {
    fn from_field(field: u32) -> Self {
        [SINGLE, DOUBLE, HALF].get(field as usize).copied().unwrap_or(DOUBLE)
    }

    fn sign(self) -> u64 {
        1 << (self.0 + self.1)
    }

    fn infinity(self) -> u64 {
        self.sign() - (1 << self.1)
    }

    fn quiet_bit(self) -> u64 {
        1 << (self.1 - 1)
    }

    /// The bits of a register above the value, which are all set in a valid one.
    fn boxing(self) -> u64 {
        (self.sign() << 1).wrapping_neg()
    }

    /// The exponent of the last bit of a subnormal number.
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.0 - 1)) - self.1 as i32
    }

    /// A finite value without its sign, as an integer times a power of two.
    fn split(self, bits: u64) -> (u64, i32) {
        let magnitude = bits & (self.sign() - 1);
        let steps = (magnitude >> self.1).saturating_sub(1);
        (magnitude - (steps << self.1), self.least_exponent() + steps as i32)
    }

    fn read(self, register: u64, flags: &mut u32) -> f64 {
        let magnitude = register & (self.sign() - 1);
        let value = if register & self.boxing() != self.boxing() {
            f64::NAN
        } else if magnitude > self.infinity() {
            *flags |= INVALID * u32::from(magnitude & self.quiet_bit() == 0);
            f64::NAN
        } else if magnitude == self.infinity() {
            f64::INFINITY
        } else if self.boxing() == 0 {
            f64::from_bits(magnitude)
        } else {
            let (integer, exponent) = self.split(magnitude);
            integer as f64 * f64::from_bits(((exponent + 1023) as u64) << 52)
        };
        if register & self.sign() == 0 { value } else { -value }
    }

    fn write(self, value: f64, rounding: Rounding, flags: &mut u32) -> u64 {
        let sign = self.sign() * u64::from(value.is_sign_negative());
        self.boxing()
            | match value.abs() {
                _ if value.is_nan() => self.infinity() | self.quiet_bit(),
                0.0 => sign,
                f64::INFINITY => sign | self.infinity(),
                _ => sign | self.round(value, rounding, flags),
            }
    }

    /// The magnitude of a finite value that is not zero. Tininess is detected after rounding.
    fn round(self, value: f64, rounding: Rounding, flags: &mut u32) -> u64 {
        let ((integer, exponent), negative) = (DOUBLE.split(value.to_bits()), value < 0.0);
        let excess = integer.ilog2().saturating_sub(self.1);
        let last_bit = (exponent + excess as i32).max(self.least_exponent());
        let (kept, inexact) = rounding.shift(integer, (last_bit - exponent) as u32, negative);
        let magnitude = (((last_bit - self.least_exponent()) as u64) << self.1) + kept;
        if magnitude >= self.infinity() {
            *flags |= OVERFLOW | INEXACT;
            let goes_away = rounding.shift(3, 2, negative).0;
            return self.infinity() - 1 + goes_away;
        }
        if inexact {
            let top_bit = rounding.shift(integer, excess, negative).0.ilog2() as i32 + exponent + excess as i32;
            *flags |= INEXACT | (UNDERFLOW * u32::from(top_bit < self.least_exponent() + self.1 as i32));
        }
        magnitude
    }
}

/// Returns the result where it is for an integer register.
pub fn execute(step: &mut Step, operation: Operation, word: u32, address: u64) -> Result<Option<u64>, Trap> {
    let [first, second] = [15, 20].map(|field| step.registers.vector[word.register(field)] as u64);
    let (format, fcsr) = (Format::from_field(word.bits(26, 25)), step.registers.fp_control);
    let flags = &mut step.registers.fp_control;
    let exactly = |value| format.write(value, Rounding::NearestEven, &mut 0);
    let result = match operation {
        Operation::LoadHalf => HALF.boxing() | step.load(address, 2)? as u64,
        Operation::StoreHalf => return step.store(address, 2, second.into()).map(|()| None),
        Operation::MoveFromHalf => return Ok(Some(first as i16 as u64)),
        Operation::MoveToHalf => HALF.boxing() | step.registers.gpr[word.register(15)],
        Operation::Convert => {
            let rounding = Rounding::of(word, fcsr)?;
            format.write(Format::from_field(word.bits(21, 20)).read(first, flags), rounding, flags)
        }
        Operation::LoadConstant if word.register(15) == 1 => format.boxing() | 1 << format.1,
        Operation::LoadConstant => exactly(CONSTANTS[word.register(15)]),
        Operation::Extreme => {
            let (a, b) = (format.read(first, flags), format.read(second, flags));
            let wanted = if a.total_cmp(&b).is_gt() == word.bit(12) { a } else { b };
            exactly(if a.is_nan() || b.is_nan() { f64::NAN } else { wanted })
        }
        Operation::Round => {
            let (rounding, value) = (Rounding::of(word, fcsr)?, format.read(first, flags));
            let integer = rounding.to_integer(value);
            *flags |= INEXACT * u32::from(word.bit(20) && integer != value && !value.is_nan());
            exactly(integer)
        }
        Operation::QuietCompare => {
            let (a, b) = (format.read(first, flags), format.read(second, flags));
            return Ok(Some(u64::from(if word.bit(12) { a < b } else { a <= b })));
        }
        Operation::ConvertModular => return Ok(Some(low_word(f64::from_bits(first), flags) as u64)),
    };
    step.registers.vector[word.register(7)] = result.into();
    Ok(None)
}

/// The low 32 bits of the integer part, as JavaScript takes them.
fn low_word(value: f64, flags: &mut u32) -> i32 {
    let integer = value.trunc();
    if !(f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&integer) {
        *flags |= INVALID;
    } else if integer != value {
        *flags |= INEXACT;
    }
    (integer % 4_294_967_296.0) as i64 as i32
}
