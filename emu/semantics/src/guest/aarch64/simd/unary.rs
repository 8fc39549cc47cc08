//! Integer instructions with one operand, lane by lane.

use super::{B, BH, BHS, BHSD, D, Narrowing, S, Simd, T, simd_rows};
use crate::{
    guest::aarch64::table::Row,
    ir::{LaneOp, Size, Source},
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD two-register miscellaneous
    "rev64" "0 Q 0 01110 size 10000 00000 10 Rn Rd" BHS => reverse_within(Size::B64);
    "rev32" "0 Q 1 01110 size 10000 00000 10 Rn Rd" BH => reverse_within(Size::B32);
    "rev16" "0 Q 0 01110 00 10000 00001 10 Rn Rd" B => reverse_within(Size::B16);
    "saddlp uaddlp" "0 Q U 01110 size 10000 00010 10 Rn Rd" BHS => add_long_pairwise();
    "cls" "0 Q 0 01110 size 10000 00100 10 Rn Rd" BHS => count_leading_signs();
    "clz" "0 Q 1 01110 size 10000 00100 10 Rn Rd" BHS => unary(LaneOp::LeadingZeros);
    "cnt" "0 Q 0 01110 00 10000 00101 10 Rn Rd" B => unary(LaneOp::CountOnes);
    "not" "0 Q 1 01110 00 10000 00101 10 Rn Rd" B => not();
    "rbit" "0 Q 1 01110 01 10000 00101 10 Rn Rd" B => reverse_bits();
    "sadalp uadalp" "0 Q U 01110 size 10000 00110 10 Rn Rd" BHS => accumulate_long_pairwise();
    "suqadd" "0 Q 0 01110 size 10000 00011 10 Rn Rd" BHSD => saturating_accumulate();
    "usqadd" "0 Q 1 01110 size 10000 00011 10 Rn Rd" BHSD => saturating_accumulate();
    "sqabs" "0 Q 0 01110 size 10000 00111 10 Rn Rd" BHSD => saturating_absolute();
    "sqneg" "0 Q 1 01110 size 10000 00111 10 Rn Rd" BHSD => saturating_negate();
    "cmgt (zero)" "0 Q 0 01110 size 10000 01000 10 Rn Rd" BHSD => greater_than(0);
    "cmge (zero)" "0 Q 1 01110 size 10000 01000 10 Rn Rd" BHSD => greater_than(-1);
    "cmeq (zero)" "0 Q 0 01110 size 10000 01001 10 Rn Rd" BHSD => equal_to_zero();
    "cmle (zero)" "0 Q 1 01110 size 10000 01001 10 Rn Rd" BHSD => less_than(1);
    "cmlt (zero)" "0 Q 0 01110 size 10000 01010 10 Rn Rd" BHSD => less_than(0);
    "abs" "0 Q 0 01110 size 10000 01011 10 Rn Rd" BHSD => unary(LaneOp::Abs);
    "neg" "0 Q 1 01110 size 10000 01011 10 Rn Rd" BHSD => negate();
    "sqxtun" "0 Q 1 01110 size 10000 10010 10 Rn Rd" BHS => extract_narrow(Narrowing::SaturateUnsigned);
    "sqxtn uqxtn" "0 Q U 01110 size 10000 10100 10 Rn Rd" BHS => extract_narrow(Narrowing::Saturate);
    "xtn" "0 Q 0 01110 size 10000 10010 10 Rn Rd" BHS => extract_narrow(Narrowing::Truncate);
    "shll" "0 Q 1 01110 size 10000 10011 10 Rn Rd" BHS => shift_into_upper_halves();
    "urecpe" "0 Q 0 01110 10 10000 11100 10 Rn Rd" S => unary(LaneOp::ReciprocalEstimate { square_root: false });
    "ursqrte" "0 Q 1 01110 10 10000 11100 10 Rn Rd" S => unary(LaneOp::ReciprocalEstimate { square_root: true });

    // Advanced SIMD scalar two-register miscellaneous
    "suqadd" "01 0 11110 size 10000 00011 10 Rn Rd" BHSD => saturating_accumulate();
    "usqadd" "01 1 11110 size 10000 00011 10 Rn Rd" BHSD => saturating_accumulate();
    "sqabs" "01 0 11110 size 10000 00111 10 Rn Rd" BHSD => saturating_absolute();
    "sqneg" "01 1 11110 size 10000 00111 10 Rn Rd" BHSD => saturating_negate();
    "cmgt (zero)" "01 0 11110 11 10000 01000 10 Rn Rd" D => greater_than(0);
    "cmge (zero)" "01 1 11110 11 10000 01000 10 Rn Rd" D => greater_than(-1);
    "cmeq (zero)" "01 0 11110 11 10000 01001 10 Rn Rd" D => equal_to_zero();
    "cmle (zero)" "01 1 11110 11 10000 01001 10 Rn Rd" D => less_than(1);
    "cmlt (zero)" "01 0 11110 11 10000 01010 10 Rn Rd" D => less_than(0);
    "abs" "01 0 11110 11 10000 01011 10 Rn Rd" D => unary(LaneOp::Abs);
    "neg" "01 1 11110 11 10000 01011 10 Rn Rd" D => negate();
    "sqxtun" "01 1 11110 size 10000 10010 10 Rn Rd" BHS => extract_narrow(Narrowing::SaturateUnsigned);
    "sqxtn uqxtn" "01 U 11110 size 10000 10100 10 Rn Rd" BHS => extract_narrow(Narrowing::Saturate);
};

