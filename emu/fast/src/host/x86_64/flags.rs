//! The guest's condition flags, and all that tests a condition.
//!
//! Any access may fault, so the flags must be recoverable nearly everywhere. Reading the host's flags is slow;
//! storing the operands that produced them is not. So the state holds two operands and a *recipe*, and the host's
//! flags are used for as long as they happen to last. An operation that writes only some flags stores those apart, and
//! marks them in the recipe as *overrides*.
//!
//! The host's carry is a *borrow*, the inverse of the guest's C, unless a plain addition has just set it.

use std::mem::offset_of;

use super::{
    Emitter,
    asm::{Alu, Cc, Gpr, Mem, RAX, RCX, Rm, Rotate},
    integer::{Value, rotate},
    opcodes::{BT_IMMEDIATE, NOT},
    recipe::{self, *},
};
use crate::{
    context::Context,
    ir::{Condition, FlagOp, Flagged, Flags, Op, Operand, Reg, Shift, Size, Size::*, Test, Width},
};

/// What is known of the flags at one place in a block.
#[derive(Clone, Copy, Default)]
pub(super) struct FlagState {
    /// What the state holds, if this block has stored it.
    recipe: Option<i32>,
    /// Those that the recipe is sure to have, known or not.
    overrides: i32,
    /// The host has these flags of the guest's while the assembler's count of writes is `valid_at`.
    valid: Flags,
    valid_at: u32,
    borrow: bool,
}

/// For flags with a borrow.
fn code(condition: Condition) -> Cc {
    let pairs = [Cc::E, Cc::B.inverse(), Cc::S, Cc::O, Cc::A, Cc::L.inverse(), Cc::G, Cc::P];
    let first = pairs[condition as usize / 2];
    if (condition as usize).is_multiple_of(2) { first } else { first.inverse() }
}

fn is_plain(operand: Operand) -> bool {
    matches!(operand, Operand::Reg(_) | Operand::Imm(_))
}

/// Whether anything may want one of the flags just `written` once the host's are gone.
fn outlive_the_host_flags(written: Flags, rest: &[Op]) -> bool {
    let mut pending = written;
    let mut intact = true;
    for op in rest.iter().filter(|op| !matches!(op, Op::Instruction { .. })) {
        let reads = op.flags_read();
        let is_selection =
            matches!(op, Op::Select { test: Test::Flags(_), .. } | Op::SetIf { test: Test::Flags(_), .. });
        let reads_at_once = match op {
            Op::Flagged(flagged) => flagged.writes == Flags::ALL && is_plain(flagged.right),
            _ => is_selection || matches!(op, Op::FlaggedIf { .. }),
        };
        let is_served = intact && reads_at_once && written.contains(reads);
        if op.may_leave() || matches!(op, Op::SkipIf(_)) || reads.intersects(pending) && !is_served {
            return true;
        }
        pending -= op.flags_written();
        if pending.is_empty() {
            return false;
        }
        intact = is_served && is_selection;
    }
    true
}

impl Emitter {
    /// What is known here, for a place that a jump from here leads to.
    pub(super) fn flags_here(&self) -> FlagState {
        FlagState { valid: self.host_flags(), ..self.block.flags }
    }

    /// Another path comes to this place.
    pub(super) fn join_flags(&mut self, other: FlagState) {
        let own = self.flags_here();
        let differing = if own.borrow == other.borrow { Flags::empty() } else { Flags::C };
        self.block.flags.recipe = own.recipe.filter(|_| own.recipe == other.recipe);
        self.block.flags.overrides &= other.overrides;
        self.host_has_flags((own.valid & other.valid) - differing, own.borrow);
    }

    fn host_flags(&self) -> Flags {
        let FlagState { valid, valid_at, .. } = self.block.flags;
        if valid_at == self.asm.flag_writes { valid } else { Flags::empty() }
    }

    /// A is left out, since the host leaves it undefined after a logical operation.
    fn host_has_flags(&mut self, valid: Flags, borrow: bool) {
        self.block.flags =
            FlagState { valid: valid - Flags::A, valid_at: self.asm.flag_writes, borrow, ..self.block.flags };
    }

    /// Gives the host these flags of the guest's, with the carry's sense as asked. Uses `rax` and `rcx`.
    fn require_flags(&mut self, needed: Flags, borrow: Option<bool>) {
        if !self.host_flags().contains(needed) {
            self.restore_flags(needed);
        }
        if let Some(borrow) = borrow.filter(|&borrow| borrow != self.block.flags.borrow) {
            let valid = self.host_flags();
            self.asm.complement_carry();
            self.host_has_flags(valid, borrow);
        }
    }

