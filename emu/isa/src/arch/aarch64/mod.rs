//! AArch64. Branches and system instructions are decoded here, and the rest by disarm64.

pub mod bti;
mod decode;
mod execute;
mod extensions;
mod identity;
pub mod pauth;
mod system;
mod text;

use trapbox_machine::{Mode, Registers};

use super::Isa;
use crate::{
    Trap, TrapSignal,
    bits::{Bits, word},
    rules::Alignment,
};

pub(crate) static ISA: Isa = Isa {
    catalog: &extensions::CATALOG,
    flags_without: |cpu, extension| format!("{}+no{extension}", cpu.profile.compiler_flags),
    hwcap: identity::hwcap,
    platform: |_| Some("aarch64"),
    cpuinfo: identity::cpuinfo,
    decode: decode::decode,
    has_valid_operands: |_, bytes| word(bytes).is_some_and(text::has_valid_operands),
    disassembler: |_| Box::new(text::Text::new()),
    execute: execute::execute,
    signal,
    alignment,
    may_replace_unflushed: |_, old, new| {
        [old, new].into_iter().all(|bytes| word(bytes).is_some_and(may_change_while_running))
    },
};

const SP: usize = 31;

fn signal(_: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    let is_brk = word(bytes)? & 0xffe0_001f == 0xd420_0000;
    (*trap == Trap::Deliberate && is_brk).then_some(TrapSignal::TRAP_BRKPT)
}

/// A load or store through sp wants it a multiple of 16. An ordered one wants its address aligned to its size.
fn alignment(_: Mode, bytes: &[u8], registers: Option<&Registers>) -> Option<Alignment> {
    let word = word(bytes)?;
    let is_literal = word & 0x3b00_0000 == 0x1800_0000;
    let is_prefetch =
        word & 0xffc0_0000 == 0xf980_0000 || word & 0xffe0_0c00 == 0xf880_0000 || word & 0xffe0_0c00 == 0xf8a0_0800;
    if word & 0x0a00_0000 != 0x0800_0000 || is_literal || is_prefetch {
        return None;
    }
    let base = registers.map_or(0, |registers| registers.gpr[word.register(5)]);
    if word.register(5) == SP {
        return Some(Alignment { address: base, multiple_of: 16 });
    }
    let offset = match word {
        // ldar, stlr and ldapr
        _ if word & 0x3fa0_0000 == 0x0880_0000 || word & 0x3fff_fc00 == 0x38bf_c000 => 0,
        // ldapur and stlur
        _ if word & 0x3f20_0c00 == 0x1900_0000 => word.signed_bits(20, 12),
        _ => return None,
    };
    let size = 1 << word.bits(31, 30);
    (size > 1).then_some(Alignment { address: base.wrapping_add_signed(offset), multiple_of: size })
}

/// The instructions that Arm's rule on concurrent modification and execution covers.
fn may_change_while_running(word: u32) -> bool {
    const NOP: u32 = 0xd503_201f;
    const ISB: u32 = 0xd503_3fdf;
    let is_exception = word & 0xffc0_001c == 0xd400_0000;
    decode::direct_branch(word).is_some() || is_exception || word == NOP || word == ISB
}
