use super::{FileAbi, StatLayout, Status};
use crate::abi::Encoder;

pub(super) const ABI: FileAbi = FileAbi {
    movable_flags: [0o200_000, 0o400_000, 0o40_000, 0o100_000],
    stat: StatLayout { encode: stat, mode: 8, size: 20..24 },
    stat64: StatLayout { encode: stat64, mode: 16, size: 48..56 },
    epoll_data_offset: 8,
};

fn stat(out: Encoder, status: &Status) -> Encoder {
    // Linux shows an id that doesn't fit as that of "nobody".
    let short = |id: u32| u16::try_from(id).unwrap_or(65_534);
    let out = out.words([status.device, status.number]).u16(status.mode as u16).u16(status.links as u16);
    let out = out.u16(short(status.owner.user)).u16(short(status.owner.group));
    let out = out.words([status.represented_device(), status.size, status.block_size.into(), status.blocks]);
    out.words(status.time_words()).pad_to(64)
}

fn stat64(out: Encoder, status: &Status) -> Encoder {
    let out = out.u64(status.device).u32(0).word(status.number).u32(status.mode).u32(status.links);
    let out = out.u32(status.owner.user).u32(status.owner.group).u64(status.represented_device()).u32(0);
    out.u64(status.size).u32(status.block_size).u64(status.blocks).words(status.time_words()).u64(status.number)
}
