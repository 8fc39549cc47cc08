//! Floating point on the host's unit, which stays in its default mode and gathers the exceptions.
//!
//! For ordinary numbers all IEEE 754 units agree. Where architectures differ (NaNs, conversions out of range, and
//! when a result is tiny) a cold path has the exact routine compute the result again. The host has then raised no
//! exception that the routine wouldn't.

use std::mem::offset_of;

use super::{
    Emitter,
    asm::{Alu, Cc, Mem, RAX, RCX, Rm, Xmm},
    opcodes::*,
    recipe::OVERFLOW,
    vector::{PCMPGT, PSUB, X0, X1, X2},
};
use crate::{
    context::Context,
    host::Routine,
    ir::{Float, FloatOp, Format, Reg, Rounding, Sign, Size, Size::*, Source, Test, Vreg, Width},
    soft::{Exceptions, FloatRules},
};

const DEFAULT_MXCSR: u32 = 0x1f80;
const EXCEPTION_BITS: u32 = 0x3f;

/// Predicates of CMPPS.
pub(super) const EQUAL: u8 = 0;
pub(super) const LESS: u8 = 1;
pub(super) const LESS_OR_EQUAL: u8 = 2;
pub(super) const UNORDERED: u8 = 3;

/// The host's floating-point status while no translated code runs.
#[repr(C)]
pub struct FloatStatus {
    mxcsr: u32,
    default_mxcsr: u32,
    /// Reading MXCSR is slow, so before a call to the observer this says whether it needs saving.
    has_changed: bool,
    /// The guest's status bits for each combination of the host's exception flags.
    guest_bits: [u8; 64],
}

impl FloatStatus {
    pub fn new(rules: &FloatRules) -> Self {
        use Exceptions as E;
        let by_bit = [E::INVALID, E::empty(), E::DIVISION_BY_ZERO, E::OVERFLOW, E::UNDERFLOW, E::INEXACT];
        let raised =
            |bits: usize| (0..by_bit.len()).filter(|bit| bits >> bit & 1 != 0).map(|bit| by_bit[bit]).collect();
        let guest_bits =
            std::array::from_fn(|bits| if rules.is_sse { bits as u8 } else { (rules.status_bits)(raised(bits)) });
        Self { mxcsr: DEFAULT_MXCSR, default_mxcsr: DEFAULT_MXCSR, has_changed: false, guest_bits }
    }

    /// Returns the guest's status bits for the exceptions since the last call.
    pub fn take(&mut self) -> u64 {
        let mxcsr = std::mem::replace(&mut self.mxcsr, DEFAULT_MXCSR);
        self.guest_bits[(mxcsr & EXCEPTION_BITS) as usize].into()
    }
}

/// Lanes of floats.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub format: Format,
    pub count: u8,
}

impl Lanes {
    fn is_double(self) -> bool {
        self.format == Format::Double
    }

    /// The form for these lanes of an instruction on packed singles.
    pub fn opcode(self, Opcode(_, opcode): Opcode) -> Opcode {
        let prefixes = if self.count == 1 { [0xf3, 0xf2] } else { [0, 0x66] };
        Opcode(prefixes[usize::from(self.is_double())], opcode)
    }

    pub fn by_format(self, single: Opcode, double: Opcode) -> Opcode {
        if self.is_double() { double } else { single }
    }

    /// Compares the first lanes into the flags.
    pub fn comparison(self, signaling: bool) -> Opcode {
        if signaling { self.by_format(COMISS, COMISD) } else { self.by_format(UCOMISS, UCOMISD) }
    }

    fn splat(self, bits: u64) -> Source {
        Source::splat(self.format.size(), bits)
    }

    fn sign(self) -> Source {
        self.splat(self.format.sign_bit())
    }

    fn magnitude(self) -> Source {
        self.splat(!self.format.sign_bit())
    }
}

impl Emitter {
    pub(super) fn saved_mxcsr(&self) -> Mem {
        self.in_context(offset_of!(Context, host.float.mxcsr))
    }

