//! The flags and structures of file syscalls that differ between architectures.

mod aarch64;
mod arm;
mod riscv64;
mod x86_64;

use std::ops::Range;

use trapbox_machine::Arch;

use super::{OpenFlags, Owner, Timestamp};
use crate::abi::Encoder;

/// The flags whose values differ.
const MOVABLE_FLAGS: [OpenFlags; 4] =
    [OpenFlags::DIRECT, OpenFlags::LARGE_FILE, OpenFlags::DIRECTORY, OpenFlags::NO_FOLLOW];

pub(crate) struct FileAbi {
    /// The values of [`MOVABLE_FLAGS`].
    movable_flags: [u32; 4],
    /// `struct stat`, and `struct stat64` where that is another.
    pub stat: StatLayout,
    pub stat64: StatLayout,
    /// Where `struct epoll_event` has its eight bytes of data, with which it ends.
    pub epoll_data_offset: usize,
}

pub(crate) struct StatLayout {
    pub encode: fn(Encoder, &Status) -> Encoder,
    /// Where a trace finds these two fields.
    pub mode: usize,
    pub size: Range<usize>,
}

impl FileAbi {
    pub fn of(arch: Arch) -> &'static Self {
        match arch {
            Arch::Riscv64 => &riscv64::ABI,
            Arch::Aarch64 => &aarch64::ABI,
            Arch::Arm => &arm::ABI,
            Arch::X86_64 => &x86_64::ABI,
        }
    }

    pub fn decode_flags(&self, bits: u32) -> OpenFlags {
        let mut flags = OpenFlags::from_bits_truncate(bits);
        MOVABLE_FLAGS.into_iter().zip(self.movable_flags).for_each(|(flag, bit)| flags.set(flag, bits & bit != 0));
        flags
    }

    pub fn encode_flags(&self, flags: OpenFlags) -> u32 {
        let moved = MOVABLE_FLAGS.into_iter().zip(self.movable_flags).filter(|&(flag, _)| flags.contains(flag));
        moved.fold((flags - OpenFlags::from_iter(MOVABLE_FLAGS)).bits(), |bits, (_, bit)| bits | bit)
    }
}

/// What `stat` tells.
pub(crate) struct Status {
    pub device: u64,
    pub number: u64,
    pub mode: u32,
    pub links: u32,
    pub owner: Owner,
    /// A device's major and minor numbers.
    pub represents: (u32, u32),
    pub size: u64,
    pub block_size: u32,
    /// Of 512 bytes.
    pub blocks: u64,
    /// Of the last access, modification and change.
    pub times: [Timestamp; 3],
}

impl Status {
    /// As a `dev_t`.
    fn represented_device(&self) -> u64 {
        let (major, minor) = self.represents;
        (minor & 0xff | major << 8 | (minor & !0xff) << 12).into()
    }

    fn time_words(&self) -> impl Iterator<Item = u64> {
        self.times.into_iter().flat_map(|time| [time.seconds as u64, time.nanoseconds.into()])
    }
}

/// The layout of architectures that have none of their own.
const GENERIC_STAT: StatLayout = StatLayout { encode: generic_stat, mode: 16, size: 48..56 };

fn generic_stat(out: Encoder, status: &Status) -> Encoder {
    let out = out.u64(status.device).u64(status.number).u32(status.mode).u32(status.links);
    let out = out.u32(status.owner.user).u32(status.owner.group).u64(status.represented_device()).u64(0);
    out.u64(status.size).u32(status.block_size).u64(status.blocks).words(status.time_words()).pad_to(128)
}
