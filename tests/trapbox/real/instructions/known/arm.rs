//! The known differences of arm, in both of its instruction sets.

use super::*;

/// CPSR.T
const THUMB: u64 = 1 << 5;
/// What Linux fixes up.
const TRANSFERS: &str = "ldrd* strd* ldm* stm* push* pop*";

pub(super) fn explain_declining(case: &Case) -> Option<&'static str> {
    (case.encoding.text == "setend be").then_some("not emulated: big-endian data")
}

pub(super) const REASONS: &[Reason] = &[
    MISALIGNED_EXCLUSIVE,
    Reason("Linux's fix-up can't change between ARM and Thumb", fix_up_keeps_the_mode),
    PARTIAL_FAULT,
    Reason("qemu-user finds a misaligned pc unmapped first", |difference| {
        let Difference { ours, theirs, .. } = *difference;
        let is_misaligned = ours[FLAGS] & THUMB == 0 && !ours[PC].is_multiple_of(4);
        if is_misaligned && ours[SIGNAL] == SIGBUS && theirs[SIGNAL] == SIGSEGV {
            difference.erase_words([SIGNAL, SI_CODE]);
        }
    }),
    Reason("qemu-user finds a misaligned address unmapped first", |difference| {
        let is_misaligned = difference.ours[SIGNAL] == SIGBUS && difference.ours[SI_ADDR] % 32 != 0;
        difference.erase_our_signal_if(is_misaligned && difference.theirs[SIGNAL] == SIGSEGV);
    }),
    Reason("`vtrn` of a register with itself has an unknown result", |difference| {
        let operands = difference.case.encoding.text.strip_prefix("vtrn.32 ").and_then(|rest| rest.split_once(", "));
        if let Some((first, second)) = operands
            && first == second
        {
            let number = first[1..].parse::<usize>().unwrap();
            let words = if first.starts_with('q') { 2 * number..2 * number + 2 } else { number..number + 1 };
            difference.erase_words(words.map(|word| VECTORS.start + word));
        }
    }),
    Reason("an unpredictable or reserved encoding is refused", |difference| {
        let is_structure = difference.is("vld1* vld2* vld3* vld4* vst1* vst2* vst3* vst4*");
        let is_odd = difference.mentions("pc") || difference.mentions(".inst") || is_structure;
        difference.erase_our_signal_if(
            is_odd && (!difference.case.encoding.is_legal || difference.is("swp*")) && difference.only_we_refuse(),
        );
    }),
    Reason("a negative number of fraction bits is unpredictable, and refused", |difference| {
        let is_negative = difference.is("vcvt*") && difference.mentions("#0xffffff");
        difference.erase_our_signal_if(is_negative && difference.only_we_refuse());
    }),
    Reason("a Thumb list of one register is unpredictable, and refused", |difference| {
        let has_one_register = is_thumb_list(difference.case) && (wide_word(difference.case) as u16).is_power_of_two();
        difference.erase_our_signal_if(has_one_register && difference.only_we_refuse());
    }),
    Reason("an exclusive may use sp, as from Armv8 on", |difference| {
        let uses_sp =
            difference.is("ldrex* strex*") && difference.mentions("sp") && difference.case.mode == Mode::Thumb;
        difference.erase_all_if(uses_sp && is_refusal(&difference.theirs));
    }),
    Reason("qemu-user emulates the FPA coprocessor", |difference| {
        let is_for_fpa = difference.mentions(" p1,") || difference.mentions(" p2,");
        difference.erase_our_signal_if(is_for_fpa && is_refusal(&difference.ours));
    }),
    Reason("qemu-user has the control for half precision", |difference| {
        difference.erase(FP_CONTROL, if difference.case.is_widest && difference.is("vmsr") { 1 << 19 } else { 0 });
    }),
    Reason("`msr` doesn't switch to big-endian data", |difference| {
        difference.erase(FLAGS, if difference.is("msr") { 1 << 9 } else { 0 });
    }),
    Reason(IDENTITY, |difference| {
        if difference.is("mrc mrrc") && difference.mentions(" p15,") && !difference.mentions("c13") {
            let word = wide_word(difference.case) as usize;
            difference.erase(word >> 12 & 15, !0);
            difference.erase(word >> 16 & 15, if difference.is("mrrc") { !0 } else { 0 });
        }
    }),
];

/// A 32-bit encoding as the manual writes it: in Thumb, with the first halfword on top.
pub(super) fn wide_word(case: &Case) -> u32 {
    if case.mode == Mode::Thumb { case.word().rotate_left(16) } else { case.word() }
}

/// A 32-bit `ldm` or `stm`. From the bits, since the disassembler rejects a list that has sp in it.
fn is_thumb_list(case: &Case) -> bool {
    case.mode == Mode::Thumb && wide_word(case) & 0xfe40_0000 == 0xe800_0000
}

/// Whether qemu-user has sent SIGBUS where Linux would have done the transfer.
pub fn is_fixed_up(case: &Case, qemus: &Outcome) -> bool {
    (case.is(TRANSFERS) || is_thumb_list(case)) && (qemus[SIGNAL], qemus[PC]) == (SIGBUS, SLOT)
}

fn has_misaligned_base(difference: &Difference) -> bool {
    let shift = if difference.case.mode == Mode::Thumb { 0 } else { 16 };
    let base = if difference.is("pop* push*") { 13 } else { difference.word() >> shift & 15 };
    !difference.case.state[base as usize].is_multiple_of(4)
}

fn fix_up_keeps_the_mode(difference: &mut Difference) {
    let Difference { case, ours, theirs, .. } = *difference;
    let has_kept_mode = (ours[FLAGS] ^ case.state[FLAGS]) & THUMB == 0;
    if case.is("ldm* pop*") && difference.mentions("pc}") && has_misaligned_base(difference) && has_kept_mode {
        difference.erase(FLAGS, THUMB);
        difference.erase(PC, 2);
        difference.erase(SI_ADDR, 2);
        // In ARM state, the CPU itself would have left pc misaligned.
        if theirs[SIGNAL] == SIGBUS {
            difference.erase_words([SIGNAL, SI_CODE]);
        }
    }
}
