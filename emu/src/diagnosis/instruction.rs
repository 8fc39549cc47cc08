//! Traps that the instruction itself is the reason for.

use trapbox_loader::Contents;
use trapbox_machine::Arch;

use super::Case;
use crate::{Cause, Fault};

/// A function that is longer than this is not decoded to find its instructions' starts.
const LONGEST_DECODED_FUNCTION: u64 = 64 << 10;

pub(super) fn missing_extension(case: &Case<'_>, extension: &'static str) -> Fault {
    // Data and the tails of other instructions often decode as something exotic.
    if is_no_code(case).is_some() {
        return undefined(case);
    }
    let cpu = case.cpu;
    let summary = format!("`{}` needs {extension}, which {} doesn't have", case.mnemonic(), cpu.name());
    let other_cpu = format!("to run it as it is, use --cpu {}", cpu.first_with(extension));
    let hint = if case.target.is_generated(case.pc()) {
        format!("have the code generator test for {extension} before it emits this; {other_cpu}")
    } else {
        format!("build with {}, or test for {extension} at run time; {other_cpu}", cpu.flags_avoiding(extension))
    };
    Fault { extension: Some(extension.to_owned()), ..case.fault(Cause::MissingExtension, summary, hint) }
}

pub(super) fn not_emulated(case: &Case<'_>, extension: Option<&'static str>) -> Fault {
    let summary = format!("trapbox doesn't emulate `{}`, which is valid on {}", case.mnemonic(), case.cpu.name());
    let hint = match extension {
        Some(name) => format!("this is trapbox's gap, not the program's fault; a build without {name} can run here"),
        None => "this is trapbox's gap, not the program's fault".to_owned(),
    };
    Fault { extension: extension.map(str::to_owned), ..case.fault(Cause::NotEmulated, summary, hint) }
}

pub(super) fn privileged(case: &Case<'_>) -> Fault {
    if is_no_code(case).is_some() {
        return undefined(case);
    }
    let text = case.text();
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let hint = match case.arch() {
        Arch::Riscv64 if has(&["cycle", "instret", "hpmcounter"]) => {
            "Linux 6.6 and later deny this counter to programs: read rdtime or clock_gettime instead"
        }
        Arch::Aarch64 if has(&["pmccntr", "pmev"]) => "read cntvct_el0 or clock_gettime instead",
        Arch::X86_64 if has(&["hlt"]) => "hlt usually marks a place that must not be reached: see how it was",
        _ => "only a kernel may run this; ask the kernel for what it was meant to do, or leave it out",
    };
    case.fault(Cause::Privileged, format!("`{text}` is denied to user code"), hint)
}

pub(super) fn deliberate(case: &Case<'_>) -> Fault {
    // Zeros are a trap by definition on riscv64 and aarch64, but nobody placed them unless a compiler did.
    let is_in_function = case.symbol(case.pc()).is_some_and(|symbol| symbol.is_function);
    let is_zeros = |length| case.bytes(case.pc(), length).iter().all(|byte| *byte == 0);
    let is_blank = if case.target.is_generated(case.pc()) {
        is_zeros(2) && case.arch() == Arch::Riscv64 || is_zeros(4)
    } else {
        is_zeros(8)
    };
    if is_no_code(case).is_some() || is_blank && !is_in_function {
        return undefined(case);
    }
    let hint = if case.target.is_generated(case.pc()) {
        "the code generator put it there, as a failed check, as padding, or as a place that was never patched"
    } else {
        "look at this line for __builtin_trap, a sanitizer's check, undefined behaviour that the compiler could \
         prove, or a function that ends without returning its value"
    };
    case.fault(Cause::DeliberateTrap, format!("reached `{}`, a deliberate trap", case.text()), hint)
}

pub(super) fn undefined(case: &Case<'_>) -> Fault {
    let (summary, hint) =
        is_no_code(case).unwrap_or_else(|| match case.bytes(case.pc(), 4).iter().all(|byte| *byte == 0) {
            true => super::zeros::words(case.jump_to_pc().is_some()),
            false => (
                format!("the bytes at {:#x} are no instruction", case.pc()),
                "if code was meant to be here, check its encoding against an assembler's; if not, check the branch",
            ),
        });
    let mut fault = case.fault(Cause::Undefined, summary, hint);
    if case.target.is_generated(case.pc()) {
        fault.details.extend(case.whereabouts(case.pc()));
        fault.details.extend(super::byte_order::swapped_word(case));
    }
    case.arrival().iter().for_each(|branch| case.blame_branch(&mut fault, branch));
    fault
}

