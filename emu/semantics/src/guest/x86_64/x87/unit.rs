//! The x87's register stack, its rounding and its exceptions. See the Intel SDM, volume 1, chapter 8.

use trapbox_machine::X87;

use crate::{
    ir::Rounding,
    soft::{
        self, Class, Number,
        extended::{GREATEST_ORDER, LEAST_ORDER, PRECISION, is_denormal},
        sse::{self, DENORMAL, EXCEPTIONS, INDEFINITE, INEXACT, INVALID, OVERFLOW, UNDERFLOW, ZERO_DIVIDE},
    },
};

/// Bits of the status word.
pub const STACK_FAULT: u16 = 0x40;
/// ES and B.
pub const PENDING: u16 = 0x8080;
pub const C0: u16 = 1 << 8;
pub const C1: u16 = 1 << 9;
pub const C2: u16 = 1 << 10;
pub const C3: u16 = 1 << 14;
const TOP_SHIFT: u32 = 11;

/// By how much an unmasked overflow or underflow brings the exponent back.
const WRAP: i32 = 24576;

pub fn top(state: &X87) -> u8 {
    (state.status >> TOP_SHIFT & 7) as u8
}

/// Adds to TOP. The physical registers keep their values.
pub fn rotate(state: &mut X87, count: u8) {
    state.status = state.status & !(7 << TOP_SHIFT) | u16::from((top(state) + count) % 8) << TOP_SHIFT;
    state.stack.rotate_left(count.into());
}

/// Whether the next instruction that waits raises #MF.
pub fn is_pending(state: &X87) -> bool {
    state.status & !state.control & EXCEPTIONS != 0
}

/// Gives the reserved bits of the control word their values, and sums the exceptions up in the status word.
pub fn settle(state: &mut X87) {
    state.control = state.control & 0x1f3f | 0x40;
    state.status = state.status & !PENDING | if is_pending(state) { PENDING } else { 0 };
}

/// A copy of the unit that one instruction works on.
pub struct Unit {
    pub state: X87,
    /// Bits for the status word, which it gets even if the instruction is cancelled.
    raised: u16,
    /// The exceptions that keep the instruction from having a result if they are unmasked.
    pub cancelling: u16,
    /// C0, C2 and C3 of a comparison, which it sets even then.
    pub comparison: Option<u16>,
    /// An operand was missing or in no supported format, so the result is the indefinite NaN.
    is_indefinite: bool,
}

impl Unit {
    pub fn new(state: &X87) -> Self {
        let state = X87 { status: state.status & !C1, ..state.clone() };
        Self { state, raised: 0, cancelling: sse::PRE_COMPUTATION, comparison: None, is_indefinite: false }
    }

    pub fn raise(&mut self, bits: u16) {
        self.raised |= bits;
    }

    pub fn raise_if(&mut self, condition: bool, bits: u16) {
        self.raised |= if condition { bits } else { 0 };
    }

    pub fn ignore_denormals(&mut self) {
        self.raised &= !DENORMAL;
    }

    /// Replaces C0, C2 and C3.
    pub fn set_condition(&mut self, bits: u16) {
        self.state.status &= !(C0 | C2 | C3);
        self.raise(bits);
    }

    pub fn is_unmasked(&self, exceptions: u16) -> bool {
        exceptions & !self.state.control != 0
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_unmasked(self.flags() & self.cancelling)
    }

    /// An invalid operation and a division by zero come before a denormal operand.
    fn flags(&self) -> u16 {
        if self.raised & (INVALID | ZERO_DIVIDE) == 0 { self.raised } else { self.raised & !DENORMAL }
    }

    pub fn commit(self, state: &mut X87) {
        let flags = self.flags();
        if self.is_cancelled() {
            let unmasked = flags & self.cancelling & !state.control;
            state.status = state.status & !C1 | unmasked;
            if flags & STACK_FAULT != 0 {
                state.status |= flags & (STACK_FAULT | C1);
            }
        } else {
            *state = self.state;
            state.status |= flags;
        }
        if let Some(bits) = self.comparison {
            state.status = state.status & !(C0 | C2 | C3) | bits;
        }
        settle(state);
    }

    pub fn invalid(&mut self) -> Number {
        self.raise(INVALID);
        INDEFINITE
    }

    pub fn stack_fault(&mut self) -> Number {
        self.raise(STACK_FAULT);
        self.is_indefinite = true;
        self.invalid()
    }

    pub fn tag(&self, index: u8) -> u8 {
        1 << ((top(&self.state) + index) % 8)
    }

    pub fn is_empty(&self, index: u8) -> bool {
        self.state.in_use & self.tag(index) == 0
    }

    /// For a move, which doesn't look at the value.
    pub fn get_bits(&mut self, index: u8) -> u128 {
        if self.is_empty(index) { self.stack_fault().to_extended() } else { self.state.stack[usize::from(index)] }
    }

