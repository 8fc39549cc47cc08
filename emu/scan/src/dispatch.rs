//! Code that runs only after a check of the CPU, and so is no finding.

use std::collections::{HashMap, HashSet};

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use serde::Serialize;
use trapbox_isa::{Description, Instruction, Operation, describe, disassemble_run};
use trapbox_loader::{FileKind, Image, SymbolKind};
use trapbox_machine::Arch;

use super::{
    allow::matches,
    arch::{Table, table},
    functions::{Functions, section_key},
    sweep::{Swept, Use},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Reason {
    /// An ifunc's resolver picks the function, or only such functions call it.
    Ifunc,
    OutlineAtomics,
    /// glibc or libgcc asks the CPU first.
    SystemLibrary,
}

pub(super) type Names = HashSet<String>;

/// Where a file has the C library in it, these are taken to be the library's.
const SYSTEM_FUNCTIONS: &[&str] = &[
    "_*",
    "pkey_*",
    "pthread_*",
    "*context",
    "*longjmp*",
    "*cpu_features*",
    "update_active*",
    "get_*",
    "uw_*",
    "*alloc*",
    "free",
    "*memalign",
];
const GUARDED_FUNCTIONS: &[&str] = &[
    "__gnu_Unwind_*_VFP_D_16_to_31",
    "execute_stack_op",
    "uw_update_context*",
    "_Unwind_*",
    "__arm_*",
    "_dl_runtime_*",
    "*__x86_rd*",
];
/// glibc's list of the variants of all its ifuncs.
const VARIANT_LIST: &str = "__libc_ifunc_impl_list";
/// How many calls away from a variant its helpers may be.
const HELPER_DEPTH: usize = 16;

pub(super) fn ifunc_names<'a>(images: impl Iterator<Item = &'a Image>) -> Names {
    let symbols = images.flat_map(|image| image.symbols().iter()).filter(|symbol| symbol.kind == SymbolKind::Ifunc);
    symbols.map(|symbol| symbol.name.trim_start_matches('_').to_owned()).collect()
}

pub(super) struct Dispatch<'a> {
    table: &'static Table,
    functions: &'a Functions,
    /// Indices of functions.
    variants: HashSet<usize>,
    has_system_code: bool,
}

impl<'a> Dispatch<'a> {
    pub fn of(image: &Image, functions: &'a Functions, swept: &Swept, ifuncs: &Names) -> Self {
        let (table, is_object) = (table(image.arch()), image.kind() == FileKind::Object);
        let resolvers: HashSet<_> =
            resolvers(image).filter_map(|(section, address)| functions.holding(section, address)).collect();
        let mut variants = if is_object { relocated_in(image, functions, &resolvers) } else { HashSet::new() };
        if !is_object || !table.relocates_locals {
            variants.extend(named_in(image, functions, swept, &resolvers));
        }
        let is_variant =
            |index: &usize| functions.all[*index].name.as_ref().is_some_and(|name| is_named_after(name, ifuncs));
        variants.extend((0..functions.all.len()).filter(is_variant));
        if !variants.is_empty() && !is_object {
            let links = Links::of(image.arch(), functions, swept);
            add_siblings(&mut variants, &links);
            add_helpers(&mut variants, &links.callers, functions);
        }
        let mentions = |text: &[u8]| image.bytes().windows(text.len()).any(|window| window == text);
        let may_matter = swept.uses.iter().any(table.is_guarded_by_system);
        let defines = |name| image.symbols().named(name).is_some();
        let has_system_code =
            may_matter && (defines("gnu_get_libc_version") || defines("_Unwind_Resume") || mentions(b"GLIBC_TUNABLES"));
        Self { table, functions, variants, has_system_code }
    }

    pub fn reason(&self, found: &Use) -> Option<Reason> {
        let function = self.functions.holding(found.section, found.address);
        let name = function.and_then(|index| self.functions.all[index].name.as_deref());
        let is_among = |patterns: &[&str]| name.map(|name| patterns.iter().any(|pattern| matches(pattern, name)));
        let is_system_code =
            self.has_system_code && is_among(SYSTEM_FUNCTIONS).unwrap_or(true) && is_among(&["_Z*"]) != Some(true);
        if function.is_some_and(|index| self.variants.contains(&index)) {
            Some(Reason::Ifunc)
        } else if let Some(reason) = (self.table.guard)(found) {
            Some(reason)
        } else if is_among(GUARDED_FUNCTIONS) == Some(true)
            || is_system_code && (self.table.is_guarded_by_system)(found)
        {
            Some(Reason::SystemLibrary)
        } else {
            None
        }
    }
}

/// `sum.avx2` from `target_clones`, or glibc's `__memcpy_neon`, which may be in another member of the archive.
fn is_named_after(name: &str, ifuncs: &Names) -> bool {
    let (stem, separator) =
        if name.starts_with("__") { (name.trim_start_matches('_'), '_') } else { (name.trim_start_matches('_'), '.') };
    let mut splits = stem.match_indices(separator).map(|(position, _)| stem.split_at(position));
    splits.any(|(base, suffix)| ifuncs.contains(base) && !suffix.starts_with(".default"))
}

