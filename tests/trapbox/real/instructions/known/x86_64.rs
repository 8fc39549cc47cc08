//! The known differences of x86_64.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use trapbox_isa::x86_64::{opcode, prefixes};

use super::*;

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RBX: usize = 3;
const RSP: usize = 4;
const RSI: usize = 6;
const RDI: usize = 7;

/// In the x87's status word, it says that a result was rounded up.
const C1: u64 = 1 << 9;
const TRANSCENDENTAL: &str = "f2xm1 fyl2x* fpatan fptan fsin* fcos";

pub(super) fn explain_declining(case: &Case, image: &[u8]) -> Option<&'static str> {
    let bytes = &case.encoding.bytes;
    let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
    let uses_segments = case.is("sgdt sidt sldt str smsw lar lsl verr verw lfs lgs lss")
        || matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Pop)
            && instruction.op0_register().is_segment_register();
    let is_far = case.is("iret*")
        || instruction.mnemonic() == Mnemonic::Retf
        || instruction.is_call_far_indirect()
        || instruction.is_jmp_far_indirect();
    // TF is bit 8.
    let sets_trap_flag = case.is("popf*") && image[(case.state[RSP] - DATA) as usize + 1] & 1 != 0;
    [
        (uses_segments, "not emulated: segments and descriptor tables"),
        (is_far, "not emulated: far branches"),
        (sets_trap_flag, "not emulated: the trap flag"),
    ]
    .into_iter()
    .find_map(|(applies, reason)| applies.then_some(reason))
}

pub(super) const REASONS: &[Reason] = &[
    Reason("flags and results that the manuals leave undefined", undefined_flags),
    Reason("a transcendental function rounds up or down", |difference| {
        difference.erase(X87_STATUS, if difference.is(TRANSCENDENTAL) { C1 } else { 0 });
    }),
    Reason("another NaN among those of a dot product", nans::other_operand),
    Reason("undefined, or up to the CPU's maker", |difference| {
        let is_below_minus_one = difference.case.state[X87.start + 1] >= 0xbfff;
        if difference.is("fyl2xp1") && is_below_minus_one {
            difference.erase_words(X87.take(2).chain([X87_STATUS]));
        }
        difference.erase_all_if(difference.is("pause") && difference.case.encoding.bytes.len() > 2);
        let is_prefetch_of_register = matches!(opcode(&difference.case.encoding.bytes), [0x0f, 0x0d, 0xc0..=0xff]);
        if is_prefetch_of_register && is_refusal(&difference.theirs) {
            difference.erase_words([PC, SI_ADDR]);
        }
        difference.erase_our_signal_if(difference.is(".byte") && difference.only_we_refuse());
    }),
    Reason("prefixes on a branch that AMD obeys and Intel ignores", |difference| {
        let prefixes = prefixes(&difference.case.encoding.bytes);
        let has_rex_w = prefixes.last().is_some_and(|prefix| prefix >> 3 == 9);
        let is_branch = difference.as_x86().flow_control() != FlowControl::Next;
        let is_repeated = difference.is("loope loopne") && prefixes.iter().any(|prefix| prefix & 0xfe == 0xf2);
        difference.erase_all_if(is_branch && prefixes.contains(&0x66) && !has_rex_w || is_repeated);
    }),
    Reason("`cmps` tries its other operand first", string_comparison),
    PARTIAL_FAULT,
    Reason("a saved state is both misaligned and at a stack address that isn't canonical", two_faults),
    Reason("the last bit of a transcendental function", |difference| {
        if difference.is(TRANSCENDENTAL) {
            for index in X87.step_by(2) {
                // Without the integer bit, neighbours differ by one across a power of two as well.
                let rank =
                    |outcome: &Outcome| u128::from(outcome[index + 1]) << 63 | u128::from(outcome[index] << 1 >> 1);
                if rank(&difference.ours).abs_diff(rank(&difference.theirs)) == 1 {
                    difference.erase_words([index, index + 1]);
                }
            }
        }
    }),
    Reason("approximate reciprocals are more exact", |difference| {
        // The manuals allow a relative error of 1.5 in 4096.
        // So a result next to the smallest normal number may be flushed to zero, or not.
        let normal = |value: f32| if value == 0.0 { f32::MIN_POSITIVE.copysign(value) } else { value };
        let is_close = |ours: f32, theirs: f32| (normal(theirs) / normal(ours) - 1.0).abs() <= 1.5 / 4096.0;
        if difference.is("rcp* rsqrt*") {
            difference.erase_singles(is_close);
        }
    }),
    Reason("instruction pointers and reserved bytes of a saved x87 state", |difference| {
        if difference.judge == Judge::Cpu && difference.is("fnstenv fnsave fxsave*") {
            difference.erase_words(MEMORY);
        }
    }),
    Reason("qemu-user's `fxsave` doesn't store the last opcode", |difference| {
        if difference.judge == Judge::Qemu && difference.is("fxsave*") {
            let [_, first_word, hash] = [0, 1, 2].map(|offset| MEMORY.start + offset);
            difference.erase(first_word, !0 << 40);
            difference.erase(hash, !0);
        }
    }),
    Reason(IDENTITY, identity),
    Reason("the other CPU has more extensions", |difference| {
        if difference.is("xsave*") && difference.case.state[RAX] as u32 > 3 {
            difference.erase_words(MEMORY);
        }
        // It may take ecx = 1.
        difference.erase_our_signal_if(difference.is("xgetbv") && difference.ours[SIGNAL] == SIGSEGV);
        if difference.is("tzcnt lzcnt") && !difference.case.is_widest && difference.judge == Judge::Cpu {
            difference.erase_words([destination(difference), FLAGS]);
        }
    }),
];

