//! arm, with Thumb's IT blocks.

use std::ffi::c_int;

use trapbox_isa::{
    arm_coprocessor_word,
    condition::{self, IT_STATE, with_it_state},
};
use trapbox_machine::{Arch, Bits, EngineError, Mode, Registers};
use unicorn_engine::{self as uc, ArmCpuModel, RegisterARM as Id, RegisterARMCP};

use super::{Backend, Layout, consecutive, differs};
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

struct Arm;

fn tpidrurw(val: u64) -> RegisterARMCP {
    RegisterARMCP { cp: 15, is64: 0, sec: 0, crn: 13, crm: 0, opc1: 0, opc2: 2, val }
}

pub fn open(code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    let unicorn = Unicorn::open(uc::Arch::ARM, uc::Mode::ARM, ArmCpuModel::MAX as c_int, code_buffer)?;
    unicorn.write(Id::FPEXC as c_int, 1_u32 << 30);
    // Before sp and lr are written, which are banked.
    unicorn.write(Id::CPSR as c_int, USER);
    Ok((unicorn, Box::new(Arm)))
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

const LOADS: u32 = 1 << 20;

/// Encodings by their mask and their bits.
type Patterns = &'static [(u32, u32)];

// Unicorn's exclusive monitor has no register and keeps no size. `yield`, `wfe` and `wfi` make it stop. It has no `swp`,
// and would change the byte order for `setend`. Its `smlad` sets Q where only the sum of the two products overflows.
const DECLINED_A32: Patterns = &[
    (0x0f80_00f0, 0x0180_0090), // ldrex, strex, lda, stl and their kin
    (0xffff_ffff, 0xf57f_f01f), // clrex
    (0x0fff_f0ff, 0x0320_f001), // yield
    (0x0fff_f0fe, 0x0320_f002), // wfe, wfi
    (0x0fb0_0ff0, 0x0100_0090), // swp, swpb
    (0xffff_fdff, 0xf101_0000), // setend
    (0x0ff0_00d0, 0x0700_0010), // smlad, smuad
];
const DECLINED_THUMB_16: Patterns = &[
    (0xffff, 0xbf10), // yield
    (0xffef, 0xbf20), // wfe, wfi
    (0xfff7, 0xb650), // setend
];
const DECLINED_THUMB_32: Patterns = &[
    (0xffe0_0000, 0xe840_0000), // ldrex, strex
    (0xffe0_0040, 0xe8c0_0040), // their other sizes, ldaex, stlex
    (0xffe0_0080, 0xe8c0_0080), // lda, stl
    (0xffff_ffff, 0xf3bf_8f2f), // clrex
    (0xffff_ffff, 0xf3af_8001), // yield
    (0xffff_fffe, 0xf3af_8002), // wfe, wfi
    (0xfff0_00e0, 0xfb20_0000), // smlad, smuad
];
/// In A32's form.
const DECLINED_COPROCESSOR: Patterns = &[
    // The barriers of ARMv6, which Linux keeps working, and the counter, which has to follow trapbox's time.
    (0x0fff_0f10, 0x0e07_0f10),
    (0x0fff_0fff, 0x0e1e_0f10),
    (0x0ff0_0fff, 0x0c50_0f1e),
    // `vcvt` to and from fixed point. Unicorn rounds in the guest's mode, and takes a negative number of bits.
    (0x0fba_0e50, 0x0eba_0a40),
    // `vjcvt`. Unicorn calls it exact where a denormal operand is flushed to zero.
    (0x0fbf_0fd0, 0x0eb9_0bc0),
    // `vcmla.f32` of a D register by a scalar. Unicorn takes it for 128 bits wide, and overwrites the next register.
    (0xff80_0f50, 0xfe80_0800),
    // `vmsr`, so that [`has_short_vectors`] can't become true within a run.
    (0x0fff_0fff, 0x0ee1_0a10),
];

pub fn declines(instruction: &Instruction) -> bool {
    let (patterns, word) = match (instruction.mode, instruction.length) {
        _ if let Some(word) = arm_coprocessor_word(instruction.mode, instruction.bytes()) => {
            (DECLINED_COPROCESSOR, word)
        }
        (Mode::Thumb, 2) => (DECLINED_THUMB_16, instruction.word()),
        (Mode::Thumb, _) => (DECLINED_THUMB_32, encoding(instruction)),
        (Mode::Standard, _) => (DECLINED_A32, instruction.word()),
    };
    patterns.iter().any(|&(mask, bits)| word & mask == bits) || transposes_with_itself(word)
}

/// The result of such a `vtrn.32` is unknown, and Unicorn has another than the interpreter.
fn transposes_with_itself(word: u32) -> bool {
    word & 0xffbf_0f90 == 0xf3ba_0080 && (word.bit(22), word.bits(15, 12)) == (word.bit(5), word.bits(3, 0))
}

/// Whether FPSCR's Len or Stride is set. Unicorn gets several kinds of short vector wrong: those with a stride, doubles
/// with one operand, and `vmaxnm`, which has none.
pub fn has_short_vectors(arch: Arch, registers: &Registers) -> bool {
    const LENGTH_AND_STRIDE: u32 = 0x37 << 16;
    arch == Arch::Arm && registers.fp_control & LENGTH_AND_STRIDE != 0
}

/// A branch from the middle of an IT block is unpredictable, and Unicorn may carry the rest of the block to its target.
/// A 32-bit instruction that has no business writing pc may be such a branch too.
pub fn may_leave_it_block_early(instruction: &Instruction) -> bool {
    let names_pc = || instruction.length == 4 && [8, 12, 16].iter().any(|low| encoding(instruction) >> low & 15 == 15);
    condition::advanced(instruction.it_state) != 0 && (instruction.branch.is_some() || names_pc())
}

pub fn effects(instruction: &Instruction) -> Effects {
    let Some(word) = arm_coprocessor_word(instruction.mode, instruction.bytes()) else { return Effects::GPRS };
    let is_system_register = word & 0x0f00_0f10 == 0x0e00_0f10;
    Effects::GPRS
        | (Effects::VECTORS | Effects::FLOAT).when(!is_system_register)
        | Effects::THREAD_POINTER.when(is_system_register && word & LOADS == 0)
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
    }
}
