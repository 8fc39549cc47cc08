//! x86_64. Unicorn's softfloat collects exception flags, but never shows them in MXCSR or the x87 status word.

use std::ffi::c_int;

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use trapbox_isa::Cpu;
use trapbox_machine::{Arch, EngineError, Exception, Registers, X87};
use unicorn_engine::{self as uc, RegisterX86 as Id, X86CpuModel, uc_x86_msr};

use super::{Backend, Layout, consecutive, differs};
use crate::{
    instruction::{Effects, Instruction},
    sys::{Context, Unicorn},
};

pub const RCX: usize = 1;
const R11: usize = 11;
/// The arithmetic flags, TF, DF, NT, AC and ID.
const USER_FLAGS: u64 = 0x24_4dd5;
const FIXED_FLAGS: u64 = 0x202;
pub const TRAP_FLAG: u64 = 1 << 8;

pub static LAYOUT: Layout = Layout {
    gprs: &{
        let mut ids = consecutive::<16>(Id::R8 as c_int - 8);
        (ids[0], ids[1], ids[2], ids[3]) = (Id::RAX as c_int, Id::RCX as c_int, Id::RDX as c_int, Id::RBX as c_int);
        (ids[4], ids[5], ids[6], ids[7]) = (Id::RSP as c_int, Id::RBP as c_int, Id::RSI as c_int, Id::RDI as c_int);
        ids
    },
    pc: Id::RIP as c_int,
    flags: Some(Id::RFLAGS as c_int),
    flags_mask: USER_FLAGS,
    first_vector: Id::XMM0 as c_int,
    vectors: 16,
};

const CONTEXT_SIZE: usize = 5608;
/// Where a context has softfloat's state for each unit, and where that has its flags and its flush-to-zero switch.
const X87_SOFTFLOAT: usize = 816;
const SSE_SOFTFLOAT: usize = 848;
const SOFTFLOAT_FLAGS: usize = 2;
const SOFTFLOAT_FLUSH: usize = 4;

/// The six exceptions, as flags of both units and as masks of the x87.
const EXCEPTIONS: u32 = 0x3f;
const MXCSR_MASKS_SHIFT: u32 = 7;
const MXCSR_FLUSH: u32 = 1 << 15;
/// The x87's error summary and busy bits.
const X87_PENDING: u32 = 0x8080;

struct X86_64 {
    clean: Context,
    scratch: Context,
    /// The control bits as softfloat has them now.
    mxcsr: u32,
    x87_control: u32,
}

pub fn open(cpu: &Cpu, code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    // Without BMI, `lzcnt` and `tzcnt` must run as `bsr` and `bsf`.
    let model = if cpu.has("bmi") { X86CpuModel::HASWELL } else { X86CpuModel::WESTMERE };
    let unicorn = Unicorn::open(uc::Arch::X86, uc::Mode::MODE_64, model as c_int, code_buffer)?;
    // OSFXSR and OSXMMEXCPT, without which SSE is undefined.
    unicorn.write(Id::CR4 as c_int, unicorn.read_word(Id::CR4 as c_int) | 0x600);
    enter_ring_3(&unicorn)?;
    let (clean, scratch) = (Context::new(&unicorn, CONTEXT_SIZE)?, Context::new(&unicorn, CONTEXT_SIZE)?);
    Ok((unicorn, Box::new(X86_64 { clean, scratch, mxcsr: 0, x87_control: 0 })))
}

/// Writing CS changes only the selector, so this takes a `sysretq`.
fn enter_ring_3(unicorn: &Unicorn) -> Result<(), EngineError> {
    const SYSRETQ: [u8; 3] = [0x48, 0x0f, 0x07];
    const STUB: u64 = 0x1000;
    let mut efer = uc_x86_msr { rid: 0xc000_0080, value: 0 };
    unicorn.exchange(&mut efer, false);
    efer.value |= 1;
    unicorn.exchange(&mut efer, true);
    unicorn.exchange(&mut uc_x86_msr { rid: 0xc000_0081, value: 0x23 << 48 }, true);
    unicorn.write(Id::RCX as c_int, STUB + SYSRETQ.len() as u64);
    unicorn.write(Id::R11 as c_int, FIXED_FLAGS);
    unicorn.run_stub(STUB, &SYSRETQ)
}

