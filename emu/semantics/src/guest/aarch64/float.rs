//! Scalar floating point. The controls are FPCR, and the status is FPSR.

use trapbox_machine::Bits;

use super::{
    Instruction, require,
    table::{Row, rows},
};
use crate::{
    ir::{
        Builder, Float, FloatOp, Format, LaneOp, Op, Operand, Reg,
        Rounding::{self, Down, NearestAway, NearestEven, TowardZero, Up},
        Shift, Size, Source, Test, Vreg, Width,
    },
    soft::arm::{FP_TO_FIXED_JS, vfp_expand_imm},
};

pub const ROWS: &[Row] = rows! {
    // Floating-point data-processing (2 source)
    "fmul" "00011110 ftype 1 Rm 0000 10 Rn Rd" two_sources(FloatOp::Mul);
    "fdiv" "00011110 ftype 1 Rm 0001 10 Rn Rd" two_sources(FloatOp::Div);
    "fadd" "00011110 ftype 1 Rm 0010 10 Rn Rd" two_sources(FloatOp::Add);
    "fsub" "00011110 ftype 1 Rm 0011 10 Rn Rd" two_sources(FloatOp::Sub);
    "fmax" "00011110 ftype 1 Rm 0100 10 Rn Rd" two_sources(MAX);
    "fmin" "00011110 ftype 1 Rm 0101 10 Rn Rd" two_sources(MIN);
    "fmaxnm" "00011110 ftype 1 Rm 0110 10 Rn Rd" two_sources(MAX_NUMBER);
    "fminnm" "00011110 ftype 1 Rm 0111 10 Rn Rd" two_sources(MIN_NUMBER);
    "fnmul" "00011110 ftype 1 Rm 1000 10 Rn Rd" negated_product();

    // Floating-point data-processing (3 source)
    "fmadd" "00011111 ftype 0 Rm 0 Ra Rn Rd" multiply_add(Plus, Plus);
    "fmsub" "00011111 ftype 0 Rm 1 Ra Rn Rd" multiply_add(Minus, Plus);
    "fnmadd" "00011111 ftype 1 Rm 0 Ra Rn Rd" multiply_add(Minus, Minus);
    "fnmsub" "00011111 ftype 1 Rm 1 Ra Rn Rd" multiply_add(Plus, Minus);

    // Floating-point data-processing (1 source)
    "fmov" "00011110 ftype 1 000000 10000 Rn Rd" copy();
    "fabs" "00011110 ftype 1 000001 10000 Rn Rd" change_sign(CLEAR_SIGNS);
    "fneg" "00011110 ftype 1 000010 10000 Rn Rd" change_sign(FLIP_SIGNS);
    "fsqrt" "00011110 ftype 1 000011 10000 Rn Rd" one_source(FloatOp::Sqrt, None);
    "fcvt" "00011110 ftype 1 0001 opc 10000 Rn Rd" convert();
    "frintn" "00011110 ftype 1 001000 10000 Rn Rd" one_source(ROUND, Some(NearestEven));
    "frintp" "00011110 ftype 1 001001 10000 Rn Rd" one_source(ROUND, Some(Up));
    "frintm" "00011110 ftype 1 001010 10000 Rn Rd" one_source(ROUND, Some(Down));
    "frintz" "00011110 ftype 1 001011 10000 Rn Rd" one_source(ROUND, Some(TowardZero));
    "frinta" "00011110 ftype 1 001100 10000 Rn Rd" one_source(ROUND, Some(NearestAway));
    "frintx" "00011110 ftype 1 001110 10000 Rn Rd" one_source(ROUND_EXACT, None);
    "frinti" "00011110 ftype 1 001111 10000 Rn Rd" one_source(ROUND, None);
    "frint32z" "00011110 0x 1 010000 10000 Rn Rd" one_source(ROUND_32, Some(TowardZero));
    "frint32x" "00011110 0x 1 010001 10000 Rn Rd" one_source(ROUND_32, None);
    "frint64z" "00011110 0x 1 010010 10000 Rn Rd" one_source(ROUND_64, Some(TowardZero));
    "frint64x" "00011110 0x 1 010011 10000 Rn Rd" one_source(ROUND_64, None);

    // Floating-point compare, and conditional compare. With E any NaN is invalid.
    "fcmp fcmpe" "00011110 ftype 1 Rm 00 1000 Rn E 0 000" compare();
    "fcmp fcmpe (zero)" "00011110 ftype 1 Rm 00 1000 Rn E 1 000" compare_with_zero();
    "fccmp fccmpe" "00011110 ftype 1 Rm cond 01 Rn E nzcv" conditional_compare();

    // Floating-point conditional select, and immediate
    "fcsel" "00011110 ftype 1 Rm cond 11 Rn Rd" select();
    "fmov (immediate)" "00011110 ftype 1 imm8 100 00000 Rd" immediate();

    // Conversion between floating-point and integer, and fixed-point. U makes the integer unsigned.
    "fcvtns fcvtnu" "sf 0011110 ftype 1 00 00 U 000000 Rn Rd" to_integer(NearestEven, 0);
    "fcvtps fcvtpu" "sf 0011110 ftype 1 01 00 U 000000 Rn Rd" to_integer(Up, 0);
    "fcvtms fcvtmu" "sf 0011110 ftype 1 10 00 U 000000 Rn Rd" to_integer(Down, 0);
    "fcvtzs fcvtzu" "sf 0011110 ftype 1 11 00 U 000000 Rn Rd" to_integer(TowardZero, 0);
    "fcvtas fcvtau" "sf 0011110 ftype 1 00 10 U 000000 Rn Rd" to_integer(NearestAway, 0);
    "scvtf ucvtf" "sf 0011110 ftype 1 00 01 U 000000 Rn Rd" from_integer(0);
    "fmov (to general)" "sf 0011110 ftype 1 00 11 0 000000 Rn Rd" to_general();
    "fmov (from general)" "sf 0011110 ftype 1 00 11 1 000000 Rn Rd" from_general();
    "fmov (from top half)" "1 0011110 10 1 01 11 0 000000 Rn Rd" from_top_half();
    "fmov (to top half)" "1 0011110 10 1 01 11 1 000000 Rn Rd" to_top_half();
    "fjcvtzs" "0 0011110 01 1 11 11 0 000000 Rn Rd" to_javascript_integer();
    "fcvtzs fcvtzu (fixed-point)" "sf 0011110 ftype 0 11 00 U scale Rn Rd" to_fixed_point();
    "scvtf ucvtf (fixed-point)" "sf 0011110 ftype 0 00 01 U scale Rn Rd" from_fixed_point();
};

