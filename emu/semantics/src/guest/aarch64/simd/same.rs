//! Integer instructions with three registers of one shape, and their forms by element.

use super::{
    B, BHS, BHSD, D, HS, Simd, T, indexed,
    shift::Rest::{self, Rounded, Truncated},
    simd_rows,
};
use crate::{
    guest::aarch64::table::Row,
    ir::{
        LaneOp::{self, Add, And, AndNot, DoublingMulHigh, Equal, Max, Min, Mul, Or, Polynomial, Sub, Xor},
        Source,
    },
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD three same
    "shadd uhadd" "0 Q U 01110 size 1 Rm 00000 1 Rn Rd" BHS => halving_add();
    "sqadd uqadd" "0 Q U 01110 size 1 Rm 00001 1 Rn Rd" BHSD => saturating_binary(Add);
    "srhadd urhadd" "0 Q U 01110 size 1 Rm 00010 1 Rn Rd" BHS => rounding_halving_add();
    "and" "0 Q 0 01110 00 1 Rm 00011 1 Rn Rd" B => binary(And);
    "bic" "0 Q 0 01110 01 1 Rm 00011 1 Rn Rd" B => binary(AndNot);
    "orr" "0 Q 0 01110 10 1 Rm 00011 1 Rn Rd" B => or();
    "orn" "0 Q 0 01110 11 1 Rm 00011 1 Rn Rd" B => or_not();
    "eor" "0 Q 1 01110 00 1 Rm 00011 1 Rn Rd" B => binary(Xor);
    "bsl" "0 Q 1 01110 01 1 Rm 00011 1 Rn Rd" B => select_bits();
    "bit" "0 Q 1 01110 10 1 Rm 00011 1 Rn Rd" B => insert_if_true();
    "bif" "0 Q 1 01110 11 1 Rm 00011 1 Rn Rd" B => insert_if_false();
    "shsub uhsub" "0 Q U 01110 size 1 Rm 00100 1 Rn Rd" BHS => halving_subtract();
    "sqsub uqsub" "0 Q U 01110 size 1 Rm 00101 1 Rn Rd" BHSD => saturating_binary(Sub);
    "cmgt cmhi" "0 Q U 01110 size 1 Rm 00110 1 Rn Rd" BHSD => greater();
    "cmge cmhs" "0 Q U 01110 size 1 Rm 00111 1 Rn Rd" BHSD => greater_or_equal();
    "sshl ushl" "0 Q U 01110 size 1 Rm 01000 1 Rn Rd" BHSD => shift_by_register(Truncated);
    "sqshl uqshl" "0 Q U 01110 size 1 Rm 01001 1 Rn Rd" BHSD => saturating_shift_by_register(Truncated);
    "srshl urshl" "0 Q U 01110 size 1 Rm 01010 1 Rn Rd" BHSD => shift_by_register(Rounded);
    "sqrshl uqrshl" "0 Q U 01110 size 1 Rm 01011 1 Rn Rd" BHSD => saturating_shift_by_register(Rounded);
    "smax" "0 Q 0 01110 size 1 Rm 01100 1 Rn Rd" BHS => binary(Max { signed: true });
    "umax" "0 Q 1 01110 size 1 Rm 01100 1 Rn Rd" BHS => binary(Max { signed: false });
    "smin" "0 Q 0 01110 size 1 Rm 01101 1 Rn Rd" BHS => binary(Min { signed: true });
    "umin" "0 Q 1 01110 size 1 Rm 01101 1 Rn Rd" BHS => binary(Min { signed: false });
    "sabd uabd" "0 Q U 01110 size 1 Rm 01110 1 Rn Rd" BHS => absolute_difference();
    "saba uaba" "0 Q U 01110 size 1 Rm 01111 1 Rn Rd" BHS => accumulate_absolute_difference();
    "add" "0 Q 0 01110 size 1 Rm 10000 1 Rn Rd" BHSD => binary(Add);
    "sub" "0 Q 1 01110 size 1 Rm 10000 1 Rn Rd" BHSD => binary(Sub);
    "cmtst" "0 Q 0 01110 size 1 Rm 10001 1 Rn Rd" BHSD => test_bits();
    "cmeq" "0 Q 1 01110 size 1 Rm 10001 1 Rn Rd" BHSD => binary(Equal);
    "mla" "0 Q 0 01110 size 1 Rm 10010 1 Rn Rd" BHS => accumulate_product(Add);
    "mls" "0 Q 1 01110 size 1 Rm 10010 1 Rn Rd" BHS => accumulate_product(Sub);
    "mul" "0 Q 0 01110 size 1 Rm 10011 1 Rn Rd" BHS => binary(Mul);
    "pmul" "0 Q 1 01110 00 1 Rm 10011 1 Rn Rd" B => binary(Polynomial);
    "smaxp" "0 Q 0 01110 size 1 Rm 10100 1 Rn Rd" BHS => pairwise(Max { signed: true });
    "umaxp" "0 Q 1 01110 size 1 Rm 10100 1 Rn Rd" BHS => pairwise(Max { signed: false });
    "sminp" "0 Q 0 01110 size 1 Rm 10101 1 Rn Rd" BHS => pairwise(Min { signed: true });
    "uminp" "0 Q 1 01110 size 1 Rm 10101 1 Rn Rd" BHS => pairwise(Min { signed: false });
    "sqdmulh" "0 Q 0 01110 size 1 Rm 10110 1 Rn Rd" HS => binary(DoublingMulHigh { rounding: false });
    "sqrdmulh" "0 Q 1 01110 size 1 Rm 10110 1 Rn Rd" HS => binary(DoublingMulHigh { rounding: true });
    "addp" "0 Q 0 01110 size 1 Rm 10111 1 Rn Rd" BHSD => pairwise(Add);

    // Advanced SIMD scalar three same
    "sqadd uqadd" "01 U 11110 size 1 Rm 00001 1 Rn Rd" BHSD => saturating_binary(Add);
    "sqsub uqsub" "01 U 11110 size 1 Rm 00101 1 Rn Rd" BHSD => saturating_binary(Sub);
    "cmgt cmhi" "01 U 11110 11 1 Rm 00110 1 Rn Rd" D => greater();
    "cmge cmhs" "01 U 11110 11 1 Rm 00111 1 Rn Rd" D => greater_or_equal();
    "sshl ushl" "01 U 11110 11 1 Rm 01000 1 Rn Rd" D => shift_by_register(Truncated);
    "sqshl uqshl" "01 U 11110 size 1 Rm 01001 1 Rn Rd" BHSD => saturating_shift_by_register(Truncated);
    "srshl urshl" "01 U 11110 11 1 Rm 01010 1 Rn Rd" D => shift_by_register(Rounded);
    "sqrshl uqrshl" "01 U 11110 size 1 Rm 01011 1 Rn Rd" BHSD => saturating_shift_by_register(Rounded);
    "add" "01 0 11110 11 1 Rm 10000 1 Rn Rd" D => binary(Add);
    "sub" "01 1 11110 11 1 Rm 10000 1 Rn Rd" D => binary(Sub);
    "cmtst" "01 0 11110 11 1 Rm 10001 1 Rn Rd" D => test_bits();
    "cmeq" "01 1 11110 11 1 Rm 10001 1 Rn Rd" D => binary(Equal);
    "sqdmulh" "01 0 11110 size 1 Rm 10110 1 Rn Rd" HS => binary(DoublingMulHigh { rounding: false });
    "sqrdmulh" "01 1 11110 size 1 Rm 10110 1 Rn Rd" HS => binary(DoublingMulHigh { rounding: true });

    // Advanced SIMD three-register extension, and scalar three same extra
    "sqrdmlah" "0 Q 1 01110 size 0 Rm 1 0000 1 Rn Rd" HS => accumulate_high(Add);
    "sqrdmlsh" "0 Q 1 01110 size 0 Rm 1 0001 1 Rn Rd" HS => accumulate_high(Sub);
    "sqrdmlah" "01 1 11110 size 0 Rm 1 0000 1 Rn Rd" HS => accumulate_high(Add);
    "sqrdmlsh" "01 1 11110 size 0 Rm 1 0001 1 Rn Rd" HS => accumulate_high(Sub);

    // Advanced SIMD vector x indexed element
    "mla" "0 Q 1 01111 size L M Rm4 0000 H 0 Rn Rd" indexed(HS) => accumulate_product(Add);
    "mls" "0 Q 1 01111 size L M Rm4 0100 H 0 Rn Rd" indexed(HS) => accumulate_product(Sub);
    "mul" "0 Q 0 01111 size L M Rm4 1000 H 0 Rn Rd" indexed(HS) => binary(Mul);
    "sqdmulh" "0 Q 0 01111 size L M Rm4 1100 H 0 Rn Rd" indexed(HS) => binary(DoublingMulHigh { rounding: false });
    "sqrdmulh" "0 Q 0 01111 size L M Rm4 1101 H 0 Rn Rd" indexed(HS) => binary(DoublingMulHigh { rounding: true });
    "sqrdmlah" "0 Q 1 01111 size L M Rm4 1101 H 0 Rn Rd" indexed(HS) => accumulate_high(Add);
    "sqrdmlsh" "0 Q 1 01111 size L M Rm4 1111 H 0 Rn Rd" indexed(HS) => accumulate_high(Sub);

    // Advanced SIMD scalar x indexed element
    "sqdmulh" "01 0 11111 size L M Rm4 1100 H 0 Rn Rd" indexed(HS) => binary(DoublingMulHigh { rounding: false });
    "sqrdmulh" "01 0 11111 size L M Rm4 1101 H 0 Rn Rd" indexed(HS) => binary(DoublingMulHigh { rounding: true });
    "sqrdmlah" "01 1 11111 size L M Rm4 1101 H 0 Rn Rd" indexed(HS) => accumulate_high(Add);
    "sqrdmlsh" "01 1 11111 size L M Rm4 1111 H 0 Rn Rd" indexed(HS) => accumulate_high(Sub);
};

