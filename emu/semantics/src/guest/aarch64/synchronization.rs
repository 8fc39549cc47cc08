//! Exclusive, ordered and atomic accesses.
//!
//! Where Rs or Rt2 has no use, it should be all ones. CPUs ignore it, and hand-made code often leaves it zero.

use trapbox_machine::Bits;

use super::{
    Instruction,
    instruction::width_of,
    memory::{
        Kind::{self, Load, LoadSigned, Store},
        Transfer, base_register,
    },
    require,
    table::{Row, rows},
};
use crate::{
    guest::atomic::{Atomic, Update},
    ir::{BinaryOp, Builder, Condition, Op, Operand, Order, Reg, Shift, Size, Test, Usage, Width},
};

/// The names leave out the `b` or `h` of a narrow access.
pub const ROWS: &[Row] = rows! {
    // Load/store exclusive register, and pair
    "stxr" "size 001000 0 0 0 Rs 0 Rt2 Rn Rt" store_exclusive(Order::Plain);
    "stlxr" "size 001000 0 0 0 Rs 1 Rt2 Rn Rt" store_exclusive(Order::Release);
    "ldxr" "size 001000 0 1 0 Rs 0 Rt2 Rn Rt" load_exclusive(Order::Plain);
    "ldaxr" "size 001000 0 1 0 Rs 1 Rt2 Rn Rt" load_exclusive(Order::Acquire);
    "stxp" "1 sz 001000 0 0 1 Rs 0 Rt2 Rn Rt" store_exclusive_pair(Order::Plain);
    "stlxp" "1 sz 001000 0 0 1 Rs 1 Rt2 Rn Rt" store_exclusive_pair(Order::Release);
    "ldxp" "1 sz 001000 0 1 1 Rs 0 Rt2 Rn Rt" load_exclusive_pair(Order::Plain);
    "ldaxp" "1 sz 001000 0 1 1 Rs 1 Rt2 Rn Rt" load_exclusive_pair(Order::Acquire);

    // Load/store ordered. Linux sets up no LORegions, so the limited forms order as much as the others.
    "stllr" "size 001000 1 0 0 Rs 0 Rt2 Rn Rt" ordered(Store, Order::Release);
    "stlr" "size 001000 1 0 0 Rs 1 Rt2 Rn Rt" ordered(Store, Order::Release);
    "ldlar" "size 001000 1 1 0 Rs 0 Rt2 Rn Rt" ordered(Load, Order::Acquire);
    "ldar" "size 001000 1 1 0 Rs 1 Rt2 Rn Rt" ordered(Load, Order::Acquire);

    // LDAPR/STLR (unscaled immediate)
    "stlur" "size 011001 00 0 imm9 00 Rn Rt" ordered_unscaled(Store);
    "ldapur" "size 011001 01 0 imm9 00 Rn Rt" ordered_unscaled(Load);
    "ldapursb ldapursh" "0x 011001 1x 0 imm9 00 Rn Rt" ordered_unscaled(LoadSigned);
    "ldapursw" "10 011001 10 0 imm9 00 Rn Rt" ordered_unscaled(LoadSigned);

    // Compare and swap, and its pair. L makes it acquire, and `o0` release.
    "cas casa casl casal" "size 001000 1 L 1 Rs o0 11111 Rn Rt" compare_and_swap_one();
    "casp caspa caspl caspal" "0 sz 001000 0 L 1 Rs o0 11111 Rn Rt" compare_and_swap_pair();

    // Atomic memory operations. A adds an `a` to the name and makes it acquire, and R an `l` for release.
    "ldadd" "size 111 0 00 A R 1 Rs 0 000 00 Rn Rt" modify(Update::Binary(BinaryOp::Add));
    "ldclr" "size 111 0 00 A R 1 Rs 0 001 00 Rn Rt" modify(Update::Binary(BinaryOp::AndNot));
    "ldeor" "size 111 0 00 A R 1 Rs 0 010 00 Rn Rt" modify(Update::Binary(BinaryOp::Xor));
    "ldset" "size 111 0 00 A R 1 Rs 0 011 00 Rn Rt" modify(Update::Binary(BinaryOp::Or));
    "ldsmax" "size 111 0 00 A R 1 Rs 0 100 00 Rn Rt" modify(Update::Keep(Condition::Greater));
    "ldsmin" "size 111 0 00 A R 1 Rs 0 101 00 Rn Rt" modify(Update::Keep(Condition::Less));
    "ldumax" "size 111 0 00 A R 1 Rs 0 110 00 Rn Rt" modify(Update::Keep(Condition::Above));
    "ldumin" "size 111 0 00 A R 1 Rs 0 111 00 Rn Rt" modify(Update::Keep(Condition::Below));
    "swp" "size 111 0 00 A R 1 Rs 1 000 00 Rn Rt" modify(Update::Swap);
    "ldapr" "size 111 0 00 1 0 1 11111 1 100 00 Rn Rt" ordered(Load, Order::AcquireProcessorConsistent);
};

/// With FEAT_LSE2 these accesses may be misaligned, as long as they stay within so many aligned bytes.
const LSE2_GRANULE: u8 = 16;

