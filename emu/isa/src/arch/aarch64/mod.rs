//! AArch64. Branches and system instructions are decoded here, and the rest by disarm64.

mod atomic;
pub mod bti;
mod decode;
mod describe;
mod execute;
mod extensions;
mod identity;
mod patching;
pub mod pauth;
mod system;
mod text;

pub(crate) use extensions::BTI;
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
    describe: describe::describe,
    has_valid_operands: |_, bytes| word(bytes).is_some_and(text::has_valid_operands),
    disassembler: |_| Box::new(text::Text::new()),
    execute: execute::execute,
    signal,
    alignment: atomic::rules,
    rescue: atomic::rescue,
    replacement: patching::replacement,
};

const SP: usize = 31;

fn signal(_: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    let is_brk = word(bytes)? & 0xffe0_001f == 0xd420_0000;
    (*trap == Trap::Deliberate && is_brk).then_some(TrapSignal::TRAP_BRKPT)
}
