//! The bytes of a host file as they were at the start, even after the guest has changed the file through a mount.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io,
    ops::Range,
    os::fd::OwnedFd,
    rc::{Rc, Weak},
};

use rustix::{fs::Stat, io::Errno};
use trapbox_machine::memory::{PAGE_SIZE, Source};

use super::{
    Host, HostResult,
    place::Place,
    present::{Status, Version},
};

/// How much of what is read is kept, in case another host process changes the file before a replay.
const MOST_REMEMBERED: u64 = 16 << 20;
/// Larger files are seldom edited in place, and a copy would cost every run that reads one.
const LARGEST_REMEMBERED: u64 = 1 << 20;
/// How much of what the guest overwrites is kept. Past this, replay is off.
const MOST_PRESERVED: u64 = 256 << 20;
/// A deleted file up to this size is copied; a larger one is held open, while there are fewer than `MOST_PINNED`.
const LARGEST_COPY: u64 = 1 << 20;
const MOST_PINNED: u32 = 16;

pub(crate) struct Contents {
    length: u64,
    pub(super) place: Rc<Place>,
    is_stable: bool,
    /// Whether it is on a writable mount, where what is read from here is compared with the host's present bytes.
    is_live: Cell<bool>,
    /// Whether the guest has locked it, which is a sign that other processes write it.
    is_contended: Cell<bool>,
    /// The last version of the host's file that the guest's copy is known to be the same as.
    pub(crate) matched_version: Cell<Version>,
    /// By number. `None` is a page that was overwritten and not kept.
    pages: RefCell<BTreeMap<u64, Option<Box<[u8]>>>>,
    /// The first page that was cut off and not kept.
    lost_from: Cell<u64>,
    pinned: RefCell<Option<Rc<OwnedFd>>>,
    pub(super) was_read: Cell<bool>,
}

impl Contents {
    pub(super) fn of(place: &Rc<Place>, status: &Stat, is_stable: bool) -> Rc<Self> {
        let mut files = place.host.files.borrow_mut();
        files.get(&place.identity).and_then(Weak::upgrade).unwrap_or_else(|| {
            let contents = Rc::new(Self {
                length: status.st_size as u64,
                place: Rc::clone(place),
                is_stable,
                is_live: Cell::new(false),
                is_contended: Cell::new(false),
                matched_version: Cell::new(Status::of(status).version()),
                pages: RefCell::default(),
                lost_from: Cell::new(u64::MAX),
                pinned: RefCell::default(),
                was_read: Cell::new(false),
            });
            files.insert(place.identity, Rc::downgrade(&contents));
            contents
        })
    }

    /// For a regular file that trapbox inherited and has no name for.
    pub(super) fn of_descriptor(host: &Rc<Host>, descriptor: OwnedFd, status: &Stat) -> Rc<Self> {
        let contents = Self::of(&Place::new(host, status, None), status, false);
        contents.pinned.replace(Some(Rc::new(descriptor)));
        contents
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn mark_live(&self) {
        self.is_live.set(true);
    }

    pub(super) fn mark_contended(&self) {
        self.is_contended.set(true);
    }

    /// To be called before this range of the host's file is overwritten.
    pub(super) fn preserve(&self, range: Range<u64>) {
        for number in self.page_numbers(range) {
            if !self.pages.borrow().contains_key(&number) {
                let page = spend(&self.place.host.preserved, PAGE_SIZE, MOST_PRESERVED)
                    .then(|| self.fetch_page(number).ok())
                    .flatten();
                self.keep(number, page);
            }
        }
    }

    /// To be called before the host's file is cut to `length`.
    pub(super) fn preserve_from(&self, length: u64) {
        let numbers = self.page_numbers(length..u64::MAX);
        if self.place.host.preserved.get() + numbers.clone().count() as u64 * PAGE_SIZE <= MOST_PRESERVED {
            return self.preserve(length..u64::MAX);
        }
        // The page that holds the new end is still read through here, so it is kept whatever the cost.
        if !numbers.is_empty() && !self.pages.borrow().contains_key(&numbers.start) {
            self.keep(numbers.start, self.fetch_page(numbers.start).ok());
        }
        self.lost_from.set(self.lost_from.get().min(numbers.start + 1));
        self.place.host.has_forgotten.update(|before| before || !numbers.is_empty());
    }

    /// To be called before a name of the host's file is removed.
    pub(super) fn preserve_whole(&self) {
        let is_cheap_to_copy = self.length <= LARGEST_COPY && self.place.host.preserved.get() < MOST_PRESERVED / 2;
        if !self.pin_if_fewer_than(if is_cheap_to_copy { 0 } else { MOST_PINNED }) {
            self.preserve_from(0);
        }
    }

    /// For a program, which its user may well build again while it runs.
    pub fn keep_open(&self) {
        if !self.is_stable {
            self.pin_if_fewer_than(MOST_PINNED / 4);
        }
    }

    /// Returns whether the file is held open.
    fn pin_if_fewer_than(&self, most: u32) -> bool {
        let (pins, mut pinned) = (&self.place.host.pinned, self.pinned.borrow_mut());
        if pinned.is_none() && pins.get() < most {
            *pinned = self.place.open_file(false).ok();
            pins.set(pins.get() + u32::from(pinned.is_some()));
        }
        pinned.is_some()
    }

    fn keep(&self, number: u64, page: Option<Box<[u8]>>) {
        self.place.host.has_forgotten.update(|before| before || page.is_none());
        self.pages.borrow_mut().insert(number, page);
    }

    fn page_numbers(&self, range: Range<u64>) -> Range<u64> {
        let end = range.end.min(self.length);
        if range.start >= end {
            0..0
        } else {
            range.start / PAGE_SIZE..end.div_ceil(PAGE_SIZE).min(self.lost_from.get())
        }
    }

    fn fetch_page(&self, number: u64) -> HostResult<Box<[u8]>> {
        let mut page = vec![0; (self.length - number * PAGE_SIZE).min(PAGE_SIZE) as usize];
        self.fetch(number * PAGE_SIZE, &mut page)?;
        Ok(page.into())
    }

    fn fetch(&self, offset: u64, buffer: &mut [u8]) -> HostResult<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        if (offset + buffer.len() as u64).div_ceil(PAGE_SIZE) > self.lost_from.get() {
            return Err(Errno::IO);
        }
        let descriptor = self.pinned.borrow().clone().map_or_else(|| self.place.open_file(false), Ok)?;
        let count = read_fully(&descriptor, offset, buffer)?;
        buffer[count..].fill(0);
        // Where there is less, another process has cut the file short.
        if count == buffer.len() || self.is_live.get() { Ok(()) } else { Err(Errno::IO) }
    }

