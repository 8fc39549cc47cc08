//! Hints, barriers, cache maintenance and system registers, as Linux leaves them to a program.

use super::extensions::*;
use crate::{bits::Bits, decode::Kind, extension::Set};

/// `op0`, `op1`, `CRn`, `CRm` and `op2`: the name of a system register or operation.
type Name = (u32, u32, u32, u32, u32);

const CTR: Name = (3, 3, 0, 0, 1);
const DCZID: Name = (3, 3, 0, 0, 7);
const RNDR: Name = (3, 3, 2, 4, 0);
const RNDRRS: Name = (3, 3, 2, 4, 1);
const CNTFRQ: Name = (3, 3, 14, 0, 0);
const CNTVCT: Name = (3, 3, 14, 0, 2);
const CNTVCTSS: Name = (3, 3, 14, 0, 6);
const NZCV: Name = (3, 3, 4, 2, 0);
const FPCR: Name = (3, 3, 4, 4, 0);
const FPSR: Name = (3, 3, 4, 4, 1);
const TPIDR: Name = (3, 3, 13, 0, 2);
const TPIDRRO: Name = (3, 3, 13, 0, 3);

const IC_IVAU: Name = (1, 3, 7, 5, 1);
const DC_ZVA: Name = (1, 3, 7, 4, 1);

const PLAIN: (Kind, Set) = (Kind::Plain, Set::NONE);
const PRIVILEGED: (Kind, Set) = (Kind::Privileged, Set::NONE);
const UNDEFINED: (Kind, Set) = (Kind::Undefined, Set::NONE);

fn name(word: u32) -> Name {
    (word.bits(20, 19), word.bits(18, 16), word.bits(15, 12), word.bits(11, 8), word.bits(7, 5))
}

pub fn decode(word: u32) -> (Kind, Set) {
    let (name, reads) = (name(word), word.bit(21));
    match name {
        // tstart and ttest
        (0, 3, 3, 0 | 1, 3) if reads => (Kind::Plain, TME),
        (0, 3, 1, 0, 0 | 1) if !reads => (Kind::Plain, WFXT),
        (0, ..) if reads || word.register(0) != 31 => UNDEFINED,
        // Hints
        (0, 3, 2, ..) => PLAIN,
        (0, ..) => barrier_or_state(name),
        (1, 3, 7, 7, 0..=3) => (Kind::Plain, GCS),
        (1, ..) if reads => PRIVILEGED,
        (1, ..) => cache_operation(name),
        _ => register(name, reads),
    }
}

fn barrier_or_state(name: Name) -> (Kind, Set) {
    let needs = match name {
        // clrex, dsb, dmb and isb
        (_, 3, 3, _, 2 | 4..=6) => Set::NONE,
        (_, 3, 3, 0, 7) => SB,
        (_, 3, 3, 2 | 6 | 10 | 14, 1) => XS,
        (_, 3, 3, 0, 3) => TME,
        (_, 0, 4, 0, 0) => FLAGM,
        (_, 0, 4, 0, 1 | 2) => FLAGM2,
        (_, 3, 4, _, 1) => SSBS,
        (_, 3, 4, _, 2) => DIT,
        (_, 3, 4, 2..=7, 3) => SME,
        (_, 3, 4, _, 4) => MEMTAG,
        (_, 0, 4, _, 3..=5) | (_, 1, 4, 0..=3, 0) | (_, 3, 4, _, 6 | 7) => return PRIVILEGED,
        _ => return UNDEFINED,
    };
    (Kind::Plain, needs)
}

fn cache_operation(name: Name) -> (Kind, Set) {
    match name {
        // The last are dc cvac, cvau and civac.
        DC_ZVA | IC_IVAU | (_, 3, 7, 10 | 11 | 14, 1) => PLAIN,
        (_, 3, 7, 12, 1) => (Kind::Plain, CCPP),
        (_, 3, 7, 13, 1) => (Kind::Plain, CCDP),
        (_, 3, 7, 4, 3 | 4) | (_, 3, 7, 10 | 12..=14, 3 | 5) => (Kind::Plain, MEMTAG),
        _ => PRIVILEGED,
    }
}

fn register(name: Name, reads: bool) -> (Kind, Set) {
    match name {
        NZCV | TPIDR => PLAIN,
        FPCR | FPSR => (Kind::Plain, FP),
        (3, 3, 4, 2, 2) | (3, 3, 13, 0, 5) => (Kind::Plain, SME),
        (3, 3, 4, 2, 5) => (Kind::Plain, DIT),
        (3, 3, 4, 2, 6) => (Kind::Plain, SSBS),
        (3, 3, 4, 2, 7) => (Kind::Plain, MEMTAG),
        (3, 3, 4, 4, 2) => (Kind::Plain, FP8),
        _ if !reads => PRIVILEGED,
        TPIDRRO | CTR | DCZID | CNTFRQ | CNTVCT => PLAIN,
        CNTVCTSS => (Kind::Plain, ECV),
        RNDR | RNDRRS => (Kind::Plain, RNG),
        (3, 3, 2, 5, 1) => (Kind::Plain, GCS),
        // The identification registers trap, and Linux answers for them.
        (3, 0, 0, 0, 0 | 5 | 6) | (3, 0, 0, 2..=7, _) => PLAIN,
        _ => PRIVILEGED,
    }
}
