//! Source lines and inlined functions, from DWARF.

mod metered;

use std::sync::{Arc, Mutex, PoisonError};

use metered::{Meter, Metered};

use crate::{Bytes, Image, LoadError, image::share, limits, symbols::string_at};

/// Of one kind of entry. Compilers use a few dozen.
const MOST_ATTRIBUTES: usize = 256;

/// One function at an address, and the place in its source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The function's name, demangled.
    pub function: Option<String>,
    /// The source file's path, as the compiler recorded it.
    pub file: Option<String>,
    /// The line, counted from one.
    pub line: Option<u32>,
    /// Whether the function was inlined into that of the next location.
    pub inlined: bool,
}

pub(crate) struct Lines {
    context: Mutex<addr2line::Context<Metered>>,
    meter: Arc<Meter>,
}

impl Lines {
    /// `supplement` is the file into which dwz moved what several files shared.
    pub fn read(image: &Image, supplement: Option<&Image>) -> Result<Self, LoadError> {
        let size = image.bytes().len() + supplement.map_or(0, |image| image.bytes().len());
        let meter = Meter::new(limits::expanded_size(size));
        let load = |image, id| load(image, id).map(|bytes| Metered { bytes, meter: Arc::clone(&meter) });
        let mut dwarf = gimli::Dwarf::load(|id| load(image, id))?;
        if let Some(supplement) = supplement {
            let mut shared = gimli::Dwarf::load(|id| load(supplement, id))?;
            shared.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
            dwarf.set_sup(shared);
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        match addr2line::Context::from_dwarf(dwarf) {
            Ok(context) => Ok(Self { context: Mutex::new(context), meter }),
            Err(_) if meter.is_spent() => Err(too_costly()),
            Err(error) => Err(LoadError::malformed(error)),
        }
    }

    /// Why nothing is answered any more.
    pub fn error(&self) -> Option<LoadError> {
        self.meter.is_spent().then(too_costly)
    }

    /// Innermost first, with names still mangled. Empty where nothing is known.
    pub fn at(&self, address: u64) -> Vec<Location> {
        if address == u64::MAX || self.meter.is_spent() {
            return Vec::new();
        }
        let context = self.context.lock().unwrap_or_else(PoisonError::into_inner);
        self.meter.start_query();
        let text = |bytes: &[u8]| String::from_utf8_lossy(string_at(bytes, 0)).into_owned();
        let place = |place: Option<addr2line::Location<'_>>| Location {
            file: place.as_ref().and_then(|place| place.file).map(|path| text(path.as_bytes())),
            line: place.and_then(|place| place.line),
            ..Location::default()
        };
        let mut locations = Vec::new();
        if let Ok(mut frames) = context.find_frames(address).skip_all_loads() {
            while let Ok(Some(frame)) = frames.next() {
                // The last place is kept for the function that all the others are in.
                locations.truncate(limits::INLINE_DEPTH - 1);
                let function = frame.function.map(|function| text(&function.name.bytes));
                locations.push(Location { function, inlined: true, ..place(frame.location) });
            }
        }
        match locations.last_mut() {
            Some(outermost) => outermost.inlined = false,
            // The line table may be whole where the description of functions is not.
            None => locations.extend(context.find_location(address).ok().flatten().map(Some).map(place)),
        }
        locations
    }
}

fn too_costly() -> LoadError {
    LoadError::malformed("its entries nest too deeply, or repeat far more than it holds")
}

fn load(image: &Image, id: gimli::SectionId) -> Result<Bytes, LoadError> {
    use gimli::SectionId::*;
    let is_needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes | DebugNames);
    let contents = if is_needed { image.debug_section(id.name())? } else { None };
    let contents = contents.unwrap_or_else(|| share(&[]));
    if id == DebugAbbrev && has_endless_abbreviation(&contents) {
        return Err(LoadError::malformed("an entry has hundreds of attributes"));
    }
    Ok(contents)
}

/// Some attributes take no bytes in an entry, so the meter doesn't see the time that they take. An abbreviation is a
/// row of LEB128 numbers, at most three for an attribute, and only its end has two zeros together.
fn has_endless_abbreviation(table: &[u8]) -> bool {
    let (mut count, mut is_after_zero) = (0, false);
    table.split_inclusive(|byte| byte & 0x80 == 0).any(|number| {
        let is_zero = number == [0];
        count = if is_zero && is_after_zero { 0 } else { count + 1 };
        is_after_zero = is_zero;
        count > 3 * MOST_ATTRIBUTES
    })
}
