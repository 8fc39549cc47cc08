//! The cache of address translations that translated code consults at every access.

use std::ops::RangeInclusive;

use trapbox_machine::{Arch, memory::PAGE_SIZE};

/// Pages that are a multiple of 256 MiB apart share an entry.
pub const ENTRIES: usize = 1 << 16;

/// An access hits if it lies in the page that its entry's tag starts. A tag whose page belongs to another entry
/// never hits, which makes zero an empty tag everywhere but in the first entry.
#[repr(C)]
pub struct TlbTables {
    pub read_tags: [u64; ENTRIES],
    pub write_tags: [u64; ENTRIES],
    /// From a guest's address to the host's. So an access need not wait for the comparison with its tag.
    pub distances: [usize; ENTRIES],
}

/// Keeps track of the entries in use, so that emptying the tables costs only as much as filling them did.
pub struct Tlb {
    /// Tags keep the bits of an address that this architecture ignores.
    arch: Arch,
    used: Vec<u16>,
    /// One bit an entry: whether it is in `used`.
    listed: Box<[u64; ENTRIES / 64]>,
}

pub fn index(address: u64) -> usize {
    (address / PAGE_SIZE) as usize % ENTRIES
}

fn empty_tag(index: usize) -> u64 {
    if index == 0 { PAGE_SIZE } else { 0 }
}

impl TlbTables {
    fn evict(&mut self, index: usize) {
        self.read_tags[index] = empty_tag(index);
        self.write_tags[index] = empty_tag(index);
    }
}

impl Tlb {
    pub fn new(tables: &mut TlbTables, arch: Arch) -> Self {
        tables.evict(0);
        Self { arch, used: Vec::new(), listed: Box::new([0; _]) }
    }

    pub fn fill(&mut self, tables: &mut TlbTables, address: u64, host: *mut u8, writable: bool) {
        let (index, page) = (index(address), address & !(PAGE_SIZE - 1));
        tables.read_tags[index] = page;
        tables.write_tags[index] = if writable { page } else { empty_tag(index) };
        tables.distances[index] = host.expose_provenance().wrapping_sub(page as usize);
        let (word, bit) = (&mut self.listed[index / 64], 1 << (index % 64));
        if *word & bit == 0 {
            *word |= bit;
            self.used.push(index as u16);
        }
    }

    pub fn clear(&mut self, tables: &mut TlbTables) {
        for index in self.used.drain(..).map(usize::from) {
            tables.evict(index);
            self.listed[index / 64] = 0;
        }
    }

    /// Evicts the pages with these numbers. Returns whether any of them may have been used since the last clearing.
    pub fn evict(&mut self, tables: &mut TlbTables, pages: RangeInclusive<u64>) -> bool {
        let mut any_listed = false;
        let mut evict = |index: usize| {
            let listed = self.listed[index / 64] >> (index % 64) & 1 != 0;
            any_listed |= listed;
            if listed && pages.contains(&(self.arch.untagged(tables.read_tags[index]) / PAGE_SIZE)) {
                tables.evict(index);
            }
        };
        if pages.end() - pages.start() <= self.used.len() as u64 {
            pages.clone().for_each(|page| evict(page as usize % ENTRIES));
        } else {
            self.used.iter().for_each(|&index| evict(index.into()));
        }
        any_listed
    }
}
