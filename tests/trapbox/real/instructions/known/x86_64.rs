//! The known differences of x86_64.

use iced_x86::{Code, Decoder, DecoderOptions, Mnemonic, OpKind, Register};
use trapbox_isa::x86_64::prefixes;

use super::*;

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RBX: usize = 3;
const RSP: usize = 4;
const RBP: usize = 5;
const RSI: usize = 6;
const RDI: usize = 7;

/// The x87's condition bits.
const C0: u64 = 1 << 8;
const C1: u64 = 1 << 9;
const C2: u64 = 1 << 10;
const C3: u64 = 1 << 14;

pub(super) fn explain_declining(case: &Case, image: &[u8]) -> Option<&'static str> {
    let bytes = &case.encoding.bytes;
    let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
    let opcode = &bytes[prefixes(bytes).len()..];
    let has_prefix = |wanted: fn(u8) -> bool| prefixes(bytes).iter().copied().any(wanted);
    let selectors = [0x66, 0xf2, 0xf3].iter().filter(|selector| prefixes(bytes).contains(selector)).count();
    let has_operand = |kind: fn(Register) -> bool| (0..4).any(|n| kind(instruction.op_register(n)));

    let uses_segments = case.is("sgdt sidt sldt str smsw lar lsl verr verw lfs lgs lss")
        || matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Pop)
            && instruction.op0_register().is_segment_register();
    let is_far = case.is("iret*")
        || instruction.mnemonic() == Mnemonic::Retf
        || instruction.is_call_far_indirect()
        || instruction.is_jmp_far_indirect();
    let is_late_mmx = instruction.op0_register().is_mm() && matches!(opcode, [0x0f, 0x38 | 0x3a, ..]);
    let has_odd_prefixes = selectors > 1 && has_operand(|register| register.is_xmm() || register.is_mm())
        || selectors > 1 && case.is("cvt*")
        || is_late_mmx && (selectors > 0 || has_prefix(|prefix| prefix & 0xf4 == 0x44))
        || case.is("lahf sahf") && has_prefix(|prefix| prefix >> 4 == 4)
        || case.is("fnsave frstor") && has_prefix(|prefix| prefix >> 3 == 9)
        || case.is("loope loopne") && has_prefix(|prefix| prefix & 0xfe == 0xf2)
        || instruction.code() == Code::Enterw_imm16_imm8;
    let is_misread = case.is("cmpxchg") && instruction.op0_register().is_gpr32()
        || instruction.code() == Code::Retnq_imm16 && instruction.immediate16() >= 0x8000;
    let is_horizontal_in_place =
        is_late_mmx && case.is("phadd* phsub*") && instruction.op0_register() == instruction.op1_register();
    // TF is bit 8.
    let sets_trap_flag = case.is("popf*") && image[(case.state[RSP] - DATA) as usize + 1] & 1 != 0;
    let is_alias = match *opcode {
        // `test` as /1, `fstp` as D9 /3, and `nop` as a prefetch of a register.
        [0xf6 | 0xf7, modrm, ..] => modrm >> 3 & 7 == 1,
        [0xd9, 0xd8..=0xdf] | [0x0f, 0x0d | 0x18, 0xc0..=0xff] => true,
        // A comparison whose predicate has reserved bits set.
        [0x0f, 0xc2, .., predicate] => predicate > 7,
        _ => false,
    };
    [
        (is_alias, "not emulated: second encodings that no assembler emits"),
        (uses_segments, "not emulated: segments and descriptor tables"),
        (is_horizontal_in_place, "not emulated: a horizontal MMX sum of a register with itself"),
        (is_far, "not emulated: far branches"),
        (sets_trap_flag, "not emulated: the trap flag"),
        (has_odd_prefixes, "not emulated: prefixes that no assembler emits"),
        (is_misread, "not emulated: `cmpxchg` of 32-bit registers, and `ret` with a huge count"),
    ]
    .into_iter()
    .find_map(|(applies, reason)| applies.then_some(reason))
}

