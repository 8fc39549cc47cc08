//! The ELF header and the program headers, read piece by piece and freed of the file's class.

use std::{fmt, io, ops::Range};

use object::{
    LittleEndian as LE, elf, pod,
    read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader},
};
use trapbox_machine::{Arch, Prot};

use crate::{LoadError, host_file::reserve, limits};

pub(crate) type Elf32 = elf::FileHeader32<LE>;
pub(crate) type Elf64 = elf::FileHeader64<LE>;

/// The width of a file's addresses and offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Elf32,
    Elf64,
}

impl Class {
    pub fn of(arch: Arch) -> Self {
        if arch.word_size() == 8 { Self::Elf64 } else { Self::Elf32 }
    }
}

/// Fills a buffer from an offset of a file.
pub type ReadAt<'a> = &'a dyn Fn(u64, &mut [u8]) -> io::Result<()>;

/// What an ELF file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A relocatable object.
    Object,
    /// A program at a fixed address.
    Executable,
    /// A shared library or a position-independent program.
    Shared,
    /// A core file.
    Core,
}

impl fmt::Display for FileKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Object => "an object file",
            Self::Executable => "a program",
            Self::Shared => "a program or a shared library",
            Self::Core => "a core file",
        })
    }
}

/// A program header. Neither its addresses nor its offsets overflow, if it is a `PT_LOAD`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub vaddr: u64,
    pub offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub prot: Prot,
    pub align: u64,
}

impl Segment {
    pub fn addresses(&self) -> Range<u64> {
        self.vaddr..self.vaddr.saturating_add(self.memory_size)
    }

    pub(crate) fn file_range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.file_size)
    }
}

/// A file of which only the parts that are asked for get read.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub length: u64,
    pub read_at: ReadAt<'a>,
}

impl Input<'_> {
    pub fn require(&self, what: &'static str, offset: u64, size: u64) -> Result<(), LoadError> {
        let needed = offset.saturating_add(size);
        if needed > self.length { Err(LoadError::Truncated { what, needed, length: self.length }) } else { Ok(()) }
    }

    /// The caller bounds `size`.
    pub fn read(&self, what: &'static str, offset: u64, size: u64) -> Result<Vec<u8>, LoadError> {
        self.require(what, offset, size)?;
        let mut bytes = reserve(size)?;
        bytes.resize(size as usize, 0);
        (self.read_at)(offset, &mut bytes)?;
        Ok(bytes)
    }

    fn read_pod<T: pod::Pod>(&self, what: &'static str, offset: u64, count: u64) -> Result<Vec<T>, LoadError> {
        let bytes = self.read(what, offset, count * size_of::<T>() as u64)?;
        pod::slice_from_all_bytes(&bytes).map(<[T]>::to_vec).map_err(|()| LoadError::malformed(what))
    }
}

pub(crate) struct Headers {
    pub arch: Arch,
    pub kind: FileKind,
    pub entry: u64,
    /// Where the program headers are in the file.
    pub table: Range<u64>,
    pub segments: Vec<(elf::ProgramType, Segment)>,
}

impl Headers {
    pub fn read(input: Input<'_>) -> Result<Self, LoadError> {
        const CLASS: usize = 4;
        const ENCODING: usize = 5;
        let start = input.read("the ELF header", 0, input.length.min(16))?;
        if start.is_empty() {
            return Err(LoadError::Empty);
        }
        if !start.starts_with(&elf::ELFMAG) {
            return Err(LoadError::NotElf { looks_like: guess_format(&start) });
        }
        input.require("the ELF header", 0, size_of::<Elf32>() as u64)?;
        match (start[CLASS], start[ENCODING]) {
            (1, 1) => Self::read_class::<Elf32>(input),
            (2, 1) => Self::read_class::<Elf64>(input),
            (1 | 2, 2) => Err(LoadError::BigEndian),
            _ => Err(LoadError::malformed("its ELF class or byte order is unknown")),
        }
    }

    /// Of a file that is in memory.
    pub fn parse(bytes: &[u8]) -> Result<Self, LoadError> {
        let read_at = |offset, buffer: &mut [u8]| io::Read::read_exact(&mut &bytes[offset as usize..], buffer);
        Self::read(Input { length: bytes.len() as u64, read_at: &read_at })
    }

    fn read_class<Elf: FileHeader<Endian = LE>>(input: Input<'_>) -> Result<Self, LoadError> {
        let header = input.read_pod::<Elf>("the ELF header", 0, 1)?[0];
        let arch = arch_of(header.e_machine(LE).0, header.is_type_64())?;
        let kind = match header.e_type(LE) {
            elf::ET_REL => FileKind::Object,
            elf::ET_EXEC => FileKind::Executable,
            elf::ET_DYN => FileKind::Shared,
            elf::ET_CORE => FileKind::Core,
            other => return Err(LoadError::malformed(format_args!("its ELF type, {:#x}, is unknown", other.0))),
        };

        let mut count = u64::from(header.e_phnum(LE));
        if count == u64::from(elf::PN_XNUM) {
            let first = input.read_pod::<Elf::SectionHeader>("the section table", header.e_shoff(LE).into(), 1)?[0];
            count = first.sh_info(LE).into();
        }
        let entry_size = size_of::<Elf::ProgramHeader>() as u64;
        let most =
            if kind == FileKind::Core { limits::CORE_SEGMENTS } else { limits::PROGRAM_HEADER_SIZE / entry_size };
        limits::check("segments", count, most)?;
        if count > 0 && u64::from(header.e_phentsize(LE)) != entry_size {
            return Err(LoadError::malformed("its program headers have the wrong size"));
        }
        let offset = if count == 0 { 0 } else { header.e_phoff(LE).into() };
        let table = input.read_pod::<Elf::ProgramHeader>("the program header table", offset, count)?;
        let segments = table.iter().map(|raw| segment(arch, raw)).collect::<Result<_, _>>()?;
        let entry = header.e_entry(LE).into();
        Ok(Self { arch, kind, entry, table: offset..offset + count * entry_size, segments })
    }

