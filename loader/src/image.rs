//! One ELF file in memory. Only its headers are read until more is asked for.

use std::{
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, OnceLock},
};

use gimli::Reader as _;
use object::elf;
use trapbox_machine::{Arch, Prot};

use crate::{
    AddressMap, FileKind, LoadError, Section, Segment, Symbols,
    header::{Headers, Input, notes},
    host_file::{open_regular, reserve},
    limits, proportion, section,
};

/// Shared bytes, which are cheap to clone and to slice.
pub type Bytes = gimli::EndianArcSlice<gimli::LittleEndian>;

pub(crate) fn share(bytes: &[u8]) -> Bytes {
    Bytes::new(bytes.into(), gimli::LittleEndian)
}

/// The part of `bytes` in `range`, if it is all there.
pub(crate) fn slice(bytes: &Bytes, range: Range<u64>) -> Option<Bytes> {
    (range.start <= range.end && range.end <= bytes.len() as u64)
        .then(|| bytes.range(range.start as usize..range.end as usize))
}

/// All addresses are the file's own, before any load bias.
pub struct Image {
    pub(crate) bytes: Bytes,
    headers: Headers,
    sections: Vec<Section>,
    section_error: Option<LoadError>,
    symbols: OnceLock<Symbols>,
    /// For each segment and section in memory: its address, and its place in the file.
    parts: OnceLock<AddressMap<(u64, Range<u64>)>>,
}

impl Image {
    /// Copies a file that is in memory.
    pub fn parse(bytes: &[u8]) -> Result<Self, LoadError> {
        Self::read(bytes.len() as u64, &|offset, buffer| {
            std::io::Read::read_exact(&mut &bytes[offset as usize..], buffer)
        })
    }

