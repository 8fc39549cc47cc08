//! The guest's condition flags, and all that tests a condition.
//!
//! Any access may fault, so the flags must be recoverable nearly everywhere. Reading the host's flags is slow;
//! storing the operands that produced them is not. So the state holds two operands and a *recipe*, and the host's
//! flags are used for as long as they happen to last.

use super::{
    Emitter,
    asm::{Alu, Cc, Gpr, Mem, Opcode, RAX, RCX, Rm, Rotate, Unary},
    integer::Value,
};
use crate::{
    context::State,
    ir::{Condition, FlagOp, Op, Operand, Reg, Size, Size::*, Test, Width},
};

const LEFT: Reg = Reg::FLAGS[0];
const RIGHT: Reg = Reg::FLAGS[1];
const RECIPE: Reg = Reg::FLAGS[2];

/// The bits of a recipe. With none set, it is a 64-bit subtraction.
const ADDITION: i32 = 1;
const NARROW: i32 = 2;
/// The left operand is an [`image`].
const IMAGE: i32 = 4;
/// The right operand is the rest of the recipe.
const IMMEDIATE: i32 = 8;
const IMMEDIATE_SHIFT: u8 = 4;

/// Spreads four bits over the places that they have in an image.
const IMAGE_FACTOR: i32 = 1 << 12 | 1 << 7 | 1;
const IMAGE_BITS: i32 = 0xc101;
const CARRY: i32 = 2;

/// NZCV as `lahf` and `seto al` leave it after a subtraction, where the host's carry is the inverse of the guest's.
fn image(nzcv: u8) -> i32 {
    ((i32::from(nzcv) ^ CARRY) * IMAGE_FACTOR) & IMAGE_BITS
}

pub fn set_condition_flags(state: &mut State, nzcv: u8) {
    (state[LEFT], state[RECIPE]) = (image(nzcv) as u64, IMAGE as u64);
}

/// NZCV.
pub fn condition_flags(state: &State) -> u8 {
    let (left, recipe) = (state[LEFT], state[RECIPE] as i32);
    if recipe & IMAGE != 0 {
        return (left >> 12 & 12 | left >> 7 & 2 | left & 1) as u8 ^ CARRY as u8;
    }
    let right = if recipe & IMMEDIATE != 0 { (recipe >> IMMEDIATE_SHIFT) as u64 } else { state[RIGHT] };
    let [left, right] = [left, right].map(|value| if recipe & NARROW != 0 { value << 32 } else { value });
    let (carry, (result, overflow)) = if recipe & ADDITION != 0 {
        (left.overflowing_add(right).1, (left as i64).overflowing_add(right as i64))
    } else {
        (left >= right, (left as i64).overflowing_sub(right as i64))
    };
    u8::from(result < 0) << 3 | u8::from(result == 0) << 2 | u8::from(carry) << 1 | u8::from(overflow)
}

#[derive(Default)]
pub(super) struct FlagState {
    /// What the state holds, if this block has stored it.
    recipe: Option<i32>,
    /// The host's flags are the guest's while the assembler's count of writes is this.
    valid_at: Option<u32>,
    /// The host's carry is the inverse of the guest's.
    borrow: bool,
}

/// For flags with a borrow.
fn code(condition: Condition) -> Cc {
    let pairs = [Cc::E, Cc::B.inverse(), Cc::S, Cc::O, Cc::A, Cc::L.inverse(), Cc::G];
    let first = pairs[condition as usize / 2];
    if (condition as usize).is_multiple_of(2) { first } else { first.inverse() }
}

/// Whether anything may want the flags once the host's are gone.
fn outlive_the_host_flags(rest: &[Op]) -> bool {
    let mut intact = true;
    for op in rest {
        match op {
            Op::Instruction { .. } => {}
            Op::FlaggedIf { .. } | Op::Flagged { op: FlagOp::AddWithCarry | FlagOp::SubWithCarry, .. } => {
                return !intact;
            }
            Op::Flagged { .. } | Op::SetFlags(_) | Op::CompareFloats { .. } => return false,
            Op::Select { test: Test::Flags(_), .. } | Op::SetIf { test: Test::Flags(_), .. } if intact => {}
            Op::Select { test: Test::Flags(_), .. } | Op::SetIf { test: Test::Flags(_), .. } => return true,
            _ if op.may_leave() || matches!(op, Op::SkipIf(_)) => return true,
            _ => intact = false,
        }
    }
    true
}

