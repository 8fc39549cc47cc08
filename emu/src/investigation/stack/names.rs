//! Turns addresses into the frames of a report.

use std::collections::HashMap;

use trapbox_linux::ThreadId;
use trapbox_loader::Location;
use trapbox_machine::{Registers, memory::Label};
use trapbox_unwind::{CodeAddress, End};

use super::{
    CallRecorder, MOST_THREAD_FRAMES, Target,
    modules::reported_method,
    system::{is_system_code, is_system_file},
    walk::{Lie, Step, walk},
};
use crate::{
    Frame,
    report::{Address, Method, base_name},
};

const MOST_LIES: usize = 3;
/// Bytes that the frames of one stack may take with their names, and those of all other threads together.
const STACK_ROOM: usize = 128 << 20;
/// An instruction that is read for want of a table takes no room, but as much time as this many bytes.
const INSTRUCTION_COST: usize = 2;

pub(crate) struct Backtrace {
    pub frames: Vec<Frame>,
    /// `outermost` where the stack is whole.
    pub end: String,
    pub notes: Vec<String>,
}

/// The stacks of any number of threads, at a bounded cost.
pub(crate) struct ThreadStacks {
    room: usize,
}

impl ThreadStacks {
    pub fn new() -> Self {
        Self { room: STACK_ROOM }
    }

    pub fn next(
        &mut self,
        target: &Target<'_>,
        registers: &Registers,
        recorded: Option<(&CallRecorder, ThreadId)>,
    ) -> Backtrace {
        if self.room == 0 {
            return Backtrace { frames: Vec::new(), end: end_name(&End::TooDeep).to_owned(), notes: Vec::new() };
        }
        target.backtrace_within(registers, recorded, MOST_THREAD_FRAMES, &mut self.room)
    }
}

