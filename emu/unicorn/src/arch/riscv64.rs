//! riscv64, on Unicorn's SiFive U54.

use std::{ffi::c_int, sync::LazyLock};

use trapbox_isa::{
    Cpu,
    riscv64::{self, Format, Mnemonic::*, csr},
};
use trapbox_machine::{Arch, EngineError, Exception, Mode, Registers};
use unicorn_engine::{self as uc, RegisterRISCV as Id, Riscv64CpuModel};

use super::{Backend, Layout, consecutive, differs};
use crate::{
    instruction::{Effects, Instruction},
    sys::Unicorn,
};

pub static LAYOUT: Layout = Layout {
    gprs: &consecutive::<32>(Id::X0 as c_int),
    pc: Id::PC as c_int,
    flags: None,
    flags_mask: 0,
    first_vector: Id::F0 as c_int,
    vectors: 32,
};

struct Riscv64;

pub fn open(code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    let unicorn = Unicorn::open(uc::Arch::RISCV, uc::Mode::RISCV64, Riscv64CpuModel::SIFIVE_U54 as c_int, code_buffer)?;
    // Floating point on, while machine mode still allows that.
    unicorn.write(Id::MSTATUS as c_int, 0x6000_u64);
    unicorn.write(Id::PRIV as c_int, 0_u64);
    Ok((unicorn, Box::new(Riscv64)))
}

pub fn declines(instruction: &Instruction) -> bool {
    static U54: LazyLock<Cpu> = LazyLock::new(|| Cpu::parse(Arch::Riscv64, "sifive-u54").expect("it is a model"));
    // It has no extension beyond rv64gc.
    if U54.legality(Mode::Standard, instruction.bytes()).is_err() {
        return true;
    }
    let Some(decoded) = riscv64::Instruction::decode(instruction.bytes()) else { return true };
    match decoded.mnemonic {
        // These need the platform.
        FenceI => true,
        Csrrs | Csrrc | Csrrsi | Csrrci => decoded.csr() == csr::TIME,
        // A reservation has no register and no size there, and a failing `sc` skips its permission check.
        Lr | Sc => true,
        // They follow an old edition of the specification, in which a signaling NaN wins over a number.
        Fmin | Fmax => true,
        // Zero times infinity isn't invalid there if a quiet NaN is added.
        Fmadd | Fmsub | Fnmsub | Fnmadd => true,
        // It neither NaN-boxes single-precision results nor checks that operands are boxed.
        FcvtSD | FcvtDS | FmvWX => true,
        Fadd | Fsub | Fmul | Fdiv | Fsqrt | Fsgnj | Fsgnjn | Fsgnjx | Feq | Flt | Fle | Fclass | FcvtWFmt
        | FcvtWuFmt | FcvtLFmt | FcvtLuFmt | FcvtFmtW | FcvtFmtWu | FcvtFmtL | FcvtFmtLu => {
            decoded.format() == Format::S
        }
        _ => false,
    }
}

pub fn effects(instruction: &Instruction) -> Effects {
    let Some(decoded) = riscv64::Instruction::decode(instruction.bytes()) else { return Effects::empty() };
    let integer = decoded.integer_destination().map_or(Effects::empty(), |rd| Effects::gpr(rd.into()));
    let float = decoded.float_destination().map_or(Effects::empty(), |rd| Effects::vector(rd.into()));
    // OP-FP and SYSTEM
    let may_change_fcsr = matches!(instruction.word() & 0x7f, 0x53 | 0x73);
    integer | float | Effects::FLOAT.when(may_change_fcsr)
}

pub fn exception(interrupt: u32, instruction: &Instruction, registers: &Registers) -> Exception {
    match interrupt {
        // Only atomics need alignment, and their address is rs1.
        4 | 6 => Exception::Misaligned { address: registers.gpr[(instruction.word() >> 15 & 31) as usize] },
        _ => Exception::Undefined,
    }
}

impl Backend for Riscv64 {
    fn load(&mut self, unicorn: &Unicorn, registers: &Registers, held: Option<&Registers>) {
        if differs(registers, held, |registers| registers.fp_control) {
            unicorn.write(Id::FCSR as c_int, registers.fp_control);
        }
    }

    fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if effects.contains(Effects::FLOAT) {
            registers.fp_control = unicorn.read_word(Id::FCSR as c_int) as u32;
        }
    }
}
