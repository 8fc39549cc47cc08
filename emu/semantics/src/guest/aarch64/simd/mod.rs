//! Advanced SIMD, on vectors and on scalars, made of the few operations in [`LaneOp`].
//!
//! Where a diagram leaves U open, that bit makes the lanes unsigned. In the name of an instruction that widens or
//! narrows, Q adds a `2`.

pub mod across;
pub mod complex;
pub mod convert;
pub mod floating;
pub mod long;
pub mod permute;
pub mod same;
pub mod shift;
pub mod unary;

use trapbox_machine::Bits;

use super::{Instruction, require};
use crate::ir::{
    Builder, LaneOp,
    Size::{self, B8, B16, B32, B64},
    Source, Vreg,
};

/// The last one is kept for an element that stands in for the second operand.
const T: [Vreg; 5] = Vreg::TEMPORARIES;

/// Rows of `"names" "diagram" lanes => method(arguments);`, with [`Lanes`] and a method of [`Simd`].
macro_rules! simd_rows {
    ($($names:literal $diagram:literal $lanes:expr => $method:ident($($argument:expr),*);)*) => {
        &[$($crate::guest::aarch64::table::Row::new($names, $diagram, |b, i| {
            $crate::guest::aarch64::table::Outcome::unless_reserved(Simd::new(b, i, $lanes)?.$method($($argument),*))
        })),*]
    };
}
use simd_rows;

/// Where an encoding has the size of its lanes, and which sizes aren't reserved. Where an instruction has lanes of two
/// sizes, this is the smaller. A vector of one lane is always reserved.
#[derive(Clone, Copy)]
struct Lanes {
    field: Field,
    least: Size,
    most: Size,
    /// The second operand is one element of Vm, which H, L and M choose.
    is_indexed: bool,
}

#[derive(Clone, Copy)]
enum Field {
    None,
    Size,
    Sz,
    /// `size` of a float by element: zero for a half, and else as ever.
    FloatSize,
    /// Its highest one.
    Immh,
    /// Its lowest one.
    Imm5,
}

const fn lanes(field: Field, least: Size, most: Size) -> Lanes {
    Lanes { field, least, most, is_indexed: false }
}

const fn indexed(lanes: Lanes) -> Lanes {
    Lanes { is_indexed: true, ..lanes }
}

/// By `size`, with the manual's letters for 8, 16, 32 and 64 bits.
const BH: Lanes = lanes(Field::Size, B8, B16);
const BHS: Lanes = lanes(Field::Size, B8, B32);
const BHSD: Lanes = lanes(Field::Size, B8, B64);
const HS: Lanes = lanes(Field::Size, B16, B32);
const HSD: Lanes = lanes(Field::Size, B16, B64);
/// These are of one size, whatever the fields say.
const B: Lanes = lanes(Field::None, B8, B8);
const H: Lanes = lanes(Field::None, B16, B16);
const S: Lanes = lanes(Field::None, B32, B32);
const D: Lanes = lanes(Field::None, B64, B64);
/// By `sz`.
const SD: Lanes = lanes(Field::Sz, B32, B64);
const FLOAT_ELEMENT: Lanes = indexed(lanes(Field::FloatSize, B16, B64));
const IMMH_BHS: Lanes = lanes(Field::Immh, B8, B32);
const IMMH_BHSD: Lanes = lanes(Field::Immh, B8, B64);
const IMMH_HSD: Lanes = lanes(Field::Immh, B16, B64);
const IMMH_D: Lanes = lanes(Field::Immh, B64, B64);
const IMM5: Lanes = lanes(Field::Imm5, B8, B64);

impl Lanes {
    fn size(self, i: Instruction) -> Option<Size> {
        let log2 = match self.field {
            Field::None => self.least as u32,
            Field::Size => i.bits(23, 22),
            Field::Sz => 2 + i.bits(22, 22),
            Field::FloatSize => [Some(1), None, Some(2), Some(3)][i.bits(23, 22) as usize]?,
            Field::Immh => i.bits(22, 19).checked_ilog2()?,
            Field::Imm5 => i.bits(20, 16).trailing_zeros(),
        };
        (self.least as u32..=self.most as u32).contains(&log2).then(|| Size::from_log2(log2))
    }
}

