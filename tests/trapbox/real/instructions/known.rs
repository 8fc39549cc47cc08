//! The differences that docs/accuracy.md lists, each as narrowly as it can be told.

use trapbox_machine::Arch;

use super::{compare::Difference, state::*};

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

impl Difference<'_> {
    fn erase(&mut self, index: usize, bits: u64) {
        self.ours[index] = self.ours[index] & !bits | self.theirs[index] & bits;
    }

    fn erase_words(&mut self, indices: impl IntoIterator<Item = usize>) {
        indices.into_iter().for_each(|index| self.erase(index, !0));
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

    fn is_refused(&self) -> bool {
        (self.ours[SIGNAL], self.ours[PC]) == (SIGILL, SLOT)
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
    difference.erase_all_if(
        difference.is("cpuid rdtsc rdtime rdcycle rdinstret") || difference.is("mrs mrc mrrc") && !is_own_state,
    );
});

const WILD_ADDRESS: Reason = Reason("qemu-user loses an address that its host can't have", |difference| {
    if difference.both_fault() && difference.theirs[SI_ADDR] == 0 {
        difference.erase_words([SI_ADDR, SI_CODE]);
    }
});

const PARTIAL_FAULT: Reason =
    Reason("a fault leaves part of the instruction done, or names another of its bytes", partial_fault);

const RESERVED: Reason = Reason("a reserved encoding runs", |difference| {
    let is_reserved = difference.is(".inst*") || difference.is("ldrex* strex*") && difference.mentions("sp");
    difference.erase_all_if(is_reserved && (difference.theirs[SIGNAL], difference.theirs[PC]) == (SIGILL, SLOT));
});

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
    Reason("infinity times zero plus a quiet NaN isn't flagged invalid", |difference| {
        difference.erase(FP_CONTROL, if difference.is("fmadd* fmsub* fnmadd* fnmsub*") { 0x10 } else { 0 });
    }),
    IDENTITY,
];

const AARCH64: &[Reason] = &[
    WILD_ADDRESS,
    PARTIAL_FAULT,
    Reason("an exclusive whose should-be-one bits aren't is undefined", |difference| {
        let word = difference.word();
        let (is_load, is_pair) = (word & 1 << 22 != 0, word & 1 << 21 != 0);
        let unused = if is_load { 31 << 16 } else { 0 } | if is_pair { 0 } else { 31 << 10 };
        difference
            .erase_all_if(word & 0x3f00_0000 == 0x0800_0000 && word & unused != unused && difference.is_refused());
    }),
    Reason("`smulh` and `umulh` ignore their should-be-one bits", |difference| {
        difference.erase_all_if(difference.is("smulh umulh") && difference.word() >> 10 & 31 != 31);
    }),
    RESERVED,
    Reason("a pair loaded into one register, which is unpredictable", |difference| {
        let word = difference.word();
        difference.erase_all_if(difference.is("ldp* ldnp ldxp ldaxp") && word & 31 == word >> 10 & 31);
    }),
    IDENTITY,
];

const ARM: &[Reason] = &[
    PARTIAL_FAULT,
    Reason("a misaligned access comes before another fault", |difference| {
        let is_other_fault = difference.theirs[SIGNAL] == SIGSEGV || difference.theirs[PC] == SLOT;
        difference
            .erase_all_if(difference.ours[SIGNAL] == SIGBUS && difference.theirs[SIGNAL] != SIGBUS && is_other_fault);
    }),
    Reason("unpredictable or reserved encodings", |difference| {
        let is_structure = difference.is("vld1* vld2* vld3* vld4* vst1* vst2* vst3* vst4*");
        let wraps = ["d30, d0", "d31, d1", "d31, d0"].iter().any(|list| difference.mentions(list));
        let is_odd = difference.mentions("pc") || difference.is(".inst*");
        difference.erase_all_if(
            is_odd && (difference.is_refused() || difference.ours[SIGNAL] == SIGSEGV && difference.theirs[PC] == SLOT)
                || is_structure && (wraps || difference.mentions("[pc")),
        );
    }),
    RESERVED,
    Reason("qemu-user emulates the FPA coprocessor", |difference| {
        difference
            .erase_all_if((difference.mentions(" p1,") || difference.mentions(" p2,")) && difference.is_refused());
    }),
    Reason("a conversion from fixed point follows the rounding mode", |difference| {
        let is_directed = difference.case.state[FP_CONTROL] >> 22 & 3 != 0;
        if difference.is("vcvt.f32.s32 vcvt.f32.u32") && difference.mentions("#") && is_directed {
            difference.erase_words(VECTORS);
        }
    }),
    Reason("`msr` doesn't switch to big-endian data", |difference| {
        difference.erase(FLAGS, if difference.is("msr") { 1 << 9 } else { 0 });
    }),
    IDENTITY,
];

