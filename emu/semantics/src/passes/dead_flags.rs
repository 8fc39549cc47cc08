//! Drops the writes of flags that are written again before anything can see them.
//!
//! Any access may fault and so shows the flags. What goes is mostly between neighbouring arithmetic instructions.

use crate::ir::{BinaryOp, FlagOp, Flagged, Flags, Op, Operand, Reg, Size, Width};

pub fn drop_dead_flags(ops: &mut Vec<Op>) {
    let mut live = Flags::ALL;
    let mut live_at_join = Flags::empty();
    let mut has_dropped = false;
    let Some(first) = ops.iter().position(Op::writes_flags) else { return };
    for index in (first..ops.len()).rev() {
        if live == Flags::ALL && !ops[index].writes_flags() && !matches!(ops[index], Op::Join) {
            continue;
        }
        let written = ops[index].flags_written();
        match ops[index] {
            Op::Join => live_at_join = live,
            Op::SkipIf(_) => live |= live_at_join,
            Op::SetFlag { .. }
            | Op::SetFlags(_)
            | Op::Flagged(Flagged { dst: Reg::DISCARD, .. })
            | Op::FlaggedShift { dst: Reg::DISCARD, .. }
                if !written.intersects(live) =>
            {
                ops.remove(index);
                has_dropped = true;
                continue;
            }
            Op::FlaggedShift { kind, size: size @ (Size::B32 | Size::B64), dst, src, amount }
                if !written.intersects(live) =>
            {
                let width = if size == Size::B64 { Width::Full } else { Width::Unsigned32 };
                ops[index] = Op::Move { width, dst, src: Operand::Shifted(src, kind, amount) };
            }
            Op::FlaggedMul { width, dst, left, right } if !written.intersects(live) => {
                ops[index] = Op::Binary { op: BinaryOp::Mul, width, dst, left, right };
            }
            Op::Flagged(flagged) if !written.intersects(live) => {
                ops[index] = without_flags(flagged).unwrap_or(ops[index])
            }
            // Keeping the carry costs more than writing it.
            Op::Flagged(ref mut flagged) if written == Flags::ALL_BUT_CARRY && !live.contains(Flags::C) => {
                flagged.writes = Flags::ALL;
            }
            _ => {}
        }
        let op = &ops[index];
        live = if op.may_leave() { Flags::ALL } else { (live - op.flags_written()) | op.flags_read() };
    }
    if has_dropped {
        super::dead_temporaries::drop_dead_temporaries(ops);
    }
}

fn without_flags(Flagged { op, size, dst, left, right, .. }: Flagged) -> Option<Op> {
    let op = match op {
        FlagOp::Add => BinaryOp::Add,
        FlagOp::Sub => BinaryOp::Sub,
        FlagOp::And => BinaryOp::And,
        FlagOp::AndNot => BinaryOp::AndNot,
        FlagOp::AddWithCarry | FlagOp::SubWithCarry => return None,
    };
    let width = match size {
        Size::B64 => Width::Full,
        Size::B32 => Width::Unsigned32,
        Size::B8 | Size::B16 => return None,
    };
    Some(Op::Binary { op, width, dst, left, right })
}
