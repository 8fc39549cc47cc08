//! aarch64.

use std::ffi::c_int;

use trapbox_isa::Cpu;
use trapbox_machine::{EngineError, Exception, Registers};
use unicorn_engine::{self as uc, Arm64CpuModel, RegisterARM64 as Id, RegisterARM64CP};

use super::{Backend, Layout, Monitor, consecutive, differs, holds_denormal};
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

const CONTEXT_SIZE: usize = 12640;
const MONITOR_OFFSET: usize = 12072;

/// What Unicorn's Cortex-A72 has.
const BASELINE: [&str; 6] = ["fp", "simd", "crc", "aes", "sha2", "crypto"];

struct Aarch64 {
    monitor: Monitor,
    /// The `fjcvtzs` that is running has a denormal operand. Unicorn calls it exact if that is flushed to zero.
    converts_denormal: bool,
}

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
    let monitor = Monitor::new(&unicorn, CONTEXT_SIZE, MONITOR_OFFSET)?;
    Ok((unicorn, Box::new(Aarch64 { monitor, converts_denormal: false })))
}

fn is_exclusive(word: u32) -> bool {
    // `casp` shares the group: it is the pair of less than 32 bits.
    word & 0x3f80_0000 == 0x0800_0000 && word & 0x8020_0000 != 0x0020_0000
}

fn is_load_exclusive(word: u32) -> bool {
    is_exclusive(word) && word & 1 << 22 != 0
}

/// `stxp` or `stlxp` of 128 bits.
fn is_wide_store_exclusive(word: u32) -> bool {
    word & 0xffe0_0000 == 0xc820_0000
}

fn is_javascript_conversion(word: u32) -> bool {
    word & 0xffff_fc00 == 0x1e7e_0000
}

/// Store-exclusives and ordered accesses, whose alignment Unicorn doesn't check.
pub fn declines(instruction: &Instruction) -> bool {
    let word = instruction.word();
    let is_ordered =
        word & 0x3fa0_0000 == 0x0880_0000 || word & 0x3fff_fc00 == 0x38bf_c000 || word & 0x3f20_0c00 == 0x1900_0000;
    is_ordered || is_exclusive(word) && !is_load_exclusive(word)
}

pub fn effects(word: u32) -> Effects {
    let (rd, base) = (Effects::gpr(word), Effects::gpr(word >> 5));
    match word >> 25 & 0xf {
        0xa | 0xb if word >> 22 == 0x354 => {
            let written = if word & 1 << 21 == 0 { Effects::FLOAT | Effects::THREAD_POINTER } else { rd };
            let is_clrex = word & 0xffff_f0ff == 0xd503_305f;
            let is_hint = word & 0xffff_f01f == 0xd503_201f;
            if is_clrex { Effects::RESERVATION } else { written.when(!is_hint) }
        }
        0xa | 0xb => Effects::gpr(30),
        0x4 | 0xc => {
            // Pairs, and the status or compared registers of atomics.
            let others = Effects::gpr(word >> 10) | Effects::gpr(word >> 16) | Effects::gpr((word >> 16) + 1);
            let is_tapped = is_load_exclusive(word) || is_wide_store_exclusive(word);
            rd | base | others | Effects::RESERVATION.when(is_exclusive(word)) | Effects::TAP.when(is_tapped)
        }
        0x6 | 0xe => (0..4).fold(base | Effects::vector(word >> 10), |all, n| all | Effects::vector((word & 31) + n)),
        0x7 | 0xf => rd | Effects::vector(word) | Effects::FLOAT | Effects::TAP.when(is_javascript_conversion(word)),
        _ => rd,
    }
}

/// Of the loads and stores, those with a plain offset: they name their base among their effects all the same.
pub fn keeps_sp(word: u32) -> bool {
    word & 0x3b00_0000 == 0x3900_0000 || word & 0x3b80_0000 == 0x2900_0000
}

pub fn exception(interrupt: u32, instruction: &Instruction, registers: &Registers) -> Exception {
    match interrupt {
        // Only exclusives and atomics need alignment, and they have no offset.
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
        self.monitor.load(unicorn, registers, held);
    }

    fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if effects.contains(Effects::THREAD_POINTER) {
            registers.thread_pointer[0] = unicorn.read_word(Id::TPIDR_EL0 as c_int);
        }
        if effects.contains(Effects::FLOAT) {
            registers.fp_control = unicorn.read_word(Id::FPCR as c_int) as u32;
            registers.fp_status = unicorn.read_word(Id::FPSR as c_int) as u32;
        }
        self.monitor.store(unicorn, effects, registers);
    }

    fn before(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        let word = instruction.word();
        if is_wide_store_exclusive(word) {
            self.monitor.clear_unreserved_half(unicorn);
        }
        self.converts_denormal =
            is_javascript_conversion(word) && holds_denormal(unicorn, Id::D0 as c_int + (word >> 5 & 31) as c_int);
        Ok(())
    }

    fn after(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        if self.converts_denormal {
            unicorn.write(Id::NZCV as c_int, 0_u64);
        }
        let word = instruction.word();
        if is_load_exclusive(word) {
            self.monitor.size = 1 << ((word >> 30) + (word >> 21 & 1));
        }
        Ok(())
    }
}
