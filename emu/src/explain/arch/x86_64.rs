//! The operands of AVX and AVX-512.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use trapbox_machine::{Access, Registers};

use super::Operand;

pub(super) fn operand(bytes: &[u8], registers: &Registers) -> Option<Operand> {
    use Mnemonic::*;
    let instruction = Decoder::with_ip(64, bytes, registers.pc, DecoderOptions::NONE).decode();
    let memory = *InstructionInfoFactory::new().info(&instruction).used_memory().first()?;
    let address = memory.virtual_address(0, |register, _, _| match register {
        Register::FS => Some(registers.thread_pointer[0]),
        Register::GS => Some(registers.thread_pointer[1]),
        _ if register.is_segment_register() => Some(0),
        _ => register.is_gpr().then(|| registers.gpr[register.full_register().number()]),
    })?;
    let size = memory.memory_size().size() as u64;
    let (access, is_conditional) = match memory.access() {
        OpAccess::Read => (Access::Read, false),
        OpAccess::CondRead => (Access::Read, true),
        OpAccess::Write | OpAccess::ReadWrite => (Access::Write, false),
        OpAccess::CondWrite | OpAccess::ReadCondWrite => (Access::Write, true),
        _ => return None,
    };
    let mnemonic = instruction.mnemonic();
    let is_masked = instruction.has_op_mask() || matches!(mnemonic, Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
    let is_aligned = matches!(mnemonic, Vmovaps | Vmovapd | Vmovdqa | Vmovdqa32 | Vmovdqa64)
        || matches!(mnemonic, Vmovntps | Vmovntpd | Vmovntdq | Vmovntdqa);
    let alignment = if is_aligned { size } else { 1 };
    Some(Operand { access, address, above: size, below: 0, alignment, is_exact: !is_conditional && !is_masked })
}
