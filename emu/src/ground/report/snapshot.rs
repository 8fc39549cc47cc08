//! The rendering that survives a rebuild. Users store it, so a change to it needs a new `VERSION`.

use std::fmt::{self, Formatter};

use super::{Cause, Fault, Frame, Outcome, Report, Step, fold::fold, frame::up_to_main, printable};

const VERSION: u32 = 1;

pub(super) fn write(out: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    writeln!(out, "trapbox snapshot {VERSION}")?;
    writeln!(out, "cpu: {} {}", report.arch, report.cpu)?;
    write_ending(out, "", &report.outcome, report.fault.as_ref(), &report.frames)?;
    if report.outcome == Outcome::Deadlock {
        for thread in &report.threads {
            write_stack(out, "", "thread", &thread.frames, true)?;
        }
    }
    write_list(out, "steps", report.steps.iter().map(step))?;
    write_list(out, "calls", report.calls.iter().map(|call| stub_call(report, call)))?;
    write_list(out, "buffers", report.buffers.iter().map(buffer))?;
    for child in &report.children {
        writeln!(out, "child:")?;
        write_ending(out, "  ", &child.outcome, child.fault.as_ref(), &child.frames)?;
    }
    write_output(out, "stdout", &report.stdout)?;
    write_output(out, "stderr", &report.stderr)
}

fn write_ending(
    out: &mut Formatter<'_>,
    indent: &str,
    outcome: &Outcome,
    fault: Option<&Fault>,
    frames: &[Frame],
) -> fmt::Result {
    writeln!(out, "{indent}outcome: {outcome}")?;
    if let Some(fault) = fault {
        // A compiler picks other registers and instructions at each rebuild; a JIT's output is the behaviour.
        let instruction = fault.instruction.as_ref().filter(|_| frames.first().is_some_and(Frame::is_jit));
        let fields = [
            ("cause", Some(fault.cause.to_string())),
            ("extension", fault.extension.clone()),
            ("register", fault.register.clone()),
            ("instruction", instruction.map(|text| without_addresses(text))),
            ("origin", fault.origin.as_ref().map(|origin| place(origin, true))),
        ];
        for (name, value) in fields {
            value.iter().try_for_each(|value| writeln!(out, "{indent}{name}: {value}"))?;
        }
    }
    // Where the stack or the budget runs out depends on the layout.
    let by_chance = matches!(outcome, Outcome::Limit { .. } | Outcome::Interrupted)
        || fault.is_some_and(|fault| fault.cause == Cause::StackOverflow);
    match outcome {
        Outcome::Deadlock => Ok(()),
        _ => write_stack(out, indent, "stack", frames, !by_chance),
    }
}

fn write_stack(out: &mut Formatter<'_>, indent: &str, title: &str, frames: &[Frame], with_lines: bool) -> fmt::Result {
    let frames = up_to_main(frames).unwrap_or(frames);
    let is_kept = |frame: &&Frame| !frame.system || frame.is_signal();
    let kept: Vec<_> = frames.iter().filter(is_kept).collect();
    let places: Vec<_> = kept.iter().map(|frame| place(frame, with_lines)).collect();
    if !places.is_empty() {
        writeln!(out, "{indent}{title}:")?;
    }
    // Frames without a name all read alike, so only their addresses show a recursion.
    let unnamed = kept.iter().map(|frame| frame.function.is_none().then_some(frame.pc));
    let runs = fold(&places.iter().zip(unnamed).collect::<Vec<_>>());
    // A recursion that is cut off by chance may end at any point of its cycle.
    let first = runs.iter().position(|run| !with_lines && run.turns > 1).unwrap_or(0);
    for run in &runs[first..] {
        let mut turn = places[run.first.clone()].to_vec();
        if !with_lines {
            turn.sort();
        }
        turn.iter().try_for_each(|place| writeln!(out, "{indent}  {place}"))?;
        if run.turns > 1 {
            writeln!(out, "{indent}  (recursion)")?;
        }
        if run.turns > 1 && !with_lines {
            let rest = places[run.first.start..].iter().skip_while(|place| turn.contains(place));
            return rest.into_iter().try_for_each(|place| writeln!(out, "{indent}  {place}"));
        }
    }
    Ok(())
}

fn place(frame: &Frame, with_line: bool) -> String {
    let name = match (&frame.function, &frame.module) {
        _ if frame.system && !frame.is_signal() => return "(system library)".to_owned(),
        (Some(function), _) => printable(without_clone_suffix(function)).into_owned(),
        (None, Some(module)) => printable(module).into_owned(),
        (None, None) => "?".to_owned(),
    };
    match frame.source().filter(|_| with_line) {
        Some(source) => format!("{name} at {source}"),
        None => name,
    }
}

/// Compilers name specialised copies `f.part.0` or `f() [clone .cold]`, differently in each build.
fn without_clone_suffix(function: &str) -> &str {
    const SUFFIXES: [&str; 7] = [" [clone ", ".part.", ".isra.", ".constprop.", ".cold", ".lto_priv.", ".llvm."];
    &function[..SUFFIXES.iter().filter_map(|suffix| function.find(suffix)).min().unwrap_or(function.len())]
}

/// Replaces hex numbers that are long enough to be addresses.
fn without_addresses(text: &str) -> String {
    const SHORTEST_ADDRESS: usize = 5;
    let mut pieces = text.split("0x");
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|character: char| character.is_ascii_hexdigit());
        let is_address = piece.len() - rest.len() >= SHORTEST_ADDRESS;
        result.extend(if is_address { ["<address>", rest] } else { ["0x", piece] });
    }
    result
}

fn step(step: &Step) -> String {
    let changes: Vec<_> = step.changes.iter().map(|change| format!("{} = {}", change.place, change.value)).collect();
    format!("{:36} {}", step.code.instruction, changes.join(", ")).trim_end().to_owned()
}

/// Compiled code leaves addresses and leftovers in the argument registers, which a rebuild changes.
fn stub_call(report: &Report, call: &super::StubCall) -> String {
    let args = call.args.join(", ");
    let stable = match (report.steps.is_empty(), call.declared) {
        (false, _) => args,
        (true, true) => without_addresses(&args),
        (true, false) => "...".to_owned(),
    };
    format!("{}({stable})", printable(&call.stub))
}

fn buffer(buffer: &super::Buffer) -> String {
    format!("{}: {}{}", buffer.argument, buffer.bytes, if buffer.overrun { " (overrun)" } else { "" })
}

fn write_list(out: &mut Formatter<'_>, title: &str, lines: impl ExactSizeIterator<Item = String>) -> fmt::Result {
    if lines.len() > 0 {
        writeln!(out, "{title}:")?;
    }
    lines.into_iter().try_for_each(|line| writeln!(out, "  {line}"))
}

/// Editors and insta trim line ends, so whatever would be trimmed is made visible.
fn write_output(out: &mut Formatter<'_>, title: &str, output: &str) -> fmt::Result {
    let lines: Vec<_> = output.split_inclusive('\n').collect();
    let shown = lines.iter().map(|line| {
        let text = printable(line.strip_suffix('\n').unwrap_or(line));
        match (text.is_empty(), line.ends_with('\n')) {
            (true, _) => "|".to_owned(),
            (false, false) => format!("| {text} (no newline)"),
            (false, true) if text.ends_with(char::is_whitespace) => format!("| {text}(newline)"),
            (false, true) => format!("| {text}"),
        }
    });
    write_list(out, title, shown)
}
