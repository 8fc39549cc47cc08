//! gdb calls a function, as in `print f(1)`, by changing registers, continuing, and changing them back. Where that
//! has left no trace it is cut out of history: it then neither shifts the schedule nor lies in the way back.

use std::ops::Range;

use trapbox_linux::{Kernel, ThreadId};
use trapbox_machine::{Registers, SpaceId, memory::PAGE_SIZE};

use super::timeline::Bookmark;

/// So much below the stack pointer is the call's to overwrite.
const SCRATCH_STACK: u64 = 64 << 10;

/// Where the guest was before the first edit of what may become a call.
pub(super) struct Excursion {
    pub thread: ThreadId,
    pub origin: Bookmark,
    pub was_reported: bool,
}

/// The thread's stack below all that is in use.
pub(super) fn scratch_stack(kernel: &Kernel, thread: ThreadId) -> Range<u64> {
    let arch = kernel.cpu().arch();
    let Some(view) = kernel.thread(thread) else { return 0..0 };
    let end = view.registers.sp(arch).saturating_sub(arch.convention().red_zone);
    let bottom = kernel.memory().mapping(view.space, end).map_or(end, |stack| stack.start);
    bottom.max(end.saturating_sub(SCRATCH_STACK))..end
}

impl Excursion {
    /// Whether the thread is below the frame that it was in, as it is all through a call.
    pub fn is_under_way(&self, kernel: &Kernel) -> bool {
        let sp = |kernel: &Kernel| Some(kernel.thread(self.thread)?.registers.sp(kernel.cpu().arch()));
        sp(kernel).is_some_and(|now| Some(now) < sp(self.origin.kernel()))
    }

    pub fn has_left_no_trace(&self, kernel: &Kernel) -> bool {
        let origin = self.origin.kernel();
        let (Some(before), Some(after)) = (origin.thread(self.thread), kernel.thread(self.thread)) else {
            return false;
        };
        let instructions = kernel.instructions().saturating_sub(origin.instructions());
        // An instruction takes a nanosecond, and a syscall longer.
        let made_no_syscall = kernel.nanoseconds().checked_sub(origin.nanoseconds()) == Some(instructions);
        let restored = Registers { reservation: before.registers.reservation, ..after.registers.clone() };
        instructions > 0
            && made_no_syscall
            && restored == *before.registers
            && is_memory_unchanged(origin, kernel, after.space, &scratch_stack(origin, self.thread))
    }
}

fn is_memory_unchanged(before: &Kernel, after: &Kernel, space: SpaceId, ignored: &Range<u64>) -> bool {
    let is_page_unchanged = |address: u64| {
        let [old, new] = [before, after].map(|kernel| {
            let mut page = [0; PAGE_SIZE as usize];
            kernel.memory().peek(space, address, &mut page);
            page
        });
        old == new || (address..).zip(old.iter().zip(&new)).all(|(at, (old, new))| old == new || ignored.contains(&at))
    };
    let memory = after.memory();
    memory.mappings(space).flat_map(|mapping| memory.written_pages(space, mapping)).all(is_page_unchanged)
}
