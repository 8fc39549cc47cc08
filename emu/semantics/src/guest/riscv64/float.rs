//! Floating point: F, D, Zfhmin and Zfa. The controls are `frm`, and the status is `fflags`.

use trapbox_isa::{
    Trap,
    riscv64::{self, Instruction},
};

use super::{destination, memory, source};
use crate::{
    ir::{
        Builder, Condition, Float, FloatOp, Format, Helper, LaneOp, Op, Reg, Rounding, Sign, Size, Source, Test, Usage,
        Vreg,
    },
    soft::{Controls, FloatRules},
};

/// By their numbers in `frm` and in an instruction's `rm`.
const ROUNDINGS: [Rounding; 5] =
    [Rounding::NearestEven, Rounding::TowardZero, Rounding::Down, Rounding::Up, Rounding::NearestAway];
const TEMPORARY: Vreg = Vreg::TEMPORARIES[0];

/// The bits of [`FloatOp::Order`]'s result that only these outcomes set: N and Z.
pub const LESS: u64 = 0b1000;
pub const EQUAL: u64 = 0b0100;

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

fn format(i: &Instruction) -> Format {
    match i.format() {
        riscv64::Format::H => Format::Half,
        riscv64::Format::S => Format::Single,
        riscv64::Format::D => Format::Double,
        riscv64::Format::Q => unreachable!("no CPU advertises Q"),
    }
}

/// The operation on as many of `rs1`, `rs2` and `rs3` as it takes.
fn scalar(i: &Instruction, op: FloatOp, dst: Vreg) -> Float {
    let all = Float::new(op, format(i), 1, dst, &[i.rs1, i.rs2, i.rs3()].map(|number| Vreg(number).into()));
    Float::new(op, all.format, 1, dst, all.operands())
}

/// `None` for the dynamic mode. With that one, a reserved mode in `frm` makes the instruction illegal.
fn rounding(b: &mut Builder, i: &Instruction) -> Option<Rounding> {
    if i.rm() != Instruction::DYNAMIC_ROUNDING {
        return Some(ROUNDINGS[usize::from(i.rm())]);
    }
    if !b.assumes_usual_controls {
        let is_reserved = Test::compare(Reg::FLOAT_CONTROL, Condition::AboveOrEqual, ROUNDINGS.len() as i64);
        b.trap_if(is_reserved, Trap::Undefined);
    }
    None
}

/// Has `fill` put a float of `size` in a register, and boxes it as in "NaN Boxing of Narrower Values".
fn boxed(b: &mut Builder, dst: Vreg, size: Size, fill: impl FnOnce(Vreg) -> Op) {
    if size == Size::B64 {
        return b.push(fill(dst));
    }
    b.push(fill(TEMPORARY));
    b.vector(LaneOp::Or, size, 16, dst, TEMPORARY.into(), Source::constant((!size.mask()).into()));
}

pub fn load(b: &mut Builder, i: &Instruction) {
    let bytes = i.width();
    b.locate(Usage::Read, source(i.rs1), i.immediate, bytes);
    boxed(b, Vreg(i.rd), memory::size(i), |dst| Op::LoadVector { dst, bytes, offset: 0 });
}

pub fn store(b: &mut Builder, i: &Instruction) {
    let bytes = i.width();
    b.locate(Usage::Write, source(i.rs1), i.immediate, bytes);
    b.push(Op::StoreVector { src: Vreg(i.rs2).into(), bytes, offset: 0 });
}

pub fn move_to_integer(b: &mut Builder, i: &Instruction) {
    b.first_lane(destination(i.rd), Vreg(i.rs1), format(i).size(), true);
}

pub fn move_from_integer(b: &mut Builder, i: &Instruction) {
    let size = format(i).size();
    boxed(b, Vreg(i.rd), size, |dst| Op::ToVector { dst, src: source(i.rs1), size });
}

pub fn fli(b: &mut Builder, i: &Instruction) {
    let format = format(i);
    let bits = match i.fli_constant() {
        None => format.power_of_two(1 - format.bias()),
        Some(nan) if nan.is_nan() => format.power_of_two(format.bias() + 1) | 1 << (format.fraction_bits() - 1),
        // Every constant is exact in both formats, and no CPU advertises Zfh.
        Some(value) if format == Format::Single => (value as f32).to_bits().into(),
        Some(value) => value.to_bits(),
    };
    b.copy_vector(16, Vreg(i.rd), Source::constant((bits | !format.size().mask()).into()));
}

