//! SSE4.2's string comparisons. See the Intel SDM, volume 2, section 4.1.

use super::{Instruction, Operands, XMM0};
use crate::{
    guest::x86_64::{RAX, RCX, RDX},
    ir::{Flags, Helper, Op, Operand, Reg, Shift, Size, Units},
    soft::collect_lanes,
};

/// Bits of the immediate.
const WORDS: u8 = 1;
const SIGNED: u8 = 2;
const NEGATED: u8 = 0x10;
const ONLY_VALID_NEGATED: u8 = 0x20;
/// For a mask, it asks for whole lanes.
const MOST_SIGNIFICANT: u8 = 0x40;

/// Bits of the helper's third input.
const HAS_LENGTHS: u64 = 1;
const GIVES_MASK: u64 = 2;
/// The helper returns the flags, and from this bit on the index.
const INDEX_SHIFT: u8 = 8;

const COMPARE: Helper = Helper { name: "compare_strings", run: compare };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Index,
    Mask,
}

/// With the size of `lengths`, those are in `rax` and `rdx`. Otherwise the strings end at a zero.
pub fn compare_strings(x: &mut Instruction<'_>, lengths: Option<Size>, output: Output) {
    let [first, second] = [RAX, RDX].map(|reg| lengths.map_or(Reg::ZERO, |size| x.extended(reg, size, true)));
    let form = (HAS_LENGTHS * u64::from(lengths.is_some())) | (GIVES_MASK * u64::from(output == Output::Mask));
    let outcome = x.copy(form as i64);
    x.call_on_vectors(COMPARE, outcome, &[first, second, outcome]);
    x.b.push(Op::SetFlags(outcome.into()));
    if output == Output::Index {
        x.b.set(RCX, Operand::Shifted(outcome, Shift::Right, INDEX_SHIFT));
    }
}

fn characters(vector: u128, control: u8) -> [i32; 16] {
    let bytes = vector.to_le_bytes();
    let word = |index: usize| [bytes[2 * index % 16], bytes[(2 * index + 1) % 16]];
    match (control & WORDS != 0, control & SIGNED != 0) {
        (false, false) => bytes.map(i32::from),
        (false, true) => bytes.map(|byte| (byte as i8).into()),
        (true, false) => std::array::from_fn(|index| u16::from_le_bytes(word(index)).into()),
        (true, true) => std::array::from_fn(|index| i16::from_le_bytes(word(index)).into()),
    }
}

/// A bit for each of the `count` places of the text: the manual's IntRes1.
fn aggregate(control: u8, pattern: &[i32], text: &[i32], count: usize) -> u32 {
    fn places(count: usize, holds: impl Fn(usize) -> bool) -> u32 {
        (0..count).fold(0, |bits, place| bits | u32::from(holds(place)) << place)
    }
    const EQUAL_ANY: u8 = 0;
    const RANGES: u8 = 1;
    const EQUAL_EACH: u8 = 2;
    let ranges = pattern.as_chunks::<2>().0;
    match control >> 2 & 3 {
        EQUAL_ANY => places(text.len(), |place| pattern.contains(&text[place])),
        RANGES => places(text.len(), |place| ranges.iter().any(|&[low, high]| (low..=high).contains(&text[place]))),
        EQUAL_EACH => places(count, |place| pattern.get(place) == text.get(place)),
        _ => places(count, |start| pattern.iter().zip(start..count).all(|(wanted, at)| text.get(at) == Some(wanted))),
    }
}

fn compare(units: &mut Units<'_>, [first_length, second_length, form]: [u64; 3], argument: u32) -> u64 {
    let Operands { left, right, imm8: control, .. } = Operands::of(units, argument);
    let size = if control & WORDS == 0 { Size::B8 } else { Size::B16 };
    let count = usize::from(16 / size.bytes());
    let length = |characters: &[i32; 16], given: u64| match form & HAS_LENGTHS {
        0 => characters[..count].iter().position(|&character| character == 0).unwrap_or(count),
        _ => (given as i64).unsigned_abs().min(count as u64) as usize,
    };
    let [pattern, text] = [left, right].map(|vector| characters(vector, control));
    let pattern = &pattern[..length(&pattern, first_length)];
    let text = &text[..length(&text, second_length)];
    let mut found = aggregate(control, pattern, text, count);
    if control & NEGATED != 0 {
        found ^= (1 << if control & ONLY_VALID_NEGATED == 0 { count } else { text.len() }) - 1;
    }
    if form & GIVES_MASK != 0 {
        let lanes = collect_lanes(size, count as u8, |place| u64::from(found >> place & 1).wrapping_neg());
        units[XMM0] = if control & MOST_SIGNIFICANT == 0 { found.into() } else { lanes };
    }
    let index = match found {
        0 => count as u32,
        _ if control & MOST_SIGNIFICANT == 0 => found.trailing_zeros(),
        _ => found.ilog2(),
    };
    let mut flags = Flags::empty();
    flags.set(Flags::C, found == 0);
    flags.set(Flags::V, found & 1 != 0);
    flags.set(Flags::N, pattern.len() < count);
    flags.set(Flags::Z, text.len() < count);
    u64::from(index) << INDEX_SHIFT | u64::from(flags.bits())
}
