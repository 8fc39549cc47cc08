//! Arm and Thumb instructions as text.

use std::collections::VecDeque;

use capstone::{
    Capstone,
    arch::arm::{ArchExtraMode, ArchMode},
    prelude::*,
};
use trapbox_machine::{Arch, Mode};

use super::{Encoding, extensions::*, neon};
use crate::{
    Instruction, Operation,
    bits::Bits,
    describe,
    disassemble::{Disassembler, capstone_text, instruction_text},
    extension::Set,
};

/// What Capstone doesn't know, or takes for an instruction of some coprocessor.
const NEWER_THAN_CAPSTONE: Set = Set::of(&[SB, RDMA, DOTPROD, FCMA, JSCVT, FULLFP16, FP16FML, BF16, I8MM]);

pub struct Text {
    mode: Mode,
    /// For ARMv7 and Armv8: each lacks instructions of the other.
    capstones: [Option<Capstone>; 2],
    /// The rest of an IT block, which Capstone reads right only in one go.
    conditional: VecDeque<String>,
}

impl Text {
    pub fn new(mode: Mode) -> Self {
        let set = if mode == Mode::Thumb { ArchMode::Thumb } else { ArchMode::Arm };
        let build =
            |extra: Option<ArchExtraMode>| Capstone::new().arm().mode(set).extra_mode(extra.into_iter()).build().ok();
        Self { mode, capstones: [None, Some(ArchExtraMode::V8)].map(build), conditional: VecDeque::new() }
    }

    fn text(&mut self, encoding: Encoding, bytes: &[u8], address: u64) -> Option<String> {
        let (decoded, conditional) = (encoding.decode(), self.conditional.pop_front());
        let capstone = self.capstones[usize::from(decoded.needs.intersects(V8 | FP_ARMV8 | CRC | AES | SHA2))].as_ref();
        if let Encoding::Thumb16(half @ 0xbf00..=0xbfff) = encoding
            && half & 15 != 0
        {
            let block = capstone?.disasm_count(bytes, address, 5 - half.trailing_zeros() as usize).ok()?;
            self.conditional = block.iter().filter_map(instruction_text).collect();
            return self.conditional.pop_front();
        }
        if decoded.needs.intersects(NEWER_THAN_CAPSTONE) {
            return Some(self.newer(encoding, decoded.needs));
        }
        let bytes = &bytes[..decoded.length.into()];
        let either = || self.capstones.iter().find_map(|capstone| capstone_text(capstone.as_ref(), bytes, address));
        conditional.or_else(|| capstone_text(capstone, bytes, address)).or_else(either)
    }

    /// The encoding, with its mnemonic or else its extension as a comment.
    fn newer(&self, encoding: Encoding, needs: Set) -> String {
        let word = encoding.as_coprocessor().unwrap_or_default();
        let name = match needs & NEWER_THAN_CAPSTONE {
            SB => return "sb".to_owned(),
            _ if let Some(row) = neon::three_register_extension(word) => row.name,
            RDMA if word.bit(8) == word.bit(23) => "vqrdmlsh",
            RDMA => "vqrdmlah",
            JSCVT => "vjcvt.s32.f64",
            BF16 => "vcvt.bf16.f32",
            _ => "half precision",
        };
        format!("{} @ {name}", directive(encoding))
    }
}

fn directive(encoding: Encoding) -> String {
    match encoding {
        Encoding::A32(word) => format!(".inst {word:#010x}"),
        Encoding::Thumb16(half) => format!(".inst.n {half:#06x}"),
        Encoding::Thumb32(word) => format!(".inst.w {word:#010x}"),
    }
}

impl Disassembler for Text {
    fn next(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let encoding = Encoding::fetch(self.mode, bytes)?;
        let decoded = encoding.decode();
        let mut instruction = Instruction { address, length: decoded.length, ..Instruction::default() };
        let Some(text) = self.text(encoding, bytes, address) else {
            return Some(Instruction { text: directive(encoding), ..instruction });
        };
        let description = describe(Arch::Arm, self.mode, bytes, address)?;
        match description.operation {
            Operation::LoadLiteral { address, size } => instruction.literal = Some((address, size)),
            Operation::Address(address) => instruction.target = Some(address),
            _ => instruction.target = description.target(),
        }
        Some(Instruction { text, ..instruction })
    }
}

pub fn has_valid_operands(mode: Mode, bytes: &[u8]) -> bool {
    thread_local! {
        // Opening Capstone takes much longer than one instruction does.
        static READERS: [std::cell::RefCell<Text>; 2] = [Mode::Standard, Mode::Thumb].map(|mode| Text::new(mode).into());
    }
    let Some(encoding) = Encoding::fetch(mode, bytes) else { return false };
    let bytes = &bytes[..encoding.decode().length.into()];
    READERS.with(|readers| readers[usize::from(mode == Mode::Thumb)].borrow_mut().text(encoding, bytes, 0).is_some())
}
