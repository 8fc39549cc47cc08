//! The cryptographic extension of Armv8. All its operands are Q registers.

use super::{super::lanes::T, shape::Neon};
use crate::ir::{LaneOp, Size, Source, Vreg};

impl Neon<'_> {
    /// `aese` and `aesd`.
    pub fn aes_round(&mut self, inverse: bool) -> Option<()> {
        let old = self.old();
        let keyed = self.emit(LaneOp::Xor, T[0], old, self.m);
        self.finish(LaneOp::AesSubstitute { inverse }, keyed, Source::ZERO)
    }

    /// For the operations that update the hash in their destination.
    pub fn sha_rounds(&mut self, op: LaneOp) -> Option<()> {
        self.d.read_quad(self.b);
        self.emit(op, self.d.vector(), self.n, self.m);
        self.d.split_quad(self.b);
        Some(())
    }

    /// Uses the third temporary.
    fn rotate_left(&mut self, dst: Vreg, words: Source, amount: u8) -> Source {
        let low = self.unary(LaneOp::ShiftRight(32 - amount), T[2], words);
        let high = self.unary(LaneOp::ShiftLeft(amount), dst, words);
        self.emit(LaneOp::Or, dst, high, low)
    }

    pub fn sha1h(&mut self) -> Option<()> {
        self.b.copy_vector(4, T[0], self.m);
        let rotated = self.rotate_left(T[0], T[0].into(), 30);
        self.set(rotated)
    }

    pub fn sha1su0(&mut self) -> Option<()> {
        let old = self.old();
        let middle = self.shuffle(T[0], [old, self.n], |word| word + 2);
        let mixed = self.emit(LaneOp::Xor, T[0], middle, self.m);
        self.finish(LaneOp::Xor, old, mixed)
    }

    pub fn sha1su1(&mut self) -> Option<()> {
        let old = self.old();
        self.b.shuffle(Size::B32, T[0], [self.m; 2], |word| (word < 3).then_some(word + 1));
        let mixed = self.emit(LaneOp::Xor, T[0], old, T[0].into());
        let words = self.rotate_left(T[0], mixed, 1);
        // The last word depends on the first.
        self.b.shuffle(Size::B32, T[1], [words; 2], |word| (word == 3).then_some(0));
        let late = self.rotate_left(T[1], T[1].into(), 1);
        self.finish(LaneOp::Xor, words, late)
    }

    pub fn sha256su0(&mut self) -> Option<()> {
        let old = self.old();
        self.finish(LaneOp::Sha256Schedule { late: false }, old, self.m)
    }

    pub fn sha256su1(&mut self) -> Option<()> {
        let old = self.old();
        let seven_back = self.shuffle(T[0], [self.n, self.m], |word| word + 1);
        let sums = self.emit(LaneOp::Add, T[0], old, seven_back);
        self.finish(LaneOp::Sha256Schedule { late: true }, sums, self.m)
    }
}
