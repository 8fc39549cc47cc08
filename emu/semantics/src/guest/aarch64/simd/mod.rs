//! Advanced SIMD, on vectors and on scalars, made of the few operations in [`LaneOp`].

mod element;
mod floating;
mod long;
mod permute;
mod same;
mod shift;
mod unary;

use super::{crypto, vreg};
use crate::{
    guest::{Bits, require},
    ir::{Builder, LaneOp, Size, Source, Vreg},
};

/// The last one is kept for an element that stands in for the second operand.
const T: [Vreg; 5] = Vreg::TEMPORARIES;

/// An instruction's common fields.
struct Simd<'a> {
    b: &'a mut Builder,
    word: u32,
    is_scalar: bool,
    /// The U bit, which mostly means unsigned.
    u: bool,
    /// Of the lanes, and of the whole result.
    size: Size,
    bytes: u8,
    d: Vreg,
    n: Source,
    m: Source,
}

/// The range that a narrowed value is clamped to, and whether it is signed before that.
#[derive(Clone, Copy)]
struct Saturation {
    from_signed: bool,
    to_signed: bool,
}

pub fn decode(b: &mut Builder, word: u32) -> Option<()> {
    if word.bit(31) || word & 0xff3e_0c00 == 0x4e28_0800 || word & 0xff00_0400 == 0x5e00_0000 && is_sha(word) {
        return crypto::decode(b, word);
    }
    let (d, n, m) = (vreg(word, 0), vreg(word, 5).into(), vreg(word, 16).into());
    let mut simd = Simd { b, word, is_scalar: word.bit(28), u: word.bit(29), size: Size::B8, bytes: 0, d, n, m };
    simd.set_size(Size::from_log2(word.bits(23, 22)));
    match (word.bit(24), word.bit(21), word.bits(11, 10)) {
        (true, _, 0 | 2) => simd.by_element(),
        (true, ..) if word.bits(23, 19) == 0 => simd.immediate(),
        (true, ..) => simd.shift_by_immediate(),
        (_, true, 1 | 3) if word.bits(15, 14) == 3 => simd.float_three_same(word.bits(13, 11), simd.single_or_double()),
        (_, true, 1 | 3) => simd.three_same(word.bits(15, 11)),
        (_, true, 0) => simd.three_different(word.bits(15, 12)),
        (_, true, _) => simd.two_registers(),
        (_, false, 1) if word.bits(15, 12) == 9 => simd.dot_product(),
        (_, false, _) if word.bit(15) => None,
        (_, false, 1 | 3) if word.bit(22) => simd.half_three_same(),
        (_, false, _) => simd.permute(),
    }
}

fn is_sha(word: u32) -> bool {
    word.bits(23, 21) == 0 || word.bits(23, 17) == 0b001_0100 && word.bit(11)
}

