//! The start of a core file, as Linux lays it out: the ELF header, the program headers and the notes.

use object::{
    elf,
    write::elf::{FileHeaderLayout, ProgramHeader},
};
use trapbox_machine::{Arch, Prot};

use super::{
    CoreThread, MappedFile, NT_ARM_PAC_MASK, NT_AUXV, NT_FILE, NT_PRPSINFO, NT_SIGINFO,
    layout::{NT_PRSTATUS, RegisterNote, StatusLayout},
};
use crate::{
    Segment,
    encode::{self, encoder},
};

const PAGE_SIZE: u64 = 4096;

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
        let encoder = encoder(self.arch);
        let notes = self.notes();
        let count = segments.len() as u64 + 1;
        let table_end = encoder.file_header_size() + encoder.program_header_size() * count;
        // Where `e_phnum` can't hold the count, the only section header does.
        let has_section = count >= elf::PN_XNUM.into();
        let notes_start = table_end + if has_section { encoder.section_header_size() } else { 0 };
        let mut offset = notes_start + notes.len() as u64;
        for segment in segments.iter_mut() {
            segment.offset = offset.next_multiple_of(PAGE_SIZE);
            offset = segment.offset + segment.file_size;
        }

        let layout = FileHeaderLayout {
            e_phoff: encoder.file_header_size(),
            segment_num: count as u32,
            e_shoff: if has_section { table_end } else { 0 },
            section_num: has_section.into(),
            shstrtab_index: 0,
        };
        let header = encode::file_header(self.arch, elf::ET_CORE, 0, super::arch::abi(self.arch).flags);
        let mut out = Vec::new();
        encoder.file_header(&mut out, &header, &layout).expect("a count that is too large has its section header");
        let file_size = notes.len() as u64;
        let of_notes =
            Segment { vaddr: 0, offset: notes_start, file_size, memory_size: 0, prot: Prot::empty(), align: 4 };
        encoder.program_header(&mut out, &program_header(elf::PT_NOTE, &of_notes));
        for segment in segments {
            encoder.program_header(&mut out, &program_header(elf::PT_LOAD, segment));
        }
        if has_section {
            encoder.null_section_header(&mut out, &layout);
        }
        [out, notes].concat()
    }

    fn notes(&self) -> Vec<u8> {
        let layouts = RegisterNote::all(self.arch);
        let mut out = Notes::default();
        for (index, thread) in self.threads.iter().enumerate() {
            for layout in &layouts {
                out.add(layout.owner, layout.kind, &self.register_note(layout, thread));
                if index == 0 && layout.kind == NT_PRSTATUS {
                    self.add_process_notes(&mut out);
                }
            }
            if let Some(mask) = self.authentication_mask {
                out.add("LINUX", NT_ARM_PAC_MASK, &encode::words(self.arch, [mask, mask]));
            }
        }
        out.0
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

    fn add_process_notes(&self, out: &mut Notes) {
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
        out.add("CORE", NT_PRPSINFO, &process);
        self.signal_info.iter().for_each(|info| out.add("CORE", NT_SIGINFO, info));
        let auxv = self.auxv.iter().flat_map(|&(key, value)| [key, value]);
        out.add("CORE", NT_AUXV, &encode::words(self.arch, auxv));

        let places = self.files.iter().flat_map(|it| [it.addresses.start, it.addresses.end, it.offset / PAGE_SIZE]);
        let mut files = encode::words(self.arch, [self.files.len() as u64, PAGE_SIZE].into_iter().chain(places));
        files.extend(self.files.iter().flat_map(|file| file.path.iter().chain(&[0])));
        out.add("CORE", NT_FILE, &files);
    }
}

fn put(note: &mut [u8], offset: usize, bytes: &[u8]) {
    note[offset..offset + bytes.len()].copy_from_slice(bytes);
}

fn program_header(kind: elf::ProgramType, segment: &Segment) -> ProgramHeader {
    ProgramHeader {
        p_type: kind,
        p_flags: encode::program_flags(segment.prot),
        p_offset: segment.offset,
        p_vaddr: segment.vaddr,
        p_paddr: 0,
        p_filesz: segment.file_size,
        p_memsz: segment.memory_size,
        p_align: segment.align,
    }
}

#[derive(Default)]
struct Notes(Vec<u8>);

impl Notes {
    fn add(&mut self, owner: &str, kind: u32, contents: &[u8]) {
        let owner = [owner.as_bytes(), &[0]].concat();
        self.0.extend([owner.len() as u32, contents.len() as u32, kind].into_iter().flat_map(u32::to_le_bytes));
        for part in [&owner, contents] {
            self.0.extend(part);
            self.0.resize(self.0.len().next_multiple_of(4), 0);
        }
    }
}
