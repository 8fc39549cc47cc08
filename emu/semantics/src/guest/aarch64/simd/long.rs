//! Integer instructions whose two operands and result aren't all of one size.

use super::{
    B, BHS, HS, Narrowing, S, Simd, T, indexed,
    shift::Rest::{self, Rounded, Truncated},
    simd_rows,
};
use crate::{
    guest::aarch64::table::Row,
    ir::{
        LaneOp::{self, Add, Sub},
        Size, Source, Vreg,
    },
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD three different
    "saddl uaddl" "0 Q U 01110 size 1 Rm 0000 00 Rn Rd" BHS => long(Add);
    "saddw uaddw" "0 Q U 01110 size 1 Rm 0001 00 Rn Rd" BHS => wide(Add);
    "ssubl usubl" "0 Q U 01110 size 1 Rm 0010 00 Rn Rd" BHS => long(Sub);
    "ssubw usubw" "0 Q U 01110 size 1 Rm 0011 00 Rn Rd" BHS => wide(Sub);
    "addhn" "0 Q 0 01110 size 1 Rm 0100 00 Rn Rd" BHS => high_halves(Add, Truncated);
    "raddhn" "0 Q 1 01110 size 1 Rm 0100 00 Rn Rd" BHS => high_halves(Add, Rounded);
    "sabal uabal" "0 Q U 01110 size 1 Rm 0101 00 Rn Rd" BHS => accumulate_absolute_difference_long();
    "subhn" "0 Q 0 01110 size 1 Rm 0110 00 Rn Rd" BHS => high_halves(Sub, Truncated);
    "rsubhn" "0 Q 1 01110 size 1 Rm 0110 00 Rn Rd" BHS => high_halves(Sub, Rounded);
    "sabdl uabdl" "0 Q U 01110 size 1 Rm 0111 00 Rn Rd" BHS => absolute_difference_long();
    "smlal umlal" "0 Q U 01110 size 1 Rm 1000 00 Rn Rd" BHS => accumulate_long_product(Add);
    "smlsl umlsl" "0 Q U 01110 size 1 Rm 1010 00 Rn Rd" BHS => accumulate_long_product(Sub);
    "smull umull" "0 Q U 01110 size 1 Rm 1100 00 Rn Rd" BHS => multiply_long();
    "sqdmlal" "0 Q 0 01110 size 1 Rm 1001 00 Rn Rd" HS => accumulate_doubled_product(Add);
    "sqdmlsl" "0 Q 0 01110 size 1 Rm 1011 00 Rn Rd" HS => accumulate_doubled_product(Sub);
    "sqdmull" "0 Q 0 01110 size 1 Rm 1101 00 Rn Rd" HS => doubling_multiply_long();
    "pmull" "0 Q 0 01110 00 1 Rm 1110 00 Rn Rd" B => polynomial_long();
    "pmull (of doublewords)" "0 Q 0 01110 11 1 Rm 1110 00 Rn Rd" B => polynomial_of_doublewords();

    // Advanced SIMD scalar three different
    "sqdmlal" "01 0 11110 size 1 Rm 1001 00 Rn Rd" HS => accumulate_doubled_product(Add);
    "sqdmlsl" "01 0 11110 size 1 Rm 1011 00 Rn Rd" HS => accumulate_doubled_product(Sub);
    "sqdmull" "01 0 11110 size 1 Rm 1101 00 Rn Rd" HS => doubling_multiply_long();

    // Advanced SIMD three-register extension
    "sdot udot" "0 Q U 01110 10 0 Rm 1 0010 1 Rn Rd" S => dot_product();

    // Advanced SIMD vector x indexed element
    "smlal umlal" "0 Q U 01111 size L M Rm4 0010 H 0 Rn Rd" indexed(HS) => accumulate_long_product(Add);
    "smlsl umlsl" "0 Q U 01111 size L M Rm4 0110 H 0 Rn Rd" indexed(HS) => accumulate_long_product(Sub);
    "smull umull" "0 Q U 01111 size L M Rm4 1010 H 0 Rn Rd" indexed(HS) => multiply_long();
    "sqdmlal" "0 Q 0 01111 size L M Rm4 0011 H 0 Rn Rd" indexed(HS) => accumulate_doubled_product(Add);
    "sqdmlsl" "0 Q 0 01111 size L M Rm4 0111 H 0 Rn Rd" indexed(HS) => accumulate_doubled_product(Sub);
    "sqdmull" "0 Q 0 01111 size L M Rm4 1011 H 0 Rn Rd" indexed(HS) => doubling_multiply_long();
    "sdot udot" "0 Q U 01111 10 L M Rm4 1110 H 0 Rn Rd" indexed(S) => dot_product();

    // Advanced SIMD scalar x indexed element
    "sqdmlal" "01 0 11111 size L M Rm4 0011 H 0 Rn Rd" indexed(HS) => accumulate_doubled_product(Add);
    "sqdmlsl" "01 0 11111 size L M Rm4 0111 H 0 Rn Rd" indexed(HS) => accumulate_doubled_product(Sub);
    "sqdmull" "01 0 11111 size L M Rm4 1011 H 0 Rn Rd" indexed(HS) => doubling_multiply_long();
};

