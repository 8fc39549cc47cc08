use super::{FileAbi, GENERIC_STAT};

pub(super) const ABI: FileAbi = FileAbi {
    movable_flags: [0o40_000, 0o100_000, 0o200_000, 0o400_000],
    stat: GENERIC_STAT,
    stat64: GENERIC_STAT,
    epoll_data_offset: 8,
};