    pub(super) fn mxcsr_changed(&self) -> Mem {
        self.in_context(offset_of!(Context, host.float.has_changed))
    }

    pub(super) fn note_mxcsr_change(&mut self) {
        if self.block.observed {
            self.asm.store_immediate(B8, self.mxcsr_changed(), 1);
        }
    }

    /// Into `rax`, as bits of the guest's status.
    fn read_float_flags(&mut self) {
        self.asm.stmxcsr(self.saved_mxcsr());
        self.asm.mov(B32, RAX, self.saved_mxcsr());
        self.asm.alu_immediate(Alu::And, B32, RAX, EXCEPTION_BITS as i32);
        self.asm.extend(
            B32,
            RAX,
            B8,
            false,
            self.in_context(offset_of!(Context, host.float.guest_bits)).indexed(RAX, 0),
        );
    }

    pub(super) fn collect_float_flags(&mut self) {
        self.read_float_flags();
        self.asm.alu_into(Alu::Or, B64, self.place(Reg::FLOAT_STATUS), RAX);
    }

    /// Changing MXCSR is slow, so exceptions that the status has anyway stay. Code that saves and restores the
    /// status around a comparison is common.
    pub(super) fn forget_float_flags(&mut self) {
        self.read_float_flags();
        self.asm.alu(Alu::Or, B64, RAX, self.place(Reg::FLOAT_STATUS));
        self.asm.alu(Alu::Cmp, B64, RAX, self.place(Reg::FLOAT_STATUS));
        let harmless = self.asm.skip(Some(Cc::E));
        self.asm.ldmxcsr(self.in_context(offset_of!(Context, host.float.default_mxcsr)));
        self.note_mxcsr_change();
        self.asm.land(harmless);
    }

    pub(super) fn compare_floats(&mut self, format: Format, left: Vreg, right: Source, signaling: bool) {
        if self.block.any_float_controls || format == Format::Half {
            // The word of an override is free, since all the flags are written.
            let (order, nzcv) = (Vreg::ENGINE, OVERFLOW);
            self.float(Float::new(FloatOp::Order { signaling }, format, 1, order, &[left.into(), right]));
            self.move_from_vector(Width::Full, nzcv, order, B8, 0, false);
            return self.set_flags(nzcv.into());
        }
        self.note_mxcsr_change();
        let (left, right) = (self.in_xmm(left, X0), self.source(right));
        if self.guest.float.is_sse {
            self.asm.flagged(Lanes { format, count: 1 }.comparison(signaling), B32, left.0, right);
            return self.adopt_host_flags();
        }
        // Less, equal, greater and unordered become 0, 1, 2 and the least number, which compare with one as the
        // guest's flags have it.
        self.asm.mov_immediate(RAX, 0);
        self.asm.mov_immediate(RCX, 1 << 31);
        self.asm.flagged(Lanes { format, count: 1 }.comparison(signaling), B32, left.0, right);
        self.asm.set(Cc::A, RAX);
        self.asm.cmov(Cc::P, B32, RAX, RCX);
        self.asm.alu_immediate(Alu::Sbb, B32, RAX, -1);
        self.flags_of_rax_less_one();
    }

    fn can_compute(&self, float: &Float) -> bool {
        let nearest = matches!(float.rounding, None | Some(Rounding::NearestEven));
        let has_instruction = match float.op {
            FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div | FloatOp::Sqrt => nearest,
            FloatOp::FromInteger { .. } => nearest,
            FloatOp::MulAdd { .. } => nearest && self.features.fma,
            FloatOp::Convert(to) => nearest && to != Format::Half,
            FloatOp::Min { .. } | FloatOp::Max { .. } | FloatOp::WithSign(_) => true,
            FloatOp::Equal | FloatOp::Less | FloatOp::LessOrEqual | FloatOp::Order { .. } => true,
            FloatOp::Round { .. } | FloatOp::ToInteger { .. } => true,
            _ => false,
        };
        // The host converts several lanes only between numbers of one size.
        let is_mixed = matches!(float.op, FloatOp::ToInteger { .. } | FloatOp::FromInteger { .. })
            && (float.input_size() < B32 || float.lanes > 1 && float.input_size() != float.output_size());
        has_instruction && !is_mixed && !float.merges && float.format != Format::Half
    }

