//! Rebuilds the address space that a core file describes.
//!
//! A core has what the process wrote. Code and constants come from the files that were mapped, which is also how
//! reports find modules, so that a core and a live guest look alike.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, rc::Rc};

use trapbox_loader::{
    Image, Segment,
    core_file::{Core, MappedFile},
};
use trapbox_machine::{
    Memory, Prot, SpaceId,
    memory::{Backing, FileLabel, Label, Mapping, ObjectId, Options, PAGE_SIZE, Source},
};

use crate::ground::symbols::ABSENT_INODE;

/// A host file from `start` on.
struct FilePart {
    file: Rc<File>,
    start: u64,
}

impl Source for FilePart {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        let mut done = 0;
        while let count @ 1.. = self.file.read_at(&mut buffer[done..], self.start + offset + done as u64)? {
            done += count;
        }
        Ok(())
    }
}

struct WholeImage(Rc<Image>);

impl Source for WholeImage {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        buffer.fill(0);
        io::Read::read(&mut self.0.bytes().get(offset as usize..).unwrap_or_default(), buffer).map(drop)
    }
}

pub(super) struct Rebuilt {
    pub memory: Memory,
    pub space: SpaceId,
    /// The core's own bytes alone, to check files against.
    dumped: SpaceId,
    /// The addresses whose bytes the core has.
    present: Vec<Range<u64>>,
    files: u64,
}

/// A file that stands behind mappings.
#[derive(Clone)]
pub(super) struct MappedObject {
    id: ObjectId,
    label: Rc<FileLabel>,
}

impl MappedObject {
    /// The same file under another name.
    pub fn at(&self, path: &[u8]) -> Self {
        let FileLabel { device, inode, .. } = *self.label;
        Self { id: self.id, label: Rc::new(FileLabel { path: path.to_vec(), device, inode }) }
    }
}

impl Rebuilt {
    pub fn new(core: &Core, file: &Rc<File>) -> io::Result<Self> {
        let mut memory = Memory::new(Options::default())?;
        let (space, dumped) = (memory.create_space(), memory.create_space());
        let mut present = Vec::new();
        for segment in core.segments.iter().filter(|it| it.vaddr % PAGE_SIZE == 0) {
            let Some(addresses) = pages(segment.addresses()) else { continue };
            let source = Rc::new(FilePart { file: Rc::clone(file), start: segment.offset });
            // Past the object's end a mapping has no data, rather than zeros that the process never had.
            let length = segment.file_size
                - if segment.file_size < segment.memory_size { segment.file_size % PAGE_SIZE } else { 0 };
            let backing = Backing::Object { id: memory.create_object(length, Some(source)), offset: 0 };
            let mapping = Mapping { backing, ..Mapping::zeros(addresses, segment.prot) };
            memory.map(dumped, mapping.clone());
            memory.map(space, mapping);
            present.push(segment.vaddr..segment.vaddr + length);
        }
        present.sort_by_key(|range| range.start);
        Ok(Self { memory, space, dumped, present, files: 0 })
    }

    /// Reads what the core itself has.
    pub fn dumped(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.memory.peek(self.dumped, address, buffer)
    }

    /// `contents` is `None` for a file that isn't at hand: its mappings get a name and no bytes.
    pub fn add_file(&mut self, path: &[u8], contents: Option<Rc<Image>>) -> MappedObject {
        self.files += 1;
        let id = match contents {
            Some(image) => self.memory.create_object(image.bytes().len() as u64, Some(Rc::new(WholeImage(image)))),
            None => self.memory.create_object(0, None),
        };
        MappedObject { id, label: Rc::new(FileLabel { path: path.to_vec(), device: 0, inode: self.files }) }
    }

