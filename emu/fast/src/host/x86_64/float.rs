//! Floating point on the host's unit, which stays in its default mode and gathers the exceptions.
//!
//! For ordinary numbers all IEEE 754 units agree. Where architectures differ (NaNs, conversions out of range, and
//! when a result is tiny) a cold path has the exact routine compute the result again. The host has then raised no
//! exception that the routine wouldn't.

use std::mem::offset_of;

use super::{
    Emitter,
    asm::{Alu, Cc, Mem, Opcode, RAX, RCX, Rm, Xmm},
    vector::{EXTRACT, GREATER, MOVAPS, MOVD, MOVD_STORE, PAND, POR, PXOR, SUB as SUB_LANES, X0, X1, X2, packed},
};
use crate::{
    context::Context,
    host::Routine,
    ir::{Float, FloatOp, Format, Reg, Rounding, Sign, Size, Size::*, Source, Test, Vreg, Width},
    soft::{Exceptions, FloatRules},
};

const DEFAULT_MXCSR: u32 = 0x1f80;
const EXCEPTION_BITS: u32 = 0x3f;

const SQRT: u32 = 0x51;
const ADD: u32 = 0x58;
const MUL: u32 = 0x59;
const CONVERT: u32 = 0x5a;
const SUB: u32 = 0x5c;
const MIN: u32 = 0x5d;
const DIV: u32 = 0x5e;
const MAX: u32 = 0x5f;
const COMPARE: u32 = 0xc2;
const UNORDERED: u8 = 3;

/// Returns the guest's status bits for the exceptions since the last call.
pub fn take_float_flags(context: &mut Context) -> u64 {
    let mxcsr = std::mem::replace(&mut context.scratch[0], u128::from(DEFAULT_MXCSR) << 32 | u128::from(DEFAULT_MXCSR));
    context.float_flags[(mxcsr as u32 & EXCEPTION_BITS) as usize].into()
}

/// Lanes of floats.
#[derive(Clone, Copy)]
struct Lanes {
    format: Format,
    count: u8,
}

impl Lanes {
    fn is_double(self) -> bool {
        self.format == Format::Double
    }

    fn opcode(self, low_byte: u32) -> Opcode {
        let prefixes = if self.count == 1 { [0xf3, 0xf2] } else { [0, 0x66] };
        Opcode(prefixes[usize::from(self.is_double())], 0x0f00 | low_byte)
    }

