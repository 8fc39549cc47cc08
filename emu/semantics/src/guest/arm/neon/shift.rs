//! NEON's shifts.

use super::{super::lanes::T, integer::Narrowing, shape::Neon};
use crate::ir::{LaneOp, Source};

impl Neon<'_> {
    /// The first operand has the amounts.
    pub fn shift_by_register(&mut self, rounding: bool, saturating: bool) -> Option<()> {
        self.finish(LaneOp::ShiftBy { signed: self.signed, rounding, saturating }, self.m, self.n)
    }

    /// Rounding adds the last bit that is shifted out. The result is in the first temporary, and it uses the second.
    fn shifted_right(&mut self, amount: u8, rounding: bool) -> Source {
        if !rounding {
            return self.shift_right(T[0], self.m, amount);
        }
        let nearly = self.shift_right(T[0], self.m, amount - 1);
        let halved = self.shift_right(T[1], nearly, 1);
        self.emit(LaneOp::Sub, T[0], nearly, halved)
    }

    /// A shift to the right is encoded as the size of the lanes less its amount.
    pub fn right_amount(&self) -> u8 {
        self.size.bits() - self.amount
    }

    pub fn vshr(&mut self, rounding: bool, accumulation: Option<LaneOp>) -> Option<()> {
        let shifted = self.shifted_right(self.right_amount(), rounding);
        self.accumulate(accumulation, shifted)
    }

    pub fn vshrn(&mut self, rounding: bool, narrowing: Narrowing) -> Option<()> {
        let shifted = self.shifted_right(self.size.bits() / 2 - self.amount, rounding);
        self.set_narrowed(shifted, narrowing)
    }

    pub fn vshl(&mut self) -> Option<()> {
        if self.amount == 0 { self.set(self.m) } else { self.of_one(LaneOp::ShiftLeft(self.amount)) }
    }

    /// The `vshll` that moves each lane to the top half of a wide one.
    pub fn vshll_by_size(&mut self) -> Option<()> {
        self.of_one(LaneOp::ShiftLeft(self.size.bits() / 2))
    }

    pub fn vsri(&mut self) -> Option<()> {
        let amount = self.right_amount();
        self.insert(LaneOp::ShiftRight(amount), self.size.mask().unbounded_shr(amount.into()))
    }

    pub fn vsli(&mut self) -> Option<()> {
        self.insert(LaneOp::ShiftLeft(self.amount), self.size.mask() << self.amount)
    }

    fn insert(&mut self, shift: LaneOp, replaced: u64) -> Option<()> {
        let (shifted, old) = (self.unary(shift, T[0], self.m), self.old());
        let kept = self.emit(LaneOp::And, T[1], old, self.splat(!replaced));
        self.finish(LaneOp::Or, kept, shifted)
    }

    pub fn vqshl(&mut self) -> Option<()> {
        self.n = self.splat(self.amount.into());
        self.shift_by_register(false, true)
    }

    pub fn vqshlu(&mut self) -> Option<()> {
        let positive = self.emit(LaneOp::Max { signed: true }, T[0], self.m, Source::ZERO);
        self.m = self.emit(LaneOp::Saturated, T[0], positive, self.m);
        self.signed = false;
        self.vqshl()
    }
}
