//! Reads a file's code from start to end, leaving out what is data.

use trapbox_isa::{Class, Cpu, Route, classify};
use trapbox_loader::{Contents, Image};
use trapbox_machine::{Arch, BranchKind, Mode, Prot};

use super::{
    functions::{Functions, section_key},
    stripped_arm::Guesser,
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
    /// Whether a mapping symbol says that all of it is code.
    is_certain: bool,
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
    for mut rest in runs(image) {
        let mut guesser = (image.arch() == Arch::Arm && !rest.is_certain).then(Guesser::default);
        swept.guessed_modes |= guesser.is_some();
        while !rest.bytes.is_empty() {
            let room = functions.next_start(rest.section, rest.address).map_or(u64::MAX, |next| next - rest.address);
            let (bytes, after) = rest.bytes.split_at(room.min(rest.bytes.len() as u64) as usize);
            let mut piece = Piece { bytes, ..rest };
            if guesser.is_some() {
                let stated = functions.holding(rest.section, rest.address).and_then(|index| functions.all[index].mode);
                piece.mode = stated.unwrap_or_else(|| Guesser::mode_of(bytes, rest.address, Mode::Thumb));
            }
            swept.read(piece, cpu, guesser.as_mut());
            rest = Piece { address: rest.address.wrapping_add(bytes.len() as u64), bytes: after, ..rest };
        }
    }
    swept
}

/// What may be code: executable sections cut by their mapping symbols, or else executable segments.
fn runs(image: &Image) -> Vec<Piece<'_>> {
    let mut runs = Vec::new();
    // Sections of a damaged file may all cover the same bytes.
    let mut room = image.bytes().len();
    // Without them, what is known of a run comes from a function's symbol, which doesn't tell of data in it.
    let has_mapping_symbols = image.arch() != Arch::X86_64 && image.section(".symtab").is_some();
    let mut add = |section, address, bytes: Option<_>, contents| {
        let (mode, is_certain) = match contents {
            Some(Contents::Data) => return,
            Some(Contents::Code(mode)) => (mode, has_mapping_symbols),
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
    /// Without mapping symbols, an undefined encoding is taken to mean data: back to the last branch, and on to the
    /// next return.
    fn read(&mut self, piece: Piece<'a>, cpu: &Cpu, mut guesser: Option<&mut Guesser>) {
        self.pieces.push(piece);
        let (mut offset, mut mode, mut in_data, mut settled) = (0, piece.mode, false, self.uses.len());
        while let Some(shape) = piece.bytes.get(offset..).and_then(|bytes| cpu.shape(mode, bytes)) {
            let ((before, bytes), address) = (piece.bytes.split_at(offset), piece.address.wrapping_add(offset as u64));
            if guesser.as_ref().is_some_and(|guesser| guesser.is_data(address)) {
                offset += 2;
                continue;
            }
            let length = usize::from(shape.length);
            let may_be_data =
                !piece.is_certain && shape.route == Route::Declined && bytes[..length].iter().any(|&byte| byte != 0);
            // A native instruction may lack its extension too: an old x86 runs `lzcnt` as `bsr`.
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
            if let Some(guesser) = &mut guesser {
                mode = guesser.after(mode, shape, bytes, address);
            }
            offset += length;
        }
    }
}
