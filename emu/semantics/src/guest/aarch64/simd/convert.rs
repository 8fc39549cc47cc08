//! Rounding floats, and converting them to and from integers and other formats.

use super::{H, IMMH_HSD, S, SD, Simd, T, simd_rows};
use crate::{
    guest::aarch64::{
        float::{ROUND, ROUND_32, ROUND_64, ROUND_EXACT},
        table::Row,
    },
    ir::{
        Float, FloatOp,
        Rounding::{self, Down, NearestAway, NearestEven, ToOdd, TowardZero, Up},
        Size,
    },
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD two-register miscellaneous
    "frintn" "0 Q 0 01110 0 sz 10000 11000 10 Rn Rd" SD => round(ROUND, Some(NearestEven));
    "frintp" "0 Q 0 01110 1 sz 10000 11000 10 Rn Rd" SD => round(ROUND, Some(Up));
    "frintm" "0 Q 0 01110 0 sz 10000 11001 10 Rn Rd" SD => round(ROUND, Some(Down));
    "frintz" "0 Q 0 01110 1 sz 10000 11001 10 Rn Rd" SD => round(ROUND, Some(TowardZero));
    "frinta" "0 Q 1 01110 0 sz 10000 11000 10 Rn Rd" SD => round(ROUND, Some(NearestAway));
    "frintx" "0 Q 1 01110 0 sz 10000 11001 10 Rn Rd" SD => round(ROUND_EXACT, None);
    "frinti" "0 Q 1 01110 1 sz 10000 11001 10 Rn Rd" SD => round(ROUND, None);
    "frint32z" "0 Q 0 01110 0 sz 10000 11110 10 Rn Rd" SD => round(ROUND_32, Some(TowardZero));
    "frint32x" "0 Q 1 01110 0 sz 10000 11110 10 Rn Rd" SD => round(ROUND_32, None);
    "frint64z" "0 Q 0 01110 0 sz 10000 11111 10 Rn Rd" SD => round(ROUND_64, Some(TowardZero));
    "frint64x" "0 Q 1 01110 0 sz 10000 11111 10 Rn Rd" SD => round(ROUND_64, None);
    "fcvtns fcvtnu" "0 Q U 01110 0 sz 10000 11010 10 Rn Rd" SD => make_integers(NearestEven, 0);
    "fcvtps fcvtpu" "0 Q U 01110 1 sz 10000 11010 10 Rn Rd" SD => make_integers(Up, 0);
    "fcvtms fcvtmu" "0 Q U 01110 0 sz 10000 11011 10 Rn Rd" SD => make_integers(Down, 0);
    "fcvtzs fcvtzu" "0 Q U 01110 1 sz 10000 11011 10 Rn Rd" SD => make_integers(TowardZero, 0);
    "fcvtas fcvtau" "0 Q U 01110 0 sz 10000 11100 10 Rn Rd" SD => make_integers(NearestAway, 0);
    "scvtf ucvtf" "0 Q U 01110 0 sz 10000 11101 10 Rn Rd" SD => make_floats(0);

    // Advanced SIMD two-register miscellaneous (FP16)
    "frintn" "0 Q 0 01110 0 111100 11000 10 Rn Rd" H => round(ROUND, Some(NearestEven));
    "frintp" "0 Q 0 01110 1 111100 11000 10 Rn Rd" H => round(ROUND, Some(Up));
    "frintm" "0 Q 0 01110 0 111100 11001 10 Rn Rd" H => round(ROUND, Some(Down));
    "frintz" "0 Q 0 01110 1 111100 11001 10 Rn Rd" H => round(ROUND, Some(TowardZero));
    "frinta" "0 Q 1 01110 0 111100 11000 10 Rn Rd" H => round(ROUND, Some(NearestAway));
    "frintx" "0 Q 1 01110 0 111100 11001 10 Rn Rd" H => round(ROUND_EXACT, None);
    "frinti" "0 Q 1 01110 1 111100 11001 10 Rn Rd" H => round(ROUND, None);
    "fcvtns fcvtnu" "0 Q U 01110 0 111100 11010 10 Rn Rd" H => make_integers(NearestEven, 0);
    "fcvtps fcvtpu" "0 Q U 01110 1 111100 11010 10 Rn Rd" H => make_integers(Up, 0);
    "fcvtms fcvtmu" "0 Q U 01110 0 111100 11011 10 Rn Rd" H => make_integers(Down, 0);
    "fcvtzs fcvtzu" "0 Q U 01110 1 111100 11011 10 Rn Rd" H => make_integers(TowardZero, 0);
    "fcvtas fcvtau" "0 Q U 01110 0 111100 11100 10 Rn Rd" H => make_integers(NearestAway, 0);
    "scvtf ucvtf" "0 Q U 01110 0 111100 11101 10 Rn Rd" H => make_floats(0);

    // Advanced SIMD scalar two-register miscellaneous
    "fcvtns fcvtnu" "01 U 11110 0 sz 10000 11010 10 Rn Rd" SD => make_integers(NearestEven, 0);
    "fcvtps fcvtpu" "01 U 11110 1 sz 10000 11010 10 Rn Rd" SD => make_integers(Up, 0);
    "fcvtms fcvtmu" "01 U 11110 0 sz 10000 11011 10 Rn Rd" SD => make_integers(Down, 0);
    "fcvtzs fcvtzu" "01 U 11110 1 sz 10000 11011 10 Rn Rd" SD => make_integers(TowardZero, 0);
    "fcvtas fcvtau" "01 U 11110 0 sz 10000 11100 10 Rn Rd" SD => make_integers(NearestAway, 0);
    "scvtf ucvtf" "01 U 11110 0 sz 10000 11101 10 Rn Rd" SD => make_floats(0);

    // Advanced SIMD scalar two-register miscellaneous (FP16)
    "fcvtns fcvtnu" "01 U 11110 0 111100 11010 10 Rn Rd" H => make_integers(NearestEven, 0);
    "fcvtps fcvtpu" "01 U 11110 1 111100 11010 10 Rn Rd" H => make_integers(Up, 0);
    "fcvtms fcvtmu" "01 U 11110 0 111100 11011 10 Rn Rd" H => make_integers(Down, 0);
    "fcvtzs fcvtzu" "01 U 11110 1 111100 11011 10 Rn Rd" H => make_integers(TowardZero, 0);
    "fcvtas fcvtau" "01 U 11110 0 111100 11100 10 Rn Rd" H => make_integers(NearestAway, 0);
    "scvtf ucvtf" "01 U 11110 0 111100 11101 10 Rn Rd" H => make_floats(0);

    // Between formats
    "fcvtn" "0 Q 0 01110 00 10000 10110 10 Rn Rd" H => narrow_floats(None);
    "fcvtn" "0 Q 0 01110 01 10000 10110 10 Rn Rd" S => narrow_floats(None);
    "fcvtl" "0 Q 0 01110 00 10000 10111 10 Rn Rd" H => widen_floats();
    "fcvtl" "0 Q 0 01110 01 10000 10111 10 Rn Rd" S => widen_floats();
    "fcvtxn" "0 Q 1 01110 01 10000 10110 10 Rn Rd" S => narrow_floats(Some(ToOdd));
    "fcvtxn" "01 1 11110 01 10000 10110 10 Rn Rd" S => narrow_floats(Some(ToOdd));

    // Advanced SIMD shift by immediate, and scalar shift by immediate
    "scvtf ucvtf (fixed-point)" "0 Q U 011110 immh immb 11100 1 Rn Rd" IMMH_HSD => make_floats_of_fixed_point();
    "fcvtzs fcvtzu (fixed-point)" "0 Q U 011110 immh immb 11111 1 Rn Rd" IMMH_HSD => make_fixed_point();
    "scvtf ucvtf (fixed-point)" "01 U 111110 immh immb 11100 1 Rn Rd" IMMH_HSD => make_floats_of_fixed_point();
    "fcvtzs fcvtzu (fixed-point)" "01 U 111110 immh immb 11111 1 Rn Rd" IMMH_HSD => make_fixed_point();
};

