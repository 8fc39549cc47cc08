//! The instructions that engines decline: those that need the clock, the kernel or entropy, and those that trap.

use std::ops::Range;

use trapbox_linux::ThreadId;
use trapbox_machine::{
    Job, Probes, Random, Stop,
    memory::{CACHE_LINE, CacheOperation},
};
use trapbox_semantics::{
    Platform, Refusal,
    ir::{CacheMaintenance, Query},
};

use super::{End, Guest, Runner, Stretch, Violation, stale};

/// What one instruction may learn of the world, and what it has asked of it.
pub(crate) struct World {
    nanoseconds: u64,
    entropy: Random,
    maintenance: Option<(CacheMaintenance, u64)>,
}

impl World {
    pub fn new(nanoseconds: u64, entropy: Random) -> Self {
        Self { nanoseconds, entropy, maintenance: None }
    }
}

impl Platform for World {
    fn answer(&mut self, query: Query) -> u64 {
        match query {
            Query::Counter { hertz } => (u128::from(self.nanoseconds) * u128::from(hertz) / 1_000_000_000) as u64,
            Query::Random => self.entropy.bits(),
        }
    }

    fn maintain(&mut self, operation: CacheMaintenance, address: u64) {
        self.maintenance = Some((operation, address));
    }
}

impl Runner {
    /// Runs the instruction at the thread's pc in the interpreter.
    pub(super) fn assist(
        &mut self,
        guest: &mut Guest,
        thread: ThreadId,
        mut probes: Probes<'_>,
        stretch: &mut Stretch,
    ) {
        let entropy = Random(self.seed.rotate_left(32) ^ guest.kernel.instructions());
        let mut world = World::new(guest.kernel.nanoseconds(), entropy);
        let (registers, memory, space) = guest.kernel.context(thread);
        let job = Job { registers, memory, space, budget: 1, probes: probes.reborrow() };
        match self.interpreter.step(job, Some(&mut world)) {
            Ok(stop) => {
                guest.kernel.retire(thread, 1);
                stretch.retired += 1;
                if let Some(Stop::Watched { pc, accesses }) = stop {
                    stretch.watched = Some((pc, accesses));
                }
                stretch.flushed =
                    world.maintenance.and_then(|(operation, address)| maintain(guest, thread, operation, address));
            }
            Err(Refusal::Trap(trap)) => self.raise(guest, thread, trap),
            Err(Refusal::Stale(length)) if stale::tolerate(&mut guest.kernel, thread, length) => {}
            Err(Refusal::Stale(length)) => {
                guest.end = Some(End::Violation(thread, Violation::StaleInstruction { length }));
            }
            Err(Refusal::NeedsPlatform) => unreachable!("it was given one"),
        }
    }

    /// Ends the run if the thread's syscall is its exit, and it still owes the flush of a live patch.
    pub(super) fn check_flush_before_exit(&self, guest: &mut Guest, thread: ThreadId) {
        if let Some(patch) = guest.kernel.memory().unflushed_patch()
            && matches!(guest.kernel.requested_syscall(thread).name, Some("exit" | "exit_group"))
        {
            guest.end = Some(End::Violation(thread, Violation::AbandonedPatch(patch)));
        }
    }
}

/// Returns the addresses whose instructions the operation is meant to flush.
fn maintain(guest: &mut Guest, thread: ThreadId, operation: CacheMaintenance, address: u64) -> Option<Range<u64>> {
    let (_, memory, space) = guest.kernel.context(thread);
    match operation {
        CacheMaintenance::CleanDataLine => memory.issue_cache_operation(space, address, CacheOperation::CleanData),
        CacheMaintenance::Complete => memory.complete_cache_operations(),
        CacheMaintenance::InvalidateInstructionLine => {
            memory.issue_cache_operation(space, address, CacheOperation::InvalidateInstructions);
            let line = address / CACHE_LINE * CACHE_LINE;
            return Some(line..line.saturating_add(CACHE_LINE));
        }
        CacheMaintenance::FlushHart => {
            guest.kernel.fence_i(thread);
            return Some(0..u64::MAX);
        }
    }
    None
}