impl Emitter {
    /// Sets the host's flags, with a borrow, by whatever recipe the state holds.
    pub(super) fn restore_flags_thunk(&mut self) -> u32 {
        let (start, recipe) = (self.asm.here(), self.place(RECIPE));
        self.fetch(B64, RAX, LEFT);
        self.asm.test_immediate(B8, recipe, IMAGE);
        let is_image = self.asm.skip(Some(Cc::NE));
        self.asm.extend(B64, RCX, B32, true, recipe);
        self.asm.shift(Rotate::Sar, B64, RCX, IMMEDIATE_SHIFT);
        self.asm.test_immediate(B8, recipe, IMMEDIATE);
        self.asm.cmov(Cc::E, B64, RCX, self.place(RIGHT));
        self.asm.test_immediate(B8, recipe, NARROW);
        let is_wide = self.asm.skip(Some(Cc::E));
        [RAX, RCX].into_iter().for_each(|reg| self.asm.shift(Rotate::Shl, B64, reg, 32));
        self.asm.land(is_wide);
        self.asm.test_immediate(B8, recipe, ADDITION);
        let is_addition = self.asm.skip(Some(Cc::NE));
        self.asm.alu(Alu::Cmp, B64, RAX, RCX);
        self.asm.ret();
        self.asm.land(is_addition);
        self.asm.alu(Alu::Add, B64, RAX, RCX);
        self.asm.complement_carry();
        self.asm.ret();
        self.asm.land(is_image);
        self.load_image();
        self.asm.ret();
        start
    }

    /// From `rax`.
    fn load_image(&mut self) {
        self.asm.alu_immediate(Alu::Add, B8, RAX, 0x7f);
        self.asm.sahf();
    }

    /// Into `rax`.
    fn take_image(&mut self, borrow: bool) {
        if !borrow {
            self.asm.complement_carry();
        }
        self.asm.lahf();
        self.asm.set(Cc::O, RAX);
    }

    fn host_has_flags(&mut self, borrow: bool) {
        (self.block.flags.valid_at, self.block.flags.borrow) = (Some(self.asm.flag_writes), borrow);
    }

    /// Makes the host's flags the guest's, with the carry's sense as asked. Uses `rax` and `rcx`.
    fn require_flags(&mut self, borrow: Option<bool>) {
        if self.block.flags.valid_at != Some(self.asm.flag_writes) {
            let recipe = self.block.flags.recipe;
            match recipe {
                None => self.asm.call(self.thunks.restore_flags),
                Some(recipe) => self.follow_recipe(recipe),
            }
            self.host_has_flags(recipe.is_none_or(|recipe| recipe & ADDITION == 0));
        }
        if let Some(borrow) = borrow.filter(|&borrow| borrow != self.block.flags.borrow) {
            self.asm.complement_carry();
            self.host_has_flags(borrow);
        }
    }

    fn follow_recipe(&mut self, recipe: i32) {
        self.fetch(B64, RAX, LEFT);
        if recipe == IMAGE {
            return self.load_image();
        }
        let right =
            if recipe & IMMEDIATE != 0 { Value::Imm(recipe >> IMMEDIATE_SHIFT) } else { Value::Rm(self.place(RIGHT)) };
        let op = if recipe & ADDITION != 0 { Alu::Add } else { Alu::Cmp };
        self.apply(op, if recipe & NARROW != 0 { B32 } else { B64 }, RAX, right);
    }

    fn save(&mut self, left: Gpr, recipe: i32) {
        self.asm.store(B64, self.place(LEFT), left);
        if self.block.flags.recipe.replace(recipe) != Some(recipe) {
            self.asm.store_immediate(B32, self.place(RECIPE), recipe);
        }
    }

