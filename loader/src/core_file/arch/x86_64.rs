use trapbox_machine::{Arch, Registers, Slot, fxsave};

use super::CoreAbi;
use crate::core_file::layout::{NT_FPREGSET, RegisterNote, StatusLayout};

pub(super) const ABI: CoreAbi = CoreAbi { flags: 0, notes };

fn notes() -> Vec<RegisterNote> {
    let first = [15, 14, 13, 12, 5, 3, 11, 10, 9, 8, 0, 1, 2, 6, 7].map(Slot::Gpr);
    let status = RegisterNote::status(Arch::X86_64, 27, first)
        .with(word(16), 8, [Slot::Pc])
        .with(word(18), 8, [Slot::Flags, Slot::Gpr(4)])
        .with(word(21), 8, [Slot::ThreadPointer(0), Slot::ThreadPointer(1)])
        .completed_by(fill_status);
    let floats = RegisterNote::new("CORE", NT_FPREGSET, fxsave::LEGACY_SIZE)
        .with(fxsave::FCW, 2, [Slot::X87Control])
        .with(fxsave::FSW, 2, [Slot::X87Status])
        .with(fxsave::MXCSR, 4, [Slot::FpControl])
        .with(fxsave::ST0, fxsave::STRIDE, (0..8).map(Slot::X87))
        .with(fxsave::XMM0, fxsave::STRIDE, (0..16).map(Slot::Vector))
        .completed_by(|note, registers| note[fxsave::ABRIDGED_FTW] = registers.x87.in_use);
    vec![status, floats]
}

fn word(index: usize) -> usize {
    StatusLayout::of(Arch::X86_64).registers + 8 * index
}

/// `orig_rax`, which says that no syscall is under way, and the selectors of user code and data.
fn fill_status(note: &mut [u8], _: &Registers) {
    for (index, value) in [(15, u64::MAX), (17, 0x33), (20, 0x2b)] {
        note[word(index)..word(index + 1)].copy_from_slice(&value.to_le_bytes());
    }
}