    pub fn get(&mut self, index: u8) -> Number {
        let bits = self.get_bits(index);
        let Some(number) = Number::from_extended(bits) else {
            self.is_indefinite = true;
            return self.invalid();
        };
        self.operand(number, is_denormal(bits))
    }

    /// Raises what an operand of any operation does.
    pub fn operand(&mut self, number: Number, is_denormal: bool) -> Number {
        self.raise_if(is_denormal, DENORMAL);
        self.raise_if(number.class == Class::SignalingNan, INVALID);
        number
    }

    /// The result, if an operand is a NaN. The larger significand wins, and then the positive sign.
    pub fn nan_among(&mut self, operands: [Number; 2]) -> Option<Number> {
        let nan = operands.into_iter().filter(|it| it.is_nan()).max_by_key(|nan| (nan.significand, !nan.negative))?;
        self.ignore_denormals();
        Some(if self.is_indefinite { INDEFINITE } else { nan })
    }

    pub fn rounding(&self) -> Rounding {
        sse::ROUNDINGS[usize::from(self.state.control >> 10 & 3)]
    }

    /// As the control word asks it of the basic operations.
    pub fn precision(&self) -> u32 {
        [24, PRECISION, 53, PRECISION][usize::from(self.state.control >> 8 & 3)]
    }

    /// Has the soft float work in this unit's rounding mode, and takes over its exceptions.
    pub fn compute<T>(&mut self, operation: impl FnOnce(&mut soft::Unit<'_>) -> T) -> T {
        let mut unit = sse::plain_unit(self.rounding());
        let result = operation(&mut unit);
        self.raise(sse::flags_of(unit.raised));
        result
    }

    /// Raises what comes of giving `rounded` for `exact`. C1 says that the magnitude has grown.
    pub fn note_rounding(&mut self, exact: Number, rounded: Number) {
        let has_grown = rounded.exceeds(exact);
        self.raised &= !C1;
        self.raise_if(has_grown, C1);
        self.raise_if(has_grown || exact.exceeds(rounded), INEXACT);
    }

    /// To a number that a register can hold, with so many bits.
    pub fn round(&mut self, exact: Number, precision: u32) -> Number {
        if exact.class != Class::Finite {
            return if exact.is_nan() { exact.quieted() } else { exact };
        }
        let (rounded, _) = exact.with_precision(precision, self.rounding());
        let (exception, wrap) = match rounded.order() {
            ..LEAST_ORDER => (UNDERFLOW, WRAP),
            LEAST_ORDER..=GREATEST_ORDER => (0, 0),
            _ => (OVERFLOW, -WRAP),
        };
        let is_unmasked = self.is_unmasked(exception);
        if exception == 0 || is_unmasked && (LEAST_ORDER..=GREATEST_ORDER).contains(&(rounded.order() + wrap)) {
            self.raise(exception);
            self.note_rounding(exact, rounded);
            return rounded.scaled(wrap);
        }
        let result = if exception == UNDERFLOW {
            let unit = LEAST_ORDER + 1 - precision as i32;
            Number::new(exact.negative, if is_unmasked { 0 } else { exact.units(unit, self.rounding()).0 }, unit)
        } else {
            // Infinity, in the modes that round a value just below it up.
            let just_below = Number::new(exact.negative, u128::MAX >> 2, GREATEST_ORDER - 125);
            let (largest, _) = just_below.with_precision(precision, self.rounding());
            if is_unmasked || largest.order() > GREATEST_ORDER { Number::infinity(exact.negative) } else { largest }
        };
        self.note_rounding(exact, result);
        self.raise_if(self.raised & INEXACT != 0, exception);
        result
    }

    /// Rounds to the whole precision.
    pub fn set(&mut self, index: u8, value: Number) {
        let rounded = self.round(value, PRECISION);
        self.set_bits(index, rounded.to_extended());
    }

    pub fn set_bits(&mut self, index: u8, bits: u128) {
        self.state.stack[usize::from(index)] = bits;
        self.state.in_use |= self.tag(index);
    }

    pub fn push_bits(&mut self, mut bits: u128) {
        rotate(&mut self.state, 7);
        if !self.is_empty(0) {
            // After an underflow, that is what is reported.
            self.raise_if(self.raised & STACK_FAULT == 0, C1);
            bits = self.stack_fault().to_extended();
        }
        self.set_bits(0, bits);
    }

    pub fn push(&mut self, value: Number) {
        let rounded = self.round(value, PRECISION);
        self.push_bits(rounded.to_extended());
    }

    pub fn pop(&mut self) {
        self.state.in_use &= !self.tag(0);
        rotate(&mut self.state, 1);
    }
}
