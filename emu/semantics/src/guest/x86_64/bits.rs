//! Tests, scans and counts of bits, BMI and `crc32`.

use super::{Instruction, operands::width_of};
use crate::{
    ir::{BinaryOp, Condition, FlagOp, Helper, Op, Operand, Order, Reg, Shift, Size, Test, UnaryOp, Usage, Width},
    soft::CRC32C,
};

/// `bt`, and with a `change` `bts`, `btr` and `btc`. The flags but CF and ZF are undefined, and stay.
pub fn test(x: &mut Instruction<'_>, change: Option<BinaryOp>) {
    let size = x.size(0);
    let width = width_of(size);
    let last = i64::from(size.bits() - 1);
    let in_string = x.gpr(1).filter(|_| x.is_memory(0)).map(|offset| load_from_string(x, size, offset.reg, change));
    let place = (in_string.is_none() && change.is_some()).then(|| x.modify(0));
    let old = in_string.or(place.map(|place| place.old)).unwrap_or_else(|| x.read(0));
    let position = match x.value(1) {
        Operand::Imm(position) => Operand::Imm(position & last),
        Operand::Reg(position) if size == Size::B16 => {
            let masked = x.b.temporary();
            x.b.and(masked, position, last);
            masked.into()
        }
        position => position,
    };
    let scratch = x.b.temporary();
    x.b.binary(BinaryOp::Shift(Shift::Right), width, scratch, old, position);
    x.b.binary(BinaryOp::Xor, Width::Full, scratch, scratch, 1);
    x.set_carry_unless(scratch);
    let Some(op) = change else { return };
    let bit = match position {
        Operand::Imm(position) => Operand::Imm(1 << position),
        _ => {
            x.b.set(scratch, 1);
            x.b.binary(BinaryOp::Shift(Shift::Left), width, scratch, scratch, position);
            scratch.into()
        }
    };
    x.b.binary(op, width, place.map_or(old, |place| place.new), old, bit);
    match place {
        Some(place) => x.write_back(place),
        None => x.b.store(old, size, 0),
    }
}

/// A register's signed bit offset reaches beyond the operand. Returns the unit that has the bit.
fn load_from_string(x: &mut Instruction<'_>, size: Size, offset: Reg, change: Option<BinaryOp>) -> Reg {
    let [address, distance] = [(); 2].map(|()| x.b.temporary());
    let from = size.bits().ilog2() as u8;
    let length = size.bits() - from;
    x.b.push(Op::Field { width: Width::Full, dst: distance, src: offset, from, length, to: size as u8, signed: true });
    x.effective_address(Width::Full, address);
    x.b.binary(BinaryOp::Add, x.address_width(), address, address, distance);
    let usage = if change.is_some() { Usage::Modify } else { Usage::Read };
    let order = if x.decoded.has_lock_prefix() { Order::AcquireRelease } else { Order::Plain };
    x.b.locate_ordered(order, usage, address, x.segment_base().unwrap_or(Reg::ZERO), size.bytes());
    x.b.load(address, size, false, 0);
    address
}

/// The second operand, with nothing beyond it in the bits that operations of its width read.
fn exact_source(x: &mut Instruction<'_>) -> Reg {
    let (size, source) = (x.size(0), x.read(1));
    if size == Size::B16 { x.extended(source, size, false) } else { source }
}

fn against_zero(size: Size, left: Reg, condition: Condition) -> Test {
    Test::Compare { condition, width: width_of(size), left, right: 0.into() }
}

/// `bsf` and `bsr`. A source of zero leaves the destination's bits.
pub fn scan(x: &mut Instruction<'_>, count: UnaryOp) {
    let source = exact_source(x);
    let place = x.modify(0);
    let (width, then) = (width_of(place.size), x.b.temporary());
    x.b.unary(count, width, then, source);
    if count == UnaryOp::LeadingZeros {
        x.b.binary(BinaryOp::Xor, width, then, then, i64::from(width.bits() - 1));
    }
    x.logical_flags(place.size, source);
    let test = Test::Flags(Condition::NotEqual);
    x.b.push(Op::Select { width, dst: place.new, test, then, otherwise: place.old, invert: false, increment: false });
    x.write_back(place);
}