    pub fn of_type(&self, wanted: elf::ProgramType) -> impl Iterator<Item = &Segment> + Clone {
        self.segments.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, segment)| segment)
    }
}

fn segment(arch: Arch, raw: &impl ProgramHeader<Endian = LE>) -> Result<(elf::ProgramType, Segment), LoadError> {
    let flags = [(elf::PF_R, Prot::READ), (elf::PF_W, Prot::WRITE), (elf::PF_X, Prot::EXEC)];
    let segment = Segment {
        vaddr: raw.p_vaddr(LE).into(),
        offset: raw.p_offset(LE).into(),
        file_size: raw.p_filesz(LE).into(),
        memory_size: raw.p_memsz(LE).into(),
        prot: flags.iter().filter(|(flag, _)| raw.p_flags(LE).0 & flag.0 != 0).map(|&(_, prot)| prot).collect(),
        align: raw.p_align(LE).into(),
    };
    let last = segment.vaddr.checked_add(segment.memory_size.saturating_sub(1));
    let fits = last.is_some_and(|last| last <= arch.word_mask()) && segment.file_range().end < u64::MAX;
    if raw.p_type(LE) == elf::PT_LOAD && !fits {
        return Err(LoadError::malformed("a segment runs past the end of the address space"));
    }
    Ok((raw.p_type(LE), segment))
}

fn arch_of(machine: u16, is_64: bool) -> Result<Arch, LoadError> {
    let arch = Arch::from_elf_machine(machine);
    if let Some(arch) = arch.filter(|arch| (Class::of(*arch) == Class::Elf64) == is_64) {
        return Ok(arch);
    }
    let name = match (arch, elf::Machine(machine)) {
        (Some(Arch::Riscv64), _) => "32-bit RISC-V",
        (Some(Arch::Aarch64), _) => "aarch64 with 32-bit pointers",
        (Some(Arch::X86_64), _) => "x32 (x86_64 with 32-bit pointers)",
        (Some(Arch::Arm), _) => return Err(LoadError::malformed("it is for arm, yet its class is 64-bit")),
        (_, elf::EM_386) => "32-bit x86 (i386)",
        (_, elf::EM_MIPS) => "MIPS",
        (_, elf::EM_PPC | elf::EM_PPC64) => "PowerPC",
        (_, elf::EM_S390) => "s390",
        (_, elf::EM_LOONGARCH) => "LoongArch",
        (_, elf::EM_SPARC | elf::EM_SPARCV9) => "SPARC",
        (_, elf::EM_XTENSA) => "Xtensa",
        (_, elf::EM_AVR) => "AVR",
        (_, elf::EM_BPF) => "BPF",
        _ => return Err(LoadError::ForeignMachine(format!("ELF machine {machine}"))),
    };
    Err(LoadError::ForeignMachine(name.to_owned()))
}

fn guess_format(start: &[u8]) -> Option<&'static str> {
    const MAGIC: &[(&[u8], &str)] = &[
        (b"#!", "a script"),
        (b"!<arch>\n", "an archive"),
        (b"MZ", "a Windows program"),
        (b"\xcf\xfa\xed\xfe", "a Mach-O file"),
        (b"\xca\xfe\xba\xbe", "a Mach-O or Java class file"),
        (b"\0asm", "WebAssembly"),
        (b"BC\xc0\xde", "LLVM bitcode"),
        (b"\x1f\x8b", "gzip data, which must be unpacked first"),
        (b"\xfd7zXZ", "xz data, which must be unpacked first"),
        (b"\x28\xb5\x2f\xfd", "zstd data, which must be unpacked first"),
        (b"\x04\x22\x4d\x18", "lz4 data, which must be unpacked first"),
    ];
    let is_text = start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    MAGIC.iter().find(|(magic, _)| start.starts_with(magic)).map(|&(_, name)| name).or(is_text.then_some("text"))
}

pub(crate) struct Note<'a> {
    pub owner: &'a [u8],
    pub kind: elf::NoteType,
    pub data: &'a [u8],
}

/// The notes in `bytes`, up to the first that is damaged.
pub(crate) fn notes(bytes: &[u8], align: u64) -> impl Iterator<Item = Note<'_>> {
    // Note headers are the same in both classes.
    let mut notes = NoteIterator::<Elf64>::new(LE, if align == 8 { 8 } else { 4 }, bytes).ok();
    std::iter::from_fn(move || {
        let note = notes.as_mut()?.next().ok()??;
        Some(Note { owner: note.name(), kind: note.n_type(LE), data: note.desc() })
    })
}
