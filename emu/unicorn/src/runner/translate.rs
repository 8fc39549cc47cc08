//! Deciding what goes into a block, while Unicorn translates it.
//!
//! Code isn't executable to Unicorn, so its translator asks a hook before each read. At a block's first read we decode
//! it ourselves and set an exit before the first instruction that isn't native. So Unicorn never translates one, which
//! could go wrong silently or abort the process.

use trapbox_machine::{Arch, memory::PAGE_SIZE};
use unicorn_engine::HookType;

use super::{
    Cause, State, alignment,
    blocks::{Status, Ticket},
    hooks::{on_block, on_tap},
};
use crate::{
    arch::{self, arm},
    instruction::{Effects, Fetched, Route, pages},
    run::Run,
    sys::{CodeHook, EVERYWHERE, Hook},
};

/// Unicorn's own limits for a block.
const MOST_INSTRUCTIONS: usize = 512;
const MOST_X86_BYTES: u64 = PAGE_SIZE - 32;

/// A block between the translator's first read and its first entry.
pub struct Translation {
    block: u32,
    /// The physical address and size of that read. Unicorn repeats it when it starts over.
    first_read: (u64, usize),
    tap: Option<Hook>,
    patch: Option<Patch>,
    is_stub: bool,
}

/// A no-op that stands in for a stub's instruction while the translator reads it. No guest code runs meanwhile.
struct Patch {
    host: *mut u8,
    original: Vec<u8>,
}

impl Patch {
    /// # Safety
    /// `host` must be valid for as many bytes, and unborrowed, until the patch is dropped.
    unsafe fn apply(host: *mut u8, bytes: &[u8]) -> Self {
        let mut original = bytes.to_vec();
        // SAFETY: the caller's promise.
        unsafe { std::ptr::swap_nonoverlapping(host, original.as_mut_ptr(), bytes.len()) };
        Self { host, original }
    }
}

impl Drop for Patch {
    fn drop(&mut self) {
        // SAFETY: promised to `apply`.
        unsafe { self.host.copy_from_nonoverlapping(self.original.as_ptr(), self.original.len()) };
    }
}

impl State {
    /// Gives the next block a hook of its own. Unicorn compiles a sole hook's argument into the block, and deleting
    /// the hook before the translation ends leaves the block alone. So entering a block needs no look-up.
    pub fn issue_ticket(&mut self) {
        self.withdraw_ticket();
        let (unicorn, ticket) = (&self.processor.unicorn, self.blocks.next_ticket(self.pointer));
        let callback = on_block as CodeHook<Ticket> as *const ();
        // SAFETY: the callback is a code hook, and tickets stay in place for as long as the instance lives.
        self.block_hook = Some(unsafe { unicorn.hook(HookType::BLOCK, callback, ticket, EVERYWHERE) });
    }

    fn withdraw_ticket(&mut self) {
        if let Some(hook) = self.block_hook.take() {
            self.processor.unicorn.unhook(hook);
            self.deleted_hooks += 1;
        }
    }

    /// Returns whether the translator may go on.
    pub fn fetch(&mut self, run: &mut Run<'_>, read: (u64, usize)) -> bool {
        match &self.translation {
            Some(translation) if translation.first_read != read => return true,
            Some(_) => {
                // Unicorn starts over where the host code got too long, and this time there was no ticket.
                self.limits.insert(self.planned[0].address, self.planned.len().div_ceil(2));
                self.cause = Cause::Pause;
                return false;
            }
            None => {}
        }
        let pc = self.processor.pc();
        let Some(is_stub) = self.plan(run, pc) else { return false };
        let block = self.blocks.add(&self.planned, &self.planned_checks);
        self.withdraw_ticket();
        let mut translation = Translation { block, first_read: read, tap: None, patch: None, is_stub };
        let (first, last) = (self.planned[0], self.planned[self.planned.len() - 1]);
        let mut end = last.end();
        if is_stub {
            let nop = arch::nop(run.arch, first.mode);
            let host = self.host.wrapping_add((read.0 - super::tlb::CODE_WINDOW) as usize);
            // SAFETY: the read is of an aligned instruction in a frame, and the patch goes before guest code runs.
            translation.patch = Some(unsafe { Patch::apply(host, nop) });
            end = pc.wrapping_add(nop.len() as u64);
        } else {
            translation.tap = self.hook_taps();
        }
        self.processor.unicorn.set_exit(Some(end));
        self.translation = Some(translation);
        true
    }

