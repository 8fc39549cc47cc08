//! Loads and stores of integers, fences, atomics, and operations on cache blocks.

use trapbox_isa::riscv64::{BLOCK_SIZE, Instruction};

use super::{Operands, destination, source};
use crate::{
    guest::atomic::{Atomic, Update},
    ir::{Accesses, BinaryOp, Builder, Condition, Op, Operand, Order, Reg, Size, Source, Test, Usage, Width},
};

pub fn size(i: &Instruction) -> Size {
    Size::from_log2(i.width().trailing_zeros())
}

pub fn load(b: &mut Builder, x: Operands, size: Size, signed: bool) {
    b.locate(Usage::Read, x.rs1, x.immediate, size.bytes());
    b.load(x.rd, size, signed, 0);
}

pub fn store(b: &mut Builder, x: Operands, size: Size) {
    b.locate(Usage::Write, x.rs1, x.immediate, size.bytes());
    b.store(x.rs2, size, 0);
}

/// A program has no devices, so input and output don't count.
pub fn fence(b: &mut Builder, i: &Instruction) {
    let accesses = |set: u8| {
        let mut accesses = Accesses::empty();
        accesses.set(Accesses::LOADS, set & 0b10 != 0);
        accesses.set(Accesses::STORES, set & 0b01 != 0);
        accesses
    };
    b.push(Op::Fence { earlier: accesses(i.predecessors()), later: accesses(i.successors()) });
}

/// It orders all but a store and a later load.
pub fn fence_tso(b: &mut Builder) {
    b.push(Op::Fence { earlier: Accesses::LOADS, later: Accesses::all() });
    b.push(Op::Fence { earlier: Accesses::STORES, later: Accesses::STORES });
}

/// Data caches are coherent, so only the check of the address is left.
pub fn clean_block(b: &mut Builder, address: Reg) {
    b.locate(Usage::MayRead, address, 0, 1);
}

pub fn zero_block(b: &mut Builder, address: Reg) {
    b.and(Reg::T0, address, !(BLOCK_SIZE as i64 - 1));
    b.locate(Usage::Write, Reg::T0, 0, BLOCK_SIZE as u8);
    for offset in (0..BLOCK_SIZE as u8).step_by(16) {
        b.push(Op::StoreVector { src: Source::ZERO, bytes: 16, offset });
    }
}

/// At `rs1`, once that has passed the check of its alignment.
fn atomic(b: &mut Builder, i: &Instruction) -> Atomic {
    let address = source(i.rs1);
    b.require_alignment(address, i.width());
    Atomic { address, size: size(i), signed: true, order: order(i) }
}

fn order(i: &Instruction) -> Order {
    match (i.aq(), i.rl()) {
        (false, false) => Order::Plain,
        (true, false) => Order::Acquire,
        (false, true) => Order::Release,
        (true, true) => Order::AcquireRelease,
    }
}

pub fn load_reserved(b: &mut Builder, i: &Instruction) {
    atomic(b, i).load_reserved(b, 1);
    b.set(destination(i.rd), Reg::RESERVED_VALUE[0]);
}

/// "Load-Reserved/Store-Conditional Instructions": it needs permission to write even where it fails.
pub fn store_conditional(b: &mut Builder, i: &Instruction) {
    let x = Operands::of(i);
    let access = atomic(b, i);
    b.locate(Usage::MayWrite, x.rs1, 0, i.width());
    access.store_conditional(b, x.rd, &[x.rs2]);
}

pub fn amo(b: &mut Builder, i: &Instruction, update: Update) {
    let x = Operands::of(i);
    atomic(b, i).modify(b, update, x.rd, x.rs2);
}

/// `rd` has the expected value. Where the comparison fails, the old value is written back.
pub fn amocas(b: &mut Builder, i: &Instruction) {
    let x = Operands::of(i);
    let size = size(i);
    let [old, new, ..] = Reg::TEMPORARIES;
    b.require_alignment(x.rs1, size.bytes());
    b.locate_ordered(order(i), Usage::Modify, x.rs1, 0, size.bytes());
    b.load(old, size, true, 0);
    b.set(new, Operand::extended(source(i.rd), size, true));
    b.select(new, Test::compare(old, Condition::Equal, new), x.rs2, old);
    b.store(new, size, 0);
    b.set(x.rd, old);
}

/// The same with pairs of registers. The pair that starts at `zero` reads as zeros, and isn't written.
pub fn amocas_q(b: &mut Builder, i: &Instruction) {
    let member = |first: u8, half: u8| if first == 0 { 0 } else { first + half };
    let [low, high, difference, scratch, ..] = Reg::TEMPORARIES;
    let halves = [(0, low), (1, high)];
    b.require_alignment(source(i.rs1), i.width());
    b.locate_ordered(order(i), Usage::Modify, source(i.rs1), 0, i.width());
    b.load(low, Size::B64, false, 0);
    b.load(high, Size::B64, false, 8);
    b.binary(BinaryOp::Xor, Width::Full, difference, low, source(member(i.rd, 0)));
    b.binary(BinaryOp::Xor, Width::Full, scratch, high, source(member(i.rd, 1)));
    b.or(difference, difference, scratch);
    for (half, old) in halves {
        b.select(scratch, Test::compare(difference, Condition::Equal, 0), source(member(i.rs2, half)), old);
        b.store(scratch, Size::B64, 8 * half);
    }
    for (half, old) in halves {
        b.set(destination(member(i.rd, half)), old);
    }
}
