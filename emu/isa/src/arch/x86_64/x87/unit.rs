//! The x87's register stack, its 80-bit format and its exception flags.

use trapbox_machine::X87;

use super::wide::{Wide, shift_right_sticky};

pub const INVALID: u16 = 1;
const DENORMAL: u16 = 2;
pub const ZERO_DIVIDE: u16 = 4;
const OVERFLOW: u16 = 8;
const UNDERFLOW: u16 = 0x10;
pub const INEXACT: u16 = 0x20;
pub const EXCEPTIONS: u16 = 0x3f;
const STACK_FAULT: u16 = 0x40;
const PENDING: u16 = 0x8080;
pub const C0: u16 = 1 << 8;
pub const C1: u16 = 1 << 9;
pub const C2: u16 = 1 << 10;
pub const C3: u16 = 1 << 14;
const TOP_SHIFT: u32 = 11;

const BIAS: i32 = 0x3fff;
const INTEGER_BIT: u64 = 1 << 63;
const QUIET: u128 = 1 << 62;
const INDEFINITE: u128 = 0xffff_c000_0000_0000_0000;

#[derive(Clone, Copy)]
pub enum Value {
    Finite(Wide),
    Infinite { negative: bool },
    Nan(u128),
}

impl Value {
    pub fn zero(negative: bool) -> Self {
        Self::Finite(Wide::integer(0).with_sign(negative))
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Finite(value) if value.is_zero())
    }

    pub fn is_negative(self) -> bool {
        matches!(self, Self::Finite(Wide { negative: true, .. }) | Self::Infinite { negative: true })
    }
}

/// A copy of the unit that one instruction works on.
pub struct Unit {
    pub state: X87,
    raised: u16,
}

impl Unit {
    pub fn new(state: &X87) -> Self {
        Self { state: X87 { status: state.status & !C1, ..state.clone() }, raised: 0 }
    }

    pub fn raise(&mut self, flags: u16) {
        self.raised |= flags;
    }

    /// Whether an unmasked exception keeps the instruction from having a result.
    pub fn is_cancelled(&self) -> bool {
        self.exceptions() & !self.state.control & (INVALID | DENORMAL | ZERO_DIVIDE) != 0
    }

    fn exceptions(&self) -> u16 {
        if self.raised & (INVALID | ZERO_DIVIDE) == 0 { self.raised } else { self.raised & !DENORMAL }
    }

    pub fn commit(self, state: &mut X87) {
        let exceptions = self.exceptions();
        if !self.is_cancelled() {
            *state = self.state;
        }
        state.status |= exceptions | if exceptions & !state.control & EXCEPTIONS == 0 { 0 } else { PENDING };
    }

    pub fn invalid(&mut self) -> Value {
        self.raise(INVALID);
        Value::Nan(INDEFINITE)
    }

    fn tag(&self, index: u16) -> u8 {
        1 << (((self.state.status >> TOP_SHIFT) + index) & 7)
    }

    pub fn is_empty(&self, index: u16) -> bool {
        self.state.in_use & self.tag(index) == 0
    }

    pub fn stack_fault(&mut self) -> Value {
        self.raise(STACK_FAULT);
        self.invalid()
    }

    /// For a move, which doesn't look at the value.
    pub fn get_bits(&mut self, index: u16) -> u128 {
        if self.is_empty(index) {
            self.stack_fault();
            return INDEFINITE;
        }
        self.state.stack[usize::from(index)]
    }

    pub fn get(&mut self, index: u16) -> Value {
        let bits = self.get_bits(index);
        let (negative, exponent, mantissa) = (bits >> 79 != 0, (bits >> 64) as i32 & 0x7fff, bits as u64);
        match exponent {
            1.. if mantissa & INTEGER_BIT == 0 => self.invalid(),
            0x7fff if mantissa == INTEGER_BIT => Value::Infinite { negative },
            0x7fff => {
                self.raise(if bits & QUIET == 0 { INVALID } else { 0 });
                Value::Nan(bits)
            }
            _ => {
                self.raise(if exponent == 0 && mantissa != 0 { DENORMAL } else { 0 });
                Value::Finite(Wide::normalized(negative, exponent.max(1) - BIAS, u128::from(mantissa) << 64))
            }
        }
    }

    /// `st0` and `st1`, or the NaN that is the result.
    pub fn get_two(&mut self) -> Result<(Value, Value), Value> {
        let nan = match (self.get(0), self.get(1)) {
            // The larger mantissa wins, and then the positive sign.
            (Value::Nan(first), Value::Nan(second)) => {
                std::cmp::max_by_key(first, second, |&bits| (bits as u64, !bits))
            }
            (Value::Nan(bits), _) | (_, Value::Nan(bits)) => bits,
            numbers => return Ok(numbers),
        };
        self.raised &= !DENORMAL;
        Err(Value::Nan(if self.raised & STACK_FAULT == 0 { nan } else { INDEFINITE }))
    }

