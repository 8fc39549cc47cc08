//! Tells an LSE instruction that runs only on CPUs that have it, as in the helpers of `-moutline-atomics`.
//!
//! libgcc, compiler-rt, Rust and Go pick their own registers and branches, but all do the same: they test a global
//! flag, use LSE where it is set, and use a load-exclusive where it is clear. The load-exclusive is what tells this
//! from `if (flag) atomic_add(...)` in code that was simply compiled for LSE.

use trapbox_isa::{Condition, Description, Operation, describe};
use trapbox_machine::{Arch, BranchKind, Mode};

use super::Use;

/// How many instructions are read on each side of the LSE one.
const WINDOW: usize = 64;
/// How many instructions may lie between two steps of the guard.
const REACH: usize = 8;

pub(super) fn is_guarded(found: &Use<'_>) -> bool {
    let before = found.before.as_rchunks::<4>().1;
    let before = &before[before.len().saturating_sub(WINDOW)..];
    let after = found.bytes.as_chunks::<4>().0.iter().take(WINDOW);
    let described = |(word, address): (&[u8; 4], u64)| describe(Arch::Aarch64, Mode::Standard, word, address);
    let code = before.iter().chain(after).zip((0..).step_by(4)).map_while(described).collect();
    Code(code).is_guarded(before.len())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    /// Also after a call.
    Next,
    Jump,
    Conditional,
    /// `ret` or `br`.
    Leave,
}

fn flow(instruction: &Description) -> Flow {
    match instruction.branch.map(|branch| (branch.kind, branch.condition)) {
        None | Some((BranchKind::Call | BranchKind::IndirectCall, _)) => Flow::Next,
        Some((BranchKind::Jump, Condition::Always)) => Flow::Jump,
        Some((BranchKind::Jump, _)) => Flow::Conditional,
        Some((BranchKind::IndirectJump | BranchKind::Return, _)) => Flow::Leave,
    }
}

/// As if it started at address zero.
struct Code(Vec<Description>);

impl Code {
    /// Whether every way to the instruction is the "set" side of a guard.
    fn is_guarded(&self, atomic: usize) -> bool {
        let mut has_guard = false;
        for index in (1..=atomic).rev().take(REACH) {
            for branch in (0..self.0.len()).filter(|&branch| self.target(branch) == Some(index)) {
                if self.side_with_lse(branch) != Some(index) {
                    return false;
                }
                has_guard = true;
            }
            match flow(&self.0[index - 1]) {
                Flow::Next => {}
                Flow::Conditional => return self.side_with_lse(index - 1) == Some(index),
                Flow::Jump | Flow::Leave => return has_guard,
            }
        }
        false
    }

    fn target(&self, branch: usize) -> Option<usize> {
        let jump = self.0[branch].branch.filter(|it| it.kind == BranchKind::Jump)?;
        usize::try_from(jump.target? as i64 / 4).ok()
    }

    /// Where a branch goes on if the flag is set. `None` where it is no guard.
    fn side_with_lse(&self, branch: usize) -> Option<usize> {
        let (test, register, is_taken_if_set) = self.test(branch)?;
        let (taken, next) = (self.target(branch)?, branch + 1);
        let (set, clear) = if is_taken_if_set { (taken, next) } else { (next, taken) };
        (set != clear && self.holds_global(test, register) && self.leads_to_load_exclusive(clear)).then_some(set)
    }

    /// The instruction that tests a register for a branch, the register, and whether the branch is taken if it is set.
    fn test(&self, branch: usize) -> Option<(usize, u8, bool)> {
        let is_taken_if_equal = match self.0[branch].branch?.condition {
            Condition::Set(register) => return Some((branch, register, true)),
            Condition::Clear(register) => return Some((branch, register, false)),
            Condition::Equal => true,
            Condition::NotEqual => false,
            Condition::Always | Condition::Other => return None,
        };
        let test = branch.checked_sub(1)?;
        let (register, is_equal_if_set) = match self.0[test].operation {
            Operation::Compare { register, constant: 0 } | Operation::TestBits { register } => (register, false),
            Operation::Compare { register, constant: 1 } => (register, true),
            _ => return None,
        };
        Some((test, register, is_taken_if_equal == is_equal_if_set))
    }

    /// Whether the register was loaded from a pc-relative address, perhaps through the GOT.
    fn holds_global(&self, test: usize, mut register: u8) -> bool {
        let mut is_loaded = false;
        for instruction in self.0[..test].iter().rev().take(REACH).take_while(|it| flow(it) == Flow::Next) {
            match instruction.operation {
                _ if !instruction.writes(register) => {}
                Operation::Load { base } => {
                    is_loaded = true;
                    register = base;
                }
                Operation::Adjust { source } => register = source,
                Operation::Address(_) | Operation::UpperAddress => return is_loaded,
                _ => return false,
            }
        }
        false
    }

    fn leads_to_load_exclusive(&self, start: usize) -> bool {
        let next = |&index: &usize| match flow(self.0.get(index)?) {
            Flow::Next => Some(index + 1),
            Flow::Jump => self.target(index),
            Flow::Conditional | Flow::Leave => None,
        };
        let path = std::iter::successors(Some(start), next).take(REACH);
        path.filter_map(|index| self.0.get(index)).any(|it| it.operation == Operation::LoadExclusive)
    }
}
