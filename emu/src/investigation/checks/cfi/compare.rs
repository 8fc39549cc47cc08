//! Holds what the tables say at one instruction against the truth, and words the difference.

use trapbox_machine::{Arch, Register, Registers, Slot};
use trapbox_unwind::{self as unwind, End, Frame, Method};

use crate::{
    Cause, Fault,
    ground::symbols::Target,
    investigation::{checks::abi::saved_bits, stack::frames_through_jumps},
};

/// What the running function's caller really is.
pub(super) struct Truth<'a> {
    pub cfa: u64,
    pub return_address: u64,
    /// The same two, if the jump that was taken for the function's call was none.
    pub otherwise: Option<(u64, u64)>,
    /// The values of [`saved_registers`] when the function was entered, if that was seen.
    pub at_entry: Option<&'a [u64]>,
}

pub(super) enum Comparison {
    NoTable,
    Agrees,
    Differs(Box<Fault>),
}

/// RISC-V's `gp` and `tp` are fixed rather than saved: whoever sets them up means to.
pub(super) fn saved_registers(arch: Arch) -> Vec<&'static Register> {
    arch.callee_saved().filter(|register| !matches!(register.name, "gp" | "tp")).collect()
}

pub(super) struct Examiner<'a> {
    pub target: &'a Target<'a>,
    pub registers: &'a Registers,
    pub saved: &'a [&'static Register],
    pub truth: Truth<'a>,
}

