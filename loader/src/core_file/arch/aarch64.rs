use trapbox_machine::{Arch, Slot};

use super::CoreAbi;
use crate::core_file::layout::{NT_FPREGSET, RegisterNote};

const NT_ARM_TLS: u32 = 0x401;

pub(super) const ABI: CoreAbi = CoreAbi { flags: 0, notes };

fn notes() -> Vec<RegisterNote> {
    let status = RegisterNote::status(Arch::Aarch64, 34, (0..32).map(Slot::Gpr).chain([Slot::Pc, Slot::Flags]));
    let vectors = RegisterNote::new("CORE", NT_FPREGSET, 528).with(0, 16, (0..32).map(Slot::Vector)).with(
        512,
        4,
        [Slot::FpStatus, Slot::FpControl],
    );
    let thread_pointer = RegisterNote::new("LINUX", NT_ARM_TLS, 8).with(0, 8, [Slot::ThreadPointer(0)]);
    vec![status, vectors, thread_pointer]
}
