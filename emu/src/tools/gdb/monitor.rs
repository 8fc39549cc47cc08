//! `monitor` commands: what trapbox knows and gdb doesn't.

use std::{collections::VecDeque, fmt::Write, ops::Range};

use trapbox_linux::{Errno, Event, Pid, ThreadId};
use trapbox_machine::memory::{Label, Mapping};

use crate::{
    Error, Frame, Sandbox,
    ground::names,
    investigation::{diagnosis::Suspect, stack::Backtrace},
    report::stack_text,
    runner::{End, Instrument, Needs, Now, Scene, Verdict},
};

const HELP: &str = "\
monitor explain            the report on the fault, or on the present state
monitor backtrace [all]    this thread's stack, or every thread's, also through generated code
monitor mappings           all mappings, each with the syscalls that made and changed it
monitor mappings ADDRESS   one page's history, with who wrote and flushed it
monitor when               how many instructions have run
";
const MOST_FRAMES: usize = 10_000;
const SEARCHED_FRAMES: usize = 16;
/// The latest changes that are kept of all mappings, and that are shown of one.
const MOST_CHANGES: usize = 4096;
const MOST_SHOWN_CHANGES: usize = 8;

pub(super) fn answer(sandbox: &mut Sandbox, thread: ThreadId, command: &str) -> String {
    let answer = match command.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["help"] => Ok(HELP.to_owned()),
        ["explain" | "fault"] => Ok(explain(sandbox)),
        ["backtrace" | "bt"] => Ok(backtraces(sandbox, thread, false)),
        ["backtrace" | "bt", "all"] => Ok(backtraces(sandbox, thread, true)),
        ["mappings" | "maps"] => mappings(sandbox, thread),
        ["mappings" | "maps", address] => names::count(address).and_then(|address| page(sandbox, thread, address)),
        ["when"] => Ok(format!("{} instructions", sandbox.instructions().saturating_sub(sandbox.counted_from()))),
        _ => Ok(format!("unknown command {command:?}; these are known:\n{HELP}")),
    };
    answer.unwrap_or_else(|error| error.to_string())
}

/// At a signal, the report that there would be if it ended the guest.
pub(super) fn explain(sandbox: &mut Sandbox) -> String {
    let guest = sandbox.guest_mut();
    let end = guest.end.clone();
    guest.end = end.clone().or(guest.pending_signal().map(|(info, _)| End::Killed(guest.current, info)));
    let report = sandbox.inspect();
    sandbox.guest_mut().end = end;
    report.text()
}

fn present(sandbox: &Sandbox, thread: ThreadId) -> Result<Now<'_>, Error> {
    sandbox.scene().thread(thread).ok_or_else(|| Error::invalid("the thread has exited"))
}

fn backtraces(sandbox: &mut Sandbox, thread: ThreadId, of_all: bool) -> String {
    let evidence = sandbox.replay(thread).evidence();
    let mut text = evidence.as_ref().err().map(|why| format!("no recorded frames: {why}\n")).unwrap_or_default();
    let threads = sandbox.guest().kernel.threads().filter(|view| of_all || view.id == thread);
    for now in threads.filter_map(|view| present(sandbox, view.id).ok()) {
        let recorded = evidence.as_ref().ok().map(|evidence| (&evidence.calls, now.thread));
        let stack = Backtrace::of(&now.target(), now.registers, recorded, MOST_FRAMES);
        let _ = write!(text, "thread {}:\n{}", now.thread, stack_text(&stack.frames, Some(&stack.end.name())));
    }
    text
}

fn describe(now: &Now<'_>, mapping: &Mapping) -> String {
    let name = match &mapping.label {
        Label::Special(name) => (*name).into(),
        Label::File(file) => String::from_utf8_lossy(&file.path),
        Label::Anonymous if mapping.prot.contains(trapbox_machine::Prot::EXEC) => Frame::JIT.into(),
        Label::Anonymous => "[anon]".into(),
    };
    let width = 2 + now.arch.word_size() * 3 / 2;
    format!("{:#0width$x}-{:#0width$x} {} {name}\n", mapping.start, mapping.end, mapping.prot)
}

