//! Finds the files that hold an image's debug information, where gdb looks and in its order.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{Image, LoadError, hex, symbols::string_at};

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";

/// Where separate debug files may be.
#[derive(Clone, Copy)]
pub struct DebugSearch<'a> {
    /// Opens a file in the file system that the image came from. `None` where there is no such file.
    pub open: &'a dyn Fn(&Path) -> Option<Result<Image, LoadError>>,
    /// Folders on the host that are searched as `/usr/lib/debug` is, and before it.
    pub directories: &'a [PathBuf],
}

impl DebugSearch<'_> {
    /// An `open` for images that came from the host's own file system.
    pub fn open_on_host(path: &Path) -> Option<Result<Image, LoadError>> {
        path.is_file().then(|| Image::open(path))
    }
}

#[derive(Clone)]
pub(crate) struct Place {
    path: PathBuf,
    is_on_host: bool,
}

impl Place {
    pub fn in_target(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), is_on_host: false }
    }

    fn join(&self, rest: impl AsRef<Path>) -> Self {
        let rest = rest.as_ref();
        Self { path: self.path.join(rest.strip_prefix("/").unwrap_or(rest)), ..*self }
    }

    fn parent(&self) -> Self {
        Self { path: self.path.parent().unwrap_or(Path::new("")).to_owned(), ..*self }
    }
}

/// One search, on behalf of one image.
pub(crate) struct Finder<'a> {
    pub search: DebugSearch<'a>,
    /// Each file that was found and not used, and why.
    pub notes: Vec<String>,
}

impl Finder<'_> {
    /// By build id, then by `.gnu_debuglink`.
    pub fn debug_file(&mut self, image: &Image, place: &Place) -> Option<(Image, Place)> {
        let id = image.build_id();
        let by_id = self.first_match(image, self.places_by_id(id), |found| check_id(found, id));
        by_id.or_else(|| {
            let (name, crc) = debug_link(image)?;
            let folder = place.parent();
            let mut places = vec![folder.join(name), folder.join(".debug").join(name)];
            for root in self.roots() {
                places.extend([root.join(&folder.path).join(name), root.join(name)]);
            }
            // A stripped file often links to a debug file of its own name.
            places.retain(|candidate| candidate.path != place.path);
            self.first_match(image, places, |found| check_link(found, id, crc))
        })
    }

    /// The file that dwz made, named by `.gnu_debugaltlink` or by DWARF 5's `.debug_sup`.
    pub fn supplement(&mut self, image: &Image, place: &Place) -> Option<Image> {
        let (path, id) = supplement_link(image)?;
        let mut places = vec![if path.is_absolute() { Place::in_target(path) } else { place.parent().join(path) }];
        places.extend(self.places_by_id(Some(id)));
        for root in self.roots() {
            places.extend(path.strip_prefix(SYSTEM_DIRECTORY).ok().map(|rest| root.join(rest)));
            places
                .extend(path.file_name().into_iter().flat_map(|name| [root.join(".dwz").join(name), root.join(name)]));
        }
        let found = self.first_match(image, places, |found| match debug_sup(found) {
            Some((_, checksum)) if checksum == id => Ok(()),
            _ => check_id(found, Some(id)),
        });
        if found.is_none() {
            let (path, owner) = (path.display(), place.path.display());
            self.notes.push(format!("{owner} needs the dwz file {path}, without which some names are missing"));
        }
        found.map(|(image, _)| image)
    }

    fn roots(&self) -> Vec<Place> {
        let chosen = self.search.directories.iter().map(|path| Place { path: path.clone(), is_on_host: true });
        chosen.chain([Place::in_target(SYSTEM_DIRECTORY)]).collect()
    }

    fn places_by_id(&self, id: Option<&[u8]>) -> Vec<Place> {
        let Some((first, rest)) = id.filter(|id| id.len() <= 64).and_then(<[u8]>::split_first) else {
            return Vec::new();
        };
        let name = format!(".build-id/{first:02x}/{}.debug", hex(rest));
        self.roots().iter().map(|root| root.join(&name)).collect()
    }

    fn first_match(
        &mut self,
        owner: &Image,
        places: Vec<Place>,
        check: impl Fn(&Image) -> Result<(), String>,
    ) -> Option<(Image, Place)> {
        places.into_iter().find_map(|place| {
            let open = if place.is_on_host { &DebugSearch::open_on_host } else { self.search.open };
            let checked = open(&place.path)?.map_err(|error| error.to_string()).and_then(|found| {
                if found.arch() != owner.arch() {
                    return Err(format!("it is for {}", found.arch()));
                }
                found.section_error().map_or_else(|| check(&found), |error| Err(error.to_string()))?;
                Ok(found)
            });
            let note = |reason| format!("the debug file {} is not used: {reason}", place.path.display());
            let found = checked.map_err(|reason| self.notes.push(note(reason))).ok()?;
            Some((found, place))
        })
    }
}

fn check_id(found: &Image, wanted: Option<&[u8]>) -> Result<(), String> {
    let show = |id: Option<&[u8]>| id.map_or("missing".to_owned(), |id| hex(&id[..id.len().min(64)]));
    if found.build_id() == wanted {
        return Ok(());
    }
    Err(format!("its build id does not match ({}, not {})", show(found.build_id()), show(wanted)))
}

fn check_link(found: &Image, id: Option<&[u8]>, wanted: u32) -> Result<(), String> {
    let crc = crc32fast::hash(found.bytes());
    // dwz and compression change a debug file's CRC but not its build id, which gdb also accepts.
    if crc == wanted || (id.is_some() && found.build_id() == id) {
        return Ok(());
    }
    Err(format!("its CRC does not match ({crc:08x}, not {wanted:08x}), so it is from another build"))
}

fn section<'a>(image: &'a Image, name: &str) -> Option<&'a [u8]> {
    image.section_bytes(image.section(name)?).ok()
}

/// Splits a terminated path from what follows it.
fn leading_path(bytes: &[u8]) -> Option<(&Path, &[u8])> {
    let path = string_at(bytes, 0);
    Some((Path::new(OsStr::from_bytes(path)), bytes.get(path.len() + 1..)?))
}

fn debug_link(image: &Image) -> Option<(&OsStr, u32)> {
    let (path, rest) = leading_path(section(image, ".gnu_debuglink")?)?;
    Some((path.file_name()?, u32::from_le_bytes(*rest.last_chunk()?)))
}

fn supplement_link(image: &Image) -> Option<(&Path, &[u8])> {
    let link = section(image, ".gnu_debugaltlink").and_then(leading_path).or_else(|| debug_sup(image));
    link.filter(|(path, _)| path.file_name().is_some())
}

/// After a version and a flag come a path, and a checksum with its length.
fn debug_sup(image: &Image) -> Option<(&Path, &[u8])> {
    let (path, rest) = leading_path(section(image, ".debug_sup")?.get(3..)?)?;
    let (&length, checksum) = rest.split_first()?;
    Some((path, checksum.get(..length.into())?))
}
