//! A linker that works in memory: relocatable objects and archives in, an ordinary ELF executable out.
//!
//! The executable has fixed addresses. It is static unless something in it needs a shared library, thread-local
//! storage or an ifunc; then it names the guest's own dynamic loader, which sets those up as for any program.

mod arch;
mod archive;
mod branch;
mod dynamic;
mod error;
mod float_abi;
mod howto;
mod layout;
mod library;
mod object;
mod relocate;
mod resolve;
mod role;
mod tables;
mod unwind;
mod write;

use std::ops::Range;

pub use error::LinkError;
pub use float_abi::FloatAbi;
pub use library::Library;
use trapbox_machine::Arch;

use self::{error::Reference, layout::Layout, library::Export, relocate::Linker, resolve::Program, role::Role};

/// The most bytes that the linked file, or one decompressed section, may take.
const SIZE_LIMIT: u64 = 512 << 20;

/// The contents of a file, and what messages call it.
#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Object,
    Archive,
    Library,
    Executable,
}

/// What the guest's system offers for the symbols that the user's files leave undefined.
#[derive(Default)]
pub struct System {
    pub archives: Vec<File>,
    /// The C library first.
    pub libraries: Vec<Library>,
    /// The guest path of the dynamic loader.
    pub interpreter: Option<String>,
}

pub struct Options<'a> {
    pub arch: Arch,
    /// Where the image starts. A multiple of `page_size`.
    pub base: u64,
    pub page_size: u64,
    /// Sections that go elsewhere. `.text` also stands for `.text.*`; the longest name that fits wins.
    pub placements: &'a [(String, u64)],
    /// Symbols to pull out of archives and libraries though no object refers to them.
    pub roots: &'a [&'a str],
    /// Functions to define, as a bare return, unless an object does.
    pub stubs: &'a [&'a str],
    /// Always loaded, and searched before the system's.
    pub libraries: &'a [Library],
    /// Where the dynamic loader should also look for what those libraries need.
    pub search_path: &'a [String],
    /// Called only where the files don't suffice.
    pub system: &'a dyn Fn() -> &'a System,
}

pub struct Linked {
    pub elf: Vec<u8>,
    /// Holds no code of the user's: whoever starts the image stops here, and calls what it wants.
    pub entry: u64,
    /// The functions that stand for [`Options::stubs`].
    pub stubs: Range<u64>,
    /// Whether a dynamic loader runs first. The C library's `exit` then runs the destructors.
    pub dynamic: bool,
    /// Arrays of function pointers. Calling the constructors, in order, is always left to the caller.
    pub constructors: [Range<u64>; 2],
    /// To be called last to first.
    pub destructors: Range<u64>,
    pub notes: Vec<String>,
}

impl File {
    /// Tells what a file is and, unless it is an archive without objects, which architecture it is for.
    pub fn identify(&self) -> Result<(FileKind, Option<Arch>), LinkError> {
        if archive::is_archive(&self.bytes) {
            return Ok((FileKind::Archive, archive::Archive::parse(self)?.arch()));
        }
        let (kind, arch) = object::identify(&self.name, &self.bytes)?;
        Ok((kind, Some(arch)))
    }

    /// What a RISC-V executable's entry point would put in `gp`.
    pub fn global_pointer(&self) -> Option<u64> {
        object::global_pointer(&self.bytes)
    }

    /// `None` where the file doesn't say.
    pub fn float_abi(&self) -> Option<FloatAbi> {
        match archive::Archive::parse(self) {
            Ok(archive) => archive.contents().find_map(FloatAbi::of),
            Err(_) => FloatAbi::of(&self.bytes),
        }
    }
}

/// Links objects and archives. Archives are searched as a group, so their order among the objects doesn't matter.
pub fn link<'a>(files: &'a [File], options: &Options<'a>) -> Result<Linked, LinkError> {
    let program = Program::resolve(files, options)?;
    let layout = Layout::plan(&program, options)?;
    let mut linker = Linker::new(&program, layout, options);
    linker.settle()?;
    let range = |role| linker.layout.find(role).map_or(0..0, |output| output.range());
    let entry = linker.layout.address_of(resolve::STUBS).unwrap_or_default();
    let stub_size = linker.abi.stub.len() as u64;
    // Of files that disagree, the image keeps the promises of the one that makes the fewest.
    let float_abi = files.iter().filter_map(File::float_abi).min().unwrap_or_default();
    Ok(Linked {
        elf: write::executable(&linker, entry, float_abi)?,
        entry,
        stubs: entry + stub_size..entry + stub_size * (options.stubs.len() as u64 + 1),
        dynamic: program.interpreter.is_some(),
        constructors: [range(Role::PreinitArray), range(Role::InitArray)],
        destructors: range(Role::FiniArray),
        notes: linker.notes.into_iter().collect(),
    })
}