fn page(sandbox: &mut Sandbox, thread: ThreadId, address: u64) -> Result<String, Error> {
    let now = present(sandbox, thread)?;
    let mapping = now.memory.mapping(now.space, address).map(|mapping| describe(&now, mapping));
    let text = mapping.unwrap_or_else(|| format!("nothing is mapped at {address:#x}\n"));
    let question = Suspect { bytes: address..address.saturating_add(1), is_code: true }.question(&now);
    let record =
        sandbox.replay(thread).page_record(question).map_err(|why| Error::host(format!("{text}no history: {why}")))?;
    Ok(record.events.iter().fold(text, |text, event| format!("{text}  {event}\n")))
}

fn mappings(sandbox: &mut Sandbox, thread: ThreadId) -> Result<String, Error> {
    let mut log = MappingLog { pid: present(sandbox, thread)?.pid, changes: VecDeque::new() };
    let failure = sandbox.replay(thread).run(&mut [&mut log], &mut []).err();
    let mut text = failure.as_ref().map(|why| format!("no history: {why}\n")).unwrap_or_default();
    let now = present(sandbox, thread)?;
    for mapping in now.memory.mappings(now.space) {
        text += &describe(&now, mapping);
        let history = log.history_of(&mapping.range());
        history.iter().filter(|_| failure.is_none()).for_each(|change| _ = writeln!(text, "  {change}"));
    }
    Ok(text)
}

struct Change {
    addresses: Range<u64>,
    /// Whether it put a new mapping in the place of whatever was there.
    is_new: bool,
    text: String,
}

/// The syscalls by which one process changed its mappings.
struct MappingLog {
    pid: Pid,
    changes: VecDeque<Change>,
}

impl MappingLog {
    /// Oldest first, without the changes to what a later call has replaced.
    fn history_of(&self, range: &Range<u64>) -> Vec<&str> {
        let (mut history, mut replaced) = (Vec::new(), Vec::<Range<u64>>::new());
        for Change { addresses, is_new, text } in self.changes.iter().rev() {
            let part = addresses.start.max(range.start)..addresses.end.min(range.end);
            let kept_from =
                replaced.iter().fold(part.start, |start, later| if later.contains(&start) { later.end } else { start });
            if kept_from < part.end && history.len() < MOST_SHOWN_CHANGES {
                history.insert(0, text.as_str());
                replaced.extend(is_new.then_some(part));
                replaced.sort_by_key(|later| later.start);
            }
        }
        history
    }
}

impl Instrument for MappingLog {
    fn prepare(&mut self, _: &Now<'_>, needs: &mut Needs) {
        needs.events = true;
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        if matches!(event, Event::Executed { thread } if thread.0 == self.pid.0) {
            self.changes.clear();
        }
        let Event::SyscallFinished { thread, call, result } = *event else { return Verdict::Continue };
        let Some(now) = scene.thread(thread).filter(|now| now.pid == self.pid) else { return Verdict::Continue };
        let (start, length, is_new) = match (call.name, Errno::from_result(result)) {
            (Some("mmap" | "mmap2"), None) => (result as u64, call.args[1], true),
            (Some("mremap"), None) => (result as u64, call.args[2], true),
            (Some("mprotect" | "pkey_mprotect"), _) => (call.args[0], call.args[1], false),
            _ => return Verdict::Continue,
        };
        let end = start.saturating_add(length.checked_next_multiple_of(now.kernel.page_size()).unwrap_or(length));
        let frames = Backtrace::of(&now.target(), now.registers, None, SEARCHED_FRAMES).frames;
        let by = frames.iter().find(|frame| !frame.system).or(frames.first()).map(|frame| format!(" by {frame}"));
        let text = now.kernel.describe_result(thread, now.kernel.describe_syscall(thread, call), result)
            + &by.unwrap_or_default();
        if self.changes.len() == MOST_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(Change { addresses: start..end, is_new, text });
        Verdict::Continue
    }
}
