use trapbox_machine::{Arch, Slot};

use super::CoreAbi;
use crate::core_file::layout::{NT_FPREGSET, RegisterNote};

const COMPRESSED_AND_DOUBLE_FLOAT: u32 = 0x5;

pub(super) const ABI: CoreAbi = CoreAbi { flags: COMPRESSED_AND_DOUBLE_FLOAT, notes };

fn notes() -> Vec<RegisterNote> {
    let status = RegisterNote::status(Arch::Riscv64, 32, [Slot::Pc].into_iter().chain((1..32).map(Slot::Gpr)));
    let floats = RegisterNote::new("CORE", NT_FPREGSET, 264).with(0, 8, (0..32).map(|n| Slot::Half(2 * n))).with(
        256,
        4,
        [Slot::FpControl],
    );
    vec![status, floats]
}
