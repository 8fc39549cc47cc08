//! The files behind a target's mappings, each read when a report first needs it.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    rc::Rc,
};

use trapbox_loader::{Binary, DebugSearch, Image, LoadError};
use trapbox_machine::{
    Prot,
    memory::{Backing, FileLabel, Label, Mapping, ObjectId},
};
use trapbox_unwind::{self as unwind, Module, Process};

use super::{ABSENT_INODE, Target, jit::Generated};
use crate::report::Method;

/// The unwinder's name for each method that it has.
const METHODS: [(Method, unwind::Method); 7] = [
    (Method::Registers, unwind::Method::Registers),
    (Method::Signal, unwind::Method::Signal),
    (Method::EhFrame, unwind::Method::EhFrame),
    (Method::DebugFrame, unwind::Method::DebugFrame),
    (Method::Exidx, unwind::Method::Exidx),
    (Method::FramePointer, unwind::Method::FramePointer),
    (Method::Code, unwind::Method::Code),
];

/// `None` stands for the record of calls.
pub(crate) fn reported_method(method: Option<unwind::Method>) -> Method {
    METHODS.iter().find(|row| Some(row.1) == method).map_or(Method::Recorded, |row| row.0)
}

/// A guest may map any number of sparse files, which cost it nothing.
const MOST_BYTES_READ: u64 = 8 << 30;

#[derive(Clone)]
enum MappedFile {
    Elf(Module),
    /// An ELF file that is too large, and why.
    Unread(String),
    /// Such as the memfd behind a JIT's two mappings.
    Other,
}

/// Device, inode and length.
type FileKey = (u64, u64, u64);
/// A process and an epoch.
type ReadWhen = (u32, u64);

/// A cache that serves a guest and all its clones.
#[derive(Default)]
pub(crate) struct Modules {
    /// `None` permits all.
    methods: Option<Vec<Method>>,
    debug_directories: Vec<PathBuf>,
    files: RefCell<HashMap<FileKey, MappedFile>>,
    bytes_read: Cell<u64>,
    generated: RefCell<Option<(ReadWhen, Rc<Generated>)>>,
    /// By process: what it has passed to `__register_frame`.
    registered: RefCell<HashMap<u32, Vec<u64>>>,
}

impl Modules {
    pub fn new(methods: Option<Vec<Method>>, debug_directories: Vec<PathBuf>) -> Self {
        Self { methods, debug_directories, ..Self::default() }
    }

    pub fn permits(&self, method: Method) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.contains(&method))
    }

    pub fn unwinder_methods(&self) -> impl Iterator<Item = unwind::Method> {
        METHODS.into_iter().filter(|row| self.permits(row.0)).map(|row| row.1)
    }

    pub fn edit_registered<T>(&self, edit: impl FnOnce(&mut HashMap<u32, Vec<u64>>) -> T) -> T {
        self.generated.take();
        edit(&mut self.registered.borrow_mut())
    }

    /// What JITs have said, if `address` may be their work. Finding out reads the symbols of every module.
    pub(super) fn generated(&self, target: &Target<'_>, address: u64) -> Option<Rc<Generated>> {
        if !target.is_code(address) || !target.is_generated(address) {
            return None;
        }
        let key = (target.pid, target.epoch);
        let mut cached = self.generated.borrow_mut();
        cached.take_if(|(known, _)| *known != key);
        let read = || Generated::read(target, self.registered.borrow().get(&target.pid).map_or(&[], Vec::as_slice));
        Some(Rc::clone(&cached.get_or_insert_with(|| (key, Rc::new(read()))).1))
    }

    pub(super) fn of_mapping(&self, target: &Target<'_>, mapping: &Mapping) -> Option<Module> {
        let (MappedFile::Elf(module), offset) = self.file(target, mapping)? else { return None };
        Some(module.with_bias(bias(target, module.binary()?.image(), mapping, offset)?))
    }

    pub(super) fn why_unread(&self, target: &Target<'_>, mapping: &Mapping) -> Option<String> {
        if let (MappedFile::Unread(why), _) = self.file(target, mapping)? { Some(why) } else { None }
    }

    /// With the offset at which the mapping starts in it.
    fn file(&self, target: &Target<'_>, mapping: &Mapping) -> Option<(MappedFile, u64)> {
        let (Label::File(label), Backing::Object { id, offset }) = (&mapping.label, mapping.backing) else {
            return None;
        };
        if label.inode == ABSENT_INODE {
            return None;
        }
        let key = (label.device, label.inode, target.memory.object_length(id));
        Some((self.files.borrow_mut().entry(key).or_insert_with(|| self.read(target, label, id)).clone(), offset))
    }

    fn read(&self, target: &Target<'_>, label: &FileLabel, id: ObjectId) -> MappedFile {
        let read_at = |offset, buffer: &mut [u8]| {
            self.count(buffer.len())?;
            target.memory.read_object(id, offset, buffer).map(drop)
        };
        let mut magic = [0; 4];
        let _ = target.memory.read_object(id, 0, &mut magic);
        let image = match Image::read(target.memory.object_length(id), &read_at) {
            Ok(image) if image.arch() == target.arch => image,
            Err(why @ (LoadError::TooLarge { .. } | LoadError::Io(_))) if magic == *b"\x7fELF" => {
                return MappedFile::Unread(why.to_string());
            }
            _ => return MappedFile::Other,
        };
        let open = |path: &Path| {
            let bytes = self.count(0).ok().and_then(|()| target.files.read_file(path.as_os_str().as_bytes()))?;
            Some(self.count(bytes.len()).map_err(LoadError::Io).and_then(|()| Image::parse(&bytes)))
        };
        let search = DebugSearch { open: &open, directories: &self.debug_directories };
        let path = Path::new(OsStr::from_bytes(&label.path));
        MappedFile::Elf(Module::from_binary(Binary::with_debug_files(image, path, search)))
    }

    fn count(&self, bytes: usize) -> std::io::Result<()> {
        self.bytes_read.update(|total| total + bytes as u64);
        if self.bytes_read.get() > MOST_BYTES_READ {
            return Err(std::io::Error::other(format!(
                "the guest's files have more than {} GiB",
                MOST_BYTES_READ >> 30
            )));
        }
        Ok(())
    }
}

/// Code and data may share a page of the file. The protection suggests which a mapping is, but the guest may have
/// changed that, so the place of the file's first segment decides.
fn bias(target: &Target<'_>, image: &Image, mapping: &Mapping, offset: u64) -> Option<u64> {
    let is_code = mapping.prot.contains(Prot::EXEC);
    let [likely, other] = [is_code, !is_code].map(|is_code| image.bias_of_mapping(mapping.start, offset, is_code));
    let first = image.segments().next()?;
    let finds_first = |bias: &u64| {
        let address = first.vaddr.wrapping_add(*bias);
        target.memory.mapping(target.space, address).is_some_and(|found| {
            found.label == mapping.label
                && matches!(found.backing_at(address), Backing::Object { offset, .. } if offset == first.offset)
        })
    };
    if likely == other { likely } else { [likely, other].into_iter().flatten().find(finds_first).or(likely) }
}