    /// Returns the right operand, which it may have moved to `rcx`.
    fn save_operands(&mut self, addition: bool, size: Size, left: Gpr, right: Value) -> Value {
        let recipe = if addition { ADDITION } else { 0 } | if size == B32 { NARROW } else { 0 };
        let right = match right {
            Value::Imm(value) if value << IMMEDIATE_SHIFT >> IMMEDIATE_SHIFT == value => {
                self.save(left, recipe | IMMEDIATE | value << IMMEDIATE_SHIFT);
                return right;
            }
            Value::Imm(value) => {
                self.asm.mov_immediate(RCX, value.into());
                RCX
            }
            Value::Rm(Rm::Reg(reg)) => Gpr(reg),
            Value::Rm(memory) => {
                self.asm.mov(B64, RCX, memory);
                RCX
            }
        };
        self.asm.store(B64, self.place(RIGHT), right);
        self.save(left, recipe);
        Value::Rm(right.into())
    }

    /// Sets the flags as a 32-bit comparison of `rax` with one does.
    pub(super) fn flags_of_rax_less_one(&mut self) {
        self.save_operands(false, B32, RAX, Value::Imm(1));
        self.asm.alu_immediate(Alu::Cmp, B32, RAX, 1);
        self.host_has_flags(true);
    }

    pub(super) fn flagged(&mut self, op: FlagOp, width: Width, dst: Reg, left: Reg, right: Operand, rest: &[Op]) {
        let (size, saved) = (width.size(), outlive_the_host_flags(rest));
        let borrow = matches!(op, FlagOp::Sub | FlagOp::SubWithCarry);
        match op {
            FlagOp::Add | FlagOp::Sub => self.flagged_sum(borrow, width, dst, left, right, saved),
            FlagOp::And | FlagOp::AndNot => {
                let right = if op == FlagOp::AndNot { self.inverse(size, right) } else { self.value(size, right) };
                let result = self.combine(Alu::And, size, dst, left, right);
                self.finish(width, dst, result);
                if saved {
                    self.save_operands(true, size, result, Value::Imm(0));
                }
            }
            FlagOp::AddWithCarry | FlagOp::SubWithCarry => {
                self.require_flags(Some(borrow));
                let right = self.value(size, right);
                let result = self.combine(if borrow { Alu::Sbb } else { Alu::Adc }, size, dst, left, right);
                self.finish(width, dst, result);
                if saved {
                    self.take_image(borrow);
                    self.save(RAX, IMAGE);
                    return self.host_has_flags(true);
                }
            }
        }
        self.host_has_flags(borrow);
    }

    fn flagged_sum(&mut self, subtract: bool, width: Width, dst: Reg, left: Reg, right: Operand, saved: bool) {
        let size = width.size();
        let mut right = self.value(size, right);
        let first = self.in_register(B64, left, RAX);
        if saved {
            right = self.save_operands(!subtract, size, first, right);
        }
        if subtract && dst == Reg::DISCARD {
            return self.apply(Alu::Cmp, size, first, right);
        }
        let result = if self.pinned(dst) == Some(first) { first } else { RAX };
        if result != first {
            self.asm.mov(size, result, first);
        }
        self.apply(if subtract { Alu::Sub } else { Alu::Add }, size, result, right);
        self.finish(width, dst, result);
    }

    /// `right` is a register or a small number.
    pub(super) fn flagged_if(&mut self, when: Condition, op: FlagOp, size: Size, left: Reg, right: Operand, nzcv: u8) {
        let holds = self.test(Test::Flags(when));
        self.asm.mov_immediate(RCX, image(nzcv).into());
        self.asm.mov_immediate(RAX, u32::MAX.into());
        self.asm.cmov(holds, B32, RCX, RAX);
        self.fetch(size, RAX, left);
        let right = self.value(size, right);
        self.apply(if op == FlagOp::Sub { Alu::Cmp } else { Alu::Add }, size, RAX, right);
        self.take_image(op == FlagOp::Sub);
        self.asm.test(B32, RCX, RCX);
        self.asm.cmov(Cc::S.inverse(), B32, RAX, RCX);
        self.save(RAX, IMAGE);
        self.load_image();
        self.host_has_flags(true);
    }

