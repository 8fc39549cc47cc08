//! The `stale-code` check. Memory models the instruction cache and engines decline stale bytes; this words it.

use crate::{
    Cause, Fault,
    diagnosis::how_to_flush,
    report::hex,
    runner::{LONGEST_INSTRUCTION, Now},
};

/// The instruction at pc was written and not flushed.
pub(crate) fn violation(now: &Now<'_>) -> Fault {
    let (pc, mode) = (now.registers.pc, now.registers.mode(now.arch));
    let how = how_to_flush(now.arch);
    let hint = format!(
        "call __builtin___clear_cache(start, end) after the last write to the code and before running it ({how})"
    );
    let mut fault = Fault::new(Cause::StaleCode, pc, "ran code that was written and not flushed", hint);
    let mut old = [0; LONGEST_INSTRUCTION];
    let length = now.memory.peek_flushed(now.space, pc, &mut old);
    let instruction = trapbox_isa::disassemble(now.arch, mode, &old[..length], pc);
    let old = &old[..instruction.length.into()];
    let seen = if old.iter().all(|byte| *byte == 0) {
        "zeros".to_owned()
    } else {
        format!("`{}` ({})", instruction.text, hex(old))
    };
    fault.details.push(format!("a real CPU's instruction cache may still hold {seen} at {pc:#x}"));
    fault
}