/// What `syscall` does to registers, once pc is after it.
pub fn enter_syscall(registers: &mut Registers) {
    (registers.gpr[RCX], registers.gpr[R11]) = (registers.pc, registers.flags);
}

pub fn is_canonical(address: u64) -> bool {
    matches!(address >> 47, 0 | 0x1_ffff)
}

/// Whether the count of a `rep` instruction is used up. Unicorn takes one more turn to see that.
pub fn has_finished_repeating(instruction: &Instruction, rcx: u64) -> bool {
    let is_narrow = instruction.bytes().contains(&0x67);
    if is_narrow { rcx as u32 == 0 } else { rcx == 0 }
}

fn decode(bytes: &[u8]) -> iced_x86::Instruction {
    Decoder::new(64, bytes, DecoderOptions::NONE).decode()
}

/// The bytes from the opcode on.
fn opcode(bytes: &[u8]) -> &[u8] {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    &bytes[bytes.iter().take_while(is_prefix).count()..]
}

/// Whether an x87 instruction reads or writes the control word or the exception flags.
fn is_x87_control(first: u8, modrm: u8) -> bool {
    match (first, modrm) {
        (0xd9 | 0xdd, 0..0xc0) => modrm >> 3 & 7 >= 4,
        (0xdb, 0xe2 | 0xe3) | (0xdf, 0xe0) => true,
        _ => false,
    }
}

/// Whether an instruction reports a pending x87 exception.
fn waits(opcode: &[u8]) -> bool {
    match *opcode {
        [0x9b, ..] => true,
        // fldenv and fldcw
        [0xd9, modrm @ 0..0xc0, ..] => modrm >> 3 & 7 < 6,
        [first @ 0xd8..=0xdf, modrm, ..] => !is_x87_control(first, modrm),
        _ => false,
    }
}

pub fn effects(bytes: &[u8]) -> Effects {
    let special = match *opcode(bytes) {
        // fldenv and frstor, which would leave half a state on a fault.
        [0xd9 | 0xdd, modrm @ 0..0xc0, ..] if modrm >> 3 & 7 == 4 => {
            Effects::X87 | Effects::FLOAT | Effects::TAP | Effects::STEP
        }
        [first @ 0xd8..=0xdf, modrm, ..] => {
            Effects::X87 | Effects::FLOAT | Effects::TAP.when(is_x87_control(first, modrm))
        }
        [0x9b, ..] => Effects::FLOAT,
        // popf can set the trap flag.
        [0x9d, ..] => Effects::STEP,
        // When the count ends, loope and loopne lose the flags that their block has set.
        [0xe0 | 0xe1, ..] => Effects::STEP,
        [0xa4..=0xa7 | 0xaa..=0xaf, ..] => Effects::REPEATS.when(bytes.iter().any(|byte| byte & 0xfe == 0xf2)),
        // rcl, rcr and setcc with a memory operand, which lose the flags on a fault.
        [0xc0 | 0xc1 | 0xd0..=0xd3, modrm @ 0..0xc0, ..] => Effects::FLAGS.when(modrm >> 4 & 3 == 1),
        [0x0f, 0x90..=0x9f, 0..0xc0, ..] => Effects::FLAGS,
        // Bit tests, whose undefined flags would depend on where the block begins.
        [0x0f, 0xa3 | 0xab | 0xb3 | 0xba | 0xbb, ..] => Effects::FLAGS,
        [0x0f, 0xae, ..] => state_effects(decode(bytes).mnemonic()),
        [0x0f, second @ (0x10..=0x17 | 0x28..=0x2f | 0x38 | 0x3a | 0x50..=0x7f | 0xc2..=0xc6 | 0xd0..=0xff), ..] => {
            let decoded = decode(bytes);
            let is_mmx = |n| decoded.op_kind(n) == OpKind::Register && is_mmx_register(decoded.op_register(n));
            let uses_x87 = second == 0x77 || second == 0x2a || (0..decoded.op_count()).any(is_mmx);
            let computes = matches!(second, 0x2a | 0x2c..=0x2f | 0x3a | 0x51..=0x53 | 0x58..=0x5f | 0x7c | 0x7d)
                || matches!(second, 0xc2 | 0xd0 | 0xe6);
            Effects::VECTORS | Effects::X87.when(uses_x87) | Effects::FLOAT.when(computes)
        }
        _ => Effects::empty(),
    };
    Effects::GPRS | special
}

