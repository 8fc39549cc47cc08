//! The definitions of the integer operations and of the flags.

use crate::{
    State,
    ir::{BinaryOp, FlagOp, Flags, Operand, Reg, Shift, Size, Test, UnaryOp, Width},
};

/// As a register holds a result of this width.
pub fn fit(width: Width, value: u64) -> u64 {
    width.fit(value as i64) as u64
}

pub fn extend(size: Size, signed: bool, value: u64) -> u64 {
    if signed { size.sign_extend(value) as u64 } else { value & size.mask() }
}

impl State {
    /// For an operation of 32 or 64 bits. What lies beyond them is unspecified.
    #[inline]
    pub(super) fn operand(&self, size: Size, operand: Operand) -> u64 {
        match operand {
            Operand::Imm(value) => value as u64,
            Operand::Reg(reg) => self[reg],
            Operand::Shifted(reg, kind, amount) => shift(kind, size, self[reg], amount.into()),
            Operand::Extended { reg, size, signed, shift } => extend(size, signed, self[reg]) << shift,
        }
    }

    pub fn flags(&self) -> Flags {
        Flags::from_bits_truncate(self[Reg::FLAGS] as u8)
    }

    /// Sets those in `which` to their values in `flags`.
    pub fn set_flags(&mut self, which: Flags, flags: Flags) {
        self[Reg::FLAGS] = ((self.flags() - which) | (flags & which)).bits().into();
    }

    pub(super) fn holds(&self, test: Test) -> bool {
        match test {
            Test::Flags(condition) => condition.holds(self.flags()),
            Test::Compare { condition, width, left, right } => {
                let size = width.size();
                condition.holds(FlagOp::Sub.compute(size, self[left], self.operand(size, right), false).1)
            }
            Test::Bits { reg, mask, any } => (self[reg] & mask != 0) == any,
        }
    }
}

fn shift(kind: Shift, size: Size, value: u64, amount: u64) -> u64 {
    let bits = u32::from(size.bits());
    let amount = amount as u32 % bits;
    let value = value & size.mask();
    match kind {
        Shift::Left => value << amount,
        Shift::Right => value >> amount,
        Shift::Arithmetic => (size.sign_extend(value) >> amount) as u64,
        Shift::RotateRight => value >> amount | value.unbounded_shl(bits - amount),
        Shift::RotateLeft => value << amount | value.unbounded_shr(bits - amount),
    }
}

pub fn binary(op: BinaryOp, size: Size, left: u64, right: u64) -> u64 {
    let wide =
        |signed: bool, value| if signed { i128::from(size.sign_extend(value)) } else { (value & size.mask()).into() };
    match op {
        BinaryOp::Add => left.wrapping_add(right),
        BinaryOp::Sub => left.wrapping_sub(right),
        BinaryOp::And => left & right,
        BinaryOp::Or => left | right,
        BinaryOp::Xor => left ^ right,
        BinaryOp::AndNot => left & !right,
        BinaryOp::OrNot => left | !right,
        BinaryOp::XorNot => left ^ !right,
        BinaryOp::Shift(kind) => shift(kind, size, left, right),
        BinaryOp::Mul => left.wrapping_mul(right),
        BinaryOp::MulHigh { signed } => (wide(signed, left).wrapping_mul(wide(signed, right)) >> 64) as u64,
        BinaryOp::Div { signed, by_zero } => {
            wide(signed, left).checked_div(wide(signed, right)).unwrap_or(by_zero.into()) as u64
        }
        BinaryOp::Rem { signed } => {
            wide(signed, left).checked_rem(wide(signed, right)).map_or(left, |rest| rest as u64)
        }
    }
}

pub fn unary(op: UnaryOp, size: Size, value: u64) -> u64 {
    let spare = 64 - u32::from(size.bits());
    let value = value & size.mask();
    match op {
        UnaryOp::LeadingZeros => (value.leading_zeros() - spare).into(),
        UnaryOp::TrailingZeros => value.trailing_zeros().min(size.bits().into()).into(),
        UnaryOp::CountOnes => value.count_ones().into(),
        UnaryOp::SwapBytes => value.swap_bytes() >> spare,
        UnaryOp::ReverseBits => value.reverse_bits() >> spare,
    }
}

pub fn field(value: u64, from: u8, length: u8, to: u8, signed: bool) -> u64 {
    let at_top = value << (64 - from - length);
    let extended = if signed { (at_top as i64 >> (64 - length)) as u64 } else { at_top >> (64 - length) };
    extended << to
}

/// The flags of an operation that has `carried` as x86 means it.
fn x86_flags(size: Size, result: u64, carried: bool, overflowed: bool) -> Flags {
    let mut flags = FlagOp::And.compute(size, result, result, false).1;
    flags.set(Flags::C, !carried);
    flags.set(Flags::V, overflowed);
    flags
}

pub fn flagged_shift(kind: Shift, size: Size, value: u64, amount: u8) -> (u64, Flags) {
    let value = extend(size, kind == Shift::Arithmetic, value);
    let by = |amount: u8| shift(kind, size.max(Size::B32), value, amount.into()) & size.mask();
    let before_last_step = by(amount - 1);
    let result = by(amount);
    let is_negative = |value| size.sign_extend(value) < 0;
    let carried = match kind {
        Shift::Left | Shift::RotateLeft => is_negative(before_last_step),
        _ => before_last_step & 1 != 0,
    };
    (result, x86_flags(size, result, carried, is_negative(before_last_step ^ result)))
}

pub fn flagged_mul(size: Size, left: u64, right: u64) -> (u64, Flags) {
    let product = i128::from(size.sign_extend(left)) * i128::from(size.sign_extend(right));
    let result = product as u64 & size.mask();
    let overflowed = product != size.sign_extend(result).into();
    (result, x86_flags(size, result, overflowed, overflowed))
}

impl FlagOp {
    /// The result and all the flags, with C as Arm has it. See `AddWithCarry` in the Arm ARM's shared pseudocode.
    pub fn compute(self, size: Size, left: u64, right: u64, carry: bool) -> (u64, Flags) {
        let mask = size.mask();
        let sign = 1 << (size.bits() - 1);
        let sum = |addend: u64, carry: bool| {
            let whole = u128::from(left & mask) + u128::from(addend & mask) + u128::from(carry);
            let result = whole as u64 & mask;
            let mut flags = Flags::empty();
            flags.set(Flags::C, whole > mask.into());
            flags.set(Flags::V, (left ^ result) & (addend ^ result) & sign != 0);
            flags.set(Flags::A, (left ^ right ^ result) & 0x10 != 0);
            (result, flags)
        };
        let (result, mut flags) = match self {
            FlagOp::Add => sum(right, false),
            FlagOp::AddWithCarry => sum(right, carry),
            FlagOp::Sub => sum(!right, true),
            FlagOp::SubWithCarry => sum(!right, carry),
            FlagOp::And => (left & right & mask, Flags::empty()),
            FlagOp::AndNot => (left & !right & mask, Flags::empty()),
        };
        flags.set(Flags::N, result & sign != 0);
        flags.set(Flags::Z, result == 0);
        flags.set(Flags::P, (result as u8).count_ones().is_multiple_of(2));
        (result, flags)
    }
}
