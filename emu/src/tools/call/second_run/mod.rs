//! The part of the `abi` check that finds code which relies on bits that the calling convention leaves unspecified.
//!
//! Those are the scratch registers and the stack below sp after a stub, and what lies above a narrow argument or result.
//! The first run of a call leaves them tidy, since reports list them and users store those reports. Once it has
//! returned, the call runs again from a checkpoint with them scrambled. If it then does something else, a bisection
//! over the scrambled spots finds the one that it relies on.
//!
//! A second run has no effect: stubs repeat what they did, no hook or tracer watches, and the host is out of reach.

mod scramble;
mod script;
mod trial;

use scramble::Pattern;
pub(super) use scramble::{Place, Spot};
pub(super) use script::{Script, Served};
use trapbox_machine::Slot;
use trapbox_unwind::CodeAddress;
use trial::{Count, Ending, Original, Source, Trial, Tried};

use super::{Caller, Calls, Returns};
use crate::{
    Cause, Error, Fault,
    investigation::checks::abi,
    runner::{Now, Runner},
};

enum Finding {
    Nothing,
    /// With how the function then differs.
    ReliesOn(Spot, Source, String),
    /// The call can't be repeated.
    Unknown,
}

impl Caller<'_> {
    /// For a call that has just returned. Ends the guest with a violation if it relied on unspecified bits.
    pub(super) fn run_call_again(&mut self) -> Result<(), Error> {
        let (calls, runner, guest) = self.sandbox.driver_mut::<Calls>();
        let script = calls.active.as_mut().and_then(|call| call.script.take());
        let Some(script) = script.filter(|script| guest.end.is_none() && script.has_unspecified_bits()) else {
            return Ok(());
        };
        let Some(call) = &calls.active else { return Ok(()) };
        let original = Original { script: &script, call, calls, guest };
        let (fault, remark) = match search(runner, original)? {
            Finding::ReliesOn(spot, source, difference) => {
                let now = runner.scene(guest).thread(call.thread);
                (now.map(|now| describe(&now, original, spot, source, &difference)), None)
            }
            Finding::Nothing if script.is_cut_short() => (None, Some("repeated only the start of this long call")),
            Finding::Nothing => (None, None),
            Finding::Unknown => (None, Some("could not repeat the call")),
        };
        let Some(call) = &mut calls.active else { return Ok(()) };
        call.remarks.extend(remark.map(|it| format!("the abi check {it}, so it may rely on unspecified bits")));
        if let Some(fault) = fault {
            call.result = None;
            let failure = abi::Failure::after_return(call.thread, fault);
            self.sandbox.fail(failure)?;
        }
        Ok(())
    }
}

fn search(runner: &mut Runner, original: Original<'_>) -> Result<Finding, Error> {
    const ALL: Count = Count { values: u64::MAX, below_sp: u64::MAX };
    if !original.guest.kernel.can_replay() {
        return Ok(Finding::Unknown);
    }
    for pattern in [Pattern::Garbage, Pattern::Opposite] {
        let finding = match Trial::run(runner, original, pattern, ALL)?.ending {
            Ending::Same => Finding::Nothing,
            Ending::Differs(_) => bisect(runner, original, pattern)?,
            Ending::Unknown => Finding::Unknown,
        };
        if !matches!(finding, Finding::Nothing) {
            return Ok(finding);
        }
    }
    Ok(Finding::Nothing)
}