    /// Decodes the block at pc into `planned`, and returns whether it is a stub. `None` where no instruction is there.
    fn plan(&mut self, run: &mut Run<'_>, pc: u64) -> Option<bool> {
        let (mode, mut it_state) = arch::execution_state(run.arch, self.processor.flags());
        if !arch::is_aligned(run.arch, mode, pc) {
            return None;
        }
        self.planned.clear();
        self.planned_checks.clear();
        let (mut address, limit) = (pc, self.limits.get(&pc).copied().unwrap_or(MOST_INSTRUCTIONS));
        while let Ok(mut fetched) = Fetched::at(run.memory, run.space, address)
            && let Ok(decoded) = fetched.decode(run.cpu, (run.memory, run.space), mode, address)
        {
            let mut instruction = decoded.in_it_state(it_state);
            let is_stepped = instruction.route != Route::Native
                || fetched.is_stale(&instruction)
                || instruction.effects.contains(Effects::STEP)
                || self.is_strict
                    && !alignment::plan(run.arch, &mut self.planned, &mut instruction, &mut self.planned_checks);
            if is_stepped && !self.planned.is_empty() {
                break;
            }
            self.planned.push(instruction);
            if is_stepped {
                return Some(true);
            }
            (address, it_state) = (instruction.end(), arm::next_it_state(&instruction));
            let is_full = match run.arch {
                Arch::X86_64 => address.wrapping_sub(pc) >= MOST_X86_BYTES,
                _ => address / PAGE_SIZE != pc / PAGE_SIZE,
            };
            let ends = instruction.branch.is_some() || instruction.effects.contains(Effects::REPEATS);
            if ends || is_full || self.planned.len() == limit {
                break;
            }
        }
        (!self.planned.is_empty()).then_some(false)
    }

    /// Hooks a range that has each instruction that wants it. The block hook stands in at the block's start: a code
    /// hook there would drop the block when it is deleted.
    fn hook_taps(&mut self) -> Option<Hook> {
        let wanting = self.planned.iter().skip(1).filter(|instruction| instruction.effects.intersects(Effects::HOOKED));
        let mut hooked = wanting.map(|instruction| instruction.address);
        let first = hooked.next()?;
        let last = hooked.next_back().unwrap_or(first);
        let callback = on_tap as CodeHook<State> as *const ();
        // SAFETY: the callback is a code hook, and the state outlives the instance.
        Some(unsafe { self.processor.unicorn.hook(HookType::CODE, callback, self.pointer, first..=last) })
    }

    /// Takes back the exit, the code hook and the patch. Returns the block, and whether it is a stub.
    fn end_translation(&mut self) -> Option<(u32, bool)> {
        let Translation { block, tap, is_stub, .. } = self.translation.take()?;
        self.processor.unicorn.set_exit(None);
        tap.into_iter().for_each(|hook| self.processor.unicorn.unhook(hook));
        self.issue_ticket();
        Some((block, is_stub))
    }

    /// For a translation that has led to no block, or to one that wasn't entered.
    pub fn abandon_translation(&mut self) {
        if let Some((block, _)) = self.end_translation() {
            self.blocks.set_status(block, Status::Void);
        }
    }

    /// At a block's first entry, which tells how many bytes Unicorn took.
    pub fn finish_translation(&mut self, run: &mut Run<'_>, pc: u64, size: u32) {
        let Some((block, is_stub)) = self.end_translation() else { return };
        let end = pc.wrapping_add(size.into());
        // Where Unicorn decodes another length, it takes the instruction for undefined.
        let count = self.planned.iter().position(|instruction| instruction.end() == end).filter(|_| !is_stub);
        let instructions = &self.planned[..count.map_or(1, |last| last + 1)];
        self.blocks.shorten_last(instructions.len());

        let effects = instructions.iter().fold(Effects::BLOCK, |all, instruction| all | instruction.effects);
        let (first, last) = (instructions[0], instructions[instructions.len() - 1]);
        let is_special = first.effects.intersects(Effects::FLAGS | Effects::REPEATS);
        let effects = effects | Effects::CHECKS_ON_ENTRY.when(first.effects.contains(Effects::CHECK));
        let ticket = self.blocks.ticket(block);
        (ticket.effects, ticket.count) = (effects | Effects::SPECIAL.when(is_special), instructions.len() as u32);
        self.blocks.set_status(block, if count.is_some() { Status::Live } else { Status::Stub });

        for (address, offsets) in pages(pc, last.end().wrapping_sub(pc) as usize) {
            if let Ok(frame) = run.memory.code_page(run.space, address).map(|page| page.translation.frame) {
                run.memory.mark_code(frame, offsets);
                self.blocks.depend_on(block, frame);
            }
        }
        self.follow_changes(run);
    }
}
