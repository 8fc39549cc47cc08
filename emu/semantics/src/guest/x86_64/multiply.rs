//! Products and quotients.

use trapbox_isa::Trap;
use trapbox_machine::Exception;

use super::{
    Instruction, RAX, RDX,
    operands::{Gpr, width_of},
};
use crate::ir::{BinaryOp, Condition, Flags, Helper, Op, Operand, Reg, Shift, Size, Test, Width};

const DIVIDE_ERROR: Trap = Trap::Exception(Exception::Divide);

/// Of a dividend of 128 bits. `None` where it doesn't fit.
fn wide_quotient([low, high, divisor]: [u64; 3], signed: bool) -> Option<u64> {
    let dividend = u128::from(high) << 64 | u128::from(low);
    if signed {
        i64::try_from((dividend as i128).checked_div((divisor as i64).into())?).ok().map(|quotient| quotient as u64)
    } else {
        dividend.checked_div(divisor.into())?.try_into().ok()
    }
}

/// The argument says whether it is signed.
const WIDE_QUOTIENT: Helper =
    Helper { name: "wide_quotient", run: |_, inputs, signed| wide_quotient(inputs, signed != 0).unwrap_or(0) };
const SIGNED_QUOTIENT_OVERFLOWS: Helper =
    Helper { name: "signed_quotient_overflows", run: |_, inputs, _| wide_quotient(inputs, true).is_none().into() };

/// Where the upper half of a product or of a dividend is.
fn upper_half(size: Size) -> Gpr {
    if size == Size::B8 { Gpr::high_byte(RAX) } else { Gpr::low(RDX, size) }
}

/// CF and OF say whether the product `overflows` its lower half.
fn product_flags(x: &mut Instruction<'_>, size: Size, low: Reg, overflows: Test) {
    let overflowed = x.truth(overflows);
    x.logical_flags(size, low);
    x.b.push(Op::SetFlag { flag: Flags::V, src: overflowed, bit: 0 });
    x.set_carry(overflowed, 0);
}

/// The whole product of factors of up to 32 bits, in a temporary.
fn narrow_product(x: &mut Instruction<'_>, size: Size, signed: bool, factors: [Reg; 2]) -> Reg {
    let [left, right] = factors.map(|factor| Operand::extended(factor, size, signed));
    let dst = x.b.temporary();
    x.b.push(Op::MulAdd { width: Width::Full, dst, addend: Reg::ZERO, left, right, subtract: false });
    dst
}

fn does_not_fit(value: Reg, size: Size, signed: bool) -> Test {
    Test::compare(value, Condition::NotEqual, Operand::extended(value, size, signed))
}

/// `mul`, and `imul` with one operand.
pub fn widening(x: &mut Instruction<'_>, signed: bool) {
    let (size, factor) = (x.size(0), x.read(0));
    if size < Size::B64 {
        let product = narrow_product(x, size, signed, [RAX, factor]);
        product_flags(x, size, product, does_not_fit(product, size, signed));
        x.write_gpr(Gpr::low(RAX, size), product);
        x.b.set(product, Operand::Shifted(product, Shift::Right, size.bits()));
        return x.write_gpr(upper_half(size), product);
    }
    let factor = if factor == RDX { x.copy(RDX) } else { factor };
    x.b.binary(BinaryOp::MulHigh { signed }, Width::Full, RDX, RAX, factor);
    if signed {
        x.b.push(Op::FlaggedMul { width: Width::Full, dst: RAX, left: RAX, right: factor.into() });
    } else {
        x.b.binary(BinaryOp::Mul, Width::Full, RAX, RAX, factor);
        product_flags(x, size, RAX, Test::compare(RDX, Condition::NotEqual, 0));
    }
}

pub fn imul(x: &mut Instruction<'_>) {
    let last = match x.decoded.op_count() {
        1 => return widening(x, true),
        count => count - 1,
    };
    let (size, left) = (x.size(0), x.read(last - 1));
    if size == Size::B16 {
        let right = x.read(last);
        let product = narrow_product(x, size, true, [left, right]);
        product_flags(x, size, product, does_not_fit(product, size, true));
        return x.write(0, product);
    }
    let right = x.value(last);
    x.produce(|x, dst| x.b.push(Op::FlaggedMul { width: width_of(size), dst, left, right }));
}