impl Examiner<'_> {
    /// Each table that covers the instruction is judged by itself.
    pub fn compare(&self, is_at_call: bool) -> Comparison {
        let is_table = |method: &Method| {
            matches!(method, Method::EhFrame | Method::DebugFrame) || *method == Method::Exidx && is_at_call
        };
        let frame = Frame::innermost(unwind::Registers::from_machine(self.target.arch, self.registers));
        let mut comparison = Comparison::NoTable;
        for method in self.target.modules.unwinder_methods().filter(is_table) {
            let difference = match self.target.unwinder().methods([method]).claim(&frame) {
                // The table declines to name a caller, which is no lie.
                None | Some(Err(End::Outermost | End::NoUnwindInfo(_))) => continue,
                Some(Ok(claim)) if self.overrules_record(&claim) => None,
                Some(Ok(claim)) => self.difference(&claim),
                Some(Err(error)) => Some(self.unusable(&error)),
            };
            match difference {
                Some(mut fault) => {
                    fault.details.push(format!("the table is {}", section_name(method)));
                    return Comparison::Differs(Box::new(fault));
                }
                None => comparison = Comparison::Agrees,
            }
        }
        comparison
    }

    /// Whether the table differs from the record only on which jumps were calls. The table knows that better.
    fn overrules_record(&self, claim: &Frame) -> bool {
        let Truth { cfa, return_address, otherwise, .. } = self.truth;
        let claimed = claim.registers.sp().map(|sp| (sp, claim.address.value()));
        let leads_there =
            || frames_through_jumps(&self.target.unwinder(), claim.clone(), cfa, return_address).is_some();
        claimed != Some((cfa, return_address)) && (claimed.is_some() && claimed == otherwise || leads_there())
    }

    fn difference(&self, claim: &Frame) -> Option<Fault> {
        if claim.registers.sp() != Some(self.truth.cfa) {
            return Some(self.wrong_cfa(claim.registers.sp().unwrap_or_default(), claim.method));
        }
        if claim.address.value() != self.truth.return_address {
            return Some(self.wrong_return_address(claim.address.value(), claim.method));
        }
        self.saved.iter().zip(self.truth.at_entry?).find_map(|(register, &expected)| {
            let claimed = claim.registers.by_dwarf_number(register.dwarf?).filter(|claimed| *claimed != expected)?;
            let is_wrong = (claimed ^ expected) & saved_bits(self.target, self.registers.pc, register) != 0;
            is_wrong.then(|| self.wrong_register(register, claimed, expected, claim.method))
        })
    }

    fn unusable(&self, error: &End) -> Fault {
        let mut fault = self.fault(
            None,
            "the unwind table gives no caller here",
            "compare the table with the code: `readelf -wF` prints it",
        );
        fault.details.extend([error.to_string(), format!("the CFA is {}", self.relative(self.truth.cfa))]);
        fault
    }

    fn wrong_cfa(&self, claimed: u64, method: Method) -> Fault {
        let (arch, cfa) = (self.target.arch, self.truth.cfa);
        let sp = name_of(arch, Slot::Gpr(arch.convention().sp));
        let hint = match method {
            Method::Exidx => "make .save, .vsave, .pad and .setfp add up to what the prologue does".to_owned(),
            _ => format!(
                "before this instruction the table needs `.cfi_def_cfa {sp}, {}`, or the same through the frame pointer",
                arch.signed(cfa.wrapping_sub(self.registers.sp(arch)))
            ),
        };
        // A CFA that comes from the wrong register may be any number, which would differ from build to build.
        let is_near = claimed.abs_diff(cfa) < 1 << 20;
        let place = if is_near { format!("at {}", self.relative(claimed)) } else { "off the stack".to_owned() };
        let mut fault = self.fault(
            Some(sp),
            format!("the unwind table puts the CFA {place}, but it is at {}", self.relative(cfa)),
            hint,
        );
        fault.details.push(format!("expected {cfa:#x}, the caller's {sp}; the table gives {claimed:#x}"));
        fault
    }

    fn wrong_return_address(&self, claimed: u64, method: Method) -> Fault {
        let (arch, expected) = (self.target.arch, self.truth.return_address);
        let name = name_of(arch, arch.convention().link.map_or(Slot::Pc, Slot::Gpr));
        let is_it = |value: u64| arch.code_address(trapbox_isa::strip_pointer(arch, value)) == expected;
        let hint = if is_it(claimed) {
            "the return address is signed here: put .cfi_negate_ra_state after the instruction that signs it".to_owned()
        } else {
            self.where_it_is(name, method, is_it)
        };
        let mut fault = self.fault(Some(name), "the unwind table gives the wrong return address", hint);
        let caller = self.target.frames_at(unwind::CodeAddress::Return(expected)).swap_remove(0);
        fault.details.push(format!("expected {expected:#x}, in {caller}; the table gives {claimed:#x}"));
        fault
    }

    fn wrong_register(&self, register: &Register, claimed: u64, expected: u64, method: Method) -> Fault {
        let name = register.name;
        let hint = if self.registers.get(register.slot) as u64 == expected {
            format!(
                "{name} itself holds the caller's value here: describe its save later, or add `.cfi_restore {name}`"
            )
        } else {
            self.where_it_is(name, method, |value| {
                value == expected || value == expected & self.target.arch.word_mask()
            })
        };
        let mut fault =
            self.fault(Some(name), format!("the unwind table gives the wrong value for the caller's {name}"), hint);
        fault.details.push(format!("expected {expected:#x}; the table gives {claimed:#x}"));
        fault
    }

    /// Looks for a value in the frame, to say which directive is missing.
    fn where_it_is(&self, name: &str, method: Method, is_it: impl Fn(u64) -> bool) -> String {
        const SEARCHED: u64 = 1 << 16;
        let (arch, cfa) = (self.target.arch, self.truth.cfa);
        let size = cfa.saturating_sub(self.registers.sp(arch)).min(SEARCHED);
        let depths = (0..=size).step_by(arch.word_size()).skip(1);
        let found: Vec<_> = depths.filter(|depth| self.target.word(cfa - depth).is_some_and(&is_it)).take(2).collect();
        match found[..] {
            [] => format!(
                "the caller's {name} is not in the frame: save it before it is changed, and say where in the table"
            ),
            [depth] if method != Method::Exidx => {
                format!("it is saved at CFA-{depth}: the table needs `.cfi_offset {name}, -{depth}`")
            }
            _ => format!("say in the table where {name} is saved"),
        }
    }

    /// Such as `sp+32`.
    fn relative(&self, address: u64) -> String {
        let arch = self.target.arch;
        let sp = name_of(arch, Slot::Gpr(arch.convention().sp));
        format!("{sp}{:+}", arch.signed(address.wrapping_sub(self.registers.sp(arch))))
    }

    fn fault(&self, register: Option<&str>, summary: impl Into<String>, hint: impl Into<String>) -> Fault {
        Fault { register: register.map(str::to_owned), ..Fault::new(Cause::Cfi, self.registers.pc, summary, hint) }
    }
}

fn name_of(arch: Arch, slot: Slot) -> &'static str {
    arch.registers().iter().find(|register| register.slot == slot).map_or("?", |register| register.name)
}

fn section_name(method: Method) -> &'static str {
    match method {
        Method::DebugFrame => ".debug_frame",
        Method::Exidx => ".ARM.exidx",
        _ => ".eh_frame",
    }
}
