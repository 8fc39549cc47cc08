//! What AArch64 and AArch32 have in common, under the names of the Arm ARM's shared pseudocode.
//!
//! Most of that pseudocode is an operation of the IR: `FPMulX`, `FPRecipEstimate`, `FPRecpX`, `FPMulAddH` and
//! `FPRoundIntN` are in [`FloatOp`](crate::ir::FloatOp), and `SatQ` is behind [`LaneOp`](crate::ir::LaneOp).

use trapbox_machine::Bits;

use super::number::{Class, Controls, Exceptions, FloatRules, Unit};
use crate::ir::{Flags, Format, Helper, Rounding, Size, Units};

/// The fields of FPCR. FPSCR has them in the same places.
pub mod fpcr {
    /// Flushes subnormal halves to zero.
    pub const FZ16: u64 = 1 << 19;
    pub const RMODE_SHIFT: u32 = 22;
    pub const RMODE: u64 = 3 << RMODE_SHIFT;
    /// Flushes subnormal singles and doubles to zero.
    pub const FZ: u64 = 1 << 24;
    /// Default NaN.
    pub const DN: u64 = 1 << 25;
    /// Alternative half precision.
    pub const AHP: u64 = 1 << 26;
}

/// `FPDecodeRounding`: in the order of FPCR.RMode.
pub const ROUNDINGS: [Rounding; 4] = [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero];

/// The status has the layout of FPSR.
pub const RULES: FloatRules = FloatRules {
    boxes_narrow_values: false,
    tiny_before_rounding: true,
    nan_is_largest_integer: false,
    numbers_beat_signaling_nans: false,
    is_sse: false,
    unusual_controls: fpcr::RMODE | fpcr::FZ,
    flush_control: fpcr::FZ,
    controls,
    status_bits: |raised| raised.bits(),
};

fn controls(bits: u64) -> Controls {
    Controls {
        rounding: ROUNDINGS[((bits & fpcr::RMODE) >> fpcr::RMODE_SHIFT) as usize],
        flush: bits & fpcr::FZ != 0,
        flush_halves: bits & fpcr::FZ16 != 0,
        default_nan: bits & fpcr::DN != 0,
        alternative_halves: bits & fpcr::AHP != 0,
    }
}

/// `VFPExpandImm`. The eight bits are a sign, three of exponent and four of fraction.
pub fn vfp_expand_imm(format: Format, imm8: u32) -> u64 {
    let sign = if imm8.bit(7) { format.sign_bit() } else { 0 };
    let magnitude = format.power_of_two(imm8.signed_bits(6, 4) as i32 + 1);
    sign | magnitude | u64::from(imm8 & 15) << (format.fraction_bits() - 4)
}

/// `AdvSIMDExpandImm`: the size of a lane, and its value.
pub fn adv_simd_expand_imm(op: bool, cmode: u32, imm8: u32) -> (Size, u64) {
    let byte = u64::from(imm8);
    match (cmode, op) {
        (..0b1000, _) => (Size::B32, byte << (8 * cmode.bits(2, 1))),
        (0b1000..0b1100, _) => (Size::B16, byte << (8 * cmode.bits(1, 1))),
        // These two shift ones in.
        (0b1100, _) => (Size::B32, byte << 8 | 0xff),
        (0b1101, _) => (Size::B32, byte << 16 | 0xffff),
        (0b1110, false) => (Size::B8, byte),
        (0b1110, true) => (Size::B64, (0..8).filter(|&bit| imm8.bit(bit)).map(|bit| 0xff << (8 * bit)).sum()),
        (_, false) => (Size::B32, vfp_expand_imm(Format::Single, imm8)),
        (_, true) => (Size::B64, vfp_expand_imm(Format::Double, imm8)),
    }
}

/// `RecipEstimate`. The operand is from 256 to 511 in units of 1/512, and the result likewise in units of 1/256.
pub(super) fn recip_estimate(scaled: u32) -> u32 {
    ((1 << 19) / (2 * scaled + 1)).div_ceil(2)
}

/// `RecipSqrtEstimate`, in the same units. The operand may be as low as 128.
pub(super) fn recip_sqrt_estimate(scaled: u32) -> u32 {
    // The middle of the interval that shares the operand's eight leading bits, in units of 1/1024.
    let middle = if scaled < 256 { 2 * scaled + 1 } else { 2 * (scaled | 1) };
    (((1 << 28) - 1) / middle).isqrt().div_ceil(2)
}

/// `UnsignedRecipEstimate`, or `UnsignedRSqrtEstimate`.
pub(super) fn unsigned_estimate(operand: u32, square_root: bool) -> u32 {
    match (operand >> 23, square_root) {
        (scaled @ 256.., false) => recip_estimate(scaled) << 23,
        (scaled @ 128.., true) => recip_sqrt_estimate(scaled) << 23,
        _ => u32::MAX,
    }
}

/// Takes the bits of a double. It gives the integer modulo 2^32, with NZCV in the four bits above.
pub const FP_TO_FIXED_JS: Helper = Helper { name: "FPToFixedJS", run: fp_to_fixed_js };

fn fp_to_fixed_js(units: &mut Units<'_>, [bits, ..]: [u64; 3], _: u32) -> u64 {
    let mut unit = Unit { rules: &RULES, controls: controls(units.control), raised: Exceptions::empty() };
    unit.controls.rounding = Rounding::TowardZero;
    let number = unit.unpack(Format::Double, bits);
    // The result wraps, but the exceptions are those of a conversion that saturates.
    unit.saturated_integer(number, true, Size::B32);
    units.raised |= u64::from(unit.raised.bits());
    let has_low_bits = number.class == Class::Finite && number.exponent < 32;
    let magnitude = if has_low_bits { number.units(0, Rounding::TowardZero).0 as u32 } else { 0 };
    let integer = if number.negative { magnitude.wrapping_neg() } else { magnitude };
    // No integer stands for minus zero.
    let is_exact = unit.raised.is_empty() && bits != Format::Double.sign_bit();
    let flags = if is_exact { Flags::Z } else { Flags::empty() };
    u64::from(flags.bits()) << 32 | u64::from(integer)
}
