use super::{FileAbi, generic_stat};

pub(super) const ABI: FileAbi = FileAbi {
    movable_flags: [0o40_000, 0o100_000, 0o200_000, 0o400_000],
    stat: generic_stat,
    stat64: generic_stat,
    epoll_data_offset: 8,
};
