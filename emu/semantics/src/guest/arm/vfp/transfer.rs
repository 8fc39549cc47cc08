//! Loads, stores and moves of the floating-point registers (A7.6, A7.8, A7.9). Field `t` is an integer register.

use super::super::{
    PC, Translator,
    lanes::{Lane, T, VD, VM, VN},
    memory::usage,
    translator::constant,
};
use crate::{
    guest::{Bits, require},
    ir::{BinaryOp, Op, Operand, Reg, Shift, Size},
};

/// In bytes: sixteen D registers.
const LONGEST_LIST: u32 = 128;

impl Translator<'_> {
    /// At register `n` and an offset.
    fn locate_registers(&mut self, is_load: bool, offset: u32, bytes: u32) {
        self.require_alignment_if_strict();
        let (base, offset) = match self.field('n') {
            PC => (Reg::ZERO, self.aligned_pc().wrapping_add(offset)),
            number => (Reg(number as u8), offset),
        };
        self.b.locate(usage(is_load), base, constant(offset), bytes as u8);
    }

    /// Field `i` in words, which field `u` adds.
    fn word_offset(&self) -> u32 {
        let distance = 4 * self.field('i');
        if self.flag('u') { distance } else { distance.wrapping_neg() }
    }

    /// `vldr` and `vstr`.
    pub(super) fn transfer_register(&mut self, is_load: bool) -> Option<()> {
        let register = self.float_register(VD);
        self.locate_registers(is_load, self.word_offset(), register.size.bytes().into());
        register.transfer(self.b, is_load, 0);
        Some(())
    }

    /// `vldm` and `vstm`. The old `fldmx` and `fstmx` have an odd length, and skip its last word.
    pub(super) fn transfer_registers(&mut self, is_load: bool) -> Option<()> {
        let (first, step) = (self.float_register(VD), self.word_offset());
        let count = 4 * self.field('i') / u32::from(first.size.bytes());
        let bytes = count * u32::from(first.size.bytes());
        require((1..=LONGEST_LIST).contains(&bytes) && first.number + count <= 32)?;
        require(self.flag('p') != self.flag('u') && !(self.flag('w') && self.field('n') == PC))?;
        self.locate_registers(is_load, if self.flag('p') { step } else { 0 }, bytes);
        first.transfer_run(self.b, is_load, count);
        if self.flag('w') {
            let base = self.source('n');
            self.binary(BinaryOp::Add, base, base, constant(step));
        }
        Some(())
    }

    pub(super) fn move_to_single(&mut self) -> Option<()> {
        let src = self.source('t');
        VN.read(self.word, Size::B32).write_from(self.b, src);
        Some(())
    }

    pub(super) fn move_from_single(&mut self) -> Option<()> {
        let single = VN.read(self.word, Size::B32);
        if self.field('t') != PC {
            let dst = self.destination('t');
            single.read_into(self.b, dst, false);
            return Some(());
        }
        let word = self.b.temporary();
        single.read_into(self.b, word, false);
        self.receive(word)
    }

    /// The words of a D register, or two S registers.
    fn two_words(&self) -> [Lane; 2] {
        [0, 1].map(|index| self.float_register(VM).element(Size::B32, index))
    }

    /// From registers `t` and `v`.
    pub(super) fn move_to_pair(&mut self) -> Option<()> {
        let joined = self.b.temporary();
        let [low, high] = [self.source('t'), self.source('v')];
        let [first, second] = self.two_words();
        if first.number.bit(0) {
            first.write_from(self.b, low);
            second.write_from(self.b, high);
        } else {
            self.b.or(joined, low, Operand::Shifted(high, Shift::Left, 32));
            Lane { size: Size::B64, number: first.number / 2 }.write_from(self.b, joined);
        }
        Some(())
    }

    pub(super) fn move_from_pair(&mut self) -> Option<()> {
        for (letter, word) in ['t', 'v'].into_iter().zip(self.two_words()) {
            let dst = self.destination(letter);
            word.read_into(self.b, dst, false);
        }
        Some(())
    }

    /// Element `x` of a D register.
    fn scalar(&self, size: Size) -> Lane {
        VN.double(self.word).element(size, self.field('x'))
    }

    pub(super) fn move_to_scalar(&mut self, size: Size) -> Option<()> {
        let src = self.source('t');
        self.scalar(size).write_from(self.b, src);
        Some(())
    }

    /// Field `u` makes it unsigned.
    pub(super) fn move_from_scalar(&mut self, size: Size) -> Option<()> {
        let (dst, signed) = (self.destination('t'), size != Size::B32 && !self.flag('u'));
        self.scalar(size).read_into(self.b, dst, signed);
        Some(())
    }

    /// Field `q` makes the destination a Q register.
    pub(super) fn duplicate_register(&mut self, size: Size) -> Option<()> {
        let (dst, is_quad) = (VN.double(self.word), self.flag('q'));
        require(!is_quad || dst.starts_quad())?;
        let src = self.source('t');
        self.b.push(Op::ToVector { dst: T[0], src, size });
        self.b.shuffle(size, T[0], [T[0].into(); 2], |_| Some(0));
        if is_quad {
            dst.write_quad(self.b, T[0])
        } else {
            dst.write(self.b, T[0])
        }
        Some(())
    }
}