/// An instruction's operands, as far as its translation has come.
struct Simd<'a> {
    b: &'a mut Builder,
    i: Instruction<'a>,
    is_scalar: bool,
    /// The inverse of U.
    signed: bool,
    /// Of the lanes, and of the whole result.
    size: Size,
    bytes: u8,
    d: Vreg,
    n: Source,
    m: Source,
}

/// What becomes of a value that is too large for a narrow lane.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Narrowing {
    Truncate,
    /// To the range of the same signedness.
    Saturate,
    /// From a signed value to the unsigned range.
    SaturateUnsigned,
}

impl<'a> Simd<'a> {
    fn new(b: &'a mut Builder, i: Instruction<'a>, lanes: Lanes) -> Option<Self> {
        let size = lanes.size(i)?;
        let is_scalar = i.bit(28);
        let bytes = if is_scalar { size.bytes() } else { 8 << i.bits(30, 30) };
        require(is_scalar || bytes > size.bytes())?;
        let [n, m] = [i.rn(), i.rm()].map(|register| register.vector().into());
        let mut simd = Self { b, i, is_scalar, signed: !i.bit(29), size, bytes, d: i.rd().vector(), n, m };
        if lanes.is_indexed {
            simd.spread_element(size)?;
        }
        Some(simd)
    }

    /// Makes the second operand a vector that has the indexed element in every lane.
    fn spread_element(&mut self, size: Size) -> Option<()> {
        let hlm = (self.i.bits(11, 11) << 2 | self.i.bits(21, 20)) as u8;
        let rm = self.i.rm().0;
        let (register, lane) = match size {
            B16 => (rm & 15, hlm),
            B32 => (rm, hlm >> 1),
            _ if self.i.bit(21) => return None,
            _ => (rm, hlm >> 2),
        };
        self.b.shuffle(size, T[4], [Vreg(register).into(); 2], |_| Some(lane));
        self.m = T[4].into();
        Some(())
    }

    fn lanes(&self) -> u8 {
        self.bytes / self.size.bytes()
    }

    /// Whether it is a `2` form, which takes or gives the upper half of the narrow vector.
    fn is_upper(&self) -> bool {
        !self.is_scalar && self.i.q()
    }

    /// Temporaries keep all their lanes, unless the spare ones could note saturation.
    fn emit(&mut self, op: LaneOp, dst: Vreg, left: Source, right: Source) -> Source {
        let notes_saturation =
            matches!(op, LaneOp::Saturated | LaneOp::DoublingMulHigh { .. } | LaneOp::ShiftBy { saturating: true, .. });
        let bytes = if dst.temporary().is_none() || notes_saturation { self.bytes } else { 16 };
        self.b.vector(op, self.size, bytes, dst, left, right);
        dst.into()
    }

    fn emit_unary(&mut self, op: LaneOp, dst: Vreg, operand: Source) -> Source {
        self.emit(op, dst, operand, Source::ZERO)
    }

    /// `Vd = Vd <op> term`
    fn accumulate(&mut self, op: LaneOp, term: Source) -> Source {
        self.emit(op, self.d, self.d.into(), term)
    }

    fn splat(&self, value: u64) -> Source {
        Source::splat(self.size, value)
    }

    fn shift_right(&mut self, dst: Vreg, operand: Source, amount: u8, signed: bool) -> Source {
        self.emit_unary(if signed { LaneOp::ShiftArithmetic(amount) } else { LaneOp::ShiftRight(amount) }, dst, operand)
    }

    /// Lane `n` of the result is lane `pick(n)` of the two operands in a row. The lanes past the result are zero.
    fn shuffle(&mut self, dst: Vreg, operands: [Source; 2], pick: impl Fn(u8) -> u8) -> Source {
        let lanes = self.lanes();
        let per_register = 16 / self.size.bytes();
        let in_registers = |lane: u8| if lane < lanes { lane } else { lane - lanes + per_register };
        self.b.shuffle(self.size, dst, operands, |lane| (lane < lanes).then(|| in_registers(pick(lane))));
        dst.into()
    }

