use super::Isa;
use crate::{decode::*, extension::*};

pub fn hwprobe(_: &crate::Cpu, _: i64) -> Option<u64> {
    None
}
pub fn parse_isa_string(name: &str) -> Result<Set, crate::CpuError> {
    crate::parse::find_extension(trapbox_machine::Arch::Riscv64, name)
}
struct Bytes;
impl crate::disassemble::Disassembler for Bytes {
    fn next(&mut self, bytes: &[u8], address: u64) -> Option<crate::Instruction> {
        Some(crate::Instruction::leftover(bytes.get(..4)?, address))
    }
}
pub static ISA: Isa = Isa {
    catalog: &Catalog {
        extensions: &[],
        aliases: &[],
        profiles: &[Profile { name: "base", description: "", extensions: Set::NONE, compiler_flags: "", model: 0 }],
        models: &[],
        default_profile: "base",
        mandatory: Set::NONE,
    },
    flags_without: |_, _| String::new(),
    hwcap: |_| [0; 2],
    platform: |_| None,
    cpuinfo: |_, _, _| String::new(),
    decode: |_, _, _| Some(Decoded::new(4, Kind::Special, Set::NONE)),
    has_valid_operands: |_, _| true,
    disassembler: |_| Box::new(Bytes),
    execute: |step| Err(step.not_emulated()),
    signal: |_, _, _| None,
    alignment: |_, _, _| None,
    may_replace_unflushed: |_, _, _| false,
};
