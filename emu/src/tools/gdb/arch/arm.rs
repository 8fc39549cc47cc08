use trapbox_isa::Cpu;
use trapbox_machine::Slot;

use crate::tools::gdb::registers::{Description, Feature};

/// The condition flags, the state of an IT block, and the Thumb bit.
const WRITABLE_FLAGS: u64 = 0xfe0f_fc20;
const HWCAP_VFPD32: u64 = 1 << 19;

pub(super) fn describe(cpu: &Cpu) -> Description {
    let core = Feature::new("arm.core", "")
        .numbered("r", 13, 32, "uint32", Slot::Gpr)
        .slot("sp", 32, "data_ptr", Slot::Gpr(13))
        .slot("lr", 32, "int", Slot::Gpr(14))
        .slot("pc", 32, "code_ptr", Slot::Pc)
        .slot("cpsr", 32, "int", Slot::Flags);
    let doubles = if cpu.has("neon") || cpu.hwcap()[0] & HWCAP_VFPD32 != 0 { 32 } else { 16 };
    let vfp = Feature::new("arm.vfp", "").numbered("d", doubles, 64, "ieee_double", Slot::Half).slot(
        "fpscr",
        32,
        "int",
        Slot::FpControl,
    );
    let tls = Feature::new("arm.tls", "").slot("tpidruro", 32, "data_ptr", Slot::ThreadPointer(0));
    // It has no registers of its own: gdb makes `q0` to `q15` from the doubles.
    let neon = cpu.has("neon").then(|| Feature::new("arm.neon", ""));
    Description {
        architecture: "arm",
        features: [core, vfp, tls].into_iter().chain(neon).collect(),
        writable_flags: WRITABLE_FLAGS,
        steps_over_watchpoints: true,
        thread_vector: (Slot::ThreadPointer(0), 0),
    }
}
