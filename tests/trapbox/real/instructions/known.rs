//! The differences that docs/accuracy.md lists, each as narrowly as it can be told.

use trapbox_isa::pauth;
use trapbox_machine::{Arch, Mode};

use super::{
    compare::{Difference, Judge},
    state::*,
};

const SIGILL: u64 = 4;
const SIGBUS: u64 = 7;
const SIGSEGV: u64 = 11;

/// A name, and a function that erases as much of a difference as that explains.
struct Reason(&'static str, fn(&mut Difference));

fn reasons(arch: Arch) -> &'static [Reason] {
    match arch {
        Arch::X86_64 => X86_64,
        Arch::Riscv64 => RISCV64,
        Arch::Aarch64 => AARCH64,
        Arch::Arm => ARM,
    }
}

/// The last of the reasons that it takes to erase the whole difference.
pub fn explain(difference: &mut Difference) -> Option<&'static str> {
    reasons(difference.case.arch).iter().find_map(|Reason(name, erase)| {
        erase(difference);
        (difference.ours == difference.theirs).then_some(*name)
    })
}

/// Every case that completes ends in SIGILL, and for that qemu-user often gives another `si_code` than Linux.
pub fn ignore_illegal_code(difference: &mut Difference) {
    if difference.ours[SIGNAL] == SIGILL {
        difference.erase(SI_CODE, !0);
    }
}

fn is_refusal(outcome: &Outcome) -> bool {
    (outcome[SIGNAL], outcome[PC]) == (SIGILL, SLOT)
}

impl Difference<'_> {
    fn erase(&mut self, index: usize, bits: u64) {
        self.ours[index] = self.ours[index] & !bits | self.theirs[index] & bits;
    }

    fn erase_words(&mut self, indices: impl IntoIterator<Item = usize>) {
        indices.into_iter().for_each(|index| self.erase(index, !0));
    }

    /// Erases each 32-bit lane in which our value and theirs are alike.
    fn erase_singles(&mut self, are_alike: impl Fn(f32, f32) -> bool) {
        for (index, shift) in VECTORS.flat_map(|index| [(index, 0), (index, 32)]) {
            let [ours, theirs] = [self.ours, self.theirs].map(|words| f32::from_bits((words[index] >> shift) as u32));
            self.erase(index, if are_alike(ours, theirs) { 0xffff_ffff << shift } else { 0 });
        }
    }

    fn erase_all_if(&mut self, condition: bool) {
        if condition {
            self.ours = self.theirs;
        }
    }

    /// `names` are separated by spaces. One that ends in `*` stands for all that start so.
    fn is(&self, names: &str) -> bool {
        let mnemonic = self.case.encoding.mnemonic();
        names
            .split(' ')
            .any(|name| name.strip_suffix('*').map_or(name == mnemonic, |start| mnemonic.starts_with(start)))
    }

    fn mentions(&self, text: &str) -> bool {
        self.case.encoding.text.contains(text)
    }

    fn word(&self) -> u32 {
        self.case.encoding.bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }

    fn both_fault(&self) -> bool {
        [self.ours, self.theirs]
            .iter()
            .all(|outcome| matches!(outcome[SIGNAL], SIGSEGV | SIGBUS) && outcome[PC] == SLOT)
    }
}

const IDENTITY: Reason = Reason("reads the machine's identity or time", |difference| {
    let is_own_state =
        ["tpidr_el0", "nzcv", "fpcr", "fpsr", "apsr", "c13"].iter().any(|name| difference.mentions(name));
    if difference.is("cpuid rdtsc* rdtime rdpid rdrand rdseed xgetbv")
        || difference.mentions(", time,")
        || difference.is("mrs mrc mrrc") && !is_own_state
    {
        difference.erase_words(0..PC);
    }
});

const WILD_ADDRESS: Reason = Reason("qemu-user loses an address that its host can't have", |difference| {
    if difference.both_fault() && difference.theirs[SI_ADDR] == 0 && difference.ours[SI_ADDR] >> 47 != 0 {
        difference.erase_words([SI_ADDR, SI_CODE]);
    }
});

const PARTIAL_FAULT: Reason =
    Reason("a fault leaves part of the instruction done, or names another of its bytes", partial_fault);

const RISCV64: &[Reason] = &[
    WILD_ADDRESS,
    PARTIAL_FAULT,
    Reason("a store-conditional without a reservation doesn't check its address", |difference| {
        difference.erase_all_if(difference.is("sc.*") && difference.ours[PC] != SLOT && difference.theirs[PC] == SLOT);
    }),
    Reason("qemu-user's U54 has the minimum and maximum of an older specification", |difference| {
        let is_nan = |word: u64| word == 0x7ff8 << 48 || word == 0xffff_ffff_7fc0_0000;
        if difference.is("fmin* fmax*") {
            difference.erase_words(VECTORS.filter(|&index| is_nan(difference.theirs[index])).collect::<Vec<_>>());
        }
    }),
    IDENTITY,
];

