//! The translated blocks, kept by guest page.
//!
//! A cached page is one frame at one address, so it serves every process and checkpoint that maps it there. It is
//! *live* while that is what the guest would fetch. Jumps within a page are patched to go straight to their target.
//! Jumps to another page first check that it is live, so nothing ever has to be unlinked.

mod buffer;

use std::{io, ops::RangeInclusive};

use buffer::CodeBuffer;
use rustc_hash::FxHashMap;
use trapbox_machine::memory::{FrameId, PAGE_SIZE};

use crate::{
    ExecutionState, FrontEnd, Position,
    context::{CODE_PAGES, CONSTANTS, Context, JUMP_ENTRIES, JumpEntry},
    decode::{Instruments, Variant},
    host::{self, BlockSetting, Callbacks, Emitter, Entry, Features, HostData, Link, Parts, SiteKind, Tables},
    ir::Op,
};

/// More than any block takes of either part of the buffer, and of the constants.
const BLOCK_BYTES: u32 = 256 << 10;
const BLOCK_CONSTANTS: usize = 8192;
const BLOCK_ALIGNMENT: u32 = 16;
/// The writable view is released each time that this much has been written.
const RELEASE_INTERVAL: u32 = 256 << 10;

/// Numbers a cached page. Zero is never live.
pub type PageId = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PageKey {
    pub number: u64,
    pub frame: FrameId,
    pub guarded: bool,
    pub instruments: Instruments,
}

/// Tells a block from the others of its page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockKey {
    offset: u16,
    state: ExecutionState,
    variant: Variant,
    /// Where its one instruction goes on in another page, and else zero.
    second_page: PageId,
}

impl BlockKey {
    pub fn new(at: Position, variant: Variant, second_page: Option<PageId>) -> Self {
        Self { offset: (at.pc % PAGE_SIZE) as u16, state: at.state, variant, second_page: second_page.unwrap_or(0) }
    }
}

/// A block's page, and its place in the buffer.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    page: PageId,
    offset: u32,
}

#[derive(Default)]
struct Page {
    /// `None` once its code is void.
    key: Option<PageKey>,
    blocks: FxHashMap<BlockKey, u32>,
    /// The entries of the jump table that may lead here.
    jumps: Vec<u16>,
}

#[derive(Default)]
struct Pages {
    all: Vec<Page>,
    by_key: FxHashMap<PageKey, PageId>,
    by_frame: FxHashMap<FrameId, Vec<PageId>>,
    /// By the guest page's number.
    live: FxHashMap<u64, PageId>,
}

pub struct Cache {
    guest: &'static FrontEnd,
    buffer: CodeBuffer,
    emitter: Emitter,
    pages: Pages,
    starts: Parts<u32>,
    ends: Parts<u32>,
    next: Parts<u32>,
    unreleased: u32,
}

fn empty_jump(context: &mut Context, index: u16) {
    // An address that belongs to another entry.
    context.jumps[usize::from(index)].pointer = if index == 0 { u64::MAX } else { 0 };
}

impl Cache {
    pub fn new(
        guest: &'static FrontEnd,
        features: Features,
        capacity: u32,
        callbacks: &Callbacks,
        context: &mut Context,
    ) -> io::Result<Self> {
        let (mut buffer, mut emitter) = (CodeBuffer::new(capacity as usize)?, Emitter::new(guest, features));
        context.host = HostData::new(guest);
        empty_jump(context, 0);
        let thunks = emitter.thunks(callbacks);
        buffer.write(0, thunks);
        let starts = Parts { hot: (thunks.len() as u32).next_multiple_of(BLOCK_ALIGNMENT), cold: capacity / 2 };
        let (ends, pages) = (Parts { hot: starts.cold, cold: capacity }, Pages::default());
        let mut cache = Self { guest, buffer, emitter, pages, starts, ends, next: starts, unreleased: 0 };
        cache.clear(context);
        Ok(cache)
    }

    pub fn tables(&self) -> &Tables {
        &self.emitter.tables
    }

    pub fn entry(&self) -> Entry {
        // SAFETY: the buffer starts with the emitter's entry thunk, which has this signature.
        unsafe { std::mem::transmute(self.buffer.address(0)) }
    }

    pub fn address(&self, block: Block) -> usize {
        self.buffer.address(block.offset).expose_provenance()
    }

    /// Whether another block, with its pages, may not fit.
    pub fn is_full(&self) -> bool {
        self.next.hot + BLOCK_BYTES > self.ends.hot
            || self.next.cold + BLOCK_BYTES > self.ends.cold
            || self.pages.all.len() + 2 > CODE_PAGES
            || self.tables().constants.len() + BLOCK_CONSTANTS > CONSTANTS
    }

    /// Evicts everything. No translated code may be running.
    pub fn clear(&mut self, context: &mut Context) {
        self.suspend_all(context);
        self.pages = Pages { all: vec![Page::default()], ..Pages::default() };
        self.emitter.tables = Tables::default();
        self.next = self.starts;
    }

    pub fn live_page(&self, pc: u64) -> Option<PageId> {
        self.pages.live.get(&(pc / PAGE_SIZE)).copied()
    }

    pub fn activate(&mut self, context: &mut Context, key: PageKey) -> PageId {
        let Pages { all, by_key, by_frame, live } = &mut self.pages;
        let id = *by_key.entry(key).or_insert_with(|| {
            let id = all.len() as PageId;
            all.push(Page { key: Some(key), ..Page::default() });
            by_frame.entry(key.frame).or_default().push(id);
            id
        });
        live.insert(key.number, id);
        context.live[usize::from(id)] = true;
        id
    }

