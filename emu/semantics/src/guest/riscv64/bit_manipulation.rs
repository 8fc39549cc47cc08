//! The instructions of the Zb and Zk extensions that take more than one operation.

use super::Operands;
use crate::{
    ir::{BinaryOp, Builder, Helper, Operand, Reg, Shift, Size, UnaryOp, Width},
    soft::carryless_product,
};

/// 64 bits of the carry-less product, from the bit that the argument gives.
pub const CLMUL: Helper =
    Helper { name: "clmul", run: |_, [left, right, _], from| (carryless_product(left, right) >> from) as u64 };

/// Looks each element of the second input up in the first. The argument is the elements' width in bits.
pub const XPERM: Helper = Helper {
    name: "xperm",
    run: |_, [table, indices, _], width| {
        let element = |value: u64, index: u32| value.unbounded_shr(index * width) & ((1 << width) - 1);
        (0..64 / width).map(|place| element(table, element(indices, place) as u32) << (place * width)).sum()
    },
};

/// A bit for each byte that isn't zero, times 255.
pub fn orc_b(b: &mut Builder, x: Operands) {
    const LOW_BITS: i64 = 0x7f7f_7f7f_7f7f_7f7f;
    b.and(Reg::T0, x.rs1, LOW_BITS);
    b.add(Reg::T0, Reg::T0, LOW_BITS);
    b.or(Reg::T0, Reg::T0, x.rs1);
    b.and(Reg::T0, Reg::T0, !LOW_BITS);
    b.set(Reg::T0, Operand::Shifted(Reg::T0, Shift::Right, 7));
    b.binary(BinaryOp::Mul, Width::Full, x.rd, Reg::T0, 0xff);
}

pub fn brev8(b: &mut Builder, x: Operands) {
    b.unary(UnaryOp::ReverseBits, Width::Full, Reg::T0, x.rs1);
    b.unary(UnaryOp::SwapBytes, Width::Full, x.rd, Reg::T0);
}

/// The low part of `rs2` above that of `rs1`.
pub fn pack(b: &mut Builder, x: Operands, size: Size, width: Width) {
    b.set(Reg::T0, Operand::Extended { reg: x.rs2, size, signed: false, shift: size.bits() });
    b.binary(BinaryOp::Or, width, x.rd, Reg::T0, Operand::extended(x.rs1, size, false));
}

/// Applies `op` to the bit that `rs2` names.
pub fn change_bit(b: &mut Builder, x: Operands, op: BinaryOp) {
    b.set(Reg::T0, 1);
    b.binary(BinaryOp::Shift(Shift::Left), Width::Full, Reg::T0, Reg::T0, x.rs2);
    b.binary(op, Width::Full, x.rd, x.rs1, Reg::T0);
}

pub fn bext(b: &mut Builder, x: Operands, position: impl Into<Operand>) {
    b.binary(BinaryOp::Shift(Shift::Right), Width::Full, x.rd, x.rs1, position);
    b.and(x.rd, x.rd, 1);
}

/// The exclusive or of three shifts of `rs1`, as the hash functions have it.
pub fn mix(b: &mut Builder, x: Operands, width: Width, [(shift, amount), second, third]: [(Shift, u8); 3]) {
    let term = |(shift, amount)| Operand::Shifted(x.rs1, shift, amount);
    b.binary(BinaryOp::Shift(shift), width, Reg::T0, x.rs1, i64::from(amount));
    b.binary(BinaryOp::Xor, width, Reg::T0, Reg::T0, term(second));
    b.binary(BinaryOp::Xor, width, x.rd, Reg::T0, term(third));
}
