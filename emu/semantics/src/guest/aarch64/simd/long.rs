//! Integer instructions whose operands and result differ in size.

use super::{Simd, T};
use crate::{
    guest::{Bits, require},
    ir::{LaneOp, Size, Source, Vreg},
};

impl Simd<'_> {
    pub(super) fn three_different(&mut self, opcode: u32) -> Option<()> {
        match opcode {
            9 | 11 | 13 => require(!self.u && matches!(self.size, Size::B16 | Size::B32)),
            14 => require(!self.u && !self.is_scalar && matches!(self.size, Size::B8 | Size::B64)),
            15 => None,
            _ => self.require_narrow_vector(),
        }?;
        let Self { d, n, m, .. } = *self;
        let add_or_subtract = if opcode.bit(1) { LaneOp::Sub } else { LaneOp::Add };
        match opcode {
            4 | 6 => self.high_halves(add_or_subtract),
            14 if self.size == Size::B64 => {
                let half = u8::from(self.is_upper());
                [(T[0], n), (T[1], m)].into_iter().for_each(|(low, all)| _ = self.broadcast(low, all, half));
                self.b.vector(LaneOp::PolynomialWide, Size::B64, 16, d, T[0].into(), T[1].into());
            }
            _ => {
                let signed = !self.u && opcode != 14;
                let left = if matches!(opcode, 1 | 3) { n } else { self.widen(T[0], n, signed) };
                let right = self.widen(T[1], m, signed);
                self.go_wide();
                self.widened(opcode, add_or_subtract, left, right);
            }
        }
        Some(())
    }

    fn widened(&mut self, opcode: u32, add_or_subtract: LaneOp, left: Source, right: Source) -> Source {
        let d = self.d;
        match opcode {
            0..=3 => self.emit(add_or_subtract, d, left, right),
            5 => {
                let difference = self.absolute_difference(T[0], left, right);
                self.emit(LaneOp::Add, d, d.into(), difference)
            }
            7 => self.absolute_difference(d, left, right),
            8 | 10 => {
                let product = self.product(T[0], left, right);
                self.emit(add_or_subtract, d, d.into(), product)
            }
            12 => self.product(d, left, right),
            14 => self.emit(LaneOp::Polynomial, d, left, right),
            _ => {
                let product = self.product(T[0], left, right);
                let doubled = self.saturating(false, true, if opcode == 13 { d } else { T[0] }, product, product);
                if opcode == 13 { doubled } else { self.saturating(opcode == 11, true, d, d.into(), doubled) }
            }
        }
    }

    /// Of operands that were widened.
    fn product(&mut self, dst: Vreg, left: Source, right: Source) -> Source {
        if self.size != Size::B64 {
            return self.emit(LaneOp::Mul, dst, left, right);
        }
        self.b.vector(LaneOp::MulWide { signed: !self.u }, Size::B32, self.bytes, dst, left, right);
        dst.into()
    }

    fn high_halves(&mut self, op: LaneOp) {
        let bits = self.size.bits();
        self.go_wide();
        let mut wide = self.emit(op, T[0], self.n, self.m);
        if self.u {
            wide = self.emit(LaneOp::Add, T[0], wide, self.splat(1 << (bits - 1)));
        }
        let high = self.shift_right(T[0], wide, bits, false);
        self.narrow(high, None);
    }

    /// The lower and the upper half of each lane, extended in place.
    fn halves(&mut self, [lower, upper]: [Vreg; 2], operand: Source) -> [Source; 2] {
        let (bits, signed) = (self.size.bits() / 2, !self.u);
        let raised = self.unary(LaneOp::ShiftLeft(bits), lower, operand);
        [self.shift_right(lower, raised, bits, signed), self.shift_right(upper, operand, bits, signed)]
    }

    /// Adds each lane to its neighbour. From here on lanes have twice the size. Uses the first two temporaries.
    pub(super) fn add_neighbours(&mut self, dst: Vreg, operand: Source) -> Source {
        self.size = self.size.doubled();
        let [lower, upper] = self.halves([T[0], T[1]], operand);
        self.emit(LaneOp::Add, dst, lower, upper)
    }

    pub(super) fn dot_product(&mut self) -> Option<()> {
        require(!self.is_scalar && self.size == Size::B32)?;
        self.size = Size::B16;
        let (left, right) = (self.halves([T[0], T[1]], self.n), self.halves([T[2], T[3]], self.m));
        let products = [0, 1].map(|odd| self.emit(LaneOp::Mul, T[2 + odd], left[odd], right[odd]));
        for product in products {
            self.size = Size::B16;
            let sums = self.add_neighbours(T[0], product);
            self.emit(LaneOp::Add, self.d, self.d.into(), sums);
        }
        Some(())
    }
}
