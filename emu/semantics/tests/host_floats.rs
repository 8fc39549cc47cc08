//! The soft float against the host's hardware: results and exception flags, in every rounding mode.
//!
//! With x86's rules the two must agree in every bit. RISC-V's rules take the path that Arm's share, and differ from
//! the hardware only in their NaNs and in having no flag for denormal operands.

#![cfg(target_arch = "x86_64")]
#![allow(unsafe_code)]

use std::arch::asm;

use fastrand::Rng;
use trapbox_machine::Arch;
use trapbox_semantics::{
    FrontEnd, State,
    ir::{Float, FloatOp, Format, Reg, Size, Vreg},
    soft::{self, sse},
};

const CASES: usize = 20_000;
const DAZ: u64 = 1 << 6;
const FTZ: u64 = 1 << 15;
const ROUNDING_SHIFT: u32 = 13;

/// Takes MXCSR and three operands. Returns the result and MXCSR.
type OnHost = fn(u32, [u64; 3]) -> (u64, u32);

/// The operands are in xmm0 to xmm2, and the first in rax too. The result is taken from rax.
macro_rules! on_host {
    ($($instruction:literal),+) => {
        |mut mxcsr, [mut first, second, third]| {
            let mut saved = 0_u32;
            // SAFETY: it touches only the registers and the two words that it names, and leaves MXCSR as it was. All
            // exceptions are masked, and callers check that the host has the instruction.
            unsafe {
                asm!(
                    "stmxcsr [{saved}]", "ldmxcsr [{mxcsr}]", "movq xmm0, rax",
                    $($instruction,)+
                    "stmxcsr [{mxcsr}]", "ldmxcsr [{saved}]",
                    saved = in(reg) &raw mut saved, mxcsr = in(reg) &raw mut mxcsr,
                    inout("rax") first, out("xmm0") _, in("xmm1") second, in("xmm2") third,
                );
            }
            (first, mxcsr)
        }
    };
}

/// Operations that SSE and RISC-V both have, with their instructions for singles and for doubles.
fn arithmetic() -> Vec<(FloatOp, [OnHost; 2])> {
    let from_integer = FloatOp::FromInteger { signed: true, size: Size::B64, scale: 0 };
    vec![
        (
            FloatOp::Add,
            [on_host!("addss xmm0, xmm1", "movq rax, xmm0"), on_host!("addsd xmm0, xmm1", "movq rax, xmm0")],
        ),
        (
            FloatOp::Sub,
            [on_host!("subss xmm0, xmm1", "movq rax, xmm0"), on_host!("subsd xmm0, xmm1", "movq rax, xmm0")],
        ),
        (
            FloatOp::Mul,
            [on_host!("mulss xmm0, xmm1", "movq rax, xmm0"), on_host!("mulsd xmm0, xmm1", "movq rax, xmm0")],
        ),
        (
            FloatOp::Div,
            [on_host!("divss xmm0, xmm1", "movq rax, xmm0"), on_host!("divsd xmm0, xmm1", "movq rax, xmm0")],
        ),
        (
            FloatOp::Sqrt,
            [on_host!("sqrtss xmm0, xmm0", "movq rax, xmm0"), on_host!("sqrtsd xmm0, xmm0", "movq rax, xmm0")],
        ),
        (
            from_integer,
            [on_host!("cvtsi2ss xmm0, rax", "movq rax, xmm0"), on_host!("cvtsi2sd xmm0, rax", "movq rax, xmm0")],
        ),
    ]
}

/// Each with its format.
fn common_operations() -> Vec<(FloatOp, Format, OnHost)> {
    let mut all = in_both_formats(arithmetic());
    all.push((FloatOp::Convert(Format::Double), Format::Single, on_host!("cvtss2sd xmm0, xmm0", "movq rax, xmm0")));
    all.push((FloatOp::Convert(Format::Single), Format::Double, on_host!("cvtsd2ss xmm0, xmm0", "movq rax, xmm0")));
    all
}

fn in_both_formats(operations: Vec<(FloatOp, [OnHost; 2])>) -> Vec<(FloatOp, Format, OnHost)> {
    let both = |(op, [single, double]): (_, [OnHost; 2])| [(op, Format::Single, single), (op, Format::Double, double)];
    operations.into_iter().flat_map(both).collect()
}

/// Mostly near the ends of the range, near one, or with few bits set or clear, where rounding is hardest.
fn operand(rng: &mut Rng, format: Format) -> u64 {
    let bias = format.bias() as u64;
    let centre = [0, 0, bias / 2, bias, bias, bias + 40, bias + bias / 2, 2 * bias + 1][rng.usize(..8)];
    let spread = [0, 2, 60][rng.usize(..3)];
    let exponent = centre.saturating_add_signed(rng.i64(-spread..=spread)).min(2 * bias + 1);
    let sparse = rng.u64(..) & rng.u64(..) & rng.u64(..) & rng.u64(..);
    let fraction = [0, 1, u64::MAX, sparse, !sparse, rng.u64(..), rng.u64(..) << rng.u32(..52)][rng.usize(..7)];
    let sign = if rng.bool() { format.sign_bit() } else { 0 };
    sign | exponent << format.fraction_bits() | fraction & ((1 << format.fraction_bits()) - 1)
}