    pub(super) fn float(&mut self, float: Float) {
        if self.guest.float.is_sse {
            return self.sse_float(float);
        }
        if !self.can_compute(&float) {
            return self.compute_by_routine(float.dst, Routine::Float(float));
        }
        self.note_mxcsr_change();
        let boxes = self.guest.float.boxes_narrow_values;
        if boxes && float.input_format() == Some(Format::Single) {
            float.operands().iter().for_each(|&operand| self.check_box(operand));
        }
        if float.standard_controls {
            self.check_nothing_is_flushed(&float);
        } else if self.block.any_float_controls {
            self.check_controls(&float);
        }
        self.compute(&float);
        let mut bytes = float.output_size().bytes() * float.lanes;
        if boxes && float.output_format() == Some(Format::Single) {
            self.sse(POR, X0, Source::constant(u128::from(u32::MAX) << 32));
            bytes = 8;
        }
        let resume = self.asm.here();
        self.cold(|this| {
            this.call_routine(Routine::Float(float));
            this.asm.sse(MOVAPS, X0, this.vector_home(float.dst));
            this.asm.jump(None, resume);
        });
        self.commit(float.dst, bytes);
    }

    fn recompute_if(&mut self, condition: Cc) {
        self.asm.jump(Some(condition), self.next_cold());
    }

    /// Goes on only where the guest's controls make no difference. Programs built for fast math flush subnormal
    /// numbers all along, and hardly ever come near one.
    pub(super) fn check_controls(&mut self, float: &Float) {
        let FloatRules { unusual_controls, flush_control, .. } = self.guest.float;
        let rounds_otherwise = self.test(Test::any_bit(Reg::FLOAT_CONTROL, unusual_controls & !flush_control));
        self.recompute_if(rounds_otherwise);
        if flush_control != 0 {
            self.check_nothing_is_flushed(float);
        }
    }

    fn check_nothing_is_flushed(&mut self, float: &Float) {
        let Some(format) = float.input_format() else { return };
        // From operands within this many binary orders of one, no result is tiny.
        let (lanes, range) = (Lanes { format, count: float.lanes }, if format == Format::Double { 100 } else { 36 });
        let [least, largest] = [-range, range].map(|exponent| format.power_of_two(exponent));
        for (index, &operand) in float.operands().iter().enumerate() {
            self.sse(MOVAPS, X0, operand);
            if (float.op, index) == (FloatOp::Div, 1) {
                self.check_magnitude(lanes, true, largest);
            }
            // The subtraction wraps zero around, and leaves other magnitudes in order as signed numbers.
            self.sse(PAND, X0, lanes.magnitude());
            self.sse(PSUB[format.size() as usize], X0, lanes.splat(format.sign_bit() + 1));
            self.sse(MOVAPS, X1, lanes.splat(format.sign_bit() + least));
            self.asm.sse(PCMPGT[format.size() as usize], X1, X0);
            self.recompute_if_any(lanes, X1);
        }
    }

    fn check_box(&mut self, operand: Source) {
        if let Source::Reg(reg) = operand {
            self.asm.alu_immediate(Alu::Cmp, B32, self.vector_home(reg).plus(4), -1);
            self.recompute_if(Cc::NE);
        }
    }

    /// Two singles are doubled, so that the other two lanes raise nothing new.
    fn load_lanes(&mut self, lanes: Lanes, into: Xmm, source: Source) {
        let is_half_full = lanes.count == 2 && !lanes.is_double();
        self.sse(if is_half_full { MOVDDUP } else { MOVAPS }, into, source);
    }

