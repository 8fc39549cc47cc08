//! Integer arithmetic.

use super::{
    Emitter,
    asm::{Alu, Cc, Gpr, Mem, RAX, RCX, RDX, Rm, Rotate},
    opcodes::*,
};
use crate::ir::{BinaryOp, Operand, Reg, Shift, Size, Size::*, Source, UnaryOp, Width};

/// The second operand of an arithmetic instruction.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Imm(i32),
    Rm(Rm),
}

fn as_immediate(size: Size, value: i64) -> Option<i32> {
    if size == B32 { Some(value as i32) } else { i32::try_from(value).ok() }
}

pub(super) fn rotate(shift: Shift) -> Rotate {
    match shift {
        Shift::Left => Rotate::Shl,
        Shift::Right => Rotate::Shr,
        Shift::Arithmetic => Rotate::Sar,
        Shift::RotateRight => Rotate::Ror,
        Shift::RotateLeft => Rotate::Rol,
    }
}

impl Emitter {
    pub(super) fn rorx(&mut self, size: Size, dst: Gpr, src: Rm, amount: u8) {
        self.asm.vex(RORX, size == B64, dst.0, 0, src);
        self.asm.byte(amount);
    }

    /// A 32-bit value comes out with its upper half clear.
    pub(super) fn evaluate(&mut self, size: Size, into: Gpr, operand: Operand) {
        match operand {
            Operand::Imm(value) => self.asm.mov_immediate(into, value & size.mask() as i64),
            Operand::Reg(reg) if size == B64 => self.fetch(size, into, reg),
            Operand::Reg(reg) | Operand::Shifted(reg, _, 0) => self.asm.mov(size, into, self.place(reg)),
            Operand::Shifted(reg, Shift::RotateRight, amount) if self.features.bmi2 => {
                self.rorx(size, into, self.place(reg), amount);
            }
            Operand::Shifted(reg, shift, amount) => {
                self.fetch(size, into, reg);
                self.asm.shift(rotate(shift), size, into, amount);
            }
            Operand::Extended { reg, size: from, signed, shift } => {
                self.asm.extend(size, into, from, signed, self.place(reg));
                self.asm.shift(Rotate::Shl, size, into, shift);
            }
        }
    }

    /// May use `rcx`.
    pub(super) fn value(&mut self, size: Size, operand: Operand) -> Value {
        match operand {
            Operand::Imm(value) if let Some(value) = as_immediate(size, value) => Value::Imm(value),
            _ => Value::Rm(self.readable(size, operand)),
        }
    }

    /// May use `rcx`.
    pub(super) fn readable(&mut self, size: Size, operand: Operand) -> Rm {
        if let Operand::Reg(reg) = operand {
            return self.place(reg);
        }
        self.evaluate(size, RCX, operand);
        RCX.into()
    }

    pub(super) fn apply(&mut self, op: Alu, size: Size, dst: Gpr, value: Value) {
        match value {
            Value::Imm(value) => self.asm.alu_immediate(op, size, dst, value),
            Value::Rm(rm) => self.asm.alu(op, size, dst, rm),
        }
    }

    pub(super) fn assign(&mut self, width: Width, dst: Reg, src: Operand) {
        let target = self.target(dst);
        match (width, src) {
            (Width::Full, Operand::Imm(value)) if let (RAX, Ok(value)) = (target, i32::try_from(value)) => {
                self.asm.store_immediate(B64, self.place(dst), value);
            }
            (Width::Full, Operand::Reg(src)) => {
                let value = self.in_register(B64, src, target);
                self.finish(width, dst, value);
            }
            (Width::Signed32, Operand::Reg(src)) => self.assign(Width::Full, dst, Operand::extended(src, B32, true)),
            (Width::Signed32, Operand::Shifted(_, Shift::Right, 1..)) => self.assign(Width::Unsigned32, dst, src),
            _ => {
                self.evaluate(width.size(), target, src);
                self.finish(width, dst, target);
            }
        }
    }

