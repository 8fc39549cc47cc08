//! The steps of ciphers and hashes, on the host's instructions for them.

use super::{
    Emitter,
    asm::Xmm,
    opcodes::*,
    vector::{X0, X1, X2, low_bytes},
};
use crate::ir::{LaneOp, Sha1Function, Size, Source, Vector};

/// Selections of four lanes: all backwards, and of two vectors the lower or the upper pair backwards.
const BACKWARDS: u8 = 0x1b;
const LOWER_PAIRS: u8 = 0x11;
const UPPER_PAIRS: u8 = 0xbb;

impl Emitter {
    /// The left operand is in `X0`, and so is the result.
    pub(super) fn cryptographic_step(&mut self, Vector { op, dst, left, right, .. }: Vector) {
        match op {
            LaneOp::PolynomialWide => self.sse_with(PCLMULQDQ, X0, right, 0),
            LaneOp::AesSubstitute { inverse } => self.aes_round(if inverse { AESDECLAST } else { AESENCLAST }),
            LaneOp::AesMix { inverse: true } => self.asm.sse(AESIMC, X0, X0),
            // The last round of decryption undoes all of a round of encryption but its mixing.
            LaneOp::AesMix { inverse: false } => {
                self.aes_round(AESDECLAST);
                self.aes_round(AESENC);
            }
            LaneOp::Sha1Rounds(function) => self.sha1_rounds(function, dst.into(), right),
            LaneOp::Sha256Rounds { upper: false } => self.sha256_rounds([dst.into(), left], right, UPPER_PAIRS),
            LaneOp::Sha256Rounds { upper: true } => self.sha256_rounds([left, dst.into()], right, LOWER_PAIRS),
            LaneOp::Sha256Schedule { late } => self.sse(if late { SHA256MSG2 } else { SHA256MSG1 }, X0, right),
            _ => unreachable!("{op:?} has a sequence of its own"),
        }
    }

    fn sse_with(&mut self, opcode: Opcode, dst: Xmm, source: Source, immediate: u8) {
        self.sse(opcode, dst, source);
        self.asm.byte(immediate);
    }

    fn aes_round(&mut self, opcode: Opcode) {
        self.sse(opcode, X0, Source::ZERO);
    }

    /// The host wants its words backwards, `e` added to the first, and adds the round constant itself.
    fn sha1_rounds(&mut self, function: Sha1Function, state: Source, schedule: Source) {
        let constant = [0x5a82_7999, 0x6ed9_eba1, 0x8f1b_bcdc][function as usize];
        self.sse(PAND, X0, low_bytes(4));
        self.sse(PADDD, X0, schedule);
        self.sse(PSUBD, X0, Source::splat(Size::B32, constant));
        self.asm.sse_with(PSHUFD, X1, X0, BACKWARDS);
        self.sse_with(PSHUFD, X0, state, BACKWARDS);
        self.asm.sse_with(SHA1RNDS4, X0, X1, function as u8);
        self.asm.sse_with(PSHUFD, X0, X0, BACKWARDS);
    }

    /// The host keeps the state as `feba` and `hgdc`, and does two rounds at a time.
    fn sha256_rounds(&mut self, [abcd, efgh]: [Source; 2], schedule: Source, wanted: u8) {
        for (half, pairs) in [(X1, LOWER_PAIRS), (X2, UPPER_PAIRS)] {
            self.sse(MOVAPS, half, efgh);
            self.sse_with(SHUFPS, half, abcd, pairs);
        }
        self.sse(MOVAPS, X0, schedule);
        self.asm.sse(SHA256RNDS2, X2, X1);
        self.asm.sse_with(PSHUFD, X0, X0, 0x0e);
        self.asm.sse(SHA256RNDS2, X1, X2);
        self.asm.sse(MOVAPS, X0, X1);
        self.asm.sse_with(SHUFPS, X0, X2, wanted);
    }
}
