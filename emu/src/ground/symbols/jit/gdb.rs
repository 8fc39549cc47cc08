//! gdb's JIT interface: a list of ELF files in memory, which starts at `__jit_debug_descriptor`.

use std::collections::HashSet;

use trapbox_loader::{Binary, Image};
use trapbox_unwind::Module;

use super::{MOST_BYTES, copy};
use crate::ground::symbols::Target;

const ENTRY_LIMIT: usize = 1 << 16;

/// Newest first, as JITs link them. A file that can't be read gives a note.
pub(super) fn modules(target: &Target<'_>, notes: &mut Vec<String>) -> Vec<Module> {
    let word = target.arch.word_size() as u64;
    let (mut modules, mut seen, mut room) = (Vec::new(), HashSet::new(), MOST_BYTES);
    for descriptor in target.symbols("__jit_debug_descriptor") {
        // The descriptor: version, action, relevant entry, first entry. An entry: next, previous, address, size.
        let mut next = target.word(descriptor.wrapping_add(8 + word));
        while let Some(entry) = next.filter(|&entry| entry != 0 && seen.len() < ENTRY_LIMIT && seen.insert(entry)) {
            match read_entry(target, entry, &mut room) {
                Ok(module) => modules.push(module),
                Err(why) if notes.is_empty() => notes.push(format!("a file in gdb's JIT interface is not used: {why}")),
                Err(_) => {}
            }
            next = target.word(entry);
        }
    }
    modules
}

fn read_entry(target: &Target<'_>, entry: u64, room: &mut u64) -> Result<Module, String> {
    let word = target.arch.word_size() as u64;
    let address = target.word(entry.wrapping_add(2 * word));
    let size = target.memory.peek_number(target.space, entry.wrapping_add((3 * word).next_multiple_of(8)), 8);
    let (address, size) = address.zip(size).ok_or("its entry can't be read")?;
    *room = room.checked_sub(size).ok_or("it is too large")?;
    let bytes = copy(target, address, size).ok_or("its bytes can't be read")?;
    let image = Image::parse(&bytes).map_err(|error| error.to_string())?;
    if image.arch() != target.arch {
        return Err(format!("it is for {}", image.arch()));
    }
    Ok(Module::from_binary(Binary::new(image)))
}
