//! Instructions that only move lanes, and immediates.

use trapbox_machine::Bits;

use super::{B, BHSD, IMM5, Simd, T, simd_rows};
use crate::{
    guest::aarch64::{instruction::width_of, require, table::Row},
    ir::{Format, LaneOp, Op, Size, Source, Vreg},
    soft::arm::{adv_simd_expand_imm, vfp_expand_imm},
};

pub const ROWS: &[Row] = simd_rows! {
    // Advanced SIMD copy, and scalar copy
    "dup (element)" "0 Q 0 01110000 imm5 0 0000 1 Rn Rd" IMM5 => duplicate_element();
    "dup (element)" "01 0 11110000 imm5 0 0000 1 Rn Rd" IMM5 => duplicate_element();
    "dup (general)" "0 Q 0 01110000 imm5 0 0001 1 Rn Rd" IMM5 => duplicate_general();
    "ins (general)" "0 1 0 01110000 imm5 0 0011 1 Rn Rd" IMM5 => insert_general();
    "ins (element)" "0 1 1 01110000 imm5 0 imm4 1 Rn Rd" IMM5 => insert_element();
    "smov" "0 Q 0 01110000 imm5 0 0101 1 Rn Rd" IMM5 => signed_move();
    "umov" "0 Q 0 01110000 imm5 0 0111 1 Rn Rd" IMM5 => unsigned_move();

    // Advanced SIMD permute, extract, and table lookup
    "uzp1" "0 Q 001110 size 0 Rm 0 001 10 Rn Rd" BHSD => unzip(0);
    "trn1" "0 Q 001110 size 0 Rm 0 010 10 Rn Rd" BHSD => transpose(0);
    "zip1" "0 Q 001110 size 0 Rm 0 011 10 Rn Rd" BHSD => zip(0);
    "uzp2" "0 Q 001110 size 0 Rm 0 101 10 Rn Rd" BHSD => unzip(1);
    "trn2" "0 Q 001110 size 0 Rm 0 110 10 Rn Rd" BHSD => transpose(1);
    "zip2" "0 Q 001110 size 0 Rm 0 111 10 Rn Rd" BHSD => zip(1);
    "ext" "0 Q 101110 00 0 Rm 0 imm4 0 Rn Rd" B => extract();
    "tbl" "0 Q 001110 00 0 Rm 0 len 0 00 Rn Rd" B => table_lookup();
    "tbx" "0 Q 001110 00 0 Rm 0 len 1 00 Rn Rd" B => table_lookup_extension();

    // Advanced SIMD modified immediate, by `op` and `cmode`
    "movi" "0 Q 0 0111100000 abc 0xx0 0 1 defgh Rd" B => move_immediate(0);
    "movi" "0 Q 0 0111100000 abc 10x0 0 1 defgh Rd" B => move_immediate(0);
    "movi" "0 Q 0 0111100000 abc 110x 0 1 defgh Rd" B => move_immediate(0);
    "movi" "0 Q op 0111100000 abc 1110 0 1 defgh Rd" B => move_immediate(0);
    "mvni" "0 Q 1 0111100000 abc 0xx0 0 1 defgh Rd" B => move_immediate(!0);
    "mvni" "0 Q 1 0111100000 abc 10x0 0 1 defgh Rd" B => move_immediate(!0);
    "mvni" "0 Q 1 0111100000 abc 110x 0 1 defgh Rd" B => move_immediate(!0);
    "orr" "0 Q 0 0111100000 abc 0xx1 0 1 defgh Rd" B => set_bits();
    "orr" "0 Q 0 0111100000 abc 10x1 0 1 defgh Rd" B => set_bits();
    "bic" "0 Q 1 0111100000 abc 0xx1 0 1 defgh Rd" B => clear_bits();
    "bic" "0 Q 1 0111100000 abc 10x1 0 1 defgh Rd" B => clear_bits();
    "fmov (singles)" "0 Q 0 0111100000 abc 1111 0 1 defgh Rd" B => move_immediate(0);
    "fmov (doubles)" "0 1 1 0111100000 abc 1111 0 1 defgh Rd" B => move_immediate(0);
    "fmov (halves)" "0 Q 0 0111100000 abc 1111 1 1 defgh Rd" B => move_half_immediate();
};

