//! How much of a program translated code leaves to the interpreter.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fmt::Write,
    sync::{Arc, Mutex, PoisonError},
};

use trapbox_machine::{Arch, Memory, Mode, SpaceId};
use trapbox_semantics::{FrontEnd, LONGEST_INSTRUCTION, Position};

/// How many of the commonest instructions a summary names.
const LISTED: usize = 10;

#[derive(Debug)]
struct Entry {
    text: String,
    count: u64,
}

/// Counts by address the instructions that go to the interpreter for a reason of their own, not for want of budget.
/// Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<Mutex<BTreeMap<u64, Entry>>>);

impl Census {
    pub(crate) fn count(&self, arch: Arch, at: Position, memory: &Memory, space: SpaceId) {
        let describe = || {
            let mut bytes = [0; LONGEST_INSTRUCTION];
            let length = memory.peek(space, at.pc, &mut bytes);
            let is_thumb = u64::from(at.state.0) & FrontEnd::of(arch).pointer_state_bits != 0;
            let mode = if is_thumb { Mode::Thumb } else { Mode::Standard };
            Entry { text: trapbox_isa::disassemble(arch, mode, &bytes[..length], at.pc).text, count: 0 }
        };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(at.pc).or_insert_with(describe).count += 1;
    }

    /// The share that was counted of `total` instructions, and a line for each of the commonest.
    pub fn summary(&self, total: u64) -> String {
        let entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut commonest = Vec::from_iter(entries.iter());
        commonest.sort_by_key(|(_, entry)| Reverse(entry.count));
        let counted: u64 = entries.values().map(|entry| entry.count).sum();
        let percent = 100.0 * counted as f64 / total.max(1) as f64;
        let mut summary = format!("{counted} of {total} instructions ({percent:.4}%) were left to the interpreter");
        for (pc, Entry { text, count }) in commonest.into_iter().take(LISTED) {
            let _ = write!(summary, "\n{count:>12}  {pc:#x}  {text}");
        }
        summary
    }
}
