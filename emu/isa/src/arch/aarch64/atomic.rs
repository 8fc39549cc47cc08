//! Exclusive, ordered and atomic accesses, and the alignment of every A64 load and store.
//!
//! Such an access must be aligned to its size. With FEAT_LSE2 it need only lie within 16 aligned bytes
//! (`AArch64.UnalignedAccessFaults` in the Arm ARM). Engines know only the first rule, so the rest are emulated here.

use trapbox_machine::{Exception, Mode, Registers, Reservation};

use super::{
    SP,
    execute::{get, set, without_tag},
    extensions::LSE2,
};
use crate::{
    Cpu, Trap,
    alignment::{AlignmentRule, Rescue, Rules},
    bits::{Bits, sign_extend, word},
    execute::Step,
};

pub struct Atomic {
    word: u32,
    operation: Operation,
    /// The bytes of one register's part.
    element: usize,
    is_pair: bool,
    offset: i64,
}

#[derive(Clone, Copy)]
enum Operation {
    /// With the width that the sign is extended to, if it is.
    LoadAcquire(Option<u32>),
    StoreRelease,
    LoadExclusive,
    StoreExclusive,
    CompareAndSwap,
    /// `ldadd` to `ldumin`, and `swp`.
    Modify,
}

pub fn rules(_: Mode, bytes: &[u8], _: u64) -> Rules {
    word(bytes).map_or([None; 2], |word| [stack_rule(word), Atomic::decode(word).map(|atomic| atomic.rule())])
}

/// Linux sets SCTLR_EL1.SA0, so any load or store through sp wants it a multiple of 16.
fn stack_rule(word: u32) -> Option<AlignmentRule> {
    let is_literal = word & 0x3b00_0000 == 0x1800_0000;
    let is_prefetch =
        word & 0xffc0_0000 == 0xf980_0000 || word & 0xffe0_0c00 == 0xf880_0000 || word & 0xffe0_0c00 == 0xf8a0_0800;
    let has_base = word & 0x0a00_0000 == 0x0800_0000 && !is_literal && !is_prefetch;
    (has_base && word.register(5) == SP).then(|| AlignmentRule::new(SP, 0, 16))
}

pub fn check_stack_pointer(word: u32, registers: &Registers) -> Result<(), Trap> {
    let offender = stack_rule(word).and_then(|rule| rule.offender(registers));
    offender.map_or(Ok(()), |address| Err(Trap::Exception(Exception::Misaligned { address })))
}

pub fn rescue(cpu: &Cpu, bytes: &[u8], registers: &Registers) -> Option<Rescue> {
    let atomic = Atomic::decode(word(bytes)?)?;
    let is_rescued = atomic.is_misaligned(registers) && atomic.is_allowed(cpu, registers);
    (is_rescued && registers.pc.is_multiple_of(4)).then_some(Rescue::Hardware)
}

impl Atomic {
    pub fn decode(word: u32) -> Option<Self> {
        let single = |operation| Self { word, operation, element: 1 << word.bits(31, 30), is_pair: false, offset: 0 };
        let pair = |operation| Self { element: 4 << word.bits(30, 30), is_pair: true, ..single(operation) };
        let is_load = word.bit(22);
        let exclusive = if is_load { Operation::LoadExclusive } else { Operation::StoreExclusive };
        Some(match word {
            _ if word & 0x3f00_0000 == 0x0800_0000 => match (word.bit(23), word.bit(21)) {
                // ldxr and stxr
                (false, false) => single(exclusive),
                // ldxp and stxp
                (false, true) if word.bit(31) => pair(exclusive),
                // casp
                (false, true) => pair(Operation::CompareAndSwap),
                // ldar and ldlar
                (true, false) if is_load => single(Operation::LoadAcquire(None)),
                // stlr and stllr
                (true, false) => single(Operation::StoreRelease),
                (true, true) => single(Operation::CompareAndSwap),
            },
            _ if word & 0x3f20_0c00 == 0x3820_0000 && word.bits(15, 12) <= 8 => single(Operation::Modify),
            // ldapr
            _ if word & 0x3fff_fc00 == 0x38bf_c000 => single(Operation::LoadAcquire(None)),
            // stlur and ldapur
            _ if word & 0x3f20_0c00 == 0x1900_0000 => {
                let operation = match word.bits(23, 22) {
                    0 => Operation::StoreRelease,
                    1 => Operation::LoadAcquire(None),
                    2 => Operation::LoadAcquire(Some(64)),
                    _ => Operation::LoadAcquire(Some(32)),
                };
                Self { offset: word.signed_bits(20, 12), ..single(operation) }
            }
            _ => return None,
        })
    }

