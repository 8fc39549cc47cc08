//! The dispatcher: finds or translates the next block, enters it, and deals with why it came back.

mod access;
mod blocks;
mod callbacks;

use std::{
    collections::BTreeSet,
    io,
    ops::ControlFlow::{self, Break, Continue},
    ptr,
};

use trapbox_isa::Cpu;
use trapbox_machine::{
    Arch, Job, Progress, SpaceId, Stop, Watch,
    memory::{Change, Cursor, PAGE_SIZE},
};
use trapbox_semantics::{Interpreter, Retired, Surroundings};

use crate::{
    Census, FrontEnd, Position,
    cache::Cache,
    context::{Context, ContextBox},
    decode::{Decoder, Instruments, Variant},
    host::{Exit, Features, Link, SiteKind},
    tlb::Tlb,
};

/// A budget below this isn't worth translating blocks for.
const SMALLEST_BLOCK_BUDGET: i64 = 2;

/// All that lasts from one run to the next.
pub struct Translator {
    arch: Arch,
    guest: &'static FrontEnd,
    context: ContextBox,
    decoder: Decoder,
    interpreter: Interpreter,
    cache: Cache,
    tlb: Tlb,
    cursor: Cursor,
    /// What the TLB and the live pages were filled under.
    space: Option<SpaceId>,
    instruments: Instruments,
    breakpoints: BTreeSet<u64>,
    watches: Vec<Watch>,
    /// Who wants to know of each instruction that translated code has left to the interpreter.
    pub census: Option<Census>,
}

/// What the dispatcher does next.
#[derive(Clone, Copy, Debug)]
enum Next {
    Enter(Variant),
    /// Enter, and patch this jump to do so from now on.
    Follow(Link),
    /// Leave one instruction to the interpreter.
    Interpret,
}

const NORMALLY: Next = Next::Enter(Variant::Normal);

/// One job under way.
struct Run<'a, 'job> {
    translator: &'a mut Translator,
    job: Job<'job>,
    at: Position,
    /// The budget is too small for a block, so the interpreter spends the rest of it.
    is_short: bool,
    /// Whether the state is in the form that translated code keeps it in.
    is_imported: bool,
    /// What to do about an access that was refused.
    refusal: Next,
}

impl Translator {
    pub fn new(cpu: Cpu, features: Features, capacity: u32) -> io::Result<Box<Self>> {
        let arch = cpu.arch();
        let guest = FrontEnd::of(arch);
        let mut context = ContextBox::new()?;
        Ok(Box::new(Self {
            arch,
            guest,
            cache: Cache::new(guest, features, capacity, &callbacks::CALLBACKS, &mut context)?,
            tlb: Tlb::new(&mut context.tlb, arch),
            context,
            decoder: Decoder::new(cpu.clone()),
            interpreter: Interpreter::new(cpu),
            cursor: Cursor::default(),
            space: None,
            instruments: Instruments::default(),
            breakpoints: BTreeSet::new(),
            watches: Vec::new(),
            census: None,
        }))
    }

    pub fn run(&mut self, job: Job<'_>) -> Progress {
        self.adopt(&job);
        let budget = i64::try_from(job.budget).unwrap_or(i64::MAX);
        self.context.budget = budget;
        let at = self.guest.load(job.registers, &mut self.context.state);
        let mut run = Run { translator: self, job, at, is_short: false, is_imported: false, refusal: NORMALLY };
        let stop = run.dispatch();
        run.set_form(false);
        run.translator.guest.store(&run.translator.context.state, run.at, run.job.registers);
        Progress { retired: (budget - self.context.budget) as u64, stop }
    }

    /// Runs these operations once, as the block at their first instruction. Returns where they leave, and after how
    /// many instructions.
    #[cfg(test)]
    pub fn run_block(
        &mut self,
        job: Job<'_>,
        ops: &[crate::ir::Op],
        variant: Variant,
        state: &mut crate::State,
    ) -> (Position, u64) {
        let crate::ir::Op::Instruction { at, .. } = ops[0] else { panic!("a block starts with an instruction") };
        self.adopt(&job);
        self.cache.clear(&mut self.context);
        self.context.state.clone_from(state);
        self.context.budget = job.budget as i64;
        let mut run = Run { translator: self, job, at, is_short: false, is_imported: false, refusal: NORMALLY };
        run.follow_changes();
        let page = run.live_page(at.pc).unwrap();
        let Translator { cache, context, .. } = &mut *run.translator;
        let block = cache.insert(
            context,
            page,
            ops,
            crate::host::BlockSetting { at, variant, observed: false, second_page: None },
        );
        let code = cache.address(block);
        // SAFETY: the block has just been inserted, and all changes were followed before.
        let exit = unsafe { run.enter(code) };
        let _ = run.leave(exit);
        run.set_form(false);
        state.clone_from(&run.translator.context.state);
        (run.at, run.job.budget - run.translator.context.budget as u64)
    }

    /// Drops what doesn't hold under this job's address space and probes.
    fn adopt(&mut self, job: &Job<'_>) {
        let probes = &job.probes;
        let instruments =
            Instruments { observed: probes.branches.is_some(), strict_alignment: probes.strict_alignment };
        if (self.space, self.instruments) != (Some(job.space), instruments) {
            (self.space, self.instruments) = (Some(job.space), instruments);
            self.forget_translations();
        }
        if self.watches != probes.watches {
            self.watches = probes.watches.to_vec();
            self.tlb.clear(&mut self.context.tlb);
        }
        match probes.breakpoints {
            Some(wanted) if *wanted != self.breakpoints => {
                // Blocks end before breakpoints, and none starts at one. So removing one voids nothing.
                wanted.difference(&self.breakpoints).for_each(|&new| self.cache.void_address(&mut self.context, new));
                self.breakpoints.clone_from(wanted);
            }
            None if !self.breakpoints.is_empty() => self.breakpoints.clear(),
            _ => {}
        }
    }

