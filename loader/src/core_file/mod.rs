//! Core files, as Linux, gdb and qemu-user write them. Only the headers and the notes are read and written here.

mod arch;
mod layout;
mod write;

use std::ops::Range;

use layout::{NT_PRSTATUS, RegisterNote, StatusLayout};
use object::elf;
use trapbox_machine::{Arch, Registers};
pub use write::CoreDump;

use crate::{
    FileKind, LoadError, ReadAt, Segment,
    header::{Headers, Input, Note, notes},
    limits, number,
    symbols::string_at,
};

const NT_PRPSINFO: u32 = 3;
const NT_AUXV: u32 = 6;
const NT_ARM_PAC_MASK: u32 = 0x406;
const NT_FILE: u32 = 0x4649_4c45;
const NT_SIGINFO: u32 = 0x5349_4749;

#[derive(Debug)]
pub struct Core {
    pub arch: Arch,
    /// One for each mapping. `file_size` says how much of it the file really has.
    pub segments: Vec<Segment>,
    /// At least one. The first is the one that took the signal.
    pub threads: Vec<CoreThread>,
    /// qemu writes none.
    pub signal_info: Option<CoreSignal>,
    /// qemu writes none.
    pub files: Vec<MappedFile>,
    pub auxv: Vec<(u64, u64)>,
    pub pid: u32,
    /// The first 15 bytes of the program's name.
    pub name: Vec<u8>,
    /// On aarch64 with pointer authentication: the width of an address.
    pub address_bits: Option<u32>,
    /// How many bytes the end of the file lacks, as when `ulimit -c` cut it short.
    pub missing_bytes: u64,
}

#[derive(Debug)]
pub struct CoreThread {
    pub id: u32,
    /// Zero where there was none.
    pub signal: u16,
    pub registers: Registers,
}

#[derive(Clone, Copy, Debug)]
pub struct CoreSignal {
    pub signal: i32,
    pub code: i32,
    /// Only meaningful for a fault.
    pub address: u64,
}

#[derive(Debug)]
pub struct MappedFile {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: Vec<u8>,
}

impl Core {
    pub fn read(length: u64, read_at: ReadAt<'_>) -> Result<Self, LoadError> {
        let input = Input { length, read_at };
        let headers = Headers::read(input)?;
        if headers.kind != FileKind::Core {
            return Err(LoadError::NotACore(headers.kind));
        }
        let loads = headers.of_type(elf::PT_LOAD).filter(|segment| segment.memory_size > 0);
        let end = loads.clone().filter(|it| it.file_size > 0).map(|it| it.file_range().end).max().unwrap_or(0);
        let present = |it: &Segment| it.file_size.min(it.memory_size).min(length.saturating_sub(it.offset));
        let mut core = Self {
            arch: headers.arch,
            segments: loads.map(|segment| Segment { file_size: present(segment), ..*segment }).collect(),
            threads: Vec::new(),
            signal_info: None,
            files: Vec::new(),
            auxv: Vec::new(),
            pid: 0,
            name: Vec::new(),
            address_bits: None,
            missing_bytes: end.saturating_sub(length),
        };

        if core.segments.iter().map(|segment| segment.file_size).fold(0, u64::saturating_add) > length {
            return Err(LoadError::malformed("its segments overlap"));
        }
        let size = headers.of_type(elf::PT_NOTE).fold(0, |size, segment| segment.file_size.saturating_add(size));
        limits::check("bytes of notes", size, limits::NOTE_SIZE)?;
        let layouts = RegisterNote::all(core.arch);
        for segment in headers.of_type(elf::PT_NOTE) {
            let bytes = input.read("the note with the registers", segment.offset, segment.file_size)?;
            for note in notes(&bytes, 4).filter(|note| matches!(note.owner, b"CORE" | b"LINUX")) {
                core.add_note(&note, &layouts)?;
            }
        }
        if core.threads.is_empty() {
            return Err(LoadError::malformed("it has no thread's registers"));
        }
        // qemu writes the threads in the order of their birth.
        let signalled = core.threads.iter().position(|thread| thread.signal != 0).unwrap_or(0);
        core.threads[..=signalled].rotate_right(1);
        Ok(core)
    }

    pub fn auxv_entry(&self, key: u64) -> Option<u64> {
        self.auxv.iter().find(|entry| entry.0 == key).map(|entry| entry.1)
    }

    fn add_note(&mut self, note: &Note<'_>, layouts: &[RegisterNote]) -> Result<(), LoadError> {
        let (word, status) = (self.arch.word_size(), StatusLayout::of(self.arch));
        let field = |offset: usize, size: usize| note.data.get(offset..offset + size).map_or(0, number);
        match note.kind.0 {
            NT_PRSTATUS => {
                limits::check("threads", self.threads.len() as u64 + 1, limits::THREADS)?;
                let (id, signal) = (field(status.thread_id, 4) as u32, field(status.signal, 2) as u16);
                self.threads.push(CoreThread { id, signal, registers: Registers::new(self.arch) });
            }
            NT_PRPSINFO => {
                self.pid = field(status.process_id, 4) as u32;
                self.name = string_at(note.data, status.process_name).iter().take(15).copied().collect();
            }
            // gdb writes one for each thread.
            NT_SIGINFO if self.threads.len() <= 1 => {
                let address = field(12usize.next_multiple_of(word), word);
                self.signal_info = Some(CoreSignal { signal: field(0, 4) as i32, code: field(8, 4) as i32, address });
            }
            NT_AUXV => {
                let entries =
                    note.data.chunks_exact(2 * word).map(|pair| (number(&pair[..word]), number(&pair[word..])));
                self.auxv = entries.take_while(|entry| entry.0 != 0).take(256).collect();
            }
            NT_FILE => self.files = mapped_files(note.data, word).unwrap_or_default(),
            NT_ARM_PAC_MASK => self.address_bits = Some(field(8, 8).trailing_zeros()).filter(|bits| *bits < 64),
            _ => {}
        }
        let layout = layouts.iter().find(|layout| layout.kind == note.kind.0);
        if let Some((layout, thread)) = layout.zip(self.threads.last_mut())
            && layout.decode(note.data, &mut thread.registers).is_none()
            && layout.kind == NT_PRSTATUS
        {
            return Err(LoadError::malformed("a thread's registers are cut short"));
        }
        Ok(())
    }
}

/// A count and a page size; then a start, an end and a page offset for each; then each one's path.
fn mapped_files(note: &[u8], word: usize) -> Option<Vec<MappedFile>> {
    let (head, rest) = note.split_at_checked(2 * word)?;
    let (count, page_size) = (number(&head[..word]).min(limits::CORE_SEGMENTS), number(&head[word..]));
    let (rows, paths) = rest.split_at_checked(count as usize * 3 * word)?;
    let files = rows.chunks_exact(3 * word).zip(paths.split(|&byte| byte == 0)).map(|(row, path)| {
        let [start, end, page] = [0, 1, 2].map(|n| number(&row[n * word..][..word]));
        let path = string_at(path.strip_suffix(b" (deleted)").unwrap_or(path), 0).to_vec();
        MappedFile { addresses: start..end, offset: page.saturating_mul(page_size), path }
    });
    Some(files.collect())
}
