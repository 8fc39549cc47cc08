//! String instructions. Each turn of a repeated one is an instruction of its own, which jumps back to itself.

use iced_x86::OpKind;

use super::{Instruction, RAX, RCX, RDI, RSI, flags::DF, operands::Gpr};
use crate::ir::{BinaryOp, Condition, FlagOp, Location, Op, Reg, Size, Target, Test, Usage, Width};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Move,
    Store,
    Load,
    Compare,
    Scan,
}

pub fn string(x: &mut Instruction<'_>, turn: Turn) {
    let is_narrow = x.decoded.op_kinds().any(|kind| matches!(kind, OpKind::MemorySegESI | OpKind::MemoryESEDI));
    let width = if is_narrow { Width::Unsigned32 } else { Width::Full };
    if !x.decoded.has_repe_prefix() && !x.decoded.has_repne_prefix() {
        return one_turn(x, turn, width);
    }
    let is_done = Test::Compare { condition: Condition::Equal, width, left: RCX, right: 0.into() };
    x.b.push(Op::SkipIf(is_done));
    one_turn(x, turn, width);
    x.b.binary(BinaryOp::Add, width, RCX, RCX, -1);
    x.b.push(Op::SkipIf(is_done));
    if matches!(turn, Turn::Compare | Turn::Scan) {
        let ends_on = if x.decoded.has_repe_prefix() { Condition::NotEqual } else { Condition::Equal };
        x.b.push(Op::SkipIf(Test::Flags(ends_on)));
    }
    x.b.push(Op::Jump(Target::Fixed(x.b.pc.into()), None));
    x.b.push(Op::Join);
}

/// Only the source, at `rsi`, can be in another segment.
fn locate(x: &mut Instruction<'_>, usage: Usage, pointer: Reg, width: Width) {
    let bytes = x.memory_bytes();
    match x.segment_base().filter(|_| pointer == RSI) {
        Some(segment) => {
            let offset = x.extended(pointer, width.size(), false);
            x.b.locate(usage, segment, offset, bytes);
        }
        None => {
            let location = x.b.location(usage, pointer, 0, bytes);
            x.b.push(Op::Locate(Location { width, ..location }));
        }
    }
}

fn one_turn(x: &mut Instruction<'_>, turn: Turn, width: Width) {
    let size = Size::from_log2(x.memory_bytes().ilog2());
    let scratch = x.b.temporary();
    let reads_source = matches!(turn, Turn::Move | Turn::Load | Turn::Compare);
    let value = if reads_source { scratch } else { RAX };
    // CPUs differ in which operand of a comparison they read first.
    let compared = matches!(turn, Turn::Compare | Turn::Scan).then(|| x.b.temporary());
    for (pointer, dst) in [(RDI, compared), (RSI, reads_source.then_some(value))] {
        if let Some(dst) = dst {
            locate(x, Usage::Read, pointer, width);
            x.b.load(dst, size, false, 0);
        }
    }
    match compared {
        Some(other) => x.flagged(FlagOp::Sub, size, Reg::DISCARD, value, other),
        None if turn == Turn::Load => x.write_gpr(Gpr::low(RAX, size), value),
        None => {
            locate(x, Usage::Write, RDI, width);
            x.b.store(value, size, 0);
        }
    }
    // Minus twice the size where DF is set, and then plus the size.
    let (from, to) = (DF.ilog2() as u8, size as u8 + 1);
    x.b.push(Op::Field { width: Width::Full, dst: scratch, src: Reg::OTHER_FLAGS, from, length: 1, to, signed: true });
    x.b.add(scratch, scratch, i64::from(size.bytes()));
    if reads_source {
        x.b.binary(BinaryOp::Add, width, RSI, RSI, scratch);
    }
    if turn != Turn::Load {
        x.b.binary(BinaryOp::Add, width, RDI, RDI, scratch);
    }
}
