//! Branches, and the system call. Those that authenticate their target are in `pointer_auth`.

use trapbox_machine::{Bits, BranchKind};

use super::{
    Instruction, LR,
    instruction::condition,
    table::{Row, rows},
};
use crate::{
    Position,
    ir::{Builder, Condition, Op, Reg, Target, Test},
};

pub const ROWS: &[Row] = rows! {
    "b" "0 00101 imm26" direct(BranchKind::Jump);
    "bl" "1 00101 imm26" direct(BranchKind::Call);
    "b.cond" "01010100 imm19 0 cond" conditional();
    "bc.cond" "01010100 imm19 1 cond" conditional();
    "cbz" "sf 011010 0 imm19 Rt" compare_with_zero(Condition::Equal);
    "cbnz" "sf 011010 1 imm19 Rt" compare_with_zero(Condition::NotEqual);
    "tbz tbnz" "b5 011011 op b40 imm14 Rt" test_bit();

    // Unconditional branch (register)
    "br" "1101011 0000 11111 000000 Rn 00000" indirect(BranchKind::IndirectJump);
    "blr" "1101011 0001 11111 000000 Rn 00000" indirect(BranchKind::IndirectCall);
    "ret" "1101011 0010 11111 000000 Rn 00000" indirect(BranchKind::Return);

    // Exception generation. The others all trap.
    "svc" "11010100 000 imm16 000 01" supervisor_call();
};

fn relative(b: &Builder, instructions: i64) -> Position {
    b.pc.wrapping_add_signed(4 * instructions).into()
}

fn link(b: &mut Builder, kind: BranchKind) {
    if kind.is_call() {
        b.set(LR, b.next.pc as i64);
    }
}

fn direct(b: &mut Builder, i: Instruction, kind: BranchKind) {
    link(b, kind);
    b.jump(relative(b, i.signed_bits(25, 0)), kind);
}

fn conditional(b: &mut Builder, i: Instruction) {
    let target = relative(b, i.signed_bits(23, 5));
    match condition(i.bits(3, 0)) {
        Some(condition) => b.push(Op::JumpIf(Test::Flags(condition), target)),
        None => b.jump(target, BranchKind::Jump),
    }
}

fn compare_with_zero(b: &mut Builder, i: Instruction, condition: Condition) {
    let test = Test::Compare { condition, width: i.width(), left: i.rt().source(), right: 0.into() };
    b.push(Op::JumpIf(test, relative(b, i.signed_bits(23, 5))));
}

/// `op` is the bit's value at which it branches.
fn test_bit(b: &mut Builder, i: Instruction) {
    let position = i.bits(31, 31) << 5 | i.bits(23, 19);
    let test = Test::Bits { reg: i.rt().source(), mask: 1 << position, any: i.bit(24) };
    b.push(Op::JumpIf(test, relative(b, i.signed_bits(18, 5))));
}

fn indirect(b: &mut Builder, i: Instruction, kind: BranchKind) {
    branch_to(b, i.rn().source(), kind);
}

pub fn branch_to(b: &mut Builder, mut target: Reg, kind: BranchKind) {
    if kind.is_call() && target == LR {
        b.set(Reg::T0, LR);
        target = Reg::T0;
    }
    link(b, kind);
    b.push(Op::Jump(Target::Register { reg: target, mask: -1 }, Some(kind)));
}

fn supervisor_call(b: &mut Builder, _: Instruction) {
    b.push(Op::Syscall(b.next));
}
