//! ISA strings, as `-march`, `/proc/cpuinfo` and ELF attributes have them.

use trapbox_machine::Arch;

use super::extensions::{CATALOG, G, V};
use crate::{CpuError, extension::Set, parse::find_extension};

/// Promises about timing and memory, and parts of the base: none has instructions that could be missing.
const WITHOUT_INSTRUCTIONS: &[&str] =
    &["i", "h", "za64rs", "za128rs", "zic64b", "ziccamoa", "ziccif", "zicclsm", "ziccrse", "zicntr", "zihpm", "zkr"];

pub fn parse_isa_string(text: &str) -> Result<Set, CpuError> {
    let Some(rest) = text.strip_prefix("rv64") else {
        return Err(CpuError(format!("{text:?} is a 32-bit CPU, and trapbox runs only riscv64: start with rv64")));
    };
    if !rest.starts_with(['i', 'g']) {
        return Err(CpuError(format!("{text:?} has no base: an ISA string starts with rv64i or rv64g")));
    }
    rest.split('_').flat_map(names).try_fold(Set::NONE, |set, name| Ok(set | extension(name)?))
}

/// Single letters, and then at most one longer name, each without its version.
fn names(mut part: &str) -> Vec<&str> {
    let mut names = Vec::new();
    while let Some(first) = part.chars().next() {
        if matches!(first, 'z' | 's' | 'x') {
            names.push(without_version(part));
            break;
        }
        let (letter, rest) = part.split_at(first.len_utf8());
        names.push(letter);
        part = rest.trim_start_matches(is_digit);
        if part.len() < rest.len() && part.strip_prefix('p').is_some_and(|minor| minor.starts_with(is_digit)) {
            part = part[1..].trim_start_matches(is_digit);
        }
    }
    names
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

fn without_version(name: &str) -> &str {
    let shorter = name.trim_end_matches(is_digit);
    match shorter.strip_suffix('p') {
        Some(major) if shorter.len() < name.len() && major.ends_with(is_digit) => major.trim_end_matches(is_digit),
        _ => shorter,
    }
}

fn extension(name: &str) -> Result<Set, CpuError> {
    // The CPU's name is shown in reports, so even a name that means nothing here must be well formed.
    let is_in = |family: &str| name.starts_with(family) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_for_the_kernel = ["sm", "ss", "sv", "sh", "sd"].into_iter().any(is_in);
    if WITHOUT_INSTRUCTIONS.contains(&name) || is_for_the_kernel || is_in("zvl") {
        Ok(Set::NONE)
    } else if is_in("zve") {
        // The embedded subsets differ from V in element widths, which no encoding shows.
        Ok(V)
    } else {
        find_extension(Arch::Riscv64, name)
    }
}

/// Without the parts that other extensions in it imply, which older compilers don't know.
pub fn describe(set: Set) -> String {
    let implied = CATALOG.members(set).fold(Set::NONE, |implied, row| implied | row.requires) - G - V;
    let letters = CATALOG.names(set).filter(|name| name.len() == 1);
    let longer = CATALOG.names(set - implied).filter(|name| name.len() > 1).flat_map(|name| ["_", name]);
    ["rv64i"].into_iter().chain(letters).chain(longer).collect()
}
