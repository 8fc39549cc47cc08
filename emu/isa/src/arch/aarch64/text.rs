//! A64 instructions as text: Capstone's, or disarm64's for what is newer than Capstone.

use capstone::{Capstone, arch::arm64::ArchMode, prelude::*};
use disarm64::{InsnDisplay, InsnOpcode, decoder};
use disarm64_defn::InsnFeatureSet;

use super::decode::{direct_branch, unused_fields};
use crate::{
    Instruction,
    bits::{Bits, sign_extend, word},
    disassemble::{Disassembler, capstone_text},
};

pub struct Text {
    capstone: Option<Capstone>,
    /// What `adrp` has left in each register, as far as the listing shows.
    pages: [Option<u64>; 32],
}

impl Text {
    pub fn new() -> Self {
        Self { capstone: Capstone::new().arm64().mode(ArchMode::Arm).build().ok(), pages: [None; 32] }
    }

    fn resolve(&mut self, word: u32, instruction: &mut Instruction) {
        let (address, page) = (instruction.address, self.pages[word.register(5)]);
        let relative = |offset| address.wrapping_add_signed(offset);
        let mut new_page = None;
        if let Some(offset) = direct_branch(word) {
            instruction.target = Some(relative(offset));
        } else if word & 0x1f00_0000 == 0x1000_0000 {
            let offset = sign_extend((word.bits(23, 5) << 2 | word.bits(30, 29)).into(), 21);
            new_page = word.bit(31).then(|| relative(offset << 12) & !0xfff);
            instruction.target = new_page.or(Some(relative(offset)));
        } else if word & 0x3b00_0000 == 0x1800_0000 && word.bits(31, 30) != 3 {
            let size = if word.bit(26) { 4 << word.bits(31, 30) } else { 4 << word.bits(30, 30) };
            instruction.literal = Some((relative(word.signed_bits(23, 5) * 4), size));
        } else if word & 0xffc0_0000 == 0x9100_0000 {
            instruction.target = page.map(|page| page + u64::from(word.bits(21, 10)));
        } else if word & 0x3b00_0000 == 0x3900_0000 {
            let is_quadword = word.bit(26) && word.bit(23);
            let size: u8 = if is_quadword { 16 } else { 1 << word.bits(31, 30) };
            let place = page.map(|page| page.wrapping_add(u64::from(word.bits(21, 10)) * u64::from(size)));
            if word.bit(22) || word.bit(23) && !is_quadword {
                instruction.literal = place.map(|place| (place, size));
            } else {
                instruction.target = place;
            }
        }
        self.forget_overwritten(word);
        self.pages[word.register(0)] = new_page;
        self.pages[super::SP] = None;
    }

    /// Errs on the side of forgetting.
    fn forget_overwritten(&mut self, word: u32) {
        let has_plain_offset = word & 0x3b00_0000 == 0x3900_0000;
        if word.bits(28, 26) == 0b101 {
            self.pages = [None; 32];
        } else if word & 0x0a00_0000 == 0x0800_0000 && !has_plain_offset {
            [5, 10, 16].into_iter().for_each(|field| self.pages[word.register(field)] = None);
        }
    }
}

impl Disassembler for Text {
    fn next(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let word = word(bytes)?;
        let text = capstone_text(self.capstone.as_ref(), &bytes[..4], address).or_else(|| table_text(word, address));
        let mut instruction = Instruction { address, length: 4, ..Instruction::default() };
        match text {
            Some(text) => {
                instruction.text = text;
                self.resolve(word, &mut instruction);
            }
            None => instruction.text = format!(".inst {word:#010x}"),
        }
        Some(instruction)
    }
}

fn table_text(word: u32, address: u64) -> Option<String> {
    use InsnFeatureSet as F;
    let opcode = decoder::decode(word)?;
    // Capstone knows all of these, and the table takes many of their reserved encodings for instructions.
    let older = [F::FP, F::SIMD, F::FP_F16, F::SIMD_F16, F::FP_16_V8_2A, F::RDMA, F::DOTPROD, F::COMPNUM, F::FRINTTS];
    if older.contains(&opcode.definition().feature_set) {
        return None;
    }
    let text = opcode.display_at(address).to_string();
    (!text.contains("<undefined>")).then(|| text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub fn has_valid_operands(word: u32) -> bool {
    thread_local! {
        // Opening Capstone takes much longer than one instruction does.
        static READER: Text = Text::new();
    }
    let word = word | unused_fields(word);
    let capstone_knows = |reader: &Text| capstone_text(reader.capstone.as_ref(), &word.to_le_bytes(), 0).is_some();
    word.bits(28, 26) == 0b101 || table_text(word, 0).is_some() || READER.with(capstone_knows)
}