/// `AArch64.UnalignedAccessFaults`. Uses the second temporary.
fn check_alignment(b: &mut Builder, i: Instruction, address: Reg, bytes: u8) {
    if matches!(bytes, 1 | LSE2_GRANULE) || !i.cpu.has_unaligned_atomics() {
        return b.require_alignment(address, bytes);
    }
    b.and(Reg::T1, address, i64::from(LSE2_GRANULE - 1));
    let fits = Test::compare(Reg::T1, Condition::BelowOrEqual, i64::from(LSE2_GRANULE - bytes));
    b.unless(fits, |b| b.require_alignment(address, bytes));
}

/// Rn, once it has passed all checks of its alignment.
fn aligned_base(b: &mut Builder, i: Instruction, bytes: u8) -> Reg {
    let base = base_register(b, i);
    check_alignment(b, i, base, bytes);
    base
}

/// An access to `count` numbers at Rn.
fn access(b: &mut Builder, i: Instruction, size: Size, count: u8, order: Order) -> Atomic {
    Atomic { address: aligned_base(b, i, count * size.bytes()), size, signed: false, order }
}

fn order_of(acquires: bool, releases: bool) -> Order {
    match (acquires, releases) {
        (false, false) => Order::Plain,
        (true, false) => Order::Acquire,
        (false, true) => Order::Release,
        (true, true) => Order::AcquireRelease,
    }
}

/// From `sz`.
fn size_in_pair(i: Instruction) -> Size {
    if i.bit(30) { Size::B64 } else { Size::B32 }
}

fn store_exclusive(b: &mut Builder, i: Instruction, order: Order) {
    access(b, i, i.access_size(), 1, order).store_conditional(b, i.rs().destination(), &[i.rt().source()]);
}

fn load_exclusive(b: &mut Builder, i: Instruction, order: Order) {
    access(b, i, i.access_size(), 1, order).load_reserved(b, 1);
    b.set(i.rt().destination(), Reg::RESERVED_VALUE[0]);
}

/// A pair of words is reserved as one doubleword.
fn store_exclusive_pair(b: &mut Builder, i: Instruction, order: Order) {
    let status = i.rs().destination();
    let [low, high] = [i.rt().source(), i.rt2().source()];
    if size_in_pair(i) == Size::B64 {
        return access(b, i, Size::B64, 2, order).store_conditional(b, status, &[low, high]);
    }
    b.set_at(Width::Unsigned32, Reg::T2, low);
    b.or(Reg::T2, Reg::T2, Operand::Shifted(high, Shift::Left, 32));
    access(b, i, Size::B64, 1, order).store_conditional(b, status, &[Reg::T2]);
}

fn load_exclusive_pair(b: &mut Builder, i: Instruction, order: Order) {
    let is_wide = size_in_pair(i) == Size::B64;
    let count = 1 + u8::from(is_wide);
    let [low, high] = Reg::RESERVED_VALUE;
    access(b, i, Size::B64, count, order).load_reserved(b, count);
    b.set_at(width_of(is_wide), i.rt().destination(), low);
    b.set(i.rt2().destination(), if is_wide { high.into() } else { Operand::Shifted(low, Shift::Right, 32) });
}

fn ordered(b: &mut Builder, i: Instruction, kind: Kind, order: Order) {
    let transfer = Transfer::unsigned(i, kind);
    let base = aligned_base(b, i, transfer.bytes());
    transfer.perform(b, order, base, 0.into(), &[i.rt()]);
}

fn ordered_unscaled(b: &mut Builder, i: Instruction, kind: Kind) -> Option<()> {
    let transfer = Transfer::single(i, kind)?;
    let order = if kind == Store { Order::Release } else { Order::AcquireProcessorConsistent };
    let offset = i.signed_bits(20, 12);
    let base = base_register(b, i);
    b.add(Reg::T0, base, offset);
    check_alignment(b, i, Reg::T0, transfer.bytes());
    transfer.perform(b, order, base, offset.into(), &[i.rt()]);
    Some(())
}

fn compare_and_swap_one(b: &mut Builder, i: Instruction) {
    compare_and_swap(b, i, i.access_size(), 1);
}

/// Of an even register and the next.
fn compare_and_swap_pair(b: &mut Builder, i: Instruction) -> Option<()> {
    require(i.rs().0.is_multiple_of(2) && i.rt().0.is_multiple_of(2))?;
    compare_and_swap(b, i, size_in_pair(i), 2);
    Some(())
}

/// It needs permission to write even where the comparison fails.
fn compare_and_swap(b: &mut Builder, i: Instruction, size: Size, count: u8) {
    let bytes = count * size.bytes();
    let base = aligned_base(b, i, bytes);
    let old_values = || (0..count).zip([Reg::T0, Reg::T1]);
    b.locate_ordered(order_of(i.bit(22), i.bit(15)), Usage::Modify, base, 0, bytes);
    old_values().for_each(|(index, old)| b.load(old, size, false, index * size.bytes()));
    for (index, old) in old_values() {
        let expected = Operand::extended(i.rs().plus(index).source(), size, false);
        b.push(Op::SkipIf(Test::compare(old, Condition::NotEqual, expected)));
    }
    (0..count).for_each(|index| b.store(i.rt().plus(index).source(), size, index * size.bytes()));
    b.push(Op::Join);
    old_values().for_each(|(index, old)| b.set(i.rs().plus(index).destination(), old));
}

fn modify(b: &mut Builder, i: Instruction, update: Update) {
    let dst = i.rt().destination();
    // It acquires only if the old value is wanted.
    let order = order_of(i.bit(23) && dst != Reg::DISCARD, i.bit(22));
    access(b, i, i.access_size(), 1, order).modify(b, update, dst, i.rs().source());
}
