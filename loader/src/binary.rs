//! An image together with the other files that describe it.

use std::{path::Path, sync::OnceLock};

use crate::{
    Bytes, Contents, DebugSearch, Image, LoadError, Location, Symbol,
    debug_file::{Finder, Place},
    demangle::{demangle, is_mangled},
    lines::Lines,
    mini_debug_info,
};

/// All addresses are those of the main image, whichever file an answer comes from.
pub struct Binary {
    image: Image,
    /// A separate debug file, or else MiniDebugInfo.
    companion: Option<Image>,
    /// What to add to the companion's addresses. prelink moves a library and leaves its debug file behind.
    shift: u64,
    supplement: Option<Image>,
    notes: Vec<String>,
    lines: OnceLock<Result<Lines, LoadError>>,
    runtime_start: OnceLock<Option<u64>>,
}

impl Binary {
    /// An image that stands alone.
    pub fn new(image: Image) -> Self {
        let (notes, lines, runtime_start) = Default::default();
        Self { image, companion: None, shift: 0, supplement: None, notes, lines, runtime_start }
    }

    /// Looks for the debug files of the image at `path`.
    pub fn with_debug_files(image: Image, path: &Path, search: DebugSearch<'_>) -> Self {
        let (mut finder, place) = (Finder { search, notes: Vec::new() }, Place::in_target(path));
        let separate = if has_dwarf(&image) { None } else { finder.debug_file(&image, &place) };
        let (described, place) = separate.as_ref().map_or((&image, &place), |(image, place)| (image, place));
        let supplement = finder.supplement(described, place);

        let mut notes = finder.notes;
        notes.extend(image.section_error().map(|error| format!("{} has no symbols: {error}", path.display())));
        let companion = separate.map(|(image, _)| image).or_else(|| {
            let note = |error| format!("the MiniDebugInfo of {} is not used: {error}", path.display());
            mini_debug_info::read(&image)?.map_err(|error| notes.push(note(error))).ok()
        });
        let shift = companion.as_ref().and_then(|companion| shift_between(&image, companion)).unwrap_or(0);
        Self { companion, shift, supplement, notes, ..Self::new(image) }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// What was wrong with the files that have been read so far.
    pub fn notes(&self, name: &str) -> Vec<String> {
        let damage = self.lines.get().and_then(|lines| match lines {
            Ok(lines) => lines.error().as_ref().map(LoadError::to_string),
            Err(error) => Some(error.to_string()),
        });
        let damage = damage.map(|error| format!("the debug information of {name} is not used: {error}"));
        self.notes.iter().cloned().chain(damage).collect()
    }

    /// Each file with what to add to its addresses, the better informed first.
    fn files(&self) -> impl Iterator<Item = (&Image, u64)> {
        self.companion.iter().map(|companion| (companion, self.shift)).chain([(&self.image, 0)])
    }

    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        let found = self.files().filter_map(|(image, shift)| {
            image.symbols().containing(address.wrapping_sub(shift)).map(|symbol| shifted(symbol, shift))
        });
        // MiniDebugInfo leaves out what `.dynsym` has, so a label there may hide a function here.
        found.min_by_key(|symbol| (symbol.size == 0, address.wrapping_sub(symbol.address)))
    }

    pub fn symbol_named(&self, name: &str) -> Option<Symbol<'_>> {
        self.files().find_map(|(image, shift)| image.symbols().named(name).map(|symbol| shifted(symbol, shift)))
    }

    /// Roughly where the C and C++ libraries begin, if the file has its own copy. They follow the user's objects.
    pub fn runtime_start(&self) -> Option<u64> {
        let names = ["__libc_start_main", "__libc_start_call_main", "libc_start_main_stage2", "__gxx_personality_v0"];
        *self.runtime_start.get_or_init(|| names.iter().filter_map(|name| Some(self.symbol_named(name)?.address)).min())
    }

    pub fn contents_at(&self, address: u64) -> Option<Contents> {
        self.files().find_map(|(image, shift)| image.symbols().contents_at(address.wrapping_sub(shift)))
    }

    /// `.debug_frame`, and what to add to the addresses in it.
    pub fn debug_frame(&self) -> Result<Option<(Bytes, u64)>, LoadError> {
        let section = |(image, shift): (&Image, u64)| Ok(image.debug_section(".debug_frame")?.map(|it| (it, shift)));
        self.files().map(section).find_map(Result::transpose).transpose()
    }

    /// The functions at an address, innermost first. There is always one, even if nothing is known of it.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        let mut locations = self.locate_in_dwarf(address).unwrap_or_default();
        let mut outermost = locations.pop().unwrap_or_default();
        if let Some(symbol) = self.symbol_at(address) {
            outermost.function = Some(better_name(outermost.function, &symbol));
        }
        locations.push(outermost);
        for name in locations.iter_mut().filter_map(|location| location.function.as_mut()) {
            *name = demangle(name).into_owned();
        }
        locations
    }

    fn locate_in_dwarf(&self, address: u64) -> Option<Vec<Location>> {
        let (image, shift) = self.files().find(|(image, _)| has_dwarf(image))?;
        let lines = self.lines.get_or_init(|| Lines::read(image, self.supplement.as_ref()));
        Some(lines.as_ref().ok()?.at(address.wrapping_sub(shift)))
    }
}

/// DWARF knows that `f.cold` and `f.isra.0` are `f`. The symbol knows that glibc's `__GI_raise` is `raise`, and
/// the namespace and parameters of a static C++ function.
fn better_name(from_dwarf: Option<String>, symbol: &Symbol<'_>) -> String {
    let plain = symbol.name.split('.').next().unwrap_or_default();
    match from_dwarf {
        None => symbol.name.to_string(),
        Some(name) if symbol.size == 0 || is_mangled(&name) || plain.is_empty() => name,
        Some(name) if is_mangled(plain) || name.starts_with('_') => plain.trim_start_matches("__GI_").to_owned(),
        Some(name) => name,
    }
}

fn has_dwarf(image: &Image) -> bool {
    [".debug_info", ".zdebug_info"].iter().filter_map(|name| image.section(name)).any(|it| !it.file_range.is_empty())
}

fn shifted(symbol: Symbol<'_>, shift: u64) -> Symbol<'_> {
    Symbol { address: symbol.address.wrapping_add(shift), ..symbol }
}

fn shift_between(image: &Image, companion: &Image) -> Option<u64> {
    // prelink may also insert sections before the code, so the first segment is only the second best landmark.
    let by = |landmark: fn(&Image) -> Option<u64>| Some(landmark(image)?.wrapping_sub(landmark(companion)?));
    by(|image| Some(image.section(".text")?.address)).or_else(|| by(|image| Some(image.segments().next()?.vaddr)))
}
