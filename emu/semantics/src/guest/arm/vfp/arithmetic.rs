//! Floating-point data-processing instructions (A7.5). Field `z` selects doubles.

use trapbox_isa::Trap;

use super::super::{
    Translator,
    lanes::{Lane, RegisterField, T, VD, VM, VN},
    status::{FLOAT_FLAGS, VECTOR_LENGTH, VECTOR_STRIDE},
};
use crate::{
    guest::require,
    ir::{Condition, Float, FloatOp, Format, LaneOp, Reg, Rounding, Size, Source, Test, Vreg},
    soft::arm::{FP_TO_FIXED_JS, vfp_expand_imm},
};

/// `FPDecodeRM`: for the instructions that bring their own rounding mode.
pub const DIRECTED_ROUNDINGS: [Rounding; 4] =
    [Rounding::NearestAway, Rounding::NearestEven, Rounding::Up, Rounding::Down];

/// Which terms of a multiplication and addition are negated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Negated {
    Neither,
    Product,
    Addend,
    Both,
}

impl Negated {
    fn product(self) -> bool {
        matches!(self, Self::Product | Self::Both)
    }

    fn addend(self) -> bool {
        matches!(self, Self::Addend | Self::Both)
    }
}

impl Translator<'_> {
    fn format(&self) -> Format {
        if self.flag('z') { Format::Double } else { Format::Single }
    }

    pub(super) fn float_register(&self, field: RegisterField) -> Lane {
        field.read(self.word, self.format().size())
    }

    fn single_register(&self, field: RegisterField) -> Lane {
        field.read(self.word, Size::B32)
    }

    fn read_float(&mut self, field: RegisterField, spare: Vreg) -> Source {
        self.float_register(field).read(self.b, spare)
    }

    fn factors(&mut self) -> [Source; 2] {
        [self.read_float(VN, T[1]), self.read_float(VM, T[2])]
    }

    pub(super) fn write_float(&mut self, value: Source) -> Option<()> {
        self.float_register(VD).write(self.b, value);
        Some(())
    }

    /// The result is in the first temporary.
    fn scalar_operation(
        &mut self,
        op: FloatOp,
        format: Format,
        rounding: Option<Rounding>,
        inputs: &[Source],
    ) -> Source {
        self.b.float(Float::new(op, format, 1, T[0], inputs).rounded(rounding));
        T[0].into()
    }

    fn calculate(&mut self, op: FloatOp, inputs: &[Source]) -> Source {
        self.scalar_operation(op, self.format(), None, inputs)
    }

    /// `AndNot` clears the sign and `Xor` flips it, even a NaN's.
    fn change_sign(&mut self, op: LaneOp, dst: Vreg, value: Source) -> Source {
        let format = self.format();
        self.b.vector(op, format.size(), 16, dst, value, Source::splat(format.size(), format.sign_bit()));
        dst.into()
    }

    fn negated_if(&mut self, negates: bool, dst: Vreg, value: Source) -> Source {
        if negates { self.change_sign(LaneOp::Xor, dst, value) } else { value }
    }

    pub(super) fn two_operands(&mut self, op: FloatOp) -> Option<()> {
        self.vectorizable(|this| {
            let operands = this.factors();
            this.calculate(op, &operands)
        })
    }

    /// The product is rounded, and then the sum.
    pub(super) fn multiply_accumulate(&mut self, negated: Negated) -> Option<()> {
        self.vectorizable(|this| {
            let factors = this.factors();
            let product = this.calculate(FloatOp::Mul, &factors);
            let product = this.negated_if(negated.product(), T[0], product);
            let addend = this.read_float(VD, T[1]);
            let addend = this.negated_if(negated.addend(), T[1], addend);
            this.calculate(FloatOp::Add, &[addend, product])
        })
    }

    pub(super) fn vnmul(&mut self) -> Option<()> {
        self.vectorizable(|this| {
            let factors = this.factors();
            let product = this.calculate(FloatOp::Mul, &factors);
            this.change_sign(LaneOp::Xor, T[0], product)
        })
    }

    pub(super) fn fused_multiply_accumulate(&mut self, negated: Negated) -> Option<()> {
        // These came when short vectors had gone.
        self.b.guard_float_controls();
        if !self.b.assumes_usual_controls {
            self.b.trap_if(Test::any_bit(Reg::FLOAT_CONTROL, VECTOR_LENGTH | VECTOR_STRIDE), Trap::Undefined);
        }
        let [n, m] = self.factors();
        let addend = self.read_float(VD, T[3]);
        let op = FloatOp::MulAdd { negate_product: negated.product(), negate_addend: negated.addend() };
        let sum = self.calculate(op, &[n, m, addend]);
        self.write_float(sum)
    }

    pub(super) fn move_float_constant(&mut self) -> Option<()> {
        let format = self.format();
        self.vectorizable(|this| Source::splat(format.size(), vfp_expand_imm(format, this.field('i'))))
    }

    pub(super) fn move_float(&mut self) -> Option<()> {
        self.vectorizable(|this| this.read_float(VM, T[0]))
    }

    /// `vabs` and `vneg`.
    pub(super) fn move_with_sign(&mut self, op: LaneOp) -> Option<()> {
        self.vectorizable(|this| {
            let value = this.read_float(VM, T[0]);
            this.change_sign(op, T[0], value)
        })
    }

    pub(super) fn vsqrt(&mut self) -> Option<()> {
        self.vectorizable(|this| {
            let value = this.read_float(VM, T[0]);
            this.calculate(FloatOp::Sqrt, &[value])
        })
    }

    /// `vmaxnm` and `vminnm`.
    pub(super) fn extremum(&mut self, op: FloatOp) -> Option<()> {
        let operands = self.factors();
        let result = self.calculate(op, &operands);
        self.write_float(result)
    }

    /// With register `m` or with zero. Field `e` makes a quiet NaN invalid too.
    pub(super) fn vcmp(&mut self) -> Option<()> {
        let left = self.read_float(VD, T[1]);
        let right = if self.has('m') { self.read_float(VM, T[2]) } else { Source::ZERO };
        self.calculate(FloatOp::Order { signaling: self.flag('e') }, &[left, right]);
        self.b.first_lane(FLOAT_FLAGS, T[0], Size::B32, false);
        Some(())
    }

    pub(super) fn vsel(&mut self) -> Option<()> {
        let conditions = [Condition::Equal, Condition::Overflow, Condition::GreaterOrEqual, Condition::Greater];
        let [chosen, other] = [self.b.temporary(), self.b.temporary()];
        self.float_register(VN).read_into(self.b, chosen, false);
        self.float_register(VM).read_into(self.b, other, false);
        self.b.select(chosen, Test::Flags(conditions[self.field('c') as usize]), chosen, other);
        self.float_register(VD).write_from(self.b, chosen);
        Some(())
    }

    /// The mode in field `r`.
    pub(super) fn directed_rounding(&self) -> Option<Rounding> {
        Some(DIRECTED_ROUNDINGS[self.field('r') as usize])
    }

    fn convert(&mut self, op: FloatOp, format: Format, rounding: Option<Rounding>, dst: Lane, src: Lane) -> Option<()> {
        let value = src.read(self.b, T[0]);
        let result = self.scalar_operation(op, format, rounding, &[value]);
        dst.write(self.b, result);
        Some(())
    }

    pub(super) fn vrint(&mut self, rounding: Option<Rounding>, exact: bool) -> Option<()> {
        self.convert(
            FloatOp::Round { exact },
            self.format(),
            rounding,
            self.float_register(VD),
            self.float_register(VM),
        )
    }

    pub(super) fn change_precision(&mut self) -> Option<()> {
        let to = if self.flag('z') { Format::Single } else { Format::Double };
        self.convert(FloatOp::Convert(to), self.format(), None, VD.read(self.word, to.size()), self.float_register(VM))
    }

    /// Field `t` selects the top half of the S register.
    fn half_register(&self, field: RegisterField) -> Lane {
        self.single_register(field).element(Size::B16, self.field('t'))
    }

    pub(super) fn convert_from_half(&mut self) -> Option<()> {
        let op = FloatOp::Convert(self.format());
        self.convert(op, Format::Half, None, self.float_register(VD), self.half_register(VM))
    }

    pub(super) fn convert_to_half(&mut self) -> Option<()> {
        let op = FloatOp::Convert(Format::Half);
        self.convert(op, self.format(), None, self.half_register(VD), self.float_register(VM))
    }

    /// In these two, field `s` makes the integer signed.
    pub(super) fn convert_from_integer(&mut self) -> Option<()> {
        let op = FloatOp::FromInteger { signed: self.flag('s'), size: Size::B32, scale: 0 };
        self.convert(op, self.format(), None, self.float_register(VD), self.single_register(VM))
    }

    pub(super) fn convert_to_integer(&mut self, rounding: Option<Rounding>) -> Option<()> {
        let op = FloatOp::ToInteger { signed: self.flag('s'), size: Size::B32, scale: 0 };
        self.convert(op, self.format(), rounding, self.single_register(VD), self.float_register(VM))
    }

    /// The size of a fixed-point number, and its bits after the point. Field `x` selects 32 bits, and `i:j` is how
    /// many come before the point.
    fn fixed_point(&self) -> Option<(Size, u8)> {
        let size = if self.flag('x') { Size::B32 } else { Size::B16 };
        let whole_bits = (self.field('i') << 1 | self.field('j')) as u8;
        require(whole_bits <= size.bits()).map(|()| (size, size.bits() - whole_bits))
    }

    /// In these two, field `u` makes the number unsigned, and FPSCR has no say in the rounding.
    pub(super) fn convert_from_fixed(&mut self) -> Option<()> {
        let ((size, scale), register) = (self.fixed_point()?, self.float_register(VD));
        let op = FloatOp::FromInteger { signed: !self.flag('u'), size, scale };
        self.convert(op, self.format(), Some(Rounding::NearestEven), register, register)
    }

    pub(super) fn convert_to_fixed(&mut self) -> Option<()> {
        let ((size, scale), signed) = (self.fixed_point()?, !self.flag('u'));
        let value = self.read_float(VD, T[0]);
        let op = FloatOp::ToInteger { signed, size, scale };
        self.scalar_operation(op, self.format(), Some(Rounding::TowardZero), &[value]);
        let extended = self.b.temporary();
        self.b.first_lane(extended, T[0], size, signed);
        self.float_register(VD).write_from(self.b, extended);
        Some(())
    }

    pub(super) fn vjcvt(&mut self) -> Option<()> {
        let value = self.b.temporary();
        VM.double(self.word).read_into(self.b, value, false);
        self.b.call(FP_TO_FIXED_JS, value, &[value], 0);
        self.b.extract(FLOAT_FLAGS, value, 32, 4);
        self.single_register(VD).write_from(self.b, value);
        Some(())
    }
}
