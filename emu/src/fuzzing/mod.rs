//! What the targets in `fuzz/` do with an input. The tests run the same on seeded damage. No release has this module.
//!
//! Each function says whether its input was accepted, and panics where a reader's answer breaks a promise.

mod binaries;
mod stacks;
#[cfg(test)]
mod tests;
mod texts;

use std::path::PathBuf;

pub use binaries::{core, load, object, program, scan};
pub use stacks::unwind;
use tempfile::TempDir;
pub use texts::{manifest, paste, text};

use crate::{Report, report::printable};

/// Between the files of one input.
const SEPARATOR: &[u8] = b"\n=next file=\n";

/// Those that the input lacks are empty.
fn files<const COUNT: usize>(mut input: &[u8]) -> [&[u8]; COUNT] {
    std::array::from_fn(|_| {
        let end = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(input.len());
        let file = &input[..end];
        input = input.get(end + SEPARATOR.len()..).unwrap_or_default();
        file
    })
}

/// A folder with these files, and their paths. It is all that a guest gets to see.
fn folder_with<const COUNT: usize>(files: [(&str, &[u8]); COUNT]) -> (TempDir, [PathBuf; COUNT]) {
    let folder = TempDir::new().unwrap();
    let paths = files.map(|(name, bytes)| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, bytes)).unwrap();
        path
    });
    (folder, paths)
}

fn assert_printable(text: &str) {
    text.split('\n').for_each(|line| assert_eq!(printable(line), line));
}

fn assert_sound(report: &Report) {
    [report.text(), report.snapshot(), report.json()].iter().for_each(|text| assert_printable(text));
    assert_eq!(&Report::from_json(&report.json()).unwrap(), report);
}
