//! aarch64.

use std::ffi::c_int;

use trapbox_isa::Cpu;
use trapbox_machine::{Bits, EngineError, Exception, Registers};
use unicorn_engine::{self as uc, Arm64CpuModel, RegisterARM64 as Id, RegisterARM64CP};

use super::{Backend, Layout, consecutive, differs};
use crate::{
    instruction::{Effects, Instruction},
    sys::Unicorn,
};

const NZCV: u64 = 0xf000_0000;

pub static LAYOUT: Layout = Layout {
    gprs: &{
        let mut ids = consecutive::<32>(Id::X0 as c_int);
        (ids[29], ids[30], ids[31]) = (Id::X29 as c_int, Id::X30 as c_int, Id::SP as c_int);
        ids
    },
    pc: Id::PC as c_int,
    flags: Some(Id::PSTATE as c_int),
    flags_mask: NZCV,
    first_vector: Id::Q0 as c_int,
    vectors: 32,
};

/// What Unicorn's Cortex-A72 has.
const BASELINE: [&str; 6] = ["fp", "simd", "crc", "aes", "sha2", "crypto"];

struct Aarch64;

pub fn open(cpu: &Cpu, code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    let is_baseline = cpu.extensions().all(|extension| BASELINE.contains(&extension));
    let model = if is_baseline { Arm64CpuModel::A72 } else { Arm64CpuModel::MAX };
    let unicorn = Unicorn::open(uc::Arch::ARM64, uc::Mode::ARM, model as c_int, code_buffer)?;
    // EL0 takes effect only at the next write of a system register.
    unicorn.write(Id::PSTATE as c_int, 0_u64);
    let mut sctlr = RegisterARM64CP { op0: 3, op1: 0, crn: 1, crm: 0, op2: 0, val: 0 };
    unicorn.exchange(&mut sctlr, false);
    // EL0 may use `dc zva` and `wfi`. An exit is a `wfi` to Unicorn.
    sctlr.val |= 1 << 14 | 1 << 16;
    unicorn.exchange(&mut sctlr, true);
    // TCR_EL1.TBI0, so that a branch drops the tag of its target.
    unicorn.exchange(&mut RegisterARM64CP { op0: 3, op1: 0, crn: 2, crm: 0, op2: 2, val: 1 << 37 }, true);
    Ok((unicorn, Box::new(Aarch64)))
}

/// Instructions that Unicorn lacks, or runs wrongly.
struct Gap {
    mask: u32,
    bits: u32,
    /// On which CPUs.
    applies: fn(&Cpu) -> bool,
}

const fn gap(mask: u32, bits: u32) -> Gap {
    Gap { mask, bits, applies: |_| true }
}

const GAPS: &[Gap] = &[
    // Exclusives and clrex: its monitor has no register, so a reservation couldn't outlast a run.
    gap(0x3fa0_0000, 0x0800_0000),
    gap(0xbfa0_0000, 0x8820_0000),
    gap(0xffff_f0ff, 0xd503_305f),
    // ldar, stlr, ldapr, ldapur and their kin: it doesn't check their alignment.
    gap(0x3fa0_0000, 0x0880_0000),
    gap(0x3fff_fc00, 0x38bf_c000),
    gap(0x3f20_0c00, 0x1900_0000),
    // cas, casp and the atomic operations: it has no FEAT_LSE2, so it demands more alignment than such a CPU.
    Gap { applies: Cpu::has_unaligned_atomics, ..gap(0x3f00_0000, 0x0800_0000) },
    Gap { applies: Cpu::has_unaligned_atomics, ..gap(0x3f20_0c00, 0x3820_0000) },
    // ldsmax and ldsmin: it compares narrow operands without their signs.
    gap(0x3f20_ec00, 0x3820_4000),
    // Scalar fcvtzs to half-precision fixed point: it leaves the sign in the bits above the result.
    gap(0xfff0_fc00, 0x5f10_fc00),
    // fjcvtzs: it calls the conversion exact where a subnormal operand was flushed to zero.
    gap(0xffff_fc00, 0x1e7e_0000),
    // fcmla by element, of 64 bits: it raises the exceptions of the upper lanes too.
    gap(0xff00_9400, 0x2f00_1000),
    // The reserved neighbour of fmov (vector, immediate) of halves, with `op` set: it runs that too.
    gap(0xbff8_fc00, 0x2f00_fc00),
    // Pointer authentication has other codes there: the hints, pacia and its kin, pacga, the branches, and ldraa.
    Gap { applies: Cpu::has_pointer_authentication, ..gap(0xffff_ffff, 0xd503_20ff) },
    Gap { applies: Cpu::has_pointer_authentication, ..gap(0xffff_fd1f, 0xd503_211f) },
    gap(0xffff_0000, 0xdac1_0000),
    gap(0xffe0_fc00, 0x9ac0_3000),
    gap(0xfe00_0800, 0xd600_0800),
    gap(0xff20_0400, 0xf820_0400),
    // It is older than FEAT_CSSC (minima and maxima, ctz and cnt, abs), FEAT_HBC and FEAT_WFxT.
    gap(0x7ff0_0000, 0x11c0_0000),
    gap(0x7fe0_f000, 0x1ac0_6000),
    gap(0x7fff_f800, 0x5ac0_1800),
    gap(0x7fff_fc00, 0x5ac0_2000),
    gap(0xff00_0010, 0x5400_0010),
    gap(0xffff_ffc0, 0xd503_1000),
    // yield, wfe and wfi: they end its run.
    gap(0xffff_ffff, 0xd503_203f),
    gap(0xffff_ffdf, 0xd503_205f),
    // dsb and isb: it has no caches for them to act on.
    gap(0xffff_f0bf, 0xd503_309f),
    // msr of SSBS or DIT with an immediate: it has neither.
    gap(0xffff_f01f, 0xd503_401f),
];