    pub(super) fn set_flags(&mut self, nzcv: Operand) {
        self.evaluate(B32, RAX, nzcv);
        self.asm.alu_immediate(Alu::And, B32, RAX, 15);
        self.asm.alu_immediate(Alu::Xor, B32, RAX, CARRY);
        self.asm.mov_immediate(RCX, IMAGE_FACTOR.into());
        self.asm.imul(B32, RAX, RCX);
        self.asm.alu_immediate(Alu::And, B32, RAX, IMAGE_BITS);
        self.save(RAX, IMAGE);
    }

    /// The code that holds where the test does. Uses `rax` and `rcx`.
    pub(super) fn test(&mut self, test: Test) -> Cc {
        match test {
            Test::Flags(condition) => {
                let uses_zero_and_carry = matches!(condition, Condition::Above | Condition::BelowOrEqual);
                self.require_flags(uses_zero_and_carry.then_some(true));
                let uses_carry = matches!(condition, Condition::AboveOrEqual | Condition::Below);
                if uses_carry && !self.block.flags.borrow { code(condition).inverse() } else { code(condition) }
            }
            Test::Compare { condition, width, left, right } => {
                self.compare(width.size(), left, right);
                code(condition)
            }
            Test::Bits { reg, mask, any } => {
                let set = self.test_bits(self.place(reg), mask);
                if any { set } else { set.inverse() }
            }
        }
    }

    fn compare(&mut self, size: Size, left: Reg, right: Operand) {
        match (self.place(left), self.value(size, right)) {
            (Rm::Reg(left), Value::Imm(0)) => self.asm.test(size, Gpr(left), Gpr(left)),
            (left, Value::Imm(value)) => self.asm.alu_immediate(Alu::Cmp, size, left, value),
            (left, Value::Rm(Rm::Reg(right))) => self.asm.alu_into(Alu::Cmp, size, left, Gpr(right)),
            (_, right) => {
                let left = self.in_register(size, left, RAX);
                self.apply(Alu::Cmp, size, left, right);
            }
        }
    }

    fn test_bits(&mut self, place: Rm, mask: u64) -> Cc {
        if mask <= u8::MAX.into() {
            self.asm.test_immediate(B8, place, mask as i32);
        } else if mask <= u32::MAX.into() {
            self.asm.test_immediate(B32, place, mask as i32);
        } else if mask.is_power_of_two() {
            self.asm.flagged(Opcode(0, 0x0fba), B64, 4, place);
            self.asm.byte(mask.ilog2() as u8);
            return Cc::B;
        } else {
            self.asm.mov_immediate(RAX, mask as i64);
            self.asm.test(B64, place, RAX);
        }
        Cc::NE
    }

    pub(super) fn set_if(&mut self, dst: Reg, test: Test) {
        let (holds, target) = (self.test(test), self.target(dst));
        self.asm.set(holds, RAX);
        self.asm.extend(B32, target, B8, false, RAX);
        self.finish(Width::Full, dst, target);
    }

    pub(super) fn select(
        &mut self,
        width: Width,
        dst: Reg,
        test: Test,
        values: [Reg; 2],
        invert: bool,
        increment: bool,
    ) {
        let (size, holds, [then, otherwise]) = (width.size(), self.test(test), values);
        let target = self.target(dst);
        if then == dst && target != RAX && !invert && !increment {
            self.asm.cmov(holds.inverse(), size, target, self.place(otherwise));
            return self.finish(width, dst, target);
        }
        let result = if then == dst { RAX } else { target };
        self.fetch(size, result, otherwise);
        if invert {
            self.asm.unary(Unary::Not, size, result);
        }
        if increment {
            self.asm.lea(size, result, Mem::at(result, 1));
        }
        self.asm.cmov(holds, size, result, self.place(then));
        self.finish(width, dst, result);
    }
}
