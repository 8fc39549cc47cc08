//! Jumps, branches, and the control and status registers.

use trapbox_isa::riscv64::{Instruction, TIME_HERTZ, csr};

use super::{Operands, destination};
use crate::ir::{BinaryOp, Builder, Condition, Op, Operand, Query, Reg, Shift, Target, Test, Width};

/// Where `frm` lies in `fcsr`, above `fflags`.
const FRM_SHIFT: u8 = 5;
const FRM_BITS: u8 = 3;
const FFLAGS_MASK: i64 = 0x1f;

pub fn jal(b: &mut Builder, i: &Instruction) {
    b.set(destination(i.rd), b.next.pc as i64);
    b.push(Op::Jump(Target::Fixed(b.pc.wrapping_add_signed(i.immediate).into()), i.branch()));
}

pub fn jalr(b: &mut Builder, i: &Instruction) {
    let Operands { rd, rs1, immediate, .. } = Operands::of(i);
    let target = match b.constant(rs1) {
        Some(known) => Target::Fixed((known.wrapping_add(immediate) as u64 & !1).into()),
        None if immediate == 0 && rs1 != rd => Target::Register { reg: rs1, mask: !1 },
        None => {
            b.add(Reg::T0, rs1, immediate);
            Target::Register { reg: Reg::T0, mask: !1 }
        }
    };
    b.set(rd, b.next.pc as i64);
    b.push(Op::Jump(target, i.branch()));
}

pub fn branch(b: &mut Builder, x: Operands, condition: Condition) {
    let target = b.pc.wrapping_add_signed(x.immediate);
    b.push(Op::JumpIf(Test::compare(x.rs1, condition, x.rs2), target.into()));
}

/// "CSR Instructions". `combine` makes the new value of the old one and the operand; without it the operand is the new
/// value. Only a read of `time` and the three views of `fcsr` are legal.
pub fn csr(b: &mut Builder, i: &Instruction, combine: Option<BinaryOp>, operand: Operand) {
    let rd = destination(i.rd);
    if i.csr() == csr::TIME {
        return b.push(Op::Ask { dst: rd, query: Query::Counter { hertz: TIME_HERTZ } });
    }
    let has_flags = i.csr() != csr::FRM;
    let has_mode = i.csr() != csr::FFLAGS;
    let mode_shift = if has_flags { FRM_SHIFT } else { 0 };
    let [old, new, ..] = Reg::TEMPORARIES;
    if has_flags && (combine.is_some() || rd != Reg::DISCARD) {
        b.push(Op::CollectFloatFlags);
    }
    let mode = if has_mode { Operand::Shifted(Reg::FLOAT_CONTROL, Shift::Left, mode_shift) } else { 0.into() };
    b.or(old, if has_flags { Reg::FLOAT_STATUS } else { Reg::ZERO }, mode);
    if i.writes_csr() {
        match combine {
            Some(op) => b.binary(op, Width::Full, new, old, operand),
            None => b.set(new, operand),
        }
        if has_flags {
            b.and(Reg::FLOAT_STATUS, new, FFLAGS_MASK);
            b.push(Op::ForgetFloatFlags);
        }
        if has_mode {
            b.extract(Reg::FLOAT_CONTROL, new, mode_shift, FRM_BITS);
            b.float_controls_changed();
        }
    }
    b.set(rd, old);
}
