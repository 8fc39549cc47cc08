//! Core files.

use super::{
    Folder,
    elf::{CORE, ENTRY, Elf, PROGRAM, words},
};

const STACK: u64 = 0x1000_0000;

/// Threads that all run at the start of a function that calls itself, on one deep stack.
fn core(threads: usize, change: impl Fn(&mut Elf)) -> Folder {
    let mut status = [0; 42];
    (status[14 + 16], status[14 + 19]) = (ENTRY + 5, STACK);
    let note = [&words(&[5 | 336 << 32])[..], b"\x01\0\0\0CORE\0\0\0\0", &words(&status)].concat();
    let mut elf = Elf::new(CORE, &[]);
    for (kind, bytes) in [(4, note.repeat(threads)), (1, words(&[ENTRY + 5; 2048]))] {
        let offset = elf.append(&bytes);
        elf.segments.push([kind, 6, offset, STACK, bytes.len() as u64]);
    }
    change(&mut elf);
    let mut program = Elf::new(PROGRAM, &[0xe8, 0xfb, 0xff, 0xff, 0xff, 0xc3]);
    program.symbols(&"f".repeat(4000), 1);
    let mut program = program.finish();
    // A stack ends at the entry point.
    program[24..32].fill(0);
    Folder::with("core", elf.finish()).and("program", program)
}

const EXPLAIN: &str = "explain core --exe program";

#[test]
fn too_many_threads_or_mappings_are_refused() {
    core(65_537, |_| {}).assert_says(EXPLAIN, 126, "65537 threads, and the limit is 65536");
    let mappings = |count| move |elf: &mut Elf| elf.segments.extend(vec![elf.segments[1]; count]);
    core(1, mappings(1 << 18)).assert_says(EXPLAIN, 126, "262146 segments, and the limit is 262144");
    core(1, mappings(10_000)).assert_says(EXPLAIN, 126, "its segments overlap");
    core(1, |elf| elf.segments[0][4] = 1 << 40).assert_says(EXPLAIN, 126, "bytes of notes, and the limit is 268435456");
}

#[test]
fn the_stacks_of_many_threads_share_one_limit() {
    core(65_536, |_| {}).assert_says(EXPLAIN, 0, "too-deep");
}
