//! The rendering for people: what happened, why, where, and what to do, within one screen.

use std::fmt::{self, Formatter};

use trapbox_machine::{Arch, Mode};

use super::{
    Address, Cause, Fault, Frame, Instruction, Method, Outcome, Report, Style, Thread, fold::fold, frame::up_to_main,
    printable, steps::listed_bytes,
};

/// Lines of one stack, after folding. The JSON has all frames.
const MOST_STACK_LINES: usize = 24;
const MOST_STEPS: usize = 40;
const MOST_PAGE_EVENTS: usize = 8;
const MOST_BRANCHES: usize = 3;
const MOST_THREAD_GROUPS: usize = 16;

/// By a word of the limit's unit.
const LIMIT_HINTS: [(&str, &str); 6] = [
    ("host", "look for a leak in this stack, or raise the host's `ulimit -v` or `-d`"),
    ("instructions", "look for an endless loop in this stack, or raise --max-instructions"),
    ("memory", "look for a leak in this stack, or raise --max-memory"),
    ("processes", "look for children or threads that are never waited for, or raise --max-processes"),
    ("open files", "look for descriptors that are never closed, or raise --max-descriptors"),
    ("output", "print less, or use `trapbox run`, which doesn't capture output"),
];

pub(super) fn write(out: &mut Formatter<'_>, report: &Report, style: Style) -> fmt::Result {
    let (is_error, headline) = headline(report);
    let prefix = if is_error { style.paint(Style::ERROR, "error: ") } else { String::new() };
    writeln!(out, "{prefix}{}", style.paint(Style::STRONG, &printable(&headline)))?;
    if let Some(fault) = &report.fault {
        write_lines(out, evidence(fault))?;
    }
    let mut sections = vec![steps(report), call_results(report)];
    if let Some(fault) = &report.fault {
        let title = if fault.cause == Cause::ByteOrder { "with the bytes swapped:" } else { "the code that jumped:" };
        let mut related = listing(report, &fault.related_code, None, style);
        if !related.is_empty() {
            related.insert(0, title.to_owned());
        }
        // The steps already show what led to pc.
        let shown = report.code.iter().position(|line| line.pc == fault.pc).filter(|_| !report.steps.is_empty());
        let code = listing(report, &report.code[shown.unwrap_or(0)..], Some(fault.pc), style);
        sections.extend([code, related]);
    } else if report.outcome != Outcome::Deadlock {
        sections.push(listing(report, &report.code, report.frames.first().map(|frame| frame.pc), style));
    }
    if report.outcome == Outcome::Stopped {
        sections.push(registers(report));
    }
    // Nobody can run a core file again to ask for the other stacks.
    let is_core = report.from_core;
    if (is_core || matches!(report.outcome, Outcome::Deadlock | Outcome::Interrupted)) && !report.threads.is_empty() {
        sections.extend(threads(&report.threads, is_core, style));
    } else {
        sections.push(stack_lines(&report.frames, report.unwind_end.as_deref(), style));
    }
    sections.extend([output("stdout", &report.stdout), output("stderr", &report.stderr)]);
    for section in sections.into_iter().filter(|section| !section.is_empty()) {
        writeln!(out)?;
        section.iter().try_for_each(|line| writeln!(out, "  {}", line.trim_end()))?;
    }
    let notes = report.notes.iter().map(|note| ("note:", note.as_str()));
    let closing: Vec<_> = notes.chain(hint(report).map(|hint| ("help:", hint))).collect();
    if !closing.is_empty() {
        writeln!(out)?;
    }
    closing.iter().try_for_each(|(tag, text)| writeln!(out, "{} {}", style.paint(Style::HELP, tag), printable(text)))
}

/// A stack by itself, as the text report shows it.
pub(crate) fn stack_text(frames: &[Frame], end: Option<&str>) -> String {
    stack_lines(frames, end, Style::Plain).iter().map(|line| format!("  {}\n", line.trim_end())).collect()
}

fn write_lines(out: &mut Formatter<'_>, lines: Vec<String>) -> fmt::Result {
    lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))
}

/// With whether it tells of a failure.
fn headline(report: &Report) -> (bool, String) {
    let after = format!("after {} instruction{}", report.instructions, if report.instructions == 1 { "" } else { "s" });
    let summary = report.fault.as_ref().map(|fault| (fault.cause, &fault.summary));
    let text = match (&report.outcome, summary) {
        (Outcome::Exit { code }, _) => return (false, format!("exited with status {code} {after}")),
        (Outcome::Return { value: Some(value) }, _) => return (false, format!("returned {value} {after}")),
        (Outcome::Return { value: None }, _) => return (false, format!("returned {after}")),
        (Outcome::Stopped, _) if report.from_core => return (false, "stopped, with no signal".to_owned()),
        (Outcome::Stopped, _) => return (false, format!("stopped {after}")),
        (Outcome::Signal { signal, .. }, Some((_, summary))) => format!("{signal}: {summary}"),
        (Outcome::Signal { signal, si_code, .. }, None) => format!("{signal}: ended by a signal ({si_code})"),
        (Outcome::Violation, Some((cause, summary))) => format!("check {cause}: {summary}"),
        (_, Some((_, summary))) => summary.clone(),
        (Outcome::Limit { limit, unit }, None) => format!("the guest reached the limit of {limit} {unit}"),
        (Outcome::Deadlock, None) => "deadlock: every thread waits for something that can't happen".to_owned(),
        (outcome, None) => format!("{outcome} {after}"),
    };
    (true, text)
}

