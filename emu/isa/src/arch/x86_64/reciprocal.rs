//! SSE's approximate reciprocals. They ignore MXCSR, raise no flags, and neither take nor give denormals.

use iced_x86::{Mnemonic::*, OpKind};

use super::operands::Operands;
use crate::{Trap, execute::require_aligned};

const QUIET: u32 = 1 << 22;
const INDEFINITE: u32 = 0xffc0_0000;

pub fn execute(operands: &mut Operands) -> Result<(), Trap> {
    let instruction = operands.instruction;
    let is_root = matches!(instruction.mnemonic(), Rsqrtps | Rsqrtss);
    let lanes = if matches!(instruction.mnemonic(), Rcpps | Rsqrtps) { 4 } else { 1 };
    if lanes == 4 && instruction.op1_kind() == OpKind::Memory {
        require_aligned(operands.address(1), 16)?;
    }
    let source = operands.read_vector(1)?;
    let destination = &mut operands.step.registers.vector[instruction.op0_register().number()];
    for shift in (0..lanes).map(|lane| 32 * lane) {
        let result = reciprocal(f32::from_bits((source >> shift) as u32), is_root);
        *destination = *destination & !(0xffff_ffff << shift) | u128::from(result) << shift;
    }
    Ok(())
}

fn flushed(value: f32) -> f32 {
    if value.is_subnormal() { 0_f32.copysign(value) } else { value }
}

/// Division and square root are exactly defined, so every host gives these bits.
fn reciprocal(value: f32, is_root: bool) -> u32 {
    match flushed(value) {
        value if value.is_nan() => value.to_bits() | QUIET,
        value if is_root && value < 0.0 => INDEFINITE,
        value => flushed(if is_root { value.sqrt() } else { value }.recip()).to_bits(),
    }
}
