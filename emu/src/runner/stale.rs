//! Whether an instruction that differs from what the caches hold may run all the same.

use trapbox_isa::Replacement;
use trapbox_linux::{Kernel, ThreadId};
use trapbox_machine::{Memory, SpaceId};

use super::LONGEST_INSTRUCTION;

/// If the stale instruction at pc may run, this tells memory so and returns true.
pub(super) fn tolerate(kernel: &mut Kernel, thread: ThreadId, length: usize) -> bool {
    let Some(view) = kernel.thread(thread) else { return false };
    let arch = kernel.cpu().arch();
    let (space, pc, memory) = (view.space, view.registers.pc, kernel.memory());
    let mut old = [0; LONGEST_INSTRUCTION];
    let mut new = [0; LONGEST_INSTRUCTION];
    memory.staleness(space, pc, &mut old[..length]);
    memory.peek(space, pc, &mut new[..length]);
    let replacement = trapbox_isa::replacement(arch, view.registers.mode(arch), pc, &old[..length], &new[..length]);
    if replacement == Replacement::Equivalent {
        kernel.memory_mut().accept_equivalent(space, pc, length);
        return true;
    }
    // Either version may run until the writer flushes. That is of no use to the writer, which expects the new one.
    let writer = memory.other_writer(space, pc, length).and_then(|writer| kernel.thread(ThreadId(writer)));
    let Some(writer) = writer else { return false };
    let is_live_patch = match replacement {
        Replacement::Concurrent => true,
        // This might as well be new code that was handed over too early, so the flush must be about to come.
        Replacement::Atomic => writer.waiting_for.is_none() && stands_alone(memory, space, pc, length),
        Replacement::Equivalent | Replacement::Unpredictable => false,
    };
    if is_live_patch {
        let writer = writer.id.0;
        kernel.memory_mut().accept_patch(space, pc, length, writer);
    }
    is_live_patch
}

/// Whether the words around these bytes are fresh. A fetch may mix the old and the new of two that have changed.
fn stands_alone(memory: &Memory, space: SpaceId, pc: u64, length: usize) -> bool {
    let neighbours = [pc.wrapping_sub(4), pc.wrapping_add(length as u64)];
    neighbours.into_iter().all(|address| memory.staleness(space, address, &mut [0; 4]).is_none())
}
