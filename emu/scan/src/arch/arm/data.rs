//! The data that ARM and Thumb instructions read from among the code.

use std::ops::Range;

use trapbox_isa::{Description, Operation};
use trapbox_machine::Mode;

const LONGEST_TABLE: usize = 4096;

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u32> {
    Some(bytes.get(offset..offset + size)?.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte)))
}

/// The literal or the table that the instruction reads. Its address and the result are offsets in `code`.
pub fn read_by(instruction: &Description, mode: Mode, code: &[u8]) -> Option<Range<usize>> {
    let (start, size) = match instruction.operation {
        Operation::LoadLiteral { address, size: size @ 4.. } => (address as usize, size.into()),
        // Of a 64-bit constant or a table of cases.
        Operation::Address(address) if mode == Mode::Thumb && address > instruction.address => {
            (address as usize, word_table(code.get(address as usize..)?))
        }
        Operation::TableBranch { entry_size } => {
            let start = instruction.address as usize + usize::from(instruction.length);
            (start, branch_table(code.get(start..)?, entry_size.into()))
        }
        _ => return None,
    };
    Some(start..start + size)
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
