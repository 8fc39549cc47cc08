//! Pointer authentication, with the same codes as the emulation that the other engine relies on.

use trapbox_isa::pauth::{self, Key};

use super::{LR, SP, destination, or_sp, source};
use crate::{
    arch::{Fields, require},
    context::State,
    ir::{Builder, Op, Reg, Width},
};

const POINTER: Reg = Reg::T0;
const MODIFIER: Reg = Reg::T1;

/// These take a key's two bits.
type Operation = fn(&mut State, u32);

fn sign(state: &mut State, key: u32) {
    state[POINTER] = pauth::sign(state[POINTER], state[MODIFIER], Key::from_bits(key));
}

fn authenticate(state: &mut State, key: u32) {
    state[POINTER] = pauth::authenticate(state[POINTER], state[MODIFIER], Key::from_bits(key));
}

fn strip(state: &mut State, _: u32) {
    state[POINTER] = pauth::strip(state[POINTER]);
}

fn apply(b: &mut Builder, operation: Operation, key: u32, [dst, pointer, modifier]: [Reg; 3]) {
    b.set(POINTER, pointer);
    b.set(MODIFIER, modifier);
    b.custom(operation, key);
    b.set(dst, POINTER);
}

pub fn hint(b: &mut Builder, number: u32) {
    let (operation, key): (Operation, _) = (if number.bit(2) { authenticate } else { sign }, number.bits(1, 1));
    match number {
        7 => apply(b, strip, 0, [LR, LR, Reg::ZERO]),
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
    let operation: Operation = match (word.bit(14), word.bit(12)) {
        (true, _) => strip,
        (false, true) => authenticate,
        (false, false) => sign,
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
    apply(b, authenticate, word.bits(10, 10), [POINTER, pointer, modifier]);
    // Without its tag.
    b.push(Op::Field { width: Width::Full, dst: POINTER, src: POINTER, from: 0, length: 56, to: 0, signed: true });
    Some(POINTER)
}
