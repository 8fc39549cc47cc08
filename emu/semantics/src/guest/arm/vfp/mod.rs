//! The coprocessor space, which is mostly VFP. The module of each function says what the letters mean.

mod arithmetic;
mod short_vectors;
mod transfer;

pub use arithmetic::DIRECTED_ROUNDINGS;
use arithmetic::Negated::*;

use super::{
    control::{TPIDRURO, TPIDRURW},
    table::{Table, row},
};
use crate::ir::{FloatOp, LaneOp, Rounding::TowardZero, Size::*};

#[rustfmt::skip]
pub static CONDITIONAL: Table = Table::new(&[
    // Floating-point data-processing instructions, A7.5
    row("vmla",         "cccc 1110 0d00 nnnn dddd 101z n0m0 mmmm", |t| t.multiply_accumulate(Neither)),
    row("vmls",         "cccc 1110 0d00 nnnn dddd 101z n1m0 mmmm", |t| t.multiply_accumulate(Product)),
    row("vnmls",        "cccc 1110 0d01 nnnn dddd 101z n0m0 mmmm", |t| t.multiply_accumulate(Addend)),
    row("vnmla",        "cccc 1110 0d01 nnnn dddd 101z n1m0 mmmm", |t| t.multiply_accumulate(Both)),
    row("vmul",         "cccc 1110 0d10 nnnn dddd 101z n0m0 mmmm", |t| t.two_operands(FloatOp::Mul)),
    row("vnmul",        "cccc 1110 0d10 nnnn dddd 101z n1m0 mmmm", |t| t.vnmul()),
    row("vadd",         "cccc 1110 0d11 nnnn dddd 101z n0m0 mmmm", |t| t.two_operands(FloatOp::Add)),
    row("vsub",         "cccc 1110 0d11 nnnn dddd 101z n1m0 mmmm", |t| t.two_operands(FloatOp::Sub)),
    row("vdiv",         "cccc 1110 1d00 nnnn dddd 101z n0m0 mmmm", |t| t.two_operands(FloatOp::Div)),
    row("vfnms",        "cccc 1110 1d01 nnnn dddd 101z n0m0 mmmm", |t| t.fused_multiply_accumulate(Addend)),
    row("vfnma",        "cccc 1110 1d01 nnnn dddd 101z n1m0 mmmm", |t| t.fused_multiply_accumulate(Both)),
    row("vfma",         "cccc 1110 1d10 nnnn dddd 101z n0m0 mmmm", |t| t.fused_multiply_accumulate(Neither)),
    row("vfms",         "cccc 1110 1d10 nnnn dddd 101z n1m0 mmmm", |t| t.fused_multiply_accumulate(Product)),
    row("vmov",         "cccc 1110 1d11 iiii dddd 101z 0000 iiii", |t| t.move_float_constant()),
    row("vmov",         "cccc 1110 1d11 0000 dddd 101z 01m0 mmmm", |t| t.move_float()),
    row("vabs",         "cccc 1110 1d11 0000 dddd 101z 11m0 mmmm", |t| t.move_with_sign(LaneOp::AndNot)),
    row("vneg",         "cccc 1110 1d11 0001 dddd 101z 01m0 mmmm", |t| t.move_with_sign(LaneOp::Xor)),
    row("vsqrt",        "cccc 1110 1d11 0001 dddd 101z 11m0 mmmm", |t| t.vsqrt()),
    row("vcvtb vcvtt",  "cccc 1110 1d11 0010 dddd 101z t1m0 mmmm", |t| t.convert_from_half()),
    row("vcvtb vcvtt",  "cccc 1110 1d11 0011 dddd 101z t1m0 mmmm", |t| t.convert_to_half()),
    row("vcmp vcmpe",   "cccc 1110 1d11 0100 dddd 101z e1m0 mmmm", |t| t.vcmp()),
    row("vcmp vcmpe",   "cccc 1110 1d11 0101 dddd 101z e100 0000", |t| t.vcmp()),
    row("vrintr",       "cccc 1110 1d11 0110 dddd 101z 01m0 mmmm", |t| t.vrint(None, false)),
    row("vrintz",       "cccc 1110 1d11 0110 dddd 101z 11m0 mmmm", |t| t.vrint(Some(TowardZero), false)),
    row("vrintx",       "cccc 1110 1d11 0111 dddd 101z 01m0 mmmm", |t| t.vrint(None, true)),
    row("vcvt",         "cccc 1110 1d11 0111 dddd 101z 11m0 mmmm", |t| t.change_precision()),
    row("vcvt",         "cccc 1110 1d11 1000 dddd 101z s1m0 mmmm", |t| t.convert_from_integer()),
    row("vjcvt",        "cccc 1110 1d11 1001 dddd 1011 11m0 mmmm", |t| t.vjcvt()),
    row("vcvtr",        "cccc 1110 1d11 110s dddd 101z 01m0 mmmm", |t| t.convert_to_integer(None)),
    row("vcvt",         "cccc 1110 1d11 110s dddd 101z 11m0 mmmm", |t| t.convert_to_integer(Some(TowardZero))),
    row("vcvt",         "cccc 1110 1d11 101u dddd 101z x1j0 iiii", |t| t.convert_from_fixed()),
    row("vcvt",         "cccc 1110 1d11 111u dddd 101z x1j0 iiii", |t| t.convert_to_fixed()),

    // 64-bit transfers between core and extension registers, A7.9
    row("vmov",         "cccc 1100 0100 vvvv tttt 101z 00m1 mmmm", |t| t.move_to_pair()),
    row("vmov",         "cccc 1100 0101 vvvv tttt 101z 00m1 mmmm", |t| t.move_from_pair()),

    // Extension register load/store instructions, A7.6
    row("vstr",         "cccc 1101 ud00 nnnn dddd 101z iiii iiii", |t| t.transfer_register(false)),
    row("vldr",         "cccc 1101 ud01 nnnn dddd 101z iiii iiii", |t| t.transfer_register(true)),
    row("vstm vpush",   "cccc 110p udw0 nnnn dddd 101z iiii iiii", |t| t.transfer_registers(false)),
    row("vldm vpop",    "cccc 110p udw1 nnnn dddd 101z iiii iiii", |t| t.transfer_registers(true)),

    // 8, 16 and 32-bit transfers between core and extension registers, A7.8
    row("vmov",         "cccc 1110 0000 nnnn tttt 1010 n001 0000", |t| t.move_to_single()),
    row("vmov",         "cccc 1110 0001 nnnn tttt 1010 n001 0000", |t| t.move_from_single()),
    row("vmsr fpscr",   "cccc 1110 1110 0001 tttt 1010 0001 0000", |t| t.vmsr()),
    row("vmrs fpscr",   "cccc 1110 1111 0001 tttt 1010 0001 0000", |t| t.vmrs()),
    row("vmov.8",       "cccc 1110 01x0 nnnn tttt 1011 nxx1 0000", |t| t.move_to_scalar(B8)),
    row("vmov.16",      "cccc 1110 00x0 nnnn tttt 1011 nx11 0000", |t| t.move_to_scalar(B16)),
    row("vmov.32",      "cccc 1110 00x0 nnnn tttt 1011 n001 0000", |t| t.move_to_scalar(B32)),
    row("vmov.8",       "cccc 1110 u1x1 nnnn tttt 1011 nxx1 0000", |t| t.move_from_scalar(B8)),
    row("vmov.16",      "cccc 1110 u0x1 nnnn tttt 1011 nx11 0000", |t| t.move_from_scalar(B16)),
    row("vmov.32",      "cccc 1110 00x1 nnnn tttt 1011 n001 0000", |t| t.move_from_scalar(B32)),
    row("vdup.8",       "cccc 1110 11q0 nnnn tttt 1011 n001 0000", |t| t.duplicate_register(B8)),
    row("vdup.16",      "cccc 1110 10q0 nnnn tttt 1011 n011 0000", |t| t.duplicate_register(B16)),
    row("vdup.32",      "cccc 1110 10q0 nnnn tttt 1011 n001 0000", |t| t.duplicate_register(B32)),

    // The registers and operations of coprocessor 15 that Linux lets a program use
    row("mrc tpidruro", "cccc 1110 0001 1101 tttt 1111 0111 0000", |t| t.receive(TPIDRURO)),
    row("mrc tpidrurw", "cccc 1110 0001 1101 tttt 1111 0101 0000", |t| t.receive(TPIDRURW)),
    row("mcr tpidrurw", "cccc 1110 0000 1101 tttt 1111 0101 0000", |t| t.write_thread_register()),
    row("mcr cp15isb",  "cccc 1110 0000 0111 .... 1111 1001 0101", |t| t.nop()),
    row("mcr cp15dsb",  "cccc 1110 0000 0111 .... 1111 1001 1010", |t| t.barrier()),
    row("mcr cp15dmb",  "cccc 1110 0000 0111 .... 1111 1011 1010", |t| t.barrier()),
    row("mrc cntfrq",   "cccc 1110 0001 1110 tttt 1111 0001 0000", |t| t.read_counter_frequency()),
    row("mrrc cntvct",  "cccc 1100 0101 vvvv tttt 1111 0001 1110", |t| t.read_counter()),
]);

/// Those of Armv8.
#[rustfmt::skip]
pub static UNCONDITIONAL: Table = Table::new(&[
    row("vsel",   "1111 1110 0dcc nnnn dddd 101z n0m0 mmmm", |t| t.vsel()),
    row("vmaxnm", "1111 1110 1d00 nnnn dddd 101z n0m0 mmmm", |t| t.extremum(FloatOp::Max { numbers: true })),
    row("vminnm", "1111 1110 1d00 nnnn dddd 101z n1m0 mmmm", |t| t.extremum(FloatOp::Min { numbers: true })),
    row("vrinta vrintn vrintp vrintm", "1111 1110 1d11 10rr dddd 101z 01m0 mmmm",
        |t| t.vrint(t.directed_rounding(), false)),
    row("vcvta vcvtn vcvtp vcvtm", "1111 1110 1d11 11rr dddd 101z s1m0 mmmm",
        |t| t.convert_to_integer(t.directed_rounding())),
]);
