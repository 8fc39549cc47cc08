//! The dispatcher: finds or translates the next block, enters it, and deals with why it came back.

mod access;
mod blocks;
mod callbacks;

use std::{collections::BTreeSet, ptr};

use trapbox_isa::{Cpu, Route};
use trapbox_machine::{
    DataAccess, Engine, EngineError, Job, MemoryFault, Mode, Progress, SpaceId, Stop, Watch,
    memory::{Change, Cursor, PAGE_SIZE},
};

use crate::{
    arch::{Decoder, Guest, Instruments},
    cache::Cache,
    context::ContextBox,
    host::{self, Exit, Features, Link, SiteKind},
    ir::{Reg, Variant},
    tlb::Tlb,
};

/// A budget below this isn't worth translating blocks for.
const SMALLEST_BLOCK_BUDGET: i64 = 2;

/// All that lasts from one run to the next.
pub struct Translator {
    guest: &'static Guest,
    context: ContextBox,
    decoder: Decoder,
    cache: Cache,
    tlb: Tlb,
    cursor: Cursor,
    /// What the TLB and the live pages were filled under.
    space: Option<SpaceId>,
    instruments: Instruments,
    breakpoints: BTreeSet<u64>,
    watches: Vec<Watch>,
}

/// What the dispatcher does at pc.
#[derive(Clone, Copy, Debug)]
enum Next {
    Enter(Variant),
    /// Enter, and patch this jump to do so from now on.
    Follow(Link),
    /// Leave one instruction to the fallback engine.
    Defer,
    Fault(MemoryFault),
}

const NORMALLY: Next = Next::Enter(Variant::Normal);

/// One job under way.
struct Run<'a, 'job> {
    translator: &'a mut Translator,
    job: Job<'job>,
    pc: u64,
    /// The budget is too small for a block, so the rest of it goes in steps.
    is_short: bool,
    /// The instruction being stepped.
    step: Option<Step>,
    /// Why an access was refused.
    refusal: Next,
}

/// What only an instruction that runs alone can leave for later.
#[derive(Default)]
struct Step {
    watched: Vec<DataAccess>,
    /// Where the bounce buffer is to be written, and how much of it.
    store: Option<(u64, usize)>,
}

impl Translator {
    pub fn new(cpu: Cpu, features: Features, capacity: u32) -> Option<Box<Self>> {
        let guest = Guest::of(cpu.arch())?;
        let mut context = ContextBox::new().ok()?;
        let cache = Cache::new(guest, features, capacity, &callbacks::CALLBACKS, &mut context).ok()?;
        let tlb = Tlb::new(&mut context.tlb, guest.address_mask);
        let (cursor, space, instruments, breakpoints, watches) = Default::default();
        let decoder = Decoder::new(guest, cpu);
        Some(Box::new(Self { guest, context, decoder, cache, tlb, cursor, space, instruments, breakpoints, watches }))
    }