    fn forget_translations(&mut self) {
        self.tlb.clear(&mut self.context.tlb);
        self.cache.suspend_all(&mut self.context);
    }
}

impl Run<'_, '_> {
    fn set_form(&mut self, is_imported: bool) {
        let Context { host, state, awaits_context_synchronization, .. } = &mut *self.translator.context;
        match (std::mem::replace(&mut self.is_imported, is_imported), is_imported) {
            (false, true) => {
                host.import(state);
                *awaits_context_synchronization = self.job.memory.awaits_context_synchronization();
            }
            (true, false) => host.export(state),
            _ => {}
        }
    }

    /// Returns whether something that running code may rely on has changed.
    fn follow_changes(&mut self) -> bool {
        let (translator, mut disturbed) = (&mut *self.translator, false);
        while self.job.memory.has_changes(&translator.cursor)
            && let Some(change) = self.job.memory.next_change(&mut translator.cursor)
        {
            let Translator { context, cache, tlb, .. } = translator;
            match change {
                Change::Translations { space, start, end } if space == self.job.space && start < end => {
                    let pages = start / PAGE_SIZE..=(end - 1) / PAGE_SIZE;
                    disturbed |= tlb.evict(&mut context.tlb, pages.clone()) | cache.suspend(context, pages);
                    continue;
                }
                Change::Translations { .. } => continue,
                Change::AllTranslations => translator.forget_translations(),
                Change::Code(frame) => cache.void_frame(context, frame),
                Change::Everything => {
                    cache.void_all(context);
                    translator.forget_translations();
                }
            }
            disturbed = true;
        }
        disturbed
    }

    fn dispatch(&mut self) -> Stop {
        let whole_budget = self.translator.context.budget;
        let mut next = NORMALLY;
        loop {
            let budget = self.translator.context.budget;
            if budget == 0 {
                return Stop::Budget;
            }
            if self.job.probes.stops_before(self.at.pc, (whole_budget - budget) as u64) {
                return Stop::Breakpoint;
            }
            let passes_breakpoint = self.translator.breakpoints.contains(&self.at.pc);
            let outcome = match next {
                _ if passes_breakpoint || self.is_short || budget < SMALLEST_BLOCK_BUDGET => self.interpret(),
                Next::Interpret => {
                    if let Some(census) = &self.translator.census {
                        census.count(self.translator.arch, self.at, self.job.memory, self.job.space);
                    }
                    self.interpret()
                }
                Next::Enter(variant) => self.execute(variant, None),
                Next::Follow(link) => self.execute(link.variant, Some(link)),
            };
            match outcome {
                Continue(then) => next = then,
                Break(stop) => return stop,
            }
        }
    }

    /// Runs translated code from here.
    fn execute(&mut self, variant: Variant, link: Option<Link>) -> ControlFlow<Stop, Next> {
        let code = match self.find_code(variant, link) {
            Ok(code) => code,
            Err(instead) => return Continue(instead),
        };
        // SAFETY: `find_code` gives a block of a live page, and has followed all changes.
        let exit = unsafe { self.enter(code) };
        self.leave(exit)
    }

    /// # Safety
    ///
    /// `code` must be the address of a block in the cache, and the TLB must hold nothing that a change has made void.
    unsafe fn enter(&mut self, code: usize) -> Exit {
        self.set_form(true);
        let entry = self.translator.cache.entry();
        let context = self.translator.context.as_ptr();
        // SAFETY: a block touches only the context, to which no reference exists, and frames that the TLB names. Its
        // callbacks get this run back through the pointer, and `self` isn't used until it returns.
        unsafe {
            (*context).runtime = ptr::from_mut(self).cast();
            entry(context, code)
        }
    }

    fn leave(&mut self, exit: Exit) -> ControlFlow<Stop, Next> {
        let Some(&site) = self.translator.cache.tables().sites.get(exit.site as usize) else {
            self.at = self.translator.guest.position(exit.pointer);
            return if exit.site == Exit::OBSERVER { Break(Stop::Observer) } else { Continue(NORMALLY) };
        };
        self.at = site.at;
        self.translator.context.budget += i64::from(site.refund);
        self.is_short |= matches!(site.kind, SiteKind::Short);
        match site.kind {
            SiteKind::Syscall => Break(Stop::Syscall),
            SiteKind::Interpret => Continue(Next::Interpret),
            SiteKind::Link(link) => Continue(Next::Follow(link)),
            SiteKind::Access(_) => Continue(self.refusal),
            SiteKind::Resume | SiteKind::Short | SiteKind::Branch { .. } => Continue(NORMALLY),
        }
    }

    /// Runs one instruction.
    fn interpret(&mut self) -> ControlFlow<Stop, Next> {
        self.set_form(false);
        let Translator { interpreter, context, .. } = &mut *self.translator;
        let Job { memory, space, probes, .. } = &mut self.job;
        let around = Surroundings { memory, space: *space, probes, platform: None };
        match interpreter.step_state(&mut context.state, self.at, around) {
            Ok(Retired { next, stop }) => {
                self.at = next;
                context.budget -= 1;
                stop.map_or(Continue(NORMALLY), Break)
            }
            Err(refusal) => Break(refusal.into()),
        }
    }
}
