//! RV64, decoded by tables of our own.

mod compressed;
mod decode;
mod execute;
mod extensions;
mod float;
mod identity;
mod isa_string;
mod patching;
mod row;
mod table;
mod text;
mod vector;

pub(crate) use identity::hwprobe;
pub(crate) use isa_string::parse_isa_string;
use trapbox_machine::Mode;

use super::Isa;
use crate::{Trap, TrapSignal};

pub(crate) static ISA: Isa = Isa {
    catalog: &extensions::CATALOG,
    flags_without: |cpu, _| format!("-march={}", isa_string::describe(cpu.allowed)),
    hwcap: identity::hwcap,
    platform: |_| None,
    cpuinfo: identity::cpuinfo,
    decode: decode::decode,
    has_valid_operands: |_, _| true,
    disassembler: |_| Box::<text::Text>::default(),
    execute: execute::execute,
    signal,
    alignment: |_, _, _| [None; 2],
    rescue: |_, _, _| None,
    replacement: patching::replacement,
};

fn signal(_: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    (*trap == Trap::Deliberate && decode::fetch(bytes)?.word == Some(decode::EBREAK)).then_some(TrapSignal::TRAP_BRKPT)
}
