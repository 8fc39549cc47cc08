//! Floating point on vectors, and the scalar forms that share their encodings.

use super::{Simd, T};
use crate::{
    guest::{
        Bits,
        aarch64::float::{self, ROUNDINGS},
        require,
    },
    ir::{Float, FloatOp, Format, LaneOp, Rounding, Size, Source, Vreg},
};

impl Simd<'_> {
    pub(super) fn single_or_double(&self) -> Format {
        if self.word.bit(22) { Format::Double } else { Format::Single }
    }

    pub(super) fn set_format(&mut self, format: Format) -> Option<()> {
        self.set_size(format.size());
        self.require_scalar_or_lanes()
    }

    fn operation(&self, op: FloatOp, format: Format, dst: Vreg, inputs: &[Source]) -> Float {
        Float::new(op, format, self.lanes(), dst, inputs)
    }

    fn compute(&mut self, op: FloatOp, format: Format, inputs: &[Source]) {
        self.b.float(self.operation(op, format, self.d, inputs));
    }

    fn magnitude(&mut self, format: Format, dst: Vreg, operand: Source) -> Source {
        float::change_signs(self.b, LaneOp::AndNot, format, self.bytes, dst, operand);
        dst.into()
    }

    pub(super) fn multiply(&mut self, format: Format, extended: bool) {
        self.compute(if extended { FloatOp::MulExtended } else { FloatOp::Mul }, format, &[self.n, self.m]);
    }

    pub(super) fn accumulate(&mut self, format: Format, negate_product: bool) {
        self.compute(
            FloatOp::MulAdd { negate_product, negate_addend: false },
            format,
            &[self.n, self.m, self.d.into()],
        );
    }

    /// For the opcodes that mean a minimum or a maximum, as bit 23 says.
    fn extremum(&self, numbers: bool) -> FloatOp {
        if self.word.bit(23) { FloatOp::Min { numbers } } else { FloatOp::Max { numbers } }
    }

    pub(super) fn half_three_same(&mut self) -> Option<()> {
        require(!self.word.bit(14))?;
        self.float_three_same(self.word.bits(13, 11), Format::Half)
    }

    pub(super) fn float_three_same(&mut self, opcode: u32, format: Format) -> Option<()> {
        self.set_format(format)?;
        let (&Self { d, n, m, u, .. }, other) = (&*self, self.word.bit(23));
        let comparison = if other { FloatOp::Less } else { FloatOp::LessOrEqual };
        match (opcode, u, other) {
            (2, true, true) => {
                self.compute(FloatOp::Sub, format, &[n, m]);
                self.magnitude(format, d, d.into());
            }
            (3, false, false) => self.multiply(format, true),
            (4, false, false) => self.compute(FloatOp::Equal, format, &[n, m]),
            (4, true, _) => self.compute(comparison, format, &[m, n]),
            (5, true, _) => {
                let magnitudes = [self.magnitude(format, T[0], m), self.magnitude(format, T[1], n)];
                self.compute(comparison, format, &magnitudes);
            }
            (7, false, square_root) => self.compute(FloatOp::ReciprocalStep { square_root }, format, &[n, m]),
            _ if self.is_scalar => return None,
            (0 | 2 | 6, ..) => {
                let operands = if u { self.pairs([n, m]) } else { [n, m] };
                let sum = if other { FloatOp::Sub } else { FloatOp::Add };
                self.compute(if opcode == 2 { sum } else { self.extremum(opcode == 0) }, format, &operands);
            }
            (1, false, negate) => self.accumulate(format, negate),
            (3, true, false) => self.multiply(format, false),
            (7, true, false) => self.compute(FloatOp::Div, format, &[n, m]),
            _ => return None,
        }
        Some(())
    }

    pub(super) fn float_one_source(&mut self, opcode: u32, format: Format) -> Option<()> {
        let (&Self { d, n, u, .. }, other) = (&*self, self.word.bit(23));
        if matches!((opcode, other), (22 | 23, false)) {
            return self.change_format(opcode == 23, format);
        }
        self.set_format(format)?;
        let (signed, size, zero) = (!u, format.size(), Source::ZERO);
        let directed = Some(ROUNDINGS[(opcode % 2 * 2 + u32::from(other)) as usize]);
        let (op, rounding, inputs) = match (opcode, u, other) {
            (12, _, true) => (if u { FloatOp::LessOrEqual } else { FloatOp::Less }, None, [zero, n]),
            (13, _, true) => (if u { FloatOp::LessOrEqual } else { FloatOp::Equal }, None, [n, zero]),
            (14, false, true) => (FloatOp::Less, None, [n, zero]),
            (26 | 27, ..) => (FloatOp::ToInteger { signed, size, scale: 0 }, directed, [n; 2]),
            (28, _, false) => (FloatOp::ToInteger { signed, size, scale: 0 }, Some(Rounding::NearestAway), [n; 2]),
            (29, _, false) => (FloatOp::FromInteger { signed, size, scale: 0 }, None, [n; 2]),
            (29, square_root, true) => (FloatOp::ReciprocalEstimate { square_root }, None, [n; 2]),
            _ if self.is_scalar => return None,
            (15, _, true) => {
                float::change_signs(self.b, if u { LaneOp::Xor } else { LaneOp::AndNot }, format, self.bytes, d, n);
                return Some(());
            }
            (24 | 25, false, _) => (FloatOp::Round { exact: false }, directed, [n; 2]),
            (24, true, false) => (FloatOp::Round { exact: false }, Some(Rounding::NearestAway), [n; 2]),
            (25, true, _) => (FloatOp::Round { exact: !other }, None, [n; 2]),
            (31, true, true) => (FloatOp::Sqrt, None, [n; 2]),
            _ => return None,
        };
        self.b.float(self.operation(op, format, d, &inputs).rounded(rounding));
        Some(())
    }

    /// `fcvtl`, `fcvtn` and `fcvtxn`.
    fn change_format(&mut self, widens: bool, wide: Format) -> Option<()> {
        require(if self.u { !widens && wide == Format::Double } else { !self.is_scalar })?;
        let narrow = if wide == Format::Double { Format::Single } else { Format::Half };
        let (lanes, upper) = (if self.is_scalar { 1 } else { 16 / wide.size().bytes() }, self.is_upper());
        if widens {
            self.b.shuffle(Size::B64, T[0], [self.n; 2], |_| Some(upper.into()));
            float::convert(self.b, Float::new(FloatOp::Convert(wide), narrow, lanes, self.d, &[T[0].into()]));
            return Some(());
        }
        let narrowed = Float::new(FloatOp::Convert(narrow), wide, lanes, if upper { T[0] } else { self.d }, &[self.n]);
        float::convert(self.b, narrowed.rounded(self.u.then_some(Rounding::ToOdd)));
        if upper {
            self.b.insert_lane(Size::B64, self.d, 1, T[0].into(), 0);
        }
        Some(())
    }

    pub(super) fn float_across(&mut self, opcode: u32) -> Option<()> {
        let format =
            if self.u { self.single_or_double() } else { require(!self.word.bit(22)).map(|()| Format::Half)? };
        self.set_size(format.size());
        if self.is_scalar {
            self.bytes *= 2;
        }
        require(self.is_scalar || self.lanes() >= 4)?;
        let op = match opcode {
            12 | 15 => self.extremum(opcode == 12),
            13 if self.is_scalar && !self.word.bit(23) => FloatOp::Add,
            _ => return None,
        };
        self.reduce(self.n, |simd, dst, pairs| simd.b.float(simd.operation(op, format, dst, &pairs)));
        Some(())
    }

    pub(super) fn fixed_point(&mut self, to_integer: bool, scale: u8) -> Option<()> {
        let (signed, size) = (!self.u, self.size);
        let format = [None, Some(Format::Half), Some(Format::Single), Some(Format::Double)][size as usize]?;
        self.set_format(format)?;
        let (op, rounding) = if to_integer {
            (FloatOp::ToInteger { signed, size, scale }, Some(Rounding::TowardZero))
        } else {
            (FloatOp::FromInteger { signed, size, scale }, None)
        };
        self.b.float(self.operation(op, format, self.d, &[self.n]).rounded(rounding));
        Some(())
    }
}