impl Simd<'_> {
    /// Without `rounding`, FPCR has the mode.
    fn round(&mut self, op: FloatOp, rounding: Option<Rounding>) {
        self.b.float(self.operation(op, self.d, &[self.n]).rounded(rounding));
    }

    /// The integers have `scale` bits after their point.
    fn make_integers(&mut self, rounding: Rounding, scale: u8) {
        self.round(FloatOp::ToInteger { signed: self.signed, size: self.size, scale }, Some(rounding));
    }

    fn make_floats(&mut self, scale: u8) {
        self.round(FloatOp::FromInteger { signed: self.signed, size: self.size, scale }, None);
    }

    fn make_fixed_point(&mut self) {
        self.make_integers(TowardZero, self.right_amount());
    }

    fn make_floats_of_fixed_point(&mut self) {
        self.make_floats(self.right_amount());
    }

    fn narrow_floats(&mut self, rounding: Option<Rounding>) {
        let narrow = self.format();
        self.go_wide();
        let dst = if self.is_upper() { T[0] } else { self.d };
        self.b.float(self.operation(FloatOp::Convert(narrow), dst, &[self.n]).rounded(rounding));
        if self.is_upper() {
            self.b.insert_lane(Size::B64, self.d, 1, dst.into(), 0);
        }
    }

    fn widen_floats(&mut self) {
        let narrow = self.format();
        let half = u8::from(self.is_upper());
        self.go_wide();
        self.b.shuffle(Size::B64, T[0], [self.n; 2], |_| Some(half));
        self.b.float(Float::new(FloatOp::Convert(self.format()), narrow, self.lanes(), self.d, &[T[0].into()]));
    }
}