    /// Reads whole pages with one host call, and keeps those that are new.
    fn remember(&self, numbers: Range<u64>) {
        let mut pages = self.pages.borrow_mut();
        let Some(first) = numbers.clone().find(|number| !pages.contains_key(number)) else { return };
        let size = (numbers.end * PAGE_SIZE).min(self.length) - first * PAGE_SIZE;
        let host = &self.place.host;
        if spend(&host.remembered, size, MOST_REMEMBERED)
            || (self.is_contended.get() && spend(&host.preserved, size, MOST_PRESERVED / 2))
        {
            let mut bytes = vec![0; size as usize];
            if self.fetch(first * PAGE_SIZE, &mut bytes).is_ok() {
                for (number, page) in (first..).zip(bytes.chunks(PAGE_SIZE as usize)) {
                    pages.entry(number).or_insert_with(|| Some(page.into()));
                }
            }
        }
    }
}

/// Returns how much was read, which is less than `buffer` holds only at the file's end.
pub(super) fn read_fully(descriptor: &OwnedFd, offset: u64, buffer: &mut [u8]) -> HostResult<usize> {
    let mut done = 0;
    while done < buffer.len() {
        match rustix::io::retry_on_intr(|| rustix::io::pread(descriptor, &mut buffer[done..], offset + done as u64))? {
            0 => break,
            count => done += count,
        }
    }
    Ok(done)
}

fn spend(spent: &Cell<u64>, amount: u64, budget: u64) -> bool {
    let fits = spent.get() + amount <= budget;
    if fits {
        spent.set(spent.get() + amount);
    }
    fits
}

impl Source for Contents {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (buffer, past_end) =
            buffer.split_at_mut(self.length.saturating_sub(offset).min(buffer.len() as u64) as usize);
        past_end.fill(0);
        if buffer.is_empty() {
            return Ok(());
        }
        self.was_read.set(true);
        let numbers = offset / PAGE_SIZE..(offset + buffer.len() as u64).div_ceil(PAGE_SIZE);
        if self.is_contended.get() || (!self.is_stable && self.length <= LARGEST_REMEMBERED) {
            self.remember(numbers.clone());
        }
        let mut done = 0;
        for (number, page) in self.pages.borrow().range(numbers) {
            let start = (number * PAGE_SIZE).saturating_sub(offset) as usize;
            self.fetch(offset + done as u64, &mut buffer[done..start])?;
            let bytes = &page.as_ref().ok_or(Errno::IO)?[((offset + start as u64) % PAGE_SIZE) as usize..];
            done = buffer.len().min(start + bytes.len());
            buffer[start..done].copy_from_slice(&bytes[..done - start]);
        }
        Ok(self.fetch(offset + done as u64, &mut buffer[done..])?)
    }
}