pub(super) const REASONS: &[Reason] = &[
    Reason("flags and results that the manuals leave undefined", undefined_flags),
    Reason("no denormal-operand flag", |difference| {
        const DE: u64 = 1 << 1;
        for index in [FP_CONTROL, X87_STATUS] {
            difference.erase(index, DE & difference.theirs[index] & !difference.case.state[index]);
        }
    }),
    Reason("x87 condition bits that only report rounding, or are undefined", |difference| {
        if difference.is("f*") && !difference.is("fcom fcomp fcompp fucom fucomp fucompp ficom* ftst fxam fprem*") {
            difference.erase(X87_STATUS, if difference.is("fsqrt") { C0 | C1 | C2 | C3 } else { C1 });
        }
    }),
    Reason("another NaN of two", nans::other_operand),
    Reason("the x87's exponents, tags and stack top after MMX", mmx),
    Reason("a branch to an address that isn't canonical faults there, not at the branch", |difference| {
        let is_wild = !matches!(difference.ours[PC] >> 47, 0 | 0x1_ffff);
        if is_wild && difference.ours[SIGNAL] == SIGSEGV && difference.theirs[PC] == SLOT {
            difference.erase_words([PC, SI_CODE, SI_ADDR, RSP].into_iter().chain(MEMORY));
        }
    }),
    Reason("no fault for bytes that aren't touched", |difference| {
        if difference.is("enter maskmov*") && difference.theirs[SIGNAL] == SIGSEGV {
            difference.erase_words([PC, SIGNAL, SI_CODE, SI_ADDR].into_iter().chain(MEMORY));
            difference.erase_words([RSP, RBP]);
        }
    }),
    Reason("undefined, or up to the CPU's maker", |difference| {
        let is_below_minus_one = difference.case.state[X87.start + 1] >= 0xbfff;
        if difference.is("fyl2xp1") && is_below_minus_one {
            difference.erase_words(X87.take(2).chain([X87_STATUS]));
        }
        difference.erase_all_if(difference.is("pause") && difference.case.encoding.bytes.len() > 2);
        difference.erase_our_signal_if(difference.is(".byte") && difference.only_we_refuse());
    }),
    PARTIAL_FAULT,
    Reason("`test` as /1 faults as if rip were before its immediate", |difference| {
        let bytes = &difference.case.encoding.bytes;
        let immediate_size = difference.as_x86().memory_size().size().min(4) as u64;
        let is_short = difference.ours[SI_ADDR].wrapping_add(immediate_size) == difference.theirs[SI_ADDR];
        if matches!(bytes[prefixes(bytes).len()..], [0xf6 | 0xf7, 0x0d, ..]) && difference.both_fault() && is_short {
            difference.erase(SI_ADDR, !0);
        }
    }),
    Reason("`cmps` tries its other operand first", string_comparison),
    Reason("an x87 store that faults has set its exception flags", |difference| {
        difference.erase(X87_STATUS, if difference.is("fst fstp") && difference.both_fault() { 0x38 } else { 0 });
    }),
    Reason("the last bit of a transcendental function", |difference| {
        if difference.is("f2xm1 fyl2x* fpatan fptan fsin* fcos") {
            let is_close = |&index: &usize| difference.ours[index].abs_diff(difference.theirs[index]) == 1;
            difference.erase_words(X87.step_by(2).filter(is_close).collect::<Vec<_>>());
        }
    }),
    Reason("approximate reciprocals are more exact", |difference| {
        // The manuals allow a relative error of 1.5 in 4096.
        let is_close = |ours: f32, theirs: f32| (theirs / ours - 1.0).abs() <= 1.5 / 4096.0;
        if difference.is("rcp* rsqrt*") {
            difference.erase_singles(is_close);
        }
    }),
    Reason("instruction pointers and reserved bytes of a saved x87 state", |difference| {
        if difference.judge == Judge::Cpu && difference.is("fnstenv fnsave fxsave*") {
            difference.erase_words(MEMORY);
        }
    }),
    Reason(IDENTITY, identity),
    Reason("the other CPU has more extensions", |difference| {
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

/// Where both operands of `cmps` are bad, CPUs differ in which they try first.
fn string_comparison(difference: &mut Difference) {
    const SI_KERNEL: u64 = 0x80;
    if !difference.both_fault() || !difference.is("cmps*") || !difference.as_x86().is_string_instruction() {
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

fn mmx(difference: &mut Difference) {
    if difference.is("emms cvtpi2* cvtps2pi cvtpd2pi cvttps2pi cvttpd2pi movq2dq movdq2q")
        || difference.mentions(" mm") && difference.both_fault()
    {
        let top = |outcome: &Outcome| (outcome[X87_STATUS] >> 11 & 7) as usize;
        let turn = (8 + top(&difference.theirs) - top(&difference.ours)) % 8;
        difference.ours[X87].rotate_left(2 * turn);
        difference.erase(X87_STATUS, 7 << 11);
        difference.erase(X87_IN_USE, !0);
    }
    if difference.mentions(" mm") {
        let exponents = X87.skip(1).step_by(2).filter(|&index| difference.theirs[index] == 0xffff);
        difference.erase_words(exponents.collect::<Vec<_>>());
    }
}

/// Whether the real CPU is excused in so much that it can't overrule qemu-user.
pub fn needs_qemu(case: &Case, real: &Outcome) -> bool {
    let mnemonic = case.encoding.mnemonic();
    real[PC] != SLOT && (mnemonic.starts_with("fxsave") || matches!(mnemonic, "tzcnt" | "lzcnt") && !case.is_widest)
}
