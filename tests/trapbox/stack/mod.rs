//! Stacks: from tables, frame pointers, code and the record of calls; debug files, JITs, the `cfi` check and cores.

mod cfi;
pub mod cores;
mod debug_files;
mod generated;
mod jumps;
mod shapes;

use std::path::PathBuf;

use trapbox::{Frame, report::Method};

use crate::support::{Arch, build};

pub fn shapes(arch: Arch, flags: &[&str]) -> PathBuf {
    build(arch, "stack/shapes.c", &[&["-fno-stack-protector", "-funwind-tables"], flags].concat())
}

/// The user's functions and signal frames, innermost first, in one line.
pub fn names(frames: &[Frame]) -> String {
    let kept = frames.iter().filter(|frame| !frame.system || frame.function.as_deref() == Some("<signal>"));
    kept.map(|frame| frame.function.as_deref().unwrap_or("?")).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn frame<'a>(frames: &'a [Frame], function: &str) -> &'a Frame {
    let found = frames.iter().find(|frame| frame.function.as_deref() == Some(function));
    found.unwrap_or_else(|| panic!("no {function} in {}", names(frames)))
}

/// The table that the compiler's `-g -funwind-tables` gives precedence to.
fn best_table(arch: Arch) -> Method {
    if arch == Arch::Arm { Method::DebugFrame } else { Method::EhFrame }
}