/// Where both destinations are one register, it gets the upper half.
pub fn mulx(x: &mut Instruction<'_>) {
    let (size, factor) = (x.size(0), x.read(2));
    let high = x.b.temporary();
    let low = if size == Size::B64 {
        let low = x.b.temporary();
        x.b.binary(BinaryOp::MulHigh { signed: false }, Width::Full, high, RDX, factor);
        x.b.binary(BinaryOp::Mul, Width::Full, low, RDX, factor);
        low
    } else {
        let product = narrow_product(x, size, false, [RDX, factor]);
        x.b.extract(high, product, 32, 32);
        product
    };
    x.write(1, low);
    x.write(0, high);
}

/// `div` and `idiv`. The flags are undefined, and stay.
pub fn divide(x: &mut Instruction<'_>, signed: bool) {
    let (size, operand) = (x.size(0), x.read(0));
    if size == Size::B64 {
        return divide_128_bits(x, signed, operand);
    }
    let divisor = x.extended(operand, size, signed);
    let dividend = x.extended(RAX, size.max(Size::B16), signed && size == Size::B8);
    if size > Size::B8 {
        x.b.or(dividend, dividend, Operand::Extended { reg: RDX, size, signed, shift: size.bits() });
    }
    x.b.trap_if(Test::compare(divisor, Condition::Equal, 0), DIVIDE_ERROR);
    let quotient = x.b.temporary();
    x.b.binary(BinaryOp::Div { signed, by_zero: 0 }, Width::Full, quotient, dividend, divisor);
    x.b.trap_if(does_not_fit(quotient, size, signed), DIVIDE_ERROR);
    remainder(x, dividend, dividend, quotient, divisor);
    x.write_gpr(Gpr::low(RAX, size), quotient);
    x.write_gpr(upper_half(size), dividend);
}

fn remainder(x: &mut Instruction<'_>, dst: Reg, dividend: Reg, quotient: Reg, divisor: Reg) {
    let (left, right) = (quotient.into(), divisor.into());
    x.b.push(Op::MulAdd { width: Width::Full, dst, addend: dividend, left, right, subtract: true });
}

/// Nearly always `rdx` only extends `rax`.
fn divide_128_bits(x: &mut Instruction<'_>, signed: bool, divisor: Reg) {
    let quotient = x.b.temporary();
    let inputs = [RAX, RDX, divisor];
    x.b.binary(BinaryOp::Div { signed, by_zero: 0 }, Width::Full, quotient, RAX, divisor);
    if signed {
        // The divisors that can fail with such a dividend are zero and minus one.
        let is_hard = x.b.temporary();
        x.b.add(is_hard, divisor, 1);
        x.b.push(Op::SetIf { dst: is_hard, test: Test::compare(is_hard, Condition::BelowOrEqual, 1) });
        let is_wide = x.truth(Test::compare(RDX, Condition::NotEqual, Operand::Shifted(RAX, Shift::Arithmetic, 63)));
        x.b.or(is_hard, is_hard, is_wide);
        x.b.unless(Test::compare(is_hard, Condition::Equal, 0), |b| {
            b.call(SIGNED_QUOTIENT_OVERFLOWS, is_hard, &inputs, 0);
            b.trap_if(Test::any_bit(is_hard, 1), DIVIDE_ERROR);
            b.call(WIDE_QUOTIENT, quotient, &inputs, 1);
        });
    } else {
        x.b.trap_if(Test::compare(RDX, Condition::AboveOrEqual, divisor), DIVIDE_ERROR);
        x.b.unless(Test::compare(RDX, Condition::Equal, 0), |b| b.call(WIDE_QUOTIENT, quotient, &inputs, 0));
    }
    remainder(x, RDX, RAX, quotient, divisor);
    x.b.set(RAX, quotient);
}