    /// The even and the odd lanes, in the first two temporaries.
    fn pairs(&mut self, operands: [Source; 2]) -> [Source; 2] {
        [0, 1].map(|odd| self.shuffle(T[usize::from(odd)], operands, |lane| 2 * lane + odd))
    }

    /// Into the destination. Uses the second temporary.
    fn blend(&mut self, mask: Source, where_set: Source, where_clear: Source) -> Source {
        let differing = self.emit(LaneOp::Xor, T[1], where_set, where_clear);
        let flipped = self.emit(LaneOp::And, T[1], differing, mask);
        self.emit(LaneOp::Xor, self.d, where_clear, flipped)
    }

    /// `SatQ` of a sum or a difference. Uses the third and fourth temporaries.
    fn saturating(&mut self, op: LaneOp, signed: bool, dst: Vreg, left: Source, right: Source) -> Source {
        let clamping =
            if op == LaneOp::Sub { LaneOp::SaturatingSub { signed } } else { LaneOp::SaturatingAdd { signed } };
        let clamped = self.emit(clamping, T[2], left, right);
        let wrapped = self.emit(op, T[3], left, right);
        self.emit(LaneOp::Saturated, dst, clamped, wrapped)
    }

    /// Uses the third and fourth temporaries.
    fn distance(&mut self, dst: Vreg, left: Source, right: Source) -> Source {
        let larger = self.emit(LaneOp::Max { signed: self.signed }, T[2], left, right);
        let smaller = self.emit(LaneOp::Min { signed: self.signed }, T[3], left, right);
        self.emit(LaneOp::Sub, dst, larger, smaller)
    }

    /// The half of `operand` that the instruction names, at twice the size.
    fn widen(&mut self, dst: Vreg, mut operand: Source) -> Source {
        if self.is_upper() {
            self.b.shuffle(B64, dst, [operand; 2], |_| Some(1));
            operand = dst.into();
        }
        self.b.vector(LaneOp::Widen { signed: self.signed }, self.size, 16, dst, operand, Source::ZERO);
        dst.into()
    }

    /// From here on lanes have twice the size.
    fn go_wide(&mut self) {
        self.size = self.size.doubled();
        self.bytes = if self.is_scalar { self.size.bytes() } else { 16 };
    }

    /// Whether the wide values that are to be narrowed count as signed.
    fn narrows_signed(&self, narrowing: Narrowing) -> bool {
        narrowing == Narrowing::SaturateUnsigned || narrowing == Narrowing::Saturate && self.signed
    }

    /// Puts wide lanes, at half their size, in the half of the destination that the instruction names.
    fn narrow(&mut self, mut wide: Source, narrowing: Narrowing) {
        let narrow = Size::from_log2(self.size as u32 - 1);
        if narrowing != Narrowing::Truncate {
            let from_signed = self.narrows_signed(narrowing);
            let to_signed = narrowing == Narrowing::Saturate && self.signed;
            let largest = narrow.mask() >> u8::from(to_signed);
            let mut clamped = self.emit(LaneOp::Min { signed: from_signed }, T[2], wide, self.splat(largest));
            if from_signed {
                let least = self.splat(if to_signed { !largest } else { 0 });
                clamped = self.emit(LaneOp::Max { signed: true }, T[2], clamped, least);
            }
            wide = self.emit(LaneOp::Saturated, T[2], clamped, wide);
        }
        let count = self.lanes();
        let upper = self.is_upper();
        let pick = |lane: u8| match lane.checked_sub(count) {
            None if upper => Some(2 * count + lane),
            None => Some(2 * lane),
            Some(lane) => upper.then_some(2 * lane),
        };
        self.b.shuffle(narrow, self.d, [wide, if upper { self.d.into() } else { wide }], pick);
    }
}
