//! Loads, stores and atomics.

use trapbox_isa::Route;

use super::{SP, destination, integer::extended_register, or_sp, source, structures, vreg, width_of};
use crate::{
    guest::{
        Bits, Instruction,
        atomic::{self, Update},
        require,
    },
    ir::{BinaryOp, Builder, Condition, Op, Operand, Reg, Shift, Size, Test, Usage, Width},
};

/// What moves between one register and memory.
#[derive(Clone, Copy)]
struct Transfer {
    log2_bytes: u32,
    is_vector: bool,
    usage: Usage,
    /// For a load that extends the sign.
    signed_to: Option<Width>,
}

impl Transfer {
    fn new(log2_bytes: u32, is_vector: bool, is_load: bool) -> Self {
        Self { log2_bytes, is_vector, usage: if is_load { Usage::Read } else { Usage::Write }, signed_to: None }
    }

    fn signed(log2_bytes: u32, width: Width) -> Self {
        Self { signed_to: Some(width), ..Self::new(log2_bytes, false, true) }
    }

    /// From the fields that single loads and stores have. `None` for a prefetch, and for what is reserved.
    fn single(word: u32) -> Option<Self> {
        match (word.bit(26), word.bits(31, 30), word.bits(23, 22)) {
            (is_vector, size, 0 | 1) => Some(Self::new(size, is_vector, word.bit(22))),
            (true, 0, _) => Some(Self::new(4, true, word.bit(22))),
            (false, size @ (0 | 1), _) | (false, size @ 2, 2) => Some(Self::signed(size, width_of(!word.bit(22)))),
            _ => None,
        }
    }

    fn bytes(self) -> u8 {
        1 << self.log2_bytes
    }

    /// For the register whose number starts at bit `low`.
    fn emit(self, b: &mut Builder, word: u32, low: u32, offset: u8) {
        let (bytes, size) = (self.bytes(), Size::from_log2(self.log2_bytes));
        let (signed, width) = (self.signed_to.is_some(), self.signed_to.unwrap_or(Width::Full));
        b.push(match (self.usage, self.is_vector) {
            (Usage::Read, true) => Op::LoadVector { dst: vreg(word, low), bytes, offset },
            (Usage::Read, false) => Op::Load { dst: destination(word, low), size, signed, width, offset },
            (_, true) => Op::StoreVector { src: vreg(word, low).into(), bytes, offset },
            (_, false) => Op::Store { src: source(word, low), size, offset },
        });
    }

    /// Accesses memory for the registers at `lows`, and then moves the base register on by `step`.
    fn perform(self, b: &mut Builder, word: u32, lows: &[u32], offset: Operand, step: Option<i64>) -> Option<()> {
        let base = or_sp(word, 5);
        // The architecture leaves open what happens where one register gets two values.
        require(step.is_none() || self.is_vector || lows.iter().all(|&low| destination(word, low) != base))?;
        b.locate(self.usage, base, offset, self.bytes() * lows.len() as u8);
        (0..).zip(lows).for_each(|(index, &low)| self.emit(b, word, low, index * self.bytes()));
        if let Some(step) = step {
            b.add(base, base, step);
        }
        Some(())
    }
}

pub fn decode(b: &mut Builder, instruction: &Instruction) -> Option<()> {
    let word = instruction.word;
    if word & 0x3b00_0000 == 0x1800_0000 {
        return literal(b, word);
    }
    if is_prefetch(word) {
        return Some(());
    }
    // What `trapbox_isa` emulates for the other engine always has its stack pointer checked.
    let checks_sp = instruction.strict_alignment || instruction.shape.route != Route::Native;
    if checks_sp && or_sp(word, 5) == SP {
        b.require_alignment(SP, 16);
    }
    match (word.bits(29, 28), word.bit(26)) {
        (0, true) => structures::decode(b, word),
        (0, false) if !word.bit(24) => exclusive(b, word),
        (1, false) if word & 0x0020_0c00 == 0 => {
            let (transfer, offset) = (Transfer::single(word)?, word.signed_bits(20, 12));
            b.add(Reg::T0, or_sp(word, 5), offset);
            b.require_alignment(Reg::T0, transfer.bytes());
            transfer.perform(b, word, &[0], offset.into(), None)
        }
        (2, _) => pair(b, word),
        (3, _) => single(b, word),
        _ => None,
    }
}

/// Some of them aren't native, since Unicorn gets them wrong.
pub fn is_atomic_operation(word: u32) -> bool {
    word & 0x3f20_0c00 == 0x3820_0000
}

fn is_prefetch(word: u32) -> bool {
    word & 0xffc0_0000 == 0xf980_0000 || word & 0xffe0_0c00 == 0xf880_0000 || word & 0xffe0_4c00 == 0xf8a0_4800
}

fn literal(b: &mut Builder, word: u32) -> Option<()> {
    let transfer = match (word.bit(26), word.bits(31, 30)) {
        (false, 2) => Transfer::signed(2, Width::Full),
        (is_vector, 3) => return require(!is_vector),
        (is_vector, size) => Transfer::new(2 + size, is_vector, true),
    };
    b.locate(Usage::Read, Reg::ZERO, (b.pc as i64).wrapping_add(word.signed_bits(23, 5) * 4), transfer.bytes());
    transfer.emit(b, word, 0, 0);
    Some(())
}

