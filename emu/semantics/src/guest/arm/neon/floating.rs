//! NEON's floating point. It works on singles, rounds to nearest, flushes to zero and gives the default NaN, whatever
//! FPSCR says (A2.7).

use super::{
    super::{
        Translator,
        lanes::{T, VM},
        vfp::DIRECTED_ROUNDINGS,
    },
    shape::Neon,
};
use crate::{
    guest::Bits,
    ir::{Float, FloatOp, Format, LaneOp, Op, Rounding, Size, Source, Vreg},
    soft,
};

const SIGN: u64 = Format::Single.sign_bit();
/// Also the mask of the exponent.
const INFINITY: u64 = 0x7f80_0000;
const HALF: u64 = Format::Single.power_of_two(-1);
const TWO: u64 = Format::Single.power_of_two(1);
const THREE: u64 = 0x4040_0000;

impl Translator<'_> {
    /// In both, field `r` is the number of right angles.
    pub(super) fn vcmla(&mut self) -> Option<()> {
        let quarters = self.field('r');
        self.same(Size::B32..=Size::B32)?.vcmla(quarters)
    }

    /// The scalar is one complex number, and so a whole D register.
    pub(super) fn vcmla_by_scalar(&mut self) -> Option<()> {
        let (quarters, is_quad) = (self.field('r'), self.is_quad());
        let mut neon = self.registers(Size::B32..=Size::B32, [is_quad, is_quad, false])?;
        neon.m = VM.double(neon.word).broadcast(neon.b, T[4]);
        neon.vcmla(quarters)
    }
}

