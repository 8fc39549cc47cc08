//! Tells ARM, Thumb and data apart without mapping symbols. Branches lead from known functions to more code and its
//! mode, and loads to literal pools. Only where nothing leads is there a guess, and each is made afresh.

use std::collections::BTreeMap;

use trapbox_isa::{Class, Condition, Cpu, Description, Operation, Route, classify, describe};
use trapbox_machine::{BranchKind, Mode};

use super::data;
use crate::{functions::Functions, sweep::Piece};

/// How many instructions are tried before a guess is believed.
const TRIED_INSTRUCTIONS: usize = 48;
/// How many words show whether code is ARM.
const SAMPLED_WORDS: usize = 8;

/// What a halfword is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Unknown,
    /// It starts an instruction.
    First(Mode),
    Second,
    Data,
}

/// Places are offsets in `code`, which starts aligned. Instructions are read as if those were their addresses.
struct Explorer<'a> {
    cpu: &'a Cpu,
    code: &'a [u8],
    marks: Vec<Mark>,
    /// Where branches lead.
    targets: Vec<(usize, Mode)>,
    /// Where calls return to, unless they never do: then a pool may be there, which later code will show.
    after_calls: BTreeMap<usize, Mode>,
}

/// The runs of code in a piece, each with its mode.
pub fn find_code<'a>(whole: Piece<'a>, functions: &Functions, cpu: &Cpu) -> Vec<Piece<'a>> {
    let whole = whole.part((whole.address.wrapping_neg() % 4) as usize..whole.bytes.len());
    let starts = functions.all.iter().filter(|function| function.section == whole.section);
    let offset = |address: u64| usize::try_from(address.checked_sub(whole.address)?).ok();
    let mut explorer = Explorer {
        cpu,
        code: whole.bytes,
        marks: vec![Mark::Unknown; whole.bytes.len() / 2],
        targets: starts.filter_map(|function| offset(function.addresses.start).zip(function.mode)).collect(),
        after_calls: BTreeMap::new(),
    };
    explorer.explore();

    let mut runs: Vec<(std::ops::Range<usize>, Mode)> = Vec::new();
    for (offset, mark) in (0..).step_by(2).zip(explorer.marks) {
        match (mark, runs.last_mut().filter(|(run, _)| run.end == offset)) {
            (Mark::First(mode), Some((run, same))) if mode == *same => run.end += 2,
            (Mark::Second, Some((run, _))) => run.end += 2,
            (Mark::First(mode), _) => runs.push((offset..offset + 2, mode)),
            _ => {}
        }
    }
    runs.into_iter().map(|(run, mode)| Piece { mode, is_certain: true, ..whole.part(run) }).collect()
}

impl<'a> Explorer<'a> {
    fn explore(&mut self) {
        let mut last_mode = Mode::Thumb;
        for index in 0..self.marks.len() {
            self.follow_all();
            if self.marks[index] == Mark::Unknown {
                self.targets.extend(self.guess(2 * index, last_mode).map(|mode| (2 * index, mode)));
                self.follow_all();
            }
            if let Mark::First(mode) = self.marks[index] {
                last_mode = mode;
            }
        }
    }

    fn follow_all(&mut self) {
        loop {
            if let Some((start, mode)) = self.targets.pop() {
                self.follow(start, mode);
            } else if let Some((start, mode)) = self.after_calls.pop_first() {
                self.targets.extend(self.is_plausible(start, mode).then_some((start, mode)));
            } else {
                return;
            }
        }
    }

    /// Marks code up to where control leaves it, and the data that it reads.
    fn follow(&mut self, mut offset: usize, mode: Mode) {
        // How many more instructions an `it` governs.
        let mut governed = 0_u8;
        while let Some((bytes, instruction)) = self.instruction(offset, mode) {
            let next = offset + bytes.len();
            self.marks[offset / 2..next / 2].fill(Mark::Second);
            self.marks[offset / 2] = Mark::First(mode);
            if let Some(data) = data::read_by(&instruction, mode, self.code) {
                self.marks.get_mut(data.start / 2..data.end.div_ceil(2)).unwrap_or_default().fill(Mark::Data);
            }
            if let Some(branch) = instruction.branch {
                self.targets.extend(branch.target.map(|target| (target as usize, branch.mode)));
                // The cases of ARM's `add pc, pc, ...` follow it.
                let has_cases = mode == Mode::Standard && instruction.operation == Operation::AddPc;
                if governed == 0 && branch.condition == Condition::Always && !has_cases {
                    return self.after_calls.extend(branch.kind.is_call().then_some((next, mode)));
                }
            }
            governed = match instruction.operation {
                Operation::IfThen { count } => count,
                _ => governed.saturating_sub(1),
            };
            offset = next;
        }
    }

