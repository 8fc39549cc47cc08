//! Moves, sums, logic and exchanges of integers.

use iced_x86::Register;
use trapbox_isa::Trap;

use super::{
    Instruction, RAX, RBX, RCX, RDX,
    operands::{Gpr, width_of},
};
use crate::ir::{
    BinaryOp, Condition, FlagOp, Flagged, Flags, Op, Operand, Reg, Shift, Size, Test, UnaryOp, Usage, Width,
};

/// What Linux puts in a segment register of a 64-bit program.
pub fn selector(segment: Register) -> i64 {
    match segment {
        Register::CS => 0x33,
        Register::SS => 0x2b,
        _ => 0,
    }
}

pub fn mov(x: &mut Instruction<'_>) {
    let source = x.decoded.op1_register();
    match x.gpr(0) {
        _ if x.decoded.op0_register().is_segment_register() => x.b.trap(Trap::NotEmulated(None)),
        _ if source.is_segment_register() => {
            let value = x.copy(selector(source));
            x.write(0, value);
        }
        Some(Gpr { reg, size: size @ (Size::B32 | Size::B64), .. }) if x.is_memory(1) => {
            x.locate(Usage::Read, size.bytes());
            x.b.load(reg, size, false, 0);
        }
        Some(Gpr { reg, size: size @ (Size::B32 | Size::B64), .. }) => {
            let value = x.value(1);
            x.b.set_at(width_of(size), reg, value);
        }
        _ => {
            let value = x.read(1);
            x.write(0, value);
        }
    }
}

/// `movzx`, `movsx` and `movsxd`.
pub fn extend(x: &mut Instruction<'_>, signed: bool) {
    let width = width_of(x.size(0));
    let size = x.size(1);
    x.produce(|x, dst| {
        if x.is_memory(1) {
            x.locate(Usage::Read, size.bytes());
            x.b.push(Op::Load { dst, size, signed, width, offset: 0 });
        } else {
            let source = x.read(1);
            x.b.set_at(width, dst, Operand::extended(source, size, signed));
        }
    });
}

/// `cbw`, `cwde` and `cdqe`, from the accumulator of this size.
pub fn widen_accumulator(x: &mut Instruction<'_>, size: Size) {
    let value = Operand::extended(RAX, size, true);
    match size {
        Size::B8 => x.b.merge(Width::Full, RAX, value, Size::B16.mask()),
        _ => x.b.set_at(width_of(size.doubled()), RAX, value),
    }
}

/// `cwd`, `cdq` and `cqo`.
pub fn spread_sign(x: &mut Instruction<'_>, size: Size) {
    if size == Size::B16 {
        let wide = x.extended(RAX, size, true);
        return x.b.merge(Width::Full, RDX, Operand::Shifted(wide, Shift::Right, 16), size.mask());
    }
    x.b.set_at(width_of(size), RDX, Operand::Shifted(RAX, Shift::Arithmetic, size.bits() - 1));
}

pub fn lea(x: &mut Instruction<'_>) {
    let width = width_of(x.size(0));
    x.produce(|x, dst| x.effective_address(width, dst));
}

pub fn xlat(x: &mut Instruction<'_>) {
    let value = x.read(0);
    x.write_gpr(Gpr::low(RAX, Size::B8), value);
}

fn swap_bytes(x: &mut Instruction<'_>, size: Size, dst: Reg, src: Reg) {
    x.b.unary(UnaryOp::SwapBytes, width_of(size), dst, src);
    if size == Size::B16 {
        x.b.extract(dst, dst, 16, 16);
    }
}

pub fn movbe(x: &mut Instruction<'_>) {
    let (size, source) = (x.size(0), x.read(1));
    x.produce(|x, dst| swap_bytes(x, size, dst, source));
}

/// The result for 16 bits is undefined. CPUs give zero.
pub fn bswap(x: &mut Instruction<'_>) {
    let place = x.modify(0);
    match place.size {
        Size::B16 => x.replace(place, Reg::ZERO),
        size => swap_bytes(x, size, place.new, place.old),
    }
}

pub fn cmovcc(x: &mut Instruction<'_>) {
    let (test, then) = (Test::Flags(x.condition()), x.read(1));
    let place = x.modify(0);
    let width = width_of(place.size);
    x.b.push(Op::Select { width, dst: place.new, test, then, otherwise: place.old, invert: false, increment: false });
    x.write_back(place);
}

pub fn setcc(x: &mut Instruction<'_>) {
    let value = x.truth(Test::Flags(x.condition()));
    x.write(0, value);
}

/// `add`, `adc`, `sub`, `sbb` and `and`.
pub fn binary(x: &mut Instruction<'_>, op: FlagOp) {
    let right = x.value(1);
    let place = x.modify(0);
    x.flagged(op, place.size, place.new, place.old, right);
    x.write_back(place);
}

/// `cmp` and `test`.
pub fn compare(x: &mut Instruction<'_>, op: FlagOp) {
    let left = x.read(0);
    let right = x.value(1);
    x.flagged(op, x.size(0), Reg::DISCARD, left, right);
}

