//! Seeded damage to real files. Any answer will do but a panic, a hang or a large allocation.

use std::{fs, ops::Range, process::Command};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use tempfile::TempDir;
use trapbox_loader::{Executable, Image};
use trapbox_unwind::{Module, Process, Registers, Unwinder};

use super::{cores::gdb_core, shapes};
use crate::support::{Arch, finish};

fn seeded() -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16])
}

/// Overwrites a few fields in one of `parts`, often with an extreme value.
fn damaged(whole: &[u8], parts: &[Range<usize>], chance: &mut TestRng) -> Vec<u8> {
    let (mut bytes, part) = (whole.to_vec(), &parts[chance.random_range(0..parts.len())]);
    for _ in 0..chance.random_range(1..6) {
        let size = 1 << chance.random_range(0..4);
        let at = chance.random_range(part.clone()) / size * size;
        let value =
            [0, u64::MAX, u64::MAX >> 1, chance.random(), chance.random_range(0..256)][chance.random_range(0..5)];
        bytes[at..].iter_mut().zip(&value.to_le_bytes()[..size]).for_each(|(byte, value)| *byte = *value);
    }
    bytes
}

/// Every word of its memory is an address in the module.
struct Looping(Module, u64);

impl Process for Looping {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        buffer.iter_mut().zip(self.1.to_le_bytes()).for_each(|(byte, value)| *byte = value);
        address >= 1 << 30
    }

    fn module(&self, address: u64) -> Option<Module> {
        self.0.contains(address).then(|| self.0.clone())
    }
}

#[test]
fn damaged_programs_are_read_or_refused() {
    let (mut chance, mut walked) = (seeded(), 0);
    for arch in Arch::ALL {
        let whole = fs::read(shapes(arch, &[])).unwrap();
        let image = Image::parse(&whole[..]).unwrap();
        let functions = ["leaf", "sized", "main"].map(|name| image.symbols().named(name).unwrap().pointer() + 8);
        let sections = image.sections().iter().map(|section| image.section_bytes(section).unwrap().as_ptr_range());
        let offset = |pointer: *const u8| pointer.addr() - image.bytes().as_ptr().addr();
        let mut parts: Vec<_> =
            sections.map(|it| offset(it.start)..offset(it.end)).filter(|it| it.len() > 64).collect();
        parts.extend([0..64, 0..700, whole.len() - 2000..whole.len()]);
        for _ in 0..1000 {
            let bytes = damaged(&whole, &parts, &mut chance);
            let read_at = |offset, buffer: &mut [u8]| std::io::Read::read_exact(&mut &bytes[offset as usize..], buffer);
            drop(Executable::read(bytes.len() as u64, &read_at));
            let Ok(module) = Module::parse(&bytes, 0) else { continue };
            for pc in functions {
                let mut registers = Registers::new(arch, pc);
                arch.registers().iter().for_each(|register| drop(registers.set(register.name, 1 << 31)));
                assert!(!module.locate(pc).is_empty());
                walked += Unwinder::new(&Looping(module.clone(), pc)).max_frames(8).walk(registers).count();
            }
        }
    }
    assert!(walked > 12_000, "{walked}");
}

#[test]
fn damaged_cores_are_explained_or_refused() {
    let (folder, mut chance) = (TempDir::new().unwrap(), seeded());
    let program = shapes(Arch::host().unwrap(), &["-static"]);
    let core = gdb_core(&program, "chain", &folder);
    let whole = fs::read(&core).unwrap();
    let find = |text: &[u8]| whole.windows(text.len()).position(|window| window == text).unwrap();
    let (notes, files) = (find(b"CORE\0"), find(b"ELIFCORE"));
    let parts = [0..800, 64..800, notes..notes + 600, files - 700..files + 200];
    for round in 0..100 {
        fs::write(&core, damaged(&whole, &parts, &mut chance)).unwrap();
        let mut limited = Command::new("sh");
        limited.args(["-c", "ulimit -t 10; exec \"$@\"", "-", env!("CARGO_BIN_EXE_trapbox"), "explain", "--exe"]);
        let finished = finish(limited.arg(&program).arg(&core));
        assert!(matches!(finished.status, 0 | 126), "round {round}: {finished:?}");
    }
}