    /// Reads a file of `length` bytes, having checked its size and its headers first.
    /// A program runs without its section table, so damage there is only an error in an object file.
    pub fn read(length: u64, read_at: crate::ReadAt<'_>) -> Result<Self, LoadError> {
        let headers = Headers::read(Input { length, read_at })?;
        limits::check("bytes", length, limits::FILE_SIZE)?;
        drop(reserve(length)?);
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, length as usize).collect();
        read_at(0, Arc::make_mut(&mut bytes))?;
        let bytes = Bytes::new(bytes, gimli::LittleEndian);
        let table = proportion::check(headers.arch, &bytes).and_then(|()| section::read_table(headers.arch, &bytes));
        let (sections, section_error) = match table {
            Ok(sections) => (sections, None),
            Err(error) if headers.kind == FileKind::Object => return Err(error),
            Err(error) => (Vec::new(), Some(error)),
        };
        Ok(Self { bytes, headers, sections, section_error, symbols: OnceLock::new(), parts: OnceLock::new() })
    }

    pub fn open(path: &Path) -> Result<Self, LoadError> {
        let (file, length) = open_regular(path)?;
        Self::read(length, &|offset, buffer| file.read_exact_at(buffer, offset))
    }

    pub fn arch(&self) -> Arch {
        self.headers.arch
    }

    pub fn kind(&self) -> FileKind {
        self.headers.kind
    }

    /// With the Thumb bit.
    pub fn entry(&self) -> u64 {
        self.headers.entry
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The loadable segments.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.headers.of_type(elf::PT_LOAD)
    }

    /// By their index in the file.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// Why there are no sections, where the file should have some.
    pub(crate) fn section_error(&self) -> Option<&LoadError> {
        self.section_error.as_ref()
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.is_named(name))
    }

    /// A section's bytes as the file has them. Empty for one that takes no room in the file.
    pub fn section_bytes(&self, section: &Section) -> Result<&[u8], LoadError> {
        let Range { start, end } = section.file_range;
        let length = self.bytes.len() as u64;
        let bytes = self.bytes.get(start as usize..end as usize);
        bytes.ok_or(LoadError::Truncated { what: "a section", needed: end, length })
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::read(self))
    }

    /// The file's bytes from `address` to the end of the segment or section that holds it.
    pub fn bytes_at(&self, address: u64) -> Option<Bytes> {
        let (start, file) = self.parts.get_or_init(|| self.parts()).get(address)?;
        slice(&self.bytes, file.start + (address - start)..file.end)
    }

    /// A segment counts before a section, and an earlier one before a later one.
    fn parts(&self) -> AddressMap<(u64, Range<u64>)> {
        let segments = self.segments().map(|segment| (segment.vaddr, segment.file_range()));
        let sections = self.sections.iter().filter(|section| section.is_allocated);
        let parts = segments.chain(sections.map(|section| (section.address, section.file_range.clone())));
        let parts: Vec<_> = parts.filter(|(_, file)| file.end <= self.bytes.len() as u64).collect();
        parts
            .into_iter()
            .rev()
            .map(|(start, file)| (start..start.saturating_add(file.end - file.start), (start, file)))
            .collect()
    }

    /// The addresses that hold instructions: executable segments, or sections where there are no segments.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        if self.segments().next().is_some() {
            self.segments().filter(|segment| segment.prot.contains(Prot::EXEC)).map(Segment::addresses).collect()
        } else {
            self.sections.iter().filter(|section| section.is_code).map(Section::addresses).collect()
        }
    }

    /// The load bias of a mapping that shows the file's byte at `offset` at `address`.
    pub fn bias_of_mapping(&self, address: u64, offset: u64, is_executable: bool) -> Option<u64> {
        // Neighbouring segments may share a page of the file; the protection tells which one this is.
        const LARGEST_PAGE: u64 = 64 << 10;
        let distance = |segment: &Segment| segment.offset.saturating_sub(offset);
        let candidates = self.segments().filter(|it| offset < it.file_range().end && distance(it) < LARGEST_PAGE);
        let segment = candidates.min_by_key(|it| (it.prot.contains(Prot::EXEC) != is_executable, distance(it)))?;
        Some(address.wrapping_sub(offset).wrapping_add(segment.offset).wrapping_sub(segment.vaddr))
    }

    /// Of the dynamic section.
    pub fn dynamic_address(&self) -> Option<u64> {
        self.headers.of_type(elf::PT_DYNAMIC).next().map(|segment| segment.vaddr)
    }

    pub fn program_header_count(&self) -> usize {
        self.headers.segments.len()
    }

    /// Where the build id is in memory.
    pub fn build_id_address(&self) -> Option<u64> {
        let offset = (self.build_id()?.as_ptr().addr() - self.bytes.as_ptr().addr()) as u64;
        let segment = self.segments().find(|segment| segment.file_range().contains(&offset))?;
        Some(segment.vaddr.wrapping_add(offset - segment.offset))
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        let in_sections = sections.map(|section| (section.file_range.clone(), section.align));
        let in_segments = self.headers.of_type(elf::PT_NOTE).map(|segment| (segment.file_range(), segment.align));
        in_sections
            .chain(in_segments)
            .take(64)
            .filter_map(|(range, align)| Some(notes(self.bytes.get(range.start as usize..range.end as usize)?, align)))
            .flatten()
            .find(|note| note.owner == b"GNU" && note.kind == elf::NT_GNU_BUILD_ID)
            .map(|note| note.data)
    }

    /// The address and the bytes of `.eh_frame`, found through the program headers where sections are stripped.
    pub fn eh_frame(&self) -> Result<Option<(u64, Bytes)>, LoadError> {
        if let Some(section) = self.section(".eh_frame") {
            return Ok(Some((section.address, self.contents(section)?)));
        }
        let through_header = || {
            let address = self.headers.of_type(elf::PT_GNU_EH_FRAME).next()?.vaddr;
            let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(address);
            let header = gimli::EhFrameHdr::from(self.bytes_at(address)?).parse(&bases, self.arch().word_size() as u8);
            let start = header.ok()?.eh_frame_ptr().direct().ok()?;
            Some((start, self.bytes_at(start)?))
        };
        Ok(through_header())
    }

    /// The address and the bytes of each of arm's index tables.
    pub fn exidx(&self) -> Vec<(u64, Bytes)> {
        if self.arch() != Arch::Arm {
            return Vec::new();
        }
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_ARM_EXIDX);
        let mut tables: Vec<_> = sections.map(|section| (section.address, section.file_range.clone())).collect();
        if tables.is_empty() {
            tables.extend(self.headers.of_type(elf::PT_ARM_EXIDX).map(|it| (it.vaddr, it.file_range())));
        }
        // Tables that overlap could add up to far more than the file.
        let mut room = self.bytes.len();
        let tables = tables.into_iter().filter_map(|(address, range)| Some((address, slice(&self.bytes, range)?)));
        tables.take_while(|(_, table)| room.checked_sub(table.len()).map(|left| room = left).is_some()).collect()
    }
}