impl Target<'_> {
    /// The innermost function at the instruction at `pc`.
    pub fn frame_at(&self, pc: u64) -> Frame {
        self.frames_at(CodeAddress::Instruction(pc)).swap_remove(0)
    }

    /// At most `most_frames` frames, and those that are inlined into them.
    pub fn backtrace(
        &self,
        registers: &Registers,
        recorded: Option<(&CallRecorder, ThreadId)>,
        most_frames: usize,
    ) -> Backtrace {
        self.backtrace_within(registers, recorded, most_frames, &mut { STACK_ROOM })
    }

    fn backtrace_within(
        &self,
        registers: &Registers,
        recorded: Option<(&CallRecorder, ThreadId)>,
        most_frames: usize,
        room: &mut usize,
    ) -> Backtrace {
        let recorded = recorded.filter(|_| self.modules.permits(Method::Recorded));
        let calls = recorded.and_then(|(recorder, thread)| recorder.calls(self, thread, registers, most_frames));
        let mut walked = walk(self, registers, calls.as_ref(), most_frames);

        let (mut frames, mut notes, mut named) = (Vec::new(), Vec::new(), HashMap::new());
        for step in &walked.steps {
            if *room == 0 {
                walked.end = End::TooDeep;
                break;
            }
            let names = named.entry((step.address, step.is_signal)).or_insert_with(|| {
                let names = self.frames_of(step);
                notes.extend(self.notes_on(step.address.for_lookup(), &names[0]));
                names
            });
            frames.extend(names.iter().map(|frame| Frame { method: reported_method(step.method), ..frame.clone() }));
            *room = room.saturating_sub(names.iter().map(size_of_frame).sum());
        }
        *room = room.saturating_sub(walked.instructions_read * INSTRUCTION_COST);
        // A smashed stack makes a liar of each table in a row, of which the first says it all.
        let lies = walked.lies.chunk_by(|lie, next| lie.index + 1 == next.index).map(|row| &row[0]);
        notes.extend(lies.take(MOST_LIES).map(|lie| self.describe_lie(lie, &walked.steps)));
        if let (End::BadTable(why), Some(last)) = (&walked.end, frames.last()) {
            notes.push(format!("the unwind table for {} is damaged: {why}", last.name()));
        }
        let mut seen = std::collections::HashSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        Backtrace { frames, end: end_name(&walked.end).to_owned(), notes }
    }

    fn frames_of(&self, step: &Step) -> Vec<Frame> {
        let mut frames = self.frames_at(step.address);
        if step.is_signal {
            let Frame { pc, module, offset, .. } = frames.swap_remove(0);
            let function = Some(Frame::SIGNAL.to_owned());
            return vec![Frame { pc, function, module, offset, system: true, ..Frame::default() }];
        }
        frames
    }

    /// Innermost first, and never none.
    pub(crate) fn frames_at(&self, address: CodeAddress) -> Vec<Frame> {
        let (pc, inside) = (address.value(), address.for_lookup());
        let mut base = Frame { pc: Address(pc), ..Frame::default() };
        let Some(mapping) = self.memory.mapping(self.space, inside) else { return vec![base] };
        if self.is_generated(inside) {
            (base.module, base.offset) = (Some(Frame::JIT.to_owned()), Some(Address(pc - mapping.start)));
            return self.locate_generated(inside).into_iter().map(|location| located(&base, location)).collect();
        }
        (base.module, base.system) = match &mapping.label {
            Label::File(file) => (Some(base_name(&file.path)), is_system_file(&file.path)),
            Label::Special(name) => (Some((*name).to_owned()), true),
            Label::Anonymous => (None, false),
        };
        let Some((binary, bias)) = self.binary_at(inside) else { return vec![base] };
        base.offset = Some(Address(pc.wrapping_sub(bias)));
        let inside = inside.wrapping_sub(bias);
        let frame = |location| {
            let system = base.system || is_system_code(&binary, inside, &location);
            Frame { system, ..located(&base, location) }
        };
        binary.locate(inside).into_iter().map(frame).collect()
    }

    fn locate_generated(&self, address: u64) -> Vec<Location> {
        self.modules.generated(self, address).map_or_else(|| vec![Location::default()], |it| it.locate(address))
    }

    /// What is wrong with the files that describe an address.
    fn notes_on(&self, address: u64, frame: &Frame) -> Vec<String> {
        match self.modules.generated(self, address) {
            Some(generated) => generated.notes.clone(),
            None => {
                let name = frame.module.as_deref().unwrap_or_default();
                let mut notes = self.binary_at(address).map(|(binary, _)| binary.notes(name)).unwrap_or_default();
                notes.extend(self.unread_file(address).map(|why| format!("{name} has no symbols or tables: {why}")));
                notes
            }
        }
    }

    fn describe_lie(&self, lie: &Lie, steps: &[Step]) -> String {
        let name = |index: usize| {
            let frame = self.frames_at(steps[index].address).pop().unwrap_or_default();
            frame.function.or(frame.module).unwrap_or_else(|| "unknown code".to_owned())
        };
        let (callee, caller) = (name(lie.index), name(lie.index + 1));
        let why = if lie.has_right_cfa {
            "its return address was overwritten, or the table puts it in the wrong place"
        } else {
            "the table is wrong there, or a register that it relies on was overwritten"
        };
        format!("the unwind table for {callee} does not lead to its true caller, {caller}: {why}")
    }
}

fn size_of_frame(frame: &Frame) -> usize {
    let texts = [&frame.function, &frame.module, &frame.file, &frame.path];
    size_of::<Frame>() + texts.into_iter().flatten().map(String::len).sum::<usize>()
}

fn located(base: &Frame, location: Location) -> Frame {
    let Location { function, file: path, line, inlined, .. } = location;
    Frame { function, file: path.as_ref().map(|path| base_name(path.as_bytes())), path, line, inlined, ..base.clone() }
}

fn end_name(end: &End) -> &'static str {
    match end {
        End::Outermost => "outermost",
        End::BadTable(_) => "bad-table",
        End::UnknownRegister(_) => "unknown-register",
        End::UnreadableMemory(_) => "unreadable-memory",
        End::BadReturnAddress(_) => "bad-return-address",
        End::Cycle => "cycle",
        End::TooDeep => "too-deep",
        _ => "no-unwind-info",
    }
}
