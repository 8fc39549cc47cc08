//! Each fuzz target on its seeds, whole and with seeded damage.

use std::{fs, panic, process::Command};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

/// A name, a body and a number of rounds.
type Target = (&'static str, fn(&[u8]) -> bool, usize);

const TARGETS: [Target; 9] = [
    ("program", super::program, 3000),
    ("scan", super::scan, 600),
    ("object", super::object, 2000),
    ("load", super::load, 300),
    ("core", super::core, 300),
    ("unwind", super::unwind, 3000),
    ("paste", super::paste, 3000),
    ("manifest", super::manifest, 300),
    ("text", super::text, 3000),
];

/// Overwrites a few fields, often with an extreme value or with other bytes of the same file. Headers are at its ends.
fn damaged(whole: &[u8], chance: &mut TestRng) -> Vec<u8> {
    let (mut bytes, length) = (whole.to_vec(), whole.len());
    let parts = [0..length, 0..length, 0..length.min(128), 0..length.min(1024), length.saturating_sub(1024)..length];
    let part = &parts[chance.random_range(0..parts.len())];
    for _ in 0..chance.random_range(1..6) {
        let size = 1 << chance.random_range(0..4);
        let at = chance.random_range(part.clone()) / size * size;
        let numbers = [0, u64::MAX, u64::MAX >> 1, chance.random(), chance.random_range(0..256)].map(u64::to_le_bytes);
        let value = numbers.get(chance.random_range(0..8)).map_or(&whole[chance.random_range(0..length)..], |it| it);
        bytes[at..].iter_mut().zip(value).take(size).for_each(|(byte, value)| *byte = *value);
    }
    bytes.truncate(if chance.random_ratio(1, 20) { chance.random_range(0..length) } else { length });
    bytes
}

#[test]
fn damaged_inputs_are_read_or_refused() {
    let corpus = tempfile::TempDir::new().unwrap();
    assert!(
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).arg(corpus.path()).status().unwrap().success()
    );
    for (name, body, rounds) in TARGETS {
        let mut paths: Vec<_> = fs::read_dir(corpus.path().join(name)).unwrap().map(|it| it.unwrap().path()).collect();
        paths.sort();
        let seeds: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
        let refused: Vec<_> = paths.iter().zip(&seeds).filter(|(_, seed)| !body(seed)).map(|it| it.0).collect();
        // Not every text suits every architecture.
        assert!(refused.len() <= if name == "paste" { seeds.len() / 2 } else { 0 }, "{refused:?}");

        let mut chance = TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]);
        let accepted = seeds.iter().cycle().take(rounds).filter(|seed| {
            let input = damaged(seed, &mut chance);
            panic::catch_unwind(|| body(&input)).unwrap_or_else(|_| {
                let (_, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
                fs::write(&path, &input).unwrap();
                panic!("the target {name} fails on {}", path.display())
            })
        });
        assert!((1..rounds).contains(&accepted.count()), "the damage must matter to {name}, but not always");
    }
}