    /// `into` may be one of the operands. Uses `rcx`, and `rax` only if that is `into`.
    pub(super) fn sum(&mut self, size: Size, into: Gpr, left: Reg, right: Operand) {
        let (right, shift) = match right {
            Operand::Imm(0) if size == B64 => return self.fetch(size, into, left),
            Operand::Shifted(reg, Shift::Left, shift @ ..=3) => (reg.into(), shift),
            Operand::Extended { reg, size, signed, shift: shift @ ..=3 } => {
                (Operand::extended(reg, size, signed), shift)
            }
            _ => (right, 0),
        };
        let index = match (self.value(size, right), self.pinned(left)) {
            (Value::Imm(value), _) => {
                let base = self.in_register(size, left, into);
                return self.asm.lea(size, into, Mem::at(base, value));
            }
            (Value::Rm(Rm::Reg(index)), None) if index == into.0 && shift == 0 => {
                return self.asm.alu(Alu::Add, size, into, self.place(left));
            }
            (Value::Rm(Rm::Reg(index)), base) if index != into.0 || base.is_some() => Gpr(index),
            (Value::Rm(memory @ Rm::Mem(_)), _) if shift == 0 => {
                self.fetch(size, into, left);
                return self.asm.alu(Alu::Add, size, into, memory);
            }
            (Value::Rm(rm), _) => {
                self.asm.mov(size, RCX, rm);
                RCX
            }
        };
        let base = self.in_register(size, left, into);
        self.asm.lea(size, into, Mem::at(base, 0).indexed(index, shift));
    }

    pub(super) fn binary(&mut self, op: BinaryOp, width: Width, dst: Reg, left: Reg, right: Operand) {
        let (size, target) = (width.size(), self.target(dst));
        let (alu, inverted) = match op {
            BinaryOp::Add if dst == left && target == RAX => (Alu::Add, false),
            BinaryOp::Add => {
                self.sum(size, target, left, right);
                return self.finish(width, dst, target);
            }
            BinaryOp::Sub => (Alu::Sub, false),
            BinaryOp::And | BinaryOp::AndNot => (Alu::And, op == BinaryOp::AndNot),
            BinaryOp::Or | BinaryOp::OrNot => (Alu::Or, op == BinaryOp::OrNot),
            BinaryOp::Xor | BinaryOp::XorNot => (Alu::Xor, op == BinaryOp::XorNot),
            BinaryOp::Shift(shift) => return self.variable_shift(shift, width, dst, left, right),
            BinaryOp::Mul => return self.multiply_add(width, dst, Reg::ZERO, [left.into(), right], false),
            BinaryOp::MulHigh { signed } => return self.multiply_high(dst, left, right, signed),
            BinaryOp::Div { signed, by_zero } => return self.divide(width, dst, left, right, signed, Some(by_zero)),
            BinaryOp::Rem { signed } => return self.divide(width, dst, left, right, signed, None),
        };
        let value = if inverted { self.inverse(size, right) } else { self.value(size, right) };
        let in_place = dst == left && target == RAX && width == Width::Full;
        match value {
            Value::Imm(value) if in_place => self.asm.alu_immediate(alu, size, self.place(dst), value),
            Value::Rm(Rm::Reg(value)) if in_place => self.asm.alu_into(alu, size, self.place(dst), Gpr(value)),
            _ => {
                let result = self.combine(alu, size, dst, left, value);
                self.finish(width, dst, result);
            }
        }
    }

    pub(super) fn inverse(&mut self, size: Size, operand: Operand) -> Value {
        self.evaluate(size, RCX, operand);
        self.asm.unary(NOT, size, RCX);
        Value::Rm(RCX.into())
    }

