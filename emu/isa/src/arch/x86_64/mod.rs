//! x86-64, decoded by iced.

mod common;
mod decode;
mod describe;
pub mod encoding;
mod extensions;
pub mod identity;
mod text;

use iced_x86::{CpuidFeature, Mnemonic, OpKind, Register};
use trapbox_machine::{Access, Exception, MemoryFault, Mode};

use super::Isa;
use crate::{Trap, TrapSignal, alignment::AlignmentRule};

pub(crate) static ISA: Isa = Isa {
    catalog: &extensions::CATALOG,
    flags_without: |cpu, extension| format!("{} -mno-{extension}", cpu.profile.compiler_flags),
    hwcap: identity::hwcap,
    platform: |_| Some("x86_64"),
    cpuinfo: identity::cpuinfo,
    decode: decode::decode,
    describe: describe::describe,
    has_valid_operands: |_, _| true,
    disassembler: |_| Box::new(text::Text::new()),
    signal,
    alignment: |_, bytes, pc| [alignment(bytes, pc), None],
    is_fixed_up: |_, _| false,
    // Its caches are coherent, so no fetch sees old bytes.
    replacement: |_, _, _, _| crate::Replacement::Unpredictable,
};

fn signal(_: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    let is_canonical = |address: u64| crate::bits::sign_extend(address, 48) as u64 == address;
    Some(match trap {
        Trap::Deliberate => match decode::instruction(bytes, 0)?.mnemonic() {
            Mnemonic::Int3 | Mnemonic::Int => TrapSignal::TRAP_KERNEL.after(),
            Mnemonic::Int1 => TrapSignal::TRAP_BRKPT.after(),
            _ => TrapSignal::ILL_ILLOPN,
        },
        Trap::Privileged if !is_undefined_in_user_mode(bytes) => TrapSignal::SEGV_KERNEL,
        Trap::Exception(Exception::Misaligned { .. }) => TrapSignal::SEGV_KERNEL,
        Trap::Memory(fault) if !is_canonical(fault.address) || reaches_past_user_space(fault, bytes) => {
            if fault.access != Access::Fetch && uses_stack_segment(bytes) {
                TrapSignal::BUS_KERNEL
            } else {
                TrapSignal::SEGV_KERNEL
            }
        }
        Trap::Privileged
        | Trap::MissingExtension(_)
        | Trap::NotEmulated(_)
        | Trap::Undefined
        | Trap::Exception(Exception::Undefined) => TrapSignal::ILL_ILLOPN,
        Trap::Memory(_) | Trap::Exception(_) => return None,
    })
}

/// The last page of the lower half is never mapped, so an operand that begins there faults at its first byte.
fn reaches_past_user_space(fault: &MemoryFault, bytes: &[u8]) -> bool {
    let size = decode::instruction(bytes, 0).map_or(0, |instruction| instruction.memory_size().size() as u64);
    fault.access != Access::Fetch && (1_u64 << 47).checked_sub(fault.address).is_some_and(|room| size > room)
}

/// Such an access raises #SS for an address that isn't canonical, where others raise #GP.
fn uses_stack_segment(bytes: &[u8]) -> bool {
    decode::instruction(bytes, 0).is_some_and(|instruction| {
        if (0..instruction.op_count()).any(|n| instruction.op_kind(n) == OpKind::Memory) {
            matches!(instruction.memory_base(), Register::RSP | Register::RBP)
                && !matches!(instruction.segment_prefix(), Register::FS | Register::GS)
        } else {
            instruction.is_stack_instruction()
        }
    })
}

/// Whether a privileged instruction raises #UD. Those that every x86-64 has raise #GP.
fn is_undefined_in_user_mode(bytes: &[u8]) -> bool {
    use CpuidFeature::*;
    let features = decode::instruction(bytes, 0).map_or(&[][..], |instruction| instruction.cpuid_features());
    !features.iter().all(|feature| {
        matches!(feature, INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64)
            || matches!(feature, MSR | RDPMC | SEP | SYSCALL | XSAVE | WBNOINVD)
    })
}

/// SSE wants its 16-byte operands aligned, but for the few instructions made for the other case. So does `cmpxchg16b`.
fn alignment(bytes: &[u8], pc: u64) -> Option<AlignmentRule> {
    use Mnemonic::*;
    // All of them are in the two- and three-byte opcode maps, and iced is slow to start.
    if encoding::opcode(bytes).first() != Some(&0x0f) {
        return None;
    }
    let instruction = decode::instruction(bytes, pc)?;
    let applies = match instruction.mnemonic() {
        _ if !instruction.op_kinds().any(|kind| kind == OpKind::Memory) => false,
        Movups | Movupd | Movdqu | Lddqu => false,
        Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 | Pcmpistri | Pcmpistrm => false,
        Fxsave | Fxsave64 | Fxrstor | Fxrstor64 => true,
        _ => instruction.memory_size().size() == 16,
    };
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let number = |register: Register| register.is_gpr().then(|| register.full_register().number() as u8);
    applies.then(|| AlignmentRule {
        base: number(base),
        index: number(index).map(|index| (index, instruction.memory_index_scale() as i8)),
        // iced has added rip already.
        offset: instruction.memory_displacement64() as i64,
        is_narrow: base.is_gpr32() || index.is_gpr32(),
        segment: [Register::FS, Register::GS]
            .iter()
            .position(|&it| it == instruction.segment_prefix())
            .map(|n| n as u8),
        multiple_of: 16,
    })
}
