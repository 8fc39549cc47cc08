//! SSE's floating point. Its rules are in `soft::sse`.

use super::{Instruction, OPERANDS, SCRATCH};
use crate::{
    ir::{Float, FloatOp, Format, LaneOp, Op, Reg, Rounding, Size, Source, Test, Vreg},
    soft::sse,
};

/// What the last two letters of a mnemonic say.
#[derive(Clone, Copy)]
pub struct Shape {
    format: Format,
    lanes: u8,
}

pub const PS: Shape = Shape { format: Format::Single, lanes: 4 };
pub const PD: Shape = Shape { format: Format::Double, lanes: 2 };
pub const SS: Shape = Shape { format: Format::Single, lanes: 1 };
pub const SD: Shape = Shape { format: Format::Double, lanes: 1 };
/// The low half of a vector, for conversions to and from wider lanes or MMX.
pub const TWO_SINGLES: Shape = Shape { format: Format::Single, lanes: 2 };

impl Shape {
    /// A scalar leaves the rest of its destination.
    fn operation(self, op: FloatOp, dst: Vreg, sources: &[Source]) -> Float {
        Float { merges: self.lanes == 1, ..Float::new(op, self.format, self.lanes, dst, sources) }
    }

    fn size(self) -> Size {
        self.format.size()
    }
}

impl Instruction<'_> {
    /// Comes after the operands are read, and before the first operation on floats.
    fn begin_floats(&mut self) {
        // That has happened even if the operation traps.
        if self.has_mmx_operand() {
            self.enter_mmx();
        }
        self.b.guard_float_controls();
        if !self.b.assumes_usual_controls {
            self.b.push(Op::MayTrapFloats(Test::any_bit(Reg::FLOAT_CONTROL, sse::MASKS)));
        }
    }

    fn float(&mut self, float: Float) {
        self.begin_floats();
        self.b.float(float);
    }
}

pub fn binary(x: &mut Instruction<'_>, op: FloatOp, shape: Shape) {
    let operands = x.vectors();
    x.float(shape.operation(op, x.result(), &operands));
}

fn of_second(x: &mut Instruction<'_>, op: FloatOp, shape: Shape) -> Float {
    let src = x.vector(1);
    shape.operation(op, x.result(), &[src.into()])
}

/// Of the second operand.
pub fn unary(x: &mut Instruction<'_>, op: FloatOp, shape: Shape) {
    let float = of_second(x, op, shape);
    x.float(float);
}

pub fn round(x: &mut Instruction<'_>, shape: Shape) {
    const AS_MXCSR_SAYS: u8 = 4;
    const QUIETLY: u8 = 8;
    let control = x.imm8();
    let float = of_second(x, FloatOp::Round { exact: control & QUIETLY == 0 }, shape);
    x.float(float.rounded((control & AS_MXCSR_SAYS == 0).then_some(sse::ROUNDINGS[usize::from(control & 3)])));
}

/// `cmpps` and its kin. The upper four predicates are the opposites of the lower four.
pub fn compare_lanes(x: &mut Instruction<'_>, shape: Shape) {
    let predicates = [FloatOp::Equal, FloatOp::Less, FloatOp::LessOrEqual, FloatOp::Unordered];
    binary(x, predicates[usize::from(x.imm8() & 3)], shape);
    if x.imm8() & 4 != 0 {
        let lanes = u128::MAX >> (128 - shape.lanes * shape.size().bits());
        x.bitwise(LaneOp::Xor, x.result(), x.result(), Source::constant(lanes));
    }
}

/// `comiss`, `ucomiss` and their kin.
pub fn compare(x: &mut Instruction<'_>, format: Format, signaling: bool) {
    let [left, right] = [0, 1].map(|operand| x.vector(operand));
    x.begin_floats();
    x.b.push(Op::CompareFloats { format, left, right: right.into(), signaling });
}

/// Into a general-purpose register, or into lanes of 32 bits.
pub fn to_integer(x: &mut Instruction<'_>, shape: Shape, rounding: Option<Rounding>) {
    let gpr = x.gpr(0);
    let size = gpr.map_or(Size::B32, |gpr| gpr.size);
    let float = of_second(x, FloatOp::ToInteger { signed: true, size, scale: 0 }, shape).rounded(rounding);
    let Some(gpr) = gpr else { return x.float(float) };
    x.float(Float { dst: SCRATCH[0], merges: false, ..float });
    x.b.first_lane(gpr.reg, SCRATCH[0], size, false);
}

pub fn from_integer(x: &mut Instruction<'_>, shape: Shape) {
    let size = if shape.lanes == 1 { x.size(1) } else { Size::B32 };
    let float = of_second(x, FloatOp::FromInteger { signed: true, size, scale: 0 }, shape);
    x.float(Float { merges: shape.lanes * shape.size().bytes() < 16, ..float });
}

/// `haddps` and its kin.
pub fn horizontal(x: &mut Instruction<'_>, op: FloatOp, shape: Shape) {
    let pairs = x.pairs(shape.size());
    x.float(shape.operation(op, x.result(), &pairs));
}

/// `addsubps` and `addsubpd` add, with the sign of each even lane changed unless it is a NaN.
pub fn add_and_subtract(x: &mut Instruction<'_>, shape: Shape) {
    let ([left, right], size) = (x.vectors(), shape.size());
    let [changed, is_nan] = SCRATCH;
    let sign = shape.format.sign_bit();
    let infinity = shape.format.power_of_two(shape.format.bias() + 1);
    let even_signs = crate::soft::collect_lanes(size, shape.lanes, |lane| if lane % 2 == 0 { sign } else { 0 });
    x.bitwise(LaneOp::And, is_nan, right, Source::splat(size, !sign));
    x.lanes(LaneOp::Greater { signed: true }, size, is_nan, is_nan, Source::splat(size, infinity));
    x.bitwise(LaneOp::AndNot, changed, Source::constant(even_signs), is_nan);
    x.bitwise(LaneOp::Xor, changed, changed, right);
    x.float(shape.operation(FloatOp::Add, x.result(), &[left, changed.into()]));
}

/// `dpps` and `dppd`. The immediate's upper half selects the products, and its lower half the lanes that get their sum.
pub fn dot_product(x: &mut Instruction<'_>, shape: Shape) {
    let (operands, size, control) = (x.vectors(), shape.size(), x.imm8());
    for (dst, operand) in SCRATCH.into_iter().zip(operands) {
        x.b.shuffle(size, dst, [operand; 2], |lane| (control >> 4 >> lane & 1 != 0).then_some(lane));
    }
    let (sums, neighbours) = (OPERANDS[0], SCRATCH[0]);
    x.float(shape.operation(FloatOp::Mul, sums, &SCRATCH.map(Source::from)));
    for distance in (0..shape.lanes.ilog2()).map(|step| 1 << step) {
        x.b.shuffle(size, neighbours, [sums.into(); 2], |lane| Some(lane ^ distance));
        x.b.float(shape.operation(FloatOp::Add, sums, &[sums.into(), neighbours.into()]));
    }
    x.b.shuffle(size, x.result(), [sums.into(); 2], |lane| (control >> lane & 1 != 0).then_some(0));
}
