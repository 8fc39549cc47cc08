//! The definition of each integer vector operation.

use super::{aes, arm, collect_lanes, lane, sha};
use crate::{
    State,
    ir::{LaneOp, Reg, Size, Vector},
};

pub fn vector(state: &mut State, &Vector { op, size, bytes, dst, left, right }: &Vector) {
    let (left, right) = (state.source(left), state.source(right));
    let kept = u128::MAX >> (128 - 8 * u32::from(bytes));
    let mut lanes = Lanes { size, saturated: false };
    let result = match op {
        LaneOp::PolynomialWide => carryless_product(left as u64, right as u64),
        LaneOp::AesSubstitute { inverse } => u128::from_le_bytes(aes::substitute(left.to_le_bytes(), inverse)),
        LaneOp::AesMix { inverse } => u128::from_le_bytes(aes::mix(left.to_le_bytes(), inverse)),
        LaneOp::AesRound { inverse, last } => {
            let substituted = aes::substitute(left.to_le_bytes(), inverse);
            u128::from_le_bytes(if last { substituted } else { aes::mix(substituted, inverse) }) ^ right
        }
        LaneOp::MulAddPairs => collect_lanes(Size::B32, 4, |pair| {
            let product =
                |index| size.sign_extend(lane(left, size, index)) * size.sign_extend(lane(right, size, index));
            (product(2 * pair) + product(2 * pair + 1)) as u64
        }),
        LaneOp::SumOfDistances => collect_lanes(Size::B64, 2, |half| {
            (8 * half..8 * half + 8).map(|index| lane(left, size, index).abs_diff(lane(right, size, index))).sum()
        }),
        LaneOp::Pack { signed } => {
            let narrow = Lanes { size: Size::from_log2(size as u32 - 1), saturated: false };
            let count = 16 / size.bytes();
            collect_lanes(narrow.size, 2 * count, |index| {
                let wide = lane(if index < count { left } else { right }, size, index % count);
                narrow.clamp(lanes.value(wide, true), signed) as u64
            })
        }
        LaneOp::Copy => left,
        LaneOp::And => left & right,
        LaneOp::Or => left | right,
        LaneOp::Xor => left ^ right,
        LaneOp::AndNot => left & !right,
        LaneOp::Saturated => {
            lanes.saturated = (left ^ right) & kept != 0;
            left
        }
        LaneOp::Shuffle(selection) => {
            let both = [left.to_le_bytes(), right.to_le_bytes()];
            u128::from_le_bytes(selection.map(|index| byte_at(both.as_flattened(), index)))
        }
        LaneOp::Lookup => u128::from_le_bytes(right.to_le_bytes().map(|index| byte_at(&left.to_le_bytes(), index))),
        LaneOp::Widen { signed } => {
            collect_lanes(size.doubled(), 8 / size.bytes(), |index| lanes.value(lane(left, size, index), signed) as u64)
        }
        LaneOp::MulWide { signed } => collect_lanes(Size::B64, 2, |index| {
            let [a, b] = [left, right].map(|vector| lanes.value(lane(vector, size, 2 * index), signed));
            (a * b) as u64
        }),
        LaneOp::DoublingMulAccumulate { subtract } => collect_lanes(size, bytes.div_ceil(size.bytes()), |index| {
            let [old, a, b] = [state[dst], left, right].map(|vector| lanes.value(lane(vector, size, index), true));
            let product = if subtract { -2 * a * b } else { 2 * a * b };
            lanes.saturate(old + ((product + (1 << (size.bits() - 1))) >> size.bits()), true) as u64
        }),
        _ if let Some(result) = sha::step(op, [state[dst], left, right]) => result,
        _ => collect_lanes(size, bytes.div_ceil(size.bytes()), |index| {
            lanes.compute(op, lane(left, size, index), lane(right, size, index)) as u64
        }),
    };
    state[dst] = result & kept;
    if lanes.saturated {
        state[Reg::FLOAT_STATUS] |= Vector::SATURATION;
    }
}

/// Zero past the end.
fn byte_at(table: &[u8], index: u8) -> u8 {
    table.get(usize::from(index)).copied().unwrap_or(0)
}

pub fn carryless_product(a: u64, b: u64) -> u128 {
    (0..u64::BITS - b.leading_zeros()).filter(|bit| b >> bit & 1 != 0).fold(0, |sum, bit| sum ^ u128::from(a) << bit)
}

struct Lanes {
    size: Size,
    saturated: bool,
}

impl Lanes {
    fn value(&self, lane: u64, signed: bool) -> i128 {
        if signed { self.size.sign_extend(lane).into() } else { lane.into() }
    }

    fn clamp(&self, value: i128, signed: bool) -> i128 {
        let largest = i128::from(self.size.mask() >> u8::from(signed));
        value.clamp(if signed { !largest } else { 0 }, largest)
    }

    fn saturate(&mut self, value: i128, signed: bool) -> i128 {
        self.saturated |= self.clamp(value, signed) != value;
        self.clamp(value, signed)
    }

    fn compute(&mut self, op: LaneOp, a: u64, b: u64) -> i128 {
        let bits = self.size.bits();
        let mask = |holds: bool| -i128::from(holds);
        match op {
            LaneOp::Abs => self.value(a, true).abs(),
            LaneOp::CountOnes => a.count_ones().into(),
            LaneOp::ShiftLeft(amount) => self.value(a, false) << amount,
            LaneOp::ShiftRight(amount) => self.value(a, false) >> amount,
            LaneOp::ShiftArithmetic(amount) => self.value(a, true) >> amount,
            LaneOp::Add => a.wrapping_add(b).into(),
            LaneOp::Sub => a.wrapping_sub(b).into(),
            LaneOp::Mul => a.wrapping_mul(b).into(),
            LaneOp::MulHigh { signed } => (self.value(a, signed) * self.value(b, signed)) >> bits,
            LaneOp::Average => (a + b).div_ceil(2).into(),
            LaneOp::Equal => mask(a == b),
            LaneOp::Greater { signed } => mask(self.value(a, signed) > self.value(b, signed)),
            LaneOp::Min { signed } => self.value(a, signed).min(self.value(b, signed)),
            LaneOp::Max { signed } => self.value(a, signed).max(self.value(b, signed)),
            LaneOp::LeadingZeros => (a.leading_zeros() + u32::from(bits) - 64).into(),
            LaneOp::ReciprocalEstimate { square_root } => arm::unsigned_estimate(a as u32, square_root).into(),
            LaneOp::Polynomial => carryless_product(a, b) as i128,
            LaneOp::SaturatingAdd { signed } => self.clamp(self.value(a, signed) + self.value(b, signed), signed),
            LaneOp::SaturatingSub { signed } => self.clamp(self.value(a, signed) - self.value(b, signed), signed),
            LaneOp::ShiftBy { signed, rounding, saturating } => {
                let (value, amount) = (self.value(a, signed), i32::from(b as i8).clamp(-65, 64));
                let shifted = match amount {
                    0.. if saturating => value.saturating_mul(1 << amount),
                    0.. => value << amount,
                    _ => (value + (i128::from(rounding) << (-amount - 1))) >> -amount,
                };
                if saturating { self.saturate(shifted, signed) } else { shifted }
            }
            LaneOp::DoublingMulHigh { rounding } => {
                let product = 2 * self.value(a, true) * self.value(b, true);
                self.saturate((product + (i128::from(rounding) << (bits - 1))) >> bits, true)
            }
            _ => unreachable!("{op:?} is not lane by lane"),
        }
    }
}
