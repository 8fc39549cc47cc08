//! The shapes of NEON's operands, and the steps that its instructions are made of.

use std::ops::RangeInclusive;

use super::super::{
    Translator,
    lanes::{Lane, T, VD, VM, VN},
};
use crate::{
    guest::{Bits, require},
    ir::{Builder, LaneOp, Size, Source, Vreg},
};

/// The sizes that an instruction's lanes may have.
pub type Sizes = RangeInclusive<Size>;

/// Temporaries for operands that are widened or broadcast. The other three are free.
const N_SPARE: Vreg = T[3];
const M_SPARE: Vreg = T[4];

/// An instruction with its operands at hand.
pub struct Neon<'a> {
    pub b: &'a mut Builder,
    pub word: u32,
    /// Of the lanes, and of all of them together: 8 in a D register and 16 in a Q register.
    pub size: Size,
    pub bytes: u8,
    pub signed: bool,
    /// The first D register of the destination.
    pub d: Lane,
    pub n: Source,
    pub m: Source,
    /// Of a shift to the left by a constant.
    pub amount: u8,
}

impl Translator<'_> {
    /// With the destination alone. Field `u` makes the lanes unsigned.
    pub fn result(&mut self, size: Size, is_quad: bool) -> Option<Neon<'_>> {
        let d = VD.double(self.word);
        require(!is_quad || d.starts_quad())?;
        let (word, signed, bytes) = (self.word, !self.flag('u'), if is_quad { 16 } else { 8 });
        Some(Neon { b: self.b, word, size, bytes, signed, d, n: Source::ZERO, m: Source::ZERO, amount: 0 })
    }

    /// From field `z`. A row without it allows one size.
    fn lane_size(&self, sizes: Sizes) -> Option<Size> {
        let size = if self.has('z') { Size::from_log2(self.field('z')) } else { *sizes.start() };
        sizes.contains(&size).then_some(size)
    }

    /// Field `q` selects Q registers.
    pub fn is_quad(&self) -> bool {
        self.flag('q')
    }

    /// Three registers of one length, or two where the row has no field `n`.
    pub fn same(&mut self, sizes: Sizes) -> Option<Neon<'_>> {
        self.registers(sizes, [self.is_quad(); 3])
    }

    /// The same, where they are always Q registers.
    pub fn quads(&mut self, sizes: Sizes) -> Option<Neon<'_>> {
        self.registers(sizes, [true; 3])
    }

    /// The operands are D registers, and the result has lanes of twice their size.
    pub fn long(&mut self, sizes: Sizes) -> Option<Neon<'_>> {
        self.registers(sizes, [true, false, false])
    }

    /// The same, but the first operand has the result's size.
    pub fn wide(&mut self, sizes: Sizes) -> Option<Neon<'_>> {
        self.registers(sizes, [true, true, false])
    }

    /// The operands are Q registers, and the result has lanes of half their size, which is the one given.
    pub fn narrow(&mut self, sizes: Sizes) -> Option<Neon<'_>> {
        Some(self.registers(sizes, [false, true, true])?.doubled())
    }

    /// Given which of `d`, `n` and `m` are Q registers. With field `x`, the last is a scalar instead.
    pub fn registers(&mut self, sizes: Sizes, [d_is_quad, n_is_quad, m_is_quad]: [bool; 3]) -> Option<Neon<'_>> {
        let size = self.lane_size(sizes)?;
        let (has_n, has_scalar) = (self.has('n'), self.has('x'));
        let mut neon = self.result(size, d_is_quad)?;
        if has_n {
            neon.n = neon.read(VN.double(neon.word), n_is_quad)?;
        }
        neon.m = match has_scalar {
            true => scalar(neon.word, size).broadcast(neon.b, M_SPARE),
            false => neon.read(VM.double(neon.word), m_is_quad)?,
        };
        Some(neon)
    }

    /// `l:i` is the size of the lanes in bits, plus the amount of a shift to the left (A7.4.4).
    fn shifted(&mut self, sizes: Sizes, are_quads: [bool; 3]) -> Option<Neon<'_>> {
        let both = self.field('l') << 6 | self.field('i');
        let size = Some(Size::from_log2((both / 8).checked_ilog2()?)).filter(|size| sizes.contains(size))?;
        Some(Neon { amount: both as u8 - size.bits(), ..self.registers(size..=size, are_quads)? })
    }

    pub fn shift(&mut self, sizes: Sizes) -> Option<Neon<'_>> {
        self.shifted(sizes, [self.is_quad(); 3])
    }

    pub fn shift_long(&mut self) -> Option<Neon<'_>> {
        self.shifted(Size::B8..=Size::B32, [true, false, false])
    }

    pub fn shift_narrow(&mut self) -> Option<Neon<'_>> {
        Some(self.shifted(Size::B8..=Size::B32, [false, true, true])?.doubled())
    }
}