    fn restore_flags(&mut self, needed: Flags) {
        let FlagState { recipe, overrides, .. } = self.block.flags;
        match recipe {
            _ if overrides & HAS_RESULT != 0 && Flags::OF_RESULT.contains(needed) => {
                self.asm.alu_immediate(Alu::Cmp, B64, self.place(RESULT), 0);
                self.host_has_flags(Flags::OF_RESULT, true);
            }
            _ if overrides & HAS_CARRY != 0 && needed == Flags::C => {
                self.asm.extend(B32, RAX, B8, false, self.place(CARRY));
                self.asm.shift(Rotate::Shr, B32, RAX, 1);
                self.host_has_flags(Flags::C, false);
            }
            Some(recipe) if !overridden(recipe).intersects(needed) => {
                self.follow_recipe(recipe);
                self.host_has_flags(Flags::ALL - overridden(recipe), recipe & (ADDITION | INVERTED) != ADDITION);
            }
            _ => {
                self.asm.call(self.thunks.restore_flags);
                self.host_has_flags(Flags::ALL, true);
            }
        }
    }

    fn follow_recipe(&mut self, recipe: i32) {
        self.fetch(B64, RAX, LEFT);
        if recipe & IMAGE != 0 {
            return self.load_image();
        }
        let right =
            if recipe & IMMEDIATE != 0 { Value::Imm(recipe >> IMMEDIATE_SHIFT) } else { Value::Rm(self.place(RIGHT)) };
        self.apply(if recipe & ADDITION != 0 { Alu::Add } else { Alu::Cmp }, recipe::size(recipe), RAX, right);
    }

    fn store_recipe(&mut self, recipe: i32) {
        self.block.flags.overrides = recipe & OVERRIDES;
        if self.block.flags.recipe.replace(recipe) != Some(recipe) {
            self.asm.store_immediate(B32, self.place(RECIPE), recipe);
        }
    }

    fn save(&mut self, left: Gpr, recipe: i32) {
        self.asm.store(B64, self.place(LEFT), left);
        self.store_recipe(recipe);
    }

    /// May change the host's flags.
    fn mark_override(&mut self, mark: i32) {
        match self.block.flags.recipe {
            Some(recipe) => self.store_recipe(recipe | mark),
            None if self.block.flags.overrides & mark != mark => {
                self.asm.alu_immediate(Alu::Or, B32, self.place(RECIPE), mark);
                self.block.flags.overrides |= mark;
            }
            None => {}
        }
    }

    /// Returns the right operand, which it may have moved to `rcx`.
    fn save_operands(&mut self, recipe: i32, left: Gpr, right: Value) -> Value {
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
        self.save_operands(of_size(B32), RAX, Value::Imm(1));
        self.asm.alu_immediate(Alu::Cmp, B32, RAX, 1);
        self.host_has_flags(Flags::ALL, true);
    }

    pub(super) fn flagged(&mut self, flagged: Flagged, rest: &[Op]) {
        let Flagged { op, size, dst, writes, inverted_carry, .. } = flagged;
        let is_saved = outlive_the_host_flags(writes, rest);
        let keeps_result = is_saved && writes == Flags::OF_RESULT;
        let mut borrow = inverted_carry || matches!(op, FlagOp::Sub | FlagOp::SubWithCarry);
        // The recipe's bits that don't depend on the operation, if one is stored.
        let recipe = match writes {
            _ if !is_saved => None,
            Flags::ALL => Some(0),
            Flags::ALL_BUT_CARRY => Some(self.keep_carry()),
            _ => {
                self.mark_override(HAS_RESULT);
                None
            }
        };
        let result = match op {
            FlagOp::Add | FlagOp::Sub => self.flagged_sum(flagged, recipe, keeps_result),
            FlagOp::And | FlagOp::AndNot => self.flagged_and(flagged, recipe),
            FlagOp::AddWithCarry | FlagOp::SubWithCarry => self.sum_with_carry(flagged, borrow),
        };
        if keeps_result {
            let extended = if size == B64 { result } else { RCX };
            if size != B64 {
                self.asm.extend(B64, RCX, size, true, result);
            }
            self.asm.store(B64, self.place(RESULT), extended);
        }
        if size < B32 && dst != Reg::DISCARD {
            self.asm.extend(B32, result, size, false, result);
        }
        self.finish(Width::Full, dst, result);
        if let (FlagOp::AddWithCarry | FlagOp::SubWithCarry, Some(recipe)) = (op, recipe) {
            self.take_image(borrow);
            self.save(RAX, recipe | IMAGE);
            borrow = true;
        }
        self.host_has_flags(writes, borrow);
    }

