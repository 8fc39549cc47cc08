use super::{FileAbi, StatLayout, Status, riscv64};
use crate::abi::Encoder;

pub(super) const ABI: FileAbi = FileAbi { stat: STAT, stat64: STAT, epoll_data_offset: 4, ..riscv64::ABI };
const STAT: StatLayout = StatLayout { encode: stat, mode: 24, size: 48..56 };

fn stat(out: Encoder, status: &Status) -> Encoder {
    let out = out.words([status.device, status.number, status.links.into()]);
    let out = out.u32(status.mode).u32(status.owner.user).u32(status.owner.group);
    let out = out.words([status.represented_device(), status.size, status.block_size.into(), status.blocks]);
    out.words(status.time_words()).pad_to(144)
}
