//! Finds the program and the libraries of a core file, checks that they are the ones that ran, and maps them.

use std::{collections::HashSet, ops::Range, os::unix::ffi::OsStrExt, rc::Rc};

use trapbox_linux::Kernel;
use trapbox_loader::{
    Image, Segment,
    core_file::{Core, MappedFile},
};
use trapbox_machine::{Prot, memory::PAGE_SIZE};

use super::{
    library_path::LibraryPath,
    memory::{MappedObject, Rebuilt},
};

const AT_PHDR: u64 = 3;
const AT_PHNUM: u64 = 5;
const AT_ENTRY: u64 = 9;
const MOST_LIBRARIES: usize = 4096;
const MOST_LIBRARY_MAPPINGS: usize = 64;
/// Where a sysroot that is laid out otherwise than the machine may keep a library.
const LIBRARY_FOLDERS: [&str; 4] = ["/lib", "/usr/lib", "/lib64", "/usr/lib64"];

/// A library as the core names it.
struct Library {
    path: Vec<u8>,
    place: Place,
}

enum Place {
    /// From the kernel's list: the mappings of one file, the first of which has its header.
    Mappings(Vec<Range<u64>>),
    /// From the dynamic loader's list.
    Linked { bias: u64, dynamic: u64 },
}

pub(super) struct Mapper<'a> {
    pub core: &'a Core,
    pub rebuilt: &'a mut Rebuilt,
    pub files: &'a Kernel,
    pub library_path: &'a LibraryPath,
    pub notes: &'a mut Vec<String>,
    /// A core may name one file any number of times, by as many paths.
    pub mapped: Vec<(Rc<Image>, MappedObject)>,
}

