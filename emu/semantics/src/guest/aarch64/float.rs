//! Scalar floating point. The controls are FPCR, and the status is FPSR.

use super::{condition, destination, source, vreg};
pub use crate::soft::arm::{ROUNDINGS, RULES};
use crate::{
    guest::{Bits, require},
    ir::{Builder, Float, FloatOp, Format, LaneOp, Op, Reg, Rounding, Size, Source, Test, Vreg, Width},
};

const TEMPORARY: Vreg = Vreg::TEMPORARIES[0];

fn format_of(field: u32) -> Option<Format> {
    [Some(Format::Single), Some(Format::Double), None, Some(Format::Half)][field as usize]
}

/// The eight bits of `fmov`: a sign, three of exponent and four of fraction.
pub fn immediate(format: Format, bits: u32) -> u64 {
    let sign = if bits.bit(7) { format.sign_bit() } else { 0 };
    let magnitude = format.power_of_two(bits.signed_bits(6, 4) as i32 + 1);
    sign | magnitude | u64::from(bits & 15) << (format.fraction_bits() - 4)
}

/// Clears the signs with `AndNot`, and flips them with `Xor`.
pub fn change_signs(b: &mut Builder, op: LaneOp, format: Format, bytes: u8, dst: Vreg, src: Source) {
    b.vector(op, format.size(), bytes, dst, src, Source::splat(format.size(), format.sign_bit()));
}

pub fn convert(b: &mut Builder, float: Float) {
    b.float(float);
}

pub fn decode(b: &mut Builder, word: u32) -> Option<()> {
    require(!word.bit(29))?;
    if word & 0xfffe_fc00 == 0x9eae_0000 {
        return move_upper_half(b, word);
    }
    let (format, dst) = (format_of(word.bits(23, 22))?, vreg(word, 0));
    match (word.bit(24), word.bit(21), word.bits(15, 10).trailing_zeros()) {
        (false, false, _) => fixed_point(b, word, format)?,
        (false, true, 6..) => with_integer(b, word, format)?,
        _ if word.bit(31) => return None,
        (true, ..) => {
            let op = FloatOp::MulAdd { negate_product: word.bit(21) != word.bit(15), negate_addend: word.bit(21) };
            b.float(Float::new(op, format, 1, dst, &[5, 16, 10].map(|low| vreg(word, low).into())));
        }
        (.., 4) => one_source(b, word, format)?,
        (.., 3) if word & 0xc007 == 0 => {
            compare(b, word, format, if word.bit(3) { Source::ZERO } else { vreg(word, 16).into() });
        }
        (.., 2) if word.number(5) == 0 => {
            b.copy_vector(16, dst, Source::constant(immediate(format, word.bits(20, 13)).into()));
        }
        (.., 1) => two_sources(b, word, format)?,
        (.., 0) if word.bit(11) => select(b, word, format.size()),
        (.., 0) => conditional_compare(b, word, format),
        _ => return None,
    }
    Some(())
}

fn move_upper_half(b: &mut Builder, word: u32) -> Option<()> {
    let size = Size::B64;
    if word.bit(16) {
        b.push(Op::ToVector { dst: TEMPORARY, src: source(word, 5), size });
        b.insert_lane(size, vreg(word, 0), 1, TEMPORARY.into(), 0);
    } else {
        let (dst, src) = (destination(word, 0), vreg(word, 5));
        b.push(Op::FromVector { dst, src, size, lane: 1, signed: false, width: Width::Full });
    }
    Some(())
}

fn integer_size(word: u32) -> Size {
    if word.bit(31) { Size::B64 } else { Size::B32 }
}

fn to_integer(b: &mut Builder, word: u32, format: Format, rounding: Rounding, scale: u8) {
    let op = FloatOp::ToInteger { signed: !word.bit(16), size: integer_size(word), scale };
    b.float(Float::new(op, format, 1, TEMPORARY, &[vreg(word, 5).into()]).rounded(Some(rounding)));
    b.first_lane(destination(word, 0), TEMPORARY, integer_size(word), false);
}

fn from_integer(b: &mut Builder, word: u32, format: Format, scale: u8) {
    let size = integer_size(word);
    b.push(Op::ToVector { dst: TEMPORARY, src: source(word, 5), size });
    let op = FloatOp::FromInteger { signed: !word.bit(16), size, scale };
    b.float(Float::new(op, format, 1, vreg(word, 0), &[TEMPORARY.into()]));
}

