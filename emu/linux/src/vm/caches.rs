//! The flushes of instruction caches whose reach depends on threads and processors.

use crate::{
    Errno, Kernel, ThreadId,
    errno::require,
    process::Thread,
    syscall::{Call, SysResult},
};

impl Kernel {
    /// Flushes the caches of RISC-V harts for `thread` and for those of its process that `shares_flush` picks.
    fn flush_harts(&mut self, thread: ThreadId, shares_flush: impl Fn(&Thread) -> bool) {
        let space = self.threads[thread].space;
        let (mut reached, mut missed) = (Vec::new(), Vec::new());
        for other in self.processes[self.threads[thread].pid].threads.iter().map(|&id| &self.threads[id]) {
            let list = if other.id == thread || shares_flush(other) { &mut reached } else { &mut missed };
            list.push(other.id.0);
        }
        self.memory.flush_process(space, &reached, &missed);
    }

    /// `flush_icache_mm` in arch/riscv/mm/cacheflush.c.
    pub(crate) fn flush_process(&mut self, thread: ThreadId) {
        self.flush_harts(thread, |_| true);
    }

    /// The same with `local` set, which promises the new code to this thread alone.
    pub(crate) fn flush_thread(&mut self, thread: ThreadId) {
        self.flush_harts(thread, |_| false);
    }

    /// RISC-V's `fence.i` covers only the hart that runs it, and Linux may move a thread at any time. So it counts only
    /// where the thread can't move, or has asked for a flush at each move: Documentation/arch/riscv/cmodx.rst.
    pub fn fence_i(&mut self, thread: ThreadId) {
        let policy = self.threads[thread].policy;
        let is_pinned = policy.affinity.count_ones() == 1;
        if is_pinned || policy.flushes_at_migration {
            self.flush_harts(thread, |other| is_pinned && other.policy.affinity == policy.affinity);
        } else {
            self.threads[thread].policy.has_run_bare_fence_i = true;
        }
    }

    /// Whether the thread has run a `fence.i` that didn't count.
    pub fn has_run_bare_fence_i(&self, thread: ThreadId) -> bool {
        self.threads.get(thread).is_some_and(|thread| thread.policy.has_run_bare_fence_i)
    }
}

/// `prctl`'s `PR_RISCV_SET_ICACHE_FLUSH_CTX`.
pub(crate) fn set_icache_flush_context(call: &mut Call<'_>) -> SysResult {
    const SW_FENCEI_ON: u64 = 0;
    const SW_FENCEI_OFF: u64 = 1;
    const SCOPE_PER_PROCESS: u64 = 0;
    const SCOPE_PER_THREAD: u64 = 1;
    let [_, context, scope, ..] = call.args;
    require(matches!(context, SW_FENCEI_ON | SW_FENCEI_OFF), Errno::EINVAL)?;
    let threads = match scope {
        SCOPE_PER_PROCESS => call.process().threads.iter().copied().collect(),
        SCOPE_PER_THREAD => vec![call.thread],
        _ => return Err(Errno::EINVAL.into()),
    };
    for thread in threads {
        call.kernel.threads[thread].policy.flushes_at_migration = context == SW_FENCEI_ON;
    }
    Ok(0)
}
