//! Code that runs only after a check of the CPU, and so is no finding.

use std::collections::{HashMap, HashSet};

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use serde::Serialize;
use trapbox_isa::{Instruction, Reader, disassemble_run};
use trapbox_loader::{FileKind, Image, SymbolKind};
use trapbox_machine::{Arch, Mode};

use super::{
    allow::matches,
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

/// glibc and libgcc use these behind checks, and compilers never use them unasked.
const GUARDED_EXTENSIONS: &[&str] = &["xsave", "xsavec", "rtm", "pku", "shstk", "memtag", "sme", "gcs"];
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
    arch: Arch,
    functions: &'a Functions,
    /// Indices of functions.
    variants: HashSet<usize>,
    has_system_code: bool,
}

impl<'a> Dispatch<'a> {
    pub fn of(image: &Image, functions: &'a Functions, swept: &Swept, ifuncs: &Names) -> Self {
        let is_object = image.kind() == FileKind::Object;
        let resolvers: HashSet<_> =
            resolvers(image).filter_map(|(section, address)| functions.holding(section, address)).collect();
        let mut variants = if is_object { relocated_in(image, functions, &resolvers) } else { HashSet::new() };
        // An x86 assembler needs no relocation for a local function of the same section.
        if !is_object || image.arch() == Arch::X86_64 {
            variants.extend(named_in(image, functions, swept, &resolvers));
        }
        let is_variant =
            |index: &usize| functions.all[*index].name.as_ref().is_some_and(|name| is_named_after(name, ifuncs));
        variants.extend((0..functions.all.len()).filter(is_variant));
        if !variants.is_empty() && !is_object {
            add_helpers(&mut variants, &callers(image.arch(), functions, swept), functions);
        }
        let mentions = |text: &[u8]| image.bytes().windows(text.len()).any(|window| window == text);
        let may_matter = swept.uses.iter().any(is_guarded_by_system);
        let defines = |name| image.symbols().named(name).is_some();
        let has_system_code =
            may_matter && (defines("gnu_get_libc_version") || defines("_Unwind_Resume") || mentions(b"GLIBC_TUNABLES"));
        Self { arch: image.arch(), functions, variants, has_system_code }
    }

    pub fn reason(&self, found: &Use) -> Option<Reason> {
        let function = self.functions.holding(found.section, found.address);
        let name = function.and_then(|index| self.functions.all[index].name.as_deref());
        let is_among = |patterns: &[&str]| name.map(|name| patterns.iter().any(|pattern| matches(pattern, name)));
        let is_system_code =
            self.has_system_code && is_among(SYSTEM_FUNCTIONS).unwrap_or(true) && is_among(&["_Z*"]) != Some(true);
        if function.is_some_and(|index| self.variants.contains(&index)) {
            Some(Reason::Ifunc)
        } else if self.arch == Arch::Aarch64 && found.extension == "lse" && follows_outline_check(found.before) {
            Some(Reason::OutlineAtomics)
        } else if is_among(GUARDED_FUNCTIONS) == Some(true) || is_system_code && is_guarded_by_system(found) {
            Some(Reason::SystemLibrary)
        } else {
            None
        }
    }
}

fn is_guarded_by_system(found: &Use) -> bool {
    // The support routines of SME read the vector length with `cntd`.
    let is_cntd = found.extension == "sve" && matches!(found.bytes, [0xe0..=0xff, 0xe3, 0xe0, 0x04, ..]);
    is_cntd || GUARDED_EXTENSIONS.contains(&found.extension)
}

/// `ldrb w16, [x16, ...]` and `cbz w16, ...`, as both libgcc and compiler-rt have it.
fn follows_outline_check(before: &[u8]) -> bool {
    let words: Vec<u32> = before.as_rchunks().1.iter().rev().take(2).map(|word| u32::from_le_bytes(*word)).collect();
    matches!(words[..], [branch, load] if branch & 0xff00_001f == 0x3400_0010 && load & 0xffc0_03ff == 0x3940_0210)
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
    let irelative = match image.arch() {
        Arch::Riscv64 => 58,
        Arch::Aarch64 => 1032,
        Arch::Arm => 160,
        Arch::X86_64 => 37,
    };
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
        let mut addresses = Vec::new();
        let listing = disassemble_run(image.arch(), piece.mode, piece.bytes, piece.address);
        if image.arch() == Arch::Arm {
            let is_start = |address: &u64| functions.next_start(0, address.wrapping_sub(1)) == Some(*address);
            addresses.extend(pooled_addresses(image, &listing, piece.mode).into_iter().filter(is_start));
        }
        // Code at a fixed address has them as constants.
        let constant = |text: &str| u64::from_str_radix(text.strip_prefix("mov ")?.rsplit_once(", 0x")?.1, 16).ok();
        let is_branch_or_page = |text: &str| text.starts_with(['b', 'c', 'j', 't']) || text.starts_with("adrp");
        let others = listing.iter().filter(|found| !is_branch_or_page(&found.text));
        addresses.extend(others.filter_map(|found| found.target.or_else(|| constant(&found.text))));
        variants.extend(addresses.into_iter().filter_map(|address| functions.holding(piece.section, address)));
    }
    variants
}

/// Arm code loads an address from a literal pool, or else its distance from a later `add` of pc.
fn pooled_addresses(image: &Image, listing: &[Instruction], mode: Mode) -> Vec<u64> {
    /// A resolver is short, and this bounds the pairs.
    const LONGEST: usize = 256;
    let listing = &listing[..listing.len().min(LONGEST)];
    let word_at = |address| Some(u32::from_le_bytes(*image.bytes_at(address)?.first_chunk()?));
    let adds = listing.iter().filter(|found| found.text.starts_with("add") && found.text.contains(", pc"));
    let bases = adds.map(|add| (add.address as u32).wrapping_add(if mode == Mode::Thumb { 4 } else { 8 })).chain([0]);
    let words = listing.iter().filter_map(|found| word_at(found.literal?.0));
    words.flat_map(|word| bases.clone().map(move |base| u64::from(word.wrapping_add(base) & !1))).collect()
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
                // x86 counts from the end of the four bytes that it patches.
                let bias = if relocation.kind() == object::RelocationKind::Relative && image.arch() == Arch::X86_64 {
                    4
                } else {
                    0
                };
                let addend = relocation.addend().saturating_add(bias).max(0);
                variants.extend(functions.holding(home.0, symbol.address().wrapping_add_signed(addend)));
            }
        }
    }
    variants
}

/// For each function, the others that branch into it; `None` for code outside any function.
fn callers(arch: Arch, functions: &Functions, swept: &Swept) -> HashMap<usize, Vec<Option<usize>>> {
    let mut readers = [Mode::Standard, Mode::Thumb].map(|mode| Reader::new(arch, mode));
    let mut callers: HashMap<_, Vec<_>> = HashMap::new();
    for branch in &swept.branches {
        let target = readers[usize::from(branch.mode == Mode::Thumb)].next(branch.bytes, branch.address).target;
        let caller = functions.holding(0, branch.address);
        if let Some(callee) =
            target.and_then(|target| functions.holding(0, target)).filter(|&callee| Some(callee) != caller)
        {
            callers.entry(callee).or_default().push(caller);
        }
    }
    callers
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
