//! Multiplications by one element: the same as with a vector that has it in every lane.

use super::{Simd, T};
use crate::{
    guest::{Bits, require},
    ir::{Format, Size, Vreg},
};

impl Simd<'_> {
    pub(super) fn by_element(&mut self) -> Option<()> {
        let opcode = self.word.bits(15, 12);
        if matches!((opcode, self.u), (1 | 5, false) | (9, _)) {
            return self.float_by_element(opcode);
        }
        require(matches!(self.size, Size::B16 | Size::B32))?;
        self.spread_element()?;
        // Each maps to the opcode and the U bit of its counterpart.
        match (opcode, self.u) {
            (0 | 4, true) => self.with_u(opcode == 4).three_same(18),
            (8, false) => self.three_same(19),
            (12 | 13, false) => self.with_u(opcode == 13).three_same(22),
            (2 | 3 | 6 | 7 | 10 | 11, _) => self.three_different(8 + opcode / 4 * 2 + opcode % 2),
            (14, _) => self.dot_product(),
            _ => None,
        }
    }

    fn with_u(&mut self, u: bool) -> &mut Self {
        self.u = u;
        self
    }

    fn float_by_element(&mut self, opcode: u32) -> Option<()> {
        let format = [Some(Format::Half), None, Some(Format::Single), Some(Format::Double)][self.size as usize]?;
        self.set_format(format)?;
        self.spread_element()?;
        match opcode {
            9 => self.multiply(format, self.u),
            _ => self.accumulate(format, opcode == 5),
        }
        Some(())
    }

    fn spread_element(&mut self) -> Option<()> {
        let index = (self.word.bits(11, 11) << 2 | self.word.bits(21, 20)) as u8;
        let (register, lane) = match self.size {
            Size::B16 => (self.word.number(16) & 15, index),
            Size::B32 => (self.word.number(16), index / 2),
            _ => (self.word.number(16), require(!self.word.bit(21)).map(|()| index / 4)?),
        };
        self.b.shuffle(self.size, T[4], [Vreg(register).into(); 2], |_| Some(lane));
        self.m = T[4].into();
        Some(())
    }
}