impl Simd<'_> {
    /// From the bits of `imm5` above those that give the size.
    fn index(&self) -> u8 {
        self.i.number(16) >> (self.size as u8 + 1)
    }

    /// Rn, in the first lane of the first temporary.
    fn general(&mut self) -> Source {
        self.b.push(Op::ToVector { dst: T[0], src: self.i.rn().source(), size: self.size });
        T[0].into()
    }

    /// Any lane of a whole register, in every lane of the result.
    fn duplicate(&mut self, operand: Source, lane: u8) {
        let lanes = self.lanes();
        self.b.shuffle(self.size, self.d, [operand; 2], |at| (at < lanes).then_some(lane));
    }

    fn duplicate_element(&mut self) {
        self.duplicate(self.n, self.index());
    }

    fn duplicate_general(&mut self) {
        let value = self.general();
        self.duplicate(value, 0);
    }

    fn insert_general(&mut self) {
        let value = self.general();
        self.b.insert_lane(self.size, self.d, self.index(), value, 0);
    }

    fn insert_element(&mut self) {
        let from = self.i.bits(14, 11) as u8 >> self.size as u8;
        self.b.insert_lane(self.size, self.d, self.index(), self.n, from);
    }

    /// Q gives the general register 64 bits.
    fn move_to_general(&mut self, signed: bool) {
        let Self { i, size, .. } = *self;
        let dst = i.rd().destination();
        let width = width_of(i.q());
        self.b.push(Op::FromVector { dst, src: i.rn().vector(), size, lane: self.index(), signed, width });
    }

    fn signed_move(&mut self) -> Option<()> {
        (self.size < width_of(self.i.q()).size()).then(|| self.move_to_general(true))
    }

    fn unsigned_move(&mut self) -> Option<()> {
        (self.i.q() == (self.size == Size::B64)).then(|| self.move_to_general(false))
    }

    fn permute(&mut self, pick: impl Fn(u8) -> u8) -> Source {
        self.shuffle(self.d, [self.n, self.m], pick)
    }

    fn unzip(&mut self, part: u8) -> Source {
        self.permute(|lane| 2 * lane + part)
    }

    fn transpose(&mut self, part: u8) -> Source {
        let lanes = self.lanes();
        self.permute(|lane| lane % 2 * lanes + lane / 2 * 2 + part)
    }

    fn zip(&mut self, part: u8) -> Source {
        let lanes = self.lanes();
        self.permute(|lane| lane % 2 * lanes + lane / 2 + part * lanes / 2)
    }

    fn extract(&mut self) -> Option<()> {
        let start = self.i.bits(14, 11) as u8;
        require(start < self.bytes)?;
        self.permute(|lane| start + lane);
        Some(())
    }

    /// From `len`.
    fn table_registers(&self) -> u8 {
        self.i.bits(14, 13) as u8 + 1
    }

    /// Gives zero for an index past the table's end. Uses the first two temporaries.
    fn look_up(&mut self, dst: Vreg) -> Source {
        let count = self.table_registers();
        let result_after = |index: u8| if index + 1 == count { dst } else { T[0] };
        let mut found = self.emit(LaneOp::Lookup, result_after(0), self.n, self.m);
        for index in 1..count {
            let indices = self.emit(LaneOp::Sub, T[1], self.m, self.splat(u64::from(16 * index)));
            let more = self.emit(LaneOp::Lookup, T[1], self.i.rn().plus(index).vector().into(), indices);
            found = self.emit(LaneOp::Or, result_after(index), found, more);
        }
        found
    }

    fn table_lookup(&mut self) -> Source {
        self.look_up(self.d)
    }

    fn table_lookup_extension(&mut self) -> Source {
        let found = self.look_up(T[0]);
        let length = self.splat(u64::from(16 * self.table_registers()));
        let within = self.emit(LaneOp::Greater { signed: false }, T[2], length, self.m);
        self.blend(within, found, self.d.into())
    }

    /// `abc:defgh`
    fn imm8(&self) -> u32 {
        self.i.bits(18, 16) << 5 | self.i.bits(9, 5)
    }

    fn immediate(&self, inverted_bits: u64) -> Source {
        let (size, value) = adv_simd_expand_imm(self.i.bit(29), self.i.bits(15, 12), self.imm8());
        Source::splat(size, value ^ inverted_bits)
    }

    fn move_immediate(&mut self, inverted_bits: u64) -> Source {
        self.emit_unary(LaneOp::Copy, self.d, self.immediate(inverted_bits))
    }

    fn move_half_immediate(&mut self) -> Source {
        self.emit_unary(LaneOp::Copy, self.d, Source::splat(Size::B16, vfp_expand_imm(Format::Half, self.imm8())))
    }

    fn set_bits(&mut self) -> Source {
        self.accumulate(LaneOp::Or, self.immediate(0))
    }

    fn clear_bits(&mut self) -> Source {
        self.accumulate(LaneOp::And, self.immediate(!0))
    }
}
