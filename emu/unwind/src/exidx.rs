//! arm's exception tables, as the Exception Handling ABI defines them. They hold at calls, not between them.

use trapbox_loader::{AddressMap, Image};
use trapbox_machine::Arch;

use crate::{
    End, Process, Registers,
    registers::{FLOAT, Index, indices},
};

const SP: Index = 13;
const LR: Index = 14;
const PC: Index = 15;
const CANNOT_UNWIND: u32 = 1;
const COMPACT: u32 = 1 << 31;

pub(crate) struct Table {
    /// Sorted: a function's address, and the address and value of its entry's second word.
    entries: Vec<(u32, u32, u32)>,
    /// Where the code section at an address starts.
    sections: AddressMap<u64>,
}

/// Resolves a 31-bit offset from its own place.
fn prel31(place: u32, word: u32) -> u32 {
    place.wrapping_add_signed((word << 1) as i32 >> 1)
}

impl Table {
    pub fn new(image: &Image) -> Self {
        let mut entries = Vec::new();
        for (address, bytes) in image.exidx() {
            for (n, words) in bytes.as_chunks().0.as_chunks().0.iter().enumerate() {
                let [function, data] = words.map(u32::from_le_bytes);
                let place = (address as u32).wrapping_add(8 * n as u32);
                entries.push((
                    Arch::Arm.code_address(prel31(place, function).into()) as u32,
                    place.wrapping_add(4),
                    data,
                ));
            }
        }
        entries.sort_by_key(|entry| entry.0);
        let code = image.sections().iter().rev().filter(|section| section.is_code);
        Self { entries, sections: code.map(|section| (section.addresses(), section.address)).collect() }
    }

    /// The unwind instructions for a file address. `None` where there is no entry, or it says `cantunwind`.
    pub fn program(&self, image: &Image, address: u64) -> Result<Option<Vec<u8>>, End> {
        let end = self.entries.partition_point(|entry| u64::from(entry.0) <= address);
        let Some(&(start, place, data)) = self.entries[..end].last() else { return Ok(None) };
        // An entry has no length, but none reaches into another section.
        if data == CANNOT_UNWIND || self.sections.get(address).is_some_and(|section| u64::from(start) < *section) {
            return Ok(None);
        }
        let program = if data & COMPACT != 0 {
            instructions(&data.to_le_bytes())
        } else {
            image.bytes_at(prel31(place, data).into()).and_then(|entry| instructions(&entry))
        };
        program.map(Some).ok_or_else(|| End::bad_table("an entry is cut short, or names an unknown personality"))
    }
}

/// Instructions are packed into words from the most significant byte down, after a header that the model decides.
fn instructions(entry: &[u8]) -> Option<Vec<u8>> {
    let words: &[[u8; 4]] = entry.as_chunks().0;
    let (words, header, more_words) = match *words.first()? {
        [_, _, _, 0x80] => (words, 1, 0),
        [_, _, count, 0x81 | 0x82] => (words, 2, count),
        [_, _, _, 0x83..=0xff] => return None,
        // The generic model: after the personality routine, the layout that gcc's and LLVM's routines share.
        _ => (&words[1..], 1, words.get(1)?[3]),
    };
    Some(
        words
            .get(..=usize::from(more_words))?
            .iter()
            .flat_map(|word| word.iter().rev().copied())
            .skip(header)
            .collect(),
    )
}

/// The caller's registers.
pub(crate) fn run(program: &[u8], process: &dyn Process, callee: &Registers) -> Result<Registers, End> {
    let mut machine = Machine { process, registers: callee.clone() };
    machine.registers.put(PC, None);
    let mut program = program.iter().copied();
    while let Some(opcode) = program.next().filter(|&opcode| opcode != 0xb0) {
        machine.execute(opcode, &mut program)?;
    }
    let registers = machine.registers;
    let mut caller = registers.keeping(callee.abi().preserved | 1 << SP);
    caller.jump(registers.at(PC).map_or_else(|| registers.require(LR), Ok)?);
    Ok(caller)
}

struct Machine<'a> {
    process: &'a dyn Process,
    registers: Registers,
}

impl Machine<'_> {
    fn execute(&mut self, opcode: u8, rest: &mut impl Iterator<Item = u8>) -> Result<(), End> {
        let mut operand = || rest.next().map(u64::from).ok_or_else(|| End::bad_table("an instruction is cut short"));
        let spare = || End::bad_table(format_args!("the unwind instruction {opcode:#04x} is reserved"));
        let low = |bits: u32| u64::from(opcode) & ((1 << bits) - 1);
        match opcode {
            0x00..=0x3f => self.advance(4 * low(6) + 4),
            0x40..=0x7f => self.advance((4 * low(6) + 4).wrapping_neg()),
            0x80..=0x8f => match low(4) << 8 | operand()? {
                0 => Err(End::NoUnwindInfo(self.registers.pc)),
                mask => self.pop(mask << 4),
            },
            0x9d | 0x9f => Err(spare()),
            0x90..=0x9e => self.registers.require(opcode & 15).map(|value| self.registers.put(SP, Some(value))),
            0xa0..=0xaf => self.pop(((2 << low(3)) - 1) << 4 | u64::from(opcode >> 3 & 1) << LR),
            0xb1 => match operand()? {
                mask @ 1..=15 => self.pop(mask),
                _ => Err(spare()),
            },
            0xb2 => {
                let mut count = 0;
                for shift in (0..35).step_by(7) {
                    let byte = operand()?;
                    count |= (byte & 0x7f) << shift;
                    if byte < 0x80 {
                        break;
                    }
                }
                self.advance(0x204 + 4 * count)
            }
            // FSTMFDX stores one word more than VPUSH.
            0xb3 => operand().and_then(|range| self.pop_doubles(range >> 4, range & 15)).and_then(|()| self.advance(4)),
            0xb8..=0xbf => self.pop_doubles(8, low(3)).and_then(|()| self.advance(4)),
            0xc8 => operand().and_then(|range| self.pop_doubles(16 + (range >> 4), range & 15)),
            0xc9 => operand().and_then(|range| self.pop_doubles(range >> 4, range & 15)),
            0xd0..=0xd7 => self.pop_doubles(8, low(3)),
            // iWMMXt's registers are skipped.
            0xc0..=0xc5 => self.advance(8 * (low(3) + 1)),
            0xc6 => self.advance(8 * ((operand()? & 15) + 1)),
            0xc7 => match operand()? {
                mask @ 1..=15 => self.advance(4 * u64::from(mask.count_ones())),
                _ => Err(spare()),
            },
            _ => Err(spare()),
        }
    }

    fn advance(&mut self, bytes: u64) -> Result<(), End> {
        self.registers.put(SP, Some(self.registers.require(SP)?.wrapping_add(bytes)));
        Ok(())
    }

    fn pop(&mut self, mask: u64) -> Result<(), End> {
        let sp = self.registers.require(SP)?;
        self.advance(4 * u64::from(mask.count_ones()))?;
        for (slot, index) in (0..).zip(indices(mask)) {
            self.registers.put(index, Some(self.process.word(self.registers.arch, sp + 4 * slot)?));
        }
        Ok(())
    }

    fn pop_doubles(&mut self, first: u64, more: u64) -> Result<(), End> {
        if first + more > 31 {
            return Err(End::bad_table("an instruction pops registers past d31"));
        }
        for number in first..=first + more {
            let value = self.process.number(self.registers.require(SP)?, 8).ok();
            self.registers.put(FLOAT + number as Index, value);
            self.advance(8)?;
        }
        Ok(())
    }
}
