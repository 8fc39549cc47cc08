//! FEAT_FCMA. A complex number is two lanes, with its real part in the lower one.

use trapbox_machine::Bits;

use super::{HS, HSD, Simd, T, simd_rows};
use crate::{
    guest::aarch64::{require, table::Row},
    ir::{FloatOp, LaneOp, Source},
    soft::collect_lanes,
};

pub const ROWS: &[Row] = simd_rows! {
    "fcadd" "0 Q 1 01110 size 0 Rm 111 0 01 Rn Rd" HSD => complex_add(1);
    "fcadd" "0 Q 1 01110 size 0 Rm 111 1 01 Rn Rd" HSD => complex_add(3);
    "fcmla" "0 Q 1 01110 size 0 Rm 110 rot 1 Rn Rd" HSD => complex_accumulate();
    "fcmla (by element)" "0 Q 1 01111 size L Rm 0 rot 1 H 0 Rn Rd" HS => complex_accumulate_by_element();
};

impl Simd<'_> {
    /// The second operand, times `i` so many times. Uses the second temporary.
    fn rotated(&mut self, quarter_turns: u8) -> Source {
        if quarter_turns == 0 {
            return self.m;
        }
        let swapped = self.shuffle(T[1], [self.m; 2], |lane| lane ^ (quarter_turns % 2));
        let is_negated = [quarter_turns != 3, quarter_turns != 1];
        let sign = self.format().sign_bit();
        let signs = collect_lanes(self.size, self.lanes(), |lane| sign * u64::from(is_negated[usize::from(lane % 2)]));
        self.emit(LaneOp::Xor, T[1], swapped, Source::constant(signs))
    }

    fn complex_add(&mut self, quarter_turns: u8) {
        let rotated = self.rotated(quarter_turns);
        self.compute(FloatOp::Add, &[self.n, rotated]);
    }

    /// Half of a complex product: that of the real part of Vn, or after an odd number of turns its imaginary part.
    fn accumulate_rotated(&mut self, quarter_turns: u8) {
        let part = self.shuffle(T[0], [self.n; 2], |lane| lane / 2 * 2 + quarter_turns % 2);
        let rotated = self.rotated(quarter_turns);
        self.compute(FloatOp::MulAdd { negate_product: false, negate_addend: false }, &[part, rotated, self.d.into()]);
    }

    fn complex_accumulate(&mut self) {
        self.accumulate_rotated(self.i.bits(12, 11) as u8);
    }

    /// The element is a whole complex number, within a vector of the result's length that has several.
    fn complex_accumulate_by_element(&mut self) -> Option<()> {
        require(self.lanes() > 2 && (self.i.q() || !self.i.bit(11)))?;
        self.spread_element(self.size.doubled())?;
        self.accumulate_rotated(self.i.bits(14, 13) as u8);
        Some(())
    }
}
