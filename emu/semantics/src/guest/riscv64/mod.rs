//! riscv64: rv64gc, and the scalar extensions of RVA23.

mod compressed;
mod float;
mod integer;

use trapbox_isa::Route;
use trapbox_machine::{BranchKind, Registers};

use super::{
    Bits, FrontEnd, Instruction,
    atomic::{self, Update},
    require,
};
use crate::{
    ExecutionState, State,
    ir::{BinaryOp, Builder, CacheMaintenance, Condition, Op, Reg, Size, Target, Test, Usage, Width},
};

pub static FRONT_END: FrontEnd = FrontEnd {
    // a5, a4, a0, a3, a2, a1, s0, sp, s1 and s2
    busiest: [Reg(15), Reg(14), Reg(10), Reg(13), Reg(12), Reg(11), Reg(8), Reg(2), Reg(9), Reg(18)],
    stack_pointer: Reg(2),
    address_width: Width::Full,
    alignment_bits: 1,
    pointer_state_bits: 0,
    float: float::RULES,
    translate: |b, fetched| super::translate_with(decode, b, fetched),
    load_special,
    store_special,
};

fn load_special(registers: &Registers, state: &mut State) -> ExecutionState {
    state.vectors[..32].copy_from_slice(&registers.vector);
    state[Reg::FLOAT_CONTROL] = registers.fp_control.bits(7, 5).into();
    state[Reg::FLOAT_STATUS] = registers.fp_control.bits(4, 0).into();
    ExecutionState::default()
}

fn store_special(state: &State, _: ExecutionState, registers: &mut Registers) {
    registers.vector.copy_from_slice(&state.vectors[..32]);
    registers.fp_control = (state[Reg::FLOAT_CONTROL] << 5 | state[Reg::FLOAT_STATUS]) as u32;
}

fn register(word: u32, low: u32, for_zero: Reg) -> Reg {
    Some(word.number(low)).filter(|&number| number != 0).map_or(for_zero, Reg)
}

fn rd(word: u32) -> Reg {
    register(word, 7, Reg::DISCARD)
}

fn rs1(word: u32) -> Reg {
    register(word, 15, Reg::ZERO)
}

fn rs2(word: u32) -> Reg {
    register(word, 20, Reg::ZERO)
}

fn funct3(word: u32) -> u32 {
    word.bits(14, 12)
}

fn load_offset(word: u32) -> i64 {
    word.signed_bits(31, 20)
}

fn store_offset(word: u32) -> i64 {
    word.signed_bits(31, 25) << 5 | i64::from(word.bits(11, 7))
}

fn decode(b: &mut Builder, instruction: &Instruction) -> Option<()> {
    let Instruction { word, shape, .. } = *instruction;
    let word = if shape.length == 2 { compressed::expand(word)? } else { word };
    let upper = word.signed_bits(31, 12) << 12;
    match word.bits(6, 0) {
        0x37 => b.set(rd(word), upper),
        0x17 => b.set(rd(word), (b.pc as i64).wrapping_add(upper)),
        0x6f => jump(b, word, shape.branch?),
        0x67 if funct3(word) == 0 => jump_to_register(b, word, shape.branch?),
        0x63 => branch(b, word)?,
        0x03 if funct3(word) != 7 => {
            let size = Size::from_log2(funct3(word));
            b.locate(Usage::Read, rs1(word), load_offset(word), size.bytes());
            b.load(rd(word), size, !word.bit(14), 0);
        }
        0x23 if !word.bit(14) => {
            let size = Size::from_log2(funct3(word));
            b.locate(Usage::Write, rs1(word), store_offset(word), size.bytes());
            b.store(rs2(word), size, 0);
        }
        0x13 | 0x1b => integer::with_immediate(b, word)?,
        0x33 | 0x3b => integer::with_register(b, word)?,
        0x2f => atomic(b, word)?,
        // Fences, `pause` among them.
        0x0f if funct3(word) == 0 => {}
        0x0f if funct3(word) == 1 => {
            b.push(Op::Maintain { operation: CacheMaintenance::FlushHart, address: Reg::ZERO })
        }
        0x73 if shape.route == Route::Syscall => b.push(Op::Syscall(b.next)),
        0x73 => float::control_register(b, word)?,
        _ => float::decode(b, word)?,
    }
    Some(())
}

fn jump(b: &mut Builder, word: u32, kind: BranchKind) {
    let low = word.bits(19, 12) << 12 | word.bits(20, 20) << 11 | word.bits(30, 21) << 1;
    b.set(rd(word), b.next.pc as i64);
    b.jump(b.pc.wrapping_add_signed(word.signed_bits(31, 31) << 20 | i64::from(low)), kind);
}

fn jump_to_register(b: &mut Builder, word: u32, kind: BranchKind) {
    let (base, offset) = (rs1(word), load_offset(word));
    let target = match b.constant(base) {
        Some(known) => Target::Fixed((known.wrapping_add(offset) as u64 & !1).into()),
        None if offset == 0 && base != rd(word) => Target::Register { reg: base, mask: !1 },
        None => {
            b.add(Reg::T0, base, offset);
            Target::Register { reg: Reg::T0, mask: !1 }
        }
    };
    b.set(rd(word), b.next.pc as i64);
    b.push(Op::Jump(target, Some(kind)));
}

fn branch(b: &mut Builder, word: u32) -> Option<()> {
    let condition = match funct3(word) {
        0 => Condition::Equal,
        1 => Condition::NotEqual,
        4 => Condition::Less,
        5 => Condition::GreaterOrEqual,
        6 => Condition::Below,
        7 => Condition::AboveOrEqual,
        _ => return None,
    };
    let low = word.bits(7, 7) << 11 | word.bits(30, 25) << 5 | word.bits(11, 8) << 1;
    let target = b.pc.wrapping_add_signed(word.signed_bits(31, 31) << 12 | i64::from(low));
    b.push(Op::JumpIf(Test::compare(rs1(word), condition, rs2(word)), target.into()));
    Some(())
}

fn atomic(b: &mut Builder, word: u32) -> Option<()> {
    require(matches!(funct3(word), 2 | 3))?;
    let size = Size::from_log2(funct3(word));
    match word.bits(31, 27) {
        0x02 if rs2(word) == Reg::ZERO => {
            atomic::load_reserved(b, rs1(word), size, 1, true);
            b.set(rd(word), Reg::RESERVED_VALUE[0]);
        }
        0x03 => {
            // It needs permission to write even where it fails.
            b.require_alignment(rs1(word), size.bytes());
            b.locate(Usage::MayWrite, rs1(word), 0, size.bytes());
            atomic::store_conditional(b, rd(word), rs1(word), size, &[rs2(word)], true);
        }
        function => atomic::modify(b, update(function)?, size, true, [rd(word), rs1(word), rs2(word)]),
    }
    Some(())
}

fn update(function: u32) -> Option<Update> {
    Some(match function {
        0x00 => Update::Binary(BinaryOp::Add),
        0x01 => Update::Swap,
        0x04 => Update::Binary(BinaryOp::Xor),
        0x08 => Update::Binary(BinaryOp::Or),
        0x0c => Update::Binary(BinaryOp::And),
        0x10 => Update::Keep(Condition::Less),
        0x14 => Update::Keep(Condition::Greater),
        0x18 => Update::Keep(Condition::Below),
        0x1c => Update::Keep(Condition::Above),
        _ => return None,
    })
}
