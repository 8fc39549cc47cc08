//! Integer instructions with three registers of one shape.

use super::{Simd, T};
use crate::{
    guest::{Bits, require},
    ir::{LaneOp, Size, Source},
};

impl Simd<'_> {
    pub(super) fn three_same(&mut self, opcode: u32) -> Option<()> {
        match opcode {
            3 => require(!self.is_scalar),
            1 | 5 | 9 | 11 => self.require_scalar_or_lanes(),
            6..=8 | 10 | 16 | 17 => self.require_vector_or_doubleword(),
            19 if self.u => require(!self.is_scalar && self.size == Size::B8),
            22 => require(matches!(self.size, Size::B16 | Size::B32)),
            23 => require(!self.is_scalar && !self.u && self.lanes() > 1),
            _ => self.require_narrow_vector(),
        }?;
        let Self { d, n, m, u, .. } = *self;
        let signed = !u;
        let extremum = if opcode.bit(0) { LaneOp::Min { signed } } else { LaneOp::Max { signed } };
        let add_or_subtract = if u { LaneOp::Sub } else { LaneOp::Add };
        match opcode {
            0 | 2 | 4 => self.halving(opcode),
            1 | 5 => self.saturating(opcode == 5, signed, d, n, m),
            3 => self.logical(),
            6 => self.emit(LaneOp::Greater { signed }, d, n, m),
            7 => self.inverted(LaneOp::Greater { signed }, m, n),
            8..=11 => {
                self.emit(LaneOp::ShiftBy { signed, rounding: opcode.bit(1), saturating: opcode.bit(0) }, d, n, m)
            }
            12 | 13 => self.emit(extremum, d, n, m),
            14 => self.absolute_difference(d, n, m),
            15 => {
                let difference = self.absolute_difference(T[0], n, m);
                self.emit(LaneOp::Add, d, d.into(), difference)
            }
            16 => self.emit(add_or_subtract, d, n, m),
            17 if u => self.emit(LaneOp::Equal, d, n, m),
            17 => {
                let common = self.emit(LaneOp::And, T[0], n, m);
                self.inverted(LaneOp::Equal, common, Source::ZERO)
            }
            18 => {
                let product = self.emit(LaneOp::Mul, T[0], n, m);
                self.emit(add_or_subtract, d, d.into(), product)
            }
            19 => self.emit(if u { LaneOp::Polynomial } else { LaneOp::Mul }, d, n, m),
            22 => self.emit(LaneOp::DoublingMulHigh { rounding: u }, d, n, m),
            _ => {
                let [even, odd] = self.pairs([n, m]);
                self.emit(if opcode == 23 { LaneOp::Add } else { extremum }, d, even, odd)
            }
        };
        Some(())
    }

    pub(super) fn inverted(&mut self, op: LaneOp, left: Source, right: Source) -> Source {
        let opposite = self.emit(op, T[0], left, right);
        self.emit(LaneOp::Xor, self.d, opposite, Source::ONES)
    }

    /// Half a sum or a difference, from the bits that differ and those that would carry.
    fn halving(&mut self, opcode: u32) -> Source {
        let Self { d, n, m, .. } = *self;
        let differing = self.emit(LaneOp::Xor, T[0], n, m);
        let half = self.shift_right(T[0], differing, 1, !self.u);
        let carries = self.emit([LaneOp::And, LaneOp::Or, LaneOp::AndNot][opcode as usize / 2], T[1], m, n);
        match opcode {
            0 => self.emit(LaneOp::Add, d, carries, half),
            2 => self.emit(LaneOp::Sub, d, carries, half),
            _ => self.emit(LaneOp::Sub, d, half, carries),
        }
    }

    fn logical(&mut self) -> Source {
        let Self { d, n, m, .. } = *self;
        match (self.u, self.word.bits(23, 22)) {
            (false, 0) => self.emit(LaneOp::And, d, n, m),
            (false, 1) => self.emit(LaneOp::AndNot, d, n, m),
            (false, 2) => self.emit(if n == m { LaneOp::Copy } else { LaneOp::Or }, d, n, m),
            (false, _) => self.inverted(LaneOp::AndNot, m, n),
            (true, 0) => self.emit(LaneOp::Xor, d, n, m),
            (true, 1) => self.blend(d.into(), n, m),
            (true, 2) => self.blend(m, n, d.into()),
            (true, _) => self.blend(m, d.into(), n),
        }
    }

    /// Uses the second temporary.
    pub(super) fn blend(&mut self, mask: Source, where_set: Source, where_clear: Source) -> Source {
        let differing = self.emit(LaneOp::Xor, T[1], where_set, where_clear);
        let flipped = self.emit(LaneOp::And, T[1], differing, mask);
        self.emit(LaneOp::Xor, self.d, where_clear, flipped)
    }
}
