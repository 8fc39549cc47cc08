//! Source lines and inlined functions, from DWARF.

use std::sync::{Mutex, PoisonError};

use crate::{Bytes, Image, LoadError, image::share};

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

pub(crate) struct Lines(Mutex<addr2line::Context<Bytes>>);

impl Lines {
    /// `supplement` is the file into which dwz moved what several files shared.
    pub fn read(image: &Image, supplement: Option<&Image>) -> Result<Self, LoadError> {
        let mut dwarf = gimli::Dwarf::load(|id| load(image, id))?;
        if let Some(supplement) = supplement {
            dwarf.load_sup(|id| load(supplement, id))?;
        }
        addr2line::Context::from_dwarf(dwarf).map(|context| Self(Mutex::new(context))).map_err(LoadError::malformed)
    }

    /// Innermost first, with names still mangled. Empty where nothing is known.
    pub fn at(&self, address: u64) -> Vec<Location> {
        if address == u64::MAX {
            return Vec::new();
        }
        let context = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let place = |place: Option<addr2line::Location<'_>>| Location {
            file: place.as_ref().and_then(|place| place.file).map(str::to_owned),
            line: place.and_then(|place| place.line),
            ..Location::default()
        };
        let mut locations = Vec::new();
        if let Ok(mut frames) = context.find_frames(address).skip_all_loads() {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned()));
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

fn load(image: &Image, id: gimli::SectionId) -> Result<Bytes, LoadError> {
    use gimli::SectionId::*;
    let is_needed = !matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes | DebugNames);
    let contents = if is_needed { image.debug_section(id.name())? } else { None };
    Ok(contents.unwrap_or_else(|| share([])))
}