/// An operation that has a rounding mode.
pub fn rounded(b: &mut Builder, i: &Instruction, op: FloatOp) {
    let rounding = rounding(b, i);
    b.float(scalar(i, op, Vreg(i.rd)).rounded(rounding));
}

/// One that has none.
pub fn exact(b: &mut Builder, i: &Instruction, op: FloatOp) {
    b.float(scalar(i, op, Vreg(i.rd)));
}

pub fn fsgnj(b: &mut Builder, i: &Instruction) {
    // `fmv.d` has no box to check.
    if i.rs1 == i.rs2 && format(i) == Format::Double {
        b.copy_vector(16, Vreg(i.rd), Vreg(i.rs1));
    } else {
        exact(b, i, FloatOp::WithSign(Sign::Second));
    }
}

/// For an operation that gives a mask or a few bits.
fn into_integer(b: &mut Builder, i: &Instruction, op: FloatOp, dst: Reg) {
    b.float(scalar(i, op, TEMPORARY));
    b.first_lane(dst, TEMPORARY, Size::B32, false);
}

pub fn compare(b: &mut Builder, i: &Instruction, op: FloatOp) {
    let rd = destination(i.rd);
    into_integer(b, i, op, rd);
    b.and(rd, rd, 1);
}

/// `outcomes` is made of [`LESS`] and [`EQUAL`].
pub fn compare_quietly(b: &mut Builder, i: &Instruction, outcomes: u64) {
    into_integer(b, i, FloatOp::Order { signaling: false }, Reg::T0);
    b.push(Op::SetIf { dst: destination(i.rd), test: Test::any_bit(Reg::T0, outcomes) });
}

pub fn fclass(b: &mut Builder, i: &Instruction) {
    into_integer(b, i, FloatOp::Classify, destination(i.rd));
}

/// A 32-bit result is extended with its top bit, even an unsigned one.
pub fn to_integer(b: &mut Builder, i: &Instruction, size: Size, signed: bool) {
    let rounding = rounding(b, i);
    b.float(scalar(i, FloatOp::ToInteger { signed, size, scale: 0 }, TEMPORARY).rounded(rounding));
    b.first_lane(destination(i.rd), TEMPORARY, size, true);
}

pub fn from_integer(b: &mut Builder, i: &Instruction, size: Size, signed: bool) {
    let rounding = rounding(b, i);
    let op = FloatOp::FromInteger { signed, size, scale: 0 };
    b.push(Op::ToVector { dst: TEMPORARY, src: source(i.rs1), size });
    b.float(Float::new(op, format(i), 1, Vreg(i.rd), &[TEMPORARY.into()]).rounded(rounding));
}

/// The instruction's own format is that of the result.
pub fn convert(b: &mut Builder, i: &Instruction, from: Format) {
    let rounding = rounding(b, i);
    b.float(Float::new(FloatOp::Convert(format(i)), from, 1, Vreg(i.rd), &[Vreg(i.rs1).into()]).rounded(rounding));
}

/// It raises the exceptions of `fcvt.w.d`, but wraps where that saturates.
pub fn fcvtmod(b: &mut Builder, i: &Instruction) {
    let saturating = FloatOp::ToInteger { signed: true, size: Size::B32, scale: 0 };
    b.float(scalar(i, saturating, TEMPORARY).rounded(Some(Rounding::TowardZero)));
    b.first_lane(Reg::T0, Vreg(i.rs1), Size::B64, false);
    b.call(LOW_WORD, destination(i.rd), &[Reg::T0], 0);
}

/// The low 32 bits of a double's integer part. The shifts leave nothing of subnormal numbers, infinities and NaNs.
const LOW_WORD: Helper = Helper {
    name: "low_word",
    run: |_, [bits, ..], _| {
        let double = Format::Double;
        let leading_one = 1 << double.fraction_bits();
        let significand = leading_one | bits & (leading_one - 1);
        let biased = ((bits & !double.sign_bit()) >> double.fraction_bits()) as i32;
        let magnitude = match biased - double.bias() - double.fraction_bits() as i32 {
            exponent @ 0.. => significand.unbounded_shl(exponent as u32),
            exponent => significand.unbounded_shr(exponent.unsigned_abs()),
        };
        let integer = if bits & double.sign_bit() == 0 { magnitude } else { magnitude.wrapping_neg() };
        Size::B32.sign_extend(integer) as u64
    },
};
