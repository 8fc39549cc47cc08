//! NEON's instructions that only move lanes, and its constants.

use super::{
    super::{
        Translator,
        lanes::{Lane, T, VM, VN},
    },
    shape::Neon,
};
use crate::{
    guest::{Bits, require},
    ir::{LaneOp, Size, Source, Vreg},
    soft::arm::adv_simd_expand_imm,
};

impl Translator<'_> {
    /// `vmov`, `vmvn`, `vorr` and `vbic` (A7.4.6). Fields `c` and `o` are `cmode` and `op`.
    pub(super) fn modified_immediate(&mut self) -> Option<()> {
        let (cmode, op) = (self.field('c'), self.flag('o'));
        require(!(op && cmode == 0b1111))?;
        let (size, value) = adv_simd_expand_imm(op, cmode, self.field('i'));
        let constant = Source::splat(size, if op && cmode < 0b1110 { !value } else { value });
        let combines = cmode < 0b1100 && cmode.bit(0);
        let combination = combines.then_some(if op { LaneOp::And } else { LaneOp::Or });
        self.result(size, self.is_quad())?.accumulate(combination, constant)
    }

    /// Field `i` is the index in a D register.
    pub(super) fn duplicate_scalar(&mut self, size: Size) -> Option<()> {
        let scalar = VM.double(self.word).element(size, self.field('i'));
        let mut neon = self.result(size, self.is_quad())?;
        let copies = scalar.broadcast(neon.b, T[0]);
        neon.set(copies)
    }

    /// Field `i` is the first byte.
    pub(super) fn vext(&mut self) -> Option<()> {
        let start = self.field('i') as u8;
        let mut neon = self.same(Size::B8..=Size::B8)?;
        require(start < neon.bytes)?;
        let extracted = neon.shuffle(T[0], [neon.n, neon.m], |byte| start + byte);
        neon.set(extracted)
    }

    /// `vtbl`, and `vtbx`, which keeps the bytes whose index is too large. The table has `l` D registers and one.
    pub(super) fn table_lookup(&mut self, keeps: bool) -> Option<()> {
        let (first, count) = (VN.double(self.word), self.field('l') + 1);
        require(first.number + count <= 32)?;
        let mut neon = self.result(Size::B8, false)?;
        let indices = Source::from(VM.double(neon.word).vector());
        let low = neon.join(T[0], first, (count > 1).then(|| first.plus(1)));
        let mut found = neon.emit(LaneOp::Lookup, T[0], low, indices);
        if count > 2 {
            let high = neon.join(T[1], first.plus(2), (count > 3).then(|| first.plus(3)));
            let lowered = neon.emit(LaneOp::Sub, T[2], indices, neon.splat(16));
            let more = neon.emit(LaneOp::Lookup, T[1], high, lowered);
            found = neon.emit(LaneOp::Or, T[0], found, more);
        }
        if !keeps {
            return neon.set(found);
        }
        let is_within = neon.emit(LaneOp::Greater { signed: false }, T[3], neon.splat((8 * count).into()), indices);
        let old = neon.old();
        neon.blend(is_within, found, old)
    }
}

impl Neon<'_> {
    /// Two D registers as one vector, or one and zeros.
    pub fn join(&mut self, spare: Vreg, low: Lane, high: Option<Lane>) -> Source {
        if low.starts_quad() && high == Some(low.plus(1)) {
            return low.read_quad(self.b);
        }
        let vectors = [low, high.unwrap_or(low)].map(|half| half.vector().into());
        self.b.shuffle(Size::B64, spare, vectors, |half| (half == 0 || high.is_some()).then_some(2 * half));
        spare.into()
    }

    /// Reverses the lanes within groups of this size.
    pub fn reverse(&mut self, group: Size) -> Option<()> {
        let last = group.bytes() / self.size.bytes() - 1;
        let reversed = self.shuffle(T[0], [self.m; 2], |lane| lane ^ last);
        self.set(reversed)
    }

    /// Takes `d` and `m` as one row of lanes, in which lane `n` becomes the old lane `pick(n)`. Where both are one
    /// register the manual leaves the result unknown.
    fn rearrange(&mut self, pick: impl Fn(u8) -> u8) -> Option<()> {
        let (lanes, both) = (self.lanes(), [self.old(), self.m]);
        let first = self.shuffle(T[0], both, &pick);
        let second = self.shuffle(T[1], both, |lane| pick(lanes + lane));
        self.set_register(VM.double(self.word), second);
        self.set(first)
    }

    pub fn vswp(&mut self) -> Option<()> {
        let lanes = self.lanes();
        self.rearrange(|lane| lane ^ lanes)
    }

    pub fn vtrn(&mut self) -> Option<()> {
        let lanes = self.lanes();
        self.rearrange(|lane| lane % 2 * lanes + lane % lanes / 2 * 2 + lane / lanes)
    }

    /// With two lanes this and `vzip` would be `vtrn`.
    pub fn vuzp(&mut self) -> Option<()> {
        let lanes = Some(self.lanes()).filter(|&lanes| lanes > 2)?;
        self.rearrange(|lane| 2 * (lane % lanes) + lane / lanes)
    }

    pub fn vzip(&mut self) -> Option<()> {
        let lanes = Some(self.lanes()).filter(|&lanes| lanes > 2)?;
        self.rearrange(|lane| lane % 2 * lanes + lane / 2)
    }
}
