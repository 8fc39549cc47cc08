//! Near branches. One to an address that isn't canonical faults before it has changed anything.

use iced_x86::{Code, OpKind};
use trapbox_isa::Trap;
use trapbox_machine::BranchKind;

use super::{
    Instruction, RCX, RSP,
    operands::{is_canonical, width_of},
};
use crate::ir::{BinaryOp, Condition, Op, Reg, Size, Target, Test, Usage};

/// `None` for a far branch, which needs segments.
fn target(x: &mut Instruction<'_>) -> Option<Target> {
    let reg = match x.decoded.op0_kind() {
        OpKind::NearBranch64 if is_canonical(x.decoded.near_branch64()) => {
            return Some(Target::Fixed(x.decoded.near_branch64().into()));
        }
        OpKind::NearBranch64 => x.copy(x.decoded.near_branch64() as i64),
        _ if x.decoded.is_call_far_indirect() || x.decoded.is_jmp_far_indirect() => {
            x.b.trap(Trap::NotEmulated(None));
            return None;
        }
        _ => match x.read(0) {
            RSP => x.copy(RSP),
            reg => reg,
        },
    };
    Some(Target::Register { reg, mask: -1 })
}

fn require_canonical(x: &mut Instruction<'_>, target: Target) {
    if let Target::Register { reg, .. } = target {
        x.b.push(Op::RequireCanonical(reg));
    }
}

pub fn jmp(x: &mut Instruction<'_>) {
    let kind = if x.decoded.op0_kind() == OpKind::NearBranch64 { BranchKind::Jump } else { BranchKind::IndirectJump };
    if let Some(target) = target(x) {
        require_canonical(x, target);
        x.b.push(Op::Jump(target, Some(kind)));
    }
}

pub fn call(x: &mut Instruction<'_>) {
    let kind = if x.decoded.op0_kind() == OpKind::NearBranch64 { BranchKind::Call } else { BranchKind::IndirectCall };
    if let Some(target) = target(x) {
        let return_address = x.copy(x.b.next.pc as i64);
        x.b.locate(Usage::Write, RSP, -8, 8);
        require_canonical(x, target);
        x.b.store(return_address, Size::B64, 0);
        x.b.add(RSP, RSP, -8);
        x.b.push(Op::Jump(target, Some(kind)));
    }
}

pub fn ret(x: &mut Instruction<'_>) {
    let reg = x.b.temporary();
    let arguments = if x.decoded.op_count() == 1 { x.decoded.immediate16() } else { 0 };
    x.b.locate(Usage::Read, RSP, 0, 8);
    x.b.load(reg, Size::B64, false, 0);
    x.b.push(Op::RequireCanonical(reg));
    x.b.add(RSP, RSP, 8 + i64::from(arguments));
    x.b.push(Op::Jump(Target::Register { reg, mask: -1 }, Some(BranchKind::Return)));
}

/// `change` adds what the instruction does whether it jumps or not.
fn jump_if(x: &mut Instruction<'_>, test: Test, change: impl FnOnce(&mut Instruction<'_>)) {
    let target = x.decoded.near_branch64();
    if !is_canonical(target) {
        let address = x.copy(target as i64);
        x.b.select(address, test, address, Reg::ZERO);
        x.b.push(Op::RequireCanonical(address));
    }
    change(x);
    x.b.push(Op::JumpIf(test, target.into()));
}

pub fn jcc(x: &mut Instruction<'_>) {
    jump_if(x, Test::Flags(x.condition()), |_| {});
}

/// `jecxz` and `jrcxz`.
pub fn jump_if_no_count(x: &mut Instruction<'_>, size: Size) {
    jump_if(
        x,
        Test::Compare { condition: Condition::Equal, width: width_of(size), left: RCX, right: 0.into() },
        |_| {},
    );
}

/// `loop`, and with a condition `loope` and `loopne`.
pub fn count_down(x: &mut Instruction<'_>, condition: Option<Condition>) {
    let counts_in_ecx =
        matches!(x.decoded.code(), Code::Loop_rel8_64_ECX | Code::Loope_rel8_64_ECX | Code::Loopne_rel8_64_ECX);
    let width = width_of(if counts_in_ecx { Size::B32 } else { Size::B64 });
    let goes_on = x.truth(Test::Compare { condition: Condition::NotEqual, width, left: RCX, right: 1.into() });
    if let Some(condition) = condition {
        x.b.select(goes_on, Test::Flags(condition), goes_on, Reg::ZERO);
    }
    jump_if(x, Test::any_bit(goes_on, 1), |x| x.b.binary(BinaryOp::Add, width, RCX, RCX, -1));
}
