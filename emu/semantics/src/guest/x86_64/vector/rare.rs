//! Vector instructions that are too rare or too involved for operations.

use super::{Instruction, Operands};
use crate::{
    ir::{Format, Helper, Reg, Rounding, Shift, Size, Size::*},
    soft::{Number, collect_lanes, lane, sse},
};

/// A helper whose function gives the result from the [`Operands`].
macro_rules! helper {
    ($name:literal, $function:expr) => {
        Helper {
            name: $name,
            run: |units, _, argument| {
                let operands = Operands::of(units, argument);
                units[operands.result] = $function(&operands);
                0
            },
        }
    };
}

pub fn by_helper(x: &mut Instruction<'_>, helper: Helper) {
    x.call_on_vectors(helper, Reg::DISCARD, &[]);
}

pub const PMADDUBSW: Helper = helper!("pmaddubsw", pmaddubsw);
pub const PMULHRSW: Helper = helper!("pmulhrsw", pmulhrsw);
pub const MPSADBW: Helper = helper!("mpsadbw", mpsadbw);
pub const PHMINPOSUW: Helper = helper!("phminposuw", phminposuw);
pub const RCPPS: Helper = helper!("rcpps", |operands| reciprocals(operands, 4, false));
pub const RCPSS: Helper = helper!("rcpss", |operands| reciprocals(operands, 1, false));
pub const RSQRTPS: Helper = helper!("rsqrtps", |operands| reciprocals(operands, 4, true));
pub const RSQRTSS: Helper = helper!("rsqrtss", |operands| reciprocals(operands, 1, true));

/// Takes the [`Shift`] and the lanes' [`Size`].
pub const SHIFT_BY_VECTOR: Helper = Helper {
    name: "shift_by_vector",
    run: |units, [kind, size, _], argument| {
        let Operands { result, left, right, .. } = Operands::of(units, argument);
        let (size, count) = (Size::from_log2(size as u32), (right as u64).min(64) as u32);
        units[result] = collect_lanes(size, 16 / size.bytes(), |index| match lane(left, size, index) {
            value if kind == Shift::Left as u64 => value.unbounded_shl(count),
            value if kind == Shift::Right as u64 => value.unbounded_shr(count),
            value => size.sign_extend(value).unbounded_shr(count) as u64,
        });
        0
    },
};

fn signed_lane(vector: u128, size: Size, index: u8) -> i64 {
    size.sign_extend(lane(vector, size, index))
}

fn pmaddubsw(&Operands { left, right, .. }: &Operands) -> u128 {
    let product = |index| lane(left, B8, index) as i64 * signed_lane(right, B8, index);
    collect_lanes(B16, 8, |pair| (product(2 * pair) + product(2 * pair + 1)).clamp(-0x8000, 0x7fff) as u64)
}

fn pmulhrsw(&Operands { left, right, .. }: &Operands) -> u128 {
    collect_lanes(B16, 8, |index| {
        ((signed_lane(left, B16, index) * signed_lane(right, B16, index) + 0x4000) >> 15) as u64
    })
}

fn mpsadbw(&Operands { left, right, imm8, .. }: &Operands) -> u128 {
    let distance = |start: u8, byte: u8| lane(left, B8, start + byte).abs_diff(lane(right, B8, imm8 % 4 * 4 + byte));
    collect_lanes(B16, 8, |index| (0..4).map(|byte| distance((imm8 & 4) + index, byte)).sum())
}

fn phminposuw(&Operands { right, .. }: &Operands) -> u128 {
    let (least, index) = (0..8).map(|index| (lane(right, B16, index), index)).min().unwrap_or_default();
    u128::from(index) << 16 | u128::from(least)
}

/// They ignore MXCSR, raise nothing, and neither take nor give denormals. Each maker has its own approximation, and
/// this one is rounded to nearest.
fn reciprocals(&Operands { left, right, .. }: &Operands, count: u8, of_root: bool) -> u128 {
    const FORMAT: Format = Format::Single;
    let flushed =
        |number: Number| if number.is_subnormal(FORMAT) { Number::new(number.negative, 0, 0) } else { number };
    let mut unit = sse::plain_unit(Rounding::NearestEven);
    collect_lanes(B32, 4, |index| {
        let operand = flushed(Number::from_bits(FORMAT, lane(right, B32, index)));
        let result = match if of_root && !operand.is_nan() { unit.square_root(operand) } else { operand } {
            _ if index >= count => return lane(left, B32, index),
            _ if operand.is_nan() => operand.quieted(),
            root if root.is_nan() => sse::INDEFINITE,
            divisor => {
                let divisor = Number::from_bits(FORMAT, unit.pack(FORMAT, divisor));
                flushed(unit.quotient(Number::ONE, divisor))
            }
        };
        unit.pack(FORMAT, result)
    })
}
