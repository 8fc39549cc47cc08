//! From operations to the host's machine code, and what that code expects of the rest of the engine.
//!
//! A host provides these, and nothing else in the crate knows which host it is:
//!
//! | Name | Job |
//! |---|---|
//! | `Features` | says whether this machine can run the code, and what it may use |
//! | `Emitter` | `thunks` writes the [`Entry`] and the shared code; `emit` writes a block |
//! | `patch_link` | gives the words that send a [`Link`] to its target, anywhere in the buffer |
//! | `HostData` | its part of the context; `import` and `export` convert the flags and the floating-point status |
//!
//! The code buffer is written through one mapping and run through another. x86-64 needs no flush for that; a host
//! that does must add one to `CodeBuffer::write`.

mod x86_64;

use rustc_hash::FxHashMap;
use trapbox_machine::BranchKind;
pub use x86_64::{Emitter, Features, HostData, patch_link};

use crate::{
    Position,
    decode::Variant,
    ir::{Call, Float, Helper, Usage, Vector},
};

/// A place at which translated code leaves or calls back.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// Where the guest goes on. For an access or a branch, its instruction.
    pub at: Position,
    /// Instructions that were taken from the budget and haven't retired.
    pub refund: u8,
    pub kind: SiteKind,
}

#[derive(Clone, Copy, Debug)]
pub enum SiteKind {
    Resume,
    /// The budget doesn't cover the block.
    Short,
    /// The instruction is for the interpreter.
    Interpret,
    Syscall,
    Link(Link),
    Access(Request),
    Branch {
        kind: BranchKind,
        length: u8,
    },
}

/// A jump to a known address, which can be patched to go straight there.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// Where the jump ends, in the code buffer.
    pub end: u32,
    pub variant: Variant,
    /// It leaves the guest page, and so checks that the target's page is live.
    pub far: bool,
}

/// An access that the TLB has no answer for.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub usage: Usage,
    pub size: u8,
    /// If it leads a group: how far into the group's bytes it starts, and whether any member writes.
    pub group: Option<(u16, bool)>,
}

/// An operation that translated code calls Rust for.
#[derive(Clone, Copy, Debug)]
pub enum Routine {
    Vector(Vector),
    Float(Float),
    /// It takes its inputs from the context's `arguments`, and leaves its result in the first.
    Helper(Call<Helper>),
}

/// What translated code refers to by number.
#[derive(Default)]
pub struct Tables {
    pub sites: Vec<Site>,
    pub routines: Vec<Routine>,
    pub constants: Vec<u128>,
    constant_numbers: FxHashMap<u128, u32>,
}

impl Tables {
    fn constant(&mut self, value: u128) -> u32 {
        *self.constant_numbers.entry(value).or_insert_with(|| {
            self.constants.push(value);
            self.constants.len() as u32 - 1
        })
    }
}

/// Each takes the context's `runtime` first.
pub struct Callbacks {
    /// Takes a site and a guest address. Returns the host address, or zero to leave at that site.
    pub locate: unsafe extern "C" fn(*mut (), u32, u64) -> usize,
    /// Takes a site, the code pointer that the branch leads to, and the stack pointer. Returns whether to stop.
    pub observe: unsafe extern "C" fn(*mut (), u32, u64, u64) -> bool,
    pub routine: unsafe extern "C" fn(*mut (), u32),
}

/// How translated code returns.
#[repr(C)]
pub struct Exit {
    /// A code pointer of the guest's, where `site` is none of the table's.
    pub pointer: u64,
    pub site: u32,
}

impl Exit {
    /// An indirect jump's target is not among the context's `jumps`.
    pub const UNKNOWN_TARGET: u32 = u32::MAX;
    pub const OBSERVER: u32 = u32::MAX - 1;
}

/// Takes the context and a block's address.
pub type Entry = unsafe extern "C" fn(*mut crate::context::Context, usize) -> Exit;

/// Code is emitted in two parts, so that what seldom runs stays out of the host's caches.
#[derive(Clone, Copy, Debug)]
pub struct Parts<T> {
    pub hot: T,
    pub cold: T,
}

/// What the emitter must know of a block besides its operations.
#[derive(Clone, Copy, Debug)]
pub struct BlockSetting {
    pub at: Position,
    pub variant: Variant,
    pub observed: bool,
    /// The cached page that holds the rest of an instruction which lies in two.
    pub second_page: Option<u16>,
}