impl Simd<'_> {
    /// Both operands at twice their size, in the first two temporaries. From here on lanes have that size.
    fn widen_both(&mut self) -> [Source; 2] {
        let operands = [self.widen(T[0], self.n), self.widen(T[1], self.m)];
        self.go_wide();
        operands
    }

    fn long(&mut self, op: LaneOp) -> Source {
        let [left, right] = self.widen_both();
        self.emit(op, self.d, left, right)
    }

    fn wide(&mut self, op: LaneOp) -> Source {
        let right = self.widen(T[1], self.m);
        self.go_wide();
        self.emit(op, self.d, self.n, right)
    }

    fn high_halves(&mut self, op: LaneOp, rest: Rest) {
        let bits = self.size.bits();
        self.go_wide();
        let mut wide = self.emit(op, T[0], self.n, self.m);
        if rest == Rounded {
            wide = self.emit(Add, T[0], wide, self.splat(1 << (bits - 1)));
        }
        let high = self.shift_right(T[0], wide, bits, false);
        self.narrow(high, Narrowing::Truncate);
    }

    fn absolute_difference_long(&mut self) -> Source {
        let [left, right] = self.widen_both();
        self.distance(self.d, left, right)
    }

    fn accumulate_absolute_difference_long(&mut self) -> Source {
        let [left, right] = self.widen_both();
        let difference = self.distance(T[0], left, right);
        self.accumulate(Add, difference)
    }

    fn long_product(&mut self, dst: Vreg) -> Source {
        let [left, right] = self.widen_both();
        if self.size != Size::B64 {
            return self.emit(LaneOp::Mul, dst, left, right);
        }
        self.b.vector(LaneOp::MulWide { signed: self.signed }, Size::B32, self.bytes, dst, left, right);
        dst.into()
    }

    fn multiply_long(&mut self) -> Source {
        self.long_product(self.d)
    }

    fn accumulate_long_product(&mut self, op: LaneOp) -> Source {
        let product = self.long_product(T[0]);
        self.accumulate(op, product)
    }

    fn doubled_product(&mut self, dst: Vreg) -> Source {
        let product = self.long_product(T[0]);
        self.saturating(Add, true, dst, product, product)
    }

    fn doubling_multiply_long(&mut self) -> Source {
        self.doubled_product(self.d)
    }

    fn accumulate_doubled_product(&mut self, op: LaneOp) -> Source {
        let product = self.doubled_product(T[0]);
        self.saturating(op, true, self.d, self.d.into(), product)
    }

    fn polynomial_long(&mut self) -> Source {
        self.signed = false;
        self.long(LaneOp::Polynomial)
    }

    fn polynomial_of_doublewords(&mut self) {
        let mut operands = [self.n, self.m];
        if self.is_upper() {
            for (operand, temporary) in operands.iter_mut().zip(T) {
                self.b.shuffle(Size::B64, temporary, [*operand; 2], |_| Some(1));
                *operand = temporary.into();
            }
        }
        self.b.vector(LaneOp::PolynomialWide, Size::B64, 16, self.d, operands[0], operands[1]);
    }

    /// The lower and the upper half of each lane, extended in place.
    fn halves(&mut self, [lower, upper]: [Vreg; 2], operand: Source) -> [Source; 2] {
        let bits = self.size.bits() / 2;
        let raised = self.emit_unary(LaneOp::ShiftLeft(bits), lower, operand);
        [self.shift_right(lower, raised, bits, self.signed), self.shift_right(upper, operand, bits, self.signed)]
    }

    /// Adds each lane to its neighbour. From here on lanes have twice the size. Uses the first two temporaries.
    pub(super) fn add_neighbours(&mut self, dst: Vreg, operand: Source) -> Source {
        self.size = self.size.doubled();
        let [lower, upper] = self.halves([T[0], T[1]], operand);
        self.emit(Add, dst, lower, upper)
    }

    fn dot_product(&mut self) {
        self.size = Size::B16;
        let left = self.halves([T[0], T[1]], self.n);
        let right = self.halves([T[2], T[3]], self.m);
        let products = [0, 1].map(|odd| self.emit(LaneOp::Mul, T[2 + odd], left[odd], right[odd]));
        for product in products {
            self.size = Size::B16;
            let sums = self.add_neighbours(T[0], product);
            self.accumulate(Add, sums);
        }
    }
}