const AARCH64: &[Reason] = &[
    Reason("qemu-user doesn't check the address of cache maintenance", |difference| {
        let is_unmapped = difference.ours[SIGNAL] == SIGSEGV && !(DATA..DATA_END).contains(&difference.ours[SI_ADDR]);
        difference.erase_all_if(difference.is("ic dc") && !difference.mentions("zva") && is_unmapped);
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
    Reason("qemu-user has FEAT_LSE2, which lets an atomic access be misaligned", |difference| {
        let (word, address) = (difference.word(), difference.ours[SI_ADDR]);
        let size = 1
            << ((word >> 30)
                + u32::from(difference.is("ldxp ldaxp stxp stlxp"))
                + 3 * u32::from(difference.is("casp*")));
        let is_atomic = matches!(word & 0x3f00_0000, 0x0800_0000 | 0x1900_0000 | 0x3800_0000) && word >> 5 & 31 != 31;
        difference.erase_all_if(
            difference.case.is_widest
                && is_atomic
                && difference.ours[SIGNAL] == SIGBUS
                && !address.is_multiple_of(size)
                && difference.theirs[SIGNAL] != SIGBUS,
        );
    }),
    Reason("qemu-user's widest CPU zeroes blocks of 512 bytes", |difference| {
        if difference.case.is_widest && difference.mentions("zva") {
            difference.erase_words(MEMORY);
        }
    }),
    Reason("qemu-user leaves the tag in the address of an alignment fault", |difference| {
        difference.erase(SI_ADDR, if difference.theirs[SIGNAL] == SIGBUS { 0xff << 56 } else { 0 });
    }),
    Reason("qemu-user has other keys, and FEAT_FPAC", |difference| {
        let has_failed = is_refusal(&difference.theirs) || pauth::has_failed(difference.ours[SI_ADDR]);
        difference.erase_all_if(difference.is("aut* ldra* bra* blra* reta*") && has_failed);
        if difference.is("pac* aut*") {
            (0..PC).for_each(|index| difference.erase(index, code_bits(difference, index)));
        }
    }),
    WILD_ADDRESS,
    PARTIAL_FAULT,
    Reason("a pair loaded into one register, which is unpredictable", |difference| {
        let word = difference.word();
        difference.erase_all_if(difference.is("ldp* ldnp ldxp ldaxp") && word & 31 == word >> 10 & 31);
    }),
    IDENTITY,
];

const ARM: &[Reason] = &[
    PARTIAL_FAULT,
    Reason("a misaligned access comes before another fault", |difference| {
        let is_misaligned = difference.ours[SIGNAL] == SIGBUS && difference.ours[SI_ADDR] % 32 != 0;
        let is_other_fault = difference.theirs[SIGNAL] == SIGSEGV || is_refusal(&difference.theirs);
        difference.erase_all_if(is_misaligned && is_other_fault);
    }),
    Reason("an unpredictable or reserved encoding is refused", |difference| {
        let is_structure = difference.is("vld1* vld2* vld3* vld4* vst1* vst2* vst3* vst4*");
        let is_odd = difference.mentions("pc") || difference.mentions(".inst") || is_structure;
        difference.erase_all_if(
            is_odd && (!difference.case.encoding.is_legal || difference.is("swp*")) && is_refusal(&difference.ours),
        );
    }),
    Reason("an exclusive may use sp, as from Armv8 on", |difference| {
        let uses_sp =
            difference.is("ldrex* strex*") && difference.mentions("sp") && difference.case.mode == Mode::Thumb;
        difference.erase_all_if(uses_sp && is_refusal(&difference.theirs));
    }),
    Reason("qemu-user emulates the FPA coprocessor", |difference| {
        difference
            .erase_all_if((difference.mentions(" p1,") || difference.mentions(" p2,")) && is_refusal(&difference.ours));
    }),
    Reason("qemu-user has the control for half precision", |difference| {
        difference.erase(FP_CONTROL, if difference.case.is_widest && difference.is("vmsr") { 1 << 19 } else { 0 });
    }),
    Reason("`msr` doesn't switch to big-endian data", |difference| {
        difference.erase(FLAGS, if difference.is("msr") { 1 << 9 } else { 0 });
    }),
    IDENTITY,
];

const X86_64: &[Reason] = &[
    Reason("flags and results that the manuals leave undefined", undefined_flags),
    Reason("no denormal-operand flag", |difference| {
        difference.erase(FP_CONTROL, 2);
        difference.erase(X87_STATUS, 2);
    }),
    Reason("x87 condition bits that only report rounding, or are undefined", |difference| {
        let is_defined = difference.is("fcom fcomp fcompp fucom fucomp fucompp ficom* ftst fxam fprem*");
        difference.erase(
            X87_STATUS,
            if is_defined {
                0
            } else if difference.is("fsqrt") {
                0x4700
            } else {
                0x200
            },
        );
    }),
    Reason("another NaN of two", other_nan),
    Reason("the x87's exponents, tags and stack top after MMX", mmx),
    Reason("a branch to an address that isn't canonical faults there, not at the branch", |difference| {
        let is_wild = !matches!(difference.ours[PC] >> 47, 0 | 0x1_ffff);
        difference.erase_all_if(is_wild && difference.ours[SIGNAL] == SIGSEGV && difference.theirs[PC] == SLOT);
    }),
    Reason("no fault for bytes that aren't touched", |difference| {
        difference.erase_all_if(difference.is("enter maskmov*") && difference.theirs[SIGNAL] == SIGSEGV);
    }),
    Reason("undefined, or up to the CPU's maker", |difference| {
        let is_below_minus_one = difference.case.state[X87.start + 1] >= 0xbfff;
        difference.erase_all_if(
            difference.is("fyl2xp1") && is_below_minus_one
                || difference.is("pause") && difference.case.encoding.bytes.len() > 2
                || difference.is(".byte") && is_refusal(&difference.ours),
        );
    }),
    PARTIAL_FAULT,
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
    IDENTITY,
    Reason("the other CPU has more extensions", |difference| {
        let is_newer = if difference.case.is_widest { difference.is("xgetbv") } else { difference.is("tzcnt lzcnt") };
        difference.erase_all_if(is_newer && (difference.case.is_widest || difference.judge == Judge::Cpu));
    }),
];

/// Where a register may hold an authentication code. Under qemu-user a pointer to the kernel's half has no tag.
fn code_bits(difference: &Difference, index: usize) -> u64 {
    match difference.ours[index] >> 55 & 1 {
        _ if difference.is("pacga") => !0 << 32,
        0 => 0x7f << 48,
        _ => !0 << 48,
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
    let count = if text.ends_with(", cl") { difference.case.state[1] as u8 } else { bytes[bytes.len() - 1] };
    let is_narrow =
        text.rsplit(", ").nth(1).is_some_and(|source| source.ends_with('w') || !source.starts_with(['e', 'r']));
    difference.erase_all_if(difference.is("shld shrd") && is_narrow && count & 31 > 16);
    // With a source of zero the result is undefined too.
    if difference.is("bsf bsr") && difference.theirs[FLAGS] & zf != 0 {
        (0..PC).for_each(|index| difference.erase(index, !0 << 32));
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

fn other_nan(difference: &mut Difference) {
    if difference.is("addpd addsd addsubpd subpd subsd mulpd mulsd divpd divsd haddpd hsubpd dppd") {
        let are_nans = |&index: &usize| {
            [difference.ours, difference.theirs].iter().all(|words| f64::from_bits(words[index]).is_nan())
        };
        difference.erase_words(VECTORS.filter(are_nans).collect::<Vec<_>>());
    } else if difference.is("addps addss addsubps subps subss mulps mulss divps divss haddps hsubps dpps") {
        difference.erase_singles(|ours, theirs| ours.is_nan() && theirs.is_nan());
    }
}

fn partial_fault(difference: &mut Difference) {
    /// The most bytes that one instruction accesses.
    const REACH: u64 = 576;
    let address = difference.ours[SI_ADDR];
    let distance = address.wrapping_sub(difference.theirs[SI_ADDR]).cast_signed().unsigned_abs();
    if difference.both_fault() && distance <= REACH {
        difference.erase(SI_ADDR, !0);
        if [DATA, DATA_END].iter().any(|edge| edge.abs_diff(address) <= REACH) {
            difference.erase_words(MEMORY);
        }
    }
}

/// Whether the real CPU is excused in so much that it can't overrule qemu-user.
pub fn needs_qemu(case: &Case, real: &Outcome) -> bool {
    let mnemonic = case.encoding.mnemonic();
    real[PC] != SLOT && (mnemonic.starts_with("fxsave") || matches!(mnemonic, "tzcnt" | "lzcnt") && !case.is_widest)
}
