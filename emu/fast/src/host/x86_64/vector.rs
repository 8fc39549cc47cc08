//! Integer vector operations, in SSE. What has no short sequence there calls a routine.
//!
//! Results stay in a host register for a while, which spares their readers the wait for the store. They go to the state
//! at once, unless they are replaced before anything can look there. Temporaries live in host registers alone.

use std::mem::offset_of;

use super::{
    Emitter,
    asm::{Alu, Cc, Mem, RAX, Rm, Rotate, Xmm},
    opcodes::*,
};
use crate::{
    context::Context,
    host::Routine,
    ir::{LaneOp, Op, Reg, Selection, Size, Size::*, Source, Vector, Vreg, Width, ZERO_BYTE},
};

/// Scratch. Results are computed in the first.
pub(super) const X0: Xmm = Xmm(0);
pub(super) const X1: Xmm = Xmm(1);
pub(super) const X2: Xmm = Xmm(2);
pub(super) const FIRST_RECENT: u8 = 3;
pub(super) const RECENT: u8 = 8;
const FIRST_TEMPORARY: u8 = FIRST_RECENT + RECENT;
pub(super) const VECTOR_REGISTERS: u8 = FIRST_TEMPORARY + Vreg::TEMPORARIES.len() as u8;

/// Opcodes by the size of the lanes, from bytes up to the largest that has one.
type BySize = &'static [Opcode];
pub(super) const PSUB: BySize = &[PSUBB, PSUBW, PSUBD, PSUBQ];
pub(super) const PCMPGT: BySize = &[PCMPGTB, PCMPGTW, PCMPGTD, PCMPGTQ];
const PEXTR: BySize = &[PEXTRB, PEXTRW, PEXTRD, PEXTRD];
/// Bytes are shifted as words, and masked.
const PSLL: [Grouped; 4] = [PSLLW, PSLLW, PSLLD, PSLLQ];
const PSRL: [Grouped; 4] = [PSRLW, PSRLW, PSRLD, PSRLQ];

/// The one instruction that does `op`, if there is one.
fn direct(op: LaneOp, size: Size) -> Option<Opcode> {
    let opcodes: BySize = match op {
        LaneOp::And => return Some(PAND),
        LaneOp::Or => return Some(POR),
        LaneOp::Xor => return Some(PXOR),
        LaneOp::MulWide { signed } => return Some(if signed { PMULDQ } else { PMULUDQ }),
        LaneOp::Mul if size > B8 => return Some(if size == B16 { PMULLW } else { PMULLD }),
        LaneOp::MulHigh { signed } => return Some(if signed { PMULHW } else { PMULHUW }),
        LaneOp::MulAddPairs => return Some(PMADDWD),
        LaneOp::Pack { signed: true } => return Some(if size == B16 { PACKSSWB } else { PACKSSDW }),
        LaneOp::Pack { signed: false } => return Some(if size == B16 { PACKUSWB } else { PACKUSDW }),
        LaneOp::AesRound { inverse: false, last } => return Some(if last { AESENCLAST } else { AESENC }),
        LaneOp::AesRound { inverse: true, last } => return Some(if last { AESDECLAST } else { AESDEC }),
        LaneOp::Shuffle(selection) => return interleaving(selection),
        LaneOp::Average => &[PAVGB, PAVGW],
        LaneOp::SumOfDistances => &[PSADBW],
        LaneOp::Add => &[PADDB, PADDW, PADDD, PADDQ],
        LaneOp::Sub => PSUB,
        LaneOp::Equal => &[PCMPEQB, PCMPEQW, PCMPEQD, PCMPEQQ],
        LaneOp::Greater { signed: true } => PCMPGT,
        LaneOp::Min { signed: true } => &[PMINSB, PMINSW, PMINSD],
        LaneOp::Min { signed: false } => &[PMINUB, PMINUW, PMINUD],
        LaneOp::Max { signed: true } => &[PMAXSB, PMAXSW, PMAXSD],
        LaneOp::Max { signed: false } => &[PMAXUB, PMAXUW, PMAXUD],
        LaneOp::SaturatingAdd { signed: true } => &[PADDSB, PADDSW],
        LaneOp::SaturatingAdd { signed: false } => &[PADDUSB, PADDUSW],
        LaneOp::SaturatingSub { signed: true } => &[PSUBSB, PSUBSW],
        LaneOp::SaturatingSub { signed: false } => &[PSUBUSB, PSUBUSW],
        _ => &[],
    };
    opcodes.get(size as usize).copied()
}

