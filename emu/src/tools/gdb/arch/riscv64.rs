use trapbox_machine::{Arch, Slot};

use crate::tools::gdb::registers::{Description, Feature, Source};

pub(super) fn describe() -> Description {
    let (mut cpu, mut fpu) = (Feature::new("riscv.cpu", ""), Feature::new("riscv.fpu", ""));
    for register in Arch::Riscv64.registers() {
        match (register.slot, register.name) {
            (Slot::Gpr(0), name) => cpu = cpu.with(name, 64, "int", Source::Constant(0)),
            (slot, name @ ("ra" | "pc")) => cpu = cpu.slot(name, 64, "code_ptr", slot),
            (slot, name @ ("sp" | "gp" | "tp" | "s0")) => cpu = cpu.slot(name, 64, "data_ptr", slot),
            (slot @ Slot::Gpr(_), name) => cpu = cpu.slot(name, 64, "int", slot),
            (slot @ Slot::Half(_), name) => fpu = fpu.slot(name, 64, "ieee_double", slot),
            _ => {}
        }
    }
    for (name, shift, width) in [("fflags", 0, 5), ("frm", 5, 3), ("fcsr", 0, 8)] {
        fpu = fpu.with(name, 32, "int", Source::Field { slot: Slot::FpControl, shift, width });
    }
    Description {
        architecture: "riscv:rv64",
        features: vec![cpu, fpu],
        writable_flags: 0,
        steps_over_watchpoints: true,
        thread_vector: (Slot::Gpr(4), -16),
    }
}
