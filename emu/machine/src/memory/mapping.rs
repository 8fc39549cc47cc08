//! What is known of one range of addresses.

use std::{fmt, ops::Range, rc::Rc};

use super::{Access, ObjectId};

bitflags::bitflags! {
    /// With the values of Linux's `PROT_` constants.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Prot: u8 {
        const READ = 1;
        const WRITE = 2;
        const EXEC = 4;
        /// A guarded page: indirect branches into it need a landing pad.
        const BTI = 0x10;
        /// Executable and not readable, which of these CPUs only RISC-V can do. Linux has no constant for it.
        const EXEC_ONLY = 0x80;
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MappingFlags: u8 {
        /// Writes go to the backing object, not to a private copy.
        const SHARED = 1;
        const DONT_FORK = 2;
        const WIPE_ON_FORK = 4;
        /// The file was opened read-only, so the kernel refuses to make this writable.
        const NEVER_WRITE = 8;
        /// An access just below it extends it. Only for private zeros.
        const GROWS_DOWN = 0x10;
        const LOCKED = 0x20;
    }
}

impl Prot {
    pub const RW: Self = Self::READ.union(Self::WRITE);
    pub const RX: Self = Self::READ.union(Self::EXEC);
    pub const RWX: Self = Self::RW.union(Self::EXEC);

    pub fn allows(self, access: Access) -> bool {
        match access {
            // The page tables of these CPUs have no write-only pages.
            Access::Read => self.intersects(Self::RWX) && !self.contains(Self::EXEC_ONLY),
            Access::Write => self.contains(Self::WRITE),
            Access::Fetch => self.contains(Self::EXEC),
        }
    }
}

impl fmt::Display for Prot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = |flag, letter| if self.contains(flag) { letter } else { '-' };
        write!(out, "{}{}{}", letter(Self::READ, 'r'), letter(Self::WRITE, 'w'), letter(Self::EXEC, 'x'))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Private zeros. Shared anonymous memory is an object.
    Zeros,
    /// `offset` is that of the mapping's first byte.
    Object { id: ObjectId, offset: u64 },
}

/// What `/proc/self/maps` and reports call a mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Label {
    #[default]
    Anonymous,
    /// With its brackets: `[heap]`, `[stack]`, `[vdso]`.
    Special(&'static str),
    File(Rc<FileLabel>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileLabel {
    /// As the guest sees it.
    pub path: Vec<u8>,
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub prot: Prot,
    pub flags: MappingFlags,
    pub backing: Backing,
    pub label: Label,
}

impl Mapping {
    /// Private anonymous memory.
    pub fn zeros(range: Range<u64>, prot: Prot) -> Self {
        let (flags, label) = (MappingFlags::empty(), Label::Anonymous);
        Self { start: range.start, end: range.end, prot, flags, backing: Backing::Zeros, label }
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    /// How many of its bytes lie in `range`.
    pub fn overlap(&self, range: &Range<u64>) -> u64 {
        self.end.min(range.end).saturating_sub(self.start.max(range.start))
    }

    pub fn is_shared(&self) -> bool {
        self.flags.contains(MappingFlags::SHARED)
    }

    pub fn object(&self) -> Option<ObjectId> {
        match self.backing {
            Backing::Zeros => None,
            Backing::Object { id, .. } => Some(id),
        }
    }

    /// The backing of a mapping like this one that started at `address`.
    pub fn backing_at(&self, address: u64) -> Backing {
        match self.backing {
            Backing::Zeros => Backing::Zeros,
            Backing::Object { id, offset } => Backing::Object { id, offset: offset.wrapping_add(address - self.start) },
        }
    }

    pub(super) fn continues_into(&self, next: &Self) -> bool {
        self.end == next.start
            && (self.prot, self.flags, self.backing_at(self.end)) == (next.prot, next.flags, next.backing)
            && self.label == next.label
    }
}