fn hint(report: &Report) -> Option<&str> {
    Some(match (&report.fault, &report.outcome) {
        (Some(fault), _) => &fault.hint,
        (None, Outcome::Limit { unit, .. }) => LIMIT_HINTS.iter().find(|(word, _)| unit.contains(word))?.1,
        (None, Outcome::Deadlock) => "the same --seed gives the same schedule, so this deadlock can be run again",
        _ => return None,
    })
}

fn evidence(fault: &Fault) -> Vec<String> {
    let mut lines = fault.details.clone();
    let skipped = fault.history.len().saturating_sub(MOST_PAGE_EVENTS);
    for (index, event) in fault.history.iter().enumerate() {
        match index {
            0 => lines.extend(["history of the page:".to_owned(), format!("  {event}")]),
            1 if skipped > 0 => lines.push(format!("  ({skipped} more)")),
            _ if index > skipped => lines.push(format!("  {event}")),
            _ => {}
        }
    }
    // Where the code at pc is not what anyone meant to run, the way there is what matters.
    if matches!(fault.cause, Cause::BadJump | Cause::Undefined) && fault.branches.len() > 1 {
        lines.push("last branches:".to_owned());
        let last = &fault.branches[fault.branches.len().saturating_sub(MOST_BRANCHES)..];
        lines.extend(last.iter().map(|jump| format!("  {} from {} to {}", jump.kind, jump.from, jump.to.name())));
    }
    lines
}

fn listing(report: &Report, code: &[Instruction], current: Option<Address>, style: Style) -> Vec<String> {
    let rows: Vec<_> = code.iter().map(|line| (line, line.comment.clone().unwrap_or_default())).collect();
    let lines = code.iter().zip(columns(report, &rows));
    lines
        .map(|(line, text)| match Some(line.pc) == current {
            true => style.paint(Style::STRONG, &format!("> {}", text.trim_end())),
            false => format!("  {text}"),
        })
        .collect()
}

fn steps(report: &Report) -> Vec<String> {
    let remark = |step: &super::Step| {
        let changes = step.changes.iter().map(|change| format!("{} = {}", change.place, change.value));
        changes.chain(step.code.comment.clone()).collect::<Vec<_>>().join(", ")
    };
    let rows: Vec<_> = report.steps.iter().map(|step| (&step.code, remark(step))).collect();
    let mut lines: Vec<_> = columns(report, &rows).into_iter().map(|line| format!("  {line}")).collect();
    if lines.len() > MOST_STEPS {
        let left_out = MOST_STEPS / 2..lines.len() - MOST_STEPS / 2;
        lines.splice(left_out.clone(), [format!("    ({} more steps are in the JSON report)", left_out.len())]);
    }
    lines
}

/// Address, bytes, instruction and a remark, lined up.
fn columns(report: &Report, rows: &[(&Instruction, String)]) -> Vec<String> {
    let flags =
        report.registers.get("cpsr").and_then(|text| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok());
    let thumb = flags.is_some_and(|flags| flags & 0x20 != 0)
        || report.arch.machine() == Arch::Arm && rows.iter().any(|(line, _)| line.bytes.len() == 4);
    let unit = report.arch.machine().listing_unit(if thumb { Mode::Thumb } else { Mode::Standard });
    let bytes: Vec<_> = rows.iter().map(|(line, _)| listed_bytes(&line.bytes, unit)).collect();
    let bytes_width = bytes.iter().map(String::len).max().unwrap_or(0);
    let text_width = rows.iter().map(|(line, _)| line.instruction.len()).max().unwrap_or(0);
    let lines = rows.iter().zip(bytes).map(|((line, remark), bytes)| {
        let separator = if remark.is_empty() { "" } else { "; " };
        let text = format!("{}  {bytes:bytes_width$}  {:text_width$}  {separator}{remark}", line.pc, line.instruction);
        printable(&text).into_owned()
    });
    lines.collect()
}

