//! One silent run of a call that has returned, with some of its unspecified bits scrambled.

use std::{collections::BTreeSet, ops::Range};

use trapbox_linux::ThreadId;
use trapbox_machine::{Access, Branch, BranchKind, DataAccess, Flow, Prot, Slot, Watch, memory::PAGE_SIZE};

use super::{
    scramble::{Pattern, Place, Spot, scratch_registers, words_below},
    script::{Event, Script, Served},
};
use crate::{
    Error, Outcome,
    investigation::checks,
    runner::{End, Guest, Halt, Instrument, Moment, Needs, Now, Runner, Verdict},
    tools::call::{Calls, Returns, invoke::Active, stubs::return_address},
};

/// Correct code may take a somewhat longer way with other garbage. It gets twice its instructions, and these.
const SPARE_INSTRUCTIONS: u64 = 100_000;

/// The call as it really went.
#[derive(Clone, Copy)]
pub(super) struct Original<'a> {
    pub script: &'a Script,
    pub call: &'a Active,
    pub calls: &'a Calls,
    /// At its return.
    pub guest: &'a Guest,
}

/// A number of spots. They count in the order in which a run meets them, but those below sp after all others.
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub values: u64,
    pub below_sp: u64,
}

/// Why a spot is unspecified.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// It lies above the argument at this position.
    Argument(usize),
    /// It lies above the result of a stub.
    Result(StubCall),
    /// A stub may overwrite it.
    Scratch(StubCall),
}

#[derive(Clone, Copy)]
pub(super) struct StubCall {
    pub stub: u64,
    pub return_address: u64,
    /// Before the call instruction.
    pub sp: u64,
}

pub(super) enum Ending {
    Same,
    /// Completes "the function ...".
    Differs(String),
    /// The host cut it short.
    Unknown,
}

pub(super) struct Tried {
    pub ending: Ending,
    pub met: Count,
    /// The scrambled spot that counts last.
    pub last: Option<(Spot, Source)>,
    /// Whether that is a word below sp that went into a later function's frame, which read it without setting it.
    pub is_uninitialised_local: bool,
}

pub(super) struct Trial<'a> {
    runner: &'a mut Runner,
    original: Original<'a>,
    guest: Guest,
    pattern: Pattern,
    /// How many spots are scrambled.
    wanted: Count,
    met: Count,
    last: Option<(Spot, Source)>,
    stops: Stops<'a>,
    /// The scratch registers of the last stub's caller, with its address.
    scratch: Option<(u64, Vec<Spot>)>,
    /// What the result register holds, where the host has left some of it unspecified.
    open_result: Option<u64>,
    /// The start of each mapping that a stub had for its stack.
    stacks: BTreeSet<u64>,
}

impl<'a> Trial<'a> {
    pub fn run(
        runner: &'a mut Runner,
        original: Original<'a>,
        pattern: Pattern,
        wanted: Count,
    ) -> Result<Tried, Error> {
        let mut guest = Guest::clone(&original.script.start);
        guest.kernel.seal();
        let mut trial = Self {
            runner,
            original,
            guest,
            pattern,
            wanted,
            met: Count::default(),
            last: None,
            stops: Stops { calls: original.calls, thread: original.call.thread, word: None },
            scratch: None,
            open_result: None,
            stacks: BTreeSet::new(),
        };
        let ending = trial.follow_script()?;
        let is_uninitialised_local = trial.stops.word.is_some_and(|word| word.is_anothers == Some(true));
        Ok(Tried { ending, met: trial.met, last: trial.last, is_uninitialised_local })
    }

    fn follow_script(&mut self) -> Result<Ending, Error> {
        let script = self.original.script;
        let result = Slot::Gpr(self.runner.cpu.arch().convention().results[0]);
        for &(position, spot) in &script.arguments {
            self.meet(spot, Source::Argument(position));
            if matches!(spot.place, Place::Register(register) if register.slot == result) {
                self.open_result = self.result_register();
            }
        }
        let end = self.original.guest.moment().instructions;
        let length = end.saturating_sub(script.start.moment().instructions);
        let limit = Moment::after(end.saturating_add(length).saturating_add(SPARE_INSTRUCTIONS));
        for event in script.events.iter() {
            match event {
                Event::Edit(moment, edit) => {
                    match self.drive(*moment)? {
                        Halt::Ended => return Ok(self.stray_ending()),
                        // It is at the next stub already, and has to stop there again.
                        Halt::Paused => self.guest.rearm_breakpoint(),
                        Halt::Reached => {}
                    }
                    edit(&mut self.guest.kernel);
                }
                Event::Stub(served, edits) => {
                    let halt = self.drive(limit)?;
                    let Some(call) = self.stub_call(served).filter(|_| halt == Halt::Paused) else {
                        return Ok(self.stray_ending());
                    };
                    if let Some(difference) = self.other_arguments(served) {
                        return Ok(Ending::Differs(difference));
                    }
                    // What a closure sets is specified, so its edits come after.
                    self.meet_scratch(served, call);
                    edits.iter().for_each(|edit| edit(&mut self.guest.kernel));
                    if let Some(spot) = served.above_result.filter(|_| served.is_opaque) {
                        self.meet(spot, Source::Result(call));
                    }
                    self.open_result = self.result_register().filter(|_| served.leaves_result_open);
                }
            }
        }
        if script.is_cut_short() {
            return Ok(Ending::Same);
        }
        self.drive(limit)?;
        Ok(match self.now().filter(|now| self.stops.is_return(now)) {
            Some(now) => self.difference_at_return(&now).map_or(Ending::Same, Ending::Differs),
            None => self.stray_ending(),
        })
    }