impl Neon<'_> {
    fn push_float(&mut self, float: Float) -> Source {
        self.b.push(Op::Float(Float { standard_controls: true, ..float }));
        float.dst.into()
    }

    /// The result is in the first temporary.
    fn calculate(&mut self, op: FloatOp, inputs: &[Source]) -> Source {
        self.push_float(Float::new(op, Format::Single, self.lanes(), T[0], inputs))
    }

    fn finish_float(&mut self, op: FloatOp, inputs: &[Source]) -> Option<()> {
        let result = self.calculate(op, inputs);
        self.set(result)
    }

    fn magnitude(&mut self, dst: Vreg, value: Source) -> Source {
        self.emit(LaneOp::And, dst, value, self.splat(!SIGN))
    }

    pub fn float(&mut self, op: FloatOp) -> Option<()> {
        self.finish_float(op, &[self.n, self.m])
    }

    fn float_of_one(&mut self, op: FloatOp, rounding: Option<Rounding>) -> Option<()> {
        let result = self.push_float(Float::new(op, Format::Single, self.lanes(), T[0], &[self.m]).rounded(rounding));
        self.set(result)
    }

    /// `AndNot` clears the signs, and `Xor` flips them.
    pub fn change_signs(&mut self, op: LaneOp) -> Option<()> {
        self.finish(op, self.m, self.splat(SIGN))
    }

    pub fn float_absolute_difference(&mut self) -> Option<()> {
        let difference = self.calculate(FloatOp::Sub, &[self.n, self.m]);
        let magnitude = self.magnitude(T[0], difference);
        self.set(magnitude)
    }

    pub fn compare_magnitudes(&mut self, op: FloatOp) -> Option<()> {
        let magnitudes = [self.magnitude(T[0], self.n), self.magnitude(T[1], self.m)];
        self.finish_float(op, &magnitudes)
    }

    /// The product is rounded, and then `op` adds or subtracts it.
    pub fn float_accumulate(&mut self, op: FloatOp) -> Option<()> {
        let (product, old) = (self.calculate(FloatOp::Mul, &[self.n, self.m]), self.old());
        self.finish_float(op, &[old, product])
    }

    pub fn fused_accumulate(&mut self, negate_product: bool) -> Option<()> {
        let old = self.old();
        self.finish_float(FloatOp::MulAdd { negate_product, negate_addend: false }, &[self.n, self.m, old])
    }

    /// `factor`, but zero where it is infinite and the other factor counts as zero. Uses the second temporary.
    fn finite_against_zero(&mut self, dst: Vreg, factor: Source, other: Source) -> Source {
        let magnitude = self.magnitude(dst, factor);
        let is_infinite = self.emit(LaneOp::Equal, dst, magnitude, self.splat(INFINITY));
        let exponent = self.emit(LaneOp::And, T[1], other, self.splat(INFINITY));
        let is_zero = self.emit(LaneOp::Equal, T[1], exponent, Source::ZERO);
        let both = self.emit(LaneOp::And, dst, is_infinite, is_zero);
        self.emit(LaneOp::AndNot, dst, factor, both)
    }

    /// `constant - n * m`. Unlike AArch64's it rounds the product, in which zero times infinity is zero.
    fn newton_step(&mut self, constant: u64) -> Source {
        let factors = [self.finite_against_zero(T[0], self.n, self.m), self.finite_against_zero(T[2], self.m, self.n)];
        let product = self.calculate(FloatOp::Mul, &factors);
        self.calculate(FloatOp::Sub, &[self.splat(constant), product])
    }

    pub fn float_estimate(&mut self, square_root: bool) -> Option<()> {
        self.float_of_one(FloatOp::ReciprocalEstimate { square_root }, None)
    }

    pub fn vrecps(&mut self) -> Option<()> {
        let step = self.newton_step(TWO);
        self.set(step)
    }

    pub fn vrsqrts(&mut self) -> Option<()> {
        let twice = self.newton_step(THREE);
        self.finish_float(FloatOp::Mul, &[twice, self.splat(HALF)])
    }

    pub fn vrint(&mut self, rounding: Rounding, exact: bool) -> Option<()> {
        self.float_of_one(FloatOp::Round { exact }, Some(rounding))
    }

    /// `scale` is the number of bits after the point.
    fn convert_to_integer(&mut self, rounding: Rounding, scale: u8) -> Option<()> {
        self.float_of_one(FloatOp::ToInteger { signed: self.signed, size: Size::B32, scale }, Some(rounding))
    }

    fn convert_from_integer(&mut self, scale: u8) -> Option<()> {
        self.float_of_one(FloatOp::FromInteger { signed: self.signed, size: Size::B32, scale }, None)
    }

    pub fn convert(&mut self, to_integer: bool, scale: u8) -> Option<()> {
        if to_integer { self.convert_to_integer(Rounding::TowardZero, scale) } else { self.convert_from_integer(scale) }
    }

    pub fn convert_fixed(&mut self, to_integer: bool) -> Option<()> {
        self.convert(to_integer, self.right_amount())
    }

    /// `vcvta`, `vcvtn`, `vcvtp` and `vcvtm`.
    pub fn convert_directed(&mut self) -> Option<()> {
        self.convert_to_integer(DIRECTED_ROUNDINGS[self.word.bits(9, 8) as usize], 0)
    }

    pub fn convert_to_halves(&mut self) -> Option<()> {
        let halves = self.calculate(FloatOp::Convert(Format::Half), &[self.m]);
        self.d.write(self.b, halves);
        Some(())
    }

    pub fn convert_from_halves(&mut self) -> Option<()> {
        self.push_float(Float::new(FloatOp::Convert(Format::Single), Format::Half, 4, T[0], &[self.m]));
        self.set(T[0].into())
    }

    /// The complex numbers of the second operand, turned by so many right angles. In the second temporary.
    fn turned(&mut self, quarters: u32) -> Source {
        let parts = self.shuffle(T[1], [self.m; 2], |lane| lane ^ u8::from(quarters.bit(0)));
        let is_negated = [matches!(quarters, 1 | 2), matches!(quarters, 2 | 3)];
        let signs = soft::collect_lanes(Size::B32, 4, |lane| SIGN * u64::from(is_negated[usize::from(lane % 2)]));
        self.emit(LaneOp::Xor, T[1], parts, Source::constant(signs))
    }

    pub fn vcadd(&mut self, quarters: u32) -> Option<()> {
        let turned = self.turned(quarters);
        self.finish_float(FloatOp::Add, &[self.n, turned])
    }

    /// Of the first operand it takes the real parts, or for an odd number of right angles the imaginary ones.
    fn vcmla(&mut self, quarters: u32) -> Option<()> {
        self.m = self.turned(quarters);
        self.n = self.shuffle(T[0], [self.n; 2], |lane| lane & !1 | u8::from(quarters.bit(0)));
        self.fused_accumulate(false)
    }
}