fn operands(rng: &mut Rng, float: &Float) -> [u64; 3] {
    match float.input_format() {
        Some(format) => [(); 3].map(|()| operand(rng, format)),
        None => [(rng.i64(..) >> rng.u32(..64)) as u64, 0, 0],
    }
}

fn scalar(op: FloatOp, format: Format) -> Float {
    Float::new(op, format, 1, Vreg(3), &[0, 1, 2].map(|number| Vreg(number).into()))
}

/// Returns the result and the status.
fn in_software(arch: Arch, float: &Float, control: u64, operands: [u64; 3]) -> (u64, u64) {
    let mut state = State::default();
    state[Reg::FLOAT_CONTROL] = control;
    for (vector, operand) in state.vectors.iter_mut().zip(operands) {
        // RISC-V wants a single boxed in a NaN, and SSE ignores those bits.
        *vector = (operand | !float.input_size().mask()).into();
    }
    soft::float(&mut state, float, &FrontEnd::of(arch).float);
    (state[float.dst] as u64 & float.output_size().mask(), state[Reg::FLOAT_STATUS])
}

fn is_nan(format: Format, bits: u64) -> bool {
    soft::Number::from_bits(format, bits).is_nan()
}

#[test]
fn with_the_rules_of_sse_all_bits_agree() {
    let to_integer = FloatOp::ToInteger { signed: true, size: Size::B32, scale: 0 };
    let mut operations = common_operations();
    operations.extend(in_both_formats(vec![
        (to_integer, [on_host!("cvtss2si eax, xmm0"), on_host!("cvtsd2si eax, xmm0")]),
        (
            FloatOp::Min { numbers: false },
            [on_host!("minss xmm0, xmm1", "movq rax, xmm0"), on_host!("minsd xmm0, xmm1", "movq rax, xmm0")],
        ),
        (
            FloatOp::Less,
            [on_host!("cmpltss xmm0, xmm1", "movq rax, xmm0"), on_host!("cmpltsd xmm0, xmm1", "movq rax, xmm0")],
        ),
    ]));
    let mut rng = Rng::with_seed(1);
    let mut seen = 0;
    for (op, format, on_host) in operations {
        let float = scalar(op, format);
        for _ in 0..CASES {
            let operands = operands(&mut rng, &float);
            let control = rng.u64(..4) << ROUNDING_SHIFT | [0, 0, DAZ, FTZ, DAZ | FTZ][rng.usize(..5)];
            let (result, mxcsr) = on_host((control | sse::MASKS) as u32, operands);
            let expected = (result & float.output_size().mask(), u64::from(mxcsr as u16 & sse::EXCEPTIONS));
            let found = in_software(Arch::X86_64, &float, control, operands);
            assert_eq!(found, expected, "{op:?} of {format:?} {operands:x?} under {control:#x}");
            seen |= expected.1;
        }
    }
    assert_eq!(seen, sse::EXCEPTIONS.into(), "the operands raise every exception");
}

#[test]
fn with_the_rules_of_risc_v_all_but_nans_agree() {
    // In the order of their bits in `fflags`.
    const FLAGS: [u16; 5] = [sse::INEXACT, sse::UNDERFLOW, sse::OVERFLOW, sse::ZERO_DIVIDE, sse::INVALID];
    let mut operations = common_operations();
    if is_x86_feature_detected!("fma") {
        operations.extend(in_both_formats(vec![(
            FloatOp::MulAdd { negate_product: false, negate_addend: false },
            [
                on_host!("vfmadd213ss xmm0, xmm1, xmm2", "movq rax, xmm0"),
                on_host!("vfmadd213sd xmm0, xmm1, xmm2", "movq rax, xmm0"),
            ],
        )]));
    }
    let mut rng = Rng::with_seed(2);
    for (op, format, on_host) in operations {
        for _ in 0..CASES {
            let mode = rng.usize(..4);
            let float = scalar(op, format).rounded(Some(sse::ROUNDINGS[mode]));
            let operands = operands(&mut rng, &float);
            // Only RISC-V calls zero times infinity invalid where the addend is a quiet NaN.
            if matches!(op, FloatOp::MulAdd { .. }) && is_nan(format, operands[2]) {
                continue;
            }
            let (result, mxcsr) = on_host((mode as u32) << ROUNDING_SHIFT | sse::MASKS as u32, operands);
            let output = float.output_format().unwrap();
            let canonical_nan = (output.sign_bit() - 1) & !((1 << (output.fraction_bits() - 1)) - 1);
            let result = Some(result & output.size().mask()).filter(|&bits| !is_nan(output, bits));
            let fflags = (0..5).filter(|&bit| mxcsr as u16 & FLAGS[bit] != 0).map(|bit| 1 << bit).sum();
            let found = in_software(Arch::Riscv64, &float, 0, operands);
            assert_eq!(found, (result.unwrap_or(canonical_nan), fflags), "{float:?} of {operands:x?}");
        }
    }
}
