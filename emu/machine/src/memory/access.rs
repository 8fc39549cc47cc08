//! From an address to its bytes: for the guest's kernel, for debuggers and for engines.

use super::{
    Access, Backing, FaultKind, FrameId, Memory, MemoryFault, PAGE_SIZE, Prot, SpaceId, arena::Frame, offset_in_page,
    page_pieces, pages::PageId,
};

/// Direct access to a page, good until a [`super::Change`] covers it.
#[derive(Clone, Copy, Debug)]
pub struct Translation {
    pub frame: FrameId,
    /// The page's first byte.
    pub host: *mut u8,
    pub prot: Prot,
    /// Whether stores may go straight to `host`.
    pub writable: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum WriteTranslation {
    Direct(Translation),
    /// The frame holds translated code. Store through [`Memory::write`], which notices whether code is hit.
    HoldsCode(FrameId),
}

/// What the mapping says of one page.
#[derive(Clone, Copy)]
struct Place {
    prot: Prot,
    shared: bool,
    backing: Backing,
    private: Option<PageId>,
}

pub(super) enum Found {
    Page(PageId),
    /// Zeros, or a page of a file that nobody has written.
    Clean(Frame),
}

impl Memory {
    /// Reads as the guest would. On a fault, the bytes before its address are filled.
    pub fn read(&mut self, space: SpaceId, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.load(space, address, buffer, Access::Read)
    }

    /// As [`Self::read`], but from executable pages only.
    pub fn fetch(&mut self, space: SpaceId, address: u64, buffer: &mut [u8]) -> Result<(), MemoryFault> {
        self.load(space, address, buffer, Access::Fetch)
    }

    /// Writes as the guest would. On a fault nothing is written.
    pub fn write(&mut self, space: SpaceId, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        if offset_in_page(address) + bytes.len() > PAGE_SIZE as usize {
            self.prepare_write(space, address, bytes.len())?;
        }
        for (address, piece) in page_pieces(address, bytes.len()) {
            let (page, _) = self.writable_page(space, address)?;
            self.store(page, offset_in_page(address), &bytes[piece]);
        }
        Ok(())
    }

    /// Touches the pages as a write would, so that one to these bytes then can't fault.
    pub fn prepare_write(&mut self, space: SpaceId, address: u64, length: usize) -> Result<(), MemoryFault> {
        page_pieces(address, length).try_for_each(|(address, _)| self.writable_page(space, address).map(drop))
    }

    /// Reads as a debugger does: whatever the protection, and with no effect that the guest could see.
    /// Returns how many leading bytes could be read.
    pub fn peek(&self, space: SpaceId, address: u64, buffer: &mut [u8]) -> usize {
        for (address, piece) in page_pieces(address, buffer.len()) {
            let Ok(found) = self.place(space, address).and_then(|place| self.find(place)) else { return piece.start };
            let (offset, length) = (offset_in_page(address), piece.len());
            match &found {
                Some(found) => buffer[piece].copy_from_slice(&self.frame(found).bytes()[offset..offset + length]),
                None => buffer[piece].fill(0),
            }
        }
        buffer.len()
    }

    /// Peeks at a little-endian number of `size` bytes, at most eight.
    pub fn peek_number(&self, space: SpaceId, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.peek(space, address, &mut bytes[..size]) == size).then(|| u64::from_le_bytes(bytes))
    }

    /// An address at which a clone with the same mappings holds another byte.
    pub fn first_difference(&self, other: &Self, space: SpaceId) -> Option<u64> {
        let written = [self, other].into_iter().flat_map(|memory| memory.written_pages_in(space, &(0..u64::MAX)));
        written.map(|(start, _)| start).find_map(|start| {
            let frames =
                [self, other].map(|memory| Some(memory.pages.get(memory.written_page(space, start)?).frame.id()));
            if frames[0] == frames[1] {
                return None;
            }
            let (mut ours, mut theirs) = ([0; PAGE_SIZE as usize], [0; PAGE_SIZE as usize]);
            self.peek(space, start, &mut ours);
            other.peek(space, start, &mut theirs);
            (ours != theirs).then(|| start + ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count() as u64)
        })
    }

