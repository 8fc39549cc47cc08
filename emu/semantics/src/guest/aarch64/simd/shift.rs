//! Shifts by an immediate.

use trapbox_machine::Bits;

use super::{
    IMMH_BHS, IMMH_BHSD, IMMH_D,
    Narrowing::{self, Saturate, SaturateUnsigned, Truncate},
    Simd, T, simd_rows,
};
use crate::{
    guest::aarch64::table::Row,
    ir::{LaneOp, Source, Vreg},
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD shift by immediate
    "sshr ushr" "0 Q U 011110 immh immb 00000 1 Rn Rd" IMMH_BHSD => shift_right_by_immediate(Truncated);
    "ssra usra" "0 Q U 011110 immh immb 00010 1 Rn Rd" IMMH_BHSD => accumulate_shifted(Truncated);
    "srshr urshr" "0 Q U 011110 immh immb 00100 1 Rn Rd" IMMH_BHSD => shift_right_by_immediate(Rounded);
    "srsra ursra" "0 Q U 011110 immh immb 00110 1 Rn Rd" IMMH_BHSD => accumulate_shifted(Rounded);
    "sri" "0 Q 1 011110 immh immb 01000 1 Rn Rd" IMMH_BHSD => shift_right_and_insert();
    "shl" "0 Q 0 011110 immh immb 01010 1 Rn Rd" IMMH_BHSD => shift_left();
    "sli" "0 Q 1 011110 immh immb 01010 1 Rn Rd" IMMH_BHSD => shift_left_and_insert();
    "sqshlu" "0 Q 1 011110 immh immb 01100 1 Rn Rd" IMMH_BHSD => saturating_shift_left_unsigned();
    "sqshl uqshl" "0 Q U 011110 immh immb 01110 1 Rn Rd" IMMH_BHSD => saturating_shift_left();
    "sqshrun" "0 Q 1 011110 immh immb 10000 1 Rn Rd" IMMH_BHS => shift_narrow(Truncated, SaturateUnsigned);
    "sqrshrun" "0 Q 1 011110 immh immb 10001 1 Rn Rd" IMMH_BHS => shift_narrow(Rounded, SaturateUnsigned);
    "sqshrn uqshrn" "0 Q U 011110 immh immb 10010 1 Rn Rd" IMMH_BHS => shift_narrow(Truncated, Saturate);
    "sqrshrn uqrshrn" "0 Q U 011110 immh immb 10011 1 Rn Rd" IMMH_BHS => shift_narrow(Rounded, Saturate);
    "shrn" "0 Q 0 011110 immh immb 10000 1 Rn Rd" IMMH_BHS => shift_narrow(Truncated, Truncate);
    "rshrn" "0 Q 0 011110 immh immb 10001 1 Rn Rd" IMMH_BHS => shift_narrow(Rounded, Truncate);
    "sshll ushll" "0 Q U 011110 immh immb 10100 1 Rn Rd" IMMH_BHS => shift_left_long();

    // Advanced SIMD scalar shift by immediate
    "sshr ushr" "01 U 111110 immh immb 00000 1 Rn Rd" IMMH_D => shift_right_by_immediate(Truncated);
    "ssra usra" "01 U 111110 immh immb 00010 1 Rn Rd" IMMH_D => accumulate_shifted(Truncated);
    "srshr urshr" "01 U 111110 immh immb 00100 1 Rn Rd" IMMH_D => shift_right_by_immediate(Rounded);
    "srsra ursra" "01 U 111110 immh immb 00110 1 Rn Rd" IMMH_D => accumulate_shifted(Rounded);
    "sri" "01 1 111110 immh immb 01000 1 Rn Rd" IMMH_D => shift_right_and_insert();
    "shl" "01 0 111110 immh immb 01010 1 Rn Rd" IMMH_D => shift_left();
    "sli" "01 1 111110 immh immb 01010 1 Rn Rd" IMMH_D => shift_left_and_insert();
    "sqshlu" "01 1 111110 immh immb 01100 1 Rn Rd" IMMH_BHSD => saturating_shift_left_unsigned();
    "sqshl uqshl" "01 U 111110 immh immb 01110 1 Rn Rd" IMMH_BHSD => saturating_shift_left();
    "sqshrun" "01 1 111110 immh immb 10000 1 Rn Rd" IMMH_BHS => shift_narrow(Truncated, SaturateUnsigned);
    "sqrshrun" "01 1 111110 immh immb 10001 1 Rn Rd" IMMH_BHS => shift_narrow(Rounded, SaturateUnsigned);
    "sqshrn uqshrn" "01 U 111110 immh immb 10010 1 Rn Rd" IMMH_BHS => shift_narrow(Truncated, Saturate);
    "sqrshrn uqrshrn" "01 U 111110 immh immb 10011 1 Rn Rd" IMMH_BHS => shift_narrow(Rounded, Saturate);
};

