//! The alignment that A64 loads and stores need.
//!
//! An exclusive, ordered or atomic access must be aligned to its size. FEAT_LSE2 lets some others pass too, which is
//! for the front end to know.

use trapbox_machine::Mode;

use super::SP;
use crate::{
    alignment::{AlignmentRule, Rules},
    bits::{Bits, word},
};

pub fn rules(_: Mode, bytes: &[u8], _: u64) -> Rules {
    word(bytes).map_or([None; 2], |word| [stack_rule(word), address_rule(word)])
}

/// Linux sets SCTLR_EL1.SA0, so any load or store through sp wants it a multiple of 16.
fn stack_rule(word: u32) -> Option<AlignmentRule> {
    let is_literal = word & 0x3b00_0000 == 0x1800_0000;
    let is_prefetch =
        word & 0xffc0_0000 == 0xf980_0000 || word & 0xffe0_0c00 == 0xf880_0000 || word & 0xffe0_0c00 == 0xf8a0_0800;
    let has_base = word & 0x0a00_0000 == 0x0800_0000 && !is_literal && !is_prefetch;
    (has_base && word.register(5) == SP).then(|| AlignmentRule::new(SP, 0, 16))
}

fn address_rule(word: u32) -> Option<AlignmentRule> {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let rule = |offset, size| Some(AlignmentRule::new(word.register(5), offset, size));
    let size = 1 << word.bits(31, 30);
    match word {
        // ldxp, stxp and casp
        _ if is(0x3fa0_0000, 0x0820_0000) => rule(0, 8 << word.bits(30, 30)),
        // ldxr, stxr, ldar, stlr, cas and their kin
        _ if is(0x3f00_0000, 0x0800_0000) => rule(0, size),
        // ldadd to ldumin, and swp
        _ if is(0x3f20_0c00, 0x3820_0000) && word.bits(15, 12) <= 8 => rule(0, size),
        // ldapr
        _ if is(0x3fff_fc00, 0x38bf_c000) => rule(0, size),
        // stlur and ldapur
        _ if is(0x3f20_0c00, 0x1900_0000) => rule(word.signed_bits(20, 12), size),
        _ => None,
    }
}