/// How far ahead a result's replacement is looked for, in operations.
const LOOK_AHEAD: usize = 32;
/// The most results that wait for their replacement. They can't give up their host registers.
const MOST_UNSAVED: u32 = RECENT as u32 - 2;

#[derive(Default)]
pub(super) struct RecentVectors {
    held: [Option<Vreg>; RECENT as usize],
    /// The clock's value when each was last used.
    used: [u32; RECENT as usize],
    clock: u32,
    /// A bit for each that the state lacks.
    unsaved: u8,
    /// The current operation's result is replaced before the state is next read.
    is_fleeting: bool,
}

impl RecentVectors {
    fn find(&mut self, reg: Vreg) -> Option<usize> {
        let index = self.held.iter().position(|&held| held == Some(reg))?;
        self.touch(index);
        Some(index)
    }

    fn touch(&mut self, index: usize) {
        self.clock += 1;
        self.used[index] = self.clock;
    }

    /// Returns the host register for a new value, and whether that has to be stored.
    fn hold(&mut self, reg: Vreg) -> (Xmm, bool) {
        let saved = (0..self.held.len()).filter(|index| self.unsaved >> index & 1 == 0);
        let idlest = saved.min_by_key(|&index| self.used[index]);
        let index = self.find(reg).or(idlest).expect("some are always saved");
        self.held[index] = Some(reg);
        self.touch(index);
        self.unsaved &= !(1 << index);
        let must_store = !self.is_fleeting || self.unsaved.count_ones() == MOST_UNSAVED;
        self.unsaved |= u8::from(!must_store) << index;
        (Xmm(FIRST_RECENT + index as u8), must_store)
    }

    fn forget(&mut self, reg: Vreg) {
        if let Some(index) = self.find(reg) {
            self.held[index] = None;
        }
    }
}

impl Emitter {
    pub(super) fn vector_home(&self, reg: Vreg) -> Mem {
        self.in_context(offset_of!(Context, state.vectors) + usize::from(reg.0) * 16)
    }

    /// A host register, and where it is kept during a call.
    pub(super) fn parking(&self, number: u8) -> (Xmm, Mem) {
        let place = match number.checked_sub(FIRST_TEMPORARY) {
            Some(temporary) => self.vector_home(Vreg::TEMPORARIES[usize::from(temporary)]),
            None => self.in_context(offset_of!(Context, host.parked_vectors) + usize::from(number - FIRST_RECENT) * 16),
        };
        (Xmm(number), place)
    }

    pub(super) fn source(&mut self, source: impl Into<Source>) -> Rm {
        match source.into() {
            Source::Constant(bytes) => {
                let number = self.tables.constant(u128::from_le_bytes(bytes)) as usize;
                self.in_context(offset_of!(Context, constants) + number * 16).into()
            }
            Source::Reg(reg) => match (reg.temporary(), self.block.vectors.find(reg)) {
                (Some(temporary), _) => Rm::Reg(FIRST_TEMPORARY + temporary),
                (None, Some(index)) => Rm::Reg(FIRST_RECENT + index as u8),
                (None, None) => self.vector_home(reg).into(),
            },
        }
    }

    pub(super) fn sse(&mut self, opcode: Opcode, dst: Xmm, source: impl Into<Source>) {
        let source = self.source(source);
        self.asm.sse(opcode, dst, source);
    }

    pub(super) fn in_xmm(&mut self, source: impl Into<Source>, scratch: Xmm) -> Xmm {
        match self.source(source) {
            Rm::Reg(number) => Xmm(number),
            memory => {
                self.asm.sse(MOVAPS, scratch, memory);
                scratch
            }
        }
    }

    /// Has `compute` write the register's new value.
    fn write_vector(&mut self, dst: Vreg, compute: impl FnOnce(&mut Self, Xmm)) {
        if let Some(temporary) = dst.temporary() {
            return compute(self, Xmm(FIRST_TEMPORARY + temporary));
        }
        let (host, must_store) = self.block.vectors.hold(dst);
        compute(self, host);
        if must_store {
            self.asm.sse(MOVAPS_STORE, host, self.vector_home(dst));
        }
    }

