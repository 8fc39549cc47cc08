//! Instructions that only move lanes, and immediates.

use super::{Simd, T};
use crate::{
    guest::{
        Bits,
        aarch64::{destination, float, source, vreg, width_of},
        require,
    },
    ir::{Format, LaneOp, Op, Size, Source, Vreg},
};

impl Simd<'_> {
    pub(super) fn permute(&mut self) -> Option<()> {
        let is_plain = self.size == Size::B8;
        match (self.u, self.word.bits(11, 10)) {
            (_, 1 | 3) if is_plain => self.copy(),
            _ if self.is_scalar => None,
            (true, 0 | 2) if is_plain => {
                let start = Some(self.word.bits(14, 11) as u8).filter(|&start| start < self.bytes)?;
                self.shuffle(self.d, [self.n, self.m], |lane| start + lane);
                Some(())
            }
            (false, 0) if is_plain => self.table(),
            (false, 2) => self.interleave(),
            _ => None,
        }
    }

    fn interleave(&mut self) -> Option<()> {
        let (lanes, second, kind) = (self.lanes(), u8::from(self.word.bit(14)), self.word.bits(13, 12));
        require(lanes > 1 && kind != 0)?;
        self.shuffle(self.d, [self.n, self.m], |lane| match kind {
            1 => 2 * lane + second,
            2 => lane % 2 * lanes + lane / 2 * 2 + second,
            _ => lane % 2 * lanes + lane / 2 + second * lanes / 2,
        });
        Some(())
    }

    fn table(&mut self) -> Option<()> {
        let (count, keeps) = (self.word.bits(14, 13) as u8 + 1, self.word.bit(12));
        let register = |index: u8| Source::from(Vreg((self.word.number(5) + index) % 32));
        let registers = [0, 1, 2, 3].map(register);
        let mut found =
            self.emit(LaneOp::Lookup, if count == 1 && !keeps { self.d } else { T[0] }, registers[0], self.m);
        for index in 1..count {
            let indices = self.emit(LaneOp::Sub, T[1], self.m, self.splat(u64::from(16 * index)));
            let more = self.emit(LaneOp::Lookup, T[1], registers[usize::from(index)], indices);
            found = self.emit(LaneOp::Or, if index + 1 == count && !keeps { self.d } else { T[0] }, found, more);
        }
        if keeps {
            let within = self.emit(LaneOp::Greater { signed: false }, T[2], self.splat(u64::from(16 * count)), self.m);
            self.blend(within, found, self.d.into());
        }
        Some(())
    }

    fn copy(&mut self) -> Option<()> {
        let (word, field, is_full) = (self.word, self.word.number(16), self.word.bit(30));
        require(field & 15 != 0)?;
        let size = Size::from_log2(field.trailing_zeros());
        let (lane, kind) = (field >> (size as u8 + 1), word.bits(14, 11));
        self.set_size(size);
        let from_general = Op::ToVector { dst: T[0], src: source(word, 5), size };
        match (self.u, kind) {
            (false, 0) if self.is_scalar || self.lanes() > 1 => _ = self.broadcast(self.d, self.n, lane),
            _ if self.is_scalar => return None,
            (true, _) if is_full => self.b.insert_lane(size, self.d, lane, self.n, kind as u8 >> size as u8),
            (false, 1) if self.lanes() > 1 => {
                self.b.push(from_general);
                self.broadcast(self.d, T[0].into(), 0);
            }
            (false, 3) if is_full => {
                self.b.push(from_general);
                self.b.insert_lane(size, self.d, lane, T[0].into(), 0);
            }
            (false, 5 | 7) => {
                let (signed, width) = (kind == 5, width_of(is_full));
                require(if signed { size < width.size() } else { is_full == (size == Size::B64) })?;
                self.b.push(Op::FromVector {
                    dst: destination(word, 0),
                    src: vreg(word, 5),
                    size,
                    lane,
                    signed,
                    width,
                });
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn immediate(&mut self) -> Option<()> {
        let (bits, mode) = (self.word.bits(18, 16) << 5 | self.word.bits(9, 5), self.word.bits(15, 12));
        require(!self.is_scalar && (!self.word.bit(11) || mode == 15 && !self.u))?;
        let float = |format: Format| (format.size(), float::immediate(format, bits));
        let (size, value) = match (mode, self.u) {
            (..8, _) => (Size::B32, u64::from(bits) << (mode / 2 * 8)),
            (8..12, _) => (Size::B16, u64::from(bits) << (mode / 2 % 2 * 8)),
            (12 | 13, _) => (Size::B32, (u64::from(bits + 1) << ((mode - 11) * 8)) - 1),
            (14, false) => (Size::B8, bits.into()),
            (14, true) => (Size::B64, (0..8).filter(|&byte| bits.bit(byte)).map(|byte| 0xff << (byte * 8)).sum()),
            (_, false) => float(if self.word.bit(11) { Format::Half } else { Format::Single }),
            (_, true) => require(self.bytes == 16).map(|()| float(Format::Double))?,
        };
        let constant = Source::splat(size, if self.u && mode < 14 { !value } else { value });
        match (mode < 12 && mode.bit(0), self.u) {
            (false, _) => self.unary(LaneOp::Copy, self.d, constant),
            (true, u) => self.emit(if u { LaneOp::And } else { LaneOp::Or }, self.d, self.d.into(), constant),
        };
        Some(())
    }
}
