//! 32-bit Arm code without mapping symbols: literal pools and switch tables are found through the instructions that
//! use them, and the instruction set by how the code looks.

use std::{collections::HashSet, ops::Range};

use trapbox_isa::Shape;
use trapbox_machine::{BranchKind, Mode};

#[derive(Default)]
pub(super) struct Guesser {
    /// Addresses of halfwords.
    data: HashSet<u64>,
    /// Whether control can't fall into what follows, so that it may be another function.
    has_ended: bool,
}

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u32> {
    Some(bytes.get(offset..offset + size)?.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte)))
}

impl Guesser {
    pub fn is_data(&self, address: u64) -> bool {
        self.data.contains(&address)
    }

    /// Most ARM instructions have the condition "always".
    pub fn mode_of(bytes: &[u8], address: u64, current: Mode) -> Mode {
        let words = || (0..6).filter_map(|index| number(bytes, 4 * index, 4));
        // Thumb's VFP and NEON instructions start with such a nibble too.
        let like_arm = words().filter(|word| matches!(word >> 24, 0xe0..=0xe5 | 0xe8..=0xeb | 0xf2..=0xf5)).count();
        let needed = if current == Mode::Thumb { 4 } else { 1 };
        if address.is_multiple_of(4) && like_arm >= needed { Mode::Standard } else { Mode::Thumb }
    }

    /// Takes note of an instruction, and returns the mode of the next.
    pub fn after(&mut self, mode: Mode, shape: Shape, bytes: &[u8], address: u64) -> Mode {
        let (misalignment, length) = (address as usize % 4, usize::from(shape.length));
        let data = if mode == Mode::Thumb { thumb_data(bytes, length, misalignment) } else { arm_data(bytes) };
        self.data.extend(data.unwrap_or_default().map(|offset| address.wrapping_add(offset as u64) & !1));
        let is_conditional = mode == Mode::Standard && bytes[3] >> 4 != 14;
        let is_padding = matches!(bytes[..length], [0, 0 | 0xbf] | [0xaf, 0xf3, 0, 0x80] | [0, 0xf0, 0x20, 0xe3]);
        let leaves = matches!(shape.branch, Some(BranchKind::Return | BranchKind::IndirectJump | BranchKind::Jump));
        self.has_ended = leaves && !is_conditional || self.has_ended && is_padding;
        if !self.has_ended {
            return mode;
        }
        let at = |offset: usize| address.wrapping_add(offset as u64);
        let next = (length..bytes.len()).step_by(2).find(|&offset| !self.is_data(at(offset)));
        next.map_or(mode, |next| Self::mode_of(&bytes[next..], at(next), mode))
    }
}

/// Offsets from the instruction. A pool that lies before its load has been read already.
fn arm_data(bytes: &[u8]) -> Option<Range<usize>> {
    let word = number(bytes, 0, 4)? as usize;
    let (offset, size) = match word & 0x0fff_0000 {
        0x059f_0000 => (word & 0xfff, 4),
        0x0d9f_0000 | 0x0ddf_0000 => (4 * (word & 0xff), 4 << (word >> 8 & 1)),
        _ => return None,
    };
    Some(8 + offset..8 + offset + size)
}

fn thumb_data(bytes: &[u8], length: usize, misalignment: usize) -> Option<Range<usize>> {
    let first = number(bytes, 0, 2)? as usize;
    let second = if length == 4 { number(bytes, 2, 2)? as usize } else { 0 };
    let base = 4_usize.checked_sub(misalignment)?;
    let (offset, size) = match first {
        // ldr, ldr.w, ldrd and vldr
        0x4800..=0x4fff => (4 * (first & 0xff), 4),
        0xf8df => (second & 0xfff, 4),
        0xe9df => (4 * (second & 0xff), 8),
        0xed9f | 0xeddf => (4 * (second & 0xff), 4 << (second >> 8 & 1)),
        // adr, of a 64-bit constant or a table of offsets
        0xa000..=0xa7ff => (4 * (first & 0xff), offset_table(bytes.get(base + 4 * (first & 0xff)..)?)),
        0xf20f | 0xf60f => {
            let offset = (first & 0x400) << 1 | (second & 0x7000) >> 4 | second & 0xff;
            (offset, offset_table(bytes.get(base + offset..)?))
        }
        0xe8df if second & 0xffe0 == 0xf000 => return Some(4..4 + branch_table(&bytes[4..], 1 + (second >> 4 & 1))),
        _ => return None,
    };
    Some(base + offset..base + offset + size)
}

const LONGEST_TABLE: usize = 4096;

fn offset_table(bytes: &[u8]) -> usize {
    let is_offset =
        |index: &usize| number(bytes, 4 * index, 4).is_some_and(|word| (word as i32).unsigned_abs() < 1 << 16);
    4 * (0..LONGEST_TABLE).take_while(is_offset).count().max(2)
}

/// The table of `tbb` or `tbh` ends where the nearest of its cases starts.
fn branch_table(bytes: &[u8], entry_size: usize) -> usize {
    let (mut size, mut end) = (0, LONGEST_TABLE);
    while let Some(entry) = number(bytes, size, entry_size).filter(|&entry| size < end && 2 * entry as usize > size) {
        (size, end) = (size + entry_size, end.min(2 * entry as usize));
    }
    size
}
