//! NEON's integer arithmetic.

use super::{super::lanes::T, shape::Neon};
use crate::ir::{LaneOp, Size, Source};

/// What a narrowed lane is clamped to. Whether it is signed before that is up to the instruction's field `u`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Narrowing {
    Truncating,
    Saturating,
    ToUnsigned,
}

/// Which register chooses the bits.
#[derive(Clone, Copy)]
pub enum Selection {
    ByDestination,
    IfTrue,
    IfFalse,
}

impl Neon<'_> {
    pub fn binary(&mut self, op: LaneOp) -> Option<()> {
        self.finish(op, self.n, self.m)
    }

    pub fn of_one(&mut self, op: LaneOp) -> Option<()> {
        self.finish(op, self.m, Source::ZERO)
    }

    /// For operations that depend on the sign.
    pub fn by_sign(&mut self, op: fn(bool) -> LaneOp) -> Option<()> {
        self.binary(op(self.signed))
    }

    pub fn inverse(&mut self, value: Source) -> Option<()> {
        self.finish(LaneOp::Xor, value, Source::ONES)
    }

    pub fn vmvn(&mut self) -> Option<()> {
        self.inverse(self.m)
    }

    pub fn vorr(&mut self) -> Option<()> {
        if self.n == self.m { self.set(self.m) } else { self.binary(LaneOp::Or) }
    }

    pub fn vorn(&mut self) -> Option<()> {
        let opposite = self.emit(LaneOp::AndNot, T[0], self.m, self.n);
        self.inverse(opposite)
    }

    pub fn select(&mut self, selection: Selection) -> Option<()> {
        let (old, n, m) = (self.old(), self.n, self.m);
        match selection {
            Selection::ByDestination => self.blend(old, n, m),
            Selection::IfTrue => self.blend(m, n, old),
            Selection::IfFalse => self.blend(m, old, n),
        }
    }

    pub fn vcge(&mut self) -> Option<()> {
        let less = self.emit(LaneOp::Greater { signed: self.signed }, T[0], self.m, self.n);
        self.inverse(less)
    }

    pub fn vtst(&mut self) -> Option<()> {
        let common = self.emit(LaneOp::And, T[0], self.n, self.m);
        let none = self.emit(LaneOp::Equal, T[0], common, Source::ZERO);
        self.inverse(none)
    }

    /// Half of the bits that differ. With those that would carry, that gives half a sum or a difference.
    fn half_of_differing(&mut self) -> Source {
        let differing = self.emit(LaneOp::Xor, T[0], self.n, self.m);
        self.shift_right(T[0], differing, 1)
    }

    pub fn vhadd(&mut self) -> Option<()> {
        let (half, carries) = (self.half_of_differing(), self.emit(LaneOp::And, T[1], self.n, self.m));
        self.finish(LaneOp::Add, carries, half)
    }

    pub fn vrhadd(&mut self) -> Option<()> {
        let (half, either) = (self.half_of_differing(), self.emit(LaneOp::Or, T[1], self.n, self.m));
        self.finish(LaneOp::Sub, either, half)
    }

    pub fn vhsub(&mut self) -> Option<()> {
        let (half, borrows) = (self.half_of_differing(), self.emit(LaneOp::AndNot, T[1], self.m, self.n));
        self.finish(LaneOp::Sub, half, borrows)
    }

    /// `op` is `Add` or `Sub`. The result is in the first temporary, and it uses the second.
    fn saturated(&mut self, op: LaneOp, left: Source, right: Source) -> Source {
        let signed = self.signed;
        let clamping =
            if op == LaneOp::Sub { LaneOp::SaturatingSub { signed } } else { LaneOp::SaturatingAdd { signed } };
        let clamped = self.emit(clamping, T[1], left, right);
        let wrapped = self.emit(op, T[0], left, right);
        self.emit(LaneOp::Saturated, T[0], clamped, wrapped)
    }

    pub fn saturating(&mut self, op: LaneOp) -> Option<()> {
        let result = self.saturated(op, self.n, self.m);
        self.set(result)
    }

    pub fn vqabs(&mut self) -> Option<()> {
        let negated = self.saturated(LaneOp::Sub, Source::ZERO, self.m);
        self.finish(LaneOp::Max { signed: true }, self.m, negated)
    }

    pub fn absolute_difference(&mut self, accumulation: Option<LaneOp>) -> Option<()> {
        let larger = self.emit(LaneOp::Max { signed: self.signed }, T[0], self.n, self.m);
        let smaller = self.emit(LaneOp::Min { signed: self.signed }, T[1], self.n, self.m);
        let difference = self.emit(LaneOp::Sub, T[0], larger, smaller);
        self.accumulate(accumulation, difference)
    }

    /// Lanes of 64 bits are those that were widened.
    fn product(&mut self) -> Source {
        if self.size != Size::B64 {
            return self.emit(LaneOp::Mul, T[0], self.n, self.m);
        }
        self.b.vector(LaneOp::MulWide { signed: self.signed }, Size::B32, 16, T[0], self.n, self.m);
        T[0].into()
    }

    pub fn multiply(&mut self, accumulation: Option<LaneOp>) -> Option<()> {
        let product = self.product();
        self.accumulate(accumulation, product)
    }

    /// Twice the product of widened lanes. Each step saturates.
    pub fn doubling_multiply(&mut self, accumulation: Option<LaneOp>) -> Option<()> {
        let product = self.product();
        let mut result = self.saturated(LaneOp::Add, product, product);
        if let Some(op) = accumulation {
            let old = self.old();
            result = self.saturated(op, old, result);
        }
        self.set(result)
    }

    /// `vqrdmlah` and `vqrdmlsh`.
    pub fn doubling_multiply_accumulate(&mut self, subtract: bool) -> Option<()> {
        let old = self.old();
        self.unary(LaneOp::Copy, T[0], old);
        self.binary(LaneOp::DoublingMulAccumulate { subtract })
    }

    pub fn vcls(&mut self) -> Option<()> {
        let halved = self.shift_right(T[0], self.m, 1);
        let changes = self.emit(LaneOp::Xor, T[0], self.m, halved);
        let count = self.unary(LaneOp::LeadingZeros, T[0], changes);
        self.finish(LaneOp::Sub, count, self.splat(1))
    }

    /// `vpaddl` and `vpadal`.
    pub fn add_neighbours(&mut self, accumulation: Option<LaneOp>) -> Option<()> {
        let bits = self.size.bits();
        self.size = self.size.doubled();
        let raised = self.unary(LaneOp::ShiftLeft(bits), T[0], self.m);
        let (even, odd) = (self.shift_right(T[0], raised, bits), self.shift_right(T[1], self.m, bits));
        let sums = self.emit(LaneOp::Add, T[0], even, odd);
        self.accumulate(accumulation, sums)
    }

    /// `vsdot` and `vudot`: each word gets the four products of its bytes.
    pub fn dot_product(&mut self) -> Option<()> {
        let mut sum = self.old();
        for byte in 0..4 {
            let [left, right] = [(T[0], self.n), (T[1], self.m)].map(|(dst, operand)| {
                let raised = self.unary(LaneOp::ShiftLeft(8 * byte), dst, operand);
                self.shift_right(dst, raised, 24)
            });
            let product = self.emit(LaneOp::Mul, T[0], left, right);
            sum = self.emit(LaneOp::Add, T[2], sum, product);
        }
        self.set(sum)
    }

    /// `vaddhn` and `vsubhn`, which field `u` makes round.
    pub fn high_halves(&mut self, op: LaneOp) -> Option<()> {
        let (bits, rounds) = (self.size.bits() / 2, !self.signed);
        let mut wide = self.emit(op, T[0], self.n, self.m);
        if rounds {
            wide = self.emit(LaneOp::Add, T[0], wide, self.splat(1 << (bits - 1)));
        }
        let high = self.unary(LaneOp::ShiftRight(bits), T[0], wide);
        self.set_narrowed(high, Narrowing::Truncating)
    }

    pub fn move_narrow(&mut self, narrowing: Narrowing) -> Option<()> {
        self.set_narrowed(self.m, narrowing)
    }

    /// Uses the second temporary.
    pub fn set_narrowed(&mut self, mut wide: Source, narrowing: Narrowing) -> Option<()> {
        let narrow = Size::from_log2(self.size as u32 - 1);
        if narrowing != Narrowing::Truncating {
            let stays_signed = self.signed && narrowing == Narrowing::Saturating;
            let largest = narrow.mask() >> u8::from(stays_signed);
            let mut clamped = self.emit(LaneOp::Min { signed: self.signed }, T[1], wide, self.splat(largest));
            if self.signed {
                let least = self.splat(if stays_signed { !largest } else { 0 });
                clamped = self.emit(LaneOp::Max { signed: true }, T[1], clamped, least);
            }
            wide = self.emit(LaneOp::Saturated, T[1], clamped, wide);
        }
        self.b.shuffle(narrow, T[0], [wide; 2], |lane| Some(2 * lane));
        self.d.write(self.b, T[0]);
        Some(())
    }
}