    /// For instructions that have only one form for each format.
    fn by_format(self, low_byte: u32) -> Opcode {
        Self { count: 2, ..self }.opcode(low_byte)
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
    pub fn prepare_context(&self, context: &mut Context) {
        use Exceptions as E;
        let by_bit = [E::INVALID, E::empty(), E::DIVISION_BY_ZERO, E::OVERFLOW, E::UNDERFLOW, E::INEXACT];
        for (bits, status) in context.float_flags.iter_mut().enumerate() {
            let raised = (0..by_bit.len()).filter(|bit| bits >> bit & 1 != 0).map(|bit| by_bit[bit]).collect();
            *status = (self.guest.float.status_bits)(raised);
        }
        take_float_flags(context);
    }

    /// The default value follows it.
    pub(super) fn saved_mxcsr(&self) -> Mem {
        self.in_context(offset_of!(Context, scratch))
    }

    /// Reading MXCSR is slow, so before a call to the observer this byte says whether it needs saving.
    pub(super) fn mxcsr_changed(&self) -> Mem {
        self.saved_mxcsr().plus(size_of::<u128>() as i32)
    }

    fn note_mxcsr_change(&mut self) {
        if self.block.observed {
            self.asm.store_immediate(B8, self.mxcsr_changed(), 1);
        }
    }

    /// Into `rax`, as bits of the guest's status.
    fn read_float_flags(&mut self) {
        self.asm.stmxcsr(self.saved_mxcsr());
        self.asm.mov(B32, RAX, self.saved_mxcsr());
        self.asm.alu_immediate(Alu::And, B32, RAX, EXCEPTION_BITS as i32);
        self.asm.extend(B32, RAX, B8, false, self.in_context(offset_of!(Context, float_flags)).indexed(RAX, 0));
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
        self.asm.ldmxcsr(self.saved_mxcsr().plus(4));
        self.note_mxcsr_change();
        self.asm.land(harmless);
    }

    pub(super) fn compare_floats(&mut self, format: Format, left: Vreg, right: Source, signaling: bool) {
        if self.block.any_float_controls || format == Format::Half {
            let order = Vreg::TEMPORARIES[0];
            self.float(Float::new(FloatOp::Order { signaling }, format, 1, order, &[left.into(), right]));
            self.move_from_vector(Width::Full, Reg::T0, order, B8, 0, false);
            return self.set_flags(Reg::T0.into());
        }
        self.note_mxcsr_change();
        let (left, right) = (self.in_xmm(left, X0), self.source(right));
        // Less, equal, greater and unordered become 0, 1, 2 and the least number, which compare with one as the
        // guest's flags have it.
        self.asm.mov_immediate(RAX, 0);
        self.asm.mov_immediate(RCX, 1 << 31);
        self.asm.flagged(Lanes { format, count: 1 }.by_format(0x2e + u32::from(signaling)), B32, left.0, right);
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
        has_instruction && float.format != Format::Half
    }

    pub(super) fn float(&mut self, float: Float) {
        if !self.can_compute(&float) {
            return self.compute_by_routine(float.dst, Routine::Float(float));
        }
        self.note_mxcsr_change();
        let boxes = self.guest.float.boxes_narrow_values;
        if boxes && float.input_format() == Some(Format::Single) {
            float.operands().iter().for_each(|&operand| self.check_box(operand));
        }
        if self.block.any_float_controls {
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
    fn check_controls(&mut self, float: &Float) {
        let FloatRules { unusual_controls, flush_control, .. } = self.guest.float;
        let rounds_otherwise = self.test(Test::any_bit(Reg::FLOAT_CONTROL, unusual_controls & !flush_control));
        self.recompute_if(rounds_otherwise);
        let Some(format) = float.input_format().filter(|_| flush_control != 0) else { return };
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
            self.sse(packed(SUB_LANES[format.size() as usize]), X0, lanes.splat(format.sign_bit() + 1));
            self.sse(MOVAPS, X1, lanes.splat(format.sign_bit() + least));
            self.asm.sse(packed(GREATER[format.size() as usize]), X1, X0);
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
        self.sse(if is_half_full { Opcode(0xf2, 0x0f12) } else { MOVAPS }, into, source);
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
            FloatOp::Add => self.arithmetic(ADD, lanes, second),
            FloatOp::Sub => self.arithmetic(SUB, lanes, second),
            FloatOp::Mul => self.arithmetic(MUL, lanes, second),
            FloatOp::Div => self.arithmetic(DIV, lanes, second),
            FloatOp::Sqrt => self.arithmetic(SQRT, lanes, first),
            FloatOp::MulAdd { negate_product, negate_addend } => {
                self.load_lanes(lanes, X1, second);
                let addend = self.lanes_operand(lanes, X2, third);
                let form = u32::from(negate_product) << 2 | u32::from(negate_addend) << 1 | u32::from(lanes.count == 1);
                self.asm.vex(packed(0x0f38a8 | form), lanes.is_double(), X0.0, X1.0, addend);
                self.check_result(lanes, true);
            }
            FloatOp::Min { .. } => self.extremum(MIN, POR, lanes, second),
            FloatOp::Max { .. } => self.extremum(MAX, PAND, lanes, second),
            FloatOp::WithSign(sign) => self.inject_sign(sign, lanes, second),
            FloatOp::Equal | FloatOp::Less | FloatOp::LessOrEqual => {
                let predicate = u8::from(float.op != FloatOp::Equal) + u8::from(float.op == FloatOp::LessOrEqual);
                let right = self.lanes_operand(lanes, X1, second);
                self.asm.sse_with(lanes.opcode(COMPARE), X0, right, predicate);
            }
            FloatOp::Order { signaling } => self.order(lanes, second, signaling),
            FloatOp::Round { exact } => {
                self.check_magnitude(lanes, true, float.format.power_of_two(float.format.bias()));
                self.round(lanes, rounding, exact);
            }
            FloatOp::Convert(format) => {
                self.asm.sse(lanes.opcode(CONVERT), X0, X0);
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

    fn arithmetic(&mut self, opcode: u32, lanes: Lanes, right: Source) {
        let right = self.lanes_operand(lanes, X1, right);
        self.asm.sse(lanes.opcode(opcode), X0, right);
        self.check_result(lanes, opcode == MUL);
    }

    fn recompute_if_any(&mut self, lanes: Lanes, mask: Xmm) {
        self.asm.plain(lanes.by_format(0x50), B32, RAX.0, mask);
        self.asm.test_immediate(B8, RAX, (1 << lanes.count) - 1);
        self.recompute_if(Cc::NE);
    }

    fn recompute_if_unordered(&mut self, lanes: Lanes, other: Xmm) {
        if lanes.count == 1 {
            self.asm.flagged(lanes.by_format(0x2e), B32, X0.0, other);
            return self.recompute_if(Cc::P);
        }
        self.asm.sse(MOVAPS, X2, X0);
        self.asm.sse_with(lanes.opcode(COMPARE), X2, other, UNORDERED);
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
            self.asm.flagged(lanes.by_format(0x2e), B32, X1.0, least_normal);
            return self.recompute_if(Cc::E);
        }
        self.asm.sse_with(lanes.opcode(COMPARE), X1, least_normal, 0);
        self.asm.sse(MOVAPS, X2, X0);
        self.asm.sse_with(lanes.opcode(COMPARE), X2, X2, UNORDERED);
        self.asm.sse(POR, X1, X2);
        self.recompute_if_any(lanes, X1);
    }

    /// Goes on only for magnitudes below `limit`, and without `signed` only for positive numbers.
    fn check_magnitude(&mut self, lanes: Lanes, signed: bool, limit: u64) {
        self.asm.sse(MOVAPS, X1, X0);
        self.sse(PAND, X1, lanes.magnitude());
        let largest = lanes.splat(limit - 1);
        self.sse(packed(GREATER[lanes.format.size() as usize]), X1, largest);
        if !signed {
            self.asm.sse(POR, X1, X0);
        }
        self.recompute_if_any(lanes, X1);
    }

    /// Of equal operands the host gives the second, so both orders together give zero its sign.
    fn extremum(&mut self, opcode: u32, join: Opcode, lanes: Lanes, right: Source) {
        self.load_lanes(lanes, X1, right);
        self.recompute_if_unordered(lanes, X1);
        self.asm.sse(MOVAPS, X2, X0);
        self.asm.sse(lanes.opcode(opcode), X0, X1);
        self.asm.sse(lanes.opcode(opcode), X1, X2);
        self.asm.sse(join, X0, X1);
    }

    fn order(&mut self, lanes: Lanes, right: Source, signaling: bool) {
        let right = self.source(right);
        self.asm.flagged(lanes.by_format(0x2e + u32::from(signaling)), B32, X0.0, right);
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
        let opcode = packed(0x0f3a08 | u32::from(lanes.count == 1) << 1 | u32::from(lanes.is_double()));
        let mode = [Rounding::NearestEven, Rounding::Down, Rounding::Up].iter().position(|&mode| mode == rounding);
        let mode = mode.map_or(TRUNCATE, |mode| mode as u8) | if exact { 0 } else { QUIETLY };
        if rounding != Rounding::NearestAway {
            return self.asm.sse_with(opcode, X0, X0, mode);
        }
        // The whole part, plus the whole part of twice the rest. Each step is exact.
        [X1, X2].into_iter().for_each(|copy| self.asm.sse(MOVAPS, copy, X0));
        self.asm.sse_with(opcode, X0, X0, mode);
        self.asm.sse(lanes.opcode(SUB), X1, X0);
        self.asm.sse(lanes.opcode(ADD), X1, X1);
        self.asm.sse_with(opcode, X1, X1, TRUNCATE | QUIETLY);
        self.asm.sse(lanes.opcode(ADD), X0, X1);
        self.sse(PAND, X2, lanes.sign());
        self.asm.sse(POR, X0, X2);
    }

    fn scale(&mut self, lanes: Lanes, exponent: i32) {
        if exponent != 0 {
            self.sse(lanes.opcode(MUL), X0, lanes.splat(lanes.format.power_of_two(exponent)));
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
            return self.asm.sse(Opcode(0xf3, 0x0f5b), X0, X0);
        }
        let truncate = Lanes { count: 1, ..lanes }.opcode(0x2c);
        self.asm.plain(truncate, B64, RAX.0, X0);
        if lanes.count == 2 {
            self.asm.sse(packed(0x0f6d), X0, X0);
            self.asm.plain(truncate, B64, RCX.0, X0);
        }
        self.asm.plain(MOVD, B64, X0.0, RAX);
        if lanes.count == 2 {
            self.asm.plain(packed(0x0f3a22), B64, X0.0, RCX);
            self.asm.byte(1);
        }
    }

    fn convert_from_integer(&mut self, lanes: Lanes, signed: bool, size: Size) {
        if lanes.count > 1 && !signed {
            self.recompute_if_any(lanes, X0);
        }
        if lanes.count > 1 && !lanes.is_double() {
            return self.asm.sse(Opcode(0, 0x0f5b), X0, X0);
        }
        let convert = Lanes { count: 1, ..lanes }.opcode(0x2a);
        self.asm.plain(MOVD_STORE, size, X0.0, RAX);
        if lanes.count == 2 {
            self.asm.plain(packed(EXTRACT[3]), B64, X0.0, RCX);
            self.asm.byte(1);
            self.asm.sse(PXOR, X1, X1);
            self.asm.plain(convert, B64, X1.0, RCX);
        } else if !signed && size == B64 {
            self.asm.test(B64, RAX, RAX);
            self.recompute_if(Cc::S);
        }
        self.asm.plain(convert, if signed { size } else { B64 }, X0.0, RAX);
        if lanes.count == 2 {
            self.asm.sse(packed(0x0f6c), X0, X1);
        }
    }
}