fn call_results(report: &Report) -> Vec<String> {
    let calls = report.calls.iter().map(|call| format!("called {}({})", printable(&call.stub), call.args.join(", ")));
    let buffers = report.buffers.iter().map(|buffer| {
        let bytes = listed_bytes(&buffer.bytes, 1);
        let as_text = |byte| u8::from_str_radix(byte, 16).ok().filter(|byte| (b' '..=b'~').contains(byte));
        let text: String = bytes.split_whitespace().map(|byte| as_text(byte).map_or('.', char::from)).collect();
        format!("argument {} at {}: {bytes}  |{text}|", buffer.argument, buffer.address)
    });
    calls.chain(buffers).collect()
}

fn registers(report: &Report) -> Vec<String> {
    use trapbox_machine::Slot;
    let integer = report
        .arch
        .machine()
        .registers()
        .iter()
        .filter(|row| matches!(row.slot, Slot::Gpr(_) | Slot::Pc | Slot::Flags));
    let cells: Vec<_> =
        integer.filter_map(|row| Some(format!("{:>6} {:18}", row.name, report.registers.get(row.name)?))).collect();
    cells.chunks(4).map(|row| row.concat()).collect()
}

fn output(name: &str, text: &str) -> Vec<String> {
    text.lines().map(|line| format!("{name} | {}", printable(line))).collect()
}

/// Threads with the same stack are shown once.
fn threads(threads: &[Thread], is_core: bool, style: Style) -> Vec<Vec<String>> {
    let mut groups: Vec<(&Thread, Vec<u32>)> = Vec::new();
    let mut left_out = 0;
    for thread in threads {
        let is_full = groups.len() == MOST_THREAD_GROUPS;
        match groups
            .iter_mut()
            .find(|(first, _)| (&first.waiting_for, &first.frames) == (&thread.waiting_for, &thread.frames))
        {
            Some((_, ids)) => ids.push(thread.id),
            None if is_full => left_out += 1,
            None => groups.push((thread, vec![thread.id])),
        }
    }
    let sections = groups.into_iter().map(|(thread, ids)| {
        let who = match ids.as_slice() {
            [id] => format!("thread {id}"),
            few if few.len() <= 8 => {
                format!("threads {}", few.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
            }
            many => format!("thread {} and {} more", thread.id, many.len() - 1),
        };
        let state = match &thread.waiting_for {
            Some(what) => format!(", waiting for {what}"),
            None if is_core => String::new(),
            None => ", running".to_owned(),
        };
        let title = format!("{who} of {} (pid {}){state}", thread.name, thread.pid);
        let mut lines = vec![style.paint(Style::STRONG, &printable(&title))];
        lines.extend(stack_lines(&thread.frames, thread.unwind_end.as_deref(), style));
        lines
    });
    sections
        .chain((left_out > 0).then(|| vec![format!("({left_out} more threads; --format json has them all)")]))
        .collect()
}

fn stack_lines(frames: &[Frame], end: Option<&str>, style: Style) -> Vec<String> {
    let to_main = up_to_main(frames);
    let frames = to_main.unwrap_or(frames);
    let keys: Vec<_> = frames.iter().map(|frame| (frame.pc, &frame.function)).collect();
    let runs = fold(&keys);
    let shown = || runs.iter().flat_map(|run| run.first.clone()).take(MOST_STACK_LINES);
    let name_width = shown().map(|index| frames[index].name().chars().count()).filter(|width| *width <= 40).max();
    let number_width = frames.len().saturating_sub(1).to_string().len();
    let mut lines = Vec::new();
    for run in &runs {
        for index in run.first.clone() {
            let line = format!("#{index:<number_width$} {}", frame_line(&frames[index], name_width.unwrap_or(0)));
            lines.push(if frames[index].system { style.paint(Style::FAINT, line.trim_end()) } else { line });
        }
        match (run.first.len(), run.turns - 1) {
            (_, 0) => {}
            (1, more) => lines.push(format!("   ({more} more of the same frame)")),
            (length, more) => lines.push(format!("   (these {length} frames {more} more times)")),
        }
    }
    if lines.len() > MOST_STACK_LINES {
        let outermost = lines.len() - MOST_STACK_LINES / 4;
        lines.splice(MOST_STACK_LINES * 3 / 4..outermost, ["   (--format json has the frames between)".to_owned()]);
    }
    if let Some(end) = end.filter(|end| *end != super::OUTERMOST && to_main.is_none() && !frames.is_empty()) {
        lines.push(format!("   (the stack ends here: {})", printable(end)));
    }
    lines
}

fn frame_line(frame: &Frame, name_width: usize) -> String {
    let module = frame.module.as_deref().filter(|_| frame.function.is_some()).map(printable);
    let place = frame.source().or(module.map(String::from)).unwrap_or_default();
    let remark = match frame.method {
        _ if frame.inlined => " (inlined)",
        Method::FramePointer => " (by frame pointer)",
        Method::Code => " (from its callee's code)",
        Method::Recorded => " (recorded)",
        _ => "",
    };
    format!("{:name_width$}  {}", frame.name(), format!("{place}{remark}").trim_start())
}