    /// Writes as a debugger or a loader does: whatever the protection, and with caches flushed.
    pub fn poke(&mut self, space: SpaceId, address: u64, bytes: &[u8]) -> Result<(), MemoryFault> {
        for (address, piece) in page_pieces(address, bytes.len()) {
            let page = self.place(space, address).and_then(|place| self.prepare_store(space, address, place));
            let page = page.map_err(|kind| MemoryFault { address, access: Access::Write, kind })?;
            let offset = offset_in_page(address);
            self.store(page, offset, &bytes[piece.clone()]);
            self.note_debugger_write(page, offset..offset + piece.len());
        }
        Ok(())
    }

    /// For an engine's loads. Call it only for an access that the guest really makes: it may touch the page.
    pub fn translate_read(&mut self, space: SpaceId, address: u64) -> Result<Translation, MemoryFault> {
        let (found, prot) = self.readable_page(space, address, Access::Read)?;
        Ok(self.lend(self.frame(&found), prot, false))
    }

    /// For an engine's stores. Call it only for an access that the guest really makes: it touches the page.
    pub fn translate_write(&mut self, space: SpaceId, address: u64) -> Result<WriteTranslation, MemoryFault> {
        let (page, prot) = self.writable_page(space, address)?;
        let frame = &self.pages.get(page).frame;
        Ok(if self.holds_code(frame.id()) {
            WriteTranslation::HoldsCode(frame.id())
        } else {
            WriteTranslation::Direct(self.lend(frame, prot, true))
        })
    }

    /// Whether [`Self::translate_write`] would succeed directly and change nothing that the guest can see.
    /// An engine may ask on a load, to save a second miss.
    pub fn is_ready_for_writes(&self, space: SpaceId, address: u64) -> bool {
        let Ok(Place { prot, private: Some(id), .. }) = self.place(space, address) else { return false };
        let page = self.pages.get(id);
        prot.allows(Access::Write)
            && !self.pages.has_other_holders(id)
            && !page.frame.is_shared()
            && !self.holds_code(page.frame.id())
    }

    pub(super) fn lend(&self, frame: &Frame, prot: Prot, writable: bool) -> Translation {
        self.arena.with_state(frame.id(), |state| {
            state.lent = true;
            state.lent_writable |= writable;
        });
        Translation { frame: frame.id(), host: frame.host(), prot, writable }
    }

    pub(super) fn frame<'a>(&'a self, found: &'a Found) -> &'a Frame {
        match found {
            Found::Page(page) => &self.pages.get(*page).frame,
            Found::Clean(frame) => frame,
        }
    }

    /// The page that holds this address now, if the guest has written it.
    pub(super) fn written_page(&self, space: SpaceId, address: u64) -> Option<PageId> {
        let place = self.place(space, address).ok()?;
        place.private.or_else(|| match place.backing {
            Backing::Zeros => None,
            Backing::Object { id, offset } => self.written_object_page(id, offset / PAGE_SIZE),
        })
    }

    pub(super) fn readable_page(
        &mut self,
        space: SpaceId,
        address: u64,
        access: Access,
    ) -> Result<(Found, Prot), MemoryFault> {
        let fault = |kind| MemoryFault { address, access, kind };
        let place = self.allowed_place(space, address, access).map_err(fault)?;
        let found = match (self.find(place), place.backing) {
            (Ok(Some(found)), _) => found,
            (Ok(None), Backing::Zeros) => Found::Clean(self.arena.zero_frame()),
            // Another mapping may fill the hole at any time, so it gets its page now, as on Linux.
            (Ok(None), Backing::Object { id, offset }) => {
                Found::Page(self.object_page(id, offset / PAGE_SIZE).map_err(|error| fault(error.into()))?)
            }
            (Err(FaultKind::OutOfMemory), _) => return Err(fault(self.pages.out_of_memory())),
            (Err(kind), _) => return Err(fault(kind)),
        };
        if place.prot.contains(Prot::EXEC) {
            self.touch_executable(space, address, false);
            if let Found::Page(page) = found {
                self.start_caching_at(space, address, page);
            }
        }
        Ok((found, place.prot))
    }