    pub fn set(&mut self, index: u16, value: Value) {
        let bits = match value {
            Value::Finite(value) => self.pack(value),
            Value::Infinite { negative } => pack_fields(negative, 0x7fff, INTEGER_BIT),
            Value::Nan(bits) => bits | QUIET,
        };
        self.set_bits(index, bits);
    }

    pub fn set_bits(&mut self, index: u16, bits: u128) {
        self.state.stack[usize::from(index)] = bits;
        self.state.in_use |= self.tag(index);
    }

    fn rotate(&mut self, count: u16) {
        let top = ((self.state.status >> TOP_SHIFT) + count) & 7;
        self.state.status = self.state.status & !(7 << TOP_SHIFT) | top << TOP_SHIFT;
        self.state.stack.rotate_left(count.into());
    }

    pub fn push(&mut self, mut value: Value) {
        self.rotate(7);
        if !self.is_empty(0) {
            self.raise(C1);
            value = self.stack_fault();
        }
        self.set(0, value);
    }

    /// Rounds a constant, which raises no exception.
    pub fn push_constant(&mut self, value: Wide) {
        let (mantissa, _) = self.round(value, 64, false);
        self.state.status &= !C1;
        self.push(Value::Finite(Wide { mantissa: mantissa << 64, ..value }));
    }

    pub fn pop(&mut self) {
        self.state.in_use &= !self.tag(0);
        self.rotate(1);
    }

    /// The mantissa without its lowest `count` bits, at least two, and whether that is inexact. Sets C1 if it rounds up.
    fn round(&mut self, value: Wide, count: u32, truncates: bool) -> (u128, bool) {
        let guarded = shift_right_sticky(value.mantissa, count - 2);
        let (kept, rest) = (guarded >> 2, guarded & 3);
        let is_up = match self.state.control >> 10 & 3 {
            _ if truncates || rest == 0 => false,
            0 => rest + (kept & 1) > 2,
            1 => value.negative,
            2 => !value.negative,
            _ => false,
        };
        self.state.status = self.state.status & !C1 | if is_up { C1 } else { 0 };
        (kept + u128::from(is_up), rest != 0)
    }

    /// The magnitude as an integer, if it is at most `limit`. Else the operation is invalid.
    pub fn integer(&mut self, value: Value, truncates: bool, limit: u64) -> Option<u64> {
        self.raised &= !DENORMAL;
        if let Value::Finite(value) = value
            && value.magnitude().0 < 64
            && let (magnitude, is_inexact) = self.round(value, (127 - value.exponent).max(2) as u32, truncates)
            && magnitude <= limit.into()
        {
            self.raise(if is_inexact { INEXACT } else { 0 });
            return Some(magnitude as u64);
        }
        self.state.status &= !C1;
        self.raise(INVALID);
        None
    }

    fn pack(&mut self, value: Wide) -> u128 {
        if value.is_zero() {
            return pack_fields(value.negative, 0, 0);
        }
        let biased = value.exponent + BIAS;
        let is_tiny = biased + (self.round(value, 64, false).0 >> 64) as i32 <= 0;
        let (mantissa, is_inexact) = self.round(value, 64 + (1 - biased).max(0) as u32, false);
        let is_inexact = is_inexact || self.raised & INEXACT != 0;
        self.raise(if is_inexact { INEXACT | if is_tiny { UNDERFLOW } else { 0 } } else { 0 });
        let carry = (mantissa >> 64) as i32;
        let (exponent, mantissa) = (biased.max(1) + carry, (mantissa >> carry) as u64);
        if exponent < 0x7fff {
            return pack_fields(value.negative, if mantissa & INTEGER_BIT == 0 { 0 } else { exponent }, mantissa);
        }
        self.raise(OVERFLOW | INEXACT);
        // Infinity, in the modes that round a value just below it up.
        match self.round(Wide { mantissa: u128::MAX, ..value }, 64, false).0.try_into() {
            Ok(largest) => pack_fields(value.negative, 0x7ffe, largest),
            Err(_) => pack_fields(value.negative, 0x7fff, INTEGER_BIT),
        }
    }
}

fn pack_fields(negative: bool, exponent: i32, mantissa: u64) -> u128 {
    u128::from(negative) << 79 | (exponent as u128) << 64 | u128::from(mantissa)
}
