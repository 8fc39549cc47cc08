//! Floating-point arithmetic and comparisons on vectors, and the scalar forms that share their encodings.

use super::{FLOAT_ELEMENT, H, SD, Simd, T, indexed, simd_rows};
use crate::{
    guest::aarch64::{
        float::{
            self, CLEAR_SIGNS, FLIP_SIGNS, MAX, MAX_NUMBER, MIN, MIN_NUMBER,
            Term::{self, Minus, Plus},
        },
        table::Row,
    },
    ir::{
        Float,
        FloatOp::{self, *},
        Format, LaneOp, Size, Source, Vreg,
    },
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD three same
    "fmaxnm" "0 Q 0 01110 0 sz 1 Rm 11000 1 Rn Rd" SD => float_binary(MAX_NUMBER);
    "fminnm" "0 Q 0 01110 1 sz 1 Rm 11000 1 Rn Rd" SD => float_binary(MIN_NUMBER);
    "fmaxnmp" "0 Q 1 01110 0 sz 1 Rm 11000 1 Rn Rd" SD => float_pairwise(MAX_NUMBER);
    "fminnmp" "0 Q 1 01110 1 sz 1 Rm 11000 1 Rn Rd" SD => float_pairwise(MIN_NUMBER);
    "fmla" "0 Q 0 01110 0 sz 1 Rm 11001 1 Rn Rd" SD => float_accumulate(Plus);
    "fmls" "0 Q 0 01110 1 sz 1 Rm 11001 1 Rn Rd" SD => float_accumulate(Minus);
    "fadd" "0 Q 0 01110 0 sz 1 Rm 11010 1 Rn Rd" SD => float_binary(Add);
    "fsub" "0 Q 0 01110 1 sz 1 Rm 11010 1 Rn Rd" SD => float_binary(Sub);
    "faddp" "0 Q 1 01110 0 sz 1 Rm 11010 1 Rn Rd" SD => float_pairwise(Add);
    "fabd" "0 Q 1 01110 1 sz 1 Rm 11010 1 Rn Rd" SD => float_absolute_difference();
    "fmulx" "0 Q 0 01110 0 sz 1 Rm 11011 1 Rn Rd" SD => float_binary(MulExtended);
    "fmul" "0 Q 1 01110 0 sz 1 Rm 11011 1 Rn Rd" SD => float_binary(Mul);
    "fcmeq" "0 Q 0 01110 0 sz 1 Rm 11100 1 Rn Rd" SD => float_binary(Equal);
    "fcmge" "0 Q 1 01110 0 sz 1 Rm 11100 1 Rn Rd" SD => compare_swapped(LessOrEqual);
    "fcmgt" "0 Q 1 01110 1 sz 1 Rm 11100 1 Rn Rd" SD => compare_swapped(Less);
    "facge" "0 Q 1 01110 0 sz 1 Rm 11101 1 Rn Rd" SD => compare_magnitudes_swapped(LessOrEqual);
    "facgt" "0 Q 1 01110 1 sz 1 Rm 11101 1 Rn Rd" SD => compare_magnitudes_swapped(Less);
    "fmax" "0 Q 0 01110 0 sz 1 Rm 11110 1 Rn Rd" SD => float_binary(MAX);
    "fmin" "0 Q 0 01110 1 sz 1 Rm 11110 1 Rn Rd" SD => float_binary(MIN);
    "fmaxp" "0 Q 1 01110 0 sz 1 Rm 11110 1 Rn Rd" SD => float_pairwise(MAX);
    "fminp" "0 Q 1 01110 1 sz 1 Rm 11110 1 Rn Rd" SD => float_pairwise(MIN);
    "frecps" "0 Q 0 01110 0 sz 1 Rm 11111 1 Rn Rd" SD => float_binary(ReciprocalStep { square_root: false });
    "frsqrts" "0 Q 0 01110 1 sz 1 Rm 11111 1 Rn Rd" SD => float_binary(ReciprocalStep { square_root: true });
    "fdiv" "0 Q 1 01110 0 sz 1 Rm 11111 1 Rn Rd" SD => float_binary(Div);

    // Advanced SIMD three same (FP16)
    "fmaxnm" "0 Q 0 01110 0 10 Rm 00000 1 Rn Rd" H => float_binary(MAX_NUMBER);
    "fminnm" "0 Q 0 01110 1 10 Rm 00000 1 Rn Rd" H => float_binary(MIN_NUMBER);
    "fmaxnmp" "0 Q 1 01110 0 10 Rm 00000 1 Rn Rd" H => float_pairwise(MAX_NUMBER);
    "fminnmp" "0 Q 1 01110 1 10 Rm 00000 1 Rn Rd" H => float_pairwise(MIN_NUMBER);
    "fmla" "0 Q 0 01110 0 10 Rm 00001 1 Rn Rd" H => float_accumulate(Plus);
    "fmls" "0 Q 0 01110 1 10 Rm 00001 1 Rn Rd" H => float_accumulate(Minus);
    "fadd" "0 Q 0 01110 0 10 Rm 00010 1 Rn Rd" H => float_binary(Add);
    "fsub" "0 Q 0 01110 1 10 Rm 00010 1 Rn Rd" H => float_binary(Sub);
    "faddp" "0 Q 1 01110 0 10 Rm 00010 1 Rn Rd" H => float_pairwise(Add);
    "fabd" "0 Q 1 01110 1 10 Rm 00010 1 Rn Rd" H => float_absolute_difference();
    "fmulx" "0 Q 0 01110 0 10 Rm 00011 1 Rn Rd" H => float_binary(MulExtended);
    "fmul" "0 Q 1 01110 0 10 Rm 00011 1 Rn Rd" H => float_binary(Mul);
    "fcmeq" "0 Q 0 01110 0 10 Rm 00100 1 Rn Rd" H => float_binary(Equal);
    "fcmge" "0 Q 1 01110 0 10 Rm 00100 1 Rn Rd" H => compare_swapped(LessOrEqual);
    "fcmgt" "0 Q 1 01110 1 10 Rm 00100 1 Rn Rd" H => compare_swapped(Less);
    "facge" "0 Q 1 01110 0 10 Rm 00101 1 Rn Rd" H => compare_magnitudes_swapped(LessOrEqual);
    "facgt" "0 Q 1 01110 1 10 Rm 00101 1 Rn Rd" H => compare_magnitudes_swapped(Less);
    "fmax" "0 Q 0 01110 0 10 Rm 00110 1 Rn Rd" H => float_binary(MAX);
    "fmin" "0 Q 0 01110 1 10 Rm 00110 1 Rn Rd" H => float_binary(MIN);
    "fmaxp" "0 Q 1 01110 0 10 Rm 00110 1 Rn Rd" H => float_pairwise(MAX);
    "fminp" "0 Q 1 01110 1 10 Rm 00110 1 Rn Rd" H => float_pairwise(MIN);
    "frecps" "0 Q 0 01110 0 10 Rm 00111 1 Rn Rd" H => float_binary(ReciprocalStep { square_root: false });
    "frsqrts" "0 Q 0 01110 1 10 Rm 00111 1 Rn Rd" H => float_binary(ReciprocalStep { square_root: true });
    "fdiv" "0 Q 1 01110 0 10 Rm 00111 1 Rn Rd" H => float_binary(Div);

    // Advanced SIMD scalar three same
    "fabd" "01 1 11110 1 sz 1 Rm 11010 1 Rn Rd" SD => float_absolute_difference();
    "fmulx" "01 0 11110 0 sz 1 Rm 11011 1 Rn Rd" SD => float_binary(MulExtended);
    "fcmeq" "01 0 11110 0 sz 1 Rm 11100 1 Rn Rd" SD => float_binary(Equal);
    "fcmge" "01 1 11110 0 sz 1 Rm 11100 1 Rn Rd" SD => compare_swapped(LessOrEqual);
    "fcmgt" "01 1 11110 1 sz 1 Rm 11100 1 Rn Rd" SD => compare_swapped(Less);
    "facge" "01 1 11110 0 sz 1 Rm 11101 1 Rn Rd" SD => compare_magnitudes_swapped(LessOrEqual);
    "facgt" "01 1 11110 1 sz 1 Rm 11101 1 Rn Rd" SD => compare_magnitudes_swapped(Less);
    "frecps" "01 0 11110 0 sz 1 Rm 11111 1 Rn Rd" SD => float_binary(ReciprocalStep { square_root: false });
    "frsqrts" "01 0 11110 1 sz 1 Rm 11111 1 Rn Rd" SD => float_binary(ReciprocalStep { square_root: true });

    // Advanced SIMD scalar three same (FP16)
    "fabd" "01 1 11110 1 10 Rm 00010 1 Rn Rd" H => float_absolute_difference();
    "fmulx" "01 0 11110 0 10 Rm 00011 1 Rn Rd" H => float_binary(MulExtended);
    "fcmeq" "01 0 11110 0 10 Rm 00100 1 Rn Rd" H => float_binary(Equal);
    "fcmge" "01 1 11110 0 10 Rm 00100 1 Rn Rd" H => compare_swapped(LessOrEqual);
    "fcmgt" "01 1 11110 1 10 Rm 00100 1 Rn Rd" H => compare_swapped(Less);
    "facge" "01 1 11110 0 10 Rm 00101 1 Rn Rd" H => compare_magnitudes_swapped(LessOrEqual);
    "facgt" "01 1 11110 1 10 Rm 00101 1 Rn Rd" H => compare_magnitudes_swapped(Less);
    "frecps" "01 0 11110 0 10 Rm 00111 1 Rn Rd" H => float_binary(ReciprocalStep { square_root: false });
    "frsqrts" "01 0 11110 1 10 Rm 00111 1 Rn Rd" H => float_binary(ReciprocalStep { square_root: true });

    // Advanced SIMD two-register miscellaneous
    "fcmgt (zero)" "0 Q 0 01110 1 sz 10000 01100 10 Rn Rd" SD => compare_zero_with(Less);
    "fcmge (zero)" "0 Q 1 01110 1 sz 10000 01100 10 Rn Rd" SD => compare_zero_with(LessOrEqual);
    "fcmeq (zero)" "0 Q 0 01110 1 sz 10000 01101 10 Rn Rd" SD => compare_with_zero(Equal);
    "fcmle (zero)" "0 Q 1 01110 1 sz 10000 01101 10 Rn Rd" SD => compare_with_zero(LessOrEqual);
    "fcmlt (zero)" "0 Q 0 01110 1 sz 10000 01110 10 Rn Rd" SD => compare_with_zero(Less);
    "fabs" "0 Q 0 01110 1 sz 10000 01111 10 Rn Rd" SD => change_signs(CLEAR_SIGNS);
    "fneg" "0 Q 1 01110 1 sz 10000 01111 10 Rn Rd" SD => change_signs(FLIP_SIGNS);
    "frecpe" "0 Q 0 01110 1 sz 10000 11101 10 Rn Rd" SD => float_unary(ReciprocalEstimate { square_root: false });
    "frsqrte" "0 Q 1 01110 1 sz 10000 11101 10 Rn Rd" SD => float_unary(ReciprocalEstimate { square_root: true });
    "fsqrt" "0 Q 1 01110 1 sz 10000 11111 10 Rn Rd" SD => float_unary(Sqrt);

    // Advanced SIMD two-register miscellaneous (FP16)
    "fcmgt (zero)" "0 Q 0 01110 1 111100 01100 10 Rn Rd" H => compare_zero_with(Less);
    "fcmge (zero)" "0 Q 1 01110 1 111100 01100 10 Rn Rd" H => compare_zero_with(LessOrEqual);
    "fcmeq (zero)" "0 Q 0 01110 1 111100 01101 10 Rn Rd" H => compare_with_zero(Equal);
    "fcmle (zero)" "0 Q 1 01110 1 111100 01101 10 Rn Rd" H => compare_with_zero(LessOrEqual);
    "fcmlt (zero)" "0 Q 0 01110 1 111100 01110 10 Rn Rd" H => compare_with_zero(Less);
    "fabs" "0 Q 0 01110 1 111100 01111 10 Rn Rd" H => change_signs(CLEAR_SIGNS);
    "fneg" "0 Q 1 01110 1 111100 01111 10 Rn Rd" H => change_signs(FLIP_SIGNS);
    "frecpe" "0 Q 0 01110 1 111100 11101 10 Rn Rd" H => float_unary(ReciprocalEstimate { square_root: false });
    "frsqrte" "0 Q 1 01110 1 111100 11101 10 Rn Rd" H => float_unary(ReciprocalEstimate { square_root: true });
    "fsqrt" "0 Q 1 01110 1 111100 11111 10 Rn Rd" H => float_unary(Sqrt);

    // Advanced SIMD scalar two-register miscellaneous
    "fcmgt (zero)" "01 0 11110 1 sz 10000 01100 10 Rn Rd" SD => compare_zero_with(Less);
    "fcmge (zero)" "01 1 11110 1 sz 10000 01100 10 Rn Rd" SD => compare_zero_with(LessOrEqual);
    "fcmeq (zero)" "01 0 11110 1 sz 10000 01101 10 Rn Rd" SD => compare_with_zero(Equal);
    "fcmle (zero)" "01 1 11110 1 sz 10000 01101 10 Rn Rd" SD => compare_with_zero(LessOrEqual);
    "fcmlt (zero)" "01 0 11110 1 sz 10000 01110 10 Rn Rd" SD => compare_with_zero(Less);
    "frecpe" "01 0 11110 1 sz 10000 11101 10 Rn Rd" SD => float_unary(ReciprocalEstimate { square_root: false });
    "frsqrte" "01 1 11110 1 sz 10000 11101 10 Rn Rd" SD => float_unary(ReciprocalEstimate { square_root: true });
    "frecpx" "01 0 11110 1 sz 10000 11111 10 Rn Rd" SD => float_unary(ReciprocalExponent);

    // Advanced SIMD scalar two-register miscellaneous (FP16)
    "fcmgt (zero)" "01 0 11110 1 111100 01100 10 Rn Rd" H => compare_zero_with(Less);
    "fcmge (zero)" "01 1 11110 1 111100 01100 10 Rn Rd" H => compare_zero_with(LessOrEqual);
    "fcmeq (zero)" "01 0 11110 1 111100 01101 10 Rn Rd" H => compare_with_zero(Equal);
    "fcmle (zero)" "01 1 11110 1 111100 01101 10 Rn Rd" H => compare_with_zero(LessOrEqual);
    "fcmlt (zero)" "01 0 11110 1 111100 01110 10 Rn Rd" H => compare_with_zero(Less);
    "frecpe" "01 0 11110 1 111100 11101 10 Rn Rd" H => float_unary(ReciprocalEstimate { square_root: false });
    "frsqrte" "01 1 11110 1 111100 11101 10 Rn Rd" H => float_unary(ReciprocalEstimate { square_root: true });
    "frecpx" "01 0 11110 1 111100 11111 10 Rn Rd" H => float_unary(ReciprocalExponent);

    // Advanced SIMD vector x indexed element, and scalar x indexed element
    "fmla" "0 Q 0 01111 size L M Rm4 0001 H 0 Rn Rd" FLOAT_ELEMENT => float_accumulate(Plus);
    "fmls" "0 Q 0 01111 size L M Rm4 0101 H 0 Rn Rd" FLOAT_ELEMENT => float_accumulate(Minus);
    "fmul" "0 Q 0 01111 size L M Rm4 1001 H 0 Rn Rd" FLOAT_ELEMENT => float_binary(Mul);
    "fmulx" "0 Q 1 01111 size L M Rm4 1001 H 0 Rn Rd" FLOAT_ELEMENT => float_binary(MulExtended);
    "fmla" "01 0 11111 size L M Rm4 0001 H 0 Rn Rd" FLOAT_ELEMENT => float_accumulate(Plus);
    "fmls" "01 0 11111 size L M Rm4 0101 H 0 Rn Rd" FLOAT_ELEMENT => float_accumulate(Minus);
    "fmul" "01 0 11111 size L M Rm4 1001 H 0 Rn Rd" FLOAT_ELEMENT => float_binary(Mul);
    "fmulx" "01 1 11111 size L M Rm4 1001 H 0 Rn Rd" FLOAT_ELEMENT => float_binary(MulExtended);

    // Products of halves, added to singles
    "fmlal" "0 Q 0 01110 00 1 Rm 11101 1 Rn Rd" H => accumulate_halves(Plus, 0);
    "fmlsl" "0 Q 0 01110 10 1 Rm 11101 1 Rn Rd" H => accumulate_halves(Minus, 0);
    "fmlal2" "0 Q 1 01110 00 1 Rm 11001 1 Rn Rd" H => accumulate_halves(Plus, 1);
    "fmlsl2" "0 Q 1 01110 10 1 Rm 11001 1 Rn Rd" H => accumulate_halves(Minus, 1);
    "fmlal" "0 Q 0 01111 10 L M Rm4 0000 H 0 Rn Rd" indexed(H) => accumulate_halves(Plus, 0);
    "fmlsl" "0 Q 0 01111 10 L M Rm4 0100 H 0 Rn Rd" indexed(H) => accumulate_halves(Minus, 0);
    "fmlal2" "0 Q 1 01111 10 L M Rm4 1000 H 0 Rn Rd" indexed(H) => accumulate_halves(Plus, 1);
    "fmlsl2" "0 Q 1 01111 10 L M Rm4 1100 H 0 Rn Rd" indexed(H) => accumulate_halves(Minus, 1);
};

