//! Code that has no symbols: where it was entered, and whether bytes read as code at all.

use trapbox_isa::Class;
use trapbox_machine::{Branch, BranchKind, Mode};

use super::Case;

/// A third to a half of all words are instructions, so only a long run of them, or a return, shows anything.
const CONVINCING_RUN: usize = 24;
/// Without a record of branches, code is taken to start its mapping only if pc is this near to that.
const NEAR_START: u64 = 4096;

/// The start of one run of generated code.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub address: u64,
    /// The instruction set that it was read in.
    pub mode: Mode,
    pub branch: Option<Branch>,
}

impl Case<'_> {
    /// Of the generated function that is running, or that has just jumped away or run off its end.
    pub(super) fn generated_entry(&self) -> Option<Entry> {
        let is_generated = |address| self.target.is_generated(address);
        let (inside, mode, earlier) = match (self.jump_to_pc(), self.arrival()) {
            _ if is_generated(self.pc()) && self.is_executable(self.pc()) => (self.pc(), self.mode(), self.branches),
            (Some(away), _) if is_generated(away.from) => {
                (away.from, self.mode_of_branch(away), &self.branches[..self.branches.len() - 1])
            }
            (_, Some(last)) if is_generated(last.to) => (last.to, self.mode(), self.branches),
            _ => return None,
        };
        let mapping = self.target.memory.mapping(self.target.space, inside)?.range();
        let mut open_returns = 0;
        for branch in earlier.iter().rev() {
            let is_local_jump = branch.kind == BranchKind::Jump && mapping.contains(&branch.from);
            match branch.kind {
                BranchKind::Return => open_returns += 1,
                kind if open_returns > 0 => open_returns -= usize::from(kind.is_call()),
                _ if is_local_jump || !mapping.contains(&branch.to) => {}
                _ => return Some(Entry { address: branch.to, mode, branch: Some(*branch) }),
            }
        }
        // The sandbox's owner may set pc without a branch, and a core has no record: the code starts after any zeros.
        (earlier.is_empty() && inside - mapping.start <= NEAR_START).then(|| {
            let before = self.bytes(mapping.start, (inside - mapping.start) as usize);
            let zeros = before.iter().take_while(|byte| **byte == 0).count();
            Entry { address: mapping.start + zeros as u64 / 4 * 4, mode, branch: None }
        })
    }

    /// Whether the bytes are instructions, of any CPU, that end as code does.
    pub(super) fn reads_as_code(&self, mode: Mode, bytes: &[u8]) -> bool {
        let is_instruction = |rest: &[u8]| trapbox_isa::classify(self.arch(), mode, rest) != Class::Undefined;
        self.length_of_code(mode, bytes, 0, is_instruction).is_some()
    }

    /// How many bytes read as code for this CPU that ends as code does; `None` where nonsense comes first.
    pub(super) fn length_of_usable_code(&self, mode: Mode, bytes: &[u8]) -> Option<usize> {
        // So many words are direct branches that one with little before it shows nothing.
        self.length_of_code(mode, bytes, 2, |rest| self.is_usable(mode, rest))
    }

    pub(super) fn is_usable(&self, mode: Mode, bytes: &[u8]) -> bool {
        let is_valid = matches!(trapbox_isa::classify(self.arch(), mode, bytes), Class::Valid { .. });
        is_valid && self.cpu.missing_extension(mode, bytes).is_none() && !bytes.starts_with(&[0; 4])
    }

    /// Code ends at a return, or at a jump or call with at least `lead` instructions before it and nothing after.
    fn length_of_code(&self, mode: Mode, bytes: &[u8], lead: usize, accepts: impl Fn(&[u8]) -> bool) -> Option<usize> {
        let mut offset = 0;
        for count in 0..CONVINCING_RUN {
            let rest = bytes.get(offset..).filter(|rest| !rest.starts_with(&[0; 4]) && accepts(rest))?;
            let shape = self.cpu.shape(mode, rest)?;
            offset += usize::from(shape.length);
            let is_exit = match shape.branch {
                None => false,
                Some(BranchKind::Return | BranchKind::IndirectJump) => true,
                Some(_) => count >= lead && bytes[offset..].starts_with(&[0; 4]),
            };
            if is_exit && (self.encoding(mode).is_unconditional)(rest) {
                break;
            }
        }
        Some(offset)
    }
}