    fn size(&self) -> usize {
        self.element << u32::from(self.is_pair)
    }

    fn rule(&self) -> AlignmentRule {
        AlignmentRule::new(self.word.register(5), self.offset, self.size() as u8)
    }

    /// With its tag.
    fn address(&self, registers: &Registers) -> u64 {
        registers.gpr[self.word.register(5)].wrapping_add_signed(self.offset)
    }

    pub fn is_misaligned(&self, registers: &Registers) -> bool {
        self.rule().offender(registers).is_some()
    }

    fn is_allowed(&self, cpu: &Cpu, registers: &Registers) -> bool {
        let is_within_16_bytes = (self.address(registers) % 16) as usize + self.size() <= 16;
        !self.is_misaligned(registers) || cpu.allowed.contains(LSE2) && is_within_16_bytes
    }

    pub fn execute(&self, step: &mut Step) -> Result<(), Trap> {
        let tagged = self.address(step.registers);
        if !self.is_allowed(step.cpu, step.registers) {
            return Err(Trap::Exception(Exception::Misaligned { address: tagged }));
        }
        let (address, size) = (without_tag(tagged), self.size());
        let [rt, rt2, rs] = [0, 10, 16].map(|low| self.word.register(low));
        let reservation = |value: u128| Reservation {
            address: tagged,
            size: size as u64,
            value: [value as u64, (value >> 64) as u64],
        };
        match self.operation {
            Operation::LoadAcquire(signed_to) => {
                let value = step.load(address, size)? as u64;
                let extend = |width| sign_extend(value, 8 * size as u32) as u64 & u64::MAX >> (64 - width);
                set(step.registers, rt, signed_to.map_or(value, extend));
            }
            Operation::StoreRelease => step.store(address, size, get(step.registers, rt).into())?,
            Operation::LoadExclusive => {
                let value = step.load(address, size)?;
                step.registers.reservation = reservation(value);
                self.write(step.registers, [rt, rt2], value);
            }
            Operation::StoreExclusive => {
                let held = step.registers.reservation;
                let succeeds =
                    held.size != 0 && held.address == tagged && held == reservation(step.load(address, size)?);
                if succeeds {
                    step.store(address, size, self.read(step.registers, [rt, rt2]))?;
                }
                step.registers.reservation = Reservation::default();
                set(step.registers, rs, (!succeeds).into());
            }
            Operation::CompareAndSwap => {
                let old = step.load(address, size)?;
                let is_equal = old == self.read(step.registers, [rs, rs | 1]);
                // It needs permission to write even where the comparison fails.
                step.store(address, size, if is_equal { self.read(step.registers, [rt, rt | 1]) } else { old })?;
                self.write(step.registers, [rs, rs | 1], old);
            }
            Operation::Modify => {
                let old = step.load(address, size)? as u64;
                step.store(address, size, self.modified(old, get(step.registers, rs)).into())?;
                set(step.registers, rt, old);
            }
        }
        Ok(())
    }

    fn element_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.element)
    }

    /// The first register, or both for a pair, as they would lie in memory.
    fn read(&self, registers: &Registers, numbers: [usize; 2]) -> u128 {
        let [low, high] = numbers.map(|number| u128::from(get(registers, number) & self.element_mask()));
        if self.is_pair { high << (8 * self.element) | low } else { low }
    }

    fn write(&self, registers: &mut Registers, [low, high]: [usize; 2], value: u128) {
        set(registers, low, value as u64 & self.element_mask());
        if self.is_pair {
            set(registers, high, (value >> (8 * self.element)) as u64);
        }
    }

    fn modified(&self, old: u64, operand: u64) -> u64 {
        let operand = operand & self.element_mask();
        let signed = |value| sign_extend(value, 8 * self.element as u32);
        match self.word.bits(15, 12) {
            0 => old.wrapping_add(operand),
            1 => old & !operand,
            2 => old ^ operand,
            3 => old | operand,
            4 => signed(old).max(signed(operand)) as u64,
            5 => signed(old).min(signed(operand)) as u64,
            6 => old.max(operand),
            7 => old.min(operand),
            _ => operand,
        }
    }
}