    fn drive(&mut self, until: Moment) -> Result<Halt, Error> {
        self.runner.drive(&mut self.guest, until, &mut [&mut self.stops])
    }

    fn now(&self) -> Option<Now<'_>> {
        self.runner.scene(&self.guest).thread(self.guest.current).filter(|_| self.guest.end.is_none())
    }

    fn result_register(&self) -> Option<u64> {
        self.now().map(|now| now.registers.gpr[usize::from(now.arch.convention().results[0])])
    }

    /// `None` where the guest is not where it was when the stub was served.
    fn stub_call(&self, served: &Served) -> Option<StubCall> {
        let now = self.now().filter(|now| (now.thread, now.registers.pc) == (served.thread, served.pc))?;
        let sp = now.registers.sp(now.arch).wrapping_add(now.arch.pushed_by_call());
        Some(StubCall { stub: served.pc, return_address: return_address(&now), sp })
    }

    fn meet_scratch(&mut self, served: &Served, call: StubCall) {
        let known = self.scratch.take().filter(|(caller, _)| *caller == call.return_address);
        let Some(now) = self.now().filter(|_| served.is_opaque) else { return };
        let target = now.target();
        let registers = known.map_or_else(|| scratch_registers(&target, call.return_address), |(_, spots)| spots);
        let words = words_below(&target, now.registers.sp(now.arch));
        let stack = now.memory.mapping(now.space, call.sp.wrapping_sub(1)).map(|stack| stack.start);
        self.stacks.extend(stack);
        registers.iter().chain(&words).for_each(|&spot| self.meet(spot, Source::Scratch(call)));
        self.scratch = Some((call.return_address, registers));
    }

    /// Counts a spot, and scrambles it if it is among the wanted.
    fn meet(&mut self, spot: Spot, source: Source) {
        let (arch, thread) = (self.runner.cpu.arch(), self.guest.current);
        let below_sp =
            if let (Place::Stack(address), Source::Scratch(_)) = (spot.place, source) { Some(address) } else { None };
        let (met, wanted) = match below_sp {
            Some(_) => (&mut self.met.below_sp, self.wanted.below_sp),
            None => (&mut self.met.values, self.wanted.values),
        };
        *met += 1;
        if *met <= wanted {
            spot.scramble(self.pattern, *met, arch, self.guest.kernel.context(thread));
        }
        if *met == wanted && below_sp.is_some() == (self.wanted.below_sp > 0) {
            self.last = Some((spot, source));
            self.stops.word =
                below_sp.map(|address| WatchedWord::new(thread, address..address + arch.word_size() as u64));
        }
    }

    /// The guest has come somewhere else than it did.
    fn stray_ending(&self) -> Ending {
        let stub = self.now().and_then(|now| self.original.calls.stubs.get(&now.registers.pc));
        Ending::Differs(match (&self.guest.end, stub) {
            (Some(End::Interrupted | End::Limit(_) | End::NotEmulated(..)), _) => return Ending::Unknown,
            (Some(End::Killed(_, info)), _) => format!("dies of {}", info.signal),
            (Some(End::Exited(code)), _) => format!("exits with {code}"),
            (Some(End::Violation(thread, violation)), _) => {
                let Some(now) = self.runner.scene(&self.guest).thread(*thread) else { return Ending::Unknown };
                format!("fails a check: {}", checks::describe(&now, violation).summary)
            }
            (Some(_), _) => "waits for ever".to_owned(),
            (None, Some(stub)) => format!("makes another call, of {}", stub.name),
            (None, None) if self.now().is_some_and(|now| self.stops.is_return(&now)) => "leaves out a call".to_owned(),
            (None, None) => "runs on and on".to_owned(),
        })
    }

    fn other_arguments(&self, served: &Served) -> Option<String> {
        let (now, expected) = (self.now()?, served.args.as_ref()?);
        let stub = self.original.calls.stubs.get(&served.pc)?;
        let (_, found) = stub.signature.read(&now, stub.signature.convention(self.original.calls.convention(now.arch)));
        let name = &stub.name;
        (found != *expected).then(|| format!("calls {name}({}), not {name}({})", found.join(", "), expected.join(", ")))
    }

    fn difference_at_return(&self, now: &Now<'_>) -> Option<String> {
        let Original { call, calls, guest, .. } = self.original;
        let broken = call.entry.as_ref().and_then(|entry| entry.broken_register(now));
        let written = |(descriptor, from)| {
            now.kernel.captured_since(descriptor, from) != guest.kernel.captured_since(descriptor, from)
        };
        (broken.map(|register| format!("fails to restore {register}")))
            .or_else(|| self.other_result(now))
            .or_else(|| (1..).zip(calls.output_from).any(written).then(|| "prints something else".to_owned()))
            .or_else(|| self.other_memory(now))
    }

    fn other_result(&self, now: &Now<'_>) -> Option<String> {
        let call = self.original.call;
        let Some(Outcome::Return { value: Some(expected) }) = &call.result else { return None };
        // A function whose type wasn't named may return nothing, or pass on an `int` that it never touched.
        let is_untouched = call.returns == Returns::Word && self.open_result == self.result_register();
        let found = call.convention.result(call.returns, now.registers)?;
        (found != *expected && !is_untouched).then(|| format!("gives {found}, not {expected}"))
    }

    /// Compiled code may copy undefined values about, such as a structure's padding, so only its buffers count.
    fn other_memory(&self, now: &Now<'_>) -> Option<String> {
        let Original { call, guest, script, .. } = self.original;
        let expected = guest.kernel.memory();
        let first_difference = |range: Range<u64>| {
            let [mut one, mut other] = [(); 2].map(|()| vec![0; (range.end - range.start) as usize]);
            expected.peek(now.space, range.start, &mut one);
            now.memory.peek(now.space, range.start, &mut other);
            range.zip(one.iter().zip(&other)).find(|(_, (one, other))| one != other).map(|(address, _)| address)
        };
        if let Some((position, _)) = call.buffers.iter().find(|(_, buffer)| first_difference(buffer.clone()).is_some())
        {
            return Some(format!("leaves other bytes in argument {position}"));
        }
        if !now.target().is_generated(script.function) {
            return None;
        }
        let top = now.registers.sp(now.arch).wrapping_sub(1);
        let data = now.memory.mappings(now.space).filter(|mapping| {
            mapping.prot.contains(Prot::WRITE)
                && !mapping.range().contains(&top)
                && !self.stacks.contains(&mapping.start)
        });
        let written =
            data.flat_map(|it| now.memory.written_pages(now.space, it).chain(expected.written_pages(now.space, it)));
        let pages: BTreeSet<u64> = written.collect();
        let address = pages.into_iter().find_map(|page| first_difference(page..page + PAGE_SIZE))?;
        Some(format!("leaves another value at {address:#x}"))
    }
}

