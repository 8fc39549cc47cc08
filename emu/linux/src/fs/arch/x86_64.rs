use super::{FileAbi, Status, riscv64};
use crate::abi::Encoder;

pub(super) const ABI: FileAbi = FileAbi { stat, stat64: stat, epoll_data_offset: 4, ..riscv64::ABI };

fn stat(out: Encoder, status: &Status) -> Encoder {
    let out = out.words([status.device, status.number, status.links.into()]);
    let out = out.u32(status.mode).u32(status.owner.user).u32(status.owner.group);
    let out = out.words([status.represented_device(), status.size, status.block_size.into(), status.blocks]);
    out.words(status.time_words()).pad_to(144)
}
