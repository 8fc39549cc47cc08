//! riscv64. Unicorn neither NaN-boxes single-precision results nor checks that operands are boxed. Its minimum and
//! maximum follow an old edition of the specification, and its fused multiply-add misses an invalid case.

use std::ffi::c_int;

use trapbox_machine::{EngineError, Exception, Registers};
use unicorn_engine::{self as uc, RegisterRISCV as Id, Riscv64CpuModel};

use super::{Backend, Layout, Monitor, consecutive, differs};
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

const CONTEXT_SIZE: usize = 1568;
const MONITOR_OFFSET: usize = 560;

const BOX: u64 = 0xffff_ffff << 32;
const CANONICAL_NAN: u64 = BOX | 0x7fc0_0000;
const INVALID: u64 = 0x10;

struct Riscv64 {
    monitor: Monitor,
    /// Operands that stand replaced by the canonical NaN while one instruction runs.
    replaced: Vec<(c_int, u64)>,
    /// The result of the `fmin` or `fmax` that is running, where one operand is a number and the other isn't.
    number: Option<u64>,
    /// The running instruction must raise the invalid flag.
    is_invalid: bool,
}

pub fn open(code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    let unicorn = Unicorn::open(uc::Arch::RISCV, uc::Mode::RISCV64, Riscv64CpuModel::SIFIVE_U54 as c_int, code_buffer)?;
    // Floating point on, while machine mode still allows that.
    unicorn.write(Id::MSTATUS as c_int, 0x6000_u64);
    unicorn.write(Id::PRIV as c_int, 0_u64);
    let monitor = Monitor::new(&unicorn, CONTEXT_SIZE, MONITOR_OFFSET)?;
    Ok((unicorn, Box::new(Riscv64 { monitor, replaced: Vec::new(), number: None, is_invalid: false })))
}

fn float_register(field: u32) -> c_int {
    Id::F0 as c_int + (field & 31) as c_int
}

/// How many of rs1, rs2 and rs3 an instruction reads as singles, and whether it writes one.
fn singles(word: u32) -> (usize, bool) {
    match (word & 0x7f, word >> 25) {
        (0x43 | 0x47 | 0x4b | 0x4f, format) if format & 3 == 0 => (3, true),
        // Arithmetic, sign injection, minimum and maximum.
        (0x53, 0x00 | 0x04 | 0x08 | 0x0c | 0x10 | 0x14) => (2, true),
        // fsqrt.s
        (0x53, 0x2c) => (1, true),
        // From a double, from an integer, and fmv.w.x.
        (0x53, 0x20 | 0x68 | 0x78) => (0, true),
        // Comparisons.
        (0x53, 0x50) => (2, false),
        // To a double, and to an integer.
        (0x53, 0x21 | 0x60) => (1, false),
        // fclass.s, but not fmv.x.w.
        (0x53, 0x70) if word >> 12 & 7 == 1 => (1, false),
        _ => (0, false),
    }
}

fn is_min_or_max(word: u32) -> bool {
    word & 0xfc00_007f == 0x2800_0053
}

/// The bits and the value of rs1 and rs2.
fn operands(unicorn: &Unicorn, word: u32) -> [(u64, f64); 2] {
    let is_double = word >> 25 & 1 != 0;
    let value = |bits: u64| if is_double { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() };
    [15, 20].map(|shift| unicorn.read_word(float_register(word >> shift))).map(|bits| (bits, value(bits)))
}

/// Of the two operands, the only one that is a number.
fn sole_number(unicorn: &Unicorn, word: u32) -> Option<u64> {
    match operands(unicorn, word).map(|(bits, value)| (bits, value.is_nan())) {
        [(number, false), (_, true)] | [(_, true), (number, false)] => Some(number),
        _ => None,
    }
}

fn is_fused(word: u32) -> bool {
    word & 0x73 == 0x43
}

/// Such a product is invalid even where a quiet NaN is added to it.
fn multiplies_zero_by_infinity(unicorn: &Unicorn, word: u32) -> bool {
    let [first, second] = operands(unicorn, word).map(|(_, value)| value.abs());
    [(first, second), (second, first)].contains(&(0.0, f64::INFINITY))
}

fn is_load_reserved(word: u32) -> bool {
    word & 0xf800_007f == 0x1000_002f
}

/// A failing `sc` skips its permission check.
pub fn declines(instruction: &Instruction) -> bool {
    instruction.word() & 0xf800_007f == 0x1800_002f
}

pub fn effects(instruction: &Instruction) -> Effects {
    let word = instruction.word();
    let (rd, fd) = (Effects::gpr(word >> 7), Effects::vector(word >> 7));
    if instruction.length == 2 {
        let short = |field: u32| 8 + (field & 7);
        return match (word & 3, word >> 13) {
            (0, 1) => Effects::vector(short(word >> 2)),
            (0, _) => Effects::gpr(short(word >> 2)),
            (1, 4) => Effects::gpr(short(word >> 7)),
            (2, 1) => fd,
            // c.jalr
            (2, 4) => rd | Effects::gpr(1),
            _ => rd,
        };
    }
    match word & 0x7f {
        0x23 | 0x27 | 0x63 => Effects::empty(),
        0x07 => fd,
        0x43 | 0x47 | 0x4b | 0x4f | 0x53 => {
            let needs_repair = singles(word) != (0, false) || is_min_or_max(word) || is_fused(word);
            rd | fd | Effects::FLOAT | Effects::TAP.when(needs_repair)
        }
        0x2f => rd | Effects::RESERVATION.when(word >> 28 == 1) | Effects::TAP.when(is_load_reserved(word)),
        0x73 => rd | Effects::FLOAT,
        _ => rd,
    }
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
        self.monitor.load(unicorn, registers, held);
    }

    fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if effects.contains(Effects::FLOAT) {
            registers.fp_control = unicorn.read_word(Id::FCSR as c_int) as u32;
        }
        self.monitor.store(unicorn, effects, registers);
    }

    fn before(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        let word = instruction.word();
        for shift in [15, 20, 27].into_iter().take(singles(word).0) {
            let register = float_register(word >> shift);
            let value = unicorn.read_word(register);
            if value & BOX != BOX {
                self.replaced.push((register, value));
                unicorn.write(register, CANONICAL_NAN);
            }
        }
        self.number = is_min_or_max(word).then(|| sole_number(unicorn, word)).flatten();
        self.is_invalid = is_fused(word) && multiplies_zero_by_infinity(unicorn, word);
        Ok(())
    }

    fn after(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        let word = instruction.word();
        let (destination, writes_single) = (float_register(word >> 7), singles(word).1);
        if is_load_reserved(word) {
            self.monitor.size = 1 << (word >> 12 & 3);
        }
        if let Some(number) = self.number {
            unicorn.write(destination, number);
        }
        if self.is_invalid {
            unicorn.write(Id::FCSR as c_int, unicorn.read_word(Id::FCSR as c_int) | INVALID);
        }
        if writes_single {
            unicorn.write(destination, unicorn.read_word(destination) | BOX);
        }
        let is_widening = word >> 25 == 0x21 && word & 0x7f == 0x53;
        if writes_single || is_widening {
            self.replaced.retain(|&(register, _)| register != destination);
        }
        self.abandon(unicorn);
        Ok(())
    }

    fn abandon(&mut self, unicorn: &Unicorn) {
        self.replaced.drain(..).for_each(|(register, value)| unicorn.write(register, value));
    }
}
