//! Tells an LSE instruction that runs only on CPUs that have it, as in the helpers of `-moutline-atomics`.
//!
//! libgcc, compiler-rt, Rust and Go pick their own registers and branches, but all do the same: they test a global
//! flag, use LSE where it is set, and use a load-exclusive where it is clear. The load-exclusive is what tells this
//! from `if (flag) atomic_add(...)` in code that was simply compiled for LSE.

use super::Use;

/// How many instructions are read on each side of the LSE one.
const WINDOW: usize = 64;
/// How many instructions may lie between two steps of the guard.
const REACH: usize = 8;

pub(super) fn is_guarded(found: &Use<'_>) -> bool {
    let before = found.before.as_rchunks::<4>().1;
    let before = &before[before.len().saturating_sub(WINDOW)..];
    let after = found.bytes.as_chunks::<4>().0.iter().take(WINDOW);
    let words = before.iter().chain(after).map(|word| u32::from_le_bytes(*word)).collect();
    Code(words).is_guarded(before.len())
}

/// The encodings are those of the Arm Architecture Reference Manual, section C4.1.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    /// `b`, with its distance in instructions.
    Jump(isize),
    /// `b.cond`, `cbz`, `cbnz`, `tbz` or `tbnz`.
    Conditional(isize),
    /// `ret` or `br`.
    Leave,
}

fn flow(word: u32) -> Flow {
    let signed = |high: u32, low: u32| ((word << (31 - high)) as i32 >> (31 - high + low)) as isize;
    match word {
        _ if word & 0xfc00_0000 == 0x1400_0000 => Flow::Jump(signed(25, 0)),
        _ if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => Flow::Conditional(signed(23, 5)),
        _ if word & 0x7e00_0000 == 0x3600_0000 => Flow::Conditional(signed(18, 5)),
        _ if word & 0xfe20_0000 == 0xd600_0000 => Flow::Leave,
        _ => Flow::Next,
    }
}

/// `Rd` or `Rt`.
fn first_register(word: u32) -> u32 {
    word & 31
}

/// `Rn`.
fn second_register(word: u32) -> u32 {
    word >> 5 & 31
}

/// `ldxr`, `ldaxr`, `ldxp` or `ldaxp`. With a size below 32 bits, the encoding of a pair is `casp`.
fn is_load_exclusive(word: u32) -> bool {
    word & 0x3fe0_0000 == 0x0840_0000 || word & 0xbfe0_0000 == 0x8860_0000
}

/// `ldr` with an unsigned offset, or `ldar`, of any size.
fn is_load(word: u32) -> bool {
    word & 0x3fc0_0000 == 0x3940_0000 || word & 0x3fff_fc00 == 0x08df_fc00
}

/// `adr` or `adrp`.
fn is_address(word: u32) -> bool {
    word & 0x1f00_0000 == 0x1000_0000
}

/// `add` or `and` with an immediate.
fn is_adjustment(word: u32) -> bool {
    matches!(word & 0x7f80_0000, 0x1100_0000 | 0x1200_0000)
}

/// Whether the instruction surely gives the register a value: data processing, or a load.
fn writes(word: u32, register: u32) -> bool {
    let is_processing = word & 0x1c00_0000 == 0x1000_0000 || word & 0x0e00_0000 == 0x0a00_0000;
    first_register(word) == register && (is_processing || word & 0x0c40_0000 == 0x0840_0000)
}

struct Code(Vec<u32>);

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
            match flow(self.0[index - 1]) {
                Flow::Next => {}
                Flow::Conditional(_) => return self.side_with_lse(index - 1) == Some(index),
                Flow::Jump(_) | Flow::Leave => return has_guard,
            }
        }
        false
    }

    fn target(&self, branch: usize) -> Option<usize> {
        match flow(self.0[branch]) {
            Flow::Jump(distance) | Flow::Conditional(distance) => branch.checked_add_signed(distance),
            Flow::Next | Flow::Leave => None,
        }
    }

    /// Where a branch goes on if the flag is set. `None` where it is no guard.
    fn side_with_lse(&self, branch: usize) -> Option<usize> {
        let (test, register, is_taken_if_set) = self.test(branch)?;
        let (taken, next) = (self.target(branch)?, branch + 1);
        let (set, clear) = if is_taken_if_set { (taken, next) } else { (next, taken) };
        (set != clear && self.holds_global(test, register) && self.leads_to_load_exclusive(clear)).then_some(set)
    }

    /// The instruction that tests a register for a branch, the register, and whether the branch is taken if it is set.
    fn test(&self, branch: usize) -> Option<(usize, u32, bool)> {
        let word = self.0[branch];
        // cbz, cbnz, tbz, tbnz
        if word & 0x7c00_0000 == 0x3400_0000 {
            return Some((branch, first_register(word), word & 1 << 24 != 0));
        }
        let is_taken_if_equal = match word & 0xff00_001f {
            0x5400_0000 => true,
            0x5400_0001 => false,
            _ => return None,
        };
        let test = branch.checked_sub(1)?;
        let is_equal_if_set = match self.0[test] {
            // cmp with 0, tst with an immediate
            word if word & 0x7fff_fc1f == 0x7100_001f || word & 0x7f80_001f == 0x7200_001f => false,
            // cmp with 1
            word if word & 0x7fff_fc1f == 0x7100_041f => true,
            _ => return None,
        };
        Some((test, second_register(self.0[test]), is_taken_if_equal == is_equal_if_set))
    }

    /// Whether the register was loaded from a pc-relative address, perhaps through the GOT.
    fn holds_global(&self, test: usize, mut register: u32) -> bool {
        let mut is_loaded = false;
        for &word in self.0[..test].iter().rev().take(REACH).take_while(|&&word| flow(word) == Flow::Next) {
            if !writes(word, register) {
                continue;
            }
            if !is_load(word) && !is_adjustment(word) {
                return is_loaded && is_address(word);
            }
            is_loaded |= is_load(word);
            register = second_register(word);
        }
        false
    }

    fn leads_to_load_exclusive(&self, start: usize) -> bool {
        let next = |&index: &usize| match flow(*self.0.get(index)?) {
            Flow::Next => Some(index + 1),
            Flow::Jump(_) => self.target(index),
            Flow::Conditional(_) | Flow::Leave => None,
        };
        let path = std::iter::successors(Some(start), next).take(REACH);
        path.filter_map(|index| self.0.get(index)).any(|&word| is_load_exclusive(word))
    }
}
