//! The cryptographic extensions: AES, SHA-1, SHA-2, SHA-3, SM3 and SM4. `pmull` is among the long multiplications.

mod sha512;
mod sm3;
mod sm4;

use trapbox_machine::Bits;

use super::{
    Instruction,
    table::{Row, rows},
};
use crate::ir::{Builder, Helper, LaneOp, Reg, Sha1Function, Size, Source, Vreg};

pub const ROWS: &[Row] = rows! {
    // Cryptographic AES. D makes it decrypt.
    "aese aesd" "01001110 00 10100 0010 D 10 Rn Rd" aes_round();
    "aesmc aesimc" "01001110 00 10100 0011 D 10 Rn Rd" aes_mix_columns();

    // Cryptographic three-register SHA, and two-register SHA
    "sha1c" "01011110 00 0 Rm 0 000 00 Rn Rd" hash_rounds(LaneOp::Sha1Rounds(Sha1Function::Choose));
    "sha1p" "01011110 00 0 Rm 0 001 00 Rn Rd" hash_rounds(LaneOp::Sha1Rounds(Sha1Function::Parity));
    "sha1m" "01011110 00 0 Rm 0 010 00 Rn Rd" hash_rounds(LaneOp::Sha1Rounds(Sha1Function::Majority));
    "sha1su0" "01011110 00 0 Rm 0 011 00 Rn Rd" sha1su0();
    "sha256h" "01011110 00 0 Rm 0 100 00 Rn Rd" hash_rounds(LaneOp::Sha256Rounds { upper: false });
    "sha256h2" "01011110 00 0 Rm 0 101 00 Rn Rd" hash_rounds(LaneOp::Sha256Rounds { upper: true });
    "sha256su1" "01011110 00 0 Rm 0 110 00 Rn Rd" sha256su1();
    "sha1h" "01011110 00 10100 00000 10 Rn Rd" sha1h();
    "sha1su1" "01011110 00 10100 00001 10 Rn Rd" sha1su1();
    "sha256su0" "01011110 00 10100 00010 10 Rn Rd" sha256su0();

    // Cryptographic four-register, and XAR
    "eor3" "11001110 000 Rm 0 Ra Rn Rd" xor_with(LaneOp::Xor);
    "bcax" "11001110 001 Rm 0 Ra Rn Rd" xor_with(LaneOp::AndNot);
    "sm3ss1" "11001110 010 Rm 0 Ra Rn Rd" call(sm3::SM3SS1);
    "xar" "11001110 100 Rm imm6 Rn Rd" xor_and_rotate();

    // Cryptographic three-register, imm2
    "sm3tt1a" "11001110 010 Rm 10 imm2 00 Rn Rd" call(sm3::SM3TT1A);
    "sm3tt1b" "11001110 010 Rm 10 imm2 01 Rn Rd" call(sm3::SM3TT1B);
    "sm3tt2a" "11001110 010 Rm 10 imm2 10 Rn Rd" call(sm3::SM3TT2A);
    "sm3tt2b" "11001110 010 Rm 10 imm2 11 Rn Rd" call(sm3::SM3TT2B);

    // Cryptographic three-register SHA 512, and two-register SHA 512
    "sha512h" "11001110 011 Rm 1000 00 Rn Rd" call(sha512::SHA512H);
    "sha512h2" "11001110 011 Rm 1000 01 Rn Rd" call(sha512::SHA512H2);
    "sha512su1" "11001110 011 Rm 1000 10 Rn Rd" call(sha512::SHA512SU1);
    "rax1" "11001110 011 Rm 1000 11 Rn Rd" rotate_and_xor();
    "sm3partw1" "11001110 011 Rm 1100 00 Rn Rd" call(sm3::SM3PARTW1);
    "sm3partw2" "11001110 011 Rm 1100 01 Rn Rd" call(sm3::SM3PARTW2);
    "sm4ekey" "11001110 011 Rm 1100 10 Rn Rd" call(sm4::SM4EKEY);
    "sha512su0" "11001110 110 00000 1000 00 Rn Rd" call(sha512::SHA512SU0);
    "sm4e" "11001110 110 00000 1000 01 Rn Rd" call(sm4::SM4E);
};

const T: [Vreg; 5] = Vreg::TEMPORARIES;

/// What a helper of these modules computes Vd from.
struct Operands {
    d: u128,
    n: u128,
    m: u128,
    a: u128,
    imm2: usize,
}

/// Makes a helper of a function from [`Operands`] to the new Vd. Its argument is the instruction.
macro_rules! helper {
    ($name:literal, $function:expr) => {
        $crate::ir::Helper {
            name: $name,
            run: |units, _, word| $crate::guest::aarch64::crypto::apply(units, word, $function),
        }
    };
}
use helper;

