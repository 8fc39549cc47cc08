//! Where Unicorn calls the runner. Nobody else uses the state or the run during a hook.

use std::ffi::c_int;

use trapbox_machine::Access;
use unicorn_engine::{MemType, TlbEntry};

use super::{Cause, State, blocks::Ticket};
use crate::{instruction::Effects, sys::Handle};

/// Runs for every block, so the common case is a few instructions.
pub unsafe extern "C" fn on_block(_: Handle, pc: u64, size: u32, ticket: *mut Ticket) {
    // SAFETY: a block's ticket and the state that it names outlive the block.
    let (ticket, state) = unsafe { (*ticket, &mut *(*ticket).state) };
    if state.remaining >= ticket.count.into() && !ticket.effects.intersects(state.attention) {
        state.charge(ticket);
    } else {
        // SAFETY: Unicorn is running.
        unsafe { on_unusual_block(state, pc, size, ticket.block) };
    }
}

#[inline(never)]
unsafe extern "C" fn on_unusual_block(state: &mut State, pc: u64, size: u32, block: u32) {
    // SAFETY: the run is set while Unicorn runs.
    let run = unsafe { &mut *state.run };
    let ticket = *state.blocks.ticket(block);
    let is_only_checked = ticket.effects & state.attention == Effects::CHECKS_ON_ENTRY;
    if is_only_checked && state.remaining >= ticket.count.into() && state.is_aligned(run, block, pc) {
        state.charge(ticket);
    } else if let Err(cause) = state.enter(run, block, pc, size) {
        state.stop(cause);
    }
}

pub unsafe extern "C" fn on_tap(_: Handle, pc: u64, _: u32, state: *mut State) {
    // SAFETY: the state outlives the instance, and the run is set while Unicorn runs.
    let (state, run) = unsafe { (&mut *state, &mut *(*state).run) };
    if !state.tap(run, pc) {
        state.stop_inside();
    }
}

pub unsafe extern "C" fn on_fetch(
    _: Handle,
    _: MemType,
    physical: u64,
    size: c_int,
    _: u64,
    state: *mut State,
) -> bool {
    // SAFETY: as in `on_tap`.
    let (state, run) = unsafe { (&mut *state, &mut *(*state).run) };
    state.fetch(run, (physical, size as usize))
}

pub unsafe extern "C" fn on_fill(_: Handle, page: u64, kind: MemType, entry: *mut TlbEntry, state: *mut State) -> bool {
    // SAFETY: as in `on_tap`; the run is also set while blocks are dropped.
    let (state, run) = unsafe { (&mut *state, &mut *(*state).run) };
    let access = match kind {
        MemType::FETCH => Access::Fetch,
        MemType::WRITE => Access::Write,
        _ => Access::Read,
    };
    let filled = state.fill(run, page, access);
    // SAFETY: Unicorn passes a place for the entry.
    filled.inspect(|&filled| unsafe { entry.write(filled) }).is_some()
}

pub unsafe extern "C" fn on_interrupt(_: Handle, _: u32, state: *mut State) {
    // SAFETY: as in `on_tap`.
    unsafe { (*state).stop(Cause::Interrupt) };
}