pub const MAX: FloatOp = FloatOp::Max { numbers: false };
pub const MIN: FloatOp = FloatOp::Min { numbers: false };
pub const MAX_NUMBER: FloatOp = FloatOp::Max { numbers: true };
pub const MIN_NUMBER: FloatOp = FloatOp::Min { numbers: true };
pub const ROUND: FloatOp = FloatOp::Round { exact: false };
pub const ROUND_EXACT: FloatOp = FloatOp::Round { exact: true };
pub const ROUND_32: FloatOp = FloatOp::RoundWithin(Size::B32);
pub const ROUND_64: FloatOp = FloatOp::RoundWithin(Size::B64);
/// For [`change_signs`].
pub const CLEAR_SIGNS: LaneOp = LaneOp::AndNot;
pub const FLIP_SIGNS: LaneOp = LaneOp::Xor;

const TEMPORARY: Vreg = Vreg::TEMPORARIES[0];

/// How a term goes into a sum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Term {
    Plus,
    Minus,
}
use Term::{Minus, Plus};

fn decode_format(field: u32) -> Option<Format> {
    [Some(Format::Single), Some(Format::Double), None, Some(Format::Half)][field as usize]
}

/// From `ftype`.
fn format(i: Instruction) -> Option<Format> {
    decode_format(i.bits(23, 22))
}

/// `FPAbs` and `FPNeg`, which treat NaNs as any other number.
pub fn change_signs(b: &mut Builder, op: LaneOp, format: Format, bytes: u8, dst: Vreg, src: Source) {
    b.vector(op, format.size(), bytes, dst, src, Source::splat(format.size(), format.sign_bit()));
}

fn two_sources(b: &mut Builder, i: Instruction, op: FloatOp) -> Option<()> {
    b.float(Float::new(op, format(i)?, 1, i.rd().vector(), &[i.rn().vector().into(), i.rm().vector().into()]));
    Some(())
}

fn negated_product(b: &mut Builder, i: Instruction) -> Option<()> {
    let format = format(i)?;
    let dst = i.rd().vector();
    two_sources(b, i, FloatOp::Mul)?;
    change_signs(b, FLIP_SIGNS, format, format.size().bytes(), dst, dst.into());
    Some(())
}

fn multiply_add(b: &mut Builder, i: Instruction, product: Term, addend: Term) -> Option<()> {
    let op = FloatOp::MulAdd { negate_product: product == Minus, negate_addend: addend == Minus };
    let inputs = [i.rn(), i.rm(), i.ra()].map(|register| register.vector().into());
    b.float(Float::new(op, format(i)?, 1, i.rd().vector(), &inputs));
    Some(())
}

fn copy(b: &mut Builder, i: Instruction) -> Option<()> {
    b.copy_vector(format(i)?.size().bytes(), i.rd().vector(), i.rn().vector());
    Some(())
}

fn change_sign(b: &mut Builder, i: Instruction, op: LaneOp) -> Option<()> {
    let format = format(i)?;
    change_signs(b, op, format, format.size().bytes(), i.rd().vector(), i.rn().vector().into());
    Some(())
}

/// Without `rounding`, FPCR has the mode.
fn one_source(b: &mut Builder, i: Instruction, op: FloatOp, rounding: Option<Rounding>) -> Option<()> {
    b.float(Float::new(op, format(i)?, 1, i.rd().vector(), &[i.rn().vector().into()]).rounded(rounding));
    Some(())
}

