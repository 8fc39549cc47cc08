//! The instrument behind `--trace`. It asks the engine only for what its filter can let through.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    rc::Rc,
};

use trapbox_linux::{Event, SignalInfo, ThreadId};
use trapbox_machine::{Branch, BranchKind, DataAccess, Flow, Registers};

use super::{
    Filter, Kind, Sink,
    calls::{Activation, CallStack},
    places::{Functions, Location, Locations, Role, result, return_site},
    record::Record,
    syscalls::Syscalls,
};
use crate::{
    investigation::{
        stack::Backtrace,
        step::{Disassembly, Executed, changes},
    },
    report::{Address, Change, Step},
    runner::{
        Instrument, Needs, Now, Scene, Verdict,
        code_map::{Freshness, code_mappings, range_of},
    },
};

/// A syscall belongs to the innermost frame of the user's among this many, and to the module of its instruction.
const SEARCHED_FRAMES: usize = 32;

pub(super) struct Tracer {
    sink: Sink,
    kinds: Vec<Kind>,
    range: Range<u64>,
    functions: Functions,
    modules: Vec<String>,
    seen_modules: BTreeSet<String>,
    module_code: Vec<Range<u64>>,

    freshness: Freshness,
    locations: Locations,
    disassembly: Disassembly,
    /// With a filter of functions, each starts at one of those.
    stacks: HashMap<ThreadId, CallStack>,
    syscalls: Syscalls,

    /// These hold for the stretch that is running.
    is_in_range: bool,
    follows_calls: bool,
    awaits_module: bool,
    coming: Option<(Executed, Rc<Location>)>,
}

impl Tracer {
    pub fn new(sink: Sink, kinds: &[Kind], filter: Filter) -> Self {
        Self {
            sink,
            kinds: kinds.to_vec(),
            range: filter.instructions,
            functions: Functions::new(filter.functions),
            modules: filter.modules,
            seen_modules: BTreeSet::new(),
            module_code: Vec::new(),
            freshness: Freshness::default(),
            locations: Locations::default(),
            disassembly: Disassembly::default(),
            stacks: HashMap::new(),
            syscalls: Syscalls::default(),
            is_in_range: false,
            follows_calls: false,
            awaits_module: false,
            coming: None,
        }
    }

    pub fn finish(&mut self, instructions: u64) -> Vec<String> {
        self.syscalls.finish(instructions, &self.sink);
        let functions =
            self.functions.unknown().map(|name| format!("--trace-function: no module had a function {name:?}"));
        let modules = self.modules.iter().filter(|name| !self.seen_modules.iter().any(|seen| is_module(seen, name)));
        functions.chain(modules.map(|name| format!("--trace-module: no module {name:?} was mapped"))).collect()
    }

    fn refresh(&mut self, now: &Now<'_>) {
        if !self.freshness.renew(now) {
            return;
        }
        self.functions.refresh(now);
        (self.locations, self.module_code) = Default::default();
        for mapping in code_mappings(now).filter(|_| !self.modules.is_empty()) {
            if let Some(module) = now.target().frame_at(mapping.start).module.filter(|it| self.is_wanted(it)) {
                self.seen_modules.insert(module);
                self.module_code.push(mapping.range());
            }
        }
    }

    fn is_wanted(&self, module: &str) -> bool {
        self.modules.iter().any(|wanted| is_module(module, wanted))
    }

    fn is_in_module(&self, address: u64) -> bool {
        self.modules.is_empty() || range_of(&self.module_code, address).is_some()
    }

    fn is_in_function(&self, thread: ThreadId) -> bool {
        self.functions.is_empty() || self.stacks.get(&thread).is_some_and(|stack| !stack.is_empty())
    }

    fn shows(&self, kind: Kind, thread: ThreadId) -> bool {
        self.is_in_range && self.kinds.contains(&kind) && self.is_in_function(thread)
    }

    fn write(&self, now: &Now<'_>, record: Record<'_>) {
        self.sink.write(now.moment.instructions, now.thread, record);
    }

    /// The thread is at the start of a function, or in the linkage table that leads there.
    fn enter(&mut self, now: &Now<'_>, return_address: u64, sp: u64) {
        let activation = Activation { callee: None, return_address, sp, is_shown: false };
        self.stacks.entry(now.thread).or_default().push(activation);
        self.name_innermost(now);
    }

    /// The function at pc is now the innermost one, in place of any that has jumped to it.
    fn name_innermost(&mut self, now: &Now<'_>) {
        let (callee, shows) = (self.locations.at(now, now.registers.pc), self.shows(Kind::Calls, now.thread));
        let Some(stack) = self.stacks.get_mut(&now.thread).filter(|_| callee.role != Role::Linkage) else { return };
        let Some(activation) = stack.innermost() else { return };
        let is_in_module = |address| self.modules.is_empty() || range_of(&self.module_code, address).is_some();
        let tail = activation.is_shown;
        activation.is_shown |= shows && (is_in_module(now.registers.pc) || is_in_module(activation.return_address));
        activation.callee = Some(Rc::clone(&callee));
        if activation.is_shown && shows {
            stack.shown += usize::from(!tail);
            let depth = stack.shown - 1;
            self.write(now, Record::Call { depth, callee: &callee, tail });
        }
    }

    /// Returns whether the branch has left any function.
    fn leave(&mut self, now: &Now<'_>, branch: &Branch) -> bool {
        let Some(stack) = self.stacks.get_mut(&now.thread) else { return false };
        let mut has_left = false;
        while let Some((Activation { callee, is_shown, .. }, returns)) = stack.leave(branch, has_left) {
            has_left = true;
            if let Some(callee) = callee.filter(|_| is_shown && self.is_in_range) {
                let (depth, value) = (stack.shown, returns.then(|| Address(result(now))));
                self.sink.write(now.moment.instructions, now.thread, Record::Return { depth, callee: &callee, value });
            }
            if returns {
                break;
            }
        }
        has_left
    }