fn fixed_point(b: &mut Builder, word: u32, format: Format) -> Option<()> {
    let scale = 64 - word.bits(15, 10) as u8;
    require(scale <= integer_size(word).bits())?;
    match word.bits(20, 17) {
        0b0001 => from_integer(b, word, format, scale),
        0b1100 => to_integer(b, word, format, Rounding::TowardZero, scale),
        _ => return None,
    }
    Some(())
}

fn with_integer(b: &mut Builder, word: u32, format: Format) -> Option<()> {
    let size = format.size();
    let can_move = format == Format::Half || size == integer_size(word);
    match (word.bits(20, 19), word.bits(18, 16)) {
        (mode, 0 | 1) => to_integer(b, word, format, ROUNDINGS[mode as usize], 0),
        (0, 2 | 3) => from_integer(b, word, format, 0),
        (0, 4 | 5) => to_integer(b, word, format, Rounding::NearestAway, 0),
        (0, 6) if can_move => b.first_lane(destination(word, 0), vreg(word, 5), size, false),
        (0, 7) if can_move => b.push(Op::ToVector { dst: vreg(word, 0), src: source(word, 5), size }),
        _ => return None,
    }
    Some(())
}

fn one_source(b: &mut Builder, word: u32, format: Format) -> Option<()> {
    let (dst, src, bytes) = (vreg(word, 0), vreg(word, 5).into(), format.size().bytes());
    let scalar = |op| Float::new(op, format, 1, dst, &[src]);
    let round = scalar(FloatOp::Round { exact: false });
    match word.bits(20, 15) {
        0 => b.copy_vector(bytes, dst, src),
        1 => change_signs(b, LaneOp::AndNot, format, bytes, dst, src),
        2 => change_signs(b, LaneOp::Xor, format, bytes, dst, src),
        3 => b.float(scalar(FloatOp::Sqrt)),
        to @ 4..=7 => convert(b, scalar(FloatOp::Convert(format_of(to - 4).filter(|&to| to != format)?))),
        mode @ 8..=11 => b.float(round.rounded(Some(ROUNDINGS[mode as usize - 8]))),
        12 => b.float(round.rounded(Some(Rounding::NearestAway))),
        14 => b.float(scalar(FloatOp::Round { exact: true })),
        15 => b.float(round),
        _ => return None,
    }
    Some(())
}

fn two_sources(b: &mut Builder, word: u32, format: Format) -> Option<()> {
    let (dst, inputs, numbers) = (vreg(word, 0), [vreg(word, 5).into(), vreg(word, 16).into()], word.bit(13));
    let op = match word.bits(15, 12) {
        basic @ ..4 => [FloatOp::Mul, FloatOp::Div, FloatOp::Add, FloatOp::Sub][basic as usize],
        4 | 6 => FloatOp::Max { numbers },
        5 | 7 => FloatOp::Min { numbers },
        8 => FloatOp::Mul,
        _ => return None,
    };
    b.float(Float::new(op, format, 1, dst, &inputs));
    if word.bit(15) {
        change_signs(b, LaneOp::Xor, format, format.size().bytes(), dst, dst.into());
    }
    Some(())
}

fn compare(b: &mut Builder, word: u32, format: Format, right: Source) {
    b.guard_float_controls();
    b.push(Op::CompareFloats { format, left: vreg(word, 5), right, signaling: word.bit(4) });
}

fn conditional_compare(b: &mut Builder, word: u32, format: Format) {
    b.guard_float_controls();
    if let Some(fails) = condition(word.bits(15, 12) ^ 1) {
        b.push(Op::SetIf { dst: Reg::T1, test: Test::Flags(fails) });
        b.push(Op::SetFlags(i64::from(word.bits(3, 0)).into()));
        b.push(Op::SkipIf(Test::any_bit(Reg::T1, 1)));
    }
    compare(b, word, format, vreg(word, 16).into());
    b.push(Op::Join);
}

fn select(b: &mut Builder, word: u32, size: Size) {
    b.first_lane(Reg::T0, vreg(word, 5), size, false);
    if let Some(holds) = condition(word.bits(15, 12)) {
        b.first_lane(Reg::T1, vreg(word, 16), size, false);
        b.select(Reg::T0, Test::Flags(holds), Reg::T0, Reg::T1);
    }
    b.push(Op::ToVector { dst: vreg(word, 0), src: Reg::T0, size: Size::B64 });
}