fn is_mmx_register(register: iced_x86::Register) -> bool {
    (iced_x86::Register::MM0..=iced_x86::Register::MM7).contains(&register)
}

fn state_effects(mnemonic: Mnemonic) -> Effects {
    match mnemonic {
        Mnemonic::Lfence | Mnemonic::Mfence | Mnemonic::Sfence | Mnemonic::Clflush => Effects::empty(),
        Mnemonic::Ldmxcsr | Mnemonic::Stmxcsr => Effects::FLOAT | Effects::TAP,
        _ => Effects::VECTORS | Effects::X87 | Effects::FLOAT | Effects::TAP | Effects::STEP,
    }
}

pub fn exception(interrupt: u32, instruction: &Instruction, registers: &Registers) -> Exception {
    match interrupt {
        0 => Exception::Divide,
        12 | 13 => trapbox_isa::misaligned_address(Arch::X86_64, instruction.mode, instruction.bytes(), registers)
            .map_or(Exception::GeneralProtection, |address| Exception::Misaligned { address }),
        16 | 19 => Exception::FloatingPoint,
        _ => Exception::Undefined,
    }
}

/// Softfloat's flags in the order of x86.
fn exception_flags(softfloat: u8) -> u32 {
    const FLUSHED: u8 = 0x80;
    const UNDERFLOW_AND_INEXACT: u32 = 0x30;
    u32::from(softfloat & 0x3d) | if softfloat & FLUSHED != 0 { UNDERFLOW_AND_INEXACT } else { 0 }
}

impl X86_64 {
    /// Takes the flags that each unit's softfloat has collected: those of SSE, then of the x87.
    fn take_softfloat_flags(&mut self, unicorn: &Unicorn) -> [u32; 2] {
        self.scratch.save(unicorn);
        let take = |unit| std::mem::take(&mut self.scratch.field::<1>(unit + SOFTFLOAT_FLAGS)[0]);
        let flags = [SSE_SOFTFLOAT, X87_SOFTFLOAT].map(take);
        if flags != [0, 0] {
            self.scratch.restore(unicorn);
        }
        flags.map(exception_flags)
    }

    /// Moves softfloat's flags to where the guest sees them. Returns those that are new to SSE.
    fn publish_flags(&mut self, unicorn: &Unicorn) -> u32 {
        let [sse, x87] = self.take_softfloat_flags(unicorn);
        if sse != 0 {
            unicorn.write(Id::MXCSR as c_int, unicorn.read_word(Id::MXCSR as c_int) as u32 | sse);
            self.follow_controls(unicorn, true);
        }
        if x87 != 0 {
            let pending = if x87 & !self.x87_control != 0 { X87_PENDING } else { 0 };
            unicorn.write(Id::FPSW as c_int, unicorn.read_word(Id::FPSW as c_int) as u32 | x87 | pending);
        }
        sse
    }

    /// Notes the control words, and repairs what writing MXCSR does: its flush-to-zero goes to the wrong unit.
    fn follow_controls(&mut self, unicorn: &Unicorn, was_written: bool) {
        let previous = std::mem::replace(&mut self.mxcsr, unicorn.read_word(Id::MXCSR as c_int) as u32);
        self.x87_control = unicorn.read_word(Id::FPCW as c_int) as u32;
        if was_written && (previous | self.mxcsr) & MXCSR_FLUSH != 0 {
            self.scratch.save(unicorn);
            *self.scratch.field(SSE_SOFTFLOAT + SOFTFLOAT_FLUSH) = [u8::from(self.mxcsr & MXCSR_FLUSH != 0)];
            *self.scratch.field(X87_SOFTFLOAT + SOFTFLOAT_FLUSH) = [0];
            self.scratch.restore(unicorn);
        }
    }

