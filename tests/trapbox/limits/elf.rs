//! Writes x86_64 ELF files that no tool would.

pub const OBJECT: u16 = 1;
pub const PROGRAM: u16 = 2;
pub const CORE: u16 = 4;
/// The address of the code, which is in the first segment.
pub const ENTRY: u64 = 0x40_0040;
pub const UD2: &[u8] = &[0x0f, 0x0b];

#[derive(Clone, Copy, Default)]
pub struct Section {
    pub name: u64,
    pub kind: u64,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u64,
    pub alignment: u64,
}

pub struct Elf {
    kind: u16,
    bytes: Vec<u8>,
    names: Vec<u8>,
    pub sections: Vec<Section>,
    /// The type, the flags, the offset, the address and the size.
    pub segments: Vec<[u64; 5]>,
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

impl Elf {
    pub fn new(kind: u16, code: &[u8]) -> Self {
        let (sections, segments) = (vec![Section::default()], Vec::new());
        let mut elf = Self { kind, bytes: vec![0; 64], names: vec![0], sections, segments };
        let text = elf.section(".text", 1, code);
        (text.flags, text.address) = (6, if kind == OBJECT { 0 } else { ENTRY });
        elf.segments.extend((kind == PROGRAM).then_some([1, 5, 0, ENTRY - 64, 64 + code.len() as u64]));
        elf
    }

    /// Gives the offset.
    pub fn append(&mut self, bytes: &[u8]) -> u64 {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len()) as u64
    }

    pub fn section(&mut self, name: &str, kind: u64, bytes: &[u8]) -> &mut Section {
        let (offset, size) = (self.append(bytes), bytes.len() as u64);
        let section = Section { name: self.names.len() as u64, kind, offset, size, ..Section::default() };
        self.names.extend(name.bytes().chain([0]));
        self.sections.push_mut(section)
    }

    /// As many functions at the start of the code, all of one name. Gives their table.
    pub fn symbols(&mut self, name: &str, count: usize) -> &mut Section {
        let Section { address, size, .. } = self.sections[1];
        let link = self.sections.len() as u64;
        self.section(".strtab", 3, format!("\0{name}\0").as_bytes());
        let rows = [vec![0; 24], words(&[1 | 0x22 << 32 | 1 << 48, address, size]).repeat(count)].concat();
        let table = self.section(".symtab", 2, &rows);
        table.link = link;
        table
    }

    /// The counts are in the first section's header, where there is room for any.
    pub fn finish(mut self) -> Vec<u8> {
        let names = self.names.clone();
        self.section("", 3, &names).name = 0;
        let count = self.sections.len() as u64;
        self.sections[0].size = self.sections[0].size.max(count);
        self.sections[0].link = (count - 1) | (self.segments.len() as u64) << 32;
        let section = |it: &Section| {
            words(&[it.name | it.kind << 32, it.flags, it.address, it.offset, it.size, it.link, it.alignment, 0])
        };
        let segment = |&[kind, flags, offset, address, size]: &[u64; 5]| {
            words(&[kind | flags << 32, offset, address, 0, size, size, 1])
        };
        let sections = self.append(&self.sections.iter().map(section).collect::<Vec<_>>().concat());
        let segments = self.append(&self.segments.iter().map(segment).collect::<Vec<_>>().concat());
        let kind = u64::from(self.kind) | 62 << 16 | 1 << 32;
        let counts = (self.segments.len() as u64).min(0xffff) | 64 << 16 | 0xffff << 48;
        let header = [0x01_0102_464c_457f, 0, kind, ENTRY, segments, sections, 64 << 32 | 56 << 48, counts];
        self.bytes[..64].copy_from_slice(&words(&header));
        self.bytes
    }
}
