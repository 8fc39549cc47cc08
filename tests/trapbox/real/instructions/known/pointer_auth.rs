//! Pointer authentication. Codes can't be compared with qemu-user's, but all else can.

use trapbox_isa::pauth::{self, Key};

use super::*;

const LR: usize = 30;
const SP: usize = 31;
const SEGV_MAPERR: u64 = 1;
const BTYPE: u64 = 3 << 10;

/// The register that an instruction signs or authenticates, the modifier and the key.
fn operands(difference: &Difference) -> (usize, u64, Key) {
    let (word, state) = (difference.word(), &difference.case.state);
    let [rd, rn] = [word as usize & 31, word as usize >> 5 & 31];
    let modifier_if = |condition: bool, register: usize| if condition { state[register] } else { 0 };
    let (register, modifier, key) = match word >> 24 {
        0xd5 if difference.mentions("1716") => (17, state[16], word >> 6 & 1),
        0xd5 => (LR, modifier_if(word & 1 << 5 != 0, SP), word >> 6 & 1),
        0xda => (rd, modifier_if(word & 1 << 13 == 0, rn), word >> 10),
        0xf8 => (rn, 0, 2 | word >> 23),
        _ if difference.is("reta*") => (LR, state[SP], word >> 10 & 1),
        _ => (rn, modifier_if(word & 1 << 24 != 0, rd), word >> 10 & 1),
    };
    (register, modifier, Key::from_bits(key))
}

/// Erases the code in the destination, if there is one.
pub fn other_code(difference: &mut Difference) {
    if !difference.case.is_widest || !difference.is("pac*") {
        return;
    }
    let destination = if difference.is("pacga") { difference.word() as usize & 31 } else { operands(difference).0 };
    let pointer = difference.case.state[destination];
    let code_bits = match pointer >> 55 & 1 {
        // It is the zero register.
        _ if destination == SP => 0,
        _ if difference.is("pacga") => !0 << 32,
        // Our code for a plain user pointer is never zero.
        0 if pauth::strip(pointer) == pointer && difference.ours[destination] == pointer => 0,
        0 => 0x7f << 48,
        // Under qemu-user a pointer to the kernel's half has no tag.
        _ if difference.ours[destination] >> 55 == pointer >> 55 => !0 << 48,
        _ => 0,
    };
    difference.erase(destination, code_bits);
}

/// qemu-user traps at a failed authentication. Its outcome is replaced by what the manual prescribes for a CPU without
/// FEAT_FPAC: the pointer gets an error code in bits 54 and 53, and faults where it is used.
pub fn without_fpac(difference: &mut Difference) {
    if !difference.case.is_widest || !difference.is("aut* ldra* braa* brab* blraa* blrab* reta*") {
        return;
    }
    let (word, state) = (difference.word(), &difference.case.state);
    let (register, modifier, key) = operands(difference);
    let is_zero_register = register == SP && !difference.is("ldra*");
    let signed = if is_zero_register { 0 } else { state[register] };
    let plain = pauth::strip(signed);
    let error_code = if matches!(key, Key::InstructionA | Key::DataA) { 0b01 } else { 0b10 };
    let pointer =
        if pauth::sign(plain, modifier, key) == signed { plain } else { plain & !(3 << 53) | error_code << 53 };
    let extended = |pointer: u64| ((pointer << 8) as i64 >> 8) as u64;

    let mut expected = difference.theirs;
    expected[..=FLAGS].copy_from_slice(&state[..=FLAGS]);
    let (signal, address) = if difference.is("aut*") {
        if !is_zero_register {
            expected[register] = pointer;
        }
        expected[PC] = SLOT + 4;
        (SIGILL, SLOT + 4)
    } else if difference.is("ldra*") {
        let offset = 8 * (i64::from(word >> 12 & 0x1ff) - i64::from(word >> 22 & 1) * 512);
        let address = pointer.wrapping_add_signed(offset);
        (SIGSEGV, address & extended(address))
    } else {
        if difference.is("blr*") {
            expected[LR] = SLOT + 4;
        }
        expected[PC] = extended(pointer);
        expected[FLAGS] |= difference.ours[FLAGS] & BTYPE;
        (if pointer.is_multiple_of(4) { SIGSEGV } else { SIGBUS }, expected[PC])
    };
    // BUS_ADRALN and ILL_ILLOPC have the same number.
    expected[SIGNAL..=SI_ADDR].copy_from_slice(&[signal, SEGV_MAPERR, address]);
    difference.theirs = expected;
    ignore_illegal_code(difference);
}
