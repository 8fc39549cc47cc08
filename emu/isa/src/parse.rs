//! The argument of `--cpu`.

use trapbox_machine::Arch;

use crate::{
    Cpu,
    arch::{isa, riscv64},
    extension::{Base, Catalog, Set},
};

const ON: [&str; 3] = ["on", "true", "yes"];
const OFF: [&str; 3] = ["off", "false", "no"];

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
        let (mut base, mut named) = starting_point(arch, parts[0])?;
        base.extensions = catalog.with_required(base.extensions);
        for text in &parts[1..] {
            match change(arch, text)? {
                Change::Add(added) => {
                    base.extensions = catalog.with_required(base.extensions | added);
                    named |= added;
                }
                Change::Remove(unwanted) => base.extensions = remove(catalog, base.extensions, unwanted)?,
                Change::Nothing => {}
            }
        }
        let mut cpu = Self::new(arch, &parts.join(","), base);
        cpu.named = named;
        Ok(cpu)
    }
}

/// With the extensions that the name spells out.
fn starting_point(arch: Arch, name: &str) -> Result<(Base, Set), CpuError> {
    let catalog = isa(arch).catalog;
    if let Some(known) = catalog.cpu(name).or_else(|| catalog.cpu(without_qemu_variant(arch, name))) {
        return Ok((known, Set::NONE));
    }
    if arch == Arch::Riscv64 && (name.starts_with("rv64") || name.starts_with("rv32")) {
        let extensions = riscv64::parse_isa_string(name)?;
        return Ok((Base { extensions, ..Base::from(&catalog.profiles[0]) }, extensions));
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

/// qemu's variants of an x86 model, such as `Haswell-v4` and `Haswell-noTSX-IBRS`, differ in nothing that runs here.
fn without_qemu_variant(arch: Arch, name: &str) -> &str {
    if arch != Arch::X86_64 || name.starts_with("x86-64") {
        return name;
    }
    let unversioned = name.trim_end_matches(|character: char| character.is_ascii_digit()).strip_suffix("-v");
    unversioned.unwrap_or(name).trim_end_matches("-ibrs").trim_end_matches("-notsx")
}

enum Change {
    Add(Set),
    Remove(Set),
    Nothing,
}

/// Those of qemu's CPU properties that are no extension's name.
fn qemu_property(arch: Arch, text: &str) -> Option<Change> {
    let (name, value) = text.split_once('=').unwrap_or((text, "on"));
    let is_vector_length = name.strip_prefix("sve").and_then(|bits| bits.parse::<u32>().ok()) >= Some(128);
    let add = |extension| isa(arch).catalog.find(extension).map(Change::Add);
    match (arch, name) {
        (Arch::Aarch64, _) if is_vector_length && OFF.contains(&value) => Some(Change::Nothing),
        (Arch::Aarch64, _) if is_vector_length => add("sve"),
        (Arch::Aarch64, "sve-default-vector-length" | "sve-max-vq") => add("sve"),
        (Arch::Riscv64, "vlen" | "elen" | "vext_spec" | "rvv_ta_all_1s" | "rvv_ma_all_1s") => add("v"),
        // How codes are computed, what only a kernel sees, and how qemu treats what its host lacks.
        (Arch::Aarch64, "pauth-impdef" | "pauth-qarma3" | "pauth-qarma5" | "lpa2" | "pmu") => Some(Change::Nothing),
        (Arch::X86_64, "check" | "enforce" | "migratable") => Some(Change::Nothing),
        _ => None,
    }
}

fn change(arch: Arch, change: &str) -> Result<Change, CpuError> {
    if let Some(property) = qemu_property(arch, change) {
        return Ok(property);
    }
    // qemu-user writes `neon=off`.
    let set_to = |values: [&str; 3]| change.split_once('=').filter(|(_, it)| values.contains(it)).map(|(name, _)| name);
    let removed = change.strip_prefix('-').or_else(|| change.strip_prefix("+no")).or_else(|| set_to(OFF));
    let added = change.strip_prefix('+').or_else(|| set_to(ON));
    match (removed, added) {
        (Some(name), _) => find_extension(arch, name).map(Change::Remove),
        (None, Some(name)) => find_extension(arch, name).map(Change::Add),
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