impl Simd<'_> {
    fn unary(&mut self, op: LaneOp) -> Source {
        self.emit_unary(op, self.d, self.n)
    }

    fn reverse_within(&mut self, container: Size) -> Source {
        let per_container = container.bytes() / self.size.bytes();
        self.shuffle(self.d, [self.n; 2], |lane| lane ^ (per_container - 1))
    }

    fn add_long_pairwise(&mut self) -> Source {
        self.add_neighbours(self.d, self.n)
    }

    fn accumulate_long_pairwise(&mut self) -> Source {
        let sums = self.add_neighbours(T[0], self.n);
        self.accumulate(LaneOp::Add, sums)
    }

    fn count_leading_signs(&mut self) -> Source {
        let halved = self.shift_right(T[0], self.n, 1, true);
        let changes = self.emit(LaneOp::Xor, T[0], self.n, halved);
        let count = self.emit_unary(LaneOp::LeadingZeros, T[0], changes);
        self.emit(LaneOp::Add, self.d, count, Source::ONES)
    }

    fn not(&mut self) -> Source {
        self.emit(LaneOp::Xor, self.d, self.n, Source::ONES)
    }

    fn reverse_bits(&mut self) -> Source {
        let table = |shift: u8| Source::Constant(std::array::from_fn(|nibble| (nibble as u8).reverse_bits() >> shift));
        let low = self.emit(LaneOp::And, T[0], self.n, self.splat(15));
        let high = self.shift_right(T[1], self.n, 4, false);
        let low = self.emit(LaneOp::Lookup, T[0], table(0), low);
        let high = self.emit(LaneOp::Lookup, T[1], table(4), high);
        self.emit(LaneOp::Or, self.d, low, high)
    }

    /// Vn is of the other signedness than Vd. Flipping its top bit moves Vd into the range of Vn, and back.
    fn saturating_accumulate(&mut self) -> Source {
        let top_bits = self.splat(1 << (self.size.bits() - 1));
        let moved = self.emit(LaneOp::Xor, T[0], self.d.into(), top_bits);
        let sum = self.saturating(LaneOp::Add, !self.signed, T[0], moved, self.n);
        self.emit(LaneOp::Xor, self.d, sum, top_bits)
    }

    fn saturating_absolute(&mut self) -> Source {
        let negated = self.saturating(LaneOp::Sub, true, T[0], Source::ZERO, self.n);
        self.emit(LaneOp::Max { signed: true }, self.d, self.n, negated)
    }

    fn saturating_negate(&mut self) -> Source {
        self.saturating(LaneOp::Sub, true, self.d, Source::ZERO, self.n)
    }

    fn greater_than(&mut self, bound: i64) -> Source {
        self.emit(LaneOp::Greater { signed: true }, self.d, self.n, self.splat(bound as u64))
    }

    fn less_than(&mut self, bound: i64) -> Source {
        self.emit(LaneOp::Greater { signed: true }, self.d, self.splat(bound as u64), self.n)
    }

    fn equal_to_zero(&mut self) -> Source {
        self.emit(LaneOp::Equal, self.d, self.n, Source::ZERO)
    }

    fn negate(&mut self) -> Source {
        self.emit(LaneOp::Sub, self.d, Source::ZERO, self.n)
    }

    fn extract_narrow(&mut self, narrowing: Narrowing) {
        self.go_wide();
        self.narrow(self.n, narrowing);
    }

    fn shift_into_upper_halves(&mut self) {
        self.widen_and_shift(self.size.bits());
    }
}
