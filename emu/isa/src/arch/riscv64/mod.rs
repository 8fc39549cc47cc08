//! RV64, decoded by tables of our own.

mod compressed;
pub mod csr;
mod decode;
mod describe;
mod extensions;
mod identity;
mod instruction;
mod isa_string;
mod patching;
mod row;
mod table;
mod text;
mod vector;

pub use decode::{Verdict, decode_for};
pub(crate) use identity::hwprobe;
pub use identity::{BLOCK_SIZE, TIME_HERTZ};
pub use instruction::{Format, Instruction};
pub(crate) use isa_string::parse_isa_string;
pub use table::Mnemonic;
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
    describe: describe::describe,
    has_valid_operands: |_, _| true,
    disassembler: |_| Box::<text::Text>::default(),
    signal,
    alignment: |_, _, _| [None; 2],
    is_fixed_up: |_, _| false,
    replacement: patching::replacement,
};

fn signal(_: Mode, trap: &Trap, bytes: &[u8]) -> Option<TrapSignal> {
    let is_ebreak = Instruction::decode(bytes)?.mnemonic == Mnemonic::Ebreak;
    (*trap == Trap::Deliberate && is_ebreak).then_some(TrapSignal::TRAP_BRKPT)
}