/// Ifunc symbols, and the addends of `IRELATIVE` relocations, which stripping leaves.
fn resolvers(image: &Image) -> impl Iterator<Item = (usize, u64)> {
    let symbols =
        image.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Ifunc || symbol.name == VARIANT_LIST);
    let irelative = table(image.arch()).irelative;
    let tables = image.sections().iter().filter(|section| section.is_allocated && section.name().starts_with(".rela."));
    let entries = tables
        .take(4)
        .flat_map(|table| image.section_bytes(table).unwrap_or_default().as_chunks::<8>().0.as_chunks().0);
    let addends =
        entries.map(|entry: &[_; 3]| entry.map(u64::from_le_bytes)).filter(move |entry| entry[1] == irelative);
    symbols.map(|symbol| (section_key(image, symbol.section), symbol.address)).chain(addends.map(|entry| (0, entry[2])))
}

/// The functions whose addresses the resolvers compute.
fn named_in(image: &Image, functions: &Functions, swept: &Swept, resolvers: &HashSet<usize>) -> HashSet<usize> {
    let mut variants = HashSet::new();
    let is_resolver = |function: Option<usize>| function.is_some_and(|index| resolvers.contains(&index));
    for piece in swept.pieces.iter().filter(|piece| is_resolver(functions.holding(piece.section, piece.address))) {
        let listing = disassemble_run(image.arch(), piece.mode, piece.bytes, piece.address);
        let is_start = |address: &u64| functions.next_start(piece.section, address.wrapping_sub(1)) == Some(*address);
        let described = |listed: &Instruction| {
            let rest = piece.bytes.get(listed.address.wrapping_sub(piece.address) as usize..)?;
            Some((describe(image.arch(), piece.mode, rest, listed.address)?, listed.target))
        };
        let (code, targets): (Vec<_>, Vec<_>) = listing.iter().filter_map(described).unzip();
        let made = (table(image.arch()).addresses_made)(image, &code, piece.mode).into_iter().filter(is_start);
        let makes_address = |found: &Description| found.branch.is_none() && found.operation != Operation::UpperAddress;
        let addresses = code
            .iter()
            .zip(targets)
            .filter(|(found, _)| makes_address(found))
            .filter_map(|(_, target)| target)
            .chain(made);
        variants.extend(addresses.filter_map(|address| functions.holding(piece.section, address)));
    }
    variants
}

/// The same for an object, where relocations stand for the addresses.
fn relocated_in(image: &Image, functions: &Functions, resolvers: &HashSet<usize>) -> HashSet<usize> {
    let mut variants = HashSet::new();
    let (Ok(file), false) = (object::File::parse(image.bytes()), resolvers.is_empty()) else { return variants };
    for section in file.sections() {
        for (offset, relocation) in section.relocations() {
            if functions.holding(section.index().0, offset).is_some_and(|index| resolvers.contains(&index))
                && let RelocationTarget::Symbol(symbol) = relocation.target()
                && let Ok(symbol) = file.symbol_by_index(symbol)
                && let Some(home) = symbol.section_index()
            {
                let is_relative = relocation.kind() == object::RelocationKind::Relative;
                let bias = if is_relative { table(image.arch()).addend_bias } else { 0 };
                let addend = relocation.addend().saturating_add(bias).max(0);
                variants.extend(functions.holding(home.0, symbol.address().wrapping_add_signed(addend)));
            }
        }
    }
    variants
}

/// The direct branches between functions.
#[derive(Default)]
struct Links {
    /// For each function, the others that branch into it; `None` for code outside any function.
    callers: HashMap<usize, Vec<Option<usize>>>,
    /// A function, and another into whose middle it branches.
    shared_bodies: Vec<(usize, usize)>,
}

impl Links {
    fn of(arch: Arch, functions: &Functions, swept: &Swept) -> Self {
        let mut links = Self::default();
        for branch in &swept.branches {
            let caller = functions.holding(0, branch.address);
            if let Some(target) = describe(arch, branch.mode, branch.bytes, branch.address).and_then(|it| it.target())
                && let Some(callee) = functions.holding(0, target).filter(|&callee| Some(callee) != caller)
            {
                links.callers.entry(callee).or_default().push(caller);
                if arch.code_address(target) != functions.all[callee].addresses.start {
                    links.shared_bodies.extend(caller.map(|caller| (caller, callee)));
                }
            }
        }
        links
    }
}

/// A static link brings in glibc's `wmemset` variants with those of `memset`, whose bodies they share, and leaves out
/// their resolver if nothing calls `wmemset`.
fn add_siblings(variants: &mut HashSet<usize>, links: &Links) {
    let is_sibling = |(entry, body): &&(usize, usize)| variants.contains(body) && !links.callers.contains_key(entry);
    let siblings: Vec<usize> = links.shared_bodies.iter().filter(is_sibling).map(|(entry, _)| *entry).collect();
    variants.extend(siblings);
}

fn add_helpers(variants: &mut HashSet<usize>, callers: &HashMap<usize, Vec<Option<usize>>>, functions: &Functions) {
    for _ in 0..HELPER_DEPTH {
        let is_variant = |caller: &Option<usize>| caller.is_some_and(|caller| variants.contains(&caller));
        let helpers =
            callers.iter().filter(|(callee, from)| !functions.all[**callee].is_exported && from.iter().all(is_variant));
        let helpers: Vec<usize> = helpers.map(|(callee, _)| *callee).collect();
        variants.extend(helpers);
    }
}
