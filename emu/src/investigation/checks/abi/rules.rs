//! What the C convention demands when a function is entered, and when it returns.

use trapbox_loader::link::FloatAbi;
use trapbox_machine::{Arch, Register, Registers, Slot};

use crate::{ground::symbols::Target, runner::Now};

pub(super) const X86_DIRECTION_FLAG: u64 = 1 << 10;
/// A `long double _Complex` comes back in two.
const MOST_X87_RESULTS: u32 = 2;
/// How far back the write that spoilt a call is looked for.
const WINDOW: u64 = 20_000;

pub(super) struct Breach {
    pub register: &'static str,
    /// `None` where no single write is to blame.
    pub suspect: Option<Suspect>,
    pub summary: String,
    pub hint: String,
}

/// Where to look for the origin of a breach.
#[derive(Clone, Copy)]
pub(crate) struct Suspect {
    /// `None` where the origin is known already.
    pub slot: Option<Slot>,
    pub since: u64,
}

impl Breach {
    fn of(&Register { name, slot, .. }: &Register, since: u64, summary: String, hint: impl Into<String>) -> Self {
        Self { register: name, suspect: Some(Suspect { slot: Some(slot), since }), summary, hint: hint.into() }
    }
}

/// An argument or a result that isn't extended or NaN-boxed as it must be.
pub(crate) struct Malformed {
    /// Such as "the result".
    pub what: String,
    /// Its type, such as "i32".
    pub kind: &'static str,
    /// What it should be, such as "sign-extended".
    pub form: &'static str,
    /// The stack pointer for a value on the stack.
    pub slot: Slot,
    pub found: u64,
    pub expected: u64,
}

impl Malformed {
    pub(super) fn breach(self, now: &Now<'_>) -> Option<Breach> {
        let Self { what, kind, form, slot, found, expected } = self;
        let register = now.arch.register_in(slot)?;
        let is_on_stack = Some(register) == stack_pointer(now.arch);
        let place = if is_on_stack { "the stack" } else { register.name };
        let summary = format!("{what} ({kind}) is not {form}: {place} holds {found:#x}, not {expected:#x}");
        let cure = match (now.arch, kind) {
            (_, "f32") => "make it with a single-precision instruction, such as fmv.w.x or fcvt.s.d",
            (Arch::Riscv64, "i32" | "u32") => "use addw and its kin, or end with sext.w, also for an unsigned",
            _ => "extend it to the whole register",
        };
        let since = now.moment.instructions.saturating_sub(WINDOW);
        let suspect = Some(Suspect { slot: (!is_on_stack).then_some(slot), since });
        Some(Breach {
            register: register.name,
            suspect,
            summary,
            hint: format!("{cure}; or else its type is not {kind}"),
        })
    }
}

/// The bits of a callee-saved register that the code at `address` has to preserve. RISC-V's `lp64` saves no
/// floating-point register, and `lp64f` only a `float` in each (psABI, "Floating-point register convention").
pub(crate) fn saved_bits(target: &Target<'_>, address: u64, register: &Register) -> u64 {
    if target.arch != Arch::Riscv64 || !matches!(register.slot, Slot::Half(_)) {
        return u64::MAX;
    }
    match target.binary_at(address).and_then(|(binary, _)| FloatAbi::of(binary.image().bytes())) {
        Some(FloatAbi::Soft) => 0,
        Some(FloatAbi::Single) => u32::MAX.into(),
        Some(FloatAbi::Hard) | None => u64::MAX,
    }
}

fn stack_pointer(arch: Arch) -> Option<&'static Register> {
    arch.register_in(Slot::Gpr(arch.convention().sp))
}