/// Finds a number of spots that can be scrambled, where one more can't.
fn bisect(runner: &mut Runner, original: Original<'_>, pattern: Pattern) -> Result<Finding, Error> {
    // A debugger may have changed the first run. Only a difference that scrambling makes is the function's fault.
    let Tried { ending: Ending::Same, met, .. } = Trial::run(runner, original, pattern, Count::default())? else {
        return Ok(Finding::Unknown);
    };
    let mut scramble_first = |count: u64| {
        let wanted = Count { values: count.min(met.values), below_sp: count.saturating_sub(met.values) };
        Trial::run(runner, original, pattern, wanted)
    };
    let (mut harmless, mut harmful) = (0, met.values + met.below_sp);
    // Registers come first, so that an uninitialised local can't hide one.
    let mut middle = met.values;
    while harmful - harmless > 1 {
        match scramble_first(middle)?.ending {
            Ending::Same => harmless = middle,
            Ending::Differs(_) => harmful = middle,
            Ending::Unknown => return Ok(Finding::Unknown),
        }
        middle = harmless.midpoint(harmful);
    }
    Ok(match scramble_first(harmful)? {
        Tried { is_uninitialised_local: true, .. } => Finding::Nothing,
        Tried { ending: Ending::Differs(difference), last: Some((spot, source)), .. } => {
            Finding::ReliesOn(spot, source, difference)
        }
        Tried { .. } => Finding::Unknown,
    })
}

fn describe(now: &Now<'_>, original: Original<'_>, spot: Spot, source: Source, difference: &str) -> Fault {
    let convention = now.arch.convention();
    let register = match spot.place {
        Place::Register(register) | Place::Flags(register) => Some(register),
        Place::Stack(_) => now.arch.register_in(Slot::Gpr(convention.sp)),
    };
    let name = register.map_or("sp", |register| register.name);
    let width = spot.mask.trailing_zeros();
    let stub_name = |address| original.calls.stubs.get(&address).map_or("a stub", |stub| &*stub.name);
    let bits = match spot.place {
        Place::Stack(_) => format!("the stack above the {width} bits"),
        _ => format!("{name} above the {width} bits"),
    };
    let (relied_on, mut hint) = match (source, spot.place) {
        (Source::Argument(position), _) => (
            format!("{bits} of argument {position}"),
            "a caller may leave anything there: extend the argument first".to_owned(),
        ),
        (Source::Result(call), _) => (
            format!("{bits} of the result of {}", stub_name(call.stub)),
            "a callee may leave anything there: extend the result first".to_owned(),
        ),
        (Source::Scratch(call), Place::Stack(address)) => (
            format!("the stack at {name}-{} across a call of {}", call.sp - address, stub_name(call.stub)),
            format!("a callee overwrites what is below {name}: make room for the value before the call"),
        ),
        (Source::Scratch(call), Place::Flags(_)) => (
            format!("the flags in {name} across a call of {}", stub_name(call.stub)),
            "a callee may change the flags: compare after the call".to_owned(),
        ),
        (Source::Scratch(call), Place::Register(_)) => (
            format!(
                "{}{name} across a call of {}",
                if width > 0 { "the upper half of " } else { "scratch register " },
                stub_name(call.stub)
            ),
            format!("a callee may overwrite {name}: keep the value in a callee-saved register, or on the stack"),
        ),
    };
    let float_result = Spot::above(now.arch, convention.float_arguments[0], 0);
    let is_float_result =
        float_result.is_some_and(|it| matches!(it.place, Place::Register(result) if result.name == name));
    if matches!(source, Source::Scratch(_)) && is_float_result {
        hint += "; if the stub returns a float, give its value as f64: or f32:";
    } else if !matches!(source, Source::Scratch(_)) && original.call.returns == Returns::Word {
        hint += "; if the function's own result is narrower than a word, name its type with --returns";
    }
    let mut fault = Fault::new(Cause::Abi, now.registers.pc, format!("the function relies on {relied_on}"), hint);
    fault.register = Some(name.to_owned());
    fault.details.push(format!("with other bits there, it {difference}"));
    if let Source::Result(call) | Source::Scratch(call) = source
        && !now.target().is_host_page(call.return_address)
    {
        let caller = now.target().frames_at(CodeAddress::Return(call.return_address)).swap_remove(0);
        fault.details.push(format!("that call returns to {caller}"));
        fault.origin = Some(caller);
    }
    fault
}
