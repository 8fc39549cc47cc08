//! x86_64.

mod declined;
mod opcodes;

use std::ffi::c_int;

use trapbox_isa::Cpu;
use trapbox_machine::{Access, Arch, EngineError, Exception, FaultKind, MemoryFault, Registers, sign_extend};
use unicorn_engine::{self as uc, RegisterX86 as Id, X86CpuModel, uc_x86_msr};

use super::{Backend, Layout, consecutive, differs};
use crate::{
    instruction::{Effects, Instruction},
    sys::{Context, Unicorn},
};
pub use declined::declines;
pub use opcodes::{effects, writes_only_vectors};

pub const RCX: usize = 1;
const RSP: usize = 4;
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

struct X86_64 {
    clean: Context,
}

pub fn open(cpu: &Cpu, code_buffer: u32) -> Result<(Unicorn, Box<dyn Backend>), EngineError> {
    // Without BMI, `lzcnt` and `tzcnt` must run as `bsr` and `bsf`.
    let model = if cpu.has("bmi") { X86CpuModel::HASWELL } else { X86CpuModel::WESTMERE };
    let unicorn = Unicorn::open(uc::Arch::X86, uc::Mode::MODE_64, model as c_int, code_buffer)?;
    // OSFXSR and OSXMMEXCPT, without which SSE is undefined.
    unicorn.write(Id::CR4 as c_int, unicorn.read_word(Id::CR4 as c_int) | 0x600);
    enter_ring_3(&unicorn)?;
    let clean = Context::new(&unicorn, CONTEXT_SIZE)?;
    Ok((unicorn, Box::new(X86_64 { clean })))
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

pub fn enter_syscall(registers: &mut Registers) {
    (registers.gpr[RCX], registers.gpr[R11]) = (registers.pc, registers.flags);
}

/// Whether the instruction has branched `to` an address that isn't canonical. A CPU faults before it does so.
pub fn has_branched_wildly(instruction: &Instruction, to: u64) -> bool {
    instruction.branch.is_some() && sign_extend(to, 48) as u64 != to
}

/// Takes such a branch back, but for what a call has pushed, and returns its fault.
pub fn undo_branch(instruction: &Instruction, registers: &mut Registers) -> MemoryFault {
    let decoded = iced_x86::Decoder::new(64, instruction.bytes(), iced_x86::DecoderOptions::NONE).decode();
    registers.gpr[RSP] = registers.gpr[RSP].wrapping_sub_signed(decoded.stack_pointer_increment().into());
    let address = std::mem::replace(&mut registers.pc, instruction.address);
    MemoryFault { address, access: Access::Fetch, kind: FaultKind::Unmapped }
}

/// Whether the count of a `rep` instruction is used up. Unicorn takes one more turn to see that.
pub fn has_finished_repeating(instruction: &Instruction, rcx: u64) -> bool {
    let is_narrow = instruction.bytes().contains(&0x67);
    if is_narrow { rcx as u32 == 0 } else { rcx == 0 }
}

pub fn exception(interrupt: u32, instruction: &Instruction, registers: &Registers) -> Exception {
    match interrupt {
        0 => Exception::Divide,
        12 | 13 => trapbox_isa::misaligned_address(Arch::X86_64, instruction.mode, instruction.bytes(), registers)
            .map_or(Exception::GeneralProtection, |address| Exception::Misaligned { address }),
        _ => Exception::Undefined,
    }
}

impl Backend for X86_64 {
    fn load(&mut self, unicorn: &Unicorn, registers: &Registers, held: Option<&Registers>) {
        if differs(registers, held, |registers| registers.flags) {
            unicorn.write(Id::RFLAGS as c_int, registers.flags & USER_FLAGS | FIXED_FLAGS);
        }
        if differs(registers, held, |registers| registers.thread_pointer) {
            unicorn.write(Id::FS_BASE as c_int, registers.thread_pointer[0]);
            unicorn.write(Id::GS_BASE as c_int, registers.thread_pointer[1]);
        }
    }

    /// It runs no instruction that changes anything outside the [`Layout`].
    fn store(&mut self, _: &Unicorn, _: Effects, _: &mut Registers) {}

    /// Unicorn takes the next exception after one for a double fault, unless an earlier context is restored.
    fn recover(&mut self, unicorn: &Unicorn) {
        self.clean.restore(unicorn);
    }
}