    fn unmasked_sse(&self) -> u32 {
        !self.mxcsr >> MXCSR_MASKS_SHIFT & EXCEPTIONS
    }
}

fn load_x87(unicorn: &Unicorn, x87: &X87) {
    unicorn.write(Id::FPCW as c_int, x87.control);
    // This sets the top of the stack, which the next registers are counted from.
    unicorn.write(Id::FPSW as c_int, x87.status);
    (0..8).for_each(|n| unicorn.write(Id::ST0 as c_int + n, x87.stack[n as usize]));
    let empty = (0..8).filter(|n| x87.in_use >> n & 1 == 0).fold(0_u16, |tags, n| tags | 3 << (2 * n));
    unicorn.write(Id::FPTAG as c_int, empty);
}

fn read_x87(unicorn: &Unicorn) -> X87 {
    let tags = unicorn.read_word(Id::FPTAG as c_int);
    X87 {
        stack: std::array::from_fn(|n| unicorn.read(Id::ST0 as c_int + n as c_int)),
        control: unicorn.read_word(Id::FPCW as c_int) as u16,
        status: unicorn.read_word(Id::FPSW as c_int) as u16,
        in_use: (0..8).filter(|n| tags >> (2 * n) & 3 != 3).fold(0, |in_use, n| in_use | 1 << n),
    }
}

impl Backend for X86_64 {
    fn load(&mut self, unicorn: &Unicorn, registers: &Registers, held: Option<&Registers>) {
        if held.is_none() {
            self.take_softfloat_flags(unicorn);
        }
        if differs(registers, held, |registers| registers.flags) {
            unicorn.write(Id::RFLAGS as c_int, registers.flags & USER_FLAGS | FIXED_FLAGS);
        }
        if differs(registers, held, |registers| registers.thread_pointer) {
            unicorn.write(Id::FS_BASE as c_int, registers.thread_pointer[0]);
            unicorn.write(Id::GS_BASE as c_int, registers.thread_pointer[1]);
        }
        if held.is_none_or(|held| held.x87 != registers.x87 || held.fp_control != registers.fp_control) {
            load_x87(unicorn, &registers.x87);
            unicorn.write(Id::MXCSR as c_int, registers.fp_control);
            self.follow_controls(unicorn, true);
        }
    }

    fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if effects.contains(Effects::FLOAT) {
            self.publish_flags(unicorn);
            registers.fp_control = unicorn.read_word(Id::MXCSR as c_int) as u32;
        }
        if effects.contains(Effects::X87) {
            registers.x87 = read_x87(unicorn);
        }
    }

    fn before(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        if instruction.effects.contains(Effects::FLOAT | Effects::TAP) {
            self.publish_flags(unicorn);
        }
        if instruction.effects.contains(Effects::X87 | Effects::TAP) {
            // `Registers` has no place for the last instruction's pointers, so they must not show in a saved state.
            [Id::FIP, Id::FCS, Id::FDP, Id::FDS, Id::FOP].into_iter().for_each(|id| unicorn.write(id as c_int, 0_u64));
        }
        if self.x87_control & EXCEPTIONS != EXCEPTIONS
            && waits(opcode(instruction.bytes()))
            && unicorn.read_word(Id::FPSW as c_int) as u32 & !self.x87_control & EXCEPTIONS != 0
        {
            return Err(Exception::FloatingPoint);
        }
        Ok(())
    }

    fn after(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        if instruction.effects.contains(Effects::FLOAT | Effects::TAP) {
            self.follow_controls(unicorn, true);
        } else if instruction.effects.contains(Effects::FLOAT)
            && self.may_trap_floats()
            && self.publish_flags(unicorn) & self.unmasked_sse() != 0
        {
            return Err(Exception::FloatingPoint);
        }
        Ok(())
    }

    fn may_trap_floats(&self) -> bool {
        self.unmasked_sse() != 0 || self.x87_control & EXCEPTIONS != EXCEPTIONS
    }

    /// Unicorn takes the next exception after one for a double fault, unless an earlier context is restored.
    fn recover(&mut self, unicorn: &Unicorn) {
        self.clean.restore(unicorn);
    }
}
