use trapbox_machine::{Arch, Slot};

use super::CoreAbi;
use crate::core_file::layout::RegisterNote;

const NT_ARM_VFP: u32 = 0x400;

pub(super) const ABI: CoreAbi = CoreAbi { flags: 0, notes };

fn notes() -> Vec<RegisterNote> {
    let status = RegisterNote::status(Arch::Arm, 18, (0..15).map(Slot::Gpr).chain([Slot::Pc, Slot::Flags]));
    let floats =
        RegisterNote::new("LINUX", NT_ARM_VFP, 260).with(0, 8, (0..32).map(Slot::Half)).with(256, 4, [Slot::FpControl]);
    vec![status, floats]
}