/// The flags, where they say that string instructions run backwards.
fn set_direction_flag(now: &Now<'_>) -> Option<&'static Register> {
    let is_set = now.arch == Arch::X86_64 && now.registers.flags & X86_DIRECTION_FLAG != 0;
    is_set.then(|| now.arch.register_in(Slot::Flags))?
}

/// The thread is at the first instruction of `callee`.
pub(super) fn at_entry(now: &Now<'_>, callee: &str) -> Option<Breach> {
    let since = now.moment.instructions.saturating_sub(WINDOW);
    let (alignment, pushed) = (now.arch.convention().stack_alignment, now.arch.pushed_by_call());
    let excess = now.registers.sp(now.arch).wrapping_add(pushed) % alignment;
    if excess == 0 {
        let flags = set_direction_flag(now)?;
        let summary = format!("{callee} is called with the direction flag set");
        return Some(Breach::of(flags, since, summary, "run cld before the call"));
    }
    let sp @ Register { name, .. } = stack_pointer(now.arch)?;
    let summary = format!("{callee} is called with {name} {excess} bytes off a multiple of {alignment}");
    let hint = match pushed {
        0 => format!("move {name} in multiples of {alignment}"),
        _ => format!("a function starts with {name} {pushed} bytes off: before a call, push an odd number of words"),
    };
    Some(Breach::of(sp, since, summary, hint))
}

/// What a function has to give back.
#[derive(Clone)]
pub(crate) struct Entry {
    /// Code whose file says which convention holds: the function, or the caller of generated code.
    compiled: u64,
    saved: Vec<(&'static Register, u64)>,
    sp: u64,
    flags: u64,
    fp_control: u32,
    x87_control: u16,
    x87_depth: u32,
    /// The instruction count at its first instruction.
    since: u64,
}

impl Entry {
    pub(super) fn new(
        callee_saved: &[&'static Register],
        compiled: u64,
        registers: &Registers,
        sp: u64,
        since: u64,
    ) -> Self {
        Self {
            compiled,
            saved: callee_saved.iter().map(|&register| (register, registers.get(register.slot) as u64)).collect(),
            sp,
            flags: registers.flags,
            fp_control: registers.fp_control,
            x87_control: registers.x87.control,
            x87_depth: registers.x87.in_use.count_ones(),
            since,
        }
    }

    pub(super) fn at_return(&self, now: &Now<'_>) -> Option<Breach> {
        (self.moved_stack(now))
            .or_else(|| self.changed_register(now))
            .or_else(|| self.reversed_direction(now))
            .or_else(|| self.filled_x87_stack(now))
    }

    /// A register that the function hasn't given back as it should.
    pub fn broken_register(&self, now: &Now<'_>) -> Option<&'static str> {
        self.at_return(now).map(|breach| breach.register)
    }

    /// What is right for only a few functions, such as `fesetround` or one that returns a `long double`.
    pub fn remarks(&self, now: &Now<'_>) -> Vec<String> {
        let controls = [
            (Slot::FpControl, self.fp_control.into(), now.arch.convention().float_modes.into()),
            (Slot::X87Control, self.x87_control.into(), u128::MAX),
        ];
        let changed = controls.into_iter().filter_map(|(slot, before, modes): (Slot, u128, u128)| {
            let after = Some(now.registers.get(slot)).filter(|after| (before ^ after) & modes != 0)?;
            let name = now.arch.register_in(slot)?.name;
            Some(format!(
                "the function changed its caller's floating-point modes: {name} went from {before:#x} to {after:#x}"
            ))
        });
        let left = (self.left_on_x87_stack(now) > 0)
            .then(|| "the function left the x87 stack in use, which is right only for a long double result".to_owned());
        changed.chain(left).collect()
    }

    fn moved_stack(&self, now: &Now<'_>) -> Option<Breach> {
        let moved = Some(now.arch.signed(now.registers.sp(now.arch).wrapping_sub(self.sp))).filter(|it| *it != 0)?;
        let (sp, direction) = (stack_pointer(now.arch)?, if moved < 0 { "lower" } else { "higher" });
        let summary =
            format!("the function returns with {} {} bytes {direction} than it should", sp.name, moved.unsigned_abs());
        Some(Breach::of(sp, self.since, summary, "free exactly the stack that was taken"))
    }

    fn changed_register(&self, now: &Now<'_>) -> Option<Breach> {
        let mut changed = self.saved.iter().filter(|(register, value)| {
            let difference = now.registers.get(register.slot) as u64 ^ value;
            difference != 0 && difference & saved_bits(&now.target(), self.compiled, register) != 0
        });
        let &(register, before) = changed.next()?;
        let (name, after) = (register.name, now.registers.get(register.slot));
        let others: String = changed.map(|(register, _)| format!(", {}", register.name)).collect();
        let summary = format!("the function returns with callee-saved {name} changed from {before:#x} to {after:#x}");
        let hint = match name {
            "gp" | "tp" => format!("leave {name} alone: signal handlers rely on it at any instruction"),
            _ => format!("save {name}{others} on entry and restore before the return, or use a scratch register"),
        };
        Some(Breach::of(register, self.since, summary, hint))
    }

    fn reversed_direction(&self, now: &Now<'_>) -> Option<Breach> {
        let flags = set_direction_flag(now).filter(|_| self.flags & X86_DIRECTION_FLAG == 0)?;
        let summary = "the function returns with the direction flag set".to_owned();
        Some(Breach::of(flags, self.since, summary, "run cld before the return"))
    }

    fn left_on_x87_stack(&self, now: &Now<'_>) -> u32 {
        now.registers.x87.in_use.count_ones().saturating_sub(self.x87_depth)
    }

    fn filled_x87_stack(&self, now: &Now<'_>) -> Option<Breach> {
        let left = self.left_on_x87_stack(now);
        (left > MOST_X87_RESULTS).then(|| Breach {
            register: "st0",
            suspect: None,
            summary: format!("the function returns with {left} registers of the x87 stack in use"),
            hint: "pop what isn't the result; after MMX instructions, run emms".to_owned(),
        })
    }
}