/// The first operand, which is a general register.
fn destination(difference: &Difference) -> usize {
    difference.as_x86().op0_register().full_register().number()
}

fn identity(difference: &mut Difference) {
    match difference.case.encoding.mnemonic() {
        "cpuid" => difference.erase_words([RAX, RBX, RCX, RDX]),
        "rdtsc" => difference.erase_words([RAX, RDX]),
        "rdtscp" => difference.erase_words([RAX, RCX, RDX]),
        "xgetbv" => difference.erase_words([RAX]),
        "rdpid" | "rdrand" | "rdseed" => difference.erase_words([destination(difference)]),
        _ => {}
    }
}

/// The order of #GP and #SS is up to the CPU.
fn two_faults(difference: &mut Difference) {
    if !difference.is("fxsave* fxrstor* xsave* xrstor*") || !difference.both_fault() {
        return;
    }
    let instruction = difference.as_x86();
    let value = |register: Register| if register.is_gpr64() { difference.case.state[register.number()] } else { 0 };
    let address = instruction.virtual_address(0, 0, |register, _, _| Some(value(register))).unwrap();
    let is_on_stack = instruction.memory_segment() == Register::SS;
    if is_on_stack && !address.is_multiple_of(16) && !matches!(address >> 47, 0 | 0x1_ffff) {
        difference.erase_words([SIGNAL]);
    }
}

/// Where both operands of `cmps` are bad, CPUs differ in which they try first.
fn string_comparison(difference: &mut Difference) {
    const SI_KERNEL: u64 = 0x80;
    let is_cmps = difference.mentions("cmps") && difference.as_x86().is_string_instruction();
    if !difference.both_fault() || !is_cmps {
        return;
    }
    let mask = if difference.mentions("[esi]") { 0xffff_ffff } else { u64::MAX };
    let blames = |outcome: &Outcome, register: usize| {
        let first = outcome[register] & mask;
        let is_canonical = |address: u64| matches!(address >> 47, 0 | 0x1_ffff);
        match outcome[SI_CODE] {
            SI_KERNEL => outcome[SI_ADDR] == 0 && !(is_canonical(first) && is_canonical(first.wrapping_add(7))),
            _ => outcome[SI_ADDR].wrapping_sub(first) < 8,
        }
    };
    let Difference { ours, theirs, .. } = &*difference;
    if blames(ours, RSI) && blames(theirs, RDI) || blames(ours, RDI) && blames(theirs, RSI) {
        difference.erase_words([SI_CODE, SI_ADDR]);
    }
}

fn undefined_flags(difference: &mut Difference) {
    let [cf, pf, af, zf, sf, of] = [0, 2, 4, 6, 7, 11].map(|bit| 1 << bit);
    let undefined = [
        ("div idiv", cf | pf | af | zf | sf | of),
        ("bsf bsr", cf | pf | af | sf | of),
        ("tzcnt lzcnt", pf | af | sf | of),
        ("andn blsi blsmsk blsr bzhi", pf | af),
        ("bextr", pf | af | sf),
        ("mul imul", pf | af | zf | sf),
        ("shl sal shr sar shld shrd", af | if difference.case.encoding.text.ends_with(", 1") { 0 } else { of }),
        ("rol ror rcl rcr", if difference.case.encoding.text.ends_with(", 1") { 0 } else { of }),
    ];
    if let Some((_, flags)) = undefined.into_iter().find(|(names, _)| difference.is(names)) {
        difference.erase(FLAGS, flags);
    }
    // A double shift of 16 bits by more than that has no defined result.
    let (bytes, text) = (&difference.case.encoding.bytes, &difference.case.encoding.text);
    let count = if text.ends_with(", cl") { difference.case.state[RCX] as u8 } else { bytes[bytes.len() - 1] };
    let is_narrow =
        text.rsplit(", ").nth(1).is_some_and(|source| source.ends_with('w') || !source.starts_with(['e', 'r']));
    if difference.is("shld shrd") && is_narrow && count & 31 > 16 {
        difference.erase(FLAGS, cf | pf | af | zf | sf | of);
        match difference.as_x86().op0_kind() {
            OpKind::Register => difference.erase(destination(difference), 0xffff),
            _ => difference.erase_words(MEMORY),
        }
    }
    // With a source of zero the result is undefined too.
    if difference.is("bsf bsr") && difference.theirs[FLAGS] & zf != 0 {
        difference.erase(destination(difference), !0 << 32);
    }
}

/// Whether the real CPU is excused in so much that it can't overrule qemu-user.
pub fn needs_qemu(case: &Case, real: &Outcome) -> bool {
    let mnemonic = case.encoding.mnemonic();
    real[PC] != SLOT && (mnemonic.starts_with("fxsave") || matches!(mnemonic, "tzcnt" | "lzcnt") && !case.is_widest)
}
