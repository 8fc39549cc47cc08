//! Instructions that make one number of all the lanes of a vector.

use super::{BHS, D, H, S, SD, Simd, T, simd_rows};
use crate::{
    guest::aarch64::{
        float::{MAX, MAX_NUMBER, MIN, MIN_NUMBER},
        require,
        table::Row,
    },
    ir::{FloatOp, LaneOp, Source, Vreg},
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD across lanes
    "saddlv uaddlv" "0 Q U 01110 size 11000 00011 10 Rn Rd" BHS => add_long_across();
    "smaxv" "0 Q 0 01110 size 11000 01010 10 Rn Rd" BHS => across(LaneOp::Max { signed: true });
    "umaxv" "0 Q 1 01110 size 11000 01010 10 Rn Rd" BHS => across(LaneOp::Max { signed: false });
    "sminv" "0 Q 0 01110 size 11000 11010 10 Rn Rd" BHS => across(LaneOp::Min { signed: true });
    "uminv" "0 Q 1 01110 size 11000 11010 10 Rn Rd" BHS => across(LaneOp::Min { signed: false });
    "addv" "0 Q 0 01110 size 11000 11011 10 Rn Rd" BHS => across(LaneOp::Add);
    "fmaxnmv" "0 Q 0 01110 00 11000 01100 10 Rn Rd" H => float_across(MAX_NUMBER);
    "fminnmv" "0 Q 0 01110 10 11000 01100 10 Rn Rd" H => float_across(MIN_NUMBER);
    "fmaxv" "0 Q 0 01110 00 11000 01111 10 Rn Rd" H => float_across(MAX);
    "fminv" "0 Q 0 01110 10 11000 01111 10 Rn Rd" H => float_across(MIN);
    "fmaxnmv" "0 Q 1 01110 00 11000 01100 10 Rn Rd" S => float_across(MAX_NUMBER);
    "fminnmv" "0 Q 1 01110 10 11000 01100 10 Rn Rd" S => float_across(MIN_NUMBER);
    "fmaxv" "0 Q 1 01110 00 11000 01111 10 Rn Rd" S => float_across(MAX);
    "fminv" "0 Q 1 01110 10 11000 01111 10 Rn Rd" S => float_across(MIN);

    // Advanced SIMD scalar pairwise
    "addp" "01 0 11110 11 11000 11011 10 Rn Rd" D => across(LaneOp::Add);
    "fmaxnmp" "01 0 11110 0 0 11000 01100 10 Rn Rd" H => float_across(MAX_NUMBER);
    "fminnmp" "01 0 11110 1 0 11000 01100 10 Rn Rd" H => float_across(MIN_NUMBER);
    "faddp" "01 0 11110 0 0 11000 01101 10 Rn Rd" H => float_across(FloatOp::Add);
    "fmaxp" "01 0 11110 0 0 11000 01111 10 Rn Rd" H => float_across(MAX);
    "fminp" "01 0 11110 1 0 11000 01111 10 Rn Rd" H => float_across(MIN);
    "fmaxnmp" "01 1 11110 0 sz 11000 01100 10 Rn Rd" SD => float_across(MAX_NUMBER);
    "fminnmp" "01 1 11110 1 sz 11000 01100 10 Rn Rd" SD => float_across(MIN_NUMBER);
    "faddp" "01 1 11110 0 sz 11000 01101 10 Rn Rd" SD => float_across(FloatOp::Add);
    "fmaxp" "01 1 11110 0 sz 11000 01111 10 Rn Rd" SD => float_across(MAX);
    "fminp" "01 1 11110 1 sz 11000 01111 10 Rn Rd" SD => float_across(MIN);
};

impl Simd<'_> {
    /// A scalar form takes two lanes, and the others at least four.
    fn take_operand(&mut self) -> Option<Source> {
        if self.is_scalar {
            self.bytes *= 2;
        }
        require(self.is_scalar || self.lanes() >= 4)?;
        Some(self.n)
    }

    /// `Reduce`: has `combine` join neighbours, until one lane is left in the destination.
    fn reduce(&mut self, mut operand: Source, combine: impl Fn(&mut Self, Vreg, [Source; 2])) {
        while self.lanes() > 1 {
            let pairs = self.pairs([operand; 2]);
            self.bytes /= 2;
            let dst = if self.lanes() == 1 { self.d } else { T[2] };
            combine(self, dst, pairs);
            operand = dst.into();
        }
    }

    fn reduce_integers(&mut self, operand: Source, op: LaneOp) {
        self.reduce(operand, |simd, dst, [even, odd]| _ = simd.emit(op, dst, even, odd));
    }

    fn across(&mut self, op: LaneOp) -> Option<()> {
        let operand = self.take_operand()?;
        self.reduce_integers(operand, op);
        Some(())
    }

    fn add_long_across(&mut self) -> Option<()> {
        let operand = self.take_operand()?;
        let sums = self.add_neighbours(T[2], operand);
        self.reduce_integers(sums, LaneOp::Add);
        Some(())
    }

    fn float_across(&mut self, op: FloatOp) -> Option<()> {
        let operand = self.take_operand()?;
        self.reduce(operand, |simd, dst, pairs| simd.b.float(simd.operation(op, dst, &pairs)));
        Some(())
    }
}
