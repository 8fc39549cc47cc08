//! The `stale-code` check. Memory models the instruction cache and engines decline stale bytes; this words it.

use trapbox_machine::memory::{Staleness, UnflushedPatch};

use crate::{
    Cause, Fault,
    investigation::diagnosis::how_to_flush,
    report::hex,
    runner::{LONGEST_INSTRUCTION, Now},
};

const AARCH64_SEQUENCE: &str =
    "flush with dc cvau, dsb ish, ic ivau, dsb ish and isb, in that order, or call __builtin___clear_cache(start, end)";

/// The instruction at pc, of `length` bytes, was written and not flushed.
pub(super) fn stale_instruction(now: &Now<'_>, length: usize) -> Fault {
    let pc = now.registers.pc;
    let mut old = [0; LONGEST_INSTRUCTION];
    now.memory.peek(now.space, pc, &mut old);
    let why = now.memory.staleness(now.space, pc, &mut old[..length]).unwrap_or(Staleness::NotFlushed);
    let (reason, hint) = explain(now, why);
    let mut fault = Fault::new(Cause::StaleCode, pc, "ran code that was written and not flushed", hint);
    let instruction = trapbox_isa::disassemble(now.arch, now.registers.mode(now.arch), &old, pc);
    let old = &old[..instruction.length.into()];
    let seen = if old.iter().all(|byte| *byte == 0) {
        "zeros".to_owned()
    } else {
        format!("`{}` ({})", instruction.text, hex(old))
    };
    fault.details.push(format!("a real CPU's instruction cache may still hold {seen} at {pc:#x}"));
    fault.details.extend(reason);
    fault
}

/// The current thread is exiting, and still owes the flush of a live patch.
pub(super) fn abandoned_patch(now: &Now<'_>, UnflushedPatch { address, run_by }: UnflushedPatch) -> Fault {
    let summary = "a thread exits without flushing code that it wrote and another thread ran";
    let mut fault = Fault::new(Cause::StaleCode, address, summary, usual_hint(now));
    fault.details.push(format!(
        "thread {run_by} ran the instruction at {address:#x}; on a real CPU it may run the old one for ever"
    ));
    fault
}

fn usual_hint(now: &Now<'_>) -> String {
    let how = how_to_flush(now.arch);
    format!("call __builtin___clear_cache(start, end) after the last write to the code and before running it ({how})")
}

/// What fell short, where there was a flush of sorts, and the hint.
fn explain(now: &Now<'_>, why: Staleness) -> (Option<String>, String) {
    let told = |reason: &str, hint: &str| (Some(reason.to_owned()), hint.to_owned());
    match why {
        Staleness::NotFlushed | Staleness::WrittenByKernel if now.kernel.has_run_bare_fence_i(now.thread) => told(
            "this thread ran fence.i, which covers only its hart of the moment, and Linux may move it to another",
            "call __builtin___clear_cache(start, end); fence.i is enough only for a thread that is pinned to one \
             processor or has called prctl(PR_RISCV_SET_ICACHE_FLUSH_CTX)",
        ),
        Staleness::NotFlushed => (None, usual_hint(now)),
        Staleness::WrittenByKernel => {
            told("a syscall wrote to the file, and Linux doesn't flush a page that is already mapped", &usual_hint(now))
        }
        Staleness::NotInvalidated => told("the line was cleaned, and no ic ivau followed", AARCH64_SEQUENCE),
        Staleness::NoBarrierBeforeInvalidation => {
            told("the flush lacks a barrier: no dsb completed dc cvau before ic ivau", AARCH64_SEQUENCE)
        }
        Staleness::NoBarrierAfterInvalidation => {
            told("the flush lacks a barrier: no dsb has completed ic ivau", AARCH64_SEQUENCE)
        }
        Staleness::NotSynchronized => {
            told("the flush lacks a barrier: no isb has dropped what the CPU fetched before it", AARCH64_SEQUENCE)
        }
        Staleness::FlushedThrough(other) => told(
            &format!(
                "the page was flushed at its other address, {other:#x}, and {}'s instruction cache is virtually indexed",
                now.cpu.name()
            ),
            "flush the addresses at which the code runs, not those through which it was written",
        ),
        Staleness::FlushedByOtherProcess => told(
            "another process has flushed since, but that covers only the harts that it runs on",
            "call __builtin___clear_cache(start, end) in every process that runs the code",
        ),
        Staleness::FlushedByOtherThread => told(
            "another thread has flushed since, but for itself alone: by fence.i or SYS_RISCV_FLUSH_ICACHE_LOCAL",
            "call __builtin___clear_cache(start, end), which covers all threads of the process",
        ),
    }
}