    /// Comes before each operation, and finds whether it may leave its result out of the state.
    pub(super) fn look_for_replacement(&mut self, op: &Op, rest: &[Op]) {
        let is_replaced = |dst| {
            let mut unobserved = rest.iter().take(LOOK_AHEAD).take_while(|op| self.leaves_vector_state_unread(op));
            unobserved.any(|later| later.vector_destination() == Some(dst))
        };
        let written = op.vector_destination().filter(|dst| dst.temporary().is_none());
        self.block.vectors.is_fleeting =
            written.is_some_and(|dst| self.leaves_vector_state_unread(op) && is_replaced(dst));
    }

    /// Whether it is sure to go on, and takes the vectors that are in host registers from there. Routines don't.
    fn leaves_vector_state_unread(&self, op: &Op) -> bool {
        match op {
            Op::Vector(vector) => self.has_sequence(vector.op, vector.size),
            Op::Locate(_) => !op.may_leave(),
            Op::Instruction { .. } | Op::Move { .. } | Op::Binary { .. } | Op::Load { .. } | Op::Store { .. } => true,
            Op::LoadVector { .. } | Op::StoreVector { .. } | Op::ToVector { .. } | Op::FromVector { .. } => true,
            _ => false,
        }
    }

    /// Has `compute` change the register's value in place.
    pub(super) fn update_vector(&mut self, reg: Vreg, compute: impl FnOnce(&mut Self, Xmm)) {
        let old = self.source(reg);
        self.write_vector(reg, |this, host| {
            if old != host.into() {
                this.asm.sse(MOVAPS, host, old);
            }
            compute(this, host);
        });
    }

    /// Keeps that many low bytes of `X0` as the register's value.
    pub(super) fn commit(&mut self, dst: Vreg, bytes: u8) {
        if bytes < 8 {
            self.sse(PAND, X0, low_bytes(bytes));
        }
        self.write_vector(dst, |this, host| this.asm.sse(if bytes == 8 { MOVQ } else { MOVAPS }, host, X0));
    }

    pub(super) fn compute_by_routine(&mut self, dst: Vreg, routine: Routine) {
        self.call_routine(routine);
        self.block.vectors.forget(dst);
    }

    pub(super) fn load_vector(&mut self, dst: Vreg, bytes: u8, offset: u8) {
        let address = self.located(offset);
        self.write_vector(dst, |this, host| match bytes {
            16 => this.asm.sse(MOVUPS, host, address),
            _ => this.fill_from(host, Size::from_log2(bytes.ilog2()), address.into()),
        });
    }

    pub(super) fn move_to_vector(&mut self, dst: Vreg, src: Reg, size: Size) {
        self.write_vector(dst, |this, host| this.fill_from(host, size, this.place(src)));
    }

    fn fill_from(&mut self, host: Xmm, size: Size, mut src: Rm) {
        if size < B32 {
            self.asm.extend(B32, RAX, size, false, src);
            src = RAX.into();
        }
        self.asm.plain(MOVD, size, host.0, src);
    }

    pub(super) fn store_vector(&mut self, src: Source, bytes: u8, offset: u8) {
        let (value, address) = (self.in_xmm(src, X0), self.located(offset));
        match bytes {
            16 => self.asm.sse(MOVUPS_STORE, value, address),
            4 | 8 => self.asm.plain(MOVD_STORE, Size::from_log2(bytes.ilog2()), value.0, address),
            _ => self.asm.sse_with(PEXTR[bytes.ilog2() as usize], value, address, 0),
        }
    }

    pub(super) fn move_from_vector(&mut self, width: Width, dst: Reg, src: Vreg, size: Size, lane: u8, signed: bool) {
        let target = self.target(dst);
        match self.source(src) {
            Rm::Mem(home) => {
                self.asm.extend(width.size(), target, size, signed, home.plus((lane * size.bytes()).into()));
            }
            Rm::Reg(xmm) => {
                if lane == 0 && size >= B32 {
                    self.asm.plain(MOVD_STORE, size, xmm, target);
                } else {
                    self.asm.plain(PEXTR[size as usize], size, xmm, target);
                    self.asm.byte(lane);
                }
                if signed && size < width.size() {
                    self.asm.extend(width.size(), target, size, true, target);
                }
            }
        }
        self.finish(width, dst, target);
    }

    pub(super) fn sign_bits(&mut self, dst: Reg, src: Vreg, size: Size) {
        let (target, lanes) = (self.target(dst), self.in_xmm(src, X0));
        let opcode = match size {
            B64 => MOVMSKPD,
            B32 => MOVMSKPS,
            _ => PMOVMSKB,
        };
        self.asm.plain(opcode, B32, target.0, lanes);
        self.finish(Width::Full, dst, target);
    }