fn apply(units: &mut crate::ir::Units<'_>, word: u32, function: impl Fn(Operands) -> u128) -> u64 {
    let [d, n, m, a] = [0, 5, 16, 10].map(|low| units[Vreg(word.number(low))]);
    units[Vreg(word.number(0))] = function(Operands { d, n, m, a, imm2: word.bits(13, 12) as usize });
    0
}

fn words(vector: u128) -> [u32; 4] {
    [0, 32, 64, 96].map(|shift| (vector >> shift) as u32)
}

fn from_words(words: [u32; 4]) -> u128 {
    words.iter().rev().fold(0, |vector, &word| vector << 32 | u128::from(word))
}

fn call(b: &mut Builder, i: Instruction, helper: Helper) {
    b.call(helper, Reg::DISCARD, &[], i.word);
}

fn on_words(b: &mut Builder, op: LaneOp, dst: Vreg, left: impl Into<Source>, right: impl Into<Source>) {
    b.vector(op, Size::B32, 16, dst, left.into(), right.into());
}

/// Uses the third and fourth temporaries.
fn rotate_left(b: &mut Builder, size: Size, dst: Vreg, src: Vreg, amount: u8) {
    b.vector(LaneOp::ShiftRight(size.bits() - amount), size, 16, T[2], src.into(), Source::ZERO);
    b.vector(LaneOp::ShiftLeft(amount), size, 16, T[3], src.into(), Source::ZERO);
    b.vector(LaneOp::Or, size, 16, dst, T[2].into(), T[3].into());
}

fn aes_round(b: &mut Builder, i: Instruction) {
    on_words(b, LaneOp::Xor, T[0], i.rd().vector(), i.rn().vector());
    on_words(b, LaneOp::AesSubstitute { inverse: i.bit(12) }, i.rd().vector(), T[0], Source::ZERO);
}

fn aes_mix_columns(b: &mut Builder, i: Instruction) {
    on_words(b, LaneOp::AesMix { inverse: i.bit(12) }, i.rd().vector(), i.rn().vector(), Source::ZERO);
}

fn hash_rounds(b: &mut Builder, i: Instruction, op: LaneOp) {
    on_words(b, op, i.rd().vector(), i.rn().vector(), i.rm().vector());
}

fn sha1su0(b: &mut Builder, i: Instruction) {
    let d = i.rd().vector();
    b.shuffle(Size::B64, T[0], [d.into(), i.rn().vector().into()], |half| Some(half + 1));
    on_words(b, LaneOp::Xor, T[0], T[0], i.rm().vector());
    on_words(b, LaneOp::Xor, d, d, T[0]);
}

fn sha1su1(b: &mut Builder, i: Instruction) {
    let d = i.rd().vector();
    b.shuffle(Size::B32, T[0], [i.rn().vector().into(); 2], |lane| (lane < 3).then_some(lane + 1));
    on_words(b, LaneOp::Xor, T[0], T[0], d);
    rotate_left(b, Size::B32, T[0], T[0], 1);
    // The last word depends on the first.
    b.shuffle(Size::B32, T[1], [T[0].into(); 2], |lane| (lane == 3).then_some(0));
    rotate_left(b, Size::B32, T[1], T[1], 1);
    on_words(b, LaneOp::Xor, d, T[0], T[1]);
}

fn sha1h(b: &mut Builder, i: Instruction) {
    b.copy_vector(4, T[0], i.rn().vector());
    rotate_left(b, Size::B32, i.rd().vector(), T[0], 30);
}

fn sha256su0(b: &mut Builder, i: Instruction) {
    on_words(b, LaneOp::Sha256Schedule { late: false }, i.rd().vector(), i.rd().vector(), i.rn().vector());
}

fn sha256su1(b: &mut Builder, i: Instruction) {
    let [d, n, m] = [i.rd().vector(), i.rn().vector(), i.rm().vector()];
    b.shuffle(Size::B32, T[0], [n.into(), m.into()], |lane| Some(lane + 1));
    on_words(b, LaneOp::Add, T[0], T[0], d);
    on_words(b, LaneOp::Sha256Schedule { late: true }, d, T[0], m);
}

/// `Vd = Vn ^ (Vm <op> Va)`
fn xor_with(b: &mut Builder, i: Instruction, op: LaneOp) {
    on_words(b, op, T[0], i.rm().vector(), i.ra().vector());
    on_words(b, LaneOp::Xor, i.rd().vector(), i.rn().vector(), T[0]);
}

fn xor_and_rotate(b: &mut Builder, i: Instruction) {
    on_words(b, LaneOp::Xor, T[0], i.rn().vector(), i.rm().vector());
    rotate_left(b, Size::B64, i.rd().vector(), T[0], 64 - i.bits(15, 10) as u8);
}

fn rotate_and_xor(b: &mut Builder, i: Instruction) {
    rotate_left(b, Size::B64, T[0], i.rm().vector(), 1);
    on_words(b, LaneOp::Xor, i.rd().vector(), T[0], i.rn().vector());
}
