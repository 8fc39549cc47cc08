//! Loads and stores of the integer registers (A4.6, A4.7).
//!
//! Fields: `t` is the register that is transferred, and `v` the second of a pair. The base is `n`, and the offset is
//! the constant `i` or the shifted register `m`. Fields `p`, `u` and `w` are the manual's P, U and W; without them
//! the offset is added, and the base stays.

use trapbox_isa::alignment_rules;
use trapbox_machine::Arch;

use super::{
    LR, PC, SP, Translator, WORD,
    translator::{PcWrite, constant},
};
use crate::{
    guest::{Bits, atomic, require},
    ir::{BinaryOp, Condition, Op, Operand, Order, Reg, Shift, Size, Test, Usage},
};

#[derive(Clone, Copy)]
pub enum Transfer {
    Store(Size),
    Load(Size),
    LoadSigned(Size),
}

/// Where the words of `ldm` and `stm` lie.
#[derive(Clone, Copy)]
pub enum Block {
    IncrementAfter,
    IncrementBefore,
    DecrementAfter,
    DecrementBefore,
}

/// An addressing mode (A8.5).
#[derive(Clone, Copy)]
struct Address {
    base: Reg,
    offset: Operand,
    is_post_indexed: bool,
    /// The register that becomes `base + offset`.
    written_back: Option<u32>,
}

pub fn usage(is_load: bool) -> Usage {
    if is_load { Usage::Read } else { Usage::Write }
}

