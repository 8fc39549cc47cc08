//! The host memory behind all pages, in counted frames. The only unsafe code outside the engines.
#![allow(unsafe_code)]

use std::{
    cell::{Cell, RefCell},
    io, ptr,
    rc::Rc,
};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::{
    Memory, PAGE_SIZE, PageBytes,
    changes::{Change, Log},
    code::CodeMap,
};

const FRAME: usize = PAGE_SIZE as usize;
/// Unicorn's narrowest guest-physical address space holds this, with room left for the engine's own windows.
const LARGEST: u64 = 256 << 30;
const SMALLEST: u64 = 16 << 20;
/// Small guests stay below this and never pay for clearing a huge page.
const HUGE_PAGES_FROM: usize = 4 << 20;

/// A frame's number: its offset in [`super::Memory::host_range`], in pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub u32);

/// Holds zeros, and is never written or freed.
const ZERO: FrameId = FrameId(0);

#[derive(Default)]
pub(super) struct FrameState {
    owners: u32,
    /// An engine may hold a translation to it.
    pub lent: bool,
    /// An engine may hold a translation that writes to it.
    pub lent_writable: bool,
    pub code: Option<Box<CodeMap>>,
}

/// What a [`super::Memory`] shares with its clones.
pub(super) struct Arena {
    base: *mut u8,
    length: usize,
    frames: RefCell<Vec<FrameState>>,
    free: RefCell<Vec<FrameId>>,
    identities: Cell<u64>,
    pub log: Log,
}

fn map(length: usize) -> io::Result<*mut u8> {
    let (prot, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
    Ok(unsafe { mm::mmap_anonymous(ptr::null_mut(), length, prot, flags) }?.cast())
}

impl Memory {
    /// Whether the host would give this many more bytes now. It allocates nothing, so a signal handler may ask.
    pub fn host_has_room_for(length: usize) -> bool {
        let Ok(start) = map(length) else { return false };
        // SAFETY: nothing refers to the mapping just made.
        let _ = unsafe { mm::munmap(start.cast(), length) };
        true
    }
}

impl Arena {
    /// Takes less than `wanted` where the host caps address space.
    pub fn reserve(wanted: u64) -> io::Result<Rc<Self>> {
        let mut length = wanted.min(LARGEST).min(usize::MAX as u64 / 4).next_multiple_of(SMALLEST) as usize;
        let cap = super::address_space_cap();
        if let Some(cap) = cap {
            length = (length as u64).min(cap / 2).next_multiple_of(SMALLEST).max(SMALLEST) as usize;
        }
        // Other sandboxes may be living on what is left under the cap.
        let spare = cap.map(|cap| (cap / 8) as usize);
        let base = loop {
            let is_smallest = length as u64 <= SMALLEST;
            if is_smallest || spare.is_none_or(|spare| Memory::host_has_room_for(length + spare)) {
                match map(length) {
                    Ok(base) => break base,
                    Err(error) if is_smallest => return Err(error),
                    Err(_) => {}
                }
            }
            // A quarter, so that other sandboxes and the rest of trapbox have room under the same cap.
            length = (length / 4).next_multiple_of(SMALLEST as usize);
        };
        // SAFETY: the range lies in the mapping just made, and the advice doesn't change its contents.
        let _ =
            unsafe { mm::madvise(base.add(HUGE_PAGES_FROM).cast(), length - HUGE_PAGES_FROM, Advice::LinuxHugepage) };
        let frames = RefCell::new(vec![FrameState { owners: 1, ..FrameState::default() }]);
        Ok(Rc::new(Self {
            base,
            length,
            frames,
            free: RefCell::default(),
            identities: Cell::new(0),
            log: Log::default(),
        }))
    }

    pub fn host_range(&self) -> (*mut u8, usize) {
        (self.base, self.length)
    }

    pub fn frames_in_use(&self) -> u64 {
        (self.frames.borrow().len() - self.free.borrow().len()) as u64
    }

    pub fn new_identity(&self) -> u64 {
        self.identities.set(self.identities.get() + 1);
        self.identities.get()
    }

    pub fn zero_frame(self: &Rc<Self>) -> Frame {
        self.with_state(ZERO, |state| state.owners += 1);
        Frame { arena: Rc::clone(self), id: ZERO }
    }

    /// A frame of its own that holds `contents`, or zeros. `None` where the arena is full.
    pub fn allocate(self: &Rc<Self>, contents: Option<&PageBytes>) -> Option<Frame> {
        let reused = self.free.borrow_mut().pop();
        let id = reused.or_else(|| {
            let mut frames = self.frames.borrow_mut();
            (frames.len() < self.length / FRAME).then(|| {
                frames.push(FrameState::default());
                FrameId(frames.len() as u32 - 1)
            })
        })?;
        self.with_state(id, |state| state.owners = 1);
        let mut frame = Frame { arena: Rc::clone(self), id };
        match contents {
            Some(contents) => *frame.bytes_mut() = *contents,
            None if reused.is_some() => frame.bytes_mut().fill(0),
            None => {}
        }
        Some(frame)
    }

    pub fn with_state<T>(&self, id: FrameId, action: impl FnOnce(&mut FrameState) -> T) -> T {
        action(&mut self.frames.borrow_mut()[id.0 as usize])
    }

    /// Tells engines that what they translated from this frame is void.
    pub fn drop_code(&self, id: FrameId) {
        if self.with_state(id, |state| state.code.take()).is_some() {
            self.log.record(Change::Code(id));
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: every `Frame` keeps the arena alive, so no reference into the mapping is left.
        let _ = unsafe { mm::munmap(self.base.cast(), self.length) };
    }
}

/// A counted reference to a frame, like an `Rc<PageBytes>` whose place in the arena is known.
pub(super) struct Frame {
    arena: Rc<Arena>,
    id: FrameId,
}

impl Frame {
    pub fn id(&self) -> FrameId {
        self.id
    }

    pub fn host(&self) -> *mut u8 {
        self.arena.base.wrapping_add(self.id.0 as usize * FRAME)
    }

    pub fn is_shared(&self) -> bool {
        self.arena.with_state(self.id, |state| state.owners > 1)
    }

    pub fn is_lent(&self) -> bool {
        self.arena.with_state(self.id, |state| state.lent)
    }

    pub fn bytes(&self) -> &PageBytes {
        // SAFETY: the frame lies in the arena, which `self` keeps mapped. It is written only through `bytes_mut`
        // of its sole owner, or by an engine that holds the `Memory` mutably and no reference from here.
        unsafe { &*self.host().cast() }
    }

    pub fn bytes_mut(&mut self) -> &mut PageBytes {
        assert!(!self.is_shared(), "a shared frame is copied before it is written");
        // SAFETY: as in `bytes`, and `self` is the only owner and is borrowed mutably.
        unsafe { &mut *self.host().cast() }
    }
}

impl Clone for Frame {
    fn clone(&self) -> Self {
        self.arena.with_state(self.id, |state| state.owners += 1);
        Self { arena: Rc::clone(&self.arena), id: self.id }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let last = self.arena.with_state(self.id, |state| {
            state.owners -= 1;
            state.owners == 0
        });
        if last {
            self.arena.drop_code(self.id);
            self.arena.with_state(self.id, |state| *state = FrameState::default());
            self.arena.free.borrow_mut().push(self.id);
        }
    }
}