    pub fn run(&mut self, job: Job<'_>, fallback: &mut dyn Engine) -> Result<Progress, EngineError> {
        self.adopt(&job);
        let budget = i64::try_from(job.budget).unwrap_or(i64::MAX);
        self.context.budget = budget;
        let mut run = Run { translator: self, job, pc: 0, is_short: false, step: None, refusal: NORMALLY };
        run.load_registers();
        let stop = run.dispatch(fallback)?;
        run.store_registers();
        Ok(Progress { retired: (budget - self.context.budget) as u64, stop })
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
    fn load_registers(&mut self) {
        self.translator.guest.load(self.job.registers, &mut self.translator.context.state);
        self.pc = self.job.registers.pc;
    }

    fn store_registers(&mut self) {
        let context = &mut *self.translator.context;
        context.state[Reg::FLOAT_STATUS] |= host::take_float_flags(context);
        self.translator.guest.store(&context.state, self.job.registers);
        self.job.registers.pc = self.pc;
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

    fn dispatch(&mut self, fallback: &mut dyn Engine) -> Result<Stop, EngineError> {
        let (mut next, whole_budget) = (NORMALLY, self.translator.context.budget);
        loop {
            let budget = self.translator.context.budget;
            if budget == 0 {
                return Ok(Stop::Budget);
            }
            let at_breakpoint = self.translator.breakpoints.contains(&self.pc);
            if at_breakpoint && !(self.job.probes.step_over_breakpoint && budget == whole_budget) {
                return Ok(Stop::Breakpoint);
            }
            let must_step = at_breakpoint || self.is_short || budget < SMALLEST_BLOCK_BUDGET;
            let outcome = match next {
                Next::Fault(fault) => return Ok(Stop::Memory(fault)),
                Next::Defer => self.defer(fallback)?,
                _ if must_step => self.execute(Variant::Step, None),
                Next::Enter(variant) => self.execute(variant, None),
                Next::Follow(link) => self.execute(link.variant, Some(link)),
            };
            match outcome {
                Ok(then) => next = then,
                Err(stop) => return Ok(stop),
            }
        }
    }

    /// Runs translated code from pc.
    fn execute(&mut self, variant: Variant, link: Option<Link>) -> Result<Next, Stop> {
        let code = match self.find_code(variant, link) {
            Ok(code) => code,
            Err(outcome) => return outcome,
        };
        let (pc, budget) = (self.pc, self.translator.context.budget);
        self.step = (variant == Variant::Step).then(Step::default);
        let exit = self.enter(code);
        let outcome = self.interpret(exit);
        match self.step.take() {
            Some(Step { watched, store }) if self.translator.context.budget < budget => {
                self.finish_store(store)?;
                if watched.is_empty() { outcome } else { Err(Stop::Watched { pc, accesses: watched }) }
            }
            _ => outcome,
        }
    }

    fn enter(&mut self, code: usize) -> Exit {
        let (entry, context) = (self.translator.cache.entry(), self.translator.context.as_ptr());
        // SAFETY: `code` is a block of a live page. It touches only the context, to which no reference exists, and
        // frames that the TLB names, which are current since all changes have been followed. Its callbacks get
        // this run back through the pointer, and `self` isn't used until it returns.
        unsafe {
            (*context).runtime = ptr::from_mut(self).cast();
            entry(context, code)
        }
    }

    fn interpret(&mut self, exit: Exit) -> Result<Next, Stop> {
        let Some(&site) = self.translator.cache.tables().sites.get(exit.site as usize) else {
            self.pc = exit.pc;
            return if exit.site == Exit::OBSERVER { Err(Stop::Observer) } else { Ok(NORMALLY) };
        };
        self.pc = site.pc;
        self.translator.context.budget += i64::from(site.refund);
        self.is_short |= matches!(site.kind, SiteKind::Short);
        match site.kind {
            SiteKind::Syscall => Err(Stop::Syscall),
            SiteKind::Defer => Ok(Next::Defer),
            SiteKind::Link(link) => Ok(Next::Follow(link)),
            SiteKind::Access(_) => Ok(self.refusal),
            SiteKind::Resume | SiteKind::Short | SiteKind::Branch { .. } => Ok(NORMALLY),
        }
    }

    fn defer(&mut self, fallback: &mut dyn Engine) -> Result<Result<Next, Stop>, EngineError> {
        if self.is_plainly_declined() {
            return Ok(Err(Stop::Declined));
        }
        self.store_registers();
        let Job { registers, memory, space, probes, .. } = &mut self.job;
        let mut probes = probes.reborrow();
        probes.breakpoints = None;
        let Progress { retired, stop } = fallback.run(Job { registers, memory, space: *space, budget: 1, probes })?;
        self.load_registers();
        self.translator.context.budget -= retired as i64;
        Ok(if stop == Stop::Budget { Ok(NORMALLY) } else { Err(stop) })
    }

    /// Whether the fallback engine would only decline, so that it needn't be started for that.
    fn is_plainly_declined(&self) -> bool {
        let mut bytes = [0; 4];
        let length = self.job.memory.peek(self.job.space, self.pc, &mut bytes);
        let shape = self.translator.decoder.cpu().shape(Mode::Standard, &bytes[..length]);
        self.may_decline() && shape.is_some_and(|shape| shape.route == Route::Declined)
    }

    /// Whether no exception can come before declining.
    fn may_decline(&self) -> bool {
        self.pc.is_multiple_of(self.translator.guest.instruction_alignment)
            && self.translator.context.state[Reg::BRANCH_TYPE] == 0
    }
}