    /// Computes `left <op> right` where it suits `dst`. Nothing but that instruction changes the flags.
    pub(super) fn combine(&mut self, op: Alu, size: Size, dst: Reg, left: Reg, right: Value) -> Gpr {
        let mut target = self.target(dst);
        if matches!(right, Value::Rm(rm) if rm == target.into()) && left != dst {
            if !matches!(op, Alu::Sub | Alu::Sbb) {
                self.asm.alu(op, size, target, self.place(left));
                return target;
            }
            target = RAX;
        }
        self.fetch(size, target, left);
        self.apply(op, size, target, right);
        target
    }

    fn variable_shift(&mut self, shift: Shift, width: Width, dst: Reg, left: Reg, amount: Operand) {
        let (size, target) = (width.size(), self.target(dst));
        let flagless = [(Shift::Left, SHLX), (Shift::Right, SHRX), (Shift::Arithmetic, SARX)]
            .into_iter()
            .find_map(|(known, opcode)| (known == shift && self.features.bmi2).then_some(opcode));
        if let (Some(opcode), Operand::Reg(amount)) = (flagless, amount) {
            let amount = self.in_register(B32, amount, RCX);
            self.asm.vex(opcode, size == B64, target.0, amount.0, self.place(left));
        } else {
            self.evaluate(size, RCX, amount);
            self.evaluate(size, target, left.into());
            self.asm.shift_by_cl(rotate(shift), size, target);
        }
        self.finish(width, dst, target);
    }

    pub(super) fn multiply_add(&mut self, width: Width, dst: Reg, addend: Reg, factors: [Operand; 2], subtract: bool) {
        let size = width.size();
        let right = self.readable(size, factors[1]);
        self.evaluate(size, RAX, factors[0]);
        self.asm.imul(size, RAX, right);
        if subtract {
            self.asm.unary(NEG, size, RAX);
        }
        if addend != Reg::ZERO {
            self.asm.alu(Alu::Add, size, RAX, self.place(addend));
        }
        self.finish(width, dst, RAX);
    }

    /// Keeps `rdx` for a group of accesses that may go on.
    fn borrowing_rdx(&mut self, emit: impl FnOnce(&mut Self)) {
        let in_use = self.block.group.is_some();
        if in_use {
            self.asm.push(RDX);
        }
        emit(self);
        if in_use {
            self.asm.pop(RDX);
        }
    }

    fn multiply_high(&mut self, dst: Reg, left: Reg, right: Operand, signed: bool) {
        let right = self.readable(B64, right);
        self.fetch(B64, RAX, left);
        self.borrowing_rdx(|this| {
            this.asm.unary(if signed { IMUL_WIDE } else { MUL }, B64, right);
            this.finish(Width::Full, dst, RDX);
        });
    }

    /// Gives the quotient if there is one `by_zero`, and else the remainder.
    fn divide(&mut self, width: Width, dst: Reg, left: Reg, right: Operand, signed: bool, by_zero: Option<i8>) {
        let size = width.size();
        self.evaluate(size, RCX, right);
        self.evaluate(size, RAX, left.into());
        // The host traps on zero, and on an overflow, which only minus one can cause.
        self.asm.alu_immediate(Alu::Add, size, RCX, signed.into());
        self.asm.alu_immediate(Alu::Cmp, size, RCX, signed.into());
        self.asm.lea(size, RCX, Mem::at(RCX, -i32::from(signed)));
        self.asm.jump(Some(Cc::A.inverse()), self.next_cold());
        self.borrowing_rdx(|this| {
            if signed {
                this.asm.extend_into_rdx(size)
            } else {
                this.asm.mov_immediate(RDX, 0)
            }
            this.asm.unary(if signed { IDIV } else { DIV }, size, RCX);
            if by_zero.is_none() {
                this.asm.mov(size, RAX, RDX);
            }
        });
        let resume = self.asm.here();
        self.cold(|this| {
            this.asm.test(size, RCX, RCX);
            let is_zero = this.asm.skip(Some(Cc::E));
            if by_zero.is_some() {
                this.asm.unary(NEG, size, RAX)
            } else {
                this.asm.mov_immediate(RAX, 0)
            }
            this.asm.jump(None, resume);
            this.asm.land(is_zero);
            if let Some(quotient) = by_zero {
                this.evaluate(size, RAX, i64::from(quotient).into());
            }
            this.asm.jump(None, resume);
        });
        self.finish(width, dst, RAX);
    }

