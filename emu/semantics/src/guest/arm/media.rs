//! Saturation, packing, parallel arithmetic and the other data-processing instructions (A4.4.4 to A4.4.9).

use super::{PC, Translator, WORD, status::GE};
use crate::{
    guest::require,
    ir::{BinaryOp, Condition, LaneOp, Op, Operand, Reg, Shift, Size, Source, Test, UnaryOp, Vreg, Width},
    soft,
};

const T: [Vreg; 5] = Vreg::TEMPORARIES;

/// What a parallel instruction does to its lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parallel {
    Add8,
    Sub8,
    Add16,
    Sub16,
    /// These two exchange the halves of `m`. Their names say what the top half does, and then the bottom one.
    Asx,
    Sax,
}

/// What it does with results that don't fit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excess {
    /// And GE tells of it.
    Wraps,
    Saturates,
    Halved,
}

/// The least and the largest number of so many bits.
fn range(bits: u32, signed: bool) -> [i64; 2] {
    if signed { [-1 << (bits - 1), (1 << (bits - 1)) - 1] } else { [0, (1 << bits) - 1] }
}

impl Translator<'_> {
    /// Clamps a temporary of 64 bits, and sets Q if that changes it.
    fn saturate(&mut self, value: Reg, [least, largest]: [i64; 2]) {
        let limit = Reg::TEMPORARIES[6];
        for (beyond, bound) in [(Condition::Less, least), (Condition::Greater, largest)] {
            let is_beyond = Test::compare(value, beyond, limit);
            self.b.set(limit, bound);
            self.set_q_if(is_beyond);
            self.b.select(value, is_beyond, limit, value);
        }
    }

    /// `qadd` and `qsub`, and with `doubles` also `qdadd` and `qdsub`.
    pub fn saturating(&mut self, op: BinaryOp, doubles: bool) -> Option<()> {
        let [left, right] = [self.b.temporary(), self.b.temporary()];
        let (m, n) = (self.source('m'), self.source('n'));
        self.b.set(left, Operand::extended(m, Size::B32, true));
        self.b.set(right, Operand::Extended { reg: n, size: Size::B32, signed: true, shift: doubles.into() });
        if doubles {
            self.saturate(right, range(32, true));
        }
        self.b.binary(op, Width::Full, left, left, right);
        self.saturate(left, range(32, true));
        self.set_result(left)
    }

    fn set_result(&mut self, value: impl Into<Operand>) -> Option<()> {
        let dst = self.destination('d');
        self.b.set_at(WORD, dst, value);
        Some(())
    }

    /// Register `m`, shifted left by `i`. With field `h` the shift is arithmetic, and zero stands for 32.
    fn left_or_arithmetic(&mut self) -> Operand {
        match (self.source('m'), self.flag('h'), self.field('i') as u8) {
            (m, false, amount) => Operand::Shifted(m, Shift::Left, amount),
            (m, true, 0) => Operand::Shifted(m, Shift::Arithmetic, 31),
            (m, true, amount) => Operand::Shifted(m, Shift::Arithmetic, amount),
        }
    }

    /// Field `w` has the width, less one if it is signed.
    fn saturation_range(&self, signed: bool) -> [i64; 2] {
        range(self.field('w') + u32::from(signed), signed)
    }

    /// `ssat` and `usat`.
    pub fn saturate_word(&mut self, signed: bool) -> Option<()> {
        let value = self.b.temporary();
        let shifted = self.left_or_arithmetic();
        self.b.set_at(Width::Signed32, value, shifted);
        self.saturate(value, self.saturation_range(signed));
        self.set_result(value)
    }

    /// `ssat16` and `usat16`.
    pub fn saturate_halves(&mut self, signed: bool) -> Option<()> {
        let [bottom, top] = [self.b.temporary(), self.b.temporary()];
        let src = self.source('m');
        for (dst, from) in [(bottom, 0), (top, 16)] {
            self.b.push(Op::Field { width: Width::Full, dst, src, from, length: 16, to: 0, signed: true });
            self.saturate(dst, self.saturation_range(signed));
        }
        self.b.merge(WORD, bottom, Operand::Shifted(top, Shift::Left, 16), 0xffff_0000);
        self.set_result(bottom)
    }

    /// `pkhbt`, and with field `h` it is `pkhtb`.
    pub fn pack(&mut self) -> Option<()> {
        let packed = self.b.temporary();
        let shifted = self.left_or_arithmetic();
        self.b.set_at(WORD, packed, self.operand(self.field('n')));
        self.b.merge(WORD, packed, shifted, if self.flag('h') { 0xffff } else { 0xffff_0000 });
        self.set_result(packed)
    }

    /// Register `m`, rotated by `r` bytes.
    fn rotated(&mut self) -> Reg {
        match (self.source('m'), self.field('r') as u8) {
            (m, 0) => m,
            (m, bytes) => self.in_register(Operand::Shifted(m, Shift::RotateRight, 8 * bytes)),
        }
    }

    /// Register `n`, where 15 stands for none.
    fn augend(&self) -> Reg {
        match self.field_or('n', PC) {
            PC => Reg::ZERO,
            number => Reg(number as u8),
        }
    }

    /// `sxtb`, `uxtah` and their kin.
    pub fn extend(&mut self, size: Size, signed: bool) -> Option<()> {
        let extended = Operand::extended(self.rotated(), size, signed);
        let dst = self.destination('d');
        self.binary(BinaryOp::Add, dst, self.augend(), extended);
        Some(())
    }

    /// `sxtb16`, `uxtab16` and their kin.
    pub fn extend_two_bytes(&mut self, signed: bool) -> Option<()> {
        let [bottom, top] = [self.b.temporary(), self.b.temporary()];
        let (src, augend) = (self.rotated(), self.augend());
        self.binary(BinaryOp::Add, bottom, augend, Operand::extended(src, Size::B8, signed));
        self.b.push(Op::Field { width: WORD, dst: top, src, from: 16, length: 8, to: 16, signed });
        self.binary(BinaryOp::Add, top, top, augend);
        self.b.merge(WORD, top, bottom.into(), 0xffff);
        self.set_result(top)
    }

    /// `clz`, `rbit` and `rev`.
    pub fn unary(&mut self, op: UnaryOp) -> Option<()> {
        let (src, dst) = (self.source('m'), self.destination('d'));
        self.b.unary(op, WORD, dst, src);
        Some(())
    }

    /// `rev16` and `revsh` are `rev` and a shift by 16.
    pub fn reverse_halves(&mut self, shift: Shift) -> Option<()> {
        let (reversed, src) = (self.b.temporary(), self.source('m'));
        self.b.unary(UnaryOp::SwapBytes, WORD, reversed, src);
        self.set_result(Operand::Shifted(reversed, shift, 16))
    }

    /// `sbfx` and `ubfx`: `w` bits and one, from bit `i`.
    pub fn extract_field(&mut self, signed: bool) -> Option<()> {
        let (from, length) = (self.field('i') as u8, self.field('w') as u8 + 1);
        require(from + length <= 32)?;
        let (src, dst) = (self.source('n'), self.destination('d'));
        self.b.push(Op::Field { width: WORD, dst, src, from, length, to: 0, signed });
        Some(())
    }

    /// `bfi` and `bfc`: from bit `i` up to bit `w`.
    pub fn insert_field(&mut self) -> Option<()> {
        let (lsb, msb) = (self.field('i'), self.field('w'));
        require(lsb <= msb)?;
        let mask = (2 << msb) - (1 << lsb);
        match (self.modified('d'), self.augend()) {
            (dst, Reg::ZERO) => self.binary(BinaryOp::AndNot, dst, dst, mask as i64),
            (dst, src) => self.b.merge(WORD, dst, Operand::Shifted(src, Shift::Left, lsb as u8), mask),
        }
        Some(())
    }

    pub fn sel(&mut self) -> Option<()> {
        let differing = self.b.temporary();
        let (n, m, dst) = (self.source('n'), self.source('m'), self.destination('d'));
        self.binary(BinaryOp::Xor, differing, n, m);
        self.binary(BinaryOp::And, differing, differing, GE);
        self.binary(BinaryOp::Xor, dst, m, differing);
        Some(())
    }

    /// Field `z` is the size of the data, and `k` selects Castagnoli's polynomial.
    pub fn crc32(&mut self) -> Option<()> {
        require(self.field('z') < 3)?;
        let (inputs, dst) = ([self.source('n'), self.source('m')], self.destination('d'));
        self.b.call(if self.flag('k') { soft::CRC32C } else { soft::CRC32 }, dst, &inputs, 1 << self.field('z'));
        Some(())
    }

    /// The lanes of registers `n` and `m` at twice their size, in the first two temporaries.
    fn widen_operands(&mut self, size: Size, signed: bool) {
        for (letter, dst) in [('n', T[0]), ('m', T[1])] {
            let src = self.source(letter);
            self.b.push(Op::ToVector { dst, src, size: Size::B32 });
            self.b.vector(LaneOp::Widen { signed }, size, 16, dst, dst.into(), Source::ZERO);
        }
    }

    /// The low halves of the lanes of a temporary.
    fn narrow_into(&mut self, dst: Reg, size: Size, wide: Vreg) {
        self.b.shuffle(size, wide, [wide.into(); 2], |lane| Some(2 * lane));
        self.b.first_lane(dst, wide, Size::B32, false);
    }

    /// Field `u` makes it unsigned. Each lane is computed at twice its size, where nothing overflows.
    pub fn parallel(&mut self, op: Parallel, excess: Excess) -> Option<()> {
        let size = if matches!(op, Parallel::Add8 | Parallel::Sub8) { Size::B8 } else { Size::B16 };
        let (wide, signed) = (size.doubled(), !self.flag('u'));
        let subtracts = |lane: u8| match op {
            Parallel::Add8 | Parallel::Add16 => false,
            Parallel::Sub8 | Parallel::Sub16 => true,
            Parallel::Asx => lane == 0,
            Parallel::Sax => lane == 1,
        };
        let [result, right, spare, ..] = T;
        self.widen_operands(size, signed);
        if matches!(op, Parallel::Asx | Parallel::Sax) {
            self.b.vector(LaneOp::Sub, wide, 16, spare, Source::ZERO, right.into());
            let exchanged = |lane: u8| Some((lane ^ 1) + if subtracts(lane) { 4 } else { 0 });
            self.b.shuffle(wide, right, [right.into(), spare.into()], exchanged);
        }
        let mut apply = |op, dst, right: Source| self.b.vector(op, wide, 16, dst, result.into(), right);
        let combine = if matches!(op, Parallel::Sub8 | Parallel::Sub16) { LaneOp::Sub } else { LaneOp::Add };
        apply(combine, result, right.into());
        match excess {
            Excess::Wraps => {
                // GE is a carry out of an unsigned sum, and else says that the result isn't negative.
                let largest_without = |lane| if signed || subtracts(lane) { u64::MAX } else { size.mask() };
                let bounds = Source::constant(soft::collect_lanes(wide, 4, largest_without));
                apply(LaneOp::Greater { signed: true }, spare, bounds);
                self.narrow_into(GE, size, spare);
            }
            Excess::Saturates => {
                let [least, largest] = range(size.bits().into(), signed).map(|bound| Source::splat(wide, bound as u64));
                apply(LaneOp::Max { signed: true }, result, least);
                apply(LaneOp::Min { signed: true }, result, largest);
            }
            Excess::Halved => apply(LaneOp::ShiftRight(1), result, Source::ZERO),
        }
        let dst = self.destination('d');
        self.narrow_into(dst, size, result);
        Some(())
    }

    /// `usad8`, and `usada8`, which adds register `a`.
    pub fn sum_of_absolute_differences(&mut self) -> Option<()> {
        let sum = self.b.temporary();
        self.widen_operands(Size::B8, false);
        self.b.vector(LaneOp::Sub, Size::B16, 16, T[0], T[0].into(), T[1].into());
        self.b.vector(LaneOp::Abs, Size::B16, 16, T[0], T[0].into(), Source::ZERO);
        self.b.first_lane(sum, T[0], Size::B64, false);
        // The top lane of this product is the sum of all four.
        self.b.binary(BinaryOp::Mul, Width::Full, sum, sum, 0x0001_0001_0001_0001);
        self.b.extract(sum, sum, 48, 16);
        let addend = if self.has('a') { self.source('a') } else { Reg::ZERO };
        let dst = self.destination('d');
        self.binary(BinaryOp::Add, dst, addend, sum);
        Some(())
    }
}
