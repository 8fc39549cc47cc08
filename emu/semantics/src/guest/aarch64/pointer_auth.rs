//! Pointer authentication, with the same codes as the emulation that the other engine relies on.

use trapbox_isa::pauth::{self, Key};

use super::{LR, SP, destination, or_sp, source};
use crate::{
    guest::{Bits, require},
    ir::{Builder, Helper, Op, Reg, Width},
};

const POINTER: Reg = Reg::T0;

/// These take a pointer and a modifier, with a key's two bits as their argument.
const SIGN: Helper = Helper {
    name: "AddPAC",
    run: |_, [pointer, modifier, _], key| pauth::sign(pointer, modifier, Key::from_bits(key)),
};
const AUTHENTICATE: Helper = Helper {
    name: "Auth",
    run: |_, [pointer, modifier, _], key| pauth::authenticate(pointer, modifier, Key::from_bits(key)),
};
const STRIP: Helper = Helper { name: "Strip", run: |_, [pointer, ..], _| pauth::strip(pointer) };

fn apply(b: &mut Builder, operation: Helper, key: u32, [dst, pointer, modifier]: [Reg; 3]) {
    b.call(operation, dst, &[pointer, modifier], key);
}

pub fn hint(b: &mut Builder, number: u32) {
    let (operation, key) = (if number.bit(2) { AUTHENTICATE } else { SIGN }, number.bits(1, 1));
    match number {
        7 => apply(b, STRIP, 0, [LR, LR, Reg::ZERO]),
        8..=14 => apply(b, operation, key, [Reg(17), Reg(17), Reg(16)]),
        24..=31 => apply(b, operation, key, [LR, LR, if number.bit(0) { SP } else { Reg::ZERO }]),
        _ => {}
    }
}

/// `pacia`, `autia`, `xpaci` and their kin.
pub fn data_processing(b: &mut Builder, word: u32) -> Option<()> {
    require(word & 0xffff_8000 == 0xdac1_0000 && word.bits(14, 10) < 18)?;
    let has_modifier = word.bits(14, 13) == 0;
    require(has_modifier || word.number(5) == 31)?;
    let operation = match (word.bit(14), word.bit(12)) {
        (true, _) => STRIP,
        (false, true) => AUTHENTICATE,
        (false, false) => SIGN,
    };
    let modifier = if has_modifier { or_sp(word, 5) } else { Reg::ZERO };
    apply(b, operation, word.bits(11, 10), [destination(word, 0), source(word, 0), modifier]);
    Some(())
}

/// Of `braa`, `blraa`, `retaa` and their kin.
pub fn branch_target(b: &mut Builder, word: u32) -> Option<Reg> {
    require(word.bit(24) || word.number(0) == 31)?;
    let modifier = if word.bit(24) { or_sp(word, 0) } else { Reg::ZERO };
    let [pointer, modifier] = if word.bit(22) { [LR, SP] } else { [source(word, 5), modifier] };
    apply(b, AUTHENTICATE, word.bits(10, 10), [POINTER, pointer, modifier]);
    // Without its tag.
    b.push(Op::Field { width: Width::Full, dst: POINTER, src: POINTER, from: 0, length: 56, to: 0, signed: true });
    Some(POINTER)
}