/// To the format in `opc`.
fn convert(b: &mut Builder, i: Instruction) -> Option<()> {
    let to = decode_format(i.bits(16, 15))?;
    require(to != format(i)?)?;
    one_source(b, i, FloatOp::Convert(to), None)
}

fn compare_with(b: &mut Builder, i: Instruction, right: Source) -> Option<()> {
    let format = format(i)?;
    b.guard_float_controls();
    b.push(Op::CompareFloats { format, left: i.rn().vector(), right, signaling: i.bit(4) });
    Some(())
}

fn compare(b: &mut Builder, i: Instruction) -> Option<()> {
    compare_with(b, i, i.rm().vector().into())
}

fn compare_with_zero(b: &mut Builder, i: Instruction) -> Option<()> {
    compare_with(b, i, Source::ZERO)
}

fn conditional_compare(b: &mut Builder, i: Instruction) -> Option<()> {
    let Some(condition) = i.condition() else { return compare(b, i) };
    let fails = Reg::T1;
    b.push(Op::SetIf { dst: fails, test: Test::Flags(condition.opposite()) });
    b.push(Op::SetFlags(i64::from(i.nzcv()).into()));
    b.push(Op::SkipIf(Test::any_bit(fails, 1)));
    compare(b, i)?;
    b.push(Op::Join);
    Some(())
}

fn select(b: &mut Builder, i: Instruction) -> Option<()> {
    let size = format(i)?.size();
    b.first_lane(Reg::T0, i.rn().vector(), size, false);
    if let Some(condition) = i.condition() {
        b.first_lane(Reg::T1, i.rm().vector(), size, false);
        b.select(Reg::T0, Test::Flags(condition), Reg::T0, Reg::T1);
    }
    b.push(Op::ToVector { dst: i.rd().vector(), src: Reg::T0, size: Size::B64 });
    Some(())
}

fn immediate(b: &mut Builder, i: Instruction) -> Option<()> {
    b.copy_vector(16, i.rd().vector(), Source::constant(vfp_expand_imm(format(i)?, i.bits(20, 13)).into()));
    Some(())
}

/// The integer has `scale` bits after its point.
fn to_integer(b: &mut Builder, i: Instruction, rounding: Rounding, scale: u8) -> Option<()> {
    let size = i.width().size();
    let op = FloatOp::ToInteger { signed: !i.bit(16), size, scale };
    b.float(Float::new(op, format(i)?, 1, TEMPORARY, &[i.rn().vector().into()]).rounded(Some(rounding)));
    b.first_lane(i.rd().destination(), TEMPORARY, size, false);
    Some(())
}

fn from_integer(b: &mut Builder, i: Instruction, scale: u8) -> Option<()> {
    let size = i.width().size();
    let op = FloatOp::FromInteger { signed: !i.bit(16), size, scale };
    b.push(Op::ToVector { dst: TEMPORARY, src: i.rn().source(), size });
    b.float(Float::new(op, format(i)?, 1, i.rd().vector(), &[TEMPORARY.into()]));
    Some(())
}

fn fraction_bits(i: Instruction) -> Option<u8> {
    Some(64 - i.bits(15, 10) as u8).filter(|&count| count <= i.width().bits())
}

fn to_fixed_point(b: &mut Builder, i: Instruction) -> Option<()> {
    to_integer(b, i, TowardZero, fraction_bits(i)?)
}

fn from_fixed_point(b: &mut Builder, i: Instruction) -> Option<()> {
    from_integer(b, i, fraction_bits(i)?)
}

/// A half moves to and from registers of either width, and the other formats only their own.
fn moved_size(i: Instruction) -> Option<Size> {
    Some(format(i)?.size()).filter(|&size| size == Size::B16 || size == i.width().size())
}

fn to_general(b: &mut Builder, i: Instruction) -> Option<()> {
    b.first_lane(i.rd().destination(), i.rn().vector(), moved_size(i)?, false);
    Some(())
}

fn from_general(b: &mut Builder, i: Instruction) -> Option<()> {
    b.push(Op::ToVector { dst: i.rd().vector(), src: i.rn().source(), size: moved_size(i)? });
    Some(())
}

fn from_top_half(b: &mut Builder, i: Instruction) {
    let dst = i.rd().destination();
    b.push(Op::FromVector { dst, src: i.rn().vector(), size: Size::B64, lane: 1, signed: false, width: Width::Full });
}

fn to_top_half(b: &mut Builder, i: Instruction) {
    b.push(Op::ToVector { dst: TEMPORARY, src: i.rn().source(), size: Size::B64 });
    b.insert_lane(Size::B64, i.rd().vector(), 1, TEMPORARY.into(), 0);
}

fn to_javascript_integer(b: &mut Builder, i: Instruction) {
    b.first_lane(Reg::T0, i.rn().vector(), Size::B64, false);
    b.call(FP_TO_FIXED_JS, Reg::T0, &[Reg::T0], 0);
    b.push(Op::SetFlags(Operand::Shifted(Reg::T0, Shift::Right, 32)));
    b.set_at(Width::Unsigned32, i.rd().destination(), Reg::T0);
}
