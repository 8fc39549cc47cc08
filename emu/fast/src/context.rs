//! All the data that translated code works on, in one mapping.

use std::{
    io,
    ops::{Deref, DerefMut},
    ptr::{self, NonNull},
};

use rustix::mm::{self, MapFlags, ProtFlags};
use trapbox_semantics::passes::MOST_GROUPS;

use crate::{State, host::HostData, ir::LARGEST_ACCESS, tlb::TlbTables};

/// Guest pages that the cache can hold code from.
pub const CODE_PAGES: usize = 1 << 16;
pub const JUMP_ENTRIES: usize = 1 << 16;
pub const CONSTANTS: usize = 1 << 15;

/// Where the code for a code pointer of the guest's is, for indirect jumps.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct JumpEntry {
    pub pointer: u64,
    pub code: usize,
}

/// All zeros is a valid value. Most of it is sparse tables, whose untouched pages cost nothing.
#[repr(C)]
pub struct Context {
    pub state: State,
    /// Instructions that may still retire.
    pub budget: i64,
    /// What translated code passes when it calls back.
    pub runtime: *mut (),
    /// For a call to a helper.
    pub arguments: [u64; 3],
    /// As the guest's memory has it.
    pub awaits_context_synchronization: bool,
    pub host: HostData,
    /// Stands in for guest memory that can't be read in place.
    pub bounce: [u8; LARGEST_ACCESS],
    pub pointers: [usize; MOST_GROUPS],
    /// For each page in the cache: whether its code is what the guest would fetch now.
    pub live: [bool; CODE_PAGES],
    pub constants: [u128; CONSTANTS],
    pub jumps: [JumpEntry; JUMP_ENTRIES],
    pub tlb: TlbTables,
}

/// Like a `Box<Context>`, but sure to be committed page by page.
pub struct ContextBox(NonNull<Context>);

impl ContextBox {
    pub fn new() -> io::Result<Self> {
        let (prot, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), size_of::<Context>(), prot, flags) }?;
        // SAFETY: the advice doesn't change the contents of the mapping just made.
        let _ = unsafe { mm::madvise(start, size_of::<Context>(), mm::Advice::LinuxNoHugepage) };
        NonNull::new(start.cast()).map(Self).ok_or_else(|| io::ErrorKind::OutOfMemory.into())
    }

    pub fn as_ptr(&self) -> *mut Context {
        self.0.as_ptr()
    }
}

impl Deref for ContextBox {
    type Target = Context;

    fn deref(&self) -> &Context {
        // SAFETY: the mapping is aligned, lives as long as `self`, and holds a valid value from the start.
        // Translated code, which writes to it too, runs only while no reference exists.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for ContextBox {
    fn deref_mut(&mut self) -> &mut Context {
        // SAFETY: as in `deref`, and `self` is borrowed mutably.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for ContextBox {
    fn drop(&mut self) {
        // SAFETY: references into the mapping borrow `self`, so none is left.
        let _ = unsafe { mm::munmap(self.as_ptr().cast(), size_of::<Context>()) };
    }
}
