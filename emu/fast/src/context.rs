//! All the data that translated code works on, in one mapping.

use std::{
    io,
    ops::{Deref, DerefMut, Index, IndexMut},
    ptr::{self, NonNull},
};

use rustix::mm::{self, MapFlags, ProtFlags};

use crate::{
    ir::{Reg, Source, Vreg},
    tlb::TlbTables,
};

/// Groups of accesses that one block can have.
pub const POINTER_SLOTS: usize = 64;
/// Guest pages that the cache can hold code from.
pub const CODE_PAGES: usize = 1 << 16;
pub const JUMP_ENTRIES: usize = 1 << 16;
pub const CONSTANTS: usize = 1 << 15;
/// The most bytes that one instruction accesses.
pub const LARGEST_ACCESS: usize = 64;

/// The guest's registers, and temporaries.
#[repr(C)]
pub struct State {
    pub words: [u64; Reg::COUNT],
    pub vectors: [u128; Vreg::COUNT],
}

impl State {
    pub fn source(&self, source: Source) -> u128 {
        match source {
            Source::Reg(reg) => self[reg],
            Source::Constant(bytes) => u128::from_le_bytes(bytes),
        }
    }
}

macro_rules! index_by {
    ($register:ty, $field:ident, $value:ty) => {
        impl Index<$register> for State {
            type Output = $value;

            fn index(&self, reg: $register) -> &$value {
                &self.$field[usize::from(reg.0)]
            }
        }

        impl IndexMut<$register> for State {
            fn index_mut(&mut self, reg: $register) -> &mut $value {
                &mut self.$field[usize::from(reg.0)]
            }
        }
    };
}
index_by!(Reg, words, u64);
index_by!(Vreg, vectors, u128);

/// Where the code for a guest address is, for indirect jumps.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct JumpEntry {
    pub pc: u64,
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
    /// For the host's own use.
    pub scratch: [u128; 16],
    /// The guest's status bits for each combination of the host's exception flags.
    pub float_flags: [u8; 64],
    /// Stands in for guest memory that can't be accessed in place.
    pub bounce: [u8; LARGEST_ACCESS],
    pub pointers: [usize; POINTER_SLOTS],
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