/// The system instructions and registers that it has as the profile does, with Rt zero. The other registers tell
/// of its own model and time, and the other instructions maintain caches.
const SYSTEM: [u32; 8] = [
    0xd50b_7420, // dc zva
    0xd53b_4200, // mrs nzcv
    0xd51b_4200, // msr nzcv
    0xd53b_4400, // mrs fpcr. A write might set FZ16 on a CPU without it.
    0xd53b_4420, // mrs fpsr
    0xd51b_4420, // msr fpsr
    0xd53b_d040, // mrs tpidr_el0
    0xd51b_d040, // msr tpidr_el0
];

pub fn declines(cpu: &Cpu, instruction: &Instruction) -> bool {
    let word = instruction.word();
    let is_system = word >> 22 == 0x354 && word.bits(20, 19) != 0;
    // ldp and its kin: where both go to one register, it keeps the first.
    let loads_twice = word & 0x3a40_0000 == 0x2840_0000 && word.number(0) == word.number(10);
    is_system && !SYSTEM.contains(&(word & !31))
        || loads_twice
        || GAPS.iter().any(|gap| word & gap.mask == gap.bits && (gap.applies)(cpu))
}

pub fn effects(word: u32) -> Effects {
    let (rd, base) = (Effects::gpr(word), Effects::gpr(word >> 5));
    match word >> 25 & 0xf {
        0xa | 0xb if word >> 22 == 0x354 => {
            let written = if word & 1 << 21 == 0 { Effects::FLOAT | Effects::THREAD_POINTER } else { rd };
            let is_hint = word & 0xffff_f01f == 0xd503_201f;
            written.when(!is_hint)
        }
        0xa | 0xb => Effects::gpr(30),
        0x4 | 0xc => {
            // Pairs, and the compared registers of atomics.
            let others = Effects::gpr(word >> 10) | Effects::gpr(word >> 16) | Effects::gpr((word >> 16) + 1);
            rd | base | others
        }
        0x6 | 0xe => (0..4).fold(base | Effects::vector(word >> 10), |all, n| all | Effects::vector((word & 31) + n)),
        0x7 | 0xf => rd | Effects::vector(word) | Effects::FLOAT,
        _ => rd,
    }
}

/// Of the loads and stores, those with a plain offset: they name their base among their effects all the same.
pub fn keeps_sp(word: u32) -> bool {
    word & 0x3b00_0000 == 0x3900_0000 || word & 0x3b80_0000 == 0x2900_0000
}

pub fn exception(interrupt: u32, instruction: &Instruction, registers: &Registers) -> Exception {
    match interrupt {
        // Only atomics need alignment, and they have no offset.
        4 => Exception::Misaligned { address: registers.gpr[(instruction.word() >> 5 & 31) as usize] },
        _ => Exception::Undefined,
    }
}

impl Backend for Aarch64 {
    fn load(&mut self, unicorn: &Unicorn, registers: &Registers, held: Option<&Registers>) {
        if differs(registers, held, |registers| registers.flags & NZCV) {
            unicorn.write(Id::NZCV as c_int, registers.flags & NZCV);
        }
        if differs(registers, held, |registers| registers.thread_pointer[0]) {
            unicorn.write(Id::TPIDR_EL0 as c_int, registers.thread_pointer[0]);
        }
        if differs(registers, held, |registers| (registers.fp_control, registers.fp_status)) {
            unicorn.write(Id::FPCR as c_int, registers.fp_control);
            unicorn.write(Id::FPSR as c_int, registers.fp_status);
        }
    }

    fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if effects.contains(Effects::THREAD_POINTER) {
            registers.thread_pointer[0] = unicorn.read_word(Id::TPIDR_EL0 as c_int);
        }
        if effects.contains(Effects::FLOAT) {
            registers.fp_control = unicorn.read_word(Id::FPCR as c_int) as u32;
            registers.fp_status = unicorn.read_word(Id::FPSR as c_int) as u32;
        }
    }
}
