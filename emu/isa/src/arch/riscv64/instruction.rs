//! A scalar instruction's identity and operands.

use trapbox_machine::BranchKind;

use super::{
    Mnemonic::{self, *},
    csr,
    decode::fetch,
    row::Row,
};
use crate::bits::Bits;

/// The table of "Load-Immediate Instructions" in Zfa's chapter, whose second entry depends on the format.
#[rustfmt::skip]
const FLI_CONSTANTS: [f64; 32] = [
    -1.0, 0.0, 1.0 / 65536.0, 1.0 / 32768.0, 1.0 / 256.0, 1.0 / 128.0, 0.0625, 0.125,
    0.25, 0.3125, 0.375, 0.4375, 0.5, 0.625, 0.75, 0.875,
    1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0,
    8.0, 16.0, 128.0, 256.0, 32768.0, 65536.0, f64::INFINITY, f64::NAN,
];

/// A compressed instruction appears as the one that it stands for. An operand that the instruction doesn't have holds
/// anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub mnemonic: Mnemonic,
    pub length: u8,
    pub rd: u8,
    pub rs1: u8,
    pub rs2: u8,
    /// Extended and scaled. Zero where there is none.
    pub immediate: i64,
    /// For the rarer operands. Of a compressed instruction, only the fixed bits of the full one.
    pub(super) word: u32,
}

/// The `fmt` field: single, double, half or quadruple precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    S,
    D,
    H,
    Q,
}

impl Instruction {
    /// The [`Self::rm`] that stands for the mode in `frm`.
    pub const DYNAMIC_ROUNDING: u8 = 7;

    /// Whatever the CPU. `None` for a vector instruction, and for bytes that are none or only the start of one.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        fetch(bytes)?.scalar
    }

    #[inline]
    pub(super) fn from_word(word: u32) -> Option<Self> {
        let row = Row::find(word)?;
        Some(Self {
            mnemonic: row.mnemonic,
            length: 4,
            rd: word.number(7),
            rs1: word.number(15),
            rs2: word.number(20),
            immediate: row.immediate(word),
            word,
        })
    }

    #[inline]
    pub(super) fn row(&self) -> &'static Row {
        Row::of(self.mnemonic)
    }

    /// `rd`, if that is an integer register other than `zero`.
    pub fn integer_destination(&self) -> Option<u8> {
        (self.row().operands.starts_with('d') && self.rd != 0).then_some(self.rd)
    }

    pub fn float_destination(&self) -> Option<u8> {
        self.row().operands.starts_with('D').then_some(self.rd)
    }

    /// The addend of a fused multiply-add.
    pub fn rs3(&self) -> u8 {
        self.word.number(27)
    }

    /// The rounding mode, which is none of the reserved ones.
    pub fn rm(&self) -> u8 {
        self.word.bits(14, 12) as u8
    }

    pub fn format(&self) -> Format {
        [Format::S, Format::D, Format::H, Format::Q][self.word.bits(26, 25) as usize]
    }

    /// What `fli` loads. `None` for the least normal number of its format.
    pub fn fli_constant(&self) -> Option<f64> {
        (self.rs1 != 1).then(|| FLI_CONSTANTS[usize::from(self.rs1)])
    }

    /// Of a load, a store or an atomic access, in bytes.
    pub fn width(&self) -> u8 {
        if matches!(self.mnemonic, Flq | Fsq | AmocasQ) { 16 } else { 1 << self.word.bits(13, 12) }
    }

    pub fn csr(&self) -> u16 {
        self.word.bits(31, 20) as u16
    }

    /// Setting or clearing the bits of `zero`, or those of a constant zero, counts as no write.
    pub fn writes_csr(&self) -> bool {
        matches!(self.mnemonic, Csrrw | Csrrwi) || self.rs1 != 0
    }

    /// The accesses that a fence orders before it: input, output, reads and writes, from bit 3 down.
    pub fn predecessors(&self) -> u8 {
        self.word.bits(27, 24) as u8
    }

    pub fn successors(&self) -> u8 {
        self.word.bits(23, 20) as u8
    }

    /// Of an atomic: whether it acquires.
    pub fn aq(&self) -> bool {
        self.word.bit(26)
    }

    /// Of an atomic: whether it releases.
    pub fn rl(&self) -> bool {
        self.word.bit(25)
    }

    /// Calls and returns are told by the hints of the manual's "Unconditional Jumps".
    #[inline]
    pub fn branch(&self) -> Option<BranchKind> {
        let is_link = |register| matches!(register, 1 | 5);
        Some(match self.mnemonic {
            Jal if is_link(self.rd) => BranchKind::Call,
            Jal | Beq | Bne | Blt | Bge | Bltu | Bgeu => BranchKind::Jump,
            Jalr if is_link(self.rd) => BranchKind::IndirectCall,
            Jalr if self.rd == 0 && is_link(self.rs1) => BranchKind::Return,
            Jalr => BranchKind::IndirectJump,
            _ => return None,
        })
    }

    /// Assemblers spell `unimp` as a write to a counter that is read-only.
    pub(super) fn is_unimp(&self) -> bool {
        self.mnemonic == Csrrw && self.csr() == csr::CYCLE && self.rd == 0 && self.rs1 == 0
    }
}