    /// Makes C an override, and returns its mark.
    fn keep_carry(&mut self) -> i32 {
        if self.block.flags.overrides & HAS_CARRY == 0 {
            let is_set = self.test(Test::Flags(Condition::AboveOrEqual));
            self.asm.set(is_set, self.place(CARRY));
        }
        HAS_CARRY
    }

    /// May use `rcx`.
    fn right_operand(&mut self, Flagged { op, size, right, .. }: Flagged) -> Value {
        match right {
            _ if op == FlagOp::AndNot => self.inverse(size.max(B32), right),
            Operand::Imm(value) => self.value(size.max(B32), size.sign_extend(value as u64).into()),
            _ => self.value(size.max(B32), right),
        }
    }

    /// As [`Self::combine`], at any size.
    fn combine_sized(&mut self, op: Alu, Flagged { size, dst, left, .. }: Flagged, right: Value) -> Gpr {
        if size >= B32 {
            return self.combine(op, size, dst, left, right);
        }
        self.fetch(B32, RAX, left);
        self.apply(op, size, RAX, right);
        RAX
    }

    fn flagged_sum(&mut self, flagged: Flagged, recipe: Option<i32>, needs_result: bool) -> Gpr {
        let Flagged { op, size, dst, left, inverted_carry, .. } = flagged;
        let mut right = self.right_operand(flagged);
        let first = self.in_register(B64, left, RAX);
        if let Some(recipe) = recipe {
            let kind = if op == FlagOp::Add { ADDITION | if inverted_carry { INVERTED } else { 0 } } else { 0 };
            right = self.save_operands(recipe | kind | of_size(size), first, right);
        }
        if op == FlagOp::Sub && dst == Reg::DISCARD && !needs_result {
            self.apply(Alu::Cmp, size, first, right);
            return first;
        }
        let result = if self.pinned(dst) == Some(first) { first } else { RAX };
        if result != first {
            self.asm.mov(size.max(B32), result, first);
        }
        self.apply(if op == FlagOp::Sub { Alu::Sub } else { Alu::Add }, size, result, right);
        result
    }

    /// Its recipe adds zero to the result, which clears C, or subtracts zero, which sets it.
    fn flagged_and(&mut self, flagged: Flagged, recipe: Option<i32>) -> Gpr {
        let Flagged { op, size, dst, left, right, inverted_carry, .. } = flagged;
        let result = if (op, dst, right) == (FlagOp::And, Reg::DISCARD, left.into()) {
            let value = self.in_register(B64, left, RAX);
            self.asm.test(size, value, value);
            value
        } else {
            let right = self.right_operand(flagged);
            self.combine_sized(Alu::And, flagged, right)
        };
        if let Some(recipe) = recipe {
            self.save_operands(
                recipe | of_size(size) | if inverted_carry { 0 } else { ADDITION },
                result,
                Value::Imm(0),
            );
        }
        result
    }

    fn sum_with_carry(&mut self, flagged: Flagged, borrow: bool) -> Gpr {
        // Computing the operand would change the host's carry.
        let parked = (!is_plain(flagged.right)).then(|| {
            self.evaluate(flagged.size.max(B32), RCX, flagged.right);
            self.asm.store(B64, self.argument(0), RCX);
            Value::Rm(self.argument(0).into())
        });
        self.require_flags(Flags::C, Some(borrow));
        let right = parked.unwrap_or_else(|| self.right_operand(flagged));
        self.combine_sized(if flagged.op == FlagOp::SubWithCarry { Alu::Sbb } else { Alu::Adc }, flagged, right)
    }

    pub(super) fn flagged_shift(&mut self, kind: Shift, size: Size, dst: Reg, src: Reg, amount: u8) {
        let (wide, value) = (size.max(B32), self.target(dst));
        if size < B32 {
            self.asm.extend(B32, value, size, kind == Shift::Arithmetic, self.place(src));
        } else {
            self.fetch(size, value, src);
        }
        match kind {
            // The last step is an addition.
            Shift::Left => {
                self.asm.shift(Rotate::Shl, wide, value, amount - 1);
                self.save_operands(ADDITION | INVERTED | CLEARS_ADJUST | of_size(size), value, Value::Rm(value.into()));
                self.asm.alu(Alu::Add, size, value, value);
                self.host_has_flags(Flags::ALL, true);
            }
            Shift::Right | Shift::Arithmetic => {
                let may_overflow = kind == Shift::Right && amount == 1;
                if may_overflow {
                    self.asm.test(size, value, value);
                    self.asm.set(Cc::S, self.place(OVERFLOW));
                }
                self.asm.shift(rotate(kind), wide, value, amount);
                self.asm.set(Cc::B.inverse(), self.place(CARRY));
                let overrides = HAS_CARRY | if may_overflow { HAS_OVERFLOW } else { 0 };
                self.save_operands(overrides | of_size(size), value, Value::Imm(0));
                self.host_has_flags(Flags::ALL - Flags::V, true);
            }
            // The host defines its overflow flag only for a single step.
            Shift::RotateLeft | Shift::RotateRight => {
                self.asm.shift(rotate(kind), size, value, amount - 1);
                self.asm.shift(rotate(kind), size, value, 1);
                self.override_carry_and_overflow();
                self.mark_override(HAS_CARRY | HAS_OVERFLOW);
            }
        }
        if size < B32 {
            self.asm.extend(B32, value, size, false, value);
        }
        self.finish(Width::Full, dst, value);
    }

