//! Whole blocks at full speed. Whatever needs more than that is left, at the exact instruction, to the stepper.

mod alignment;
mod blocks;
mod fill;
mod hooks;
mod taps;
mod tlb;
mod translate;

use std::ptr;

use rustc_hash::FxHashMap;
use trapbox_isa::Cpu;
use trapbox_machine::{
    Arch, EngineError, Flow, Memory,
    memory::{Change, Cursor},
};
use unicorn_engine::HookType;

use crate::{
    arch::{self, x86_64},
    instruction::{Effects, Instruction},
    placement::near_program,
    processor::Processor,
    run::Run,
    sys::{EVERYWHERE, FillHook, Hook, InterruptHook, MemoryHook, Pinned},
};
use alignment::Check;
use blocks::{Blocks, Status, Ticket};
use tlb::Tlb;
use translate::Translation;

const CODE_BUFFER: u32 = 256 << 20;
/// About what one instruction takes of the code buffer. When that would be full, all blocks are dropped.
const BYTES_PER_INSTRUCTION: usize = 128;
/// Unicorn frees deleted hooks only when a run ends, and walks past them for each instruction that it translates.
const MOST_DELETED_HOOKS: u32 = 16;
/// Stepping this many instructions takes about as long as translating a long block.
const LONGEST_BACKOFF: u64 = 512;
const NO_BLOCK: u32 = u32::MAX;

pub enum Exit {
    /// The branch observer asked to stop.
    Observer,
    /// The stepper is to take this many instructions.
    Step(u64),
}

/// Why Unicorn came back.
#[derive(Clone, Copy)]
enum Cause {
    /// A block ended at an exit, or the next can't be fetched.
    Edge,
    /// The next block isn't the runner's to run, for this many instructions.
    Before(u64),
    Observer,
    Void(u32),
    /// Only so that Unicorn tidies up.
    Pause,
    /// An instruction of the current block hasn't retired, and pc is at it.
    Inside,
    Interrupt,
}

pub struct Runner(Pinned<State>);

pub struct State {
    remaining: u64,
    /// A block with any of these is looked at before it runs.
    attention: Effects,
    /// Of all blocks that were entered.
    effects: Effects,
    /// The block that was last entered and charged in full, or `NO_BLOCK`.
    current: u32,
    cause: Cause,
    /// How many instructions the stepper takes before the next try.
    backoff: u64,
    /// The flags before one instruction of one block.
    saved_flags: Option<((u32, u64), u64)>,
    /// Valid while Unicorn may call hooks.
    run: *mut Run<'static>,
    pointer: *mut State,
    processor: Processor,
    most_instructions: usize,
    host: *mut u8,
    cursor: Cursor,
    tlb: Tlb,
    blocks: Blocks,
    block_hook: Option<Hook>,
    deleted_hooks: u32,
    translation: Option<Translation>,
    planned: Vec<Instruction>,
    planned_checks: Vec<Check>,
    /// How many instructions the block at an address may have, where a longer one was too much for Unicorn.
    limits: FxHashMap<u64, usize>,
    /// Whether blocks check alignment.
    is_strict: bool,
}

impl Runner {
    pub fn new(cpu: &Cpu, memory: &Memory) -> Result<Self, EngineError> {
        let code_buffer = crate::code_buffer_size(CODE_BUFFER);
        let mut pinned = Pinned::new(Box::new(State {
            remaining: 0,
            attention: Effects::empty(),
            effects: Effects::empty(),
            current: NO_BLOCK,
            cause: Cause::Edge,
            backoff: 1,
            saved_flags: None,
            run: ptr::null_mut(),
            pointer: ptr::null_mut(),
            processor: near_program(code_buffer as usize, || Processor::open(cpu, code_buffer))?,
            most_instructions: code_buffer as usize / BYTES_PER_INSTRUCTION,
            host: memory.host_range().0,
            cursor: Cursor::default(),
            tlb: Tlb::default(),
            blocks: Blocks::default(),
            block_hook: None,
            deleted_hooks: 0,
            translation: None,
            planned: Vec::new(),
            planned_checks: Vec::new(),
            limits: FxHashMap::default(),
            is_strict: false,
        }));
        let pointer = pinned.pointer();
        let state = pinned.get();
        state.pointer = pointer;
        let unicorn = &state.processor.unicorn;
        // SAFETY: each callback has the type of its kind of hook, and the state outlives the instance. Unicorn runs
        // only for a `Memory` with this host range, as `run` checks.
        unsafe {
            unicorn.map(tlb::CODE_WINDOW, memory.host_range())?;
            unicorn.map(tlb::DATA_WINDOW, memory.host_range())?;
            unicorn.hook(HookType::TLB_FILL, hooks::on_fill as FillHook<State> as _, pointer, EVERYWHERE);
            unicorn.hook(HookType::INTR, hooks::on_interrupt as InterruptHook<State> as _, pointer, EVERYWHERE);
            // From zero, since Unicorn scans its whole TLB for each new block whose virtual address no hook covers.
            let code = 0..=tlb::DATA_WINDOW - 1;
            unicorn.hook(HookType::MEM_FETCH_PROT, hooks::on_fetch as MemoryHook<State> as _, pointer, code);
        }
        state.issue_ticket();
        Ok(Self(pinned))
    }