    fn guess(&self, offset: usize, last_mode: Mode) -> Option<Mode> {
        // Most ARM instructions have the condition "always". The second halves of Thumb's rarely look so.
        let words = (0..SAMPLED_WORDS).map_while(|index| self.instruction(offset + 4 * index, Mode::Standard));
        let (mut count, mut like_arm) = (0, 0);
        for (bytes, instruction) in words {
            let branch = instruction.branch.map(|branch| branch.kind);
            count += 1;
            let is_usual = matches!(bytes[3], 0xe0..=0xe5 | 0xe8..=0xeb);
            let is_possible = matches!(bytes[3], 0xe0..=0xef | 0xf2..=0xf5) || branch == Some(BranchKind::Jump);
            like_arm += usize::from(is_usual || is_possible && last_mode == Mode::Standard);
            if branch.is_some_and(|kind| !kind.is_call()) && bytes[3] >> 4 == 0xe {
                break;
            }
        }
        // One word is too little to leave Thumb for, unless it is `bx lr`.
        let is_enough = count >= 2 || self.code[offset..].starts_with(&[0x1e, 0xff, 0x2f, 0xe1]);
        let is_arm = match last_mode {
            Mode::Standard => 2 * like_arm >= count,
            Mode::Thumb => is_enough && 3 * like_arm >= 2 * count,
        };
        let modes: &[Mode] = if is_arm { &[Mode::Standard, Mode::Thumb] } else { &[Mode::Thumb] };
        modes.iter().copied().find(|mode| self.is_plausible(offset, *mode))
    }

    /// Whether there are instructions up to a branch or to known code, and no zeros, which pools are full of.
    fn is_plausible(&self, start: usize, mode: Mode) -> bool {
        let mut offset = start;
        for _ in 0..TRIED_INSTRUCTIONS {
            match self.instruction(offset, mode) {
                Some((_, instruction)) if instruction.branch.is_some() => return true,
                Some((bytes, _)) if bytes.iter().any(|byte| *byte != 0) => offset += bytes.len(),
                _ => return offset > start && self.marks.get(offset / 2) == Some(&Mark::First(mode)),
            }
        }
        true
    }

    /// Its bytes and what it does. `None` where the place is taken, or holds no instruction.
    fn instruction(&self, offset: usize, mode: Mode) -> Option<(&'a [u8], Description)> {
        let rest = self.code.get(offset..).filter(|_| mode == Mode::Thumb || offset.is_multiple_of(4))?;
        let shape = self.cpu.shape(mode, rest)?;
        let bytes = &rest[..shape.length.into()];
        let is_free = self.marks[offset / 2..(offset + bytes.len()) / 2].iter().all(|mark| *mark == Mark::Unknown);
        let is_defined = || shape.route != Route::Traps || classify(self.cpu.arch(), mode, bytes) != Class::Undefined;
        let is_plausible = is_free && !belongs_to_other_mode(mode, bytes) && is_defined();
        is_plausible.then(|| Some((bytes, describe(self.cpu.arch(), mode, bytes, offset as u64)?)))?
    }
}

/// Whether these bytes are common in the other instruction set, and in this one a NEON instruction that nobody writes.
fn belongs_to_other_mode(mode: Mode, instruction: &[u8]) -> bool {
    match (mode, instruction) {
        // The first half of Thumb's `mov.w` or `b<c>.w`, and a load or store at pc.
        (Mode::Standard, [.., third, 0xf4]) => third & 0x1f == 0x0f,
        // ARM's `bx` and `blx`.
        (Mode::Thumb, [0x10..=0x3f, 0xff, 0x2f, last]) => last & 0xf == 1,
        _ => false,
    }
}