    pub(super) fn unary(&mut self, op: UnaryOp, width: Width, dst: Reg, src: Reg) {
        let (size, target, bits) = (width.size(), self.target(dst), i32::from(width.bits()));
        let leading = op == UnaryOp::LeadingZeros;
        let (count, scan) = if leading { (LZCNT, BSR) } else { (TZCNT, BSF) };
        match op {
            UnaryOp::SwapBytes | UnaryOp::ReverseBits => {
                self.fetch(size, target, src);
                self.asm.swap_bytes(size, target);
                if op == UnaryOp::ReverseBits {
                    self.reverse_within_bytes(size, target);
                }
            }
            UnaryOp::CountOnes => self.asm.flagged(POPCNT, size, target.0, self.place(src)),
            _ if self.features.zero_counts => self.asm.flagged(count, size, target.0, self.place(src)),
            _ => {
                self.asm.mov_immediate(RCX, if leading { 2 * bits - 1 } else { bits }.into());
                self.asm.flagged(scan, size, target.0, self.place(src));
                self.asm.cmov(Cc::E, B32, target, RCX);
                if leading {
                    self.asm.alu_immediate(Alu::Xor, B32, target, bits - 1);
                }
            }
        }
        self.finish(width, dst, target);
    }

    fn reverse_within_bytes(&mut self, size: Size, value: Gpr) {
        for (distance, lower) in [(4, 0x0f), (2, 0x33), (1, 0x55)] {
            let lower = self.source(Source::splat(B8, lower));
            self.asm.mov(size, RCX, value);
            self.asm.shift(Rotate::Shr, size, RCX, distance);
            [RCX, value].into_iter().for_each(|half| self.asm.alu(Alu::And, size, half, lower));
            self.asm.shift(Rotate::Shl, size, value, distance);
            self.asm.alu(Alu::Or, size, value, RCX);
        }
    }

    pub(super) fn field(&mut self, width: Width, dst: Reg, src: Reg, [from, length, to]: [u8; 3], signed: bool) {
        let (size, target, bits) = (width.size(), self.target(dst), width.bits());
        let down = if signed { Rotate::Sar } else { Rotate::Shr };
        if from == 0 && matches!(length, 8 | 16 | 32) {
            self.asm.extend(size, target, Size::from_log2(length.ilog2() - 3), signed, self.place(src));
            self.asm.shift(Rotate::Shl, size, target, to);
        } else {
            self.evaluate(size, target, src.into());
            self.asm.shift(Rotate::Shl, size, target, bits - from - length);
            // Bits below the field must go before it moves up.
            let early = if from == 0 { to } else { 0 };
            self.asm.shift(down, size, target, bits - length - early);
            self.asm.shift(Rotate::Shl, size, target, to - early);
        }
        self.finish(width, dst, target);
    }

    pub(super) fn merge(&mut self, width: Width, dst: Reg, src: Operand, mask: u64) {
        let size = width.size();
        if let (Width::Full, Some(host), 0xff | 0xffff) = (width, self.pinned(dst), mask) {
            let value = self.readable(size, src);
            return self.asm.mov(if mask == 0xff { B8 } else { B16 }, host, value);
        }
        self.evaluate(size, RCX, src);
        self.asm.alu(Alu::Xor, size, RCX, self.place(dst));
        let mask = as_immediate(size, mask as i64).map_or_else(
            || {
                self.asm.mov_immediate(RAX, mask as i64);
                Value::Rm(RAX.into())
            },
            Value::Imm,
        );
        self.apply(Alu::And, size, RCX, mask);
        let result = self.combine(Alu::Xor, size, dst, dst, Value::Rm(RCX.into()));
        self.finish(width, dst, result);
    }
}