    /// The page must be ready for writing.
    pub(super) fn store(&mut self, page: PageId, offset: usize, bytes: &[u8]) {
        let range = offset..offset + bytes.len();
        self.overwrite_code(self.pages.get(page).frame.id(), range.clone());
        self.pages.get_mut(page).frame.bytes_mut()[range].copy_from_slice(bytes);
    }

    fn load(&mut self, space: SpaceId, address: u64, buffer: &mut [u8], access: Access) -> Result<(), MemoryFault> {
        for (address, piece) in page_pieces(address, buffer.len()) {
            let (found, _) = self.readable_page(space, address, access)?;
            let (offset, length) = (offset_in_page(address), piece.len());
            buffer[piece].copy_from_slice(&self.frame(&found).bytes()[offset..offset + length]);
        }
        Ok(())
    }

    fn place(&self, space: SpaceId, address: u64) -> Result<Place, FaultKind> {
        let mapping = self.mapping(space, address).ok_or(FaultKind::Unmapped)?;
        Ok(Place {
            prot: mapping.prot,
            shared: mapping.is_shared(),
            backing: mapping.backing_at(address / PAGE_SIZE * PAGE_SIZE),
            private: self.spaces.get(space.0).private.get(address / PAGE_SIZE),
        })
    }

    fn allowed_place(&mut self, space: SpaceId, address: u64, access: Access) -> Result<Place, FaultKind> {
        let place = match self.place(space, address) {
            Err(_) if access != Access::Fetch && self.grow_down(space, address) => self.place(space, address),
            place => place,
        }?;
        if place.prot.allows(access) { Ok(place) } else { Err(FaultKind::Protection) }
    }

    /// `None` for zeros that no frame holds.
    fn find(&self, place: Place) -> Result<Option<Found>, FaultKind> {
        match (place.private, place.backing) {
            (_, Backing::Object { id, offset }) if !self.object_reaches(id, offset) => Err(FaultKind::NoData),
            (Some(page), _) => Ok(Some(Found::Page(page))),
            (None, Backing::Zeros) => Ok(None),
            (None, Backing::Object { id, offset }) => match self.written_object_page(id, offset / PAGE_SIZE) {
                Some(page) => Ok(Some(Found::Page(page))),
                None => Ok(self.clean_frame(id, offset / PAGE_SIZE)?.map(Found::Clean)),
            },
        }
    }

    fn writable_page(&mut self, space: SpaceId, address: u64) -> Result<(PageId, Prot), MemoryFault> {
        self.allowed_place(space, address, Access::Write)
            .and_then(|place| Ok((self.prepare_store(space, address, place)?, place.prot)))
            .map_err(|kind| MemoryFault { address, access: Access::Write, kind })
    }

    fn prepare_store(&mut self, space: SpaceId, address: u64, place: Place) -> Result<PageId, FaultKind> {
        let start = address / PAGE_SIZE * PAGE_SIZE;
        let page = match (place.private, place.backing) {
            (_, Backing::Object { id, offset }) if !self.object_reaches(id, offset) => return Err(FaultKind::NoData),
            (_, Backing::Object { id, offset }) if place.shared => self.writable_object_page(id, offset / PAGE_SIZE)?,
            (Some(page), _) if !self.pages.has_other_holders(page) => {
                if self.pages.prepare_write(&self.arena, page)? {
                    self.retranslate(space, start..start + PAGE_SIZE);
                }
                page
            }
            _ => {
                let is_flushed = place.private.is_none() && self.is_part_of_flushed_page(space, address);
                let original = self.find(place)?.map(|found| self.frame(&found).clone());
                let copy = self.pages.create(&self.arena, original.as_ref().map(Frame::bytes))?;
                self.edit_page_table(space, |private| private.set(address / PAGE_SIZE, copy));
                place.private.into_iter().for_each(|page| self.pages.release(page));
                self.retranslate(space, start..start + PAGE_SIZE);
                if is_flushed {
                    self.start_caching_at(space, address, copy);
                }
                copy
            }
        };
        if place.prot.contains(Prot::EXEC) {
            self.touch_executable(space, address, true);
            self.start_caching_at(space, address, page);
        }
        Ok(page)
    }
}
