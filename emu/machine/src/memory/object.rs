//! Objects: the contents of files and of shared anonymous memory. Reads, writes and mappings of one object agree.

use std::{cell::RefCell, io, ops::Range, rc::Rc};

use rustc_hash::FxHashMap;

use super::{
    Change, FaultKind, Mapping, Memory, PAGE_SIZE, PageBytes,
    arena::Frame,
    offset_in_page, page_pieces,
    page_table::{ALL_PAGES, PageTable, page_numbers},
    pages::PageId,
};

/// Names an object. Ids are reused once the last holder and mapping are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(u32);

/// The bytes that an object starts with. They must never change, since checkpoints share them.
pub trait Source {
    /// Fills `buffer`; bytes past the end are zeros.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl Source for Vec<u8> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.get(offset..)).unwrap_or_default();
        let (present, missing) = buffer.split_at_mut(rest.len().min(buffer.len()));
        present.copy_from_slice(&rest[..present.len()]);
        missing.fill(0);
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ObjectError {
    #[error("the memory limit is reached")]
    OutOfMemory,
    #[error(transparent)]
    Source(#[from] io::Error),
}

impl From<ObjectError> for FaultKind {
    fn from(error: ObjectError) -> Self {
        match error {
            ObjectError::OutOfMemory => Self::OutOfMemory,
            ObjectError::Source(_) => Self::NoData,
        }
    }
}

/// The part of a source that an object still shows.
#[derive(Clone)]
struct Original {
    source: Rc<dyn Source>,
    length: u64,
    /// Pages that were reached through a mapping. Checkpoints share them, and they don't count towards the limit.
    clean: Rc<RefCell<FxHashMap<u64, Frame>>>,
}

#[derive(Clone)]
pub(super) struct Object {
    length: u64,
    original: Option<Original>,
    written: PageTable,
    holders: u32,
    mappings: u32,
    /// Whether a page of it has ever been touched through an executable mapping.
    was_executable: bool,
}

impl Object {
    fn read_original(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let available = self.original.as_ref().map_or(0, |original| original.length.saturating_sub(offset));
        let (present, missing) = buffer.split_at_mut(available.min(buffer.len() as u64) as usize);
        missing.fill(0);
        match &self.original {
            Some(original) if !present.is_empty() => original.source.read_at(offset, present),
            _ => Ok(()),
        }
    }

    fn original_of(&self, number: u64) -> Option<&Original> {
        self.original.as_ref().filter(|original| number < original.length.div_ceil(PAGE_SIZE))
    }
}

impl Memory {
    /// An object of `length` bytes from `source`, or of zeros. The caller holds it until [`Self::release_object`].
    pub fn create_object(&mut self, length: u64, source: Option<Rc<dyn Source>>) -> ObjectId {
        let original = source.map(|source| Original { source, length, clean: Rc::default() });
        ObjectId(self.objects.insert(Object {
            length,
            original,
            written: PageTable::default(),
            holders: 1,
            mappings: 0,
            was_executable: false,
        }))
    }

    pub fn release_object(&mut self, id: ObjectId) {
        self.objects.get_mut(id.0).holders -= 1;
        self.free_if_unused(id);
    }

    pub fn object_length(&self, id: ObjectId) -> u64 {
        self.objects.get(id.0).length
    }

    pub fn is_object_mapped(&self, id: ObjectId) -> bool {
        self.objects.get(id.0).mappings > 0
    }

    /// The offsets of the pages that may differ from the source, in order.
    pub fn written_object_pages(&self, id: ObjectId) -> impl Iterator<Item = u64> {
        self.objects.get(id.0).written.range(ALL_PAGES).map(|(number, _)| number * PAGE_SIZE)
    }

    /// Returns how many bytes were read: fewer than asked only at the object's end.
    pub fn read_object(&self, id: ObjectId, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let object = self.objects.get(id.0);
        let length = object.length.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut done = 0;
        for (number, page) in object.written.range(page_numbers(&(offset..offset + length as u64))) {
            let start = (number * PAGE_SIZE).saturating_sub(offset) as usize;
            object.read_original(offset + done as u64, &mut buffer[done..start])?;
            let bytes = &self.pages.get(page).frame.bytes()[offset_in_page(offset + start as u64)..];
            done = length.min(start + bytes.len());
            buffer[start..done].copy_from_slice(&bytes[..done - start]);
        }
        object.read_original(offset + done as u64, &mut buffer[done..length])?;
        Ok(length)
    }

    /// Grows the object where needed. `offset + bytes.len()` must not overflow.
    pub fn write_object(&mut self, id: ObjectId, offset: u64, bytes: &[u8]) -> Result<(), ObjectError> {
        if offset > self.object_length(id) && !bytes.is_empty() {
            self.resize_object(id, offset)?;
        }
        for (place, piece) in page_pieces(offset, bytes.len()) {
            let page = self.writable_object_page(id, place / PAGE_SIZE)?;
            self.store(page, offset_in_page(place), &bytes[piece.clone()]);
            self.note_kernel_write(page);
            let object = self.objects.get_mut(id.0);
            object.length = object.length.max(offset + piece.end as u64);
        }
        Ok(())
    }

    pub fn resize_object(&mut self, id: ObjectId, length: u64) -> Result<(), ObjectError> {
        let object = self.objects.get_mut(id.0);
        let kept = length.min(object.length);
        let is_shrunk = length < object.length;
        object.length = length;
        if let Some(original) = object.original.as_mut().filter(|original| original.length > length) {
            (original.length, original.clean) = (length, Rc::default());
        }
        for (_, page) in object.written.take(kept.div_ceil(PAGE_SIZE)..ALL_PAGES.end) {
            self.pages.release(page);
        }
        self.retranslate_object(id);
        if is_shrunk {
            self.drop_object_entries(id, kept.next_multiple_of(self.options.guest_page_size)..u64::MAX);
        }
        if self.written_object_page(id, kept / PAGE_SIZE).is_some() {
            let page = self.writable_object_page(id, kept / PAGE_SIZE)?;
            self.store(page, offset_in_page(kept), &[0; PAGE_SIZE as usize][offset_in_page(kept)..]);
        }
        Ok(())
    }

    /// Makes a range read as zeros, and frees what pages it can. The length stays.
    pub fn punch_object(&mut self, id: ObjectId, range: Range<u64>) -> Result<(), ObjectError> {
        let object = self.objects.get_mut(id.0);
        let range = range.start.min(object.length)..range.end.min(object.length);
        let from_source = object.original.as_ref().map_or(0, |original| original.length.div_ceil(PAGE_SIZE));
        for (_, page) in object.written.take(range.start.div_ceil(PAGE_SIZE).max(from_source)..range.end / PAGE_SIZE) {
            self.pages.release(page);
        }
        self.retranslate_object(id);
        let size = self.options.guest_page_size;
        self.drop_object_entries(id, range.start.next_multiple_of(size)..range.end / size * size);
        let numbers = page_numbers(&range);
        let written = self.objects.get(id.0).written.range(numbers.start.max(from_source)..numbers.end);
        let edges: Vec<_> = written.map(|(number, _)| number).collect();
        for number in (numbers.start..numbers.end.min(from_source)).chain(edges) {
            let (start, end) = (range.start.max(number * PAGE_SIZE), range.end.min((number + 1) * PAGE_SIZE));
            self.write_object(id, start, &[0; PAGE_SIZE as usize][..end.saturating_sub(start) as usize])?;
        }
        Ok(())
    }

    pub(super) fn count_mapping(&mut self, mapping: &Mapping, change: i32) {
        self.mapping_count = self.mapping_count.wrapping_add_signed(change.into());
        if let Some(id) = mapping.object() {
            let object = self.objects.get_mut(id.0);
            object.mappings = object.mappings.wrapping_add_signed(change);
            self.free_if_unused(id);
        }
    }

    /// Whether a mapping can reach this offset without SIGBUS.
    pub(super) fn object_reaches(&self, id: ObjectId, offset: u64) -> bool {
        offset / self.options.guest_page_size < self.object_length(id).div_ceil(self.options.guest_page_size)
    }

    /// Whether this page is no hole.
    pub(super) fn object_has_data(&self, id: ObjectId, number: u64) -> bool {
        let object = self.objects.get(id.0);
        object.original_of(number).is_some() || object.written.get(number).is_some()
    }

    pub(super) fn mark_object_executable(&mut self, id: ObjectId) {
        self.objects.get_mut(id.0).was_executable = true;
    }

    pub(super) fn was_object_executable(&self, id: ObjectId) -> bool {
        self.is_object_mapped(id) && self.objects.get(id.0).was_executable
    }

    pub(super) fn written_object_page(&self, id: ObjectId, number: u64) -> Option<PageId> {
        self.objects.get(id.0).written.get(number)
    }

    pub(super) fn written_object_pages_in(
        &self,
        id: ObjectId,
        numbers: Range<u64>,
    ) -> impl Iterator<Item = (u64, PageId)> {
        self.objects.get(id.0).written.range(numbers)
    }

    /// The frame with this page of the source; `None` where the source has no such page.
    pub(super) fn clean_frame(&self, id: ObjectId, number: u64) -> Result<Option<Frame>, ObjectError> {
        let object = self.objects.get(id.0);
        let Some(original) = object.original_of(number) else { return Ok(None) };
        if let Some(frame) = original.clean.borrow().get(&number) {
            return Ok(Some(frame.clone()));
        }
        let mut frame = self.arena.allocate(None).ok_or(ObjectError::OutOfMemory)?;
        object.read_original(number * PAGE_SIZE, frame.bytes_mut())?;
        original.clean.borrow_mut().insert(number, frame.clone());
        Ok(Some(frame))
    }

    /// The object's own page of this number, made from its source if there is none.
    pub(super) fn object_page(&mut self, id: ObjectId, number: u64) -> Result<PageId, ObjectError> {
        let object = self.objects.get(id.0);
        if let Some(page) = object.written.get(number) {
            return Ok(page);
        }
        let mut contents: Option<PageBytes> = None;
        if object.original_of(number).is_some() {
            object.read_original(number * PAGE_SIZE, contents.insert([0; PAGE_SIZE as usize]))?;
            self.retranslate_object(id);
        }
        let page = self.pages.create(&self.arena, contents.as_ref()).map_err(|_| ObjectError::OutOfMemory)?;
        self.objects.get_mut(id.0).written.set(number, page);
        self.adopt_object_page(page, id, number * PAGE_SIZE);
        Ok(page)
    }

    pub(super) fn writable_object_page(&mut self, id: ObjectId, number: u64) -> Result<PageId, ObjectError> {
        let page = self.object_page(id, number)?;
        if self.pages.prepare_write(&self.arena, page).map_err(|_| ObjectError::OutOfMemory)? {
            self.retranslate_object(id);
        }
        Ok(page)
    }

    /// Objects don't know where they are mapped, so every translation goes.
    fn retranslate_object(&self, id: ObjectId) {
        if self.is_object_mapped(id) {
            self.arena.log.record(Change::AllTranslations);
        }
    }

    fn free_if_unused(&mut self, id: ObjectId) {
        let object = self.objects.get(id.0);
        if object.holders == 0 && object.mappings == 0 {
            self.objects.remove(id.0).written.range(ALL_PAGES).for_each(|(_, page)| self.pages.release(page));
        }
    }
}
