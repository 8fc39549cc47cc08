//! Which result registers a function's code may write.
//!
//! gcc's `-fipa-ra`, on from `-O2`, lets a caller keep values in any register that a callee in the same file leaves
//! alone. A stub that replaces such a callee has to leave them alone too.

use std::collections::BTreeSet;

use trapbox_isa::{Instruction, Reader};
use trapbox_loader::{Binary, Contents};
use trapbox_machine::{BranchKind, Mode};

use super::arch::table;
use crate::runner::Now;

/// Past this much code, every register is taken to be written.
const MOST_BYTES: u64 = 1 << 18;

/// An instruction's text, in the parts that say what it writes.
pub(super) struct Operands<'a> {
    pub mnemonic: &'a str,
    /// All that follows the mnemonic.
    pub text: &'a str,
}

impl Operands<'_> {
    /// Every register, number and keyword, in order.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
    }

    pub fn is_among(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.mnemonic.starts_with(prefix))
    }

    /// On Arm: the base register of `[x0, #8]!`, `[x0], #8` or `r0!`.
    pub fn written_back(&self) -> Option<&str> {
        let is_written_back = self.text.contains('!') || self.text.contains("], ");
        let address = self.text.rsplit_once('[').map_or(self.text, |(_, address)| address);
        address.split([',', ']', '!']).next().filter(|_| is_written_back)
    }
}

/// Whether the function at `pointer`, or one that it calls, may write the register. What can't be read may.
pub(super) fn may_write(now: &Now<'_>, pointer: u64, register: u8, linked_stubs: &std::ops::Range<u64>) -> bool {
    let address = now.arch.code_address(pointer);
    let Some((binary, bias)) = now.target().binary_at(address) else { return true };
    let (mut waiting, mut seen, mut room) = (vec![address.wrapping_sub(bias)], BTreeSet::new(), MOST_BYTES);
    while let Some(address) = waiting.pop() {
        let Some(function) = binary.symbol_at(address).filter(|it| (1..=room).contains(&it.size)) else { return true };
        if !seen.insert(function.address) {
            continue;
        }
        room -= function.size;
        let mode = if function.pointer() == function.address { Mode::Standard } else { Mode::Thumb };
        let Some(code) = listing(now, &binary, function.address, function.size, mode) else { return true };
        let is_written = code.iter().any(|(instruction, _)| {
            let (mnemonic, text) = instruction.text.split_once(' ').unwrap_or((&instruction.text, ""));
            (table(now.arch).writes)(&Operands { mnemonic, text }, register)
        });
        if is_written || leaves_by_pointer(&code) || linked_stubs.contains(&address.wrapping_add(bias)) {
            return true;
        }
        waiting.extend(
            code.iter().filter(|(_, branch)| branch.is_some()).filter_map(|(instruction, _)| instruction.target),
        );
    }
    false
}

type Listing = Vec<(Instruction, Option<BranchKind>)>;

/// Without literal pools.
fn listing(now: &Now<'_>, binary: &Binary, start: u64, size: u64, mode: Mode) -> Option<Listing> {
    let bytes = binary.image().bytes_at(start)?;
    let (mut reader, mut code, mut offset) = (Reader::new(now.arch, mode), Vec::new(), 0);
    while offset < size {
        let (address, rest) = (start.checked_add(offset)?, bytes.get(offset as usize..)?);
        if binary.contents_at(address) == Some(Contents::Data) {
            offset += 1;
            continue;
        }
        let shape = now.cpu.shape(mode, rest)?;
        code.push((reader.next(rest, address), shape.branch));
        offset += u64::from(shape.length);
    }
    Some(code)
}

/// Whether there is a call through a pointer, or a tail call. A jump through a pointer is a switch instead if it has
/// cases: code after a return or a jump that no direct branch leads to.
fn leaves_by_pointer(code: &Listing) -> bool {
    let has = |kind| code.iter().any(|(instruction, branch)| *branch == Some(kind) && instruction.target.is_none());
    let targets: BTreeSet<u64> = code.iter().filter(|it| it.1.is_some()).filter_map(|it| it.0.target).collect();
    let unpadded: Vec<_> = code.iter().filter(|(instruction, _)| !instruction.text.contains("nop")).collect();
    let has_cases = unpadded.windows(2).any(|pair| {
        let is_after_exit = matches!(pair[0].1, Some(BranchKind::IndirectJump | BranchKind::Return));
        is_after_exit && targets.range(pair[0].0.address + 1..=pair[1].0.address).next().is_none()
    });
    has(BranchKind::IndirectCall) || has(BranchKind::IndirectJump) && !has_cases
}