fn pair(b: &mut Builder, word: u32) -> Option<()> {
    let (is_load, mode) = (word.bit(22), word.bits(24, 23));
    let transfer = match (word.bit(26), word.bits(31, 30)) {
        (true, size @ ..3) => Transfer::new(2 + size, true, is_load),
        (false, size @ (0 | 2)) => Transfer::new(2 + size / 2, false, is_load),
        (false, 1) if is_load && mode != 0 => Transfer::signed(2, Width::Full),
        _ => return None,
    };
    require(!is_load || word.number(0) != word.number(10))?;
    let offset = word.signed_bits(21, 15) << transfer.log2_bytes;
    transfer.perform(b, word, &[0, 10], if mode == 1 { 0 } else { offset }.into(), (mode & 1 == 1).then_some(offset))
}

fn single(b: &mut Builder, word: u32) -> Option<()> {
    if is_atomic_operation(word) {
        return atomic_operation(b, word);
    }
    let (transfer, unscaled) = (Transfer::single(word)?, word.signed_bits(20, 12));
    let (offset, step) = match (word.bit(24), word.bit(21), word.bits(11, 10)) {
        (true, ..) => ((i64::from(word.bits(21, 10)) << transfer.log2_bytes).into(), None),
        (_, false, 0) => (unscaled.into(), None),
        (_, false, 1) => (0.into(), Some(unscaled)),
        (_, false, 2) if !transfer.is_vector => (unscaled.into(), None),
        (_, false, 3) => (unscaled.into(), Some(unscaled)),
        (_, true, 2) if word.bit(14) => {
            (extended_register(word, (word.bits(12, 12) * transfer.log2_bytes) as u8), None)
        }
        _ => return None,
    };
    transfer.perform(b, word, &[0], offset, step)
}

/// A load-acquire or a store-release.
fn ordered(b: &mut Builder, word: u32, is_load: bool) -> Option<()> {
    let transfer = Transfer::new(word.bits(31, 30), false, is_load);
    b.require_alignment(or_sp(word, 5), transfer.bytes());
    transfer.perform(b, word, &[0], 0.into(), None)
}

fn atomic_operation(b: &mut Builder, word: u32) -> Option<()> {
    let update = match word.bits(15, 12) {
        0 => Update::Binary(BinaryOp::Add),
        1 => Update::Binary(BinaryOp::AndNot),
        2 => Update::Binary(BinaryOp::Xor),
        3 => Update::Binary(BinaryOp::Or),
        4 => Update::Keep(Condition::Greater),
        5 => Update::Keep(Condition::Less),
        6 => Update::Keep(Condition::Above),
        7 => Update::Keep(Condition::Below),
        8 => Update::Swap,
        12 if word.bits(23, 16) == 0xbf => return ordered(b, word, true),
        _ => return None,
    };
    let registers = [destination(word, 0), or_sp(word, 5), source(word, 16)];
    atomic::modify(b, update, Size::from_log2(word.bits(31, 30)), false, registers);
    Some(())
}

fn exclusive(b: &mut Builder, word: u32) -> Option<()> {
    let (size, address, is_load) = (Size::from_log2(word.bits(31, 30)), or_sp(word, 5), word.bit(22));
    let (status, [low, high]) = (destination(word, 16), Reg::RESERVED_VALUE);
    match (word.bit(23), word.bit(21), size) {
        (true, false, _) => ordered(b, word, is_load)?,
        (true, true, _) => compare_and_swap(b, word, size, 1)?,
        (false, true, Size::B8 | Size::B16) => compare_and_swap(b, word, size.doubled().doubled(), 2)?,
        (false, false, _) if is_load => {
            atomic::load_reserved(b, address, size, 1, false);
            b.set(destination(word, 0), low);
        }
        (false, false, _) => atomic::store_conditional(b, status, address, size, &[source(word, 0)], false),
        (false, true, _) if is_load => {
            require(word.number(0) != word.number(10))?;
            let is_wide = size == Size::B64;
            atomic::load_reserved(b, address, Size::B64, 1 + u8::from(is_wide), false);
            b.set_at(width_of(is_wide), destination(word, 0), low);
            b.set(destination(word, 10), if is_wide { high.into() } else { Operand::Shifted(low, Shift::Right, 32) });
        }
        (false, true, Size::B64) => {
            atomic::store_conditional(b, status, address, size, &[source(word, 0), source(word, 10)], false);
        }
        (false, true, _) => {
            b.set_at(Width::Unsigned32, Reg::T2, source(word, 0));
            b.or(Reg::T2, Reg::T2, Operand::Shifted(source(word, 10), Shift::Left, 32));
            atomic::store_conditional(b, status, address, Size::B64, &[Reg::T2], false);
        }
    }
    Some(())
}

/// Of one register, or of an even one and the next.
fn compare_and_swap(b: &mut Builder, word: u32, size: Size, count: u8) -> Option<()> {
    require(word.number(10) == 31 && (word.number(0) | word.number(16)).is_multiple_of(count))?;
    // The instruction as it would be for each register alone, with its offset and a place for the old value.
    let parts =
        (0..count).map(|index| (word + u32::from(index) * 0x1_0001, index * size.bytes())).zip([Reg::T0, Reg::T1]);
    b.require_alignment(or_sp(word, 5), size.bytes() * count);
    b.locate(Usage::Modify, or_sp(word, 5), 0, size.bytes() * count);
    parts.clone().for_each(|((_, offset), old)| b.load(old, size, false, offset));
    for ((part, _), old) in parts.clone() {
        b.push(Op::SkipIf(Test::compare(old, Condition::NotEqual, Operand::extended(source(part, 16), size, false))));
    }
    parts.clone().for_each(|((part, offset), _)| b.store(source(part, 0), size, offset));
    b.push(Op::Join);
    parts.for_each(|((part, _), old)| b.set(destination(part, 16), old));
    Some(())
}
