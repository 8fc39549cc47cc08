//! The argument of `--cpu`.

use trapbox_machine::Arch;

use crate::{
    Cpu,
    arch::{isa, riscv64},
    extension::{Catalog, Profile, Set},
};

/// A CPU name that can't be used, with the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CpuError(pub(crate) String);

impl Cpu {
    /// Reads `NAME[,+ext,-ext]`, from left to right. Adding an extension adds what it requires, and removing one
    /// removes what requires it. Without a name, the changes apply to the default profile.
    pub fn parse(arch: Arch, text: &str) -> Result<Self, CpuError> {
        let catalog = isa(arch).catalog;
        // Compilers write `cortex-a53+crc`.
        let text = text.to_ascii_lowercase().replace('+', ",+");
        let mut parts: Vec<&str> = text.split(',').map(str::trim).filter(|part| !part.is_empty()).collect();
        match parts.first() {
            None => return Err(CpuError(format!("the CPU name is empty: {}", choices(arch)))),
            Some(first) if first.starts_with(['+', '-']) => parts.insert(0, catalog.default_profile),
            Some(_) => {}
        }
        let (profile, base) = starting_point(arch, parts[0])?;
        let start = catalog.with_required(base);
        let extensions = parts[1..].iter().try_fold(start, |set, change| apply(arch, set, change))?;
        Ok(Self::new(arch, &parts.join(","), profile, extensions))
    }
}

fn starting_point(arch: Arch, name: &str) -> Result<(&'static Profile, Set), CpuError> {
    let catalog = isa(arch).catalog;
    if let Some(known) = catalog.cpu(name) {
        return Ok(known);
    }
    if arch == Arch::Riscv64 && (name.starts_with("rv64") || name.starts_with("rv32")) {
        return Ok((&catalog.profiles[0], riscv64::parse_isa_string(name)?));
    }
    let problem = match Arch::ALL.into_iter().find(|other| isa(*other).catalog.cpu(name).is_some()) {
        Some(other) => format!("{name} is a CPU for {other}, and this code is for {arch}"),
        None => {
            let names = catalog.profiles.iter().map(|profile| profile.name);
            format!("unknown {arch} CPU {name:?}{}", suggestion(name, names))
        }
    };
    Err(CpuError(format!("{problem}: {}", choices(arch))))
}

fn choices(arch: Arch) -> String {
    let names: Vec<_> = isa(arch).catalog.profiles.iter().map(|profile| profile.name).collect();
    let isa_string = if arch == Arch::Riscv64 { ", or an ISA string such as rv64gc_zba_zbb" } else { "" };
    format!("use one of {}{isa_string}", names.join(", "))
}

fn apply(arch: Arch, set: Set, change: &str) -> Result<Set, CpuError> {
    let catalog = isa(arch).catalog;
    let removed = change.strip_prefix('-').or_else(|| change.strip_prefix("+no"));
    // qemu-user writes `neon=off`.
    let removed = removed.or_else(|| change.strip_suffix("=off").or(change.strip_suffix("=false")));
    let added = change.strip_prefix('+').or_else(|| change.strip_suffix("=on").or(change.strip_suffix("=true")));
    match (removed, added) {
        (Some(name), _) => remove(catalog, set, find_extension(arch, name)?),
        (None, Some(name)) => Ok(catalog.with_required(set | find_extension(arch, name)?)),
        (None, None) => {
            let name = change.split('=').next().unwrap_or(change).escape_debug();
            Err(CpuError(format!(
                "{change:?} has no sign: write +{name} to add the extension, or -{name} to remove it"
            )))
        }
    }
}

fn remove(catalog: &Catalog, set: Set, unwanted: Set) -> Result<Set, CpuError> {
    match catalog.names(unwanted & catalog.with_required(catalog.mandatory)).next() {
        Some(name) => Err(CpuError(format!("{name} can't be removed: every CPU of this architecture has it"))),
        None => Ok(set - catalog.with_dependents(unwanted)),
    }
}

pub(crate) fn find_extension(arch: Arch, name: &str) -> Result<Set, CpuError> {
    let catalog = isa(arch).catalog;
    catalog.find(name).ok_or_else(|| {
        let close = suggestion(name, catalog.spellings().map(|(spelling, _)| spelling));
        CpuError(format!("unknown {arch} extension {name:?}{close}: `trapbox cpus --arch {arch}` lists them all"))
    })
}

fn suggestion(wrong: &str, names: impl Iterator<Item = &'static str>) -> String {
    let distance =
        |name: &str| if wrong.len() > 2 && name.ends_with(wrong) { 1 } else { strsim::osa_distance(wrong, name) };
    let closest = names.min_by_key(|name| distance(name)).filter(|name| distance(name) <= wrong.len().div_ceil(4));
    closest.map(|name| format!(" (did you mean {name}?)")).unwrap_or_default()
}
