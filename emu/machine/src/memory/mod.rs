//! Guest memory: address spaces, the objects that files and shared mappings are made of, and the pages of both.
//!
//! There are two layers of sharing. A *page* is what the guest's kernel would call one: forked processes and
//! shared mappings refer to it, and the memory limit counts it. A *frame* is the host memory that holds a page's
//! bytes. Cloning a [`Memory`] makes a checkpoint whose pages share their frames until either side writes, so a
//! checkpoint changes nothing that the guest or a report can see.

mod access;
mod arena;
mod cap;
mod changes;
mod code;
mod gaps;
mod icache;
mod mapping;
mod object;
mod page_table;
mod pages;
mod space;
mod table;
#[cfg(test)]
mod tests;

use std::{io, rc::Rc};

pub use access::{Translation, WriteTranslation};
pub use arena::FrameId;
pub use cap::{address_space_cap, code_buffer_size};
pub use changes::{Change, Cursor};
pub use code::CodePage;
pub use icache::{CACHE_LINE, CacheOperation, Staleness, UnflushedPatch};
pub use mapping::{Backing, FileLabel, Label, Mapping, MappingFlags, Prot};
pub use object::{ObjectError, ObjectId, Source};
pub use space::STACK_GUARD;
pub use table::Table;

use arena::Arena;
use object::Object;
use pages::Pages;
use space::Space;

/// The unit of translation. A guest kernel with larger pages only aligns its mappings further.
pub const PAGE_SIZE: u64 = 4096;
type PageBytes = [u8; PAGE_SIZE as usize];

/// Names an address space. Ids are reused after [`Memory::destroy_space`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SpaceId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    Fetch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} at {address:#x}")]
pub struct MemoryFault {
    /// Of the first byte that can't be reached.
    pub address: u64,
    pub access: Access,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("nothing is mapped")]
    Unmapped,
    #[error("the page's protection forbids the access")]
    Protection,
    /// Past the end of a mapped file, or the file can't be read: SIGBUS.
    #[error("the mapped file has no data")]
    NoData,
    #[error("the memory limit is reached")]
    OutOfMemory,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// In bytes, for written pages and in-memory files together.
    pub limit: u64,
    /// The guest kernel's page size, which decides how far past its end a mapped file reads as zeros.
    pub guest_page_size: u64,
    /// Whether to model instruction caches, so that stale code can be told.
    pub track_icache: bool,
    /// Whether that cache is virtually indexed, so that each address of a page has lines of its own.
    pub icache_has_aliases: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { limit: 8 << 30, guest_page_size: PAGE_SIZE, track_icache: false, icache_has_aliases: false }
    }
}

/// All the memory of one sandbox.
pub struct Memory {
    arena: Rc<Arena>,
    /// Tells this value from its clones, so that an engine notices when it is handed another.
    identity: u64,
    options: Options,
    pages: Pages,
    spaces: Table<Space>,
    objects: Table<Object>,
    /// In all spaces together.
    mapping_count: u64,
    page_table_bytes: u64,
    /// The thread whose turn it is, and its space. Only instruction caches tell threads apart.
    running: Option<(u32, SpaceId)>,
}

impl Memory {
    /// Reserves host address space, but commits none.
    pub fn new(options: Options) -> io::Result<Self> {
        // Beside the guest's own pages there are checkpoints' copies and clean pages of files.
        let arena = Arena::reserve(options.limit.saturating_mul(3).saturating_add(2 << 30))?;
        let pages = Pages::new(options.limit / PAGE_SIZE);
        Ok(Self {
            identity: arena.new_identity(),
            arena,
            options,
            pages,
            spaces: Table::new(),
            objects: Table::new(),
            mapping_count: 0,
            page_table_bytes: 0,
            running: None,
        })
    }

    pub fn options(&self) -> Options {
        self.options
    }

    /// The bytes that count towards the limit.
    pub fn used(&self) -> u64 {
        self.pages.count() * PAGE_SIZE
    }

    /// The most that [`Self::used`] has been.
    pub fn peak(&self) -> u64 {
        self.pages.peak() * PAGE_SIZE
    }

    /// The host memory that this value and all its clones take together, in bytes.
    pub fn used_by_all_clones(&self) -> u64 {
        self.arena.frames_in_use() * PAGE_SIZE
    }

    /// Whether anything has ever failed for want of memory.
    pub fn is_exhausted(&self) -> bool {
        self.pages.is_exhausted()
    }

    /// The start and length of the host range in which all frames lie, for this value and its clones.
    pub fn host_range(&self) -> (*mut u8, usize) {
        self.arena.host_range()
    }
}

impl Clone for Memory {
    fn clone(&self) -> Self {
        // Frames become shared, so nobody may go on writing to them directly.
        self.arena.log.record(Change::AllTranslations);
        Self {
            arena: Rc::clone(&self.arena),
            identity: self.arena.new_identity(),
            pages: self.pages.clone(),
            spaces: self.spaces.clone(),
            objects: self.objects.clone(),
            ..*self
        }
    }
}

fn offset_in_page(address: u64) -> usize {
    (address % PAGE_SIZE) as usize
}

/// Cuts `length` bytes at `start` into the pieces that lie in one page each: (address, range within the whole).
fn page_pieces(start: u64, length: usize) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let address = start.wrapping_add(done as u64);
        let piece = done..length.min(done + PAGE_SIZE as usize - offset_in_page(address));
        done = piece.end;
        (!piece.is_empty()).then_some((address, piece))
    })
}
