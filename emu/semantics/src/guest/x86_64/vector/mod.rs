//! MMX and SSE. An MMX instruction is its SSE twin on the low halves of temporaries.

pub mod float;
pub mod integer;
pub mod moves;
pub mod rare;
pub mod shuffles;
pub mod text;

use iced_x86::Mnemonic;

use super::{Instruction, x87::mmx};
use crate::ir::{Helper, LaneOp, Op, Reg, Size, Source, Usage, Vreg};

/// For two operands, where they are MMX registers or in memory.
const OPERANDS: [Vreg; 2] = [Vreg::TEMPORARIES[0], Vreg::TEMPORARIES[1]];
const SCRATCH: [Vreg; 2] = [Vreg::TEMPORARIES[2], Vreg::TEMPORARIES[3]];
const MMX_RESULT: Vreg = Vreg::TEMPORARIES[4];
const XMM0: Vreg = Vreg(0);

/// Wraps the translation of an instruction that has an MMX operand.
pub fn with_mmx(x: &mut Instruction<'_>, translate: impl FnOnce(&mut Instruction<'_>)) {
    super::x87::wait(x);
    translate(x);
    let destination = x.decoded.op0_register();
    if destination.is_mm() {
        let value = x.b.temporary();
        x.b.first_lane(value, MMX_RESULT, Size::B64, false);
        x.b.call(mmx::WRITE, Reg::DISCARD, &[value], destination.number() as u32);
    } else {
        x.enter_mmx();
    }
}

impl Instruction<'_> {
    pub fn has_mmx_operand(&self) -> bool {
        self.decoded.op0_register().is_mm() || self.decoded.op1_register().is_mm()
    }

    fn enter_mmx(&mut self) {
        self.b.call(mmx::ENTER, Reg::DISCARD, &[], 0);
    }

    /// Of a whole register.
    fn vector_bytes(&self) -> u8 {
        if self.has_mmx_operand() { 8 } else { 16 }
    }

    fn lane_count(&self, size: Size) -> u8 {
        self.vector_bytes() / size.bytes()
    }

    /// The immediate that comes last.
    fn imm8(&self) -> u8 {
        self.decoded.immediate8()
    }

    /// Sixteen bytes must be aligned, but for the instructions that are made for the other case.
    fn locate_vector(&mut self, usage: Usage) -> u8 {
        use Mnemonic::*;
        let bytes = self.memory_bytes();
        let takes_any_address = matches!(self.decoded.mnemonic(), Movups | Movupd | Movdqu | Lddqu)
            || matches!(
                self.decoded.mnemonic(),
                Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 | Pcmpistri | Pcmpistrm
            );
        if bytes == 16 && self.strict_alignment && !takes_any_address {
            self.locate_aligned(usage, bytes);
        } else {
            self.locate(usage, bytes);
        }
        bytes
    }

    fn load_vector(&mut self, dst: Vreg) {
        let bytes = self.locate_vector(Usage::Read);
        self.b.push(Op::LoadVector { dst, bytes, offset: 0 });
    }

    fn store_vector(&mut self, src: Vreg) {
        let bytes = self.locate_vector(Usage::Write);
        self.b.push(Op::StoreVector { src: src.into(), bytes, offset: 0 });
    }

    /// One of two neighbouring operands. All but an XMM register is extended with zeros.
    fn vector(&mut self, operand: u32) -> Vreg {
        let (register, dst) = (self.decoded.op_register(operand), OPERANDS[operand as usize % 2]);
        if register.is_xmm() {
            return Vreg(register.number() as u8);
        }
        if register.is_mm() {
            let src = self.b.temporary();
            self.b.call(mmx::READ, src, &[], register.number() as u32);
            self.b.push(Op::ToVector { dst, src, size: Size::B64 });
        } else if let Some(gpr) = self.gpr(operand) {
            self.b.push(Op::ToVector { dst, src: gpr.reg, size: gpr.size });
        } else {
            self.load_vector(dst);
        }
        dst
    }

    fn vectors(&mut self) -> [Source; 2] {
        [0, 1].map(|operand| self.vector(operand).into())
    }

    /// Where the new value of the first operand goes, if that is a vector register.
    fn result(&self) -> Vreg {
        let register = self.decoded.op0_register();
        if register.is_mm() { MMX_RESULT } else { Vreg(register.number() as u8) }
    }

    fn lanes(&mut self, op: LaneOp, size: Size, dst: Vreg, left: impl Into<Source>, right: impl Into<Source>) {
        self.b.vector(op, size, 16, dst, left.into(), right.into());
    }

    fn bitwise(&mut self, op: LaneOp, dst: Vreg, left: impl Into<Source>, right: impl Into<Source>) {
        self.lanes(op, Size::B64, dst, left, right);
    }

    /// The helper's argument is a [`Operands`].
    fn call_on_vectors(&mut self, helper: Helper, dst: Reg, inputs: &[Reg]) {
        let [left, right] = [0, 1].map(|operand| self.vector(operand));
        let argument = u32::from_le_bytes([self.result().0, left.0, right.0, self.imm8()]);
        self.b.call(helper, dst, inputs, argument);
    }

    /// The even lanes of both operands in a row, and the odd ones.
    fn pairs(&mut self, size: Size) -> [Source; 2] {
        let (operands, count) = (self.vectors(), self.lane_count(size));
        let whole = 16 / size.bytes();
        for (parity, dst) in (0..).zip(SCRATCH) {
            self.b.shuffle(size, dst, operands, |lane| {
                (lane < count).then(|| 2 * lane / count * whole + 2 * lane % count + parity)
            });
        }
        SCRATCH.map(Source::from)
    }
}

/// What a helper that [`Instruction::call_on_vectors`] calls works on.
struct Operands {
    result: Vreg,
    left: u128,
    right: u128,
    imm8: u8,
}

impl Operands {
    fn of(units: &crate::ir::Units<'_>, argument: u32) -> Self {
        let [result, left, right, imm8] = argument.to_le_bytes();
        Self { result: Vreg(result), left: units[Vreg(left)], right: units[Vreg(right)], imm8 }
    }
}