    pub fn suspend_all(&mut self, context: &mut Context) {
        let Pages { all, live, .. } = &mut self.pages;
        live.drain().for_each(|(_, id)| all[usize::from(id)].suspend(context, id));
    }

    /// These guest pages may now be other frames. Returns whether any was live.
    pub fn suspend(&mut self, context: &mut Context, numbers: RangeInclusive<u64>) -> bool {
        let Pages { all, live, .. } = &mut self.pages;
        let before = live.len();
        let mut suspend = |id: PageId| all[usize::from(id)].suspend(context, id);
        if numbers.end() - numbers.start() < live.len() as u64 {
            numbers.filter_map(|number| live.remove(&number)).for_each(suspend);
        } else {
            live.extract_if(|number, _| numbers.contains(number)).for_each(|(_, id)| suspend(id));
        }
        live.len() != before
    }

    pub fn void_frame(&mut self, context: &mut Context, frame: FrameId) {
        for id in self.pages.by_frame.remove(&frame).unwrap_or_default() {
            self.void(context, id);
        }
    }

    /// Drops the code of this address's page, whichever frames it came from.
    pub fn void_address(&mut self, context: &mut Context, address: u64) {
        let here = self.pages.by_key.iter().filter(|(key, _)| key.number == address / PAGE_SIZE);
        for id in here.map(|(_, &id)| id).collect::<Vec<_>>() {
            self.void(context, id);
        }
    }

    /// Drops all code, but leaves it in the buffer, where it may be running.
    pub fn void_all(&mut self, context: &mut Context) {
        (0..self.pages.all.len()).for_each(|id| self.void(context, id as PageId));
    }

    fn void(&mut self, context: &mut Context, id: PageId) {
        let mut page = std::mem::take(&mut self.pages.all[usize::from(id)]);
        let Some(key) = page.key else { return };
        self.pages.by_key.remove(&key);
        if context.live[usize::from(id)] {
            self.pages.live.remove(&key.number);
            page.suspend(context, id);
        }
    }

    pub fn find(&self, page: PageId, key: BlockKey) -> Option<Block> {
        self.pages.all[usize::from(page)].blocks.get(&key).map(|&offset| Block { page, offset })
    }

    /// The cache must not be full.
    pub fn insert(&mut self, context: &mut Context, page: PageId, ops: &[Op], setting: BlockSetting) -> Block {
        let (origins, sites, constants) = (self.next, self.tables().sites.len(), self.tables().constants.len());
        let Parts { hot, cold } = self.emitter.emit(ops, setting, origins);
        let lengths = Parts { hot: hot.len() as u32, cold: cold.len() as u32 };
        assert!(lengths.hot.max(lengths.cold) <= BLOCK_BYTES, "a block's size is bounded");
        self.buffer.write(origins.hot, hot);
        self.buffer.write(origins.cold, cold);
        self.next.hot += lengths.hot.next_multiple_of(BLOCK_ALIGNMENT);
        self.next.cold += lengths.cold;
        let new_constants = &self.emitter.tables.constants[constants..];
        context.constants[constants..][..new_constants.len()].copy_from_slice(new_constants);

        let key = BlockKey::new(setting.at, setting.variant, setting.second_page);
        self.pages.all[usize::from(page)].blocks.insert(key, origins.hot);
        self.link_to_known_blocks(sites);
        self.unreleased += lengths.hot + lengths.cold;
        if self.unreleased > RELEASE_INTERVAL {
            self.unreleased = 0;
            self.buffer.release_writable_view();
        }
        Block { page, offset: origins.hot }
    }

    /// Patching code that hasn't run is cheaper than leaving it and coming back.
    fn link_to_known_blocks(&mut self, first_site: usize) {
        for index in first_site..self.tables().sites.len() {
            let site = self.tables().sites[index];
            if let SiteKind::Link(link) = site.kind
                && let Some(page) = self.live_page(site.at.pc)
                && let Some(target) = self.find(page, BlockKey::new(site.at, link.variant, None))
            {
                self.link(link, target);
            }
        }
    }

    /// A link that isn't far must come from the target's own page.
    pub fn link(&mut self, link: Link, target: Block) {
        for (end, word) in host::patch_link(&self.emitter, link, target.offset, target.page) {
            self.buffer.write(end - 4, &word.to_le_bytes());
        }
    }

    /// The address of the block that an indirect jump would find here.
    pub fn published(&self, context: &Context, at: Position) -> Option<usize> {
        let pointer = self.guest.pointer(at)?;
        let entry = context.jumps[self.guest.hash(pointer) % JUMP_ENTRIES];
        (entry.pointer == pointer).then_some(entry.code)
    }

    /// Lets indirect jumps find the block.
    pub fn publish(&mut self, context: &mut Context, at: Position, block: Block) {
        let Some(pointer) = self.guest.pointer(at) else { return };
        let index = self.guest.hash(pointer) % JUMP_ENTRIES;
        let code = self.address(block);
        let page = &mut self.pages.all[usize::from(block.page)];
        // Two addresses that share an entry would make the list grow for ever.
        if page.jumps.len() == PAGE_SIZE as usize {
            page.withdraw_jumps(context);
        }
        page.jumps.push(index as u16);
        context.jumps[index] = JumpEntry { pointer, code };
    }
}

impl Page {
    fn suspend(&mut self, context: &mut Context, id: PageId) {
        context.live[usize::from(id)] = false;
        self.withdraw_jumps(context);
    }

    fn withdraw_jumps(&mut self, context: &mut Context) {
        self.jumps.drain(..).for_each(|index| empty_jump(context, index));
    }
}
