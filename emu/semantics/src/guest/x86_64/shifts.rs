//! Shifts and rotations. The count has five bits, or six for operands of 64, and a count of zero leaves the flags.

use super::{
    Instruction, RCX,
    operands::{Place, width_of},
};
use crate::ir::{BinaryOp, Flags, Helper, Op, Operand, Reg, Shift, Size, Test, Width};

fn count_mask(size: Size) -> u8 {
    size.max(Size::B32).bits() - 1
}

fn is_zero_count(count: Reg, size: Size) -> Test {
    Test::Bits { reg: count, mask: count_mask(size).into(), any: false }
}

/// `shl`, `shr`, `sar`, `rol` and `ror`.
pub fn shift(x: &mut Instruction<'_>, kind: Shift) {
    let place = x.modify(0);
    let Place { mut size, old: mut src, new: dst, .. } = place;
    let width = width_of(size);
    if size < Size::B32 && matches!(kind, Shift::RotateLeft | Shift::RotateRight) {
        // Copies of the operand that fill 32 bits rotate alike.
        x.b.set(dst, Operand::extended(src, size, false));
        x.b.binary(BinaryOp::Mul, width, dst, dst, (Size::B32.mask() / size.mask()) as i64);
        (size, src) = (Size::B32, dst);
    }
    match x.immediate(1).map(|count| count as u8 & count_mask(size)) {
        Some(0) => x.b.set_at(width, dst, src),
        Some(amount) => x.b.push(Op::FlaggedShift { kind, size, dst, src, amount }),
        None => {
            if size < Size::B32 {
                x.b.set(dst, Operand::extended(src, size, kind == Shift::Arithmetic));
                src = dst;
            }
            let scratch = x.b.temporary();
            // What was located before a skip is forgotten at its end.
            if x.is_memory(0) {
                x.b.binary(BinaryOp::Shift(kind), width, scratch, src, RCX);
                x.replace(place, scratch);
            }
            // The flags are those of the last step.
            x.b.unless(is_zero_count(RCX, size), |b| {
                b.add(scratch, RCX, -1);
                b.binary(BinaryOp::Shift(kind), width, scratch, src, scratch);
                b.push(Op::FlaggedShift { kind, size, dst: Reg::DISCARD, src: scratch, amount: 1 });
            });
            if x.is_memory(0) {
                return;
            }
            x.b.binary(BinaryOp::Shift(kind), width, dst, src, RCX);
        }
    }
    x.write_back(place);
}

/// `shlx`, `shrx`, `sarx` and `rorx`.
pub fn without_flags(x: &mut Instruction<'_>, kind: Shift) {
    let width = width_of(x.size(0));
    let (source, count) = (x.read(1), x.value(2));
    x.produce(|x, dst| x.b.binary(BinaryOp::Shift(kind), width, dst, source, count));
}

/// In the argument of the helpers below, next to the operand's bits.
const TO_THE_RIGHT: u32 = 0x100;

/// The result, and the bits of [`Flags`].
fn rotate_with_carry([value, count, flags]: [u64; 3], argument: u32) -> (u64, u64) {
    let bits = argument & !TO_THE_RIGHT;
    let count = (count as u32 % bits.max(32)) % (bits + 1);
    if count == 0 {
        return (value, flags);
    }
    let mut flags = Flags::from_bits_truncate(flags as u8);
    let ring = u128::from(!flags.contains(Flags::C)) << bits | u128::from(value) & ((1 << bits) - 1);
    let up = if argument & TO_THE_RIGHT == 0 { count } else { bits + 1 - count };
    let rotated = ring << up | ring >> (bits + 1 - up);
    flags.set(Flags::C, rotated >> bits & 1 == 0);
    flags.set(Flags::V, (rotated ^ ring) >> (bits - 1) & 1 != 0);
    (rotated as u64, flags.bits().into())
}