impl Simd<'_> {
    pub(super) fn format(&self) -> Format {
        match self.size {
            Size::B16 => Format::Half,
            Size::B32 => Format::Single,
            _ => Format::Double,
        }
    }

    pub(super) fn operation(&self, op: FloatOp, dst: Vreg, inputs: &[Source]) -> Float {
        Float::new(op, self.format(), self.lanes(), dst, inputs)
    }

    /// Into the destination.
    pub(super) fn compute(&mut self, op: FloatOp, inputs: &[Source]) {
        self.b.float(self.operation(op, self.d, inputs));
    }

    fn with_signs(&mut self, op: LaneOp, dst: Vreg, operand: Source) -> Source {
        let format = self.format();
        float::change_signs(self.b, op, format, self.bytes, dst, operand);
        dst.into()
    }

    fn change_signs(&mut self, op: LaneOp) -> Source {
        self.with_signs(op, self.d, self.n)
    }

    fn float_unary(&mut self, op: FloatOp) {
        self.compute(op, &[self.n]);
    }

    fn float_binary(&mut self, op: FloatOp) {
        self.compute(op, &[self.n, self.m]);
    }

    fn float_pairwise(&mut self, op: FloatOp) {
        let pairs = self.pairs([self.n, self.m]);
        self.compute(op, &pairs);
    }

    fn float_accumulate(&mut self, product: Term) {
        let op = MulAdd { negate_product: product == Minus, negate_addend: false };
        self.compute(op, &[self.n, self.m, self.d.into()]);
    }

    fn float_absolute_difference(&mut self) -> Source {
        self.float_binary(Sub);
        self.with_signs(CLEAR_SIGNS, self.d, self.d.into())
    }

    fn compare_swapped(&mut self, op: FloatOp) {
        self.compute(op, &[self.m, self.n]);
    }

    fn compare_magnitudes_swapped(&mut self, op: FloatOp) {
        let magnitudes = [self.with_signs(CLEAR_SIGNS, T[0], self.m), self.with_signs(CLEAR_SIGNS, T[1], self.n)];
        self.compute(op, &magnitudes);
    }

    fn compare_with_zero(&mut self, op: FloatOp) {
        self.compute(op, &[self.n, Source::ZERO]);
    }

    fn compare_zero_with(&mut self, op: FloatOp) {
        self.compute(op, &[Source::ZERO, self.n]);
    }

    /// `part` says which half of each operand has the factors.
    fn accumulate_halves(&mut self, product: Term, part: u8) {
        let first = part * self.lanes() / 2;
        let [n, m] = [(T[0], self.n), (T[1], self.m)]
            .map(|(spread, operand)| self.shuffle(spread, [operand; 2], |lane| first + lane / 2));
        self.size = Size::B32;
        self.compute(MulAddHalves { negate_product: product == Minus }, &[n, m, self.d.into()]);
    }
}
