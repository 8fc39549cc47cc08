use super::{Convention, FloatPassing, Table, registers};
use crate::{Register, Slot};

pub(super) static TABLE: Table = Table {
    name: "aarch64",
    other_names: &["arm64"],
    triple: "aarch64-linux-gnu",
    debian: "arm64",
    elf_machine: 183,
    word_size: 8,
    registers: registers! {
        ["x0" "x1" "x2" "x3" "x4" "x5" "x6" "x7" "x8" "x9" "x10" "x11" "x12" "x13" "x14" "x15" "x16" "x17" "x18"
         "x19" "x20" "x21" "x22" "x23" "x24" "x25" "x26" "x27" "x28" "x29" "x30" "sp"]
            64, Some(0), |n| Slot::Gpr(n);
        ["pc"] 64, Some(32), |_| Slot::Pc;
        ["pstate"] 32, None, |_| Slot::Flags;
        ["tpidr_el0"] 64, None, |_| Slot::ThreadPointer(0);
        ["v0" "v1" "v2" "v3" "v4" "v5" "v6" "v7" "v8" "v9" "v10" "v11" "v12" "v13" "v14" "v15" "v16" "v17" "v18"
         "v19" "v20" "v21" "v22" "v23" "v24" "v25" "v26" "v27" "v28" "v29" "v30" "v31"]
            128, Some(64), |n| Slot::Vector(n);
        ["fpsr"] 32, None, |_| Slot::FpStatus;
        ["fpcr"] 32, None, |_| Slot::FpControl;
    },
    aliases: registers! {
        ["fp" "lr"] 64, Some(29), |n| Slot::Gpr(29 + n);
        ["cpsr"] 32, None, |_| Slot::Flags;
        ["q0" "q1" "q2" "q3" "q4" "q5" "q6" "q7" "q8" "q9" "q10" "q11" "q12" "q13" "q14" "q15" "q16" "q17" "q18"
         "q19" "q20" "q21" "q22" "q23" "q24" "q25" "q26" "q27" "q28" "q29" "q30" "q31"]
            128, Some(64), |n| Slot::Vector(n);
        ["d0" "d1" "d2" "d3" "d4" "d5" "d6" "d7" "d8" "d9" "d10" "d11" "d12" "d13" "d14" "d15" "d16" "d17" "d18"
         "d19" "d20" "d21" "d22" "d23" "d24" "d25" "d26" "d27" "d28" "d29" "d30" "d31"]
            64, Some(64), |n| Slot::Half(2 * n);
    },
    convention: Convention {
        sp: 31,
        frame_pointer: 29,
        link: Some(30),
        arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
        results: &[0, 1],
        float_arguments: &[
            Slot::Half(0),
            Slot::Half(2),
            Slot::Half(4),
            Slot::Half(6),
            Slot::Half(8),
            Slot::Half(10),
            Slot::Half(12),
            Slot::Half(14),
        ],
        floats: FloatPassing::Plain,
        callee_saved: &[
            "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "d8", "d9", "d10", "d11",
            "d12", "d13", "d14", "d15",
        ],
        float_modes: 0x07c8_9f07,
        stack_alignment: 16,
        red_zone: 0,
    },
    start: |_| {},
    listing_unit: 4,
    has_coherent_caches: false,
};