const ROTATED: Helper = Helper { name: "rotated", run: |_, inputs, argument| rotate_with_carry(inputs, argument).0 };
const ROTATED_FLAGS: Helper =
    Helper { name: "rotated_flags", run: |_, inputs, argument| rotate_with_carry(inputs, argument).1 };

/// `rcl` and `rcr`.
pub fn through_carry(x: &mut Instruction<'_>, kind: Shift) {
    let place = x.modify(0);
    let count = x.read(1);
    let [flags, result] = [(); 2].map(|()| x.b.temporary());
    let argument = u32::from(place.size.bits()) | if kind == Shift::RotateRight { TO_THE_RIGHT } else { 0 };
    x.b.push(Op::GetFlags { dst: flags });
    x.b.call(ROTATED, result, &[place.old, count, flags], argument);
    x.b.call(ROTATED_FLAGS, flags, &[place.old, count, flags], argument);
    x.b.push(Op::SetFlags(flags.into()));
    x.replace(place, result);
}

/// `shld` and `shrd`. With 16 bits a count beyond them is undefined, and brings in the destination again.
pub fn double(x: &mut Instruction<'_>, kind: Shift) {
    let place = x.modify(0);
    let (size, filler) = (place.size, x.read(1));
    let [result, before_last] = [(); 2].map(|()| x.b.temporary());
    let count = x.immediate(2).map_or(RCX.into(), |count| Operand::Imm(count & i64::from(count_mask(size))));
    let less_one = match count {
        Operand::Imm(0) => return x.replace(place, place.old),
        Operand::Imm(count) => Operand::Imm(count - 1),
        _ => {
            let less_one = x.b.temporary();
            x.b.add(less_one, RCX, -1);
            x.b.and(less_one, less_one, i64::from(count_mask(size)));
            x.b.set(result, place.old);
            x.b.push(Op::SkipIf(is_zero_count(RCX, size)));
            less_one.into()
        }
    };
    let by = |x: &mut Instruction<'_>, kind, dst, src, count: Operand| {
        x.b.binary(BinaryOp::Shift(kind), Width::Full, dst, src, count);
    };
    if size == Size::B64 {
        let opposite = if kind == Shift::Left { Shift::Right } else { Shift::Left };
        let rest = match count {
            Operand::Imm(count) => Operand::Imm(64 - count),
            _ => {
                x.b.binary(BinaryOp::Sub, Width::Full, result, Reg::ZERO, RCX);
                result.into()
            }
        };
        by(x, opposite, result, filler, rest);
        by(x, kind, before_last, place.old, less_one);
        x.b.or(result, result, Operand::Shifted(before_last, kind, 1));
    } else {
        // The operands in a row, from the end that bits leave at.
        let parts: &[Reg] = if size == Size::B16 { &[place.old, filler, place.old] } else { &[place.old, filler] };
        x.b.set(before_last, 0);
        for (index, &reg) in (0..).zip(parts) {
            let shift = if kind == Shift::Left { 64 - (index + 1) * size.bits() } else { index * size.bits() };
            x.b.or(before_last, before_last, Operand::Extended { reg, size, signed: false, shift });
        }
        by(x, kind, before_last, before_last, less_one);
        x.b.set(result, Operand::Shifted(before_last, kind, 1));
        if kind == Shift::Left {
            [result, before_last].into_iter().for_each(|reg| x.b.extract(reg, reg, 64 - size.bits(), size.bits()));
        }
    }
    x.logical_flags(size, result);
    x.set_carry(before_last, if kind == Shift::Left { size.bits() - 1 } else { 0 });
    x.b.binary(BinaryOp::Xor, Width::Full, before_last, before_last, result);
    x.b.push(Op::SetFlag { flag: Flags::V, src: before_last, bit: size.bits() - 1 });
    if count == RCX.into() {
        // What was located before a skip is forgotten at its end.
        if x.is_memory(0) {
            x.replace(place, result);
            return x.b.push(Op::Join);
        }
        x.b.push(Op::Join);
    }
    x.replace(place, result);
}
