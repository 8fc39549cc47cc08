//! The start of a core file, as Linux lays it out: the ELF header, the program headers and the notes.

use trapbox_machine::{Arch, Prot};

use super::{
    CoreThread, MappedFile, NT_ARM_PAC_MASK, NT_AUXV, NT_FILE, NT_PRPSINFO, NT_SIGINFO,
    layout::{NT_PRSTATUS, RegisterNote, StatusLayout},
};
use crate::Segment;

const PAGE_SIZE: u64 = 4096;
const ET_CORE: u64 = 4;
const PT_LOAD: u64 = 1;
const PT_NOTE: u64 = 4;
/// In place of a count of program headers that is too large. The first section header then has it.
const PN_XNUM: u64 = 0xffff;

/// All of a core file but the contents of memory.
pub struct CoreDump<'a> {
    pub arch: Arch,
    pub pid: u32,
    pub name: &'a [u8],
    /// Each argument ends with a NUL.
    pub command_line: Vec<u8>,
    /// The first is the one that took the signal.
    pub threads: Vec<CoreThread>,
    /// As the guest's `siginfo_t`.
    pub signal_info: Option<Vec<u8>>,
    pub auxv: &'a [(u64, u64)],
    pub files: Vec<MappedFile>,
    /// On aarch64 with pointer authentication: the bits of a pointer that hold its code.
    pub authentication_mask: Option<u64>,
}

impl CoreDump<'_> {
    /// The first bytes of the file. Sets each segment's `offset` to where the caller must write its contents.
    pub fn headers(&self, segments: &mut [Segment]) -> Vec<u8> {
        let (notes, count) = (self.notes(), segments.len() as u64 + 1);
        let (header, row, section) = if self.arch.word_size() == 8 { (64, 56, 64) } else { (52, 32, 40) };
        let sections = u64::from(count >= PN_XNUM);
        let table_end = header + row * count;
        let notes_start = table_end + sections * section;
        let mut offset = notes_start + notes.len() as u64;
        for segment in segments.iter_mut() {
            segment.offset = offset.next_multiple_of(PAGE_SIZE);
            offset = segment.offset + segment.file_size;
        }

        let mut out = self.writer();
        out.bytes.extend(*b"\x7fELF");
        out.numbers(1, [out.word as u64 / 4, 1, 1]).numbers(1, [0; 9]);
        out.numbers(2, [ET_CORE, self.arch.elf_machine().into()]).numbers(4, [1]);
        out.words([0, header, sections * table_end]).numbers(4, [super::arch::abi(self.arch).flags]);
        out.numbers(2, [header, row, count.min(PN_XNUM), sections * section, sections, 0]);
        let (file_size, prot) = (notes.len() as u64, Prot::empty());
        out.segment(PT_NOTE, &Segment { vaddr: 0, offset: notes_start, file_size, memory_size: 0, prot, align: 4 });
        segments.iter().for_each(|segment| out.segment(PT_LOAD, segment));
        if sections > 0 {
            out.numbers(4, [0, 0]).words([0, 0, 0, sections]).numbers(4, [0, count]).words([0, 0]);
        }
        [out.bytes, notes].concat()
    }

    fn writer(&self) -> Writer {
        Writer { word: self.arch.word_size(), bytes: Vec::new() }
    }

    fn notes(&self) -> Vec<u8> {
        let (mut out, layouts) = (self.writer(), RegisterNote::all(self.arch));
        for (index, thread) in self.threads.iter().enumerate() {
            for layout in &layouts {
                out.note(layout.owner, layout.kind, &self.register_note(layout, thread));
                if index == 0 && layout.kind == NT_PRSTATUS {
                    self.add_process_notes(&mut out);
                }
            }
            if let Some(mask) = self.authentication_mask {
                out.note("LINUX", NT_ARM_PAC_MASK, &self.writer().words([mask, mask]).bytes);
            }
        }
        out.bytes
    }

    fn register_note(&self, layout: &RegisterNote, thread: &CoreThread) -> Vec<u8> {
        let (mut note, status) = (layout.encode(&thread.registers), StatusLayout::of(self.arch));
        if layout.kind == NT_PRSTATUS {
            put(&mut note, 0, &thread.signal.to_le_bytes());
            put(&mut note, status.signal, &thread.signal.to_le_bytes());
            put(&mut note, status.thread_id, &thread.id.to_le_bytes());
            let has_float_registers = layout.size - self.arch.word_size();
            note[has_float_registers] = 1;
        }
        note
    }

    fn add_process_notes(&self, out: &mut Writer) {
        const NAME: usize = 16;
        const COMMAND_LINE: usize = 80;
        let name_offset = StatusLayout::of(self.arch).process_name;
        let (mut process, name) = (vec![0; name_offset + NAME + COMMAND_LINE], &self.name[..self.name.len().min(15)]);
        process[1] = b'R';
        // The ids of the process, its parent, its group and its session come just before the name.
        put(&mut process, name_offset - 4 * size_of::<u32>(), &self.pid.to_le_bytes());
        put(&mut process, name_offset, name);
        let words = self.command_line.iter().take(COMMAND_LINE - 1).map(|&byte| if byte == 0 { b' ' } else { byte });
        put(&mut process, name_offset + NAME, &words.collect::<Vec<_>>());
        out.note("CORE", NT_PRPSINFO, &process);
        self.signal_info.iter().for_each(|info| out.note("CORE", NT_SIGINFO, info));
        let auxv = self.auxv.iter().flat_map(|&(key, value)| [key, value]);
        out.note("CORE", NT_AUXV, &self.writer().words(auxv).bytes);

        let mut files = self.writer();
        files.words([self.files.len() as u64, PAGE_SIZE]);
        files.words(self.files.iter().flat_map(|it| [it.addresses.start, it.addresses.end, it.offset / PAGE_SIZE]));
        files.bytes.extend(self.files.iter().flat_map(|file| file.path.iter().chain(&[0])));
        out.note("CORE", NT_FILE, &files.bytes);
    }
}

fn put(note: &mut [u8], offset: usize, bytes: &[u8]) {
    note[offset..offset + bytes.len()].copy_from_slice(bytes);
}

struct Writer {
    word: usize,
    bytes: Vec<u8>,
}

impl Writer {
    fn numbers(&mut self, size: usize, values: impl IntoIterator<Item = u64>) -> &mut Self {
        self.bytes.extend(values.into_iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)));
        self
    }

    fn words(&mut self, values: impl IntoIterator<Item = u64>) -> &mut Self {
        self.numbers(self.word, values)
    }

    fn segment(&mut self, kind: u64, segment: &Segment) {
        let bit = |prot, flag| if segment.prot.contains(prot) { flag } else { 0 };
        let flags = bit(Prot::READ, 4) | bit(Prot::WRITE, 2) | bit(Prot::EXEC, 1);
        let place = [segment.offset, segment.vaddr, 0, segment.file_size, segment.memory_size];
        match self.word {
            8 => self.numbers(4, [kind, flags]).words(place).words([segment.align]),
            _ => self.words([kind]).words(place).words([flags, segment.align]),
        };
    }

    fn note(&mut self, owner: &str, kind: u32, contents: &[u8]) {
        let owner = [owner.as_bytes(), &[0]].concat();
        self.numbers(4, [owner.len() as u64, contents.len() as u64, kind.into()]);
        for part in [&owner, contents] {
            self.bytes.extend(part);
            self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        }
    }
}