/// `or` and `xor`.
pub fn logic(x: &mut Instruction<'_>, op: BinaryOp) {
    let right = x.value(1);
    let place = x.modify(0);
    if op == BinaryOp::Xor && right == place.old.into() {
        x.b.set(place.new, 0);
    } else {
        x.b.binary(op, width_of(place.size), place.new, place.old, right);
    }
    x.write_back(place);
    x.logical_flags(place.size, place.new);
}

pub fn not(x: &mut Instruction<'_>) {
    let place = x.modify(0);
    x.b.binary(BinaryOp::Xor, width_of(place.size), place.new, place.old, -1);
    x.write_back(place);
}

pub fn neg(x: &mut Instruction<'_>) {
    let place = x.modify(0);
    x.flagged(FlagOp::Sub, place.size, place.new, Reg::ZERO, place.old);
    x.write_back(place);
}

/// `inc` and `dec`.
pub fn step(x: &mut Instruction<'_>, op: FlagOp) {
    let place = x.modify(0);
    let flagged = Flagged::new(op, place.size, place.new, place.old, 1);
    x.b.push(Op::Flagged(Flagged { writes: Flags::ALL_BUT_CARRY, inverted_carry: true, ..flagged }));
    x.write_back(place);
}

/// `adcx` and `adox`, which carry through this one flag.
pub fn add_through(x: &mut Instruction<'_>, flag: Flags) {
    let right = x.read(1);
    let place = x.modify(0);
    let width = width_of(place.size);
    let wrapped =
        |sum, addend: Reg| Test::Compare { condition: Condition::Below, width, left: sum, right: addend.into() };
    let carry_in = x.truth(Test::Flags(if flag == Flags::C { Condition::Below } else { Condition::Overflow }));
    let sum = x.b.temporary();
    x.b.binary(BinaryOp::Add, width, sum, place.old, right);
    let carry = x.truth(wrapped(sum, right));
    x.b.binary(BinaryOp::Add, width, place.new, sum, carry_in);
    let second_carry = x.truth(wrapped(place.new, carry_in));
    x.b.or(carry, carry, second_carry);
    if flag == Flags::C { x.set_carry(carry, 0) } else { x.b.push(Op::SetFlag { flag, src: carry, bit: 0 }) }
}

pub fn xchg(x: &mut Instruction<'_>) {
    let place = x.modify(0);
    let old = if place.old.is_temporary() { place.old } else { x.copy(place.old) };
    let other = x.read(1);
    x.replace(place, other);
    x.write(1, old);
}

pub fn xadd(x: &mut Instruction<'_>) {
    let place = x.modify(0);
    let (other, sum) = (x.read(1), x.b.temporary());
    x.flagged(FlagOp::Add, place.size, sum, place.old, other);
    x.write(1, place.old);
    x.replace(place, sum);
}

/// Memory is written either way. A register that isn't to change keeps even its upper half.
pub fn cmpxchg(x: &mut Instruction<'_>) {
    let place = x.modify(0);
    let (new, old) = (x.read(1), x.copy(place.old));
    let is_equal = Test::Flags(Condition::Equal);
    x.flagged(FlagOp::Sub, place.size, Reg::DISCARD, RAX, old);
    if x.is_memory(0) {
        x.b.select(place.new, is_equal, new, old);
        x.write_back(place);
    } else {
        x.b.push(Op::SkipIf(Test::Flags(Condition::NotEqual)));
        x.replace(place, new);
        x.b.push(Op::Join);
    }
    x.b.push(Op::SkipIf(is_equal));
    x.write_gpr(Gpr::low(RAX, place.size), old);
    x.b.push(Op::Join);
}

/// `cmpxchg8b` and `cmpxchg16b`, by the size of each half.
pub fn cmpxchg_pair(x: &mut Instruction<'_>, size: Size) {
    if size == Size::B64 {
        x.locate_aligned(Usage::Modify, 16)
    } else {
        x.locate(Usage::Modify, 8)
    }
    let [difference, scratch, low, high] = [(); 4].map(|()| x.b.temporary());
    let width = width_of(size);
    let halves = [(low, RAX, RBX, 0), (high, RDX, RCX, size.bytes())];
    x.b.set(difference, 0);
    for (old, expected, _, offset) in halves {
        x.b.load(old, size, false, offset);
        x.b.binary(BinaryOp::Xor, width, scratch, old, expected);
        x.b.or(difference, difference, scratch);
    }
    let is_equal = Test::compare(difference, Condition::Equal, 0);
    for (old, expected, new, offset) in halves {
        x.b.select(scratch, is_equal, new, old);
        x.b.store(scratch, size, offset);
        x.b.select(expected, is_equal, expected, old);
    }
    x.b.push(Op::SetIf { dst: scratch, test: is_equal });
    x.b.push(Op::GetFlags { dst: difference });
    let zero_flag = Operand::Shifted(scratch, Shift::Left, Flags::Z.bits().ilog2() as u8);
    x.b.merge(Width::Full, difference, zero_flag, Flags::Z.bits().into());
    x.b.push(Op::SetFlags(difference.into()));
}
