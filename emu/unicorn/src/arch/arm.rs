//! arm, with Thumb's IT blocks.

use std::ffi::c_int;

use trapbox_isa::condition::{self, IT_STATE, with_it_state};
use trapbox_machine::{EngineError, Exception, Mode, Registers};
use unicorn_engine::{self as uc, ArmCpuModel, RegisterARM as Id, RegisterARMCP};

use super::{Backend, Layout, Monitor, consecutive, differs, holds_denormal};
use crate::{
    instruction::{Effects, Instruction},
    sys::Unicorn,
};

const USER: u64 = 0x10;
const THUMB: u64 = 1 << 5;
/// N, Z, C, V, Q, GE, the byte order, and the execution state.
const USER_FLAGS: u64 = 0xf80f_0200 | IT_STATE | THUMB;

pub static LAYOUT: Layout = Layout {
    gprs: &{
        let mut ids = consecutive::<15>(Id::R0 as c_int);
        (ids[13], ids[14]) = (Id::SP as c_int, Id::LR as c_int);
        ids
    },
    pc: Id::PC as c_int,
    flags: Some(Id::CPSR as c_int),
    flags_mask: USER_FLAGS,
    first_vector: Id::Q0 as c_int,
    vectors: 16,
};

const CONTEXT_SIZE: usize = 4340;
const MONITOR_OFFSET: usize = 3816;

/// In FPSCR.
const ROUNDING_MODE: u64 = 3 << 22;
const ZERO_FLAG: u64 = 1 << 30;

struct Arm {
    monitor: Monitor,
    /// The guest's rounding mode, while an instruction runs that always rounds to nearest.
    suspended_rounding: u64,
    /// The `vjcvt` that is running has a denormal operand. Unicorn calls it exact if that is flushed to zero.
    converts_denormal: bool,
}

fn tpidrurw(val: u64) -> RegisterARMCP {
    RegisterARMCP { cp: 15, is64: 0, sec: 0, crn: 13, crm: 0, opc1: 0, opc2: 2, val }
}

pub fn open(code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    let unicorn = Unicorn::open(uc::Arch::ARM, uc::Mode::ARM, ArmCpuModel::MAX as c_int, code_buffer)?;
    unicorn.write(Id::FPEXC as c_int, 1_u32 << 30);
    // Before sp and lr are written, which are banked.
    unicorn.write(Id::CPSR as c_int, USER);
    let monitor = Monitor::new(&unicorn, CONTEXT_SIZE, MONITOR_OFFSET)?;
    Ok((unicorn, Box::new(Arm { monitor, suspended_rounding: 0, converts_denormal: false })))
}

pub fn execution_state(flags: u64) -> (Mode, u8) {
    if flags & THUMB == 0 { (Mode::Standard, 0) } else { (Mode::Thumb, condition::it_state(flags)) }
}

/// ITSTATE once this instruction has retired.
pub fn next_it_state(instruction: &Instruction) -> u8 {
    let word = instruction.word();
    let is_it = instruction.mode == Mode::Thumb && word >> 8 == 0xbf && word & 0xf != 0;
    if is_it { word as u8 } else { condition::advanced(instruction.it_state) }
}

/// Before a data fill Unicorn writes the instruction's ITSTATE to the CPU, where translated code expects zero. Left
/// there, it would make the next block conditional.
pub fn clear_leaked_it_state(unicorn: &Unicorn) {
    let flags = unicorn.read_word(Id::CPSR as c_int);
    if flags & IT_STATE != 0 {
        unicorn.write(Id::CPSR as c_int, flags & !IT_STATE);
    }
}

pub fn passes_condition(instruction: &Instruction, flags: u64) -> bool {
    match instruction.mode {
        Mode::Thumb => condition::holds_in_it_block(instruction.it_state, flags),
        _ => condition::holds(instruction.word() >> 28, flags),
    }
}

/// The instruction as the manual writes it: in Thumb, the first halfword on top.
fn encoding(instruction: &Instruction) -> u32 {
    if instruction.mode == Mode::Thumb { instruction.word().rotate_left(16) } else { instruction.word() }
}

