//! A walked stack with its names, as a report has it.

use std::collections::HashMap;

use trapbox_linux::ThreadId;
use trapbox_machine::Registers;
use trapbox_unwind::End;

use super::{
    CallRecorder, MOST_THREAD_FRAMES,
    walk::{Lie, Step, walk},
};
use crate::{
    Frame,
    ground::symbols::{Target, reported_method},
    report::{Method, OUTERMOST},
};

const MOST_LIES: usize = 3;
/// Bytes that the frames of one stack may take with their names, and those of all other threads together.
const STACK_ROOM: usize = 128 << 20;
/// An instruction that is read for want of a table takes no room, but as much time as this many bytes.
const INSTRUCTION_COST: usize = 2;

pub(crate) struct Backtrace {
    pub frames: Vec<Frame>,
    pub end: StackEnd,
    pub notes: Vec<String>,
}

/// Why a stack ends where it does.
pub(crate) struct StackEnd(End);

impl StackEnd {
    pub fn is_whole(&self) -> bool {
        matches!(self.0, End::Outermost)
    }

    /// As reports have it.
    pub fn name(&self) -> String {
        let name = match self.0 {
            End::Outermost => OUTERMOST,
            End::BadTable(_) => "bad-table",
            End::UnknownRegister(_) => "unknown-register",
            End::UnreadableMemory(_) => "unreadable-memory",
            End::BadReturnAddress(_) => "bad-return-address",
            End::Cycle => "cycle",
            End::TooDeep => "too-deep",
            _ => "no-unwind-info",
        };
        name.to_owned()
    }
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
            return Backtrace { frames: Vec::new(), end: StackEnd(End::TooDeep), notes: Vec::new() };
        }
        Backtrace::within(target, registers, recorded, MOST_THREAD_FRAMES, &mut self.room)
    }
}

impl Backtrace {
    /// At most `most_frames` frames, and those that are inlined into them.
    pub fn of(
        target: &Target<'_>,
        registers: &Registers,
        recorded: Option<(&CallRecorder, ThreadId)>,
        most_frames: usize,
    ) -> Self {
        Self::within(target, registers, recorded, most_frames, &mut { STACK_ROOM })
    }

    fn within(
        target: &Target<'_>,
        registers: &Registers,
        recorded: Option<(&CallRecorder, ThreadId)>,
        most_frames: usize,
        room: &mut usize,
    ) -> Self {
        let recorded = recorded.filter(|_| target.modules.permits(Method::Recorded));
        let calls = recorded.and_then(|(recorder, thread)| recorder.calls(target, thread, registers, most_frames));
        let mut walked = walk(target, registers, calls.as_ref(), most_frames);

        let (mut frames, mut notes, mut named) = (Vec::new(), Vec::new(), HashMap::new());
        for step in &walked.steps {
            if *room == 0 {
                walked.end = End::TooDeep;
                break;
            }
            let names = named.entry((step.address, step.is_signal)).or_insert_with(|| {
                let names = frames_of(target, step);
                notes.extend(target.notes_on(step.address.for_lookup(), &names[0]));
                names
            });
            frames.extend(names.iter().map(|frame| Frame { method: reported_method(step.method), ..frame.clone() }));
            *room = room.saturating_sub(names.iter().map(size_of_frame).sum());
        }
        *room = room.saturating_sub(walked.instructions_read * INSTRUCTION_COST);
        // A smashed stack makes a liar of each table in a row, of which the first says it all.
        let lies = walked.lies.chunk_by(|lie, next| lie.index + 1 == next.index).map(|row| &row[0]);
        notes.extend(lies.take(MOST_LIES).map(|lie| describe_lie(target, lie, &walked.steps)));
        if let (End::BadTable(why), Some(last)) = (&walked.end, frames.last()) {
            notes.push(format!("the unwind table for {} is damaged: {why}", last.name()));
        }
        let mut seen = std::collections::HashSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        Self { frames, end: StackEnd(walked.end), notes }
    }
}

fn frames_of(target: &Target<'_>, step: &Step) -> Vec<Frame> {
    let mut frames = target.frames_at(step.address);
    if step.is_signal {
        let Frame { pc, module, offset, .. } = frames.swap_remove(0);
        let function = Some(Frame::SIGNAL.to_owned());
        return vec![Frame { pc, function, module, offset, system: true, ..Frame::default() }];
    }
    frames
}

fn describe_lie(target: &Target<'_>, lie: &Lie, steps: &[Step]) -> String {
    let name = |index: usize| {
        let frame = target.frames_at(steps[index].address).pop().unwrap_or_default();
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

fn size_of_frame(frame: &Frame) -> usize {
    let texts = [&frame.function, &frame.module, &frame.file, &frame.path];
    size_of::<Frame>() + texts.into_iter().flatten().map(String::len).sum::<usize>()
}
