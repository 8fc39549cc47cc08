//! Shifts by an immediate.

use super::{Saturation, Simd, T};
use crate::{
    guest::{Bits, require},
    ir::{LaneOp, Size, Source, Vreg},
};

impl Simd<'_> {
    pub(super) fn shift_by_immediate(&mut self) -> Option<()> {
        require(!self.word.bit(23))?;
        self.set_size(Size::from_log2(self.word.bits(22, 19).ilog2()));
        let left = self.word.bits(22, 16) as u8 - self.size.bits();
        let (right, opcode) = (self.size.bits() - left, self.word.bits(15, 11));
        match opcode {
            ..=10 => self.require_vector_or_doubleword().and_then(|()| self.plain_shift(opcode, left, right)),
            12 | 14 => self.require_scalar_or_lanes().and_then(|()| self.saturating_shift(opcode == 12, left)),
            16..=19 => self.narrowing_shift(opcode, right),
            20 => self.require_narrow_vector().and_then(|()| self.widening_shift(left)),
            28 | 31 => self.fixed_point(opcode == 31, right),
            _ => None,
        }
    }

    fn plain_shift(&mut self, opcode: u32, left: u8, right: u8) -> Option<()> {
        let (&Self { d, n, u, .. }, ones) = (&*self, self.size.mask());
        match (opcode, u) {
            (0 | 4, _) => self.round_right(d, right, !u, opcode == 4),
            (2 | 6, _) => {
                let shifted = self.round_right(T[0], right, !u, opcode == 6);
                self.emit(LaneOp::Add, d, d.into(), shifted)
            }
            (8, true) => {
                let shifted = self.shift_right(T[0], n, right, false);
                self.blend(self.splat(ones.unbounded_shr(right.into())), shifted, d.into())
            }
            (10, false) => self.unary(LaneOp::ShiftLeft(left), d, n),
            (10, true) => {
                let shifted = self.unary(LaneOp::ShiftLeft(left), T[0], n);
                self.blend(self.splat(ones << left), shifted, d.into())
            }
            _ => return None,
        };
        Some(())
    }

    /// Rounding adds the last bit that is shifted out. Uses the first two temporaries.
    fn round_right(&mut self, dst: Vreg, amount: u8, signed: bool, rounding: bool) -> Source {
        if !rounding {
            return self.shift_right(dst, self.n, amount, signed);
        }
        let nearly = self.shift_right(T[0], self.n, amount - 1, signed);
        let halved = self.shift_right(T[1], nearly, 1, signed);
        self.emit(LaneOp::Sub, dst, nearly, halved)
    }

    fn saturating_shift(&mut self, to_unsigned: bool, amount: u8) -> Option<()> {
        let mut operand = self.n;
        if to_unsigned {
            require(self.u)?;
            let positive = self.emit(LaneOp::Max { signed: true }, T[0], operand, Source::ZERO);
            operand = self.emit(LaneOp::Saturated, T[0], positive, operand);
        }
        let op = LaneOp::ShiftBy { signed: !self.u, rounding: false, saturating: true };
        self.emit(op, self.d, operand, self.splat(amount.into()));
        Some(())
    }

    fn narrowing_shift(&mut self, opcode: u32, amount: u8) -> Option<()> {
        require(self.size != Size::B64)?;
        let saturation = match (opcode.bit(1), self.u) {
            (false, false) => require(!self.is_scalar).map(|()| None)?,
            (false, true) => Some(Saturation { from_signed: true, to_signed: false }),
            (true, u) => Some(Saturation { from_signed: !u, to_signed: !u }),
        };
        self.go_wide();
        let signed = saturation.is_some_and(|saturation| saturation.from_signed);
        let shifted = self.round_right(T[0], amount, signed, opcode.bit(0));
        self.narrow(shifted, saturation);
        Some(())
    }

    pub(super) fn widening_shift(&mut self, amount: u8) -> Option<()> {
        let wide = self.widen(if amount == 0 { self.d } else { T[0] }, self.n, !self.u);
        self.go_wide();
        if amount != 0 {
            self.unary(LaneOp::ShiftLeft(amount), self.d, wide);
        }
        Some(())
    }
}