    fn lanes_operand(&mut self, lanes: Lanes, scratch: Xmm, source: Source) -> Rm {
        if lanes.count == 2 && !lanes.is_double() {
            self.load_lanes(lanes, scratch, source);
            return scratch.into();
        }
        self.source(source)
    }

    /// Into `X0`.
    fn compute(&mut self, float: &Float) {
        let (lanes, [first, second, third]) = (Lanes { format: float.format, count: float.lanes }, float.inputs);
        let rounding = float.rounding.unwrap_or(Rounding::NearestEven);
        self.load_lanes(lanes, X0, first);
        match float.op {
            FloatOp::Add => self.arithmetic(ADDPS, lanes, second),
            FloatOp::Sub => self.arithmetic(SUBPS, lanes, second),
            FloatOp::Mul => self.arithmetic(MULPS, lanes, second),
            FloatOp::Div => self.arithmetic(DIVPS, lanes, second),
            FloatOp::Sqrt => self.arithmetic(SQRTPS, lanes, first),
            FloatOp::MulAdd { negate_product, negate_addend } => {
                self.load_lanes(lanes, X1, second);
                let addend = self.lanes_operand(lanes, X2, third);
                let (packed, scalar) = match (negate_product, negate_addend) {
                    (false, false) => (VFMADD213PS, VFMADD213SS),
                    (false, true) => (VFMSUB213PS, VFMSUB213SS),
                    (true, false) => (VFNMADD213PS, VFNMADD213SS),
                    (true, true) => (VFNMSUB213PS, VFNMSUB213SS),
                };
                self.asm.vex(if lanes.count == 1 { scalar } else { packed }, lanes.is_double(), X0.0, X1.0, addend);
                self.check_result(lanes, true);
            }
            FloatOp::Min { .. } => self.extremum(MINPS, POR, lanes, second),
            FloatOp::Max { .. } => self.extremum(MAXPS, PAND, lanes, second),
            FloatOp::WithSign(sign) => self.inject_sign(sign, lanes, second),
            FloatOp::Equal => self.compare_lanes(EQUAL, lanes, second),
            FloatOp::Less => self.compare_lanes(LESS, lanes, second),
            FloatOp::LessOrEqual => self.compare_lanes(LESS_OR_EQUAL, lanes, second),
            FloatOp::Order { signaling } => self.order(lanes, second, signaling),
            FloatOp::Round { exact } => {
                self.check_magnitude(lanes, true, float.format.power_of_two(float.format.bias()));
                self.round(lanes, rounding, exact);
            }
            FloatOp::Convert(format) => {
                self.asm.sse(lanes.opcode(CVTPS2PD), X0, X0);
                self.check_result(Lanes { format, ..lanes }, format == Format::Single);
            }
            FloatOp::ToInteger { signed, size, scale } => self.convert_to_integer(lanes, rounding, signed, size, scale),
            FloatOp::FromInteger { signed, size, scale } => {
                self.convert_from_integer(lanes, signed, size);
                self.scale(lanes, -i32::from(scale));
            }
            _ => unreachable!("{:?} is left to the routine", float.op),
        }
    }

    fn compare_lanes(&mut self, predicate: u8, lanes: Lanes, right: Source) {
        let right = self.lanes_operand(lanes, X1, right);
        self.asm.sse_with(lanes.opcode(CMPPS), X0, right, predicate);
    }

    fn arithmetic(&mut self, opcode: Opcode, lanes: Lanes, right: Source) {
        let right = self.lanes_operand(lanes, X1, right);
        self.asm.sse(lanes.opcode(opcode), X0, right);
        self.check_result(lanes, opcode == MULPS);
    }

    fn recompute_if_any(&mut self, lanes: Lanes, mask: Xmm) {
        self.asm.plain(lanes.by_format(MOVMSKPS, MOVMSKPD), B32, RAX.0, mask);
        self.asm.test_immediate(B8, RAX, (1 << lanes.count) - 1);
        self.recompute_if(Cc::NE);
    }