/// For a load-exclusive or a store-exclusive, its size and offset.
fn exclusive_access(mode: Mode, word: u32) -> Option<(u64, u32)> {
    match mode {
        Mode::Thumb if word & 0xffe0_0000 == 0xe840_0000 => Some((4, (word & 0xff) * 4)),
        Mode::Thumb if word & 0xffe0_0040 == 0xe8c0_0040 => Some((1 << (word >> 4 & 3), 0)),
        Mode::Standard if word & 0x0f80_02f0 == 0x0180_0290 && word >> 28 != 0xf => {
            Some(([4, 8, 1, 2][(word >> 21 & 3) as usize], 0))
        }
        _ => None,
    }
}

const LOADS: u32 = 1 << 20;

/// `vcvt` from 32-bit fixed point to a single, which Unicorn rounds in the guest's mode.
fn rounds_to_nearest(word: u32) -> bool {
    word & 0x0fbe_0fd0 == 0x0eba_0ac0 && word >> 28 != 15
}

fn is_javascript_conversion(word: u32) -> bool {
    word & 0x0fbf_0fd0 == 0x0eb9_0bc0 && word >> 28 != 15
}

pub fn declines(_: &Instruction) -> bool {
    false
}

pub fn effects(instruction: &Instruction) -> Effects {
    if instruction.length == 2 {
        return Effects::GPRS;
    }
    let (mode, word) = (instruction.mode, encoding(instruction));
    let (is_coprocessor, is_neon, is_clrex) = match mode {
        Mode::Thumb => (word & 0xec00_0000 == 0xec00_0000, word & 0xff10_0000 == 0xf900_0000, word == 0xf3bf_8f2f),
        _ => (word >> 26 & 3 == 3, matches!(word >> 24, 0xf2..=0xf4), word == 0xf57f_f01f),
    };
    let is_exclusive = exclusive_access(mode, word).is_some();
    Effects::GPRS
        | (Effects::VECTORS | Effects::FLOAT).when(is_neon || is_coprocessor && word & 0x0f00_0f10 != 0x0e00_0f10)
        | Effects::THREAD_POINTER.when(is_coprocessor && word & 0x0f10_0f10 == 0x0e00_0f10)
        | Effects::RESERVATION.when(is_exclusive || is_clrex)
        | Effects::TAP.when(is_exclusive && word & LOADS != 0)
        | Effects::TAP.when(is_coprocessor && (rounds_to_nearest(word) || is_javascript_conversion(word)))
}

/// The integer registers whose low two bits an instruction may change. A base that moves by whole words keeps them.
pub fn unsettled(instruction: &Instruction) -> Effects {
    let word = if instruction.length == 2 { instruction.word() } else { encoding(instruction) };
    let field = |low: u32| 1 << (word >> low & 15);
    let short_field = |low: u32| 1 << (word >> low & 7);
    let if_loading = |registers: u32| if word & LOADS != 0 { registers } else { 0 };
    let registers = match instruction.mode {
        Mode::Thumb if instruction.length == 2 => match word >> 8 {
            // Stores, `cmp` with a constant, `add sp` and `sub sp`, `push`, `it` and `stm`
            0x50..=0x55 | 0x60..=0x67 | 0x70..=0x77 | 0x80..=0x87 | 0x90..=0x97 => 0,
            0x28..=0x2f | 0xb0 | 0xb4 | 0xb5 | 0xbf | 0xc0..=0xc7 => 0,
            // `pop` and `ldm`
            0xbc | 0xbd | 0xc8..=0xcf => word & 0xff,
            // `add` and `mov` of any register
            0x44..=0x47 => 1 << (word >> 4 & 8 | word & 7),
            // With a constant of eight bits
            0x20..=0x3f | 0x48..=0x4f | 0x98..=0xaf => short_field(8),
            _ => short_field(0),
        },
        Mode::Thumb => match word >> 24 {
            // `ldm` and `stm`, then `strd`, then `ldrd` and the exclusives
            0xe8 | 0xe9 if word & 1 << 22 == 0 => if_loading(word & 0xffff),
            0xe9 if word & LOADS == 0 => 0,
            0xe8 | 0xe9 => field(12) | field(8) | field(0),
            // Data processing
            0xea | 0xeb | 0xf0..=0xf7 | 0xfa => field(8),
            // `vldr`, `vstr`, `vpush` and `vpop`, then VFP's arithmetic
            0xed => 0,
            0xee if word & 0x10 == 0 => 0,
            // A load or store with an offset of twelve bits
            0xf8 if word & 1 << 23 != 0 => if_loading(field(12)),
            _ => field(16) | field(12) | field(8),
        },
        // `ldm` and `stm`
        _ if word >> 25 & 7 == 0b100 => if_loading(word & 0xffff),
        // `ldrd` and `ldrexd` also write the next register.
        _ => field(16) | field(12) | field(12) << 1,
    };
    Effects::from_bits_retain(registers.into())
}