/// What becomes of the bits that are shifted out to the right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rest {
    Truncated,
    Rounded,
}
use Rest::{Rounded, Truncated};

impl Simd<'_> {
    /// From `immh:immb`.
    fn left_amount(&self) -> u8 {
        self.i.bits(22, 16) as u8 - self.size.bits()
    }

    pub(super) fn right_amount(&self) -> u8 {
        self.size.bits() - self.left_amount()
    }

    /// Rounding adds the last bit that is shifted out. Uses the first two temporaries.
    fn shifted_right(&mut self, dst: Vreg, amount: u8, signed: bool, rest: Rest) -> Source {
        if rest == Truncated {
            return self.shift_right(dst, self.n, amount, signed);
        }
        let nearly = self.shift_right(T[0], self.n, amount - 1, signed);
        let halved = self.shift_right(T[1], nearly, 1, signed);
        self.emit(LaneOp::Sub, dst, nearly, halved)
    }

    fn shift_right_by_immediate(&mut self, rest: Rest) -> Source {
        self.shifted_right(self.d, self.right_amount(), self.signed, rest)
    }

    fn accumulate_shifted(&mut self, rest: Rest) -> Source {
        let shifted = self.shifted_right(T[0], self.right_amount(), self.signed, rest);
        self.accumulate(LaneOp::Add, shifted)
    }

    fn shift_right_and_insert(&mut self) -> Source {
        let amount = self.right_amount();
        let shifted = self.shift_right(T[0], self.n, amount, false);
        self.blend(self.splat(self.size.mask().unbounded_shr(amount.into())), shifted, self.d.into())
    }

    fn shift_left(&mut self) -> Source {
        self.emit_unary(LaneOp::ShiftLeft(self.left_amount()), self.d, self.n)
    }

    fn shift_left_and_insert(&mut self) -> Source {
        let amount = self.left_amount();
        let shifted = self.emit_unary(LaneOp::ShiftLeft(amount), T[0], self.n);
        self.blend(self.splat(self.size.mask() << amount), shifted, self.d.into())
    }

    fn saturating_shift_left(&mut self) -> Source {
        let op = LaneOp::ShiftBy { signed: self.signed, rounding: false, saturating: true };
        self.emit(op, self.d, self.n, self.splat(self.left_amount().into()))
    }

    /// A negative operand saturates to zero, and then the shift is unsigned.
    fn saturating_shift_left_unsigned(&mut self) -> Source {
        let positive = self.emit(LaneOp::Max { signed: true }, T[0], self.n, Source::ZERO);
        self.n = self.emit(LaneOp::Saturated, T[0], positive, self.n);
        self.saturating_shift_left()
    }

    fn shift_narrow(&mut self, rest: Rest, narrowing: Narrowing) {
        let amount = self.right_amount();
        self.go_wide();
        let shifted = self.shifted_right(T[0], amount, self.narrows_signed(narrowing), rest);
        self.narrow(shifted, narrowing);
    }

    fn shift_left_long(&mut self) {
        self.widen_and_shift(self.left_amount());
    }

    pub(super) fn widen_and_shift(&mut self, amount: u8) {
        let wide = self.widen(if amount == 0 { self.d } else { T[0] }, self.n);
        self.go_wide();
        if amount != 0 {
            self.emit_unary(LaneOp::ShiftLeft(amount), self.d, wide);
        }
    }
}
