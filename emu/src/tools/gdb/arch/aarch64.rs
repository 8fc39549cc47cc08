use trapbox_isa::Cpu;
use trapbox_machine::Slot;

use crate::tools::{
    core_dump::authentication_mask,
    gdb::registers::{Description, Feature, Source, flags_type, vector_union},
};

/// The condition flags, and the type of the last branch.
const WRITABLE_FLAGS: u64 = 0xf000_0c00;

pub(super) fn describe(cpu: &Cpu) -> Description {
    let core = Feature::new("aarch64.core", flags_type("pstate", &[("V", 28), ("C", 29), ("Z", 30), ("N", 31)]))
        .numbered("x", 31, 64, "int", Slot::Gpr)
        .slot("sp", 64, "data_ptr", Slot::Gpr(31))
        .slot("pc", 64, "code_ptr", Slot::Pc)
        .slot("cpsr", 32, "pstate", Slot::Flags);
    let fpu = Feature::new("aarch64.fpu", vector_type())
        .numbered("v", 32, 128, "vector", Slot::Vector)
        .slot("fpsr", 32, "int", Slot::FpStatus)
        .slot("fpcr", 32, "int", Slot::FpControl);
    let tls = Feature::new("aarch64.tls", "").slot("tpidr", 64, "data_ptr", Slot::ThreadPointer(0));
    let pauth = authentication_mask(cpu).map(Source::Constant).map(|mask| {
        Feature::new("aarch64.pauth", "").with("pauth_dmask", 64, "int", mask).with("pauth_cmask", 64, "int", mask)
    });
    Description {
        architecture: "aarch64",
        features: [core, fpu, tls].into_iter().chain(pauth).collect(),
        writable_flags: WRITABLE_FLAGS,
        steps_over_watchpoints: true,
        thread_vector: (Slot::ThreadPointer(0), 0),
    }
}

/// As gdb has it natively: `$v0.d.f[0]`, `$v0.b.u[15]`.
fn vector_type() -> String {
    let lanes = [
        ("d", 64, Some("ieee_double")),
        ("s", 32, Some("ieee_single")),
        ("h", 16, None),
        ("b", 8, None),
        ("q", 128, None),
    ];
    let (mut unions, mut fields) = (String::new(), String::new());
    for (name, bits, float) in lanes {
        let (unsigned, signed, count) = (format!("uint{bits}"), format!("int{bits}"), 128 / bits);
        let views = float
            .map(|float| ("f", float, count))
            .into_iter()
            .chain([("u", &*unsigned, count), ("s", &*signed, count)]);
        unions += &vector_union(&format!("lanes_{name}"), &views.collect::<Vec<_>>());
        fields += &format!(r#"<field name="{name}" type="lanes_{name}"/>"#);
    }
    format!(r#"{unions}<union id="vector">{fields}</union>"#)
}
