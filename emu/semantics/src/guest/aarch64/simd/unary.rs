//! Integer instructions with one operand: lane by lane, and across the lanes.

use super::{Saturation, Simd, T};
use crate::{
    guest::{Bits, require},
    ir::{Format, LaneOp, Size, Source, Vreg},
};

impl Simd<'_> {
    pub(super) fn two_registers(&mut self) -> Option<()> {
        let opcode = self.word.bits(16, 12);
        match (self.word.bits(20, 17), opcode) {
            (0, 12..=15 | 22..) => self.float_one_source(opcode, self.single_or_double()),
            (12, 12..=15 | 24..) if self.word.bit(22) => self.float_one_source(opcode, Format::Half),
            (0, 18..=20) => self.change_size(opcode),
            (0, _) => self.lane_by_lane(opcode),
            (8, 12..=15) => self.float_across(opcode),
            (8, _) => self.across(opcode),
            _ => None,
        }
    }

    fn lane_by_lane(&mut self, opcode: u32) -> Option<()> {
        match opcode {
            7 => self.require_scalar_or_lanes(),
            8..=11 => self.require_vector_or_doubleword(),
            _ => self.require_narrow_vector(),
        }?;
        let Self { d, n, size, u, .. } = *self;
        let greater = LaneOp::Greater { signed: true };
        match (opcode, u) {
            (0, _) | (1, false) => {
                let per_group = (8 >> (2 * opcode + u32::from(u))) / size.bytes();
                require(per_group > 1)?;
                self.shuffle(d, [n; 2], |lane| lane ^ (per_group - 1))
            }
            (2, _) => self.add_neighbours(d, n),
            (6, _) => {
                let sums = self.add_neighbours(T[0], n);
                self.emit(LaneOp::Add, d, d.into(), sums)
            }
            (4, false) => {
                let halved = self.shift_right(T[0], n, 1, true);
                let changes = self.emit(LaneOp::Xor, T[0], n, halved);
                let count = self.unary(LaneOp::LeadingZeros, T[0], changes);
                self.emit(LaneOp::Add, d, count, Source::ONES)
            }
            (4, true) => self.unary(LaneOp::LeadingZeros, d, n),
            (5, false) if size == Size::B8 => self.unary(LaneOp::CountOnes, d, n),
            (5, true) if size == Size::B8 => self.emit(LaneOp::Xor, d, n, Source::ONES),
            (5, true) if size == Size::B16 => self.reverse_bits(),
            (7, false) => {
                let negated = self.saturating(true, true, T[0], Source::ZERO, n);
                self.emit(LaneOp::Max { signed: true }, d, n, negated)
            }
            (7, true) => self.saturating(true, true, d, Source::ZERO, n),
            (8, _) => self.emit(greater, d, n, if u { Source::ONES } else { Source::ZERO }),
            (9, false) => self.emit(LaneOp::Equal, d, n, Source::ZERO),
            (9, true) | (10, false) => self.emit(greater, d, self.splat(u.into()), n),
            (11, false) => self.unary(LaneOp::Abs, d, n),
            (11, true) => self.emit(LaneOp::Sub, d, Source::ZERO, n),
            _ => return None,
        };
        Some(())
    }

    fn reverse_bits(&mut self) -> Source {
        let table = |shift: u8| Source::Constant(std::array::from_fn(|nibble| (nibble as u8).reverse_bits() >> shift));
        self.size = Size::B8;
        let low = self.emit(LaneOp::And, T[0], self.n, self.splat(15));
        let high = self.shift_right(T[1], self.n, 4, false);
        let (low, high) =
            (self.emit(LaneOp::Lookup, T[0], table(0), low), self.emit(LaneOp::Lookup, T[1], table(4), high));
        self.emit(LaneOp::Or, self.d, low, high)
    }

    fn change_size(&mut self, opcode: u32) -> Option<()> {
        require(self.size != Size::B64)?;
        let saturation = match (opcode, self.u) {
            (18, false) if !self.is_scalar => None,
            (18, true) => Some(Saturation { from_signed: true, to_signed: false }),
            (19, true) if !self.is_scalar => return self.widening_shift(self.size.bits()),
            (20, u) => Some(Saturation { from_signed: !u, to_signed: !u }),
            _ => return None,
        };
        self.go_wide();
        self.narrow(self.n, saturation);
        Some(())
    }

    fn across(&mut self, opcode: u32) -> Option<()> {
        if self.is_scalar {
            require((opcode, self.u, self.size) == (27, false, Size::B64))?;
            self.bytes = 16;
        } else {
            require(self.lanes() >= 4)?;
        }
        let (signed, mut operand) = (!self.u, self.n);
        let op = match opcode {
            3 => {
                operand = self.add_neighbours(T[2], operand);
                LaneOp::Add
            }
            10 => LaneOp::Max { signed },
            26 => LaneOp::Min { signed },
            27 if signed => LaneOp::Add,
            _ => return None,
        };
        self.reduce(operand, |simd, dst, [even, odd]| _ = simd.emit(op, dst, even, odd));
        Some(())
    }

    /// Has `combine` join neighbours, until one lane is left in the destination.
    pub(super) fn reduce(&mut self, mut operand: Source, combine: impl Fn(&mut Self, Vreg, [Source; 2])) {
        while self.lanes() > 1 {
            let pairs = self.pairs([operand; 2]);
            self.bytes /= 2;
            combine(self, if self.lanes() == 1 { self.d } else { T[2] }, pairs);
            operand = T[2].into();
        }
    }
}