/// A halfword is in one of D0 to D7, and a word in one of D0 to D15 (A7.3.1).
fn scalar(word: u32, size: Size) -> Lane {
    let (number, index) = match size {
        Size::B16 => (word.bits(2, 0), word.bits(5, 5) << 1 | word.bits(3, 3)),
        _ => (word.bits(3, 0), word.bits(5, 5)),
    };
    Lane { size: Size::B64, number }.element(size, index)
}

impl Neon<'_> {
    fn read(&mut self, register: Lane, is_quad: bool) -> Option<Source> {
        require(!is_quad || register.starts_quad())?;
        Some(self.read_register(register, is_quad))
    }

    fn read_register(&mut self, register: Lane, is_quad: bool) -> Source {
        if is_quad { register.read_quad(self.b) } else { register.vector().into() }
    }

    /// From here on the lanes have twice the size, and fill a Q register.
    pub fn doubled(self) -> Self {
        Self { size: self.size.doubled(), bytes: 16, ..self }
    }

    /// The same, with the operands extended to that.
    pub fn widened(mut self) -> Self {
        self.n = self.widen(N_SPARE, self.n);
        self.second_widened()
    }

    pub fn second_widened(mut self) -> Self {
        self.m = self.widen(M_SPARE, self.m);
        self.doubled()
    }

    fn widen(&mut self, dst: Vreg, narrow: Source) -> Source {
        self.b.vector(LaneOp::Widen { signed: self.signed }, self.size, 16, dst, narrow, Source::ZERO);
        dst.into()
    }

    /// With the even lanes of both operands as the first operand, and the odd ones as the second.
    pub fn pairwise(mut self) -> Self {
        let operands = [self.n, self.m];
        self.n = self.shuffle(T[0], operands, |lane| 2 * lane);
        self.m = self.shuffle(T[1], operands, |lane| 2 * lane + 1);
        self
    }

    pub fn swapped(self) -> Self {
        Self { n: self.m, m: self.n, ..self }
    }

    pub fn unsigned(self) -> Self {
        Self { signed: false, ..self }
    }

    pub fn lanes(&self) -> u8 {
        self.bytes / self.size.bytes()
    }

    pub fn splat(&self, value: u64) -> Source {
        Source::splat(self.size, value)
    }

    /// It is quicker not to clear the lanes above a D register, unless they could note saturation.
    pub fn emit(&mut self, op: LaneOp, dst: Vreg, left: Source, right: Source) -> Source {
        use LaneOp::{DoublingMulAccumulate, DoublingMulHigh, Saturated, ShiftBy};
        let notes_saturation =
            matches!(op, Saturated | ShiftBy { .. } | DoublingMulHigh { .. } | DoublingMulAccumulate { .. });
        self.b.vector(op, self.size, if notes_saturation { self.bytes } else { 16 }, dst, left, right);
        dst.into()
    }

    pub fn unary(&mut self, op: LaneOp, dst: Vreg, operand: Source) -> Source {
        self.emit(op, dst, operand, Source::ZERO)
    }

    pub fn shift_right(&mut self, dst: Vreg, operand: Source, amount: u8) -> Source {
        self.unary(if self.signed { LaneOp::ShiftArithmetic(amount) } else { LaneOp::ShiftRight(amount) }, dst, operand)
    }

    /// Lane `n` of the result is lane `pick(n)` of the two operands in a row.
    pub fn shuffle(&mut self, dst: Vreg, operands: [Source; 2], pick: impl Fn(u8) -> u8) -> Source {
        let (lanes, per_vector) = (self.lanes(), 16 / self.size.bytes());
        let in_vectors = |lane: u8| lane / lanes * per_vector + lane % lanes;
        self.b.shuffle(self.size, dst, operands, |lane| Some(in_vectors(pick(lane % lanes))));
        dst.into()
    }

    /// What the destination holds.
    pub fn old(&mut self) -> Source {
        self.read_register(self.d, self.bytes == 16)
    }

    pub fn set(&mut self, result: Source) -> Option<()> {
        self.set_register(self.d, result)
    }

    pub fn set_register(&mut self, register: Lane, value: Source) -> Option<()> {
        if self.bytes == 16 {
            register.write_quad(self.b, value)
        } else {
            register.write(self.b, value)
        }
        Some(())
    }

    /// `d = left <op> right`
    pub fn finish(&mut self, op: LaneOp, left: Source, right: Source) -> Option<()> {
        let result = self.emit(op, T[0], left, right);
        self.set(result)
    }

    /// `d = d <op> value`, or `d = value` where there is no operation.
    pub fn accumulate(&mut self, op: Option<LaneOp>, value: Source) -> Option<()> {
        let Some(op) = op else { return self.set(value) };
        let old = self.old();
        self.finish(op, old, value)
    }

    /// `d = where_set` in the bits of `mask`, and `where_clear` in the others. Uses the second temporary.
    pub fn blend(&mut self, mask: Source, where_set: Source, where_clear: Source) -> Option<()> {
        let differing = self.emit(LaneOp::Xor, T[1], where_set, where_clear);
        let flipped = self.emit(LaneOp::And, T[1], differing, mask);
        self.finish(LaneOp::Xor, where_clear, flipped)
    }
}