const X86_64: &[Reason] = &[
    Reason("flags that the manuals leave undefined", undefined_flags),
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
    Reason("an x87 store keeps a NaN signalling, and its target's tag", |difference| {
        let is_nan = difference.theirs[X87_STATUS] & 1 != 0;
        if difference.is("fst fstp fstpnce") {
            difference.erase_words(MEMORY.filter(|_| is_nan).chain([X87_IN_USE]));
        }
    }),
    Reason("minimum and maximum return a denormal that counts as zero", |difference| {
        if difference.is("min* max*") && difference.case.state[FP_CONTROL] & 0x40 != 0 {
            difference.erase_words(VECTORS);
        }
    }),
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
                || difference.is(".byte") && difference.is_refused(),
        );
    }),
    Reason("`int1` gives its own address and not the next", |difference| {
        difference.erase(SI_ADDR, if difference.is("int1") { !0 } else { 0 });
    }),
    PARTIAL_FAULT,
    Reason("x87 stack faults", |difference| difference.erase_all_if(difference.theirs[X87_STATUS] & 0x40 != 0)),
    Reason("the last bit of a transcendental function", |difference| {
        if difference.is("f2xm1 fyl2x* fpatan fptan fsin* fcos") {
            let is_close = |&index: &usize| difference.ours[index].abs_diff(difference.theirs[index]) == 1;
            difference.erase_words(X87.step_by(2).filter(is_close).collect::<Vec<_>>());
        }
    }),
    Reason("approximate reciprocals are more exact", |difference| {
        if difference.is("rcp* rsqrt*") {
            difference.erase_words(VECTORS);
        }
    }),
    Reason("instruction pointers and reserved bytes of a saved x87 state", |difference| {
        if difference.is("fnstenv fnsave fxsave*") {
            difference.erase_words(MEMORY);
        }
    }),
    IDENTITY,
    Reason("the other CPU has more extensions", |difference| difference.erase_all_if(difference.is("tzcnt lzcnt"))),
];

fn undefined_flags(difference: &mut Difference) {
    let [cf, pf, af, zf, sf, of] = [0, 2, 4, 6, 7, 11].map(|bit| 1 << bit);
    let undefined = [
        ("div idiv", cf | pf | af | zf | sf | of),
        ("bsf bsr", cf | pf | af | sf | of),
        ("mul imul", pf | af | zf | sf),
        ("shl sal shr sar shld shrd", af | if difference.case.encoding.text.ends_with(", 1") { 0 } else { of }),
        ("rol ror rcl rcr", if difference.case.encoding.text.ends_with(", 1") { 0 } else { of }),
    ];
    if let Some((_, flags)) = undefined.into_iter().find(|(names, _)| difference.is(names)) {
        difference.erase(FLAGS, flags);
    }
}

fn mmx(difference: &mut Difference) {
    if difference.mentions(" mm") || difference.is("emms cvtpi2*") {
        let top = |outcome: &Outcome| (outcome[X87_STATUS] >> 11 & 7) as usize;
        let turn = (8 + top(&difference.theirs) - top(&difference.ours)) % 8;
        difference.ours[X87].rotate_left(2 * turn);
        difference.erase(X87_STATUS, 7 << 11);
        difference.erase_words(X87.skip(1).step_by(2).chain([X87_IN_USE]));
    }
}

fn other_nan(difference: &mut Difference) {
    for index in VECTORS {
        let (ours, theirs) = (difference.ours[index], difference.theirs[index]);
        if difference.is("addpd addsd addsubpd subpd subsd mulpd mulsd divpd divsd haddpd hsubpd dppd") {
            difference
                .erase(index, if f64::from_bits(ours).is_nan() && f64::from_bits(theirs).is_nan() { !0 } else { 0 });
        } else if difference.is("addps addss addsubps subps subss mulps mulss divps divss haddps hsubps dpps") {
            for shift in [0, 32] {
                let is_nan = |word: u64| f32::from_bits((word >> shift) as u32).is_nan();
                difference.erase(index, if is_nan(ours) && is_nan(theirs) { 0xffff_ffff << shift } else { 0 });
            }
        }
    }
}

fn partial_fault(difference: &mut Difference) {
    if difference.both_fault() {
        difference.erase_words(MEMORY.chain(X87.start..SIGNAL));
        if difference.ours[SI_ADDR].abs_diff(difference.theirs[SI_ADDR]) <= 512 {
            difference.erase(SI_ADDR, !0);
        }
    }
}

/// Unicorn marks "no reservation" with the address of all ones, so a store-exclusive of that byte faults there.
pub fn splits_the_engines(case: &Case) -> bool {
    let is_byte_exclusive = matches!(case.encoding.mnemonic(), "stxrb" | "stlxrb" | ".inst");
    let base = u16::from_le_bytes([case.encoding.bytes[0], case.encoding.bytes[1]]) >> 5 & 31;
    is_byte_exclusive && case.state[usize::from(base)] == u64::MAX
}