    pub(super) fn vector(&mut self, vector: Vector) {
        let Vector { op, size, bytes, dst, left, right } = vector;
        if let (LaneOp::Copy, 8 | 16) = (op, bytes) {
            let src = self.source(left);
            return self.write_vector(dst, |this, to| this.asm.sse(if bytes == 8 { MOVQ } else { MOVAPS }, to, src));
        }
        if !self.has_sequence(op, size) {
            return self.compute_by_routine(dst, Routine::Vector(vector));
        }
        if bytes == 16 && self.features.avx2 && self.with_three_operands(vector) {
            return;
        }
        let instruction = direct(op, size);
        if let Some(opcode) = instruction.filter(|_| bytes == 16 && left == dst.into()) {
            return self.update_vector(dst, |this, host| this.sse(opcode, host, right));
        }
        self.sse(MOVAPS, X0, left);
        match instruction {
            Some(opcode) => self.sse(opcode, X0, right),
            None => self.sequence(vector),
        }
        self.commit(dst, bytes);
    }

    /// Where one instruction can write the result to its register, and leave the operands as they are.
    fn with_three_operands(&mut self, Vector { op, size, dst, left, right, .. }: Vector) -> bool {
        let shift = match (op, size) {
            (LaneOp::ShiftLeft(amount), B16 | B32 | B64) => Some((PSLL[size as usize], amount)),
            (LaneOp::ShiftRight(amount), B16 | B32 | B64) => Some((PSRL[size as usize], amount)),
            _ => None,
        };
        if let Some(opcode) = direct(op, size) {
            let (left, right) = (self.in_xmm(left, X0), self.source(right));
            self.write_vector(dst, |this, host| this.asm.vex(opcode, false, host.0, left.0, right));
        } else if let Some((Grouped(opcode, group), amount)) = shift {
            let left = self.in_xmm(left, X0);
            self.write_vector(dst, |this, host| {
                this.asm.vex(opcode, false, group, host.0, left);
                this.asm.byte(amount);
            });
        } else if let LaneOp::Shuffle(selection) = op
            && let Some(words) = shuffled_words(selection, 0)
        {
            let left = self.source(left);
            self.write_vector(dst, |this, host| this.asm.sse_with(PSHUFD, host, left, words));
        } else {
            return false;
        }
        true
    }

    fn has_sequence(&self, op: LaneOp, size: Size) -> bool {
        match op {
            LaneOp::LeadingZeros | LaneOp::Polynomial | LaneOp::DoublingMulHigh { .. } => false,
            LaneOp::DoublingMulAccumulate { .. } | LaneOp::ReciprocalEstimate { .. } => false,
            LaneOp::SaturatingAdd { .. } | LaneOp::SaturatingSub { .. } => direct(op, size).is_some(),
            LaneOp::ShiftBy { signed, rounding, saturating } => {
                self.features.avx2 && !rounding && !saturating && (size == B32 || size == B64 && !signed)
            }
            LaneOp::PolynomialWide | LaneOp::AesSubstitute { .. } | LaneOp::AesMix { .. } => self.features.crypto,
            LaneOp::AesRound { .. } => self.features.crypto,
            LaneOp::Sha1Rounds(_) | LaneOp::Sha256Rounds { .. } | LaneOp::Sha256Schedule { .. } => self.features.sha,
            _ => true,
        }
    }