impl Mapper<'_> {
    /// The path of the program on the machine that it ran on, if the core says.
    pub fn program_path(core: &Core) -> Option<&[u8]> {
        let entry = core.auxv_entry(AT_ENTRY)?;
        core.files.iter().find(|file| file.addresses.contains(&entry)).map(|file| &file.path[..])
    }

    /// Maps the program and then its libraries. An error says why this is not the program that ran.
    pub fn map_all(&mut self, program: Image, path: &[u8]) -> Result<(), String> {
        let bias = self.core.auxv_entry(AT_ENTRY).map_or(0, |entry| entry.wrapping_sub(program.entry()));
        let fits_auxv = bias.is_multiple_of(PAGE_SIZE)
            && (bias == 0 || program.kind() == trapbox_loader::FileKind::Shared)
            && self.core.auxv_entry(AT_PHNUM).is_none_or(|count| count == program.program_header_count() as u64)
            && self.core.auxv_entry(AT_PHDR).is_none_or(|at| program.bytes_at(at.wrapping_sub(bias)).is_some());
        self.check_contents(&program, bias)?;
        if !fits_auxv {
            return Err("its entry point or its program headers differ".to_owned());
        }
        let dynamic = program.dynamic_address().map(|address| address.wrapping_add(bias));
        self.map(program, path, bias);

        let listed = if self.core.files.is_empty() { self.linked(dynamic) } else { self.listed() };
        let folder = &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
        listed.iter().take(MOST_LIBRARIES).for_each(|library| self.map_library(library, folder));
        Ok(())
    }

    fn map(&mut self, image: Image, path: &[u8], bias: u64) {
        let image = Rc::new(image);
        let known = self.mapped.iter().find(|(known, _)| known.bytes() == image.bytes());
        let object = known.map(|(_, object)| object.at(path)).unwrap_or_else(|| {
            let object = self.rebuilt.add_file(path, Some(Rc::clone(&image)));
            self.mapped.push((Rc::clone(&image), object.clone()));
            object
        });
        image.segments().for_each(|segment| self.rebuilt.map_segment(&object, segment, bias));
    }

    fn map_library(&mut self, library: &Library, program_folder: &[u8]) {
        let name = library.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let by_triple = LIBRARY_FOLDERS.map(|folder| format!("{folder}/{}", self.core.arch.triple()));
        let folders = by_triple.iter().map(String::as_bytes).chain(LIBRARY_FOLDERS.map(str::as_bytes));
        let elsewhere = folders.chain([program_folder]).map(|folder| [folder, b"/", name].concat());
        let given = self.library_path.candidates(name).map(|path| path.as_os_str().as_bytes().to_vec());
        let paths: Vec<_> = given.chain([library.path.clone()]).chain(elsewhere).collect();
        let mut trouble = None;
        for path in paths {
            let Some(bytes) = self.files.read_file(&path) else { continue };
            match self.placed(&bytes, &library.place) {
                Ok((image, bias)) => return self.map(image, &path, bias),
                Err(why) => trouble = trouble.or(Some(format!("is not the one that ran ({why})"))),
            }
        }
        let (path, trouble) = (String::from_utf8_lossy(&library.path), trouble.unwrap_or("was not found".to_owned()));
        self.notes.push(format!(
            "the library {path} {trouble}: give its folder with --library-path, or the machine's own files with --sysroot"
        ));
        let mappings = match library.place {
            Place::Mappings(ref mappings) => mappings.clone(),
            Place::Linked { bias, dynamic } => self.extent(bias, dynamic),
        };
        self.rebuilt.map_absent_library(&library.path, &mappings);
    }

    /// The mappings of a library of which only the dynamic loader tells: from its start to its dynamic section, which
    /// linkers put after the code.
    fn extent(&self, bias: u64, dynamic: u64) -> Vec<Range<u64>> {
        let below = || self.core.segments.iter().filter(|segment| segment.vaddr <= dynamic);
        let last_code = below().filter(|segment| segment.prot.contains(Prot::EXEC)).map(|it| it.vaddr).max();
        // A prelinked library has a bias that is not its start.
        let start = if below().any(|segment| segment.vaddr == bias) { Some(bias) } else { last_code };
        let is_inside = |segment: &&Segment| start.is_some_and(|start| segment.vaddr >= start);
        below().filter(is_inside).take(MOST_LIBRARY_MAPPINGS).map(Segment::addresses).collect()
    }

    /// The library with its load bias, if it is the right file.
    fn placed(&self, bytes: &[u8], place: &Place) -> Result<(Image, u64), String> {
        let image = Image::parse(bytes).map_err(|error| error.to_string())?;
        if image.arch() != self.core.arch {
            return Err(format!("it is for {}", image.arch()));
        }
        let (bias, fits) = match *place {
            Place::Linked { bias, dynamic } => (bias, image.dynamic_address() == Some(dynamic.wrapping_sub(bias))),
            Place::Mappings(ref mappings) => {
                // In a small library every segment starts in the file's first page, so only their order tells which
                // one the first mapping is.
                let origin = image.segments().next().map_or(0, |first| first.vaddr.wrapping_sub(first.offset));
                let bias = mappings[0].start.wrapping_sub(origin);
                let is_mapped = |address: u64| mappings.iter().any(|it| it.contains(&address.wrapping_add(bias)));
                (bias, image.segments().filter(|it| it.file_size > 0).all(|segment| is_mapped(segment.vaddr)))
            }
        };
        self.check_contents(&image, bias)?;
        if fits { Ok((image, bias)) } else { Err("its layout differs".to_owned()) }
    }

    /// Compares a file with what the core has of it. Stripping changes the ELF header, so that is left out.
    fn check_contents(&self, image: &Image, bias: u64) -> Result<(), String> {
        const SAMPLE: usize = 64 << 10;
        let differs = |address: u64, expected: &[u8]| {
            let mut dumped = vec![0; expected.len().min(SAMPLE)];
            let length = self.rebuilt.dumped(address.wrapping_add(bias), &mut dumped);
            (length > 0).then(|| dumped[..length] != expected[..length])
        };
        match image.build_id_address().zip(image.build_id()).and_then(|(address, id)| differs(address, id)) {
            Some(true) => return Err("its build id differs".to_owned()),
            Some(false) => return Ok(()),
            None => {}
        }
        let constant = image.segments().filter(|segment| segment.prot == Prot::READ).take(16);
        let starts = constant.map(|segment| segment.vaddr.wrapping_add(if segment.offset == 0 { 1024 } else { 0 }));
        let mut comparisons = starts.filter_map(|address| differs(address, &image.bytes_at(address)?));
        if comparisons.any(|differs| differs) { Err("its contents differ".to_owned()) } else { Ok(()) }
    }

    /// The files in the kernel's list that may hold code, apart from the program.
    fn listed(&self) -> Vec<Library> {
        let program = Self::program_path(self.core);
        let files = self.core.files.chunk_by(|one, next| one.path == next.path);
        let libraries =
            files.filter(|rows| rows[0].offset == 0 && Some(&rows[0].path[..]) != program && self.is_library(rows));
        let library = |rows: &[MappedFile]| Library {
            path: rows[0].path.clone(),
            place: Place::Mappings(rows.iter().map(|row| row.addresses.clone()).collect()),
        };
        libraries.map(library).collect()
    }

    /// Linux dumps the first page of each ELF file, unless `coredump_filter` says otherwise.
    fn is_library(&self, rows: &[MappedFile]) -> bool {
        let (MappedFile { path, addresses, .. }, mut magic) = (&rows[0], [0; 4]);
        if self.rebuilt.dumped(addresses.start, &mut magic) > 0 {
            return magic == *b"\x7fELF";
        }
        let is_code = |row: &MappedFile| {
            let mapping = self.rebuilt.memory.mapping(self.rebuilt.space, row.addresses.start);
            mapping.is_some_and(|mapping| mapping.prot.contains(Prot::EXEC))
        };
        // A JIT maps its file in one piece, and a loader maps data beside the code.
        let is_loaded = rows.len() > 1 && rows.iter().any(is_code) && !is_memory_file(path);
        is_loaded || path.ends_with(b".so") || path.windows(4).any(|part| part == b".so.")
    }

    /// The dynamic loader's own list, which the program's `DT_DEBUG` entry leads to.
    fn linked(&self, dynamic: Option<u64>) -> Vec<Library> {
        const DT_DEBUG: u64 = 21;
        let size = self.core.arch.word_size();
        let word = |base: u64, n: u64| {
            self.rebuilt.memory.peek_number(self.rebuilt.space, base.wrapping_add(n * size as u64), size)
        };
        let entries =
            (0..1024).map_while(|n| word(dynamic?, 2 * n).filter(|&tag| tag != 0).zip(word(dynamic?, 2 * n + 1)));
        let r_debug = entries.filter(|entry| entry.0 == DT_DEBUG).map(|entry| entry.1).next();
        let mut seen = HashSet::new();
        // A link_map: bias, path, dynamic section, next. The first is the program's.
        let maps = std::iter::successors(r_debug.and_then(|at| word(at, 1)), |&map| word(map, 3));
        let maps = maps.take_while(|&map| map != 0 && seen.len() < MOST_LIBRARIES && seen.insert(map)).skip(1);
        let library = |map| {
            let mut path = vec![0; 4096];
            self.rebuilt.memory.peek(self.rebuilt.space, word(map, 1)?, &mut path);
            path.truncate(path.iter().position(|&byte| byte == 0)?);
            // The vDSO has a name and no file.
            (!path.is_empty() && !path.starts_with(b"linux-vdso.") && !path.starts_with(b"linux-gate."))
                .then_some(Library { path, place: Place::Linked { bias: word(map, 0)?, dynamic: word(map, 2)? } })
        };
        maps.filter_map(library).collect()
    }
}

/// Shared memory, which the kernel lists as files.
fn is_memory_file(path: &[u8]) -> bool {
    ["/memfd:", "/dev/", "/SYSV"].iter().any(|start| path.starts_with(start.as_bytes()))
}
