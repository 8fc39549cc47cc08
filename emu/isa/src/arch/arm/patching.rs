//! Which A32 and Thumb instructions may replace each other without a flush.

use trapbox_machine::{BranchKind, Mode};

use super::{Encoding, PC};
use crate::{
    Replacement,
    bits::Bits,
    decode::{Decoded, Kind},
};

pub fn replacement(mode: Mode, _: u64, old: &[u8], new: &[u8]) -> Replacement {
    let whole = |bytes| Encoding::fetch(mode, bytes).filter(|it| usize::from(it.decode().length) == new.len());
    let both =
        |is_of_kind: fn(Encoding) -> bool| [old, new].into_iter().all(|bytes| whole(bytes).is_some_and(is_of_kind));
    if both(does_nothing) {
        Replacement::Equivalent
    } else if both(may_change_while_running) {
        Replacement::Concurrent
    } else {
        Replacement::Unpredictable
    }
}

fn is_nop(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::A32(0xe320_f000) | Encoding::Thumb16(0xbf00))
}

/// `nop`, or `mov` of a register to itself.
fn does_nothing(encoding: Encoding) -> bool {
    let copy = match encoding {
        Encoding::A32(word) if word & 0xffff_0ff0 == 0xe1a0_0000 => Some((word.bits(15, 12), word.bits(3, 0))),
        Encoding::Thumb16(half) if half >> 8 == 0x46 => Some((half.bits(7, 7) << 3 | half.bits(2, 0), half.bits(6, 3))),
        _ => None,
    };
    is_nop(encoding) || copy.is_some_and(|(to, from)| to == from && to != PC)
}

/// Arm ARM, "Concurrent modification and execution of instructions".
fn may_change_while_running(encoding: Encoding) -> bool {
    let Decoded { kind, branch, .. } = encoding.decode();
    let is_direct = matches!(branch, Some(BranchKind::Jump | BranchKind::Call));
    is_nop(encoding) || is_direct || matches!(kind, Kind::Syscall | Kind::Deliberate)
}
