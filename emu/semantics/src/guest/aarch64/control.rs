//! Branches, hints, barriers and system registers.

use trapbox_isa::Route;
use trapbox_machine::BranchKind;

use super::{LR, NZCV_SHIFT, condition, destination, pointer_auth, source, width_of};
use crate::{
    guest::{Bits, Instruction, atomic, require},
    ir::{Builder, CacheMaintenance, Condition, Op, Operand, Reg, Shift, Source, Target, Test, Usage},
};

/// Of `dc zva`.
const ZEROED_BYTES: u8 = 64;
/// What every CPU lets a program change. Other bits differ by model, so they are left to the fallback engine.
const PLAIN_CONTROL_BITS: u64 = 0x07c0_0000;
const PLAIN_STATUS_BITS: u64 = 0x0800_009f;

/// System registers and operations, as bits 20 to 5 name them.
const NZCV: u32 = 0xda10;
const FPCR: u32 = 0xda20;
const FPSR: u32 = 0xda21;
const TPIDR: u32 = 0xde82;
const DCZID: u32 = 0xd807;
const IC_IVAU: u32 = 0x5ba9;
const DC_ZVA: u32 = 0x5ba1;

pub fn decode(b: &mut Builder, instruction: &Instruction) -> Option<()> {
    let Instruction { word, shape, .. } = *instruction;
    let target = |high, low| b.pc.wrapping_add_signed(word.signed_bits(high, low) * 4);
    let (far, near, nearest) = (target(25, 0), target(23, 5), target(18, 5));
    match word >> 24 {
        0x14..=0x17 => b.jump(far, BranchKind::Jump),
        0x94..=0x97 => {
            b.set(LR, b.next.pc as i64);
            b.jump(far, BranchKind::Call);
        }
        0x54 => match condition(word.bits(3, 0)) {
            Some(condition) => b.push(Op::JumpIf(Test::Flags(condition), near.into())),
            None => b.jump(near, BranchKind::Jump),
        },
        0x34 | 0x35 | 0xb4 | 0xb5 => {
            let condition = if word.bit(24) { Condition::NotEqual } else { Condition::Equal };
            let test =
                Test::Compare { condition, width: width_of(word.bit(31)), left: source(word, 0), right: 0.into() };
            b.push(Op::JumpIf(test, near.into()));
        }
        0x36 | 0x37 | 0xb6 | 0xb7 => {
            let mask = 1 << (word.bits(31, 31) << 5 | word.bits(23, 19));
            b.push(Op::JumpIf(Test::Bits { reg: source(word, 0), mask, any: word.bit(24) }, nearest.into()));
        }
        0xd4 if shape.route == Route::Syscall => b.push(Op::Syscall(b.next)),
        0xd5 if word.bits(23, 22) == 0 => system(b, instruction)?,
        0xd6 | 0xd7 => indirect_branch(b, word, shape.branch?)?,
        _ => return None,
    }
    Some(())
}

fn indirect_branch(b: &mut Builder, word: u32, kind: BranchKind) -> Option<()> {
    let mut reg = if word.bit(11) { pointer_auth::branch_target(b, word)? } else { source(word, 5) };
    if kind.is_call() {
        if reg == LR {
            b.set(Reg::T0, LR);
            reg = Reg::T0;
        }
        b.set(LR, b.next.pc as i64);
    }
    b.push(Op::Jump(Target::Register { reg, mask: -1 }, Some(kind)));
    Some(())
}

fn system(b: &mut Builder, instruction: &Instruction) -> Option<()> {
    let (word, is_native) = (instruction.word, instruction.shape.route == Route::Native);
    let (name, dst, src) = (word.bits(20, 5), destination(word, 0), source(word, 0));
    match (word.bit(21), name) {
        // The hints that aren't native are about waiting or about pointers.
        _ if word & 0xffff_f01f == 0xd503_201f && !is_native => pointer_auth::hint(b, word.bits(11, 5)),
        _ if word & 0xffff_f01f == 0xd503_201f => {}
        (true, DCZID) => b.set(dst, i64::from((ZEROED_BYTES / 4).ilog2())),
        _ if word & 0xffff_f0ff == 0xd503_30df => b.push(Op::SynchronizeContext),
        // A `dsb` completes cache maintenance only if it covers both loads and stores.
        _ if word & 0xffff_f3ff == 0xd503_339f => {
            b.push(Op::Maintain { operation: CacheMaintenance::Complete, address: Reg::ZERO });
        }
        _ if word & 0xffff_f0ff == 0xd503_309f => {}
        (false, IC_IVAU | 0x5bd1 | 0x5bd9 | 0x5be1 | 0x5be9 | 0x5bf1) => {
            let operation = if name == IC_IVAU {
                CacheMaintenance::InvalidateInstructionLine
            } else {
                CacheMaintenance::CleanDataLine
            };
            b.locate(Usage::MayRead, src, 0, 1);
            b.push(Op::Maintain { operation, address: src });
        }
        _ if !is_native => return None,
        _ if word & 0xffff_f0ff == 0xd503_305f => atomic::clear_reservation(b),
        // Barriers.
        _ if word & 0xffff_f09f == 0xd503_309f => {}
        (false, DC_ZVA) => {
            // A fault names the address as it was given.
            b.locate(Usage::MayWrite, src, 0, 1);
            b.and(Reg::T0, src, -i64::from(ZEROED_BYTES));
            b.locate(Usage::Write, Reg::T0, 0, ZEROED_BYTES);
            for offset in (0..ZEROED_BYTES).step_by(16) {
                b.push(Op::StoreVector { src: Source::ZERO, bytes: 16, offset });
            }
        }
        (true, _) => read_register(b, name, dst)?,
        (false, _) => write_register(b, name, src)?,
    }
    Some(())
}

fn read_register(b: &mut Builder, name: u32, dst: Reg) -> Option<()> {
    match name {
        TPIDR => b.set(dst, Reg::THREAD_POINTERS[0]),
        FPCR => b.set(dst, Reg::FLOAT_CONTROL),
        FPSR => {
            b.push(Op::CollectFloatFlags);
            b.set(dst, Reg::FLOAT_STATUS);
        }
        _ => {
            require(name == NZCV)?;
            b.set(Reg::T0, 0);
            let flags = [Condition::Overflow, Condition::AboveOrEqual, Condition::Equal, Condition::Negative];
            for (bit, flag) in (NZCV_SHIFT as u8..).zip(flags) {
                b.push(Op::SetIf { dst: Reg::T1, test: Test::Flags(flag) });
                b.or(Reg::T0, Reg::T0, Operand::Shifted(Reg::T1, Shift::Left, bit));
            }
            b.set(dst, Reg::T0);
        }
    }
    Some(())
}

fn write_register(b: &mut Builder, name: u32, src: Reg) -> Option<()> {
    match name {
        TPIDR => b.set(Reg::THREAD_POINTERS[0], src),
        NZCV => b.push(Op::SetFlags(Operand::Shifted(src, Shift::Right, NZCV_SHIFT as u8))),
        FPCR => {
            b.trap_if(Test::any_bit(src, !PLAIN_CONTROL_BITS), trapbox_isa::Trap::NotEmulated(None));
            b.set(Reg::FLOAT_CONTROL, src);
            b.float_controls_changed();
        }
        FPSR => {
            b.trap_if(Test::any_bit(src, !PLAIN_STATUS_BITS), trapbox_isa::Trap::NotEmulated(None));
            b.set(Reg::FLOAT_STATUS, src);
            b.push(Op::ForgetFloatFlags);
        }
        _ => return None,
    }
    Some(())
}