/// On x86_64, zeros are `add [rax], al`, and so fault as a store.
pub(super) fn zeros(case: &Case<'_>) -> Option<Fault> {
    let is_zeros = case.bytes(case.pc(), 4) == [0; 4];
    (is_zeros && case.arch() == Arch::X86_64).then(|| undefined(case))
}

/// A summary and a hint, where symbols or the code around show that no instruction starts at pc.
fn is_no_code(case: &Case<'_>) -> Option<(String, &'static str)> {
    let (pc, symbol) = (case.pc(), case.symbol(case.pc()));
    if let Some(start) = case.arrival().map(|branch| branch.to).filter(|to| case.mapping(*to) != case.mapping(pc)) {
        let hint = "check that code was written there, and that it ends in a return or a jump";
        return Some((format!("ran off the end of {}", case.mapping(start)?), hint));
    }
    if let Some(data) = symbol.as_ref().filter(|symbol| symbol.is_data) {
        let hint = "a pointer to data was used as a function pointer, or a symbol was declared as the wrong kind";
        return Some((format!("ran the data of `{}` as code", data.name), hint));
    }
    let function = symbol.filter(|symbol| symbol.is_function && pc - symbol.start < LONGEST_DECODED_FUNCTION)?;
    // Assemblers mark `.word` as data even where it spells an instruction that they don't know.
    let jumped_here = case.jump_to_pc().is_some() && pc != function.start;
    if !jumped_here || case.contents(pc) == Some(Contents::Data) || case.arch() == Arch::Arm {
        return None;
    }
    let bytes = case.bytes(function.start, (pc - function.start) as usize + crate::runner::LONGEST_INSTRUCTION);
    let decoded = trapbox_isa::disassemble_run(case.arch(), case.mode(), &bytes, function.start);
    let mut before = decoded.iter().take_while(|instruction| instruction.address <= pc);
    let is_all_code = before.clone().all(|instruction| !instruction.text.starts_with(['.', '(']));
    let around = before.by_ref().last().filter(|instruction| is_all_code && instruction.address < pc)?;
    let hint = "the branch's target is off by a few bytes: check how it was computed";
    Some((format!("jumped into the middle of `{}` at {:#x}", around.text, around.address), hint))
}

pub(super) fn divide(case: &Case<'_>) -> Fault {
    let text = case.text();
    let (summary, hint) = match divisor(case, text.rsplit(' ').next().unwrap_or_default()) {
        Some(0) => ("integer division by zero", "test the divisor before dividing"),
        Some(_) => (
            "the quotient of an integer division doesn't fit",
            "look for the most negative number divided by -1, or for a high half (rdx) that wasn't set",
        ),
        None => (
            "integer division by zero, or with a quotient that doesn't fit",
            "test the divisor for zero, and for -1 where the dividend may be the most negative number",
        ),
    };
    case.fault(Cause::Divide, summary, hint)
}

/// The value of an x86 operand that is a whole register or its low half.
fn divisor(case: &Case<'_>, operand: &str) -> Option<u64> {
    let value = |name: &str| Some(case.registers.get(case.arch().register(name)?.slot) as u64);
    let whole =
        operand.strip_prefix('e').map(|rest| format!("r{rest}")).or(operand.strip_suffix('d').map(str::to_owned));
    match whole {
        Some(whole) => Some(value(&whole)? & u64::from(u32::MAX)),
        None => value(operand).filter(|_| operand.starts_with('r')),
    }
}

pub(super) fn floating_point(case: &Case<'_>) -> Fault {
    let hint = "check this operation's operands, or mask the exception with fedisableexcept";
    case.fault(Cause::Divide, format!("`{}` raised a floating-point exception that is unmasked", case.mnemonic()), hint)
}

/// Arm has no trap for a division: libgcc's helper raises the signal.
pub(super) fn divide_in_helper(case: &Case<'_>) -> Option<Fault> {
    let is_helper = |name: &str| name.starts_with("__aeabi_") && name.ends_with("div0");
    let by_zero = case.frames.iter().take(8).any(|frame| frame.function.as_deref().is_some_and(is_helper));
    by_zero.then(|| case.fault(Cause::Divide, "integer division by zero", "test the divisor before dividing"))
}
