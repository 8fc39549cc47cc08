//! Disassembly for reports, with pc-relative loads resolved to address and value.

use trapbox_isa::Instruction as Decoded;
use trapbox_machine::{Branch, BranchKind, Mode};

use super::Case;
use crate::{
    report::{Address, Instruction, hex},
    runner::LONGEST_INSTRUCTION,
};

/// Instructions before and after pc. Generated code has no source to read, so more of it is shown.
const AROUND_COMPILED: (usize, usize) = (2, 1);
const AROUND_GENERATED: (usize, usize) = (10, 7);
/// Decoding starts at most this far before the instruction of interest.
const LONGEST_LEAD: u64 = 16 << 10;

impl Case<'_> {
    pub fn code_around_pc(&self) -> Vec<Instruction> {
        let pc = self.pc();
        let (before, after) = if self.target.is_generated(pc) { AROUND_GENERATED } else { AROUND_COMPILED };
        let (bytes, decoded, at_pc) = self.decode_around(pc, self.mode(), after);
        let start = decoded.first().map_or(pc, |first| first.address);
        // What follows the end of the code is data, or nothing.
        let is_last = |instruction: &Decoded| {
            let bytes = &bytes[(instruction.address - start) as usize..];
            let leaves =
                self.cpu.shape(self.mode(), bytes).is_some_and(|shape| shape.branch == Some(BranchKind::Return));
            leaves || bytes[instruction.length.into()..].iter().take(4).all(|byte| *byte == 0)
        };
        let end = decoded[at_pc..].iter().position(is_last).map_or(usize::MAX, |last| at_pc + last + 1);
        let shown = at_pc.saturating_sub(before)..end.min(at_pc + after + 1).min(decoded.len());
        self.lines(&bytes, start, &decoded[shown])
    }

    /// The code that leads to a branch, and the branch.
    pub(super) fn code_up_to(&self, branch: &Branch) -> Vec<Instruction> {
        let (bytes, decoded) = self.decode_up_to(branch);
        let start = decoded.first().map_or(branch.from, |first| first.address);
        self.lines(&bytes, start, &decoded[decoded.len().saturating_sub(AROUND_GENERATED.0)..])
    }

    pub(super) fn decode_up_to(&self, branch: &Branch) -> (Vec<u8>, Vec<Decoded>) {
        let (bytes, mut decoded, index) = self.decode_around(branch.from, self.mode_of_branch(branch), 0);
        decoded.truncate(index + 1);
        (bytes, decoded)
    }

    /// `bytes` start at `start`, and hold all of `decoded`.
    pub(super) fn lines(&self, bytes: &[u8], start: u64, decoded: &[Decoded]) -> Vec<Instruction> {
        let line = |instruction: &Decoded| Instruction {
            pc: Address(instruction.address),
            bytes: hex(&bytes[(instruction.address - start) as usize..][..instruction.length.into()]),
            instruction: instruction.text.clone(),
            comment: self.comment(instruction),
        };
        decoded.iter().map(line).collect()
    }

    fn comment(&self, instruction: &Decoded) -> Option<String> {
        let Some((address, size)) = instruction.literal else { return self.name_of(instruction.target?) };
        Some(match self.number(address, size.into()) {
            Some(value) => {
                let name = self.name_of(value).map(|name| format!(" ({name})")).unwrap_or_default();
                format!("[{address:#x}] = {value:#x}{name}")
            }
            None => format!("[{address:#x}] is not mapped"),
        })
    }

    /// Decodes from a known start of an instruction. Returns the bytes, the instructions, and which is at `address`.
    fn decode_around(&self, address: u64, mode: Mode, after: usize) -> (Vec<u8>, Vec<Decoded>, usize) {
        let function = self.symbol(address).filter(|symbol| symbol.is_function).map(|symbol| symbol.start);
        let landed = self.branches.iter().rev().map(|branch| branch.to).find(|to| *to <= address);
        let starts = [function, self.generated_entry().map(|entry| entry.address), landed].into_iter().flatten();
        let near = starts.filter(|start| address.checked_sub(*start).is_some_and(|lead| lead <= LONGEST_LEAD));
        let decode_from = |start: u64| {
            let bytes = self.bytes(start, (address - start) as usize + (after + 1) * LONGEST_INSTRUCTION);
            let decoded = trapbox_isa::disassemble_run(self.arch(), mode, &bytes, start);
            let index = decoded.iter().position(|instruction| instruction.address == address)?;
            Some((bytes, decoded, index))
        };
        near.chain([address]).find_map(decode_from).unwrap_or_default()
    }
}
