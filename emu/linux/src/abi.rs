//! Guest structures, field by field. Each field is aligned to its own size, as C lays it out on all four
//! architectures (arm aligns 64-bit fields to eight bytes too).

use trapbox_machine::Arch;

pub(crate) const NANOSECONDS: u64 = 1_000_000_000;

/// Builds the bytes of a structure.
pub(crate) struct Encoder {
    bytes: Vec<u8>,
    word_size: usize,
}

impl Encoder {
    pub fn new(arch: Arch) -> Self {
        Self { bytes: Vec::with_capacity(128), word_size: arch.word_size() }
    }

    /// The low `size` bytes of `value`.
    pub fn number(self, size: usize, value: u64) -> Self {
        self.align(size).bytes(&value.to_le_bytes()[..size])
    }

    pub fn u8(self, value: u8) -> Self {
        self.bytes(&[value])
    }

    pub fn u16(self, value: u16) -> Self {
        self.number(2, value.into())
    }

    pub fn u32(self, value: u32) -> Self {
        self.number(4, value.into())
    }

    pub fn i32(self, value: i32) -> Self {
        self.u32(value as u32)
    }

    pub fn u64(self, value: u64) -> Self {
        self.number(8, value)
    }

    /// A `long` or a pointer.
    pub fn word(self, value: u64) -> Self {
        let size = self.word_size;
        self.number(size, value)
    }

    pub fn words(self, values: impl IntoIterator<Item = u64>) -> Self {
        values.into_iter().fold(self, Self::word)
    }

    pub fn vectors(self, values: &[u128]) -> Self {
        values.iter().fold(self, |fields, value| fields.bytes(&value.to_le_bytes()))
    }

    /// A `timespec` whose fields have `size` bytes each.
    pub fn timespec(self, size: usize, nanoseconds: u64) -> Self {
        self.number(size, nanoseconds / NANOSECONDS).number(size, nanoseconds % NANOSECONDS)
    }

    pub fn timeval(self, nanoseconds: u64) -> Self {
        self.word(nanoseconds / NANOSECONDS).word(nanoseconds % NANOSECONDS / 1000)
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn align(self, alignment: usize) -> Self {
        let length = self.bytes.len().next_multiple_of(alignment);
        self.pad_to(length)
    }

    /// Adds zeros until the structure has `length` bytes.
    pub fn pad_to(mut self, length: usize) -> Self {
        self.bytes.resize(length.max(self.bytes.len()), 0);
        self
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

/// Takes a structure apart. Fields past its end read as zero, which is how Linux extends structures.
pub(crate) struct Decoder {
    bytes: Vec<u8>,
    offset: usize,
    arch: Arch,
}

impl Decoder {
    pub fn new(arch: Arch, bytes: Vec<u8>) -> Self {
        Self { bytes, offset: 0, arch }
    }

    pub fn number(&mut self, size: usize) -> u64 {
        self.offset = self.offset.next_multiple_of(size);
        let mut number = [0; 8];
        self.fill(&mut number[..size]);
        u64::from_le_bytes(number)
    }

    pub fn signed(&mut self, size: usize) -> i64 {
        let unused = 64 - 8 * size;
        ((self.number(size) << unused) as i64) >> unused
    }

    pub fn u16(&mut self) -> u16 {
        self.number(2) as u16
    }

    pub fn u32(&mut self) -> u32 {
        self.number(4) as u32
    }

    pub fn i32(&mut self) -> i32 {
        self.number(4) as i32
    }

    pub fn u64(&mut self) -> u64 {
        self.number(8)
    }

    pub fn u128(&mut self) -> u128 {
        u128::from(self.u64()) | u128::from(self.u64()) << 64
    }

    /// An `unsigned long` or a pointer.
    pub fn word(&mut self) -> u64 {
        self.number(self.arch.word_size())
    }

    pub fn signed_word(&mut self) -> i64 {
        self.signed(self.arch.word_size())
    }

    /// The seconds and nanoseconds of a `timespec` whose fields have `size` bytes each, unchecked.
    pub fn timespec(&mut self, size: usize) -> (i64, i64) {
        // With 64-bit time on a 32-bit architecture, the upper half of the second field is padding.
        (self.signed(size), self.arch.signed(self.signed(size) as u64))
    }

    pub fn fill(&mut self, buffer: &mut [u8]) {
        let rest = self.bytes.get(self.offset..).unwrap_or_default();
        let (present, missing) = buffer.split_at_mut(rest.len().min(buffer.len()));
        present.copy_from_slice(&rest[..present.len()]);
        missing.fill(0);
        self.offset += buffer.len();
    }

    pub fn seek(&mut self, offset: usize) -> &mut Self {
        self.offset = offset;
        self
    }
}
