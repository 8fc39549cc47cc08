//! Multiplications and divisions (A4.4.3, A4.4.8).
//!
//! Fields: `n` and `m` are the factors, `a` is the addend if there is one, and `d` or the pair `h:l` the destination.

use super::{PC, Translator, WORD};
use crate::{
    guest::require,
    ir::{BinaryOp, Condition, Op, Operand, Reg, Shift, Size, Test, Width},
};

/// Which product an instruction forms, of signed halfwords unless it says otherwise.
#[derive(Clone, Copy)]
pub enum Product {
    SignedWords,
    UnsignedWords,
    /// Fields `x` and `y` select the top halves of `n` and `m`.
    Halves,
    /// The upper 32 bits of the product of a word and the half that `y` selects.
    WordByHalf,
    /// Of the products of the bottom and of the top halves. Field `x` exchanges those of `m`.
    DualSum,
    DualDifference,
}

fn signed_word(reg: Reg) -> Operand {
    Operand::extended(reg, Size::B32, true)
}

impl Translator<'_> {
    fn addend(&mut self) -> Reg {
        if self.has('a') { self.source('a') } else { Reg::ZERO }
    }

    fn multiply_add(&mut self, dst: Reg, addend: Reg, [left, right]: [Operand; 2], subtract: bool) {
        self.b.push(Op::MulAdd { width: Width::Full, dst, addend, left, right, subtract });
    }

    /// `mul`, `mla` and `mls`.
    pub fn multiply(&mut self, subtract: bool) -> Option<()> {
        let [left, right] = [self.field('n'), self.field_or('m', self.field('d'))].map(|number| self.operand(number));
        let (addend, dst) = (self.addend(), self.destination('d'));
        self.b.push(Op::MulAdd { width: WORD, dst, addend, left, right, subtract });
        if self.sets_flags() {
            self.b.flags_of_result(Size::B32, dst);
        }
        Some(())
    }

    /// A signed halfword, in the `spare` temporary where an operand can't name it.
    fn half(&mut self, src: Reg, is_top: bool, spare: Reg) -> Operand {
        if !is_top {
            return Operand::extended(src, Size::B16, true);
        }
        self.b.push(Op::Field { width: Width::Full, dst: spare, src, from: 16, length: 16, to: 0, signed: true });
        spare.into()
    }

    /// `sum = addend + product`, in 64 bits.
    fn accumulate(&mut self, product: Product, sum: Reg, addend: Reg) {
        let (n, m) = (self.source('n'), self.source('m'));
        let spares = [self.b.temporary(), self.b.temporary()];
        let (x, y) = (self.flag('x'), self.flag('y'));
        let halves = |this: &mut Self, n_top, m_top| [this.half(n, n_top, spares[0]), this.half(m, m_top, spares[1])];
        match product {
            Product::SignedWords => self.multiply_add(sum, addend, [n, m].map(signed_word), false),
            Product::UnsignedWords => self.multiply_add(sum, addend, [n.into(), m.into()], false),
            Product::Halves => {
                let factors = halves(self, x, y);
                self.multiply_add(sum, addend, factors, false);
            }
            Product::WordByHalf => {
                let half = self.half(m, y, spares[0]);
                self.multiply_add(spares[0], Reg::ZERO, [signed_word(n), half], false);
                self.b.add(sum, addend, Operand::Shifted(spares[0], Shift::Arithmetic, 16));
            }
            Product::DualSum | Product::DualDifference => {
                let bottom = halves(self, false, x);
                self.multiply_add(sum, addend, bottom, false);
                let top = halves(self, true, !x);
                self.multiply_add(sum, sum, top, matches!(product, Product::DualDifference));
            }
        }
    }

    /// With a result of 32 bits, whose overflow sets Q.
    pub fn signed_multiply(&mut self, product: Product) -> Option<()> {
        let sum = self.b.temporary();
        if self.has('a') {
            let addend = self.source('a');
            self.b.set(sum, signed_word(addend));
        }
        self.accumulate(product, sum, if self.has('a') { sum } else { Reg::ZERO });
        if self.has('a') || matches!(product, Product::DualSum) {
            self.set_q_if(Test::compare(sum, Condition::NotEqual, signed_word(sum)));
        }
        let dst = self.destination('d');
        self.b.set_at(WORD, dst, sum);
        Some(())
    }

    pub fn multiply_long(&mut self, product: Product) -> Option<()> {
        let sum = self.b.temporary();
        self.accumulate(product, sum, Reg::ZERO);
        self.set_pair(sum)
    }

    pub fn accumulate_long(&mut self, product: Product) -> Option<()> {
        let sum = self.b.temporary();
        let (low, high) = (self.source('l'), self.source('h'));
        self.b.or(sum, low, Operand::Shifted(high, Shift::Left, 32));
        self.accumulate(product, sum, sum);
        self.set_pair(sum)
    }

    pub fn umaal(&mut self) -> Option<()> {
        let sum = self.b.temporary();
        let (low, high) = (self.source('l'), self.source('h'));
        self.b.add(sum, low, high);
        let factors = [self.source('n').into(), self.source('m').into()];
        self.multiply_add(sum, sum, factors, false);
        self.set_pair(sum)
    }

    fn set_pair(&mut self, value: Reg) -> Option<()> {
        let (low, high) = (self.destination('l'), self.destination('h'));
        self.b.set_at(WORD, low, value);
        self.b.set(high, Operand::Shifted(value, Shift::Right, 32));
        if self.flag('s') {
            self.b.flags_of_result(Size::B64, value);
        }
        Some(())
    }

    /// `smmul`, `smmla` and `smmls`. Field `r` rounds.
    pub fn most_significant_word(&mut self, subtract: bool) -> Option<()> {
        require(!self.has('a') || self.field('a') != PC)?;
        let sum = self.b.temporary();
        let addend = self.addend();
        let factors = [self.source('n'), self.source('m')].map(signed_word);
        self.b.set(sum, Operand::Shifted(addend, Shift::Left, 32));
        self.multiply_add(sum, sum, factors, subtract);
        if self.flag('r') {
            self.b.add(sum, sum, 1 << 31);
        }
        let dst = self.destination('d');
        self.b.set(dst, Operand::Shifted(sum, Shift::Right, 32));
        Some(())
    }

    pub fn divide(&mut self, signed: bool) -> Option<()> {
        let (dividend, divisor, dst) = (self.source('n'), self.source('m'), self.destination('d'));
        self.binary(BinaryOp::Div { signed, by_zero: 0 }, dst, dividend, divisor);
        Some(())
    }
}
