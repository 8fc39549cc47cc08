//! Accesses to the guest's memory.

use trapbox_machine::Access;

use super::{Operand, Reg, Width};

/// The most bytes that one [`super::Op::Locate`] covers: arm's `vldm` of sixteen doubles.
pub const LARGEST_ACCESS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Read,
    Write,
    /// A read and then a write.
    Modify,
    /// These two only ask for permission: nothing is accessed, and no watch sees them.
    MayRead,
    MayWrite,
}

impl Usage {
    /// As a watch sees it.
    pub fn accesses(self) -> &'static [Access] {
        match self {
            Self::Read => &[Access::Read],
            Self::Write => &[Access::Write],
            Self::Modify => &[Access::Read, Access::Write],
            Self::MayRead | Self::MayWrite => &[],
        }
    }

    pub fn needs_write_permission(self) -> bool {
        !matches!(self, Self::Read | Self::MayRead)
    }
}

/// What an access orders, beyond what the architecture promises of any access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Plain,
    /// Comes before all later accesses, and after any earlier release: RCsc.
    Acquire,
    /// Comes before all later accesses: RCpc, as Arm's `ldapr`.
    AcquireProcessorConsistent,
    /// Comes after all earlier accesses.
    Release,
    AcquireRelease,
}

bitflags::bitflags! {
    /// What a fence orders.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Accesses: u8 {
        const LOADS = 1;
        const STORES = 2;
    }
}

/// The bytes at `base + offset + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub base: Reg,
    pub offset: Operand,
    /// Zero where `offset` is an immediate.
    pub displacement: i32,
    /// [`Width::Unsigned32`] where the sum wraps at 32 bits.
    pub width: Width,
    pub size: u8,
    pub usage: Usage,
    pub order: Order,
    pub sharing: Sharing,
}

/// Accesses that lie close together may be translated at once. This changes nothing in what they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Alone,
    /// The group covers `span` bytes, and this access starts `position` bytes into them.
    Leads {
        group: u8,
        position: u16,
        span: u16,
        writes: bool,
        /// Another access comes between two of its members.
        interrupted: bool,
    },
    Follows {
        group: u8,
        position: u16,
    },
}

/// The instructions that bear on which code a fetch may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheMaintenance {
    /// aarch64's `dc cvau` and its kin.
    CleanDataLine,
    /// aarch64's `ic ivau`.
    InvalidateInstructionLine,
    /// aarch64's `dsb`, where it covers both loads and stores.
    Complete,
    /// RISC-V's `fence.i`.
    FlushHart,
}
