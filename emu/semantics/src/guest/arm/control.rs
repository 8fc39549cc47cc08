//! Branches (A4.3), `it`, barriers, and the system registers that a program may use.

use trapbox_isa::{ARM_COUNTER_HERTZ, Trap};
use trapbox_machine::{Mode, sign_extend};

use super::{
    LR, PC, Translator, WORD, execution_state,
    translator::{condition, constant},
};
use crate::{
    Position,
    guest::{Bits, require},
    ir::{Accesses, BinaryOp, Condition, Location, Op, Operand, Query, Reg, Shift, Size, Target, Test, Usage},
};

const LINK: Reg = Reg(LR as u8);
/// The thread registers: one that a program can only read, and one that it can write too.
pub const TPIDRURO: Reg = Reg::THREAD_POINTERS[0];
pub const TPIDRURW: Reg = Reg::THREAD_POINTERS[1];

/// A branch that is taken ends its IT block.
fn position(pc: u32, mode: Mode) -> Position {
    Position { pc: pc.into(), state: execution_state(mode, 0) }
}

impl Translator<'_> {
    /// Field `i` as a signed number of words in A32, and of halfwords in Thumb.
    pub fn offset(&self) -> i64 {
        sign_extend(self.field('i').into(), self.fields.mask('i').count_ones()) << if self.is_thumb() { 1 } else { 2 }
    }

    /// Of Thumb's 32-bit conditional branch: `S:J2:J1:imm6:imm11:0`.
    pub fn conditional_offset(&self) -> i64 {
        let top = self.field('s') << 2 | self.field('k') << 1 | self.field('j');
        sign_extend((top << 18 | self.field('i') << 1).into(), 21)
    }

    /// Of Thumb's other 32-bit branches: `S:I1:I2:imm10:imm11:0`, where each I is `NOT(J EOR S)`.
    pub fn long_offset(&self) -> i64 {
        let [i1, i2] = ['j', 'k'].map(|letter| u32::from(self.flag(letter) == self.flag('s')));
        let top = self.field('s') << 2 | i1 << 1 | i2;
        sign_extend((top << 22 | self.field('i') << 1).into(), 25)
    }

    fn relative(&self, offset: i64) -> Position {
        position(self.pc().wrapping_add(offset as u32), self.mode)
    }

    fn jump(&mut self, target: Target) -> Option<()> {
        self.b.push(Op::Jump(target, self.branch));
        Some(())
    }

    fn jump_if(&mut self, test: Test, offset: i64) -> Option<()> {
        self.b.push(Op::JumpIf(test, self.relative(offset)));
        Some(())
    }

    fn link(&mut self) {
        self.b.set(LINK, (self.b.next.pc | u64::from(self.is_thumb())) as i64);
    }

    pub fn branch(&mut self, offset: i64) -> Option<()> {
        match self.take_condition() {
            Some(condition) => self.jump_if(Test::Flags(condition), offset),
            None => self.jump(Target::Fixed(self.relative(offset))),
        }
    }

    /// Thumb's branches with a condition of their own, in field `c`.
    pub fn conditional_branch(&mut self, offset: i64) -> Option<()> {
        require(!self.in_it_block)?;
        self.jump_if(Test::Flags(condition(self.field('c'))?), offset)
    }

    /// `cbz` and `cbnz`.
    pub fn compare_and_branch(&mut self, condition: Condition) -> Option<()> {
        let test = Test::Compare { condition, width: WORD, left: self.source('n'), right: Operand::Imm(0) };
        self.jump_if(test, 2 * i64::from(self.field('i')))
    }

    pub fn bl(&mut self, offset: i64) -> Option<()> {
        self.link();
        self.jump(Target::Fixed(self.relative(offset)))
    }

    /// `blx` with an offset, which always changes the instruction set.
    pub fn blx(&mut self, offset: i64) -> Option<()> {
        let other = if self.is_thumb() { Mode::Standard } else { Mode::Thumb };
        self.link();
        self.jump(Target::Fixed(position(self.aligned_pc().wrapping_add(offset as u32), other)))
    }

    pub fn bx(&mut self) -> Option<()> {
        let reg = self.source('m');
        self.jump(Target::Register { reg, mask: !0 })
    }

    pub fn blx_register(&mut self) -> Option<()> {
        let mut reg = self.source('m');
        if reg == LINK {
            reg = self.b.temporary();
            self.b.set(reg, LINK);
        }
        self.link();
        self.jump(Target::Register { reg, mask: !0 })
    }

    /// `tbb` and `tbh`.
    pub fn table_branch(&mut self, size: Size) -> Option<()> {
        let target = self.b.temporary();
        let index = Operand::Shifted(self.source('m'), Shift::Left, size as u8);
        let (base, displacement) = match self.field('n') {
            PC => (Reg::ZERO, self.pc().cast_signed()),
            number => (Reg(number as u8), 0),
        };
        let entry = self.b.location(Usage::Read, base, index, size.bytes());
        self.b.push(Op::Locate(Location { displacement, ..entry }));
        self.b.load(target, size, false, 0);
        self.binary(BinaryOp::Add, target, target, target);
        self.binary(BinaryOp::Add, target, target, constant(self.pc() | 1));
        self.jump(Target::Register { reg: target, mask: !0 })
    }

    /// Field `i` is the new ITSTATE (A2.5.2).
    pub fn it(&mut self) -> Option<()> {
        self.b.next.state = execution_state(Mode::Thumb, self.field('i') as u8);
        self.nop()
    }

    pub fn nop(&mut self) -> Option<()> {
        self.take_condition();
        Some(())
    }

    pub fn svc(&mut self) -> Option<()> {
        self.b.push(Op::Syscall(self.b.next));
        Some(())
    }

    /// `dmb` and `dsb`. Field `o` is the option, whose low bits say which accesses are ordered.
    pub fn barrier(&mut self) -> Option<()> {
        let (earlier, later) = match self.field('o').bits(1, 0) {
            0b01 => (Accesses::LOADS, Accesses::all()),
            0b10 => (Accesses::STORES, Accesses::STORES),
            _ => (Accesses::all(), Accesses::all()),
        };
        self.b.push(Op::Fence { earlier, later });
        Some(())
    }

    /// Field `e` asks for big-endian data.
    pub fn setend(&mut self) -> Option<()> {
        if self.flag('e') {
            self.b.trap(Trap::NotEmulated(None));
        }
        Some(())
    }

    pub fn write_thread_register(&mut self) -> Option<()> {
        self.b.set_at(WORD, TPIDRURW, self.operand(self.field('t')));
        Some(())
    }

    /// CNTFRQ.
    pub fn read_counter_frequency(&mut self) -> Option<()> {
        require(self.field('t') != PC)?;
        let dst = self.destination('t');
        self.b.set(dst, ARM_COUNTER_HERTZ as i64);
        Some(())
    }

    /// CNTVCT, into registers `t` and `v`.
    pub fn read_counter(&mut self) -> Option<()> {
        require(self.field('t') != PC && self.field('v') != PC)?;
        let (count, low, high) = (self.b.temporary(), self.destination('t'), self.destination('v'));
        self.b.push(Op::Ask { dst: count, query: Query::Counter { hertz: ARM_COUNTER_HERTZ } });
        self.b.set_at(WORD, low, count);
        self.b.extract(high, count, 32, 32);
        Some(())
    }
}