/// `tzcnt` and `lzcnt`. A CPU without their extension ignores the prefix, and runs `bsf` and `bsr`.
pub fn count_zeros(x: &mut Instruction<'_>, count: UnaryOp, extension: &str) {
    if !x.cpu.has(extension) {
        return scan(x, count);
    }
    let (size, mut source) = (x.size(0), exact_source(x));
    let has_no_carry = x.truth(against_zero(size, source, Condition::NotEqual));
    if size == Size::B16 {
        // A one beside the operand ends the count.
        let (shift, end) = if count == UnaryOp::LeadingZeros { (16, 1 << 15) } else { (0, 1 << 16) };
        source = x.copy(Operand::Shifted(source, Shift::Left, shift));
        x.b.or(source, source, end);
    }
    x.produce(|x, dst| {
        x.b.unary(count, width_of(size), dst, source);
        let is_zero = x.truth(against_zero(size, dst, Condition::Equal));
        x.set_only_zero_and_carry(is_zero, has_no_carry);
    });
}

pub fn popcnt(x: &mut Instruction<'_>) {
    let (size, source) = (x.size(0), exact_source(x));
    x.produce(|x, dst| {
        x.b.unary(UnaryOp::CountOnes, width_of(size), dst, source);
        let is_zero = x.truth(against_zero(size, dst, Condition::Equal));
        let has_no_carry = x.copy(1);
        x.set_only_zero_and_carry(is_zero, has_no_carry);
    });
}

pub fn andn(x: &mut Instruction<'_>) {
    let size = x.size(0);
    let (inverted, other) = (x.read(1), x.read(2));
    x.produce(|x, dst| x.flagged(FlagOp::AndNot, size, dst, other, inverted));
}

/// `blsi`, `blsmsk` and `blsr` combine the source with one less than it. CF is clear where it compares so with zero.
pub fn lowest_set_bit(x: &mut Instruction<'_>, op: BinaryOp, no_carry_if: Condition) {
    let (size, source) = (x.size(0), x.read(1));
    let less_one = x.b.temporary();
    x.b.add(less_one, source, -1);
    let has_no_carry = x.truth(against_zero(size, source, no_carry_if));
    x.produce(|x, dst| {
        x.b.binary(op, width_of(size), dst, source, less_one);
        x.logical_flags(size, dst);
    });
    x.set_carry_unless(has_no_carry);
}

pub fn bzhi(x: &mut Instruction<'_>) {
    let (size, source) = (x.size(0), x.read(1));
    let (width, index) = (width_of(size), x.read(2));
    let (index, high_bits) = (x.extended(index, Size::B8, false), x.copy(-1));
    let is_inside = Test::compare(index, Condition::Below, i64::from(size.bits()));
    let has_no_carry = x.truth(is_inside);
    x.b.binary(BinaryOp::Shift(Shift::Left), width, high_bits, high_bits, index);
    x.b.select(high_bits, is_inside, high_bits, Reg::ZERO);
    x.produce(|x, dst| x.flagged(FlagOp::AndNot, size, dst, source, high_bits));
    x.set_carry_unless(has_no_carry);
}

const BEXTR: Helper = Helper {
    name: "bextr",
    run: |_, [source, control, _], _| {
        let [start, length, ..] = control.to_le_bytes();
        source.unbounded_shr(start.into()) & !u64::MAX.unbounded_shl(length.into())
    },
};

/// The positions of a mask's ones, each with its rank among them.
fn ones(mask: u64) -> impl Iterator<Item = (u32, u32)> {
    (0..u64::BITS).filter(move |position| mask >> position & 1 != 0).zip(0..)
}

pub const PDEP: Helper = Helper {
    name: "pdep",
    run: |_, [source, mask, _], _| ones(mask).map(|(to, from)| (source >> from & 1) << to).sum(),
};
pub const PEXT: Helper = Helper {
    name: "pext",
    run: |_, [source, mask, _], _| ones(mask).map(|(from, to)| (source >> from & 1) << to).sum(),
};

/// The helper gets the second and the third operand.
pub fn by_helper(x: &mut Instruction<'_>, helper: Helper) {
    let size = x.size(0);
    let inputs = [1, 2].map(|operand| x.read(operand)).map(|value| x.extended(value, size, false));
    x.produce(|x, dst| x.b.call(helper, dst, &inputs, 0));
}

pub fn bextr(x: &mut Instruction<'_>) {
    by_helper(x, BEXTR);
    let result = x.read(0);
    x.logical_flags(x.size(0), result);
}

pub fn crc32(x: &mut Instruction<'_>) {
    let (data, remainder) = (x.read(1), x.read(0));
    x.b.call(CRC32C, remainder, &[remainder, data], x.size(1).bytes().into());
}