impl Simd<'_> {
    fn binary(&mut self, op: LaneOp) -> Source {
        self.emit(op, self.d, self.n, self.m)
    }

    fn saturating_binary(&mut self, op: LaneOp) -> Source {
        self.saturating(op, self.signed, self.d, self.n, self.m)
    }

    fn pairwise(&mut self, op: LaneOp) -> Source {
        let [even, odd] = self.pairs([self.n, self.m]);
        self.emit(op, self.d, even, odd)
    }

    fn inverted(&mut self, op: LaneOp, left: Source, right: Source) -> Source {
        let opposite = self.emit(op, T[0], left, right);
        self.emit(Xor, self.d, opposite, Source::ONES)
    }

    /// Half a sum or a difference can't overflow if it is made of these two: half of the bits that differ, and the
    /// bits that `carries` finds.
    fn half_and_carries(&mut self, carries: LaneOp) -> [Source; 2] {
        let differing = self.emit(Xor, T[0], self.n, self.m);
        [self.shift_right(T[0], differing, 1, self.signed), self.emit(carries, T[1], self.m, self.n)]
    }

    fn halving_add(&mut self) -> Source {
        let [half, carries] = self.half_and_carries(And);
        self.emit(Add, self.d, carries, half)
    }

    fn rounding_halving_add(&mut self) -> Source {
        let [half, carries] = self.half_and_carries(Or);
        self.emit(Sub, self.d, carries, half)
    }

    fn halving_subtract(&mut self) -> Source {
        let [half, borrows] = self.half_and_carries(AndNot);
        self.emit(Sub, self.d, half, borrows)
    }

    fn or(&mut self) -> Source {
        let is_mov = self.n == self.m;
        self.binary(if is_mov { LaneOp::Copy } else { Or })
    }

    fn or_not(&mut self) -> Source {
        self.inverted(AndNot, self.m, self.n)
    }

    fn select_bits(&mut self) -> Source {
        self.blend(self.d.into(), self.n, self.m)
    }

    fn insert_if_true(&mut self) -> Source {
        self.blend(self.m, self.n, self.d.into())
    }

    fn insert_if_false(&mut self) -> Source {
        self.blend(self.m, self.d.into(), self.n)
    }

    fn greater(&mut self) -> Source {
        self.binary(LaneOp::Greater { signed: self.signed })
    }

    fn greater_or_equal(&mut self) -> Source {
        self.inverted(LaneOp::Greater { signed: self.signed }, self.m, self.n)
    }

    fn test_bits(&mut self) -> Source {
        let common = self.emit(And, T[0], self.n, self.m);
        self.inverted(Equal, common, Source::ZERO)
    }

    fn shift_by_register(&mut self, rest: Rest) -> Source {
        self.binary(LaneOp::ShiftBy { signed: self.signed, rounding: rest == Rounded, saturating: false })
    }

    fn saturating_shift_by_register(&mut self, rest: Rest) -> Source {
        self.binary(LaneOp::ShiftBy { signed: self.signed, rounding: rest == Rounded, saturating: true })
    }

    fn absolute_difference(&mut self) -> Source {
        self.distance(self.d, self.n, self.m)
    }

    fn accumulate_absolute_difference(&mut self) -> Source {
        let difference = self.distance(T[0], self.n, self.m);
        self.accumulate(Add, difference)
    }

    fn accumulate_product(&mut self, op: LaneOp) -> Source {
        let product = self.emit(Mul, T[0], self.n, self.m);
        self.accumulate(op, product)
    }

    fn accumulate_high(&mut self, op: LaneOp) -> Source {
        self.binary(LaneOp::DoublingMulAccumulate { subtract: op == Sub })
    }
}