    /// The left operand is in `X0`, and so is the result.
    fn sequence(&mut self, vector: Vector) {
        let Vector { op, size, bytes, left, right, .. } = vector;
        match op {
            LaneOp::AndNot => {
                self.sse(MOVAPS, X0, right);
                self.sse(PANDN, X0, left);
            }
            LaneOp::Abs => self.absolute(size),
            LaneOp::CountOnes => self.count_ones(),
            LaneOp::ShiftLeft(amount) => self.shift_lanes(PSLL, size, X0, amount),
            LaneOp::ShiftRight(amount) => self.shift_lanes(PSRL, size, X0, amount),
            LaneOp::ShiftArithmetic(amount) => self.shift_arithmetic(size, amount.min(size.bits() - 1)),
            LaneOp::Widen { signed } => {
                let opcodes = if signed { [PMOVSXBW, PMOVSXWD, PMOVSXDQ] } else { [PMOVZXBW, PMOVZXWD, PMOVZXDQ] };
                self.asm.sse(opcodes[size as usize], X0, X0);
            }
            LaneOp::Mul => self.multiply_bytes(right),
            LaneOp::Greater { signed } => self.greater(size, signed, right),
            LaneOp::Min { signed } | LaneOp::Max { signed } => {
                let [greater, lesser] = if matches!(op, LaneOp::Max { .. }) { [left, right] } else { [right, left] };
                self.greater(size, signed, right);
                self.sse(MOVAPS, X1, greater);
                self.sse(PXOR, X1, lesser);
                self.asm.sse(PAND, X0, X1);
                self.sse(PXOR, X0, lesser);
            }
            LaneOp::ShiftBy { signed, .. } => self.shift_by_lanes(size, signed, right),
            LaneOp::Saturated => self.note_saturation(bytes, right),
            LaneOp::Shuffle(selection) => self.shuffle(selection, right),
            LaneOp::Lookup => {
                self.sse(MOVAPS, X1, right);
                // An index from 16 up gets its top bit set, which selects zero.
                self.sse(PADDUSB, X1, Source::splat(B8, 0x70));
                self.asm.sse(PSHUFB, X0, X1);
            }
            LaneOp::Copy => {}
            _ => self.cryptographic_step(vector),
        }
    }

    fn absolute(&mut self, size: Size) {
        if size != B64 {
            return self.asm.sse([PABSB, PABSW, PABSD][size as usize], X0, X0);
        }
        self.asm.sse(PXOR, X1, X1);
        self.asm.sse(PCMPGTQ, X1, X0);
        self.asm.sse(PXOR, X0, X1);
        self.asm.sse(PSUBQ, X0, X1);
    }

    fn count_ones(&mut self) {
        let counts = Source::Constant(std::array::from_fn(|nibble| nibble.count_ones() as u8));
        self.asm.sse(MOVAPS, X1, X0);
        self.shift_lanes(PSRL, B8, X1, 4);
        self.sse(PAND, X0, Source::splat(B8, 15));
        self.sse(MOVAPS, X2, counts);
        self.asm.sse(PSHUFB, X2, X0);
        self.sse(MOVAPS, X0, counts);
        self.asm.sse(PSHUFB, X0, X1);
        self.asm.sse(PADDB, X0, X2);
    }

    fn shift_lanes(&mut self, direction: [Grouped; 4], size: Size, lanes: Xmm, amount: u8) {
        self.asm.grouped(direction[size as usize], lanes);
        self.asm.byte(amount);
        if size == B8 {
            let kept = if direction == PSLL { 0xff << amount } else { 0xff >> amount };
            self.sse(PAND, lanes, Source::splat(B8, kept));
        }
    }

    fn shift_arithmetic(&mut self, size: Size, amount: u8) {
        if matches!(size, B16 | B32) {
            self.asm.grouped(if size == B16 { PSRAW } else { PSRAD }, X0);
            return self.asm.byte(amount);
        }
        let sign = Source::splat(size, 1 << (size.bits() - 1 - amount));
        self.shift_lanes(PSRL, size, X0, amount);
        self.sse(PXOR, X0, sign);
        self.sse(PSUB[size as usize], X0, sign);
    }

    fn multiply_bytes(&mut self, right: Source) {
        let high = Source::splat(B16, 0xff00);
        self.asm.sse(MOVAPS, X1, X0);
        self.shift_lanes(PSRL, B16, X1, 8);
        self.sse(MOVAPS, X2, right);
        self.sse(PAND, X2, high);
        self.asm.sse(PMULLW, X1, X2);
        self.sse(PMULLW, X0, right);
        self.sse(PAND, X0, Source::splat(B16, 0xff));
        self.asm.sse(POR, X0, X1);
    }

    fn greater(&mut self, size: Size, signed: bool, right: Source) {
        self.sse(MOVAPS, X1, right);
        if !signed {
            [X0, X1].into_iter().for_each(|xmm| self.sse(PXOR, xmm, Source::splat(size, 1 << (size.bits() - 1))));
        }
        self.asm.sse(PCMPGT[size as usize], X0, X1);
    }

