//! AArch64. Branches and system instructions are decoded here, and the rest by disarm64.

mod alignment;
pub mod bti;
mod decode;
mod describe;
mod extensions;
pub mod identity;
mod patching;
pub mod pauth;
mod system;
mod text;

pub(crate) use extensions::BTI;
use trapbox_machine::{Arch, Mode};

use super::Isa;
use crate::{Cpu, Trap, TrapSignal, bits::word};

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
    signal,
    alignment: alignment::rules,
    is_fixed_up: |_, _| false,
    replacement: patching::replacement,
};

const SP: usize = 31;

/// What translation asks for so often that [`Cpu::has`] would be too slow.
impl Cpu {
    /// FEAT_PAuth. Without it, its hints do nothing.
    #[inline]
    pub fn has_pointer_authentication(&self) -> bool {
        self.arch() == Arch::Aarch64 && self.allowed.contains(extensions::PAUTH)
    }

    /// FEAT_LSE2.
    #[inline]
    pub fn has_unaligned_atomics(&self) -> bool {
        self.arch() == Arch::Aarch64 && self.allowed.contains(extensions::LSE2)
    }
}

fn signal(_: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    let is_brk = word(bytes)? & 0xffe0_001f == 0xd420_0000;
    (*trap == Trap::Deliberate && is_brk).then_some(TrapSignal::TRAP_BRKPT)
}
