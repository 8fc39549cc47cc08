//! Atomics and reservations. One thread runs at a time, so they are plain loads and stores.

use crate::ir::{BinaryOp, Builder, Condition, Op, Operand, Order, Reg, Size, Test, Usage, Width};

/// What an atomic operation stores.
#[derive(Clone, Copy)]
pub enum Update {
    Swap,
    Binary(BinaryOp),
    /// The old value if it compares so with the operand, and else the operand.
    Keep(Condition),
}

/// An access to one number or two. Which alignment it needs is for the front end to check first.
#[derive(Clone, Copy)]
pub struct Atomic {
    pub address: Reg,
    /// Of each number.
    pub size: Size,
    /// Whether a load extends the sign.
    pub signed: bool,
    pub order: Order,
}

impl Atomic {
    /// `dst` gets the old value.
    pub fn modify(self, b: &mut Builder, update: Update, dst: Reg, operand: Reg) {
        let Self { address, size, signed, order } = self;
        let [old, new] = [Reg::T0, Reg::T1];
        b.locate_ordered(order, Usage::Modify, address, 0, size.bytes());
        b.load(old, size, signed, 0);
        match update {
            Update::Swap => b.set(new, operand),
            Update::Binary(op) => b.binary(op, Width::Full, new, old, operand),
            Update::Keep(condition) => {
                let signed = matches!(condition, Condition::Less | Condition::Greater);
                b.set(Reg::T2, Operand::extended(old, size, signed));
                b.set(new, Operand::extended(operand, size, signed));
                b.choose(condition, Width::Full, new, Reg::T2, new);
            }
        }
        b.store(new, size, 0);
        b.set(dst, old);
    }

    /// Reserves `count` numbers, and leaves them in [`Reg::RESERVED_VALUE`].
    pub fn load_reserved(self, b: &mut Builder, count: u8) {
        let Self { address, size, signed, order } = self;
        let bytes = size.bytes() * count;
        b.locate_ordered(order, Usage::Read, address, 0, bytes);
        b.set(Reg::RESERVED_VALUE[1], 0);
        (0..count).zip(Reg::RESERVED_VALUE).for_each(|(index, dst)| b.load(dst, size, signed, index * size.bytes()));
        b.set(Reg::RESERVED_ADDRESS, address);
        b.set(Reg::RESERVED_SIZE, i64::from(bytes));
    }

    /// Stores if the address is reserved and still holds what was loaded. `status` becomes zero then, and else one.
    pub fn store_conditional(self, b: &mut Builder, status: Reg, values: &[Reg]) {
        let Self { address, size, signed, order } = self;
        let [failed, current] = [Reg::T0, Reg::T1];
        let bytes = size.bytes() * values.len() as u8;
        let offsets = (0..bytes).step_by(size.bytes().into());
        b.set(failed, 1);
        b.push(Op::SkipIf(Test::compare(Reg::RESERVED_SIZE, Condition::NotEqual, i64::from(bytes))));
        b.push(Op::SkipIf(Test::compare(Reg::RESERVED_ADDRESS, Condition::NotEqual, address)));
        b.locate_ordered(order, Usage::Modify, address, 0, bytes);
        for (offset, reserved) in offsets.clone().zip(Reg::RESERVED_VALUE) {
            b.load(current, size, signed, offset);
            b.push(Op::SkipIf(Test::compare(current, Condition::NotEqual, reserved)));
        }
        offsets.zip(values).for_each(|(offset, &value)| b.store(value, size, offset));
        b.set(failed, 0);
        b.push(Op::Join);
        clear_reservation(b);
        b.set(status, failed);
    }
}

pub fn clear_reservation(b: &mut Builder) {
    [Reg::RESERVED_ADDRESS, Reg::RESERVED_SIZE].into_iter().chain(Reg::RESERVED_VALUE).for_each(|reg| b.set(reg, 0));
}