    pub fn run(&mut self, run: &mut Run<'_>) -> Exit {
        if run.arch == Arch::X86_64 && run.registers.flags & x86_64::TRAP_FLAG != 0 {
            return Exit::Step(1);
        }
        let state = self.0.get();
        let (pointer, budget) = (state.begin(run), run.remaining);
        let unicorn = state.processor.unicorn.detached();
        // SAFETY: `begin` has set the run, and neither it nor the state is used during the call.
        let is_invalid = unsafe { unicorn.start(pointer) };
        let state = self.0.get();
        if state.settle(run, is_invalid) == Flow::Stop {
            return Exit::Observer;
        }
        // Code that keeps storing to its own page would have a new block translated for each instruction.
        let is_stuck = matches!(state.cause, Cause::Inside) && budget - run.remaining < 4;
        state.backoff = if is_stuck { LONGEST_BACKOFF.min(2 * state.backoff) } else { 1 };
        match state.cause {
            Cause::Observer => Exit::Observer,
            Cause::Before(count) => Exit::Step(count),
            Cause::Edge | Cause::Inside | Cause::Interrupt => Exit::Step(state.backoff),
            Cause::Pause => Exit::Step(0),
            Cause::Void(block) if state.blocks.status(block) == Status::Dropped => {
                // On arm, Unicorn cuts the physical address to 32 bits and may drop other blocks instead.
                state.drop_all_blocks();
                Exit::Step(0)
            }
            Cause::Void(block) => {
                state.blocks.set_status(block, Status::Dropped);
                let pc = state.blocks.instructions(block)[0].address;
                state.run = ptr::from_mut(run).cast();
                // SAFETY: as above.
                unsafe { unicorn.drop_blocks_at(pc) };
                Exit::Step(0)
            }
        }
    }
}

impl State {
    /// Returns the pointer to start at.
    fn begin(&mut self, run: &mut Run<'_>) -> u64 {
        assert!(run.memory.host_range().0 == self.host, "an engine serves one memory and its clones");
        if self.is_strict != run.probes.strict_alignment || self.blocks.instruction_count() > self.most_instructions {
            self.is_strict = run.probes.strict_alignment;
            self.drop_all_blocks();
        }
        self.tlb.begin(run);
        self.follow_changes(run);
        let pointer = self.processor.load(run.registers);
        (self.remaining, self.effects, self.current) = (run.remaining, Effects::empty(), NO_BLOCK);
        (self.cause, self.deleted_hooks) = (Cause::Edge, 0);
        self.choose_attention(run);
        self.run = ptr::from_mut(run).cast();
        pointer
    }

    fn drop_all_blocks(&mut self) {
        self.processor.unicorn.drop_all_blocks();
        self.blocks.clear();
        self.current = NO_BLOCK;
        self.limits.clear();
        self.issue_ticket();
    }

    fn choose_attention(&mut self, run: &Run<'_>) {
        let has_breakpoints = run.probes.breakpoints.is_some_and(|set| !set.is_empty());
        let sees_all = has_breakpoints || run.probes.branches.is_some() || run.has_bti;
        self.attention = Effects::SPECIAL | Effects::CHECKS_ON_ENTRY | Effects::BLOCK.when(sees_all);
    }

    fn stop(&mut self, cause: Cause) {
        self.cause = cause;
        self.processor.unicorn.stop();
    }

    /// Returns whether code that is running may be affected.
    fn follow_changes(&mut self, run: &Run<'_>) -> bool {
        let mut has_voided = false;
        while run.memory.has_changes(&self.cursor)
            && let Some(change) = run.memory.next_change(&mut self.cursor)
        {
            match change {
                Change::Translations { space, start, end } => {
                    self.tlb.forget(space, start, end);
                    // A store may have given the running block's page a new frame. The TLB can't tell: a block goes on
                    // after a flush, with no entry for its page.
                    let is_moved = |last: &Instruction| (start..end).contains(&last.address);
                    has_voided |= space == run.space && self.last_instruction().is_some_and(is_moved);
                }
                Change::AllTranslations => self.tlb.forget_all(),
                Change::Code(frame) => has_voided |= self.blocks.void_frame(frame),
                Change::Everything => {
                    self.tlb.forget_all();
                    self.blocks.void_all();
                    has_voided = true;
                }
            }
        }
        self.flush_if_due() || has_voided
    }

