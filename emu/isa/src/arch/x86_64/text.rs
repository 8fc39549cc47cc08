//! x86-64 instructions in Intel syntax.

use iced_x86::{FormatMnemonicOptions, Formatter, InstructionInfoFactory, IntelFormatter, Mnemonic, OpAccess, OpKind};

use super::decode;
use crate::{Instruction, disassemble::Disassembler};

pub struct Text(IntelFormatter);

impl Text {
    pub fn new() -> Self {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_rip_relative_addresses(true);
        options.set_space_after_operand_separator(true);
        Self(formatter)
    }

    fn length_of_prefixes(&mut self, instruction: &iced_x86::Instruction) -> usize {
        let [with, without] = [FormatMnemonicOptions::NONE, FormatMnemonicOptions::NO_PREFIXES].map(|options| {
            let mut text = String::new();
            self.0.format_mnemonic_options(instruction, &mut text, options);
            text.len()
        });
        with.saturating_sub(without)
    }
}

impl Disassembler for Text {
    fn next(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let decoded = decode::instruction(bytes, address)?;
        if decoded.is_invalid() {
            return Some(Instruction::leftover(&bytes[..1], address));
        }
        let mut instruction = Instruction { address, length: decoded.len() as u8, ..Instruction::default() };
        self.0.format(&decoded, &mut instruction.text);
        instruction.mnemonic_start = self.length_of_prefixes(&decoded);
        if decoded.op0_kind() == OpKind::NearBranch64 {
            instruction.target = Some(decoded.near_branch_target());
        } else if decoded.is_ip_rel_memory_operand() {
            let (place, size) = (decoded.ip_rel_memory_address(), decoded.memory_size().size());
            let only_stores = InstructionInfoFactory::new().info(&decoded).op0_access() == OpAccess::Write
                && decoded.op0_kind() == OpKind::Memory;
            match u8::try_from(size) {
                Ok(size @ 1..) if decoded.mnemonic() != Mnemonic::Lea && !only_stores => {
                    instruction.literal = Some((place, size))
                }
                _ => instruction.target = Some(place),
            }
        }
        Some(instruction)
    }
}
