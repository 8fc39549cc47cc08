//! What single ARM and Thumb instructions say of the bytes around them.

use std::ops::Range;

use trapbox_machine::Mode;

const LONGEST_TABLE: usize = 4096;

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u32> {
    Some(bytes.get(offset..offset + size)?.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte)))
}

/// Whether a branch may lead to the next instruction. `instruction` is all of its bytes.
pub fn may_fall_through(mode: Mode, instruction: &[u8]) -> bool {
    match (mode, instruction) {
        // add pc, pc, ...
        (Mode::Standard, [_, 0xf0..=0xff, 0x8f, 0xe0]) => true,
        (Mode::Standard, [.., top]) => top >> 4 < 14,
        // b<c> and cbz
        (_, [_, top]) => top >> 4 == 0xd || top & 0xf5 == 0xb1,
        (_, [_, 0xf0..=0xf7, _, second]) => second & 0xd0 == 0x80,
        _ => false,
    }
}

/// Whether these bytes are common in the other instruction set, and in this one a NEON instruction that nobody writes.
pub fn belongs_to_other_mode(mode: Mode, instruction: &[u8]) -> bool {
    match (mode, instruction) {
        // The first half of Thumb's `mov.w` or `b<c>.w`, and a load or store at pc.
        (Mode::Standard, [.., third, 0xf4]) => third & 0x1f == 0x0f,
        // ARM's `bx` and `blx`.
        (Mode::Thumb, [0x10..=0x3f, 0xff, 0x2f, last]) => last & 0xf == 1,
        _ => false,
    }
}

/// How many instructions an `it` governs; zero for any other instruction.
pub fn governed(instruction: &[u8]) -> u32 {
    match instruction {
        [mask, 0xbf] => 4 - mask.trailing_zeros().min(4),
        _ => 0,
    }
}

/// The mode at the target of a direct branch: `blx` switches.
pub fn mode_at_target(mode: Mode, instruction: &[u8]) -> Mode {
    match (mode, instruction) {
        (Mode::Standard, [.., 0xfa | 0xfb]) => Mode::Thumb,
        (Mode::Thumb, [_, 0xf0..=0xf7, _, second]) if second & 0xd0 == 0xc0 => Mode::Standard,
        _ => mode,
    }
}

/// The literal or the table that the instruction at `offset` reads, as offsets in `code`, which starts aligned.
pub fn data(mode: Mode, code: &[u8], offset: usize, length: usize) -> Option<Range<usize>> {
    match mode {
        Mode::Standard => arm_data(number(code, offset, 4)? as usize, offset + 8),
        Mode::Thumb => thumb_data(code, offset, length),
    }
}

fn literal(pc: usize, is_ahead: bool, distance: usize, size: usize) -> Option<Range<usize>> {
    let start = if is_ahead { pc + distance } else { pc.checked_sub(distance)? };
    Some(start..start + size)
}

fn arm_data(word: usize, pc: usize) -> Option<Range<usize>> {
    let (distance, size) = match word & 0x0f7f_0000 {
        // ldr and vldr
        0x051f_0000 => (word & 0xfff, 4),
        0x0d1f_0000 | 0x0d5f_0000 => (4 * (word & 0xff), 4 << (word >> 8 & 1)),
        _ => return None,
    };
    literal(pc, word >> 23 & 1 == 1, distance, size)
}

fn thumb_data(code: &[u8], offset: usize, length: usize) -> Option<Range<usize>> {
    let first = number(code, offset, 2)? as usize;
    let second = if length == 4 { number(code, offset + 2, 2)? as usize } else { 0 };
    let (pc, is_ahead) = ((offset + 4) & !3, first & 0x80 != 0);
    // adr, of a 64-bit constant or a table of cases
    let table = |distance| literal(pc, true, distance, word_table(code.get(pc + distance..)?));
    match first {
        // ldr, ldr.w, ldrd and vldr
        0x4800..=0x4fff => literal(pc, true, 4 * (first & 0xff), 4),
        0xf85f | 0xf8df => literal(pc, is_ahead, second & 0xfff, 4),
        0xe95f | 0xe9df => literal(pc, is_ahead, 4 * (second & 0xff), 8),
        0xed1f | 0xed5f | 0xed9f | 0xeddf => literal(pc, is_ahead, 4 * (second & 0xff), 4 << (second >> 8 & 1)),
        0xa000..=0xa7ff => table(4 * (first & 0xff)),
        0xf20f | 0xf60f if second < 0x8000 => table((first & 0x400) << 1 | (second & 0x7000) >> 4 | second & 0xff),
        0xe8df if second & 0xffe0 == 0xf000 => {
            literal(offset + 4, true, 0, branch_table(&code[offset + 4..], 1 + (second >> 4 & 1)))
        }
        _ => None,
    }
}

/// The cases of a switch lie near each other, whether the table has their offsets or their addresses.
fn word_table(bytes: &[u8]) -> usize {
    let first = number(bytes, 0, 4).unwrap_or(0);
    let is_near = |word: u32, base: u32| (word.wrapping_sub(base) as i32).unsigned_abs() < 1 << 16;
    let is_entry = |index: &usize| number(bytes, 4 * index, 4).is_some_and(|it| is_near(it, 0) || is_near(it, first));
    4 * (0..LONGEST_TABLE).take_while(is_entry).count().max(2)
}

/// The table of `tbb` or `tbh` ends where the nearest of its cases starts.
fn branch_table(bytes: &[u8], entry_size: usize) -> usize {
    let (mut size, mut end) = (0, LONGEST_TABLE);
    while let Some(entry) = number(bytes, size, entry_size).filter(|&entry| size < end && 2 * entry as usize > size) {
        (size, end) = (size + entry_size, end.min(2 * entry as usize));
    }
    size
}