    fn is_tail_call(&mut self, now: &Now<'_>, branch: &Branch) -> bool {
        let target = self.locations.at(now, branch.to);
        let Some(innermost) = self.stacks.get_mut(&now.thread).and_then(CallStack::innermost) else { return false };
        innermost.callee.as_ref().is_none_or(|current| match target.role {
            Role::Entry => current.to_string() != target.to_string(),
            _ => branch.kind == BranchKind::IndirectJump && current.module != target.module,
        })
    }

    fn write_step(&mut self, now: &Now<'_>, changes: impl FnOnce() -> Vec<Change>) {
        if let Some((instruction, location)) = self.coming.take() {
            let step = Step { code: instruction.listed(now.arch, &self.disassembly), changes: changes() };
            self.sink.write(now.moment.instructions - 1, now.thread, Record::Instruction { step, location: &location });
        }
    }

    fn is_modules_syscall(&self, now: &Now<'_>) -> bool {
        self.is_in_module(now.registers.pc.wrapping_sub(1)) || {
            let frames = Backtrace::of(&now.target(), now.registers, None, SEARCHED_FRAMES).frames;
            frames.into_iter().find(|frame| !frame.system).is_some_and(|frame| self.is_in_module(frame.pc.0))
        }
    }
}

/// `libc` stands for `libc.so.6`, and `jit` for `[jit]`.
fn is_module(module: &str, wanted: &str) -> bool {
    module.trim_matches(['[', ']']) == wanted
        || module.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Instrument for Tracer {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        let (count, pc) = (self.sink.count(now.moment.instructions), now.registers.pc);
        needs.events = true;
        self.is_in_range = self.range.contains(&count);
        (self.follows_calls, self.awaits_module, self.coming) = (false, false, None);
        let Some(boundary) = [self.range.start, self.range.end].into_iter().find(|it| *it > count) else { return };
        needs.budget = Some(boundary - count);
        self.refresh(now);
        self.functions.prepare(now, needs);
        let must_see_return = !self.functions.is_empty() && self.is_in_function(now.thread);
        self.follows_calls = must_see_return || self.shows(Kind::Calls, now.thread);
        if self.shows(Kind::Instructions, now.thread) {
            self.awaits_module = !self.is_in_module(pc);
            self.coming = (!self.awaits_module).then(|| (Executed::coming(now, needs), self.locations.at(now, pc)));
        }
        needs.branches |= self.follows_calls || self.awaits_module;
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        let mut may_change_function = || {
            let is_linking =
                self.stacks.get_mut(&thread).and_then(CallStack::innermost).is_some_and(|it| it.callee.is_none());
            branch.kind != BranchKind::Jump || is_linking || self.locations.known_role(branch.to) != Some(Role::Other)
        };
        let stops = self.follows_calls && may_change_function() || self.awaits_module && self.is_in_module(branch.to);
        if stops { Flow::Stop } else { Flow::Continue }
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        if self.follows_calls {
            let has_left = branch.kind != BranchKind::Jump && self.leave(now, branch);
            if branch.kind.is_call() && self.is_in_function(now.thread) {
                self.enter(now, branch.from + u64::from(branch.length), return_site(now).1);
            } else if !has_left && branch.kind != BranchKind::Return && self.is_tail_call(now, branch) {
                self.name_innermost(now);
            }
        }
        self.sink.verdict()
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        if self.functions.entered(now).is_some() && !self.is_in_function(now.thread) {
            let (return_address, sp) = return_site(now);
            self.enter(now, return_address, sp);
        }
        self.sink.verdict()
    }

    fn stepped(&mut self, now: &Now<'_>, before: &Registers, accesses: &[DataAccess]) -> Verdict {
        self.write_step(now, || changes(now, before, accesses));
        self.sink.verdict()
    }

    fn syscall(&mut self, now: &Now<'_>) {
        // What the kernel does to registers is the syscall's doing, and the thread may not outlive it.
        self.write_step(now, Vec::new);
        if self.shows(Kind::Syscalls, now.thread) && self.is_modules_syscall(now) {
            self.syscalls.begin(now);
        }
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        self.freshness.event(event);
        self.syscalls.event(scene, event, &self.sink);
        match *event {
            Event::HandlerEntered { thread, trampoline, .. } if self.follows_calls && self.is_in_function(thread) => {
                if let Some(now) = scene.thread(thread) {
                    self.refresh(&now);
                    self.enter(&now, trampoline, return_site(&now).1);
                }
            }
            Event::Executed { thread } | Event::Exited { thread } => drop(self.stacks.remove(&thread)),
            _ => {}
        }
        self.sink.verdict()
    }

    fn signal(&mut self, now: &Now<'_>, info: &SignalInfo, _: bool) -> Verdict {
        if self.is_in_range && self.is_in_function(now.thread) {
            let si_code = info.code_name().map_or_else(|| info.code.to_string(), str::to_owned);
            let (address, sender) = (info.address().map(Address), info.sender().map(|pid| pid.0));
            self.write(now, Record::Signal { signal: info.signal.to_string(), si_code, address, sender });
        }
        Verdict::Continue
    }

    fn edited(&mut self, _: &Scene<'_>) {
        self.freshness.forget();
    }

    fn restored(&mut self) {
        self.freshness.forget();
        (self.stacks, self.syscalls) = Default::default();
    }
}
