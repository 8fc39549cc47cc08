//! The known differences of aarch64.

use super::*;

/// The size of a cache line, and of the block that `dc zva` clears.
const LINE: u64 = 64;

pub(super) const REASONS: &[Reason] = &[
    Reason("qemu-user doesn't check the address of cache maintenance", |difference| {
        // The disassembler has no name for `dc cvadp`.
        let is_maintenance = difference.is("ic dc") || difference.mentions("sys #3, c7, c13, #1,");
        if !is_maintenance || difference.mentions("zva") || difference.ours[SIGNAL] != SIGSEGV {
            return;
        }
        let address = xt(difference) << 8 >> 8;
        let names_its_line = (difference.ours[SI_ADDR] << 8 >> 8) / LINE == address / LINE;
        difference.erase_our_signal_if(names_its_line && !(DATA..DATA_END).contains(&address));
    }),
    Reason("qemu-user with BTI finds a misaligned pc unmapped first", |difference| {
        let is_misaligned = difference.ours[SIGNAL] == SIGBUS && !difference.ours[PC].is_multiple_of(4);
        if difference.case.is_widest && is_misaligned && difference.theirs[SIGNAL] == SIGSEGV {
            difference.erase_words([SIGNAL, SI_CODE, SI_ADDR]);
        }
    }),
    Reason("register fields that should be all ones are ignored", |difference| {
        let word = difference.word();
        let unused = match word {
            _ if word & 0x3fa0_0000 == 0x0880_0000 => 31 << 16 | 31 << 10,
            _ if difference.is("smulh umulh") => 31 << 10,
            _ => 0,
        };
        difference.erase_all_if(word & unused != unused && is_refusal(&difference.theirs));
    }),
    MISALIGNED_EXCLUSIVE,
    Reason("qemu-user takes an address of all ones to be reserved", |difference| {
        let is_all_ones = difference.case.state[difference.field(5, 5)] == u64::MAX;
        if difference.is("stxr* stlxr* stxp stlxp") && is_all_ones && difference.theirs[SIGNAL] == SIGSEGV {
            difference.erase(difference.field(16, 5), if difference.ours[PC] == SLOT { 0 } else { !0 });
            difference.erase_words([PC, SIGNAL, SI_CODE, SI_ADDR]);
        }
    }),
    Reason("qemu-user's widest CPU zeroes blocks of 512 bytes", |difference| {
        if difference.case.is_widest && difference.mentions("zva") {
            let address = xt(difference) << 8 >> 8;
            let first_changed_word = difference.ours[MEMORY.start];
            if first_changed_word / LINE == address / LINE && difference.ours[MEMORY.start + 1] == 0 {
                difference.erase_words(MEMORY);
            }
        }
    }),
    Reason("qemu-user leaves the tag in the address of an alignment fault", |difference| {
        difference.erase(SI_ADDR, if difference.theirs[SIGNAL] == SIGBUS { 0xff << 56 } else { 0 });
    }),
    Reason("qemu-user has other keys", pointer_auth::other_code),
    Reason("qemu-user has other keys, and FEAT_FPAC", pointer_auth::without_fpac),
    WILD_ADDRESS,
    PARTIAL_FAULT,
    Reason(IDENTITY, |difference| {
        let is_own_state = ["tpidr_el0", "nzcv", "fpcr", "fpsr", "dit"].iter().any(|name| difference.mentions(name));
        let rt = difference.field(0, 5);
        if difference.is("mrs") && !is_own_state && rt != 31 {
            difference.erase(rt, !0);
        }
    }),
];

/// The operand of a system instruction.
fn xt(difference: &Difference) -> u64 {
    match difference.field(0, 5) {
        31 => 0,
        rt => difference.case.state[rt],
    }
}
