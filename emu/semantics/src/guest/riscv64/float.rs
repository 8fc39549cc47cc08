//! Floating point: F, D and Zfhmin. The controls are `frm`, and the status is `fflags`.

use super::{funct3, load_offset, rd, rs1, store_offset};
use crate::{
    guest::{Bits, require},
    ir::{
        BinaryOp, Builder, Condition, Float, FloatOp, Format, LaneOp, Op, Operand, Reg, Rounding, Shift, Sign, Size,
        Source, Test, Usage, Vreg, Width,
    },
    soft::{Controls, FloatRules},
};

const ROUNDINGS: [Rounding; 5] =
    [Rounding::NearestEven, Rounding::TowardZero, Rounding::Down, Rounding::Up, Rounding::NearestAway];
const SIGNS: [Sign; 3] = [Sign::Second, Sign::InverseOfSecond, Sign::Product];
const DYNAMIC: u32 = 7;
const TEMPORARY: Vreg = Vreg::TEMPORARIES[0];

pub const RULES: FloatRules = FloatRules {
    boxes_narrow_values: true,
    tiny_before_rounding: false,
    nan_is_largest_integer: true,
    numbers_beat_signaling_nans: true,
    is_sse: false,
    unusual_controls: 7,
    flush_control: 0,
    controls: |frm| {
        let rounding = ROUNDINGS.get(frm as usize).copied().unwrap_or(Rounding::NearestEven);
        Controls { rounding, flush: false, flush_halves: false, default_nan: true, alternative_halves: false }
    },
    // The same five, in the opposite order.
    status_bits: |raised| raised.bits().reverse_bits() >> 3,
};

fn format_of(field: u32) -> Option<Format> {
    [Format::Single, Format::Double, Format::Half].get(field as usize).copied()
}

fn input(word: u32, low: u32) -> Source {
    Vreg(word.number(low)).into()
}

/// The inner `None` is the dynamic mode.
fn rounding(b: &mut Builder, word: u32) -> Option<Option<Rounding>> {
    if funct3(word) != DYNAMIC {
        return ROUNDINGS.get(funct3(word) as usize).copied().map(Some);
    }
    if !b.assumes_usual_controls {
        let is_reserved = Test::compare(Reg::FLOAT_CONTROL, Condition::AboveOrEqual, ROUNDINGS.len() as i64);
        b.trap_if(is_reserved, trapbox_isa::Trap::Undefined);
    }
    Some(None)
}

/// Has `fill` put a float of `size` in a register, and boxes it.
fn boxed(b: &mut Builder, dst: Vreg, size: Size, fill: impl FnOnce(Vreg) -> Op) {
    if size == Size::B64 {
        return b.push(fill(dst));
    }
    b.push(fill(TEMPORARY));
    b.vector(LaneOp::Or, size, 16, dst, TEMPORARY.into(), Source::constant((!size.mask()).into()));
}

pub fn decode(b: &mut Builder, word: u32) -> Option<()> {
    let (dst, size) = (Vreg(word.number(7)), Size::from_log2(funct3(word)));
    match word.bits(6, 0) {
        0x07 if matches!(funct3(word), 1..=3) => {
            b.locate(Usage::Read, rs1(word), load_offset(word), size.bytes());
            boxed(b, dst, size, |dst| Op::LoadVector { dst, bytes: size.bytes(), offset: 0 });
        }
        0x27 if matches!(funct3(word), 1..=3) => {
            b.locate(Usage::Write, rs1(word), store_offset(word), size.bytes());
            b.push(Op::StoreVector { src: input(word, 20), bytes: size.bytes(), offset: 0 });
        }
        0x43 | 0x47 | 0x4b | 0x4f if !word.bit(26) => {
            let op = FloatOp::MulAdd { negate_product: word.bit(3), negate_addend: word.bit(2) };
            let (format, rounding) = (format_of(word.bits(26, 25))?, rounding(b, word)?);
            b.float(Float::new(op, format, 1, dst, &[15, 20, 27].map(|low| input(word, low))).rounded(rounding));
        }
        0x53 => operation(b, word, format_of(word.bits(26, 25))?)?,
        _ => return None,
    }
    Some(())
}