    fn flush_if_due(&mut self) -> bool {
        let is_due = self.tlb.take_flush();
        if is_due {
            self.processor.unicorn.flush_tlb();
        }
        is_due
    }

    fn charge(&mut self, ticket: Ticket) {
        self.remaining -= u64::from(ticket.count);
        self.effects |= ticket.effects;
        self.current = ticket.block;
    }

    /// The block hook's slow path.
    fn enter(&mut self, run: &mut Run<'_>, block: u32, pc: u64, size: u32) -> Result<(), Cause> {
        if self.blocks.status(block) == Status::New {
            self.finish_translation(run, pc, size);
        }
        if self.is_last_turn(pc) {
            // It counts as no instruction. Where it can't run, `settle` skips it.
            if self.blocks.status(block) != Status::Live {
                return Err(Cause::Pause);
            }
            self.leave(run, pc);
            return Ok(());
        }
        if self.leave(run, pc) == Flow::Stop {
            return Err(Cause::Observer);
        }
        match self.blocks.status(block) {
            Status::Live => {}
            Status::Stub => return Err(Cause::Before(1)),
            Status::New | Status::Void | Status::Dropped => return Err(Cause::Void(block)),
        }
        if self.deleted_hooks > MOST_DELETED_HOOKS {
            return Err(Cause::Pause);
        }
        let ticket = *self.blocks.ticket(block);
        let (count, first) = (u64::from(ticket.count), &self.blocks.instructions(block)[0]);
        if count > self.remaining
            || run.has_breakpoint(pc..pc.wrapping_add(size.into()))
            || run.misses_landing_pad(first)
            || !self.is_aligned(run, block, pc)
        {
            return Err(Cause::Before(count));
        }
        if first.effects.contains(Effects::FLAGS) {
            self.save_flags(run, block, pc);
        }
        self.charge(ticket);
        Ok(())
    }

    fn last_instruction(&self) -> Option<&Instruction> {
        (self.current != NO_BLOCK).then(|| self.blocks.instructions(self.current).last())?
    }

    /// Whether the current block has ended in a `rep` instruction that is done, though Unicorn comes back to it.
    fn is_last_turn(&self, pc: u64) -> bool {
        self.last_instruction().is_some_and(|last| {
            last.effects.contains(Effects::REPEATS)
                && last.address == pc
                && x86_64::has_finished_repeating(last, self.processor.gpr(x86_64::RCX))
        })
    }

    /// Finishes the current block, which has run to its end and left pc at `to`.
    fn leave(&mut self, run: &mut Run<'_>, to: u64) -> Flow {
        let Some(last) = self.last_instruction() else { return Flow::Continue };
        let flow = run.follow(last, to, || (self.processor.flags(), self.processor.sp()));
        self.current = NO_BLOCK;
        flow
    }

    /// Brings the run up to date once Unicorn is back.
    fn settle(&mut self, run: &mut Run<'_>, is_invalid: bool) -> Flow {
        self.abandon_translation();
        let mut pc = self.processor.pc();
        if matches!(self.cause, Cause::Interrupt) {
            pc = arch::interrupted_pc(run.arch, pc);
        }
        let is_inside = is_invalid || matches!(self.cause, Cause::Inside | Cause::Interrupt);
        let is_wild = |last: &&Instruction| run.arch == Arch::X86_64 && x86_64::has_branched_wildly(last, pc);
        let wild_branch = self.last_instruction().filter(is_wild).copied();
        let mut flow = Flow::Continue;
        if wild_branch.is_none() && !(is_inside && self.rewind(run, pc)) {
            if self.is_last_turn(pc) {
                pc = self.last_instruction().map_or(pc, Instruction::end);
            }
            flow = self.leave(run, pc);
        }
        self.processor.store(self.effects, run.registers);
        (run.registers.pc, run.remaining) = (pc, self.remaining);
        if let Some(branch) = wild_branch {
            // The stepper runs it again, and reports its fault.
            x86_64::undo_branch(&branch, run.registers);
            run.remaining += 1;
        }
        if let Some((_, flags)) = self.saved_flags.take().filter(|&(place, _)| place == (self.current, pc)) {
            run.registers.flags = self.processor.merge_flags(run.registers.flags, flags);
        }
        if matches!(self.cause, Cause::Interrupt) {
            self.processor.recover();
        }
        flow
    }

    /// Refunds the current block from `pc` on. Returns whether that is one of its instructions.
    fn rewind(&mut self, run: &mut Run<'_>, pc: u64) -> bool {
        let instructions = if self.current == NO_BLOCK { &[] } else { self.blocks.instructions(self.current) };
        let Some(retired) = instructions.iter().position(|instruction| instruction.address == pc) else { return false };
        self.remaining += (instructions.len() - retired) as u64;
        if retired > 0 {
            run.clear_btype();
        }
        true
    }
}