impl Translator<'_> {
    /// Checks the rule that `trapbox_isa` has for the instruction.
    fn require_alignment(&mut self) {
        for rule in alignment_rules(Arch::Arm, self.mode, self.bytes, self.b.pc) {
            let base = rule.base.map_or(Reg::ZERO, Reg);
            let (op, distance) = match rule.index {
                None if rule.allows(rule.offset as u64) => {
                    self.b.require_alignment_at(base, rule.offset as i16, rule.multiple_of);
                    continue;
                }
                None => (BinaryOp::Add, Operand::Imm(rule.offset)),
                Some((index, sign)) => (if sign < 0 { BinaryOp::Sub } else { BinaryOp::Add }, Reg(index).into()),
            };
            let address = self.b.temporary();
            self.binary(op, address, base, distance);
            self.b.require_alignment(address, rule.multiple_of);
        }
    }

    /// For all but the atomic accesses, which are always checked.
    pub fn require_alignment_if_strict(&mut self) {
        if self.strict_alignment {
            self.require_alignment();
        }
    }

    /// A constant offset counts in units of `scale` bytes.
    fn address(&mut self, n: u32, scale: u8) -> Address {
        let adds = self.field_or('u', 1) == 1;
        let is_post_indexed = self.field_or('p', 1) == 0;
        let written_back = (is_post_indexed || self.flag('w')).then_some(n);
        if self.has('m') {
            let mut offset = self.shifted_register();
            if !adds {
                let negated = self.b.temporary();
                self.binary(BinaryOp::Sub, negated, Reg::ZERO, offset);
                offset = negated.into();
            }
            return Address { base: self.register(n), offset, is_post_indexed, written_back };
        }
        let distance = self.field('i') * u32::from(scale);
        let distance = if adds { distance } else { distance.wrapping_neg() };
        let (base, offset) = match (n, written_back) {
            (PC, None) => (Reg::ZERO, self.aligned_pc().wrapping_add(distance)),
            (PC, Some(_)) => (self.in_register(constant(self.aligned_pc())), distance),
            _ => (Reg(n as u8), distance),
        };
        Address { base, offset: constant(offset), is_post_indexed, written_back }
    }

    fn locate(&mut self, Address { base, offset, is_post_indexed, .. }: Address, usage: Usage, bytes: u8) {
        self.b.locate(usage, base, if is_post_indexed { Operand::Imm(0) } else { offset }, bytes);
    }

    fn write_back(&mut self, Address { base, offset, written_back, .. }: Address) {
        if let Some(number) = written_back {
            let dst = self.written(number, PcWrite::Branch);
            self.binary(BinaryOp::Add, dst, base, offset);
        }
    }

    pub fn transfer(&mut self, transfer: Transfer) -> Option<()> {
        self.transfer_at(self.field('n'), transfer)
    }

    pub fn transfer_at(&mut self, n: u32, transfer: Transfer) -> Option<()> {
        // A32 gives the unprivileged forms P = 0 and W = 1, and Thumb has no use for both being clear.
        require(!self.is_thumb() || self.field_or('p', 1) == 1 || self.flag('w'))?;
        let (Transfer::Store(size) | Transfer::Load(size) | Transfer::LoadSigned(size)) = transfer;
        let address = self.address(n, if self.is_narrow() { size.bytes() } else { 1 });
        if let Transfer::Store(_) = transfer {
            let value = self.source('t');
            self.locate(address, Usage::Write, size.bytes());
            self.b.store(value, size, 0);
            self.write_back(address);
        } else {
            self.locate(address, Usage::Read, size.bytes());
            self.write_back(address);
            let dst = self.written(self.field('t'), PcWrite::Exchange);
            let signed = matches!(transfer, Transfer::LoadSigned(_));
            self.b.push(Op::Load { dst, size, signed, width: WORD, offset: 0 });
        }
        Some(())
    }

    /// In A32 the first is even, and the second follows it.
    fn pair(&self) -> Option<[u32; 2]> {
        let first = self.field('t');
        if self.has('v') {
            Some([first, self.field('v')])
        } else {
            first.is_multiple_of(2).then_some([first, first + 1])
        }
    }

    /// `ldrd` and `strd`.
    pub fn transfer_pair(&mut self, is_load: bool) -> Option<()> {
        let numbers = self.pair()?;
        // In A32 that would be an unprivileged form, which pairs don't have.
        require(self.is_thumb() || self.flag('p') || !self.flag('w'))?;
        self.require_alignment_if_strict();
        let mut address = self.address(self.field('n'), if self.is_thumb() { 4 } else { 1 });
        self.locate(address, usage(is_load), 8);
        if is_load && address.written_back.is_some() {
            // The loads may overwrite what the new base is made of.
            let moved = self.b.temporary();
            self.binary(BinaryOp::Add, moved, address.base, address.offset);
            address = Address { base: moved, offset: Operand::Imm(0), ..address };
        }
        for (number, offset) in numbers.into_iter().zip([0, 4]) {
            self.transfer_word(is_load, number, PcWrite::Branch, offset);
        }
        self.write_back(address);
        Some(())
    }

    fn transfer_word(&mut self, is_load: bool, number: u32, write: PcWrite, offset: u8) {
        if is_load {
            let dst = self.written(number, write);
            self.b.load(dst, Size::B32, false, offset);
        } else {
            let value = self.register(number);
            self.b.store(value, Size::B32, offset);
        }
    }

    /// `ldm` and `stm` of 32 bits. Field `r` is the list of registers.
    pub fn transfer_multiple(&mut self, is_load: bool, block: Block) -> Option<()> {
        let (n, list, writes_back) = (self.field('n'), self.field('r'), self.flag('w'));
        require(!(writes_back && list.bit(n) && (is_load || self.is_thumb())))?;
        require(!self.is_thumb() || list.count_ones() >= 2)?;
        self.transfer_block(is_load, block, n, list, writes_back)
    }

    /// `ldm` and `stm` of 16 bits. The base is written back unless it is loaded.
    pub fn transfer_low_registers(&mut self, is_load: bool) -> Option<()> {
        let (n, list) = (self.field('n'), self.field('r'));
        self.transfer_block(is_load, Block::IncrementAfter, n, list, !(is_load && list.bit(n)))
    }

    /// Field `x` adds lr to the list.
    pub fn push(&mut self) -> Option<()> {
        self.transfer_block(false, Block::DecrementBefore, SP, self.field('x') << LR | self.field('r'), true)
    }

    /// Field `x` adds pc to the list.
    pub fn pop(&mut self) -> Option<()> {
        self.transfer_block(true, Block::IncrementAfter, SP, self.field('x') << PC | self.field('r'), true)
    }

    fn transfer_block(&mut self, is_load: bool, block: Block, n: u32, list: u32, writes_back: bool) -> Option<()> {
        require(n != PC && list != 0)?;
        let (base, length) = (Reg(n as u8), 4 * i64::from(list.count_ones()));
        let (start, step) = match block {
            Block::IncrementAfter => (0, length),
            Block::IncrementBefore => (4, length),
            Block::DecrementAfter => (4 - length, -length),
            Block::DecrementBefore => (-length, -length),
        };
        self.require_alignment_if_strict();
        self.b.locate(usage(is_load), base, start, length as u8);
        for (number, place) in (0..=PC).filter(|&number| list.bit(number)).zip(0..) {
            self.transfer_word(is_load, number, PcWrite::Exchange, 4 * place);
        }
        if writes_back {
            self.binary(BinaryOp::Add, base, base, step);
        }
        Some(())
    }

    /// The registers with an atomic access's value: two for a doubleword, and else the same one twice.
    fn atomic_registers(&self, size: Size) -> Option<[Reg; 2]> {
        let numbers = if size == Size::B64 { self.pair()? } else { [self.field('t'); 2] };
        require(self.field('n') != PC && !numbers.contains(&PC))?;
        Some(numbers.map(|number| Reg(number as u8)))
    }

    fn atomic_address(&mut self) -> Reg {
        self.require_alignment();
        let base = self.source('n');
        if self.field('i') == 0 {
            return base;
        }
        let address = self.b.temporary();
        self.binary(BinaryOp::Add, address, base, constant(4 * self.field('i')));
        address
    }

    pub fn load_acquire(&mut self, size: Size) -> Option<()> {
        let [dst, _] = self.atomic_registers(size)?;
        let address = self.atomic_address();
        self.b.locate_ordered(Order::Acquire, Usage::Read, address, 0, size.bytes());
        self.b.load(dst, size, false, 0);
        Some(())
    }

    pub fn store_release(&mut self, size: Size) -> Option<()> {
        let [value, _] = self.atomic_registers(size)?;
        let address = self.atomic_address();
        self.b.locate_ordered(Order::Release, Usage::Write, address, 0, size.bytes());
        self.b.store(value, size, 0);
        Some(())
    }

    pub fn load_exclusive(&mut self, size: Size, order: Order) -> Option<()> {
        let [low, high] = self.atomic_registers(size)?;
        require(size != Size::B64 || low != high)?;
        let (address, value) = (self.atomic_address(), Reg::RESERVED_VALUE[0]);
        self.b.locate_ordered(order, Usage::Read, address, 0, size.bytes());
        self.b.load(value, size, false, 0);
        self.b.set(Reg::RESERVED_ADDRESS, address);
        self.b.set(Reg::RESERVED_SIZE, i64::from(size.bytes()));
        self.b.set_at(WORD, low, value);
        if size == Size::B64 {
            self.b.extract(high, value, 32, 32);
        }
        Some(())
    }

    /// It stores if the address is reserved and still holds what was loaded. Register `d` then gets zero, else one.
    pub fn store_exclusive(&mut self, size: Size, order: Order) -> Option<()> {
        let [low, high] = self.atomic_registers(size)?;
        let status = Reg(self.field('d') as u8);
        require(![low, high, Reg(self.field('n') as u8), Reg(PC as u8)].contains(&status))?;
        let [failed, current] = [self.b.temporary(), self.b.temporary()];
        self.regardless_of_condition(|b| b.set(failed, 1));
        let address = self.atomic_address();
        let skip_unless_equal = |left, right: Operand| Op::SkipIf(Test::compare(left, Condition::NotEqual, right));
        self.b.push(skip_unless_equal(Reg::RESERVED_SIZE, i64::from(size.bytes()).into()));
        self.b.push(skip_unless_equal(Reg::RESERVED_ADDRESS, address.into()));
        self.b.locate_ordered(order, Usage::Modify, address, 0, size.bytes());
        self.b.load(current, size, false, 0);
        self.b.push(skip_unless_equal(current, Reg::RESERVED_VALUE[0].into()));
        if size == Size::B64 {
            self.b.or(current, low, Operand::Shifted(high, Shift::Left, 32));
        }
        self.b.store(if size == Size::B64 { current } else { low }, size, 0);
        self.b.set(failed, 0);
        self.b.push(Op::Join);
        self.skip_unless_passed();
        self.b.set(status, failed);
        self.clrex()
    }

    pub fn clrex(&mut self) -> Option<()> {
        atomic::clear_reservation(self.b);
        Some(())
    }

    /// `swp` and `swpb`, which store register `m`. Linux emulates them where the CPU has dropped them.
    pub fn swap(&mut self, size: Size) -> Option<()> {
        let numbers = ['t', 'n', 'm'].map(|letter| self.field(letter));
        require(!numbers.contains(&PC))?;
        let [dst, address, value] = numbers.map(|number| Reg(number as u8));
        let old = self.b.temporary();
        self.b.require_alignment(address, size.bytes());
        self.b.locate(Usage::Modify, address, 0, size.bytes());
        self.b.load(old, size, false, 0);
        self.b.store(value, size, 0);
        self.b.set(dst, old);
        Some(())
    }
}