fn operation(b: &mut Builder, word: u32, format: Format) -> Option<()> {
    let (dst, inputs, size) = (Vreg(word.number(7)), [input(word, 15), input(word, 20)], format.size());
    let (choice, selector) = (funct3(word) as usize, word.bits(24, 20));
    let (signed, integer) = (!word.bit(20), if word.bit(21) { Size::B64 } else { Size::B32 });
    let scalar = |op, dst| Float::new(op, format, 1, dst, &inputs);
    match word.bits(31, 27) {
        0x1c if (choice, selector) == (0, 0) => b.first_lane(rd(word), Vreg(word.number(15)), size, true),
        0x1e if (choice, selector) == (0, 0) => boxed(b, dst, size, |dst| Op::ToVector { dst, src: rs1(word), size }),
        0x08 if selector != word.bits(26, 25) => {
            let (from, rounding) = (format_of(selector)?, rounding(b, word)?);
            b.float(Float::new(FloatOp::Convert(format), from, 1, dst, &inputs[..1]).rounded(rounding));
        }
        _ if format == Format::Half => return None,
        0x04 if choice == 0 && inputs[0] == inputs[1] && format == Format::Double => b.copy_vector(16, dst, inputs[0]),
        0x04 => b.float(scalar(FloatOp::WithSign(*SIGNS.get(choice)?), dst)),
        0x05 => b.float(scalar(*[FloatOp::Min { numbers: true }, FloatOp::Max { numbers: true }].get(choice)?, dst)),
        0x14 => {
            b.float(scalar(*[FloatOp::LessOrEqual, FloatOp::Less, FloatOp::Equal].get(choice)?, TEMPORARY));
            b.first_lane(rd(word), TEMPORARY, Size::B32, false);
            b.and(rd(word), rd(word), 1);
        }
        0x1c if (choice, selector) == (1, 0) => {
            b.float(scalar(FloatOp::Classify, TEMPORARY));
            b.first_lane(rd(word), TEMPORARY, Size::B32, false);
        }
        0x18 if selector < 4 => {
            let rounding = rounding(b, word)?;
            b.float(scalar(FloatOp::ToInteger { signed, size: integer, scale: 0 }, TEMPORARY).rounded(rounding));
            b.first_lane(rd(word), TEMPORARY, integer, true);
        }
        0x1a if selector < 4 => {
            let (op, rounding) = (FloatOp::FromInteger { signed, size: integer, scale: 0 }, rounding(b, word)?);
            b.push(Op::ToVector { dst: TEMPORARY, src: rs1(word), size: integer });
            b.float(Float::new(op, format, 1, dst, &[TEMPORARY.into()]).rounded(rounding));
        }
        number => {
            let arithmetic = [FloatOp::Add, FloatOp::Sub, FloatOp::Mul, FloatOp::Div];
            let op = if (number, selector) == (0x0b, 0) { FloatOp::Sqrt } else { *arithmetic.get(number as usize)? };
            let rounding = rounding(b, word)?;
            b.float(scalar(op, dst).rounded(rounding));
        }
    }
    Some(())
}

/// `fflags`, `frm` and `fcsr`.
pub fn control_register(b: &mut Builder, word: u32) -> Option<()> {
    require(matches!(word.bits(31, 20), 1..=3) && word.bits(13, 12) != 0)?;
    let (has_flags, has_mode, old, new) = (word.bit(20), word.bit(21), Reg::T0, Reg::T1);
    let mode_shift = if has_flags { 5 } else { 0 };
    let is_swap = word.bits(13, 12) == 1;
    if has_flags && !(is_swap && rd(word) == Reg::DISCARD) {
        b.push(Op::CollectFloatFlags);
    }
    let mode = if has_mode { Operand::Shifted(Reg::FLOAT_CONTROL, Shift::Left, mode_shift) } else { 0.into() };
    b.or(old, if has_flags { Reg::FLOAT_STATUS } else { Reg::ZERO }, mode);
    if is_swap || word.number(15) != 0 {
        let operand: Operand = if word.bit(14) { i64::from(word.number(15)).into() } else { rs1(word).into() };
        let op = if word.bits(13, 12) == 3 { BinaryOp::AndNot } else { BinaryOp::Or };
        b.binary(op, Width::Full, new, if is_swap { Reg::ZERO } else { old }, operand);
        if has_flags {
            b.and(Reg::FLOAT_STATUS, new, 31);
            b.push(Op::ForgetFloatFlags);
        }
        if has_mode {
            b.extract(Reg::FLOAT_CONTROL, new, mode_shift, 3);
            b.float_controls_changed();
        }
    }
    b.set(rd(word), old);
    Some(())
}