    /// From the host's flags, with a borrow.
    fn override_carry_and_overflow(&mut self) {
        self.asm.set(Cc::B.inverse(), self.place(CARRY));
        self.asm.set(Cc::O, self.place(OVERFLOW));
    }

    pub(super) fn flagged_mul(&mut self, size: Size, dst: Reg, left: Reg, right: Operand) {
        let right = self.readable(size, right);
        let product = if dst == left { self.target(dst) } else { RAX };
        self.fetch(size, product, left);
        self.asm.imul(size, product, right);
        self.override_carry_and_overflow();
        self.save_operands(HAS_CARRY | HAS_OVERFLOW | of_size(size), product, Value::Imm(0));
        self.host_has_flags(Flags::C | Flags::V, true);
        self.finish(Width::Full, dst, product);
    }

    /// Makes the host's flags, with a borrow, the guest's.
    pub(super) fn adopt_host_flags(&mut self) {
        self.take_image(true);
        self.save(RAX, IMAGE);
        self.host_has_flags(Flags::ALL, true);
    }

    /// `right` is a register or a small number.
    pub(super) fn flagged_if(&mut self, when: Condition, op: FlagOp, size: Size, left: Reg, right: Operand, nzcv: u8) {
        let holds = self.test(Test::Flags(when));
        self.asm.mov_immediate(RCX, image(Flags::from_bits_truncate(nzcv)).into());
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
        self.host_has_flags(Flags::ALL, true);
    }

    /// Only the lowest bit of an override's word counts.
    pub(super) fn set_flag(&mut self, flag: Flags, src: Reg, bit: u8) {
        let (word, mark) = if flag == Flags::C { (CARRY, HAS_CARRY) } else { (OVERFLOW, HAS_OVERFLOW) };
        let value = match bit {
            0 => self.in_register(B64, src, RAX),
            _ => {
                self.evaluate(B64, RAX, Operand::Shifted(src, Shift::RotateRight, bit));
                RAX
            }
        };
        self.asm.store(B64, self.place(word), value);
        self.mark_override(mark);
        self.block.flags.valid -= flag;
    }

    pub(super) fn set_flags(&mut self, flags: Operand) {
        self.evaluate(B64, RAX, flags);
        self.asm.alu_immediate(Alu::And, B32, RAX, Flags::ALL.bits().into());
        self.asm.extend(B32, RAX, B16, false, self.in_context(offset_of!(Context, host.flags.images)).indexed(RAX, 1));
        self.save(RAX, IMAGE);
    }

    pub(super) fn get_flags(&mut self, dst: Reg) {
        self.require_flags(Flags::ALL, None);
        self.take_image(self.block.flags.borrow);
        self.asm.extend(B32, RCX, B8, false, RAX);
        self.asm.shift(Rotate::Shr, B32, RAX, 8);
        self.asm.extend(B32, RAX, B8, false, RAX);
        self.asm.alu(Alu::Or, B8, RCX, self.in_context(offset_of!(Context, host.flags.of_lahf)).indexed(RAX, 0));
        self.if_marked(CLEARS_ADJUST, |this| this.asm.alu_immediate(Alu::And, B32, RCX, (!Flags::A).bits().into()));
        self.finish(Width::Full, dst, RCX);
    }

    /// The code that holds where the test does. Uses `rax` and `rcx`.
    pub(super) fn test(&mut self, test: Test) -> Cc {
        match test {
            Test::Flags(condition) => {
                let reads = condition.reads();
                self.require_flags(reads, (reads == Flags::C | Flags::Z).then_some(true));
                if reads == Flags::C && !self.block.flags.borrow { code(condition).inverse() } else { code(condition) }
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
            self.asm.flagged(BT_IMMEDIATE.0, B64, BT_IMMEDIATE.1, place);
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
            self.asm.unary(NOT, size, result);
        }
        if increment {
            self.asm.lea(size, result, Mem::at(result, 1));
        }
        self.asm.cmov(holds, size, result, self.place(then));
        self.finish(width, dst, result);
    }
}