    /// Shifts both ways. Taken as a byte, the amount for the wrong way is too large and gives zero.
    fn shift_by_lanes(&mut self, size: Size, signed: bool, amounts: Source) {
        let low_byte = Source::splat(size, 0xff);
        self.sse(MOVAPS, X1, amounts);
        self.asm.sse(PXOR, X2, X2);
        self.asm.sse(PSUBB, X2, X1);
        [X1, X2].into_iter().for_each(|xmm| self.sse(PAND, xmm, low_byte));
        self.asm.vex(if signed { VPSRAVD } else { VPSRLVD }, size == B64, X2.0, X0.0, X2);
        self.asm.vex(VPSLLVD, size == B64, X0.0, X0.0, X1);
        if signed {
            // An arithmetic shift that is too large gives the sign instead.
            self.sse(PCMPGTD, X1, Source::splat(size, 0x7f));
            self.asm.sse(PAND, X2, X1);
        }
        self.asm.sse(POR, X0, X2);
    }

    fn note_saturation(&mut self, bytes: u8, unsaturated: Source) {
        self.sse(MOVAPS, X1, unsaturated);
        self.asm.sse(PXOR, X1, X0);
        self.asm.mov_immediate(RAX, 0);
        let counted = self.source(low_bytes(bytes));
        self.asm.flagged(PTEST, B32, X1.0, counted);
        self.asm.set(Cc::NE, RAX);
        self.asm.shift(Rotate::Shl, B32, RAX, Vector::SATURATION.ilog2() as u8);
        self.asm.alu_into(Alu::Or, B64, self.place(Reg::FLOAT_STATUS), RAX);
    }

    fn shuffle(&mut self, selection: Selection, right: Source) {
        if let Some(words) = blended_words(selection) {
            self.sse(PBLENDW, X0, right);
            return self.asm.byte(words);
        }
        if let Some(words) = shuffled_words(selection, 16) {
            self.sse(SHUFPS, X0, right);
            return self.asm.byte(words);
        }
        if let Some(words) = shuffled_words(selection, 0) {
            return self.asm.sse_with(PSHUFD, X0, X0, words);
        }
        let part = |first: u8| selection.map(|byte| if byte & !15 == first { byte & 15 } else { ZERO_BYTE });
        let (from_left, from_right) = (part(0), part(16));
        self.sse(PSHUFB, X0, Source::Constant(from_left));
        if from_right != [ZERO_BYTE; 16] {
            self.sse(MOVAPS, X1, right);
            self.sse(PSHUFB, X1, Source::Constant(from_right));
            self.asm.sse(POR, X0, X1);
        }
    }
}

/// Where every 16-bit lane stays in its place: a bit for each that comes from the right operand.
fn blended_words(selection: Selection) -> Option<u8> {
    (0..8).zip(selection.as_chunks::<2>().0).try_fold(0, |words, (word, bytes)| {
        match bytes.map(|byte| byte ^ (2 * word)) {
            [0, 1] => Some(words),
            [16, 17] => Some(words | 1 << word),
            _ => None,
        }
    })
}

/// Where each 32-bit lane is a whole one, the upper two of them from the operand that starts at byte `upper`: the
/// immediate of SHUFPS or PSHUFD.
fn shuffled_words(selection: Selection, upper: u8) -> Option<u8> {
    (0..4).zip(selection.as_chunks::<4>().0).try_fold(0, |words, (word, bytes)| {
        let first = if word < 2 { 0 } else { upper };
        let chosen = bytes[0] / 4 % 4;
        (*bytes == [0, 1, 2, 3].map(|byte| first + 4 * chosen + byte)).then_some(words | chosen << (2 * word))
    })
}

/// The instruction that makes this selection by taking lanes from both operands in turn.
fn interleaving(selection: Selection) -> Option<Opcode> {
    let opcodes = match selection[0] {
        0 => [PUNPCKLBW, PUNPCKLWD, PUNPCKLDQ, PUNPCKLQDQ],
        8 => [PUNPCKHBW, PUNPCKHWD, PUNPCKHDQ, PUNPCKHQDQ],
        _ => return None,
    };
    let expected =
        |width: u8, byte: u8| selection[0] + byte / (2 * width) * width + byte % width + byte / width % 2 * 16;
    let fits = |width: u8| (0..).zip(selection).all(|(byte, source)| source == expected(width, byte));
    [1, 2, 4, 8].into_iter().position(fits).map(|log2| opcodes[log2])
}

pub(super) fn low_bytes(count: u8) -> Source {
    Source::constant(u128::MAX >> (128 - 8 * u32::from(count)))
}
