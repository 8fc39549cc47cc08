//! AArch64. Branches and system instructions are decoded here, and the rest by disarm64.

mod atomic;
pub mod bti;
mod decode;
mod execute;
mod extensions;
mod identity;
pub mod pauth;
mod system;
mod text;

use trapbox_machine::Mode;

use super::Isa;
use crate::{Trap, TrapSignal, bits::word};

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
    alignment: atomic::rules,
    rescue: atomic::rescue,
    may_replace_unflushed: |_, old, new| {
        [old, new].into_iter().all(|bytes| word(bytes).is_some_and(may_change_while_running))
    },
};

const SP: usize = 31;

fn signal(_: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    let is_brk = word(bytes)? & 0xffe0_001f == 0xd420_0000;
    (*trap == Trap::Deliberate && is_brk).then_some(TrapSignal::TRAP_BRKPT)
}

/// The instructions that Arm's rule on concurrent modification and execution covers.
fn may_change_while_running(word: u32) -> bool {
    const NOP: u32 = 0xd503_201f;
    const ISB: u32 = 0xd503_3fdf;
    let is_exception = word & 0xffc0_001c == 0xd400_0000;
    decode::direct_branch(word).is_some() || is_exception || word == NOP || word == ISB
}
