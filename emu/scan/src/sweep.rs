//! Reads a file's code from start to end, leaving out what is data.

use std::ops::Range;

use trapbox_isa::{Class, Cpu, Route, classify};
use trapbox_loader::{Contents, Image};
use trapbox_machine::{BranchKind, Mode, Prot};

use super::{
    arch::table,
    functions::{Functions, section_key},
};

/// An instruction that the CPU lacks.
pub(super) struct Use<'a> {
    pub section: usize,
    pub address: u64,
    pub mode: Mode,
    pub extension: &'static str,
    /// From the instruction on.
    pub bytes: &'a [u8],
    pub before: &'a [u8],
}

/// Bytes of one function, or between two, with one mapping symbol.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub section: usize,
    pub address: u64,
    pub bytes: &'a [u8],
    pub mode: Mode,
    /// Whether all of it is known to be code.
    pub is_certain: bool,
}

impl Piece<'_> {
    pub fn part(self, offsets: Range<usize>) -> Self {
        let address = self.address.wrapping_add(offsets.start as u64);
        Self { address, bytes: self.bytes.get(offsets).unwrap_or_default(), ..self }
    }
}

#[derive(Default)]
pub(super) struct Swept<'a> {
    pub uses: Vec<Use<'a>>,
    pub pieces: Vec<Piece<'a>>,
    /// Direct jumps and calls, each as a piece that starts with it.
    pub branches: Vec<Piece<'a>>,
    pub skipped: usize,
    pub guessed_modes: bool,
}

pub(super) fn sweep<'a>(image: &'a Image, functions: &Functions, cpu: &Cpu) -> Swept<'a> {
    let mut swept = Swept::default();
    for run in runs(image) {
        let Some(find_code) = table(image.arch()).find_code.filter(|_| !run.is_certain) else {
            swept.read_by_function(run, functions, cpu);
            continue;
        };
        swept.guessed_modes = true;
        find_code(run, functions, cpu).into_iter().for_each(|code| swept.read_by_function(code, functions, cpu));
    }
    swept
}

pub(super) fn has_code(image: &Image) -> bool {
    runs(image).iter().any(|run| !run.bytes.is_empty())
}

/// What may be code: executable sections cut by their mapping symbols, or else executable segments.
fn runs(image: &Image) -> Vec<Piece<'_>> {
    let mut runs = Vec::new();
    // Sections of a damaged file may all cover the same bytes.
    let mut room = image.bytes().len();
    let mut add = |section, address, bytes: Option<_>, contents| {
        let (mode, is_certain) = match contents {
            Some(Contents::Data) => return,
            Some(Contents::Code(mode)) => (mode, true),
            None => (Mode::Standard, false),
        };
        if let Some(bytes) = bytes.filter(|bytes: &&[u8]| bytes.len() <= room) {
            room -= bytes.len();
            runs.push(Piece { section, address, bytes, mode, is_certain });
        }
    };
    for section in image.sections().iter().filter(|section| section.is_code) {
        let bytes = image.section_bytes(section).unwrap_or_default();
        for (range, contents) in image.symbols().runs(section) {
            let offsets = (range.start - section.address) as usize..(range.end - section.address) as usize;
            add(section_key(image, section.index), range.start, bytes.get(offsets), contents);
        }
    }
    for segment in image.segments().filter(|segment| image.sections().is_empty() && segment.prot.contains(Prot::EXEC)) {
        let bytes =
            image.bytes().get(segment.offset as usize..).and_then(|rest| rest.get(..segment.file_size as usize));
        add(0, segment.vaddr, bytes, None);
    }
    runs
}

impl<'a> Swept<'a> {
    /// A function's start puts the decoder back in step.
    fn read_by_function(&mut self, mut rest: Piece<'a>, functions: &Functions, cpu: &Cpu) {
        while !rest.bytes.is_empty() {
            let room = functions.next_start(rest.section, rest.address).map_or(u64::MAX, |next| next - rest.address);
            let length = room.min(rest.bytes.len() as u64) as usize;
            self.read(rest.part(0..length), cpu);
            rest = rest.part(length..rest.bytes.len());
        }
    }

    /// Without mapping symbols, an undefined encoding is taken to mean data: back to the last branch, and on to the
    /// next return.
    fn read(&mut self, piece: Piece<'a>, cpu: &Cpu) {
        self.pieces.push(piece);
        let (mut offset, mode, mut in_data, mut settled) = (0, piece.mode, false, self.uses.len());
        while let Some(shape) = piece.bytes.get(offset..).and_then(|bytes| cpu.shape(mode, bytes)) {
            let ((before, bytes), address) = (piece.bytes.split_at(offset), piece.address.wrapping_add(offset as u64));
            let length = usize::from(shape.length);
            let may_be_data =
                !piece.is_certain && shape.route == Route::Traps && bytes[..length].iter().any(|&byte| byte != 0);
            // A legal instruction may lack its extension too: an old x86 runs `lzcnt` as `bsr`.
            if let Some(extension) = cpu.missing_extension(mode, bytes).filter(|_| !in_data) {
                self.uses.push(Use { section: piece.section, address, mode, extension, bytes, before });
            } else if may_be_data && !in_data && classify(cpu.arch(), mode, bytes) == Class::Undefined {
                in_data = true;
                self.uses.truncate(settled);
            }
            self.skipped += length * usize::from(in_data);
            match shape.branch {
                Some(BranchKind::Jump | BranchKind::Call) if !in_data => {
                    self.branches.push(Piece { address, bytes, mode, ..piece })
                }
                Some(BranchKind::Return) => in_data = false,
                _ => {}
            }
            if shape.branch.is_some() {
                settled = self.uses.len();
            }
            offset += length;
        }
    }
}
