//! What `execve` needs to know of a program.

use object::elf;
use trapbox_machine::{Arch, Prot};

use crate::{
    FileKind, LoadError, ReadAt, Segment,
    header::{Headers, Input, notes},
};

/// A program or an interpreter, from its headers alone.
#[derive(Clone, Debug)]
pub struct Executable {
    pub arch: Arch,
    pub position_independent: bool,
    /// With the Thumb bit. Like every address here, it is the file's, before any load bias.
    pub entry: u64,
    /// At least one, none empty, in the file's order. Their bytes lie within the file, `file_size` is at most
    /// `memory_size`, `align` is a power of two, and `vaddr` and `offset` agree modulo 4096 where there are bytes.
    pub segments: Vec<Segment>,
    /// Without the final NUL.
    pub interpreter: Option<Vec<u8>>,
    /// Zero where no segment holds the program headers, as on Linux.
    pub phdr_address: u64,
    pub phdr_count: u64,
    pub phdr_entry_size: u64,
    /// What `PT_GNU_STACK` asks for, if there is one.
    pub executable_stack: Option<bool>,
    /// Whether its code is marked as having landing pads.
    pub bti: bool,
}

const PATH_MAX: u64 = 4096;
const SMALLEST_PAGE: u64 = 4096;

impl Executable {
    /// Reads the headers of a file of `length` bytes. `read_at` is never asked for bytes past that.
    pub fn read(length: u64, read_at: ReadAt<'_>) -> Result<Self, LoadError> {
        let input = Input { length, read_at };
        let headers = Headers::read(input)?;
        if matches!(headers.kind, FileKind::Object | FileKind::Core) {
            return Err(LoadError::NotAProgram(headers.kind));
        }
        let loads = headers.of_type(elf::PT_LOAD).filter(|segment| segment.memory_size > 0);
        let segments = loads.map(|segment| loadable(input, segment)).collect::<Result<Vec<_>, _>>()?;
        if segments.is_empty() {
            return Err(LoadError::malformed("it has no segment to load"));
        }
        if segments.iter().any(|segment| segment.prot.contains(Prot::EXEC))
            && segments.iter().all(|segment| !segment.prot.contains(Prot::EXEC) || segment.file_size == 0)
        {
            return Err(LoadError::malformed("its code is missing, as in a separate debug file"));
        }
        let holder = segments.iter().find(|segment| segment.file_range().contains(&headers.table.start));
        let phdr_count = headers.segments.len() as u64;
        Ok(Self {
            arch: headers.arch,
            position_independent: headers.kind == FileKind::Shared,
            entry: headers.entry,
            interpreter: headers.of_type(elf::PT_INTERP).next().map(|path| interpreter(input, path)).transpose()?,
            phdr_address: holder.map_or(0, |segment| segment.vaddr + (headers.table.start - segment.offset)),
            phdr_count,
            phdr_entry_size: (headers.table.end - headers.table.start) / phdr_count,
            executable_stack: headers.of_type(elf::PT_GNU_STACK).last().map(|stack| stack.prot.contains(Prot::EXEC)),
            bti: headers.arch == Arch::Aarch64 && has_bti(input, &headers)?,
            segments,
        })
    }
}

fn loadable(input: Input<'_>, segment: &Segment) -> Result<Segment, LoadError> {
    if segment.file_size > segment.memory_size {
        return Err(LoadError::malformed("a segment is larger in the file than in memory"));
    }
    if segment.vaddr.checked_add(segment.memory_size).is_none_or(|end| end > i64::MAX as u64) {
        return Err(LoadError::malformed("a segment lies outside user space, as a kernel's do"));
    }
    if segment.file_size > 0 {
        input.require("a segment", segment.offset, segment.file_size)?;
        if segment.vaddr % SMALLEST_PAGE != segment.offset % SMALLEST_PAGE {
            return Err(LoadError::malformed("a segment's address and offset don't agree within a page"));
        }
    }
    Ok(Segment { align: if segment.align.is_power_of_two() { segment.align } else { 1 }, ..*segment })
}

fn interpreter(input: Input<'_>, segment: &Segment) -> Result<Vec<u8>, LoadError> {
    let damaged = || LoadError::malformed("the path of its interpreter is not a string");
    if !(2..=PATH_MAX).contains(&segment.file_size) {
        return Err(damaged());
    }
    let mut path = input.read("the path of its interpreter", segment.offset, segment.file_size)?;
    path.truncate(path.iter().position(|&byte| byte == 0).ok_or_else(damaged)?);
    Ok(path)
}

fn has_bti(input: Input<'_>, headers: &Headers) -> Result<bool, LoadError> {
    const PROPERTY_LIMIT: u64 = 1024;
    const FEATURES: u32 = 0xc000_0000;
    const BTI: u8 = 1;
    let Some(segment) = headers.of_type(elf::PT_GNU_PROPERTY).next() else { return Ok(false) };
    let bytes = input.read("the property note", segment.offset, segment.file_size.min(PROPERTY_LIMIT))?;
    let note = notes(&bytes, 8).find(|note| note.owner == b"GNU" && note.kind == elf::NT_GNU_PROPERTY_TYPE_0);
    let mut rest = note.map_or(&[][..], |note| note.data);
    while let Some(([kind, size], data)) = rest.split_at_checked(8).and_then(|(head, data)| {
        let words: [[u8; 4]; 2] = head.as_chunks().0.try_into().ok()?;
        Some((words.map(u32::from_le_bytes), data))
    }) {
        if kind == FEATURES {
            return Ok(data.first().is_some_and(|bits| bits & BTI != 0));
        }
        rest = data.get((size as usize).next_multiple_of(8)..).unwrap_or_default();
    }
    Ok(false)
}
