//! Traps that the instruction itself is the reason for.

use trapbox_isa::{Class, classify};
use trapbox_loader::Contents;
use trapbox_machine::Mode;

use super::Case;
use crate::{Cause, Fault};

/// A function that is longer than this is not decoded to find its instructions' starts.
const LONGEST_DECODED_FUNCTION: u64 = 64 << 10;
/// A summary and a hint.
pub(super) const BY_ZERO: (&str, &str) = ("integer division by zero", "test the divisor before dividing");

pub(super) fn missing_extension(case: &Case<'_>, extension: &'static str) -> Fault {
    // Data and the tails of other instructions often decode as something exotic.
    if is_no_code(case).is_some() {
        return undefined(case);
    }
    let cpu = case.cpu;
    let summary = format!("`{}` needs {extension}, which {} doesn't have", case.mnemonic(), cpu.name());
    let other_cpu = match (cpu.first_with(extension), cpu.with_everything().advertises(extension)) {
        (other, true) => format!("to run it as it is, use --cpu {other}"),
        (other, false) if other.contains('+') => "trapbox doesn't emulate it on any CPU".to_owned(),
        (other, false) => format!("{other} has it, but trapbox doesn't emulate it"),
    };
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
    let operation = case.description().map(|description| description.operation);
    let known = case.table().privileged_hints.iter().find(|(known, _)| Some(*known) == operation);
    let general = "only a kernel may run this; ask the kernel for what it was meant to do, or leave it out";
    let hint = known.map_or(general, |(_, hint)| hint);
    case.fault(Cause::Privileged, format!("`{text}` is denied to user code"), hint)
}

pub(super) fn deliberate(case: &Case<'_>) -> Fault {
    // Zeros are a trap by definition on riscv64 and aarch64, but nobody placed them unless a compiler did.
    let is_in_function = case.symbol(case.pc()).is_some_and(|symbol| symbol.is_function);
    let fewest = case.encoding(case.mode()).trapping_zeros.filter(|_| case.target.is_generated(case.pc()));
    let is_blank = case.has_zeros(fewest.unwrap_or(8));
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
    let (summary, hint) = is_no_code(case).unwrap_or_else(|| match case.has_zeros(4) {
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

/// A summary and a hint, where symbols or the code around show that no instruction starts at pc.
fn is_no_code(case: &Case<'_>) -> Option<(String, &'static str)> {
    ran_off_mapping(case).or_else(|| ran_data(case)).or_else(|| inside_instruction(case))
}

/// Code may span several mappings of one name: `mprotect` splits them.
fn ran_off_mapping(case: &Case<'_>) -> Option<(String, &'static str)> {
    let (start, here) = (case.mapping(case.arrival()?.to)?, case.mapping(case.pc())?);
    let hint = "check that code was written there, and that it ends in a return or a jump";
    (start.name != here.name).then(|| (format!("ran off the end of {start}"), hint))
}

/// An array may also hold code on purpose.
pub(super) fn ran_data(case: &Case<'_>) -> Option<(String, &'static str)> {
    const EXAMINED_BYTES: usize = 512;
    let variable = case.symbol(case.pc()).filter(|symbol| symbol.is_data);
    let name = variable.map(|symbol| symbol.name).or_else(|| case.data_section(case.pc()))?;
    let start = case.arrival().map_or(case.pc(), |branch| branch.to);
    let hint = "a pointer to data was used as a function pointer, or a symbol was declared as the wrong kind";
    (!case.reads_as_code(case.mode(), &case.bytes(start, EXAMINED_BYTES)))
        .then(|| (format!("ran the data of `{name}` as code"), hint))
}

fn inside_instruction(case: &Case<'_>) -> Option<(String, &'static str)> {
    let pc = case.pc();
    let function = case.symbol(pc).filter(|it| it.is_function && pc - it.start < LONGEST_DECODED_FUNCTION)?;
    let jumped_here = case.jump_to_pc().is_some() && pc != function.start;
    // Assemblers mark `.word` as data even where it spells an instruction that they don't know, and the literal
    // pools of a Thumb function put a decoder out of step.
    if !jumped_here || case.contents(pc) == Some(Contents::Data) || case.mode() == Mode::Thumb {
        return None;
    }
    let bytes = case.bytes(function.start, (pc - function.start) as usize + crate::runner::LONGEST_INSTRUCTION);
    let decoded = trapbox_isa::disassemble_run(case.arch(), case.mode(), &bytes, function.start);
    let mut before = decoded.iter().take_while(|instruction| instruction.address <= pc);
    let class_at = |address: u64| classify(case.arch(), case.mode(), &bytes[(address - function.start) as usize..]);
    let is_all_code = before.clone().all(|instruction| class_at(instruction.address) != Class::Undefined);
    let around = before.by_ref().last().filter(|instruction| is_all_code && instruction.address < pc)?;
    let hint = "the branch's target is off by a few bytes: check how it was computed";
    Some((format!("jumped into the middle of `{}` at {:#x}", around.text, around.address), hint))
}

pub(super) fn divide(case: &Case<'_>) -> Fault {
    let hint = "test the divisor for zero, and for -1 where the dividend may be the most negative number";
    case.fault(Cause::Divide, "integer division by zero, or with a quotient that doesn't fit", hint)
}

/// Several things raise this, and the CPU doesn't say which.
pub(super) fn general_protection(case: &Case<'_>) -> Fault {
    let hint = "an operand has a value that user code may not use, such as a reserved bit or a segment selector";
    case.fault(Cause::Privileged, format!("`{}` raised a general protection fault", case.text()), hint)
}

pub(super) fn floating_point(case: &Case<'_>) -> Fault {
    let hint = "check this operation's operands, or mask the exception with fedisableexcept";
    case.fault(Cause::Divide, format!("`{}` raised a floating-point exception that is unmasked", case.mnemonic()), hint)
}
