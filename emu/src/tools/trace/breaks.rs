//! The instrument behind `--break`: it prints a thread's state at each hit, and lets it go on.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    rc::Rc,
    str::FromStr,
};

use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Arch, Branch, BranchKind, Flow};

use super::{Sink, places::Functions, record::Record};
use crate::{
    Error, Outcome, Report,
    ground::names,
    investigation::stack::{Backtrace, CallRecorder},
    runner::{
        Instrument, Needs, Now, Scene, Verdict,
        code_map::{CodeMap, Freshness, range_of},
    },
};

const MOST_FRAMES: usize = 1000;
const JIT: &str = "jit";

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Symbol(String),
    Address(u64),
    /// The entry to any generated code, other than by a return.
    Jit,
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().trim_start_matches('*') {
            "" => Err(Error::invalid("give a symbol, an address or `jit`")),
            JIT => Ok(Self::Jit),
            number if number.starts_with(|first: char| first.is_ascii_digit()) => {
                names::count(number).map(Self::Address)
            }
            name => Ok(Self::Symbol(name.to_owned())),
        }
    }
}

pub(super) struct Breaks {
    sink: Sink,
    calls: Rc<RefCell<CallRecorder>>,
    functions: Functions,
    addresses: BTreeSet<u64>,
    /// The generated code that is mapped, where entries to it are wanted.
    generated: Option<Vec<Range<u64>>>,
    freshness: Freshness,
    /// By place.
    hits: BTreeMap<String, u64>,
    has_started: bool,
}

impl Breaks {
    pub fn new(sink: Sink, arch: Arch, places: Vec<Place>, calls: Rc<RefCell<CallRecorder>>) -> Self {
        let (mut symbols, mut addresses, mut generated, mut hits) =
            (Vec::new(), BTreeSet::new(), None, BTreeMap::new());
        for place in places {
            let name = match place {
                Place::Symbol(name) => symbols.push_mut(name).clone(),
                Place::Address(pointer) => {
                    let address = arch.code_address(pointer);
                    addresses.insert(address);
                    format!("{address:#x}")
                }
                Place::Jit => {
                    generated = Some(Vec::new());
                    JIT.to_owned()
                }
            };
            hits.insert(name, 0);
        }
        let (functions, freshness) = (Functions::new(symbols), Freshness::default());
        Self { sink, calls, functions, addresses, generated, freshness, hits, has_started: false }
    }

    pub fn remarks(&self) -> Vec<String> {
        let unknown: Vec<_> = self.functions.unknown().collect();
        let missed = self.hits.iter().filter(|(_, hits)| **hits == 0).map(|(place, _)| place);
        let why = |place| {
            if unknown.contains(&place) { "no module had a function of that name" } else { "it was never reached" }
        };
        missed.map(|place| format!("--break {place}: {}", why(place))).collect()
    }

    fn generated_range(&self, address: u64) -> Option<usize> {
        range_of(self.generated.as_ref()?, address)
    }

    fn enters_generated(&self, branch: &Branch) -> bool {
        let target = self.generated_range(branch.to);
        branch.kind != BranchKind::Return && target.is_some() && target != self.generated_range(branch.from)
    }

    fn hit(&mut self, now: &Now<'_>, place: &str) {
        let hits = self.hits.entry(place.to_owned()).or_default();
        *hits += 1;
        let stack = Backtrace::of(&now.target(), now.registers, Some((&self.calls.borrow(), now.thread)), MOST_FRAMES);
        let mut report = Report::new(now.cpu, 0, self.sink.count(now.moment.instructions), Outcome::Stopped);
        report.set_registers(now.registers);
        (report.frames, report.unwind_end) = (stack.frames, Some(stack.end.name()));
        let Report { registers, frames, unwind_end, .. } = &report;
        let (unwind_end, state) = (unwind_end.as_deref(), report.text());
        let record = Record::Break { place, hit: *hits, registers, frames, unwind_end, state };
        self.sink.write(now.moment.instructions, now.thread, record);
    }
}

impl Instrument for Breaks {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        if self.freshness.renew(now) {
            self.functions.refresh(now);
            self.generated.iter_mut().for_each(|ranges| *ranges = CodeMap::of(now).generated);
        }
        // A call of raw code starts inside it.
        if !std::mem::replace(&mut self.has_started, true) && self.generated_range(now.registers.pc).is_some() {
            self.hit(now, JIT);
        }
        self.functions.prepare(now, needs);
        needs.breakpoints.extend(&self.addresses);
        needs.branches |= self.generated.as_ref().is_some_and(|ranges| !ranges.is_empty());
        needs.events = true;
    }

    fn branch(&mut self, _: ThreadId, branch: &Branch) -> Flow {
        if self.enters_generated(branch) { Flow::Stop } else { Flow::Continue }
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        if self.enters_generated(branch) {
            self.hit(now, JIT);
        }
        self.sink.verdict()
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        let function = self.functions.entered(now).map(str::to_owned);
        let address = self.addresses.get(&now.registers.pc).map(|address| format!("{address:#x}"));
        function.into_iter().chain(address).for_each(|place| self.hit(now, &place));
        self.sink.verdict()
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        self.freshness.event(event);
        if let Event::HandlerEntered { thread, .. } = *event
            && let Some(now) = scene.thread(thread).filter(|now| self.generated_range(now.registers.pc).is_some())
        {
            self.hit(&now, JIT);
        }
        Verdict::Continue
    }

    fn edited(&mut self, _: &Scene<'_>) {
        self.freshness.forget();
    }

    fn restored(&mut self) {
        self.freshness.forget();
    }
}
