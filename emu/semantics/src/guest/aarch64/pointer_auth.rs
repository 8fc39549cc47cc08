//! FEAT_PAuth. `trapbox_isa::pauth` has the codes, which reports need too.

use trapbox_isa::pauth::{
    self,
    Key::{self, DataA, DataB, InstructionA, InstructionB},
};
use trapbox_machine::{
    Bits,
    BranchKind::{self, IndirectCall, IndirectJump},
    sign_extend,
};

use super::{
    Instruction, LR, SP,
    branch::branch_to,
    memory::base_register,
    table::{Row, rows},
};
use crate::ir::{Builder, Helper, Op, Reg, Size, Usage, Width};

pub const ROWS: &[Row] = rows! {
    // Hints, which do nothing on a CPU without the extension
    "xpaclri" "1101010100 0 00 011 0010 0000 111 11111" hint(STRIP, InstructionA, LR, Reg::ZERO);
    "pacia1716" "1101010100 0 00 011 0010 0001 000 11111" hint(SIGN, InstructionA, Reg(17), Reg(16));
    "pacib1716" "1101010100 0 00 011 0010 0001 010 11111" hint(SIGN, InstructionB, Reg(17), Reg(16));
    "autia1716" "1101010100 0 00 011 0010 0001 100 11111" hint(AUTH, InstructionA, Reg(17), Reg(16));
    "autib1716" "1101010100 0 00 011 0010 0001 110 11111" hint(AUTH, InstructionB, Reg(17), Reg(16));
    "paciaz" "1101010100 0 00 011 0010 0011 000 11111" hint(SIGN, InstructionA, LR, Reg::ZERO);
    "paciasp" "1101010100 0 00 011 0010 0011 001 11111" hint(SIGN, InstructionA, LR, SP);
    "pacibz" "1101010100 0 00 011 0010 0011 010 11111" hint(SIGN, InstructionB, LR, Reg::ZERO);
    "pacibsp" "1101010100 0 00 011 0010 0011 011 11111" hint(SIGN, InstructionB, LR, SP);
    "autiaz" "1101010100 0 00 011 0010 0011 100 11111" hint(AUTH, InstructionA, LR, Reg::ZERO);
    "autiasp" "1101010100 0 00 011 0010 0011 101 11111" hint(AUTH, InstructionA, LR, SP);
    "autibz" "1101010100 0 00 011 0010 0011 110 11111" hint(AUTH, InstructionB, LR, Reg::ZERO);
    "autibsp" "1101010100 0 00 011 0010 0011 111 11111" hint(AUTH, InstructionB, LR, SP);

    // Data-processing (1 source), and (2 source). D and B choose the key.
    "pacia pacib pacda pacdb" "1 1 0 11010110 00001 0000 D B Rn Rd" with_modifier(SIGN);
    "autia autib autda autdb" "1 1 0 11010110 00001 0001 D B Rn Rd" with_modifier(AUTH);
    "paciza pacizb pacdza pacdzb" "1 1 0 11010110 00001 0010 D B 11111 Rd" without_modifier(SIGN);
    "autiza autizb autdza autdzb" "1 1 0 11010110 00001 0011 D B 11111 Rd" without_modifier(AUTH);
    "xpaci xpacd" "1 1 0 11010110 00001 01000 D 11111 Rd" without_modifier(STRIP);
    "pacga" "1 0 0 11010110 Rm 001100 Rn Rd" generic_code();

    // Unconditional branch (register). M chooses the key.
    "braaz brabz" "1101011 0000 11111 00001 M Rn 11111" branch_without_modifier(IndirectJump);
    "blraaz blrabz" "1101011 0001 11111 00001 M Rn 11111" branch_without_modifier(IndirectCall);
    "retaa retab" "1101011 0010 11111 00001 M 11111 11111" authenticated_return();
    "braa brab" "1101011 1000 11111 00001 M Rn Rm" branch_with_modifier(IndirectJump);
    "blraa blrab" "1101011 1001 11111 00001 M Rn Rm" branch_with_modifier(IndirectCall);

    // Load/store register (pac)
    "ldraa" "11 111 0 00 0 S 1 imm9 W 1 Rn Rt" load(DataA);
    "ldrab" "11 111 0 00 1 S 1 imm9 W 1 Rn Rt" load(DataB);
};

/// These three take a pointer and a modifier, with a key's two bits as their argument.
const SIGN: Helper = Helper {
    name: "AddPAC",
    run: |_, [pointer, modifier, _], key| pauth::sign(pointer, modifier, Key::from_bits(key)),
};
const AUTH: Helper = Helper {
    name: "Auth",
    run: |_, [pointer, modifier, _], key| pauth::authenticate(pointer, modifier, Key::from_bits(key)),
};
const STRIP: Helper = Helper { name: "Strip", run: |_, [pointer, ..], _| pauth::strip(pointer) };

const GENERIC_CODE: Helper =
    Helper { name: "AddPACGA", run: |_, [value, modifier, _], _| pauth::generic_code(value, modifier) };

fn hint(b: &mut Builder, i: Instruction, operation: Helper, key: Key, pointer: Reg, modifier: Reg) {
    if i.cpu.has_pointer_authentication() {
        b.call(operation, pointer, &[pointer, modifier], key as u32);
    }
}

fn with_modifier(b: &mut Builder, i: Instruction, operation: Helper) {
    b.call(operation, i.rd().destination(), &[i.rd().source(), i.rn().or_sp()], i.bits(11, 10));
}

fn without_modifier(b: &mut Builder, i: Instruction, operation: Helper) {
    b.call(operation, i.rd().destination(), &[i.rd().source()], i.bits(11, 10));
}

fn generic_code(b: &mut Builder, i: Instruction) {
    b.call(GENERIC_CODE, i.rd().destination(), &[i.rn().source(), i.rm().or_sp()], 0);
}

fn branch_without_modifier(b: &mut Builder, i: Instruction, kind: BranchKind) {
    branch(b, i, i.rn().source(), Reg::ZERO, kind);
}

fn branch_with_modifier(b: &mut Builder, i: Instruction, kind: BranchKind) {
    // Here Rm is where others have Rd.
    branch(b, i, i.rn().source(), i.rd().or_sp(), kind);
}

fn authenticated_return(b: &mut Builder, i: Instruction) {
    branch(b, i, LR, SP, BranchKind::Return);
}

fn branch(b: &mut Builder, i: Instruction, pointer: Reg, modifier: Reg, kind: BranchKind) {
    let key = if i.bit(10) { InstructionB } else { InstructionA };
    let target = Reg::T0;
    b.call(AUTH, target, &[pointer, modifier], key as u32);
    // In the kernel's half the top byte is no tag but part of the code, so it goes in either half.
    b.push(Op::Field { width: Width::Full, dst: target, src: target, from: 0, length: 56, to: 0, signed: true });
    branch_to(b, target, kind);
}

/// S is the sign of the offset, and W asks for write-back.
fn load(b: &mut Builder, i: Instruction, key: Key) {
    let offset = 8 * sign_extend((i.bits(22, 22) << 9 | i.bits(20, 12)).into(), 10);
    let base = base_register(b, i);
    b.call(AUTH, Reg::T0, &[base], key as u32);
    b.locate(Usage::Read, Reg::T0, offset, 8);
    b.load(i.rt().destination(), Size::B64, false, 0);
    if i.bit(11) {
        b.add(base, Reg::T0, offset);
    }
}