    fn recompute_if_unordered(&mut self, lanes: Lanes, other: Xmm) {
        if lanes.count == 1 {
            self.asm.flagged(lanes.comparison(false), B32, X0.0, other);
            return self.recompute_if(Cc::P);
        }
        self.asm.sse(MOVAPS, X2, X0);
        self.asm.sse_with(lanes.opcode(CMPPS), X2, other, UNORDERED);
        self.recompute_if_any(lanes, X2);
    }

    /// A result that `may_round_up` to the least normal number is tiny on some guests, and not on the host.
    fn check_result(&mut self, lanes: Lanes, may_round_up: bool) {
        if !(may_round_up && self.guest.float.tiny_before_rounding) {
            return self.recompute_if_unordered(lanes, X0);
        }
        let least_normal = self.source(lanes.splat(1 << lanes.format.fraction_bits()));
        self.asm.sse(MOVAPS, X1, X0);
        self.sse(PAND, X1, lanes.magnitude());
        if lanes.count == 1 {
            // Unordered counts as equal.
            self.asm.flagged(lanes.comparison(false), B32, X1.0, least_normal);
            return self.recompute_if(Cc::E);
        }
        self.asm.sse_with(lanes.opcode(CMPPS), X1, least_normal, EQUAL);
        self.asm.sse(MOVAPS, X2, X0);
        self.asm.sse_with(lanes.opcode(CMPPS), X2, X2, UNORDERED);
        self.asm.sse(POR, X1, X2);
        self.recompute_if_any(lanes, X1);
    }

    /// Goes on only for magnitudes below `limit`, and without `signed` only for positive numbers.
    fn check_magnitude(&mut self, lanes: Lanes, signed: bool, limit: u64) {
        self.asm.sse(MOVAPS, X1, X0);
        self.sse(PAND, X1, lanes.magnitude());
        let largest = lanes.splat(limit - 1);
        self.sse(PCMPGT[lanes.format.size() as usize], X1, largest);
        if !signed {
            self.asm.sse(POR, X1, X0);
        }
        self.recompute_if_any(lanes, X1);
    }

    /// Of equal operands the host gives the second, so both orders together give zero its sign.
    fn extremum(&mut self, opcode: Opcode, join: Opcode, lanes: Lanes, right: Source) {
        self.load_lanes(lanes, X1, right);
        self.recompute_if_unordered(lanes, X1);
        self.asm.sse(MOVAPS, X2, X0);
        self.asm.sse(lanes.opcode(opcode), X0, X1);
        self.asm.sse(lanes.opcode(opcode), X1, X2);
        self.asm.sse(join, X0, X1);
    }

    fn order(&mut self, lanes: Lanes, right: Source, signaling: bool) {
        let right = self.source(right);
        self.asm.flagged(lanes.comparison(signaling), B32, X0.0, right);
        self.asm.mov_immediate(RAX, 0b0010);
        for (outcome, nzcv) in [(Cc::B, 0b1000), (Cc::E, 0b0110), (Cc::P, 0b0011)] {
            self.asm.mov_immediate(RCX, nzcv);
            self.asm.cmov(outcome, B32, RAX, RCX);
        }
        self.asm.plain(MOVD, B32, X0.0, RAX);
    }

    fn inject_sign(&mut self, sign: Sign, lanes: Lanes, from: Source) {
        self.sse(MOVAPS, X1, from);
        if sign != Sign::Product {
            self.asm.sse(PXOR, X1, X0);
        }
        if sign == Sign::InverseOfSecond {
            self.sse(PXOR, X1, lanes.sign());
        }
        self.sse(PAND, X1, lanes.sign());
        self.asm.sse(PXOR, X0, X1);
    }

