//! Floating point for a guest with the host's own rules: one instruction gives the result and all its exceptions.

use std::cmp::Ordering;

use super::{
    Emitter,
    asm::{Cc, RAX, RCX, Xmm},
    float::{EQUAL, LESS, LESS_OR_EQUAL, Lanes, UNORDERED},
    opcodes::*,
    vector::{X0, X1},
};
use crate::{
    host::Routine,
    ir::{Float, FloatOp, Format, Rounding, Size::*},
    soft::sse,
};

/// In the immediate of ROUNDPS.
const QUIETLY: u8 = 8;

fn has_instruction(float: &Float) -> bool {
    let widest = float.input_size().max(float.output_size());
    let is_scalar = float.lanes == 1;
    let fills_vector = float.lanes * widest.bytes() == 16;
    let has_form = match float.op {
        FloatOp::Round { .. } => float.rounding.is_none_or(|rounding| sse::ROUNDINGS.contains(&rounding)),
        FloatOp::ToInteger { size, .. } => {
            matches!(float.rounding, None | Some(Rounding::TowardZero)) && (is_scalar || size == B32) && !float.merges
        }
        FloatOp::FromInteger { size, .. } => float.rounding.is_none() && (is_scalar || size == B32),
        FloatOp::Convert(to) => float.rounding.is_none() && to != float.format,
        FloatOp::Order { .. } => is_scalar && !float.merges,
        _ => float.rounding.is_none(),
    };
    let can_merge = is_scalar && (float.operands().len() == 1 || float.inputs[0] == float.dst.into());
    sse::has(float) && has_form && (is_scalar || fills_vector) && (can_merge || !float.merges)
}

impl Emitter {
    pub(super) fn sse_float(&mut self, float: Float) {
        if !has_instruction(&float) {
            return self.compute_by_routine(float.dst, Routine::Float(float));
        }
        self.note_mxcsr_change();
        let bytes = if float.merges { 16 } else { float.output_size().bytes() * float.lanes };
        let start = if float.merges { float.dst.into() } else { float.inputs[0] };
        if !self.block.any_float_controls && bytes == 16 && start == float.dst.into() {
            return self.update_vector(float.dst, |this, host| this.sse_instruction(&float, host));
        }
        if self.block.any_float_controls {
            self.check_controls(&float);
        }
        self.sse(MOVAPS, X0, start);
        self.sse_instruction(&float, X0);
        if self.block.any_float_controls {
            let resume = self.asm.here();
            self.cold(|this| {
                this.call_routine(Routine::Float(float));
                this.asm.sse(MOVAPS, X0, this.vector_home(float.dst));
                this.asm.jump(None, resume);
            });
        }
        self.commit(float.dst, bytes);
    }

    /// `host` has the first of two operands, and gets the result.
    fn sse_instruction(&mut self, float: &Float, host: Xmm) {
        let lanes = Lanes { format: float.format, count: float.lanes };
        let is_scalar = float.lanes == 1;
        let last = float.inputs[float.operands().len() - 1];
        let truncates = float.rounding.is_some();
        let (opcode, immediate) = match float.op {
            FloatOp::Add => (lanes.opcode(ADDPS), None),
            FloatOp::Sub => (lanes.opcode(SUBPS), None),
            FloatOp::Mul => (lanes.opcode(MULPS), None),
            FloatOp::Div => (lanes.opcode(DIVPS), None),
            FloatOp::Sqrt => (lanes.opcode(SQRTPS), None),
            FloatOp::Min { .. } => (lanes.opcode(MINPS), None),
            FloatOp::Max { .. } => (lanes.opcode(MAXPS), None),
            FloatOp::Convert(_) => (lanes.opcode(CVTPS2PD), None),
            FloatOp::Equal => (lanes.opcode(CMPPS), Some(EQUAL)),
            FloatOp::Less => (lanes.opcode(CMPPS), Some(LESS)),
            FloatOp::LessOrEqual => (lanes.opcode(CMPPS), Some(LESS_OR_EQUAL)),
            FloatOp::Unordered => (lanes.opcode(CMPPS), Some(UNORDERED)),
            FloatOp::Round { exact } => {
                let mode = sse::ROUNDINGS.iter().position(|&mode| Some(mode) == float.rounding).unwrap_or(0) as u8;
                let opcode =
                    if is_scalar { lanes.by_format(ROUNDSS, ROUNDSD) } else { lanes.by_format(ROUNDPS, ROUNDPD) };
                (opcode, Some(mode | if exact { 0 } else { QUIETLY }))
            }
            FloatOp::Order { signaling } => {
                let right = self.source(last);
                self.asm.flagged(lanes.comparison(signaling), B32, host.0, right);
                return self.order_flags(host);
            }
            FloatOp::ToInteger { size, .. } if is_scalar => {
                let opcodes = if truncates { [CVTTSS2SI, CVTTSD2SI] } else { [CVTSS2SI, CVTSD2SI] };
                self.asm.plain(opcodes[usize::from(float.format == Format::Double)], size, RAX.0, host);
                return self.asm.plain(MOVD, size, host.0, RAX);
            }
            FloatOp::ToInteger { .. } if truncates => (lanes.by_format(CVTTPS2DQ, CVTTPD2DQ), None),
            FloatOp::ToInteger { .. } => (lanes.by_format(CVTPS2DQ, CVTPD2DQ), None),
            FloatOp::FromInteger { size, .. } if is_scalar => {
                let integer = self.in_xmm(last, X1);
                self.asm.plain(MOVD_STORE, size, integer.0, RAX);
                return self.asm.plain(lanes.by_format(CVTSI2SS, CVTSI2SD), size, host.0, RAX);
            }
            FloatOp::FromInteger { .. } => (lanes.by_format(CVTDQ2PS, CVTDQ2PD), None),
            _ => unreachable!("{:?} is left to the routine", float.op),
        };
        self.sse(opcode, host, last);
        immediate.into_iter().for_each(|byte| self.asm.byte(byte));
    }

    /// The guest's flags for the comparison that the host has just made.
    fn order_flags(&mut self, into: Xmm) {
        self.asm.mov_immediate(RAX, sse::order_flags(Some(Ordering::Greater)).bits().into());
        for (outcome, order) in [(Cc::B, Some(Ordering::Less)), (Cc::E, Some(Ordering::Equal)), (Cc::P, None)] {
            self.asm.mov_immediate(RCX, sse::order_flags(order).bits().into());
            self.asm.cmov(outcome, B32, RAX, RCX);
        }
        self.asm.plain(MOVD, B32, into.0, RAX);
    }
}