    /// Names the addresses of a library that isn't at hand. They keep whatever bytes the core has.
    pub fn map_absent_library(&mut self, path: &[u8], mappings: &[Range<u64>]) {
        let label = Rc::new(FileLabel { path: path.to_vec(), device: 0, inode: ABSENT_INODE });
        let object = MappedObject { id: self.memory.create_object(0, None), label };
        // gdb leaves a library's code out of the core altogether.
        mappings.iter().for_each(|addresses| self.map_file(&object, addresses.clone(), 0, Prot::RX));
    }

    /// Maps a segment of a program or a library as the loader did.
    pub fn map_segment(&mut self, object: &MappedObject, segment: &Segment, bias: u64) {
        let start = segment.vaddr.wrapping_add(bias);
        let offset = segment.offset - segment.offset % PAGE_SIZE;
        self.map_file(object, start..start.saturating_add(segment.file_size), offset, segment.prot);
    }

    /// Puts a file behind `addresses`. What the core says of their protection and contents stays true.
    pub fn map_file(&mut self, object: &MappedObject, addresses: Range<u64>, offset: u64, prot: Prot) {
        let Some(addresses) = pages(addresses).filter(|_| offset.is_multiple_of(PAGE_SIZE) && offset < 1 << 62) else {
            return;
        };
        let (backing, label) = (Backing::Object { id: object.id, offset }, Label::File(Rc::clone(&object.label)));
        let has_bytes = self.memory.object_length(object.id) > 0;
        let known: Vec<_> = self.memory.mappings_in(self.dumped, addresses.clone()).cloned().collect();
        self.memory
            .map(self.space, Mapping { backing, label: label.clone(), ..Mapping::zeros(addresses.clone(), prot) });
        for mapping in known {
            let part = mapping.start.max(addresses.start)..mapping.end.min(addresses.end);
            if has_bytes {
                self.memory.protect(self.space, part.clone(), mapping.prot);
                self.copy_changes(part);
            } else {
                let (start, end, backing) = (part.start, part.end, mapping.backing_at(part.start));
                self.memory.map(self.space, Mapping { start, end, backing, label: label.clone(), ..mapping });
            }
        }
    }

    fn copy_changes(&mut self, addresses: Range<u64>) {
        let after = self.present.partition_point(|range| range.start <= addresses.start);
        let end = self.present[..after].last().map_or(0, |range| range.end.min(addresses.end));
        let (mut dumped, mut original) = ([0; PAGE_SIZE as usize], [0; PAGE_SIZE as usize]);
        for page in (addresses.start..end).step_by(PAGE_SIZE as usize) {
            self.memory.peek(self.space, page, &mut original);
            if self.dumped(page, &mut dumped) == dumped.len() && dumped != original {
                // Past the file's end, where the process couldn't have read either.
                if self.memory.poke(self.space, page, &dumped).is_err() {
                    break;
                }
            }
        }
    }

    /// Names a mapping of a file that is no program or library.
    pub fn name_data_file(&mut self, file: &MappedFile) {
        let is_unnamed = |mapping: &&Mapping| mapping.label == Label::Anonymous && !mapping.prot.contains(Prot::EXEC);
        if let Some(prot) = self.memory.mapping(self.space, file.addresses.start).filter(is_unnamed).map(|it| it.prot) {
            let object = self.add_file(&file.path, None);
            self.map_file(&object, file.addresses.clone(), file.offset, prot);
        }
    }

    /// Gives a name such as `[stack]` to the anonymous mapping at an address.
    pub fn name(&mut self, address: u64, name: &'static str) {
        let anonymous = self.memory.mapping(self.space, address).filter(|mapping| mapping.label == Label::Anonymous);
        if let Some(mapping) = anonymous.cloned() {
            self.memory.map(self.space, Mapping { label: Label::Special(name), ..mapping });
        }
    }
}

/// The whole pages around some addresses, if there are any and they lie in user space.
fn pages(addresses: Range<u64>) -> Option<Range<u64>> {
    let is_sound = !addresses.is_empty() && addresses.end <= 1 << 57;
    is_sound.then(|| addresses.start - addresses.start % PAGE_SIZE..addresses.end.next_multiple_of(PAGE_SIZE))
}
