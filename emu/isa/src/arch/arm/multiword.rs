//! `ldrd`, `strd`, `ldm`, `stm`, `push` and `pop`. The CPU traps where they are misaligned, and Linux then does the
//! transfer word by word (arch/arm/mm/alignment.c).

use trapbox_machine::{Arch, Mode, Registers};

use super::{Encoding, LR, PC, SP};
use crate::{
    Cpu, Trap,
    alignment::{AlignmentRule, Rescue},
    bits::Bits,
    execute::Step,
};

/// A transfer between integer registers and consecutive words.
pub struct Multiword {
    is_load: bool,
    registers: List,
    base: u32,
    /// From the base to the first word.
    start: Distance,
    /// What is added to the base afterwards.
    writeback: Option<Distance>,
}

#[derive(Clone, Copy)]
enum List {
    Pair([u32; 2]),
    /// A bit for each register.
    Mask(u32),
}

#[derive(Clone, Copy)]
enum Distance {
    Constant(i64),
    /// A register, and 1 or -1.
    Register(u8, i8),
}

pub fn rescue(_: &Cpu, bytes: &[u8], registers: &Registers) -> Option<Rescue> {
    let mode = registers.mode(Arch::Arm);
    let is_pc_aligned = mode == Mode::Thumb || registers.pc.is_multiple_of(4);
    let transfer = Multiword::decode(Encoding::fetch(mode, bytes)?)?;
    (is_pc_aligned && transfer.is_misaligned(registers)).then_some(Rescue::Kernel)
}

impl Multiword {
    pub fn decode(encoding: Encoding) -> Option<Self> {
        let transfer = match encoding {
            Encoding::A32(word) if word >> 28 == 15 => return None,
            Encoding::A32(word) if word.bits(27, 25) == 0b100 => Self::multiple(word),
            Encoding::A32(word) if word & 0x0e10_00d0 == 0x0000_00d0 => Self::a32_dual(word)?,
            Encoding::Thumb32(word) if word & 0xfe40_0000 == 0xe800_0000 => Self::multiple(word),
            Encoding::Thumb32(word) if word & 0xfe40_0000 == 0xe840_0000 && word & 0x0120_0000 != 0 => {
                Self::thumb_dual(word)
            }
            Encoding::Thumb16(half) => Self::multiple(as_a32_multiple(half)?),
            _ => return None,
        };
        (transfer.base != PC && !matches!(transfer.registers, List::Mask(0))).then_some(transfer)
    }

    fn multiple(word: u32) -> Self {
        let mask = word.bits(15, 0);
        let size = 4 * i64::from(mask.count_ones());
        Self {
            is_load: word.bit(20),
            registers: List::Mask(mask),
            base: word.bits(19, 16),
            // Decrement after, increment after, decrement before, increment before.
            start: Distance::Constant([4 - size, 0, -size, 4][word.bits(24, 23) as usize]),
            writeback: word.bit(21).then_some(Distance::Constant(if word.bit(23) { size } else { -size })),
        }
    }

    fn a32_dual(word: u32) -> Option<Self> {
        let first = word.bits(15, 12);
        let distance = match (word.bit(22), word.bits(3, 0)) {
            (true, low) => Distance::Constant(i64::from(sign(word)) * i64::from(word.bits(11, 8) << 4 | low)),
            (false, PC) => return None,
            (false, index) => Distance::Register(index as u8, sign(word)),
        };
        (first.is_multiple_of(2) && first != LR).then(|| Self::dual(word, !word.bit(5), first + 1, distance))
    }

    fn thumb_dual(word: u32) -> Self {
        let distance = Distance::Constant(i64::from(sign(word)) * i64::from(4 * word.bits(7, 0)));
        Self::dual(word, word.bit(20), word.bits(11, 8), distance)
    }

    fn dual(word: u32, is_load: bool, second: u32, distance: Distance) -> Self {
        let is_pre_indexed = word.bit(24);
        Self {
            is_load,
            registers: List::Pair([word.bits(15, 12), second]),
            base: word.bits(19, 16),
            start: if is_pre_indexed { distance } else { Distance::Constant(0) },
            writeback: (!is_pre_indexed || word.bit(21)).then_some(distance),
        }
    }

    pub fn rule(&self) -> AlignmentRule {
        let at_base = AlignmentRule::new(self.base as usize, 0, 4);
        match self.start {
            Distance::Constant(offset) => AlignmentRule { offset, ..at_base },
            Distance::Register(index, sign) => AlignmentRule { index: Some((index, sign)), ..at_base },
        }
    }

    pub fn is_misaligned(&self, registers: &Registers) -> bool {
        self.rule().offender(registers).is_some()
    }

    pub fn execute(&self, step: &mut Step) -> Result<(), Trap> {
        let before = step.registers.gpr;
        let from_base = |distance| {
            let distance = match distance {
                Distance::Constant(constant) => constant,
                Distance::Register(index, sign) => before[usize::from(index)] as i64 * i64::from(sign),
            };
            before[self.base as usize].wrapping_add_signed(distance) & 0xffff_ffff
        };
        let numbers: Vec<u32> = match self.registers {
            List::Pair(pair) => pair.to_vec(),
            List::Mask(mask) => (0..=PC).filter(|&number| mask.bit(number)).collect(),
        };
        let mut after = before;
        for (place, number) in (0..).zip(numbers) {
            let address = (from_base(self.start) + 4 * place) & 0xffff_ffff;
            match (self.is_load, number) {
                // The kernel sets pc alone, so such a return can't change between ARM and Thumb.
                (true, PC) => {
                    let ignored_bits = if step.registers.mode(Arch::Arm) == Mode::Thumb { 1 } else { 3 };
                    step.next = step.load(address, 4)? as u64 & !ignored_bits;
                }
                (true, _) => after[number as usize] = step.load(address, 4)? as u64,
                (false, PC) => step.store(address, 4, (step.registers.pc + 8).into())?,
                (false, _) => step.store(address, 4, before[number as usize].into())?,
            }
        }
        if let Some(distance) = self.writeback {
            after[self.base as usize] = from_base(distance);
        }
        step.registers.gpr = after;
        Ok(())
    }
}

/// From the U bit.
fn sign(word: u32) -> i8 {
    if word.bit(23) { 1 } else { -1 }
}

/// The `ldm` or `stm` that does the same as a 16-bit instruction.
fn as_a32_multiple(half: u32) -> Option<u32> {
    const STMIA: u32 = 0xe880_0000;
    const STMDB: u32 = 0xe900_0000;
    const LDMIA: u32 = 0xe890_0000;
    const WRITEBACK: u32 = 1 << 21;
    let (low_registers, base) = (half.bits(7, 0), half.bits(10, 8));
    let rest = match half >> 9 {
        // push
        0x5a => STMDB | WRITEBACK | SP << 16 | half.bits(8, 8) << LR,
        // pop
        0x5e => LDMIA | WRITEBACK | SP << 16 | half.bits(8, 8) << PC,
        0x60..=0x63 => STMIA | WRITEBACK | base << 16,
        0x64..=0x67 if low_registers.bit(base) => LDMIA | base << 16,
        0x64..=0x67 => LDMIA | WRITEBACK | base << 16,
        _ => return None,
    };
    Some(rest | low_registers)
}