/// Pauses at each stub and at the return.
struct Stops<'a> {
    calls: &'a Calls,
    thread: ThreadId,
    word: Option<WatchedWord>,
}

/// Finds out who first touches a word below sp after a stub.
struct WatchedWord {
    thread: ThreadId,
    addresses: Range<u64>,
    /// How many calls deep the thread is, from the stub's caller. `None` once that has returned.
    depth: Option<u64>,
    /// Whether it is another function than the stub's caller.
    is_anothers: Option<bool>,
}

impl WatchedWord {
    fn new(thread: ThreadId, addresses: Range<u64>) -> Self {
        Self { thread, addresses, depth: Some(1), is_anothers: None }
    }
}

impl Stops<'_> {
    fn is_return(&self, now: &Now<'_>) -> bool {
        now.thread == self.thread && self.calls.host.is_some_and(|host| host.return_address() == now.registers.pc)
    }

    fn watched_word(&mut self, thread: ThreadId) -> Option<&mut WatchedWord> {
        self.word.as_mut().filter(|word| word.thread == thread && word.is_anothers.is_none())
    }
}

impl Instrument for Stops<'_> {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        if let Some(host) = self.calls.host.filter(|host| host.is_mapped(now)) {
            let back = (now.thread == self.thread).then(|| host.return_address());
            needs.breakpoints.extend(self.calls.stubs.keys().copied().chain(back));
        }
        if let Some(word) = self.watched_word(now.thread) {
            needs.branches = true;
            needs.watches.push(Watch { addresses: word.addresses.clone(), reads: true, writes: true });
        }
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        if let Some(word) = self.watched_word(thread) {
            word.depth = match branch.kind {
                BranchKind::Call | BranchKind::IndirectCall => word.depth.map(|depth| depth + 1),
                BranchKind::Return => word.depth.and_then(|depth| depth.checked_sub(1)),
                BranchKind::Jump | BranchKind::IndirectJump => word.depth,
            };
        }
        Flow::Continue
    }

    fn accessed(&mut self, now: &Now<'_>, _: u64, accesses: &[DataAccess]) -> Verdict {
        let sp = now.registers.sp(now.arch);
        if let Some(word) = self.watched_word(now.thread) {
            // No function has locals below its stack pointer and red zone.
            let is_read = accesses.iter().all(|access| access.access == Access::Read);
            let is_left_behind = is_read && word.addresses.start < sp.wrapping_sub(now.arch.convention().red_zone);
            word.is_anothers = Some(word.depth != Some(0) && !is_left_behind);
        }
        Verdict::Continue
    }

    fn breakpoint(&mut self, _: &Now<'_>) -> Verdict {
        Verdict::Pause
    }
}
