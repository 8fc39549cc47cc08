//! Generated code that is nonsense as it stands, and makes sense once its bytes are swapped.

use trapbox_isa::Class;
use trapbox_machine::{Arch, BranchKind, Mode};

use super::Case;
use crate::{Cause, Fault};

const EXAMINED_BYTES: usize = 512;
const SHOWN_INSTRUCTIONS: usize = 12;
/// A third to a half of all words are instructions, so only a long run of them, or a return, shows anything.
const CONVINCING_RUN: usize = 24;

/// One or two bytes spell a return by chance.
const SHORTEST_SWAPPED_CODE: usize = 4;

#[derive(Clone, Copy)]
enum Swap {
    /// Each unit of this many bytes was stored with its most significant byte first.
    Units(usize),
    /// The same for RISC-V code that mixes instructions of two and four bytes.
    RiscvInstructions,
    /// 32-bit Thumb instructions were stored as little-endian words, but their first halfword comes first.
    ThumbHalves,
}

impl Swap {
    fn candidates(arch: Arch, mode: Mode) -> &'static [Self] {
        match (arch, mode) {
            (Arch::Riscv64, _) => &[Self::Units(4), Self::RiscvInstructions, Self::Units(2), Self::Units(8)],
            (Arch::Arm, Mode::Thumb) => &[Self::ThumbHalves, Self::Units(2), Self::Units(4)],
            _ => &[Self::Units(4), Self::Units(8)],
        }
    }

    fn undo(self, bytes: &[u8]) -> Vec<u8> {
        let mut swapped = bytes.to_vec();
        let mut rest = &mut swapped[..];
        while rest.len() >= 4 {
            let length = match self {
                Self::Units(length) => length.min(rest.len()),
                Self::RiscvInstructions => {
                    if rest[3] & 3 == 3 {
                        4
                    } else {
                        2
                    }
                }
                Self::ThumbHalves => {
                    if rest[3] >= 0xe8 {
                        4
                    } else {
                        2
                    }
                }
            };
            let (unit, after) = rest.split_at_mut(length);
            match self {
                Self::ThumbHalves => unit.rotate_left(2),
                _ => unit.reverse(),
            }
            rest = after;
        }
        swapped
    }

    fn hint(self) -> &'static str {
        match self {
            Self::ThumbHalves => "store a 32-bit Thumb instruction as two little-endian halfwords, the high one first",
            _ => {
                "store instructions with their lowest byte first: a listing prints each as a number, highest byte first"
            }
        }
    }
}

/// With the address at which the swapped code starts.
pub(super) fn diagnose(case: &Case<'_>) -> Option<(Fault, u64)> {
    let entry = case.generated_entry().filter(|entry| case.is_executable(*entry))?;
    let (bytes, mode) = (case.bytes(entry, EXAMINED_BYTES), case.mode());
    if reads_as_meant(case, entry, &bytes) {
        return None;
    }
    let (swap, swapped, length) = Swap::candidates(case.arch(), mode).iter().find_map(|swap| {
        let swapped = swap.undo(&bytes);
        let length = sensible_length(case, mode, &swapped).filter(|length| *length >= SHORTEST_SWAPPED_CODE)?;
        Some((swap, swapped, length))
    })?;
    let mut fault = case.fault(Cause::ByteOrder, "the generated code has its bytes in the wrong order", swap.hint());
    fault.details.extend(case.whereabouts(entry));
    let decoded = trapbox_isa::disassemble_run(case.arch(), mode, &swapped[..length], entry);
    fault.related_code = case.lines(&swapped, entry, &decoded[..decoded.len().min(SHOWN_INSTRUCTIONS)]);
    Some((fault, entry))
}

/// Whether the bytes as they stand are instructions, of any CPU, up to a return or to a trap at pc.
fn reads_as_meant(case: &Case<'_>, entry: u64, bytes: &[u8]) -> bool {
    let (arch, mode) = (case.arch(), case.mode());
    let is_instruction =
        |rest: &[u8]| trapbox_isa::classify(arch, mode, rest) != Class::Undefined && !rest.starts_with(&[0; 4]);
    let to_pc = bytes.get(case.pc().wrapping_sub(entry) as usize..).unwrap_or_default();
    let is_trap = trapbox_isa::classify(arch, mode, to_pc) == Class::Deliberate && !to_pc.starts_with(&[0; 2]);
    // A swapped word may be a trap by chance. Only where instructions are short may a swapped return be chance too.
    is_trap && (arch == Arch::X86_64 || mode == Mode::Thumb)
        || length_up_to_an_exit(case, mode, bytes, is_instruction).is_some()
}

/// One word proves nothing, but its reader may recognise it.
pub(super) fn swapped_word(case: &Case<'_>) -> Option<String> {
    let bytes = Swap::Units(4).undo(&case.bytes(case.pc(), 4));
    let instruction = trapbox_isa::disassemble(case.arch(), case.mode(), &bytes, case.pc());
    let is_plausible = case.arch() != Arch::X86_64 && instruction.length == 4 && is_usable(case, case.mode(), &bytes);
    is_plausible.then(|| format!("with its bytes swapped this one word would be `{}`", instruction.text))
}

/// How many bytes read as code for this CPU that ends as code does; `None` where nonsense comes first.
pub(super) fn sensible_length(case: &Case<'_>, mode: Mode, bytes: &[u8]) -> Option<usize> {
    length_up_to_an_exit(case, mode, bytes, |rest| is_usable(case, mode, rest))
}

fn length_up_to_an_exit(case: &Case<'_>, mode: Mode, bytes: &[u8], accepts: impl Fn(&[u8]) -> bool) -> Option<usize> {
    let mut offset = 0;
    for _ in 0..CONVINCING_RUN {
        let rest = bytes.get(offset..).filter(|rest| accepts(rest))?;
        let shape = case.cpu.shape(mode, rest)?;
        offset += usize::from(shape.length);
        if matches!(shape.branch, Some(BranchKind::Return | BranchKind::IndirectJump))
            && is_unconditional(case, mode, rest)
        {
            break;
        }
    }
    Some(offset)
}

fn is_usable(case: &Case<'_>, mode: Mode, bytes: &[u8]) -> bool {
    let is_valid = matches!(trapbox_isa::classify(case.arch(), mode, bytes), Class::Valid { .. });
    is_valid && case.cpu.missing_extension(mode, bytes).is_none() && !bytes.starts_with(&[0; 4])
}

/// Nearly every word is some conditional ARM instruction.
fn is_unconditional(case: &Case<'_>, mode: Mode, bytes: &[u8]) -> bool {
    (case.arch(), mode) != (Arch::Arm, Mode::Standard) || bytes.get(3).is_some_and(|top| top >> 4 == 0xe)
}