impl Simd<'_> {
    fn set_size(&mut self, size: Size) {
        (self.size, self.bytes) = (size, if self.is_scalar { size.bytes() } else { 8 << self.word.bits(30, 30) });
    }

    fn lanes(&self) -> u8 {
        self.bytes / self.size.bytes()
    }

    /// Whether it is a `2` form, which takes or gives the upper half of the narrow vector.
    fn is_upper(&self) -> bool {
        !self.is_scalar && self.word.bit(30)
    }

    /// For instructions that have no scalar form, and no 64-bit lanes.
    fn require_narrow_vector(&self) -> Option<()> {
        require(!self.is_scalar && self.size != Size::B64)
    }

    /// For instructions whose only scalar form has 64 bits.
    fn require_vector_or_doubleword(&self) -> Option<()> {
        require(if self.is_scalar { self.size == Size::B64 } else { self.lanes() > 1 })
    }

    fn require_scalar_or_lanes(&self) -> Option<()> {
        require(self.is_scalar || self.lanes() > 1)
    }

    /// Temporaries keep all their lanes, unless the spare ones could note saturation.
    fn emit(&mut self, op: LaneOp, dst: Vreg, left: Source, right: Source) -> Source {
        let notes_saturation =
            matches!(op, LaneOp::Saturated | LaneOp::DoublingMulHigh { .. } | LaneOp::ShiftBy { saturating: true, .. });
        let bytes = if dst.temporary().is_none() || notes_saturation { self.bytes } else { 16 };
        self.b.vector(op, self.size, bytes, dst, left, right);
        dst.into()
    }

    fn unary(&mut self, op: LaneOp, dst: Vreg, operand: Source) -> Source {
        self.emit(op, dst, operand, Source::ZERO)
    }

    fn splat(&self, value: u64) -> Source {
        Source::splat(self.size, value)
    }

    fn shift_right(&mut self, dst: Vreg, operand: Source, amount: u8, signed: bool) -> Source {
        self.unary(if signed { LaneOp::ShiftArithmetic(amount) } else { LaneOp::ShiftRight(amount) }, dst, operand)
    }

    /// Lane `n` of the result is lane `pick(n)` of the two operands in a row. The lanes past the result are zero.
    fn shuffle(&mut self, dst: Vreg, operands: [Source; 2], pick: impl Fn(u8) -> u8) -> Source {
        let (lanes, all) = (self.lanes(), 16 / self.size.bytes());
        let in_registers = |lane: u8| if lane < lanes { lane } else { lane - lanes + all };
        self.b.shuffle(self.size, dst, operands, |lane| (lane < lanes).then(|| in_registers(pick(lane))));
        dst.into()
    }

    /// Any lane of a whole register, in every lane of the result.
    fn broadcast(&mut self, dst: Vreg, operand: Source, lane: u8) -> Source {
        let lanes = self.lanes();
        self.b.shuffle(self.size, dst, [operand; 2], |at| (at < lanes).then_some(lane));
        dst.into()
    }

    /// The even and the odd lanes, in the first two temporaries.
    fn pairs(&mut self, operands: [Source; 2]) -> [Source; 2] {
        [0, 1].map(|odd| self.shuffle(T[usize::from(odd)], operands, |lane| 2 * lane + odd))
    }

    /// Uses the third and fourth temporaries.
    fn saturating(&mut self, subtract: bool, signed: bool, dst: Vreg, left: Source, right: Source) -> Source {
        let clamping = if subtract { LaneOp::SaturatingSub { signed } } else { LaneOp::SaturatingAdd { signed } };
        let clamped = self.emit(clamping, T[2], left, right);
        let wrapped = self.emit(if subtract { LaneOp::Sub } else { LaneOp::Add }, T[3], left, right);
        self.emit(LaneOp::Saturated, dst, clamped, wrapped)
    }

    /// Uses the third and fourth temporaries.
    fn absolute_difference(&mut self, dst: Vreg, left: Source, right: Source) -> Source {
        let larger = self.emit(LaneOp::Max { signed: !self.u }, T[2], left, right);
        let smaller = self.emit(LaneOp::Min { signed: !self.u }, T[3], left, right);
        self.emit(LaneOp::Sub, dst, larger, smaller)
    }

    /// The half of `operand` that the instruction names, at twice the size.
    fn widen(&mut self, dst: Vreg, mut operand: Source, signed: bool) -> Source {
        if self.is_upper() {
            self.b.shuffle(Size::B64, dst, [operand; 2], |_| Some(1));
            operand = dst.into();
        }
        self.b.vector(LaneOp::Widen { signed }, self.size, 16, dst, operand, Source::ZERO);
        dst.into()
    }

    /// From here on lanes have twice the size.
    fn go_wide(&mut self) {
        self.size = self.size.doubled();
        self.bytes = if self.is_scalar { self.size.bytes() } else { 16 };
    }

    /// Puts the low halves of wide lanes in the half of the destination that the instruction names.
    fn narrow(&mut self, mut wide: Source, saturation: Option<Saturation>) {
        let narrow = Size::from_log2(self.size as u32 - 1);
        if let Some(Saturation { from_signed, to_signed }) = saturation {
            let largest = narrow.mask() >> u8::from(to_signed);
            let mut clamped = self.emit(LaneOp::Min { signed: from_signed }, T[2], wide, self.splat(largest));
            if from_signed {
                let least = self.splat(if to_signed { !largest } else { 0 });
                clamped = self.emit(LaneOp::Max { signed: true }, T[2], clamped, least);
            }
            wide = self.emit(LaneOp::Saturated, T[2], clamped, wide);
        }
        let (count, upper) = (self.lanes(), self.is_upper());
        let pick = |lane: u8| match lane.checked_sub(count) {
            None if upper => Some(2 * count + lane),
            None => Some(2 * lane),
            Some(lane) => upper.then_some(2 * lane),
        };
        self.b.shuffle(narrow, self.d, [wide, if upper { self.d.into() } else { wide }], pick);
    }
}