    /// The lanes must be finite.
    fn round(&mut self, lanes: Lanes, rounding: Rounding, exact: bool) {
        const TRUNCATE: u8 = 3;
        const QUIETLY: u8 = 8;
        let opcode =
            if lanes.count == 1 { lanes.by_format(ROUNDSS, ROUNDSD) } else { lanes.by_format(ROUNDPS, ROUNDPD) };
        let mode = [Rounding::NearestEven, Rounding::Down, Rounding::Up].iter().position(|&mode| mode == rounding);
        let mode = mode.map_or(TRUNCATE, |mode| mode as u8) | if exact { 0 } else { QUIETLY };
        if rounding != Rounding::NearestAway {
            return self.asm.sse_with(opcode, X0, X0, mode);
        }
        // The whole part, plus the whole part of twice the rest. Each step is exact.
        [X1, X2].into_iter().for_each(|copy| self.asm.sse(MOVAPS, copy, X0));
        self.asm.sse_with(opcode, X0, X0, mode);
        self.asm.sse(lanes.opcode(SUBPS), X1, X0);
        self.asm.sse(lanes.opcode(ADDPS), X1, X1);
        self.asm.sse_with(opcode, X1, X1, TRUNCATE | QUIETLY);
        self.asm.sse(lanes.opcode(ADDPS), X0, X1);
        self.sse(PAND, X2, lanes.sign());
        self.asm.sse(POR, X0, X2);
    }

    fn scale(&mut self, lanes: Lanes, exponent: i32) {
        if exponent != 0 {
            self.sse(lanes.opcode(MULPS), X0, lanes.splat(lanes.format.power_of_two(exponent)));
        }
    }

    fn convert_to_integer(&mut self, lanes: Lanes, rounding: Rounding, signed: bool, size: Size, scale: u8) {
        let at_once = lanes.count > 1 && !lanes.is_double();
        let host_bits = if at_once { 31 } else { 63 };
        // Rounding may carry into one more bit.
        let bits = (size.bits() - u8::from(signed)).min(host_bits) - u8::from(rounding != Rounding::TowardZero);
        self.check_magnitude(lanes, signed, lanes.format.power_of_two(i32::from(bits) - i32::from(scale)));
        self.scale(lanes, scale.into());
        if rounding != Rounding::TowardZero {
            self.round(lanes, rounding, true);
        }
        if at_once {
            return self.asm.sse(CVTTPS2DQ, X0, X0);
        }
        let truncate = lanes.by_format(CVTTSS2SI, CVTTSD2SI);
        self.asm.plain(truncate, B64, RAX.0, X0);
        if lanes.count == 2 {
            self.asm.sse(PUNPCKHQDQ, X0, X0);
            self.asm.plain(truncate, B64, RCX.0, X0);
        }
        self.asm.plain(MOVD, B64, X0.0, RAX);
        if lanes.count == 2 {
            self.asm.plain(PINSRD, B64, X0.0, RCX);
            self.asm.byte(1);
        }
    }

    fn convert_from_integer(&mut self, lanes: Lanes, signed: bool, size: Size) {
        if lanes.count > 1 && !signed {
            self.recompute_if_any(lanes, X0);
        }
        if lanes.count > 1 && !lanes.is_double() {
            return self.asm.sse(CVTDQ2PS, X0, X0);
        }
        let convert = lanes.by_format(CVTSI2SS, CVTSI2SD);
        self.asm.plain(MOVD_STORE, size, X0.0, RAX);
        if lanes.count == 2 {
            self.asm.plain(PEXTRD, B64, X0.0, RCX);
            self.asm.byte(1);
            self.asm.sse(PXOR, X1, X1);
            self.asm.plain(convert, B64, X1.0, RCX);
        } else if !signed && size == B64 {
            self.asm.test(B64, RAX, RAX);
            self.recompute_if(Cc::S);
        }
        self.asm.plain(convert, if signed { size } else { B64 }, X0.0, RAX);
        if lanes.count == 2 {
            self.asm.sse(PUNPCKLQDQ, X0, X1);
        }
    }
}
