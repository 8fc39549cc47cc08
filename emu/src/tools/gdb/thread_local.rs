//! Where glibc keeps a thread's copy of a module's thread-local variables.
//!
//! Each thread has a vector of two-word entries: its length at -1, the generation that it is up to date with at 0, and
//! then a block for each module. The dynamic loader has a chain of arrays that give each module's generation and
//! `link_map`.

use trapbox_machine::Slot;

use crate::runner::Now;

/// Bounds the search in a guest that has overwritten the chain.
const MOST_MODULES: u64 = 4096;

/// The pointer to the thread's vector lies at `offset` from its thread pointer. A static program has no `link_map`,
/// and gdb gives zero. `None` with another C library, and where the thread has no such block yet.
pub(super) fn block(now: &Now<'_>, (thread_pointer, offset): (Slot, i64), link_map: u64) -> Option<u64> {
    let (module, generation) = match link_map {
        0 => now.target().symbol("_dl_static_dtv").map(|_| (1, 0))?,
        _ => module_and_generation(now, link_map)?,
    };
    let vector = word(now, (now.registers.get(thread_pointer) as u64).wrapping_add_signed(offset), 0)?;
    let is_current = module <= word(now, vector, -2)? && generation <= word(now, vector, 0)?;
    let is_allocated = |block: &u64| ![0, now.arch.word_mask()].contains(block);
    word(now, vector, 2 * module as i64).filter(|block| is_current && is_allocated(block))
}

fn module_and_generation(now: &Now<'_>, link_map: u64) -> Option<(u64, u64)> {
    // glibc describes its fields to debuggers by three 32-bit numbers, of which the last is the offset.
    let field = now.target().symbol("_thread_db_rtld_global__dl_tls_dtv_slotinfo_list")?;
    let offset = now.memory.peek_number(now.space, field.checked_add(8)?, 4)?;
    let (mut array, mut index) = (word(now, now.target().symbol("_rtld_global")?.checked_add(offset)?, 0)?, 0);
    for module in 0..MOST_MODULES {
        // An array starts with its length and the next array.
        if index as u64 == word(now, array, 0)? {
            (array, index) = (word(now, array, 1)?, 0);
        }
        // Modules count from 1, and the entry before that holds a leftover.
        if module > 0 && word(now, array, 3 + 2 * index)? == link_map {
            return Some((module, word(now, array, 2 + 2 * index)?));
        }
        index += 1;
    }
    None
}

fn word(now: &Now<'_>, array: u64, index: i64) -> Option<u64> {
    let size = now.arch.word_size();
    now.memory.peek_number(now.space, array.wrapping_add_signed(index * size as i64), size)
}