pub fn exception(interrupt: u32, instruction: &Instruction, registers: &Registers) -> Exception {
    let word = encoding(instruction);
    if interrupt != 4 {
        return Exception::Undefined;
    }
    let offset = exclusive_access(instruction.mode, word).map_or(0, |(_, offset)| offset);
    Exception::Misaligned { address: (registers.gpr[(word >> 16 & 15) as usize] as u32).wrapping_add(offset).into() }
}

impl Backend for Arm {
    fn load(&mut self, unicorn: &Unicorn, registers: &Registers, held: Option<&Registers>) {
        if differs(registers, held, |registers| registers.flags) {
            let flags = registers.flags & USER_FLAGS | USER;
            unicorn.write(Id::CPSR as c_int, with_it_state(flags, execution_state(flags).1));
        }
        if differs(registers, held, |registers| registers.thread_pointer) {
            unicorn.write(Id::C13_C0_3 as c_int, registers.thread_pointer[0]);
            unicorn.exchange(&mut tpidrurw(registers.thread_pointer[1]), true);
        }
        if differs(registers, held, |registers| registers.fp_control) {
            unicorn.write(Id::FPSCR as c_int, registers.fp_control);
        }
        self.monitor.load(unicorn, registers, held);
    }

    fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if effects.contains(Effects::THREAD_POINTER) {
            let mut tpidrurw = tpidrurw(0);
            unicorn.exchange(&mut tpidrurw, false);
            registers.thread_pointer[1] = tpidrurw.val;
        }
        if effects.contains(Effects::FLOAT) {
            registers.fp_control = unicorn.read_word(Id::FPSCR as c_int) as u32;
        }
        self.monitor.store(unicorn, effects, registers);
    }

    fn before(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        let (word, is_float) = (encoding(instruction), instruction.effects.contains(Effects::FLOAT));
        self.converts_denormal = is_float
            && is_javascript_conversion(word)
            && holds_denormal(unicorn, Id::D0 as c_int + (word >> 1 & 16 | word & 15) as c_int)
            && passes_condition(instruction, unicorn.read_word(Id::CPSR as c_int));
        if is_float && rounds_to_nearest(word) {
            let fpscr = unicorn.read_word(Id::FPSCR as c_int);
            self.suspended_rounding = fpscr & ROUNDING_MODE;
            unicorn.write(Id::FPSCR as c_int, fpscr & !ROUNDING_MODE);
        }
        Ok(())
    }

    fn abandon(&mut self, unicorn: &Unicorn) {
        if let mode @ 1.. = std::mem::take(&mut self.suspended_rounding) {
            unicorn.write(Id::FPSCR as c_int, unicorn.read_word(Id::FPSCR as c_int) | mode);
        }
    }

    fn after(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        self.abandon(unicorn);
        if self.converts_denormal {
            unicorn.write(Id::FPSCR as c_int, unicorn.read_word(Id::FPSCR as c_int) & !ZERO_FLAG);
        }
        let word = encoding(instruction);
        if let Some((size, _)) = exclusive_access(instruction.mode, word)
            && word & LOADS != 0
            && passes_condition(instruction, unicorn.read_word(Id::CPSR as c_int))
        {
            self.monitor.size = size;
        }
        Ok(())
    }
}
